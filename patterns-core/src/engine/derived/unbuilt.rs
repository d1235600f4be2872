//! Refusing the unique values that a pattern cannot check yet.

use std::collections::BTreeSet;

use crate::{
    engine::{
        catalog::CatalogSnapshot,
        hooks::{AnyEntity, Declared},
    },
    model::{Error, ErrorKind, Result},
};

/// Fails if the entity would take a unique value of a pattern that is not built, since an older
/// entity may hold that value without a row to show it.
pub(crate) fn check_unbuilt(
    catalog: &CatalogSnapshot,
    stored: Option<&AnyEntity>,
    now: &AnyEntity,
) -> Result<()> {
    for declared in &catalog.unbuilt {
        let wanted = unique_values(declared, Some(now));
        if !wanted.is_empty() && !wanted.is_subset(&unique_values(declared, stored)) {
            let name = &declared.descriptor.name;
            let job = catalog.job_that_builds(name);
            let mut message = format!(
                "pattern {name:?} cannot tell whether a new value is unique until `{job}` has run"
            );
            if !catalog.is_restarted(name) {
                message += "; to write unchecked until then, as in a rolling deploy, declare it as \
                            `.staged()`";
            }
            return Err(Error::new(ErrorKind::NotReady, message).with_pattern(Some(name)));
        }
    }
    Ok(())
}

pub(crate) fn has_unique_values(catalog: &CatalogSnapshot, entity: &AnyEntity) -> bool {
    lacks_unique_rows(catalog, -1, entity)
}

/// Whether an entity that was written under `generation` has unique values that it has yet to take.
pub(crate) fn lacks_unique_rows(
    catalog: &CatalogSnapshot,
    generation: i64,
    entity: &AnyEntity,
) -> bool {
    let mut later = catalog.active.iter().filter(|active| active.since > generation);
    later.any(|active| !unique_values(&active.declared, Some(entity)).is_empty())
}

/// An entity that the pattern refuses holds no value. The backfill reports it.
fn unique_values(
    declared: &Declared,
    entity: Option<&AnyEntity>,
) -> BTreeSet<(Option<String>, String)> {
    let derived = entity.and_then(|it| declared.hooks.derive(it).ok()).unwrap_or_default();
    derived.rows.into_iter().filter(|row| row.unique).map(|row| (row.partition, row.key)).collect()
}
