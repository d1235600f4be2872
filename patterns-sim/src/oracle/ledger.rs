//! Every write that was asked for, what became of it, and what its caller was told.

use std::collections::BTreeSet;

use patterns_core::{Error, ErrorKind, Receipt};

use super::{
    Oracle, Tick,
    records::{Told, Unit},
    refusals::is_refused,
};
use crate::{
    Invariant,
    coverage::Event,
    model::{CallId, Intent, Item, Key, Write},
    scenario::{Feature, Scenario},
    violation::{Breach, Verdict, ensure},
};

#[derive(Debug)]
pub(crate) struct Answer {
    pub(crate) receipt: Receipt,
    /// The entity as written, if the call returns it.
    pub(crate) item: Option<Item>,
}

/// How a unit's call ended; `None` if it was cancelled.
pub(crate) type Ending = Option<Result<Answer, Error>>;

impl Oracle {
    /// Records that a call is about to ask for these units.
    pub(crate) fn begin<'a>(&mut self, units: impl Iterator<Item = &'a [Write]>) -> CallId {
        let (ledger, began) = (&mut self.ledger, self.timeline.now);
        ledger.calls += 1;
        for writes in units {
            let place = |write: &Write| ((ledger.calls, write.key), ledger.units.len());
            ledger.places.extend(writes.iter().map(place));
            let (writes, told) = (writes.to_vec(), Told::NothingYet);
            ledger.units.push(Unit { writes, began, applied: BTreeSet::new(), told });
        }
        ledger.calls
    }

    pub(super) fn mark_applied(&mut self, call: CallId, key: Key) -> Verdict<Write> {
        let place = self.ledger.place(call, key)?;
        let unit = &mut self.ledger.units[place];
        ensure!(unit.applied.insert(key), ExactlyOnce, "#{call} changes {key:?} a second time");
        ensure!(
            unit.told != Told::Failed,
            FailedNeverApplies,
            "#{call} failed, yet changes {key:?}"
        );
        ensure!(unit.told != Told::Done, ExactlyOnce, "#{call} changes {key:?} after its answer");
        self.coverage.add(Event::AppliedAfterCall, unit.told == Told::Unknown);
        self.coverage.add(Event::UnknownApplied, unit.told == Told::Unknown);
        let write = unit.writes.iter().find(|write| write.key == key).cloned();
        write.ok_or_else(|| Breach(Invariant::Serial, format!("#{call} has no such write")))
    }

    /// After a commit with one write of a unit, each other has applied or had nothing to do.
    pub(super) fn check_atomic(&self, call: CallId, key: Key) -> Verdict {
        let unit = &self.ledger.units[self.ledger.place(call, key)?];
        let left = self.undone(call, unit, self.timeline.now - 1);
        ensure!(left.is_none(), Atomic, "#{call} changes {key:?} without {left:?}");
        Ok(())
    }

    /// A write that has not applied, and at no instant since `from` would have changed nothing.
    fn undone<'a>(&self, call: CallId, unit: &'a Unit, from: Tick) -> Option<&'a Write> {
        unit.writes.iter().filter(|write| !unit.applied.contains(&write.key)).find(|write| {
            let mut states = self.timeline.states_since(write.key, from);
            !states.any(|state| write.apply(call, state).is_ok_and(|after| after.as_ref() == state))
        })
    }

    /// Judges what the caller of the unit that writes `key` was told.
    pub(crate) fn end(
        &mut self,
        (call, key): (CallId, Key),
        ending: &Ending,
        scenario: &Scenario,
        is_excused: impl Fn(&Error) -> bool,
    ) -> Verdict {
        let place = self.ledger.place(call, key)?;
        let unit = &self.ledger.units[place];
        let (told, event) = match ending {
            None => (Told::Unknown, Event::Cancelled),
            Some(Ok(answer)) => {
                self.check_answer(call, unit, answer, scenario)?;
                self.coverage.add(Event::DeliveryPending, answer.receipt.delivery_pending);
                self.coverage.add(Event::Transaction, unit.applied.len() > 1);
                (Told::Done, Event::Acknowledged)
            }
            Some(Err(error)) => {
                let (kind, applied) = (error.kind(), &unit.applied);
                let is_unknown = kind == ErrorKind::OutcomeUnknown;
                ensure!(
                    is_unknown || applied.is_empty(),
                    FailedNeverApplies,
                    "#{call} changed {applied:?}, yet failed with {error:?}"
                );
                let is_true = is_excused(error) || self.bears_out(call, unit, kind, scenario);
                ensure!(is_true, TrueError, "#{call} had no cause to fail with {error:?}");
                self.coverage.add(Event::Forgotten, error.to_string().contains("too many writes"));
                match kind {
                    ErrorKind::OutcomeUnknown => (Told::Unknown, Event::Unknown),
                    ErrorKind::UniqueViolation => (Told::Failed, Event::UniqueViolation),
                    ErrorKind::Incompatible => (Told::Failed, Event::OldWriter),
                    _ if is_excused(error) => (Told::Failed, Event::GaveUp),
                    _ => (Told::Failed, Event::Conflict),
                }
            }
        };
        self.coverage.add(event, true);
        self.coverage.add(Event::UnknownApplied, told == Told::Unknown && !unit.applied.is_empty());
        self.ledger.units[place].told = told;
        Ok(())
    }

    fn check_answer(
        &self,
        call: CallId,
        unit: &Unit,
        answer: &Answer,
        scenario: &Scenario,
    ) -> Verdict {
        let (left, Answer { receipt, item }) = (self.undone(call, unit, unit.began), answer);
        ensure!(left.is_none(), ExactlyOnce, "#{call} is acknowledged, but {left:?} did not apply");
        let applied = &unit.applied;
        ensure!(
            receipt.changed != applied.is_empty(),
            ExactlyOnce,
            "#{call} changed {applied:?}, but has {receipt:?}"
        );
        for &key in applied {
            let step = self.timeline.steps(key).iter().find(|step| step.call == call);
            let written = step.and_then(|step| step.item.as_ref());
            ensure!(
                item.is_none() || item.as_ref() == written,
                Serial,
                "#{call} returns {item:?}, not {written:?}"
            );
            let is_due = scenario.has(Feature::Audit) && !receipt.delivery_pending;
            let has_entry = self.audited.contains(&(call, key));
            ensure!(
                has_entry || !is_due,
                Audit,
                "#{call} reports delivery, but {key:?} has no entry"
            );
        }
        Ok(())
    }

    /// Whether the unit had to be refused like this at some instant during its call.
    fn bears_out(&self, call: CallId, unit: &Unit, kind: ErrorKind, scenario: &Scenario) -> bool {
        let states = |key| self.timeline.states_since(key, unit.began);
        let results = |write: &Write| -> Vec<_> {
            states(write.key).map(|state| write.apply(call, state)).collect()
        };
        // Once the tombstone is swept, a version alone cannot tell a deleted entity from one that never was.
        if let (ErrorKind::NotFound, [Write { key, intent: Intent::Replace(_), .. }]) =
            (kind, &unit.writes[..])
        {
            return self.swept.contains(key) && states(*key).any(|state| state.is_none());
        }
        if kind != ErrorKind::UniqueViolation {
            return unit.writes.iter().any(|write| results(write).contains(&Err(kind)));
        }
        let mut unique = vec![Feature::Email, Feature::Badge];
        unique.retain(|&it| scenario.knows(it));
        let mut instants = self.timeline.instants_since(unit.began);
        instants.any(|state| is_refused(kind, (call, &unit.writes), &state, &unique))
    }
}
