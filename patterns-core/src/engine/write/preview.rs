//! The rows that a write would touch.

use std::fmt;

use super::{
    across::{Coordinator, Shares, spans_partitions},
    group::Group,
    group_commit::{FRUITLESS_ROUNDS, GroupCommit, Sharing, too_slow},
    plan::Batch,
    request::{Write, WriteSet},
};
use crate::{
    client::Table,
    engine::sums::total_and_copy,
    model::{Address, Operation, Result},
};

/// A row that a write would touch; see [`Transaction::preview`](crate::Transaction::preview).
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct PlannedRow {
    /// What would be done to it.
    pub effect: Effect,
    /// The table that it is in.
    pub table: String,
    /// The PartitionKey. Rows in the entity's own partition share one batch.
    pub partition: String,
    /// The RowKey.
    pub key: String,
}

/// What a write does to a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Effect {
    /// It is added or changed. A deleted entity's row is changed into a tombstone.
    Write,
    /// It is deleted.
    Delete,
    /// It carries messages for other partitions, and is deleted once they are delivered.
    Outbox,
    /// It exists only while a transaction across partitions is under way.
    Temporary,
}

impl PlannedRow {
    fn new(effect: Effect, table: &Table, Address { partition, key }: Address) -> Self {
        Self { effect, table: table.name().to_owned(), partition, key }
    }
}

impl fmt::Display for PlannedRow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} ({:?}, {:?})", self.effect, self.partition, self.key)
    }
}

/// Reads and plans these writes as one set, and sends nothing.
pub(crate) async fn preview(writes: Vec<Write>) -> Result<Vec<PlannedRow>> {
    let Some(table) = writes.first().map(|write| write.collection.table.clone()) else {
        return Ok(Vec::new());
    };
    if spans_partitions(&writes) {
        return Coordinator::new(writes).plan_only(rows_across).await;
    }
    let (set, awaited) = WriteSet::new(writes, false);
    let mut planning = GroupCommit::new(&table, vec![set], Sharing::OneCaller);
    for _ in 0..FRUITLESS_ROUNDS {
        planning.assume_nothing();
        let (mut plan, group) = (planning.read_and_plan().await, planning.group());
        if group.pending().is_empty() {
            return awaited.outcome().await.map(|_| Vec::new());
        }
        if plan.unread.is_empty() {
            plan.answers.pop().map(|(_, answer)| answer).transpose()?;
            return plan.batches.pop().map_or(Ok(Vec::new()), |batch| rows_of(group, &batch));
        }
    }
    Err(too_slow())
}

fn rows_across(batches: Vec<(&Group, &Batch)>, shares: Shares<'_>) -> Result<Vec<PlannedRow>> {
    let mut rows = Vec::new();
    for (group, batch) in batches {
        rows.extend(rows_of(group, batch)?);
    }
    rows.extend(
        shares.scaffolding().map(|(table, at)| PlannedRow::new(Effect::Temporary, table, at)),
    );
    Ok(rows)
}

fn rows_of(group: &Group, batch: &Batch) -> Result<Vec<PlannedRow>> {
    let mut rows = Vec::new();
    let mut add = |effect, at| rows.push(PlannedRow::new(effect, group.table(), at));
    let effect = |is_delete| if is_delete { Effect::Delete } else { Effect::Write };
    for plan in batch.entities.values() {
        for operation in &plan.layout.operations {
            add(effect(matches!(operation, Operation::Delete(..))), Address::of(operation.row()));
        }
        for (address, change) in &plan.rows {
            add(effect(change.row.is_none()), address.clone());
        }
    }
    for (name, change) in batch.sum_changes(group)? {
        let stripe = batch.stripe(group, &name)?;
        let followers = total_and_copy(&stripe).filter(|_| change.has_total);
        add(Effect::Write, stripe);
        followers.into_iter().flat_map(<[_; 2]>::from).for_each(|it| add(Effect::Write, it));
    }
    for (_, row) in batch.outbox_rows(group, 0)? {
        add(Effect::Outbox, Address::of(&row));
    }
    Ok(rows)
}
