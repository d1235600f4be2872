//! Finding what dead coordinators have left.
//!
//! A share is stored among the outbox rows, ahead of the others, so whoever looks for unfinished work
//! meets it at no cost. Each further kind that will post messages has a row there that points to it.

use chrono::{DateTime, Utc};
use futures::TryStreamExt;

use super::{
    conclude::conclude_at,
    settle::{Undecided, settle},
};
use crate::{
    client::{Table, concurrently},
    engine::{
        catalog::CollectionState,
        format::{Catalog, Decision, Intent, Place, entity_partitions, read_record, record_prefix},
        outbox::outbox_prefix,
        read::decision_of,
    },
    model::{
        Address, Error, ErrorKind, KeyRange, Result, Row, RowQuery, StoredRow,
        limits::CATALOG_PARTITION,
    },
};

/// Sorts before the commit ids that other outbox rows are named by.
const MARK: &str = "!";

/// The RowKey of a share that will write the outbox rows of `commit`.
pub(crate) fn share_key(kind: &str, commit: u64, transaction: u64) -> String {
    format!("{}{MARK}{commit:016x}-{transaction:016x}", outbox_prefix(kind))
}

/// Whether one of a kind's own rows is, or points to, a prepared share.
pub(crate) fn is_share_row(kind: &str, row: &Row) -> bool {
    row.key.strip_prefix(&outbox_prefix(kind)).is_some_and(|name| name.starts_with(MARK))
}

/// Whether a share's row stands for messages that are committed.
pub(crate) async fn has_committed(table: &Table, row: &Row) -> Result<bool> {
    let Some(intent) = Intent::on(row)? else { return Ok(false) };
    Ok(decision_of(table, &intent.record).await? == Some(Decision::Committed))
}

/// Concludes the shares among some outbox rows, and puts the rows that this writes in their place.
/// Gives the rows of the shares that could not be concluded.
pub(crate) async fn settle_shares(
    collection: &CollectionState,
    rows: &mut Vec<StoredRow>,
    undecided: Undecided,
) -> Vec<(StoredRow, Error)> {
    let shares: Vec<_> = rows.extract_if(.., |row| is_share_row(collection.kind, row)).collect();
    let settles: Vec<_> =
        shares.iter().map(|row| outbox_after_settling(collection, row, undecided)).collect();
    let (settled, mut failed) = (concurrently(settles).await, Vec::new());
    for (share, written) in shares.into_iter().zip(settled) {
        match written {
            Ok(mut written) => {
                written.retain(|new| rows.iter().all(|row| Address::of(row) != Address::of(new)));
                rows.append(&mut written);
            }
            Err(error) => failed.push((share, error)),
        }
    }
    failed
}

async fn outbox_after_settling(
    collection: &CollectionState,
    row: &Row,
    undecided: Undecided,
) -> Result<Vec<StoredRow>> {
    let (table, Some(intent)) = (&collection.table, Intent::on(row)?) else {
        return Ok(Vec::new());
    };
    settle(table, &row.partition, &intent, undecided).await?;
    let named = row.key.replacen(MARK, "", 1);
    let commit = named.rsplit_once('-').map_or(&*named, |(commit, _)| commit);
    table
        .rows(RowQuery::partition(&row.partition).keys(KeyRange::prefix(commit)))
        .try_collect()
        .await
}

/// Takes what transactions have left out of a kind's own rows, whose properties need not be read,
/// and clears away what is from before `cutoff`. Counts the records that it deletes.
pub(crate) async fn sweep_transactions(
    collection: &CollectionState,
    rows: &mut Vec<StoredRow>,
    cutoff: DateTime<Utc>,
) -> Result<usize> {
    let (table, records, mut removed) = (&collection.table, record_prefix(collection.kind), 0);
    let is_left =
        |row: &mut StoredRow| row.key.starts_with(&records) || is_share_row(collection.kind, row);
    for row in rows.extract_if(.., is_left).filter(|row| row.timestamp < cutoff).collect::<Vec<_>>()
    {
        let Some(row) = table.get(&row.partition, &row.key).await? else { continue };
        if row.key.starts_with(&records) {
            removed += sweep_record(table, row).await?;
        } else if let Some(intent) = Intent::on(&row)? {
            settle(table, &row.partition, &intent, Undecided::Abort).await?;
        }
    }
    Ok(removed)
}

/// The record of a commit goes only once its shares are known to be finished.
async fn sweep_record(table: &Table, record: StoredRow) -> Result<usize> {
    conclude_listed(table, read_record(&record)?).await?;
    table.delete_unchanged(&[record]).await
}

/// Records that a collection takes part in transactions with other tables, before its first.
pub(crate) async fn note_other_tables(collection: &CollectionState) -> Result<()> {
    if collection.is_read_only || collection.catalog().await?.stored.spans_tables() {
        return Ok(());
    }
    match collection.edit_catalog(|it| collection.required(it)?.spanning_tables()).await {
        // Whatever became of this write, the transaction has not applied.
        Err(error) if error.may_pass() => Err(error.with_kind(ErrorKind::Unavailable)),
        noted => noted.map(drop),
    }
}

/// Finishes the shares in other tables whose records are in this one. Without those they would count
/// as aborted.
pub(crate) async fn finish_shares_elsewhere(table: &Table) -> Result<()> {
    // A damaged table must not be one that cannot be deleted.
    let is_damage = |error: &Error| error.kind() == ErrorKind::Corrupt;
    let catalogs = table.rows(RowQuery::partition(CATALOG_PARTITION));
    let catalogs: Vec<_> = match catalogs.try_collect().await {
        // The right to delete tables does not include the right to read them.
        Err(error) if error.kind() == ErrorKind::PermissionDenied => return Ok(()),
        Err(error) if is_damage(&error) => return Ok(()),
        catalogs => catalogs?,
    };
    let may_span = |row: &&StoredRow| Catalog::read(row).ok().is_none_or(|it| it.spans_tables());
    for catalog in catalogs.iter().filter(may_span).collect::<Vec<_>>() {
        let keys = KeyRange::prefix(&record_prefix(&catalog.key));
        let mut records = table.rows(RowQuery::scan(entity_partitions()).keys(keys));
        let end_at_damage = |error| if is_damage(&error) { Ok(None) } else { Err(error) };
        while let Some(record) = records.try_next().await.or_else(end_at_damage)? {
            let Ok((decision, mut shares)) = read_record(&record) else { continue };
            shares.retain(|share| share.clone().other_table().is_some());
            conclude_listed(table, (decision, shares)).await?;
        }
    }
    Ok(())
}

async fn conclude_listed(table: &Table, (decision, shares): (Decision, Vec<Place>)) -> Result<()> {
    for share in shares {
        match conclude_at(&share.table(table)?, &share.address, decision).await {
            Err(error) if error.is_table_gone() => {}
            concluded => concluded?,
        }
    }
    Ok(())
}
