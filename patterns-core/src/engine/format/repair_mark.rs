//! The mark on the catalog of a collection whose rows may not agree with each other.

use chrono::{DateTime, TimeDelta, Utc};
use serde::{Deserialize, Serialize};

use crate::{client::Store, model::Value};

/// The catalog's property that holds the mark.
pub(crate) const NEEDS_REPAIR: &str = "needs_repair";

/// Says why a collection needs a repair. Each mark is new, and only a repair that has begun under it
/// takes it off.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RepairMark {
    pub(crate) id: u32,
    cause: Cause,
    /// Rows may still be coming until then.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    until: Option<DateTime<Utc>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Cause {
    #[default]
    Copy,
    Import,
}

impl RepairMark {
    /// For a copy whose rows may be from different moments.
    pub fn copied(store: &Store) -> Self {
        Self { id: store.random() as u32, cause: Cause::Copy, until: None }
    }

    /// For a collection that has been given raw rows.
    pub fn imported(store: &Store) -> Self {
        Self { cause: Cause::Import, ..Self::copied(store) }
    }

    /// For one that is being given raw rows. No repair that begins within five minutes takes it off, so
    /// set a new one each minute, and an [`imported`](Self::imported) at the end.
    pub fn importing(store: &Store) -> Self {
        Self {
            until: store.now().checked_add_signed(TimeDelta::minutes(5)),
            ..Self::imported(store)
        }
    }

    /// Any value asks for a repair, even one that cannot be read.
    pub(super) fn read(value: &Value) -> Self {
        value.as_str().and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default()
    }

    pub(crate) fn to_value(self) -> Value {
        serde_json::to_string(&self).unwrap_or_default().into()
    }

    /// Whether it is too early for a repair.
    pub(crate) fn is_held(self, now: DateTime<Utc>) -> bool {
        self.until.is_some_and(|until| now < until)
    }

    /// Completes a sentence about a pattern of the collection.
    pub(crate) fn explain(self, now: DateTime<Utc>) -> String {
        let why = match self.cause {
            Cause::Copy => "was restored from a copy that was taken beside writers;",
            Cause::Import if self.is_held(now) => {
                "may not agree with raw rows that an import is storing; once that has ended, or five \
                 minutes after it was killed,"
            }
            Cause::Import => "may not agree with raw rows that were imported;",
        };
        format!("{why} run `repair`, correct what it reports, and run it again")
    }
}
