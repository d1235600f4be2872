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
            request::{Expect, Write},
        },
    },
    model::{Address, Result},
};

impl Group {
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
            Obstacle::Stale(key) => {
                self.beside(id, &key)
                    .into_iter()
                    .for_each(|at| self.entities[at].note(Event::MustRead));
            }
            Obstacle::Race(error) => self.setback = Some(error),
            Obstacle::Failure(error) => self.fail_at(set, id, &error),
            Obstacle::EndedHolder(holder, stored) => {
                self.remove_first((id, set), holder, Expect::Ended(stored));
            }
            Obstacle::Holder(holder) => {
                let in_group = self.beside(id, &holder);
                let writers = in_group.into_iter().flat_map(|at| &self.entities[at].sets);
                let first = writers.copied().find(|writer| self.pending.contains_key(writer));
                if !self.defer_violation(set, in_group) {
                    self.fail_at(set, id, &self.violation(id, &address, &holder));
                }
                self.holders.insert(address, (holder, first.unwrap_or(SetId::MAX)));
            }
        }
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

    /// Has a set planned again if its claim to a value rests on something uncertain: an earlier set
    /// that writes the holder or one of its own entities, or a state that was only assumed.
    fn defer_violation(&mut self, set: SetId, holder: Option<EntityId>) -> bool {
        let Some(own) = self.pending.get(&set).map(|it| it.entities.clone()) else { return false };
        // The plan had a holder that commits with the set as not holding the value, so that has changed.
        if let Some(holder) =
            holder.filter(|holder| self.is_one_transaction || own.contains(holder))
        {
            self.entities[holder].note(Event::MustRead);
            return true;
        }
        let writers = own.iter().chain(&holder).flat_map(|&at| &self.entities[at].sets).copied();
        if let Some(earlier) = writers.filter(|it| *it < set && self.pending.contains_key(it)).max()
        {
            self.pending.entry(set).and_modify(|pending| pending.after = Some(earlier));
            return true;
        }
        for &at in &own {
            if self.entities[at].is_assumed() {
                self.entities[at].note(Event::MustRead);
            }
        }
        own.iter().any(|&at| self.entities[at].needs_read())
    }
}
