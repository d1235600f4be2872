//! Planning the shares that one transaction has in one table: all of them, or none.

use std::collections::BTreeMap;

use super::{
    batch::Addition,
    edit::Commit,
    planner::{Plan, Planner},
    unique::{hand_over, known_violation},
};
use crate::{
    engine::write::{entity_state::SetId, group::Group, unchanged::Unchanged},
    model::{Error, ErrorKind, Result},
};

/// Gives a batch for each set, or else the failure of one, or the entities to read first.
/// `unchanged` is about the transaction's entities in all its tables.
pub(in crate::engine::write) fn plan_together(
    group: &Group,
    commit: Commit,
    unchanged: Unchanged,
) -> Plan {
    if group.wanted().any(|(_, entity)| entity.needs_read()) {
        return Plan::default();
    }
    let mut planner = Planner::new(group, Commit { is_across: true, ..commit });
    let Err((set, error)) = place_all(&mut planner, group, unchanged) else {
        return planner.into_plan();
    };
    let is_unconfirmed = error.kind() == ErrorKind::UniqueViolation && !unchanged.is_simultaneous();
    let doubted =
        group.wanted().filter(|(_, entity)| is_unconfirmed || planner.is_in_doubt(entity));
    let unread: Vec<_> = doubted.map(|(id, _)| id).collect();
    let answers = unread.is_empty().then_some((set, Err(error))).into_iter().collect();
    Plan { batches: Vec::new(), answers, unread }
}

fn place_all<'a>(
    planner: &mut Planner<'a>,
    group: &'a Group,
    unchanged: Unchanged,
) -> Result<(), (SetId, Error)> {
    let (mut shares, mut plans) = (Vec::new(), BTreeMap::new());
    for (&set, pending) in group.pending() {
        let (steps, addition) = planner.apply(set, pending, None).map_err(|error| (set, error))?;
        let Addition { entities, messages } = addition.unwrap_or_default();
        plans.extend(entities);
        shares.push((set, pending, steps, messages));
    }
    hand_over(group, &mut plans).map_err(|(id, error)| {
        let set = group.entity(id).sets[0];
        (set, group.pending()[&set].place(error, id))
    })?;
    for (set, pending, steps, messages) in shares {
        let entities = pending.entities.iter().filter_map(|id| plans.remove_entry(id)).collect();
        let violation = known_violation(group, (set, &entities), unchanged);
        if let Some((_, error)) = violation.filter(|(holder, _)| holder.is_confirmed(unchanged)) {
            return Err((set, error));
        }
        let batch = planner.place_alone((set, pending), steps, Addition { entities, messages });
        // Its share is stored in an outbox, and must be announced like one.
        batch
            .map_err(|error| (set, error))?
            .post_anyway(group.entity(pending.entities[0]).collection_id);
    }
    Ok(())
}
