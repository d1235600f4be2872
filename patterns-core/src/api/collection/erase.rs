//! Erasing an entity, or a partition.

use super::handle::Collection;
use crate::{
    client::{Store, Trace},
    engine::{
        erase::{erase_entity, erase_partition},
        format::EntityKey,
    },
    model::{
        AsEntityKey, Entity, Receipt, Result,
        key::{AsKey, Encoding, Key},
    },
};

impl<E: Entity> Collection<E> {
    /// Removes an entity and every value that it has had: from its rows, indexes and blobs, from
    /// waiting messages, from trails and feeds, also under the keys that it was moved from, and from
    /// a SQLite file. Trails and feeds get one change that says so, with the key and no values.
    ///
    /// It also takes an entity that was removed earlier, or that cannot be read. The receipt reports
    /// no change if there was nothing left to erase.
    ///
    /// It refuses an entity whose blob is not in this store's container, since that may be the wrong
    /// one. If the blob is lost, [`discard`](Self::discard) the entity first.
    ///
    /// After a crash or an error, call it again. Otherwise the entity is either whole, or gone with
    /// the rest left to the next [`sweep`](Self::sweep). The first sweep after the grace removes what
    /// a stalled writer has added since, and the names of groups that only this entity had in a total.
    pub async fn erase(&self, key: impl AsEntityKey<E>) -> Result<Receipt> {
        let key = EntityKey::of(&key)?;
        let erasing = Box::pin(erase_entity(&self.state, &key, self.actor.as_ref()));
        self.state.trace("erase").run(erasing).await
    }
}

impl Store {
    /// [Erases](Collection::erase) the entities of all kinds in one partition of a table, with all
    /// that is recorded about them there, and gives their number. A trail gets no entry for them,
    /// and a feed's consumers get the erasure of each key. Once it has returned, the partition can be
    /// used anew.
    ///
    /// Open each of the table's collections on this store first. If one is missing, or lacks a trail
    /// or a feed that the table has, the error names it and nothing is written. The same holds if an
    /// entity's blob is not in this store's container.
    ///
    /// A write or a transaction that runs beside it is erased or kept as a whole. If other writers
    /// leave it no pause for a deadline, it fails. After a crash or an error, call it again. Otherwise
    /// the next sweep finishes it, unless the partition has been written to since. Then the rest is kept,
    /// and the first sweep after the grace period [reports that](crate::Problem::UnfinishedErasure).
    pub async fn erase_partition<K: Key>(
        &self,
        table: &str,
        partition: impl AsKey<K>,
    ) -> Result<u64> {
        let (table, partition) = (self.table(table)?, partition.encode_key()?);
        let encoding = Encoding::of::<K>();
        let erasing = Box::pin(erase_partition(&table, partition, &encoding));
        Trace::on(&table, "erase_partition").run(erasing).await
    }
}
