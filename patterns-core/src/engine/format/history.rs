//! The `tp_commits` property of a head: its recent commits, and the sections that format 2 adds.
//!
//! An entity has 246 properties and format 1 uses the other six, so all later bookkeeping is packed
//! in here. The commits come first, as format 1 has them, and a length that is no multiple of eight
//! shows that sections follow.

use std::{
    ops::Range,
    sync::{
        OnceLock,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
};

use bytes::Bytes;
use chrono::{DateTime, Utc};

use crate::{
    client::Store,
    model::pack::{put_sized, take_sized},
};

/// How many of an entity's latest commits are listed.
const RECENT: usize = 16;
/// How many writers' last commits are kept once they have left that list.
const WRITERS: usize = 32;

/// The steps of a stored time in a second.
const STEPS: i64 = 10_000_000;

/// A piece of a head's bookkeeping. Its number is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Section {
    /// The last commits of writers that have none among the recent ones.
    Writers = 1,
    /// Digests of the entity's properties, and of what it has contributed to each pattern.
    Contributions = 2,
    /// The entity's shape version, unless that is 0.
    Shape = 4,
    /// The time of the last change, in steps of 100 ns since 1970.
    ChangedAt = 6,
    /// The intent of a transaction across partitions,
    Intent = 7,
    /// and the blobs that the entity gains if that commits.
    IntendedBlobs = 8,
    /// The era of the last change, unless that is 0.
    Era = 9,
    /// The times at which patterns say that the entity ends.
    Ends = 10,
    /// The commit that last erased the entity,
    Erased = 11,
    /// and the uploads that erasures have deleted.
    RevokedBlobs = 12,
    /// Empty. The copies of this version in derived rows name it.
    NamedInCopies = 13,
    /// The last commit that changed the entity in a transaction with others.
    Transaction = 14,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct History {
    /// Eight bytes for each recent commit, the newest first, and then the sections as they are
    /// stored, in the order of their numbers.
    bytes: Vec<u8>,
    sections_from: usize,
}

/// Whether a given commit made a given version.
pub(crate) enum Authorship {
    Yes,
    No,
    /// Too many writers have followed to tell.
    Forgotten,
}

/// The id of a store's first commit, and how many have followed.
#[derive(Default)]
struct CommitIds(OnceLock<u64>, AtomicU32);

/// The random number that tells a store's commits from other writers'.
pub(crate) fn writer_id(store: &Store) -> u32 {
    (*store.extensions().get::<CommitIds>().0.get_or_init(|| store.random()) >> 32) as u32
}

/// The id for a new commit: the writer in its upper half, and a count in its lower.
pub(crate) fn next_commit_id(store: &Store) -> u64 {
    let ids = store.extensions().get::<CommitIds>();
    let first = *ids.0.get_or_init(|| store.random());
    first >> 32 << 32 | u64::from((first as u32).wrapping_add(ids.1.fetch_add(1, Relaxed)))
}

fn is_same_writer(a: u64, b: u64) -> bool {
    a >> 32 == b >> 32
}

/// The commits and the sections of a stored history.
fn parts(stored: &[u8]) -> (&[u8], &[u8]) {
    split(stored).unwrap_or((&stored[..stored.len() / 8 * 8], &[]))
}

/// Where a section is among `sections` or would go, and its content if it is there.
fn find(sections: &[u8], section: Section) -> (Range<usize>, Option<&[u8]>) {
    let (mut rest, mut start) = (sections, 0);
    while let Some((&tag, content)) = rest.split_off_first().zip(take_sized(&mut rest))
        && tag <= section as u8
    {
        let end = sections.len() - rest.len();
        if tag == section as u8 {
            return (start..end, Some(content));
        }
        start = end;
    }
    (start..start, None)
}

/// The commits and any sound sections. These end with half of the commit that they belong to, so
/// that those which a writer of format 1 has carried along are not believed.
fn split(stored: &[u8]) -> Option<(&[u8], &[u8])> {
    let padding = usize::from(*stored.last().filter(|_| !stored.len().is_multiple_of(8))?);
    let (rest, length) = stored.get(..stored.len().checked_sub(padding)?)?.split_last_chunk()?;
    let (rest, check) = rest.split_last_chunk::<4>()?;
    let start = rest.len().checked_sub(u16::from_be_bytes(*length).into())?;
    let (commits, sections) = rest.split_at(start);
    let mut unread = sections;
    while unread.split_off_first().is_some() {
        take_sized(&mut unread)?;
    }
    let is_own = commits.get(4..8).unwrap_or(&[0; 4]) == check;
    (start.is_multiple_of(8) && is_own).then_some((commits, sections))
}

fn shape_in(section: &[u8]) -> u32 {
    section.try_into().map_or(u32::MAX, u32::from_be_bytes)
}

impl History {
    pub(super) fn read(stored: &[u8]) -> Self {
        let (commits, sections) = parts(stored);
        Self { bytes: [commits, sections].concat(), sections_from: commits.len() }
    }

    /// The [`shape`](Self::shape) of a stored history, unless that has an intent.
    pub(super) fn shape_unless_intended(stored: &[u8]) -> Option<u32> {
        let (_, sections) = parts(stored);
        let shape = find(sections, Section::Shape).1.map_or(0, shape_in);
        find(sections, Section::Intent).1.is_none().then_some(shape)
    }

    fn commits(&self) -> &[u8] {
        &self.bytes[..self.sections_from]
    }

    fn sections(&self) -> &[u8] {
        &self.bytes[self.sections_from..]
    }

    pub(super) fn to_bytes(&self) -> Vec<u8> {
        let mut out = Vec::with_capacity(self.bytes.len() + 8);
        out.extend_from_slice(&self.bytes);
        if !self.sections().is_empty() {
            out.extend((self.last_commit() as u32).to_be_bytes());
            out.extend((self.sections().len() as u16).to_be_bytes());
            out.extend(if out.len() % 8 == 7 { &[0, 2][..] } else { &[1] });
        }
        out
    }

    pub(crate) fn section(&self, section: Section) -> Option<&[u8]> {
        find(self.sections(), section).1
    }

    pub(super) fn take_section(&mut self, section: Section) -> Option<Vec<u8>> {
        let content = self.section(section)?.to_vec();
        *self = std::mem::take(self).with_section(section, None);
        Some(content)
    }

    /// Sets or removes a section. Together they must stay under 60 KiB.
    pub(crate) fn with_section(mut self, section: Section, content: Option<Bytes>) -> Self {
        let (old, from) = (find(self.sections(), section).0, self.sections_from);
        let later = self.bytes.len() - from - old.end;
        self.bytes.drain(from + old.start..from + old.end);
        if let Some(content) = content {
            self.bytes.push(section as u8);
            put_sized(&content, &mut self.bytes);
            self.bytes[from + old.start..].rotate_left(later);
        }
        self
    }

    /// How many upgrade steps the entity has been through.
    pub(crate) fn shape(&self) -> u32 {
        self.section(Section::Shape).map_or(0, shape_in)
    }

    pub(super) fn with_shape(self, shape: u32) -> Self {
        let content = (shape > 0).then(|| Bytes::copy_from_slice(&shape.to_be_bytes()));
        self.with_section(Section::Shape, content)
    }

    pub(crate) fn changed_at(&self) -> Option<DateTime<Utc>> {
        let steps = i64::from_be_bytes(*self.section(Section::ChangedAt)?.first_chunk()?);
        DateTime::from_timestamp(steps.div_euclid(STEPS), (steps.rem_euclid(STEPS) * 100) as u32)
    }

    pub(crate) fn with_changed_at(self, time: DateTime<Utc>) -> Self {
        let steps = time
            .timestamp()
            .saturating_mul(STEPS)
            .saturating_add((time.timestamp_subsec_nanos() / 100).into());
        self.with_section(Section::ChangedAt, Some(Bytes::copy_from_slice(&steps.to_be_bytes())))
    }

    /// Notes that the newest commit is part of a transaction. A copy that is taken beside writers
    /// learns from this that it may hold only a part of that.
    pub(crate) fn in_transaction(self) -> Self {
        let commit = Bytes::copy_from_slice(&self.last_commit().to_be_bytes());
        self.with_section(Section::Transaction, Some(commit))
    }

    fn recent(&self) -> impl Iterator<Item = u64> {
        self.commits().as_chunks().0.iter().copied().map(u64::from_be_bytes)
    }

    pub(crate) fn last_commit(&self) -> u64 {
        self.recent().next().unwrap_or_default()
    }

    /// The highest version whose writer is forgotten, and each remembered commit with its version.
    fn writers(&self) -> Option<(i64, Vec<(u64, i64)>)> {
        let (forgotten, entries) = self.section(Section::Writers)?.as_chunks().0.split_first()?;
        let entry = |[commit, version]: &[[u8; 8]; 2]| {
            (u64::from_be_bytes(*commit), i64::from_be_bytes(*version))
        };
        Some((i64::from_be_bytes(*forgotten), entries.as_chunks().0.iter().map(entry).collect()))
    }

    /// The history once `commit` has followed `version`. Of the sections it keeps only its own, and
    /// those of an erasure and a transaction.
    pub(super) fn after(&self, version: i64, commit: u64) -> Self {
        let kept = &self.commits()[..self.sections_from.min(8 * (RECENT - 1))];
        // With room for the usual sections.
        let mut bytes = Vec::with_capacity(kept.len() + 80);
        bytes.extend(commit.to_be_bytes().iter().chain(kept));
        let mut next = Self { sections_from: bytes.len(), bytes };
        for lasting in [Section::Erased, Section::RevokedBlobs, Section::Transaction] {
            next = next.with_section(lasting, self.section(lasting).map(Bytes::copy_from_slice));
        }
        let Some(dropped) = self.recent().nth(RECENT - 1) else { return next };
        let dropped_version = version + 1 - RECENT as i64;
        let (mut forgotten, mut writers) =
            self.writers().unwrap_or((dropped_version - 1, Vec::new()));
        writers.retain(|&(earlier, _)| !is_same_writer(earlier, commit));
        if !next.recent().any(|later| is_same_writer(later, dropped)) {
            writers.push((dropped, dropped_version));
        }
        if writers.len() > WRITERS {
            forgotten = writers.remove(0).1;
        }
        let entries = writers
            .into_iter()
            .flat_map(|(commit, version)| [commit.to_be_bytes(), version.to_be_bytes()]);
        let section = [forgotten.to_be_bytes()].into_iter().chain(entries).flatten().collect();
        next.with_section(Section::Writers, Some(section))
    }

    /// Whether `commit` made version `asked`, now that the entity is at version `current`.
    pub(crate) fn made(&self, commit: u64, asked: i64, current: i64) -> Authorship {
        let Ok(back) = usize::try_from(current - asked) else { return Authorship::No };
        let says = |found: u64| if found == commit { Authorship::Yes } else { Authorship::No };
        if let Some(found) = self.recent().nth(back) {
            return says(found);
        }
        // A later commit of the same writer takes the place of an earlier one.
        let is_superseded = self.recent().any(|later| is_same_writer(later, commit));
        let Some((forgotten, writers)) = self.writers().filter(|_| !is_superseded) else {
            return Authorship::Forgotten;
        };
        match writers.into_iter().find(|&(last, _)| is_same_writer(last, commit)) {
            Some((last, version)) if version <= asked => says(last),
            None if forgotten < asked => Authorship::No,
            _ => Authorship::Forgotten,
        }
    }
}
