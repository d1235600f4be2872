//! Backups beside erasures, purges and edits, and what a restored store answers.

use std::time::Duration;

use patterns_testkit::{Azurite, StoredBytes};
use table_patterns::{
    AuditLog, ChangeFeed, Clock, Collection, DataSeries, Entity, Offload, Options, Stats, Store,
    chrono::{TimeDelta, Utc},
    pattern::Pattern,
};

use crate::{backup::Visit, desk::Desk};

#[derive(Clone, serde::Serialize, serde::Deserialize, Entity)]
#[entity(kind = "user", partition = tenant, id = id)]
struct User {
    tenant: String,
    id: u32,
    name: String,
}

fn user(id: u32, name: &str) -> User {
    User { tenant: "north".into(), id, name: name.into() }
}

async fn with<P: Pattern<User>>(store: &Store, pattern: P) -> (Collection<User>, P::Handle) {
    let mut users = store.collection("users");
    let handle = users.add(pattern);
    (users.open().await.unwrap(), handle)
}

async fn holds(store: &Store, text: &str) -> bool {
    !StoredBytes::read(store).await.unwrap().places_with(text).is_empty()
}

fn back_up(desk: &Desk) {
    desk.run(&["copy", "--to", &desk.sqlite("backup.db"), "--overwrite"]).done();
}

fn restore(desk: &Desk) {
    let backup = desk.sqlite("backup.db");
    desk.run(&["copy", "--store", &backup, "--to", &desk.location, "--overwrite"]).done();
}

async fn erase_after_losing_the_table(desk: &Desk) {
    let open = async || with(&desk.store().await, Offload::default().threshold(100)).await.0;
    open().await.insert(&user(1, &"lovelace".repeat(100))).await.unwrap();
    back_up(desk);
    desk.store().await.table("users").unwrap().delete().await.unwrap();
    restore(desk);
    open().await.erase(("north", 1)).await.unwrap();
    assert!(!holds(&desk.store().await, "lovelace").await);
}

#[tokio::test]
async fn a_table_that_is_restored_in_its_place_owns_its_blobs() {
    erase_after_losing_the_table(&Desk::new()).await;
}

#[tokio::test]
#[ignore = "needs Azurite: run scripts/test"]
async fn a_table_that_is_restored_in_its_account_owns_its_blobs() {
    let azurite = Azurite::start().unwrap();
    erase_after_losing_the_table(&Desk::at(azurite.connection_string())).await;
}

#[tokio::test]
async fn overwriting_takes_a_logs_periods_along_both_ways() {
    let (desk, log) = (Desk::new(), || AuditLog::monthly("audit").table_per_period());
    let (store, backup) = (desk.store().await, desk.sqlite("backup.db"));
    let earlier = Options::default().clock(Clock::from_fn(|| Utc::now() - TimeDelta::days(90)));
    with(&store.with_options(earlier), log()).await.0.insert(&user(1, "lovelace")).await.unwrap();
    back_up(&desk);
    with(&store, log()).await.0.insert(&user(2, "hopper")).await.unwrap();
    let to = ["copy", "--store", &backup, "--to", &desk.location, "--table", "audit"];
    desk.run(&to).refused("is not in the source");
    restore(&desk);
    assert!(!holds(&store, "hopper").await);

    desk.run(&["purge", "audit", "--before", &Utc::now().format("%Y-%m").to_string()]).done();
    with(&desk.store().await, log()).await.0.erase(("north", 1)).await.unwrap();
    back_up(&desk);
    assert!(!holds(&table_patterns::open(&backup).await.unwrap(), "lovelace").await);
}

#[tokio::test]
async fn a_backup_that_is_brought_up_to_date_keeps_no_erased_byte() {
    let desk = Desk::new();
    let (users, _) = with(&desk.store().await, AuditLog::monthly("audit")).await;
    users.insert(&user(500, "lovelace")).await.unwrap();
    back_up(&desk);
    // These split the pages that her rows are in, which leaves copies behind.
    users.insert_many((400..500).map(|id| user(id, "hopper"))).await.into_result().unwrap();
    back_up(&desk);
    users.erase(("north", 500)).await.unwrap();
    back_up(&desk);
    let file = std::fs::read(desk.path("backup.db")).unwrap();
    assert!(!String::from_utf8_lossy(&file).contains("lovelace"));
}

#[tokio::test]
async fn a_feed_that_stays_behind_is_named_and_takes_no_raw_rows() {
    let desk = Desk::new();
    with(&desk.store().await, ChangeFeed::new("changes")).await;
    let warning = "the change feed is in table changes";
    desk.run(&["copy", "--to", &desk.sqlite("b.db"), "--table", "users"]).done().says(warning);
    desk.run(&["export", "users", "--out", "users.csv"]).done().says(warning);
    desk.run(&["import", "changes", "users.csv"]).refused("changes is a change feed");
}

#[tokio::test]
async fn stats_are_right_after_an_import_that_is_not_one_whole_export() {
    let (desk, count) = (Desk::new(), || Stats::new("count").with_total());
    let (users, _) = with(&desk.store().await, count()).await;
    users.insert_many([user(1, "lovelace"), user(2, "hopper")]).await.into_result().unwrap();
    desk.run(&["export", "users", "--out", "users.jsonl"]).done();
    users.insert(&user(3, "liskov")).await.unwrap();
    let whole = desk.read("users.jsonl");
    let without = whole.lines().filter(|it| !it.contains("lovelace")).collect::<Vec<_>>();

    for (content, store, entities) in [
        (whole.clone(), "whole.db", 2),
        (without.join("\n"), "edited.db", 1),
        (whole.replace("\"lovelace\"", "lovelace"), "damaged.db", 1),
        (whole, "store.db", 3),
    ] {
        desk.write("f.jsonl", content);
        let location = desk.sqlite(store);
        let ran = desk.run(&["import", "users", "f.jsonl", "--force", "--store", &location]);
        assert_eq!(ran.stderr.contains("repairs itself"), store != "whole.db", "{ran:?}");
        let restored = table_patterns::open(&location).await.unwrap();
        let total = with(&restored, count()).await.1.total().await.unwrap();
        assert!(total.count() == entities && !holds(&restored, "tp_export").await, "{store}");
    }
}

#[tokio::test]
async fn a_reader_is_told_that_an_import_awaits_its_repair() {
    let (desk, count) = (Desk::new(), || Stats::new("count").with_total());
    let (users, _) = with(&desk.store().await, count()).await;
    users.insert(&user(1, "lovelace")).await.unwrap();
    desk.run(&["export", "users", "--out", "users.csv"]).done();
    desk.run(&["import", "users", "users.csv", "--force"]).done().says("NotReady");

    let mut reader = desk.store().await.collection::<User>("users");
    let stats = reader.add(count());
    reader.open_read_only().await.unwrap();
    assert!(stats.total().await.unwrap_err().to_string().contains("rows that were imported"));
}

#[tokio::test]
async fn the_longest_retention_holds_in_a_restored_store() {
    let open = async |store: &Store, days: u64| {
        let time = Duration::from_secs(days * 24 * 3600);
        let log = AuditLog::monthly("visits").retain(time).open::<Visit>(store).await.unwrap();
        let series = DataSeries::hours_of_day("power").retain(time);
        (log, series.open::<u8, u8, i64>(store, "meters").await.unwrap())
    };
    let assert_keeps_all = async |location: &str| {
        let store = table_patterns::open(location).await.unwrap();
        let (log, _) = open(&store, 30).await;
        assert_eq!(store.upkeep().await.into_result().unwrap().purged, 0, "{location}");
        assert_eq!(log.range(..).count().await.unwrap(), 1);
    };
    let (desk, at) = (Desk::new(), Utc::now() - TimeDelta::days(40));
    let store = desk.store().await;
    let (log, series) = open(&store, 30).await;
    log.append(&Visit { at }).await.unwrap();
    series.set(1, 1, at, 5).await.unwrap();
    back_up(&desk);
    open(&store, 365).await;

    let (copy, imported) = (desk.sqlite("copy.db"), desk.sqlite("imported.db"));
    desk.run(&["copy", "--to", &copy]).done();
    // To declare them again is no difference between the stores.
    open(&store, 365).await;
    desk.run(&["copy", "--to", &copy]).done();
    for table in ["visits", "meters"] {
        desk.run(&["export", table, "--out", "rows.csv"]).done();
        let ran = desk.run(&["import", table, "rows.csv", "--store", &imported]).done();
        assert!(!ran.stderr.contains("repair"), "{ran:?}");
    }
    // A backup from before the longer retention does not end it.
    restore(&desk);
    for location in [&copy, &imported, &desk.location] {
        assert_keeps_all(location).await;
    }
}

#[tokio::test]
#[ignore = "needs Azurite: run scripts/test"]
async fn a_store_whose_blobs_are_out_of_reach_is_not_copied_as_if_it_had_none() {
    let azurite = Azurite::start().unwrap();
    let desk = Desk::at(azurite.connection_string());
    let (store, to) = (desk.store().await, desk.sqlite("copy.db"));
    let (users, _) = with(&store, Offload::default().threshold(100)).await;
    store.blobs().put("logo.png", "picture".into()).await.unwrap();
    let parts = desk.location.split(';').filter(|it| !it.starts_with("BlobEndpoint"));
    let tables_only = Vec::from_iter(parts).join(";");

    desk.run(&["copy", "--store", &tables_only, "--to", &to]).refused("BlobEndpoint");
    desk.run(&["copy", "--store", &tables_only, "--to", &to, "--no-blobs"]).done();
    users.insert(&user(1, &"lovelace".repeat(100))).await.unwrap();
    desk.run(&["copy", "--store", &to, "--to", &tables_only, "--overwrite"]).refused("old blobs");
}
