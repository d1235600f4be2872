//! `import`

use std::{path::PathBuf, time::Duration};

use patterns_files::{Failure, Globals, Parsed, Spelling, Tally, note};
use table_patterns::{
    ErrorKind, Row, Store, Table,
    backend::{IfMatch, Operation},
    backup::{RepairMark, set_needs_repair},
    limits,
};
use tokio::time::sleep;

use crate::{
    backup::{self, Seal},
    catalog,
    format::{self, Change, names::Renames},
    merge::Merger,
};

/// Catalog rows wait in memory until the end. A real catalog is a few small rows.
const CATALOG_BYTES: usize = 4 << 20;
/// How often a running import says that it is too early for a repair.
const RENEWAL: Duration = Duration::from_secs(60);

/// Store a file's rows in a table, creating it if need be
///
/// A stored row takes the file's columns and keeps its others, so an import can be run again. A bad
/// line is reported and the others are stored. A doubt about the whole file stores nothing.
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  table-patterns import staff staff.csv
  table-patterns import staff staff.jsonl --replace
  table-patterns import staff staff.csv --encoding windows-1252 --rename 'First Name=FirstName'
  table-patterns import orders orders.csv --date-order dmy --decimal-mark comma")]
pub(crate) struct Import {
    /// The table to write
    table: String,
    /// JSON, JSON Lines, or CSV with the columns PartitionKey and RowKey; - is standard input. In
    /// CSV a value is text unless a NAME@type column gives its type
    file: PathBuf,
    /// Replace stored rows whole, so that they lose the properties that the file lacks
    #[arg(long)]
    replace: bool,
    /// Write into a collection, a log, a feed or a series, which the rows must then suit. A collection
    /// repairs its indexes and stats when it is next opened
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    renames: Renames,
    #[command(flatten)]
    spelling: Spelling,
}

impl Import {
    pub(crate) async fn run(self, location: &str, globals: &Globals) -> Result<(), Failure> {
        // Opening a local store creates it, so what can be refused without it is refused first.
        limits::check_table_name(&self.table)?;
        let input = format::read(&self.file, self.spelling, &self.renames)?;
        let table = table_patterns::open(location).await?.table(&self.table)?;
        let has_blobs = input.first_with_blobs.filter(|_| input.is_backup);
        if let Some(row) = &has_blobs {
            backup::check_blobs(&table, row).await?;
        }
        let is_new = self.prepare(&table).await?;
        if input.has_own_timestamps {
            note(
                "warning: the column Timestamp is left out, since the store sets that property \
                 itself; to keep it, pass --rename Timestamp=NAME",
            );
        }
        // The library's own rows are only right when they are whole.
        let keeps_others = !(self.replace || is_new || input.is_backup);
        let (tally, mut rows) = (Tally::default(), input.rows.peekable());
        if rows.peek().is_none() {
            note(format_args!("warning: {} holds no rows", self.file.display()));
        }
        let is_collection = self.force && mark_for_repair(&table, RepairMark::importing).await?;
        let loading = Loading {
            table: &table,
            merger: Merger::new(&table, keeps_others),
            checks_blobs: has_blobs.is_some(),
            seal: input.is_backup.then(Seal::default),
            is_in_doubt: is_collection,
        };
        let loaded = tokio::select! {
            biased;
            loaded = loading.run(rows, &tally) => loaded,
            Err(error) = keep_marked(&table), if is_collection => Err(error),
        };
        // Rows may have been stored even if the import has failed.
        let marked = match loaded.as_ref().map_or(is_collection, |&is_in_doubt| is_in_doubt) {
            true => mark_for_repair(&table, RepairMark::imported).await,
            false => Ok(false),
        };
        let stopped = "the import stopped part of the way, and can be run again";
        if loaded.and(marked).map_err(|error| error.context(stopped))? {
            note(
                "note: the collection's indexes and stats may not agree with these rows, and answer \
                 NotReady until a program runs `repair`; it repairs itself when it is next opened \
                 for writing",
            );
        }
        tally.finish(globals)
    }

    /// Refuses a table that the library keeps, and tells whether the table had to be created. It is
    /// read first, since a table's own SAS may neither create nor list tables.
    async fn prepare(&self, table: &Table) -> Result<bool, Failure> {
        let name = table.name();
        match catalog::purpose(table).await {
            Ok(None) => {}
            Ok(Some(purpose)) if self.force => note(format_args!(
                "warning: {name} is {purpose}, and nothing checks that these rows suit it"
            )),
            Ok(Some(purpose)) => {
                return Err(Failure::new(format_args!(
                    "{name} is {purpose}, which would not show raw rows, or would be out of step \
                     with them; write through the application, or pass --force"
                )));
            }
            Err(error)
                if matches!(error.kind(), ErrorKind::TableNotFound | ErrorKind::NotFound) =>
            {
                return Ok(table.create().await?);
            }
            Err(error) => return Err(error.into()),
        }
        Ok(false)
    }
}

/// Has the table's collections answer through no pattern until they are repaired, and says whether
/// there are any.
async fn mark_for_repair(
    table: &Table,
    new: fn(&Store) -> RepairMark,
) -> table_patterns::Result<bool> {
    let mark = |catalog: Row| {
        let mut mark = Row::new(catalog.partition, catalog.key);
        set_needs_repair(&mut mark, Some(new(table.store())));
        Operation::Merge(mark, IfMatch::Any)
    };
    let marks = catalog::read(table).await?.into_iter().map(mark).collect();
    Ok(table.commit_what_applies(marks).await? > 0)
}

/// Keeps any repair from taking the mark off while rows are still coming.
async fn keep_marked(table: &Table) -> table_patterns::Result<()> {
    loop {
        sleep(RENEWAL).await;
        mark_for_repair(table, RepairMark::importing).await?;
    }
}

struct Loading<'a> {
    table: &'a Table,
    merger: Merger,
    /// A row is stored only if the store has the blobs that it points to.
    checks_blobs: bool,
    /// For an export of the library's own rows.
    seal: Option<Seal>,
    /// A collection's indexes and stats may not agree with its entities.
    is_in_doubt: bool,
}

impl Loading<'_> {
    /// Says whether the rows are in doubt.
    async fn run(
        mut self,
        rows: impl Iterator<Item = Parsed<Change>>,
        tally: &Tally,
    ) -> table_patterns::Result<bool> {
        let (mut catalog, mut catalog_bytes) = (Vec::new(), 0);
        for line in rows {
            self.is_in_doubt |= line.is_err() && self.seal.is_some();
            let Some((place, change)) = tally.accept(line) else { continue };
            if let Some(seal) =
                self.seal.as_mut().filter(|_| change.row.partition != catalog::PARTITION)
            {
                seal.add(&change.row);
            }
            if !catalog::describes_table(&change.row.partition) {
                if self.checks_blobs {
                    backup::check_blobs(self.table, &change.row).await?;
                }
                self.merger.put(change).await?;
                tally.add(1);
            } else if catalog_bytes < CATALOG_BYTES {
                catalog_bytes += limits::row_size(&change.row);
                catalog.push(change);
                tally.add(1);
            } else {
                let cause =
                    format!("the partition {} is over its limit of 4 MiB", change.row.partition);
                tally.accept::<()>(Err(place.error(cause)));
            }
        }
        // Until its catalog is there the table is no collection, so a killed run needs no --force.
        self.merger.flush().await?;
        self.store_catalog(catalog).await
    }

    async fn store_catalog(mut self, catalog: Vec<Change>) -> table_patterns::Result<bool> {
        for mut change in catalog {
            if let Some(seal) =
                self.seal.as_ref().filter(|_| change.row.partition == catalog::PARTITION)
            {
                self.is_in_doubt |= !seal.take_off(&mut change.row);
                if self.is_in_doubt {
                    let mark = RepairMark::imported(self.table.store());
                    set_needs_repair(&mut change.row, Some(mark));
                }
            }
            self.merger.put(change).await?;
        }
        self.merger.flush().await?;
        Ok(self.is_in_doubt)
    }
}
