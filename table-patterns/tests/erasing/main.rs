//! Erasing an entity and a partition.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, missing_docs)]

#[macro_use]
#[path = "../suite/backends.rs"]
mod backends;
#[allow(dead_code)]
#[path = "../fairness/link.rs"]
mod link;
#[allow(dead_code)]
#[path = "../suite/format/story.rs"]
mod story;

mod blobs;
mod cost;
mod crashes;
mod desk;
mod entity;
mod file;
mod moves;
mod partition;
mod sums;
mod writers;

use std::time::Duration;

use patterns_testkit::StoredBytes;
use table_patterns::{Clock, MemoryBackend, Options, Store};

const GRACE: Duration = Duration::from_secs(2 * 3600);

/// The rows and blobs that hold the text.
async fn places(store: &Store, text: &str) -> Vec<String> {
    let stored = StoredBytes::read(store).await.unwrap();
    stored.places_with(text).into_iter().map(str::to_owned).collect()
}

async fn assert_nowhere(store: &Store, texts: &[&str], case: &str) {
    let stored = StoredBytes::read(store).await.unwrap();
    for text in texts {
        assert_eq!(stored.places_with(text), [""; 0], "{case}: {text}");
    }
}

/// A store whose clock follows Tokio's, and the options for a process on it.
fn simulated() -> (Store, Options) {
    let clock = Clock::starting_at("2026-03-01T09:00:00Z".parse().unwrap());
    let options = Options::default().clock(clock.clone());
    (Store::new(MemoryBackend::with_clock(clock)).with_options(options.clone()), options)
}
