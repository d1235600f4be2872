//! Erasing a partition, across the kinds of its table.
//!
//! Patterns forget first, while all that they hold is certain to be of entities that will be erased.
//! What other writers add meanwhile is little, and is judged by its entity's head afterwards.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use futures::TryStreamExt;
use tokio::time::Instant;

use super::{
    commit::erase_heads,
    container::Container,
    kept::{check_dropped_records, check_erasable, erasure, forget},
    leftovers::remove_leftovers,
    messages::{clear_outbox, deliver_records},
    passages::note_passages,
    record::{Record, Stage, Subject, edit_records},
    reuse::{is_in_use, shows_use},
};
use crate::{
    client::Table,
    engine::{
        catalog::{CollectionState, opened_collections},
        format::{Catalog, Header, header},
        hooks::{DeleteCause, Extent},
        open::{mixed_partition_encodings, partition_encoding},
        write::Erasing,
    },
    model::{
        Error, ErrorKind, KeyRange, Result, RowQuery,
        key::Encoding,
        limits::{BATCH_OPERATIONS, CATALOG_PARTITION},
    },
};

/// How often the partition is gone through at least, while other writers keep adding to it.
const PASSES: usize = 4;

/// One kind's part of an erasure.
type Part = (Arc<CollectionState>, Record);

#[derive(Clone, Copy, PartialEq)]
enum Runner {
    Caller,
    /// The caller may return at any time, and the partition then be in use again.
    Sweep {
        /// When the caller last asked, by the service's clock.
        asked_at: DateTime<Utc>,
    },
}

/// What a sweep has made of an erasure that was cut short.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Resumed {
    NotYet,
    Finished,
    /// The partition is in use again, so only what was erased already has been cleared away.
    GivenUp,
}

/// What one pass has met.
#[derive(Default)]
struct Found {
    entities: u64,
    has_intents: bool,
    /// A sweep has left alone something that was written since the caller asked.
    has_writes: bool,
}

/// Gives the number of entities that it removed.
pub(crate) async fn erase_partition(
    table: &Table,
    partition: String,
    encoding: &Encoding,
) -> Result<u64> {
    let collections = collections_with(table, &partition, encoding).await?;
    let (subject, number) = (Subject { partition, id: None }, table.store().random());
    for collection in &collections {
        Box::pin(Container::new(collection, &subject).check_partition()).await?;
    }
    let addresses: Vec<_> = collections.iter().map(|it| subject.address(it.kind)).collect();
    let mut records = Vec::new();
    for together in addresses.chunks(BATCH_OPERATIONS) {
        let begin = |stored| Some(Record::begun(stored, &subject, number));
        records.extend(edit_records(table, together, begin).await?);
    }
    for collection in &collections {
        deliver_records(collection, &subject).await?;
        let noted = Box::pin(note_passages(collection, &subject.partition, None)).await?;
        let everything = erasure(collection, &subject, Extent::Everything { noted });
        forget(&collection.patterns, &everything).await?;
    }
    let parts: Vec<Part> = collections.into_iter().zip(records).collect();
    let Some(removed) = empty(table, &parts, Runner::Caller).await? else {
        let message = format!(
            "other writers kept adding to the partition of table {:?} that is being erased; stop \
             them, and erase it again",
            table.name()
        );
        return Err(Error::new(ErrorKind::DeadlineExceeded, message));
    };
    finish_all(table, parts, Runner::Caller).await?;
    table.store().scrub().await.map(|()| removed)
}

/// Goes on with one kind's part of an erasure whose caller may be gone, and is if the record `is_old`.
/// It takes along the other kinds that it can, since a transaction must be erased or kept whole.
pub(super) async fn resume(
    collection: &Arc<CollectionState>,
    (record, asked_at): (Record, DateTime<Utc>),
    is_old: bool,
) -> Result<Resumed> {
    if record.stage != Stage::Begun {
        let resumed = if record.given_up { Resumed::GivenUp } else { Resumed::Finished };
        return finish(collection, record, false).await.map(|()| resumed);
    }
    let (table, subject) = (&collection.table, record.subject.clone());
    let mut parts = vec![(collection.clone(), record)];
    for other in writable_in(table).into_iter().filter(|it| it.kind != collection.kind) {
        let record = Record::get(table, &subject.address(other.kind)).await?;
        let Some(record) = record.filter(|it| it.stage == Stage::Begun) else { continue };
        match check_erasable(&other).await {
            Err(error) if error.kind() == ErrorKind::Incompatible => {}
            checked => parts.push(checked.map(|()| (other, record))?),
        }
    }
    let runner = Runner::Sweep { asked_at };
    if empty(table, &parts, runner).await?.is_none() {
        let gives_up = is_old && is_in_use(table, &subject.partition, asked_at).await?;
        return if gives_up { give_up(table, &parts).await } else { Ok(Resumed::NotYet) };
    }
    for (collection, record) in &parts {
        if !is_under_way(collection, record).await? {
            return Ok(Resumed::NotYet);
        }
    }
    finish_all(table, parts, runner).await.map(|()| Resumed::Finished)
}

/// Leaves the entities that are there, and clears up after those that were erased already.
async fn give_up(table: &Table, parts: &[Part]) -> Result<Resumed> {
    let kinds: Vec<_> = parts.iter().map(|(collection, _)| collection.kind).collect();
    parts[0].1.give_up(table, &kinds).await?;
    let mut resumed = Resumed::NotYet;
    for (collection, Record { subject, .. }) in parts {
        let record = Record::get(table, &subject.address(collection.kind)).await?;
        if let Some(record) = record.filter(|it| it.given_up) {
            finish(collection, record, false).await?;
            resumed = Resumed::GivenUp;
        }
    }
    Ok(resumed)
}

/// Goes through the kinds until a pass finds no entity, which shows that it has split no transaction.
/// Gives the number of entities, or `None` if other writers have kept up with it for a deadline. A
/// sweep gives way to them at once.
async fn empty(table: &Table, parts: &[Part], runner: Runner) -> Result<Option<u64>> {
    let (mut removed, mut passes, mut first_ended) = (0, 0, None);
    loop {
        if let (Runner::Sweep { asked_at }, [(_, record), ..]) = (runner, parts)
            && is_in_use(table, &record.subject.partition, asked_at).await?
        {
            return Ok(None);
        }
        let mut found = Found::default();
        for (collection, record) in parts {
            remove_entities(collection, record, runner, &mut found).await?;
        }
        removed += found.entities;
        if found.entities == 0 && !found.has_intents && !found.has_writes {
            return Ok(Some(removed));
        }
        passes += 1;
        let waited = first_ended.get_or_insert_with(Instant::now).elapsed();
        if passes >= PASSES && waited >= table.store().options().deadline {
            return Ok(None);
        }
    }
}

fn writable_in(table: &Table) -> Vec<Arc<CollectionState>> {
    let mut opened = opened_collections(table.store());
    opened.retain(|it| it.table.name().eq_ignore_ascii_case(table.name()) && !it.is_read_only);
    opened
}

/// The collections of the table that can have the partition. Fails if this process lacks one.
async fn collections_with(
    table: &Table,
    partition: &str,
    encoding: &Encoding,
) -> Result<Vec<Arc<CollectionState>>> {
    let opened = writable_in(table);
    let (mut found, mut others, mut has_unopened) = (Vec::new(), Vec::new(), false);
    let mut catalogs = table.rows(RowQuery::partition(CATALOG_PARTITION));
    while let Some(row) = catalogs.try_next().await? {
        let (kind, catalog) = (&row.key, Catalog::read(&row)?);
        if let Some(other) = partition_encoding(&catalog)?.filter(|it| it != encoding) {
            others.push(format!("{other} for {kind:?}"));
            continue;
        }
        let has_rows = || async {
            let rows = RowQuery::partition(partition).keys(KeyRange::prefix(&format!("{kind}:")));
            Result::Ok(table.rows(rows.page_size(1)).try_next().await?.is_some())
        };
        if let Some(collection) = opened.iter().find(|it| it.kind == kind) {
            let mixed = mixed_partition_encodings(collection).filter(|it| !it.contains(encoding));
            if let Some(mixed) = mixed
                && !has_rows().await?
            {
                others.extend(mixed.iter().map(|other| format!("{other} for {kind:?}")));
                continue;
            }
            check_erasable(collection).await?;
            check_dropped_records(collection).await?;
            found.push(collection.clone());
            continue;
        }
        has_unopened = true;
        // A pattern may hold something even of a partition that has no entity any more.
        let has_patterns = !catalog.patterns.is_empty() || !catalog.dropped_records()?.is_empty();
        if has_patterns || has_rows().await? {
            let message = format!(
                "table {:?} has the kind {kind:?}, which would be left behind; open its collection \
                 for writing on this store, and then erase the partition",
                table.name()
            );
            return Err(Error::new(ErrorKind::NotReady, message));
        }
    }
    let name = table.name();
    // A kind that is not open and has no rows there is no sign that the type of partition is right.
    match (!found.is_empty() || (has_unopened && others.is_empty()), others.join(", ")) {
        (true, _) => Ok(found),
        (_, none) if none.is_empty() => {
            Err(Error::new(ErrorKind::NotFound, format!("table {name:?} holds no collection")))
        }
        (_, others) => Err(Error::invalid(format!(
            "the partition is given as {encoding}, and those of table {name:?} are {others}"
        ))),
    }
}

async fn is_under_way(collection: &CollectionState, record: &Record) -> Result<bool> {
    let now = Record::get(&collection.table, &record.subject.address(collection.kind)).await?;
    Ok(now.is_some_and(|it| it.stage == Stage::Begun && it.erasure == record.erasure))
}

/// Erases each entity and each tombstone that it finds.
async fn remove_entities(
    collection: &Arc<CollectionState>,
    record: &Record,
    runner: Runner,
    found: &mut Found,
) -> Result<()> {
    let heads = RowQuery::partition(&record.subject.partition)
        .keys(collection.row_keys(&KeyRange::all()))
        .select(header::BOOKKEEPING);
    let mut heads = collection.table.rows(heads).try_chunks(collection.window());
    while let Some(window) = heads.try_next().await.map_err(|failed| failed.1)? {
        if runner != Runner::Caller && !is_under_way(collection, record).await? {
            break;
        }
        let mut entities = Vec::new();
        for row in window.iter().filter(|row| header::head_of(row).is_none()) {
            let head = Header::read(&row.properties).unwrap_or_default();
            // Without the caller's first step, only this erasure's mark makes patterns forget all.
            let is_done = match runner {
                Runner::Caller => head.is_erased(),
                Runner::Sweep { asked_at } if shows_use(row, asked_at) => {
                    found.has_writes = true;
                    continue;
                }
                Runner::Sweep { .. } => head.was_erased_by(record.erasure),
            };
            let key = collection.entity_at(&row.partition, &row.key);
            let Some(key) = key.filter(|_| !is_done && !head.is_only_a_fence()) else { continue };
            found.entities += u64::from(!head.deleted);
            found.has_intents |= head.intent.is_some();
            let erasing = Erasing {
                erasure: record.erasure,
                cause: DeleteCause::PartitionErased,
                after: None,
                only_version: (runner != Runner::Caller).then_some(head.version),
                discarded_rows: None,
            };
            entities.push((key, erasing));
        }
        erase_heads(collection, entities, None).await?;
    }
    Ok(())
}

async fn finish_all(table: &Table, parts: Vec<Part>, runner: Runner) -> Result<()> {
    let mut emptied = Vec::new();
    for (collection, record) in parts {
        let record = record.removed(table, collection.kind, runner == Runner::Caller).await?;
        emptied.push((collection, record));
    }
    for (collection, record) in emptied {
        finish(&collection, record, runner == Runner::Caller).await?;
    }
    Ok(())
}

async fn finish(collection: &Arc<CollectionState>, record: Record, is_caller: bool) -> Result<()> {
    let erasure = erasure(collection, &record.subject, Extent::ByHeads { before: None });
    clear_outbox(collection, &erasure).await?;
    Box::pin(note_passages(collection, &record.subject.partition, record.removed_at)).await?;
    forget(&collection.patterns, &erasure).await?;
    remove_leftovers(collection, &record.subjects(), is_caller).await?;
    record.done(&collection.table, collection.kind).await
}
