//! What a seed decides before its run starts.

use std::time::Duration;

use chrono::TimeDelta;
use fastrand::Rng;
use patterns_audit::AuditLog;
use patterns_core::Options;
use patterns_testkit::{Call, Fault, Faults};

use crate::model::{Key, Kind};

/// The shortest grace period that a sweep accepts.
pub(crate) const GRACE: Duration = Duration::from_secs(2 * 3600);

/// How many actions the workers of a run share.
const ACTIONS: usize = 36;

/// The highest share of commits that may fail. If none is ever answered, a process is right to try
/// for ever.
const MOST_FAILING: f64 = 0.95;

/// A pattern that items may have.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Feature {
    /// A unique index across partitions.
    Email,
    /// A multi-valued index across partitions.
    Tags,
    /// A unique index within a partition.
    Badge,
    /// An index within a partition.
    Colour,
    /// Striped stats by colour, with a total.
    Stats,
    /// The least and greatest amount across partitions.
    Extremes,
    Offload,
    Wide,
    Audit,
}

impl Feature {
    const ALL: [Self; 9] = {
        use Feature::*;
        [Email, Tags, Badge, Colour, Stats, Extremes, Offload, Wide, Audit]
    };

    /// The pattern's name in the catalog.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Email => "email",
            Self::Tags => "tags",
            Self::Badge => "badge",
            Self::Colour => "colour",
            Self::Stats => "stats",
            Self::Extremes => "extremes",
            Self::Offload => "offload",
            Self::Wide => "wide-rows",
            Self::Audit => "audit",
        }
    }
}

/// A pattern that is backfilled and dropped in turn, beside the workers.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Migration {
    pub(crate) feature: Feature,
    pub(crate) starts_active: bool,
    pub(crate) steps: u32,
    pub(crate) start: Duration,
}

#[derive(Debug)]
pub(crate) struct Scenario {
    /// The patterns that are active throughout.
    pub(crate) features: Vec<Feature>,
    /// The indexes that hold no copies.
    pub(crate) key_only: Vec<Feature>,
    pub(crate) migration: Option<Migration>,
    pub(crate) stripes: u32,
    pub(crate) buckets: u16,
    pub(crate) has_memos: bool,
    pub(crate) has_series: bool,
    pub(crate) has_duels: bool,
    pub(crate) log: Option<AuditLog>,
    pub(crate) shelves: u8,
    pub(crate) ids: u8,
    /// How many values each unique field can have.
    pub(crate) values: u8,
    pub(crate) clients: usize,
    pub(crate) tasks: usize,
    /// The actions of one task in one burst.
    pub(crate) actions: usize,
    /// When each burst of work starts.
    pub(crate) bursts: Vec<Duration>,
    /// For how long the processes are suspended during each burst, if they are.
    pub(crate) suspension: Option<TimeDelta>,
    /// How far a process's clock may be from the store's.
    pub(crate) skew: TimeDelta,
    pub(crate) pause: Duration,
    pub(crate) cancellations: f64,
    pub(crate) deadline: Duration,
    pub(crate) lease: Duration,
    queue: usize,
    pub(crate) latency: Duration,
    stalls: (f64, Duration),
    lateness: Duration,
    rates: Vec<(Option<Call>, Fault, f64)>,
}

/// One of the options, each as likely as it is frequent.
pub(crate) fn pick<T: Copy>(rng: &mut Rng, options: &[T]) -> T {
    options[rng.usize(..options.len())]
}

fn millis(rng: &mut Rng, options: &[u64]) -> Duration {
    Duration::from_millis(pick(rng, options))
}

impl Scenario {
    pub(crate) fn new(rng: &mut Rng) -> Self {
        let share = pick(rng, &[1.0, 0.6, 0.3, 0.3]);
        let mut features = Vec::from(Feature::ALL);
        // Uniqueness across partitions has the most ways to go wrong.
        features.retain(|&it| rng.f64() < share || (it == Feature::Email && rng.bool()));
        let mut key_only = features.clone();
        key_only.retain(|_| rng.u8(..3) == 0);
        let mut scenario = Self {
            features,
            key_only,
            migration: None,
            stripes: pick(rng, &[1, 2, 3]),
            buckets: pick(rng, &[1, 3]),
            has_memos: rng.u8(..4) == 0,
            has_series: rng.u8(..8) == 0,
            has_duels: rng.u8(..4) == 0,
            log: (rng.u8(..8) == 0).then(|| log(rng)),
            shelves: pick(rng, &[1, 2, 2]),
            ids: pick(rng, &[1, 2, 2, 3, 4]),
            values: pick(rng, &[1, 2, 2, 4]),
            clients: rng.usize(2..=4),
            tasks: rng.usize(1..=3),
            actions: 0,
            bursts: vec![Duration::ZERO],
            suspension: pick(rng, &[None, None, Some(2), Some(300)]).map(TimeDelta::seconds),
            skew: TimeDelta::milliseconds(pick(rng, &[0, 200, 4000, 40_000, 600_000])),
            pause: millis(rng, &[0, 20, 200]),
            cancellations: pick(rng, &[0.0, 0.05, 0.2]),
            deadline: millis(rng, &[300, 1500, 6000, 30_000]),
            lease: millis(rng, &[100, 2000, 30_000]),
            queue: pick(rng, &[2, 100, 100]),
            latency: millis(rng, &[3, 10, 20]),
            stalls: (pick(rng, &[0.0, 0.02, 0.08]), millis(rng, &[100, 400, 2000])),
            lateness: millis(rng, &[30, 300, 3000]),
            rates: rates(rng),
        };
        match rng.u8(..12) {
            0 => scenario.concentrate(rng),
            1 => scenario.storm(rng),
            _ => scenario.schedule(rng),
        }
        scenario
    }

    /// One burst on one entity, so that it can have many commits while one is in doubt.
    fn concentrate(&mut self, rng: &mut Rng) {
        use Feature::*;
        self.features.retain(|&it| !matches!(it, Email | Tags | Extremes | Offload));
        self.log = None;
        (self.shelves, self.ids, self.clients, self.tasks) = (1, 1, 4, rng.usize(1..=2));
        (self.has_series, self.pause, self.actions) = (false, Duration::ZERO, 24 / self.tasks);
        (self.latency, self.deadline) = (Duration::from_millis(3), Duration::from_secs(30));
        self.stalls = (0.02, Duration::from_secs(2));
        self.rates.push((Some(Call::Commit), Fault::LostReply, 0.2));
    }

    /// So many commits are late that their resends are too, and writers must fence or give up.
    /// So may uploads.
    fn storm(&mut self, rng: &mut Rng) {
        (self.deadline, self.lateness) = (Duration::from_millis(300), millis(rng, &[300, 1000]));
        let late = pick(rng, &[0.3_f64, 0.5]).min(MOST_FAILING - self.failing_commits());
        self.rates.insert(0, (Some(Call::Commit), Fault::Late, late));
        self.rates.push((Some(Call::PutBlob), Fault::Unreachable, pick(rng, &[0.0, 0.7])));
        self.schedule(rng);
    }

    /// The share of commits that meet a fault.
    fn failing_commits(&self) -> f64 {
        let strikes = |(call, fault, _): &&(Option<Call>, Fault, f64)| {
            call.is_none_or(|it| it == Call::Commit)
                && !matches!(fault, Fault::BrokenStream | Fault::ShortPage | Fault::EmptyPage)
        };
        self.rates.iter().filter(strikes).map(|it| it.2).sum()
    }

    /// Bursts lie a grace period apart, so that each meets what has just become old enough to be
    /// swept, or a catalog's window, so that each meets the next step of a migration. Or they come
    /// while an announcement still lasts, or just as what was left under one must show.
    fn schedule(&mut self, rng: &mut Rng) {
        let window = self.window();
        let migrates = rng.u8(..4) == 0;
        let (soon, overdue) =
            (self.request_lifetime() * 2 + self.deadline / 4, self.lag() + self.deadline / 2);
        let gaps = match migrates {
            true => [window, window, window, GRACE],
            false => pick(rng, &[[GRACE; 4], [soon, soon, overdue, overdue]]),
        };
        let mut start = Duration::ZERO;
        for _ in 0..rng.usize(usize::from(migrates) * 2..=3) {
            start += pick(rng, &gaps) + Duration::from_millis(rng.u64(..600));
            start -= Duration::from_millis(100);
            self.bursts.push(start);
        }
        self.actions = (ACTIONS / (self.clients * self.tasks * self.bursts.len())).max(1);
        if migrates {
            use Feature::*;
            let feature = pick(
                rng,
                &[Email, Email, Badge, Tags, Colour, Stats, Stats, Extremes, Offload, Wide],
            );
            self.features.retain(|&it| it != feature);
            self.ids = self.ids.max(2);
            let start = pick(rng, &self.bursts[..2]) + Duration::from_millis(rng.u64(..300));
            let (starts_active, steps) = (rng.u8(..3) == 0, rng.u32(1..=2));
            self.migration = Some(Migration { feature, starts_active, steps, start });
        }
    }

    /// Whether the pattern is active throughout.
    pub(crate) fn has(&self, feature: Feature) -> bool {
        self.features.contains(&feature)
    }

    pub(crate) fn migrates(&self, feature: Feature) -> bool {
        self.migration.is_some_and(|migration| migration.feature == feature)
    }

    /// Whether the pattern is active at some time.
    pub(crate) fn knows(&self, feature: Feature) -> bool {
        self.has(feature) || self.migrates(feature)
    }

    pub(crate) fn keys(&self, kind: Kind) -> impl Iterator<Item = Key> + use<> {
        let ids = if kind == Kind::Item { self.ids } else { self.has_memos.into() };
        (0..self.shelves).flat_map(move |shelf| (0..ids).map(move |id| Key { kind, shelf, id }))
    }

    pub(crate) fn any_item(&self, rng: &mut Rng) -> Key {
        Key { kind: Kind::Item, shelf: rng.u8(..self.shelves), id: rng.u8(..self.ids) }
    }

    /// No request arrives later than this. Each of its timers is rounded up to a millisecond.
    pub(crate) fn request_lifetime(&self) -> Duration {
        self.latency + self.stalls.1 + self.lateness + Duration::from_millis(3)
    }

    /// For how long a total may lag behind a commit: a minute with the default time limits.
    pub(crate) fn lag(&self) -> Duration {
        self.deadline + self.lease
    }

    /// The time after which no request of a process that has stopped can still arrive.
    pub(crate) fn window(&self) -> Duration {
        self.lag() + self.request_lifetime()
    }

    pub(crate) fn options(&self) -> Options {
        let options = Options::default().deadline(self.deadline).lease(self.lease);
        options.request_lifetime(self.request_lifetime()).queue(self.queue)
    }

    /// A connection that is instant, and meets only the faults of a script.
    pub(crate) fn calm(&self, seed: u64) -> Faults {
        Faults::seeded(seed).lateness(self.lateness)
    }

    pub(crate) fn faults(&self, seed: u64) -> Faults {
        let faults = self.calm(seed).latency(self.latency);
        let faults = faults.stalls(self.stalls.0, self.stalls.1);
        self.rates.iter().fold(faults, |faults, &(call, fault, chance)| match call {
            Some(call) => faults.rate_of(call, fault, chance),
            None => faults.rate(fault, chance),
        })
    }
}

fn log(rng: &mut Rng) -> AuditLog {
    let log = AuditLog::yearly("events").spread(pick(rng, &[1, 3]));
    if rng.bool() { log.table_per_period() } else { log }
}

/// Each run leaves some faults out, since a fault that is always there hides what others would do.
fn rates(rng: &mut Rng) -> Vec<(Option<Call>, Fault, f64)> {
    let usual = [
        (Some(Call::Commit), Fault::LostReply, 0.08),
        (Some(Call::Commit), Fault::Late, 0.08),
        (Some(Call::Commit), Fault::LostRequest, 0.04),
        (Some(Call::Commit), Fault::CrashBefore, 0.01),
        (Some(Call::Commit), Fault::CrashAfter, 0.01),
        (None, Fault::CrashBefore, 0.003),
        (None, Fault::Throttle, 0.02),
        (None, Fault::Unreachable, 0.01),
        (None, Fault::LostReply, 0.02),
        (None, Fault::Late, 0.03),
        (None, Fault::BrokenStream, 0.1),
        (None, Fault::ShortPage, 0.2),
        (None, Fault::EmptyPage, 0.05),
    ];
    let chosen = |(call, fault, chance): (_, _, f64)| {
        let factor = pick(rng, &[0.0, 0.0, 0.5, 1.0, 2.0]);
        (factor > 0.0).then_some((call, fault, chance * factor))
    };
    usual.into_iter().filter_map(chosen).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_scenario_lets_some_commits_through() {
        let failing = |seed| Scenario::new(&mut Rng::with_seed(seed)).failing_commits();
        let most = (0..100_000).map(failing).fold(0.0, f64::max);
        assert!((0.9..0.96).contains(&most), "{most}");
    }
}
