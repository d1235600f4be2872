//! Every state that the items have been in, and whether a refusal is true of one.

use std::sync::{
    Arc,
    atomic::{AtomicI32, Ordering::Relaxed},
};

use async_trait::async_trait;
use parking_lot::Mutex;
use patterns_core::{Collection, Error, ErrorKind, backend::Operation};

use crate::{
    coverage::Event,
    model::{CallId, Item, Shape, Write},
    oracle::{State, is_refused},
    scenario::Feature,
    violation::{Verdict, ensure},
    watcher::Judge,
    world::World,
};

pub(super) struct Truth {
    pub(super) world: Arc<World>,
    /// The unique index that is fought over.
    pub(super) index: Feature,
    /// Read directly.
    items: Collection<Item>,
    states: Mutex<Vec<State>>,
    calls: AtomicI32,
}

pub(super) struct Call {
    pub(super) id: CallId,
    /// The number of the state in which it began.
    start: usize,
}

impl Truth {
    pub(super) fn of(world: Arc<World>, items: Collection<Item>, index: Feature) -> Arc<Self> {
        let states = Mutex::new(vec![State::new()]);
        Arc::new(Self { world, index, items, states, calls: 1.into() })
    }

    pub(super) fn now(&self) -> State {
        self.states.lock().last().cloned().unwrap_or_default()
    }

    pub(super) fn begin(&self) -> Call {
        Call { id: self.calls.fetch_add(1, Relaxed), start: self.states.lock().len() - 1 }
    }

    pub(super) fn check_refusal(&self, call: &Call, writes: &[Write], error: &Error) -> Verdict {
        let (id, kind, states) = (call.id, error.kind(), &self.states.lock()[call.start..]);
        ensure!(
            states.iter().any(|state| is_refused(kind, (id, writes), state, &[self.index])),
            TrueError,
            "#{id} {writes:?} fails with {error:?}, which is true of none of {states:?}"
        );
        // More calls have begun since than the slow process makes at once.
        let is_raced = kind == ErrorKind::UniqueViolation && self.calls.load(Relaxed) > id + 2;
        self.world.count(Event::RefusedInRace, is_raced);
        Ok(())
    }
}

/// Looks at the items after each commit that could have changed them.
#[async_trait]
impl Judge for Truth {
    async fn applied(&self, _: &str, _: &str, batch: &[Operation]) -> Verdict {
        let mut keys = batch.iter().map(|it| &it.row().key);
        if keys.any(|key| key.starts_with("item:") || key.contains("~transaction:")) {
            let items = self.items.scan_table().await?;
            let state: State = items.into_iter().map(|it| (it.model_key(), it)).collect();
            if state != self.now() {
                self.states.lock().push(state);
            }
        }
        Ok(())
    }
}
