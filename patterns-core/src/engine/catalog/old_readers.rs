//! Holding writes back while an older program may still read a pattern that an upgrade has replaced.
//!
//! Such a program answers from the pattern's old rows until it reads the catalog again. Today's
//! closures cannot keep those rows, so they stay right only if no entity changes until then.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};

use super::collection::CollectionState;

/// When the last of them will have noticed.
#[derive(Default)]
struct OldReaders(Mutex<Option<Instant>>);

impl CollectionState {
    pub(crate) fn expect_old_readers_for(&self, time: Duration) {
        *self.extensions.get::<OldReaders>().0.lock() =
            (!time.is_zero()).then(|| Instant::now() + time);
    }

    /// Call this before a write is queued, so that the wait uses up nobody's deadline.
    pub(crate) async fn outwait_old_readers(&self) {
        let until = *self.extensions.get::<OldReaders>().0.lock();
        if let Some(until) = until.filter(|until| *until > Instant::now()) {
            let wait = until - Instant::now();
            tracing::info!(?wait, "waiting for older programs to notice the upgrade");
            Box::pin(sleep_until(until)).await;
        }
    }
}
