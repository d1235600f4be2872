//! A fixed series of writes that leaves every kind of row that format 2 has added. It goes on from
//! the story as the first release stored it, and ends in several crashes.

use std::time::Duration;

use chrono::TimeDelta;
use futures::{FutureExt, TryStreamExt};
use serde::{Deserialize, Serialize};
use table_patterns::{
    AuditLog, Clock, Collection, Entity, Error, ErrorKind, MemoryBackend, Options, Stats,
    StatsReader, Store, backend::Operation,
};

use super::{
    link::{Fate, Link, Request},
    market::{Market, Purchase, at, purchase},
    released::copy_into,
    story::{Visit, noon},
};

/// A kind in another table.
#[derive(Clone, Serialize, Deserialize, Entity)]
#[entity(kind = "till", partition = id, id = ())]
pub(super) struct Till {
    pub(super) id: u8,
    pub(super) takings: u32,
}

pub(super) async fn open_tills(store: &Store) -> (Collection<Till>, StatsReader<Till>) {
    let mut tills = store.collection("Tills");
    let takings = tills.add(Stats::new("takings").sum("all", |it: &Till| it.takings).with_total());
    (tills.open().await.unwrap(), takings)
}

async fn tills(store: &Store) -> Collection<Till> {
    open_tills(store).await.0
}

/// The purchases that the sequel leaves.
pub(super) fn left() -> Vec<Purchase> {
    let [first, second, mut third, mut sixth, seventh] = [1, 2, 3, 6, 7].map(purchase);
    std::mem::swap(&mut third.email, &mut sixth.email);
    sixth.remark = swapped();
    vec![first, Purchase { shop: "West".into(), ..second }, third, sixth, seventh]
}

/// Long enough for a blob.
fn swapped() -> Option<String> {
    Some("swapped ".repeat(40))
}

struct Sequel {
    store: Store,
    processes: u64,
}

pub(super) async fn told() -> Store {
    let store = Store::new(MemoryBackend::with_clock(Clock::from_fn(noon)));
    copy_into(&store).await;
    Market::open(&store, at(noon()).seed(10)).await;
    let mut sequel = Sequel { store, processes: 10 };
    sequel.jobs().await;
    sequel.erasures().await;
    sequel.rivals().await;
    sequel.feed().await;
    sequel.outage().await;
    sequel.tills().await;
    sequel.crashes().await;
    super::unfinished::leave(&sequel.store).await;
    sequel.store
}

fn writes(request: &Request<'_>, piece: &str) -> bool {
    request.batch.iter().any(|it| it.row().key.contains(piece))
}

fn commits(request: &Request<'_>) -> bool {
    writes(request, ":~transaction:")
}

fn gone() -> Fate {
    Fate::Fails(Error::new(ErrorKind::Storage, "the process has died"))
}

impl Sequel {
    fn options(&mut self) -> Options {
        self.processes += 1;
        at(noon() + TimeDelta::hours(1)).seed(self.processes)
    }

    async fn process(&mut self) -> Market {
        let options = self.options();
        Market::open(&self.store, options).await
    }

    /// A process that dies before the first request that is so. It cannot add till 3 to the total.
    async fn doomed(
        &mut self,
        mut is_last: impl FnMut(&Request<'_>) -> bool + Send + 'static,
    ) -> Market {
        let (link, mut is_dead) = (Link::to(self.store.clone()), false);
        link.rule(move |request| {
            is_dead = is_dead || is_last(request);
            if is_dead || writes(request, " !003") { gone() } else { Fate::Passes }
        });
        Market::open(&link.store(), self.options()).await
    }

    async fn jobs(&mut self) {
        let Market { purchases, .. } = self.process().await;
        assert!(purchases.drop_pattern("tag", 1).offline().await.unwrap().is_consistent());
        for pattern in ["tag", "expiry"] {
            assert!(purchases.backfill(pattern).offline().await.unwrap().is_consistent());
        }
        let visits = AuditLog::monthly("Visits").spread(2).retain(Duration::from_secs(1 << 30));
        visits.open::<Visit>(purchases.store()).await.unwrap();
        drop(purchases.store().upkeep().await.into_result().unwrap());
        // A process without a clock of its own asks for the service's time.
        let tills = tills(&self.store.with_options(Options::default().seed(9))).await;
        assert!(tills.sweep().await.unwrap().is_consistent());
    }

    /// Number 4 is erased and swept, 5 is erased with an upload, and 8 with the partition it moved to.
    async fn erasures(&mut self) {
        self.process().await.purchases.erase(purchase(4).key()).await.unwrap();
        let is_scrubbed =
            |it: &Operation| matches!(it, Operation::Delete(row, _) if row.key.ends_with(":scrub"));
        let sweeper = self.doomed(move |request| request.batch.iter().any(is_scrubbed)).await;
        sweeper.purchases.sweep().offline().await.unwrap_err();

        let Market { purchases, files, .. } = self.process().await;
        files.upload(purchase(5).key(), "never stored").await.unwrap();
        purchases.erase(purchase(5).key()).await.unwrap();
        purchases.insert(&purchase(8)).await.unwrap();
        purchases.move_to(purchase(8).key(), |it| it.shop = "East".into()).await.unwrap();
        super::features::open_series(purchases.store()).await;
        assert_eq!(purchases.store().erase_partition("Shop", "East").await.unwrap(), 1);
    }

    /// Two processes meet at a total, which gets another stripe.
    async fn rivals(&mut self) {
        let (link, rival) = (Link::to(self.store.clone()), self.process().await.purchases);
        let mut first =
            Some(async move { drop(rival.insert(&purchase(7)).await.unwrap()) }.boxed());
        link.rule(move |request| {
            first.take_if(|_| writes(request, "t:0")).map_or(Fate::Passes, Fate::Follows)
        });
        let market = Market::open(&link.store(), self.options()).await;
        market.purchases.insert(&purchase(6)).await.unwrap();
    }

    /// The mailer sets the first change aside, and acknowledges the others, which are trimmed.
    async fn feed(&mut self) {
        let Market { purchases, feed, .. } = self.process().await;
        purchases.move_to(purchase(2).key(), |it| it.shop = "West".into()).await.unwrap();
        let mailer = feed.consumer("mailer").await.unwrap();
        let changes = mailer.fetch().await.unwrap();
        let aside = changes.iter().find(|it| it.key().unwrap().1 == 7).unwrap();
        aside.set_aside("no such address").await.unwrap();
        mailer.ack_all(&changes).await.unwrap();
        assert!(feed.trim().await.unwrap() > 0);

        for paid in [false, true] {
            purchases.update(purchase(1).key(), move |it| it.paid = paid).await.unwrap();
            if !paid {
                feed.consumer("mailer").await.unwrap().try_next().await.unwrap();
            }
        }
    }

    /// A writer cannot mark one of its index rows, and lives on to say so in the journal.
    async fn outage(&mut self) {
        let link = Link::to(self.store.clone());
        link.rule(|request| if writes(request, "buyer9") { gone() } else { Fate::Passes });
        let market = Market::open(&link.store(), self.options()).await;
        market.purchases.insert(&purchase(9)).await.unwrap_err();
        tokio::time::sleep(Duration::from_secs(10)).await;
    }

    async fn tills(&mut self) {
        // A later writer aborts this transaction.
        let Market { purchases, .. } = self.doomed(commits).await;
        let (mut both, doomed) = (purchases.store().transaction(), tills(purchases.store()).await);
        both.insert(&doomed, &Till { id: 1, takings: 0 });
        both.insert(&doomed, &Till { id: 2, takings: 0 }).commit().await.unwrap_err();
        let first = tills(self.doomed(|_| false).await.purchases.store()).await;
        for (id, takings) in [(1, 0), (2, 2), (3, 5)] {
            first.insert(&Till { id, takings }).await.unwrap();
        }

        // This one finds till 3 stuck, and then writes steadily until the other's commit is forgotten.
        let second = tills(self.doomed(|_| false).await.purchases.store()).await;
        assert!(!second.recover().offline().await.unwrap().is_consistent());
        for takings in 1..=18 {
            second.upsert(&Till { id: 1, takings }).await.unwrap();
        }
    }

    async fn crashes(&mut self) {
        // This one has committed, and has neither finished its shares nor delivered.
        let mut has_committed = false;
        let swapper = self.doomed(move |it| std::mem::replace(&mut has_committed, commits(it)));
        let Market { purchases, .. } = swapper.await;
        let (mut swap, there) = (purchases.store().transaction(), tills(purchases.store()).await);
        swap.update(&purchases, purchase(3).key(), |it| it.email = purchase(6).email);
        swap.update(&purchases, purchase(6).key(), |it| {
            (it.email, it.remark) = (purchase(3).email, swapped())
        });
        swap.update(&there, (2, ()), |it| it.takings += 1).commit().await.unwrap();

        // This one is prepared and not decided. It has deleted its new blob again, but undone no row.
        let Market { purchases, .. } = self.doomed(commits).await;
        let mut undecided = purchases.store().transaction();
        let change =
            |it: &mut Purchase| (it.price, it.remark) = (1.into(), Some("new ".repeat(80)));
        undecided.update(&purchases, ("West", 2), change).update(
            &purchases,
            purchase(7).key(),
            change,
        );
        undecided.commit().await.unwrap_err();
    }
}
