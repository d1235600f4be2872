//! Moves beside the erasure of their partition.

use std::sync::Arc;

use table_patterns::{AuditLog, Clock, Collection, Options, Store};

use crate::{
    assert_nowhere,
    desk::{ADA, Key, Ticket, ticket},
    link::{Fate, Link},
    simulated,
};

const FIRST: Key = ("south", 1);
const SECOND: Key = ("south", 2);
const LAST: Key = ("west", 1);

/// A process whose clock stands at this minute.
async fn process(store: &Store, minute: u32) -> Collection<Ticket> {
    let time = format!("2026-03-01T09:{minute}:00Z").parse().unwrap();
    let store = store.with_options(Options::default().clock(Clock::from_fn(move || time)));
    let mut tickets = store.collection("desk");
    tickets.add(AuditLog::monthly("audit").per_partition());
    tickets.open().await.unwrap()
}

async fn go(tickets: &Collection<Ticket>, from: Key, to: Key) {
    tickets.move_to(from, |it| *it = ticket(to, "moved")).await.unwrap();
}

/// The entity moves within the partition and then out of it, before one of the eraser's batches or
/// single reads. Tries each until the entity is gone by then.
async fn race(prepare: impl AsyncFn(&Store)) {
    for request in 1.. {
        let store = simulated().0;
        let (founder, slow) = (process(&store, 20).await, Arc::new(process(&store, 10).await));
        prepare(&store).await;
        founder.insert(&ticket(ADA, "lovelace")).await.unwrap();
        go(&founder, ADA, FIRST).await;

        let link = Link::to(store.clone());
        let (eraser, mut requests) = (process(&link.store(), 30).await, 0);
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
    race(async |_| {}).await;
}

#[tokio::test(start_paused = true)]
async fn a_fast_clock_that_has_used_the_last_key_keeps_it_too() {
    race(async |store| {
        let fast = process(store, 50).await;
        fast.insert(&ticket(LAST, "forerunner")).await.unwrap();
        fast.remove(LAST).await.unwrap();
    })
    .await;
}
