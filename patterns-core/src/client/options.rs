//! A store's time limits and sources of chance.

use std::time::Duration;

use crate::model::Clock;

/// Settings for a [`Store`](crate::Store). The defaults suit production.
#[derive(Clone, Debug)]
pub struct Options {
    pub(crate) deadline: Duration,
    pub(crate) lease: Duration,
    pub(crate) request_lifetime: Duration,
    pub(crate) queue: usize,
    pub(crate) clock: Clock,
    pub(crate) has_own_clock: bool,
    pub(crate) seed: Option<u64>,
}

/// Sweeping relies on no write outliving its grace period, so no time limit may come near that.
const LONGEST: Duration = Duration::from_secs(600);

impl Default for Options {
    fn default() -> Self {
        Self {
            deadline: Duration::from_secs(30),
            lease: Duration::from_secs(30),
            request_lifetime: Duration::from_secs(30),
            queue: 10_000,
            clock: Clock::system(),
            has_own_clock: false,
            seed: None,
        }
    }
}

impl Options {
    /// How long a call keeps trying: 30 s by default, ten minutes at most.
    ///
    /// Only time without progress counts, so a long queue, a large upload or a slow closure does
    /// not use it up. Waiting for an earlier write to the same entity, and finding out what became
    /// of a write that got no reply, may each take as long again.
    ///
    /// After a writer has died, a total or a trail lags for at most its deadline and the reader's
    /// [`lease`](Self::lease).
    #[must_use]
    pub fn deadline(mut self, deadline: Duration) -> Self {
        self.deadline = deadline.min(LONGEST);
        self
    }

    /// How long a collection trusts its copy of the catalog: 30 s by default, ten minutes at most.
    /// It looks for unfinished work as often, and at least every 30 s. Nor does a query through a
    /// pattern trust the catalog for longer than that.
    ///
    /// A shorter lease costs more reads, and shortens the waits of a backfill or a drop.
    #[must_use]
    pub fn lease(mut self, lease: Duration) -> Self {
        self.lease = lease.min(LONGEST);
        self
    }

    /// How long after it was sent a request can still apply: the service's 30 s by default, ten
    /// minutes at most. Lower it only for a local store.
    #[must_use]
    pub fn request_lifetime(mut self, lifetime: Duration) -> Self {
        self.request_lifetime = lifetime.min(LONGEST);
        self
    }

    /// How many writes to one partition may be under way before further ones wait: 10,000 by
    /// default.
    #[must_use]
    pub fn queue(mut self, writes: usize) -> Self {
        self.queue = writes.clamp(1, 1 << 24);
        self
    }

    /// The clock for the times of changes and the age of what is swept, for tests. Without one,
    /// changes have the system's time, and a sweep asks the service for its own.
    #[must_use]
    pub fn clock(mut self, clock: Clock) -> Self {
        (self.clock, self.has_own_clock) = (clock, true);
        self
    }

    /// Makes commit ids, blob names and jitter repeatable, for simulations.
    ///
    /// Two stores that share data must never share a seed: each would take the other's commits for
    /// its own.
    #[must_use]
    pub fn seed(mut self, seed: u64) -> Self {
        self.seed = Some(seed);
        self
    }

    /// How long a caller waits for what follows its commit, which can as well be done later.
    pub(crate) fn delivery_time(&self) -> Duration {
        self.deadline / 3
    }

    /// For how long a writer may commit under one announcement. With the time until a reader
    /// finds it overdue, that is under a minute by default.
    pub(crate) fn announcement_time(&self) -> Duration {
        self.deadline * 2 / 3
    }

    /// How long a look at the journal serves.
    pub(crate) fn look_interval(&self) -> Duration {
        self.lease.min(Duration::from_secs(30))
    }

    /// How long writes wait for unrelated ones, in the hope of sharing requests with them.
    pub(crate) fn patience(&self) -> Duration {
        self.deadline / 30
    }
}
