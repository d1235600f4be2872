//! Where a feed's rows lie.

use std::{ops::Range, time::Duration};

use futures::TryStreamExt;
use patterns_core::{
    Error, ErrorKind, KeyRange, Properties, Result, Row, Store, StoredRow, Table, Value,
    backend::{Operation, RowQuery},
    key,
    pattern::Retention,
};

/// The newest format of a feed's table that this library reads, and the one that it writes.
const FORMAT: i64 = 1;

/// What the PartitionKeys of all shards and consumers begin with.
pub(crate) const PARTITIONS: &str = "~~feed:";

// A shard's RowKeys. The first three are neighbours, so that one query polls them all.
pub(crate) const LOG: &str = "log:";
pub(crate) const NEXT: &str = "next";
pub(crate) const QUEUED: &str = "queued:";
pub(crate) const SEEN: &str = "seen:";

/// What a program declares.
#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub(crate) table: String,
    pub(crate) shards: u32,
    pub(crate) retention: Option<Duration>,
}

const DEFAULT_RETENTION: Duration = Duration::from_secs(24 * 3600);
const SETTINGS: &str = "~feed";

impl Settings {
    pub(crate) fn pattern_name(&self) -> String {
        self.table.to_ascii_lowercase()
    }

    /// Creates the table unless it exists, and refuses one of a newer format.
    pub(crate) async fn prepare(&self, store: &Store) -> Result<()> {
        let (table, row) = (store.table(&self.table)?, Row::new(SETTINGS, "settings"));
        match table.get(&row.partition, &row.key).await {
            Ok(Some(stored)) if number(&stored.properties, "format")? > FORMAT.unsigned_abs() => {
                let message =
                    format!("feed {:?} has a newer format; upgrade table-patterns", self.table);
                return Err(Error::new(ErrorKind::Incompatible, message));
            }
            Ok(Some(_)) => return Ok(()),
            Err(error) if !is_missing(&error) => return Err(error),
            _ => {}
        }
        let insert = [Operation::Insert(row.with("format", FORMAT))];
        // Creating a table takes a right that writing to one does not, so it is the last resort.
        let mut inserted = table.commit_repeatable(&insert).await;
        if inserted.as_ref().is_err_and(is_missing) {
            table.create().await?;
            inserted = table.commit_repeatable(&insert).await;
        }
        match inserted {
            Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(error),
            _ => Ok(()),
        }
    }
}

/// The partitions of one collection's feed.
#[derive(Clone, Debug)]
pub(crate) struct Layout {
    pub(crate) table: Table,
    pub(crate) retention: Duration,
    shards: u32,
    collection: Table,
    kind: &'static str,
    pattern: String,
    stem: String,
}

impl Layout {
    pub(crate) fn new(
        settings: &Settings,
        store: &Store,
        collection: &str,
        kind: &'static str,
    ) -> Result<Self> {
        let (shards, retention) =
            (settings.shards, settings.retention.unwrap_or(DEFAULT_RETENTION));
        let stem = format!("{PARTITIONS}{}:{kind}:{shards:02}:", collection.to_ascii_lowercase());
        Ok(Self {
            table: store.table(&settings.table)?,
            retention,
            shards,
            collection: store.table(collection)?,
            kind,
            pattern: settings.pattern_name(),
            stem,
        })
    }

    /// This program's retention, or the longest that any writer has declared.
    pub(crate) async fn longest_retention(&self) -> Result<Duration> {
        let recorded = Retention::of_pattern(&self.collection, self.kind, &self.pattern).await?;
        Ok(self.retention.max(recorded))
    }

    pub(crate) fn shards(&self) -> Range<usize> {
        0..self.shards as usize
    }

    /// The shard that has all changes of one partition of entities.
    pub(crate) fn shard_of(&self, partition: &str) -> usize {
        (key::stable_hash(partition.as_bytes()) % u64::from(self.shards)) as usize
    }

    pub(crate) fn shard(&self, shard: usize) -> String {
        format!("{}{shard:02}", self.stem)
    }

    /// The partition with the consumers' rows.
    pub(crate) fn names(&self) -> String {
        format!("{}names", self.stem)
    }

    pub(crate) fn in_shard(&self, shard: usize, keys: KeyRange) -> RowQuery {
        RowQuery::partition(self.shard(shard)).keys(keys)
    }

    /// The first rows of a query, as many as its page size. Fewer means that there are no more.
    pub(crate) async fn first_rows(&self, query: RowQuery) -> Result<Vec<StoredRow>> {
        let count = query.page_size;
        futures::StreamExt::take(self.table.rows(query), count).try_collect().await
    }
}

pub(crate) fn log_key(number: u64) -> String {
    format!("{LOG}{number:016x}")
}

/// The number of a row of the log, if this is the key of one.
pub(crate) fn log_number(key: &str) -> Option<u64> {
    u64::from_str_radix(key.strip_prefix(LOG)?, 16).ok()
}

/// Whether a batch did not apply because a row was not as it demanded.
pub(crate) fn is_refusal(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::Conflict | ErrorKind::AlreadyExists | ErrorKind::NotFound)
}

pub(crate) fn is_missing(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::TableNotFound | ErrorKind::TableBeingDeleted)
}

pub(crate) fn damaged(property: &str) -> Error {
    Error::new(ErrorKind::Corrupt, format!("property {property:?} of a feed's row is damaged"))
}

pub(crate) fn text<'a>(properties: &'a Properties, name: &str) -> Result<&'a str> {
    properties.get(name).and_then(Value::as_str).ok_or_else(|| damaged(name))
}

pub(crate) fn number(properties: &Properties, name: &str) -> Result<u64> {
    let number = properties.get(name).and_then(Value::as_i64);
    number.and_then(|it| u64::try_from(it).ok()).ok_or_else(|| damaged(name))
}
