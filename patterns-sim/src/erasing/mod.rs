//! Writers, a mover and erasers, on a store of their own.
//!
//! All values of one write are made of a word of its own, so a search of every stored byte shows
//! whether they are gone. Everybody crashes, and sweeps run beside the erasures. Nobody calls
//! `recover` or `repair`.

mod attempts;
mod moves;
mod process;
mod truth;

use std::{sync::Arc, time::Duration};

use attempts::{TRIES, doom, erase_until_done};
use futures::future::{try_join, try_join_all, try_join5};
use patterns_testkit::StoredBytes;
use process::{Process, Stage};
use tokio::time::sleep;
use truth::{Key, Leftovers, Subject, Truth};

use crate::{
    scenario::{GRACE, pick},
    violation::{Verdict, ensure},
    world::World,
};

/// The keys that all writers contest. Only partition 0 is erased as a whole.
const CONTESTED: [Key; 3] = [(0, 0), (0, 1), (1, 0)];
/// The keys of the races in which one side is instant.
const OVERTAKEN: [Key; 2] = [(5, 0), (5, 1)];
/// It comes when an erasure of its partition may have been left to the sweep.
const NEWCOMER: Key = (0, 2);
const ACTIONS: usize = 5;

pub(crate) async fn play(world: Arc<World>) -> Verdict {
    let stage = &Stage::new(world);
    drop(Process::start(stage, "operator", false).await?);
    let writers = try_join_all((0..2).map(|_| write(stage)));
    let erasers = try_join_all((0..2).map(|_| erase(stage)));
    try_join5(writers, erasers, moves::wander(stage), overtake(stage), sweep(stage)).await?;

    let inspector = Process::start(stage, "inspector", false).await?;
    sleep(stage.world.scenario.window() * 4).await;
    erase_at_rest(stage, &inspector).await?;
    stage.truth.lock().is_at_rest = true;
    if stage.world.rng().bool() {
        inspector.write(NEWCOMER).await?;
    }
    // The first sweep finishes what was abandoned, which then needs a grace of its own.
    for is_last in [false, true] {
        sleep(GRACE + Duration::from_secs(600)).await;
        inspector.check_totals().await?;
        drop(inspector.people.sweep().grace(GRACE).await?);
        let stored = StoredBytes::read(&stage.memory).await?;
        stage.truth.lock().check_swept(&stored, is_last)?;
    }
    let findings = inspector.people.verify().await?.findings;
    ensure!(findings.is_empty(), NoFalseAlarm, "erasures have left {findings:?}");
    inspector.check_totals().await
}

async fn write(stage: &Stage) -> Verdict {
    let mut rng = stage.world.rng();
    let mut process = Process::start(stage, "writer", true).await?;
    for _ in 0..ACTIONS {
        process = process.or_restarted().await?;
        stage.world.pause(&mut rng).await;
        let key = pick(&mut rng, &CONTESTED);
        doom(&process, &mut rng, 6);
        match rng.u8(..5) {
            0 => drop(process.excused(process.people.remove(key).await)?),
            _ => process.write(key).await?,
        }
    }
    Ok(())
}

async fn erase(stage: &Stage) -> Verdict {
    let mut rng = stage.world.rng();
    for _ in 0..2 {
        sleep((stage.world.scenario.latency * 60).mul_f64(rng.f64())).await;
        stage.world.pause(&mut rng).await;
        let subject = match rng.u8(..3) {
            0 => Subject::Partition(0),
            _ => Subject::Entity(pick(&mut rng, &CONTESTED)),
        };
        erase_until_done(stage, subject, TRIES, &mut rng).await?;
    }
    Ok(())
}

/// A whole erasure comes between a write's commit and its delivery, and a whole write between an
/// erasure's commit and its next steps.
async fn overtake(stage: &Stage) -> Verdict {
    let ([first, second], mut rng) = (OVERTAKEN, stage.world.rng());
    let slow = Process::start(stage, "writer", true).await?;
    let erase = async {
        until(stage, |truth| truth.live.contains(&first)).await;
        erase_until_done(stage, Subject::Entity(first), 0, &mut rng).await
    };
    try_join(slow.write(first), erase).await?;

    let quick = Process::start(stage, "writer", false).await?;
    quick.write(second).await?;
    let write = async {
        until(stage, |truth| !truth.live.contains(&second)).await;
        quick.write(second).await
    };
    try_join(erase_until_done(stage, Subject::Entity(second), 1, &mut rng), write).await.map(drop)
}

/// It gives up after some time, since faults may keep that from ever happening.
async fn until(stage: &Stage, holds: impl Fn(&Truth) -> bool) {
    for _ in 0..200 {
        if holds(&stage.truth.lock()) {
            return;
        }
        sleep(stage.world.scenario.latency / 3).await;
    }
}

/// Erases an entity while nothing else runs, so that no writer can excuse what stays.
async fn erase_at_rest(stage: &Stage, eraser: &Process<'_>) -> Verdict {
    let subject = Subject::Entity(pick(&mut stage.world.rng(), &CONTESTED));
    let before = StoredBytes::read(&stage.memory).await?;
    stage.truth.lock().check_records(&before)?;
    let erasure = stage.truth.lock().begin(subject, true);
    ensure!(eraser.erase(subject).await?, Progress, "{subject:?} cannot be erased at rest");
    let (stored, mut marks) = stage.stored().await?;
    // Only a sweep finds the marks of a writer that could not announce them.
    marks.retain(|_| before.places_with("tp_marks=Boolean(true)").is_empty());
    stage.truth.lock().end(erasure, &stored, &Leftovers { blobs: false, marks }).map(drop)
}

async fn sweep(stage: &Stage) -> Verdict {
    let mut rng = stage.world.rng();
    for _ in 0..2 {
        sleep((stage.world.scenario.latency * 120).mul_f64(rng.f64())).await;
        let sweeper = Process::start(stage, "sweeper", true).await?;
        sweeper.excused(sweeper.people.sweep().grace(GRACE).await)?;
    }
    Ok(())
}
