//! What a pattern is told when an entity or a partition is erased.

use std::{collections::BTreeSet, ops::RangeInclusive};

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::recorded::{ChangeStamp, Recorded};
use crate::{
    client::{Table, read_rows},
    engine::format::Header,
    model::{Address, Result},
};

/// Which changes of one entity, or of one partition, a pattern must forget. See
/// [`Pattern::erase`](crate::pattern::Pattern::erase).
#[derive(Clone, Debug)]
pub struct Erasure {
    pub(crate) table: Table,
    pub(crate) kind: &'static str,
    pub(crate) partition: String,
    pub(crate) id: Option<String>,
    pub(crate) extent: Extent,
    pub(crate) cutoff: Option<DateTime<Utc>>,
}

#[derive(Clone, Debug)]
pub(crate) enum Extent {
    /// Whatever is recorded, since its entities are about to be erased.
    Everything {
        /// The moves to its keys that have a passage, each with the id that it went to.
        noted: BTreeSet<(String, ChangeStamp)>,
    },
    Stretch(Stretch),
    /// All but what an entity's head shows to be later than its erasure, and with a time,
    /// all but the changes after that.
    ByHeads {
        before: Option<DateTime<Utc>>,
    },
}

/// Some of one key's changes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Stretch {
    pub(crate) from: Option<ChangeStamp>,
    pub(crate) through: ChangeStamp,
    pub(crate) spared: Vec<RangeInclusive<ChangeStamp>>,
}

impl Stretch {
    pub(crate) fn contains(&self, stamp: ChangeStamp) -> bool {
        self.from <= Some(stamp)
            && stamp <= self.through
            && !self.spared.iter().any(|it| it.contains(&stamp))
    }

    /// Whether it plainly has all of the other's changes.
    pub(crate) fn includes(&self, other: &Self) -> bool {
        self.from == other.from && self.through >= other.through && self.spared == other.spared
    }
}

impl Erasure {
    /// The name of the collection's table.
    pub fn table(&self) -> &str {
        self.table.name()
    }

    /// The encoded partition.
    pub fn partition(&self) -> &str {
        &self.partition
    }

    /// The entity's encoded id, or `None` if the whole partition is erased.
    pub fn id(&self) -> Option<&str> {
        self.id.as_deref()
    }

    /// Set in the last call, which a sweep makes once nothing can be delivered late any more. The
    /// pattern then leaves no new blanks, and removes those whose rows' timestamps are before this.
    pub fn cutoff(&self) -> Option<DateTime<Utc>> {
        self.cutoff
    }

    /// Says of each change, given with its entity's encoded id, whether it must be forgotten now. The
    /// others were made after the erasure, or belong to another entity that has had the key. A move
    /// that has come since [`recorded_ends`](crate::pattern::Pattern::recorded_ends) was called
    /// stays until the next call, since nothing else leads to its earlier key yet.
    ///
    /// Ask after reading the changes, and about many at once, since it may read their entities.
    pub async fn covers(&self, changes: &[(&str, ChangeStamp, Recorded)]) -> Result<Vec<bool>> {
        let Extent::Everything { noted } = &self.extent else {
            let stamps: Vec<_> = changes.iter().map(|&(id, stamp, _)| (id, stamp)).collect();
            return self.extends_to(&stamps).await;
        };
        let is_due = |(id, stamp, what): &(&str, ChangeStamp, Recorded)| {
            !matches!(what, Recorded::MovedFrom(..)) || noted.contains(&((*id).to_owned(), *stamp))
        };
        Ok(changes.iter().map(is_due).collect())
    }

    /// Says of each change whether it must be forgotten, now or later.
    pub(crate) async fn extends_to(&self, changes: &[(&str, ChangeStamp)]) -> Result<Vec<bool>> {
        match &self.extent {
            Extent::Everything { .. } => Ok(vec![true; changes.len()]),
            Extent::Stretch(it) => Ok(changes.iter().map(|&(_, at)| it.contains(at)).collect()),
            Extent::ByHeads { before } => {
                let is_early = |it: &(&str, ChangeStamp)| before.is_none_or(|end| it.1.time <= end);
                let early: Vec<_> = changes.iter().copied().filter(is_early).collect();
                let mut covered = self.covers_by_heads(&early).await?.into_iter();
                Ok(changes.iter().map(|it| is_early(it) && covered.next() == Some(true)).collect())
            }
        }
    }

    async fn covers_by_heads(&self, changes: &[(&str, ChangeStamp)]) -> Result<Vec<bool>> {
        let head_of =
            |id| Address { partition: self.partition.clone(), key: format!("{}:{id}", self.kind) };
        let heads = read_rows(&self.table, changes.iter().map(|it| head_of(it.0)).collect()).await;
        let mut covered = Vec::with_capacity(changes.len());
        for &(id, stamp) in changes {
            let head = heads.get(&head_of(id)).cloned().transpose()?.flatten();
            let header = head.map(|head| Header::read(&head.properties)).transpose()?;
            covered.push(!header.is_some_and(|header| follows_erasure(&header, stamp)));
        }
        Ok(covered)
    }
}

/// Whether a change is one of those that have led to this head since its last erasure.
fn follows_erasure(header: &Header, stamp: ChangeStamp) -> bool {
    let newest = header.version.unsigned_abs() + u64::from(header.intent.is_some());
    let erased = header.history.erasing_commit();
    stamp.version <= newest
        && erased
            .is_none_or(|it| stamp.version >= it.version.unsigned_abs() && stamp.time >= it.time)
}
