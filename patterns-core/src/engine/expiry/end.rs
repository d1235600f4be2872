//! When an entity ends: the earliest time that any pattern gives it.

use chrono::{DateTime, Utc};

use crate::{
    engine::{
        catalog::{CatalogSnapshot, CollectionState},
        hooks::{AnyEntity, Declared},
        read::StoredEntity,
    },
    model::{Error, ErrorKind, Result},
};

type Time = DateTime<Utc>;

fn end_by(declared: &Declared, entity: &AnyEntity) -> Result<Option<Time>> {
    Ok(declared.hooks.derive(entity).map_err(|error| declared.blame(error))?.ends_at)
}

fn earliest(a: Option<Time>, b: Option<Time>) -> Option<Time> {
    a.into_iter().chain(b).min()
}

impl CatalogSnapshot {
    /// The end of a stored entity. Its head tells, once a backfill or a write has reached it.
    pub(crate) fn end_of(
        &self,
        collection: &CollectionState,
        stored: &StoredEntity,
    ) -> Result<Option<Time>> {
        let (header, mut end) = (&stored.header, None);
        for pattern in self.expiries.iter().filter(|_| !header.deleted) {
            let own = match (pattern.recorded, &pattern.declared) {
                (Some((since, digest)), _) if since <= header.generation => {
                    header.history.end_by(digest)
                }
                // Whoever needs an entity that cannot be read gets that error.
                (_, Some(declared)) => {
                    match stored.properties().and_then(collection.model.decode) {
                        Ok(entity) => end_by(declared, &entity)?,
                        Err(_) => None,
                    }
                }
                (_, None) => return Err(not_recorded(collection, self, &pattern.name)),
            };
            end = earliest(end, own);
        }
        Ok(end)
    }

    /// Whether this process can tell an end [from the value alone](Self::end_of_value).
    pub(crate) fn declares_expiries(&self) -> bool {
        self.expiries.iter().all(|pattern| pattern.declared.is_some())
    }

    /// The end of an entity that has no head to ask: a copy, or one that is being written.
    pub(crate) fn end_of_value(&self, entity: &AnyEntity) -> Result<Option<Time>> {
        let mut declared = self.expiries.iter().filter_map(|pattern| pattern.declared.as_ref());
        declared.try_fold(None, |end, declared| Ok(earliest(end, end_by(declared, entity)?)))
    }
}

fn not_recorded(collection: &CollectionState, catalog: &CatalogSnapshot, name: &str) -> Error {
    let message = format!(
        "pattern {name:?} ends the entities of {}, and has not reached them all; declare it in \
         this process, or finish `{}`",
        collection.identity(),
        catalog.job_that_builds(name)
    );
    Error::new(ErrorKind::NotReady, message).with_pattern(Some(name))
}
