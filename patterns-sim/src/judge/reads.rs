//! Making a read, and holding its result against the timeline.

use patterns_core::{Error, ErrorKind, Held, Result};

use crate::{
    coverage::Event,
    model::{Item, Key, Kind, Shape},
    oracle::{Tick, Timeline},
    scenario::{Feature, Scenario},
    schema::Schema,
    violation::{Verdict, ensure},
    world::World,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Read {
    Get(Key),
    /// Every key, in one call.
    GetMany,
    Shelf(u8),
    Email(u8),
    Tag(u8),
    Badge {
        shelf: u8,
        badge: u8,
    },
    Colour {
        shelf: u8,
        colour: u8,
    },
    /// Without a shelf, the total.
    Stats {
        shelf: Option<u8>,
        colour: u8,
    },
    Extremes,
}

#[derive(Debug)]
enum Seen {
    Items(Vec<Item>),
    Held(Vec<Held<Item>>),
    Sums(u64, Option<i64>),
    Ends(Option<i64>, Option<i64>),
}

impl Read {
    /// Every read that the scenario's patterns can answer.
    pub(crate) fn all(scenario: &Scenario) -> Vec<Self> {
        let mut reads = vec![Self::GetMany, Self::Extremes];
        reads.extend(scenario.keys(Kind::Item).chain(scenario.keys(Kind::Memo)).map(Self::Get));
        reads.extend((0..scenario.values).map(Self::Email).chain((0..Item::TAGS).map(Self::Tag)));
        reads.extend((0..Item::COLOURS).map(|colour| Self::Stats { shelf: None, colour }));
        for shelf in 0..scenario.shelves {
            reads.push(Self::Shelf(shelf));
            reads.extend((0..scenario.values).map(|badge| Self::Badge { shelf, badge }));
            for colour in 0..Item::COLOURS {
                let stats = Self::Stats { shelf: Some(shelf), colour };
                reads.extend([Self::Colour { shelf, colour }, stats]);
            }
        }
        reads.retain(|read| read.feature().is_none_or(|feature| scenario.knows(feature)));
        reads
    }

    pub(crate) fn totals(scenario: &Scenario) -> impl Iterator<Item = Self> + use<> {
        Self::all(scenario).into_iter().filter(|it| matches!(it, Self::Stats { shelf: None, .. }))
    }

    pub(crate) fn feature(self) -> Option<Feature> {
        match self {
            Self::Get(_) | Self::GetMany | Self::Shelf(_) => None,
            Self::Email(_) => Some(Feature::Email),
            Self::Tag(_) => Some(Feature::Tags),
            Self::Badge { .. } => Some(Feature::Badge),
            Self::Colour { .. } => Some(Feature::Colour),
            Self::Stats { .. } => Some(Feature::Stats),
            Self::Extremes => Some(Feature::Extremes),
        }
    }

    fn matches(self, item: &Item) -> bool {
        match self {
            Self::Get(key) => key.parts() == (item.shelf, item.id),
            Self::GetMany | Self::Extremes => true,
            Self::Shelf(shelf) => item.shelf == shelf,
            Self::Email(email) => item.email == Some(email),
            Self::Tag(tag) => item.tags().any(|it| it == tag),
            Self::Badge { shelf, badge } => (item.shelf, item.badge) == (shelf, Some(badge)),
            Self::Colour { shelf, colour } => (item.shelf, item.colour) == (shelf, colour),
            Self::Stats { shelf, colour } => {
                item.colour == colour && shelf.is_none_or(|shelf| item.shelf == shelf)
            }
        }
    }

    async fn make(self, schema: &Schema, scenario: &Scenario) -> Result<Seen> {
        let items = match self {
            Self::Get(key) if key.kind == Kind::Memo => {
                let memo = declared(&schema.memos)?.get(key.parts()).await?;
                memo.iter().map(|memo| memo.item().clone()).collect()
            }
            Self::Get(key) => {
                return Ok(Seen::Held(Vec::from_iter(schema.items.get(key.parts()).await?)));
            }
            Self::GetMany => {
                let keys: Vec<_> = scenario.keys(Kind::Item).map(Key::parts).collect();
                let held = schema.items.get_many(keys).await?;
                return Ok(Seen::Held(held.into_iter().flatten().collect()));
            }
            Self::Shelf(shelf) => schema.items.query(shelf).await?,
            Self::Email(email) => declared(&schema.email)?.find(email).await?,
            Self::Tag(tag) => declared(&schema.tags)?.find(tag).await?,
            Self::Badge { shelf, badge } => declared(&schema.badge)?.find(shelf, badge).await?,
            Self::Colour { shelf, colour } => declared(&schema.colour)?.find(shelf, colour).await?,
            Self::Stats { shelf, colour } => {
                let stats = declared(&schema.stats)?;
                let query = shelf.map_or_else(|| stats.total(), |shelf| stats.partition(shelf));
                let summary = query.group(colour).await?;
                return Ok(Seen::Sums(summary.count(), summary.sum("amount")?.to_i64()));
            }
            Self::Extremes => {
                let extremes = declared(&schema.extremes)?;
                return Ok(Seen::Ends(extremes.min().await?, extremes.max().await?));
            }
        };
        Ok(Seen::Items(items))
    }

    fn check_items(
        self,
        found: &[&Item],
        world: &World,
        timeline: &Timeline,
        from: Tick,
    ) -> Verdict {
        let kind = if let Self::Get(key) = self { key.kind } else { Kind::Item };
        for key in world.scenario.keys(kind) {
            let mut own = found.iter().copied().filter(|it| (it.shelf, it.id) == key.parts());
            let (result, again) = (own.next(), own.next());
            ensure!(again.is_none(), Lookup, "{self:?} gives {key:?} twice");
            let due =
                || timeline.stored_since(key, from).map(|it| it.filter(|it| self.matches(it)));
            ensure!(
                due().any(|due| due == result),
                Lookup,
                "{self:?} gives {result:?} for {key:?}, and not one of {:?}",
                due().collect::<Vec<_>>()
            );
        }
        Ok(())
    }

    fn sums_at(self, timeline: &Timeline, tick: Tick) -> (u64, Option<i64>) {
        let items = || timeline.items_at(tick).filter(|item| self.matches(item));
        (items().count() as u64, Some(items().map(|item| item.amount).sum()))
    }
}

/// Old code has no handle for a new pattern.
fn declared<T>(handle: &Option<T>) -> Result<&T> {
    handle.as_ref().ok_or_else(|| Error::new(ErrorKind::NotReady, "the pattern is not declared"))
}

/// A process that reads through its faults.
pub(crate) struct Reader<'a> {
    pub(crate) name: &'a str,
    /// Whether those faults explain an error.
    pub(crate) excuses: &'a (dyn Fn(&Error) -> bool + Sync),
}

/// Reads through a process's faults, or without any, and returns what can be held.
pub(crate) async fn check_read(
    world: &World,
    schema: &Schema,
    read: Read,
    process: Option<Reader<'_>>,
) -> Verdict<Vec<Held<Item>>> {
    let (from, was_delivered, is_overdue) = {
        let oracle = world.oracle.lock();
        let is_overdue = oracle.changed_at.is_some_and(|at| at.elapsed() >= world.scenario.lag());
        (oracle.timeline.now, !oracle.has_outbox_rows(), is_overdue)
    };
    let seen = read.make(schema, &world.scenario).await;
    if let Some(process) = &process {
        world.trace(process.name, format_args!("{read:?} = {seen:?}"));
    }
    let oracle = &mut *world.oracle.lock();
    let timeline = &oracle.timeline;
    match &seen {
        Ok(Seen::Items(items)) => {
            read.check_items(&Vec::from_iter(items), world, timeline, from)?
        }
        Ok(Seen::Held(held)) => {
            read.check_items(&Vec::from_iter(held.iter().map(|it| &**it)), world, timeline, from)?;
        }
        &Ok(Seen::Sums(count, amount)) => {
            let due: Vec<_> = (from..=timeline.now).map(|at| read.sums_at(timeline, at)).collect();
            let is_true = due.contains(&(count, amount));
            if let Read::Stats { shelf: None, .. } = read {
                let may_lag = !(was_delivered || is_overdue) || from < timeline.now;
                oracle.coverage.add(Event::CaughtUp, !was_delivered && !may_lag);
                ensure!(is_true || may_lag, Total, "{read:?} gives {seen:?}, and not {due:?}");
            } else {
                ensure!(is_true, Stats, "{read:?} gives {seen:?}, and not one of {due:?}");
            }
        }
        &Ok(Seen::Ends(least, most)) => {
            let amounts = || timeline.items_at(timeline.now).map(|item| item.amount);
            let due = (amounts().min(), amounts().max());
            // As with any range of an index, only each entity's own result is true of one instant.
            let is_true = (least, most) == due || from < timeline.now;
            ensure!(is_true, Lookup, "{read:?} gives {seen:?}, and not {due:?}");
        }
        Err(error) if error.kind() == ErrorKind::NotReady => {
            let migrates = read.feature().is_some_and(|it| world.scenario.migrates(it));
            let is_excused = process.is_some_and(|process| (process.excuses)(error));
            ensure!(migrates || is_excused, TrueError, "{read:?} fails with {error:?}");
            oracle.coverage.add(Event::NotReady, true);
        }
        Err(error) => {
            let is_excused = process.is_some_and(|process| (process.excuses)(error));
            ensure!(is_excused, TrueError, "{read:?} fails with {error:?}");
        }
    }
    oracle.coverage.add(Event::Read, seen.is_ok());
    oracle.coverage.add(Event::ReadOverlapped, seen.is_ok() && from < timeline.now);
    Ok(if let Ok(Seen::Held(held)) = seen { held } else { Vec::new() })
}
