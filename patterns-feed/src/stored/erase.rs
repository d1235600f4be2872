//! Erasing changes, and replacing their actor.
//!
//! A change moves from the queue to the log, and a consumer copies it from there to set it aside. So
//! both jobs go in that order, and between the log and the copies they have every consumer
//! [recheck](Names::demand_recheck) what it holds.

use std::collections::BTreeMap;

use futures::{StreamExt, TryStreamExt, stream};
use patterns_core::{
    Filter, KeyRange, Result, Row, StoredRow,
    backend::{IfMatch, Operation, RowQuery},
    limits::PAGE_ROWS,
    pattern::{Erasure, Recorded, RecordedChange, entity_digest, partition_digest},
};

use super::{
    layout::{LOG, Layout, NEXT, QUEUED, SEEN, number, text},
    log::WHOLE_FROM,
    moves::is_link,
    names::{Names, REASON, all_aside_rows, aside_prefixes},
    record::{EMPTIED, Identity},
    seen::{Finder, NUMBER, OUTLINE, commit_pairs, is_blank},
    state::State,
};

/// How many changes that must stay are read at once.
const AT_ONCE: usize = 16;

/// The changes of one entity or partition.
struct Subject<'a> {
    layout: &'a Layout,
    shard: usize,
    /// What the digests of its entities begin with.
    digest: String,
}

impl<'a> Subject<'a> {
    fn new(layout: &'a Layout, partition: &str, id: Option<&str>) -> Self {
        let digest =
            id.map_or_else(|| partition_digest(partition), |id| entity_digest(partition, id));
        Self { layout, shard: layout.shard_of(partition), digest }
    }

    fn markers(&self) -> RowQuery {
        self.layout.in_shard(self.shard, KeyRange::prefix(&format!("{SEEN}{}", self.digest)))
    }

    /// For each name that has set anything aside, its copies of these changes.
    async fn copies(&self) -> Result<Vec<RowQuery>> {
        let under = |prefix| {
            let keys = KeyRange::prefix(&format!("{prefix}{}", self.digest));
            RowQuery::partition(self.layout.names()).keys(keys).select(OUTLINE)
        };
        Ok(aside_prefixes(self.layout).await?.into_iter().map(under).collect())
    }
}

pub(crate) async fn recorded(
    layout: &Layout,
    (partition, id): (&str, &str),
) -> Result<Vec<RecordedChange>> {
    let changes = changes_of(Subject::new(layout, partition, Some(id)), |query| query).await?;
    Ok(changes.into_iter().map(|(_, change)| change).collect())
}

/// The moves and deletes in a partition, with their ids.
pub(crate) async fn recorded_ends(
    layout: &Layout,
    partition: &str,
) -> Result<Vec<(String, RecordedChange)>> {
    let only_ends = |query: RowQuery| query.filter(Recorded::moves_and_deletes());
    changes_of(Subject::new(layout, partition, None), only_ends).await
}

async fn changes_of(
    subject: Subject<'_>,
    narrow: fn(RowQuery) -> RowQuery,
) -> Result<Vec<(String, RecordedChange)>> {
    let mut changes = BTreeMap::new();
    for query in [subject.markers()].into_iter().chain(subject.copies().await?) {
        let mut rows = subject.layout.table.rows(narrow(query));
        while let Some(row) = rows.try_next().await? {
            if !is_blank(&row) && !is_emptied(&row) {
                let it = Identity::of_key(&row.key)?;
                let change =
                    RecordedChange::new(it.position.stamp(), it.commit, Recorded::of(&row));
                changes.insert(it, (text(&row.properties, "id")?.to_owned(), change));
            }
        }
    }
    Ok(changes.into_values().collect())
}

pub(crate) async fn erase(layout: &Layout, erasure: &Erasure) -> Result<()> {
    let subject = Subject::new(layout, erasure.partition(), erasure.id());
    let eraser = Eraser::new(&subject, erasure).await?;
    let (mut markers, mut finder) = (subject.markers(), Finder::default());
    loop {
        let page = layout.first_rows(markers.clone()).await?;
        // Otherwise a change has moved on or was trimmed, and the page is read again.
        if eraser.erase_marked(&mut finder, &page).await? {
            let Some(last) = page.get(PAGE_ROWS - 1) else { break };
            markers.keys.start = KeyRange::successor(&last.key);
        }
    }
    let names = Names::read(layout).await?;
    names.demand_recheck(layout).await?;
    let mut has_edited = false;
    for query in subject.copies().await? {
        let mut pages = layout.table.rows(query).try_chunks(PAGE_ROWS);
        while let Some(page) = pages.try_next().await.map_err(|broken| broken.1)? {
            let copies = eraser.covered(&page).await?;
            let keys = copies.iter().map(|it| Row::new(&it.partition, &it.key)).collect();
            has_edited |= !copies.is_empty();
            layout.table.commit_what_applies(eraser.edits(&copies, keys).await?).await?;
        }
    }
    // An entity that was held back behind one of those can now go on.
    if has_edited { names.demand_recheck(layout).await } else { Ok(()) }
}

/// Decides what becomes of each change, by its marker or its copy.
struct Eraser<'a> {
    subject: &'a Subject<'a>,
    erasure: &'a Erasure,
    /// For a partition, the first number that some consumer has yet to pass, if there are any.
    awaited_from: Option<u64>,
}

impl<'a> Eraser<'a> {
    async fn new(subject: &'a Subject<'a>, erasure: &'a Erasure) -> Result<Self> {
        let marks = match erasure.id() {
            Some(_) => Vec::new(),
            None => Names::read(subject.layout).await?.marks,
        };
        let awaited_from = marks.iter().map(|(mark, _)| mark.cursors[subject.shard]).min();
        Ok(Self { subject, erasure, awaited_from })
    }

    /// Whether a change stays without its values, since nothing else tells consumers to drop its key.
    /// The keys of a partition stay only for as long as some consumer needs them.
    fn stays(&self, outline: &Row) -> bool {
        let what = Recorded::of(outline);
        if self.erasure.id().is_some() {
            return matches!(what, Recorded::MovedTo(..)) || is_emptied(outline);
        }
        let is_awaited = |from| number(&outline.properties, NUMBER).map_or(true, |it| it >= from);
        matches!(what, Recorded::Delete | Recorded::MovedTo(..) | Recorded::Erased)
            && !is_link(outline)
            && self.awaited_from.is_some_and(is_awaited)
    }

    /// Erases the changes of some markers. False if they were not all as they had been read.
    async fn erase_marked(&self, finder: &mut Finder, markers: &[StoredRow]) -> Result<bool> {
        let Self { subject: Subject { layout, shard, .. }, erasure, .. } = self;
        let covered = self.covered(markers).await?;
        if covered.iter().any(|marker| marker.get(NUMBER).is_some()) {
            let next = Row::new(layout.shard(*shard), NEXT).with(WHOLE_FROM, i64::MAX);
            layout.table.commit_what_applies(vec![Operation::Merge(next, IfMatch::Any)]).await?;
        }
        let keys = finder.changes_of(&layout.table, &covered, erasure).await?;
        let mut writes = Vec::new();
        for (marker, change) in covered.iter().zip(self.edits(&covered, keys).await?) {
            let (blank, unchanged) =
                (Row::new(&marker.partition, &marker.key), IfMatch::ETag(marker.etag.clone()));
            let marker = match (&change, erasure.cutoff()) {
                (Operation::Replace(..), _) => {
                    Operation::Merge(blank.with(EMPTIED, true), unchanged)
                }
                (_, None) => Operation::Replace(blank, unchanged),
                (_, Some(_)) => Operation::Delete(blank, unchanged),
            };
            writes.push(vec![marker, change]);
        }
        let is_old =
            |it: &&StoredRow| is_blank(it) && erasure.cutoff().is_some_and(|at| it.timestamp < at);
        writes.extend(
            markers.iter().filter(is_old).map(|it| vec![Operation::delete_if_unchanged(it)]),
        );
        Ok(writes.len() == commit_pairs(&layout.table, writes).await?)
    }

    /// Those of some markers or copies whose changes have yet to be erased.
    async fn covered<'r>(&self, rows: &'r [StoredRow]) -> Result<Vec<&'r StoredRow>> {
        let (mut emptied, whole): (Vec<_>, Vec<_>) =
            rows.iter().filter(|row| !is_blank(row)).partition(|row| is_emptied(row));
        emptied.retain(|row| !self.stays(row));
        let mut changes = Vec::new();
        for row in &whole {
            let stamp = Identity::of_key(&row.key)?.position.stamp();
            changes.push((text(&row.properties, "id")?, stamp, Recorded::of(row)));
        }
        let covered = whole.iter().zip(self.erasure.covers(&changes).await?);
        Ok(covered.filter_map(|(&row, is)| is.then_some(row)).chain(emptied).collect())
    }

    /// What to do with the changes that have these outlines and keys.
    async fn edits(&self, outlines: &[&StoredRow], keys: Vec<Row>) -> Result<Vec<Operation>> {
        let edits: Vec<_> =
            outlines.iter().zip(keys).map(|(it, keys)| self.edit(it, keys)).collect();
        stream::iter(edits).buffered(AT_ONCE).try_collect().await
    }

    /// Deletes a change, or takes out its values if it must stay.
    async fn edit(&self, outline: &Row, keys: Row) -> Result<Operation> {
        if self.stays(outline)
            && let Some(StoredRow { mut row, .. }) =
                self.subject.layout.table.get(&keys.partition, &keys.key).await?
        {
            State::remove_from(&mut row.properties);
            // The actor goes too, or this could bring back one that is being replaced.
            row.properties.retain(|name, _| name != REASON && name != "actor");
            return Ok(Operation::Replace(row.with(EMPTIED, true), IfMatch::Any));
        }
        Ok(Operation::Delete(keys, IfMatch::Any))
    }
}

fn is_emptied(outline: &Row) -> bool {
    outline.get(EMPTIED).is_some()
}

/// Scans all changes, since they are not kept by actor.
pub(crate) async fn replace_actor(layout: &Layout, name: &str, replacement: &str) -> Result<()> {
    for shard in layout.shards() {
        for keys in [QUEUED, LOG].map(KeyRange::prefix) {
            replace_in(layout, layout.in_shard(shard, keys), name, replacement).await?;
        }
    }
    Names::read(layout).await?.demand_recheck(layout).await?;
    replace_in(layout, all_aside_rows(layout), name, replacement).await
}

async fn replace_in(layout: &Layout, query: RowQuery, name: &str, replacement: &str) -> Result<()> {
    let query = query.filter(Filter::equals("actor", name)).select([""; 0]);
    let mut pages = layout.table.rows(query).try_chunks(PAGE_ROWS);
    while let Some(page) = pages.try_next().await.map_err(|broken| broken.1)? {
        let rows = page.into_iter().map(|it| it.row.with("actor", replacement));
        layout
            .table
            .commit_what_applies(rows.map(|row| Operation::Merge(row, IfMatch::Any)).collect())
            .await?;
    }
    Ok(())
}
