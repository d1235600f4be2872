//! Programs that declare different things on one store.

use table_patterns::{
    AuditEntry, AuditLog, ChangeFeed, Collection, DataSeries, Duty, Error, ErrorKind, Expiry, Feed,
    History, Row, Store,
    backend::Operation,
    backup::{self, RepairMark},
};
use tokio::time::sleep;

use crate::{
    DAY, HOUR,
    duties::{Token, upkeep},
    shop::*,
};

on_every_backend!(
    a_retention_holds_although_its_program_runs_no_upkeep,
    a_dropped_feed_needs_no_table,
    a_purge_deletes_no_partition_that_only_looks_like_a_period,
);

async fn a_retention_holds_although_its_program_runs_no_upkeep(store: Store) {
    let open = async |store: &Store, days| {
        let log = AuditLog::daily("log").retain(DAY * days).open::<Token>(store).await.unwrap();
        let series = DataSeries::hours_of_day("series").retain(DAY * days);
        (log, series.open::<u8, u8, i64>(store, "meters").await.unwrap())
    };
    let ((log, series), then) = (open(&store, 365).await, store.now() - DAY * 40);
    log.append(&Token { id: 1, ends: then }).await.unwrap();
    series.set(1, 1, then, 5).await.unwrap();

    let cron = hours_later(&store, 1);
    open(&cron, 30).await;
    assert_eq!(cron.upkeep().forget_old_retentions().await.into_result().unwrap().purged, 0);

    // Its program may run only once a month, so it is for a person to say that it is gone.
    let cron = hours_later(&store, 9 * 24);
    open(&cron, 30).await;
    let report = cron.upkeep().await;
    let duties = Vec::from_iter(report.failures.iter().map(|it| it.duty));
    assert_eq!((report.purged, duties), (0, vec![Duty::Retention; 2]));
    assert!(report.failures[0].to_string().contains("forget_old_retentions"));

    let cron = hours_later(&store, 10 * 24);
    open(&cron, 30).await;
    assert_eq!(cron.upkeep().forget_old_retentions().await.into_result().unwrap().purged, 2);
    drop(upkeep(&cron).await);
}

async fn a_dropped_feed_needs_no_table(store: Store) {
    let (items, _) = with(&store, ChangeFeed::new("changes")).await;
    drop(items.drop_pattern("changes", 1).offline().await.unwrap());
    assert!(store.table("changes").unwrap().delete().await.unwrap());
    assert!(store.upkeep().await.failures.is_empty());
}

async fn a_purge_deletes_no_partition_that_only_looks_like_a_period(store: Store) {
    let log = AuditLog::monthly("log").open::<Token>(&store).await.unwrap();
    let table = store.table("log").unwrap();
    table.commit(&[Operation::Insert(Row::new("00~7990", "1"))]).await.unwrap();
    assert_eq!(log.purge(..).await.unwrap_err().kind(), ErrorKind::Corrupt);
    assert!(table.get("00~7990", "1").await.unwrap().is_some());
}

/// Acknowledges the next changes, and counts them.
async fn consume(feed: &Feed<Item>, name: &str) -> usize {
    let consumer = feed.consumer(name).await.unwrap();
    let changes = consumer.fetch().await.unwrap();
    consumer.ack_all(&changes).await.unwrap();
    changes.len()
}

#[tokio::test(start_paused = true)]
async fn a_consumer_keeps_what_the_feeds_writer_retains() {
    let site = Site::new();
    let (items, _) = with(&site.process(), ChangeFeed::new("changes").retain(DAY * 30)).await;
    items.insert(&item("a", 1)).await.unwrap();
    let (_items, feed) = with(&site.process(), ChangeFeed::new("changes")).await;
    assert_eq!(consume(&feed, "mailer").await, 1);
    for (days, trimmed) in [(29, 0), (2, 1)] {
        sleep(DAY * days).await;
        assert_eq!(feed.trim().await.unwrap(), trimmed);
    }
}

#[tokio::test(start_paused = true)]
async fn each_collections_longest_feed_retention_holds_until_it_is_forgotten() {
    let site = Site::new();
    let open = async |store: &Store, table: &str, days| {
        let mut builder = store.collection::<Item>(table);
        let feed = builder.add(ChangeFeed::new("changes").retain(DAY * days));
        (builder.open().await.unwrap(), feed)
    };
    for (table, days) in [("long", 30), ("short", 1)] {
        let (items, feed) = open(&site.process(), table, days).await;
        items.insert(&item("a", 1)).await.unwrap();
        assert_eq!(consume(&feed, "mailer").await, 1);
    }
    let cron = site.process();
    let (_, long) = open(&cron, "long", 1).await;
    let (_, short) = open(&cron, "short", 1).await;
    sleep(DAY * 2).await;
    assert_eq!([long.trim().await.unwrap(), short.trim().await.unwrap()], [0, 1]);

    sleep(DAY * 7).await;
    let report = cron.upkeep().await;
    let duties = Vec::from_iter(report.failures.iter().map(|it| it.duty));
    assert_eq!((report.purged, duties), (0, vec![Duty::Retention]));
    sleep(HOUR).await;
    assert_eq!(cron.upkeep().forget_old_retentions().await.into_result().unwrap().purged, 1);
}

#[tokio::test(start_paused = true)]
async fn opening_passes_over_a_missing_right_to_record_a_retention_and_no_other_failure() {
    use ErrorKind::{InvalidInput, PermissionDenied, Storage};
    for (upsert, insert, failure) in [
        (PermissionDenied, None, None),
        (PermissionDenied, Some(PermissionDenied), None),
        (PermissionDenied, Some(Storage), Some(Storage)),
        (InvalidInput, None, Some(InvalidInput)),
    ] {
        let link = Link::to_memory();
        link.rule(move |request| {
            let refusal = match request.batch.first() {
                Some(Operation::Upsert(row)) if row.key.starts_with("retain:") => Some(upsert),
                Some(Operation::Insert(row)) if row.key.starts_with("retain:") => insert,
                _ => None,
            };
            refusal.map_or(Fate::Passes, |kind| Fate::Fails(Error::new(kind, "refused")))
        });
        for _ in 0..2 {
            let mut builder = link.store().collection::<Item>(TABLE);
            builder.add(ChangeFeed::new("changes").retain(DAY));
            assert_eq!(builder.open().await.err().map(|it| it.kind()), failure);
            let log = AuditLog::daily("log").retain(DAY).open::<Token>(&link.store()).await;
            assert_eq!(log.err().map(|it| it.kind()), failure);
        }
        let recorded = rows_in(&link.direct, backup::SCHEDULE_PARTITION).await.len();
        assert_eq!(recorded, usize::from(failure.or(insert).is_none()));
    }
}

#[tokio::test(start_paused = true)]
async fn a_repair_takes_off_only_the_mark_under_which_it_began() {
    let site = Site::new();
    let marking = |new: fn(&Store) -> RepairMark| {
        let store = site.process();
        async move {
            let mut row = rows_in(&store, backup::CATALOG_PARTITION).await.remove(0).row;
            backup::set_needs_repair(&mut row, Some(new(&store)));
            store.table(TABLE).unwrap().commit(&[Operation::Upsert(row)]).await.unwrap();
        }
    };
    let link = Link::to(site.store.clone());
    let shop = Shop::open(&site.through(&link.store())).await;
    shop.items.insert(&worth("a", 1, 5)).await.unwrap();
    let refusal_after_repair = async || {
        assert!(shop.items.repair().await.unwrap().is_consistent());
        shop.total().await.err().map(|it| it.to_string())
    };
    marking(RepairMark::importing).await;
    assert!(refusal_after_repair().await.unwrap().contains("an import is storing"));

    // The import is killed. Another runs from start to end between a repair's two looks at the catalog.
    sleep(MINUTE * 6).await;
    let mut fates = vec![Fate::Follows(Box::pin(marking(RepairMark::imported))), Fate::Passes];
    link.rule(move |request| match request.partition {
        backup::CATALOG_PARTITION => fates.pop().unwrap_or(Fate::Passes),
        _ => Fate::Passes,
    });
    assert!(refusal_after_repair().await.unwrap().contains("were imported"));
    assert_eq!(refusal_after_repair().await, None);

    marking(RepairMark::importing).await;
    sleep(MINUTE * 6).await;
    assert_eq!(Shop::open(&site.process()).await.total().await.unwrap(), 5);
}

#[tokio::test(start_paused = true)]
async fn a_leftover_change_that_a_read_only_consumer_repeats_keeps_its_position() {
    let (site, changes) = (Site::new(), || ChangeFeed::new("changes"));
    let link = Link::to(site.store.clone());
    let (items, _) = with(&site.through(&link.store()), changes()).await;
    cut_deliveries(&link);
    items.insert(&item("a", 1)).await.unwrap();
    drop(items);

    let mut builder = site.process().collection::<Item>(TABLE);
    let feed = builder.add(changes());
    builder.open_read_only().await.unwrap();
    let mut positions = Vec::new();
    for (pause, repeats) in [(MINUTE, 1), (HOUR * 23, 0), (HOUR * 2, 1)] {
        sleep(pause).await;
        feed.trim().await.unwrap();
        let consumer = feed.consumer("mailer").await.unwrap();
        let changes = consumer.fetch().await.unwrap();
        consumer.ack_all(&changes).await.unwrap();
        assert_eq!(changes.len(), repeats);
        positions.extend(changes.iter().map(|it| it.position()));
    }
    assert_eq!(positions[0], positions[1]);
}

#[tokio::test(start_paused = true)]
async fn a_read_only_consumer_gets_all_that_writers_have_left() {
    let (site, changes) = (Site::new(), || ChangeFeed::new("changes"));
    let link = Link::to(site.store.clone());
    let (items, _) = with(&site.through(&link.store()), changes()).await;
    // A steady writer leaves delivered rows when it exits. Its last change is not delivered.
    for id in 0..30 {
        items.insert(&item("a", id)).await.unwrap();
    }
    cut_deliveries(&link);
    items.insert(&item("a", 30)).await.unwrap();
    drop(items);
    sleep(MINUTE).await;

    let mut builder = site.process().collection::<Item>(TABLE);
    let feed = builder.add(changes());
    builder.open_read_only().await.unwrap();
    let before = rows_in(&site.store, "").await;
    assert_eq!(consume(&feed, "mailer").await, 31);
    sleep(MINUTE).await;
    assert_eq!(consume(&feed, "mailer").await, 0);
    assert_eq!(rows_in(&site.store, "").await, before);
}

#[tokio::test(start_paused = true)]
async fn a_read_only_reader_whose_clock_is_behind_gives_no_old_total() {
    let site = Site::new();
    site.crash_after([worth("a", 0, 1)]).await;
    sleep(HOUR).await;
    let reader = Shop::read_only(&site.skewed(-3590)).await;
    assert_eq!(reader.total().await.unwrap_err().kind(), ErrorKind::NotReady);
}

async fn audited_notes(store: &Store, table: &str) -> (Collection<Note>, History<Note>) {
    let mut builder = store.collection(table);
    let history = builder.add(AuditLog::monthly("trail"));
    (builder.open().await.unwrap(), history)
}

/// A process commits a note, and dies before it has delivered the entry.
async fn leave_an_entry(site: &Site, table: &str) {
    let link = Link::to(site.store.clone());
    let (notes, _) = audited_notes(&site.through(&link.store()), table).await;
    link.rule(|request| match request.table {
        "trail" => Fate::Fails(Error::new(ErrorKind::Storage, "the process has died")),
        _ => Fate::Passes,
    });
    let inserted = notes.insert(&Note { shelf: "a".into(), id: 1 }).await.unwrap();
    assert!(inserted.receipt().delivery_pending);
}

#[tokio::test(start_paused = true)]
async fn a_trail_has_the_overdue_entries_of_the_other_collections_in_its_log() {
    let site = Site::new();
    let (server, reader) = (site.process(), site.process());
    let (shop, read_only) = (Shop::open(&server).await, Shop::read_only(&reader).await);
    assert_eq!(shop.history.of_partition("a", ..).count().await.unwrap(), 0);
    let _opened = audited_notes(&server, "other").await;
    leave_an_entry(&site, TABLE).await;
    leave_an_entry(&site, "other").await;
    sleep(MINUTE).await;

    let refusal = read_only.history.of_partition("a", ..).await.unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::NotReady);
    assert_eq!(shop.history.of_partition("a", ..).count().await.unwrap(), 1);
    assert_eq!(shop.history.log().unwrap().range(..).count().await.unwrap(), 2);
    assert_eq!(read_only.history.of_partition("a", ..).count().await.unwrap(), 1);
}

#[tokio::test(start_paused = true)]
async fn an_older_server_puts_off_no_work_that_it_cannot_do() {
    let site = Site::new();
    let (older, newer) = (site.process(), site.process());
    let _opened = (plain::<Item>(&older).await, plain::<Note>(&older).await);
    let (end, _opened) = (newer.now(), audited_notes(&newer, TABLE).await);
    let (items, ()) = with(&newer, Expiry::at(move |_: &Item| Some(end))).await;
    drop(items.backfill("expiry").await.unwrap());

    // It is the first to look, each minute.
    let first = tokio::spawn(older.upkeep().forever());
    sleep(SECOND * 20).await;
    let second = tokio::spawn(newer.upkeep().forever());
    sleep(SECOND).await;
    items.insert(&item("a", 1)).await.unwrap();
    leave_an_entry(&site, TABLE).await;
    sleep(MINUTE * 3).await;
    first.abort();
    second.abort();
    assert_eq!(items.remove_expired().await.unwrap(), 0);
    let log = AuditLog::monthly("trail").open::<AuditEntry>(&newer).await.unwrap();
    assert_eq!(log.range(..).count().await.unwrap(), 1);
}
