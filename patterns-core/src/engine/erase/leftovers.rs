//! The rows and blobs of erased entities that no commit has removed.

use std::{collections::BTreeMap, sync::Arc};

use futures::{TryStreamExt, future::ready};
use tokio::time::sleep;

use super::{
    commit::{commit_all, write},
    marks::{Others, settle_marks},
    record::Subject,
};
use crate::{
    client::read_rows,
    engine::{
        blobs::{blobs_of, delete_blobs},
        catalog::CollectionState,
        derived::{entities_named_by, rows},
        format::{Catalog, EntityKey, Entry, Header, ShapeRecord, header},
        journal::{OwnWork, look},
        sums::fold_sums_in,
        write::Action,
    },
    model::{
        Address, Filter, KeyRange, PAGE_ROWS, Result, RowQuery, StoredRow, key::extending,
        limits::CATALOG_PARTITION,
    },
};

/// Removes all of them. It scans the table-wide indexes only if some writer may have left a mark.
///
/// Sums that are too busy to fold fail only the caller, who can try again. They must not hold up a sweep.
pub(super) async fn remove_leftovers(
    collection: &Arc<CollectionState>,
    subjects: &[Subject],
    is_caller: bool,
) -> Result<()> {
    let work = OwnWork::of(collection);
    if work.has_left_marks() || look(collection).await?.leftovers(&work).1 {
        settle_marks(collection, subjects, Others::Leave).await?;
    }
    let has_blobs = collection.may_have_blobs().await?;
    for subject in subjects {
        remove_lost_parts(collection, subject).await?;
        remove_abandoned_rows(collection, subject).await?;
        if has_blobs {
            remove_blobs(collection, subject).await?;
        }
    }
    for partition in Subject::partitions(subjects) {
        Box::pin(fold_sums_in(collection, partition, is_caller)).await?;
    }
    if has_blobs {
        let known = collection.table.store().blob_backend().check_address();
        known.map_err(|error| error.context("the erasure cannot reach the collection's blobs"))?;
    }
    Ok(())
}

/// Removing a damaged entity leaves its parts.
async fn remove_lost_parts(collection: &CollectionState, subject: &Subject) -> Result<()> {
    let keys = match &subject.id {
        Some(id) => extending(&collection.row_key(id)),
        None => collection.row_keys(&KeyRange::all()),
    };
    let table = &collection.table;
    let scattered = RowQuery::partition(&subject.partition)
        .keys(keys)
        .filter(Filter::equals(header::SCATTERED, true))
        .select(header::BOOKKEEPING);
    let mut scattered = table.rows(scattered);
    while let Some(row) = scattered.try_next().await? {
        let head = header::head_of(&row).and_then(|it| collection.entity_at(&row.partition, it));
        let Some(key) = head else { continue };
        // Read after the part, a head that is deleted proves it lost or gone.
        if collection.read_header(table, &key).await?.is_none_or(|(_, it)| it.deleted) {
            table.delete_unchanged(&[row]).await?;
        }
    }
    Ok(())
}

/// Writes no longer keep the rows of a pattern that is being dropped, or that an upgrade has replaced.
async fn remove_abandoned_rows(collection: &CollectionState, subject: &Subject) -> Result<()> {
    let (table, catalog) = (&collection.table, collection.catalog().await?);
    let mut abandoned = ShapeRecord::of(&catalog.stored)?.replaced;
    abandoned.extend(catalog.stored.patterns.iter().filter(|it| !it.is_written()).cloned());
    let is_erased = |row: &StoredRow| {
        (subject.id.is_none() && row.partition == subject.partition)
            || entities_named_by(row).iter().any(|key| subject.includes(key))
    };
    for entry in abandoned {
        let keys = collection.keys_of(&entry);
        Box::pin(remove_abandoned_sums(collection, &entry, &subject.partition)).await?;
        let remote = RowQuery::scan(keys.clone())
            .filter(Filter::equals(rows::ENTITY_PARTITION, subject.partition.as_str()));
        for query in [RowQuery::partition(&subject.partition).keys(keys), remote] {
            let mut found = table.rows(query.select(rows::BOOKKEEPING)).try_chunks(PAGE_ROWS);
            while let Some(mut window) = found.try_next().await.map_err(|failed| failed.1)? {
                window.retain(is_erased);
                table.delete_unchanged(&window).await?;
            }
        }
    }
    Ok(())
}

/// Nothing tells which of such a pattern's groups and amounts are an erased entity's. So the partition's
/// stripes all go, and the totals, once no program can still be reading them under an older catalog.
async fn remove_abandoned_sums(
    collection: &CollectionState,
    pattern: &Entry,
    partition: &str,
) -> Result<()> {
    let (table, sums) = (&collection.table, pattern.sums_prefix(&collection.own_prefix()));
    // A drop waits for the readers before it retires a pattern.
    let mut may_be_read = pattern.is_written();
    let stripes = RowQuery::partition(partition).keys(KeyRange::prefix(&sums));
    for query in [stripes, RowQuery::partition(&sums)] {
        let mut found = table.rows(query.select([""; 0])).try_chunks(PAGE_ROWS);
        while let Some(window) = found.try_next().await.map_err(|failed| failed.1)? {
            if std::mem::take(&mut may_be_read) {
                outwait_older_catalogs(collection).await?;
            }
            let deletes = window.iter().map(|row| Address::of(row).delete());
            table.commit_what_applies(deletes.collect()).await?;
        }
    }
    Ok(())
}

async fn outwait_older_catalogs(collection: &CollectionState) -> Result<()> {
    let table = &collection.table;
    if let Some(row) = table.get(CATALOG_PARTITION, collection.kind).await? {
        let age = (table.store().now() - row.timestamp).to_std().unwrap_or_default();
        sleep(Catalog::read(&row)?.window.saturating_sub(age)).await;
    }
    Ok(())
}

/// A blob that nothing points to may be an upload that a write is about to commit. So its entity's
/// tombstone first revokes it.
async fn remove_blobs(collection: &Arc<CollectionState>, subject: &Subject) -> Result<()> {
    let listed = blobs_of(collection, &subject.partition, subject.id.as_deref());
    let mut listed =
        listed.try_filter(|(key, _)| ready(subject.includes(key))).try_chunks(PAGE_ROWS);
    while let Some(window) = listed.try_next().await.map_err(|failed| failed.1)? {
        let mut owners = BTreeMap::<_, Vec<u128>>::new();
        window.into_iter().for_each(|(key, id)| owners.entry(key).or_default().push(id));
        let revoke = |(key, ids): (&EntityKey, &Vec<u128>)| {
            write(collection, key.clone(), Action::RevokeBlobs(ids.clone()))
        };
        let revoked = commit_all(collection, owners.iter().map(revoke).collect()).await;
        revoked.into_iter().try_for_each(|it| it.map(drop))?;
        let addresses = owners.keys().map(|key| collection.head(key)).collect();
        let (mut heads, mut unowned) = (read_rows(&collection.table, addresses).await, Vec::new());
        for (key, ids) in owners {
            let Some(head) = heads.remove(&collection.head(&key)).transpose()?.flatten() else {
                continue;
            };
            let history = Header::read(&head.properties)?.history;
            let revoked = ids.into_iter().filter(|&id| history.has_revoked(id));
            unowned.extend(revoked.map(|id| (key.clone(), id)));
        }
        delete_blobs(collection, &unowned).await?;
    }
    Ok(())
}
