//! All that a group commit knows: its write sets, their entities, and the catalogs.
//!
//! The phases read it. It changes only by its own methods, which act on what they return: those in
//! `events` before the commit, and those in `fates` after it.

mod events;
mod fates;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::{Arc, OnceLock},
};

use super::{
    ended::Removal,
    entity_state::{EntityId, EntityState, SetId},
    follow_up::{Awaits, FollowUp, FollowUps},
    holders::Holders,
    request::{Outcome, WriteSet},
    unchanged::{Round, Unchanged},
};
use crate::{
    client::Table,
    engine::{
        catalog::{CatalogSnapshot, CollectionState},
        derived::violation,
        format::EntityKey,
    },
    model::{Address, Error, ErrorKind, Result},
};

pub(super) struct Group {
    /// The group's requests share one deadline.
    table: Table,
    /// Its sets are the shares of one transaction.
    is_one_transaction: bool,
    /// The sets without an outcome.
    pending: BTreeMap<SetId, PendingSet>,
    entities: Vec<EntityState>,
    /// Each collection, and its catalog for this round.
    collections: Vec<(Arc<CollectionState>, Option<Arc<CatalogSnapshot>>)>,
    round: Round,
    holders: Holders,
    /// Set once a batch was refused over an index row. The next such refusal checks all of the
    /// batch's unique rows, to save a round for each, and the other rows are simply overwritten.
    check_all_unique_rows: bool,
    /// The entities whose marks share no batch, since they wait for another partition.
    marked_alone: BTreeSet<EntityId>,
    /// The entities to remove before the next round, since they have ended.
    removals: Vec<Removal>,
    /// Why the next round should wait a little, such as a lost race.
    setback: Option<Error>,
    /// Whether a set has had an outcome other than giving up, since this was last asked.
    has_progressed: bool,
    follow_ups: FollowUps,
}

pub(super) struct PendingSet {
    pub(super) set: WriteSet,
    /// The entity of each write.
    pub(super) entities: Vec<EntityId>,
    /// It shared a batch that was rejected, and gets its own to show whether it is the cause.
    pub(super) is_solo: bool,
    /// An earlier set on whose outcome it depends whether this one can have a unique value.
    pub(super) after: Option<SetId>,
    /// The unique rows of the entities that it sets, once it has had to wait.
    pub(super) wants: OnceLock<Vec<Address>>,
}

impl PendingSet {
    /// Adds the position of the set's last write to `entity`.
    pub(super) fn place(&self, error: Error, entity: EntityId) -> Error {
        match self.entities.iter().rposition(|&at| at == entity) {
            Some(position) => error.with_operation(position),
            None => error,
        }
    }
}

impl Group {
    /// The sets must agree on one collection for each kind.
    pub(super) fn new(table: &Table, sets: Vec<WriteSet>, is_one_transaction: bool) -> Self {
        let mut collections = Vec::<(Arc<CollectionState>, _)>::new();
        let (mut ids, mut firsts, mut placed) = (HashMap::new(), Vec::new(), Vec::new());
        for (set_id, set) in sets.iter().enumerate() {
            let mut own = Vec::with_capacity(set.writes.len());
            for write in &set.writes {
                let known = collections.iter().position(|it| it.0.kind == write.collection.kind);
                let collection = known.unwrap_or(collections.len());
                collections.extend(known.is_none().then(|| (write.collection.clone(), None)));
                let id = *ids.entry((collection, &write.key)).or_insert_with(|| {
                    firsts.push((write, collection, Vec::new()));
                    firsts.len() - 1
                });
                firsts[id].2.push(set_id);
                own.push(id);
            }
            placed.push(own);
        }
        let entities: Vec<_> =
            firsts.into_iter().map(|(first, id, sets)| EntityState::new(first, id, sets)).collect();
        let is_mixed = |own: &Vec<EntityId>| {
            own.iter().any(|&it| entities[it].collection_id != entities[own[0]].collection_id)
        };
        let follow_ups = FollowUps::new(table, placed.iter().any(is_mixed));
        let pending = |(set, entities)| PendingSet {
            set,
            entities,
            is_solo: false,
            after: None,
            wants: OnceLock::new(),
        };
        let (holders, check_all_unique_rows, marked_alone, setback, has_progressed) =
            Default::default();
        Self {
            table: table.sharing_deadline(),
            is_one_transaction,
            pending: sets.into_iter().zip(placed).map(pending).enumerate().collect(),
            entities,
            collections,
            round: 0,
            holders,
            check_all_unique_rows,
            marked_alone,
            removals: Vec::new(),
            setback,
            has_progressed,
            follow_ups,
        }
    }

    pub(super) fn table(&self) -> &Table {
        &self.table
    }

    pub(super) fn is_one_transaction(&self) -> bool {
        self.is_one_transaction
    }

    pub(super) fn pending(&self) -> &BTreeMap<SetId, PendingSet> {
        &self.pending
    }

    pub(super) fn entity(&self, id: EntityId) -> &EntityState {
        &self.entities[id]
    }

    /// The entities that pending sets write.
    pub(super) fn wanted(&self) -> impl Iterator<Item = (EntityId, &EntityState)> {
        self.entities.iter().enumerate().filter(|(_, entity)| self.is_wanted(entity))
    }

    fn is_wanted(&self, entity: &EntityState) -> bool {
        entity.sets.iter().rev().any(|set| self.pending.contains_key(set))
    }

    pub(super) fn collections(&self) -> impl Iterator<Item = &Arc<CollectionState>> {
        self.collections.iter().map(|(collection, _)| collection)
    }

    /// A collection, and the catalog that this round works under.
    pub(super) fn collection(
        &self,
        id: usize,
    ) -> Result<(&Arc<CollectionState>, &Arc<CatalogSnapshot>)> {
        let (collection, catalog) = &self.collections[id];
        Ok((collection, collection.required(catalog.as_ref())?))
    }

    pub(super) fn catalog_of(&self, entity: &EntityState) -> Result<&Arc<CatalogSnapshot>> {
        self.collection(entity.collection_id).map(|(_, catalog)| catalog)
    }

    pub(super) fn round(&self) -> Round {
        self.round
    }

    pub(super) fn holders(&self) -> &Holders {
        &self.holders
    }

    /// The rounds in which none of these entities has changed.
    pub(super) fn unchanged(&self, ids: impl IntoIterator<Item = EntityId>) -> Unchanged {
        Unchanged::of_all(ids.into_iter().map(|id| self.entities[id].unchanged()))
    }

    pub(super) fn checks_all_unique_rows(&self) -> bool {
        self.check_all_unique_rows
    }

    pub(super) fn is_marked_alone(&self, id: EntityId) -> bool {
        self.marked_alone.contains(&id)
    }

    pub(super) fn violation(&self, id: EntityId, address: &Address, holder: &EntityKey) -> Error {
        let entity = self.entity(id);
        let explain = |catalog: &Arc<_>| {
            violation((&entity.collection, catalog), &entity.key, address, holder)
        };
        self.catalog_of(entity).map_or_else(|error| error, explain)
    }
}

/// Ending sets, and handing on what is left to do.
impl Group {
    pub(super) fn drop_cancelled(&mut self) {
        self.pending.retain(|_, pending| !pending.set.reply.is_cancelled());
    }

    /// Drops the sets that have no outcome.
    pub(super) fn abandon(&mut self) {
        self.pending.clear();
    }

    pub(super) fn fail_all(&mut self, error: &Error) {
        let sets: Vec<SetId> = self.pending.keys().copied().collect();
        sets.into_iter().for_each(|set| self.fail(set, error.clone()));
    }

    /// Fails every set that is not waiting for a task in the background.
    pub(super) fn give_up(&mut self, error: &Error) {
        let is_idle =
            |pending: &PendingSet| !pending.entities.iter().any(|&id| self.entities[id].is_busy());
        let idle =
            self.pending.iter().filter(|it| is_idle(it.1)).map(|(&set, it)| (set, it.entities[0]));
        for (set, first) in idle.collect::<Vec<_>>() {
            self.fail(
                set,
                error.clone().without_operation().context(self.entities[first].describe()),
            );
        }
    }

    fn fail_at(&mut self, set: SetId, entity: EntityId, error: &Error) {
        if let Some(pending) = self.pending.get(&set) {
            self.fail(set, pending.place(error.clone().without_operation(), entity));
        }
    }

    /// Fails a set that was not applied, whatever became of the requests made for it.
    fn fail(&mut self, set: SetId, error: Error) {
        let error = if error.may_pass() { error.with_kind(ErrorKind::Unavailable) } else { error };
        self.conclude(set, Err(error), Awaits::Nothing);
    }

    fn conclude(&mut self, set: SetId, outcome: Outcome, awaits: Awaits) {
        let Some(PendingSet { set, entities, .. }) = self.pending.remove(&set) else { return };
        self.has_progressed |= !outcome.as_ref().is_err_and(Error::is_outage);
        let has_leftovers = entities.iter().any(|&id| self.entities[id].has_leftovers());
        let awaits = awaits.max(Awaits::cleanup_if(has_leftovers));
        self.follow_ups.answer(
            self.entities[entities[0]].collection_id,
            set.reply,
            outcome,
            awaits,
        );
    }

    pub(super) fn take_removals(&mut self) -> Vec<Removal> {
        std::mem::take(&mut self.removals)
    }

    pub(super) fn take_setback(&mut self) -> Option<Error> {
        self.setback.take()
    }

    pub(super) fn take_progress(&mut self) -> bool {
        std::mem::take(&mut self.has_progressed)
    }

    /// What the sets that have an outcome have left to do.
    pub(super) fn take_follow_ups(&mut self) -> Vec<FollowUp> {
        for id in 0..self.entities.len() {
            if !self.entities[id].is_busy() && !self.is_wanted(&self.entities[id]) {
                let cleanup = self.entities[id].retire();
                self.follow_ups.clean_up(&self.entities[id], cleanup);
            }
        }
        self.follow_ups.take()
    }
}
