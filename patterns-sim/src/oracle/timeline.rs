//! The true history of every entity.

use std::collections::BTreeMap;

use super::refusals::State;
use crate::model::{CallId, Item, Key, Kind};

/// Counts the commits that changed an entity.
pub(crate) type Tick = u32;

#[derive(Default)]
pub(crate) struct Timeline {
    pub(crate) now: Tick,
    steps: BTreeMap<Key, Vec<Step>>,
}

pub(crate) struct Step {
    tick: Tick,
    pub(crate) call: CallId,
    pub(crate) item: Option<Item>,
}

impl Timeline {
    pub(crate) fn push(&mut self, key: Key, call: CallId, item: Option<Item>) {
        self.steps.entry(key).or_default().push(Step { tick: self.now, call, item });
    }

    pub(crate) fn steps(&self, key: Key) -> &[Step] {
        self.steps.get(&key).map_or(&[], Vec::as_slice)
    }

    /// The entity as it was stored at a tick.
    pub(crate) fn at(&self, key: Key, tick: Tick) -> Option<&Item> {
        self.steps(key).iter().rfind(|step| step.tick <= tick)?.item.as_ref()
    }

    pub(crate) fn current(&self, key: Key) -> Option<&Item> {
        self.at(key, self.now)
    }

    /// The items that were stored at a tick.
    pub(crate) fn items_at(&self, tick: Tick) -> impl Iterator<Item = &Item> {
        self.items().filter_map(move |key| self.at(key, tick))
    }

    /// The keys of the items that ever existed.
    pub(crate) fn items(&self) -> impl Iterator<Item = Key> {
        self.steps.keys().copied().filter(|key| key.kind == Kind::Item)
    }

    /// What a reader could have seen of an entity from a tick until now.
    pub(crate) fn stored_since(&self, key: Key, from: Tick) -> impl Iterator<Item = Option<&Item>> {
        (from..=self.now).map(move |tick| self.at(key, tick))
    }

    /// What a write could have met, which includes the states between the writes of one commit.
    pub(crate) fn states_since(&self, key: Key, from: Tick) -> impl Iterator<Item = Option<&Item>> {
        let later = self.steps(key).iter().filter(move |step| step.tick > from);
        [self.at(key, from)].into_iter().chain(later.map(|step| step.item.as_ref()))
    }

    /// As [`states_since`](Self::states_since), for all entities at once. A commit does not show the
    /// order of its writes to different entities, so each of theirs goes with each of the others'.
    pub(crate) fn instants_since(&self, from: Tick) -> impl Iterator<Item = State> {
        (from..=self.now).flat_map(move |tick| {
            self.steps.iter().fold(vec![State::new()], |states, (&key, steps)| {
                let within = steps.iter().filter(|step| tick > from && step.tick == tick);
                let before = self.at(key, tick.saturating_sub(1).max(from));
                let options = [before].into_iter().chain(within.map(|step| step.item.as_ref()));
                let with = |item: Option<&Item>| {
                    let mut states = states.clone();
                    states
                        .iter_mut()
                        .for_each(|it| it.extend(item.map(|item| (key, item.clone()))));
                    states
                };
                options.flat_map(with).collect()
            })
        })
    }
}
