//! Writes that want a unique value while a rival changes what they have read, on a store of their
//! own.
//!
//! Each round is a duel in which the slow process stops up to twice. Mostly the rival holds the
//! value only while one of the slow writes cannot apply, so a refusal that is pieced together from
//! two instants is false.

mod truth;
mod turns;

use std::{sync::Arc, time::Duration};

use fastrand::Rng;
use futures::future::try_join_all;
use patterns_core::{Collection, MemoryBackend, Options, Result, Store};
use patterns_index::Index;
use patterns_testkit::Faults;
use truth::Truth;
use turns::Turns;

use crate::{
    gate::Gate,
    model::{Item, Write},
    scenario::{Feature, pick},
    violation::Verdict,
    watcher::Watcher,
    world::World,
};

const ROUNDS: usize = 12;
/// Lets the slow process's concurrent reads arrive one after another.
const LATENCY: Duration = Duration::from_millis(10);

struct Process {
    name: &'static str,
    truth: Arc<Truth>,
    items: Collection<Item>,
    /// One for each stop.
    gates: [Arc<Gate>; 2],
}

pub(crate) async fn play(world: Arc<World>) -> Verdict {
    let mut rng = world.rng();
    let index = pick(&mut rng, &[Feature::Email, Feature::Email, Feature::Email, Feature::Badge]);
    let direct = Store::new(MemoryBackend::with_clock(world.clock.clone()));
    let items = open(&world.configure(&direct), index).await?;
    let truth = Truth::of(world, items, index);
    let slow = Process::start(&truth, &direct, "slow", LATENCY).await?;
    let rival = Process::start(&truth, &direct, "rival", Duration::ZERO).await?;
    for _ in 0..ROUNDS {
        rival.write_each(&turns::reset(index, &truth.now(), &mut rng)).await?;
        duel(&slow, &rival, &mut rng).await?;
    }
    Ok(())
}

async fn open(store: &Store, index: Feature) -> Result<Collection<Item>> {
    let (mut items, name) = (store.collection("contested"), index.name());
    if index == Feature::Email {
        items.add(Index::global_sparse(name, |it: &Item| it.email).unique());
    } else {
        items.add(Index::local_sparse(name, |it: &Item| it.badge).unique());
    }
    items.open().await
}

async fn duel(slow: &Process, rival: &Process, rng: &mut Rng) -> Verdict {
    let Truth { world, index, .. } = &*slow.truth;
    let Turns { calls, first, second } = Turns::choose(*index, &slow.truth.now(), rng);
    let is_preview = rng.u8(..8) == 0;
    let calls = try_join_all(calls.iter().map(|writes| slow.call(writes, is_preview)));
    let nth = pick(rng, &[1, 1, 1, 2, 2, 3, 4, 5]);
    let [early, late] = &slow.gates;
    let calls = async { calls.await.map(drop) };
    let calls = late.duel(world, nth + rng.u32(1..=5), calls, rival.write_each(&second));
    early.duel(world, nth, calls, rival.write_each(&first)).await
}

impl Process {
    /// It meets no faults and has the default time limits, so each call must get its answer.
    async fn start(
        truth: &Arc<Truth>,
        direct: &Store,
        name: &'static str,
        latency: Duration,
    ) -> Result<Self> {
        let (world, mut rng) = (&truth.world, truth.world.rng());
        let (store, early) = Gate::before(&Watcher::on(direct, world, name, truth.clone()));
        let (store, late) = Gate::before(&store);
        let store = Faults::seeded(rng.u64(..)).latency(latency).store(&store);
        let options = Options::default().clock(world.clock.clone()).seed(rng.u64(..));
        let items = open(&store.with_options(options), truth.index).await?;
        Ok(Self { name, truth: truth.clone(), items, gates: [early, late] })
    }

    async fn write_each(&self, writes: &[Write]) -> Verdict {
        for write in writes.chunks(1) {
            self.call(write, false).await?;
        }
        Ok(())
    }

    async fn call(&self, writes: &[Write], is_preview: bool) -> Verdict {
        let (world, call) = (&self.truth.world, self.truth.begin());
        let id = call.id;
        world.trace(self.name, format_args!("#{id} {writes:?}, as a preview: {is_preview}"));
        let mut transaction = self.items.store().transaction();
        for write in writes {
            write.add_to(&mut transaction, &self.items, id);
        }
        let result = match is_preview {
            true => transaction.preview().await.map(drop),
            false => transaction.commit().await.map(drop),
        };
        world.trace(self.name, format_args!("#{id} = {result:?}"));
        result.or_else(|error| self.truth.check_refusal(&call, writes, &error))
    }
}
