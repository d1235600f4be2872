//! What really happened, and whether each answer agrees with it.
//!
//! The observer sees every batch as the store applies it. The [`Witness`] says which writes a
//! batch claims to hold, in which order. The oracle trusts neither: it applies those writes to the
//! model, and the result must be what was stored. That gives each entity's true history, against
//! which it judges every acknowledgement, error and read.

mod commits;
mod journal;
mod ledger;
mod records;
mod refusals;
pub(crate) mod rows;
mod timeline;
mod witness;

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use chrono::{DateTime, Utc};
pub(crate) use ledger::{Answer, Ending};
pub(crate) use refusals::{State, is_refused};
pub(crate) use rows::{is_outbox, owns_blob};
pub(crate) use timeline::{Tick, Timeline};
use tokio::time::Instant;
pub(crate) use witness::Witness;

use crate::{
    coverage::Coverage,
    model::{CallId, Key},
    scenario::Feature,
};

#[derive(Default)]
pub(crate) struct Oracle {
    pub(crate) timeline: Timeline,
    /// When an entity was last changed.
    pub(crate) changed_at: Option<Instant>,
    pub(crate) coverage: Coverage,
    /// The patterns that promise answers now.
    pub(crate) complete: Vec<Feature>,
    /// When each outbox row was committed and cleared, by partition and key.
    pub(crate) outbox: BTreeMap<(String, String), (Instant, Option<Instant>)>,
    /// Each live entity's stored list of blobs.
    pub(crate) blobs: BTreeMap<Key, Bytes>,
    /// What the adder of each of the series' amounts was told.
    pub(crate) additions: Vec<Option<bool>>,
    /// Each event's time, and what its appender was told.
    pub(crate) appends: Vec<(DateTime<Utc>, Option<bool>)>,
    pub(crate) journal: journal::Journal,
    /// What the rows of the pattern that migrates begin with, while it is not in the catalog.
    pub(crate) dropped: Option<String>,
    /// The entities that have had a tombstone swept.
    swept: BTreeSet<Key>,
    ledger: records::Ledger,
    /// By commit and entity.
    pub(crate) claims: BTreeMap<(u64, Key), Vec<records::Claim>>,
    /// The changes that have an entry in the audit log.
    audited: BTreeSet<(CallId, Key)>,
    /// By entity and process, the last commit if it got no answer, and when it was sent.
    pub(crate) doubts: BTreeMap<(Key, String), (u64, Instant)>,
}

impl Oracle {
    pub(crate) fn has_outbox_rows(&self) -> bool {
        self.outbox.values().any(|(_, cleared)| cleared.is_none())
    }
}
