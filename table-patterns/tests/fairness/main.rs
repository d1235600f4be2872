//! No write waits for an unrelated one, and what can be written can be removed.
//!
//! Whatever is timed here runs on Tokio's paused clock.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, missing_docs)]

#[macro_use]
#[path = "../suite/backends.rs"]
mod backends;

mod filters;
mod link;
mod lost_replies;
mod model;
mod refusals;
mod removal;
mod runtimes;
mod sharing;
mod slow_work;
mod throttling;
