//! All that one round does to one entity: from its stored state to its final one.

use std::sync::Arc;

use litemap::LiteMap;

use super::{
    edit::{Cause, Commit, Edit, Live},
    layout::Layout,
};
use crate::{
    engine::{
        catalog::{ActivePattern, CatalogSnapshot},
        derived::{Content, Derivation, Giver, RowChange, RowChanges, check_unbuilt, row_changes},
        format::Header,
        outbox::outbox_size,
        sums::{SumChange, sum_changes},
        write::entity_state::{EntityState, SetId},
    },
    model::{Address, ErrorKind, Result, limits},
};

pub(in crate::engine::write) struct EntityPlan {
    pub(in crate::engine::write) catalog: Arc<CatalogSnapshot>,
    pub(in crate::engine::write) edit: Edit,
    pub(in crate::engine::write) layout: Layout,
    /// What the stored entity has contributed, and what the final one derives.
    pub(super) old: Arc<Derivation>,
    pub(super) new: Derivation,
    pub(in crate::engine::write) rows: RowChanges,
    /// By group.
    pub(super) sums: LiteMap<String, SumChange>,
    /// What the entity's own rows add to a batch, in bytes.
    own_bytes: usize,
}

impl EntityPlan {
    /// `previous` is the plan that `set` has added its writes to.
    pub(super) fn new(
        (entity, catalog): (&EntityState, &Arc<CatalogSnapshot>),
        edit: Edit,
        (set, previous): (SetId, Option<&Self>),
        commit: Commit,
    ) -> Result<Self> {
        let derive = |generation, live: &Option<Live>, copyable: Option<(&_, &_)>| match live {
            Some(live) => {
                Derivation::of(catalog.covering(generation), &entity.key, &live.value, copyable)
            }
            None => Ok(Derivation::default()),
        };
        let old = match (previous, entity.stored()) {
            (Some(previous), _) => previous.old.clone(),
            (None, None) => Arc::default(),
            (None, Some(stored)) => {
                let old = match derive(stored.header.generation, &edit.stored, stored.copyable()) {
                    Err(_) if edit.is_discarded => Derivation::default(),
                    derived => derived?,
                };
                old.contributions.check(
                    &entity.collection,
                    &catalog.active,
                    (&entity.key, stored),
                )?;
                Arc::new(old)
            }
        };
        if let Some(now) = &edit.now {
            check_unbuilt(catalog, edit.stored.as_ref().map(|live| &live.value), &now.value)
                .map_err(|error| error.context(entity.describe()))?;
        }
        let mut new = Derivation::default();
        let layout = Layout::new(entity, catalog, &edit, commit, |header| {
            let Some(properties) = edit.properties() else { return Ok(header) };
            let header = if edit.changes() > 0 { header.named_in_copies() } else { header };
            let copy = header.is_plain().then_some((properties, &header));
            new = derive(catalog.stored.generation, &edit.now, copy)?;
            let header = Header { history: header.history.with_ends(&new.ends), ..header };
            Ok(new.contributions.stamp(header, properties))
        })?;
        let set_of = |address: &Address| {
            let earlier = previous.and_then(|it| it.rows.get(address));
            let is_wanted = new.rows.contains_key(address);
            earlier.filter(|it| it.row.is_some() == is_wanted).map_or(set, |it| it.set)
        };
        let rows = row_changes(&entity.key, (&old, &new), &edit.mend, set_of).map_err(|error| {
            error.context(format_args!("a row that a pattern derives from {}", entity.describe()))
        })?;
        let sums = sum_changes(catalog, &entity.key.partition, (&old, &new));
        let sums = sums.map_err(|error| error.context(entity.describe()))?;
        let own_bytes = layout.operations.iter().map(|it| limits::wire_size(it.row())).sum();
        let plan = Self { catalog: catalog.clone(), edit, layout, old, new, rows, sums, own_bytes };
        plan.check_removable(entity, commit).map_err(|error| {
            let entity = entity.describe();
            error.context(format_args!(
                "{entity}, with the rows of its patterns, does not fit one batch"
            ))
        })?;
        Ok(plan)
    }

    /// Refuses an entity that grows too large to be deleted in one batch, as it could in steps.
    fn check_removable(&self, entity: &EntityState, commit: Commit) -> Result<()> {
        let Some(live) = &self.edit.now else { return Ok(()) };
        let fixed = |header: &Header, derived: &Derivation| 1 + header.parts + derived.sums.len();
        let local = |derived: &Derivation| derived.rows.keys().filter(|it| !it.is_remote()).count();
        let rows = fixed(&self.layout.header, &self.new);
        let stored =
            entity.header().filter(|it| !it.deleted).map(|header| fixed(header, &self.old));
        if stored.is_none_or(|stored| rows + local(&self.new) > stored + local(&self.old)) {
            let mut patterns = self.catalog.active.iter().map(ActivePattern::descriptor);
            let posts = patterns.any(|it| it.has_totals || it.only_observes());
            limits::check_batch_size(rows + local(&self.new) + usize::from(posts), 0)?;
        }
        let size = |live: &Live| limits::properties_size(&live.properties);
        let Err(error) =
            check_delete(&self.edit, (rows, &self.new), (entity, &self.catalog), commit)
        else {
            return Ok(());
        };
        // One that was too large already, before a pattern was added, may stay as large.
        let has_grown =
            Some(rows) > stored || self.edit.stored.as_ref().map(size) < Some(size(live));
        let mut unchanged = self.edit.clone();
        unchanged.now.clone_from(&self.edit.stored);
        let before = (stored.unwrap_or_default(), &*self.old);
        let could = check_delete(&unchanged, before, (entity, &self.catalog), commit).is_ok();
        if has_grown || could { Err(error) } else { Ok(()) }
    }

    /// The unique rows, and those being mended: at most one entity of a round may touch each.
    pub(super) fn exclusive_rows(&self) -> impl Iterator<Item = &Address> {
        self.old.unique_rows().chain(self.new.unique_rows()).chain(&self.edit.mend)
    }

    pub(in crate::engine::write) fn rows_in_batch(
        &self,
    ) -> impl Iterator<Item = (&Address, &RowChange)> {
        self.rows.iter().filter(|(_, change)| !change.is_marked)
    }

    /// What a derived row holds for the stored entity.
    pub(in crate::engine::write) fn row_before(&self, address: &Address) -> Option<&Content> {
        self.old.rows.get(address)
    }

    /// Whether its batch carries messages for it.
    pub(in crate::engine::write) fn posts(&self) -> bool {
        self.edit.has_posted
            || self.edit.is_discarded
            || self.sums.values().any(|change| change.has_total)
    }

    /// The rows and bytes that it adds to a batch, beside stripes and the outbox.
    pub(super) fn size(&self) -> (usize, usize) {
        let own = (self.layout.operations.len(), self.own_bytes);
        self.rows_in_batch().fold(own, |(rows, bytes), (_, it)| (rows + 1, bytes + it.wire_size))
    }

    /// Makes a delete smaller, by marking its derived rows first and removing them after it.
    pub(super) fn shrink_removal(&mut self) {
        if self.edit.now.is_none() {
            self.rows = std::mem::take(&mut self.rows)
                .into_iter()
                .map(|(at, it)| (at, it.marked()))
                .collect();
        }
    }

    /// Takes over a unique row that another entity gives up in the same transaction.
    pub(super) fn take_row(&mut self, address: &Address, giver: Giver) {
        if let Some(change) = self.rows.remove(address) {
            self.rows.insert(address.clone(), change.handed_over(giver));
        }
    }

    /// Leaves a row to another entity of the same transaction.
    pub(super) fn leave_row(&mut self, address: &Address) {
        self.rows.remove(address);
    }
}

/// Fails if the messages about deleting the edit's entity do not fit a batch beside its `rows`.
fn check_delete(
    edit: &Edit,
    (rows, derived): (usize, &Derivation),
    (entity, catalog): (&EntityState, &CatalogSnapshot),
    commit: Commit,
) -> Result<()> {
    // This change never commits, so it must not pass for one that does.
    let commit = Commit { id: !commit.id, ..commit };
    let messages = match edit.messages(None, Cause::Trial, (entity, catalog), commit) {
        Err(error) if error.kind() == ErrorKind::LimitExceeded => return Err(error),
        // A pattern may forbid deleting the entity as it is now.
        messages => messages.unwrap_or_default(),
    };
    if messages.is_empty() {
        return Ok(());
    }
    let bytes = messages.iter().map(|it| Ok(it.encode()?.len())).sum::<Result<usize>>();
    let (outbox, bytes) = outbox_size(bytes.map_err(|it| it.context("deleting it would post"))?);
    let removal = sum_changes(catalog, &entity.key.partition, (derived, &Derivation::default()))?;
    let stripes: usize = removal.values().map(|it| it.wire_size).sum();
    limits::check_batch_size(rows + outbox, bytes + stripes + (rows - derived.sums.len()) * 8192)
}
