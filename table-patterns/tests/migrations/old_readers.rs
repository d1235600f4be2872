//! An older process, from the upgrade that replaces one of its patterns until it notices.

use std::time::Duration;

use table_patterns::{
    Clock, Collection, ErrorKind, MemoryBackend, Options, Stats, StatsReader, Store, Upgrade,
};
use tokio::time::{Instant, sleep};

use crate::{TABLE, assert_refused, open};

entity!(Old { pay: i64 });
entity!(New { pay: i64 } Upgrade::convert("pay", |euros: i64| euros * 100));

/// A store whose service goes by Tokio's time, and an old process there that has a long lease.
async fn running() -> (Store, StatsReader<Old>) {
    let store = Store::new(MemoryBackend::with_clock(Clock::starting_at(Clock::system().now())));
    let patient = Options::default().lease(Duration::from_secs(600));
    let mut old = store.with_options(patient).collection(TABLE);
    let pay = old.add(Stats::new("pay").sum("pay", |it: &Old| it.pay));
    old.open().await.unwrap().insert(&Old { id: 1, pay: 5 }).await.unwrap();
    (store, pay)
}

async fn deploy(store: &Store) -> Collection<New> {
    let mut new = store.with_options(Options::default()).collection(TABLE);
    new.add(Stats::new("pay").sum("pay", |it: &New| it.pay));
    new.open().await.unwrap()
}

#[tokio::test(start_paused = true)]
async fn it_never_answers_without_a_write_of_the_new_program() {
    for way in ["alone", "in bulk", "across tables", "by a second process"] {
        let (store, old_pay) = running().await;
        let (staff, hire) = (deploy(&store).await, New { id: 2, pay: 700 });
        sleep(Duration::from_secs(10)).await;
        assert_eq!(old_pay.partition("p").await.unwrap().count(), 1);
        match way {
            "alone" => drop(staff.insert(&hire).await.unwrap()),
            "in bulk" => drop(staff.insert_many([hire]).await.into_result().unwrap()),
            "across tables" => {
                let others = staff.store().collection::<New>("others").open().await.unwrap();
                let mut both = staff.store().transaction();
                both.insert(&staff, &hire).insert(&others, &hire).commit().await.unwrap();
            }
            _ => drop(deploy(&store).await.insert(&hire).await.unwrap()),
        }
        assert_refused(old_pay.partition("p").await, ErrorKind::Incompatible, "is older");
    }
}

#[tokio::test(start_paused = true)]
async fn no_write_waits_where_no_such_process_can_be() {
    let at_once = async |staff: Collection<New>| {
        let start = Instant::now();
        staff.insert(&New { id: 2, pay: 700 }).await.unwrap();
        assert_eq!(start.elapsed(), Duration::ZERO);
    };
    let (store, _) = running().await;
    deploy(&store).await;
    sleep(Duration::from_secs(30)).await;
    at_once(deploy(&store).await).await;

    let staff = deploy(&running().await.0).await;
    assert!(staff.migrate().offline().await.unwrap().is_consistent());
    at_once(staff).await;

    let store = Store::new(MemoryBackend::new());
    open::<Old>(&store).await.insert(&Old { id: 1, pay: 5 }).await.unwrap();
    at_once(deploy(&store).await).await;
}
