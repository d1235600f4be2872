use std::time::Duration;

use patterns_testkit::{Call, Fault, Faults};
use table_patterns::{
    Clock, ErrorKind, Options, Store,
    futures::{StreamExt, TryStreamExt},
};
use tokio::time::{Instant, sleep, timeout};

use crate::model::{
    Order, changes, consume, fetch_all, kinds_of_rows, open, open_with, order, simulated, totals,
};

on_every_backend!(
    a_restart_goes_on_from_the_first_change_that_is_not_acknowledged,
    a_superseded_consumer_can_neither_acknowledge_nor_read,
    a_new_name_starts_at_the_oldest_change_or_skips_the_backlog,
    a_change_stays_until_every_name_has_acknowledged_it,
    a_lost_reply_is_not_taken_for_a_rival,
    a_consumer_needs_only_to_read_the_collection,
);

async fn a_restart_goes_on_from_the_first_change_that_is_not_acknowledged(store: Store) {
    let (orders, feed) = open(&store).await;
    orders.insert_many((1..=4).map(|id| order(id, 0))).await.into_result().unwrap();
    let (mailer, _other) =
        (feed.consumer("mailer").await.unwrap(), feed.consumer("other").await.unwrap());
    let changes = fetch_all(&mailer).await;
    changes[0].ack().await.unwrap();
    changes[2].ack().await.unwrap();
    orders.insert(&order(5, 0)).await.unwrap();

    let (_, restarted) = open(&store).await;
    let (lag, of_other) =
        (restarted.lag("mailer").await.unwrap(), restarted.lag("other").await.unwrap());
    assert_eq!((lag.changes, of_other.changes), (4, 5));
    assert_eq!(lag.oldest.unwrap().timestamp_micros(), changes[1].time().timestamp_micros());
    let again = consume(&restarted.consumer("mailer").await.unwrap()).await;
    assert_eq!(again, [totals(&changes[1..]), vec![(5, 0)]].concat());
    assert_eq!(restarted.lag("mailer").await.unwrap(), Default::default());
    assert_eq!(consume(&restarted.consumer("other").await.unwrap()).await.len(), 5);
}

async fn a_superseded_consumer_can_neither_acknowledge_nor_read(store: Store) {
    let (orders, feed) = open(&store).await;
    orders.insert(&order(1, 1)).await.unwrap();
    let mut old = feed.consumer("mailer").await.unwrap();
    let change = old.try_next().await.unwrap().unwrap();
    let new = open(&store).await.1.consumer("mailer").await.unwrap();

    assert_eq!(change.ack().await.unwrap_err().kind(), ErrorKind::Conflict);
    assert_eq!(new.ack_all(&[change]).await.unwrap_err().kind(), ErrorKind::InvalidInput);
    orders.insert(&order(2, 1)).await.unwrap();
    assert_eq!(old.try_next().await.unwrap_err().kind(), ErrorKind::Conflict);
    assert!(old.next().await.is_none());
    let changes = fetch_all(&new).await;
    assert_eq!(totals(&changes), [(1, 1), (2, 1)]);

    // A name that is removed and used anew has a holder of its own too.
    assert!(feed.remove_consumer("mailer").await.unwrap());
    assert_eq!(changes[0].ack().await.unwrap_err().kind(), ErrorKind::Conflict);
    feed.consumer("mailer").await.unwrap();
    assert_eq!(changes[1].set_aside("no").await.unwrap_err().kind(), ErrorKind::Conflict);
    assert_eq!(feed.lag("mailer").await.unwrap().set_aside, 0);
}

async fn a_new_name_starts_at_the_oldest_change_or_skips_the_backlog(store: Store) {
    let (orders, feed) = open(&store).await;
    orders.insert_many((0..120).map(|id| order(id, 0))).await.into_result().unwrap();
    let skipping = feed.consumer("skipping").skip_backlog().await.unwrap();
    orders.insert(&order(200, 0)).await.unwrap();
    assert_eq!(consume(&skipping).await, [(200, 0)]);
    assert_eq!(consume(&feed.consumer("later").await.unwrap()).await.len(), 121);

    orders.insert(&order(201, 0)).await.unwrap();
    let restarted = feed.consumer("skipping").skip_backlog().await.unwrap();
    assert_eq!(consume(&restarted).await, [(201, 0)]);
    assert_eq!(feed.consumers().await.unwrap(), ["later", "skipping"]);
}

async fn a_change_stays_until_every_name_has_acknowledged_it(store: Store) {
    let (orders, feed) =
        open_with(&store, Options::default(), changes().retain(Duration::ZERO)).await;
    let (quick, slow) =
        (feed.consumer("quick").await.unwrap(), feed.consumer("slow").await.unwrap());
    orders.upsert_many((1..=3).map(|total| order(1, total))).await.into_result().unwrap();
    let changes = fetch_all(&slow).await;
    consume(&quick).await;
    assert_eq!(feed.trim().await.unwrap(), 0);
    changes[0].ack().await.unwrap();
    assert_eq!(feed.trim().await.unwrap(), 1);
    assert_eq!(consume(&feed.consumer("new").await.unwrap()).await, [(1, 2), (1, 3)]);

    changes[2].set_aside("later").await.unwrap();
    assert!(feed.remove_consumer("slow").await.unwrap());
    assert!(!feed.remove_consumer("slow").await.unwrap());
    assert_eq!(feed.trim().await.unwrap(), 2);
    let left = ["settings", "next", "bounds", "clock", "consumer", "consumer"];
    assert_eq!(kinds_of_rows(&store).await, left);
}

#[tokio::test(start_paused = true)]
async fn a_running_consumer_trims_by_the_services_clock() {
    let (store, options) = simulated();
    let ahead = Clock::starting_at("2099-01-01T00:00:00Z".parse().unwrap());
    let settings = changes().retain(Duration::from_secs(600));
    let (orders, feed) = open_with(&store, options.clock(ahead), settings).await;
    orders.insert(&order(1, 1)).await.unwrap();
    let mut consumer = feed.consumer("mailer").await.unwrap();
    consume(&consumer).await;
    for (seconds, is_kept) in [(500, true), (200, false)] {
        timeout(Duration::from_secs(seconds), consumer.next()).await.unwrap_err();
        let rows = kinds_of_rows(&store).await;
        assert_eq!(["log", "seen"].map(|kind| rows.contains(&kind.to_owned())), [is_kept; 2]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_standby_takes_a_name_only_when_its_holder_is_silent() {
    let (store, options) = simulated();
    let (orders, feed) = open_with(&store, options.clone(), changes()).await;
    let mut holder = feed.consumer("mailer").standby().await.unwrap();
    let (_, other) = open_with(&store, options, changes()).await;
    let standby = tokio::spawn(other.consumer("mailer").standby().into_future());
    timeout(Duration::from_secs(300), holder.next()).await.unwrap_err();
    assert!(!standby.is_finished());

    orders.insert(&order(1, 1)).await.unwrap();
    let (change, since) = (holder.try_next().await.unwrap().unwrap(), Instant::now());
    assert_eq!(consume(&standby.await.unwrap().unwrap()).await, [(1, 1)]);
    assert!((20..=40).contains(&since.elapsed().as_secs()));
    assert_eq!(change.ack().await.unwrap_err().kind(), ErrorKind::Conflict);
}

async fn a_lost_reply_is_not_taken_for_a_rival(store: Store) {
    open(&store).await.0.upsert_many([order(1, 1), order(1, 2)]).await.into_result().unwrap();
    let faults = Faults::new();
    let (_, feed) = open(&faults.store(&store)).await;
    let lose = || faults.next(Call::Commit, Fault::LostReply);
    lose();
    let consumer = feed.consumer("mailer").await.unwrap();
    lose();
    let changes = fetch_all(&consumer).await;
    lose();
    changes[0].set_aside("later").await.unwrap();
    consumer.retry_all();
    lose();
    assert_eq!(consume(&consumer).await, [(1, 1), (1, 2)]);
    assert_eq!(feed.lag("mailer").await.unwrap(), Default::default());
    assert_eq!(faults.injected().len(), 4);
}

async fn a_consumer_needs_only_to_read_the_collection(store: Store) {
    open(&store).await.0.insert(&order(1, 1)).await.unwrap();
    let mut builder = store.collection::<Order>("orders");
    let feed = builder.add(changes());
    builder.open_read_only().await.unwrap();
    assert_eq!(consume(&feed.consumer("mailer").await.unwrap()).await, [(1, 1)]);
}

#[tokio::test(start_paused = true)]
async fn a_call_of_next_that_is_dropped_loses_nothing_and_blocks_no_acknowledgement() {
    let (store, options) = simulated();
    let slow = Faults::seeded(1).latency(Duration::from_millis(50));
    let (orders, _) = open_with(&store, options.clone(), changes()).await;
    let mut consumer =
        open_with(&slow.store(&store), options, changes()).await.1.consumer("a").await.unwrap();
    orders.upsert(&order(1, 0)).await.unwrap();
    let mut change = consumer.try_next().await.unwrap().unwrap();
    for total in 1..20 {
        orders.upsert(&order(1, total)).await.unwrap();
        let early = timeout(Duration::from_millis(5 * total as u64), consumer.try_next()).await;
        change.ack().await.unwrap();
        sleep(Duration::from_secs(11)).await;
        change = match early {
            Ok(change) => change.unwrap().unwrap(),
            Err(_) => consumer.try_next().await.unwrap().unwrap(),
        };
        assert_eq!(totals(std::slice::from_ref(&change)), [(1, total)]);
    }
}
