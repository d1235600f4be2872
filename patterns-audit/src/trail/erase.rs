//! Erasing entries, and replacing their actor.
//!
//! An entry is found by the copy under its entity. Its other rows are deleted first, and that copy then
//! becomes a blank, which no reader sees and which refuses a late delivery of the entry.

use futures::TryStreamExt;
use patterns_core::{
    Error, ErrorKind, Filter, KeyRange, Position, Result, Row, StoredRow, Value,
    backend::{IfMatch, Operation, RowQuery},
    pattern::{ActorReplacement, ChangeStamp, Erasure, Recorded, RecordedChange},
};

use super::{
    keys::{BLANK, Keys},
    order::Stamp,
};
use crate::log::{Group, LINK, Rows, format, linked_key};

const OUTLINE: [&str; 7] = [BLANK, LINK, "id", "action", "commit", "other_partition", "other_id"];

/// The changes that one entity's group has entries of.
pub(super) async fn recorded(rows: &Rows, group: &Group) -> Result<Vec<RecordedChange>> {
    let changes = changes_in(rows, group, selecting(&OUTLINE)).await?;
    Ok(changes.into_iter().map(|(_, change)| change).collect())
}

/// The moves and deletes of one kind in one partition, with their ids.
pub(super) async fn recorded_ends(
    rows: &Rows,
    keys: &Keys,
) -> Result<Vec<(String, RecordedChange)>> {
    let query = selecting(&OUTLINE).filter(keys.is_owned().and(Recorded::moves_and_deletes()));
    changes_in(rows, &keys.of_entities(), query).await
}

async fn changes_in(
    rows: &Rows,
    group: &Group,
    query: RowQuery,
) -> Result<Vec<(String, RecordedChange)>> {
    let (mut chunks, mut changes) = (rows.search(group, query), Vec::new());
    while let Some(chunk) = chunks.try_next().await.map_err(|error| rows.explain(error))? {
        for row in chunk.iter().filter(|row| !is_blank(row)) {
            let commit = text(row, "commit").and_then(|it| u64::from_str_radix(it, 16).ok());
            let change =
                RecordedChange::new(stamp(row)?, commit.unwrap_or_default(), Recorded::of(row));
            changes.push((text(row, "id").unwrap_or_default().to_owned(), change));
        }
    }
    Ok(changes)
}

pub(super) async fn erase(rows: &Rows, keys: &Keys, erasure: &Erasure) -> Result<()> {
    let query = selecting(&OUTLINE);
    let mut chunks = match erasure.id() {
        Some(id) => rows.search(&keys.of_entity(id), query),
        None => rows.search(&keys.of_entities(), query.filter(keys.is_owned())),
    };
    let (listing, owner) = (keys.listing(), keys.owner());
    while let Some(chunk) = chunks.try_next().await? {
        let (blanks, entries): (Vec<_>, Vec<_>) = chunk.into_iter().partition(is_blank);
        let (mut others, mut copies) = (Vec::new(), Vec::new());
        for copy in covered(entries, erasure).await? {
            let at = |key: &str| Row::new(&copy.partition, key);
            if copy.get(LINK).is_some() {
                copies.push(Operation::Delete(at(&copy.key), IfMatch::Any));
                continue;
            }
            let event = format::event_key(&copy.key);
            let listed = listing.iter().map(|it| at(&format::copy_key(&it.prefix, event)));
            others.extend(listed.chain([at(event)]).map(|it| Operation::Delete(it, IfMatch::Any)));
            copies.push(match erasure.cutoff() {
                None => Operation::Replace(at(&copy.key).with(BLANK, &*owner), IfMatch::Any),
                Some(_) => Operation::Delete(at(&copy.key), IfMatch::Any),
            });
        }
        let is_old = |blank: &&StoredRow| erasure.cutoff().is_some_and(|it| blank.timestamp < it);
        copies.extend(blanks.iter().filter(is_old).map(Operation::delete_if_unchanged));
        rows.edit(others).await?;
        rows.edit(copies).await?;
    }
    Ok(())
}

async fn covered(entries: Vec<StoredRow>, erasure: &Erasure) -> Result<Vec<StoredRow>> {
    let mut changes = Vec::with_capacity(entries.len());
    for row in &entries {
        let damaged = || Error::new(ErrorKind::Corrupt, format!("entry {:?} has no id", row.key));
        let id = erasure.id().or(text(row, "id")).ok_or_else(damaged)?;
        changes.push((id, stamp(row)?, Recorded::of(row)));
    }
    let covered = erasure.covers(&changes).await?;
    Ok(entries.into_iter().zip(covered).filter_map(|(row, is)| is.then_some(row)).collect())
}

/// Scans the whole log, since entries are not kept by actor.
pub(super) async fn replace_actor(rows: &Rows, actor: &ActorReplacement) -> Result<()> {
    let (name, replacement) = (actor.name(), actor.replacement());
    let everything = Group { prefix: String::new(), bucket_by: None };
    let mut chunks = rows.search(&everything, selecting(&[]).filter(Filter::equals("actor", name)));
    let replace = |StoredRow { row, etag, .. }| {
        let actor = Row::new(row.partition, row.key).with("actor", replacement);
        Operation::Merge(actor, IfMatch::ETag(etag))
    };
    while let Some(chunk) = chunks.try_next().await? {
        rows.edit(chunk.into_iter().map(replace).collect()).await?;
    }
    Ok(())
}

fn selecting(names: &[&str]) -> RowQuery {
    RowQuery::scan(KeyRange::all()).select(names.iter().copied())
}

fn is_blank(row: &StoredRow) -> bool {
    row.properties.contains_key(BLANK)
}

fn text<'a>(row: &'a StoredRow, name: &str) -> Option<&'a str> {
    row.get(name).and_then(Value::as_str)
}

fn stamp(row: &StoredRow) -> Result<ChangeStamp> {
    let copy = Row::new(&row.partition, linked_key(row));
    let Stamp { time, version, step } = Stamp::of(&Position::from(&copy))?;
    Ok(ChangeStamp::new(time, version, step))
}
