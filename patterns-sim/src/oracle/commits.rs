//! Following an applied batch in the model.

use std::collections::BTreeSet;

use patterns_core::backend::Operation;
use tokio::time::Instant;

use super::{
    Oracle,
    refusals::clashes,
    rows::{self, Head},
};
use crate::{
    coverage::Event,
    model::{CallId, Item, Key, Shape},
    scenario::Feature,
    violation::{Verdict, ensure},
};

impl Oracle {
    pub(crate) fn applied(&mut self, batch: &[Operation]) -> Verdict {
        batch.iter().try_for_each(|operation| self.note(operation))?;
        let (before, mut changes) = (self.timeline.now, Vec::new());
        for (key, head, row) in rows::heads(batch) {
            match head {
                Head::Written(commit) => {
                    self.timeline.now = before + 1;
                    changes.extend(self.replay(key, commit, rows::stamp(batch, key))?);
                    self.blobs.insert(key, rows::blob_list(row));
                    self.coverage.add(Event::Wide, row.get("tp_parts").is_some());
                }
                Head::Deleted => {
                    let live = self.timeline.current(key);
                    ensure!(live.is_none(), Serial, "the row of {live:?} is deleted by no write");
                    self.swept.insert(key);
                    self.coverage.add(Event::SweptUnderCall, self.ledger.is_writing(key));
                }
                Head::Touched => {}
            }
        }
        if changes.is_empty() {
            return Ok(());
        }
        self.changed_at = Some(Instant::now());
        let calls: BTreeSet<CallId> = changes.iter().map(|&(call, _)| call).collect();
        self.coverage.add(Event::Combined, calls.len() > 1);
        let is_handed_over = |old: &Item| {
            let takes =
                |new: &Item| new.shelf == old.shelf && new.id != old.id && new.badge == old.badge;
            old.badge.is_some() && self.timeline.items_at(before + 1).any(takes)
        };
        let is_swap = self.timeline.items_at(before).any(is_handed_over);
        self.coverage.add(Event::Swap, is_swap && self.complete.contains(&Feature::Badge));
        changes.into_iter().try_for_each(|(call, key)| self.check_atomic(call, key))?;
        self.check_uniqueness()
    }

    /// Keeps track of the outbox and the audit log.
    fn note(&mut self, operation: &Operation) -> Verdict {
        let row = operation.row();
        if rows::is_outbox(row) {
            let address = (row.partition.clone(), row.key.clone());
            let life = self.outbox.entry(address).or_insert((Instant::now(), None));
            life.1 = matches!(operation, Operation::Delete(..)).then(Instant::now);
        } else if let Some((call, key)) = rows::audited(row) {
            let has_applied = self.timeline.steps(key).iter().any(|step| step.call == call);
            ensure!(has_applied, Audit, "#{call} has an entry for {key:?}, but did not commit");
            self.audited.insert((call, key));
        }
        Ok(())
    }

    /// Applies to the model the writes that a commit claims to hold for one entity.
    fn replay(
        &mut self,
        key: Key,
        commit: u64,
        stored: Option<CallId>,
    ) -> Verdict<Vec<(CallId, Key)>> {
        let claims = self.claims.remove(&(commit, key));
        ensure!(
            claims.is_some(),
            ExactlyOnce,
            "commit {commit:x} of {key:?} applies a second time"
        );
        let mut claims = claims.unwrap_or_default();
        // The last change may have been planned and then left out of the batch.
        claims.pop_if(|last| last.after.as_ref().map(|item| item.stamp) != stored);
        let last = claims.last().map(|claim| claim.after.as_ref().map(|item| item.stamp));
        ensure!(last == Some(stored), Serial, "{key:?} is stored as #{stored:?}, not as planned");
        self.coverage.add(Event::Folded, claims.len() > 1);
        let mut changes = Vec::new();
        for claim in claims {
            let (call, write) = (claim.call, self.mark_applied(claim.call, key)?);
            let before = self.timeline.current(key);
            let (due, after) = (write.apply(call, before), claim.after);
            ensure!(
                due.as_ref() == Ok(&after),
                Serial,
                "#{call} {write:?} made {after:?} of {before:?}, and not {due:?}"
            );
            self.timeline.push(key, call, after);
            changes.push((call, key));
        }
        Ok(changes)
    }

    pub(crate) fn check_uniqueness(&self) -> Verdict {
        let items = || self.timeline.items_at(self.timeline.now);
        for (position, one) in items().enumerate() {
            for other in items().skip(position + 1) {
                let keys = (one.model_key(), other.model_key());
                let clash = self.complete.iter().find(|&&it| clashes(it, one, other));
                ensure!(clash.is_none(), Unique, "{keys:?} share their {clash:?}");
            }
        }
        Ok(())
    }
}
