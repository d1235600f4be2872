//! Comparing and copying one table.

use std::{
    cell::{Cell, RefCell},
    cmp::Ordering,
    collections::BTreeSet,
    future::ready,
};

use futures::{
    StreamExt, TryStreamExt,
    stream::{self, LocalBoxStream},
};
use patterns_files::Progress;
use table_patterns::{
    Error, ErrorKind, KeyRange, Result, Row, StoredRow, Table,
    backend::{IfMatch, Operation, RowQuery, key_order},
    backup::{RepairMark, is_retention, set_needs_repair},
    into_batches,
    limits::BATCH_OPERATIONS,
    pattern::BlobRef,
};

use super::{Report, includes};
use crate::{
    backup::{Scan, copied_rows, points_to_blobs},
    catalog,
    loader::Loader,
};

type Rows<'a> = LocalBoxStream<'a, Result<Row>>;

/// A table, and its namesake in the destination.
pub(super) struct TableCopy {
    pub(super) scan: Scan,
    pub(super) to: Table,
    /// The destination's catalog before the copy, or `None` if it lacked the table.
    old_catalog: Option<Vec<Row>>,
    overwrite: bool,
    met_blobs: Cell<bool>,
    pub(super) report: RefCell<Report>,
}

impl TableCopy {
    /// Looks for the table by reading it, which needs no right to list or create tables.
    pub(super) async fn start(scan: Scan, to: Table, overwrite: bool) -> Result<Self> {
        let old_catalog = match catalog::read(&to).await {
            Ok(catalog) => Some(catalog),
            Err(error) => match error.kind() {
                ErrorKind::TableNotFound | ErrorKind::TableBeingDeleted => None,
                _ => return Err(error.context("the destination")),
            },
        };
        let name = Some(to.name().to_owned());
        let report = RefCell::new(Report { kind: "table", name, ..Report::default() });
        Ok(Self { scan, to, old_catalog, overwrite, met_blobs: Cell::new(false), report })
    }

    /// The kinds of the table's collections, in either store.
    pub(super) fn kinds(&self) -> BTreeSet<&str> {
        let rows = self.scan.catalog.iter().chain(self.old_catalog.iter().flatten());
        rows.map(|row| row.key.as_str()).collect()
    }

    /// Whether a row in either store pointed to a blob.
    pub(super) fn met_blobs(&self) -> bool {
        self.met_blobs.get()
    }

    /// Whether it may replace or delete rows of the destination.
    pub(super) fn replaces(&self) -> bool {
        self.overwrite && self.old_catalog.is_some()
    }

    /// If it is a log in the destination, its tables for periods there that are not among `copied`.
    pub(super) async fn surplus_periods(&self, copied: &[String]) -> Result<Vec<String>> {
        if self.old_catalog.is_none() {
            return Ok(Vec::new());
        }
        let mut periods = catalog::period_tables(&self.to).await?;
        periods.retain(|name| !includes(copied, name));
        Ok(periods)
    }

    /// The first row in the destination that the source does not have exactly so.
    pub(super) async fn first_difference(&self) -> Result<Option<String>> {
        if self.old_catalog.is_none() {
            return Ok(None);
        }
        let progress = Progress::new(&format!("Checking {}", self.to.name()), "rows", None);
        // An interrupted copy leaves its mark on a catalog, which is not someone's data.
        let unmarked = |stored: StoredRow| {
            let mut row = stored.row;
            if row.partition == catalog::PARTITION {
                set_needs_repair(&mut row, None);
            }
            row
        };
        let [from, to] = [&self.scan.table, &self.to].map(|table| {
            copied_rows(table, RowQuery::scan(KeyRange::all())).map_ok(unmarked).boxed_local()
        });
        let mut pairs = Pairs::start(from, to).await?;
        while pairs.to.head.is_some()
            && let Some((state, row)) = pairs.next().await?
        {
            if matches!(state, State::Different | State::Surplus) {
                return Ok(Some(self.describe(state, &row)));
            }
            progress.advance(1);
        }
        Ok(None)
    }

    /// `fetch` copies a blob, as for [`Scan::rows`].
    pub(super) async fn copy_all_but_catalog(
        &self,
        fetch: &impl AsyncFn(&BlobRef) -> Result<()>,
    ) -> Result<()> {
        if self.old_catalog.is_none() {
            self.to.create().await.map_err(|error| error.context("the destination"))?;
        }
        let has_collections = !self.kinds().is_empty();
        let data = |stored: StoredRow| {
            if has_collections && points_to_blobs(&stored) {
                self.met_blobs.set(true);
            }
            ready(Ok(Some(stored.row).filter(|row| row.partition != catalog::PARTITION)))
        };
        let from = self.scan.rows(fetch).try_filter_map(data).boxed_local();
        let to = copied_rows(&self.to, RowQuery::scan(KeyRange::all()))
            .try_filter_map(data)
            .boxed_local();
        // If the copy stops from here on, the old catalog stands over a mix of old and new rows.
        let marked = self.old_catalog.iter().flatten().map(|row| self.marked(row)).collect();
        self.copy(Pairs::start(from, to).await?, marked, self.overwrite).await
    }

    pub(super) async fn copy_catalog(&self, needs_repair: bool) -> Result<()> {
        if self.kinds().is_empty() {
            return Ok(());
        }
        let rows = self.scan.catalog.iter();
        let from = rows.map(|row| Ok(if needs_repair { self.marked(row) } else { row.clone() }));
        let to = catalog::read(&self.to).await?.into_iter().map(Ok);
        let pairs = Pairs::start(stream::iter(from).boxed_local(), stream::iter(to).boxed_local());
        self.copy(pairs.await?, Vec::new(), true).await
    }

    pub(super) async fn delete_catalog(&self) -> Result<()> {
        let rows = self.old_catalog.iter().flatten();
        let delete =
            |row: &Row| Operation::Delete(Row::new(&row.partition, &row.key), IfMatch::Any);
        self.delete(rows.map(delete).collect()).await
    }

    /// Makes the destination match, and stores `first` before it changes anything else.
    ///
    /// Writes land only behind the place that the destination has been read to, so the two do not
    /// meet.
    async fn copy(&self, mut pairs: Pairs<'_>, mut first: Vec<Row>, overwrite: bool) -> Result<()> {
        let progress = Progress::new(self.to.name(), "rows", None);
        let (mut loader, mut surplus) = (Loader::new(&self.to), Vec::new());
        while let Some((state, row)) = pairs.next().await? {
            progress.advance(1);
            while state != State::Same
                && let Some(row) = first.pop()
            {
                self.to.commit_repeatable(&[Operation::Upsert(row)]).await?;
            }
            match state {
                State::Same => self.report.borrow_mut().unchanged += 1,
                State::Different | State::Surplus if !overwrite => {
                    let cause =
                        format!("a store is being written to: {}", self.describe(state, &row));
                    return Err(Error::new(ErrorKind::Conflict, cause));
                }
                State::Missing | State::Different => {
                    self.report.borrow_mut().copied += 1;
                    loader.put(row).await?;
                }
                State::Surplus => {
                    self.report.borrow_mut().deleted += 1;
                    surplus.push(Operation::Delete(Row::new(row.partition, row.key), IfMatch::Any));
                    if surplus.len() == 10 * BATCH_OPERATIONS {
                        self.delete(std::mem::take(&mut surplus)).await?;
                    }
                }
            }
        }
        loader.flush().await?;
        self.delete(surplus).await
    }

    async fn delete(&self, rows: Vec<Operation>) -> Result<()> {
        let batches = futures::stream::iter(into_batches(rows).into_iter().map(Ok));
        let delete = |batch: Vec<Operation>| async move { self.to.commit(&batch).await.map(drop) };
        batches.try_for_each_concurrent(8, delete).await
    }

    fn marked(&self, catalog: &Row) -> Row {
        let mut row = catalog.clone();
        set_needs_repair(&mut row, Some(RepairMark::copied(self.to.store())));
        row
    }

    fn describe(&self, state: State, row: &Row) -> String {
        let fault = if state == State::Surplus { "is not in the source" } else { "differs" };
        format!("row ({:?}, {:?}) of table {} {fault}", row.partition, row.key, self.to.name())
    }
}

/// How the destination stands on one pair of keys.
#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Same,
    Missing,
    Different,
    Surplus,
}

/// Both tables, read side by side in key order.
struct Pairs<'a> {
    from: Side<'a>,
    to: Side<'a>,
}

struct Side<'a> {
    rows: Rows<'a>,
    head: Option<Row>,
}

impl<'a> Side<'a> {
    async fn start(mut rows: Rows<'a>) -> Result<Self> {
        Ok(Self { head: rows.try_next().await?, rows })
    }

    async fn take(&mut self) -> Result<Option<Row>> {
        let next = self.rows.try_next().await?;
        Ok(std::mem::replace(&mut self.head, next))
    }
}

impl<'a> Pairs<'a> {
    async fn start(from: Rows<'a>, to: Rows<'a>) -> Result<Self> {
        let (from, to) = futures::try_join!(Side::start(from), Side::start(to))?;
        Ok(Self { from, to })
    }

    /// The row is the source's, unless only the destination has one. A retention that only the
    /// destination has is passed over, since the program that declared it there may still need it.
    async fn next(&mut self) -> Result<Option<(State, Row)>> {
        loop {
            match self.step().await? {
                Some((State::Surplus, row)) if is_retention(&row) => {}
                pair => return Ok(pair),
            }
        }
    }

    async fn step(&mut self) -> Result<Option<(State, Row)>> {
        let state = match (&self.from.head, &self.to.head) {
            (None, None) => return Ok(None),
            (Some(_), None) => State::Missing,
            (None, Some(_)) => State::Surplus,
            (Some(from), Some(to)) => {
                match key_order(&from.partition, &to.partition).then(key_order(&from.key, &to.key))
                {
                    Ordering::Less => State::Missing,
                    Ordering::Greater => State::Surplus,
                    Ordering::Equal if from == to => State::Same,
                    Ordering::Equal => State::Different,
                }
            }
        };
        let to = if state == State::Missing { None } else { self.to.take().await? };
        let from = if state == State::Surplus { None } else { self.from.take().await? };
        Ok(from.or(to).map(|row| (state, row)))
    }
}
