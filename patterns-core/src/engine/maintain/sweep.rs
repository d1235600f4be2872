//! Removing what nothing needs any more.

use std::{sync::Arc, time::Duration};

use chrono::{DateTime, TimeDelta, Utc};

use super::job::{Job, Settings, outwait};
use crate::{
    backend::BlobInfo,
    engine::{
        blobs::{SHORTEST_GRACE, sweep_blobs},
        catalog::{CatalogSnapshot, CollectionState},
        erase::{SweptErasures, sweep_erasures},
        format::{Catalog, Header, era_at, header},
        hooks::Descriptor,
        intents::sweep_transactions,
        journal::service_time,
        outbox::outbox_prefix,
        report::Report,
        sums::EmptySums,
        write::outwait_format_1,
    },
    model::{Address, Error, Result, RowQuery, StoredRow},
};

/// Sweeps one collection, with a scan of its own.
pub(super) async fn sweep(job: &mut Job<'_>) -> Result<()> {
    job.catalog().await?;
    let (collection, Settings { grace, is_offline, .. }) = (job.collection.clone(), &job.settings);
    let (grace, is_offline, store) = (*grace, *is_offline, collection.table.store());
    let cutoff = if is_offline {
        DateTime::<Utc>::MAX_UTC
    } else {
        check_grace(grace)?;
        // The system's clock may be wrong by any amount, and ages are by the service's.
        let has_own_clock = store.options().has_own_clock;
        before(if has_own_clock { store.now() } else { service_time(&collection).await? }, grace)
    };
    let mut sweeper = Sweeper::new(collection.clone(), cutoff, is_offline);
    job.record(sweeper.begin().await?);
    let mut entities = job.rows(job.entity_rows().select(header::BOOKKEEPING));
    while let Some(window) = job.next(&mut entities).await? {
        job.record(sweeper.entities(window).await?);
    }
    for query in with_sums(job.own_rows(), [&*collection]) {
        let mut own = job.rows(query);
        while let Some(window) = job.next(&mut own).await? {
            job.record(sweeper.own_rows(window, true).await?);
        }
    }
    if sweeper.has_blobs {
        let mut blobs = job.blobs();
        while let Some(window) = job.next(&mut blobs).await? {
            job.record(sweeper.blobs(window).await?);
        }
    }
    if sweeper.erasures.need_scrub() {
        store.scrub().await?;
    }
    sweeper.erasures.scrubbed(&collection).await
}

pub(crate) fn check_grace(grace: Duration) -> Result<()> {
    if grace < SHORTEST_GRACE {
        return Err(Error::invalid(format!(
            "a grace period of {grace:?} could remove what a write still needs; use 2 hours or \
             more, or `offline` if nothing else uses the collection"
        )));
    }
    Ok(())
}

/// The time that long before `now`.
pub(crate) fn before(now: DateTime<Utc>, age: Duration) -> DateTime<Utc> {
    let time = TimeDelta::from_std(age).ok().and_then(|age| now.checked_sub_signed(age));
    time.unwrap_or(DateTime::<Utc>::MIN_UTC)
}

/// The scans of own rows beside entities and elsewhere. Keys suffice where there can be no sums.
pub(super) fn with_sums<'a>(
    [beside, remote]: [RowQuery; 2],
    collections: impl IntoIterator<Item = &'a CollectionState>,
) -> [RowQuery; 2] {
    let patterns = collections.into_iter().flat_map(|it| &it.patterns);
    let patterns: Vec<&Descriptor> = patterns.map(|it| &it.descriptor).collect();
    let select = |query: RowQuery, is_whole| if is_whole { query } else { query.select([""; 0]) };
    [
        select(beside, patterns.iter().any(|it| it.derives)),
        select(remote, patterns.iter().any(|it| it.has_totals)),
    ]
}

/// What a sweep does with one collection's rows. Its steps are listed in the order to take them.
pub(super) struct Sweeper {
    pub(super) collection: Arc<CollectionState>,
    /// Listing blobs takes a right that a collection without them does not need.
    pub(super) has_blobs: bool,
    pub(super) erasures: SweptErasures,
    cutoff: DateTime<Utc>,
    is_offline: bool,
    /// An era that every writer knows.
    known_era: u32,
}

impl Sweeper {
    pub(super) fn new(
        collection: Arc<CollectionState>,
        cutoff: DateTime<Utc>,
        is_offline: bool,
    ) -> Self {
        let has_blobs = collection.patterns.iter().any(|declared| declared.descriptor.offloads);
        let erasures = SweptErasures::default();
        Self { collection, has_blobs, erasures, cutoff, is_offline, known_era: 0 }
    }

    /// Sweeps the erasures. If that fails the sweep must not go on, since they need their tombstones.
    pub(super) async fn begin(&mut self) -> Result<Report> {
        self.collection.writable_catalog(0).await?;
        self.erasures = Box::pin(sweep_erasures(&self.collection, self.cutoff)).await?;
        Ok(self.erasures.report())
    }

    /// Takes heads and parts, with their bookkeeping.
    pub(super) async fn entities(&mut self, window: Vec<StoredRow>) -> Result<Report> {
        self.begin_era(&window).await?;
        self.has_blobs |= window
            .iter()
            .any(|row| Header::read(&row.properties).is_ok_and(|it| !it.blobs.is_empty()));
        sweep_entities(&self.collection, window, self.cutoff).await
    }

    /// Takes the rows of the scans [`with_sums`], and whether more may follow directly.
    pub(super) async fn own_rows(
        &self,
        mut window: Vec<StoredRow>,
        is_cut: bool,
    ) -> Result<Report> {
        let (collection, cutoff, mut removed) = (&self.collection, self.cutoff, 0);
        let catalog = collection.writable_catalog(0).await?;
        // The sums of a copy that awaits its repair need not agree with each other.
        if catalog.stored.needs_repair.is_none() {
            let empty = EmptySums::among(collection, &catalog, (&window, is_cut), cutoff).await?;
            if !empty.is_empty() && !self.is_offline {
                // Its writers would make a stripe anew at version 1, which an old copy outranks.
                outwait_format_1(collection).await?;
            }
            removed += empty.remove(collection, cutoff).await?;
        }
        removed += sweep_transactions(collection, &mut window, cutoff).await?;
        removed += sweep_own_rows(collection, &catalog, window).await?;
        Ok(Report { removed_rows: removed as u64, ..Report::default() })
    }

    pub(super) async fn blobs(&self, window: Vec<BlobInfo>) -> Result<Report> {
        let removed = sweep_blobs(&self.collection, window, self.cutoff, self.is_offline).await?;
        Ok(Report { removed_blobs: removed as u64, ..Report::default() })
    }

    /// Raises the era above those of these rows' old tombstones, if a pattern needs that.
    async fn begin_era(&mut self, rows: &[StoredRow]) -> Result<()> {
        let old = rows.iter().filter(|row| row.timestamp < self.cutoff);
        let heads = old.filter_map(|row| Header::read(&row.properties).ok());
        let last = heads.filter(|it| it.deleted).filter_map(|it| it.history.last_era()).max();
        let Some(last) = last.filter(|&last| last >= self.known_era) else { return Ok(()) };
        let collection = &self.collection;
        if !collection.writable_catalog(0).await?.stored.needs_eras() {
            return Ok(());
        }
        // One wait then serves the whole sweep, unless a writer's clock was ahead.
        let last = if self.is_offline { last } else { last.max(era_at(self.cutoff)) };
        let raise = |it: Option<Catalog>| collection.required(it)?.in_era_after(last);
        let catalog = collection.edit_catalog(raise).await?;
        outwait(&catalog, self.is_offline).await;
        self.known_era = catalog.stored.era()?;
        Ok(())
    }
}

/// Removes old tombstones and lost parts. Each delete is conditional, so a row that a writer or a
/// fence has changed since stays.
async fn sweep_entities(
    collection: &CollectionState,
    window: Vec<StoredRow>,
    cutoff: DateTime<Utc>,
) -> Result<Report> {
    let (table, mut tombstones, mut old, mut lost) = (&collection.table, 0, Vec::new(), Vec::new());
    let mut head = None;
    for row in window {
        let Some(head_key) = header::head_of(&row) else {
            let header = Header::read(&row.properties).unwrap_or_default();
            tombstones += u64::from(header.deleted);
            old.extend(
                (header.deleted && header.intent.is_none() && row.timestamp < cutoff)
                    .then(|| row.clone()),
            );
            head = Some((Address::of(&row), header));
            continue;
        };
        let follows = |(at, header): &(Address, Header)| {
            at.partition == row.partition && at.key == head_key && header.stamped(&row.properties)
        };
        let key = collection.entity_at(&row.partition, head_key);
        if let Some(key) = key.filter(|_| !head.as_ref().is_some_and(follows)) {
            // Read after the part, a head that has no such part proves it lost or gone.
            let Ok(now) = collection.read_header(table, &key).await else { continue };
            let parts = now.map_or(0, |(_, header)| header.parts);
            let is_needed = (1..=parts).any(|number| header::part_key(head_key, number) == row.key);
            lost.extend((!is_needed).then_some(row));
        }
    }
    let removed_tombstones = table.delete_unchanged(&old).await? as u64;
    let removed_rows = table.delete_unchanged(&lost).await? as u64;
    Ok(Report { tombstones, removed_tombstones, removed_rows, ..Report::default() })
}

/// Removes what late requests have left of dropped patterns. A catalog read after the rows holds
/// every pattern that could have written them and still lives.
async fn sweep_own_rows(
    collection: &CollectionState,
    catalog: &CatalogSnapshot,
    mut window: Vec<StoredRow>,
) -> Result<usize> {
    let outbox = outbox_prefix(collection.kind);
    window.retain(|row| {
        catalog.pattern_at(&Address::of(row)).is_none() && !row.key.starts_with(&outbox)
    });
    if window.is_empty() {
        return Ok(0);
    }
    let catalog = collection.read_catalog().await?;
    let known: Vec<_> =
        catalog.stored.patterns.iter().map(|entry| collection.keys_of(entry)).collect();
    window.retain(|row| {
        !known.iter().any(|keys| keys.contains(&row.key) || keys.contains(&row.partition))
    });
    collection.table.delete_unchanged(&window).await
}
