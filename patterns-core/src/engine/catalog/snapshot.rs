//! The catalog as it was read at one time, matched with the patterns that this process declares.

use std::sync::Arc;

use super::expiries::{ExpiryPattern, expiries};
use crate::{
    client::Moment,
    engine::{
        format::{Catalog, Entry, PatternState, ShapeRecord},
        hooks::{Declared, Descriptor, Hidden},
    },
    model::{Address, Error, ErrorKind, Result, key::Encoding},
};

/// A declared pattern that writes must keep.
#[derive(Clone)]
pub(crate) struct ActivePattern {
    pub(crate) declared: Arc<Declared>,
    pub(crate) id: String,
    pub(crate) since: i64,
    pub(crate) state: PatternState,
    /// What the RowKeys of its derived rows begin with, and so do its own partitions.
    pub(crate) rows: String,
    /// What the RowKeys of its sums begin with; also the partition of their totals.
    pub(crate) sums: String,
}

impl ActivePattern {
    pub(crate) fn descriptor(&self) -> &Descriptor {
        &self.declared.descriptor
    }

    /// A derived row's key as the pattern gave it, with any entity's key after it.
    pub(crate) fn key_in<'a>(&self, address: &'a Address) -> &'a str {
        let skipped = if address.is_remote() { 0 } else { self.rows.len() };
        address.key.get(skipped..).unwrap_or_default()
    }

    /// Whether its rows must be right. Writers stop keeping a draining pattern at some point.
    pub(crate) fn is_kept(&self) -> bool {
        self.state != PatternState::Draining
    }
}

pub(crate) struct CatalogSnapshot {
    pub(crate) stored: Catalog,
    pub(crate) active: Vec<ActivePattern>,
    /// The declared patterns that should check unique values, and cannot before a backfill.
    pub(crate) unbuilt: Vec<Arc<Declared>>,
    pub(crate) expiries: Vec<ExpiryPattern>,
    pub(crate) hidden: Hidden,
    /// When the read was sent.
    pub(crate) read_at: Moment,
    /// What is wrong with the declaration of a pattern that writes must keep.
    undeclared: Option<Error>,
}

impl CatalogSnapshot {
    /// `prefix` begins the keys of the collection's own rows, and `identity` names it in messages.
    pub(super) fn new(
        stored: Catalog,
        read_at: Moment,
        declared: &[Arc<Declared>],
        (prefix, identity): (&str, &str),
    ) -> Self {
        let (mut active, mut undeclared) = (Vec::new(), None);
        for entry in stored.patterns.iter().filter(|entry| entry.is_written()) {
            match find_declared(declared, entry, identity) {
                Ok(declared) => {
                    let (id, since, state) = (entry.id(), entry.since, entry.state);
                    let (rows, sums) = (format!("{prefix}{id}:"), entry.sums_prefix(prefix));
                    active.push(ActivePattern { declared, id, since, state, rows, sums });
                }
                Err(_) if entry.is_optional && !declared.iter().any(|it| it.is(entry)) => {}
                Err(error) => undeclared = Some(error),
            }
        }
        let dropped = stored.dropped().map_err(|it| undeclared = Some(it)).unwrap_or_default();
        let is_unbuilt = |declared: &&Arc<Declared>| {
            let Descriptor { name, version, derives, is_staged, .. } = &declared.descriptor;
            // Staging is over once the pattern has been complete, even if an upgrade starts it anew.
            let was_complete = |it: &Entry| declared.is(it) && it.state == PatternState::Complete;
            let replaced = || ShapeRecord::of(&stored).unwrap_or_default().replaced;
            *derives
                && (!is_staged || replaced().iter().any(was_complete))
                && match stored.entry(name, *version) {
                    Some(entry) => entry.state == PatternState::Building && !entry.is_scanned,
                    None => !dropped.contains(&(name.clone(), *version)),
                }
        };
        let unbuilt = declared.iter().filter(is_unbuilt).cloned().collect();
        let hidden = Hidden::new(&stored, declared.iter().map(|it| &it.descriptor));
        let hidden = hidden.map_err(|it| undeclared = Some(it)).unwrap_or_default();
        let expiries = expiries(&stored, declared, &dropped);
        Self { stored, active, unbuilt, expiries, hidden, read_at, undeclared }
    }

    /// Fails unless this process declares every pattern that writes must keep.
    pub(crate) fn check_declared(&self) -> Result<()> {
        self.undeclared.clone().map_or(Ok(()), Err)
    }

    /// The patterns that an entity written under `generation` has contributed to.
    pub(crate) fn covering(&self, generation: i64) -> impl Iterator<Item = &ActivePattern> {
        self.active.iter().filter(move |active| active.since <= generation)
    }

    /// The pattern that a RowKey or a partition of ours belongs to.
    pub(crate) fn pattern_of(&self, key: &str) -> Option<&ActivePattern> {
        self.active.iter().find(|it| key.starts_with(&it.rows) || key.starts_with(&it.sums))
    }

    pub(crate) fn pattern_at(&self, address: &Address) -> Option<&ActivePattern> {
        self.pattern_of(if address.is_remote() { &address.partition } else { &address.key })
    }

    /// Whether the row belongs to a pattern whose rows must be right.
    pub(crate) fn keeps(&self, address: &Address) -> bool {
        self.pattern_at(address).is_some_and(ActivePattern::is_kept)
    }

    /// Whether an upgrade has started the pattern of this name anew, and it is not rebuilt yet.
    pub(crate) fn is_restarted(&self, name: &str) -> bool {
        let is_building = |it: &Entry| it.state == PatternState::Building;
        let mut replaced = ShapeRecord::of(&self.stored).unwrap_or_default().replaced.into_iter();
        replaced.any(|it| {
            it.name == name && self.stored.entry(name, it.version).is_some_and(is_building)
        })
    }

    /// The call that completes the pattern of this name, for messages.
    pub(crate) fn job_that_builds(&self, name: &str) -> String {
        if self.is_restarted(name) { "migrate".into() } else { format!("backfill({name:?})") }
    }

    pub(crate) fn find(&self, declared: &Arc<Declared>) -> Option<&ActivePattern> {
        self.active.iter().find(|active| Arc::ptr_eq(&active.declared, declared))
    }
}

/// The declaration of a stored pattern, if there is one and it fits.
pub(crate) fn find_declared(
    declared: &[Arc<Declared>],
    entry: &Entry,
    identity: &str,
) -> Result<Arc<Declared>> {
    const WAY_OUT: &str =
        "declare it as it is stored, and the changed one beside it with a higher version";
    let Entry { name, version, shape, keys, .. } = entry;
    let listed =
        |keys: &[Encoding]| keys.iter().map(Encoding::to_string).collect::<Vec<_>>().join(" and ");
    let problem = match declared.iter().find(|it| it.is(entry)) {
        Some(other) if other.shape() != *shape => {
            format!("which this process declares as ({}); {WAY_OUT}", other.shape())
        }
        Some(other)
            if !keys.is_empty()
                && !other.descriptor.keys.is_empty()
                && other.descriptor.keys != *keys =>
        {
            let (stored, declared) = (listed(keys), listed(&other.descriptor.keys));
            format!("whose keys are stored as {stored} and declared as {declared}; {WAY_OUT}")
        }
        Some(same) => return Ok(same.clone()),
        None => "which this process does not declare and so would corrupt; deploy code that \
                 declares it, drop it with `drop_pattern`, or use `open_read_only`"
            .to_owned(),
    };
    let has = format!("{identity} has pattern {name:?} version {version} ({shape})");
    Err(Error::new(ErrorKind::Incompatible, format!("{has}, {problem}")).with_pattern(Some(name)))
}
