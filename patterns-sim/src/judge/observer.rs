//! Stands directly before the backend, behind all faults, and so sees each batch as it applies.

use std::sync::{Arc, atomic::Ordering::Relaxed};

use async_trait::async_trait;
use patterns_core::{
    Error, ErrorKind, PatternState,
    backend::{Operation, TableBackend},
};

use super::reads::{Read, check_read};
use crate::{
    Invariant,
    coverage::Event,
    oracle::rows,
    scenario::{Feature, pick},
    schema::{Schema, TABLE},
    tap::{Committed, Listener},
    violation::{Breach, Verdict, ensure},
    world::{Mode, World},
};

pub(crate) struct Observer(pub(crate) Arc<World>);

#[async_trait]
impl Listener for Observer {
    async fn commit(
        &self,
        inner: &dyn TableBackend,
        table: &str,
        batch: &[Operation],
    ) -> Committed {
        let (world, mut takeovers) = (&self.0, 0_u64);
        if world.mode == Mode::WithoutJournal && rows::is_journal(batch[0].row()) {
            return Ok(vec![None; batch.len()]);
        }
        if world.is_trail_down.load(Relaxed) && table == Feature::Audit.name() {
            return Err(Error::new(ErrorKind::Unavailable, "injected fault: the trail is down"));
        }
        let _turn = world.committing.lock().await;
        for operation in batch {
            if let Operation::Replace(row, _) = operation
                && rows::is_pending(row)
                && let Some(old) = inner.get(table, &row.partition, &row.key).await?
            {
                takeovers += u64::from(rows::owner(&old) != rows::owner(row));
            }
        }
        let etags = inner.commit(table, batch).await?;
        let etag = etags.iter().flatten().next().map_or("-", |etag| etag.as_str());
        world.trace("store", format_args!("  applied as {etag}: {}", rows::describe(batch)));
        world.count(Event::Takeover, takeovers);
        let verdict = world.oracle.lock().applied(batch);
        world.uphold(verdict.and_then(|()| self.check_bookkeeping(batch)));
        if let Some(inspector) = world.inspector.get().filter(|_| table == TABLE) {
            // Unconstrained, so that no time limit drops the request before it is judged.
            world.uphold(tokio::task::unconstrained(self.inspect(inspector, batch)).await);
        }
        Ok(etags)
    }

    fn deleting_blob(&self, name: &str) {
        if self.0.oracle.lock().blobs.values().any(|list| rows::owns_blob(list, name)) {
            let detail = format!("blob {name} is deleted, though an entity owns it");
            self.0.uphold(Err(Breach(Invariant::LiveBlob, detail)));
        }
    }
}

impl Observer {
    /// The journal leads to every outbox row, and no write keeps a pattern whose drop has ended.
    fn check_bookkeeping(&self, batch: &[Operation]) -> Verdict {
        let (oracle, now) = (&mut *self.0.oracle.lock(), self.0.clocks.store.now());
        batch.iter().for_each(|operation| oracle.journal.note(operation, now));
        for ((partition, key), (_, cleared)) in &oracle.outbox {
            let is_lost =
                cleared.is_none() && oracle.journal.announces_until(partition, key).is_none();
            let is_due = self.0.mode != Mode::WithoutJournal;
            ensure!(!(is_lost && is_due), Announced, "the journal does not lead to {key}");
        }
        if let Some(stem) = &oracle.dropped
            && rows::writes_item(batch)
        {
            let is_kept = batch.iter().any(|it| it.row().key.starts_with(stem));
            ensure!(!is_kept, Leased, "a write keeps the rows {stem} after their drop");
        }
        Ok(())
    }

    /// Reads at the very instant of a commit, when no answer has the excuse of a concurrent write.
    async fn inspect(&self, inspector: &Schema, batch: &[Operation]) -> Verdict {
        let (world, mut rng) = (&self.0, self.0.rng());
        let first = batch[0].row();
        if let Some(migration) = world.scenario.migration.filter(|_| rows::is_catalog(first)) {
            let patterns = inspector.items.patterns().await?;
            // Processes that have not yet seen a drop begin still read the pattern.
            let answers = patterns.iter().any(|it| {
                it.name == migration.feature.name()
                    && matches!(it.state, PatternState::Complete | PatternState::Draining)
            });
            let mut oracle = world.oracle.lock();
            let name = migration.feature.name();
            let is_gone =
                patterns.iter().all(|it| it.name != name || it.state == PatternState::Declared);
            oracle.dropped = is_gone.then(|| format!("~item:{name}."));
            oracle.complete = world.scenario.features.clone();
            oracle.complete.extend(answers.then_some(migration.feature));
            return oracle.check_uniqueness();
        }
        let mut reads = Read::all(&world.scenario);
        let is_touched = |feature: Feature| {
            let stem = format!("~item:{}.", feature.name());
            let mut rows = batch.iter().map(Operation::row);
            rows.any(|row| row.partition.starts_with(&stem) || row.key.starts_with(&stem))
        };
        // An entity's commit can spoil any answer, and another batch only those of its pattern.
        if rows::heads(batch).next().is_none() {
            reads.retain(|read| read.feature().is_some_and(is_touched));
        }
        // The inspector may not write, so it would wait for the outbox rows' writers.
        if world.oracle.lock().has_outbox_rows() {
            reads.retain(|read| !matches!(read, Read::Stats { shelf: None, .. }));
        }
        if reads.is_empty() {
            return Ok(());
        }
        check_read(world, inspector, pick(&mut rng, &reads), None).await.map(drop)
    }
}
