//! A sweep's part: finishing the erasures that were cut short, and closing those past the grace.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use futures::TryStreamExt;

use super::{
    entity,
    kept::{check_erasable, erasure, forget},
    marks::{Others, settle_marks},
    partition::{self, Resumed},
    passages::{self, sweep_passages},
    record::{Record, Stage, Subject, records_of, scrub_reminder},
};
use crate::{
    engine::{
        catalog::CollectionState,
        hooks::{Erasure, Extent},
        report::{Finding, Problem, Report},
        sums::fold_sums_in,
    },
    model::{Address, ETag, IfMatch, Operation, PAGE_ROWS, Result, StoredRow},
};

/// What [`sweep_erasures`] has done.
#[derive(Default)]
pub(crate) struct SweptErasures {
    finished: u64,
    /// How many passages it has removed.
    passages: usize,
    /// Their records are removed.
    closed: u64,
    /// The partitions that are in use again.
    given_up: Vec<String>,
    /// The ETag of the row which says that a scrub is owed, by this sweep or by one that died.
    reminder: Option<ETag>,
}

impl SweptErasures {
    pub(crate) fn report(&self) -> Report {
        let mut report = Report { removed_rows: self.closed, ..Report::default() };
        let detail = "an erasure of this partition failed, and it has been written to since, so the \
                      rest was kept, perhaps without its earlier history; if it should still go, \
                      call `erase_partition` again";
        for partition in self.given_up.iter().cloned() {
            let at = Address { partition, key: String::new() };
            report.add(Finding::new(Problem::UnfinishedErasure, &at, detail));
        }
        report
    }

    /// Whether the store must be scrubbed at the end of the sweep.
    pub(crate) fn need_scrub(&self) -> bool {
        self.finished + self.closed > 0 || self.passages > 0 || self.reminder.is_some()
    }

    /// Notes that the sweep has removed all that it should, and has then scrubbed the store.
    pub(crate) async fn scrubbed(&self, collection: &CollectionState) -> Result<()> {
        let Some(etag) = self.reminder.clone() else { return Ok(()) };
        let delete = Operation::Delete(scrub_reminder(collection.kind), IfMatch::ETag(etag));
        collection.table.commit_what_applies(vec![delete]).await.map(drop)
    }
}

/// It must come before tombstones go, since they tell what is erased. It takes one request if there
/// is nothing to do.
pub(crate) async fn sweep_erasures(
    collection: &Arc<CollectionState>,
    cutoff: DateTime<Utc>,
) -> Result<SweptErasures> {
    let (table, mut swept) = (&collection.table, SweptErasures::default());
    let reminder = scrub_reminder(collection.kind);
    let (passage_prefix, mut passages) = (passages::prefix(collection.kind), Vec::new());
    let mut rows = table.rows(records_of(collection.kind)).try_chunks(PAGE_ROWS);
    while let Some(window) = rows.try_next().await.map_err(|failed| failed.1)? {
        let mut due = Vec::new();
        for row in window {
            if row.key == reminder.key {
                swept.reminder.get_or_insert(row.etag);
                continue;
            }
            if row.key.starts_with(&passage_prefix) {
                passages.push(row);
                continue;
            }
            let record = Record::read(&row)?;
            if record.stage == Stage::Done {
                due.extend((row.timestamp < cutoff).then_some((row, record)));
                continue;
            }
            let partition = record.subject.partition.clone();
            let resumed = Box::pin(resume(collection, (record, row.timestamp), cutoff)).await?;
            swept.finished += u64::from(resumed != Resumed::NotYet);
            swept.given_up.extend((resumed == Resumed::GivenUp).then_some(partition));
            let row = table.get(&row.partition, &row.key).await?;
            if let Some(row) = row.filter(|row| row.timestamp < cutoff) {
                let record = Record::read(&row)?;
                due.extend((record.stage == Stage::Done).then_some((row, record)));
            }
        }
        if !due.is_empty() {
            check_erasable(collection).await?;
            let etags = table.commit_repeatable(&[Operation::Upsert(reminder.clone())]).await?;
            swept.reminder = etags.into_iter().next().flatten();
            swept.closed += Box::pin(close(collection, due, cutoff)).await?;
        }
    }
    swept.passages = Box::pin(sweep_passages(collection, passages, cutoff)).await?;
    Ok(swept)
}

async fn resume(
    collection: &Arc<CollectionState>,
    (record, written): (Record, DateTime<Utc>),
    cutoff: DateTime<Utc>,
) -> Result<Resumed> {
    check_erasable(collection).await?;
    let Some(key) = record.subject.key() else {
        return partition::resume(collection, (record, written), written < cutoff).await;
    };
    let has_ended = entity::resume(collection, &key, record, written < cutoff).await?;
    Ok(if has_ended { Resumed::Finished } else { Resumed::NotYet })
}

/// Removes what came late, the patterns' blanks, and then the records.
async fn close(
    collection: &Arc<CollectionState>,
    due: Vec<(StoredRow, Record)>,
    cutoff: DateTime<Utc>,
) -> Result<u64> {
    let (rows, records): (Vec<_>, Vec<_>) = due.into_iter().unzip();
    let subjects: Vec<_> = records.iter().flat_map(Record::subjects).collect();
    settle_marks(collection, &subjects, Others::Settle).await?;
    // A sweep that finished one of them may have found its sums too busy.
    for partition in Subject::partitions(&subjects) {
        Box::pin(fold_sums_in(collection, partition, false)).await?;
    }
    for Record { subject, removed_at, given_up, stretches, .. } in records {
        let mut parts: Vec<_> =
            stretches.into_iter().map(|(of, it)| (of, Extent::Stretch(it))).collect();
        if subject.id.is_none() {
            // What was given up has had its grace, and a change without a head may be a newcomer's.
            let before = if given_up { Some(DateTime::UNIX_EPOCH) } else { removed_at };
            parts.push((subject, Extent::ByHeads { before }));
        }
        for (subject, extent) in parts {
            let last = Erasure { cutoff: Some(cutoff), ..erasure(collection, &subject, extent) };
            forget(&collection.patterns, &last).await?;
        }
    }
    Ok(collection.table.delete_unchanged(&rows).await? as u64)
}
