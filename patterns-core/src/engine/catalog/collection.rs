//! One open collection: what its handles, its patterns' handles and the write path share.

use std::{sync::Arc, time::Duration};

use parking_lot::RwLock;

use super::snapshot::{ActivePattern, CatalogSnapshot};
use crate::{
    client::{Attempt, Expiry, Extensions, Moment, Subject, Table, Trace, Turns},
    engine::{
        format::{Catalog, EntityKey, Entry, Header, PatternState, RESERVED, ShapeRecord},
        hooks::{Declared, Model},
    },
    model::{
        Address, ETag, Error, ErrorKind, IfMatch, KeyRange, Operation, Result, Row,
        limits::CATALOG_PARTITION,
    },
};

/// No query goes through a pattern on the word of a catalog older than this, whatever the lease.
pub(crate) const READERS_LEASE: Duration = Duration::from_secs(30);

pub(crate) struct CollectionState {
    pub(crate) table: Table,
    /// The entity type's `KIND`.
    pub(crate) kind: &'static str,
    pub(crate) model: Arc<Model>,
    pub(crate) patterns: Vec<Arc<Declared>>,
    pub(crate) is_read_only: bool,
    /// Its model is another kind's, so it is good only for delivering its pattern's messages.
    pub(crate) is_stand_in: bool,
    /// What each mechanism remembers between writes.
    pub(crate) extensions: Extensions,
    /// What the RowKeys of entities begin with.
    prefix: String,
    leased: RwLock<Option<Arc<CatalogSnapshot>>>,
    renewals: Turns,
}

impl CollectionState {
    pub(crate) fn new(
        table: Table,
        kind: &'static str,
        model: Arc<Model>,
        patterns: Vec<Arc<Declared>>,
        is_read_only: bool,
    ) -> Self {
        let (extensions, leased, renewals) = Default::default();
        let prefix = format!("{kind}:");
        let is_stand_in = false;
        Self {
            table,
            kind,
            model,
            patterns,
            is_read_only,
            is_stand_in,
            extensions,
            prefix,
            leased,
            renewals,
        }
    }

    /// Stands in for another kind of the table, which has this pattern too and was not opened.
    pub(crate) fn stand_in(&self, kind: &'static str, pattern: Arc<Declared>) -> Self {
        let (table, model) = (self.table.clone(), self.model.clone());
        Self {
            is_stand_in: true,
            ..Self::new(table, kind, model, vec![pattern], self.is_read_only)
        }
    }

    /// Names the collection in messages, cursors and checkpoints, so it can never change.
    pub(crate) fn identity(&self) -> String {
        format!("collection {:?} of table {:?}", self.kind, self.table.name().to_ascii_lowercase())
    }

    /// Names an entity in messages.
    pub(crate) fn describe(&self, key: &EntityKey) -> String {
        format!("{} {key} in table {:?}", self.kind, self.table.name())
    }

    /// Starts the span of an operation on the collection.
    pub(crate) fn trace(&self, operation: &'static str) -> Trace {
        self.trace_pattern(operation, None)
    }

    pub(crate) fn trace_pattern(&self, operation: &'static str, pattern: Option<&str>) -> Trace {
        let subject = Subject { table: Some(self.table.name()), kind: Some(self.kind), pattern };
        Trace::start(self.table.store(), operation, subject)
    }

    pub(crate) fn check_writable(&self) -> Result<()> {
        if self.is_read_only {
            return Err(Error::invalid(format!("{} is open for reading only", self.identity())));
        }
        Ok(())
    }

    /// How many entities to have in memory at once: fewer where they can be of any size.
    pub(crate) fn window(&self) -> usize {
        let is_large =
            self.patterns.iter().any(|it| it.descriptor.offloads || it.descriptor.splits);
        if is_large { 256 } else { 4096 }
    }
}

/// Where the collection's rows are.
impl CollectionState {
    pub(crate) fn row_key(&self, id: &str) -> String {
        [&self.prefix, id].concat()
    }

    /// Where an entity's head row is.
    pub(crate) fn head(&self, key: &EntityKey) -> Address {
        Address { partition: key.partition.clone(), key: self.row_key(&key.id) }
    }

    /// The entity whose head row has these keys.
    pub(crate) fn entity_at(&self, partition: &str, row_key: &str) -> Option<EntityKey> {
        let id = row_key.strip_prefix(&self.prefix)?;
        Some(EntityKey { partition: partition.to_owned(), id: id.to_owned() })
    }

    /// The RowKeys of the entities with these ids.
    pub(crate) fn row_keys(&self, ids: &KeyRange) -> KeyRange {
        ids.under(&self.prefix)
    }

    /// What the RowKeys and partitions of all this collection's other rows begin with.
    pub(crate) fn own_prefix(&self) -> String {
        [RESERVED, &self.prefix].concat()
    }

    /// The RowKeys of a pattern's rows beside entities, and equally the pattern's own partitions.
    pub(crate) fn keys_of(&self, pattern: &Entry) -> KeyRange {
        KeyRange::new(":", ">").under(&[self.own_prefix(), pattern.id()].concat())
    }

    /// The head's bookkeeping alone.
    pub(crate) async fn read_header(
        &self,
        table: &Table,
        key: &EntityKey,
    ) -> Result<Option<(ETag, Header)>> {
        let Some(head) = table.get(&key.partition, &self.row_key(&key.id)).await? else {
            return Ok(None);
        };
        let header = Header::read(&head.properties).map_err(|it| it.context(self.describe(key)))?;
        Ok(Some((head.etag, header)))
    }

    /// Changes the ETag of an entity's head if that is as it was read, and not its version. Where
    /// there is no head it inserts a tombstone. No commit planned on the earlier state can follow.
    pub(crate) fn fence(
        &self,
        key: &EntityKey,
        head: Option<(&ETag, &Header)>,
        generation: i64,
    ) -> Operation {
        let mut row = Row::new(&key.partition, self.row_key(&key.id));
        let Some((etag, header)) = head else {
            Header::never_written().write(&mut row.properties);
            return Operation::Insert(row);
        };
        row.properties = header.fence(generation);
        Operation::Merge(row, IfMatch::ETag(etag.clone()))
    }
}

/// The catalog, which is read again when its lease runs out.
impl CollectionState {
    /// The catalog, no older than the lease.
    pub(crate) async fn catalog(&self) -> Result<Arc<CatalogSnapshot>> {
        self.catalog_within(Duration::MAX).await
    }

    /// The catalog, no older than the lease or than `age`.
    async fn catalog_within(&self, age: Duration) -> Result<Arc<CatalogSnapshot>> {
        if let Some(catalog) = self.leased_catalog(age) {
            return Ok(catalog);
        }
        let _turn = self.renewals.take().await;
        match self.leased_catalog(age) {
            Some(catalog) => Ok(catalog),
            None => Box::pin(self.read_catalog()).await,
        }
    }

    /// The catalog, if this process declares every pattern in it.
    pub(crate) async fn declared_catalog(&self) -> Result<Arc<CatalogSnapshot>> {
        let catalog = self.catalog().await?;
        catalog.check_declared().map(|()| catalog)
    }

    /// The catalog to write under: no older than the lease, or than a row of `generation`.
    pub(crate) async fn writable_catalog(&self, generation: i64) -> Result<Arc<CatalogSnapshot>> {
        self.check_writable()?;
        let catalog = self.catalog_since(generation).await?;
        catalog.check_declared().map(|()| catalog)
    }

    /// The catalog, no older than the lease or than a row of `generation`.
    pub(crate) async fn catalog_since(&self, generation: i64) -> Result<Arc<CatalogSnapshot>> {
        match self.catalog().await? {
            catalog if catalog.stored.generation < generation => {
                Box::pin(self.read_catalog()).await
            }
            catalog => Ok(catalog),
        }
    }

    /// The last moment at which a commit that was planned under `planned` may be sent, since a
    /// backfill or a drop waits for no later one. If the catalog has not changed, a plan that took
    /// long gets more time.
    pub(crate) async fn commit_expiry(&self, planned: &CatalogSnapshot) -> Expiry {
        let options = self.table.store().options();
        let expiry =
            |catalog: &CatalogSnapshot| catalog.read_at.plus(options.lease + options.deadline);
        if expiry(planned).left() > options.deadline / 2 {
            return expiry(planned);
        }
        let renewed =
            Box::pin(self.catalog()).await.ok().filter(|now| now.stored == planned.stored);
        expiry(renewed.as_deref().unwrap_or(planned))
    }

    /// The pattern as the catalog has it, if it may answer queries.
    pub(crate) async fn complete(&self, declared: &Arc<Declared>) -> Result<ActivePattern> {
        let name = &declared.descriptor.name;
        let catalog = self.catalog_within(READERS_LEASE).await?;
        let why = match (catalog.find(declared), catalog.stored.needs_repair) {
            (Some(_), Some(mark)) => mark.explain(self.table.store().now()),
            (Some(active), _) if active.state == PatternState::Complete => {
                return Ok(active.clone());
            }
            (Some(active), _) if active.state == PatternState::Draining => {
                "is being dropped".into()
            }
            (Some(_), _) => format!("is not complete; finish `{}`", catalog.job_that_builds(name)),
            (None, _) => {
                format!("is not active; once every writer declares it, run `backfill({name:?})`")
            }
        };
        let message = format!("pattern {name:?} of {} {why}", self.identity());
        Err(Error::new(ErrorKind::NotReady, message))
    }

    /// Whether the catalog that was last read asks for a repair by now. This sends no request.
    pub(crate) fn needs_repair(&self) -> bool {
        let mark = self.leased.read().as_ref().and_then(|catalog| catalog.stored.needs_repair);
        mark.is_some_and(|it| !it.is_held(self.table.store().now()))
    }

    /// The catalog that was read last, however long ago, if entities end under it.
    pub(crate) fn expiring_catalog(&self) -> Option<Arc<CatalogSnapshot>> {
        self.leased.read().as_ref().filter(|catalog| !catalog.expiries.is_empty()).cloned()
    }

    /// The catalog that was read last, if its lease has run out and it let this process write.
    pub(crate) fn lapsed_catalog(&self) -> Option<Arc<CatalogSnapshot>> {
        let is_lapsed = !self.is_read_only && self.leased_catalog(Duration::MAX).is_none();
        self.leased.read().as_ref().filter(|it| is_lapsed && it.check_declared().is_ok()).cloned()
    }

    fn leased_catalog(&self, age: Duration) -> Option<Arc<CatalogSnapshot>> {
        let lease = self.table.store().options().lease.min(age);
        // A reader does not record its lease, so it keeps within what a drop waits for.
        self.leased.read().clone().filter(|it| it.read_at.elapsed() < lease.min(it.stored.window))
    }

    /// The catalog as it is now.
    pub(crate) async fn read_catalog(&self) -> Result<Arc<CatalogSnapshot>> {
        let read_at = Moment::now(self.table.store());
        let row = self.table.get(CATALOG_PARTITION, self.kind).await?;
        Ok(self.lease(self.admitted(&self.required(row)?.row)?, read_at))
    }

    /// The catalog in this row, unless this program is older than the entities.
    fn admitted(&self, row: &Row) -> Result<Catalog> {
        let catalog = Catalog::read(row)?;
        if self.is_stand_in {
            return Ok(catalog);
        }
        let admitted = ShapeRecord::of(&catalog)?.admit(&self.model.shape);
        admitted.map(|()| catalog).map_err(|error| error.context(self.identity()))
    }

    /// The generation of the catalog that was read last, however long ago.
    pub(crate) fn known_generation(&self) -> i64 {
        self.leased.read().as_ref().map_or(0, |catalog| catalog.stored.generation)
    }

    pub(crate) fn required<T>(&self, catalog: Option<T>) -> Result<T> {
        let message = || format!("{} is not in the table's catalog", self.identity());
        catalog.ok_or_else(|| Error::new(ErrorKind::NotFound, message()))
    }

    /// [`read_catalog`](Self::read_catalog) on opening, which lets patterns keep their stored shapes.
    pub(crate) async fn find_catalog(&self) -> Result<Arc<CatalogSnapshot>> {
        let read_at = Moment::now(self.table.store());
        let row = self.table.get(CATALOG_PARTITION, self.kind).await?;
        let stored = self.admitted(&self.required(row)?.row)?;
        for entry in &stored.patterns {
            let declared = self.patterns.iter().filter(|it| it.is(entry));
            declared.for_each(|it| it.offer_shape(&entry.shape));
        }
        Ok(self.lease(stored, read_at))
    }

    pub(crate) fn snapshot(&self, stored: Catalog, read_at: Moment) -> CatalogSnapshot {
        CatalogSnapshot::new(
            stored,
            read_at,
            &self.patterns,
            (&self.own_prefix(), &self.identity()),
        )
    }

    fn lease(&self, stored: Catalog, read_at: Moment) -> Arc<CatalogSnapshot> {
        let catalog = Arc::new(self.snapshot(stored, read_at));
        let mut leased = self.leased.write();
        if leased.as_ref().is_none_or(|known| !known.read_at.is_after(&catalog.read_at)) {
            *leased = Some(catalog.clone());
        }
        catalog
    }

    /// Changes the catalog. `edit` must leave its own result unchanged, since it sees that result
    /// again after a lost reply.
    pub(crate) async fn edit_catalog(
        &self,
        edit: impl Fn(Option<Catalog>) -> Result<Catalog>,
    ) -> Result<Arc<CatalogSnapshot>> {
        let attempt = |()| async {
            let read_at = Moment::now(self.table.store());
            let row = self.table.get(CATALOG_PARTITION, self.kind).await?;
            let before = row.as_ref().map(|row| self.admitted(row)).transpose()?;
            let after = edit(before.clone())?;
            if before.as_ref() != Some(&after) {
                let etag = row.as_ref().map(|row| &row.etag);
                let write = [Operation::put_if_unchanged(after.row(self.kind)?, etag)];
                match self.table.commit_repeatable(&write).await {
                    Err(error) if error.is_refusal() => return Ok(Attempt::Again((), error)),
                    written => drop(written?),
                }
            }
            Ok(Attempt::Done(self.lease(after, read_at)))
        };
        self.table.retry((), attempt).await
    }
}
