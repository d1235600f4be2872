//! Dropping a pattern: stop reads, wait, stop writes, wait, deliver, delete.

use std::sync::Arc;

use futures::TryStreamExt;

use super::job::{Job, beside_entities};
use crate::{
    engine::{
        catalog::{CatalogSnapshot, CollectionState},
        format::{Catalog, Entry, PatternState},
        intents::{Undecided, settle_shares},
        journal::{Concern, deliver_rows},
        outbox::{outbox_prefix, read_outbox},
        report::Report,
    },
    model::{Error, ErrorKind, KeyRange, Result, RowQuery},
};

pub(super) async fn drop_pattern(job: &mut Job<'_>, name: &str, version: u32) -> Result<()> {
    let collection = job.collection.clone();
    let catalog = collection.read_catalog().await?;
    let Some(entry) = catalog.stored.patterns.iter().find(|entry| entry.is(name, version)) else {
        let listed = catalog
            .stored
            .patterns
            .iter()
            .map(|it| format!("{:?} version {}", it.name, it.version));
        let (collection, listed) = (collection.identity(), listed.collect::<Vec<_>>().join(", "));
        let message =
            format!("{collection} has no pattern {name:?} version {version}; it has [{listed}]");
        return Err(Error::new(ErrorKind::NotFound, message));
    };
    if entry.state != PatternState::Retired {
        let catalog = advance(&collection, entry, Some(PatternState::Draining)).await?;
        job.outwait(&catalog).await;
    }
    let catalog = advance(&collection, entry, Some(PatternState::Retired)).await?;
    if !job.resumes(&catalog, &entry.id()) {
        job.outwait(&catalog).await;
    }
    deliver_last_messages(&collection, entry).await?;
    delete_rows(job, entry).await?;
    advance(&collection, entry, None).await.map(drop)
}

/// Deletes the rows of one life of a pattern, which no writer keeps any more.
pub(super) async fn delete_rows(job: &mut Job<'_>, entry: &Entry) -> Result<()> {
    let collection = job.collection.clone();
    let keys = collection.keys_of(entry);
    for query in [beside_entities(keys.clone()), RowQuery::scan(keys)] {
        let mut rows = job.rows(query.select([""; 0]));
        while let Some(window) = job.next(&mut rows).await? {
            let removed_rows = collection.table.delete_unchanged(&window).await? as u64;
            job.record(Report { removed_rows, ..Report::default() });
        }
    }
    Ok(())
}

/// No writer posts for the pattern any more, so what one scan finds is all.
async fn deliver_last_messages(collection: &Arc<CollectionState>, pattern: &Entry) -> Result<()> {
    let (id, outbox) =
        (pattern.id(), beside_entities(KeyRange::prefix(&outbox_prefix(collection.kind))));
    let keys = collection.keys_of(pattern);
    let mut chunks = collection.table.rows(outbox).try_chunks(32);
    while let Some(mut rows) = chunks.try_next().await.map_err(|failed| failed.1)? {
        // A transaction's share may hold messages, and rows of the pattern, that it has yet to write.
        if let Some((_, error)) = settle_shares(collection, &mut rows, Undecided::Abort).await.pop()
        {
            return Err(error);
        }
        rows.retain(|row| read_outbox(row).is_ok());
        let results = deliver_rows(collection, &rows, Concern::Dropped(&id, &keys)).await?;
        results.into_iter().collect::<Result<()>>().map_err(|cause| {
            cause.context(format_args!(
                "pattern {:?} has undelivered messages; run the drop again from a program that \
                 declares it and whose `deliver` takes them",
                pattern.name
            ))
        })?;
    }
    Ok(())
}

/// Moves a pattern on to a state, or out of the catalog. Another drop may be further along.
async fn advance(
    collection: &CollectionState,
    pattern: &Entry,
    to: Option<PatternState>,
) -> Result<Arc<CatalogSnapshot>> {
    let edit = |catalog| {
        let mut catalog: Catalog = collection.required(catalog)?;
        catalog.note_dropped(pattern)?;
        let declared = collection.patterns.iter().find(|it| it.is(pattern));
        if pattern.keeps_records() || declared.is_some_and(|it| it.descriptor.keeps_records) {
            catalog.note_dropped_records(pattern)?;
        }
        catalog.patterns.retain_mut(|entry| {
            if entry.id() == pattern.id() && entry.state != PatternState::Retired {
                entry.state = to.unwrap_or(entry.state);
            }
            entry.id() != pattern.id() || to.is_some()
        });
        Ok(catalog)
    };
    collection.edit_catalog(edit).await
}
