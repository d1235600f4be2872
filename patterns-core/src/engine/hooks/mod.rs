//! What the engine asks of a pattern and of an entity type, and what they can answer.

mod actors;
mod amounts;
mod change;
mod derived;
mod descriptor;
mod disclosure;
mod erased;
mod erasure;
mod hidden;
mod hidden_names;
mod recorded;
mod room;

pub use actors::ActorReplacement;
pub use amounts::Amount;
pub(crate) use amounts::Sums;
pub(crate) use change::ChangeFacts;
pub use change::{Change, DeleteCause, Outbox};
pub use derived::{Derived, DerivedRow};
pub use descriptor::{Descriptor, Visibility};
pub use disclosure::Disclosure;
pub(crate) use erased::{AnyEntity, Declared, Hooks, Model, guarded, key_of, panicked, typed};
pub use erasure::Erasure;
pub(crate) use erasure::{Extent, Stretch};
pub(crate) use hidden::Hidden;
pub(crate) use hidden_names::check_hidden_name;
pub use recorded::{ChangeStamp, Recorded, RecordedChange, entity_digest, partition_digest};
pub use room::Room;
