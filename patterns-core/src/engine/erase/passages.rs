//! Keeping the way to an entity's earlier keys when a partition on that way is erased.
//!
//! An erasure finds those keys by the recorded changes of each move, and a partition takes its own
//! along. So it first leaves a *passage* for each move into it, which has its keys only as digests.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use bytes::Bytes;
use chrono::{DateTime, Utc};
use futures::TryStreamExt;
use serde::{Deserialize, Serialize};

use super::{
    kept::{check_erasable, recorded, recorded_ends},
    lives::lives,
    record::{PARTITION, Subject},
};
use crate::{
    client::Attempt,
    engine::{
        catalog::CollectionState,
        format::{Header, damaged, header},
        hooks::{ChangeStamp, Recorded, RecordedChange, entity_digest, partition_digest},
    },
    model::{Error, ErrorKind, KeyRange, Operation, Result, Row, RowQuery, StoredRow, limits},
};

const PROPERTY: &str = "tp_passage";

/// A move from one key to another, each given by its [digest](entity_digest).
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Move {
    /// The earlier key itself, unless its partition was erased.
    pub(super) source: Option<Subject>,
    pub(super) from: String,
    pub(super) to: String,
    pub(super) commit: u64,
    pub(super) time: DateTime<Utc>,
}

impl Move {
    /// The move that a change under the key with the digest `to` is the insert of.
    pub(super) fn arriving(to: &str, change: &RecordedChange) -> Option<Self> {
        let Recorded::MovedFrom(partition, id) = change.what.clone() else { return None };
        let (from, to) = (entity_digest(&partition, &id), to.to_owned());
        let source = Some(Subject { partition, id: Some(id) });
        Some(Self { source, from, to, commit: change.commit, time: change.stamp.time })
    }

    /// Whether a change under the earlier key is this move's delete.
    pub(super) fn departs_with(&self, change: &RecordedChange) -> bool {
        let Recorded::MovedTo(partition, id) = &change.what else { return false };
        change.commit == self.commit && entity_digest(partition, id) == self.to
    }
}

/// An entity's stay under a key of an erased partition.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Passage {
    pub(super) arrival: Move,
    pub(super) end: End,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum End {
    /// It moved on, with this commit.
    Left(u64),
    Deleted,
    /// It was there when the erasure began, and may move on until that has removed it.
    Open,
    /// It was open, and gone by this time.
    Gone(DateTime<Utc>),
}

impl Passage {
    /// Whether the entity may have moved on at this time, beside the erasure.
    pub(super) fn was_open_at(&self, time: DateTime<Utc>) -> bool {
        let is_before_end = match self.end {
            End::Left(_) | End::Deleted => false,
            End::Open => true,
            End::Gone(at) => time <= at,
        };
        self.arrival.time <= time && is_before_end
    }

    fn read(row: &Row) -> Result<Self> {
        let json = row.get(PROPERTY).and_then(|it| it.as_bytes());
        let passage = json.and_then(|it| serde_json::from_slice(it).ok());
        passage.ok_or_else(|| damaged(PROPERTY).context(limits::describe(row)))
    }

    fn key(&self, kind: &str) -> String {
        format!("{}{}:{:016x}", prefix(kind), self.arrival.to, self.arrival.commit)
    }

    fn row(&self, kind: &str) -> Result<Row> {
        let json = serde_json::to_vec(self).map_err(|_| damaged(PROPERTY))?;
        Ok(Row::new(PARTITION, self.key(kind)).with(PROPERTY, Bytes::from(json)))
    }
}

/// What the RowKeys of a kind's passages begin with. They lie among its records, for a sweep to meet.
pub(super) fn prefix(kind: &str) -> String {
    format!("{kind}:via:")
}

/// The passages under the keys whose digests begin so.
async fn rows_at(collection: &CollectionState, digest: &str) -> Result<Vec<StoredRow>> {
    let keys = KeyRange::prefix(&format!("{}{digest}", prefix(collection.kind)));
    collection.table.rows(RowQuery::partition(PARTITION).keys(keys)).try_collect().await
}

fn keeps_records(collection: &CollectionState) -> bool {
    collection.patterns.iter().any(|it| it.descriptor.keeps_records)
}

pub(super) async fn passages_at(
    collection: &CollectionState,
    digest: &str,
) -> Result<Vec<Passage>> {
    if !keeps_records(collection) {
        return Ok(Vec::new());
    }
    rows_at(collection, digest).await?.iter().map(|row| Passage::read(row)).collect()
}

/// Stores the passages of a partition that patterns are about to forget, and takes its keys out of
/// all others. Patterns forget twice, before the entities go and after, and a move may come between.
/// The second time, `emptied_at` is the time by which the entities were gone.
///
/// Gives the moves to the partition's keys that it has found, each with the id that it went to.
pub(super) async fn note_passages(
    collection: &CollectionState,
    partition: &str,
    emptied_at: Option<DateTime<Utc>>,
) -> Result<BTreeSet<(String, ChangeStamp)>> {
    if !keeps_records(collection) {
        return Ok(BTreeSet::new());
    }
    let (table, kind, own) = (&collection.table, collection.kind, partition_digest(partition));
    let (mut found, mut noted) = (Vec::new(), BTreeSet::new());
    for (id, changes) in recorded_ends(collection, partition).await? {
        let to = entity_digest(partition, &id);
        found.extend(lives(&changes).filter_map(|life| passage_of(&to, life)));
        let arrivals = changes.iter().filter(|it| matches!(it.what, Recorded::MovedFrom(..)));
        noted.extend(arrivals.map(|it| (id.clone(), it.stamp)));
    }
    let attempt = |()| async {
        let (mut stored, mut wanted) = (BTreeMap::new(), BTreeMap::new());
        for row in rows_at(collection, "").await? {
            let passage = Passage::read(&row)?;
            wanted.insert(row.key.clone(), passage.clone());
            stored.insert(row.key.clone(), (passage, row.etag.clone()));
        }
        for passage in &found {
            let known = wanted.entry(passage.key(kind)).or_insert_with(|| passage.clone());
            // An earlier run may have seen an end that is forgotten by now.
            if matches!(known.end, End::Open | End::Gone(_)) {
                known.end = passage.end;
            }
        }
        let is_affected = |Passage { arrival, end }: &Passage| {
            (arrival.source.is_some() && arrival.from.starts_with(&own))
                || (*end == End::Open && arrival.to.starts_with(&own))
        };
        let emptied_at = match emptied_at {
            Some(_) if wanted.values().any(is_affected) => {
                emptied_at.max(Box::pin(last_erasure_in(collection, partition)).await?)
            }
            unused => unused,
        };
        let mut writes = Vec::new();
        for (key, mut passage) in wanted {
            let Passage { arrival, end } = &mut passage;
            if arrival.from.starts_with(&own) && emptied_at.is_none_or(|at| arrival.time <= at) {
                arrival.source = None;
            }
            if *end == End::Open && arrival.to.starts_with(&own) {
                *end = emptied_at.map_or(End::Open, End::Gone);
            }
            let before = stored.get(&key);
            if before.is_none_or(|it| it.0 != passage) {
                let etag = before.map(|it| &it.1);
                writes.push(Operation::put_if_unchanged(passage.row(kind)?, etag));
            }
        }
        let count = writes.len();
        if table.commit_what_applies(writes).await? == count {
            return Ok(Attempt::Done(()));
        }
        let busy = "other erasures kept changing the rows that lead to earlier keys";
        Ok(Attempt::Again((), Error::new(ErrorKind::Unavailable, busy)))
    };
    table.retry((), attempt).await.map(|()| noted)
}

/// A time after every move out of an erased partition, even by a clock that is ahead of the eraser's.
async fn last_erasure_in(
    collection: &CollectionState,
    partition: &str,
) -> Result<Option<DateTime<Utc>>> {
    let heads = RowQuery::partition(partition).keys(collection.row_keys(&KeyRange::all()));
    let (mut heads, mut last) = (collection.table.rows(heads.select(header::BOOKKEEPING)), None);
    while let Some(row) = heads.try_next().await? {
        let erased = Header::read(&row.properties).ok().and_then(|it| it.history.erasing_commit());
        last = last.max(erased.map(|it| it.time));
    }
    Ok(last)
}

fn passage_of(to: &str, life: &[RecordedChange]) -> Option<Passage> {
    let (arrival, last) = (Move::arriving(to, life.first()?)?, life.last()?);
    let end = match last.what {
        Recorded::MovedTo(..) => End::Left(last.commit),
        Recorded::Delete => End::Deleted,
        _ => End::Open,
    };
    Some(Passage { arrival, end })
}

/// Deletes those of a kind's passages that are past the grace and lead to no recorded change any
/// more, and counts them. A program that lacks a pattern cannot tell, and leaves them all.
pub(super) async fn sweep_passages(
    collection: &Arc<CollectionState>,
    rows: Vec<StoredRow>,
    cutoff: DateTime<Utc>,
) -> Result<usize> {
    if rows.iter().all(|row| row.timestamp >= cutoff) {
        return Ok(0);
    }
    match check_erasable(collection).await {
        Err(error) if error.kind() == ErrorKind::Incompatible => return Ok(0),
        checked => checked?,
    }
    let (mut reached, mut unused) = (BTreeSet::new(), Vec::new());
    for row in rows {
        let arrival = Passage::read(&row)?.arrival;
        let mut stays = row.timestamp >= cutoff;
        if let Some(source) = arrival.source.as_ref().and_then(Subject::key).filter(|_| !stays) {
            let changes = recorded(collection, &source).await?.changes;
            stays = changes.iter().any(|it| arrival.departs_with(it));
        }
        if stays {
            reached.insert(arrival.to);
        } else {
            unused.push((arrival, row));
        }
    }
    // One that leads to a passage which stays must stay too.
    loop {
        let next: Vec<_> = unused.extract_if(.., |it| reached.contains(&it.0.from)).collect();
        if next.is_empty() {
            break;
        }
        reached.extend(next.into_iter().map(|(arrival, _)| arrival.to));
    }
    let rows: Vec<_> = unused.into_iter().map(|(_, row)| row).collect();
    collection.table.delete_unchanged(&rows).await
}
