//! What a job found and did.

use std::fmt;

use derive_where::derive_where;
use serde::{Deserialize, Serialize};

use crate::{
    engine::format::{Entry, PatternState},
    model::{Address, ErrorKind, Result, limits},
};

/// The most findings that a report lists.
const LISTED: usize = 1000;

/// The result of a [`Maintenance`](crate::Maintenance) job.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
#[must_use = "a job can succeed and still find problems; see `is_consistent`"]
pub struct Report {
    /// The rows and blobs that the job went through, some of them more than once.
    pub rows: u64,
    /// The entities that it checked or, for a backfill, rewrote.
    pub entities: u64,
    /// The tombstones that it met, which a sweep removes once they are old.
    pub tombstones: u64,
    /// The problems that it found.
    pub found: u64,
    /// Those of them that it mended.
    pub mended: u64,
    /// The outbox rows that it delivered.
    pub delivered: u64,
    /// The rows that were pending. They are no problem, but cost their readers a request until a
    /// recovery or a repair settles them.
    pub pending: u64,
    /// The checks that it gave up, because writers kept changing their rows or an entity could not
    /// be read.
    pub unconfirmed: u64,
    /// The tombstones that it removed.
    pub removed_tombstones: u64,
    /// The blobs that it removed.
    pub removed_blobs: u64,
    /// The other rows that it removed, such as empty stats and those of dropped patterns.
    pub removed_rows: u64,
    /// The first 1,000 problems.
    pub findings: Vec<Finding>,
}

/// One problem. It prints without the key of an index row, which its fields hold.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Finding {
    /// What kind of problem it is.
    pub problem: Problem,
    /// The PartitionKey of the row concerned.
    pub partition: String,
    /// Its RowKey.
    pub key: String,
    /// What is wrong, and why it could not be mended if that was tried.
    pub detail: String,
    /// Whether the job mended it.
    pub mended: bool,
}

/// The kinds of [`Finding`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Problem {
    /// An entity implies a row that is not there, or that names another entity.
    MissingRow,
    /// A derived row's content is not what its entity implies.
    StaleRow,
    /// A derived row names an entity that does not imply it.
    DanglingRow,
    /// A partition's stats do not add up to its entities.
    WrongTally,
    /// A total does not add up to the partitions' stats.
    WrongTotal,
    /// An outbox row was not delivered by its writer.
    Undelivered,
    /// An entity points to a blob that is missing or damaged.
    DanglingPointer,
    /// An entity cannot be read, or a pattern refuses it.
    Unreadable,
    /// An entity has a unique value that another holds.
    Duplicate,
    /// An erasure of a partition failed, and a sweep has left the rest since it is in use again.
    UnfinishedErasure,
}

/// A pattern of a collection; see [`Collection::patterns`](crate::Collection::patterns).
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct PatternInfo {
    /// Its name.
    pub name: String,
    /// Its version.
    pub version: u32,
    /// The settings that its rows depend on.
    pub shape: String,
    /// Where it stands.
    pub state: PatternState,
    /// Whether a process that does not declare it may still write, unseen by it. Such a pattern
    /// was activated by `open`, and a `backfill` makes it required.
    pub is_optional: bool,
}

impl From<Entry> for PatternInfo {
    fn from(Entry { name, version, shape, state, is_optional, .. }: Entry) -> Self {
        Self { name, version, shape, state, is_optional }
    }
}

/// How often a check starts again because a writer came between its reads.
pub(crate) const CHECK_ATTEMPTS: usize = 3;

/// What a mechanism's check found.
#[derive_where(Default)]
pub(crate) struct Checked<Fix> {
    /// Each problem that no writer can explain, with what would mend it.
    pub(crate) faults: Vec<(Finding, Fix)>,
    /// How many suspects kept changing, or could not be read.
    pub(crate) unconfirmed: usize,
}

impl<Fix> Checked<Fix> {
    pub(crate) fn fault(finding: Finding, fix: Fix) -> Self {
        Self { faults: vec![(finding, fix)], unconfirmed: 0 }
    }
}

impl Finding {
    pub(crate) fn new(problem: Problem, at: &Address, detail: impl fmt::Display) -> Self {
        let Address { partition, key } = at.clone();
        Self { problem, partition, key, detail: detail.to_string(), mended: false }
    }

    /// The finding after an attempt to mend it. A failure that is not the row's own is returned.
    pub(crate) fn after(self, attempt: Result<()>) -> Result<Self> {
        match attempt {
            Ok(()) => Ok(Self { mended: true, ..self }),
            Err(error) if error.kind() == ErrorKind::UniqueViolation => {
                Ok(Self { problem: Problem::Duplicate, detail: error.to_string(), ..self })
            }
            Err(error) if error.is_of_the_data() => {
                Ok(Self { detail: format!("{}; not mended: {error}", self.detail), ..self })
            }
            Err(error) => Err(error),
        }
    }
}

impl Report {
    /// Whether no problem remains of those that the job looks for.
    pub fn is_consistent(&self) -> bool {
        self.found == self.mended
    }

    /// Whether a job can have counted this.
    pub(crate) fn is_possible(&self) -> bool {
        let met = [self.rows, self.entities, self.tombstones, self.pending, self.unconfirmed];
        let done = [self.delivered, self.removed_tombstones, self.removed_blobs, self.removed_rows];
        let mut counts = met.into_iter().chain(done).chain([self.found]);
        self.mended <= self.found && counts.all(|count| count < u64::MAX / 2)
    }

    pub(crate) fn add(&mut self, finding: Finding) {
        self.found += 1;
        self.mended += u64::from(finding.mended);
        if self.findings.len() == LISTED && !finding.mended {
            // What is left for a person to do matters more than what is done.
            let done = self.findings.iter().rposition(|listed| listed.mended);
            done.map(|position| self.findings.remove(position));
        }
        if self.findings.len() < LISTED {
            self.findings.push(finding);
        }
    }

    /// Adds what one step of the job did.
    pub(crate) fn include(&mut self, step: Self) {
        self.rows += step.rows;
        self.entities += step.entities;
        self.tombstones += step.tombstones;
        self.delivered += step.delivered;
        self.pending += step.pending;
        self.unconfirmed += step.unconfirmed;
        self.removed_tombstones += step.removed_tombstones;
        self.removed_blobs += step.removed_blobs;
        self.removed_rows += step.removed_rows;
        step.findings.into_iter().for_each(|finding| self.add(finding));
    }

    /// Forgets what another pass will count again.
    pub(crate) fn start_over(&mut self) {
        self.findings.retain(|finding| finding.mended);
        (self.found, self.entities, self.tombstones, self.unconfirmed) = (self.mended, 0, 0, 0);
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "rows read: {}, problems: {}", self.rows, self.found)?;
        let others = [
            ("mended", self.mended),
            ("outbox rows delivered", self.delivered),
            ("pending rows", self.pending),
            ("unconfirmed", self.unconfirmed),
            ("tombstones removed", self.removed_tombstones),
            ("blobs removed", self.removed_blobs),
            ("rows removed", self.removed_rows),
        ];
        others
            .iter()
            .filter(|it| it.1 > 0)
            .try_for_each(|(name, count)| write!(f, ", {name}: {count}"))
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { problem, partition, key, detail, mended } = self;
        let mended = if *mended { " (mended)" } else { "" };
        write!(f, "{problem:?} at {}{mended}: {detail}", limits::describe_keys(partition, key))
    }
}
