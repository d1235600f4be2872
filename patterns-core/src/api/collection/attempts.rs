//! Running a transaction that reads: what each attempt has read and written, and when to try again.
#![expect(clippy::mutable_key_type, reason = "a name is ordered by what never changes")]

use std::collections::{BTreeMap, BTreeSet};

use chrono::{DateTime, Utc};
use futures::future::join_all;
use parking_lot::{Mutex, MutexGuard};

use super::{
    transaction::{check_store, checked_together, commit_writes},
    versions::Versions,
};
use crate::{
    client::{Attempt, Store},
    engine::{
        blobs::{Copies, attach},
        format::{OwnedBlob, Version},
        hooks::AnyEntity,
        read::StoredEntity,
        write::{Action, EntityName, EntityTurn, Expect, Snapshot, Write, Written},
    },
    model::{Error, ErrorKind, Properties, Result},
};

/// An entity as an attempt sees it.
#[derive(Clone)]
pub(super) struct Current {
    pub(super) value: AnyEntity,
    pub(super) properties: Properties,
    pub(super) attachments: Vec<OwnedBlob>,
    /// How many writes the attempt had by then.
    as_of: usize,
}

/// An entity's row as an attempt has read it.
#[derive(Clone)]
struct Read {
    stored: Snapshot,
    /// The entity had ended by then, so the attempt takes it for absent.
    has_ended: bool,
}

impl Read {
    /// `now` is no later than the read, unless that is only assumed.
    async fn new(name: &EntityName, stored: Snapshot, now: DateTime<Utc>) -> Result<Self> {
        let has_ended = match &stored {
            Some(stored) => name.collection.has_ended(stored, now).await?,
            None => false,
        };
        Ok(Self { stored, has_ended })
    }

    fn is_same(&self, other: &Self) -> bool {
        self.has_ended == other.has_ended
            && StoredEntity::is_same(self.stored.as_deref(), other.stored.as_deref())
    }

    fn version(&self) -> Option<Version> {
        let live = self.stored.as_ref().filter(|it| !it.header.deleted && !self.has_ended);
        live.map(|stored| Version::of(&stored.header))
    }

    fn expectation(&self) -> Expect {
        match self.stored.clone() {
            Some(stored) if self.has_ended => Expect::Ended(stored),
            stored => Expect::Unchanged(stored),
        }
    }
}

pub(super) type Changing<'a> = tokio::sync::MutexGuard<'a, ()>;

pub(super) struct Attempts {
    store: Store,
    pub(super) copies: Copies,
    state: Mutex<State>,
    /// Reads wait for their turns one by one, so that the order of turns holds.
    taking_turn: tokio::sync::Mutex<()>,
    /// Updates and moves that run side by side apply one by one, so that none undoes another.
    changing: tokio::sync::Mutex<()>,
    /// Those of the attempt that ended last, if the caller wants them.
    versions: Option<Mutex<Versions>>,
}

#[derive(Default)]
struct State {
    /// The attempt that is running, from 1.
    number: u32,
    turns: BTreeMap<EntityName, EntityTurn>,
    /// What is known from before this attempt. It saves reads, and is checked like any other.
    known: BTreeMap<EntityName, Snapshot>,
    /// What this attempt has read, and whether any of it came from `known`.
    reads: BTreeMap<EntityName, Read>,
    has_assumed: bool,
    writes: Vec<Write>,
}

/// Ends the attempt and gives its turns back, also if it is dropped while a handle lives on.
struct Running<'a>(&'a Mutex<State>);

impl Drop for Running<'_> {
    fn drop(&mut self) {
        // No handle has the number 0.
        *self.0.lock() = State::default();
    }
}

impl Attempts {
    pub(super) fn new(store: &Store, wants_versions: bool) -> Self {
        let (copies, state, taking_turn, changing) = Default::default();
        let versions = wants_versions.then(Mutex::default);
        Self { store: store.clone(), copies, state, taking_turn, changing, versions }
    }

    pub(super) fn take_versions(&self) -> Versions {
        self.versions.as_ref().map(|it| std::mem::take(&mut *it.lock())).unwrap_or_default()
    }

    fn note_version(&self, name: &EntityName, version: Option<Version>) {
        self.versions.iter().for_each(|versions| versions.lock().set(name, version));
    }

    fn state(&self, number: u32) -> Result<MutexGuard<'_, State>> {
        let ended = || Error::invalid("a transaction was used after its closure had returned");
        Some(self.state.lock()).filter(|state| state.number == number).ok_or_else(ended)
    }

    pub(super) fn write(&self, number: u32, write: Write) -> Result<()> {
        check_store(&self.store, &write.collection, &write.key)?;
        self.state(number).map(|mut state| state.writes.push(write))
    }

    /// [`current`](Self::current), which no other update or move changes until the guard is dropped.
    pub(super) async fn begin_change(
        &self,
        number: u32,
        name: &EntityName,
    ) -> Result<Option<(Current, Changing<'_>)>> {
        self.read(number, name).await?;
        let changing = self.changing.lock().await;
        Ok(self.current(number, name).await?.map(|current| (current, changing)))
    }

    /// Adds the writes that were made from `before`, of which the first is to that entity.
    pub(super) fn end_change(
        &self,
        number: u32,
        before: &Current,
        writes: Vec<Write>,
    ) -> Result<()> {
        let (mut state, name) = (self.state(number)?, EntityName::of(&writes[0]));
        if state.writes[before.as_of..].iter().any(|write| EntityName::of(write) == name) {
            return Err(Error::invalid(format!(
                "a transaction wrote {} while it was still updating or moving it; await that first",
                name.collection.describe(&name.key)
            )));
        }
        state.writes.extend(writes);
        Ok(())
    }

    /// The version at which the entity was read.
    pub(super) async fn version(&self, number: u32, name: &EntityName) -> Result<Option<Version>> {
        Ok(self.read(number, name).await?.version())
    }

    /// The entity as it was read, after this attempt's writes.
    pub(super) async fn current(&self, number: u32, name: &EntityName) -> Result<Option<Current>> {
        let EntityName { collection, key } = name;
        let Read { stored, has_ended } = self.read(number, name).await?;
        let state = self.state(number)?;
        let as_of = state.writes.len();
        let read = stored.filter(|stored| !stored.header.deleted && !has_ended);
        let read = read.map(|stored| {
            let attachments = stored.header.attachments().cloned().collect();
            Result::Ok(Current {
                value: collection.decode(key, &stored)?,
                properties: stored.properties()?.clone(),
                attachments,
                as_of,
            })
        });
        let (mut current, model) = (read.transpose()?, &collection.model);
        for write in
            state.writes.iter().filter(|write| write.key == *key && EntityName::of(write) == *name)
        {
            let (Action::Set(encoded) | Action::MoveFrom(_, encoded)) = &write.action else {
                current = None;
                continue;
            };
            let (properties, owned) = match current {
                Some(it) => (
                    (model.carry_over)(&it.value, &it.properties, &encoded.properties)?,
                    it.attachments,
                ),
                None => (encoded.properties.clone(), Vec::new()),
            };
            let (attachments, _) =
                attach(collection, key, &owned, (&properties, &encoded.pointers))?;
            let value = (model.decode)(&properties)?;
            current = collection.lasts(&value)?.then_some(Current {
                value,
                properties,
                attachments,
                as_of,
            });
        }
        Ok(current)
    }

    async fn read(&self, number: u32, name: &EntityName) -> Result<Read> {
        check_store(&self.store, &name.collection, &name.key)?;
        if let Some(read) = self.state(number)?.reads.get(name) {
            return Ok(read.clone());
        }
        self.take_turn(number, name).await?;
        let known = self.state(number)?.known.remove(name);
        let now = self.store.now();
        let (is_assumed, snapshot) = match known {
            Some(known) => (true, known),
            None => (false, name.collection.read(&name.collection.table, &name.key).await?),
        };
        let read = Read::new(name, snapshot, now).await?;
        let mut state = self.state(number)?;
        state.has_assumed |= is_assumed;
        Ok(state.reads.entry(name.clone()).or_insert(read).clone())
    }

    async fn take_turn(&self, number: u32, name: &EntityName) -> Result<()> {
        let _one_by_one = self.taking_turn.lock().await;
        let may_wait = match &self.state(number)?.turns {
            turns if turns.contains_key(name) => return Ok(()),
            turns => turns.iter().all(|(held, turn)| held < name && turn.is_held()),
        };
        let turn = EntityTurn::take(name, may_wait).await;
        self.state(number).map(|mut state| state.hold(name.clone(), turn))
    }

    /// Gives the closure's result and what its writes did, or the library's own failure.
    pub(super) async fn run<T, E, F>(
        &self,
        decide: impl FnMut(u32) -> F,
    ) -> Result<Result<(T, Vec<Written>), E>>
    where
        F: Future<Output = Result<T, E>>,
    {
        let running = Running(&self.state);
        let attempts = self.store.retry(None, decide, |mut decide| async move {
            // What another transaction has just changed is known now, so one more try need not wait.
            for _ in 0..2 {
                let number = self.begin().await;
                let decided = decide(number).await;
                if let Some(ended) = self.end(decided).await.transpose() {
                    return Ok(Attempt::Done(ended));
                }
            }
            Ok(Attempt::Again(
                decide,
                Error::new(ErrorKind::Conflict, "what the transaction reads kept changing"),
            ))
        });
        let ended = attempts.await.flatten();
        drop(running);
        self.copies.delete_unused().await;
        ended
    }

    /// An attempt that lacked a turn queues for all that it wanted, in order.
    async fn begin(&self) -> u32 {
        let wanted = {
            let turns = &mut self.state.lock().turns;
            let lacks_one = !turns.values().all(EntityTurn::is_held);
            if lacks_one { std::mem::take(turns).into_keys().collect() } else { BTreeSet::new() }
        };
        let turns = EntityTurn::take_all(wanted).await;
        let mut state = self.state.lock();
        turns.into_iter().for_each(|(name, turn)| state.hold(name, turn));
        state.number += 1;
        state.number
    }

    /// Commits, or else checks the reads. `None` if they were out of date.
    async fn end<T, E>(
        &self,
        decided: Result<T, E>,
    ) -> Result<Option<Result<(T, Vec<Written>), E>>> {
        let (reads, has_assumed, writes) = {
            let State { number, reads, has_assumed, writes, .. } = &mut *self.state.lock();
            *number += 1;
            (std::mem::take(reads), std::mem::take(has_assumed), std::mem::take(writes))
        };
        drop(self.take_versions());
        reads.iter().for_each(|(name, read)| self.note_version(name, read.version()));
        let (ended, is_certain) = match decided {
            Ok(value) if !writes.is_empty() => match self.commit(&reads, writes).await {
                Ok(written) => return Ok(Some(Ok((value, written)))),
                Err(error) if error.is_outage() || error.kind() == ErrorKind::OutcomeUnknown => {
                    return Err(error);
                }
                Err(error) => (Err(error), reads.is_empty()),
            },
            Ok(value) => (Ok(Some(Ok((value, Vec::new())))), reads.len() <= 1 && !has_assumed),
            // Even one read can be out of date: the attachment that it named may be gone.
            Err(error) => (Ok(Some(Err(error))), reads.is_empty()),
        };
        if is_certain || self.are_unchanged(&reads).await? { ended } else { Ok(None) }
    }

    async fn commit(
        &self,
        reads: &BTreeMap<EntityName, Read>,
        writes: Vec<Write>,
    ) -> Result<Vec<Written>> {
        let check = |(EntityName { collection, key }, read): (&EntityName, &Read)| Write {
            collection: collection.clone(),
            key: key.clone(),
            expect: read.expectation(),
            action: Action::Keep,
            actor: None,
        };
        let all: Vec<Write> = reads.iter().map(check).chain(writes).collect();
        let names: Vec<_> = all.iter().map(EntityName::of).collect();
        let committed = async { commit_writes(checked_together(all)?).await }.await;
        let mut written = committed.map_err(|error| {
            match error.operation().and_then(|at| at.checked_sub(reads.len())) {
                Some(position) => error.with_operation(position),
                None => error.without_operation(),
            }
        })?;
        let turns = &mut self.state.lock().turns;
        for (name, written) in names.iter().zip(&written) {
            self.note_version(name, written.entity.as_ref().map(|_| written.version));
            if let (Some(turn), Some(stored)) = (turns.get_mut(name), &written.stored) {
                turn.bequeath(Some(stored.clone()));
            }
        }
        Ok(written.split_off(reads.len()))
    }

    /// Reads everything again. Entities that are each the same twice were all so in between.
    async fn are_unchanged(&self, reads: &BTreeMap<EntityName, Read>) -> Result<bool> {
        let mut by_collection = BTreeMap::<String, Vec<&EntityName>>::new();
        for name in reads.keys() {
            by_collection.entry(name.collection.identity()).or_default().push(name);
        }
        let read = |names: Vec<&EntityName>| {
            let (collection, keys) =
                (names[0].collection.clone(), names.iter().map(|it| it.key.clone()).collect());
            async move { (collection.read_many(&collection.table, keys, u64::MAX).await, collection) }
        };
        let (now, mut is_same) = (self.store.now(), true);
        let again = join_all(by_collection.into_values().map(read).collect::<Vec<_>>()).await;
        for (entities, collection) in again {
            for (key, stored) in entities {
                let name = EntityName { collection: collection.clone(), key };
                let read = Read::new(&name, stored?, now).await?;
                is_same &= reads.get(&name).is_some_and(|before| before.is_same(&read));
                self.state.lock().known.insert(name, read.stored);
            }
        }
        Ok(is_same)
    }
}

impl State {
    fn hold(&mut self, name: EntityName, mut turn: EntityTurn) {
        self.known.extend(turn.inherit().map(|snapshot| (name.clone(), snapshot)));
        self.turns.insert(name, turn);
    }
}
