//! Writers that crash or stall beside an erasure.

use std::{sync::Arc, time::Duration};

use futures::{FutureExt, TryStreamExt};
use patterns_testkit::{Call, Fault, Faults};
use table_patterns::{
    AuditAction::Erase,
    Options, Result, Store, StoredRow,
    backend::{Operation, RowQuery},
};
use tokio::{sync::Notify, time::sleep};

use crate::{
    GRACE, assert_nowhere,
    desk::{ADA, BO, CY, Desk, TOWNS, WORDS, large, person, ticket},
    link::{Fate, Link},
    places, simulated,
};

async fn sweep_after_the_grace(store: &Store, options: Options) -> Desk {
    sleep(GRACE + Duration::from_secs(600)).await;
    let desk = Desk::open(&store.with_options(options)).await;
    drop(desk.people.sweep().grace(GRACE).await.unwrap());
    drop(desk.tickets.sweep().grace(GRACE).await.unwrap());
    desk
}

/// Changes every value, if she is still there.
async fn rename(desk: &Desk) -> Result<()> {
    desk.people.update(ADA, |it| *it = large(ADA, "countess")).await.map(drop)
}

#[tokio::test(start_paused = true)]
async fn what_a_crashed_update_has_left_is_gone_on_return() {
    for at in 1.. {
        let ((store, options), faults, case) = (simulated(), Faults::new(), &at.to_string());
        let desk = Desk::founded(&store).await;
        let doomed = Desk::open(&faults.store(&store).with_options(options)).await;
        faults.nth_of(Call::Commit, at, Fault::CrashAfter);
        let _ = rename(&doomed).await;
        if !faults.crashed() {
            return assert!(at > 5);
        }
        match at % 2 {
            0 => drop(desk.people.erase(ADA).await.expect(case)),
            _ => drop(store.erase_partition("desk", "north").await.expect(case)),
        }
        assert_nowhere(&store, &["byron", "lovelace", "countess"], case).await;
        desk.assert_holds(&[BO, CY][at as usize % 2..], case).await;
    }
}

/// Whether or not it has committed, it may have left shares, marks and blobs under either key.
#[tokio::test(start_paused = true)]
async fn what_a_crashed_move_has_left_is_gone_after_the_sweep() {
    for at in 1.. {
        let ((store, options), faults, case) = (simulated(), Faults::new(), &at.to_string());
        let desk = Desk::founded(&store).await;
        let doomed = Desk::open(&faults.store(&store).with_options(options.clone())).await;
        faults.nth_of(Call::Commit, at, Fault::CrashAfter);
        let _ = doomed.people.move_to(ADA, |it| it.tenant = "west".into()).await;
        if !faults.crashed() {
            return assert!(at > 5);
        }
        let key = if desk.people.get(ADA).await.unwrap().is_some() { ADA } else { ("west", 1) };
        desk.people.erase(key).await.expect(case);
        drop(desk);
        let desk = sweep_after_the_grace(&store, options).await;
        assert_nowhere(&store, &[WORDS, TOWNS].concat(), case).await;
        assert_eq!(desk.actions(key).await, [Erase], "{case}");
        desk.assert_holds(&[BO, CY], case).await;
    }
}

/// From its `at`-th batch on, the writer's requests arrive only once the erasure has returned.
#[tokio::test(start_paused = true)]
async fn what_a_stalled_writer_sends_late_is_refused_or_swept() {
    for at in 1.. {
        let ((store, options), case) = (simulated(), &at.to_string());
        let (desk, link) = (Desk::founded(&store).await, Link::to(store.clone()));
        let slow = Desk::open(&link.store().with_options(options.clone())).await;
        let (stalled, (go, released)) =
            (Arc::new(Notify::new()), tokio::sync::watch::channel(false));
        let (mut batches, tell) = (0, stalled.clone());
        link.rule(move |request| {
            batches += u32::from(!request.batch.is_empty());
            if batches < at {
                return Fate::Passes;
            }
            tell.notify_one();
            let mut released = released.clone();
            Fate::Follows(async move { drop(released.wait_for(|&it| it).await) }.boxed())
        });
        let mut writing = Box::pin(rename(&slow));
        tokio::select! {
            biased;
            () = stalled.notified() => {}
            _ = &mut writing => return assert!(at > 5),
        }
        match at % 2 {
            0 => drop(desk.people.erase(ADA).await.expect(case)),
            _ => drop(store.erase_partition("desk", "north").await.expect(case)),
        }
        go.send_replace(true);
        let _ = writing.await;
        let mut delivered = places(&store, "countess").await;
        delivered.retain(|it| it.starts_with("audit") || it.starts_with("changes"));
        assert_eq!(delivered, [""; 0], "{case}");

        drop((desk, slow));
        let desk = sweep_after_the_grace(&store, options).await;
        assert_nowhere(&store, &[WORDS, TOWNS, ["countess", "COUNTESS"]].concat(), case).await;
        assert_nowhere(&store, &["~~erasures"], case).await;
        desk.assert_holds(&[BO, CY][at as usize % 2..], case).await;
    }
}

/// Each transaction adds a person and a ticket, and the rival commits one before each of the
/// eraser's next `rounds` batches to the partition.
#[tokio::test(start_paused = true)]
async fn a_transaction_beside_a_partitions_erasure_is_erased_or_kept_whole() {
    for rounds in [3, 12, u32::MAX] {
        let (store, options) = simulated();
        let (rival, link) = (Arc::new(Desk::founded(&store).await), Link::to(store.clone()));
        let options = options.deadline(Duration::from_secs(3));
        let desk = Desk::open(&link.store().with_options(options)).await;
        let mut ids = (10..).take(rounds as usize);
        link.rule(move |request| {
            let is_erasing = |it: &Operation| it.row().get("tp_deleted").is_some();
            let next = request.batch.iter().any(is_erasing).then(|| ids.next());
            let (Some(id), rival) = (next.flatten(), rival.clone()) else { return Fate::Passes };
            Fate::Follows(Box::pin(async move {
                let mut both = rival.store.transaction();
                both.insert(&rival.people, &person(("north", id), &format!("guest{id}")));
                both.insert(&rival.tickets, &ticket(("north", id), "welcome"));
                both.commit().await.unwrap();
                sleep(Duration::from_millis(150)).await;
            }))
        });
        let erased = desk.store.erase_partition("desk", "north").await;
        link.heal();
        if rounds == u32::MAX {
            assert!(erased.unwrap_err().to_string().contains("kept adding"));
            desk.store.erase_partition("desk", "north").await.unwrap();
        } else {
            assert_eq!(erased.unwrap(), 2 + 2 * u64::from(rounds));
        }
        assert_eq!(desk.tickets.query("north").await.unwrap(), []);
        desk.assert_holds(&[CY], &rounds.to_string()).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_sweep_that_is_overtaken_by_the_caller_neither_erases_more_nor_reopens_the_erasure() {
    let ((store, options), faults) = (simulated(), Faults::new());
    let desk = Arc::new(Desk::founded(&store).await);
    let doomed = Desk::open(&faults.store(&store).with_options(options.clone())).await;
    faults.next(Call::Commit, Fault::CrashAfter);
    doomed.store.erase_partition("desk", "north").await.unwrap_err();

    let link = Link::to(store.clone());
    let sweeper = Desk::open(&link.store().with_options(options)).await;
    let (mut caller, (ended, record)) = (Some(desk.clone()), tokio::sync::watch::channel(None));
    link.rule(move |request| {
        let Some(desk) = caller.take_if(|_| !request.batch.is_empty()) else { return Fate::Passes };
        let ended = ended.clone();
        let overtake = async move {
            for _ in 0..2 {
                desk.store.erase_partition("desk", "north").await.unwrap();
                desk.people.insert(&person(ADA, "successor")).await.unwrap();
            }
            ended.send_replace(Some(records(&desk.store).await));
        };
        // In a task of its own, or the erasure's stack would lie on top of the sweep's.
        Fate::Follows(Box::pin(async { tokio::spawn(overtake).await.unwrap() }))
    });
    drop(sweeper.people.sweep().await.unwrap());
    let now = records(&store).await;
    assert_eq!(*record.borrow(), Some(now));
    desk.assert_holds(&[ADA, CY], "after the sweep").await;
}

async fn records(store: &Store) -> Vec<StoredRow> {
    let rows = store.table("desk").unwrap().rows(RowQuery::partition("~~erasures"));
    rows.try_collect().await.unwrap()
}
