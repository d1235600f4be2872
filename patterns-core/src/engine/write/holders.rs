//! The holders of unique values that a group has met, and when one is reason to refuse a write.
//!
//! A refusal claims that at one instant the holder had the value, and the write's entities were as
//! its plan took them to be. So they must have been read the same before and after the holder was.

use std::collections::BTreeMap;

use super::{
    entity_state::SetId,
    unchanged::{Round, Unchanged},
};
use crate::{engine::format::EntityKey, model::Address};

/// An entity that was seen to have a unique value.
pub(super) struct Holder {
    pub(super) key: EntityKey,
    /// The first set that writes it. That one and the later ones may find the value free.
    pub(super) first_writer: SetId,
    /// It was seen after the reads of this round.
    pub(super) seen_after: Round,
    /// And before those of this one.
    pub(super) seen_before: Round,
}

impl Holder {
    /// Whether a set's entities were read again after it was seen.
    pub(super) fn is_confirmed(&self, entities: Unchanged) -> bool {
        entities.until >= self.seen_before
    }
}

#[derive(Default)]
pub(super) struct Holders(BTreeMap<Address, Holder>);

impl Holders {
    pub(super) fn insert(&mut self, row: Address, holder: Holder) {
        self.0.insert(row, holder);
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The holder that stands in the way of a set, unless the set's entities have changed since.
    pub(super) fn of(&self, row: &Address, set: SetId, entities: Unchanged) -> Option<&Holder> {
        self.0.get(row).filter(|it| set < it.first_writer && entities.since <= it.seen_after)
    }
}
