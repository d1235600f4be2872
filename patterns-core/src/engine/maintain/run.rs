//! Starting a job of any kind.

use std::{sync::Arc, time::Duration};

use futures::FutureExt;

use super::{
    backfill::backfill,
    checkpoint::JobKind,
    dropping::drop_pattern,
    job::{Job, Settings},
    migrate::migrate,
    recover::recover,
    sweep::sweep,
    verify::{repair, verify},
};
use crate::{
    engine::{catalog::CollectionState, report::Report},
    model::Result,
};

pub(crate) async fn run_job(
    collection: Arc<CollectionState>,
    kind: JobKind,
    settings: Settings<'_>,
) -> Result<Report> {
    let (operation, pattern) = match &kind {
        JobKind::Verify => ("verify", None),
        JobKind::Repair => ("repair", None),
        JobKind::Recover => ("recover", None),
        JobKind::Migrate => ("migrate", None),
        JobKind::Sweep => ("sweep", None),
        JobKind::Backfill(name) => ("backfill", Some(name.as_str())),
        JobKind::Drop(name, _) => ("drop_pattern", Some(name.as_str())),
    };
    let trace = collection.trace_pattern(operation, pattern);
    trace.run(run(collection, kind, settings)).await
}

async fn run(
    collection: Arc<CollectionState>,
    kind: JobKind,
    settings: Settings<'_>,
) -> Result<Report> {
    let mut job = Job::new(collection.clone(), &kind, settings)?;
    if job.settings.is_offline {
        collection.expect_old_readers_for(Duration::ZERO);
    }
    if !matches!(kind, JobKind::Backfill(_) | JobKind::Drop(..) | JobKind::Migrate) {
        job.resumes(&*collection.read_catalog().await?, "");
    }
    let work = match &kind {
        JobKind::Verify => verify(&mut job).boxed(),
        JobKind::Repair => repair(&mut job).boxed(),
        JobKind::Recover => recover(&mut job).boxed(),
        JobKind::Migrate => migrate(&mut job).boxed(),
        JobKind::Sweep => sweep(&mut job).boxed(),
        JobKind::Backfill(name) => backfill(&mut job, name).boxed(),
        JobKind::Drop(name, version) => drop_pattern(&mut job, name, *version).boxed(),
    };
    work.await?;
    Ok(job.into_report())
}
