//! A `copy` or an `export` that succeeds restores to a store that answers rightly.

use patterns_testkit::Azurite;
use serde_json::json;
use table_patterns::{
    Attachment, Attachments, AuditLog, Collection, Entity, Event, Index, Offload, Row, Stats,
    StatsReader, Store,
    chrono::{DateTime, Utc},
};

use crate::{
    data::{Contents, put, rows, time},
    desk::{Desk, Ran},
    relay::Relay,
};

#[derive(Clone, serde::Serialize, serde::Deserialize)]
struct Menu {
    id: u32,
    price: i64,
    text: String,
    photo: Option<Attachment>,
}

impl Entity for Menu {
    const KIND: &str = "menu";
    type Partition = u32;
    type Id = u32;

    fn key(&self) -> (u32, u32) {
        (self.id % 5, self.id)
    }
}

fn small(id: u32) -> Menu {
    Menu { id, price: id.into(), text: String::new(), photo: None }
}

fn large(id: u32) -> Menu {
    Menu { text: "soup ".repeat(20_000), ..small(id) }
}

struct Menus {
    store: Store,
    all: Collection<Menu>,
    photos: Attachments<Menu>,
    prices: StatsReader<Menu>,
}

impl Menus {
    async fn open(location: &str, table: &str) -> Self {
        let store = table_patterns::open(location).await.unwrap();
        let mut all = store.collection::<Menu>(table);
        let photos = all.add(Offload::default());
        all.add(Index::global("price", |menu: &Menu| menu.price));
        let prices = all.add(Stats::new("prices").sum("price", |it: &Menu| it.price).with_total());
        Self { all: all.open().await.unwrap(), store, photos, prices }
    }

    /// With an offloaded value in menu 1, an attachment in menu 2, and neither in menu 3.
    async fn filled(location: &str, table: &str) -> Self {
        let menus = Self::open(location, table).await;
        let photo = menus.photos.upload(small(2).key(), "a photo").await.unwrap();
        let all = [large(1), Menu { photo: Some(photo), ..small(2) }, small(3)];
        menus.all.insert_many(all).await.into_result().unwrap();
        menus
    }

    async fn assert_right(&self) {
        let sum: i64 = self.all.scan_table().await.unwrap().iter().map(|it| it.price).sum();
        assert_eq!(self.prices.total().await.unwrap().sum("price").unwrap(), sum.into());
        assert_eq!(self.all.verify().offline().await.unwrap().findings, []);
    }

    /// Runs the command while this process writes to the collection without a pause.
    async fn beside_writes(&self, desk: &Desk, arguments: &[&str], make: fn(u32) -> Menu) -> Ran {
        let mut command = desk.command(arguments);
        let ran = tokio::task::spawn_blocking(move || Ran::of(&mut command));
        for price in (0..).take_while(|_| !ran.is_finished()) {
            self.all.upsert(&Menu { price, ..make(price as u32 % 40) }).await.unwrap();
        }
        ran.await.unwrap()
    }
}

async fn blob_names(location: &str) -> Vec<String> {
    Contents::at(location).await.blobs.into_keys().collect()
}

#[tokio::test]
async fn a_blob_that_is_lost_or_damaged_fails_the_copy_after_all_else_has_arrived() {
    for (blob, content, cause) in [
        (0, None, "is missing"),
        (1, None, "is missing"),
        (0, Some("short"), "wrong length"),
        (1, Some("A PHOTO"), "checksum"),
    ] {
        let desk = Desk::new();
        let (menus, to) = (Menus::filled(&desk.location, "menus").await, desk.sqlite("copy.db"));
        let name = &blob_names(&desk.location).await[blob];
        match content {
            Some(content) => menus.store.blobs().put(name, content.into()).await.unwrap(),
            None => menus.store.blobs().delete(name).await.unwrap(),
        }
        for scope in [&[][..], &["--table", "menus"], &["--overwrite"]] {
            desk.run(&[&["copy", "--to", &to], scope].concat()).refused(cause).says(name);
        }
        assert_eq!(Menus::open(&to, "menus").await.prices.total().await.unwrap().count(), 3);
    }
}

#[tokio::test]
async fn leaving_out_blobs_that_rows_need_fails_and_a_later_copy_brings_them() {
    let desk = Desk::new();
    let (_menus, to) = (Menus::filled(&desk.location, "menus").await, desk.sqlite("copy.db"));
    desk.run(&["copy", "--to", &to, "--no-blobs"]).refused("without --no-blobs");
    desk.run(&["copy", "--to", &to]).done();
    desk.run(&["copy", "--to", &to, "--no-blobs"]).done();

    let copy = Menus::open(&to, "menus").await;
    copy.store.blobs().put(&blob_names(&to).await[1], "A PHOTO".into()).await.unwrap();
    desk.run(&["copy", "--to", &to]).done();
    assert!(Contents::at(&to).await == Contents::at(&desk.location).await);
}

#[tokio::test]
async fn a_chosen_table_brings_its_own_blobs_and_overwriting_deletes_only_its_own() {
    let desk = Desk::new();
    let (menus, to) = (Menus::filled(&desk.location, "Menus").await, desk.sqlite("copy.db"));
    let others = Menus::filled(&desk.location, "menus2").await;
    menus.store.blobs().put("readme", "text".into()).await.unwrap();
    desk.run(&["copy", "--to", &to, "--table", "MENUS"]).done();
    assert_eq!(blob_names(&to).await, blob_names(&desk.location).await[..2]);
    Menus::open(&to, "menus").await.assert_right().await;

    desk.run(&["copy", "--to", &to]).done();
    menus.store.blobs().delete("readme").await.unwrap();
    for menus in [&menus, &others] {
        menus.all.remove(small(1).key()).await.unwrap();
        menus.all.update(small(2).key(), |menu| menu.photo = None).await.unwrap();
    }
    let overwrite = ["copy", "--to", &to, "--overwrite", "--json"];
    let reports = desk.run(&[&overwrite[..], &["--table", "menus"]].concat()).done().json();
    assert_eq!((&reports[1]["kind"], &reports[1]["deleted"]), (&json!("blobs"), &json!(2)));
    assert_eq!(blob_names(&to).await.len(), 3);
    desk.run(&overwrite).done();
    assert_eq!(blob_names(&to).await, ["readme"]);
}

#[tokio::test]
async fn an_upload_that_no_row_points_to_yet_is_part_of_the_whole_store() {
    let desk = Desk::new();
    let (menus, to) = (Menus::filled(&desk.location, "menus").await, desk.sqlite("copy.db"));
    menus.photos.upload(small(9).key(), "not committed").await.unwrap();
    for _ in 0..2 {
        desk.run(&["copy", "--to", &to, "--overwrite"]).done();
        assert!(Contents::at(&to).await == Contents::at(&desk.location).await);
    }
}

#[tokio::test]
async fn rows_that_point_to_blobs_are_not_exported() {
    let desk = Desk::new();
    let menus = Menus::filled(&desk.location, "menus").await;
    desk.write("menus.csv", "the last export");
    for id in [1, 2] {
        desk.run(&["export", "menus", "--out", "menus.csv"]).refused("copy --table menus");
        assert_eq!(desk.read("menus.csv"), "the last export");
        menus.all.remove(small(id).key()).await.unwrap();
    }
    desk.run(&["export", "menus", "--out", "menus.csv"]).done();
}

#[tokio::test]
async fn a_file_of_rows_that_point_to_blobs_is_imported_only_where_those_are() {
    let desk = Desk::new();
    let (menus, other) = (Menus::filled(&desk.location, "menus").await, desk.sqlite("other.db"));
    desk.write("old.jsonl", desk.run(&["query", "menus", "--json"]).done().stdout);
    desk.run(&["import", "menus", "old.jsonl", "--store", &other]).refused("`copy`");
    assert!(Contents::at(&other).await == Contents::default());
    desk.run(&["import", "renamed", "old.jsonl"]).refused("`copy`");

    menus.store.table("menus").unwrap().delete().await.unwrap();
    desk.run(&["import", "menus", "old.jsonl"]).done();
    Menus::open(&desk.location, "menus").await.assert_right().await;
    menus.store.blobs().delete(&blob_names(&desk.location).await[1]).await.unwrap();
    desk.run(&["import", "menus", "old.jsonl", "--force"]).refused("`copy`");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_sqlite_store_is_read_from_one_snapshot_beside_a_writer() {
    let desk = Desk::new();
    let (menus, to) = (Menus::open(&desk.location, "menus").await, desk.sqlite("copy.db"));
    menus.all.insert_many((0..1500).map(small)).await.into_result().unwrap();
    menus.beside_writes(&desk, &["export", "menus", "--out", "m.jsonl"], small).await.done();
    menus.beside_writes(&desk, &["copy", "--to", &to], large).await.done();
    let imported = desk.sqlite("imported.db");
    desk.run(&["import", "menus", "m.jsonl", "--store", &imported]).done();
    for location in [to, imported] {
        let restored = Menus::open(&location, "menus").await;
        // The snapshot may have caught a write between its commit and its delivery.
        assert_eq!(restored.all.recover().await.unwrap().found, 0);
        restored.assert_right().await;
    }
}

#[tokio::test]
async fn a_copy_to_memory_is_refused() {
    let desk = Desk::new();
    put(&desk.store().await, "staff", [Row::new("p", "r")]).await;
    for to in ["memory://", " memory://\n", "sqlite://:memory:"] {
        desk.run(&["copy", "--to", to]).refused("memory://");
    }
}

#[cfg(unix)]
#[tokio::test]
async fn only_its_owner_may_read_a_new_copy_or_export() {
    use std::os::unix::fs::PermissionsExt;

    let desk = Desk::new();
    put(&desk.store().await, "staff", [Row::new("p", "r")]).await;
    desk.run(&["copy", "--to", "sqlite://copy.db"]).done();
    desk.run(&["export", "staff", "--out", "staff.csv"]).done();
    for name in ["store.db", "copy.db", "staff.csv"] {
        assert_eq!(desk.path(name).metadata().unwrap().permissions().mode() & 0o777, 0o600);
    }
}

#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub(crate) struct Visit {
    pub(crate) at: DateTime<Utc>,
}

impl Event for Visit {
    fn time(&self) -> DateTime<Utc> {
        self.at
    }
}

#[tokio::test]
async fn a_chosen_log_brings_its_periods_and_a_trail_that_stays_behind_is_named() {
    let desk = Desk::new();
    let (store, to) = (desk.store().await, desk.sqlite("copy.db"));
    let visits = AuditLog::monthly("visits").table_per_period();
    let log = visits.open::<Visit>(&store).await.unwrap();
    for at in ["2024-01-05T00:00:00Z", "2024-02-05T00:00:00Z"] {
        log.append(&Visit { at: time(at) }).await.unwrap();
    }
    let mut menus = store.collection::<Menu>("menus");
    menus.add(AuditLog::monthly("changes"));
    menus.open().await.unwrap();

    desk.run(&["export", "visits", "--out", "v.csv"]).refused("copy --table");
    desk.run(&["export", "menus", "--out", "m.csv"]).done().says("table changes");
    let copy = ["copy", "--to", &to, "--table", "visits", "--table", "menus"];
    desk.run(&copy).done().says("--table changes");
    let log = visits.open::<Visit>(&table_patterns::open(&to).await.unwrap()).await.unwrap();
    assert_eq!(log.range(..).count().await.unwrap(), 2);
}

#[tokio::test]
#[ignore = "needs Azurite: run scripts/test"]
async fn blobs_in_another_container_arrive_once_it_is_named() {
    let azurite = Azurite::start().unwrap();
    let desk = Desk::at(azurite.connection_string());
    let (named, to) = (format!("{};BlobContainer=hr-files", desk.location), desk.sqlite("b.db"));
    Menus::filled(&named, "menus").await;
    desk.run(&["copy", "--to", &to]).refused("BlobContainer=NAME");
    desk.run(&["copy", "--store", &named, "--to", &to]).done();
    Menus::open(&to, "menus").await.assert_right().await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Azurite: run scripts/test"]
async fn a_busy_azure_store_is_backed_up_live_and_mends_itself() {
    let azurite = Azurite::start().unwrap();
    let desk = Desk::at(azurite.connection_string());
    let (menus, to) = (Menus::open(&desk.location, "menus").await, desk.sqlite("copy.db"));
    menus.all.insert_many((0..40).map(small)).await.into_result().unwrap();

    let export = ["export", "menus", "--out", "m.csv", "--live"];
    menus.beside_writes(&desk, &export, small).await.done();
    assert!(desk.read("m.csv").contains("needs_repair"));
    let imported = desk.sqlite("imported.db");
    desk.run(&["import", "menus", "m.csv", "--store", &imported]).done();
    menus.beside_writes(&desk, &["copy", "--to", &to, "--live"], large).await.done();
    for location in [to, imported] {
        Menus::open(&location, "menus").await.assert_right().await;
    }
}

#[tokio::test]
#[ignore = "needs Azurite: run scripts/test"]
async fn an_export_of_a_table_that_keeps_changing_is_refused() {
    let azurite = Azurite::start().unwrap();
    let desk = Desk::at(azurite.connection_string());
    put(&desk.store().await, "staff", [Row::new("p", "r")]).await;
    desk.write("touch.csv", "PartitionKey,RowKey,N\np,r,1\n");
    let touch = std::sync::Mutex::new(desk.command(&["import", "staff", "touch.csv"]));
    let relay = Relay::acting(&desk.location, "/staff()", move || {
        Ran::of(&mut touch.lock().unwrap()).done();
    });
    desk.run(&["export", "staff", "--out", "s.csv", "--store", &relay.location]).refused("--live");
    assert!(!desk.path("s.csv").exists());
}

#[tokio::test]
#[ignore = "needs Azurite: run scripts/test"]
async fn a_chosen_table_without_blobs_needs_no_right_beyond_that_table() {
    let azurite = Azurite::start().unwrap();
    let (desk, azure) = (Desk::new(), azurite.connection_string());
    Menus::open(&desk.location, "menus").await.all.insert(&small(1)).await.unwrap();
    put(&table_patterns::open(azure).await.unwrap(), "menus", []).await;
    for marker in ["/Tables", "/table-patterns"] {
        let (relay, back) = (Relay::new(azure, marker, usize::MAX), desk.sqlite("back.db"));
        let copy = |from: &str, to: &str| {
            desk.run(&["copy", "--table", "menus", "--overwrite", "--store", from, "--to", to])
        };
        copy(&desk.location, &relay.location).done();
        copy(&relay.location, &back).done();
        desk.run(&["export", "menus", "--out", "m.csv", "--store", &relay.location]).done();
        assert_eq!(relay.seen(), 0, "{marker}");
        let back = table_patterns::open(&back).await.unwrap();
        assert_eq!(rows(&back, "menus").await, rows(&desk.store().await, "menus").await);
    }
    desk.run(&["copy", "--table", "absent", "--store", azure, "--to", &desk.location])
        .refused("no table absent");
}
