//! The rows that say when a table's upkeep was last done, and who is doing it.
//!
//! Ages are differences between the service's Timestamps, so no server's clock matters.

use std::{collections::BTreeMap, pin::pin, time::Duration};

use chrono::{DateTime, Utc};
use futures::{
    TryStreamExt,
    future::{Either, select},
};
use tokio::time::sleep;

use super::retention::Retention;
use crate::{
    client::{Attempt, Table},
    engine::{
        blobs::SHORTEST_GRACE,
        catalog::{HOLDERS_TIME, SCHEDULE_PARTITION, Term},
        format::text,
    },
    model::{ETag, Error, ErrorKind, Operation, Result, Row, RowQuery, StoredRow, Value, limits},
};

/// The RowKey of the row that is written to learn the service's time.
const CLOCK: &str = "clock";
const STATE: &str = "tp_state";
const HOLDER: &str = "tp_holder";
const RUNNING: &str = "running";
const DONE: &str = "done";
const FAILED: &str = "failed";

/// For how long after its last renewal a lease holds.
const LEASE: Duration = Duration::from_secs(120);
const RENEWAL: Duration = Duration::from_secs(30);
/// After how long a retention that nobody has declared again is old. A weekly job's never is.
const OLD_RETENTION: Duration = Duration::from_secs(8 * 24 * 3600);

/// How long after work has ended it is due again.
#[derive(Clone, Copy)]
pub(super) struct Pauses {
    pub(super) after_success: Duration,
    pub(super) after_failure: Duration,
}

/// One table's schedule, as it was last read.
pub(super) struct Schedule {
    table: Table,
    service_time: DateTime<Utc>,
    rows: BTreeMap<String, StoredRow>,
}

impl Schedule {
    /// It takes two requests, and tells other programs of this one's retentions.
    pub(super) async fn read(table: &Table, terms: &[Term]) -> Result<Self> {
        let mut writes = vec![Operation::Upsert(Row::new(SCHEDULE_PARTITION, CLOCK))];
        writes.extend(terms.iter().map(|it| Operation::Upsert(it.row(table.store()))));
        for batch in writes.chunks(limits::BATCH_OPERATIONS) {
            table.commit_repeatable(batch).await?;
        }
        let rows = read_rows(table).await?;
        let clock =
            rows.get(CLOCK).ok_or_else(|| Error::corrupt("upkeep's clock row was deleted"))?;
        Ok(Self { table: table.clone(), service_time: clock.timestamp, rows })
    }

    /// The time from which the age of stored data counts.
    pub(super) fn now(&self) -> DateTime<Utc> {
        let store = self.table.store();
        if store.options().has_own_clock { store.now() } else { self.service_time }
    }

    /// The times that programs have declared for a retention, with their rows.
    fn recorded(&self, term: &Term) -> impl Iterator<Item = (Duration, &StoredRow)> {
        self.rows.values().filter_map(|row| Some((term.time_in(row)?, row)))
    }

    fn is_old(&self, row: &StoredRow) -> bool {
        let (age, own_age) = self.ages(row);
        age.max(own_age) >= OLD_RETENTION
    }

    /// The retention with the longest time that any program has declared for it.
    pub(super) fn longest(&self, retention: &Retention) -> Retention {
        let (mut longest, term) = (retention.clone(), &retention.term);
        longest.term.time = self.recorded(term).map(|it| it.0).fold(term.time, Duration::max);
        longest
    }

    /// Fails if an old time holds up a shorter one. Its program may be gone, or only run seldom, and
    /// a wrong guess would delete what it needs.
    pub(super) fn check_retention(&self, term: &Term) -> Result<()> {
        match self.recorded(term).max_by_key(|it| it.0) {
            Some((time, row)) if self.is_old(row) => Err(Error::new(
                ErrorKind::Incompatible,
                format!(
                    "a longer retention of {} s still holds, which a program last declared on {}; \
                     declare it here too, or end it with `upkeep().forget_old_retentions()`",
                    time.as_secs(),
                    row.timestamp.date_naive()
                ),
            )),
            _ => Ok(()),
        }
    }

    pub(super) async fn forget_old(&mut self, terms: &[Term]) -> Result<()> {
        let recorded = terms.iter().flat_map(|it| self.recorded(it)).map(|it| it.1);
        let old: Vec<_> = recorded.filter(|row| self.is_old(row)).cloned().collect();
        if !old.is_empty() {
            self.table.delete_unchanged(&old).await?;
            self.rows = read_rows(&self.table).await?;
        }
        Ok(())
    }

    /// A row's age by the service's clock, and by the store's if that has its own.
    fn ages(&self, row: &StoredRow) -> (Duration, Duration) {
        let since =
            |then, now: DateTime<Utc>| now.signed_duration_since(then).to_std().unwrap_or_default();
        let age = since(row.timestamp, self.service_time);
        // A test moves its own clock to make work due.
        let own_age = match row.get(HOLDERS_TIME) {
            Some(Value::DateTime(time)) if self.table.store().options().has_own_clock => {
                since(*time, self.now())
            }
            _ => Duration::ZERO,
        };
        (age, own_age)
    }

    fn is_due(&self, key: &str, pauses: Pauses) -> bool {
        let Some(row) = self.rows.get(key) else { return true };
        let (age, own_age) = self.ages(row);
        match text(&row.properties, STATE) {
            Some(RUNNING) => age >= LEASE || own_age >= SHORTEST_GRACE,
            Some(DONE) => age.max(own_age) >= pauses.after_success,
            _ => age.max(own_age) >= pauses.after_failure,
        }
    }

    /// Takes a lease on those of the keys that are due, as far as one batch holds them.
    pub(super) async fn take(&mut self, keys: &[&String], pauses: Pauses) -> Result<Option<Lease>> {
        let (table, holder) = (&self.table.clone(), self.table.store().random().cast_signed());
        let attempt = |schedule| take_once(schedule, holder, keys, pauses);
        table.retry(self, attempt).await
    }
}

async fn take_once<'a>(
    schedule: &'a mut Schedule,
    holder: i64,
    keys: &[&String],
    pauses: Pauses,
) -> Result<Attempt<Option<Lease>, &'a mut Schedule>> {
    // A first attempt may have applied, and its reply been lost.
    let is_free = |key: &str| {
        schedule.is_due(key, pauses) || schedule.rows.get(key).is_some_and(|it| holds(holder, it))
    };
    let due = keys.iter().filter(|key| is_free(key)).take(limits::BATCH_OPERATIONS);
    let etag = |key: &String| schedule.rows.get(key).map(|row| row.etag.clone());
    let rows: Vec<_> = due.map(|&key| (key.clone(), etag(key))).collect();
    if rows.is_empty() {
        return Ok(Attempt::Done(None));
    }
    let mut lease = Lease { table: schedule.table.clone(), holder, rows };
    match lease.send(&|_| RUNNING).await {
        Err(error) if error.is_refusal() => {
            schedule.rows = read_rows(&schedule.table).await?;
            Ok(Attempt::Again(schedule, error))
        }
        taken => taken.map(|()| Attempt::Done(Some(lease))),
    }
}

async fn read_rows(table: &Table) -> Result<BTreeMap<String, StoredRow>> {
    let rows = table.rows(RowQuery::partition(SCHEDULE_PARTITION));
    rows.map_ok(|row| (row.key.clone(), row)).try_collect().await
}

fn holds(holder: i64, row: &StoredRow) -> bool {
    row.get(HOLDER) == Some(&Value::Int64(holder))
}

type StateOf<'a> = dyn Fn(&str) -> &'static str + Sync + 'a;

/// The right to do the work of some rows of a schedule.
pub(super) struct Lease {
    table: Table,
    holder: i64,
    /// Their keys, and the ETags that they were last known to have.
    rows: Vec<(String, Option<ETag>)>,
}

impl Lease {
    pub(super) fn covers(&self, key: &str) -> bool {
        self.rows.iter().any(|(own, _)| own == key)
    }

    /// Renews the lease while `work` runs, and drops that if another server has taken over.
    pub(super) async fn keep_during(&mut self, work: impl Future<Output = ()>) -> bool {
        let renewals = async {
            loop {
                sleep(RENEWAL).await;
                // In an outage the work fails by itself.
                if matches!(self.write(&|_| RUNNING).await, Ok(false)) {
                    return;
                }
            }
        };
        matches!(select(pin!(work), pin!(renewals)).await, Either::Left(_))
    }

    pub(super) async fn end(mut self, has_failed: impl Fn(&str) -> bool + Sync) -> Result<()> {
        self.write(&|key| if has_failed(key) { FAILED } else { DONE }).await.map(drop)
    }

    /// Says whether the lease was still held.
    async fn write(&mut self, state: &StateOf<'_>) -> Result<bool> {
        self.table.clone().retry(self, |lease| lease.write_once(state)).await
    }

    async fn write_once(&mut self, state: &StateOf<'_>) -> Result<Attempt<bool, &mut Self>> {
        let refusal = match self.send(state).await {
            Err(error) if error.is_refusal() => error,
            sent => return sent.map(|()| Attempt::Done(true)),
        };
        // An earlier write of its own may have applied unseen.
        let mut stored = read_rows(&self.table).await?;
        for (key, etag) in &mut self.rows {
            match stored.remove(key).filter(|row| holds(self.holder, row)) {
                Some(row) => *etag = Some(row.etag),
                None => return Ok(Attempt::Done(false)),
            }
        }
        Ok(Attempt::Again(self, refusal))
    }

    async fn send(&mut self, state: &StateOf<'_>) -> Result<()> {
        let now = self.table.store().now();
        let put = |(key, etag): &(String, Option<ETag>)| {
            let row = Row::new(SCHEDULE_PARTITION, key).with(STATE, state(key));
            let row = row.with(HOLDER, self.holder).with(HOLDERS_TIME, now);
            Operation::put_if_unchanged(row, etag.as_ref())
        };
        let batch: Vec<_> = self.rows.iter().map(put).collect();
        let etags = self.table.commit_repeatable(&batch).await?;
        self.rows.iter_mut().zip(etags).for_each(|(row, etag)| row.1 = etag);
        Ok(())
    }
}
