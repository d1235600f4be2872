//! `export`

use std::{
    fs::{self, File},
    io::{self, BufReader, BufWriter, Read, Seek, Write},
    path::{Path, PathBuf},
};

use futures::TryStreamExt;
use patterns_files::{Failure, Globals, Progress, note};
use table_patterns::{
    Error, ErrorKind, StoredRow,
    backup::{RepairMark, set_needs_repair},
    pattern::BlobRef,
};

use crate::{
    backup::{ATTEMPTS, Consistency, Scan, Seal, Source, Writers},
    catalog,
    format::{Format, csv_out::CsvDraft, json::JsonRow},
};

/// Write a table to a file, with every value and type
///
/// A SQLite store is read from one snapshot. An Azure table must be quiet for as long as it takes to
/// read it twice, unless --live is given. A table whose rows point to blobs needs `copy`.
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  table-patterns export staff --out staff.csv
  table-patterns export staff --out staff.jsonl")]
pub(crate) struct Export {
    /// The table to read
    table: String,
    /// JSON Lines if it ends in .jsonl, .ndjson or .json; otherwise Storage Explorer's typed CSV.
    /// It is replaced only once the export is complete
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    #[command(flatten)]
    writers: Writers,
}

#[derive(serde::Serialize)]
struct Report {
    exported: u64,
}

/// The rows that were read. They wait in a file without a name, so a kill leaves nothing behind.
struct Spool {
    file: BufWriter<File>,
    csv: Option<CsvDraft>,
    rows: u64,
}

impl Spool {
    fn add(&mut self, row: &StoredRow) -> io::Result<()> {
        self.rows += 1;
        match &mut self.csv {
            Some(csv) => csv.add(row, &mut self.file),
            None => JsonRow { row, annotated: true }.write_line(&mut self.file),
        }
    }
}

impl Export {
    pub(crate) async fn run(self, location: &str, globals: &Globals) -> Result<(), Failure> {
        // This reads the file, which would drop the store's locks if it were the store's own.
        let target = Target::new(&self.out).map_err(|error| self.cannot_write(error))?;
        let source = Source::open(location, &self.writers).await?;
        let table = source.store.table(&self.table)?;
        if source.consistency.is_live() && catalog::is_feed(&table).await? {
            return Err(Failure::new(format_args!(
                "{0} is a change feed, and reading it once beside its consumers could miss changes; \
                 keep it with `copy --live --table {0}`",
                self.table
            )));
        }
        let mut attempt = 1;
        let (scan, Spool { mut file, csv, rows }) = loop {
            let scan = Scan::start(table.clone()).await?;
            let spool = self.read(&scan, source.consistency, &target.folder).await?;
            match Scan::first_change(&[&scan], source.consistency).await? {
                None => break (scan, spool),
                Some(_) if attempt < ATTEMPTS => attempt += 1,
                Some(change) => return Err(change.into_error().into()),
            }
        };
        let periods = catalog::period_tables(&table).await?;
        if !periods.is_empty() {
            return Err(Failure::new(format_args!(
                "audit log {} has its events in a table for each period; export those one by one, \
                 or keep the log with `copy --table`: {:.500}",
                self.table,
                periods.join(", ")
            )));
        }

        let fill = |out: &mut BufWriter<&File>| {
            file.rewind()?;
            let mut spool = BufReader::new(file.get_ref());
            match csv {
                Some(csv) => csv.finish(&mut spool, out),
                None => io::copy(&mut spool, out).map(drop),
            }
        };
        target.replace(fill).map_err(|error| self.cannot_write(error))?;
        for (what, other) in catalog::records(&scan.catalog) {
            if !other.eq_ignore_ascii_case(&self.table) {
                note(format_args!(
                    "warning: the {what} is in table {other}; export that too, or use `copy`"
                ));
            }
        }
        source.note_repair();
        globals.print([Report { exported: rows }])
    }

    async fn read(
        &self,
        scan: &Scan,
        consistency: Consistency,
        folder: &Path,
    ) -> Result<Spool, Failure> {
        let cannot = |error| self.cannot_write(error);
        let file = BufWriter::new(tempfile::tempfile_in(folder).map_err(cannot)?);
        let csv = match Format::of(&self.out) {
            Format::Csv { delimiter } => Some(CsvDraft::new(delimiter)),
            Format::JsonLines => None,
        };
        let mut spool = Spool { file, csv, rows: 0 };
        let refuse = async |_: &BlobRef| {
            let table = &self.table;
            let message = format!(
                "table {table} keeps large values or attachments in blobs, which a file of rows \
                 cannot hold; back it up with `copy --table {table} --to sqlite://FILE`"
            );
            Err(Error::new(ErrorKind::InvalidInput, message))
        };
        let progress = Progress::new(scan.table.name(), "rows", None);
        let (mut rows, mut seal, mut catalogs) = (scan.rows(&refuse), Seal::default(), Vec::new());
        while let Some(row) = rows.try_next().await? {
            progress.advance(1);
            if row.partition == catalog::PARTITION {
                catalogs.push(row);
                continue;
            }
            if !scan.catalog.is_empty() {
                seal.add(&row);
            }
            spool.add(&row).map_err(cannot)?;
        }
        for mut row in catalogs {
            if consistency.is_live() {
                set_needs_repair(&mut row.row, Some(RepairMark::copied(scan.table.store())));
            }
            seal.put_on(&mut row.row);
            spool.add(&row).map_err(cannot)?;
        }
        scan.incomplete().map_or(Ok(spool), |(_, error)| Err(error.into()))
    }

    fn cannot_write(&self, error: io::Error) -> Failure {
        Failure::new(format_args!("cannot write {}: {error}", self.out.display()))
    }
}

/// A file that is replaced whole or not at all.
struct Target {
    path: PathBuf,
    folder: PathBuf,
    permissions: Option<fs::Permissions>,
}

impl Target {
    fn new(path: &Path) -> io::Result<Self> {
        // A link is followed, not replaced.
        let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
        let existing = fs::metadata(&path).ok();
        if let Some(existing) = &existing {
            if !existing.is_file() {
                return Err(io::Error::other("it is not a regular file"));
            }
            let mut start = [0; 16];
            let read = File::open(&path).and_then(|mut file| file.read_exact(&mut start));
            if read.is_ok() && start == *b"SQLite format 3\0" {
                return Err(io::Error::other("it is a SQLite database; choose another name"));
            }
        }
        let folder = path.parent().unwrap_or(&path).to_owned();
        Ok(Self { path, folder, permissions: existing.map(|existing| existing.permissions()) })
    }

    fn replace(self, fill: impl FnOnce(&mut BufWriter<&File>) -> io::Result<()>) -> io::Result<()> {
        // Only its owner may read this, unless the file that it replaces allowed more.
        let draft = tempfile::Builder::new().prefix(".export-").tempfile_in(&self.folder)?;
        if let Some(permissions) = self.permissions {
            draft.as_file().set_permissions(permissions)?;
        }
        let mut out = BufWriter::new(draft.as_file());
        fill(&mut out)?;
        out.flush()?;
        drop(out);
        draft.as_file().sync_all()?;
        draft.persist(&self.path)?;
        Ok(())
    }
}
