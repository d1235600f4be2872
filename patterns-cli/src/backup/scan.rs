//! Reading one table, perhaps beside its writers.

use std::{
    cell::RefCell,
    collections::BTreeSet,
    hash::{DefaultHasher, Hash, Hasher},
};

use futures::{
    Stream, StreamExt, TryStreamExt,
    stream::{self, LocalBoxStream},
};
use table_patterns::{
    Error, ErrorKind, KeyRange, Result, Row, RowStream, StoredRow, Table,
    backend::RowQuery,
    backup::{
        SCHEDULE_PARTITION, TRACE_PROPERTIES, blobs_of, deciding_table, head_key, is_retention,
        is_undecided, is_whole, transaction_trace,
    },
    key,
    pattern::BlobRef,
};

use super::{Change, Consistency};
use crate::catalog;

/// How many entities have their blobs fetched at once.
const AT_ONCE: usize = 4;
/// How often an entity is read again because a writer overtook the reading of its parts or blobs.
const REREADS: usize = 20;

/// One reading of a table.
pub(crate) struct Scan {
    pub(crate) table: Table,
    /// Read before the other rows, so that it calls no pattern complete that they do not have.
    pub(crate) catalog: Vec<Row>,
    /// A hash of the keys and ETags of the rows that were read.
    seen: RefCell<DefaultHasher>,
    /// A hash of what transactions had left on the rows that were given.
    traces: RefCell<DefaultHasher>,
    /// How many entities lack a blob, and what is wrong with the first.
    incomplete: RefCell<Option<(u64, Error)>>,
    /// The other tables that decide transactions which are unfinished in this one.
    deciding: RefCell<BTreeSet<String>>,
}

fn hash(row: &StoredRow, hasher: &mut DefaultHasher) {
    let etag = Some(row.etag.as_str()).filter(|_| !is_retention(row));
    (&row.partition, &row.key, etag).hash(hasher);
}

fn hash_trace(row: &Row, hasher: &mut DefaultHasher) {
    if let Some(trace) = transaction_trace(row) {
        (&row.partition, &row.key, trace).hash(hasher);
    }
}

/// The rows that a backup is about. Upkeep writes its schedule even while a store is quiet, and each
/// store has its own. Only the retentions in it count, without the times at which they were declared.
pub(crate) fn copied_rows(table: &Table, query: RowQuery) -> RowStream {
    let copied = |mut stored: StoredRow| {
        if is_retention(&stored) {
            stored.row = Row::new(&stored.partition, &stored.key);
        }
        let is_copied = is_retention(&stored) || stored.partition != SCHEDULE_PARTITION;
        std::future::ready(Ok(is_copied.then_some(stored)))
    };
    table.rows(query).try_filter_map(copied).boxed()
}

impl Scan {
    pub(crate) async fn start(table: Table) -> Result<Self> {
        let catalog = catalog::read(&table).await?;
        let (seen, traces, incomplete, deciding) = Default::default();
        Ok(Self { table, catalog, seen, traces, incomplete, deciding })
    }

    /// Every row in key order, with each entity as one commit left it.
    ///
    /// `fetch` is called for each of an entity's blobs before its rows are given. If it fails with
    /// `Corrupt` and no writer explains that, the entity counts as [incomplete](Self::incomplete).
    pub(crate) fn rows<'a>(
        &'a self,
        fetch: &'a impl AsyncFn(&BlobRef) -> Result<()>,
    ) -> LocalBoxStream<'a, Result<StoredRow>> {
        let rows = copied_rows(&self.table, RowQuery::scan(KeyRange::all()));
        let note = |row: &StoredRow| hash(row, &mut self.seen.borrow_mut());
        if self.catalog.is_empty() {
            return rows.inspect_ok(note).boxed_local();
        }
        by_entity(rows)
            .inspect_ok(move |rows| rows.iter().for_each(note))
            .map_ok(|rows| self.complete(rows, fetch))
            .try_buffered(AT_ONCE)
            .map_ok(|rows| stream::iter(rows).map(Ok))
            .try_flatten()
            .inspect_ok(|row: &StoredRow| {
                hash_trace(row, &mut self.traces.borrow_mut());
                self.deciding.borrow_mut().extend(deciding_table(row));
            })
            .boxed_local()
    }

    /// Parts that do not match their head, or a blob that is gone, mean that the entity was either
    /// rewritten or damaged. Only reading the same rows again proves damage.
    async fn complete(
        &self,
        mut rows: Vec<StoredRow>,
        fetch: &impl AsyncFn(&BlobRef) -> Result<()>,
    ) -> Result<Vec<StoredRow>> {
        for _ in 0..REREADS {
            let Some(first) = rows.first() else { return Ok(rows) };
            let lost = match self.fetch_blobs(first, fetch).await {
                Ok(true) if is_whole(&rows) => return Ok(rows),
                Err(error) if error.kind() != ErrorKind::Corrupt => return Err(error),
                outcome => outcome.err(),
            };
            let query = RowQuery::partition(&first.partition).keys(key::extending(head_key(first)));
            let mut again: Vec<_> = self.table.rows(query).try_collect().await?;
            again.retain(|row| head_key(row) == head_key(first));
            if again == rows {
                if let Some(error) = lost {
                    let Row { partition, key, .. } = &first.row;
                    let error = error.context(format_args!("row ({partition:?}, {key:?})"));
                    self.incomplete.borrow_mut().get_or_insert((0, error)).0 += 1;
                }
                return Ok(rows);
            }
            rows = again;
        }
        let table = self.table.name();
        let message = format!("an entity of table {table} is rewritten faster than it can be read");
        Err(Error::new(ErrorKind::Conflict, message))
    }

    /// Says whether all were there. Only those of a transaction that has not committed may be gone.
    async fn fetch_blobs(
        &self,
        head: &Row,
        fetch: &impl AsyncFn(&BlobRef) -> Result<()>,
    ) -> Result<bool> {
        let mut has_all = true;
        for blob in blobs_of(self.table.name(), head)? {
            let Err(error) = fetch(&blob).await else { continue };
            if error.kind() != ErrorKind::Corrupt || !is_undecided(&self.table, head, &blob).await?
            {
                return Err(error);
            }
            has_all = false;
        }
        Ok(has_all)
    }

    /// How many of the entities that were read lack a blob, and what is wrong with the first.
    pub(crate) fn incomplete(&self) -> Option<(u64, Error)> {
        self.incomplete.borrow().clone()
    }

    /// Whether the table's collections or their patterns have changed since the scan began.
    async fn catalog_changed(&self) -> Result<bool> {
        Ok(catalog::read(&self.table).await? != self.catalog)
    }

    /// Reads the table again, as far as that can show a change which is not accepted.
    async fn rows_changed(&self, consistency: Consistency) -> Result<Option<Change>> {
        let (has_entities, name) = (!self.catalog.is_empty(), self.table.name());
        let is_exact = consistency == Consistency::Checked;
        if !(is_exact || has_entities && consistency == Consistency::Live) {
            return Ok(None);
        }
        let properties = TRACE_PROPERTIES.into_iter().filter(|_| has_entities);
        let mut rows = copied_rows(&self.table, RowQuery::scan(KeyRange::all()).select(properties));
        let (mut seen, mut traces) = (DefaultHasher::new(), DefaultHasher::new());
        while let Some(row) = rows.try_next().await? {
            hash(&row, &mut seen);
            hash_trace(&row, &mut traces);
        }
        if has_entities && traces.finish() != self.traces.borrow().finish() {
            return Ok(Some(Change::Transaction(name.to_owned())));
        }
        let has_changed = is_exact && seen.finish() != self.seen.borrow().finish();
        Ok(has_changed.then(|| Change::Data(format!("table {name}"))))
    }

    /// What has changed in tables that were all read to their ends. If nothing has, they all were
    /// as they were read at the moment when this was called, as far as `consistency` demands.
    pub(crate) async fn first_change(
        scans: &[&Self],
        consistency: Consistency,
    ) -> Result<Option<Change>> {
        for scan in scans.iter().filter(|_| consistency != Consistency::Snapshot) {
            if scan.catalog_changed().await? {
                return Ok(Some(Change::Catalog(scan.table.name().to_owned())));
            }
        }
        let mut first = None;
        for scan in scans {
            match scan.rows_changed(consistency).await? {
                worse @ Some(Change::Transaction(_)) => return Ok(worse),
                change => first = first.or(change),
            }
        }
        for scan in scans.iter().filter(|_| consistency != Consistency::Partial) {
            scan.check_decided_within(scans)?;
        }
        Ok(first)
    }

    fn check_decided_within(&self, scans: &[&Self]) -> Result<()> {
        let is_read =
            |name: &str| scans.iter().any(|it| it.table.name().eq_ignore_ascii_case(name));
        let deciding = self.deciding.borrow();
        let Some(other) = deciding.iter().find(|name| !is_read(name)) else { return Ok(()) };
        let message = format!(
            "table {} has a part of an unfinished transaction that table {other} decides; copy \
             both tables together, or run this again once a writer or `recover` has finished it",
            self.table.name()
        );
        Err(Error::new(ErrorKind::Conflict, message))
    }
}

/// Gathers each head with its parts. Any other row stands alone.
fn by_entity(rows: RowStream) -> impl Stream<Item = Result<Vec<StoredRow>>> {
    stream::try_unfold((rows.fuse(), None), |(mut rows, ahead)| async move {
        let mut group: Vec<StoredRow> = Vec::from_iter(ahead);
        while let Some(row) = rows.try_next().await? {
            let is_other =
                |it: &StoredRow| it.partition != row.partition || head_key(it) != head_key(&row);
            if group.first().is_some_and(is_other) {
                return Ok(Some((group, (rows, Some(row)))));
            }
            group.push(row);
        }
        Ok((!group.is_empty()).then_some((group, (rows, None))))
    })
}
