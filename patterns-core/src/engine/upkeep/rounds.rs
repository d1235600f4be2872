//! The work of each round, table by table.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use chrono::{DateTime, Utc};

use super::{
    report::{Duty, UpkeepReport},
    retention::Retention,
    schedule::{Pauses, Schedule},
};
use crate::{
    client::{Store, Table, concurrently},
    engine::{
        catalog::{CollectionState, Term, opened_collections},
        journal::kinds_in_journal,
        maintain::{JobKind, Settings, TableSweep, before, check_grace, remove_expired, run_job},
        report::Problem,
    },
    model::{Error, ErrorKind, Result, key, quoted},
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Round {
    /// What writers have left for too long, and expiry.
    Minute,
    /// The retention of logs and patterns.
    Hour,
    /// A full recovery, and the sweep with the retention that needs its scan.
    Day,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Timing {
    pub(crate) grace: Duration,
    /// A loop calls again soon, so it leaves more time between runs than a single call can.
    pub(crate) is_loop: bool,
    pub(crate) forgets_old_retentions: bool,
}

impl Round {
    fn name(self) -> &'static str {
        match self {
            Self::Minute => "minute",
            Self::Hour => "hour",
            Self::Day => "day",
        }
    }

    /// Each is somewhat short of its period, so that a job which runs that often finds work due.
    fn pauses(self, Timing { grace, is_loop, .. }: Timing) -> Pauses {
        let after_success = match self {
            Self::Minute => Duration::from_secs(if is_loop { 50 } else { 0 }),
            Self::Hour => Duration::from_secs(55 * 60),
            Self::Day => grace.min(Duration::from_secs(24 * 3600)) * 23 / 24,
        };
        let after_failure =
            after_success.min(Duration::from_secs(if is_loop { 55 * 60 } else { 0 }));
        Pauses { after_success, after_failure }
    }
}

/// Does those of the rounds that are due, in all tables side by side.
pub(crate) async fn run_rounds(store: &Store, rounds: &[Round], timing: Timing) -> UpkeepReport {
    let mut tables = BTreeMap::<String, (String, Vec<Subject>)>::new();
    let writable = opened_collections(store).into_iter().filter(|it| !it.is_read_only);
    let collections = writable.map(|it| (it.table.name().to_owned(), Subject::Collection(it)));
    let retentions = Retention::declared(store).into_iter();
    for (table, subject) in collections.chain(retentions.map(|it| (it.0, Subject::Retention(it.1))))
    {
        tables.entry(table.to_ascii_lowercase()).or_insert((table, Vec::new())).1.push(subject);
    }
    let mut runs = Vec::new();
    for (table, subjects) in tables.values() {
        runs.push(async move {
            let mut report = UpkeepReport::default();
            let run = run_table(store.table(table), subjects, (rounds, timing), &mut report).await;
            report.note((Duty::Scheduling, table, ""), run);
            report
        });
    }
    let mut all = UpkeepReport::default();
    concurrently(runs).await.into_iter().for_each(|report| all.include(report));
    all
}

/// What has rows in a schedule. Servers need not have opened the same ones.
enum Subject {
    Collection(Arc<CollectionState>),
    Retention(Retention),
}

impl Subject {
    /// The key of its row for a round, if it takes part in that.
    fn key(&self, round: Round) -> Option<String> {
        let id = match (self, round) {
            (Self::Collection(it), _) => format!("{}@{:016x}", it.kind, abilities(it)),
            (Self::Retention(it), Round::Hour) if it.term.kind.is_none() => it.term.id(),
            (Self::Retention(it), Round::Day) if it.term.kind.is_some() => it.term.id(),
            _ => return None,
        };
        Some(format!("{}:{id}", round.name()))
    }

    fn terms(&self) -> Vec<Term> {
        match self {
            Self::Collection(it) => it.terms(),
            Self::Retention(it) => vec![it.term.clone()],
        }
    }

    fn name(&self) -> &str {
        match self {
            Self::Collection(it) => it.kind,
            Self::Retention(it) => &it.term.name,
        }
    }
}

/// A hash of what a program declares for a collection. One that lacks a pattern or an upgrade cannot do
/// all the work, so it must not share a row with one that can: it would put that work off for good.
fn abilities(collection: &CollectionState) -> u64 {
    let patterns = collection.patterns.iter().map(|it| &it.descriptor);
    let names = BTreeSet::from_iter(patterns.map(|it| format!("{}.{} ", it.name, it.version)));
    let text = format!("{}{}", String::from_iter(names), collection.model.upgrades.version());
    key::stable_hash(text.as_bytes())
}

async fn run_table(
    table: Result<Table>,
    subjects: &[Subject],
    (rounds, timing): (&[Round], Timing),
    report: &mut UpkeepReport,
) -> Result<()> {
    let table = table?;
    let declared: Vec<_> = subjects.iter().flat_map(Subject::terms).collect();
    let mut schedule = Schedule::read(&table, &declared).await?;
    if timing.forgets_old_retentions {
        schedule.forget_old(&declared).await?;
    }
    for term in declared.iter().filter(|_| rounds.contains(&Round::Hour)) {
        let subject = (Duty::Retention, table.name(), term.name.trim_start_matches('~'));
        report.note(subject, schedule.check_retention(term));
    }
    let agreed = |subject: &Subject| match subject {
        Subject::Collection(it) => Subject::Collection(it.clone()),
        Subject::Retention(it) => Subject::Retention(schedule.longest(it)),
    };
    let subjects: Vec<_> = subjects.iter().map(agreed).collect();
    let subjects = subjects.as_slice();
    for &round in rounds {
        let mut open: BTreeMap<String, &Subject> =
            subjects.iter().filter_map(|it| Some((it.key(round)?, it))).collect();
        if let (Round::Day, Err(error)) = (round, check_grace(timing.grace)) {
            report.note::<()>((Duty::Sweep, table.name(), ""), Err(error));
            continue;
        }
        while let Some(mut lease) =
            schedule.take(&Vec::from_iter(open.keys()), round.pauses(timing)).await?
        {
            let taken: BTreeMap<_, _> = open.extract_if(.., |key, _| lease.covers(key)).collect();
            let mut work =
                Work { table: &table, now: schedule.now(), report: UpkeepReport::default() };
            let due = Vec::from_iter(taken.values().copied());
            let is_held = lease.keep_during(work.run(round, &due, (subjects, timing.grace))).await;
            // Recovery is tried every minute anyway, and must not bring a scan with it each time.
            let failures = work.report.failures.iter().filter(|it| it.duty != Duty::Recovery);
            let failed: BTreeSet<_> = failures.map(|it| it.name.clone()).collect();
            report.include(work.report);
            if is_held {
                let has_failed =
                    |key: &str| taken.get(key).is_some_and(|it| failed.contains(it.name()));
                report.note((Duty::Scheduling, table.name(), ""), lease.end(has_failed).await);
            }
        }
    }
    Ok(())
}

/// What is done under one lease.
struct Work<'a> {
    table: &'a Table,
    now: DateTime<Utc>,
    report: UpkeepReport,
}

impl Work<'_> {
    fn note<T: Default>(&mut self, duty: Duty, name: &str, result: Result<T>) -> T {
        self.report.note((duty, self.table.name(), name), result)
    }

    async fn run(&mut self, round: Round, due: &[&Subject], (all, grace): (&[Subject], Duration)) {
        let (mut collections, mut retentions) = (Vec::new(), Vec::new());
        for subject in due {
            match subject {
                Subject::Collection(it) => collections.push(it.clone()),
                Subject::Retention(it) => retentions.push(it),
            }
        }
        match round {
            Round::Minute => {
                self.recover(&collections, true).await;
                self.expire(&collections).await;
            }
            Round::Hour => self.purge(&collections, &retentions).await,
            Round::Day => {
                self.recover(&collections, false).await;
                // A retention needs the scan even if another server has swept its collection.
                for subject in all {
                    if let Subject::Collection(it) = subject
                        && retentions.iter().any(|retention| retention.term.kind == Some(it.kind))
                        && collections.iter().all(|due| due.kind != it.kind)
                    {
                        collections.push(it.clone());
                    }
                }
                self.sweep(collections, &retentions, grace).await;
            }
        }
    }

    async fn recover(&mut self, collections: &[Arc<CollectionState>], is_only_overdue: bool) {
        let listed = kinds_in_journal(self.table).await;
        for collection in collections {
            let recovered = match &listed {
                Ok(kinds) if !kinds.contains(collection.kind) => continue,
                Ok(_) => {
                    let settings = Settings { is_only_overdue, ..Settings::default() };
                    run_job(collection.clone(), JobKind::Recover, settings).await
                }
                Err(error) => Err(error.clone()),
            };
            let recovered = self.note(Duty::Recovery, collection.kind, recovered);
            self.report.delivered += recovered.delivered;
            if let Some(finding) = recovered.findings.iter().find(|it| !it.mended) {
                let message =
                    format!("`recover` lists what cannot be delivered, such as {finding}");
                let error = Error::new(ErrorKind::NotReady, message);
                self.note::<()>(Duty::Recovery, collection.kind, Err(error));
            }
        }
    }

    async fn expire(&mut self, collections: &[Arc<CollectionState>]) {
        for collection in collections {
            let removed = remove_expired(collection, Some(self.now)).await;
            self.report.expired += self.note(Duty::Expiry, collection.kind, removed);
        }
    }

    async fn purge(&mut self, collections: &[Arc<CollectionState>], retentions: &[&Retention]) {
        for collection in collections {
            for declared in &collection.patterns {
                let trimmed = declared.hooks.trim(self.table.store(), self.table.name()).await;
                let trimmed = trimmed.map_err(|error| declared.blame(error));
                self.report.purged += self.note(Duty::Retention, collection.kind, trimmed);
            }
        }
        for retention in retentions {
            let purged = retention.purge(self.table, self.now, Vec::new()).await;
            self.report.purged += self.note(Duty::Retention, &retention.term.name, purged);
        }
    }

    async fn sweep(
        &mut self,
        collections: Vec<Arc<CollectionState>>,
        retentions: &[&Retention],
        grace: Duration,
    ) {
        let mut sweep = TableSweep::begin(self.table, collections, before(self.now, grace)).await;
        let mut failures = BTreeMap::new();
        while let Some(live) = sweep.next_entities().await {
            for (place, retention) in retentions.iter().enumerate() {
                let own = live.iter().filter(|(kind, _)| retention.term.kind == Some(kind));
                let keys = own.map(|(_, key)| (key.partition.clone(), key.id.clone())).collect();
                match retention.purge(self.table, self.now, keys).await {
                    Ok(purged) => self.report.purged += purged,
                    Err(error) => drop(failures.entry(place).or_insert(error)),
                }
            }
        }
        for (kind, report, failure) in sweep.finish().await {
            for left in report.findings.iter().filter(|it| it.problem == Problem::UnfinishedErasure)
            {
                let error = Error::new(ErrorKind::Conflict, left.detail.clone());
                let error = error.context(format_args!("partition {}", quoted(&left.partition)));
                self.note::<()>(Duty::Sweep, kind, Err(error));
            }
            self.report.swept.include(report);
            let Some(error) = failure else { continue };
            for (place, _) in
                retentions.iter().enumerate().filter(|(_, it)| it.term.kind == Some(kind))
            {
                failures.entry(place).or_insert_with(|| error.clone());
            }
            self.note::<()>(Duty::Sweep, kind, Err(error));
        }
        for (place, error) in failures {
            self.note::<()>(Duty::Retention, &retentions[place].term.name, Err(error));
        }
    }
}
