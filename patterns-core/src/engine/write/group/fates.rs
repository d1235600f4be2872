//! What a group does about the plans that need no request, and about what became of its batches.

use std::collections::BTreeMap;

use super::{Group, PendingSet};
use crate::{
    engine::{
        format::Version,
        write::{
            entity_state::{EntityId, SetId},
            follow_up::Awaits,
            outcomes::{Blame, Committed, Fate},
            plan::{Batch, EntityPlan, Step},
            request::{Action, Written},
        },
    },
    model::{ErrorKind, Receipt, Result},
};

impl Group {
    /// Answers a set that failed, or that left its entities as they were read.
    pub(in crate::engine::write) fn answer(&mut self, set: SetId, answer: Result<Vec<Step>>) {
        let is_removal = |it: &PendingSet| matches!(it.set.writes[0].action, Action::Expire(_));
        if answer.as_ref().is_err_and(|error| error.kind() == ErrorKind::LimitExceeded)
            && !self.pending.get(&set).is_some_and(is_removal)
            && self.make_room(set)
        {
            return;
        }
        let written = |Step { entity: id, value, .. }| {
            let stored = self.entities[id].stored().cloned();
            let version = stored.as_ref().map_or(Version::NONE, |it| Version::of(&it.header));
            Written { entity: value, version, stored, receipt: Receipt::default() }
        };
        let outcome = answer.map(|steps| steps.into_iter().map(written).collect());
        self.conclude(set, outcome, Awaits::Nothing);
    }

    pub(in crate::engine::write) fn record(&mut self, batch: Batch, fate: Fate) {
        let entities: Vec<EntityId> = batch.entities.keys().copied().collect();
        match fate {
            Fate::Committed(committed) => self.committed(batch, committed),
            Fate::Unsent => {}
            Fate::Undone => entities.into_iter().for_each(|id| self.entities[id].refused(false)),
            Fate::Late(error) => self.setback = Some(error),
            Fate::Refused(error, Blame::Row(_)) => {
                (self.check_all_unique_rows, self.setback) = (true, Some(error))
            }
            Fate::Refused(error, blame) => {
                // A wrong assumption is no sign of a rival, but a lost reply is one of trouble.
                if !error.is_refusal() || entities.iter().all(|&id| !self.entities[id].is_assumed())
                {
                    self.setback = Some(error);
                }
                entities
                    .into_iter()
                    .for_each(|id| self.entities[id].refused(blame == Blame::Entity(id)));
            }
            Fate::Harmless(error) => {
                entities.into_iter().for_each(|id| self.entities[id].may_be_fenced());
                self.setback = Some(error);
            }
            Fate::Failed(error) => {
                // An error that one set can cause is pinned on that set alone.
                let isolate = error.is_of_the_data() && batch.sets.len() > 1;
                for (set, _) in &batch.sets {
                    match self.pending.get_mut(set) {
                        Some(pending) if isolate => pending.is_solo = true,
                        _ => self.fail(*set, error.clone().without_operation()),
                    }
                }
            }
            Fate::Unknown(error) => {
                entities.into_iter().for_each(|id| self.entities[id].abandon());
                for (set, steps) in &batch.sets {
                    let entity = self.entities[steps[0].entity].describe();
                    let context = format!("the write of {entity} may or may not have applied");
                    self.conclude(
                        *set,
                        Err(error.clone().without_operation().context(context)),
                        Awaits::Nothing,
                    );
                }
            }
        }
    }

    fn committed(&mut self, batch: Batch, committed: Committed) {
        let Committed { mut heads, mut stripes, outbox, promises, is_unfinished } = committed;
        let mut finals = BTreeMap::new();
        for (id, plan) in batch.entities {
            let (posts, EntityPlan { edit, layout, rows, .. }) = (plan.posts(), *plan);
            let (entity, version) = (&mut self.entities[id], Version::of(&layout.header));
            let after = (layout.header, edit.properties().cloned().unwrap_or_default());
            let mut cleanup = entity.committed((heads.remove(&id), self.round), after, rows);
            // Until then the head points to them, and a sweep deletes them later.
            cleanup.blobs.retain(|_| !is_unfinished);
            let awaits =
                if posts { Awaits::Delivery } else { Awaits::cleanup_if(!cleanup.is_empty()) };
            self.follow_ups.clean_up(entity, cleanup);
            finals.insert(id, (edit.changes(), version, awaits));
        }
        for (id, promise) in promises {
            let (collection, Some(catalog)) = &self.collections[id] else { continue };
            let rows = outbox.iter().filter(|it| it.0 == id).map(|it| it.1.clone()).collect();
            let messages =
                batch.messages.iter().filter(|it| it.collection == id).map(|it| it.message.clone());
            let delivery = self.follow_ups.delivery((id, collection, catalog), (rows, promise));
            delivery.add(&batch.partition, messages, stripes.remove(&id).unwrap_or_default());
        }
        let sets = batch.sets.into_iter().map(|(set, steps)| (set, Ok(steps)));
        for (set, steps) in sets.chain(batch.dependents) {
            let mut awaits = Awaits::Nothing;
            let written = |Step { entity: id, value, changes, is_change }| {
                let (last, version, own) =
                    finals.get(&id).copied().unwrap_or((0, Version::NONE, Awaits::Nothing));
                awaits = awaits.max(own);
                let stored = self.entities[id].stored().cloned().filter(|_| changes == last);
                let version = if changes == last { version } else { version.superseded() };
                Written { entity: value, version, stored, receipt: Receipt::new(is_change) }
            };
            let outcome = steps.map(|steps| steps.into_iter().map(written).collect());
            self.conclude(set, outcome, awaits);
        }
    }
}
