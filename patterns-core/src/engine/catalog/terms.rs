//! The rows that record for how long programs want something to be kept.
//!
//! Logs, series and patterns follow one rule. Each time that a program declares has a row of its own
//! in the table's schedule of upkeep, and the longest holds until a person has it forgotten.

use std::time::Duration;

use futures::TryStreamExt;

use super::collection::CollectionState;
use crate::{
    client::{Store, Table},
    model::{ErrorKind, KeyRange, Operation, Result, Row, RowQuery},
};

pub(crate) const SCHEDULE_PARTITION: &str = "~~upkeep";
/// On each row of the schedule, the time of the server that wrote it.
pub(crate) const HOLDERS_TIME: &str = "tp_time";
const PREFIX: &str = "retain:";

/// For how long one program wants one thing to be kept.
#[derive(Clone, Debug)]
pub(crate) struct Term {
    /// The collection that the thing belongs to, if any.
    pub(crate) kind: Option<&'static str>,
    pub(crate) name: String,
    pub(crate) time: Duration,
}

impl Term {
    pub(crate) fn of_pattern(kind: &'static str, pattern: &str, time: Duration) -> Self {
        Self { kind: Some(kind), name: format!("~{pattern}"), time }
    }

    /// Whether a row records a term.
    pub(crate) fn is_row(row: &Row) -> bool {
        row.partition == SCHEDULE_PARTITION && row.key.starts_with(PREFIX)
    }

    /// Names the thing in the schedule. No kind has a colon.
    pub(crate) fn id(&self) -> String {
        format!("{}:{}", self.kind.unwrap_or_default(), self.name)
    }

    /// What precedes the seconds in the keys of the thing's rows.
    fn prefix(&self) -> String {
        format!("{PREFIX}{}:", self.id())
    }

    /// The row that says that a program declares it now.
    pub(crate) fn row(&self, store: &Store) -> Row {
        let key = format!("{}{}", self.prefix(), self.time.as_secs());
        Row::new(SCHEDULE_PARTITION, key).with(HOLDERS_TIME, store.now())
    }

    /// The time that a row of the schedule records for the same thing, if it does.
    pub(crate) fn time_in(&self, row: &Row) -> Option<Duration> {
        row.key.strip_prefix(&self.prefix())?.parse().ok().map(Duration::from_secs)
    }

    /// Stores its row, as far as this program may: it may have the right only to add rows, or only to
    /// read them.
    pub(crate) async fn record(&self, table: &Table) -> Result<()> {
        use ErrorKind::{AlreadyExists, PermissionDenied};
        let row = self.row(table.store());
        match table.commit_repeatable(&[Operation::Upsert(row.clone())]).await {
            Err(error) if error.kind() == PermissionDenied => {}
            recorded => return recorded.map(drop),
        }
        match table.commit_repeatable(&[Operation::Insert(row)]).await {
            Err(error) if matches!(error.kind(), AlreadyExists | PermissionDenied) => Ok(()),
            recorded => recorded.map(drop),
        }
    }

    /// Its own time, or the longest that is recorded for the same thing.
    pub(crate) async fn read_longest(&self, table: &Table) -> Result<Duration> {
        let query = RowQuery::partition(SCHEDULE_PARTITION).keys(KeyRange::prefix(&self.prefix()));
        let rows: Vec<_> = table.rows(query).try_collect().await?;
        Ok(rows.iter().filter_map(|row| self.time_in(row)).fold(self.time, Duration::max))
    }
}

impl CollectionState {
    /// The terms that its patterns declare.
    pub(crate) fn terms(&self) -> Vec<Term> {
        let descriptors = self.patterns.iter().map(|it| &it.descriptor);
        descriptors
            .filter_map(|it| Some(Term::of_pattern(self.kind, &it.name, it.retention?)))
            .collect()
    }
}
