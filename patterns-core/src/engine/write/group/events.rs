//! What a group does about what reading and preparing have found out.

use std::{collections::BTreeSet, sync::Arc};

use super::Group;
use crate::{
    engine::{
        catalog::CatalogSnapshot,
        derived::Obstacle,
        format::EntityKey,
        write::{
            ended::Removal,
            entity_state::{EntityId, Event, Events, SetId},
            holders::Holder,
            request::{Expect, Write},
            unchanged::Unchanged,
        },
    },
    model::{Address, Result},
};

impl Group {
    pub(in crate::engine::write) fn begin_round(&mut self) {
        self.round += 1;
    }

    pub(in crate::engine::write) fn use_catalogs(
        &mut self,
        catalogs: Vec<(usize, Result<Arc<CatalogSnapshot>>)>,
    ) {
        for (id, catalog) in catalogs {
            match catalog {
                Ok(catalog) => self.collections[id].1 = Some(catalog),
                Err(error) => {
                    let own = self.wanted().filter(|(_, entity)| entity.collection_id == id);
                    let failures = own.map(|(entity, _)| (entity, Event::Failed(error.clone())));
                    self.learn(failures.collect());
                }
            }
        }
    }

    /// Returns the entities whose plans the events have overturned.
    pub(in crate::engine::write) fn learn(&mut self, events: Events) -> BTreeSet<EntityId> {
        let mut overturned = BTreeSet::new();
        for (id, event) in events {
            if matches!(event, Event::Blocked(..) | Event::Failed(_) | Event::TaskStarted) {
                overturned.insert(id);
            }
            match event {
                Event::Read(stored, began) => self.entities[id].read(stored, began, self.round),
                Event::Blocked(set, address, obstacle) => self.blocked(id, set, address, obstacle),
                Event::Failed(error) => {
                    self.entities[id]
                        .sets
                        .clone()
                        .into_iter()
                        .for_each(|set| self.fail_at(set, id, &error));
                }
                Event::SetFailed(set, error) => self.fail_at(set, id, &error),
                event => self.entities[id].note(event),
            }
        }
        overturned
    }

    fn blocked(&mut self, id: EntityId, set: SetId, address: Address, obstacle: Obstacle) {
        match obstacle {
            Obstacle::WrongAssumption => self.entities[id].note(Event::MustRead),
            Obstacle::SlowHolder => drop(self.marked_alone.insert(id)),
            // Whoever met it has settled it, so the next round gets past.
            Obstacle::Intent(..) => {}
            Obstacle::Race(error) => self.setback = Some(error),
            Obstacle::Failure(error) => self.fail_at(set, id, &error),
            Obstacle::EndedHolder(holder, stored) => {
                self.remove_first((id, set), holder, Expect::Ended(stored));
            }
            Obstacle::Holder(holder) => self.met_holder((id, set), address, holder),
        }
    }

    /// Has a set's entities read again, so that its next plan can tell whether to refuse it.
    fn met_holder(&mut self, (id, set): (EntityId, SetId), row: Address, key: EntityKey) {
        let Some(own) = self.pending.get(&set).map(|it| it.entities.clone()) else { return };
        let holder = self.beside(id, &key);
        let writers = |at: &EntityId| {
            self.entities[*at].sets.iter().copied().filter(|it| self.pending.contains_key(it))
        };
        let first_writer = match holder.iter().flat_map(writers).next() {
            // The shares commit as one, so the holder is as much this set's as any other's.
            Some(_) if self.is_one_transaction => 0,
            first => first.unwrap_or(SetId::MAX),
        };
        match own.iter().chain(&holder).flat_map(writers).filter(|it| *it < set).max() {
            Some(earlier) => {
                self.pending.entry(set).and_modify(|pending| pending.after = Some(earlier));
            }
            None => own.iter().for_each(|&at| self.entities[at].note(Event::MustRead)),
        }
        // A task in the background is of an earlier round, but its entity has not been read since.
        let Unchanged { since, until } = self.entities[id].unchanged();
        let seen_after = if self.entities[id].is_busy() { since.max(until) } else { self.round };
        let seen_before = self.round + 1;
        self.holders.insert(row, Holder { key, first_writer, seen_after, seen_before });
    }

    /// Has an entity that has ended removed before the next round, for one that is `waiting`.
    fn remove_first(&mut self, waiting: (EntityId, SetId), key: EntityKey, expect: Expect) {
        let collection = &self.entities[waiting.0].collection;
        let write = Write::expire(collection, key, expect, self.table.store().now());
        self.removals.push(Removal { waiting, write });
    }

    /// Has a set that does not fit a batch planned again, if entities that have ended are part of it.
    pub(super) fn make_room(&mut self, set: SetId) -> bool {
        let (now, before) = (self.table.store().now(), self.removals.len());
        for id in self.pending.get(&set).map(|it| it.entities.clone()).unwrap_or_default() {
            let entity = &self.entities[id];
            if self.catalog_of(entity).is_ok_and(|it| entity.end(it).is_some_and(|end| end <= now))
            {
                self.remove_first((id, set), entity.key.clone(), Expect::Anything);
                self.entities[id].note(Event::MustRead);
            }
        }
        self.removals.len() > before
    }

    /// The group's entity with this key in the collection of `id`.
    fn beside(&self, id: EntityId, key: &EntityKey) -> Option<EntityId> {
        let collection = self.entities[id].collection_id;
        self.entities.iter().position(|it| it.collection_id == collection && it.key == *key)
    }
}
