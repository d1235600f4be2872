//! Erasing an entity or a partition, so that nothing holds its values any more.
//!
//! Entities go by the ordinary write path, which keeps indexes and sums right beside other writers,
//! and leaves tombstones. What lies around them is then removed step by step. A *record* says how
//! far that has come, so that a second run or a sweep can go on from there.
//!
//! | Module | Holds |
//! |---|---|
//! | `record` | The row of each erasure |
//! | `container` | The check that the blobs are within reach |
//! | `commit` | The commits that erase entities |
//! | `messages` | Emptying the outbox of what is erased |
//! | `kept` | What patterns keep elsewhere |
//! | `lives`, `earlier_keys` | Which changes, under which keys, are one entity's |
//! | `passages` | The way to earlier keys through an erased partition |
//! | `marks`, `leftovers` | Pending rows, and the other rows and blobs that no commit has removed |
//! | `entity`, `partition` | The steps of the two kinds of erasure |
//! | `reuse` | The check that keeps a sweep from erasing a partition that is in use again |
//! | `sweep` | Finishing erasures, and closing them after the grace |

mod commit;
mod container;
mod earlier_keys;
mod entity;
mod kept;
mod leftovers;
mod lives;
mod marks;
mod messages;
mod partition;
mod passages;
mod record;
mod reuse;
mod sweep;

pub(crate) use entity::erase_entity;
pub(crate) use kept::check_dropped_records;
pub(crate) use partition::erase_partition;
pub(crate) use sweep::{SweptErasures, sweep_erasures};
