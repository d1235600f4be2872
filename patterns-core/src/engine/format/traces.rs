//! What tells a backup that a transaction has been at work between two readings.

use super::{
    header::COMMITS,
    history::{History, Section},
    intent::{DECISION, INTENT},
};
use crate::model::Row;

/// The properties that [`trace_on`] reads.
pub(crate) const TRACES: [&str; 3] = [COMMITS, INTENT, DECISION];

/// What transactions have left on a row. Only another transaction, or a step of one, changes it.
pub(crate) fn trace_on(row: &Row) -> Option<Vec<u8>> {
    if row.get(INTENT).or(row.get(DECISION)).is_some() {
        return Some(Vec::new());
    }
    let history = History::read(row.get(COMMITS)?.as_bytes()?);
    let sections = [Section::Transaction, Section::Intent].map(|it| history.section(it));
    Some(sections.map(Option::unwrap_or_default).concat()).filter(|it| !it.is_empty())
}
