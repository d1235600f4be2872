//! A crash at every request of an erasure.

use std::time::Duration;

use futures::{StreamExt, stream};
use patterns_testkit::{Call, Fault, Faults, Sandbox};
use table_patterns::{
    AuditAction::{Delete, Erase, Insert, Update},
    Error, ErrorKind, Options, Problem, Result, Store,
};

use crate::{
    GRACE, assert_nowhere,
    desk::{ADA, BO, CY, Desk, Key, TOWNS, WORDS, person, ticket},
    link::{Fate, Link},
    places, simulated,
};

/// Where Ada has moved to.
const MOVED: Key = ("west", 1);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Work {
    Entity,
    Partition,
}

impl Work {
    async fn prepare(self, store: &Store) {
        let desk = Desk::founded(store).await;
        match self {
            Self::Entity => {
                desk.people.move_to(ADA, |it| it.tenant = MOVED.0.into()).await.unwrap();
            }
            Self::Partition => drop(desk.tickets.insert(&ticket(ADA, "byron")).await.unwrap()),
        }
    }

    async fn run(self, desk: &Desk) -> Result<()> {
        match self {
            Self::Entity => desk.people.erase(MOVED).await.map(drop),
            Self::Partition => desk.store.erase_partition("desk", "north").await.map(drop),
        }
    }

    /// Crashes as `script` says, and finishes by running again or by a sweep. False if the work
    /// was over before the crash.
    async fn crash(
        self,
        shared: &Store,
        script: impl Fn(&Faults),
        sweeps: bool,
        case: &str,
    ) -> bool {
        let (store, faults) = (Sandbox::new(shared).store(), Faults::new());
        self.prepare(&store).await;
        let doomed = Desk::open(&faults.store(&store)).await;
        script(&faults);
        let _ = self.run(&doomed).await;
        if !faults.crashed() {
            return false;
        }
        faults.until_crashed().await;

        let heir = Desk::open(&store.with_options(Default::default())).await;
        if sweeps {
            heir.sweep_offline().await;
        }
        let key = if self == Self::Entity { MOVED } else { ADA };
        if sweeps && heir.people.get(key).await.expect(case).is_some() {
            // It had not begun, so nothing may be missing.
            assert!(heir.actions(ADA).await.ends_with(&[Update, Insert]), "{case}");
            assert!(heir.people.get(BO).await.expect(case).is_some(), "{case}");
            return true;
        }
        if !sweeps {
            self.run(&heir).await.expect(case);
        }
        assert_nowhere(&store, &WORDS, case).await;
        if !sweeps {
            heir.sweep_offline().await;
        }
        assert_nowhere(&store, &[TOWNS[0], TOWNS[1], "~~erasures"], case).await;
        let (left, told): (&[_], &[_]) = match self {
            Self::Entity => (&[BO, CY], &[Erase]),
            Self::Partition => (&[CY], &[]),
        };
        assert_eq!(heir.actions(key).await, told, "{case}");
        assert_eq!(heir.changes(key).await.len(), told.len(), "{case}");
        heir.assert_holds(left, case).await;
        true
    }

    /// A crash at a read leaves what one at the write before it does. Sweeps get every other.
    async fn crash_after_every_write(self, sweeps: bool) {
        let store = Store::new(table_patterns::MemoryBackend::new());
        for call in [Call::Commit, Call::DeleteBlob] {
            for at in (1..).step_by(1 + usize::from(sweeps)) {
                let case = format!("{self:?}, {call:?} {at}, sweeps: {sweeps}");
                let script = |faults: &Faults| _ = faults.nth_of(call, at, Fault::CrashAfter);
                if !self.crash(&store, script, sweeps, &case).await {
                    assert!(at > if call == Call::Commit { 10 } else { 2 }, "{case}");
                    break;
                }
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn erasing_an_entity_can_crash_anywhere_and_run_again() {
    Work::Entity.crash_after_every_write(false).await;
}

#[tokio::test(start_paused = true)]
async fn erasing_a_partition_can_crash_anywhere_and_run_again() {
    Work::Partition.crash_after_every_write(false).await;
}

#[tokio::test(start_paused = true)]
async fn a_sweep_finishes_an_entity_that_nobody_erases_again() {
    Work::Entity.crash_after_every_write(true).await;
}

#[tokio::test(start_paused = true)]
async fn a_sweep_finishes_a_partition_that_nobody_erases_again() {
    Work::Partition.crash_after_every_write(true).await;
}

async fn both_survive_a_crash_half_way(store: Store) {
    let store = &store;
    let crash = |(work, sweeps): (Work, bool)| async move {
        let script = |faults: &Faults| _ = faults.nth_of(Call::Commit, 9, Fault::CrashAfter);
        assert!(work.crash(store, script, sweeps, &format!("{work:?}")).await);
    };
    stream::iter([(Work::Entity, false), (Work::Partition, true)]).for_each(crash).await;
}

on_every_backend!(both_survive_a_crash_half_way);

#[tokio::test(start_paused = true)]
async fn a_sweep_never_erases_whoever_got_the_key_after_a_failed_erasure() {
    for at in 1..=12 {
        let ((store, options), faults) = (simulated(), Faults::new());
        let desk = Desk::founded(&store).await;
        let doomed = Desk::open(&faults.store(&store).with_options(options)).await;
        faults.nth_of(Call::Commit, at, Fault::CrashAfter);
        doomed.people.erase(ADA).await.unwrap_err();
        desk.people.remove(ADA).await.unwrap();
        desk.people.insert(&person(ADA, "successor")).await.unwrap();

        drop(desk.people.sweep().await.unwrap());
        desk.sweep_offline().await;
        assert_eq!(desk.actions(ADA).await[0], Insert, "{at}");
        assert!(desk.people.get(ADA).await.unwrap().is_some(), "{at}");
        assert_nowhere(&store, &["~~erasures"], &at.to_string()).await;
    }
}

/// The first commit of an erasure is its record.
async fn fail_to_erase_the_north(store: &Store, options: Options, at: u64) {
    let faults = Faults::new();
    let doomed = Desk::open(&faults.store(store).with_options(options)).await;
    faults.nth_of(Call::Commit, at, Fault::CrashAfter);
    doomed.store.erase_partition("desk", "north").await.unwrap_err();
    tokio::time::sleep(Duration::from_secs(1)).await;
}

#[tokio::test(start_paused = true)]
async fn a_sweep_never_erases_what_was_written_after_a_partitions_erasure_failed() {
    for at in 1..=10 {
        let (store, options) = simulated();
        let desk = Desk::founded(&store).await;
        fail_to_erase_the_north(&store, options, at).await;
        desk.people.upsert(&person(BO, "successor")).await.unwrap();
        desk.people.insert(&person(("north", 9), "passerby")).await.unwrap();
        desk.people.remove(("north", 9)).await.unwrap();
        let left = desk.people.scan_table().await.unwrap();

        for _ in 0..3 {
            drop(desk.people.sweep().grace(GRACE).await.unwrap());
            drop(desk.tickets.sweep().grace(GRACE).await.unwrap());
            tokio::time::sleep(GRACE * 2).await;
        }
        assert_eq!(desk.people.scan_table().await.unwrap(), left, "{at}");
        let has_record = places(&store, "successor").await.iter().any(|it| it.starts_with("audit"));
        assert!(has_record, "{at}");
        assert_eq!(desk.actions(("north", 9)).await, [Delete, Insert], "{at}");
        assert_nowhere(&store, &["~~erasures"], &at.to_string()).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_write_of_any_kind_keeps_the_partition_and_upkeep_says_so_once() {
    let (store, options) = simulated();
    let desk = Desk::founded(&store).await;
    fail_to_erase_the_north(&store, options, 1).await;
    desk.tickets.insert(&ticket(ADA, "still here")).await.unwrap();
    // Its caller may still be at work.
    assert!(desk.people.sweep().await.unwrap().is_consistent());

    tokio::time::sleep(Duration::from_secs(25 * 3600)).await;
    let report = store.upkeep().await;
    let found = report.swept.findings.iter().map(|it| (it.problem, &*it.partition));
    assert_eq!(Vec::from_iter(found), [(Problem::UnfinishedErasure, "north")]);
    let error = report.into_result().unwrap_err().to_string();
    assert!(error.contains("north") && error.contains("erase_partition"), "{error}");
    desk.assert_holds(&[ADA, BO, CY], "given up").await;
    assert!(desk.tickets.sweep().await.unwrap().is_consistent());

    assert_eq!(store.erase_partition("desk", "north").await.unwrap(), 3);
    assert_nowhere(&store, &WORDS, "asked again").await;
}

#[tokio::test(start_paused = true)]
async fn an_entity_is_erased_whole_after_its_own_erasure_and_its_partitions_were_cut_short() {
    let (store, options) = simulated();
    let desk = Desk::founded(&store).await;
    let faults = Faults::new();
    let doomed = Desk::open(&faults.store(&store).with_options(options.clone())).await;
    faults.next(Call::Commit, Fault::CrashAfter);
    doomed.people.erase(ADA).await.unwrap_err();

    // She changes once the partition's history is gone, and the eraser dies before it looks again.
    let (link, writer) = (Link::to(store.clone()), Desk::open(&store).await);
    let (doomed, mut writer) =
        (Desk::open(&link.store().with_options(options)).await, Some(writer));
    link.rule(move |request| match request.batch.first().map(|it| &*it.row().key) {
        Some(key) if key.starts_with("person:") && request.partition == "north" => {
            let Some(writer) = writer.take() else { return Fate::Passes };
            Fate::Follows(Box::pin(async move {
                writer.people.upsert(&person(ADA, "countess")).await.unwrap();
            }))
        }
        Some(_) if writer.is_none() && request.partition == "~~erasures" => {
            Fate::Fails(Error::new(ErrorKind::Storage, "it has crashed"))
        }
        _ => Fate::Passes,
    });
    doomed.store.erase_partition("desk", "north").await.unwrap_err();
    assert!(desk.people.get(ADA).await.unwrap().is_none());
    assert!(places(&store, "countess").await.iter().any(|it| it.starts_with("audit")));

    desk.people.erase(ADA).await.unwrap();
    assert_nowhere(&store, &["byron", "lovelace", "countess"], "on return").await;
}
