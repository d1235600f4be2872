//! Laying an entity out as a head row, further parts and blobs.

use super::edit::{Commit, Edit, Live};
use crate::{
    engine::{
        blobs::{Upload, offload},
        catalog::CatalogSnapshot,
        format::{Header, OwnedBlob, escaped, header},
        hooks::{Descriptor, Room},
        write::entity_state::EntityState,
    },
    model::{
        Address, Error, ErrorKind, IfMatch, Operation, Properties, Result, Row, limits, quoted,
    },
};

pub(in crate::engine::write) struct Layout {
    pub(in crate::engine::write) header: Header,
    /// The operations on the entity's own rows, the conditional one on its head first.
    pub(in crate::engine::write) operations: Vec<Operation>,
    /// The blobs of the header that are not in the store yet.
    pub(in crate::engine::write) uploads: Vec<Upload>,
}

/// A live entity's properties for each row, and its blobs.
#[derive(Default)]
struct Division {
    rows: Vec<Properties>,
    blobs: Vec<OwnedBlob>,
    uploads: Vec<Upload>,
}

impl Layout {
    /// `stamp` completes the header, once that says how the entity is laid out.
    pub(super) fn new(
        entity: &EntityState,
        catalog: &CatalogSnapshot,
        edit: &Edit,
        commit: Commit,
        stamp: impl FnOnce(Header) -> Result<Header>,
    ) -> Result<Self> {
        let generation = catalog.stored.generation;
        let explain = |error| naming_inactive_layouts(error, entity, catalog);
        // Any commit stores the entity in today's shape.
        let is_outdated = entity.live().is_some_and(|stored| stored.outdated.is_some());
        let layout = if edit.changes() == 0 && !is_outdated {
            let mut fence = entity.collection.fence(
                &entity.key,
                entity.stored().map(|it| it.head()),
                generation,
            );
            let mut header = stamp(Header::fenced(entity.header(), generation))?;
            header.history = header.history.revoking(&edit.revoked);
            if let Operation::Merge(row, _) | Operation::Insert(row) = &mut fence {
                let stored = entity.header().cloned().unwrap_or_default();
                header.write_sections(&stored, &mut row.properties);
            }
            Self { header, operations: vec![fence], uploads: Vec::new() }
        } else {
            let divided = edit.now.as_ref().map(|live| divide(entity, catalog, live));
            let Division { rows, blobs, uploads } =
                divided.transpose().map_err(explain)?.unwrap_or_default();
            let live = edit.now.as_ref().map(|_| (rows.len().saturating_sub(1), blobs));
            let mut header = Header::after(entity.header(), (commit.id, generation), live);
            if let Some(stored) = entity.header().filter(|_| edit.changes() == 0) {
                (header.version, header.history) = (stored.version, stored.history.clone());
            } else if let Some(erased) = edit.erased {
                let era = catalog.stored.era_after(entity.header())?;
                header.history = header.history.erased_by(erased).with_era(era);
            } else if edit.has_posted
                || entity.header().is_some_and(|it| it.history.changed_at().is_some())
            {
                let era = catalog.stored.era_after(entity.header())?;
                header.history =
                    header.history.with_changed_at(edit.time(entity, commit)).with_era(era);
            }
            if edit.is_in_transaction && edit.changes() > 0 {
                header.history = header.history.in_transaction();
            }
            if !header.deleted {
                header = header.shaped(entity.collection.model.upgrades.version());
            }
            let header = stamp(header)?;
            Self { operations: operations(entity, &header, rows), header, uploads }
        };
        let check = |operation: &Operation| limits::check_encoded_row(operation.row());
        layout.operations.iter().try_for_each(check).map_err(explain)?;
        Ok(layout)
    }
}

fn divide(entity: &EntityState, catalog: &CatalogSnapshot, live: &Live) -> Result<Division> {
    let find = |does: fn(&Descriptor) -> bool| {
        catalog.active.iter().rfind(|it| does(it.descriptor())).map(|it| &it.declared)
    };
    let splitter = find(|descriptor| descriptor.splits);
    let (mut properties, mut blobs, mut uploads) =
        (escaped(&live.properties), live.attachments.clone(), Vec::new());
    if let Some(declared) = find(|descriptor| descriptor.offloads) {
        let room = if splitter.is_some() { Room::BATCH } else { Room::ROW };
        let known =
            (entity.live().map_or(&[][..], |stored| &stored.header.blobs), entity.uploads());
        for name in declared.hooks.offload(&properties, room).map_err(|it| declared.blame(it))? {
            let value = properties.remove(&name);
            let offloaded = offload((&entity.collection, &entity.key), known, name, value);
            let (blob, upload) = offloaded.map_err(|error| declared.blame(error))?;
            blobs.push(blob);
            uploads.extend(upload);
        }
    }
    let listed = OwnedBlob::write_all(&blobs).len();
    if listed > limits::BINARY_BYTES {
        return Err(Error::limit(format!(
            "{} would own {} blobs, whose list takes {listed} bytes; the limit is {}",
            entity.describe(),
            blobs.len(),
            limits::BINARY_BYTES
        )));
    }
    let rows = match splitter {
        Some(declared) => {
            declared.hooks.split(properties, Room::ROW).map_err(|it| declared.blame(it))?
        }
        None => vec![properties],
    };
    limits::check_batch_size(rows.len(), 0).map_err(|error| error.context(entity.describe()))?;
    // The same limit whatever bookkeeping this row has today, so that it can always be updated.
    for row in &rows {
        if let Some(first_over) = row.keys().nth(header::USER_PROPERTIES) {
            return Err(Error::limit(format!(
                "{} has {} properties; the limit is {} (the service's {}, less bookkeeping), which \
                 leaves no room from {} on; a pattern that splits wide rows lifts it",
                entity.describe(),
                row.len(),
                header::USER_PROPERTIES,
                limits::ROW_PROPERTIES,
                quoted(first_over)
            )));
        }
    }
    Ok(Division { rows, blobs, uploads })
}

fn operations(entity: &EntityState, header: &Header, rows: Vec<Properties>) -> Vec<Operation> {
    let Address { partition, key } = entity.collection.head(&entity.key);
    let part = |number, properties| Row {
        partition: partition.clone(),
        key: header::part_key(&key, number),
        properties,
    };
    let (mut rows, mut parts) = (rows.into_iter(), Vec::new());
    let mut properties = rows.next().unwrap_or_default();
    header.write(&mut properties);
    for (number, mut properties) in (1..).zip(rows) {
        header.stamp(&mut properties);
        parts.push(Operation::Upsert(part(number, properties)));
    }
    // A damaged entity may lack a part, and deleting that would fail the batch for good. A part that
    // follows no head is ignored by readers and removed by a sweep.
    let whole = entity.stored().filter(|stored| stored.content.is_ok());
    for number in header.parts + 1..=whole.map_or(0, |stored| stored.header.parts) {
        parts.push(Operation::Delete(part(number, Properties::new()), IfMatch::Any));
    }
    let head = Operation::put_if_unchanged(Row { partition, key, properties }, entity.etag());
    [head].into_iter().chain(parts).collect()
}

/// Whoever declares a layout to get past a limit, and meets it again, needs to know why.
fn naming_inactive_layouts(
    mut error: Error,
    entity: &EntityState,
    catalog: &CatalogSnapshot,
) -> Error {
    for declared in &entity.collection.patterns {
        let Descriptor { name, offloads, splits, .. } = &declared.descriptor;
        if error.kind() == ErrorKind::LimitExceeded
            && (*offloads || *splits)
            && catalog.find(declared).is_none()
        {
            error =
                error.context(format_args!("until `backfill({name:?})` activates that pattern"));
        }
    }
    error
}
