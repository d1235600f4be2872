//! Placing sets, in order, into as few batches as hold them.
//!
//! An entity is in at most one batch of a round. A set that cannot join this round waits for the
//! next, and so do the later sets of its entities.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use tokio::time::Instant;

use super::{
    batch::{Addition, Batch, Grown, Outgoing, Step},
    edit::{Commit, Edit},
    entity::EntityPlan,
    unique::{UniqueClaims, hand_over, known_violation},
};
use crate::{
    engine::{
        outbox::Message,
        write::{
            entity_state::{EntityId, EntityState, SetId},
            group::{Group, PendingSet},
        },
    },
    model::{Error, ErrorKind, Result},
};

#[derive(Default)]
pub(in crate::engine::write) struct Plan {
    pub(in crate::engine::write) batches: Vec<Batch>,
    /// Sets that failed or changed nothing, on states that were read.
    pub(in crate::engine::write) answers: Vec<(SetId, Result<Vec<Step>>)>,
    /// Entities that must be read before an answer can rest on them.
    pub(in crate::engine::write) unread: Vec<EntityId>,
}

impl Plan {
    pub(in crate::engine::write) fn is_empty(&self) -> bool {
        self.batches.is_empty() && self.answers.is_empty() && self.unread.is_empty()
    }
}

pub(super) struct Planner<'a> {
    group: &'a Group,
    commit: Commit,
    plan: Plan,
    /// The batch that each entity is in.
    placed: BTreeMap<EntityId, usize>,
    /// The batch of each partition that is being filled.
    open: BTreeMap<&'a str, usize>,
    /// The entities of sets that wait for the next round.
    waiting: BTreeSet<EntityId>,
    claims: UniqueClaims<'a>,
}

/// The set waits for the next round.
struct Later;

/// It is asynchronous only to let other tasks run between slow closures.
pub(in crate::engine::write) async fn plan_round(group: &Group) -> Plan {
    const SLICE: Duration = Duration::from_millis(20);
    let mut planner = Planner::new(group, Commit::new(group.table().store()));
    let mut since = Instant::now();
    for (&set, pending) in group.pending() {
        if since.elapsed() > SLICE {
            tokio::task::yield_now().await;
            since = Instant::now();
        }
        if planner.place(set, pending).is_err() {
            planner.waiting.extend(&pending.entities);
            // A set whose upload takes minutes does not keep others from a value that long.
            if !pending.entities.iter().any(|&id| group.entity(id).is_busy()) {
                planner.claims.reserve(group, pending);
            }
        }
    }
    planner.plan
}

impl<'a> Planner<'a> {
    pub(super) fn new(group: &'a Group, commit: Commit) -> Self {
        let (plan, placed, open, waiting, claims) = Default::default();
        Self { group, commit: commit.of(group), plan, placed, open, waiting, claims }
    }

    pub(super) fn into_plan(self) -> Plan {
        self.plan
    }

    /// Whether no answer may rest on what is known of an entity.
    pub(super) fn is_in_doubt(&self, entity: &EntityState) -> bool {
        let catalog = self.group.catalog_of(entity);
        catalog.map_or(entity.is_assumed(), |it| entity.is_in_doubt(it, self.commit.time))
    }

    /// Gives a set, which is the only one of its partition, its batch.
    pub(super) fn place_alone(
        &mut self,
        (set, pending): (SetId, &'a PendingSet),
        steps: Vec<Step>,
        mut addition: Addition,
    ) -> Result<&mut Batch> {
        let room = self.find_room(pending, &mut addition, None)?;
        let (at, grown) =
            room.ok_or_else(|| Error::limit("a transaction's share does not fit one batch"))?;
        self.plan.batches[at].add(set, steps, addition, grown);
        Ok(&mut self.plan.batches[at])
    }

    fn place(&mut self, set: SetId, pending: &'a PendingSet) -> Result<(), Later> {
        let group = self.group;
        let waits = |id: &EntityId| {
            self.waiting.contains(id)
                || group.entity(*id).needs_read()
                || group.entity(*id).is_busy()
        };
        let mut homes = pending.entities.iter().filter_map(|id| self.placed.get(id).copied());
        let home = homes.next();
        if pending.after.is_some_and(|earlier| group.pending().contains_key(&earlier))
            || pending.entities.iter().any(waits)
            || homes.any(|other| Some(other) != home)
            || home.is_some_and(|home| pending.is_solo || self.plan.batches[home].is_solo)
        {
            return Err(Later);
        }
        let (steps, mut addition) = match self.apply(set, pending, home) {
            Ok((steps, Some(addition))) => (steps, addition),
            unwritten => return self.answer(set, pending, home, unwritten.map(|(steps, _)| steps)),
        };
        let unchanged = group.unchanged(pending.entities.iter().copied());
        if let Some((holder, error)) = known_violation(group, (set, &addition.entities), unchanged)
        {
            return self.refuse(
                (set, pending),
                home,
                holder.is_confirmed(unchanged).then_some(error),
            );
        }
        if self.claims.holds_back(&addition, home.map(|home| &self.plan.batches[home])) {
            return Err(Later);
        }
        if let Err((id, error)) = hand_over(group, &mut addition.entities) {
            let confirmed = unchanged.is_simultaneous().then(|| pending.place(error, id));
            return self.refuse((set, pending), home, confirmed);
        }
        match self.find_room(pending, &mut addition, home) {
            Ok(Some((at, grown))) => {
                self.placed.extend(addition.entities.keys().map(|&id| (id, at)));
                self.claims.place(&addition);
                self.plan.batches[at].add(set, steps, addition, grown);
                Ok(())
            }
            Ok(None) => Err(Later),
            Err(error) => self.answer(set, pending, home, Err(error)),
        }
    }

    /// The batch that takes the addition, which may be a new one. `None` if it must join its `home`,
    /// and that is full.
    fn find_room(
        &mut self,
        pending: &'a PendingSet,
        addition: &mut Addition,
        home: Option<usize>,
    ) -> Result<Option<(usize, Grown)>> {
        let (group, partition) = (self.group, pending.set.writes[0].key.partition.as_str());
        let is_apart =
            pending.is_solo || pending.entities.iter().any(|&id| group.entity(id).is_contended());
        let open = home.or_else(|| self.open.get(partition).copied().filter(|_| !is_apart));
        let fitted =
            open.and_then(|at| Some((at, self.plan.batches[at].measure(group, addition).ok()?)));
        if fitted.is_some() || home.is_some() {
            return Ok(fitted);
        }
        let batch = Batch::new(partition, self.commit, pending.is_solo);
        let grown = match (batch.measure(group, addition), &pending.entities[..]) {
            (Err(_), [id, ..]) if addition.entities.len() == 1 => {
                addition.entities.values_mut().for_each(|plan| plan.shrink_removal());
                batch
                    .measure(group, addition)
                    .map_err(|error| (error, group.entity(*id).describe()))
            }
            (grown, all) => {
                grown.map_err(|it| (it, format!("a transaction of {} writes", all.len())))
            }
        };
        let grown = grown.map_err(|(error, what)| {
            let context = format!("{what}, with the rows of its patterns, does not fit one batch");
            error.with_kind(ErrorKind::LimitExceeded).context(context)
        })?;
        if !is_apart {
            self.open.insert(partition, self.plan.batches.len());
        }
        self.plan.batches.push(batch);
        Ok(Some((self.plan.batches.len() - 1, grown)))
    }

    /// Runs a set's writes. There is no addition if it needs no commit.
    pub(super) fn apply(
        &self,
        set: SetId,
        pending: &PendingSet,
        home: Option<usize>,
    ) -> Result<(Vec<Step>, Option<Addition>)> {
        let previous = |id| self.plan.batches[home?].entities.get(&id).map(Box::as_ref);
        let is_transaction =
            self.commit.is_across || pending.entities.iter().any(|&id| id != pending.entities[0]);
        let (mut edits, mut steps, mut messages) = (BTreeMap::new(), Vec::new(), Vec::new());
        for (position, (write, &id)) in pending.set.writes.iter().zip(&pending.entities).enumerate()
        {
            let entity = self.group.entity(id);
            let catalog =
                self.group.catalog_of(entity).map_err(|it| it.with_operation(position))?;
            let new = || Edit::new(entity, catalog);
            let start = || Box::new(previous(id).map_or_else(new, |it| it.edit.clone()));
            let edit = edits.entry(id).or_insert_with(start);
            edit.is_in_transaction |= is_transaction;
            let expired = edit.expire_before(write, (entity, catalog), self.commit);
            let (is_expiry, posted) = expired.map_err(|error| error.with_operation(position))?;
            let before = edit.changes();
            let apply = || {
                let own = edit.apply(write, (entity, catalog), self.commit)?;
                for message in posted.into_iter().chain(own) {
                    messages.push(Outgoing::new(entity.collection_id, message)?);
                }
                if write.action.discards() && edit.changes() > before {
                    messages.push(Outgoing::new(entity.collection_id, Message::Recount)?);
                }
                Ok(())
            };
            apply().map_err(|error: Error| error.with_operation(position))?;
            let (value, changes) =
                (edit.now.as_ref().map(|live| live.value.clone()), edit.changes());
            steps.push(Step {
                entity: id,
                value,
                changes,
                is_change: is_expiry || changes > before,
            });
        }
        let is_joint = edits.len() > 1 || self.group.is_one_transaction();
        for (&id, edit) in edits.iter_mut().filter(|_| is_joint) {
            let entity = self.group.entity(id);
            let posted = edit.free_values((entity, self.group.catalog_of(entity)?), self.commit);
            for message in posted.map_err(|error| pending.place(error, id))? {
                messages.push(Outgoing::new(entity.collection_id, message)?);
            }
        }
        // Entities that were read apart are known to agree only once a commit has checked them.
        let must_commit = is_joint || edits.values().any(|edit| edit.must_commit);
        if !must_commit && !steps.iter().any(|step| step.is_change) {
            return Ok((steps, None));
        }
        let mut entities = BTreeMap::new();
        for (id, edit) in edits {
            let entity = self.group.entity(id);
            let plan = EntityPlan::new(
                (entity, self.group.catalog_of(entity)?),
                *edit,
                (set, previous(id)),
                self.commit,
            );
            entities.insert(id, Box::new(plan.map_err(|error| pending.place(error, id))?));
        }
        Ok((steps, Some(Addition { entities, messages })))
    }

    /// Refuses a set a unique value, or has its entities read again if that is not `confirmed` yet.
    fn refuse(
        &mut self,
        (set, pending): (SetId, &PendingSet),
        home: Option<usize>,
        confirmed: Option<Error>,
    ) -> Result<(), Later> {
        match (home, confirmed) {
            (None, Some(error)) => return self.answer(set, pending, None, Err(error)),
            (None, None) => self.plan.unread.extend(&pending.entities),
            // It rests on an earlier set, by whose commit the value may be free.
            (Some(_), _) => {}
        }
        Err(Later)
    }

    /// Gives an answer that needs no write of its own, as soon as what it rests on is certain.
    fn answer(
        &mut self,
        set: SetId,
        pending: &PendingSet,
        home: Option<usize>,
        answer: Result<Vec<Step>>,
    ) -> Result<(), Later> {
        let unplaced: Vec<_> =
            pending.entities.iter().filter(|id| !self.placed.contains_key(id)).collect();
        let assumed: Vec<_> =
            unplaced.iter().filter(|&&&id| self.is_in_doubt(self.group.entity(id))).collect();
        match home {
            _ if !assumed.is_empty() => {
                self.plan.unread.extend(assumed.into_iter().copied());
                return Err(Later);
            }
            Some(home) => {
                // If the batch fails the set runs again, and nothing may have overtaken it.
                self.waiting.extend(unplaced);
                self.plan.batches[home].add_dependent(set, answer);
            }
            None => self.plan.answers.push((set, answer)),
        }
        Ok(())
    }
}
