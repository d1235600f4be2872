//! The simulation as a test.

use std::{env, num::ParseIntError, thread};

/// As many seeds as an unoptimised build runs in some seconds. A third of them play every story.
const FEW_SEEDS: u64 = 24;
/// This many seeds together must reach each state that the simulation counts `LEAST` times.
const ENOUGH_SEEDS: u64 = 2000;
const LEAST: u64 = 10;

/// `scripts/simulate` asks for more than a few.
fn seeds() -> Result<u64, ParseIntError> {
    env::var("TABLE_PATTERNS_TEST_SEEDS").map_or(Ok(FEW_SEEDS), |text| text.parse())
}

#[test]
fn the_seeds_break_no_invariant_and_enough_of_them_reach_every_hard_state() {
    let seeds = seeds().expect("TABLE_PATTERNS_TEST_SEEDS must be a number");
    let threads = thread::available_parallelism().map_or(1, usize::from);
    let campaign = patterns_sim::campaign(0..seeds, threads);
    let first: Vec<_> = campaign.violations.iter().take(5).map(ToString::to_string).collect();
    let failed = campaign.violations.len();
    assert!(first.is_empty(), "{failed} of {seeds} seeds failed:\n{}", first.join("\n"));
    if seeds >= ENOUGH_SEEDS {
        let rare: Vec<_> = campaign.coverage.counts().filter(|&(_, count)| count < LEAST).collect();
        assert!(rare.is_empty(), "the seeds hardly reach {rare:?}");
    }
}

#[test]
fn a_seed_replays_identically_and_a_trace_changes_nothing() {
    let mut previous = Vec::new();
    for seed in 0..(seeds().unwrap() / 3).min(25) {
        let (run, again) = (patterns_sim::replay(seed), patterns_sim::replay(seed));
        assert!(run == again, "seed {seed} differs between two runs");
        assert_eq!(run.coverage, patterns_sim::simulate(seed).coverage, "seed {seed}");
        assert!(run.trace.len() > 100 && run.trace != previous, "seed {seed}");
        previous = run.trace;
    }
}

#[test]
fn without_the_journal_a_total_stays_wrong() {
    let mut violations =
        (0..300).filter_map(|seed| patterns_sim::simulate_without_journal(seed).violation);
    assert!(violations.any(|it| it.invariant == patterns_sim::Invariant::Total));
}
