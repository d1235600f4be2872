//! Moves beside the erasure of their partition.

use std::sync::Arc;

use table_patterns::{AuditLog, ChangeFeed, Clock, Collection, Options, Store};

use crate::{
    assert_nowhere,
    desk::{ADA, Key, Ticket, ticket},
    link::{Fate, Link},
    simulated,
};

const FIRST: Key = ("south", 1);
const SECOND: Key = ("south", 2);
const LAST: Key = ("west", 1);

/// A process whose clock stands at this minute, with a feed or else a trail.
async fn process(store: &Store, minute: u32, has_feed: bool) -> Collection<Ticket> {
    let time = format!("2026-03-01T09:{minute}:00Z").parse().unwrap();
    let store = store.with_options(Options::default().clock(Clock::from_fn(move || time)));
    let mut tickets = store.collection("desk");
    match has_feed {
        true => drop(tickets.add(ChangeFeed::new("changes"))),
        false => drop(tickets.add(AuditLog::monthly("audit").per_partition())),
    }
    tickets.open().await.unwrap()
}

async fn go(tickets: &Collection<Ticket>, from: Key, to: Key) {
    tickets.move_to(from, |it| *it = ticket(to, "moved")).await.unwrap();
}

/// The entity moves within the partition and then out of it, before one of the eraser's batches or
/// single reads. Tries each until the entity is gone by then.
async fn race(has_feed: bool, prepare: impl AsyncFn(&Store)) {
    for request in 1.. {
        let store = simulated().0;
        let (founder, slow) =
            (process(&store, 20, has_feed).await, Arc::new(process(&store, 10, has_feed).await));
        prepare(&store).await;
        founder.insert(&ticket(ADA, "lovelace")).await.unwrap();
        go(&founder, ADA, FIRST).await;

        let link = Link::to(store.clone());
        let (eraser, mut requests) = (process(&link.store(), 30, has_feed).await, 0);
        link.rule(move |_| {
            requests += 1;
            let slow = slow.clone();
            let moves = async move {
                if slow.get(FIRST).await.unwrap().is_some() {
                    go(&slow, FIRST, SECOND).await;
                    go(&slow, SECOND, LAST).await;
                }
            };
            match requests == request {
                true => Fate::Follows(Box::pin(async { tokio::spawn(moves).await.unwrap() })),
                false => Fate::Passes,
            }
        });
        eraser.store().erase_partition("desk", "south").await.unwrap();
        if founder.get(LAST).await.unwrap().is_none() {
            return assert!(request > 5, "only {request} requests");
        }
        founder.erase(LAST).await.unwrap();
        assert_nowhere(&store, &["lovelace"], &format!("request {request}")).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_clock_keeps_the_way_to_earlier_keys() {
    for has_feed in [false, true] {
        race(has_feed, async |_| {}).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_fast_clock_that_has_used_the_last_key_keeps_it_too() {
    race(false, async |store| {
        let fast = process(store, 50, false).await;
        fast.insert(&ticket(LAST, "forerunner")).await.unwrap();
        fast.remove(LAST).await.unwrap();
    })
    .await;
}
