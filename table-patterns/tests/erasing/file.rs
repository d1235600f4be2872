//! The bytes of a SQLite file.

use std::path::Path;

use futures::TryStreamExt;
use table_patterns::{AuditAction, Entity, KeyRange, Store, backend::RowQuery};

use crate::{
    desk::{ADA, Desk, TOWNS, WORDS, ticket},
    story::{Order, Shop, order},
};

async fn open(folder: &Path) -> Store {
    table_patterns::open(&format!("sqlite://{}", folder.join("test.db").display())).await.unwrap()
}

/// Those of the texts that the file, its log or any other file beside it holds.
fn in_files<'a>(folder: &Path, texts: &[&'a str]) -> Vec<&'a str> {
    let files =
        std::fs::read_dir(folder).unwrap().filter_map(|it| std::fs::read(it.ok()?.path()).ok());
    let all = String::from_utf8_lossy(&files.collect::<Vec<_>>().concat()).into_owned();
    texts.iter().copied().filter(|text| all.contains(text)).collect()
}

#[tokio::test]
async fn an_open_file_and_its_log_hold_no_erased_byte() {
    let folder = tempfile::tempdir().unwrap();
    let (folder, store) = (folder.path(), open(folder.path()).await);
    let (desk, _idle) = (Desk::founded(&store).await, Desk::open(&open(folder).await).await);
    // These split the pages that her rows are in, which leaves copies behind.
    let crowd = (0..200).map(|id| ticket(("north", id), "printer"));
    desk.tickets.insert_many(crowd).await.into_result().unwrap();
    assert_eq!(in_files(folder, &WORDS), WORDS);

    desk.people.erase(ADA).await.unwrap();
    assert_eq!(in_files(folder, &["byron", "lovelace", "bobbin"]), ["bobbin"]);
    store.erase_partition("desk", "north").await.unwrap();
    assert_eq!(in_files(folder, &["bobbin", "printer", "cyrus"]), ["cyrus"]);
    desk.sweep_offline().await;
    assert_eq!(in_files(folder, &TOWNS), [""; 0]);
}

/// Order 2 has blobs, order 4 is deleted, and order 5's writer died before it could deliver.
#[tokio::test]
async fn what_the_first_release_stored_can_be_erased() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("test.db"), include_bytes!("../suite/format/v1.db")).unwrap();
    let (folder, store) = (folder.path(), open(folder.path()).await);
    let shop = Shop::open(&store).await;
    let texts = ["uyer1", "uyer2", "uyer3", "uyer4", "uyer5", "an invoice", "long long"];
    assert_eq!(in_files(folder, &texts), texts);

    for number in [2, 4, 5] {
        assert!(shop.orders.erase(order(number).key()).await.unwrap().changed);
        let entries = shop.history.of(order(number).key()).await.unwrap();
        assert_eq!(Vec::from_iter(entries.iter().map(|it| it.action)), [AuditAction::Erase]);
    }
    assert_eq!(in_files(folder, &texts), ["uyer1", "uyer3"]);
    assert_eq!(shop.sales.total().await.unwrap().count(), 2);

    // Two orders, and a row of the series.
    assert_eq!(store.erase_partition("Shop", "Süd").await.unwrap(), 3);
    assert_eq!(in_files(folder, &texts), [""; 0]);
    assert_eq!(shop.history.log().unwrap().range(..).count().await.unwrap(), 2);
    assert_eq!(shop.orders.verify().offline().await.unwrap().findings, []);
}

#[tokio::test]
async fn of_the_first_releases_patterns_only_a_dropped_trail_holds_up_an_erasure() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("test.db"), include_bytes!("../suite/format/v1.db")).unwrap();
    let store = open(folder.path()).await;
    // These tables have nothing to do with the patterns whose names they have.
    for name in ["email", "sales", "offload"] {
        store.table(name).unwrap().create().await.unwrap();
    }
    // Only a program that declares the patterns could deliver what the crash has left.
    let table = store.table("Shop").unwrap();
    let mut rows: Vec<_> = table.rows(RowQuery::scan(KeyRange::all())).try_collect().await.unwrap();
    rows.retain(|row| row.key.contains("~outbox"));
    table.delete_unchanged(&rows).await.unwrap();
    for name in
        "email tag domain token size sales price weight changes offload wide-rows".split(' ')
    {
        drop(store.collection::<Order>("Shop").drop_pattern(name, 1).offline().await.unwrap());
    }
    let orders = store.collection::<Order>("Shop").open().await.unwrap();
    assert_eq!(orders.erase(order(1).key()).await.unwrap_err().pattern(), Some("changes"));
    store.table("changes").unwrap().delete().await.unwrap();
    assert!(orders.erase(order(1).key()).await.unwrap().changed);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_store_that_is_closed_is_one_whole_file() {
    let folder = tempfile::tempdir().unwrap();
    let (folder, store) = (folder.path(), open(folder.path()).await);
    drop(Desk::founded(&store).await);
    store.close().await.unwrap();
    assert_eq!(std::fs::read_dir(folder).unwrap().count(), 1);
    assert_eq!(in_files(folder, &WORDS), WORDS);
}
