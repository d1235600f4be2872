//! Applying writes, one after another, to the value of an entity.

use std::{collections::BTreeSet, sync::Arc};

use chrono::{DateTime, SubsecRound, TimeDelta, Utc};

use crate::{
    client::Store,
    engine::{
        blobs::{Ticket, Tickets, attach},
        catalog::CatalogSnapshot,
        format::{ErasingCommit, OwnedBlob, Version, era_at, next_commit_id},
        hooks::{AnyEntity, ChangeFacts, DeleteCause},
        outbox::{Message, posted_about},
        read::StoredEntity,
        write::{
            entity_state::EntityState,
            group::Group,
            request::{Action, Encoded, Erasing, Expect, Write, key_changed},
        },
    },
    model::{Address, Error, ErrorKind, Properties, Result},
};

/// What all the changes of one round share.
#[derive(Clone, Copy)]
pub(in crate::engine::write) struct Commit {
    pub(in crate::engine::write) id: u64,
    pub(super) time: DateTime<Utc>,
    /// The last change under the keys that are moved from or to.
    pub(super) moved_after: Option<DateTime<Utc>>,
    /// Its sets are the shares of one transaction across partitions.
    pub(super) is_across: bool,
}

impl Commit {
    pub(in crate::engine::write) fn new(store: &Store) -> Self {
        Self { id: next_commit_id(store), time: store.now(), moved_after: None, is_across: false }
    }

    /// The commit for these sets, as their entities are known now.
    pub(super) fn of(self, group: &Group) -> Self {
        let writes = group.pending().values().flat_map(|it| it.set.writes.iter().zip(&it.entities));
        let moves = writes.filter(|(write, _)| is_move(write));
        let changes = moves.filter_map(|(_, &id)| group.entity(id).header()?.history.changed_at());
        Self { moved_after: changes.max(), ..self }
    }
}

fn is_move(write: &Write) -> bool {
    matches!(write.action, Action::MoveTo(_) | Action::MoveFrom(..))
}

/// What brings a change about.
#[derive(Clone, Copy)]
pub(super) enum Cause<'a> {
    Write(&'a Write),
    /// The entity has ended.
    End,
    /// Nothing: the change is only measured.
    Trial,
}

/// An entity that exists.
#[derive(Clone)]
pub(super) struct Live {
    /// Decoded from the properties, so that patterns see what every later reader will.
    pub(super) value: AnyEntity,
    pub(super) properties: Properties,
    pub(super) attachments: Vec<OwnedBlob>,
}

/// An entity's stored value, and what some writes have made of it.
#[derive(Clone, Default)]
pub(in crate::engine::write) struct Edit {
    pub(super) stored: Option<Live>,
    pub(super) now: Option<Live>,
    /// When the entity ends, as it is now.
    pub(super) ends_at: Option<DateTime<Utc>>,
    /// The stored entity's end, if a write has found it alive. A commit that is sent any later would
    /// bring it back.
    pub(in crate::engine::write) send_before: Option<DateTime<Utc>>,
    changes: u32,
    /// A pattern has posted a message about a change.
    pub(super) has_posted: bool,
    /// It is a key that is moved from or to.
    has_moved: bool,
    /// One of the writes is in a transaction with other entities.
    pub(super) is_in_transaction: bool,
    /// It must be committed even if nothing changed it.
    pub(super) must_commit: bool,
    /// What the stored entity derives may be impossible to tell.
    pub(super) is_discarded: bool,
    pub(super) mend: BTreeSet<Address>,
    pub(super) erased: Option<ErasingCommit>,
    pub(super) revoked: Vec<u128>,
    tickets: Tickets,
    /// Why the stored entity cannot be read, until it is discarded.
    unreadable: Option<Error>,
}

impl Edit {
    pub(super) fn new(entity: &EntityState, catalog: &CatalogSnapshot) -> Self {
        let read = entity.live().map(|stored| {
            let (collection, key) = (&entity.collection, &entity.key);
            let (value, properties) = (collection.decode(key, stored)?, stored.properties()?);
            let mut attachments: Vec<_> = stored.header.attachments().cloned().collect();
            if stored.outdated.is_some() {
                collection.check_key(key, &value)?;
                // An upgrade may have dropped the field that pointed to one.
                (attachments, _) = attach(collection, key, &attachments, (properties, &[]))?;
            }
            Ok(Live { value, properties: properties.clone(), attachments })
        });
        let empty = Self { ends_at: entity.end(catalog), ..Self::default() };
        match read.transpose() {
            Ok(stored) => Self { now: stored.clone(), stored, ..empty },
            Err(error) => Self { unreadable: Some(error), ..empty },
        }
    }

    /// How many of the writes changed the entity.
    pub(in crate::engine::write) fn changes(&self) -> u32 {
        self.changes
    }

    pub(in crate::engine::write) fn properties(&self) -> Option<&Properties> {
        self.now.as_ref().map(|live| &live.properties)
    }

    /// The rights to commit the attachments that are new. One that a later write has dropped again
    /// stays unused, so a transaction deletes the copies for keys that it has only moved through.
    pub(in crate::engine::write) fn tickets(&self) -> impl Iterator<Item = &Arc<Ticket>> {
        let owned = self.now.as_ref().map_or(&[][..], |now| &now.attachments);
        let kept = self.tickets.iter().filter(|(id, _)| owned.iter().any(|blob| blob.id == *id));
        kept.map(|(_, ticket)| ticket)
    }

    /// An entity's changes never go back in time, whatever their writers' clocks say. Its history
    /// goes on under a new key, so the two halves of a move have one time.
    pub(super) fn time(&self, entity: &EntityState, commit: Commit) -> DateTime<Utc> {
        let own = entity.header().and_then(|it| it.history.changed_at());
        let last = own.max(commit.moved_after.filter(|_| self.has_moved));
        last.map_or(commit.time, |last| last.max(commit.time))
    }

    /// Applies one write, and returns the messages that patterns post about it.
    pub(super) fn apply(
        &mut self,
        write: &Write,
        (entity, catalog): (&EntityState, &CatalogSnapshot),
        commit: Commit,
    ) -> Result<Vec<Message>> {
        self.check(&write.expect, entity)?;
        self.has_moved |= is_move(write);
        let was_unreadable = match (self.unreadable.take(), &write.action) {
            (Some(error), action) if !action.discards() => return Err(error),
            (unreadable, _) => unreadable.is_some(),
        };
        let next = match &write.action {
            Action::Set(encoded) | Action::MoveFrom(_, encoded) => Some(self.set(encoded, entity)?),
            Action::Apply(closure) => {
                let current = self.now.as_ref().map(|live| (&live.value, &live.properties));
                Some(self.set(&closure.run(current)?, entity)?)
            }
            Action::Remove | Action::MoveTo(_) => None,
            Action::Discard => {
                self.is_discarded = true;
                None
            }
            Action::Erase(erasing) => return self.erase(write, erasing, (entity, catalog), commit),
            Action::RevokeBlobs(blobs) => {
                self.must_commit |= self.now.is_none();
                self.revoked.extend(blobs.iter().filter(|_| self.now.is_none()));
                return Ok(Vec::new());
            }
            Action::Keep | Action::Expire(_) => return Ok(Vec::new()),
            Action::Mend(rows) => {
                self.must_commit = true;
                self.mend.extend(rows.iter().cloned());
                return Ok(Vec::new());
            }
        };
        if self.properties() == next.as_ref().map(|live| &live.properties) && !was_unreadable {
            return Ok(Vec::new());
        }
        self.change_to(next, Cause::Write(write), (entity, catalog), commit)
    }

    /// Removes the entity since it has ended, and returns the messages about that.
    pub(super) fn expire(
        &mut self,
        subject: (&EntityState, &CatalogSnapshot),
        commit: Commit,
    ) -> Result<Vec<Message>> {
        self.unreadable.clone().map_or(Ok(()), Err)?;
        self.must_commit = true;
        self.change_to(None, Cause::End, subject, commit)
    }

    /// Patterns see no value of an entity that is erased.
    fn erase(
        &mut self,
        write: &Write,
        erasing: &Erasing,
        (entity, catalog): (&EntityState, &CatalogSnapshot),
        commit: Commit,
    ) -> Result<Vec<Message>> {
        let (head, &Erasing { erasure, only_version, .. }) = (entity.header(), erasing);
        let is_done = head.is_some_and(|it| it.is_erased() && it.was_erased_by(erasure));
        if is_done || only_version.is_some_and(|seen| head.is_none_or(|it| it.version != seen)) {
            return Ok(Vec::new());
        }
        let last = head.and_then(|it| it.history.changed_at()).max(erasing.after);
        let next = last.and_then(|last| last.checked_add_signed(TimeDelta::microseconds(1)));
        let time = next.map_or(commit.time, |next| next.max(commit.time)).trunc_subsecs(6);
        let version = head.map_or(0, |it| it.version) + 1;
        (self.now, self.erased) = (None, Some(ErasingCommit { version, time, erasure }));
        self.is_discarded = write.action.discards();
        self.mend.extend(erasing.discarded_rows.iter().flatten().cloned());
        self.change_to(None, Cause::Write(write), (entity, catalog), Commit { time, ..commit })
    }

    fn change_to(
        &mut self,
        next: Option<Live>,
        cause: Cause<'_>,
        (entity, catalog): (&EntityState, &CatalogSnapshot),
        commit: Commit,
    ) -> Result<Vec<Message>> {
        let messages = self.messages(next.as_ref(), cause, (entity, catalog), commit)?;
        self.has_posted |= !messages.is_empty();
        self.ends_at = next.as_ref().map_or(Ok(None), |it| catalog.end_of_value(&it.value))?;
        (self.now, self.changes) = (next, self.changes + 1);
        Ok(messages)
    }

    /// What patterns would post if the entity now became `next`.
    pub(super) fn messages(
        &self,
        next: Option<&Live>,
        cause: Cause<'_>,
        (entity, catalog): (&EntityState, &CatalogSnapshot),
        commit: Commit,
    ) -> Result<Vec<Message>> {
        let write = if let Cause::Write(write) = cause { Some(write) } else { None };
        let facts = ChangeFacts {
            table: entity.collection.table.name(),
            partition: &entity.key.partition,
            id: &entity.key.id,
            before: self.properties(),
            after: next.map(|live| &live.properties),
            time: self.time(entity, commit),
            actor: write.and_then(|write| write.actor.as_deref()),
            other_key: write.and_then(|write| match &write.action {
                Action::MoveTo(key) | Action::MoveFrom(key, _) => Some((&*key.partition, &*key.id)),
                _ => None,
            }),
            delete_cause: match cause {
                Cause::End => Some(DeleteCause::Expired),
                Cause::Write(Write { action: Action::Erase(erasing), .. }) => Some(erasing.cause),
                _ => None,
            },
            commit: commit.id,
            version: entity.header().map_or(0, |header| header.version).unsigned_abs() + 1,
            step: self.changes,
            era: catalog.stored.era_after(entity.header())?.max(era_at(self.time(entity, commit))),
        };
        posted_about(
            catalog,
            [self.now.as_ref(), next].map(|it| it.map(|live| &live.value)),
            &facts,
        )
    }

    fn check(&self, expect: &Expect, entity: &EntityState) -> Result<()> {
        let exists = self.now.is_some() || self.unreadable.is_some();
        // A fence leaves a tombstone of version 0 where there never was an entity.
        let has_existed = self.changes > 0 || entity.header().is_some_and(|it| it.version > 0);
        let (kind, problem) = match expect {
            Expect::Absent if exists => (ErrorKind::AlreadyExists, "already exists"),
            Expect::Present if !exists => (ErrorKind::NotFound, "does not exist"),
            Expect::Version(_, None) if !exists && !has_existed => {
                (ErrorKind::NotFound, "does not exist")
            }
            // It was swept, or was read from another store.
            Expect::Held(_, None) if !exists && !has_existed => {
                (ErrorKind::Conflict, "does not exist")
            }
            Expect::Version(..) | Expect::Held(..) if !exists => {
                (ErrorKind::Conflict, "was deleted after it was read")
            }
            Expect::Version(version, held)
                if !self.is_at(
                    entity,
                    *version,
                    held.as_ref().and_then(|it| it.content.as_ref().ok()),
                ) =>
            {
                (ErrorKind::Conflict, "has changed since it was read")
            }
            Expect::Held(version, content) if !self.is_at(entity, *version, content.as_ref()) => {
                (ErrorKind::Conflict, "has changed since it was read")
            }
            Expect::Unchanged(read)
                if self.changes > 0
                    || !StoredEntity::is_same(read.as_deref(), entity.stored().map(|it| &**it)) =>
            {
                (ErrorKind::Conflict, "has changed since it was read")
            }
            _ => return Ok(()),
        };
        Err(Error::new(kind, format!("{} {problem}", entity.describe())))
    }

    /// Comparing the content too notices an edit by another program.
    fn is_at(&self, entity: &EntityState, version: Version, content: Option<&Properties>) -> bool {
        let is_same = |stored: &StoredEntity| {
            Version::of(&stored.header) == version
                && content.is_none_or(|content| stored.content.as_ref().ok() == Some(content))
        };
        self.changes == 0 && entity.live().is_some_and(is_same)
    }

    fn set(&mut self, encoded: &Encoded, entity: &EntityState) -> Result<Live> {
        let model = &entity.collection.model;
        let properties = match &self.now {
            Some(now) => (model.carry_over)(&now.value, &now.properties, &encoded.properties)
                .map_err(|error| error.context(entity.describe()))?,
            None => encoded.properties.clone(),
        };
        let value = (model.decode)(&properties).map_err(|error| {
            let context = format!("{} could not be read back", entity.describe());
            error.with_kind(ErrorKind::InvalidInput).context(context)
        })?;
        let key = (model.key)(&value)?;
        if key != entity.key {
            return Err(key_changed(&entity.describe(), &key));
        }
        let owned = self.now.as_ref().map_or(&[][..], |now| &now.attachments);
        let (attachments, tickets) =
            attach(&entity.collection, &key, owned, (&properties, &encoded.pointers))?;
        let is_revoked =
            |it: &OwnedBlob| entity.header().is_some_and(|h| h.history.has_revoked(it.id));
        if attachments.iter().any(is_revoked) {
            let why = "was erased after its attachment was uploaded; upload that again";
            return Err(Error::invalid(format!("{} {why}", entity.describe())));
        }
        self.tickets.extend(tickets);
        Ok(Live { value, properties, attachments })
    }
}
