//! Taking a group of write sets through rounds until each has an outcome.

use std::{collections::BTreeSet, time::Duration};

use futures::future::{BoxFuture, join3};
use tokio::{
    task::JoinHandle,
    time::{Instant, timeout},
};

use super::{
    ahead,
    background::{Background, Task},
    commit::commit,
    ended::remove_ended,
    entity_state::{EntityId, Event, Events},
    group::Group,
    outcomes::Fate,
    plan::{Batch, Plan, plan_round},
    prepare::{announcements, conflicts, marks, uploads},
    read::{lapsed_catalogs, read_catalogs, read_entities},
    request::{Write, WriteSet, runtime_stopped},
    turn::Turn,
};
use crate::{
    client::{Attempt, Options, Table, spawnable},
    engine::read::HELD_BYTES,
    model::{Error, ErrorKind, Result},
};

/// How many rounds in a row may only find things out before that counts as a setback.
pub(super) const FRUITLESS_ROUNDS: usize = 8;

/// The setback after that many.
pub(super) fn too_slow() -> Error {
    Error::new(ErrorKind::Unavailable, "the store was too slow")
}

/// Whose writes are in a group.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Sharing {
    /// Those of one bulk call. Each phase waits for all of them, which fills the batches.
    OneCaller,
    /// Those of many callers. One that is slow to read or prepare is left to a later round.
    Callers,
    /// Those of one transaction across partitions, whose coordinator calls the phases.
    OneTransaction,
}

pub(super) struct GroupCommit {
    group: Group,
    sharing: Sharing,
    background: Background,
    /// The first round's plan and when it was made, if that was done ahead.
    planned: Option<(Plan, Instant)>,
    follow_ups: Vec<JoinHandle<()>>,
}

impl GroupCommit {
    pub(super) fn new(table: &Table, sets: Vec<WriteSet>, sharing: Sharing) -> Self {
        let (background, planned, follow_ups) = Default::default();
        Self {
            group: Group::new(table, sets, sharing == Sharing::OneTransaction),
            sharing,
            background,
            planned,
            follow_ups,
        }
    }

    /// One round, but for its follow-up. Says whether there was anything to do.
    async fn round(&mut self) -> bool {
        let plan = match self.planned.take() {
            Some((plan, made)) if made.elapsed() < self.options().patience() * 3 => plan,
            _ => self.read_and_plan().await,
        };
        let has_work = !plan.is_empty();
        let batches = self.adopt(plan);
        let batches = self.prepare(batches).await;
        self.record(commit(&self.group, batches, self.sharing == Sharing::Callers).await).await;
        has_work
    }

    pub(super) async fn read_and_plan(&mut self) -> Plan {
        self.read().await;
        plan_round(&self.group).await
    }

    pub(super) async fn read(&mut self) {
        self.group.begin_round();
        let removals = self.group.take_removals();
        if !removals.is_empty() {
            let task = remove_ended(self.group.table(), removals, commit_apart);
            self.perform(vec![task], self.options().patience()).await;
        }
        let bytes = if self.sharing == Sharing::OneCaller { HELD_BYTES } else { u64::MAX };
        let has_paused = self.group.collections().any(|it| it.lapsed_catalog().is_some());
        let (events, downloads) = match has_paused {
            true => Box::pin(self.read_after_a_pause(bytes)).await,
            false => read_entities(&self.group, bytes).await,
        };
        self.group.learn(events);
        self.perform(downloads, Duration::ZERO).await;
        self.group.use_catalogs(read_catalogs(&self.group).await);
    }

    /// Renews the catalogs while it reads the entities. Inserts have none to read, so they are
    /// prepared meanwhile as the last catalogs would have it, which have seldom changed.
    async fn read_after_a_pause(&mut self, bytes: u64) -> (Events, Vec<Task>) {
        let mut tasks = Vec::new();
        if let Some(lapsed) =
            lapsed_catalogs(&self.group).filter(|_| self.sharing == Sharing::Callers)
        {
            self.group.use_catalogs(lapsed);
            tasks = ahead::tentative(&self.group, &plan_round(&self.group).await.batches);
        }
        let patience = Some(self.options().patience());
        let (read, catalogs, prepared) = join3(
            read_entities(&self.group, bytes),
            read_catalogs(&self.group),
            self.background.run(tasks, patience),
        )
        .await;
        self.group.learn(prepared);
        self.group.use_catalogs(catalogs);
        read
    }

    /// Acts on what a plan has found without a request, and gives its batches.
    pub(super) fn adopt(&mut self, Plan { batches, answers, unread }: Plan) -> Vec<Batch> {
        self.group.learn(unread.into_iter().map(|id| (id, Event::MustRead)).collect());
        answers.into_iter().for_each(|(set, answer)| self.group.answer(set, answer));
        batches
    }

    /// Gives the batches that are ready to commit. The others are planned anew in the next round.
    pub(super) async fn prepare(&mut self, mut batches: Vec<Batch>) -> Vec<Batch> {
        let overturned = self.perform(uploads(&self.group, &batches), Duration::ZERO).await;
        batches.retain(|batch| !batch.holds_any(&overturned));
        let mut tasks = marks(&self.group, &batches, false);
        // A coordinator can announce beside its intents, which saves a round trip if there is no mark.
        if self.sharing != Sharing::OneTransaction || !tasks.is_empty() {
            // First, so that a crash seldom leaves a mark that the journal does not know of.
            tasks.splice(..0, announcements(&self.group, &batches));
        }
        if self.sharing != Sharing::OneCaller {
            if !tasks.is_empty() {
                tasks.extend(ahead::stripes(&self.group, &batches));
            }
            self.background.run(ahead::totals(&self.group, &batches), Some(Duration::ZERO)).await;
        }
        let overturned = self.perform(tasks, self.options().patience()).await;
        batches.retain(|batch| !batch.holds_any(&overturned));
        batches
    }

    pub(super) async fn record(&mut self, sent: Vec<(Batch, Fate)>) {
        let suspects = conflicts(&self.group, &sent);
        sent.into_iter().for_each(|(batch, fate)| self.group.record(batch, fate));
        if let Some(inspection) = suspects {
            self.group.learn(inspection.await);
        }
    }

    /// Starts the follow-ups, each in a task that goes on whatever becomes of this one.
    fn follow_up(&mut self) {
        let is_bulk = self.sharing == Sharing::OneCaller;
        let runs = self.group.take_follow_ups().into_iter().map(|it| it.run(mend_once, is_bulk));
        self.follow_ups.retain(|task| !task.is_finished());
        self.follow_ups.extend(runs.map(|run| tokio::spawn(spawnable(run))));
    }

    /// Runs tasks, and gives the entities whose plans they have overturned.
    async fn perform(&mut self, tasks: Vec<Task>, patience: Duration) -> BTreeSet<EntityId> {
        let patience = (self.sharing == Sharing::Callers).then_some(patience);
        let events = self.background.run(tasks, patience).await;
        self.group.learn(events)
    }

    fn options(&self) -> &Options {
        self.group.table().store().options()
    }
}

/// The loops around the rounds.
impl GroupCommit {
    /// Does it all, each round in a turn at the partition.
    pub(super) async fn run(mut self, mut turn: Turn, on_progress: impl Fn() + Sync) {
        self.commit_all(Some(&mut turn), &on_progress).await;
        turn.end_with(Box::pin(self.finish())).await;
    }

    /// Runs rounds until every set has committed or failed. [`finish`](Self::finish) does the rest.
    ///
    /// The deadline counts from the first setback since a set last had an outcome, so no amount of
    /// work can use it up.
    pub(super) async fn commit_all(
        &mut self,
        mut turn: Option<&mut Turn>,
        on_progress: &(dyn Fn() + Sync),
    ) {
        let store = self.group.table().store().clone();
        while !self.group.pending().is_empty() {
            let attempts = store.retry(None, (&mut *self, &mut turn), |(this, turn)| async move {
                Ok(match this.advance(turn, on_progress).await? {
                    Some(setback) => Attempt::Again((this, turn), setback),
                    None => Attempt::Done(()),
                })
            });
            match attempts.await {
                Err(error) if error.kind() == ErrorKind::DeadlineExceeded => {
                    self.group.give_up(&error)
                }
                // Dropping the sets tells their callers that the runtime has stopped.
                Err(_) => return,
                Ok(()) => {}
            }
        }
    }

    /// Runs rounds until a set has an outcome, or there is a setback to wait out.
    async fn advance(
        &mut self,
        turn: &mut Option<&mut Turn>,
        on_progress: &(dyn Fn() + Sync),
    ) -> Result<Option<Error>> {
        let (before, mut fruitless, mut waits) = (self.group.pending().len(), 0, false);
        while fruitless < FRUITLESS_ROUNDS {
            self.learn_from_background(waits).await?;
            self.group.drop_cancelled();
            let round = async {
                let has_work = self.round().await;
                // Before the turn ends, so that the writes behind it count from now.
                self.group.take_progress().then(on_progress);
                has_work
            };
            let has_work = match turn {
                Some(turn) => turn.run(round).await,
                None => round.await,
            };
            let (pending, setback) = (self.group.pending().len(), self.group.take_setback());
            if pending > 0 {
                turn.iter_mut().for_each(|turn| turn.hand_on());
                self.follow_up();
            }
            if pending < before || setback.is_some() {
                return Ok(setback.filter(|_| pending == before));
            }
            waits = !has_work && !self.background.is_empty();
            fruitless += usize::from(!waits);
        }
        Ok(Some(too_slow()))
    }

    /// Takes in what ended tasks have found. If it `waits` for one, a caller who goes ends the wait
    /// too, since later writes to that caller's entities can then start.
    async fn learn_from_background(&mut self, waits: bool) -> Result<()> {
        let patience = self.options().patience();
        loop {
            if let Ok(events) = timeout(patience, self.background.ended(waits)).await {
                self.group.learn(events.ok_or_else(runtime_stopped)?);
                return Ok(());
            }
            if self.group.pending().values().any(|it| it.set.reply.is_cancelled()) {
                return Ok(());
            }
        }
    }

    /// Follows up the last round, and clears away what tasks in the background still leave.
    pub(super) async fn finish(mut self) {
        let is_bulk = self.sharing == Sharing::OneCaller;
        loop {
            let runs: Vec<_> = self
                .group
                .take_follow_ups()
                .into_iter()
                .map(|it| it.run(mend_once, is_bulk))
                .collect();
            if !runs.is_empty() {
                Box::pin(futures::future::join_all(runs)).await;
            }
            if self.background.is_empty() {
                break;
            }
            let Some(events) = self.background.ended(true).await else { break };
            self.group.learn(events);
        }
        futures::future::join_all(self.follow_ups).await;
    }

    /// Whether no entity has to be read. What a plan assumes is checked by its commits, so such a
    /// group may be planned while earlier writes are still under way.
    pub(super) fn is_all_assumed(&self) -> bool {
        self.group.wanted().all(|(_, entity)| entity.is_assumed())
    }

    pub(super) async fn plan_ahead(&mut self) {
        if self.is_all_assumed() {
            self.planned = Some((self.read_and_plan().await, Instant::now()));
        }
    }

    /// Has the next round read every entity.
    pub(super) fn assume_nothing(&mut self) {
        self.group.learn(self.group.wanted().map(|(id, _)| (id, Event::MustRead)).collect());
    }

    pub(super) fn group(&self) -> &Group {
        &self.group
    }

    pub(super) fn take_setback(&mut self) -> Option<Error> {
        self.group.take_setback()
    }

    pub(super) fn fail_all(&mut self, error: &Error) {
        self.group.fail_all(error);
    }

    /// Drops the sets that have no outcome, and [finishes](Self::finish).
    pub(super) async fn abandon(mut self) {
        self.group.abandon();
        self.finish().await;
    }
}

/// Outside the queue, where these sets could wait for the very group that waits for them.
fn commit_apart(table: &Table, sets: Vec<WriteSet>) -> BoxFuture<'static, ()> {
    let mut group = GroupCommit::new(table, sets, Sharing::OneCaller);
    Box::pin(async move {
        group.commit_all(None, &|| ()).await;
        group.finish().await;
    })
}

/// One round and no more: a rival who spoils it is rewriting those rows anyway.
fn mend_once(table: &Table, mends: Vec<Write>) -> BoxFuture<'static, ()> {
    let sets = mends.into_iter().map(|mend| WriteSet::new(vec![mend], false).0).collect();
    let mut mending = GroupCommit::new(table, sets, Sharing::OneCaller);
    Box::pin(async move {
        mending.round().await;
        for follow_up in mending.group.take_follow_ups() {
            follow_up.run(|_, _| Box::pin(async {}), true).await;
        }
    })
}
