//! How a pattern introduces itself.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{
    engine::format::{WITH_ERAS, check_name},
    model::{
        Error, Result,
        key::{Encoding, Key},
    },
};

/// How much a pattern may record of a field, from the most to the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Visibility {
    /// Its values.
    Shown,
    /// That it changed, but nothing of its values.
    Redacted,
    /// Nothing.
    Omitted,
}

/// A pattern's name and settings. The catalog records its name, version, shape and keys.
#[derive(Clone, Debug)]
#[must_use]
pub struct Descriptor {
    pub(crate) name: String,
    pub(crate) version: u32,
    pub(crate) shape: String,
    pub(crate) keys: Vec<Encoding>,
    pub(crate) stripes: u32,
    pub(crate) is_staged: bool,
    pub(crate) has_totals: bool,
    pub(crate) derives: bool,
    pub(crate) keeps_records: bool,
    pub(crate) sees_erased_partitions: bool,
    pub(crate) confirms: bool,
    pub(crate) readers_deliver: bool,
    pub(crate) retention: Option<Duration>,
    pub(crate) offloads: bool,
    pub(crate) splits: bool,
    pub(crate) has_tallies: bool,
    pub(crate) counts_until_removed: bool,
    /// Set if the pattern ends entities: the partitions in which it lists them by their ends.
    pub(crate) due_buckets: Option<u16>,
    pub(super) hidden: Vec<(String, Visibility)>,
    trusts_names: bool,
    has_eras: bool,
    refusal: Option<Error>,
}

impl Descriptor {
    /// Version 1 of the pattern `name`: 1 to 40 ASCII letters, digits, `_` and `-`.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            version: 1,
            shape: String::new(),
            keys: Vec::new(),
            stripes: 1,
            is_staged: false,
            has_totals: false,
            derives: true,
            keeps_records: false,
            sees_erased_partitions: false,
            confirms: false,
            readers_deliver: false,
            retention: None,
            offloads: false,
            splits: false,
            has_tallies: false,
            counts_until_removed: false,
            due_buckets: None,
            hidden: Vec::new(),
            trusts_names: false,
            has_eras: false,
            refusal: None,
        }
    }

    /// Raise this whenever the pattern would derive something else from the same entity. Each
    /// version has rows of its own, so two can be declared side by side during a deploy.
    pub fn version(mut self, version: u32) -> Self {
        self.version = version;
        self
    }

    /// Describes the settings that the stored rows depend on. A process that gives another shape
    /// for the same name and version is refused.
    pub fn shape(mut self, shape: impl Into<String>) -> Self {
        self.shape = shape.into();
        self
    }

    /// Records how a type of key, group or partition that the pattern encodes is stored; call it for
    /// each. A process that gives other [encodings](Encoding) for the same name and version is
    /// refused.
    pub fn keyed_by<K: Key>(mut self) -> Self {
        self.keys.push(Encoding::of::<K>());
        self
    }

    /// Lets writes take the pattern's [unique](super::DerivedRow::unique) values unchecked until
    /// it is backfilled. Otherwise they are [`NotReady`](crate::ErrorKind::NotReady) until then.
    pub fn staged(mut self) -> Self {
        self.is_staged = true;
        self
    }

    /// Spreads each tally over 1 to 100 rows, so that writers in different processes seldom meet.
    /// This can change at any time, since readers add up the stripes that they find.
    pub fn stripes(mut self, stripes: u32) -> Self {
        self.stripes = stripes;
        self
    }

    /// Also keeps the total of each tally over all partitions, through the outbox.
    pub fn with_totals(mut self) -> Self {
        self.has_totals = true;
        self
    }

    /// Says that the pattern [adds](super::Derived::add) to tallies. These cannot follow the clock,
    /// so beside an [`Expiry`](crate::Expiry) it is refused on opening, and not only when they are read.
    pub fn with_tallies(mut self) -> Self {
        self.has_tallies = true;
        self
    }

    /// Accepts that the pattern's tallies count an expired entity until it is removed. This can
    /// change at any time.
    pub fn until_removed(mut self) -> Self {
        self.counts_until_removed = true;
        self
    }

    /// Says that the pattern derives no rows or amounts, so that activating it rewrites nothing.
    ///
    /// Unless it also offloads or splits, the first process that declares it activates it, and those
    /// that do not may go on writing until a [`backfill`](crate::Collection::backfill).
    pub fn derives_nothing(mut self) -> Self {
        self.derives = false;
        self
    }

    /// Says that the pattern orders changes by their [era](super::Change::era). A sweep then waits as
    /// a backfill does, before it removes the first tombstone.
    pub fn with_eras(mut self) -> Self {
        self.has_eras = true;
        self
    }

    /// Says that the pattern stores its messages, and [erases](crate::pattern::Pattern::erase) them.
    /// An erasure then fails while one of them cannot be delivered. Otherwise it drops that message.
    pub fn keeps_records(mut self) -> Self {
        self.keeps_records = true;
        self
    }

    /// Has the erasure of a partition show the pattern a change for each key there, so that it can
    /// tell those who have made copies. The pattern must not refuse these changes.
    pub fn sees_erased_partitions(mut self) -> Self {
        self.sees_erased_partitions = true;
        self
    }

    /// Says that the pattern can [confirm](crate::pattern::Pattern::confirm) a delivery. A write then
    /// returns a round trip sooner, since it need not wait for its outbox row to be deleted.
    pub fn confirms(mut self) -> Self {
        self.confirms = true;
        self
    }

    /// Says that the pattern's readers write to where it delivers, even if the collection is open
    /// read-only. They then deliver what writers have left, and do not fail. It must have no totals.
    pub fn readers_deliver(mut self) -> Self {
        self.readers_deliver = true;
        self
    }

    /// Says for how long this program wants the pattern's records to be kept. Opening the collection
    /// for writing records that, and a [`trim`](crate::pattern::Pattern::trim) asks for the
    /// [longest](crate::pattern::Retention::of_pattern) that any program has declared.
    pub fn retain(mut self, time: Duration) -> Self {
        self.retention = Some(time);
        self
    }

    /// Says that the pattern chooses values to move to blobs, and that entities may own blobs.
    pub fn offloads(mut self) -> Self {
        self.offloads = true;
        self
    }

    /// Says that the pattern splits entities over several rows.
    pub fn splits(mut self) -> Self {
        self.splits = true;
        self
    }

    /// Keeps a field's values out of what any pattern records about changes; see
    /// [`Disclosure`](super::Disclosure). The catalog records this for every writer of the collection.
    ///
    /// `field` is any name that serde reads or writes for a top-level field. A name that the type
    /// lacks, and a field that the key is made from, are refused: on opening where the type shows
    /// that, and otherwise at the first write.
    pub fn redact(mut self, field: impl Into<String>) -> Self {
        self.hidden.push((field.into(), Visibility::Redacted));
        self
    }

    /// Like [`redact`](Self::redact), and also hides that the field changed. It may be in the key.
    pub fn omit(mut self, field: impl Into<String>) -> Self {
        self.hidden.push((field.into(), Visibility::Omitted));
        self
    }

    /// Takes the names given to [`redact`](Self::redact) and [`omit`](Self::omit) unchecked.
    pub fn trusting_names(mut self) -> Self {
        self.trusts_names = true;
        self
    }

    /// Makes opening the collection fail, for a pattern whose own settings are wrong.
    pub fn refuse(mut self, error: Error) -> Self {
        self.refusal.get_or_insert(error);
        self
    }

    pub(crate) fn check(&self) -> Result<()> {
        check_name("pattern", &self.name)?;
        let stripes = (!(1..=100).contains(&self.stripes))
            .then(|| Error::invalid(format!("{} stripes; use 1 to 100", self.stripes)));
        match self.refusal.clone().or(stripes) {
            Some(error) => Err(error.context(format_args!("pattern {:?}", self.name))),
            None => Ok(()),
        }
    }

    pub(crate) fn names_to_check(&self) -> impl Iterator<Item = (&str, Visibility)> {
        self.hidden.iter().filter(|_| !self.trusts_names).map(|(name, how)| (name.as_str(), *how))
    }

    /// Whether all that it does is to see changes, so that no stored row depends on it.
    pub(crate) fn only_observes(&self) -> bool {
        !(self.derives || self.offloads || self.splits)
    }

    /// The shape as the catalog records it.
    pub(crate) fn recorded_shape(&self) -> String {
        let totals = if self.has_totals { ", with totals" } else { "" };
        format!("{}{totals}{}", self.shape, if self.has_eras { WITH_ERAS } else { "" })
    }
}
