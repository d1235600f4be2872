//! The steps of opening, and what they write to the catalog.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use super::{
    aliases::{check_aliases, record_unused},
    entity_type::EntityType,
    sample::Sample,
    table::check_table,
    unrecorded::{Confirmed, confirm_keys, confirm_patterns},
    witnesses::Witnesses,
};
use crate::{
    client::Moment,
    engine::{
        catalog::{CatalogSnapshot, CollectionState, READERS_LEASE, find_declared},
        derived::record_shape,
        expiry::check_declared_tallies,
        format::{Catalog, Entry, PatternState, ShapeRecord, check_name},
        hooks::{Declared, Hidden},
        journal::{announce_format_1, service_time},
    },
    model::{Error, ErrorKind, Result, limits::CATALOG_PARTITION},
};

/// Checks this process against the store. A writer also creates the table and the catalog row if
/// need be, and records its declarations. Nothing is written before every check has passed.
pub(crate) async fn open(collection: &Arc<CollectionState>, entity: &EntityType) -> Result<()> {
    check_declarations(collection)?;
    check_declared_tallies(collection)?;
    let catalog = match collection.find_catalog().await {
        Err(error)
            if !collection.is_read_only
                && (error.kind() == ErrorKind::NotFound || error.is_table_gone()) =>
        {
            None
        }
        found => Some(found?),
    };
    let confirmed = match &catalog {
        Some(catalog) => compare(collection, entity, catalog).await?,
        None => check_table(collection).await.map(|()| Confirmed::default())?,
    };
    if collection.is_read_only {
        return record_shape(collection).await;
    }
    entity.check_kind(collection)?;
    for declared in &collection.patterns {
        let mut names = declared.descriptor.names_to_check();
        let checked = names.try_for_each(|(name, how)| (entity.check_hidden_name)(name, how));
        checked.map_err(|error| declared.blame(error))?;
    }
    for declared in &collection.patterns {
        declared.hooks.prepare(collection.table.store()).await.map_err(|it| declared.blame(it))?;
    }
    let join = |catalog| joined(collection, entity, &confirmed, catalog);
    match catalog {
        Some(catalog) if join(catalog.stored.clone())? == catalog.stored => {}
        Some(_) => drop(collection.edit_catalog(|it| join(collection.required(it)?)).await?),
        None => create(collection, entity, join).await?,
    }
    for term in collection.terms() {
        term.record(&collection.table).await?;
    }
    record_shape(collection).await?;
    collection.expect_old_readers_for(time_of_old_readers(collection).await?);
    announce_format_1(collection).await?;
    collection.prepare_blobs().await?;
    entity.take_kind(collection)
}

/// For how much longer an older program may answer from the rows of a pattern that was started anew.
async fn time_of_old_readers(collection: &CollectionState) -> Result<Duration> {
    let (table, catalog) = (&collection.table, collection.catalog().await?);
    let replaced = ShapeRecord::of(&catalog.stored)?.replaced;
    if replaced.iter().all(|it| it.state != PatternState::Complete) {
        return Ok(Duration::ZERO);
    }
    // That happened no later than the catalog's last change.
    let row = collection.required(table.get(CATALOG_PARTITION, collection.kind).await?)?;
    let now = match table.store().options().has_own_clock {
        true => table.store().now(),
        false => service_time(collection).await?,
    };
    let passed = (now - row.timestamp).to_std().unwrap_or_default();
    Ok(READERS_LEASE.min(catalog.stored.window).saturating_sub(passed))
}

/// Opens a collection in order to drop a pattern, which is the way out of what [`open`] refuses.
pub(crate) async fn open_unchecked(collection: &CollectionState) -> Result<()> {
    check_declarations(collection)?;
    collection.find_catalog().await.map(drop)
}

/// Refuses declarations that are wrong whatever the store holds.
fn check_declarations(collection: &CollectionState) -> Result<()> {
    check_name("kind", collection.kind)?;
    let mut seen = BTreeSet::new();
    for Declared { descriptor, .. } in collection.patterns.iter().map(Arc::as_ref) {
        descriptor.check()?;
        if !seen.insert((&descriptor.name, descriptor.version)) {
            let name = &descriptor.name;
            return Err(Error::invalid(format!("pattern {name:?} is declared twice")));
        }
    }
    Ok(())
}

async fn compare(
    collection: &Arc<CollectionState>,
    entity: &EntityType,
    catalog: &CatalogSnapshot,
) -> Result<Confirmed> {
    let has_keys = entity.compare_keys(collection, &catalog.stored)?;
    // A reader needs only the patterns that it declares.
    for entry in catalog.stored.patterns.iter().filter(|entry| entry.is_written()) {
        if collection.patterns.iter().any(|declared| declared.is(entry)) {
            find_declared(&collection.patterns, entry, &collection.identity())?;
        }
    }
    if !collection.is_read_only {
        catalog.check_declared()?;
    }
    if entity.has_mixed_keys {
        return Ok(Confirmed::default());
    }
    let sample = Sample::first(collection, !has_keys).await?;
    let keys = !has_keys && confirm_keys(collection, entity, &sample).await?;
    let unused_names = check_aliases(collection, &catalog.stored).await?;
    let mut confirmed = Confirmed { keys, unused_names, ..Confirmed::default() };
    // New upgrade steps may change what entities derive. Such patterns are then built anew.
    if ShapeRecord::of(&catalog.stored)?.version() < collection.model.upgrades.version() {
        return Ok(confirmed);
    }
    sample.check(collection, catalog)?;
    confirmed.witnesses = Witnesses::of(collection, catalog, &sample)?;
    // The rows of a copy that awaits its repair say nothing about the program.
    if catalog.stored.needs_repair.is_none() {
        confirmed.patterns = confirm_patterns(collection, catalog, &sample).await?;
    }
    Ok(confirmed)
}

/// The catalog once this process is among its writers.
fn joined(
    collection: &CollectionState,
    entity: &EntityType,
    confirmed: &Confirmed,
    catalog: Catalog,
) -> Result<Catalog> {
    entity.compare_keys(collection, &catalog)?;
    collection.snapshot(catalog.clone(), Moment::now(collection.table.store())).check_declared()?;
    let (store, dropped) = (collection.table.store(), catalog.dropped()?);
    let window =
        store.options().lease + store.options().deadline + store.options().request_lifetime;
    let may_have_writers = !catalog.is_format_1();
    let mut catalog = catalog.joined(window, store.now())?;
    if confirmed.keys {
        entity.record_keys(&mut catalog)?;
    }
    confirmed.witnesses.record(&mut catalog)?;
    record_unused(collection, &mut catalog, &confirmed.unused_names)?;
    for declared in &collection.patterns {
        let descriptor = &declared.descriptor;
        match catalog.patterns.iter_mut().find(|entry| declared.is(entry)) {
            Some(entry) => {
                entry.has_records |= descriptor.keeps_records && !entry.keeps_records();
                if confirmed.patterns.contains(&entry.id()) {
                    entry.keys.clone_from(&descriptor.keys);
                }
            }
            None if descriptor.only_observes()
                && !dropped.contains(&(descriptor.name.clone(), descriptor.version)) =>
            {
                catalog.generation += 1;
                let entry = declared.entry(PatternState::Complete, catalog.generation);
                catalog.patterns.push(Entry { is_optional: true, ..entry });
            }
            None => {}
        }
    }
    if record_hidden(collection, &mut catalog)? && may_have_writers {
        // A running program that meets a row of this generation reads the catalog at once.
        catalog.generation += 1;
    }
    Ok(catalog)
}

/// Says whether the catalog lacked any hidden field, under any of its names.
fn record_hidden(collection: &CollectionState, catalog: &mut Catalog) -> Result<bool> {
    let aliases = collection.model.shape.aliases.iter().flat_map(|&(a, b)| [(a, b), (b, a)]);
    let successions: Vec<_> = collection.model.upgrades.renames().chain(aliases).collect();
    Hidden::record(catalog, collection.patterns.iter().map(|it| &it.descriptor), &successions)
}

async fn create(
    collection: &CollectionState,
    entity: &EntityType,
    join: impl Fn(Catalog) -> Result<Catalog>,
) -> Result<()> {
    let patterns = collection.patterns.iter().map(|it| it.entry(PatternState::Complete, 0));
    let mut new = Catalog::new(collection.table.store().random().cast_signed(), patterns.collect());
    entity.record_keys(&mut new)?;
    record_hidden(collection, &mut new)?;
    ShapeRecord::first(&collection.model.shape).store_in(&mut new)?;
    let create = |catalog: Option<Catalog>| join(catalog.unwrap_or_else(|| new.clone()));
    match collection.edit_catalog(create).await {
        // Creating a table takes a right that opening one does not, so it is the last resort.
        Err(error) if error.is_table_gone() => {
            collection.table.create().await?;
            collection.edit_catalog(create).await.map(drop)
        }
        created => created.map(drop),
    }
}
