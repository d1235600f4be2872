//! A write is refused a unique value only if it wants that while another entity has it.

use std::time::Duration;

use futures::FutureExt;
use table_patterns::{Collection, Error, ErrorKind, Index, Store};

use crate::{
    link::{Fate, Link},
    model::*,
};

on_every_backend!(
    a_value_that_has_moved_on_refuses_no_write_to_its_old_holder,
    a_value_that_is_no_longer_wanted_refuses_no_write,
    a_removal_is_not_refused_for_the_write_behind_it,
    a_holder_that_one_write_has_met_refuses_no_other_unchecked,
    a_value_that_is_wanted_only_before_and_after_it_is_held_refuses_no_write,
    a_transaction_is_refused_no_value_that_was_taken_as_it_lost_an_entity,
    a_transaction_is_refused_a_value_that_is_held,
    a_transaction_is_refused_no_value_while_one_of_its_entities_cannot_be_read,
    a_transaction_is_refused_no_value_by_entities_that_it_read_apart,
    a_transaction_and_its_preview_are_refused_a_value_that_it_keeps_elsewhere,
);

/// Calls `write` with item `id` on shelf `a`, whose code and text are its id. A rival clears its
/// code and changes its text before one of the write's requests, and gives that code to another
/// item before the same or a later one. Every such order is tried.
async fn race(store: Store, has_code: bool, write: impl AsyncFn(&Collection<Item>, Item)) {
    let link = Link::to(store);
    let ((items, _), (rival, _)) =
        (with_codes(&link.store()).await, with_codes(&link.direct).await);
    let orders = (0..4).flat_map(|first| (first..4).map(move |second| (first, second)));
    for (id, (first, second)) in (0..).zip(orders) {
        let code = id.to_string();
        let own =
            Item { code: has_code.then(|| code.clone()), text: code.clone(), ..item("a", id) };
        link.heal();
        items.insert(&own).await.unwrap();
        let (rival, mut requests) = (rival.clone(), 0..);
        link.rule(move |request| {
            let is_ours = request.partition == "a" || request.partition.contains("code");
            let now = is_ours.then(|| requests.next().unwrap());
            let (rival, taker) = (rival.clone(), coded("b", id, &code));
            let interfere = async move {
                if now == Some(first) {
                    let renamed = Item { text: format!("new {id}"), ..item("a", id) };
                    rival.upsert(&renamed).await.unwrap();
                }
                if now == Some(second)
                    && let Err(error) = rival.insert(&taker).await
                {
                    assert_eq!(error.kind(), ErrorKind::UniqueViolation);
                }
            };
            Fate::Follows(interfere.boxed())
        });
        write(&items, own).await;
    }
    link.heal();
    assert_sound(&items).await;
}

async fn a_value_that_has_moved_on_refuses_no_write_to_its_old_holder(store: Store) {
    race(store, true, async |items, own| {
        items.update(("a", own.id), |it| it.amount += 1).await.unwrap();
    })
    .await;
}

async fn a_value_that_is_no_longer_wanted_refuses_no_write(store: Store) {
    race(store, false, async |items, own| {
        items.update(("a", own.id), |it| it.code = Some(it.text.clone())).await.unwrap();
    })
    .await;
}

async fn a_holder_that_one_write_has_met_refuses_no_other_unchecked(store: Store) {
    race(store, false, async |items, own| {
        let claimant = coded("a", 100 + own.id, &own.text);
        let update = items.update(("a", own.id), |it| it.code = Some(it.text.clone()));
        let (claimed, updated) = tokio::join!(items.upsert(&claimant), update);
        // One of the two may lose to the other, but never the update to the rival.
        assert!(claimed.is_ok() || updated.is_ok(), "{updated:?}");
    })
    .await;
}

async fn a_removal_is_not_refused_for_the_write_behind_it(store: Store) {
    race(store, true, async |items, own| {
        let again = Item { amount: 1, ..own };
        let (removed, restored) = tokio::join!(items.remove(("a", own.id)), items.upsert(&again));
        removed.unwrap();
        assert!(restored.err().is_none_or(|it| it.kind() == ErrorKind::UniqueViolation));
    })
    .await;
}

async fn a_value_that_is_wanted_only_before_and_after_it_is_held_refuses_no_write(store: Store) {
    let link = Link::to(store);
    let ((items, _), (rival, _)) =
        (with_codes(&link.store()).await, with_codes(&link.direct).await);
    let saying = |text: &str| Item { text: text.into(), ..item("a", 1) };
    items.insert(&saying("x")).await.unwrap();
    let (taker, mut reads) = (rival.clone(), 0..);
    let mut take = Some(async move {
        taker.upsert(&saying("y")).await.unwrap();
        taker.insert(&coded("b", 2, "x")).await.unwrap();
    });
    let mut free = Some(async move {
        rival.remove(("b", 2)).await.unwrap();
        rival.upsert(&saying("x")).await.unwrap();
    });
    // The value is taken before the update marks it, and freed before that reads its item again.
    link.rule(move |request| {
        let is_read_again = request.partition == "a" && reads.next() == Some(1);
        let taken = take.take_if(|_| request.partition.contains("code")).map(FutureExt::boxed);
        let freed = free.take_if(|_| is_read_again).map(FutureExt::boxed);
        taken.or(freed).map_or(Fate::Passes, Fate::Follows)
    });
    items.update(("a", 1), |it| it.code = Some(it.text.clone())).await.unwrap();
    assert_eq!(items.get(("a", 1)).await.unwrap().unwrap().code.as_deref(), Some("x"));
}

/// Items whose codes are unique in the table or on each shelf, and notes in a table of their own.
async fn shop(store: &Store, is_global: bool) -> (Collection<Item>, Collection<Note>) {
    let mut items = store.collection(if is_global { "global" } else { "local" });
    let code = |it: &Item| it.code.clone();
    match is_global {
        true => drop(items.add(Index::global_sparse("code", code).unique())),
        false => drop(items.add(Index::local_sparse("code", code).unique())),
    }
    (items.open().await.unwrap(), plain(store).await)
}

/// Where a transaction's other entity is: on the same shelf, on another, or in another table.
const COMPANIONS: [Option<&str>; 3] = [Some("a"), Some("b"), None];

/// Gives item `id` on shelf `a` its id as a code, and also needs its companion to exist.
async fn claim(
    store: &Store,
    (items, notes): &(Collection<Item>, Collection<Note>),
    (id, companion): (u32, Option<&str>),
) -> Error {
    let mut both = store.transaction();
    match companion {
        Some(shelf) => both.update(items, (shelf, id + 1), |it| it.amount += 1),
        None => both.update(notes, ("a", id), |_| ()),
    };
    both.update(items, ("a", id), move |it| it.code = Some(id.to_string()));
    both.commit().await.map(drop).unwrap_err()
}

async fn stock((items, notes): &(Collection<Item>, Collection<Note>), id: u32) {
    let all = [item("a", id), item("a", id + 1), item("b", id + 1)];
    items.insert_many(all).await.into_result().unwrap();
    notes.insert(&Note { shelf: "a".into(), id }).await.unwrap();
}

async fn a_transaction_is_refused_no_value_that_was_taken_as_it_lost_an_entity(store: Store) {
    let (link, mut ids) = (Link::to(store), (0..).step_by(10));
    for is_global in [false, true] {
        link.heal();
        let store = link.store();
        let (ours, theirs) = (shop(&store, is_global).await, shop(&link.direct, is_global).await);
        for (companion, id) in COMPANIONS.into_iter().zip(&mut ids) {
            link.heal();
            stock(&ours, id).await;
            let (items, notes) = theirs.clone();
            let rival = async move {
                match companion {
                    Some(shelf) => drop(items.remove((shelf, id + 1)).await.unwrap()),
                    None => drop(notes.remove(("a", id)).await.unwrap()),
                }
                items.insert(&coded("a", id + 2, &id.to_string())).await.unwrap();
            };
            // After the transaction's reads, and before its first write.
            let rival = rival.boxed().shared();
            link.rule(move |request| match request.batch {
                [] => Fate::Passes,
                _ => Fate::Follows(rival.clone().boxed()),
            });
            let error = claim(&store, &ours, (id, companion)).await;
            assert_eq!(error.kind(), ErrorKind::NotFound, "{is_global}, {companion:?}: {error}");
        }
        assert_sound(&ours.0).await;
    }
}

async fn a_transaction_is_refused_a_value_that_is_held(store: Store) {
    let mut ids = (0..).step_by(10);
    for is_global in [false, true] {
        let shop = shop(&store, is_global).await;
        for (companion, id) in COMPANIONS.into_iter().zip(&mut ids) {
            stock(&shop, id).await;
            shop.0.insert(&coded("a", id + 2, &id.to_string())).await.unwrap();
            let error = claim(&store, &shop, (id, companion)).await;
            assert_eq!((error.kind(), error.operation()), (ErrorKind::UniqueViolation, Some(1)));
        }
        assert_sound(&shop.0).await;
    }
}

async fn a_transaction_is_refused_no_value_while_one_of_its_entities_cannot_be_read(store: Store) {
    let link = Link::to(store);
    let store = link.store();
    let shop = shop(&store, true).await;
    stock(&shop, 0).await;
    shop.0.insert(&coded("a", 2, "0")).await.unwrap();
    let mut reads = 0..;
    link.rule(move |request| match request.partition == "b" && reads.next() > Some(0) {
        true => Fate::Fails(Error::new(ErrorKind::PermissionDenied, "the key was revoked")),
        false => Fate::Passes,
    });
    assert_eq!(claim(&store, &shop, (0, Some("b"))).await.kind(), ErrorKind::PermissionDenied);
}

async fn a_transaction_is_refused_no_value_by_entities_that_it_read_apart(store: Store) {
    let link = Link::to(store);
    let (store, (rival, _)) = (link.store(), with_codes(&link.direct).await);
    let (items, _) = with_codes(&store).await;
    items.insert_many([item("a", 1), item("b", 2)]).await.into_result().unwrap();
    let between_the_reads = async move {
        // Lets the read of the other shelf go first.
        tokio::time::sleep(Duration::from_millis(300)).await;
        rival.remove(("a", 1)).await.unwrap();
        rival.upsert(&coded("b", 2, "x")).await.unwrap();
    };
    let mut between_the_reads = Some(between_the_reads.boxed());
    link.rule(move |request| {
        let rival = between_the_reads.take_if(|_| request.partition == "b");
        rival.map_or(Fate::Passes, Fate::Follows)
    });
    let mut both = store.transaction();
    both.update(&items, ("a", 1), |it| it.code = Some("x".into()));
    both.update(&items, ("b", 2), |it| it.amount += 1);
    assert_eq!(both.commit().await.unwrap_err().kind(), ErrorKind::NotFound);
}

async fn a_transaction_and_its_preview_are_refused_a_value_that_it_keeps_elsewhere(store: Store) {
    let (items, _) = with_codes(&store).await;
    let all = [item("a", 1), coded("a", 2, "a"), coded("b", 2, "b")];
    items.insert_many(all).await.into_result().unwrap();
    for shelf in ["a", "b"] {
        let both = || {
            let mut both = store.transaction();
            both.update(&items, ("a", 1), |it| it.code = Some(shelf.into()));
            both.update(&items, (shelf, 2), |it| it.amount += 1);
            both
        };
        assert_eq!(both().preview().await.unwrap_err().kind(), ErrorKind::UniqueViolation);
        assert_eq!(both().commit().await.unwrap_err().kind(), ErrorKind::UniqueViolation);
    }
}
