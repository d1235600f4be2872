//! Transactions over several tables.

use table_patterns::{AuditLog, Error, ErrorKind, Store, measure};

use crate::{
    bank::{self, Account, account, balances},
    leftovers,
    link::{Fate, Link},
};

on_every_backend!(
    a_commit_outlives_the_table_of_its_record,
    all_entries_name_one_commit,
    a_table_that_no_other_depends_on_is_deleted_without_a_scan
);

async fn a_commit_outlives_the_table_of_its_record(store: Store) {
    let (link, mut is_dead) = (Link::to(store.clone()), false);
    let doomed = link.store();
    let (staging, live) = (bank::open(&doomed, "staging").await, bank::open(&doomed, "live").await);
    link.rule(move |request| {
        if is_dead && !request.batch.is_empty() {
            return Fate::Fails(Error::new(ErrorKind::Storage, "the process has died"));
        }
        is_dead |= request.batch.iter().any(|it| it.row().get("tp_decision").is_some());
        Fate::Passes
    });
    // The largest share has the record.
    let mut transaction = doomed.transaction();
    transaction.insert(&staging, &account(0, 1)).insert(&staging, &account(0, 2));
    assert!(transaction.insert(&live, &account(0, 1)).commit().await.unwrap().delivery_pending);

    assert!(store.table("staging").unwrap().delete().await.unwrap());
    assert_eq!(balances(&bank::open(&store, "live").await).await, [100]);
    assert_eq!(leftovers(&store).await, [""; 0]);
}

async fn all_entries_name_one_commit(store: Store) {
    let (mut transaction, mut log) = (store.transaction(), None);
    for table in ["north", "south"] {
        let mut builder = store.collection::<Account>(table);
        let history = builder.add(AuditLog::monthly("audit"));
        transaction.insert(&builder.open().await.unwrap(), &account(0, 1));
        log = Some(history.log().unwrap());
    }
    transaction.commit().await.unwrap();
    let entries = log.unwrap().range(..).await.unwrap();
    assert_eq!((&entries[0].commit, entries[0].time), (&entries[1].commit, entries[1].time));
}

async fn a_table_that_no_other_depends_on_is_deleted_without_a_scan(store: Store) {
    let (accounts, mut both) = (bank::open(&store, "bank").await, store.transaction());
    both.insert(&accounts, &account(0, 1))
        .insert(&accounts, &account(1, 1))
        .commit()
        .await
        .unwrap();
    let (deleted, cost) = measure(accounts.table().delete()).await;
    assert_eq!((deleted.unwrap(), cost.requests), (true, 2));
}

#[tokio::test(start_paused = true)]
async fn closing_waits_for_every_handle_but_not_for_another_that_closes() {
    let store = Store::new(table_patterns::MemoryBackend::new());
    let accounts = bank::open(&store, "bank").await;
    assert_eq!(store.clone().close().await.unwrap_err().kind(), ErrorKind::DeadlineExceeded);
    accounts.insert(&account(0, 1)).await.unwrap();
    tokio::try_join!(store.clone().close(), store.close(), async move {
        drop(accounts);
        Ok(())
    })
    .unwrap();
}
