//! A write is refused a unique value only if it wants that while another entity has it.

use futures::FutureExt;
use table_patterns::{Collection, ErrorKind, Store};

use crate::{
    link::{Fate, Link},
    model::*,
};

on_every_backend!(
    a_value_that_has_moved_on_refuses_no_write_to_its_old_holder,
    a_value_that_is_no_longer_wanted_refuses_no_write,
    a_removal_is_not_refused_for_the_write_behind_it,
    a_holder_that_one_write_has_met_refuses_no_other_unchecked,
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
