//! What stats hold of an erased entity.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use patterns_testkit::{Call, Fault, Faults};
use serde::{Deserialize, Serialize};
use table_patterns::{
    Collection, Decimal, Entity, Options, Row, Stats, StatsReader, Store, Upgrade,
    backend::Operation,
};

use crate::{
    assert_nowhere,
    link::{Fate, Link},
    places, simulated,
};

const SALARY: i64 = 7_654_321;

#[derive(Clone, Serialize, Deserialize, Entity)]
#[entity(kind = "worker", partition = (), id = id)]
struct Worker {
    id: u64,
    town: String,
    salary: i64,
}

struct Process {
    workers: Collection<Worker>,
    all: StatsReader<Worker>,
}

impl Process {
    /// Its seed chooses its stripe.
    async fn open(store: &Store, options: Options, seed: u64) -> Self {
        let mut workers = store.with_options(options.seed(seed)).collection("desk");
        let stats = |name| Stats::new(name).sum("salary", |it: &Worker| it.salary).stripes(100);
        workers.add(stats("local"));
        Self { all: workers.add(stats("all").with_total()), workers: workers.open().await.unwrap() }
    }

    async fn hire(&self, id: u64, salary: i64) {
        self.workers.upsert(&Worker { id, town: "Ockham".into(), salary }).await.unwrap();
    }

    async fn assert_adds_up(&self, case: &str) {
        let sum: i64 = self.workers.query(()).await.unwrap().iter().map(|it| it.salary).sum();
        assert_eq!(self.all.total().await.unwrap().sum("salary").unwrap(), sum.into(), "{case}");
    }
}

async fn hired_by_three(store: &Store, options: &Options) -> Vec<Process> {
    let mut processes = Vec::new();
    for (id, salary) in [(1, SALARY), (2, 1000), (3, 2000)] {
        processes.push(Process::open(store, options.clone(), id).await);
        processes[processes.len() - 1].hire(id, salary).await;
    }
    processes
}

async fn no_stripe_holds_an_erased_amount_or_its_negative(store: Store) {
    let others = hired_by_three(&store, &Options::default()).await;
    // Writers that met at the total would have left this.
    let stripe = |key, sum: i64| {
        let row = Row::new("~worker:all.1=", key).with("tp_version", 1_i64);
        Operation::Insert(row.with("salary_sum", sum))
    };
    let spread = [stripe("t: !~01", SALARY), stripe("t: !~02", -SALARY)];
    store.table("desk").unwrap().commit(&spread).await.unwrap();

    let eraser = Process::open(&store, Options::default(), 4).await;
    eraser.workers.erase(((), 1)).await.unwrap();
    assert_nowhere(&store, &["7654321"], "on return").await;
    for (id, other) in (5..).zip(others) {
        other.hire(id, 10).await;
        other.assert_adds_up("afterwards").await;
    }
    assert_eq!(eraser.workers.verify().offline().await.unwrap().findings, []);
}

on_every_backend!(no_stripe_holds_an_erased_amount_or_its_negative);

#[tokio::test(start_paused = true)]
async fn a_total_is_right_wherever_the_folding_of_its_stripes_stops() {
    for request in 1.. {
        let ((store, options), faults) = (simulated(), Faults::new());
        let others = hired_by_three(&store, &options).await;
        others[1].workers.remove(((), 1)).await.unwrap();
        let eraser = Process::open(&faults.store(&store), options, 4).await;
        faults.nth(request, Fault::CrashAfter);
        if eraser.workers.erase(((), 1)).await.is_ok() {
            assert!(request > 10, "only {request} requests");
            break;
        }
        let case = format!("request {request}");
        for (id, other) in (5..).zip(&others).take(request as usize % 2 * 3) {
            other.hire(id, 10).await;
            other.assert_adds_up(&case).await;
        }
        others[0].workers.erase(((), 1)).await.expect(&case);
        assert_nowhere(&store, &["7654321"], &case).await;
        others[0].assert_adds_up(&case).await;
        assert_eq!(others[0].workers.verify().offline().await.unwrap().findings, [], "{case}");
    }
}

/// A fold that is sent again after a lost reply is refused, although it has applied.
#[tokio::test(start_paused = true)]
async fn a_total_is_right_whichever_reply_its_folding_loses() {
    for commit in 1..=16 {
        let ((store, options), faults) = (simulated(), Faults::new());
        let others = hired_by_three(&store, &options).await;
        let eraser = Process::open(&faults.store(&store), options, 4).await;
        faults.nth_of(Call::Commit, commit, Fault::LostReply);
        eraser.workers.erase(((), 1)).await.unwrap();
        assert_nowhere(&store, &["7654321"], &format!("commit {commit}")).await;
        assert_eq!(others[0].workers.verify().offline().await.unwrap().findings, [], "{commit}");
    }
}

/// The rival changes a stripe before each of the eraser's first `rounds` folds of each pattern. That
/// matters only if it is the one stripe that can hide the negative of the erased amount.
#[tokio::test(start_paused = true)]
async fn an_erasure_beside_a_busy_writer_folds_the_stripes_or_fails() {
    for (rounds, is_alone, sweeps) in [
        (8, true, false),
        (u32::MAX, false, false),
        (u32::MAX, true, false),
        (u32::MAX, true, true),
    ] {
        let (store, options) = simulated();
        let rival = Arc::new(match is_alone {
            true => Process::open(&store, options.clone(), 2).await,
            false => hired_by_three(&store, &options).await.remove(1),
        });
        rival.hire(1, SALARY).await;
        let link = Link::to(store.clone());
        let eraser =
            Process::open(&link.store(), options.deadline(Duration::from_secs(3)), 4).await;
        let (mut folds, mut id) = (BTreeMap::<String, u32>::new(), 10);
        link.rule(move |request| {
            let first = request.batch.first().and_then(|it| it.row().key.split_once('='));
            let Some((pattern, _)) = first else { return Fate::Passes };
            let (rival, count) = (rival.clone(), folds.entry(pattern.into()).or_default());
            (*count, id) = (*count + 1, id + 1);
            match *count <= rounds {
                true => Fate::Follows(Box::pin(async move { rival.hire(id, 10).await })),
                false => Fate::Passes,
            }
        });
        let mut erased = eraser.workers.erase(((), 1)).await;
        if sweeps {
            drop(eraser.workers.sweep().offline().await.unwrap());
            assert_nowhere(&store, &["~~erasures"], "swept").await;
        }
        link.heal();
        if rounds == u32::MAX && is_alone {
            assert!(erased.unwrap_err().to_string().contains("kept changing"));
            erased = eraser.workers.erase(((), 1)).await;
        }
        erased.unwrap();
        assert_nowhere(&store, &["7654321"], &format!("{rounds} rounds")).await;
        eraser.assert_adds_up("afterwards").await;
    }
}

#[derive(Clone, Serialize, Deserialize, Entity)]
#[entity(kind = "jar", partition = shelf, id = id)]
struct Jar {
    shelf: u8,
    id: u64,
    amount: Decimal,
}

#[tokio::test(start_paused = true)]
async fn a_total_that_has_overflowed_holds_up_no_erasure() {
    let (store, options) = simulated();
    let (tiny, mut last) = (format!("0.{}1", "0".repeat(34)), None);
    for (id, shelf, amount) in [(1, 0, "1000000"), (2, 1, &*tiny), (3, 1, "1"), (4, 1, "2")] {
        let mut jars = store.with_options(options.clone().seed(id)).collection("desk");
        jars.add(Stats::new("all").sum("amount", |it: &Jar| it.amount).stripes(100).with_total());
        let jars = last.insert(jars.open().await.unwrap());
        jars.insert(&Jar { shelf, id, amount: amount.parse().unwrap() }).await.unwrap();
    }
    let jars = last.unwrap();
    assert!(jars.erase((1, 3)).await.unwrap().changed);
    drop(jars.sweep().offline().await.unwrap());
    assert_nowhere(&store, &["~~erasures"], "swept").await;
}

#[derive(Clone, Serialize, Deserialize, Entity)]
#[entity(kind = "worker", partition = (), id = id, upgrades = [
    Upgrade::convert("town", |town: String| town.to_uppercase()),
])]
struct Upgraded {
    id: u64,
    town: String,
}

#[tokio::test(start_paused = true)]
async fn the_stats_that_an_upgrade_has_replaced_forget_her_too() {
    let (store, options) = simulated();
    let mut old = store.collection::<Worker>("desk");
    let old_towns =
        old.add(Stats::new("towns").group_by(|it: &Worker| it.town.clone()).with_total());
    let old = old.open().await.unwrap();
    for (id, town) in [(1, "ockham"), (2, "leeds")] {
        old.insert(&Worker { id, town: town.into(), salary: 1 }).await.unwrap();
    }
    let mut new = store.with_options(options).collection::<Upgraded>("desk");
    let towns = new.add(Stats::new("towns").group_by(|it: &Upgraded| it.town.clone()).with_total());
    let new = new.open().await.unwrap();
    assert!(places(&store, "ockham").await.len() > 1);

    new.erase(((), 1)).await.unwrap();
    assert_nowhere(&store, &["ockham", "OCKHAM"], "on return").await;
    assert!(old_towns.total().await.is_err());
    assert!(new.migrate().await.unwrap().is_consistent());
    assert_eq!(towns.total().await.unwrap().count(), 1);
}
