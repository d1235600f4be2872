//! Reading a store as it was at one moment.

use std::{fs, time::Duration};

use patterns_core::{
    ErrorKind, Row, Store,
    backend::{BlobBackend, TableBackend},
    pattern::Retention,
};
use patterns_local::SqliteBackend;

use crate::site::{Site, TABLE, all_rows, blob_len, get, insert, mebibytes};

#[tokio::test]
async fn a_snapshot_shows_no_later_write_and_takes_none() {
    let (site, store) = Site::with_table().await;
    insert(&store, Row::new("p", "early").with("Data", vec![1; 5000])).await.unwrap();
    store.put("b", mebibytes(1)).await.unwrap();
    let rows = all_rows(&store).await.unwrap();

    let snapshot = SqliteBackend::snapshot(&site.path).await.unwrap();
    insert(&store, Row::new("p", "late")).await.unwrap();
    assert_eq!(get(&snapshot, "late").await.unwrap(), None);
    store.delete("b").await.unwrap();
    store.delete_table(TABLE).await.unwrap();
    drop(store);

    assert_eq!(all_rows(&snapshot).await.unwrap(), rows);
    assert_eq!(blob_len(&snapshot, "b").await.unwrap(), 1 << 20);
    let refused = insert(&snapshot, Row::new("p", "r")).await.unwrap_err();
    assert_eq!(refused.kind(), ErrorKind::PermissionDenied);
    drop(snapshot);
    assert_eq!(site.files(), ["test.db"]);
}

#[tokio::test]
async fn a_snapshot_needs_a_store_and_creates_none() {
    let site = Site::new();
    let kind = async || SqliteBackend::snapshot(&site.path).await.unwrap_err().kind();
    assert_eq!(kind().await, ErrorKind::NotFound);
    assert_eq!(site.files(), [""; 0]);
    for content in ["", &"id,name\n".repeat(500)] {
        fs::write(&site.path, content).unwrap();
        assert_eq!(kind().await, ErrorKind::InvalidInput);
        assert_eq!(fs::read_to_string(&site.path).unwrap(), content);
    }
}

#[tokio::test]
async fn what_declares_a_retention_opens_on_a_snapshot() {
    let (site, _store) = Site::with_table().await;
    let snapshot = Store::new(SqliteBackend::snapshot(&site.path).await.unwrap());
    let table = snapshot.table(TABLE).unwrap();
    let retention = |name| Retention::new(name, Duration::from_secs(60), async |_, _| Ok(0));
    retention("log").declare(&table).await.unwrap();
    let refused = retention("no/key").declare(&table).await.unwrap_err();
    assert_eq!(refused.kind(), ErrorKind::InvalidInput);
}
