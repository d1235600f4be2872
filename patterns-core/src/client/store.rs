//! The handle to a store, and what its clones share.

use std::{fmt, sync::Arc};

use chrono::{DateTime, Utc};
use parking_lot::Mutex;
use tokio::{sync::watch, time::timeout};

use super::{extensions::Extensions, options::Options};
use crate::{
    backend::{BlobBackend, Service, TableBackend},
    model::{Error, ErrorKind, Result},
};

/// A connection to Azure, a SQLite file or memory. Clones are cheap and share everything.
///
/// Open one for each process and keep it: concurrent writes through one store share batches. It
/// needs a Tokio runtime with timers.
#[derive(Clone)]
pub struct Store {
    shared: Arc<Shared>,
}

struct Shared {
    tables: Arc<dyn TableBackend>,
    blobs: Arc<dyn BlobBackend>,
    service: Service,
    options: Options,
    seeded: Option<Mutex<fastrand::Rng>>,
    extensions: Extensions,
    /// Declared last, so that it is dropped once the backends are.
    is_open: watch::Sender<()>,
}

impl Store {
    /// A store on a backend that keeps both tables and blobs.
    pub fn new(backend: impl TableBackend + BlobBackend) -> Self {
        let backend = Arc::new(backend);
        Self::from_backends(backend.clone(), backend)
    }

    /// A store on one backend for tables and another for blobs.
    pub fn from_backends(tables: Arc<dyn TableBackend>, blobs: Arc<dyn BlobBackend>) -> Self {
        Self::build(tables, blobs, Options::default())
    }

    /// A store on the same backends with other settings. It shares no cache or queue with this one,
    /// and so behaves like another process.
    #[must_use]
    pub fn with_options(&self, options: Options) -> Self {
        Self::build(self.table_backend(), self.blob_backend(), options)
    }

    fn build(tables: Arc<dyn TableBackend>, blobs: Arc<dyn BlobBackend>, options: Options) -> Self {
        let seeded = options.seed.map(|seed| Mutex::new(fastrand::Rng::with_seed(seed)));
        let (service, extensions) = (tables.service(), Extensions::default());
        let is_open = watch::Sender::new(());
        Self {
            shared: Arc::new(Shared {
                tables,
                blobs,
                service,
                options,
                seeded,
                extensions,
                is_open,
            }),
        }
    }

    /// Closes the store once the work that earlier calls left in the background has ended. Dropping
    /// it does not wait for that, so call this before the program copies or moves a SQLite file.
    ///
    /// Drop its clones, tables, collections and patterns first. If one is still there at the
    /// [deadline](Options::deadline), this fails, and the store stays open for it.
    pub async fn close(self) -> Result<()> {
        let (deadline, mut is_open) = (self.options().deadline, self.shared.is_open.subscribe());
        drop(self);
        let cause = "the store is still in use: drop its other handles before closing it";
        // Nothing is ever sent, so this ends when the sender is dropped.
        let outcome = timeout(deadline, is_open.changed()).await.map(drop);
        outcome.map_err(|_| Error::new(ErrorKind::DeadlineExceeded, cause))
    }

    /// The table backend, for wrapping in a counter or in faults.
    pub fn table_backend(&self) -> Arc<dyn TableBackend> {
        self.shared.tables.clone()
    }

    /// The blob backend, for wrapping in a counter or in faults.
    pub fn blob_backend(&self) -> Arc<dyn BlobBackend> {
        self.shared.blobs.clone()
    }

    /// The time by the store's [`Clock`](crate::Clock).
    pub fn now(&self) -> DateTime<Utc> {
        self.options().clock.now()
    }

    /// A random number for an id. It is repeatable if the store has a [seed](Options::seed).
    pub fn random(&self) -> u64 {
        match &self.shared.seeded {
            Some(rng) => rng.lock().u64(..),
            None => {
                // Each half of a version 4 UUID has a few fixed bits, in different places.
                let (high, low) = uuid::Uuid::new_v4().as_u64_pair();
                high ^ low
            }
        }
    }

    /// It has no deadline, since it may take as long as the store is large.
    pub(crate) async fn scrub(&self) -> Result<()> {
        self.tables().scrub().await
    }

    pub(crate) fn options(&self) -> &Options {
        &self.shared.options
    }

    /// What higher layers keep for each store.
    pub(crate) fn extensions(&self) -> &Extensions {
        &self.shared.extensions
    }

    pub(crate) fn service(&self) -> &Service {
        &self.shared.service
    }

    pub(crate) fn batches_per_commit(&self) -> usize {
        self.tables().batches_per_commit().max(1)
    }

    pub(super) fn tables(&self) -> &dyn TableBackend {
        &*self.shared.tables
    }

    pub(super) fn blob_service(&self) -> &dyn BlobBackend {
        &*self.shared.blobs
    }

    /// Whether the two are clones of one store.
    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.shared, &other.shared)
    }
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Store").field(&self.shared.tables).finish()
    }
}
