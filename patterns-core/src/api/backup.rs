//! What a tool that copies a collection's raw rows must know about them.
//!
//! Rows that are read beside a writer are from different moments. Such a copy can be mended if it
//! has each entity [whole](is_whole), with [its blobs](blobs_of), and if its catalog was read before
//! the other rows, did not change meanwhile, and is [marked](set_needs_repair). No repair completes a
//! transaction, so those need a [check](transaction_trace) of their own.

pub use crate::engine::format::RepairMark;
use crate::{
    backend::ByteStream,
    client::{Position, Store, Table},
    engine::{
        blobs::{self, BlobRef},
        catalog::{self, Term},
        format::{
            self, Decision, EntityKey, Header, Intent, NEEDS_REPAIR, RESERVED, header::head_of,
        },
        read::decision_of,
    },
    model::{Result, Row, StoredRow, limits},
};

/// The partition in which a table has a row for each of its collections, with the kind as its key.
pub const CATALOG_PARTITION: &str = limits::CATALOG_PARTITION;

/// The partition with a table's schedule of upkeep. It changes every minute, and a copy needs only the
/// keys of its [retentions](is_retention).
pub const SCHEDULE_PARTITION: &str = catalog::SCHEDULE_PARTITION;

/// What a query must select for [`transaction_trace`].
pub const TRACE_PROPERTIES: [&str; 3] = format::TRACES;

/// Whether a row records a retention. Without it, upkeep would delete what some program still keeps.
pub fn is_retention(row: &Row) -> bool {
    Term::is_row(row)
}

/// Marks a catalog row as that of a collection whose rows may not agree with each other, or unmarks it.
///
/// Opening a marked collection for writing repairs it. Its patterns answer no query until a repair
/// has left no problem.
pub fn set_needs_repair(catalog: &mut Row, mark: Option<RepairMark>) {
    catalog.properties.remove(NEEDS_REPAIR);
    if let Some(mark) = mark {
        catalog.properties.insert(NEEDS_REPAIR.to_owned(), mark.to_value());
    }
}

/// What transactions have left on a collection's row. If a second reading finds the same traces on
/// the same rows, then the first has all of each transaction or none, whatever else was written.
pub fn transaction_trace(row: &Row) -> Option<Vec<u8>> {
    format::trace_on(row)
}

/// The kind and id of the entity that a row is the head or a part of.
fn entity_of(row: &Row) -> Option<(&str, &str)> {
    let is_ours = [&row.partition, &row.key].iter().any(|key| key.starts_with(RESERVED));
    head_key(row).split_once(':').filter(|_| !is_ours)
}

/// The RowKey of the head that a row is a part of, or else its own.
pub fn head_key(row: &Row) -> &str {
    head_of(row).unwrap_or(&row.key)
}

/// Whether rows with one [`head_key`], in key order, are all that one commit left of an entity.
pub fn is_whole(rows: &[StoredRow]) -> bool {
    let Some((head, parts)) = rows.split_first().filter(|it| entity_of(it.0).is_some()) else {
        return true;
    };
    head_of(head).is_none()
        && Header::read(&head.properties).is_ok_and(|header| {
            header.parts == parts.len() && parts.iter().all(|it| header.stamped(&it.properties))
        })
}

/// The blobs that a row of a collection in `table` points to.
pub fn blobs_of(table: &str, row: &Row) -> Result<Vec<BlobRef>> {
    let Some((kind, id)) = entity_of(row) else { return Ok(Vec::new()) };
    let pointer = |blob| {
        let key = EntityKey { partition: row.partition.clone(), id: id.to_owned() };
        blobs::pointer_in(&blob_folder(table, kind), &key, blob)
    };
    Header::read(&row.properties)?.needed_blobs().map(pointer).collect()
}

/// Whether a row needs one of [its blobs](blobs_of) only if a transaction commits that has not so
/// far. One that has failed deletes its blobs, even if it could not undo its rows. The answer holds
/// if the row is unchanged afterwards.
pub async fn is_undecided(table: &Table, row: &Row, blob: &BlobRef) -> Result<bool> {
    let (Header { intent, blobs, .. }, Some((kind, _))) =
        (Header::read(&row.properties)?, entity_of(row))
    else {
        return Ok(false);
    };
    let id = blobs::parse_name(&blob_folder(table.name(), kind), blob.name()).map(|(_, id)| id);
    match intent.filter(|_| blobs.iter().all(|owned| Some(owned.id) != id)) {
        Some(intent) => Ok(decision_of(table, &intent.record).await? != Some(Decision::Committed)),
        None => Ok(false),
    }
}

/// The other table that decides the unfinished transaction to which a row belongs. A copy without
/// that table would undo this share of it, although others may have applied.
pub fn deciding_table(row: &Row) -> Option<String> {
    Intent::on(row).ok()??.record.other_table()
}

/// Streams a blob. One that is missing, or is not what its pointer says, gives
/// [`Corrupt`](crate::ErrorKind::Corrupt) before the stream ends.
pub async fn read_blob(store: &Store, blob: &BlobRef) -> Result<ByteStream> {
    blob.read(store, 0..u64::MAX).await
}

/// What the names of a collection's blobs begin with.
pub fn blob_folder(table: &str, kind: &str) -> String {
    blobs::blob_folder(table, kind)
}

/// The keys of the only row that can point to the blob `name`, if that is a blob of this collection.
pub fn owner_of_blob(table: &str, kind: &str, name: &str) -> Option<Position> {
    let (owner, _) = blobs::parse_name(&blob_folder(table, kind), name)?;
    Some(Position { partition: owner.partition, key: format!("{kind}:{}", owner.id) })
}
