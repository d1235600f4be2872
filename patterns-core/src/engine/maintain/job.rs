//! What all jobs share: scans that go window by window, with pacing, progress and resumption.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use chrono::{DateTime, Utc};
use futures::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use tokio::time::{Instant, sleep, sleep_until};

use super::checkpoint::{Checkpoint, JobKind, JobState, Progress};
use crate::{
    backend::BlobInfo,
    client::{AT_ONCE, Position},
    engine::{
        catalog::{CatalogSnapshot, CollectionState},
        format::{Catalog, EntityKey, entity_partitions},
        read::{HELD_BYTES, StoredEntity},
        report::{Cells, Finding, Report},
        write::{Write, in_bulk},
    },
    model::{Address, Error, KeyRange, PAGE_ROWS, Result, RowQuery, StoredRow},
};

type Observer<'a> = Box<dyn FnMut(&Progress<'_>) + Send + 'a>;

pub(crate) struct Settings<'a> {
    pub(crate) observer: Option<Observer<'a>>,
    pub(crate) resume: Option<Checkpoint>,
    pub(crate) rate: Option<u32>,
    pub(crate) grace: Duration,
    pub(crate) is_offline: bool,
    /// A recovery leaves the work of writers that may be alive to them.
    pub(crate) is_only_overdue: bool,
}

impl Default for Settings<'_> {
    fn default() -> Self {
        let grace = Duration::from_secs(24 * 3600);
        Self {
            observer: None,
            resume: None,
            rate: None,
            grace,
            is_offline: false,
            is_only_overdue: false,
        }
    }
}

pub(super) struct Job<'a> {
    pub(super) collection: Arc<CollectionState>,
    pub(super) settings: Settings<'a>,
    state: JobState,
    /// How many scans the job's code has reached. Those that the state counts as finished are empty.
    reached: u32,
}

pub(super) struct Windows<T> {
    /// `None` for a scan that was finished before the checkpoint.
    items: Option<BoxStream<'static, Result<(Position, T)>>>,
    /// The bytes that an item holds beyond one row.
    weigh: fn(&T) -> u64,
    /// The window that is being worked on: its end, its length and when it began.
    open: Option<(Position, usize, Instant)>,
}

impl<T> Windows<T> {
    /// Whether any of the scan is still to do.
    pub(super) fn is_due(&self) -> bool {
        self.items.is_some()
    }
}

/// These RowKeys in every partition of entities.
pub(super) fn beside_entities(keys: KeyRange) -> RowQuery {
    RowQuery::scan(entity_partitions()).keys(keys)
}

/// Waits until every process acts on this catalog, unless there is none.
pub(super) fn outwait(
    catalog: &CatalogSnapshot,
    is_offline: bool,
) -> impl Future<Output = ()> + use<> {
    let wait = (!is_offline).then_some(catalog.stored.window);
    async move {
        if let Some(wait) = wait {
            tracing::info!(?wait, "waiting for every process to see the catalog");
            sleep(wait).await;
        }
    }
}

/// What must stay the same for a job's progress to prove anything.
pub(super) fn subject_of(catalog: &Catalog, pattern: &str, now: DateTime<Utc>) -> String {
    // A copy has its source's epoch.
    let mark = catalog.needs_repair.map(|it| format!(" marked {} {}", it.id, it.is_held(now)));
    format!("{} {pattern}{}", catalog.epoch, mark.unwrap_or_default())
}

impl<'a> Job<'a> {
    pub(super) fn new(
        collection: Arc<CollectionState>,
        kind: &JobKind,
        mut settings: Settings<'a>,
    ) -> Result<Self> {
        if settings.rate == Some(0) {
            return Err(Error::invalid("a job's rate must be at least 1 row a second"));
        }
        let state = match settings.resume.take() {
            Some(Checkpoint(state))
                if state.kind == *kind && state.collection == collection.identity() =>
            {
                *state
            }
            Some(_) => return Err(Error::invalid("the checkpoint belongs to another job")),
            None => JobState::new(collection.identity(), kind.clone(), String::new()),
        };
        Ok(Self { collection, settings, state, reached: 0 })
    }

    /// Says whether there is a checkpoint for this catalog and pattern. One from another store, or
    /// from before an activation, proves nothing, so the job then starts anew.
    pub(super) fn resumes(&mut self, catalog: &CatalogSnapshot, pattern: &str) -> bool {
        let subject = subject_of(&catalog.stored, pattern, self.collection.table.store().now());
        let resumes = self.state.subject == subject;
        if !resumes {
            self.state =
                JobState::new(self.collection.identity(), self.state.kind.clone(), subject);
        }
        resumes
    }

    /// The [subject](subject_of) with which it began.
    pub(super) fn subject(&self) -> String {
        self.state.subject.clone()
    }

    /// Ends a pass of a repair, and starts another unless it changed nothing or was the last.
    pub(super) fn starts_another_pass(&mut self, most: u32) -> bool {
        let state = &mut self.state;
        state.passes += 1;
        let is_quiet =
            !std::mem::take(&mut state.was_overtaken) && state.report.mended == state.mended_before;
        if is_quiet || state.passes >= most {
            return false;
        }
        (self.reached, state.scans, state.after) = (0, 0, None);
        (state.mended_before, state.cells) = (state.report.mended, Cells::default());
        state.report.start_over();
        true
    }

    /// How many passes of a repair have ended.
    pub(super) fn passes(&self) -> u32 {
        self.state.passes
    }

    /// Waits until every process acts on the catalog as it is now.
    pub(super) fn outwait(&self, catalog: &CatalogSnapshot) -> impl Future<Output = ()> + use<> {
        outwait(catalog, self.settings.is_offline)
    }

    /// Whether the job goes on from a checkpoint. It is asked before the first scan.
    pub(super) fn is_resumed(&self) -> bool {
        self.state.scans > 0 || self.state.after.is_some()
    }

    /// False if the job only looks.
    pub(super) fn mends(&self) -> bool {
        self.state.kind != JobKind::Verify
    }

    /// The catalog, if this process may do the job under it.
    pub(super) async fn catalog(&mut self) -> Result<Arc<CatalogSnapshot>> {
        match self.mends() {
            true => self.collection.writable_catalog(0).await,
            false => self.collection.declared_catalog().await,
        }
    }

    /// Commits each entity unchanged, which makes these rows agree with it.
    pub(super) async fn mend(&mut self, mends: Vec<(EntityKey, Vec<Address>)>) -> Vec<Result<()>> {
        let write = |(key, rows)| Ok(Write::mend(&self.collection, key, rows));
        let writes: Vec<_> = mends.into_iter().map(write).collect();
        in_bulk(&self.collection, stream::iter(writes).boxed()).map_ok(drop).collect().await
    }

    /// Adds what one step found and did to the report.
    pub(super) fn record(&mut self, step: Report) {
        self.state.report.include(step);
    }

    /// Reports a finding, with the result of any attempt to mend it. A failure that is not the row's
    /// own ends the job.
    pub(super) fn found(&mut self, finding: Finding, attempt: Option<Result<()>>) -> Result<()> {
        self.state.was_overtaken |= matches!(&attempt, Some(Err(error)) if error.is_refusal());
        self.state.report.add(match attempt {
            Some(attempt) => finding.after(attempt)?,
            None => finding,
        });
        Ok(())
    }

    pub(super) fn report(&self) -> &Report {
        &self.state.report
    }

    pub(super) fn into_report(self) -> Report {
        self.state.report
    }

    /// The fingerprints of a verification.
    pub(super) fn cells(&mut self) -> &mut Cells {
        &mut self.state.cells
    }

    /// Notes a suspect group. If those noted before must now be added up, it gives them.
    pub(super) fn suspect_group(&mut self, group: Address) -> Option<BTreeSet<Address>> {
        /// The most groups that one scan of a partition adds up.
        const AT_ONCE: usize = 4096;
        let noted = &mut self.state.suspect_groups;
        let is_due = noted.len() >= AT_ONCE
            || noted.first().is_some_and(|it| it.partition != group.partition);
        let due = is_due.then(|| std::mem::take(noted));
        noted.insert(group);
        due
    }

    pub(super) fn take_suspect_groups(&mut self) -> BTreeSet<Address> {
        std::mem::take(&mut self.state.suspect_groups)
    }
}

/// Scans.
impl Job<'_> {
    /// The rows of entities and their parts.
    pub(super) fn entity_rows(&self) -> RowQuery {
        beside_entities(self.collection.row_keys(&KeyRange::all()))
    }

    /// The collection's other rows: those beside entities, and those in partitions of their own.
    pub(super) fn own_rows(&self) -> [RowQuery; 2] {
        let own = KeyRange::prefix(&self.collection.own_prefix());
        [beside_entities(own.clone()), RowQuery::scan(own)]
    }

    pub(super) fn rows(&mut self, query: RowQuery) -> Windows<StoredRow> {
        self.scan(|collection, after| {
            collection
                .table
                .rows_after(query, after)
                .map_ok(|row| (Position::from(&row.row), row))
                .boxed()
        })
    }

    /// These RowKeys in some partitions, which are read side by side. The scan gives no checkpoint to
    /// go on from but the start.
    pub(super) fn rows_of(
        &mut self,
        partitions: BTreeSet<String>,
        keys: KeyRange,
    ) -> Windows<StoredRow> {
        self.scan(|collection, _| {
            let table = collection.table.clone();
            let rows =
                move |partition| table.rows(RowQuery::partition(partition).keys(keys.clone()));
            stream::iter(partitions)
                .map(rows)
                .flatten_unordered(AT_ONCE)
                .map_ok(|row| (Position::default(), row))
                .boxed()
        })
    }

    pub(super) fn entities(&mut self) -> Windows<(EntityKey, Arc<StoredEntity>)> {
        let query = self.entity_rows();
        let windows = self.scan(|collection, after| {
            let (entities, collection) = (
                collection.entities(collection.table.rows_after(query, after), None),
                collection.clone(),
            );
            let at = move |key: &EntityKey| Position {
                partition: key.partition.clone(),
                key: collection.row_key(&key.id),
            };
            entities.map_ok(move |entity| (at(&entity.0), entity)).boxed()
        });
        Windows { weigh: |(_, stored)| stored.header.scattered_bytes(), ..windows }
    }

    pub(super) fn blobs(&mut self) -> Windows<BlobInfo> {
        self.scan(|collection, after| {
            let after = after.cloned().unwrap_or_default();
            let blobs = collection.table.store().blobs().list(&collection.blob_folder());
            let blobs = blobs.try_filter(move |blob| std::future::ready(blob.name > after.key));
            blobs
                .map_ok(|blob| {
                    (Position { partition: String::new(), key: blob.name.clone() }, blob)
                })
                .boxed()
        })
    }

    fn scan<T>(
        &mut self,
        items: impl FnOnce(
            &Arc<CollectionState>,
            Option<&Position>,
        ) -> BoxStream<'static, Result<(Position, T)>>,
    ) -> Windows<T>
    where
        T: 'static,
    {
        self.reached += 1;
        let is_due = self.reached > self.state.scans;
        let items =
            is_due.then(|| items(&self.collection, self.state.after.as_ref()).fuse().boxed());
        Windows { items, weigh: |_| 0, open: None }
    }

    /// Counts the window before as done, and gives the next.
    pub(super) async fn next<T>(&mut self, windows: &mut Windows<T>) -> Result<Option<Vec<T>>> {
        let Some(items) = &mut windows.items else { return Ok(None) };
        if let Some((end, length, began)) = windows.open.take() {
            self.state.after = Some(end);
            self.state.report.rows += length as u64;
            if let Some(observer) = &mut self.settings.observer {
                observer(&Progress { rows: self.state.report.rows, state: &self.state });
            }
            if let Some(rate) = self.settings.rate {
                sleep_until(began + Duration::from_secs(length as u64) / rate).await;
            }
        }
        let most = self.collection.window().min(PAGE_ROWS);
        let most = self.settings.rate.map_or(most, |rate| most.min(rate as usize));
        let (began, mut window, mut end) = (Instant::now(), Vec::new(), None);
        let mut bytes = 0_u64;
        while window.len() < most && bytes < HELD_BYTES {
            let Some((position, item)) = items.try_next().await? else { break };
            bytes = bytes.saturating_add((windows.weigh)(&item));
            window.push(item);
            end = Some(position);
        }
        let Some(end) = end else {
            (self.state.scans, self.state.after, windows.items) = (self.reached, None, None);
            return Ok(None);
        };
        windows.open = Some((end, window.len(), began));
        Ok(Some(window))
    }
}
