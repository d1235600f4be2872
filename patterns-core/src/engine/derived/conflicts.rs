//! Looking at a derived row that is not as a write expected, and taking a unique one over.

use std::sync::Arc;

use tokio::time::timeout;

use super::{
    changes::{Giver, Known},
    derivation::Derivation,
    rows::{self, entities_named_by, is_pending},
};
use crate::{
    client::{Attempt, Table, concurrently, read_rows},
    engine::{
        catalog::{CatalogSnapshot, CollectionState},
        format::{EntityKey, Intent},
        read::StoredEntity,
    },
    model::{Address, ETag, Error, ErrorKind, Result, Row, StoredRow},
};

/// A change to one row, with all that a request about it needs to know.
pub(crate) struct Target {
    pub(crate) collection: Arc<CollectionState>,
    pub(crate) catalog: Arc<CatalogSnapshot>,
    pub(crate) key: EntityKey,
    /// The state that the change was planned on was not read, but taken from the caller.
    pub(crate) is_assumed: bool,
    /// No other write waits for the requests about it.
    pub(crate) is_alone: bool,
    pub(crate) address: Address,
    /// Whether the row should exist afterwards, and whether it then is unique.
    pub(crate) is_wanted: bool,
    pub(crate) is_unique: bool,
    pub(crate) known: Known,
    pub(crate) giver: Option<Giver>,
    pub(crate) inserted_mark: Option<ETag>,
}

impl Target {
    pub(super) fn pending_row(&self) -> Row {
        rows::pending(&self.address, &self.key, self.giver.as_ref().map(|giver| &giver.key))
    }
}

/// Why a change to a row cannot be made in this round.
#[derive(Clone)]
pub(crate) enum Obstacle {
    /// The entity is probably not in the state that was assumed.
    WrongAssumption,
    /// Another writer was faster, or a reply was lost.
    Race(Error),
    /// This entity holds the unique value.
    Holder(EntityKey),
    /// This one does, but it has ended and can be removed.
    EndedHolder(EntityKey, Arc<StoredEntity>),
    /// The entity that the row names is slow to read or fence, and other writes are waiting.
    SlowHolder,
    /// The entity that the row names is part of a transaction, which a fence would not stop.
    Intent(EntityKey, Intent),
    Failure(Error),
}

impl From<Error> for Obstacle {
    fn from(error: Error) -> Self {
        if error.is_refusal() { Self::Race(error) } else { Self::Failure(error) }
    }
}

/// Reads each row, and gives the ETag at which its entity may overwrite it, or `None` if there is
/// no row for it there.
pub(crate) async fn inspect(
    table: &Table,
    targets: &[&Target],
) -> Vec<Result<Option<ETag>, Obstacle>> {
    let rows = read_rows(table, targets.iter().map(|it| it.address.clone()).collect()).await;
    let mut verdicts = Vec::new();
    for &target in targets {
        let row = rows.get(&target.address);
        verdicts.push(async move {
            match row {
                Some(Ok(Some(row))) => judge(table, target, row).await,
                Some(Err(error)) => Err(Obstacle::Failure(error.clone())),
                _ => Ok(None),
            }
        });
    }
    concurrently(verdicts).await
}

async fn judge(table: &Table, target: &Target, row: &StoredRow) -> Result<Option<ETag>, Obstacle> {
    let mut others = entities_named_by(row);
    let is_named = others.contains(&target.key);
    // A pending row may be this writer's own mark, whose reply was lost.
    if is_named && target.is_assumed && !is_pending(row) {
        return Err(Obstacle::WrongAssumption);
    }
    if !is_named && !target.is_unique {
        return Ok(target.is_wanted.then(|| row.etag.clone()));
    }
    // The commit is conditional on these two.
    others.retain(|it| {
        *it != target.key && target.giver.as_ref().is_none_or(|giver| giver.key != *it)
    });
    for other in others {
        let evicted = evict(table, target, &other);
        let evicted = if target.is_alone || other.partition == target.key.partition {
            evicted.await
        } else {
            let patience = table.store().options().patience();
            timeout(patience, evicted).await.map_err(|_| Obstacle::SlowHolder)?
        };
        match evicted? {
            Some(Obstacle::Holder(_) | Obstacle::EndedHolder(..)) if !target.is_wanted => {
                return Ok(None);
            }
            Some(obstacle) => return Err(obstacle),
            None => {}
        }
    }
    Ok(Some(row.etag.clone()))
}

/// Makes sure that `other`, which a unique row names, has no right to it, or says what prevents that.
///
/// Its writer may have marked the row and be about to commit. A fence makes that commit fail, and
/// the writer's next attempt must mark the row again. Any other change of its ETag does as well.
async fn evict(table: &Table, target: &Target, other: &EntityKey) -> Result<Option<Obstacle>> {
    let Target { collection, catalog, address, .. } = target;
    let attempt = |fenced_at: Option<Option<ETag>>| async move {
        let now = table.store().now();
        let stored = collection.read(table, other).await?;
        if let Some(stored) = &stored {
            if let Some(intent) = stored.header.intent.clone() {
                return Ok(Attempt::Done(Some(Obstacle::Intent(other.clone(), intent))));
            }
            let derived =
                Derivation::of_stored(collection, catalog.pattern_at(address), other, stored)?;
            if derived.rows.contains_key(address) {
                return Ok(Attempt::Done(Some(match catalog.end_of(collection, stored)? {
                    Some(end) if end <= now => Obstacle::EndedHolder(other.clone(), stored.clone()),
                    _ => Obstacle::Holder(other.clone()),
                })));
            }
        }
        let etag = stored.as_ref().map(|stored| stored.etag.clone());
        if !address.is_remote() || (etag.is_some() && fenced_at.is_some_and(|it| it != etag)) {
            return Ok(Attempt::Done(None));
        }
        let fence = collection.fence(other, stored.as_deref().map(StoredEntity::head), 0);
        match table.commit(&[fence]).await {
            Err(error) if error.is_refusal() || error.may_pass() => {
                Ok(Attempt::Again(Some(etag), error))
            }
            fenced => fenced.map(|_| Attempt::Done(None)),
        }
    };
    table.retry(None, attempt).await
}

/// The error for an entity that wants the unique row which `holder` has.
pub(crate) fn violation(
    (collection, catalog): (&CollectionState, &CatalogSnapshot),
    key: &EntityKey,
    address: &Address,
    holder: &EntityKey,
) -> Error {
    let pattern = catalog.pattern_at(address);
    let name = pattern.map(|active| &*active.descriptor().name);
    let keys = pattern.map_or(&[][..], |active| &active.descriptor().keys);
    let hint = match keys.iter().any(|key| key.has_optional_part()) {
        true => "; `None` counts as a value here, and not in a sparse index",
        false => "",
    };
    let message = format!(
        "{} cannot have its {}, which is unique and held by {} {holder}{hint}",
        collection.describe(key),
        name.unwrap_or_default(),
        collection.kind,
    );
    Error::new(ErrorKind::UniqueViolation, message)
        .with_pattern(name)
        .withholding(pattern.map_or("", |active| active.key_in(address)))
        .with_holder(&holder.partition, &holder.id)
}
