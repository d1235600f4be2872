//! Verifying and repairing: one pass for fingerprints, and a second for what these make suspect.

use std::sync::Arc;

use super::{
    job::{Job, subject_of},
    recover::{deliver, settle},
};
use crate::{
    client::concurrently,
    engine::{
        blobs::check_attachment,
        catalog::{CatalogSnapshot, CollectionState},
        derived::{Derivation, check_derived, entity_named_by, is_pending},
        format::{EntityKey, Header, PatternState},
        intents::clear_orphan,
        outbox::outbox_prefix,
        read::StoredEntity,
        report::{Checked, Finding, Problem, Report, Side},
        sums::{
            Fix, SumsRole, check_copy, check_groups, check_total, reserved_for, total_and_copy,
        },
    },
    model::{Address, Result, Row, StoredRow},
};

/// Mending a stripe unsettles its copy, and mending that its total, so a repair takes a few passes.
const PASSES: u32 = 8;

type Entities = Vec<(EntityKey, Arc<StoredEntity>)>;

/// The mechanism that one of a collection's own rows belongs to.
enum Own {
    Outbox,
    Derived,
    Sums(SumsRole),
}

impl Own {
    /// `None` if it belongs to no pattern that is kept.
    fn of(collection: &CollectionState, catalog: &CatalogSnapshot, row: &Row) -> Option<Self> {
        let address = Address::of(row);
        let name = if address.is_remote() { &row.partition } else { &row.key };
        match catalog.pattern_at(&address).filter(|pattern| pattern.is_kept()) {
            None => name.starts_with(&outbox_prefix(collection.kind)).then_some(Self::Outbox),
            Some(pattern) if name.starts_with(&pattern.rows) => Some(Self::Derived),
            Some(pattern) => SumsRole::of(pattern, row).map(Self::Sums),
        }
    }
}

pub(super) async fn repair(job: &mut Job<'_>) -> Result<()> {
    verify(job).await?;
    while job.starts_another_pass(PASSES) {
        verify(job).await?;
    }
    // The patterns of a marked collection answer again once nothing is left in doubt.
    let report = job.report();
    let is_sound = job.passes() < PASSES && report.is_consistent() && report.unconfirmed == 0;
    if is_sound && job.catalog().await?.stored.needs_repair.is_some() {
        let (collection, began) = (&job.collection, job.subject());
        let unmark = |catalog| {
            let (catalog, now) = (collection.required(catalog)?, collection.table.store().now());
            // Under a newer mark, or one that is held, rows may have come behind the scan.
            let is_all_seen = subject_of(&catalog, "", now) == began
                && catalog.needs_repair.is_none_or(|it| !it.is_held(now));
            Ok(if is_all_seen { catalog.repaired() } else { catalog })
        };
        collection.edit_catalog(unmark).await?;
    }
    Ok(())
}

pub(super) async fn verify(job: &mut Job<'_>) -> Result<()> {
    job.catalog().await?;
    let mut entities = job.entities();
    while let Some(window) = job.next(&mut entities).await? {
        survey_entities(job, window).await?;
    }
    for query in job.own_rows() {
        let mut own = job.rows(query);
        while let Some(window) = job.next(&mut own).await? {
            survey_rows(job, window).await?;
        }
    }
    if job.cells().are_clean() {
        return Ok(());
    }
    let mut entities = job.entities();
    while entities.is_due() {
        match job.next(&mut entities).await? {
            Some(window) => inspect_entities(job, window).await?,
            None => suspect_group(job, None, false).await?,
        }
    }
    for query in job.own_rows() {
        let mut own = job.rows(query);
        while own.is_due() {
            match job.next(&mut own).await? {
                Some(window) => inspect_rows(job, window).await?,
                None => suspect_group(job, None, true).await?,
            }
        }
    }
    Ok(())
}

async fn survey_entities(job: &mut Job<'_>, mut window: Entities) -> Result<()> {
    let (collection, catalog, rows) =
        (job.collection.clone(), job.catalog().await?, window.len() as u64);
    window.retain(|(_, stored)| !stored.header.deleted);
    let entities = window.len() as u64;
    job.record(Report { entities, tombstones: rows - entities, ..Report::default() });
    let mut attachments = Vec::new();
    report_skipped(job, &catalog, &window).await?;
    for (key, stored) in &window {
        stored
            .header
            .attachments()
            .for_each(|it| attachments.push(check_attachment(&collection, key, it)));
        match Derivation::contributed(&collection, &catalog, key, stored) {
            Ok(Derivation { rows, sums, .. }) => {
                for (address, content) in &rows {
                    job.cells().row(
                        Side::Expected,
                        address,
                        &content.settled(address, key).properties,
                    );
                }
                for (group, sums) in sums {
                    let group = Address { partition: key.partition.clone(), key: group };
                    job.cells().sums(Side::Expected, &group, &sums);
                }
            }
            Err(error) => {
                let problem = if error.is_of_a_blob() {
                    Problem::DanglingPointer
                } else {
                    Problem::Unreadable
                };
                job.found(Finding::new(problem, &collection.head(key), error), None)?;
            }
        }
    }
    for finding in concurrently(attachments).await {
        finding?.into_iter().try_for_each(|finding| job.found(finding, None))?;
    }
    Ok(())
}

/// Reports, and in a repair rewrites, the entities that a complete pattern knows nothing of. One is
/// left by a writer that was suspended just as it sent a commit, for the whole of a backfill.
async fn report_skipped(
    job: &mut Job<'_>,
    catalog: &CatalogSnapshot,
    window: &Entities,
) -> Result<()> {
    let complete = catalog
        .active
        .iter()
        .filter(|it| it.state == PatternState::Complete && it.descriptor().derives);
    let Some(newest) = complete.max_by_key(|pattern| pattern.since) else { return Ok(()) };
    let collection = job.collection.clone();
    let is_older = |header: &Header| !header.deleted && header.generation < newest.since;
    for (key, _) in window.iter().filter(|(_, stored)| is_older(&stored.header)) {
        // The window may have been read before the backfill reached the entity.
        if collection
            .read_header(&collection.table, key)
            .await?
            .is_some_and(|(_, now)| is_older(&now))
        {
            let attempt = if job.mends() {
                job.mend(vec![(key.clone(), Vec::new())]).await.pop()
            } else {
                None
            };
            let detail = format!(
                "{} is missing from pattern {:?}",
                collection.describe(key),
                newest.descriptor().name
            );
            job.found(Finding::new(Problem::MissingRow, &collection.head(key), detail), attempt)?;
        }
    }
    Ok(())
}

async fn survey_rows(job: &mut Job<'_>, window: Vec<StoredRow>) -> Result<()> {
    let catalog = job.catalog().await?;
    let (mut outbox, mut pending) = (Vec::new(), Vec::new());
    for row in window {
        match Own::of(&job.collection, &catalog, &row) {
            Some(Own::Outbox) => outbox.push(row),
            Some(Own::Derived) if is_pending(&row) && entity_named_by(&row).is_some() => {
                pending.push(row)
            }
            Some(Own::Derived) => {
                job.cells().row(Side::Stored, &Address::of(&row), &row.properties)
            }
            Some(Own::Sums(role)) => role.survey(&row, job.cells()),
            None if job.mends()
                && catalog.keeps(&Address::of(&row))
                && reserved_for(&row.key).is_some() =>
            {
                clear_orphan(&job.collection.table, row).await?;
            }
            None => {}
        }
    }
    settle(job, pending).await?;
    deliver(job, outbox).await.map(drop)
}

async fn inspect_entities(job: &mut Job<'_>, window: Entities) -> Result<()> {
    let catalog = job.catalog().await?;
    let mut suspects = Vec::new();
    for (key, stored) in window {
        let Derivation { rows, sums, .. } =
            Derivation::contributed(&job.collection, &catalog, &key, &stored).unwrap_or_default();
        for group in sums.into_iter().map(|(key, _)| key) {
            suspect_group(
                job,
                Some(Address { partition: key.partition.clone(), key: group }),
                false,
            )
            .await?;
        }
        let rows =
            rows.into_iter().map(|(key, _)| key).filter(|address| job.cells().is_suspect(address));
        suspects.extend(rows.map(|address| (key.clone(), address)));
    }
    mend_derived(job, suspects, &[Problem::MissingRow, Problem::StaleRow]).await
}

async fn inspect_rows(job: &mut Job<'_>, window: Vec<StoredRow>) -> Result<()> {
    let (collection, catalog) = (job.collection.clone(), job.catalog().await?);
    let (mut suspects, mut checked_total, mut stored_total) = (Vec::new(), None, None);
    for row in window {
        let address = Address::of(&row);
        let is_suspect = job.cells().is_suspect(&address);
        let damaged = |row, problem, why| {
            Checked::fault(Finding::new(problem, &address, why), Fix::Delete(row))
        };
        match Own::of(&collection, &catalog, &row) {
            Some(Own::Derived) if is_suspect => match entity_named_by(&row) {
                Some(key) => suspects.push((key, address)),
                None => fix(job, damaged(row, Problem::DanglingRow, "it names no entity")).await?,
            },
            Some(Own::Sums(SumsRole::Stripe(group, has_total))) => {
                suspect_group(job, Some(group), true).await?;
                let copy = total_and_copy(&address).filter(|_| has_total);
                if copy.is_some_and(|(_, copy)| job.cells().is_suspect(&copy)) {
                    fix(job, check_copy(&collection, &address, true).await?).await?;
                }
            }
            Some(Own::Sums(SumsRole::Copy(None))) => {
                fix(job, damaged(row, Problem::WrongTotal, "it names no tally")).await?;
            }
            Some(Own::Sums(SumsRole::Copy(Some(source)))) => {
                if is_suspect {
                    fix(job, check_copy(&collection, &source, false).await?).await?;
                }
                // A total's copies lie together.
                let total = total_and_copy(&source).map(|(total, _)| total);
                let is_next = std::mem::replace(&mut checked_total, total.clone()) != total;
                if let Some(total) = total.filter(|it| is_next && job.cells().is_suspect(it)) {
                    fix(job, check_total(&collection, &total, false).await?).await?;
                }
            }
            // A total's stripes lie together.
            Some(Own::Sums(SumsRole::Total(total)))
                if job.cells().is_suspect(&total) && stored_total.as_ref() != Some(&total) =>
            {
                fix(job, check_total(&collection, &total, true).await?).await?;
                stored_total = Some(total);
            }
            _ => {}
        }
    }
    mend_derived(job, suspects, &[Problem::DanglingRow]).await
}

/// Notes a group if its fingerprint is off, and checks the noted ones when they are due, as they
/// are with `None` at the end of a scan. The scan of entities checks the groups without stripes.
async fn suspect_group(job: &mut Job<'_>, group: Option<Address>, has_stripes: bool) -> Result<()> {
    let due = match group {
        Some(group) if job.cells().is_suspect(&group) => job.suspect_group(group),
        Some(_) => None,
        None => Some(job.take_suspect_groups()),
    };
    let Some(due) = due else { return Ok(()) };
    let checked = check_groups(&job.collection, due, has_stripes).await?;
    fix(job, checked).await
}

/// Reports faults, and in a repair applies their fixes.
async fn fix(job: &mut Job<'_>, checked: Checked<Fix>) -> Result<()> {
    job.record(Report { unconfirmed: checked.unconfirmed as u64, ..Report::default() });
    for (finding, fix) in checked.faults {
        let attempt = if job.mends() { Some(fix.apply(&job.collection).await) } else { None };
        job.found(finding, attempt)?;
    }
    Ok(())
}

/// Reports these kinds of problem between entities and rows, and in a repair mends the entities.
async fn mend_derived(
    job: &mut Job<'_>,
    suspects: Vec<(EntityKey, Address)>,
    sought: &[Problem],
) -> Result<()> {
    let Checked { faults, unconfirmed } = check_derived(&job.collection, suspects, sought).await?;
    job.record(Report { unconfirmed: unconfirmed as u64, ..Report::default() });
    let (findings, mends): (Vec<_>, Vec<_>) =
        faults.into_iter().map(|(it, (key, row))| (it, (key, vec![row]))).unzip();
    let mut attempts = if job.mends() { job.mend(mends).await } else { Vec::new() }.into_iter();
    findings.into_iter().try_for_each(|finding| job.found(finding, attempts.next()))
}
