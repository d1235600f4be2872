//! Counting the states that make a run worth something.

use std::{collections::BTreeMap, fmt};

macro_rules! events {
    ($($event:ident: $description:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub(crate) enum Event { $($event,)* }

        const EVENTS: &[(Event, &str)] = &[$((Event::$event, $description),)*];
    };
}

events! {
    Request: "requests",
    Acknowledged: "writes acknowledged",
    Conflict: "writes refused as out of date",
    UniqueViolation: "writes refused for a unique value",
    RefusedInRace: "writes refused for a unique value while a rival wrote",
    GaveUp: "writes that failed for faults or deadlines",
    UnknownApplied: "writes that applied, and were cancelled or had an unknown outcome",
    Unknown: "writes with an unknown outcome",
    Forgotten: "writes whose commit was too far back to be recognised",
    Cancelled: "writes that were cancelled",
    AppliedAfterCall: "writes that applied after their call had ended",
    DeliveryPending: "writes acknowledged with delivery pending",
    Transaction: "transactions over several entities",
    Swap: "commits that handed a unique value over",
    Combined: "batches that combined several calls",
    Folded: "commits that folded several writes of one entity",
    Wide: "commits of wide entities",
    SeriesAdd: "additions to a series",
    Append: "events appended to a log",
    Purge: "purges that deleted events beside appends",
    Doubt: "commits without an answer",
    Resend: "resends",
    SelfFence: "fences against a process's own unanswered commit",
    FenceInDoubt: "fences and mends that met another process's unanswered commit",
    Takeover: "unique rows taken over",
    Crash: "crashed processes replaced",
    Read: "reads checked",
    ReadOverlapped: "reads during which an entity changed",
    History: "histories read beside writers",
    Download: "attachments downloaded",
    JobOverlapped: "verifications and repairs during which an entity changed",
    CaughtUp: "totals that had to show writes whose outbox rows were left",
    Suspension: "suspensions",
    Overdue: "overdue outbox rows found",
    Recovered: "outbox rows delivered by a job",
    SweptTombstone: "tombstones swept beside writers",
    SweptUnderCall: "tombstones swept during a write of their entity",
    SweptBlob: "blobs swept beside writers",
    SweptStripe: "empty stripes swept",
    StripeBack: "swept stripes made anew",
    LateStripe: "deliveries that began after their stripe was swept",
    Backfill: "backfills",
    Duplicate: "backfills held up by duplicates",
    Drop: "drops",
    Resumed: "migrations resumed from a checkpoint",
    NotReady: "reads refused by an incomplete pattern",
    Page: "filtered pages checked",
    UnknownField: "edits by a version that lacks some of the entity's fields",
    OldShape: "filtered pages while entities of an older shape were stored",
    OldVersion: "calls refused for a newer version's upgrades",
    Upgrade: "migrations to a new shape",
    CommittedAcross: "transactions committed across partitions",
    Aborted: "transactions aborted by a rival, or after a lost reply",
    Overtaken: "calls stopped while a rival ran",
    Move: "entities moved to another key",
    BankRead: "reads during which a transaction committed",
    SweptRecord: "records of transactions swept",
    FeedChange: "changes that a feed handed out",
    FeedRetry: "entities retried after a change was set aside",
    FeedSuperseded: "calls refused to a superseded consumer",
    FeedSwept: "tombstones swept under a feed",
    Erasure: "erasures after which the store was searched for values",
    ErasureCutShort: "erasures that crashed or failed",
    ErasureLeftToSweep: "erasures that only a sweep could finish",
    Passage: "entities erased through an erased partition",
    Expired: "entities removed after their end",
    LateRenewal: "renewals that applied after their entity's end",
    OldWriter: "writes by old code refused",
}

/// How often runs reached each of the states in which faults hide. It prints as a table.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Coverage(BTreeMap<Event, u64>);

impl Coverage {
    /// Every state's description and count, also where that is zero.
    pub fn counts(&self) -> impl Iterator<Item = (&'static str, u64)> {
        EVENTS.iter().map(|&(event, description)| (description, self.count(event)))
    }

    pub(crate) fn count(&self, event: Event) -> u64 {
        self.0.get(&event).copied().unwrap_or_default()
    }

    pub(crate) fn add(&mut self, event: Event, times: impl Into<u64>) {
        *self.0.entry(event).or_default() += times.into();
    }

    pub(crate) fn include(&mut self, other: &Self) {
        other.0.iter().for_each(|(&event, &times)| self.add(event, times));
    }
}

impl fmt::Display for Coverage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.counts().try_for_each(|(description, count)| writeln!(f, "{count:>11}  {description}"))
    }
}
