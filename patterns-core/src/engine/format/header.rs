//! An entity's own rows: the head with its bookkeeping, further parts, and the list of its blobs.

use super::{
    bookkeeping::{BOOKKEEPING_PREFIX, ROW_VERSION, count, counter, damaged},
    history::{History, Section},
    intent::Intent,
};
use crate::model::{
    Properties, Result, Row, ValueRef,
    key::SEPARATOR,
    limits,
    pack::{put_sized, take_text},
};

pub(super) const COMMITS: &str = "tp_commits";
pub(crate) const GENERATION: &str = "tp_generation";
pub(crate) const DELETED: &str = "tp_deleted";
/// On every row of an entity whose head alone does not hold its properties.
pub(crate) const SCATTERED: &str = "tp_scattered";
const PARTS: &str = "tp_parts";
const PART_OF: &str = "tp_part_of";
const BLOBS: &str = "tp_blobs";

/// What a query must select to put entities together.
pub(crate) const BOOKKEEPING: [&str; 8] =
    [ROW_VERSION, COMMITS, GENERATION, DELETED, SCATTERED, PARTS, PART_OF, BLOBS];

/// The properties that a row has left for the user, when a live head has all its bookkeeping.
pub(crate) const USER_PROPERTIES: usize = limits::ROW_PROPERTIES - 6;

/// The bookkeeping of a head row.
#[derive(Clone, Debug, Default)]
pub(crate) struct Header {
    pub(crate) version: i64,
    pub(crate) history: History,
    pub(crate) generation: i64,
    pub(crate) deleted: bool,
    /// The rows beside the head.
    pub(crate) parts: usize,
    pub(crate) blobs: Vec<OwnedBlob>,
    /// While a head has this, no write may be planned on it.
    pub(crate) intent: Option<Intent>,
    pub(crate) intended_blobs: Vec<OwnedBlob>,
}

impl Header {
    pub(crate) fn read(properties: &Properties) -> Result<Self> {
        let mut header = Self::default();
        for (name, value) in properties.prefixed(BOOKKEEPING_PREFIX) {
            let binary = || value.as_bytes().ok_or_else(|| damaged(name));
            match name {
                ROW_VERSION => header.version = count(name, value)?,
                COMMITS => header.history = History::read(binary()?),
                GENERATION => header.generation = count(name, value)?,
                DELETED => header.deleted = value.is_true(),
                PARTS => {
                    let parts = usize::try_from(count(name, value)?).ok();
                    let parts = parts.filter(|&parts| parts < limits::BATCH_OPERATIONS);
                    header.parts = parts.ok_or_else(|| damaged(name))?;
                }
                BLOBS => {
                    header.blobs = OwnedBlob::read_all(binary()?).ok_or_else(|| damaged(name))?
                }
                _ => {}
            }
        }
        if let Some(intent) = header.history.take_section(Section::Intent) {
            let blobs = header.history.take_section(Section::IntendedBlobs).unwrap_or_default();
            header.intent = Some(Intent::from_bytes(&intent).ok_or_else(|| damaged(COMMITS))?);
            header.intended_blobs = OwnedBlob::read_all(&blobs).ok_or_else(|| damaged(COMMITS))?;
        }
        Ok(header)
    }

    /// Whether this is the sound head of a live entity that is all in it, in this shape and of no
    /// later generation. It builds no header.
    pub(crate) fn is_ordinary(properties: &Properties, shape: u32, generation: i64) -> bool {
        let mut stored_shape = Some(0);
        let is_ordinary = properties.prefixed(BOOKKEEPING_PREFIX).all(|(name, value)| match name {
            ROW_VERSION => count(name, value).is_ok(),
            GENERATION => count(name, value).is_ok_and(|it| it <= generation),
            COMMITS => {
                stored_shape = value.as_bytes().and_then(History::shape_unless_intended);
                true
            }
            SCATTERED => !value.is_true(),
            _ => false,
        });
        is_ordinary && stored_shape == Some(shape)
    }

    /// How many parts a head says that it has.
    pub(crate) fn parts_of(properties: &Properties) -> usize {
        counter(properties, PARTS).ok().and_then(|n| n.try_into().ok()).unwrap_or_default()
    }

    /// The header one commit on: of a live entity with these parts and blobs, or of a tombstone.
    pub(crate) fn after(
        previous: Option<&Self>,
        (commit, generation): (u64, i64),
        live: Option<(usize, Vec<OwnedBlob>)>,
    ) -> Self {
        let (deleted, (parts, blobs)) = (live.is_none(), live.unwrap_or_default());
        let first = Self::default();
        let Self { version, history, .. } = previous.unwrap_or(&first);
        Self {
            version: version + 1,
            history: history.after(*version, commit),
            generation,
            deleted,
            parts,
            blobs,
            ..Self::default()
        }
    }

    /// The header that a [fence](Self::fence) under this generation leaves.
    pub(crate) fn fenced(previous: Option<&Self>, generation: i64) -> Self {
        let previous = previous.cloned().unwrap_or_else(Self::never_written);
        Self { generation: previous.generation.max(generation), ..previous }
    }

    /// The header of a live entity whose rows are written in this shape.
    pub(crate) fn shaped(self, shape: u32) -> Self {
        Self { history: self.history.with_shape(shape), ..self }
    }

    /// The header of a new version, whose copies in derived rows will name it.
    pub(crate) fn named_in_copies(self) -> Self {
        let history = self.history.with_section(Section::NamedInCopies, Some(Default::default()));
        Self { history, ..self }
    }

    /// The tombstone that fences an entity which has no row.
    pub(crate) fn never_written() -> Self {
        Self { deleted: true, ..Self::default() }
    }

    pub(crate) fn last_commit(&self) -> u64 {
        self.history.last_commit()
    }

    /// Whether the entity is one row and nothing else, which is the only form that is copied.
    pub(crate) fn is_plain(&self) -> bool {
        self.parts == 0 && self.blobs.is_empty()
    }

    /// A bound on what reading the entity takes beside its head.
    pub(crate) fn scattered_bytes(&self) -> u64 {
        let offloaded = self.blobs.iter().filter(|blob| blob.value.is_some());
        offloaded
            .map(|blob| blob.len)
            .fold((self.parts * limits::ROW_BYTES) as u64, u64::saturating_add)
    }

    pub(crate) fn is_scattered(&self) -> bool {
        self.parts > 0 || self.has_offloaded_values()
    }

    pub(crate) fn has_offloaded_values(&self) -> bool {
        self.blobs.iter().any(|blob| blob.value.is_some())
    }

    /// The blobs that the entity's own fields point to.
    pub(crate) fn attachments(&self) -> impl Iterator<Item = &OwnedBlob> {
        self.blobs.iter().filter(|blob| blob.value.is_none())
    }

    pub(crate) fn write(&self, properties: &mut Properties) {
        let (history, blobs) = (self.history.to_bytes(), OwnedBlob::write_all(&self.blobs));
        let all = [
            (!blobs.is_empty(), BLOBS, ValueRef::Binary(&blobs)),
            (!history.is_empty(), COMMITS, ValueRef::Binary(&history)),
            (self.deleted, DELETED, ValueRef::Boolean(true)),
            (self.generation > 0, GENERATION, ValueRef::Int64(self.generation)),
            (self.parts > 0, PARTS, ValueRef::Int32(self.parts as i32)),
            (self.is_scattered(), SCATTERED, ValueRef::Boolean(true)),
            (true, ROW_VERSION, ValueRef::Int64(self.version)),
        ];
        let wanted = all.into_iter().filter(|it| it.0).map(|(_, name, value)| (name, value));
        *properties = properties.with_added(&wanted.collect::<Vec<_>>());
    }

    /// What to merge into the head to change its ETag and generation, but not its version.
    pub(crate) fn fence(&self, generation: i64) -> Properties {
        let mut properties = Properties::new();
        properties.set(ROW_VERSION, self.version);
        if generation > self.generation {
            properties.set(GENERATION, generation);
        }
        properties
    }

    /// Adds to a [fence](Self::fence) the sections that differ from those of the stored head.
    pub(crate) fn write_sections(&self, stored: &Self, fence: &mut Properties) {
        if self.history != stored.history {
            fence.set(COMMITS, self.history.to_bytes());
        }
    }

    /// What to merge into the head to give it an intent, whose new value owns `blobs`. Filters pass a
    /// head that is scattered, as this one now is.
    pub(crate) fn with_intent(&self, intent: &Intent, blobs: &[OwnedBlob]) -> Properties {
        let gained: Vec<_> =
            blobs.iter().filter(|blob| !self.blobs.contains(blob)).cloned().collect();
        let gained = (!gained.is_empty()).then(|| OwnedBlob::write_all(&gained).into());
        let history = self.history.clone().with_section(Section::Intent, Some(intent.to_bytes()));
        let history = history.with_section(Section::IntendedBlobs, gained);
        Properties::from([
            (COMMITS.to_owned(), history.to_bytes().into()),
            (SCATTERED.to_owned(), true.into()),
        ])
    }

    /// What to merge into the head to take its intent away.
    pub(crate) fn without_intent(&self) -> Properties {
        let scattered = self.is_scattered().into();
        Properties::from([
            (COMMITS.to_owned(), self.history.to_bytes().into()),
            (SCATTERED.to_owned(), scattered),
        ])
    }

    /// The blobs that the entity owns, or will if its intent commits.
    pub(crate) fn needed_blobs(&self) -> impl Iterator<Item = &OwnedBlob> {
        self.blobs.iter().chain(&self.intended_blobs)
    }

    /// Stamps a part with the commit, so that a reader can tell whether it belongs to a head.
    pub(crate) fn stamp(&self, part: &mut Properties) {
        part.set(PART_OF, self.part_stamp());
        part.set(SCATTERED, true);
    }

    pub(crate) fn stamped(&self, part: &Properties) -> bool {
        part.get(PART_OF) == Some(&self.part_stamp().into())
    }

    /// A migration rewrites the parts without a new commit, so the shape counts too.
    fn part_stamp(&self) -> i64 {
        (self.last_commit() ^ u64::from(self.history.shape()) << 32).cast_signed()
    }
}

/// The RowKey of part `number`, from 1. It sorts directly after the head's.
pub(crate) fn part_key(head: &str, number: usize) -> String {
    format!("{head}{SEPARATOR}~{number:02}")
}

/// The RowKey of the head that `row` is a part of, if it is a part.
pub(crate) fn head_of(row: &Row) -> Option<&str> {
    let (stem, number) = row.key.split_at_checked(row.key.len().checked_sub(2)?)?;
    stem.strip_suffix('~')?.strip_suffix(SEPARATOR).filter(|_| !number.contains('~'))
}

/// A blob that an entity owns.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct OwnedBlob {
    pub(crate) id: u128,
    pub(crate) len: u64,
    pub(crate) sha256: [u8; 32],
    /// The property whose value it holds, or `None` if the entity only points to it.
    pub(crate) value: Option<OffloadedValue>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct OffloadedValue {
    /// As stored, that is, escaped.
    pub(crate) name: String,
    pub(crate) is_text: bool,
}

impl OwnedBlob {
    pub(crate) fn write_all(blobs: &[Self]) -> Vec<u8> {
        let mut out = Vec::new();
        for blob in blobs {
            out.extend(blob.id.to_be_bytes());
            out.extend(blob.len.to_be_bytes());
            out.extend(blob.sha256);
            match &blob.value {
                None => out.push(0),
                Some(value) => {
                    out.push(if value.is_text { 1 } else { 2 });
                    put_sized(value.name.as_bytes(), &mut out);
                }
            }
        }
        out
    }

    fn read_all(mut bytes: &[u8]) -> Option<Vec<Self>> {
        let mut blobs = Vec::new();
        while !bytes.is_empty() {
            let id = u128::from_be_bytes(bytes.split_off(..16)?.try_into().ok()?);
            let len = u64::from_be_bytes(bytes.split_off(..8)?.try_into().ok()?);
            let sha256 = bytes.split_off(..32)?.try_into().ok()?;
            let value = match *bytes.split_off_first()? {
                0 => None,
                tag @ (1 | 2) => {
                    Some(OffloadedValue { name: take_text(&mut bytes)?, is_text: tag == 1 })
                }
                _ => return None,
            };
            blobs.push(Self { id, len, sha256, value });
        }
        Some(blobs)
    }
}
