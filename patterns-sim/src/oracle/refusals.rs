//! Which refusals are true of one state of the entities.

use std::collections::BTreeMap;

use patterns_core::ErrorKind;

use crate::{
    model::{CallId, Item, Key, Kind, Write},
    scenario::Feature,
};

/// The entities that exist at one instant.
pub(crate) type State = BTreeMap<Key, Item>;

/// Whether writes that apply together may be refused like this in a state.
pub(crate) fn is_refused(
    kind: ErrorKind,
    (call, writes): (CallId, &[Write]),
    state: &State,
    unique: &[Feature],
) -> bool {
    let (mut after, mut errors) = (state.clone(), Vec::new());
    for write in writes {
        match write.apply(call, state.get(&write.key)) {
            Ok(Some(item)) => drop(after.insert(write.key, item)),
            Ok(None) => drop(after.remove(&write.key)),
            Err(error) => errors.push(error),
        }
    }
    // Writes that cannot all apply want no value.
    if !errors.is_empty() || kind != ErrorKind::UniqueViolation {
        return errors.contains(&kind);
    }
    after.retain(|key, _| key.kind == Kind::Item);
    let mut written = writes.iter().filter_map(|write| after.get_key_value(&write.key));
    written.any(|(key, own)| {
        let mut others = after.iter().filter(|(other, _)| *other != key);
        others.any(|(_, other)| unique.iter().any(|&it| clashes(it, own, other)))
    })
}

/// Whether a unique index forbids these two different items to exist together.
pub(super) fn clashes(feature: Feature, one: &Item, other: &Item) -> bool {
    match feature {
        Feature::Email => one.email.is_some() && one.email == other.email,
        Feature::Badge => {
            one.badge.is_some() && (one.shelf, one.badge) == (other.shelf, other.badge)
        }
        _ => false,
    }
}
