//! The one write path, for lone writes, combined ones, transactions and bulk writes.
//!
//! A [`WriteSet`] is some writes to one partition that apply together or not at all. The `queue`
//! gathers the sets that callers submit, and `bulk` those of one bulk call. A `GroupCommit` then
//! takes them through rounds of five phases, until each has succeeded or failed:
//!
//! | Phase | Takes | Gives |
//! |---|---|---|
//! | `read` | The entities whose state is neither known nor assumed | Their states, and the catalog |
//! | `plan` | Those states and the writes, with no request | Batches, and answers that need none |
//! | `prepare` | Batches | Uploaded blobs, marks in other partitions, and announcements |
//! | `commit` | Prepared batches | What became of each, by `resolve` if it got no reply |
//! | `follow_up` | What commits and failures left to do | The callers' answers |
//!
//! The phases only read the `Group`, which is all that is known so far, and it alone acts on what
//! they return. Only the commit changes what readers see, so a writer can stop anywhere.
//! A transaction over several partitions has a set in each, and `across` commits them together.

mod across;
mod ahead;
mod background;
mod bulk;
mod commit;
mod ended;
mod entity_state;
mod entity_turns;
mod follow_up;
mod group;
mod group_commit;
mod holders;
mod outcomes;
mod plan;
mod prepare;
mod preview;
mod queue;
mod read;
mod remove;
mod request;
mod resolve;
mod stakes;
mod turn;
mod unchanged;

pub(crate) use across::{commit_across, outwait_format_1, spans_partitions};
pub(crate) use bulk::in_bulk;
pub(crate) use entity_turns::{EntityName, EntityTurn, Snapshot};
pub(crate) use preview::preview;
pub use preview::{Effect, PlannedRow};
pub(crate) use queue::submit;
pub(crate) use remove::remove_in_bulk;
pub(crate) use request::{Action, Closure, Encoded, Erasing, Expect, Write, Written, key_changed};
