//! What `copy`, `export` and `import` share, so that a backup restores to a store that is right.

mod restore;
mod scan;
mod seal;

use patterns_files::note;
use table_patterns::{
    Error, ErrorKind, Result, Store,
    sqlite::{self, SqliteBackend},
};

pub(crate) use restore::{check_blobs, has_blob, points_to_blobs};
pub(crate) use scan::{Scan, copied_rows};
pub(crate) use seal::Seal;

/// How often a source that changed while it was read is read again.
pub(crate) const ATTEMPTS: usize = 3;

/// How to treat a source that is being written to.
#[derive(Debug, clap::Args)]
pub(crate) struct Writers {
    /// Accept an Azure store that is being written to. Each entity is then whole, but from a moment
    /// of its own, and a restored collection repairs its indexes and stats when it is first opened
    #[arg(long)]
    live: bool,
    /// With --live, also accept a store that is never without transactions for as long as it takes to
    /// read it twice. The backup may then hold only a part of one, and nothing can tell which
    #[arg(long, requires = "live")]
    partial_transactions: bool,
}

/// What makes the rows that are read fit together.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Consistency {
    /// The store shows one moment.
    Snapshot,
    /// A second reading must show that no row has changed.
    Checked,
    /// Rows may change, and collections are marked for repair. A second reading must show that no
    /// transaction has been at work.
    Live,
    /// The same without a second reading, so a transaction may be there in part.
    Partial,
}

impl Consistency {
    pub(crate) fn is_live(self) -> bool {
        matches!(self, Self::Live | Self::Partial)
    }
}

/// The store that is backed up.
pub(crate) struct Source {
    pub(crate) store: Store,
    pub(crate) consistency: Consistency,
}

impl Source {
    pub(crate) async fn open(location: &str, writers: &Writers) -> Result<Self> {
        let (store, consistency) = match sqlite::file_of(location)? {
            Some(path) => (Store::new(SqliteBackend::snapshot(path).await?), Consistency::Snapshot),
            None if writers.partial_transactions => {
                (table_patterns::open(location).await?, Consistency::Partial)
            }
            None if writers.live => (table_patterns::open(location).await?, Consistency::Live),
            None => (table_patterns::open(location).await?, Consistency::Checked),
        };
        Ok(Self { store, consistency })
    }

    /// Says what restoring will involve, once the backup is complete.
    pub(crate) fn note_repair(&self) {
        if self.consistency.is_live() {
            note("note: a restored collection repairs itself when it is first opened for writing");
        }
    }
}

/// What has changed in the source since it was read.
pub(crate) enum Change {
    /// Rows or blobs, with the place in words. A repair mends a copy of that.
    Data(String),
    /// The patterns of a collection in this table. No repair mends a copy of that.
    Catalog(String),
    /// The entities of a transaction in this table. No repair mends a copy of that either.
    Transaction(String),
}

impl Change {
    /// The error with which a command gives up.
    pub(crate) fn into_error(self) -> Error {
        let message = match self {
            Self::Data(place) => format!(
                "{place} kept changing while it was read, so what was read is from different \
                 moments; stop the programs that write to it, or accept that with --live"
            ),
            Self::Transaction(table) => format!(
                "transactions kept changing table {table} while it was read, so what was read may \
                 hold only a part of one; pause them, or accept that with --live \
                 --partial-transactions"
            ),
            Self::Catalog(table) => format!(
                "the catalog of table {table} kept changing while it was read; run this again when \
                 no pattern is being added or dropped"
            ),
        };
        Error::new(ErrorKind::Conflict, message)
    }
}
