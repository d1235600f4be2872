//! Making sure that this store can reach the blobs of what it is about to erase.
//!
//! Deleting a blob succeeds in any container. Only the heads show which blobs there should be, so
//! they are compared with the container before the erasure removes them.

use std::collections::BTreeSet;

use futures::TryStreamExt;

use super::record::Subject;
use crate::{
    engine::{
        blobs::{blobs_of, is_lost},
        catalog::CollectionState,
        format::{EntityKey, Header, header},
    },
    model::{Error, KeyRange, Result, RowQuery},
};

pub(super) struct Container<'a> {
    collection: &'a CollectionState,
    subject: &'a Subject,
    /// The ids of the subject's blobs, once some head has had any.
    listed: Option<BTreeSet<u128>>,
}

impl<'a> Container<'a> {
    pub(super) fn new(collection: &'a CollectionState, subject: &'a Subject) -> Self {
        Self { collection, subject, listed: None }
    }

    /// Fails if an entity of the subject's partition points to a blob that is not here.
    pub(super) async fn check_partition(mut self) -> Result<()> {
        let collection = self.collection;
        if !collection.may_have_blobs().await? {
            return Ok(());
        }
        let heads = RowQuery::partition(&self.subject.partition)
            .keys(collection.row_keys(&KeyRange::all()))
            .select(header::BOOKKEEPING);
        let mut heads = collection.table.rows(heads);
        while let Some(row) = heads.try_next().await? {
            let key = collection.entity_at(&row.partition, &row.key);
            if let (Some(key), Ok(head)) = (key, Header::read(&row.properties)) {
                self.check(&key, &head).await?;
            }
        }
        Ok(())
    }

    /// Fails if this head points to a blob that is not here.
    pub(super) async fn check(&mut self, key: &EntityKey, head: &Header) -> Result<()> {
        let Self { collection, subject, listed } = self;
        // Without any endpoint the rows are erased all the same, and the last step fails.
        let has_endpoint = collection.table.store().blob_backend().check_address().is_ok();
        if head.blobs.is_empty() || !has_endpoint {
            return Ok(());
        }
        let listed = match listed {
            Some(listed) => listed,
            None => {
                let blobs = blobs_of(collection, &subject.partition, subject.id.as_deref());
                listed.insert(blobs.map_ok(|(_, id)| id).try_collect().await?)
            }
        };
        for blob in head.blobs.iter().filter(|blob| !listed.contains(&blob.id)) {
            if is_lost(collection, key, blob).await? {
                return Err(Error::corrupt(format!(
                    "{} has a blob that is not in this store's container, so nothing was erased; \
                     if the blobs are in another, name that with BlobContainer=NAME, and if this \
                     blob is lost, `discard` the entity first",
                    collection.describe(key)
                )));
            }
        }
        Ok(())
    }
}
