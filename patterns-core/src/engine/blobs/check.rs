//! Finding pointers without blobs, and removing blobs without pointers.

use std::time::Duration;

use chrono::{DateTime, Utc};
use futures::TryStreamExt;

use super::{
    origin::Uploader,
    pointer::UPLOAD_VALIDITY,
    transfer::{delete_blobs, is_owned},
};
use crate::{
    backend::BlobInfo,
    client::read_rows,
    engine::{
        catalog::CollectionState,
        format::{EntityKey, Header, OwnedBlob},
        report::{Finding, Problem},
    },
    model::{ErrorKind, Result},
};

/// Above an upload's validity, the longest lease, deadline and request, and any sane clock skew.
pub(crate) const SHORTEST_GRACE: Duration = UPLOAD_VALIDITY.saturating_mul(2);

/// Reads the last byte, which shows that the blob is there and not cut short.
pub(crate) async fn check_attachment(
    collection: &CollectionState,
    key: &EntityKey,
    blob: &OwnedBlob,
) -> Result<Option<Finding>> {
    let (pointer, end) = (collection.pointer_to(key, blob)?, blob.len.saturating_sub(1)..blob.len);
    let read =
        async { pointer.read(collection.table.store(), end).await?.try_collect::<Vec<_>>().await };
    match read.await {
        Err(error) if error.kind() != ErrorKind::Corrupt => Err(error),
        Err(error) if is_owned(collection, key, blob.id).await? => {
            Ok(Some(Finding::new(Problem::DanglingPointer, &collection.head(key), error)))
        }
        _ => Ok(None),
    }
}

/// Whether the entity owns a blob that this store's container lacks. One that was inherited from a
/// store which shares the container is for that store to delete, and does not count.
pub(crate) async fn is_lost(
    collection: &CollectionState,
    key: &EntityKey,
    blob: &OwnedBlob,
) -> Result<bool> {
    Ok(collection.uploader_of(blob.id).await? != Uploader::Neighbour
        && check_attachment(collection, key, blob).await?.is_some())
}

/// Deletes those of this store's blobs from before `cutoff` that their entities do not own, and
/// counts them. Such a blob can never become owned: its upload has expired.
///
/// A blob of format 1 may be that of another store, so it goes only if the caller `owns_container`.
pub(crate) async fn sweep_blobs(
    collection: &CollectionState,
    blobs: Vec<BlobInfo>,
    cutoff: DateTime<Utc>,
    owns_container: bool,
) -> Result<usize> {
    let old = blobs.iter().filter(|blob| blob.modified < cutoff);
    let old: Vec<_> = old.filter_map(|blob| collection.parse_blob_name(&blob.name)).collect();
    let heads =
        read_rows(&collection.table, old.iter().map(|it| collection.head(&it.0)).collect()).await;
    let mut unowned = Vec::new();
    for (key, id) in old {
        let lacks_it = |header: Header| header.needed_blobs().all(|blob| blob.id != id);
        let head = heads.get(&collection.head(&key)).cloned().transpose()?.flatten();
        if head.is_none_or(|head| Header::read(&head.properties).is_ok_and(lacks_it)) {
            match collection.uploader_of(id).await? {
                Uploader::Ours => unowned.push((key, id)),
                Uploader::Unknown if owns_container => unowned.push((key, id)),
                _ => {}
            }
        }
    }
    delete_blobs(collection, &unowned).await.map(|()| unowned.len())
}
