//! The stored format, which is kept for good. Never change what these tests expect.

mod checkpoints;
mod cursors;
mod damage;
mod features;
mod golden;
#[allow(dead_code)]
#[path = "../../fairness/link.rs"]
mod link;
mod market;
#[path = "../../../../patterns-testkit/tests/mutation/mod.rs"]
mod mutation;
mod released;
mod second;
mod sequel;
mod story;
mod unfinished;
