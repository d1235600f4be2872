//! The stories that a seed plays, one after another and each in a world of its own.

use std::{pin::pin, sync::Arc, time::Duration};

use futures::future::{Either, select};
use tokio::time::timeout;

use crate::{
    Invariant, actors, bank, carts, erasing, expiry, feed, refusals, rollout,
    violation::{Breach, Verdict},
    world::{Mode, Run, World},
};

/// In simulated time.
const PATIENCE: Duration = Duration::from_secs(7 * 24 * 3600);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Story {
    Stock,
    Rollout,
    Bank,
    Feed,
    Carts,
    Erasing,
    Expiry,
    Refusals,
}

/// Each story, and in one of how many seeds it is played.
const SHARES: [(Story, u64); 8] = [
    (Story::Stock, 1),
    (Story::Rollout, 4),
    (Story::Bank, 4),
    (Story::Feed, 8),
    (Story::Carts, 8),
    (Story::Erasing, 12),
    (Story::Expiry, 8),
    (Story::Refusals, 4),
];

impl Story {
    pub(crate) fn of(seed: u64) -> impl Iterator<Item = Self> {
        let is_due = move |&(story, share): &(Self, u64)| seed % share == story as u64 % share;
        SHARES.into_iter().filter(is_due).map(|(story, _)| story)
    }

    pub(crate) fn run(self, seed: u64, mode: Mode) -> Run {
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        match runtime.enable_time().start_paused(true).build() {
            Ok(runtime) => runtime.block_on(self.play_until_broken(seed, mode)),
            Err(error) => {
                let (invariant, detail) = (Invariant::Progress, format!("no runtime: {error}"));
                let violation = Some(crate::Violation { seed, invariant, detail });
                Run { violation, ..Run::default() }
            }
        }
    }

    async fn play_until_broken(self, seed: u64, mode: Mode) -> Run {
        let world = World::new(seed, mode);
        world.trace("", format_args!("{self:?} in {:?}", world.scenario));
        let played = Box::pin(timeout(PATIENCE, self.play(world.clone())));
        if let Either::Right((ended, _)) = select(pin!(world.until_broken()), played).await {
            let stuck = |_| Err(Breach(Invariant::Progress, "a call never ends".into()));
            world.uphold(ended.unwrap_or_else(stuck));
        }
        world.finish()
    }

    async fn play(self, world: Arc<World>) -> Verdict {
        let played = match self {
            Self::Stock => tokio::spawn(actors::play(world)),
            Self::Rollout => tokio::spawn(rollout::play(world)),
            Self::Bank => tokio::spawn(bank::play(world)),
            Self::Feed => tokio::spawn(feed::play(world)),
            Self::Carts => tokio::spawn(carts::play(world)),
            Self::Erasing => tokio::spawn(erasing::play(world)),
            Self::Expiry => tokio::spawn(expiry::play(world)),
            Self::Refusals => tokio::spawn(refusals::play(world)),
        };
        played.await.map_err(|panic| Breach(Invariant::Progress, panic.to_string()))?
    }
}
