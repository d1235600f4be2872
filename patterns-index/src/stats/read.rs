//! Reading stats rows: of which partitions, and of which groups.

use std::{marker::PhantomData, ops::RangeBounds, sync::Arc};

use derive_where::derive_where;
use futures::{FutureExt, future::BoxFuture};
use patterns_core::{
    Entity, KeyRange, Result,
    key::{self, AsKey, Key, KeyPrefix},
    pattern::{Binding, Scope, Tally},
};

use super::{Summary, columns::Columns};

/// Reads the figures that a [`Stats`](crate::Stats) keeps, whose groups are of type `G`.
#[derive_where(Clone, Debug)]
pub struct StatsReader<E, G = ()> {
    binding: Binding<E>,
    #[derive_where(skip(Debug))]
    columns: Arc<[Columns]>,
    #[derive_where(skip(Debug))]
    group_type: PhantomData<fn() -> G>,
}

impl<E: Entity, G: Key> StatsReader<E, G> {
    pub(super) fn new(binding: Binding<E>, columns: Arc<[Columns]>) -> Self {
        Self { binding, columns, group_type: PhantomData }
    }

    /// The figures of one partition.
    pub fn partition(&self, partition: impl AsKey<E::Partition>) -> StatsQuery<E, G> {
        self.partitions([partition])
    }

    /// The figures of several partitions together, such as the buckets of a
    /// [`Spread`](key::Spread). They are read side by side, and are not a snapshot.
    pub fn partitions(
        &self,
        partitions: impl IntoIterator<Item = impl AsKey<E::Partition>>,
    ) -> StatsQuery<E, G> {
        self.query(Some(Scope::partitions::<E>(partitions)))
    }

    /// The figures of the whole table. It fails unless the stats are declared
    /// [`with_total`](crate::Stats::with_total).
    pub fn total(&self) -> StatsQuery<E, G> {
        self.query(None)
    }

    fn query(&self, scope: Option<Result<Scope>>) -> StatsQuery<E, G> {
        StatsQuery { reader: self.clone(), scope, groups: Ok(KeyRange::all()) }
    }
}

/// Figures that are about to be read. Await it for one [`Summary`] over its groups, or call
/// [`by_group`](Self::by_group).
///
/// It takes one request a partition, or one for the total, for each 1,000 stats rows.
#[derive_where(Debug)]
#[must_use = "stats are not read until they are awaited"]
pub struct StatsQuery<E, G = ()> {
    reader: StatsReader<E, G>,
    /// `None` for the total.
    #[derive_where(skip(Debug))]
    scope: Option<Result<Scope>>,
    #[derive_where(skip(Debug))]
    groups: Result<KeyRange>,
}

impl<E: Entity, G: Key> StatsQuery<E, G> {
    /// Reads only this group, or those that begin with these parts, in place of all.
    pub fn group(self, group: impl KeyPrefix<G>) -> Self {
        Self { groups: key::prefix_range(&group), ..self }
    }

    /// Reads only the groups that lie in a range, in place of all.
    pub fn range<B: KeyPrefix<G>>(self, groups: impl RangeBounds<B>) -> Self {
        Self { groups: key::bounds_range(&groups), ..self }
    }

    /// The figures of each group that has an entity, in order.
    ///
    /// If one of them overflows this fails, since the list would be wrong without it.
    /// [`group`](Self::group) and [`range`](Self::range) still read the others.
    pub async fn by_group(self) -> Result<Vec<(G, Summary)>> {
        let (columns, is_total) = (self.reader.columns.clone(), self.scope.is_none());
        let summarize = |tally: &Tally| {
            Ok((
                key::decode(tally.group())?,
                Summary::of(&columns, std::slice::from_ref(tally), is_total)?,
            ))
        };
        self.tallies().await?.iter().map(summarize).collect()
    }

    async fn tallies(self) -> Result<Vec<Tally>> {
        match self.scope {
            Some(scope) => self.reader.binding.tallies(scope?, self.groups?).await,
            None => self.reader.binding.totals(self.groups?).await,
        }
    }
}

impl<E: Entity, G: Key> IntoFuture for StatsQuery<E, G> {
    type Output = Result<Summary>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        let (columns, is_total) = (self.reader.columns.clone(), self.scope.is_none());
        async move { Summary::of(&columns, &self.tallies().await?, is_total) }.boxed()
    }
}
