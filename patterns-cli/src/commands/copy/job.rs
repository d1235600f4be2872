//! The order of a copy's steps.

use std::cell::RefCell;

use patterns_files::note;
use table_patterns::{ChangeFeed, Error, ErrorKind, Result, Store, pattern::BlobRef};

use super::{Report, blobs::BlobCopy, includes, rows::TableCopy};
use crate::{
    backup::{ATTEMPTS, Change, Consistency, Scan, Source, has_blob},
    catalog,
};

pub(super) struct Job<'a> {
    pub(super) from: &'a Source,
    pub(super) to: &'a Store,
    pub(super) to_is_local: bool,
    /// The tables to copy, or `None` for the whole store.
    pub(super) tables: Option<Vec<String>>,
    pub(super) with_blobs: bool,
    pub(super) overwrite: bool,
}

/// One reading of the source.
struct Pass {
    names: Vec<String>,
    tables: Vec<TableCopy>,
    blobs: BlobCopy,
    /// A blob that a row needs, and that was left out on request.
    left_out: RefCell<Option<String>>,
}

impl Job<'_> {
    pub(super) async fn run(&self) -> Result<Vec<Report>> {
        if self.lists_blobs() {
            // Without an address the list of blobs is empty, whatever the account holds.
            self.from.store.blob_backend().check_address().map_err(|error| {
                error.context("the source's blobs cannot be copied; pass --no-blobs if it has none")
            })?;
        }
        let mut pass = self.start(&[]).await?;
        if !self.overwrite {
            self.refuse_differences(&pass).await?;
        }
        let stopped = |error: Error| {
            error.context("the copy stopped part of the way, and goes on if it is run again")
        };
        let mut reports = Vec::new();
        let mut change = self.copy(&pass, self.overwrite).await.map_err(stopped)?;
        for _ in 1..ATTEMPTS {
            if change.is_none() {
                break;
            }
            self.add_reports(&pass, &mut reports);
            // What differs in these tables by now is the earlier pass's own work.
            pass = self.start(&pass.names).await.map_err(stopped)?;
            change = self.copy(&pass, true).await.map_err(stopped)?;
        }
        let is_usable = matches!(change, None | Some(Change::Data(_)));
        if is_usable {
            let needs_repair = change.is_some() || self.from.consistency.is_live();
            self.finish(&pass, needs_repair).await.map_err(stopped)?;
        }
        self.add_reports(&pass, &mut reports);
        let mut problem = "the copy is not exact".to_owned();
        if !is_usable {
            let closed = close_changed(&pass, &reports).await.map_err(stopped)?.join(", ");
            if !closed.is_empty() {
                problem += &format!(
                    ", and until one succeeds the destination opens no collection in {closed}"
                );
            }
        }
        change.map_or(Ok(()), |change| Err(change.into_error().context(problem)))?;
        check_blobs(&pass)?;
        Ok(reports)
    }

    /// Whether blobs are also looked for by listing the source.
    fn lists_blobs(&self) -> bool {
        self.with_blobs && self.tables.is_none()
    }

    async fn names(&self) -> Result<Vec<String>> {
        match &self.tables {
            Some(names) => Ok(names.clone()),
            None => self.from.store.table_names().await,
        }
    }

    async fn start(&self, written: &[String]) -> Result<Pass> {
        let (names, mut tables, mut collections) = (self.names().await?, Vec::new(), Vec::new());
        for name in &names {
            let scan = Scan::start(self.from.store.table(name)?).await?;
            collections.extend(scan.catalog.iter().map(|row| (name.clone(), row.key.clone())));
            let overwrite = self.overwrite || includes(written, name);
            tables.push(TableCopy::start(scan, self.to.table(name)?, overwrite).await?);
        }
        // A log that is read after its collection has the entry of every change that is not still
        // in the collection's outbox.
        tables.sort_by_key(|table| table.scan.catalog.is_empty());
        let blobs = BlobCopy::new(&self.from.store, self.to, collections);
        Ok(Pass { names, tables, blobs, left_out: RefCell::default() })
    }

    /// An interrupted copy leaves only what the source has too. Anything else is someone's data.
    async fn refuse_differences(&self, pass: &Pass) -> Result<()> {
        let refusal = |difference| {
            let message = format!(
                "the destination holds other data, so nothing was copied: {difference}. Either \
                 store may have changed since an earlier copy; pass --overwrite to make the \
                 destination match the source"
            );
            Err(Error::new(ErrorKind::Conflict, message))
        };
        for table in &pass.tables {
            table.first_difference().await?.map_or(Ok(()), refusal)?;
            if let Some(period) = table.surplus_periods(&pass.names).await?.pop() {
                return refusal(format!("the log's table {period} is not in the source"));
            }
        }
        if self.lists_blobs() {
            pass.blobs.first_difference().await?.map_or(Ok(()), refusal)?;
        }
        Ok(())
    }

    /// Copies all but the catalogs, each blob before any row that points to it, and says what has
    /// changed in the source meanwhile.
    async fn copy(&self, pass: &Pass, overwrite_blobs: bool) -> Result<Option<Change>> {
        if self.lists_blobs() {
            pass.blobs.copy_unowned(overwrite_blobs).await?;
        }
        let fetch = async |blob: &BlobRef| {
            if self.with_blobs {
                return pass.blobs.copy_owned(blob).await;
            }
            let is_complete = pass.left_out.borrow().is_none();
            if is_complete && !has_blob(self.to, blob).await.unwrap_or(false) {
                pass.left_out.replace(Some(blob.name().to_owned()));
            }
            Ok(())
        };
        for table in &pass.tables {
            table.copy_all_but_catalog(&fetch).await?;
            // Otherwise events that were purged, or that a restore takes back, would be in the log.
            for period in table.surplus_periods(&pass.names).await? {
                self.to.table(&period)?.delete().await?;
                note(format_args!(
                    "note: deleted the log's table {period}, which the source lacks"
                ));
            }
            let is_live = self.from.consistency.is_live();
            if is_live && catalog::is_feed(&table.to).await? {
                ChangeFeed::complete_copy(&table.scan.table, &table.to).await?;
            }
        }
        let scans: Vec<_> = pass.tables.iter().map(|table| &table.scan).collect();
        let change = Scan::first_change(&scans, self.from.consistency).await?;
        if change.is_some() || self.from.consistency != Consistency::Checked {
            return Ok(change);
        }
        if self.names().await? != pass.names {
            return Ok(Some(Change::Data("the list of tables".into())));
        }
        let changed = self.lists_blobs() && pass.blobs.unowned_changed().await?;
        Ok(changed.then(|| Change::Data("the list of blobs".into())))
    }

    /// Catalogs come last, since they declare their collections' patterns complete.
    async fn finish(&self, pass: &Pass, needs_repair: bool) -> Result<()> {
        if self.lists_blobs() && !needs_repair {
            pass.blobs.copy_orphans().await?;
        }
        for table in &pass.tables {
            table.copy_catalog(needs_repair).await?;
        }
        for table in pass.tables.iter().filter(|_| self.overwrite && self.with_blobs) {
            if table.met_blobs() {
                let known = self.to.blob_backend().check_address();
                known.map_err(|error| {
                    error.context("the destination's old blobs cannot be deleted")
                })?;
            }
            // On Azure, a collection without blobs must not need the right to list them.
            if self.lists_blobs() || self.to_is_local || table.met_blobs() {
                for kind in table.kinds() {
                    pass.blobs.delete_surplus(&table.to, kind).await?;
                }
            }
        }
        // What was erased in the source must not stay in the free space of a file.
        if pass.tables.iter().any(TableCopy::replaces) {
            self.to.table_backend().scrub().await?;
        }
        Ok(())
    }

    /// Adds a pass's work to that of the earlier ones, in the order of the tables' names.
    fn add_reports(&self, pass: &Pass, reports: &mut Vec<Report>) {
        let tables = pass.tables.iter().map(|table| &table.report);
        for new in tables.chain(self.with_blobs.then_some(&pass.blobs.report)) {
            let new = new.borrow();
            match reports.iter_mut().find(|report| report.name == new.name) {
                Some(report) => {
                    report.copied += new.copied;
                    report.deleted += new.deleted;
                }
                None => reports.push(new.clone()),
            }
        }
        reports.sort_by_key(|it| (it.name.is_none(), it.name.as_deref().map(str::to_lowercase)));
    }
}

/// No repair mends a copy with a part of a transaction or of a pattern, so the collections that it
/// has changed must not open. Gives the names of their tables.
async fn close_changed<'a>(pass: &'a Pass, reports: &[Report]) -> Result<Vec<&'a str>> {
    let changed = reports.iter().filter(|it| it.copied + it.deleted > 0);
    let changed: Vec<_> = changed.filter_map(|it| it.name.clone()).collect();
    let mut closed = Vec::new();
    for table in &pass.tables {
        if includes(&changed, table.to.name()) && !table.kinds().is_empty() {
            table.delete_catalog().await?;
            closed.push(table.to.name());
        }
    }
    Ok(closed)
}

/// Everything else is copied first, so that one lost blob does not keep a store from any backup.
fn check_blobs(pass: &Pass) -> Result<()> {
    if let Some(name) = pass.left_out.take() {
        let message = format!(
            "the rows were copied, but some cannot be read without blobs that the destination \
             lacks, such as {name:?}; run the copy again without --no-blobs"
        );
        return Err(Error::new(ErrorKind::InvalidInput, message));
    }
    let incomplete = pass.tables.iter().filter_map(|table| table.scan.incomplete());
    let Some((count, first)) = incomplete.reduce(|all, (more, _)| (all.0 + more, all.1)) else {
        return Ok(());
    };
    let message = format!(
        "the copy is incomplete: of the entities that point to blobs, {count} came without them. \
         The first is {first}. If the source keeps its blobs in another container, add \
         BlobContainer=NAME to its connection string and run the copy again"
    );
    Err(Error::new(ErrorKind::Corrupt, message))
}
