//! The stored format of collections: how our rows are named and what they hold.
//!
//! Everything here is kept for good. `docs/format.md` describes it for other languages.

mod bookkeeping;
mod catalog;
mod ends;
mod entity_key;
mod era;
mod erased;
pub(crate) mod header;
mod history;
mod intent;
mod repair_mark;
mod shape;
mod share;
mod traces;
mod version;

pub(crate) use bookkeeping::{
    BOOKKEEPING_PREFIX, COPY_SHAPE, RESERVED, ROW_VERSION, check_name, counter, damaged,
    entity_partitions, escaped, text, unescaped,
};
pub use catalog::PatternState;
pub(crate) use catalog::{Catalog, Entry, Raised};
pub(crate) use ends::{ENDS_ENTITIES, End, end_digest};
pub(crate) use entity_key::EntityKey;
pub(crate) use era::{WITH_ERAS, era_at};
pub(crate) use erased::ErasingCommit;
pub(crate) use header::{Header, OffloadedValue, OwnedBlob};
pub(crate) use history::{Authorship, Section, next_commit_id, writer_id};
pub(crate) use intent::{
    Decision, INTENT, Intent, Place, aborted_record, committed_record, read_record, record_prefix,
};
pub(crate) use repair_mark::NEEDS_REPAIR;
pub use repair_mark::RepairMark;
pub(crate) use shape::{DeclaredShape, ShapeRecord};
pub(crate) use share::Share;
pub(crate) use traces::{TRACES, trace_on};
pub use version::Version;
