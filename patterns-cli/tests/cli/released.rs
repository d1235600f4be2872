//! `copy`, `export` and `import` of the stores that the releases wrote, with what crashes left there.

use table_patterns::backup::{SCHEDULE_PARTITION, is_retention};

use crate::{
    data::{Contents, rows},
    desk::Desk,
};

fn holding(file: &str) -> (Desk, Vec<u8>) {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../table-patterns/tests/suite/format");
    let (desk, bytes) = (Desk::new(), std::fs::read(format!("{folder}/{file}")).unwrap());
    desk.write("store.db", &bytes);
    (desk, bytes)
}

#[tokio::test]
async fn a_released_file_is_copied_and_exported_whole_and_stays_as_it_is() {
    for file in ["v1.db", "v2.db"] {
        let (desk, bytes) = holding(file);
        let (mut expected, copy) = (Contents::at(&desk.location).await, desk.sqlite("copy.db"));
        for rows in expected.tables.values_mut() {
            rows.retain(|row| row.partition != SCHEDULE_PARTITION || is_retention(row));
            for row in rows.iter_mut().filter(|row| is_retention(row)) {
                row.properties.remove("tp_time");
            }
        }
        desk.run(&["copy", "--to", &copy]).done();
        assert_eq!(Contents::at(&copy).await, expected, "{file}");

        desk.run(&["export", "Shop", "--out", "shop.csv"]).refused("blob");
        desk.run(&["export", "Changes", "--out", "changes.csv"]).done();
        desk.run(&["import", "Again", "changes.csv", "--store", &copy]).done();
        let again = rows(&table_patterns::open(&copy).await.unwrap(), "Again").await;
        assert_eq!(again, expected.tables["Changes"], "{file}");
        assert!(std::fs::read(desk.path("store.db")).unwrap() == bytes, "{file}");
    }
}

/// In `v2.db` one transaction has committed with a new blob, and one has failed and deleted its own.
#[tokio::test]
async fn a_copy_misses_the_blob_of_an_unfinished_transaction_only_if_that_has_committed() {
    let (desk, _) = holding("v2.db");
    let blobs = desk.store().await.blobs();
    let all = Contents::at(&desk.location).await.blobs;
    let (name, _) = all.iter().find(|(_, content)| content.starts_with(b"swapped")).unwrap();
    blobs.delete(name).await.unwrap();
    desk.run(&["copy", "--to", &desk.sqlite("copy.db")]).refused("1 came without").says(name);
}
