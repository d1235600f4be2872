//! What an erasure learns from the patterns that keep records, and what their rows have in common.

use chrono::{DateTime, SubsecRound, TimeDelta, Utc};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::model::{Comparison, Filter, Row, Value};

/// A change's place among those of its key: its [time](super::Change::time),
/// [version](super::Change::version) and [step](super::Change::step).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ChangeStamp {
    pub(crate) time: DateTime<Utc>,
    pub(crate) version: u64,
    pub(crate) step: u32,
}

impl ChangeStamp {
    /// Only whole microseconds of the time count.
    pub fn new(time: DateTime<Utc>, version: u64, step: u32) -> Self {
        Self { time: time.trunc_subsecs(6), version, step }
    }

    pub(crate) fn last_before(time: DateTime<Utc>) -> Self {
        let earlier = time.checked_sub_signed(TimeDelta::microseconds(1));
        Self::new(earlier.unwrap_or(time), u64::MAX, u32::MAX)
    }
}

/// What a recorded change did to its key. The keys of a move are encoded.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Recorded {
    /// An insert that was no move.
    Insert,
    /// An update.
    Update,
    /// A delete that was neither a move nor an erasure.
    Delete,
    /// The insert of a move, with the old partition and id.
    MovedFrom(String, String),
    /// The delete of a move, with the new partition and id.
    MovedTo(String, String),
    /// The change that says that the entity was erased.
    Erased,
}

impl Recorded {
    /// Reads a row as trails and feeds store theirs: its `action` is `insert`, `update`, `delete`,
    /// `expire` or `erase`, and half of a move also has `other_partition` and `other_id`.
    pub fn of(row: &Row) -> Self {
        let text = |name| row.get(name).and_then(Value::as_str);
        match (text("action"), text("other_partition").zip(text("other_id"))) {
            (Some("insert"), Some((from, id))) => Self::MovedFrom(from.into(), id.into()),
            (Some("delete"), Some((to, id))) => Self::MovedTo(to.into(), id.into()),
            (Some("insert"), None) => Self::Insert,
            (Some("delete" | "expire"), _) => Self::Delete,
            (Some("erase"), _) => Self::Erased,
            _ => Self::Update,
        }
    }

    /// Passes those of [such rows](Self::of) that are a delete or either half of a move.
    pub fn moves_and_deletes() -> Filter {
        let is_move = Filter::compare("other_id", Comparison::Ge, "");
        is_move.or(Filter::equals("action", "delete")).or(Filter::equals("action", "expire"))
    }
}

/// A change that a pattern keeps a record of.
#[derive(Clone, Debug)]
pub struct RecordedChange {
    pub(crate) stamp: ChangeStamp,
    pub(crate) commit: u64,
    pub(crate) what: Recorded,
}

impl RecordedChange {
    /// `commit` is the change's [commit id](super::Change::commit).
    pub fn new(stamp: ChangeStamp, commit: u64, what: Recorded) -> Self {
        Self { stamp, commit, what }
    }
}

/// What the [digests](entity_digest) of an encoded partition's entities begin with.
pub fn partition_digest(partition: &str) -> String {
    format!("{:.24x}", Sha256::digest(partition))
}

/// 48 hex digits that stand for an encoded key, in a RowKey that may not show it or has no room.
pub fn entity_digest(partition: &str, id: &str) -> String {
    format!("{}{:.24x}", partition_digest(partition), Sha256::digest([partition, id].join("/")))
}
