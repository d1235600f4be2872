//! What logs and series leave to a store's upkeep.

use std::{collections::BTreeMap, panic::AssertUnwindSafe, sync::Arc, time::Duration};

use chrono::{DateTime, Datelike, Utc};
use derive_where::derive_where;
use futures::{FutureExt, future::BoxFuture};
use parking_lot::Mutex;

use crate::{
    client::{Store, Table},
    engine::{catalog::Term, hooks::panicked, maintain::before},
    model::Result,
};

/// The encoded partitions and ids of some entities.
type Keys = Vec<(String, String)>;
type Purge = dyn Fn(Table, DateTime<Utc>, Keys) -> BoxFuture<'static, Result<u64>> + Send + Sync;

/// For how long something in a table is kept, and how [`Store::upkeep`] deletes what is older.
///
/// It is for data that is opened by itself, such as a log. A pattern has [`trim`](crate::pattern::Pattern::trim).
#[derive(Clone)]
#[derive_where(Debug)]
#[must_use = "a retention does nothing until it is declared"]
pub struct Retention {
    /// Its kind is the collection whose sweep shows it the keys of the entities.
    pub(super) term: Term,
    #[derive_where(skip(Debug))]
    purge: Arc<Purge>,
}

/// By the table in lower case, and [`Term::id`].
#[derive(Default)]
struct Declared(Mutex<BTreeMap<(String, String), (String, Retention)>>);

impl Retention {
    /// About once an hour, one server calls `purge` to delete and count what is from before a cutoff.
    /// The name, which must be fit for a key, tells it from others in its table.
    ///
    /// The store keeps `purge`, which therefore must not hold a handle to that store.
    pub fn new<F>(
        name: &str,
        time: Duration,
        purge: impl Fn(Table, DateTime<Utc>) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<u64>> + Send + 'static,
    {
        let purge: Arc<Purge> = Arc::new(move |table, cutoff, _| purge(table, cutoff).boxed());
        Self { term: Term { kind: None, name: name.to_owned(), time }, purge }
    }

    /// Like [`new`](Self::new), for entities that only a scan can find. The daily sweep of the
    /// collection of this kind calls `purge` with each window of their encoded partitions and ids.
    pub fn of_entities<F>(
        kind: &'static str,
        name: &str,
        time: Duration,
        purge: impl Fn(Table, DateTime<Utc>, Vec<(String, String)>) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<u64>> + Send + 'static,
    {
        let purge: Arc<Purge> =
            Arc::new(move |table, cutoff, keys| purge(table, cutoff, keys).boxed());
        Self { term: Term { kind: Some(kind), name: name.to_owned(), time }, purge }
    }

    /// Records it in the table, in one request, and adds it to the upkeep of the table's store. Of
    /// those of one name that any programs have declared, the longest holds.
    pub async fn declare(self, table: &Table) -> Result<()> {
        self.term.record(table).await?;
        let declared = table.store().extensions().get::<Declared>();
        let (mut all, id) =
            (declared.0.lock(), (table.name().to_ascii_lowercase(), self.term.id()));
        if all.get(&id).is_none_or(|(_, known)| known.term.time <= self.term.time) {
            all.insert(id, (table.name().to_owned(), self));
        }
        Ok(())
    }

    /// The longest time that any program has [declared](crate::pattern::Descriptor::retain) for a
    /// pattern of the collection of this kind in `table`, or else zero. It takes one request.
    pub async fn of_pattern(table: &Table, kind: &'static str, pattern: &str) -> Result<Duration> {
        Term::of_pattern(kind, pattern, Duration::ZERO).read_longest(table).await
    }

    /// All of a store's, each with its table's name.
    pub(super) fn declared(store: &Store) -> Vec<(String, Self)> {
        store.extensions().get::<Declared>().0.lock().values().cloned().collect()
    }

    pub(super) async fn purge(&self, table: &Table, now: DateTime<Utc>, keys: Keys) -> Result<u64> {
        let cutoff = before(now, self.term.time);
        // The service stores no time that early, so such a retention is for good.
        if cutoff.year() < 1601 {
            return Ok(0);
        }
        let purge = async { (self.purge)(table.clone(), cutoff, keys).await };
        AssertUnwindSafe(purge).catch_unwind().await.unwrap_or_else(|_| Err(panicked()))
    }
}
