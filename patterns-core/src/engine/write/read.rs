//! The first phase: reading the entities, and then a catalog at least as new as any of them.

use std::{collections::BTreeMap, sync::Arc};

use super::{
    background::Task,
    entity_state::{EntityState, Event, Events},
    group::Group,
};
use crate::{
    client::concurrently,
    engine::{catalog::CatalogSnapshot, intents::read_settled, read::EntityRows},
    model::{PAGE_ROWS, Result},
};

/// Reads the entities whose state is not known, until their parts and offloaded values pass a
/// number of bytes. Each that has offloaded values or an intent gets a task that deals with them.
pub(super) async fn read_entities(group: &Group, bytes: u64) -> (Events, Vec<Task>) {
    let (mut events, mut downloads) = (Events::new(), Vec::new());
    let round = group.round();
    for (collection_id, collection) in group.collections().enumerate() {
        let is_due = |it: &EntityState| {
            it.collection_id == collection_id && it.needs_read() && !it.is_busy()
        };
        let mut unread: Vec<_> = group.wanted().filter(|(_, entity)| is_due(entity)).collect();
        unread.sort_by_key(|(_, entity)| &entity.key);
        for chunk in unread.chunks(PAGE_ROWS) {
            let keys = chunk.iter().map(|(_, entity)| entity.key.clone()).collect();
            let heads = collection.read_heads(group.table(), keys, bytes).await;
            let mut assemblies = Vec::new();
            for (&(id, _), (key, rows)) in chunk.iter().zip(heads) {
                let header = rows.iter().flatten().find_map(EntityRows::header);
                let (collection, table) = (collection.clone(), group.table().clone());
                let is_slow = header
                    .as_ref()
                    .is_some_and(|it| it.has_offloaded_values() || it.intent.is_some());
                let assembly = async move {
                    let stored = async {
                        let intent = match header.and_then(|header| header.intent) {
                            Some(intent) => intent,
                            None => {
                                // One that has changed meanwhile is read again, and may have one by then.
                                let stored = collection.assemble(&table, &key, rows?, None).await?;
                                let Some(intent) =
                                    stored.as_ref().and_then(|it| it.header.intent.clone())
                                else {
                                    return Ok(stored);
                                };
                                intent
                            }
                        };
                        Box::pin(read_settled(&collection, &table, &key, intent)).await
                    };
                    (id, stored.await.map_or_else(Event::Failed, |it| Event::Read(it, round)))
                };
                if is_slow {
                    downloads.push(Task::new(vec![id], async { vec![assembly.await] }));
                } else {
                    assemblies.push(assembly);
                }
            }
            events.extend(concurrently(assemblies).await);
        }
    }
    (events, downloads)
}

type Catalogs = Vec<(usize, Result<Arc<CatalogSnapshot>>)>;

/// The catalogs that were read last, if all their leases have run out and the group only inserts.
pub(super) fn lapsed_catalogs(group: &Group) -> Option<Catalogs> {
    let lapsed = group.collections().map(|collection| collection.lapsed_catalog().map(Ok));
    let lapsed: Vec<_> = lapsed.collect::<Option<_>>()?;
    let only_inserts = group.wanted().all(|(_, it)| it.is_assumed() && it.stored().is_none());
    only_inserts.then(|| lapsed.into_iter().enumerate().collect())
}

/// The catalog of each collection that is still written, or why it cannot be.
pub(super) async fn read_catalogs(group: &Group) -> Catalogs {
    let mut newest = BTreeMap::new();
    for (_, entity) in group.wanted() {
        let (_, generation) = newest.entry(entity.collection_id).or_insert((&entity.collection, 0));
        *generation = entity.header().map_or(0, |header| header.generation).max(*generation);
    }
    let mut catalogs = Vec::new();
    for (id, (collection, generation)) in newest {
        catalogs.push((id, collection.writable_catalog(generation).await));
    }
    catalogs
}
