//! A seeded, deterministic simulation of clients that share a store under faults.
//!
//! | Module | Holds |
//! |---|---|
//! | `story` | which of the stories below a seed plays |
//! | `scenario` | what a seed decides beforehand: patterns, faults, time limits, schedule |
//! | `clocks` | the time of day: wrong in each process, and leaping when all are suspended |
//! | `gate` | duels, in which one process stops between two replies while a rival acts |
//! | `watcher` | the tap that shows a story's judge each batch as it applies |
//! | `model` | the entities, and what each write must do to them |
//! | `oracle` | what really happened in the store, and whether a write's answer agrees with it |
//! | `judge` | the taps that tell the oracle of each request, and the judgement of reads |
//! | `bank` | transactions across partitions and moves, on a store of their own, with their own judgement |
//! | `rollout` | three versions of one program on a store of their own, with their own judgement |
//! | `feed` | writers and consumers of a change feed, likewise |
//! | `carts` | stats that empty, are swept by upkeep and come back, likewise |
//! | `erasing` | writers and erasers, with a search of every stored byte |
//! | `expiry` | claims that end, under clocks that disagree, likewise |
//! | `refusals` | writes that want a unique value while a rival changes what they have read, likewise |
//! | `actors` | processes that write, read, maintain and migrate, through the public API |
//!
//! [`Invariant`] lists the promises that it checks.
//!
//! ```
//! let run = patterns_sim::simulate(7);
//! assert!(run.violation.is_none());
//! ```

mod actors;
mod bank;
mod carts;
mod clocks;
mod coverage;
mod erasing;
mod expiry;
mod feed;
mod gate;
mod judge;
mod model;
mod oracle;
mod refusals;
mod rollout;
mod scenario;
mod schema;
mod story;
mod tap;
mod violation;
mod watcher;
mod world;

use std::{
    ops::Range,
    sync::atomic::{AtomicU64, Ordering},
    thread,
};

pub use coverage::Coverage;
use parking_lot::Mutex;
use story::Story;
pub use violation::{Invariant, Violation};
use world::Mode;
pub use world::Run;

/// What came of many seeds.
#[derive(Debug, Default)]
pub struct Campaign {
    /// One for each seed that failed, in order of seed.
    pub violations: Vec<Violation>,
    /// The states that they reached together.
    pub coverage: Coverage,
}

/// Runs one seed.
pub fn simulate(seed: u64) -> Run {
    run(seed, Mode::Plain)
}

/// Runs one seed exactly as [`simulate`] does, and keeps its trace.
pub fn replay(seed: u64) -> Run {
    run(seed, Mode::Traced)
}

/// Runs one seed on a store that loses its journal, to show that the invariants depend on it.
pub fn simulate_without_journal(seed: u64) -> Run {
    run(seed, Mode::WithoutJournal)
}

/// Runs seeds on this many threads. Each seed's run is the same on any number.
pub fn campaign(seeds: Range<u64>, threads: usize) -> Campaign {
    let (next, campaign) = (AtomicU64::new(seeds.start), Mutex::new(Campaign::default()));
    let work = || {
        let claimed = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        for run in claimed.take_while(|seed| seeds.contains(seed)).map(simulate) {
            let mut campaign = campaign.lock();
            campaign.violations.extend(run.violation);
            campaign.coverage.include(&run.coverage);
        }
    };
    thread::scope(|scope| (0..threads.max(1)).for_each(|_| drop(scope.spawn(work))));
    let mut campaign = campaign.into_inner();
    campaign.violations.sort_by_key(|violation| violation.seed);
    campaign
}

/// Stops at the first story that fails, and then keeps only that one's trace.
fn run(seed: u64, mode: Mode) -> Run {
    let mut all = Run::default();
    for run in Story::of(seed).map(|story| story.run(seed, mode)) {
        all.coverage.include(&run.coverage);
        if run.violation.is_some() {
            return Run { coverage: all.coverage, ..run };
        }
        all.trace.extend(run.trace);
    }
    all
}
