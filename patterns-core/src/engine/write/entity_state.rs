//! What a group knows of one entity, and what it has done on that entity's behalf.

use std::sync::Arc;

use chrono::{DateTime, Utc};

use super::{
    request::{Expect, Write},
    unchanged::{Round, Unchanged},
};
use crate::{
    engine::{
        blobs::{Uploaded, Uploads},
        catalog::{CatalogSnapshot, CollectionState},
        derived::{Mark, Obstacle, RowChanges, RowMemory},
        format::{EntityKey, Header},
        read::StoredEntity,
    },
    model::{Address, ETag, Error, Operation, Properties},
};

/// An entity's place in its group.
pub(super) type EntityId = usize;
/// A write set's place in its group, which is also their order.
pub(super) type SetId = usize;

pub(super) struct EntityState {
    pub(super) collection: Arc<CollectionState>,
    /// The collection's place among the group's.
    pub(super) collection_id: usize,
    pub(super) key: EntityKey,
    /// The sets that write it, in order.
    pub(super) sets: Vec<SetId>,
    stored: Option<Arc<StoredEntity>>,
    trust: Trust,
    unchanged: Unchanged,
    /// No read of it began before this.
    asked_at: DateTime<Utc>,
    is_contended: bool,
    /// How many tasks work for it in the background.
    tasks: usize,
    rows: RowMemory,
    uploads: Uploads,
}

#[derive(Clone, Copy, PartialEq)]
enum Trust {
    /// Not read yet, or found to be out of date.
    Unknown,
    /// It comes from a caller. A commit may be conditional on it, but no answer may rest on it.
    Assumed,
    /// It was true at some instant after every set of the group was submitted.
    Read,
}

/// Something that a phase has found out, or done, for one entity.
pub(super) enum Event {
    /// By a read that began in this round.
    Read(Option<Arc<StoredEntity>>, Round),
    /// Its assumed state is not enough.
    MustRead,
    Uploaded(Uploaded),
    /// A row in its partition can be overwritten at this ETag, or is not there.
    SawRow(Address, Option<ETag>),
    Marked(Address, Option<Mark>),
    /// The change that this set makes to a row cannot be made now.
    Blocked(SetId, Address, Obstacle),
    /// Every set that writes it fails.
    Failed(Error),
    /// This one of them does.
    SetFailed(SetId, Error),
    TaskStarted,
    TaskEnded,
}

pub(super) type Events = Vec<(EntityId, Event)>;

/// What is left to do in the store for one entity.
#[derive(Default)]
pub(super) struct Cleanup {
    /// Each conditional on a mark.
    pub(super) operations: Vec<Operation>,
    pub(super) blobs: Vec<u128>,
    pub(super) mends: Vec<Write>,
}

impl Cleanup {
    pub(super) fn is_empty(&self) -> bool {
        self.operations.is_empty() && self.blobs.is_empty() && self.mends.is_empty()
    }
}

impl EntityState {
    /// The state that the first write to the entity lets us assume.
    pub(super) fn new(first: &Write, collection_id: usize, sets: Vec<SetId>) -> Self {
        let (stored, trust) = match &first.expect {
            Expect::Absent | Expect::Unchanged(None) => (None, Trust::Assumed),
            Expect::Version(_, Some(stored))
            | Expect::Unchanged(Some(stored))
            | Expect::Ended(stored)
                if stored.header.intent.is_none() =>
            {
                (Some(stored.clone()), Trust::Assumed)
            }
            _ => (None, Trust::Unknown),
        };
        let (collection, key) = (first.collection.clone(), first.key.clone());
        let (unchanged, is_contended, tasks, rows, uploads) = Default::default();
        Self {
            asked_at: collection.table.store().now(),
            collection,
            collection_id,
            key,
            sets,
            stored,
            trust,
            unchanged,
            is_contended,
            tasks,
            rows,
            uploads,
        }
    }

    /// The entity or its tombstone.
    pub(super) fn stored(&self) -> Option<&Arc<StoredEntity>> {
        self.stored.as_ref()
    }

    /// The entity, unless it is absent or a tombstone.
    pub(super) fn live(&self) -> Option<&StoredEntity> {
        self.stored.as_deref().filter(|stored| !stored.header.deleted)
    }

    pub(super) fn header(&self) -> Option<&Header> {
        self.stored.as_ref().map(|stored| &stored.header)
    }

    pub(super) fn etag(&self) -> Option<&ETag> {
        self.stored.as_ref().map(|stored| &stored.etag)
    }

    pub(super) fn unchanged(&self) -> Unchanged {
        self.unchanged
    }

    pub(super) fn needs_read(&self) -> bool {
        self.trust == Trust::Unknown
    }

    pub(super) fn is_assumed(&self) -> bool {
        self.trust == Trust::Assumed
    }

    /// Whether an answer that rests on it needs a read first, at `now`. If it has ended only since it
    /// was read, it may have been renewed in between.
    pub(super) fn is_in_doubt(&self, catalog: &CatalogSnapshot, now: DateTime<Utc>) -> bool {
        self.is_assumed() || self.end(catalog).is_some_and(|end| self.asked_at < end && end <= now)
    }

    /// When the stored entity ends.
    pub(super) fn end(&self, catalog: &CatalogSnapshot) -> Option<DateTime<Utc>> {
        catalog.end_of(&self.collection, self.live()?).ok()?
    }

    /// It has lost a race, so it shares no batch with entities that it would hold up.
    pub(super) fn is_contended(&self) -> bool {
        self.is_contended
    }

    /// A task works for it in the background, and its sets wait for that.
    pub(super) fn is_busy(&self) -> bool {
        self.tasks > 0
    }

    pub(super) fn rows(&self) -> &RowMemory {
        &self.rows
    }

    pub(super) fn uploads(&self) -> &Uploads {
        &self.uploads
    }

    pub(super) fn has_leftovers(&self) -> bool {
        self.rows.has_marks() || !self.uploads.is_empty()
    }

    pub(super) fn describe(&self) -> String {
        self.collection.describe(&self.key)
    }

    /// Takes note of an event. What it means for the entity's sets is the group's business.
    pub(super) fn note(&mut self, event: Event) {
        match event {
            Event::MustRead => {
                (self.trust, self.asked_at) = (Trust::Unknown, self.collection.table.store().now());
            }
            Event::Uploaded(uploaded) => self.uploads.add(uploaded),
            Event::SawRow(address, etag) => self.rows.saw(address, etag),
            Event::Marked(address, mark) => self.rows.marked(address, mark),
            Event::TaskStarted => self.tasks += 1,
            Event::TaskEnded => self.tasks -= 1,
            Event::Read(..) | Event::Blocked(..) | Event::Failed(_) | Event::SetFailed(..) => {}
        }
    }

    /// A read that `began` in one round has given this in the present one.
    pub(super) fn read(&mut self, stored: Option<Arc<StoredEntity>>, began: Round, now: Round) {
        self.unchanged.until = began;
        if stored.as_ref().map(|stored| &stored.etag) != self.etag() {
            self.rows.entity_changed();
            if !StoredEntity::is_same(stored.as_deref(), self.stored.as_deref()) {
                // A read in the background may have ended after this round met a holder.
                self.unchanged.since = now + usize::from(self.is_busy());
            }
        }
        stored.iter().for_each(|stored| self.uploads.forget_revoked(&stored.header));
        (self.stored, self.trust) = (stored, Trust::Read);
    }

    /// Its batch was refused, over this entity if `is_blamed`.
    pub(super) fn refused(&mut self, is_blamed: bool) {
        self.is_contended |= is_blamed && self.trust == Trust::Read;
        self.trust = Trust::Unknown;
    }

    /// Its batch changes no entity and may yet apply, so it is planned again beside that.
    pub(super) fn may_be_fenced(&mut self) {
        // If it upgrades the entity, it may come to own the uploads.
        (self.trust, self.uploads) = (Trust::Unknown, Uploads::default());
        self.rows.forbid_undo();
    }

    /// Its batch may apply, so nothing that the batch needs may be undone.
    pub(super) fn abandon(&mut self) {
        (self.trust, self.rows, self.uploads) =
            (Trust::Unknown, RowMemory::default(), Uploads::default());
    }

    /// Its batch has committed in this round. The new ETag is not known after a lost reply.
    pub(super) fn committed(
        &mut self,
        (etag, round): (Option<ETag>, Round),
        (header, properties): (Header, Properties),
        rows: RowChanges,
    ) -> Cleanup {
        let before = self.stored.as_ref().map_or(&[][..], |stored| &stored.header.blobs);
        let dropped = self.uploads.committed(before, &header.blobs);
        let cleanup =
            Cleanup { operations: self.rows.settle(rows), blobs: dropped, mends: Vec::new() };
        self.rows.entity_changed();
        self.unchanged = Unchanged::at(round + 1);
        self.trust = if etag.is_some() { Trust::Read } else { Trust::Unknown };
        self.stored = etag.map(|etag| {
            Arc::new(StoredEntity { etag, header, content: Ok(properties), outdated: None })
        });
        cleanup
    }

    /// No set writes it any more: forgets it, and gives up what failed attempts have left.
    pub(super) fn retire(&mut self) -> Cleanup {
        (self.stored, self.trust) = (None, Trust::Unknown);
        let (operations, to_mend) = std::mem::take(&mut self.rows).undo(&self.key);
        let uploads = std::mem::take(&mut self.uploads).into_ids();
        let mends = to_mend
            .into_iter()
            .map(|(key, rows)| Write::mend(&self.collection, key, rows))
            .collect();
        Cleanup { operations, blobs: uploads, mends }
    }
}
