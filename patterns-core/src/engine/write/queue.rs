//! Gathering the writes that wait for one partition into group commits.
//!
//! A write waits for earlier writes to its own entities, and briefly for the round that is under
//! way. It waits for nothing else. Each Tokio runtime has queues of its own, so a write never
//! depends on a runtime that may be idle or gone.

use std::{
    collections::{HashMap, HashSet, VecDeque},
    hash::{BuildHasher, RandomState},
    sync::{Arc, Weak},
};

use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::{runtime, time::Instant};

use super::{
    group_commit::{GroupCommit, Sharing},
    request::{Write, WriteSet, Written},
    turn::Turn,
};
use crate::{
    client::{Meters, Options, Table},
    engine::catalog::CollectionState,
    model::{Error, ErrorKind, Result},
};

/// The most sets in one group, so that the first callers are not kept for the last.
const GROUP_SETS: usize = 1000;

/// A runtime, a table in lower case, and a partition.
type QueueName = (runtime::Id, String, String);

/// A store's queues. Each lives for as long as a task works on it.
#[derive(Default)]
struct Queues(Mutex<HashMap<QueueName, Weak<Queue>>>);

struct Queue {
    name: QueueName,
    table: Table,
    runtime: runtime::Handle,
    hasher: RandomState,
    turn: Arc<tokio::sync::Mutex<()>>,
    state: Mutex<QueueState>,
}

#[derive(Default)]
struct QueueState {
    /// The sets that have not started, in order.
    waiting: VecDeque<Waiting>,
    /// The earlier ones that wait for an entity, and all of their entities.
    blocked: VecDeque<Waiting>,
    awaited: HashSet<EntityHash>,
    /// The entities of the sets that are under way, and by how many each is written.
    claimed: HashMap<EntityHash, usize>,
    under_way: usize,
    /// A task is about to start a group.
    is_gathering: bool,
    /// When a set last had an outcome other than giving up.
    progress: Option<Instant>,
}

/// Two entities with one hash only wait for each other.
type EntityHash = u64;

struct Waiting {
    set: WriteSet,
    entities: Vec<EntityHash>,
    since: Instant,
    meters: Meters,
}

/// A set's hold on its entities.
struct Claim {
    queue: Arc<Queue>,
    entities: Vec<EntityHash>,
}

/// Applies writes to one partition, all or none.
pub(crate) async fn submit(writes: Vec<Write>) -> Result<Vec<Written>> {
    let Some(first) = writes.first() else { return Ok(Vec::new()) };
    for write in &writes {
        write.collection.outwait_old_readers().await;
    }
    let queue = Queue::of(&first.collection.table, &first.key.partition);
    let hash = |write: &Write| queue.hasher.hash_one((write.collection.kind, &write.key.id));
    let entities = writes.iter().map(hash).collect();
    let (set, awaited) = WriteSet::new(writes, true);
    let (since, meters) = (Instant::now(), Meters::current());
    queue.change(|state| state.waiting.push_back(Waiting { set, entities, since, meters }));
    // The queue must end with its runtime's tasks, even if this future lives on.
    drop(queue);
    awaited.outcome().await
}

impl Queue {
    fn of(table: &Table, partition: &str) -> Arc<Self> {
        let runtime = runtime::Handle::current();
        let name = (runtime.id(), table.name().to_ascii_lowercase(), partition.to_owned());
        let queues = table.store().extensions().get::<Queues>();
        let mut queues = queues.0.lock();
        queues.get(&name).and_then(Weak::upgrade).unwrap_or_else(|| {
            let (table, (hasher, turn, state)) = (table.clone(), Default::default());
            let queue = Arc::new(Self { name: name.clone(), table, runtime, hasher, turn, state });
            queues.insert(name, Arc::downgrade(&queue));
            queue
        })
    }

    /// Changes the state, and has a group gathered if sets could then start.
    fn change<T>(self: &Arc<Self>, change: impl FnOnce(&mut QueueState) -> T) -> T {
        let mut state = self.state.lock();
        let output = change(&mut state);
        let has_room = state.under_way < self.table.store().options().queue;
        if has_room
            && !state.waiting.is_empty()
            && !std::mem::replace(&mut state.is_gathering, true)
        {
            drop(state);
            // A task of its own, so that no caller's cancellation can stop the others' writes.
            self.runtime.spawn(self.clone().run_group());
        }
        output
    }

    fn run_group(self: Arc<Self>) -> BoxFuture<'static, ()> {
        Box::pin(async move {
            let options = self.table.store().options();
            let turn = Turn::take(self.turn.clone(), options.patience()).await;
            // Lets callers that are ready to run join this group. A lone writer waits for no timer.
            tokio::task::yield_now().await;
            let (mut sets, mut meters) = (Vec::new(), Meters::default());
            for waiting in self.change(|state| state.gather(options)) {
                meters.include(&waiting.meters);
                let claim = Claim { queue: self.clone(), entities: waiting.entities };
                sets.push(WriteSet { _claim: Some(Box::new(claim)), ..waiting.set });
            }
            let on_progress = || self.state.lock().progress = Some(Instant::now());
            let run = GroupCommit::new(&self.table, sets, Sharing::Callers).run(turn, on_progress);
            meters.scope(run).await;
        })
    }
}

impl QueueState {
    /// Takes the sets that may start, and claims their entities.
    fn gather(&mut self, options: &Options) -> Vec<Waiting> {
        let (mut group, mut collections) = (Vec::new(), Vec::new());
        let room = GROUP_SETS.min(options.queue.saturating_sub(self.under_way));
        while let Some(next) = self.waiting.pop_front() {
            let is_held = |it| self.claimed.contains_key(it) || self.awaited.contains(it);
            if next.set.reply.is_cancelled() {
                continue;
            } else if next.entities.iter().any(is_held) {
                self.awaited.extend(&next.entities);
                self.block(next);
            } else if self.progress.map_or(next.since, |it| it.max(next.since)).elapsed()
                > options.deadline
            {
                let why = "gave up at the deadline, behind earlier writes to the partition";
                next.set.reply.send(Err(Error::new(ErrorKind::DeadlineExceeded, why)), true);
            } else if group.len() < room && joins(&mut collections, &next.set) {
                group.push(next);
            } else {
                self.waiting.push_front(next);
                break;
            }
        }
        for &entity in group.iter().flat_map(|waiting| &waiting.entities) {
            *self.claimed.entry(entity).or_default() += 1;
        }
        (self.under_way, self.is_gathering) = (self.under_way + group.len(), false);
        group
    }

    /// Before the list grows, it lets go of the sets whose callers have gone.
    fn block(&mut self, waiting: Waiting) {
        if self.blocked.len() == self.blocked.capacity() {
            self.blocked.retain(|it| !it.set.reply.is_cancelled());
            self.blocked.reserve(self.blocked.len());
        }
        self.blocked.push_back(waiting);
    }

    fn release(&mut self, entities: &[EntityHash]) {
        self.under_way -= 1;
        for entity in entities {
            let sets = self.claimed.remove(entity).unwrap_or_default();
            if sets > 1 {
                self.claimed.insert(*entity, sets - 1);
            } else if self.awaited.contains(entity) {
                self.awaited.clear();
                self.blocked.append(&mut self.waiting);
                std::mem::swap(&mut self.blocked, &mut self.waiting);
            }
        }
    }
}

/// A collection that was opened twice may declare other patterns, so a group takes only one of the
/// two.
fn joins(collections: &mut Vec<Arc<CollectionState>>, set: &WriteSet) -> bool {
    set.writes.iter().all(|Write { collection, .. }| {
        let known = collections.iter().find(|known| known.kind == collection.kind);
        known.map(|known| Arc::ptr_eq(known, collection)).unwrap_or_else(|| {
            collections.push(collection.clone());
            true
        })
    })
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.queue.change(|state| state.release(&self.entities));
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        let queues = self.table.store().extensions().get::<Queues>();
        let mut queues = queues.0.lock();
        if queues.get(&self.name).is_some_and(|listed| listed.strong_count() == 0) {
            queues.remove(&self.name);
        }
    }
}
