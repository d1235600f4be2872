//! Keeping a round's claims to unique values in order.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::{
    batch::{Addition, Batch},
    entity::EntityPlan,
};
use crate::{
    engine::{
        derived::{Derivation, Giver},
        write::{
            entity_state::{EntityId, SetId},
            group::{Group, PendingSet},
            holders::Holder,
            request::{Action, Write},
            unchanged::Unchanged,
        },
    },
    model::{Address, Error, Result},
};

/// Who has to do with each unique row in the round that is being planned.
#[derive(Default)]
pub(super) struct UniqueClaims<'a> {
    placed: HashMap<Address, Vec<EntityId>>,
    /// The rows that waiting sets want, which no later set may get to first.
    reserved: BTreeSet<&'a Address>,
}

/// What an entity does with a unique value, from the strongest claim to its row to the weakest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Role {
    Takes,
    Keeps,
    Gives,
}

impl<'a> UniqueClaims<'a> {
    pub(super) fn place(&mut self, addition: &Addition) {
        for (&id, plan) in &addition.entities {
            for address in plan.exclusive_rows() {
                let entities = self.placed.entry(address.clone()).or_default();
                if !entities.contains(&id) {
                    entities.push(id);
                }
            }
        }
    }

    /// What a closure will want cannot be told yet, and a write that fails here fails in its turn.
    pub(super) fn reserve(&mut self, group: &Group, waiting: &'a PendingSet) {
        let derived = |(Write { collection, key, action, .. }, &id): (&Write, &EntityId)| {
            let Action::Set(encoded) = action else { return None };
            let value = (collection.model.decode)(&encoded.properties).ok()?;
            Derivation::of(&group.catalog_of(group.entity(id)).ok()?.active, key, &value, None).ok()
        };
        self.reserved.extend(waiting.wants.get_or_init(|| {
            let rows = waiting
                .set
                .writes
                .iter()
                .zip(&waiting.entities)
                .filter_map(derived)
                .flat_map(|it| it.rows);
            rows.filter(|(_, row)| row.unique).map(|(address, _)| address).collect()
        }));
    }

    /// Whether the order of the addition and some earlier set matters to a unique row, so that it
    /// must wait. `home` is the batch that already holds some of its entities.
    pub(super) fn holds_back(&self, addition: &Addition, home: Option<&Batch>) -> bool {
        addition.entities.iter().any(|(id, plan)| {
            let mut others = plan.exclusive_rows().filter_map(|it| self.placed.get(it)).flatten();
            // A value that an earlier set took must be checked, even if this one gives it up.
            let previous = home.and_then(|batch| batch.entities.get(id));
            let mut earlier = previous.into_iter().flat_map(|it| it.new.unique_rows());
            others.any(|other| !addition.entities.contains_key(other))
                || plan.exclusive_rows().any(|it| self.reserved.contains(it))
                || earlier
                    .any(|it| !plan.old.rows.contains_key(it) && !plan.new.rows.contains_key(it))
        })
    }
}

/// The first value that these plans of a set want and that another entity was seen to have. That
/// spares all but the first claimant of a value a round and requests of their own.
pub(super) fn known_violation<'a>(
    group: &'a Group,
    (set, plans): (SetId, &BTreeMap<EntityId, Box<EntityPlan>>),
    entities: Unchanged,
) -> Option<(&'a Holder, Error)> {
    plans.iter().find_map(|(&id, plan)| {
        let mut wanted = plan.rows.iter().filter(|(_, change)| change.is_unique);
        wanted.find_map(|(row, _)| {
            let holder = group.holders().of(row, set, entities)?;
            Some((holder, group.pending()[&set].place(group.violation(id, row, &holder.key), id)))
        })
    })
}

/// Leaves each unique row that several entities of one transaction have to do with to one.
///
/// Several may seem to hold it already, since their states are from different instants. The commit
/// then fails on the one that is out of date.
pub(super) fn hand_over(
    group: &Group,
    plans: &mut BTreeMap<EntityId, Box<EntityPlan>>,
) -> Result<(), (EntityId, Error)> {
    if plans.len() < 2 {
        return Ok(());
    }
    let mut parties = BTreeMap::<Address, BTreeSet<(Role, EntityId)>>::new();
    for (&id, plan) in plans.iter() {
        for address in plan.old.unique_rows().chain(plan.new.unique_rows()) {
            let role =
                match (plan.old.rows.contains_key(address), plan.new.rows.contains_key(address)) {
                    (false, _) => Role::Takes,
                    (true, true) => Role::Keeps,
                    (true, false) => Role::Gives,
                };
            parties.entry(address.clone()).or_default().insert((role, id));
        }
    }
    for (address, mut others) in parties {
        let Some(((role, id), &(other_role, other))) = others.pop_first().zip(others.first())
        else {
            continue;
        };
        if role == Role::Takes {
            let holder = group.entity(other);
            if other_role != Role::Gives {
                return Err((id, group.violation(id, &address, &holder.key)));
            }
            let giver = Giver { key: holder.key.clone(), etag: holder.etag().cloned() };
            plans.entry(id).and_modify(|plan| plan.take_row(&address, giver));
        }
        for (_, other) in others {
            plans.entry(other).and_modify(|plan| plan.leave_row(&address));
        }
    }
    Ok(())
}
