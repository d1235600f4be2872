//! The catalog: one row for each collection, with its format and patterns.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{
    bookkeeping::{FORMAT, counter, damaged, text},
    repair_mark::{NEEDS_REPAIR, RepairMark},
};
use crate::model::{
    Error, ErrorKind, Result, Row, Value,
    key::Encoding,
    limits::{CATALOG_PARTITION, describe},
};

/// Where a pattern stands in its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum PatternState {
    /// This process declares it, but it is not activated. Writes ignore it.
    Declared,
    /// Writes keep it, but older entities are not backfilled, so it answers no query.
    Building,
    /// Writes keep it and it answers queries.
    Complete,
    /// It is being dropped: writes still keep it, but it answers no query.
    Draining,
    /// It is being dropped: writes ignore it, and its rows are being deleted.
    Retired,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Entry {
    pub(crate) name: String,
    pub(crate) version: u32,
    pub(crate) shape: String,
    pub(crate) state: PatternState,
    /// Entities written under an earlier generation have contributed nothing to it.
    pub(crate) since: i64,
    /// How its keys and groups are encoded. Format 1 did not record that.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) keys: Vec<Encoding>,
    /// A process that does not declare it may still write.
    #[serde(rename = "optional", default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_optional: bool,
    /// A backfill has gone through all entities, and only those that it reported are missing.
    #[serde(rename = "scanned", default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_scanned: bool,
    /// It is declared to keep records. Ask [`keeps_records`](Self::keeps_records).
    #[serde(rename = "records", default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) has_records: bool,
}

impl Entry {
    /// Names this life of the pattern, so that rows left by an earlier one cannot be mistaken.
    pub(crate) fn id(&self) -> String {
        match self.since {
            0 => format!("{}.{}", self.name, self.version),
            since => format!("{}.{}.{since}", self.name, self.version),
        }
    }

    /// What the RowKeys of its sums begin with, among those that begin with `own_prefix`.
    pub(crate) fn sums_prefix(&self, own_prefix: &str) -> String {
        format!("{own_prefix}{}=", self.id())
    }

    pub(crate) fn is(&self, name: &str, version: u32) -> bool {
        self.name == name && self.version == version
    }

    /// Format 1 did not record this, and of its patterns only the trail kept any.
    pub(crate) fn keeps_records(&self) -> bool {
        self.has_records || self.shape.starts_with("audit trail")
    }

    pub(crate) fn is_written(&self) -> bool {
        !matches!(self.state, PatternState::Declared | PatternState::Retired)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Catalog {
    format: i64,
    /// Random, and new with each activation, so that two stores seldom have the same.
    pub(crate) epoch: i64,
    /// Rises with each activation.
    pub(crate) generation: i64,
    /// The longest that any writer's commit can apply after that writer read the catalog.
    pub(crate) window: Duration,
    pub(crate) patterns: Vec<Entry>,
    /// With this, no pattern can be trusted before a repair.
    pub(crate) needs_repair: Option<RepairMark>,
    /// What mechanisms record about the program and its rows, each under a name of its own.
    records: BTreeMap<String, serde_json::Value>,
}

/// Recorded for a collection that was written in format 1, and so may hold such rows for good.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Raised {
    /// When the catalog was raised. Writers of format 1 may commit for a window after that.
    pub(crate) at: DateTime<Utc>,
}

impl Catalog {
    pub(crate) fn new(epoch: i64, patterns: Vec<Entry>) -> Self {
        Self { format: FORMAT, epoch, patterns, ..Self::default() }
    }

    /// The catalog once a writer with this window has joined at `now`, in today's format.
    pub(crate) fn joined(mut self, window: Duration, now: DateTime<Utc>) -> Result<Self> {
        if self.format < FORMAT {
            self.set_record("raised", &Raised { at: now })?;
        }
        Ok(Self { format: FORMAT, window: self.window.max(window), ..self })
    }

    /// No writer of format 2 has opened the collection.
    pub(crate) fn is_format_1(&self) -> bool {
        self.format < 2
    }

    pub(crate) fn record<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        self.records.get(name).map(|it| T::deserialize(it).map_err(|_| damaged(name))).transpose()
    }

    pub(crate) fn set_record(&mut self, name: &str, record: &impl Serialize) -> Result<()> {
        let record = serde_json::to_value(record).map_err(|_| damaged(name))?;
        self.records.insert(name.to_owned(), record);
        Ok(())
    }

    /// The catalog once a repair has left nothing in doubt.
    pub(crate) fn repaired(self) -> Self {
        Self { needs_repair: None, ..self }
    }

    pub(crate) fn entry(&self, name: &str, version: u32) -> Option<&Entry> {
        self.patterns.iter().find(|entry| entry.is(name, version))
    }

    /// The names and versions of the patterns that were dropped. A declaration of one that is still
    /// deployed is no request to have it back.
    pub(crate) fn dropped(&self) -> Result<BTreeSet<(String, u32)>> {
        Ok(self.record("dropped")?.unwrap_or_default())
    }

    pub(crate) fn note_dropped(&mut self, pattern: &Entry) -> Result<()> {
        let mut dropped = self.dropped()?;
        dropped.insert((pattern.name.clone(), pattern.version));
        self.set_record("dropped", &dropped)
    }

    /// The names of those among them that may have left records, in a table of the same name.
    pub(crate) fn dropped_records(&self) -> Result<BTreeSet<String>> {
        Ok(self.record("dropped_records")?.unwrap_or_default())
    }

    pub(crate) fn note_dropped_records(&mut self, pattern: &Entry) -> Result<()> {
        let mut dropped = self.dropped_records()?;
        dropped.insert(pattern.name.clone());
        self.set_record("dropped_records", &dropped)
    }

    /// Whether a transaction's record here may decide shares in other tables.
    pub(crate) fn spans_tables(&self) -> bool {
        self.records.contains_key("spans_tables")
    }

    pub(crate) fn spanning_tables(mut self) -> Result<Self> {
        self.set_record("spans_tables", &true).map(|()| self)
    }

    pub(crate) fn read(row: &Row) -> Result<Self> {
        Self::parse(row).map_err(|error| error.context(format_args!("catalog {}", describe(row))))
    }

    fn parse(row: &Row) -> Result<Self> {
        let format = counter(&row.properties, "format")?;
        if format > FORMAT {
            return Err(Error::new(
                ErrorKind::Incompatible,
                format!(
                    "the collection has format {format}, and this library knows formats up to \
                     {FORMAT}; upgrade table-patterns"
                ),
            ));
        }
        let patterns: Vec<Entry> = text(&row.properties, "patterns")
            .and_then(|json| serde_json::from_str(json).ok())
            .ok_or_else(|| damaged("patterns"))?;
        let records = text(&row.properties, "records").map(serde_json::from_str).transpose();
        Ok(Self {
            format,
            records: records.map_err(|_| damaged("records"))?.unwrap_or_default(),
            epoch: row.get("epoch").and_then(Value::as_i64).ok_or_else(|| damaged("epoch"))?,
            generation: counter(&row.properties, "generation")?,
            window: Duration::from_millis(counter(&row.properties, "window_ms")?.unsigned_abs()),
            patterns,
            needs_repair: row.get(NEEDS_REPAIR).map(RepairMark::read),
        })
    }

    pub(crate) fn row(&self, kind: &str) -> Result<Row> {
        let patterns = serde_json::to_string(&self.patterns).map_err(|_| damaged("patterns"))?;
        let records = serde_json::to_string(&self.records).map_err(|_| damaged("records"))?;
        let row = Row::new(CATALOG_PARTITION, kind);
        let row =
            self.needs_repair.iter().fold(row, |row, it| row.with(NEEDS_REPAIR, it.to_value()));
        Ok(if self.records.is_empty() { row } else { row.with("records", records) }
            .with("format", self.format)
            .with("epoch", self.epoch)
            .with("generation", self.generation)
            .with("window_ms", i64::try_from(self.window.as_millis()).unwrap_or(i64::MAX))
            .with("patterns", patterns))
    }
}
