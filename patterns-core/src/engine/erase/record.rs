//! The row that says how far an erasure has come. It holds keys, and no values.

use std::collections::BTreeSet;

use bytes::Bytes;
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::{
    client::{Attempt, Table, read_rows},
    engine::{
        format::{EntityKey, damaged},
        hooks::Stretch,
    },
    model::{Address, KeyRange, Operation, Properties, Result, Row, RowQuery, limits},
};

/// One partition for all kinds, so that an erasure begins for all of them or for none.
pub(super) const PARTITION: &str = "~~erasures";
const CHUNK: &str = "tp_erasure";

/// One entity, or a whole partition.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Subject {
    pub(super) partition: String,
    pub(super) id: Option<String>,
}

impl Subject {
    pub(super) fn entity(key: &EntityKey) -> Self {
        Self { partition: key.partition.clone(), id: Some(key.id.clone()) }
    }

    pub(super) fn key(&self) -> Option<EntityKey> {
        self.id.clone().map(|id| EntityKey { partition: self.partition.clone(), id })
    }

    pub(super) fn includes(&self, key: &EntityKey) -> bool {
        self.partition == key.partition && self.id.as_ref().is_none_or(|id| *id == key.id)
    }

    pub(super) fn partitions(subjects: &[Self]) -> BTreeSet<&str> {
        subjects.iter().map(|it| it.partition.as_str()).collect()
    }

    /// Where its record is.
    pub(super) fn address(&self, kind: &str) -> Address {
        let name = self.id.iter().fold(self.partition.clone(), |name, id| format!("{name}/{id}"));
        let key = format!("{kind}:{:x}", Sha256::digest(name));
        Address { partition: PARTITION.to_owned(), key }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Stage {
    Begun,
    /// The entities are gone, so whatever has their keys now is new.
    Removed,
    /// Only blanks and what comes late are left.
    Done,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Record {
    pub(super) subject: Subject,
    /// A random number, which the heads that it erases get too.
    pub(super) erasure: u64,
    /// That of the last call which joined it. It makes the row young, so that no sweep gives it up.
    caller: u64,
    pub(super) stage: Stage,
    pub(super) removed_at: Option<DateTime<Utc>>,
    /// A sweep has found the partition in use again, and has left its entities.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) given_up: bool,
    /// The changes to forget under each key that the entity has had.
    pub(super) stretches: Vec<(Subject, Stretch)>,
}

impl Record {
    /// The record of an erasure that begins, or that joins one which has not removed its entities.
    pub(super) fn begun(earlier: Option<Self>, subject: &Subject, erasure: u64) -> Self {
        match earlier {
            Some(earlier) if earlier.stage == Stage::Begun => Self { caller: erasure, ..earlier },
            earlier => Self {
                subject: subject.clone(),
                erasure,
                caller: erasure,
                stage: Stage::Begun,
                removed_at: None,
                given_up: false,
                stretches: earlier.map(|it| it.stretches).unwrap_or_default(),
            },
        }
    }

    pub(super) fn with_stretches(mut self, stretches: &[(Subject, Stretch)]) -> Self {
        for (subject, new) in stretches {
            if !self.stretches.iter().any(|(of, old)| of == subject && old.includes(new)) {
                self.stretches.retain(|(of, old)| of != subject || !new.includes(old));
                self.stretches.push((subject.clone(), new.clone()));
            }
        }
        self
    }

    /// The erased subject, and the entity's earlier keys.
    pub(super) fn subjects(&self) -> Vec<Subject> {
        let all = self.stretches.iter().map(|(subject, _)| subject).chain([&self.subject]);
        BTreeSet::from_iter(all).into_iter().cloned().collect()
    }

    pub(super) fn read(row: &Row) -> Result<Self> {
        let chunks = row.properties.iter().filter(|(name, _)| name.starts_with(CHUNK));
        let json: Vec<u8> = chunks.filter_map(|(_, it)| it.as_bytes()).flatten().copied().collect();
        serde_json::from_slice(&json).map_err(|_| damaged(CHUNK).context(limits::describe(row)))
    }

    fn row(&self, address: &Address) -> Result<Row> {
        let json = serde_json::to_vec(self).map_err(|_| damaged(CHUNK))?;
        let chunks = json.chunks(limits::BINARY_BYTES).enumerate();
        Ok(chunks.fold(address.row(Properties::new()), |row, (number, chunk)| {
            row.with(format!("{CHUNK}{number:02}"), Bytes::copy_from_slice(chunk))
        }))
    }

    pub(super) async fn get(table: &Table, at: &Address) -> Result<Option<Self>> {
        table.get(&at.partition, &at.key).await?.map(|row| Self::read(&row)).transpose()
    }

    /// Notes that the entities are gone, and gives the record as the next steps must act on it. If
    /// another has noted that already, its grace starts anew only for more stretches, or if `renews`.
    pub(super) async fn removed(self, table: &Table, kind: &str, renews: bool) -> Result<Self> {
        let removed_at = Some(table.store().now());
        let edit = |stored: Option<Self>| {
            let stored = stored.unwrap_or_else(|| self.clone());
            let joined = stored.clone().with_stretches(&self.stretches);
            let advances = match stored.stage {
                Stage::Begun => stored.erasure == self.erasure,
                _ => renews || joined != stored,
            };
            Some(if advances {
                Self { stage: Stage::Removed, removed_at, given_up: false, ..joined }
            } else {
                joined
            })
        };
        let edited = edit_records(table, &[self.subject.address(kind)], edit).await?.pop();
        Ok(edited.unwrap_or(self))
    }

    /// Gives up the erasure for these kinds, unless a caller has asked again since this was read.
    pub(super) async fn give_up(&self, table: &Table, kinds: &[&str]) -> Result<()> {
        let edit = |stored: Option<Self>| {
            stored.map(|it| match it.stage == Stage::Begun && it.caller == self.caller {
                true => Self { stage: Stage::Removed, given_up: true, ..it },
                false => it,
            })
        };
        let addresses: Vec<_> = kinds.iter().map(|kind| self.subject.address(kind)).collect();
        for together in addresses.chunks(limits::BATCH_OPERATIONS) {
            edit_records(table, together, edit).await?;
        }
        Ok(())
    }

    /// Notes that this record's work is done, unless another erasure has added to it.
    pub(super) async fn done(&self, table: &Table, kind: &str) -> Result<()> {
        let edit = |stored: Option<Self>| {
            stored.map(|it| match it.stage == Stage::Removed && it == *self {
                true => Self { stage: Stage::Done, ..it },
                false => it,
            })
        };
        edit_records(table, &[self.subject.address(kind)], edit).await.map(drop)
    }
}

/// All records of one kind.
pub(super) fn records_of(kind: &str) -> RowQuery {
    RowQuery::partition(PARTITION).keys(KeyRange::prefix(&format!("{kind}:")))
}

/// The row among a kind's records that stands in for the closed ones until the store is scrubbed.
pub(super) fn scrub_reminder(kind: &str) -> Row {
    Row::new(PARTITION, format!("{kind}:scrub"))
}

/// Changes up to 100 records together, and gives those that then exist. `edit` sees its own result
/// again after a lost reply. Each write is conditional, so one that arrives late changes nothing.
pub(super) async fn edit_records(
    table: &Table,
    addresses: &[Address],
    edit: impl Fn(Option<Record>) -> Option<Record> + Sync,
) -> Result<Vec<Record>> {
    let attempt = |()| async {
        let mut rows = read_rows(table, addresses.iter().cloned().collect()).await;
        let (mut batch, mut records) = (Vec::new(), Vec::new());
        for address in addresses {
            let row = rows.remove(address).transpose()?.flatten();
            let before = row.as_ref().map(|row| Record::read(row)).transpose()?;
            let after = edit(before.clone());
            if after != before {
                let etag = row.as_ref().map(|row| &row.etag);
                batch.extend(match &after {
                    Some(after) => Some(Operation::put_if_unchanged(after.row(address)?, etag)),
                    None => row.as_ref().map(Operation::delete_if_unchanged),
                });
            }
            records.extend(after);
        }
        if batch.is_empty() {
            return Ok(Attempt::Done(records));
        }
        match table.commit_repeatable(&batch).await {
            Err(error) if error.is_refusal() => Ok(Attempt::Again((), error)),
            written => written.map(|_| Attempt::Done(records)),
        }
    };
    table.retry((), attempt).await
}
