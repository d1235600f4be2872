//! Erasing one entity.
//!
//! Its commit decides, and only the caller sends that. A sweep that did might find the key given to
//! somebody else.

use std::sync::Arc;

use super::{
    commit::erase_heads,
    container::Container,
    earlier_keys::stretches,
    kept::{Records, check_dropped_records, check_erasable, erasure, forget, recorded},
    leftovers::remove_leftovers,
    lives::own_stretch,
    messages::clear_outbox,
    record::{Record, Stage, Subject, edit_records},
};
use crate::{
    engine::{
        catalog::CollectionState,
        format::{EntityKey, Header},
        hooks::{ChangeStamp, DeleteCause, Extent, Recorded, RecordedChange},
        write::Erasing,
    },
    model::{Error, Receipt, Result},
};

pub(crate) async fn erase_entity(
    collection: &Arc<CollectionState>,
    key: &EntityKey,
    actor: Option<&Arc<str>>,
) -> Result<Receipt> {
    check_erasable(collection).await?;
    check_dropped_records(collection).await?;
    let (table, subject) = (&collection.table, Subject::entity(key));
    let address = [subject.address(collection.kind)];
    let unfinished = Record::get(table, &address[0]).await?.filter(|it| it.stage != Stage::Done);
    let Records { changes, silent } = recorded(collection, key).await?;
    let head = header_of(collection, key).await?;
    if let Some(head) = &head {
        Box::pin(Container::new(collection, &subject).check(key, head)).await?;
    }
    let must_commit = match head {
        // That may be the work of a partition's erasure, which has yet to reach the history.
        Some(head) if head.is_erased() => {
            let is_own = unfinished.as_ref().is_some_and(|it| head.was_erased_by(it.erasure));
            !is_own && holds_values(collection, key, &changes).await?
        }
        Some(head) if !head.is_only_a_fence() => true,
        _ => holds_values(collection, key, &changes).await?,
    };
    if !must_commit {
        let whatever_is_left = erasure(collection, &subject, Extent::ByHeads { before: None });
        clear_outbox(collection, &whatever_is_left).await?;
        forget(&silent, &whatever_is_left).await?;
        if unfinished.is_none() {
            remove_leftovers(collection, &[subject], true).await?;
            return table.store().scrub().await.map(|()| Receipt::default());
        }
    }
    let number = table.store().random();
    let begin = |stored| Some(Record::begun(stored, &subject, number));
    let record = edit_records(table, &address, begin).await?.pop();
    let record = record.ok_or_else(|| Error::invalid("an erasure has no record"))?;
    let changed = must_commit && commit(collection, key, (&record, &changes), actor).await?;
    finish(collection, key, record, true).await?;
    table.store().scrub().await.map(|()| Receipt { changed, ..Receipt::default() })
}

/// Goes on with an erasure whose caller may be gone, and says whether it did. One whose commit has
/// not applied is left alone until it `is_old`, and then ends without one.
pub(super) async fn resume(
    collection: &Arc<CollectionState>,
    key: &EntityKey,
    record: Record,
    is_old: bool,
) -> Result<bool> {
    let may_go_on = is_old
        || record.stage != Stage::Begun
        || header_of(collection, key).await?.is_some_and(|it| it.was_erased_by(record.erasure));
    if may_go_on {
        finish(collection, key, record, false).await?;
    }
    Ok(may_go_on)
}

/// A damaged head counts as that of an entity.
async fn header_of(collection: &CollectionState, key: &EntityKey) -> Result<Option<Header>> {
    let at = collection.head(key);
    let head = collection.table.get(&at.partition, &at.key).await?;
    Ok(head.map(|head| Header::read(&head.properties).unwrap_or_default()))
}

/// Whether values are recorded under the key, or under one that it leads to.
async fn holds_values(
    collection: &Arc<CollectionState>,
    key: &EntityKey,
    changes: &[RecordedChange],
) -> Result<bool> {
    let now = ChangeStamp::last_before(collection.table.store().now());
    let through = changes.last().map_or(now, |it| it.stamp);
    let own = own_stretch(changes, through);
    Ok(changes.iter().any(|it| it.what != Recorded::Erased && own.contains(it.stamp))
        || stretches(collection, key, (changes, through)).await?.len() > 1)
}

/// Commits the change that says that the entity was erased, later than all that are recorded.
async fn commit(
    collection: &Arc<CollectionState>,
    key: &EntityKey,
    (record, changes): (&Record, &[RecordedChange]),
    actor: Option<&Arc<str>>,
) -> Result<bool> {
    let erasing = Erasing {
        erasure: record.erasure,
        cause: DeleteCause::Erased,
        after: changes.last().map(|it| it.stamp.time),
        only_version: None,
        discarded_rows: None,
    };
    let receipts = erase_heads(collection, vec![(key.clone(), erasing)], actor).await?;
    Ok(receipts.iter().any(|it| it.changed))
}

/// The earlier keys are noted before any history goes, since only the history leads to them.
async fn finish(
    collection: &Arc<CollectionState>,
    key: &EntityKey,
    mut record: Record,
    is_caller: bool,
) -> Result<()> {
    if record.stage == Stage::Begun {
        let erased = header_of(collection, key).await?.and_then(|it| it.history.erasing_commit());
        if let Some(erased) = erased.filter(|it| is_caller || it.erasure == record.erasure) {
            let changes = recorded(collection, key).await?.changes;
            let through = ChangeStamp::last_before(erased.time);
            record = record.with_stretches(&stretches(collection, key, (&changes, through)).await?);
        }
        record = record.removed(&collection.table, collection.kind, false).await?;
    }
    for (subject, stretch) in &record.stretches {
        let erasure = erasure(collection, subject, Extent::Stretch(stretch.clone()));
        clear_outbox(collection, &erasure).await?;
        forget(&collection.patterns, &erasure).await?;
    }
    remove_leftovers(collection, &record.subjects(), is_caller).await?;
    record.done(&collection.table, collection.kind).await
}
