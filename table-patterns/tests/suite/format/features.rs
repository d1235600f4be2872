//! What the first release stored, a crash's leftovers included, takes every later feature.

use std::collections::BTreeSet;

use chrono::{DateTime, TimeDelta, Utc};
use patterns_testkit::StoredBytes;
use table_patterns::{
    AuditAction, Collection, DataSeries, Duty, Entity, Error, ErrorKind, MemoryBackend, Series,
    Store, UpkeepFailure, field,
};

use super::{
    market::{Market, Mirror, Purchase, at, purchase},
    mutation::cases,
    released::{copy, copy_into, released},
    story::noon,
};

/// The number is that of the purchase to use it on.
#[derive(Clone, Copy, Debug)]
pub(super) enum Feature {
    /// A transaction in which it swaps its email with one in another partition.
    Swap(u32),
    /// A transaction that reads it and all others, and then stores it if it is absent.
    Transact(u32),
    Move(u32),
    /// An update under the version that an index gave.
    Held(u32),
    RemoveFound(u32),
    /// The clock passes its end.
    Expire(u32),
    Erase(u32),
    ErasePartition(u32),
    ReplaceActor,
    Migrate,
    Upkeep,
    Sweep,
}

use Feature::*;

/// Order 2 has blobs, 3 has parts, 4 is deleted, and 5's writer died.
pub(super) fn all_features() -> impl Iterator<Item = Feature> {
    let of_one = [Swap, Transact, Move, Held, RemoveFound, Expire, Erase, ErasePartition];
    let of_each = of_one.into_iter().flat_map(|feature| (2..=5).map(feature));
    of_each.chain([ReplaceActor, Migrate, Upkeep, Sweep])
}

pub(super) const IN_TURN: [Feature; 12] = [
    Move(2),
    Swap(5),
    Transact(4),
    Held(3),
    Migrate,
    ReplaceActor,
    Expire(1),
    Upkeep,
    Erase(2),
    RemoveFound(4),
    ErasePartition(5),
    Sweep,
];

/// A store, and what it should hold.
pub(super) struct Trial {
    store: Store,
    now: DateTime<Utc>,
    expected: Vec<Purchase>,
    mirror: Mirror,
    /// Those whose first email another purchase has had.
    swapped: BTreeSet<u32>,
}

impl Trial {
    pub(super) async fn new(store: &Store, expected: Vec<Purchase>) -> Self {
        // The first open starts the wait for writers of format 1, which is over an hour later.
        Market::open(store, at(noon())).await;
        let (now, mirror) = (noon() + TimeDelta::hours(2), Mirror::of(&expected));
        let is_swapped = |it: &&Purchase| it.email != purchase(it.number).email;
        let swapped = expected.iter().filter(is_swapped).map(|it| it.number).collect();
        Self { store: store.clone(), now, expected, mirror, swapped }
    }

    async fn of_the_story(store: &Store) -> Self {
        Self::new(store, [1, 2, 3, 5].map(purchase).into()).await
    }

    /// Uses each feature in a new process, and reads everything after each.
    pub(super) async fn take(mut self, features: &[Feature]) {
        for &feature in features {
            println!("{feature:?} of {features:?}");
            if let Expire(number) = feature {
                self.now = self.now.max(self.known(number).end() + TimeDelta::seconds(1));
            }
            let market = Market::open(&self.store, at(self.now)).await;
            // This has nothing to do, but says that no older program is running for writes to outwait.
            assert!(market.purchases.backfill("email").offline().await.unwrap().is_consistent());
            self.apply(feature, &market).await;
            market.assert_whole(&self.expected).await;
            self.mirror.assert_follows(&market, &self.expected).await;
        }
    }

    fn position(&self, number: u32) -> Option<usize> {
        self.expected.iter().position(|it| it.number == number)
    }

    /// The purchase as it should be, or else as the story had it.
    fn known(&self, number: u32) -> Purchase {
        self.position(number).map_or_else(|| purchase(number), |at| self.expected[at].clone())
    }

    async fn apply(&mut self, feature: Feature, market: &Market) {
        let (purchases, store) = (&market.purchases, market.purchases.store());
        match feature {
            Swap(number) => self.swap(number, purchases).await,
            Transact(number) => self.transact(number, purchases).await,
            Move(number) => {
                let old = self.known(number);
                let shop = if old.shop == "West" { "Süd" } else { "West" };
                let moved = purchases.move_to(old.key(), |it| it.shop = shop.into()).await;
                assert_eq!(moved.is_ok(), self.position(number).is_some(), "{moved:?}");
                self.position(number)
                    .into_iter()
                    .for_each(|at| self.expected[at].shop = shop.into());
            }
            Held(number) => {
                let found = market.by_size.all(&self.known(number).shop).held().await.unwrap();
                for held in found.iter().filter(|it| it.number == number) {
                    purchases
                        .update_if(held.key(), held.version(), |it| it.paid ^= true)
                        .await
                        .unwrap();
                }
                self.position(number).into_iter().for_each(|at| self.expected[at].paid ^= true);
            }
            RemoveFound(number) => {
                let found = market.by_email.all().filter(field!(Purchase, number).eq(number));
                assert_eq!(
                    found.remove().await.unwrap(),
                    u64::from(self.position(number).is_some())
                );
                self.expected.retain(|it| it.number != number);
            }
            Expire(_) => {
                let ended = self.expected.extract_if(.., |it| it.end() <= self.now).count();
                assert_eq!(market.plain(market.by_email.all().await.unwrap()).await, self.expected);
                assert!(purchases.backfill("expiry").offline().await.unwrap().is_consistent());
                assert_eq!(purchases.remove_expired().await.unwrap(), ended as u64);
            }
            Erase(number) => self.erase(number, market).await,
            ErasePartition(number) => {
                let shop = self.known(number).shop;
                open_series(store).await;
                store.erase_partition("Shop", &shop).await.unwrap();
                assert_eq!(market.history.of_partition(&shop, ..).await.unwrap(), []);
                self.expected.retain(|it| it.shop != shop);
                self.mirror.forget(&shop);
            }
            ReplaceActor => {
                store.replace_actor("till", "somebody").await.unwrap();
                let entries = market.history.log().unwrap().range(..).await.unwrap();
                assert!(entries.iter().all(|it| it.actor.as_deref() != Some("till")));
            }
            Migrate => {
                assert!(purchases.migrate().offline().await.unwrap().is_consistent());
                assert!(market.is_migrated().await);
                let stored = StoredBytes::read(store).await.unwrap();
                let old = stored.places_with("weight=Double(0.5)");
                assert_eq!([old, stored.places_with("~order:weight.1:")].concat(), [""; 0]);
            }
            Upkeep => {
                // An expiry that was added needs its backfill.
                let waits = |it: &UpkeepFailure| {
                    (it.duty, it.error.kind()) == (Duty::Expiry, ErrorKind::NotReady)
                };
                let failures = store.upkeep().await.failures;
                assert!(failures.iter().all(waits), "{failures:?}");
            }
            Sweep => assert!(purchases.sweep().offline().await.unwrap().is_consistent()),
        }
    }

    async fn swap(&mut self, number: u32, purchases: &Collection<Purchase>) {
        let Some(own) = self.position(number) else { return };
        let shop = &self.expected[own].shop;
        let Some(other) = self.expected.iter().position(|it| it.shop != *shop) else { return };
        let mut swap = purchases.store().transaction();
        for (at, email) in
            [(own, other), (other, own)].map(|(a, b)| (a, self.expected[b].email.clone()))
        {
            self.expected[at].email.clone_from(&email);
            self.swapped.insert(self.expected[at].number);
            swap.update(purchases, self.expected[at].key(), move |it| it.email.clone_from(&email));
        }
        swap.commit().await.unwrap();
    }

    async fn transact(&mut self, number: u32, purchases: &Collection<Purchase>) {
        let email = format!("Again{number}-{}@example.com", self.now.timestamp());
        let new = Purchase { placed: self.now, email, ..self.known(number) };
        let is_email_free = self.expected.iter().all(|it| it.email != new.email);
        // Number 2 would lack its invoice.
        let is_new = self.position(number).is_none() && number != 2 && is_email_free;
        let (new, all) = (&new, &self.expected);
        let counted = purchases.store().transact(async |tx| {
            let mut count = 0;
            for it in all {
                count += usize::from(tx.get(purchases, it.key()).await?.is_some());
            }
            if tx.get(purchases, new.key()).await?.is_some() {
                tx.update(purchases, new.key(), |it| it.price += 1).await?;
            } else if is_new {
                tx.insert(purchases, new)?;
            }
            Ok::<_, Error>(count)
        });
        assert_eq!(counted.await.unwrap(), self.expected.len());
        self.position(number).into_iter().for_each(|at| self.expected[at].price += 1);
        self.expected.extend(is_new.then(|| new.clone()));
        self.expected.sort_by_key(|it| it.number);
    }

    async fn erase(&mut self, number: u32, market: &Market) {
        let (key, is_there) = (self.known(number).key(), self.position(number).is_some());
        market.purchases.erase(&key).await.unwrap();
        self.expected.retain(|it| it.number != number);
        let entries = market.history.of(&key).await.unwrap();
        assert!(entries.iter().all(|it| it.action == AuditAction::Erase), "{entries:?}");
        if is_there && !self.swapped.contains(&number) {
            let stored = StoredBytes::read(&self.store).await.unwrap();
            assert_eq!(stored.places_with(&format!("uyer{number}")), [""; 0]);
        }
    }
}

/// A partition is erased only where all of the table's kinds are open.
pub(super) async fn open_series(store: &Store) {
    let _: Series<String, u8, i64> =
        DataSeries::hours_of_day("footfall").open(store, "Shop").await.unwrap();
}

/// So that no other feature has tidied up before it.
#[tokio::test(start_paused = true)]
async fn each_feature_can_be_the_first_to_meet_each_old_entity() {
    let source = Store::new(MemoryBackend::new());
    copy_into(&source).await;
    for feature in all_features() {
        let store = Store::new(MemoryBackend::new());
        copy(&source, &store).await;
        Trial::of_the_story(&store).await.take(&[feature]).await;
    }
}

#[tokio::test(start_paused = true)]
async fn the_features_can_come_in_any_order() {
    let (all, mut random) = (Vec::from_iter(all_features()), fastrand::Rng::with_seed(1));
    for _ in 0..cases(1) {
        let store = Store::new(MemoryBackend::new());
        copy_into(&store).await;
        let features = [(); 8].map(|()| *random.choice(&all).unwrap());
        Trial::of_the_story(&store).await.take(&features).await;
    }
}

#[tokio::test]
async fn a_released_file_takes_every_feature_in_turn() {
    let folder = tempfile::tempdir().unwrap();
    Trial::of_the_story(&released(&folder).await).await.take(&IN_TURN).await;
}

#[test]
#[ignore = "needs Azurite: run scripts/test"]
fn a_released_store_on_azure_takes_every_feature_in_turn() {
    crate::backends::run(crate::backends::Backend::Azure, &|store| {
        Box::pin(async move {
            copy_into(&store).await;
            Trial::of_the_story(&store).await.take(&IN_TURN).await;
        })
    });
}
