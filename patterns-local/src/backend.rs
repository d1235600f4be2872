//! The handle, and its connections.

use std::{
    fmt,
    path::{Path, PathBuf},
    sync::Arc,
};

use parking_lot::Mutex;
use patterns_core::{Error, ErrorKind, Result};

use crate::{
    SqliteOptions,
    failure::Outcome,
    file,
    reader::{Reader, View},
    schema,
    scrub::Scrubber,
    snapshot::Snapshot,
    writer::{Write, Writer},
};

/// Opening a file of up to this size checks all its pages, which takes some milliseconds.
const CHECKED_BYTES: u64 = 32 << 20;

/// Tables and blobs in one SQLite file, which several processes may share.
///
/// A write that returns `Ok` is on disk. Concurrent writes share a transaction, yet each succeeds
/// or fails alone. A write whose future is dropped applies whole or not at all.
///
/// Clones share their connections. Dropping the last one, and the last blob stream, waits for the
/// file to close; if no other process has it open, the file then stands alone and can be copied.
///
/// Reads run on the calling task's thread. To keep them short, a page of a query ends after 4,000
/// rows looked at or 16 MiB read, so it can be empty and still go on. Bulk and concurrent writes
/// share larger commits than Azure's 100 rows, though `measure` still counts a request for each
/// 100. Each thread that reads by key at the same time keeps up to 64 MiB of rows until the file
/// changes.
///
/// Deleted data leaves the `-wal` file when the store closes or has had no write for a second,
/// unless a snapshot is still reading it. What an interrupted upload stored is freed after an hour.
///
/// # Errors
///
/// | Cause | Kind | The write |
/// |---|---|---|
/// | A full disk | `Storage` | Did not apply; reads go on |
/// | Another process kept the write lock for too long | `Unavailable` | Did not apply |
/// | The disk failed while syncing a commit | `OutcomeUnknown` | Applied whole or not at all |
/// | A damaged page, row or blob | `Corrupt` | Did not apply; restore a backup |
///
/// Checksums are checked on every read. A damaged value spoils only its row, and a damaged key the
/// rows that share its page. SQLite's own record of what each page holds can only be checked by
/// reading the whole file, which is done on opening one of up to 32 MiB and for every snapshot.
#[derive(Clone)]
pub struct SqliteBackend(Arc<Shared>);

struct Shared {
    path: PathBuf,
    connections: Connections,
    /// What checking the file's pages found when it was opened.
    pages: Outcome<()>,
}

enum Connections {
    Live {
        /// The idle ones, no more than threads have read at once. They close before the writer.
        #[expect(clippy::vec_box, reason = "each read moves one out and in")]
        readers: Mutex<Vec<Box<Reader>>>,
        writer: Writer,
        scrubber: Arc<Scrubber>,
    },
    Snapshot(Box<Snapshot>),
}

impl SqliteBackend {
    /// Opens the store at `path`, creating it if the file is missing or empty. Only its owner may
    /// read a new file. A file of an earlier format is migrated by the first write.
    ///
    /// A file is refused, and left as it is, with [`InvalidInput`](ErrorKind::InvalidInput) if it
    /// is not a store, [`Incompatible`](ErrorKind::Incompatible) if its format is newer, and
    /// [`Storage`](ErrorKind::Storage) if it is read-only or its folder is missing.
    pub async fn open(path: impl AsRef<Path>) -> Result<Self> {
        SqliteOptions::new().open(path).await
    }

    /// Opens an existing store for reading, as it is at this moment. Later writes do not show in
    /// it, and do not wait for it. The file may be read-only, and is checked whole. A write
    /// fails with [`PermissionDenied`](ErrorKind::PermissionDenied).
    ///
    /// Drop it when it is done with: until then the file's write-ahead log cannot be emptied.
    pub async fn snapshot(path: impl AsRef<Path>) -> Result<Self> {
        Self::start(path.as_ref(), |path| {
            let (snapshot, path) = Snapshot::take(path)?;
            let connections = Connections::Snapshot(Box::new(snapshot));
            Ok(Self(Arc::new(Shared { path, connections, pages: Ok(()) })))
        })
        .await
    }

    /// The absolute path of the file.
    pub fn path(&self) -> &Path {
        &self.0.path
    }

    /// Runs `open`, which may block, on another thread.
    pub(crate) async fn start(
        path: &Path,
        open: impl FnOnce(&Path) -> Outcome<Self> + Send + 'static,
    ) -> Result<Self> {
        let path = path.to_owned();
        let start = move || {
            open(&path)
                .map_err(|it| it.0.context(format_args!("cannot open SQLite store {path:?}")))
        };
        tokio::task::spawn_blocking(start)
            .await
            .map_err(|error| Error::new(ErrorKind::Storage, error.to_string()))?
    }

    pub(crate) fn live(path: &Path, options: &SqliteOptions) -> Outcome<Self> {
        let (db, path) = file::open(path, options)?;
        let writer = Writer::start(db, &path, options.lock_timeout)?;
        // Once this has read, no closing process can take the whole file's lock any more.
        let reader = file::while_locked(options.lock_timeout, || {
            let reader = file::reader(&path)?;
            schema::is_current(&reader).map(|_| reader)
        })?;
        let is_small = path.metadata()?.len() <= CHECKED_BYTES;
        let check = || if is_small { schema::check_pages(&reader) } else { Ok(()) };
        let pages = match file::while_locked(options.lock_timeout, check) {
            Err(failure) if failure.0.kind() != ErrorKind::Corrupt => return Err(failure),
            pages => pages,
        };
        let readers = Mutex::new(vec![Reader::new(reader)]);
        let scrubber = Scrubber::new(options.lock_timeout);
        let connections = Connections::Live { readers, writer, scrubber };
        Ok(Self(Arc::new(Shared { path, connections, pages })))
    }

    /// Fails if entries may have been lost. An entry that is found can still be trusted, since it
    /// has its checksum, but not a listing or an absence.
    pub(crate) fn check_complete(&self) -> Result<()> {
        self.0.pages.clone().map_err(|failure| failure.in_file(self.path()))
    }

    /// Runs a short read on this thread, since handing it to another would take longer than it.
    pub(crate) async fn read<T>(&self, work: impl FnOnce(View<'_>) -> Outcome<T>) -> Result<T> {
        tokio::task::coop::consume_budget().await;
        let outcome = match &self.0.connections {
            Connections::Snapshot(snapshot) => snapshot.read(work),
            Connections::Live { readers, .. } => {
                let (idle, new) = (readers.lock().pop(), || file::reader(self.path()));
                idle.map_or_else(|| new().map(Reader::new), Ok).and_then(|mut reader| {
                    let outcome = reader.read(work);
                    if !reader.is_in_transaction() {
                        readers.lock().push(reader);
                    }
                    outcome
                })
            }
        };
        outcome.or_else(|failure| {
            if matches!(failure.0.kind(), ErrorKind::NotFound | ErrorKind::TableNotFound) {
                self.check_complete()?;
            }
            Err(failure.in_file(self.path()))
        })
    }

    pub(crate) async fn scrub_file(&self) -> Result<()> {
        let Connections::Live { scrubber, .. } = &self.0.connections else { return Ok(()) };
        // Writing a damaged file anew would hide that it has lost entries.
        self.check_complete()?;
        self.write_and_reclaim(0, |_| Ok(())).await?;
        scrubber.scrub(self.path()).await
    }

    /// See [`Writer::write`].
    pub(crate) async fn write<T: Send + 'static>(
        &self,
        bytes: usize,
        work: impl Fn(&Write<'_>) -> Outcome<T> + Send + 'static,
    ) -> Result<T> {
        let Connections::Live { writer, .. } = &self.0.connections else {
            let message = format!("a snapshot of SQLite store {:?} cannot be changed", self.path());
            return Err(Error::new(ErrorKind::PermissionDenied, message));
        };
        self.check_complete()?;
        writer.write(bytes, work).await.map_err(|failure| failure.in_file(self.path()))
    }
}

impl fmt::Debug for SqliteBackend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("SqliteBackend").field(&self.path()).finish()
    }
}
