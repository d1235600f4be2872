//! States of format 2 in which a collection refuses some answers until somebody acts. Each has a
//! table of its own, so that it holds up no other.

use futures::channel::oneshot;
use serde::{Deserialize, Serialize};
use table_patterns::{
    Checkpoint, Collection, Decimal, Entity, ErrorKind, Row, Stats, StatsReader, Store, Upgrade,
    backend::{IfMatch, Operation},
    backup::{RepairMark, set_needs_repair},
};

use super::{market::at, story::noon};

#[derive(Clone, Serialize, Deserialize, Entity)]
#[entity(kind = "jar", partition = shelf, id = id)]
struct Jar {
    shelf: u8,
    id: u8,
    amount: Decimal,
}

/// A jar as a later program knows it.
#[derive(Clone, Serialize, Deserialize, Entity)]
#[entity(kind = "jar", partition = shelf, id = id, upgrades = [Upgrade::rename("amount", "grams")])]
struct WeighedJar {
    shelf: u8,
    id: u8,
    grams: Decimal,
}

fn jar(shelf: u8, id: u8, amount: &str) -> Jar {
    Jar { shelf, id, amount: amount.parse().unwrap() }
}

async fn jars(store: &Store, table: &str) -> (Collection<Jar>, StatsReader<Jar>) {
    let mut jars = store.collection(table);
    let stock = jars.add(Stats::new("stock").sum("amount", |it: &Jar| it.amount).with_total());
    (jars.open().await.unwrap(), stock)
}

async fn weighed_jars(store: &Store) -> Collection<WeighedJar> {
    store.collection("Migrating").sharing_kind().open().await.unwrap()
}

async fn write(store: &Store, table: &str, operation: Operation) {
    store.table(table).unwrap().commit(&[operation]).await.unwrap();
}

pub(super) async fn leave(store: &Store) {
    let store = &store.with_options(at(noon()).seed(5));
    overflow_a_total(store).await;
    discard_one_of_two(store).await;
    mark_for_repair(store).await;
    stop_a_migration(store).await;
}

async fn overflow_a_total(store: &Store) {
    let (jars, _) = jars(store, "Overflowed").await;
    jars.insert(&jar(1, 1, "1000000")).await.unwrap();
    jars.insert(&jar(2, 1, &format!("0.{}1", "0".repeat(34)))).await.unwrap();
}

/// The second unreadable jar keeps the shelf from being added up anew.
async fn discard_one_of_two(store: &Store) {
    let (jars, _) = jars(store, "Discarded").await;
    for id in 1..=3 {
        jars.insert(&jar(1, id, "4")).await.unwrap();
    }
    for key in ["jar:001", "jar:002"] {
        let spoilt = Row::new("001", key).with("amount", "much");
        write(store, "Discarded", Operation::Merge(spoilt, IfMatch::Any)).await;
    }
    assert!(jars.discard((1, 1)).await.unwrap().delivery_pending);
}

async fn mark_for_repair(store: &Store) {
    jars(store, "Restored").await.0.insert(&jar(1, 1, "4")).await.unwrap();
    let mut catalog = Row::new("~catalog", "jar");
    set_needs_repair(&mut catalog, Some(RepairMark::copied(store)));
    for row in [Row::new("001", "~jar:stock.1= !00").with("count", 7_i64), catalog] {
        write(store, "Restored", Operation::Merge(row, IfMatch::Any)).await;
    }
}

/// It stops after its first step, and its checkpoint is kept in a row.
async fn stop_a_migration(store: &Store) {
    let jars = store.collection::<Jar>("Migrating").open().await.unwrap();
    for id in 1..=5 {
        jars.insert(&jar(1, id, "4")).await.unwrap();
    }
    let (stop, stopped) = oneshot::channel();
    let mut stop = Some(stop);
    let job = weighed_jars(store).await.migrate().offline().rate(3).on_progress(|it| {
        stop.take().into_iter().for_each(|stop| stop.send(it.checkpoint()).unwrap());
    });
    let checkpoint = tokio::select! {
        biased;
        checkpoint = stopped => checkpoint.unwrap(),
        report = job.into_future() => panic!("the migration has ended: {report:?}"),
    };
    store.table("Jobs").unwrap().create().await.unwrap();
    let row = Row::new("job", "migrate").with("checkpoint", checkpoint.to_string());
    write(store, "Jobs", Operation::Insert(row)).await;
}

/// Each state is recognised, and ends as the manual says.
pub(super) async fn assert_can_be_finished(store: &Store) {
    let sum = async |stock: &StatsReader<Jar>| {
        let total = stock.total().await.map_err(|error| error.kind());
        total.map(|it| (it.count(), it.sum("amount").unwrap()))
    };

    let (overflowed, stock) = jars(store, "Overflowed").await;
    assert_eq!(sum(&stock).await, Err(ErrorKind::Overflow));
    overflowed.upsert(&jar(2, 1, "2")).await.unwrap();
    assert_eq!(sum(&stock).await, Ok((2, 1_000_002.into())));

    let (discarded, stock) = jars(store, "Discarded").await;
    assert_eq!(stock.partition(1).await.unwrap_err().kind(), ErrorKind::NotReady);
    discarded.discard((1, 2)).await.unwrap();
    assert_eq!(sum(&stock).await, Ok((1, 4.into())));

    let (_restored, stock) = jars(store, "Restored").await;
    assert_eq!(stock.partition(1).await.unwrap().count(), 1);

    let row = store.table("Jobs").unwrap().get("job", "migrate").await.unwrap().unwrap();
    let checkpoint: Checkpoint = row.get("checkpoint").unwrap().as_str().unwrap().parse().unwrap();
    let weighed = weighed_jars(store).await;
    assert!(weighed.migrate().offline().resume(Some(checkpoint)).await.unwrap().is_consistent());
    let rows = crate::collection::all_rows(store, "Migrating").await;
    let grams = rows.iter().filter_map(|row| row.get("grams")?.as_str());
    assert_eq!(Vec::from_iter(grams), ["4"; 5]);
}
