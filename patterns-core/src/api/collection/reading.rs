//! What the closure of a transaction that reads can do.

use std::fmt;
use std::sync::Arc;

use futures::FutureExt;
use parking_lot::Mutex;

use super::{
    attempts::{Attempts, Changing, Current},
    handle::Collection,
    held::Held,
    versions::Versions,
};
use crate::{
    client::{Store, Subject, Trace},
    codec,
    engine::{
        format::{EntityKey, Version},
        hooks::typed,
        write::{Action, Encoded, EntityName, Expect, Write, Written, key_changed},
    },
    model::{AsEntityKey, Entity, Error, ErrorKind, Result},
};

/// One attempt at a [`Store::transact`]. It reads entities by key, and collects the writes.
///
/// A read sees the attempt's own earlier writes. Nothing is stored until the closure has returned.
#[derive(Clone)]
pub struct ReadingTransaction {
    pub(super) attempts: Arc<Attempts>,
    /// The attempt that this handle belongs to.
    pub(super) number: u32,
}

impl ReadingTransaction {
    /// Reads an entity. The transaction commits only if it is still the same, or still absent.
    pub async fn get<E: Entity>(
        &self,
        collection: &Collection<E>,
        key: impl AsEntityKey<E>,
    ) -> Result<Option<E>> {
        let name = collection.name_of(&key)?;
        let current = name.collection.trace("get").run(self.attempts.current(self.number, &name));
        current.await?.map(|current| typed::<E>(&current.value).cloned()).transpose()
    }

    /// Reads an entity as [`get`](Self::get) does, and gives the version that it had before this
    /// transaction's writes. Compare it with that of an HTTP `If-Match` header.
    pub async fn version<E: Entity>(
        &self,
        collection: &Collection<E>,
        key: impl AsEntityKey<E>,
    ) -> Result<Option<Version>> {
        let name = collection.name_of(&key)?;
        name.collection.trace("get").run(self.attempts.version(self.number, &name)).await
    }

    /// Adds an entity. If it exists, the transaction fails with
    /// [`AlreadyExists`](ErrorKind::AlreadyExists).
    pub fn insert<E: Entity>(&self, collection: &Collection<E>, entity: &E) -> Result<()> {
        self.attempts.write(self.number, collection.setting(entity, Expect::Absent)?)
    }

    /// Adds or replaces an entity.
    pub fn upsert<E: Entity>(&self, collection: &Collection<E>, entity: &E) -> Result<()> {
        self.attempts.write(self.number, collection.setting(entity, Expect::Anything)?)
    }

    /// Deletes an entity, if it exists.
    pub fn remove<E: Entity>(
        &self,
        collection: &Collection<E>,
        key: impl AsEntityKey<E>,
    ) -> Result<()> {
        self.attempts.write(self.number, collection.removing(&key)?)
    }

    /// Reads an entity that must exist, changes it, and gives the result.
    pub async fn update<E: Entity>(
        &self,
        collection: &Collection<E>,
        key: impl AsEntityKey<E>,
        change: impl FnOnce(&mut E),
    ) -> Result<E> {
        let name = collection.name_of(&key)?;
        let (before, entity, _changing) = self.changed(&name, change).await?;
        let write = collection.setting(&entity, Expect::Anything)?;
        if write.key != name.key {
            return Err(key_changed(&name.collection.describe(&name.key), &write.key));
        }
        self.attempts.end_change(self.number, &before, vec![write]).map(|()| entity)
    }

    /// [`Collection::move_to`], as a part of this transaction.
    pub async fn move_to<E: Entity>(
        &self,
        collection: &Collection<E>,
        key: impl AsEntityKey<E>,
        change: impl FnOnce(&mut E),
    ) -> Result<E> {
        self.move_named(collection, &collection.name_of(&key)?, change).await
    }

    async fn move_named<E: Entity>(
        &self,
        collection: &Collection<E>,
        from: &EntityName,
        change: impl FnOnce(&mut E),
    ) -> Result<E> {
        let (state, (before, entity, _changing)) =
            (&from.collection, self.changed(from, change).await?);
        let mut arrival = collection.setting(&entity, Expect::Anything)?;
        let Action::Set(encoded) = &mut arrival.action else { return Ok(entity) };
        if arrival.key == from.key {
            return self.attempts.end_change(self.number, &before, vec![arrival]).map(|()| entity);
        }
        let Encoded { properties, pointers } = encoded;
        *properties = (state.model.carry_over)(&before.value, &before.properties, properties)?;
        let keys = (&from.key, &arrival.key);
        self.attempts
            .copies
            .rehome(state, keys, &before.attachments, (properties, pointers))
            .await?;
        let entity = codec::from_properties(properties)?;
        let departure = Write {
            collection: state.clone(),
            key: from.key.clone(),
            expect: Expect::Present,
            action: Action::MoveTo(arrival.key.clone()),
            actor: arrival.actor.clone(),
        };
        let action = Action::MoveFrom(from.key.clone(), encoded.clone());
        let arrival = Write { expect: Expect::Absent, action, ..arrival };
        self.attempts.end_change(self.number, &before, vec![departure, arrival]).map(|()| entity)
    }

    async fn changed<E: Entity>(
        &self,
        name: &EntityName,
        change: impl FnOnce(&mut E),
    ) -> Result<(Current, E, Changing<'_>)> {
        let absent = || {
            Error::new(
                ErrorKind::NotFound,
                format!("{} does not exist", name.collection.describe(&name.key)),
            )
        };
        let begun = name.collection.trace("get").run(self.attempts.begin_change(self.number, name));
        let (current, changing) = begun.await?.ok_or_else(absent)?;
        let mut entity = typed::<E>(&current.value)?.clone();
        change(&mut entity);
        Ok((current, entity, changing))
    }
}

impl fmt::Debug for ReadingTransaction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ReadingTransaction").field("attempt", &self.number).finish()
    }
}

impl Store {
    /// Runs `decide`, which reads entities by key and writes, as one serialisable transaction over any
    /// partitions and tables of this store, and gives what it returns.
    ///
    /// If something that it read has changed by then, it runs again, so it should have no other
    /// effects. That holds for its errors too: none is returned that rests on reads from different
    /// moments. A transaction that only reads sees one consistent state, and writes nothing.
    ///
    /// ```
    /// # use patterns_core::*;
    /// # #[derive(Clone, serde::Serialize, serde::Deserialize)]
    /// # struct Account { bank: String, id: u32, balance: i64 }
    /// # impl Entity for Account {
    /// #     const KIND: &str = "account";
    /// #     type Partition = String;
    /// #     type Id = u32;
    /// #     fn key(&self) -> (String, u32) { (self.bank.clone(), self.id) }
    /// # }
    /// # #[tokio::main] async fn main() -> Result<()> {
    /// # let store = Store::new(MemoryBackend::new());
    /// # let accounts = store.collection::<Account>("accounts").open().await?;
    /// # for bank in ["north", "south"] { accounts.insert(&Account { bank: bank.into(), id: 1, balance: 50 }).await?; }
    /// let left = store
    ///     .transact(async |tx| {
    ///         let from = tx.update(&accounts, ("north", 1), |it| it.balance -= 20).await?;
    ///         if from.balance < 0 {
    ///             return Err(Error::new(ErrorKind::Rejected, "not enough money"));
    ///         }
    ///         tx.update(&accounts, ("south", 1), |it| it.balance += 20).await?;
    ///         Ok(from.balance)
    ///     })
    ///     .await?;
    /// assert_eq!(left, 30);
    /// # Ok(()) }
    /// ```
    pub async fn transact<T, E, F>(
        &self,
        decide: impl FnMut(ReadingTransaction) -> F,
    ) -> Result<T, E>
    where
        E: From<Error>,
        F: Future<Output = Result<T, E>>,
    {
        let trace = Trace::start(self, "transact", Subject::default());
        Ok(trace.run_refusable(self.run_attempts(decide, false)).await??.0)
    }

    /// [`transact`](Self::transact), which also gives the versions of the entities that it has read
    /// or written, such as for an HTTP `ETag`. It takes no further request.
    pub async fn transact_with_versions<T, E, F>(
        &self,
        decide: impl FnMut(ReadingTransaction) -> F,
    ) -> Result<(T, Versions), E>
    where
        E: From<Error>,
        F: Future<Output = Result<T, E>>,
    {
        let trace = Trace::start(self, "transact", Subject::default());
        let (value, _, versions) = trace.run_refusable(self.run_attempts(decide, true)).await??;
        Ok((value, versions))
    }

    async fn run_attempts<T, E, F>(
        &self,
        mut decide: impl FnMut(ReadingTransaction) -> F,
        wants_versions: bool,
    ) -> Result<Result<(T, Vec<Written>, Versions), E>>
    where
        F: Future<Output = Result<T, E>>,
    {
        let attempts = Arc::new(Attempts::new(self, wants_versions));
        let handle = |number| ReadingTransaction { attempts: attempts.clone(), number };
        let ended = attempts.run(|number| decide(handle(number))).await?;
        Ok(ended.map(|(value, written)| (value, written, attempts.take_versions())))
    }
}

impl<E: Entity> Collection<E> {
    /// Moves an entity to the key that it has after `change`, in its partition or another, and gives
    /// it as it is there. If the key stays the same, this is an update.
    ///
    /// It is at exactly one of the two keys at every instant. It keeps its unique values, the fields
    /// that this program does not know, and its attachments, which are copied. An entity at the new
    /// key gives [`AlreadyExists`](ErrorKind::AlreadyExists).
    pub async fn move_to(
        &self,
        key: impl AsEntityKey<E>,
        change: impl FnMut(&mut E) + Send,
    ) -> Result<Held<E>> {
        let (from, change) = (&self.name_of(&key)?, &Mutex::new(change));
        let moving = |tx: ReadingTransaction| async move {
            tx.move_named(self, from, |entity| change.lock()(entity)).await
        };
        let attempts = self.store().run_attempts(moving, false).map(Result::flatten);
        let (entity, mut written, _) = self.state.trace("move_to").run(attempts).await?;
        let arrival = written.pop().ok_or_else(|| Error::invalid("the move wrote nothing"))?;
        let receipt = written.iter().fold(arrival.receipt, |all, it| all.and(it.receipt));
        Held::written(
            &from.collection,
            EntityKey::of::<E>(&entity.key())?,
            Written { receipt, ..arrival },
        )
    }

    fn name_of(&self, key: &impl AsEntityKey<E>) -> Result<EntityName> {
        Ok(EntityName::of(&self.removing(key)?))
    }
}
