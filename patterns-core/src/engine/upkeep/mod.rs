//! Doing what is due for everything that was opened on a store.
//!
//! Work comes in three *rounds*: each minute, hour and day. Every table has a *schedule*, with a row
//! for each round of each collection or log. A server takes the rows that are due in one batch, as
//! a lease, and writes them again when it is done. All the work is safe to do twice, so the lease
//! only saves requests.

mod report;
mod retention;
mod rounds;
mod schedule;

pub use report::{Duty, UpkeepFailure, UpkeepReport};
pub use retention::Retention;
pub(crate) use rounds::{Round, Timing, run_rounds};
