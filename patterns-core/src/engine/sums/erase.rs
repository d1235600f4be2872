//! Taking what erased entities have left out of a partition's sums.
//!
//! The key of a stripe names its group. And one stripe may have had an amount added that another had
//! taken away, so each group's stripes are *folded* into one, as are those of its total.

use std::{
    collections::BTreeMap,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use futures::{StreamExt, TryStreamExt, stream::BoxStream};

use super::{
    cache::SumsCache,
    orphans::remove_orphans,
    read::GroupIn,
    rows::{Stripes, SumsRow, group_of, total_and_copy, total_of},
    totals::move_totals,
};
use crate::{
    client::{Attempt, SkipRefused, Table, read_rows},
    engine::{
        catalog::{ActivePattern, CollectionState},
        hooks::Sums,
    },
    model::{
        Address, Error, ErrorKind, KeyRange, Operation, PAGE_ROWS, Result, RowQuery, StoredRow,
        key::extending, limits,
    },
};

/// Folds each group of a partition, and removes those that add up to zero. Those that a total follows
/// stay until a sweep, since their copies keep a late delivery from counting again.
///
/// If writers keep getting in between for a deadline, it fails only if it `insists`.
pub(crate) async fn fold_sums_in(
    collection: &CollectionState,
    partition: &str,
    insists: bool,
) -> Result<()> {
    let catalog = collection.catalog().await?;
    for pattern in catalog.active.iter().filter(|it| it.descriptor().derives) {
        let is_busy = &AtomicBool::new(false);
        let attempt = |wanted| async move {
            let mut pass = Pass { collection, wanted, left: Left::new() };
            let folded = pass.fold_pattern(pattern, partition).await;
            is_busy.store(folded.is_ok(), Relaxed);
            folded?;
            if pass.left.is_empty() {
                return Ok(Attempt::Done(()));
            }
            let busy = "other writers kept changing sums that may hold an erased amount; erase \
                        again, and if nothing is writing, run `repair` first";
            let busy = pattern.declared.blame(Error::new(ErrorKind::Conflict, busy));
            Ok(Attempt::Again(Some(pass.left), busy))
        };
        match collection.table.retry(None, attempt).await {
            Err(_) if !insists && is_busy.load(Relaxed) => {
                let (table, pattern) = (collection.table.name(), &*pattern.descriptor().name);
                tracing::warn!(table, pattern, "sums were too busy for an erasure to fold them");
            }
            folded => folded?,
        }
    }
    Ok(())
}

/// The groups and totals that are still to be folded, by name, each with the states that its stripes had.
type Left = BTreeMap<String, BTreeMap<String, SumsRow>>;

/// Goes through one pattern's stripes once. Each group and each total has to be folded only once, so
/// the busy ones need not all be at rest together.
struct Pass<'a> {
    collection: &'a CollectionState,
    /// What the last pass has left, if there was one.
    wanted: Option<Left>,
    left: Left,
}

impl Pass<'_> {
    fn wants(&self, group: &Group) -> bool {
        self.wanted.as_ref().is_none_or(|it| it.contains_key(&group.name))
    }

    /// The stripes of a group that this pass is to fold.
    ///
    /// A stripe that a writer has added to no longer shows an erased amount. So later passes fold only
    /// the quiet ones, with one of the others if there is just one.
    fn due(&self, group: &Group) -> Vec<Stripe> {
        let Some(before) = self.wanted.as_ref().and_then(|it| it.get(&group.name)) else {
            return group.stripes.clone();
        };
        // A fold starts a new life, and is no writer's doing.
        let is_quiet = |Stripe { row, state }: &Stripe| {
            before.get(&row.key).is_some_and(|it| it == state || it.is_of_another_life(state))
        };
        let used = group.stripes.iter().filter(|it| !it.state.is_zero());
        let (mut stripes, mut busy): (Vec<_>, Vec<_>) = used.cloned().partition(is_quiet);
        if stripes.len() == 1 && !busy.is_empty() {
            let any = self.collection.table.store().random() as usize % busy.len();
            stripes.push(busy.swap_remove(any));
        }
        stripes
    }

    fn leave(&mut self, group: &Group) {
        let states = group.stripes.iter().map(|it| (it.row.key.clone(), it.state.clone()));
        self.left.insert(group.name.clone(), states.collect());
    }

    async fn fold_pattern(&mut self, pattern: &ActivePattern, partition: &str) -> Result<()> {
        let stripes = RowQuery::partition(partition).keys(KeyRange::prefix(&pattern.sums));
        let mut pages = Groups::of(&self.collection.table, stripes, group_of);
        while let Some(groups) = pages.next().await? {
            if pattern.descriptor().has_totals {
                self.fold_followed(&groups).await?;
                self.fold_totals(&groups).await?;
            } else {
                self.write(&groups, |it| removal(it).or_else(|| folding(it))).await?;
            }
        }
        Ok(())
    }

    /// Commits a batch for each group that needs one.
    async fn write(
        &mut self,
        groups: &[Group],
        batch: fn(&[Stripe]) -> Option<Vec<Operation>>,
    ) -> Result<()> {
        let wanted = groups.iter().filter(|it| self.wants(it));
        let (batches, tried): (Vec<_>, Vec<_>) =
            wanted.filter_map(|it| Some((batch(&self.due(it))?, it))).unzip();
        let applied = commit(self.collection, batches).await?;
        tried.into_iter().zip(applied).filter(|it| !it.1).for_each(|it| self.leave(it.0));
        Ok(())
    }

    /// Folds the totals from that of the first group to that of the last.
    async fn fold_totals(&mut self, groups: &[Group]) -> Result<()> {
        let total = |it: Option<&Group>| Some(total_and_copy(&it?.stripes.first()?.address())?.0);
        let Some((first, last)) = total(groups.first()).zip(total(groups.last())) else {
            return Ok(());
        };
        let keys = KeyRange { start: first.key, end: extending(&last.key).end };
        let query = RowQuery::partition(first.partition).keys(keys);
        let mut pages = Groups::of(&self.collection.table, query, |key| Some(total_of(key)));
        while let Some(totals) = pages.next().await? {
            self.write(&totals, folding).await?;
        }
        Ok(())
    }

    /// Folds stripes that a total follows, and then their copies, which leaves the total as it is.
    ///
    /// Delivering one folded stripe without the others would make the total wrong. So each starts a
    /// new life, and whoever meets the copy of an old one brings [all of those](remove_orphans) up to
    /// date.
    async fn fold_followed(&mut self, groups: &[Group]) -> Result<()> {
        let (collection, table) = (self.collection, &self.collection.table);
        let groups: Vec<_> =
            groups.iter().filter(|it| it.stripes.len() > 1 && self.wants(it)).collect();
        let copy_at = |stripe: &Stripe| Some(total_and_copy(&stripe.address())?.1);
        let addresses = groups.iter().flat_map(|it| &it.stripes).filter_map(copy_at).collect();
        let mut copies = read_rows(table, addresses).await;
        let (mut tried, mut folds, mut undelivered) = (Vec::new(), Vec::new(), Stripes::new());
        for group in groups {
            let due = self.due(group);
            let (mut delivered, mut behind, mut has_orphans) = (Vec::new(), Vec::new(), false);
            for stripe in &group.stripes {
                let copy = copy_at(stripe).and_then(|at| copies.remove(&at)).transpose()?.flatten();
                let copy = copy.and_then(Stripe::read);
                let is_orphan =
                    |it: &SumsRow| !it.is_zero() && it.is_of_another_life(&stripe.state);
                has_orphans |= copy.as_ref().is_some_and(|it| is_orphan(&it.state));
                // One that its total has no room for stays behind until somebody corrects it.
                let is_unfit = copy.as_ref().is_some_and(|it| it.state.short != 0);
                let is_due = due.iter().any(|it| it.row.key == stripe.row.key);
                match copy.filter(|it| it.state == stripe.state) {
                    _ if stripe.state.is_zero() || is_unfit || !is_due => {}
                    Some(copy) => delivered.push((stripe, copy)),
                    None => behind.push((stripe.address(), stripe.state.clone().into())),
                }
            }
            let count = delivered.len() + behind.len();
            // The total needs a place in a batch with the copies.
            delivered.truncate(limits::BATCH_OPERATIONS - 1);
            if has_orphans {
                update_copies(collection, group).await?;
                self.leave(group);
            } else if count > 1 && delivered.len() < count {
                // Their writers may have died.
                undelivered.extend(behind);
                self.leave(group);
            }
            if let Some((fold, copy_fold)) = folding_with_copies(table, &delivered) {
                tried.push((group, copy_fold));
                folds.push(fold);
            }
        }
        let (mut folded, mut copy_folds) = (Vec::new(), Vec::new());
        for ((group, copy_fold), applied) in tried.into_iter().zip(commit(collection, folds).await?)
        {
            if applied {
                folded.push(group);
                copy_folds.push(copy_fold);
            } else {
                self.leave(group);
            }
        }
        for (group, applied) in folded.into_iter().zip(commit(collection, copy_folds).await?) {
            if !applied {
                update_copies(collection, group).await?;
            }
        }
        match Box::pin(move_totals(collection, table, undelivered)).await {
            Err(error) if error.kind() == ErrorKind::Overflow => Ok(()),
            moved => moved,
        }
    }
}

/// Replaces the copies of a group's earlier stripes.
async fn update_copies(collection: &CollectionState, group: &Group) -> Result<()> {
    let (table, stripe) = (&collection.table, group.stripes[0].address());
    let attempt = |()| async {
        match Box::pin(remove_orphans(collection, table, &stripe)).await {
            Err(error) if error.is_refusal() => Ok(Attempt::Again((), error)),
            removed => removed.map(|_| Attempt::Done(())),
        }
    };
    table.retry((), attempt).await
}

/// The batch that folds some stripes into new lives, and the one that does the same to their copies.
fn folding_with_copies(
    table: &Table,
    pairs: &[(&Stripe, Stripe)],
) -> Option<(Vec<Operation>, Vec<Operation>)> {
    let mut sum = sum_of(pairs.iter().map(|it| it.0)).filter(|_| pairs.len() > 1)?;
    let fold = |(stripe, copy): &(&Stripe, Stripe)| {
        let version = SumsRow::default().next_version(table.store());
        let state = SumsRow { version, ..std::mem::take(&mut sum) };
        let copied = state.copy_row(&copy.address(), &stripe.address());
        (stripe.replaced_by(&state), Operation::put_if_unchanged(copied, Some(&copy.row.etag)))
    };
    Some(pairs.iter().map(fold).unzip())
}

/// The batch that deletes stripes which add up to zero.
fn removal(stripes: &[Stripe]) -> Option<Vec<Operation>> {
    let deletes = stripes.iter().map(|it| Operation::delete_if_unchanged(&it.row));
    let cancel = !stripes.is_empty() && SumsRow::cancel(stripes.iter().map(|it| &it.state));
    cancel.then(|| deletes.collect())
}

/// The batch that moves all sums to the first stripe that has any, if several have.
fn folding(stripes: &[Stripe]) -> Option<Vec<Operation>> {
    let used: Vec<_> = stripes.iter().filter(|it| !it.state.is_zero()).collect();
    let mut sum = sum_of(used.iter().copied()).filter(|_| used.len() > 1)?;
    let fold = |it: &&Stripe| {
        it.replaced_by(&SumsRow { version: it.state.version + 1, ..std::mem::take(&mut sum) })
    };
    Some(used.iter().map(fold).collect())
}

/// `None` if no one stripe has room for it.
fn sum_of<'a>(stripes: impl Iterator<Item = &'a Stripe> + Clone) -> Option<SumsRow> {
    let sums = Sums::of_all(stripes.clone().map(|it| it.state.sums.clone()).collect()).ok()?;
    let short = stripes.clone().map(|it| it.state.short).sum();
    let (sum, at) = (SumsRow { version: 0, sums, short }, stripes.clone().next()?.address());
    let fits = limits::check_encoded_row(&sum.copy_row(&at, &at)).and(sum.sums.check_range());
    fits.ok().map(|()| sum)
}

/// Says of each conditional batch whether it applied.
async fn commit(collection: &CollectionState, batches: Vec<Vec<Operation>>) -> Result<Vec<bool>> {
    let cache = SumsCache::of(collection);
    batches.iter().flatten().for_each(|it| cache.forget(&Address::of(it.row())));
    collection.table.commit_each(batches, SkipRefused).await.into_iter().collect()
}

/// A row of sums, and what it holds.
#[derive(Clone)]
struct Stripe {
    row: StoredRow,
    state: SumsRow,
}

impl Stripe {
    /// A damaged row is a repair's business.
    fn read(row: StoredRow) -> Option<Self> {
        Some(Self { state: SumsRow::read(&row).ok()?, row })
    }

    fn address(&self) -> Address {
        Address::of(&self.row)
    }

    fn replaced_by(&self, state: &SumsRow) -> Operation {
        Operation::put_if_unchanged(state.row(&self.address()), Some(&self.row.etag))
    }
}

/// The ordinary stripes of a group or a total, of which it has at least one.
struct Group {
    name: String,
    stripes: Vec<Stripe>,
}

/// Reads ordinary stripes a page at a time, with those of each group together.
struct Groups {
    pages: BoxStream<'static, Result<Vec<StoredRow>>>,
    group_in: GroupIn,
    /// The last group, which may go on in the next page.
    open: Option<Group>,
}

impl Groups {
    fn of(table: &Table, query: RowQuery, group_in: GroupIn) -> Self {
        let pages = table.rows(query).try_chunks(PAGE_ROWS).map_err(|failed| failed.1);
        Self { pages: pages.fuse().boxed(), group_in, open: None }
    }

    async fn next(&mut self) -> Result<Option<Vec<Group>>> {
        let page = self.pages.try_next().await?.unwrap_or_default();
        let (has_more, mut groups) = (page.len() == PAGE_ROWS, Vec::new());
        for stripe in page.into_iter().filter_map(Stripe::read) {
            let Some(name) = (self.group_in)(&stripe.row.key).map(str::to_owned) else { continue };
            groups.extend(self.open.take_if(|it| it.name != name));
            self.open.get_or_insert(Group { name, stripes: Vec::new() }).stripes.push(stripe);
        }
        groups.extend(self.open.take_if(|_| !has_more));
        Ok((has_more || !groups.is_empty()).then_some(groups))
    }
}
