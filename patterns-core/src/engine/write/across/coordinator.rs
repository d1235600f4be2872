//! Taking the shares of one transaction through rounds together.

use std::{collections::BTreeMap, sync::OnceLock};

use futures::future::join_all;
use tokio::{sync::oneshot, time::Instant};

use super::commit::Shares;
use crate::{
    client::{Attempt, Store, spawnable},
    engine::{
        catalog::CollectionState,
        format::Raised,
        intents::note_other_tables,
        write::{
            group::Group,
            group_commit::{FRUITLESS_ROUNDS, GroupCommit, Sharing, too_slow},
            outcomes::Fate,
            plan::{Batch, Commit, Plan, plan_together},
            request::{Awaited, Write, WriteSet, Written, runtime_stopped},
            unchanged::Unchanged,
        },
    },
    model::{Error, Result},
};

/// Whether writes are to more than one partition.
pub(crate) fn spans_partitions(writes: &[Write]) -> bool {
    writes.windows(2).any(|pair| home(&pair[0]) != home(&pair[1]))
}

fn home(write: &Write) -> (String, &str) {
    (write.collection.table.name().to_ascii_lowercase(), &write.key.partition)
}

/// Applies writes to several partitions, all or none. Once the shares are being prepared, it goes on
/// even if this future is dropped.
pub(crate) async fn commit_across(writes: Vec<Write>) -> Result<Vec<Written>> {
    let collections: BTreeMap<_, _> =
        writes.iter().map(|write| (write.collection.identity(), &write.collection)).collect();
    let spans_tables = writes.windows(2).any(|pair| home(&pair[0]).0 != home(&pair[1]).0);
    for collection in collections.into_values() {
        if spans_tables {
            Box::pin(note_other_tables(collection)).await?;
        }
        outwait_format_1(collection).await?;
        collection.outwait_old_readers().await;
    }
    let (coordinator, (reply, outcome)) = (Coordinator::new(writes), oneshot::channel());
    tokio::spawn(spawnable(async move {
        let outcome = coordinator.run(&|| reply.is_closed()).await;
        // A caller who has gone needs no answer.
        let _ = reply.send(outcome);
    }));
    outcome.await.unwrap_or_else(|_| Err(runtime_stopped()))
}

/// A writer of format 1 would overwrite an intent.
pub(crate) async fn outwait_format_1(collection: &CollectionState) -> Result<()> {
    #[derive(Default)]
    struct Outwaited(OnceLock<Instant>);

    let catalog = &collection.catalog().await?.stored;
    let Some(Raised { at }) = catalog.record("raised")? else { return Ok(()) };
    let passed = (collection.table.store().now() - at).to_std().unwrap_or_default();
    let until = *collection
        .extensions
        .get::<Outwaited>()
        .0
        .get_or_init(|| Instant::now() + catalog.window.saturating_sub(passed));
    if until > Instant::now() {
        tracing::info!(wait = ?(until - Instant::now()), "waiting for the last writers of format 1");
        tokio::time::sleep_until(until).await;
    }
    Ok(())
}

pub(in crate::engine::write) struct Coordinator {
    store: Store,
    /// For each table, a group with one set for each partition.
    tables: Vec<GroupCommit>,
    /// Each set's outcome, and the positions of its writes in the transaction.
    shares: Vec<(Awaited, Vec<usize>)>,
    /// Some share has committed and is not finished.
    is_unfinished: bool,
}

impl Coordinator {
    /// There must be a write.
    pub(in crate::engine::write) fn new(writes: Vec<Write>) -> Self {
        let store = writes[0].collection.table.store().clone();
        let mut homes = BTreeMap::<String, BTreeMap<String, (Vec<Write>, Vec<usize>)>>::new();
        for (position, write) in writes.into_iter().enumerate() {
            let (table, partition) = home(&write);
            let (writes, positions) =
                homes.entry(table).or_default().entry(partition.to_owned()).or_default();
            writes.push(write);
            positions.push(position);
        }
        let (mut tables, mut shares) = (Vec::new(), Vec::new());
        for partitions in homes.into_values() {
            let (mut sets, mut table) = (Vec::new(), None);
            for (writes, positions) in partitions.into_values() {
                table.get_or_insert_with(|| writes[0].collection.table.clone());
                let (set, awaited) = WriteSet::new(writes, true);
                sets.push(set);
                shares.push((awaited, positions));
            }
            tables
                .extend(table.map(|table| GroupCommit::new(&table, sets, Sharing::OneTransaction)));
        }
        Self { store, tables, shares, is_unfinished: false }
    }

    async fn run(mut self, is_cancelled: &(dyn Fn() -> bool + Sync)) -> Result<Vec<Written>> {
        let store = self.store.clone();
        let attempts = store.retry(None, &mut self, |this| async move {
            for _ in 0..FRUITLESS_ROUNDS {
                this.round(is_cancelled).await;
                if this.has_ended() || is_cancelled() {
                    return Ok(Attempt::Done(()));
                }
                if let Some(setback) =
                    this.tables.iter_mut().filter_map(GroupCommit::take_setback).last()
                {
                    return Ok(Attempt::Again(this, setback));
                }
            }
            Ok(Attempt::Again(this, too_slow()))
        });
        let gave_up =
            attempts.await.map_err(|error| error.without_operation().context("a transaction"));
        let is_unfinished = self.is_unfinished;
        let mut written = gave_up.and(self.outcome().await)?;
        for Written { receipt, .. } in &mut written {
            receipt.delivery_pending |= receipt.changed && is_unfinished;
        }
        Ok(written)
    }

    fn has_ended(&self) -> bool {
        self.tables.iter().map(|it| it.group().pending().len()).sum::<usize>() < self.shares.len()
    }

    async fn round(&mut self, is_cancelled: &(dyn Fn() -> bool + Sync)) {
        let plans = self.read_and_plan().await;
        let Some(plans) = self.all_shares(plans) else { return };
        if let Err(error) = self.shares_of(&plans) {
            return self.tables[0].fail_all(&error);
        }
        let prepares =
            self.tables.iter_mut().zip(plans).map(|(table, batches)| table.prepare(batches));
        let batches = join_all(prepares.collect::<Vec<_>>()).await;
        if batches.iter().map(Vec::len).sum::<usize>() < self.shares.len() || is_cancelled() {
            return;
        }
        let fates = match self.shares_of(&batches) {
            Ok(shares) => shares.commit().await,
            Err(error) => return self.tables[0].fail_all(&error),
        };
        self.is_unfinished =
            fates.iter().any(|fate| matches!(fate, Fate::Committed(it) if it.is_unfinished));
        let mut fates = fates.into_iter();
        for (table, batches) in self.tables.iter_mut().zip(batches) {
            table.record(batches.into_iter().zip(fates.by_ref()).collect()).await;
        }
    }

    /// All tables share one commit's id and time, by which a trail shows what belongs together.
    async fn read_and_plan(&mut self) -> Vec<Plan> {
        if self.tables.iter().any(|table| !table.group().holders().is_empty()) {
            self.assume_nothing();
        }
        join_all(self.tables.iter_mut().map(GroupCommit::read)).await;
        // A share could not be read, and a plan without it could fail for a cause that is not true.
        if self.has_ended() {
            return Vec::new();
        }
        let groups = self.tables.iter().map(GroupCommit::group);
        let entities = groups.clone().flat_map(Group::wanted);
        let unchanged = Unchanged::of_all(entities.map(|(_, entity)| entity.unchanged()));
        let commit = Commit::new(&self.store);
        groups.map(|group| plan_together(group, commit, unchanged)).collect()
    }

    /// Acts on the plans, and gives each table's batches if every share has one.
    fn all_shares(&mut self, plans: Vec<Plan>) -> Option<Vec<Vec<Batch>>> {
        if plans.iter().any(|plan| !plan.unread.is_empty()) {
            self.assume_nothing();
        }
        let batches: Vec<_> =
            self.tables.iter_mut().zip(plans).map(|(table, plan)| table.adopt(plan)).collect();
        (batches.iter().map(Vec::len).sum::<usize>() == self.shares.len()).then_some(batches)
    }

    /// Has the next round read every entity, since a refusal rests on all shares and not on one.
    fn assume_nothing(&mut self) {
        self.tables.iter_mut().for_each(GroupCommit::assume_nothing);
    }

    fn shares_of<'a>(&'a self, batches: &'a [Vec<Batch>]) -> Result<Shares<'a>> {
        let tables = self.tables.iter().zip(batches);
        Shares::new(
            tables
                .flat_map(|(table, batches)| batches.iter().map(|batch| (table.group(), batch)))
                .collect(),
        )
    }

    /// Gives up the shares that have no outcome, follows the others up, and joins their outcomes.
    async fn outcome(self) -> Result<Vec<Written>> {
        join_all(self.tables.into_iter().map(GroupCommit::abandon)).await;
        let mut written = BTreeMap::new();
        for (awaited, positions) in self.shares {
            let placed = |error: Error| match error.operation().and_then(|at| positions.get(at)) {
                Some(&position) => error.with_operation(position),
                None => error.without_operation(),
            };
            let outcome = awaited.outcome_so_far().transpose().map_err(placed)?;
            written.extend(positions.into_iter().zip(outcome.unwrap_or_default()));
        }
        Ok(written.into_values().collect())
    }

    /// Reads every entity, plans, and gives what `look` makes of the shares. It writes nothing.
    pub(in crate::engine::write) async fn plan_only<T>(
        mut self,
        look: impl FnOnce(Vec<(&Group, &Batch)>, Shares<'_>) -> Result<T>,
    ) -> Result<T> {
        self.assume_nothing();
        let (mut batches, mut rounds) = (None, 0..FRUITLESS_ROUNDS);
        while batches.is_none() && !self.has_ended() && rounds.next().is_some() {
            let plans = self.read_and_plan().await;
            batches = self.all_shares(plans);
        }
        let Some(batches) = batches else {
            return Err(self.outcome().await.err().unwrap_or_else(too_slow));
        };
        let all = self
            .tables
            .iter()
            .zip(&batches)
            .flat_map(|(table, own)| own.iter().map(|batch| (table.group(), batch)));
        look(all.collect(), self.shares_of(&batches)?)
    }
}
