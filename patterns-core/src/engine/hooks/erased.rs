//! Entities and patterns without their types, so that one batch can hold several kinds and the
//! write path is compiled once.

use std::{
    any::Any,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, OnceLock},
};

use futures::future::BoxFuture;

use super::{
    actors::ActorReplacement,
    change::{ChangeFacts, Outbox},
    derived::Derived,
    descriptor::Descriptor,
    erasure::Erasure,
    hidden::Hidden,
    recorded::RecordedChange,
    room::Room,
};
use crate::{
    client::{Store, Table},
    codec::{self, Upgrades},
    engine::format::{DeclaredShape, EntityKey, Entry, PatternState},
    model::{Entity, Error, Properties, Result, key},
};

pub(crate) type AnyEntity = Arc<dyn Any + Send + Sync>;

/// Runs the user's code so that a panic in it fails only that user's write.
pub(crate) fn guarded<T>(run: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(run)).unwrap_or_else(|_| Err(panicked()))
}

pub(crate) fn panicked() -> Error {
    Error::rejected("a closure or a pattern panicked")
}

pub(crate) fn typed<E: Entity>(entity: &AnyEntity) -> Result<&E> {
    entity
        .downcast_ref()
        .ok_or_else(|| Error::invalid(format!("not an entity of kind {}", E::KIND)))
}

pub(crate) fn key_of<E: Entity>(entity: &E) -> Result<EntityKey> {
    let (partition, id) = entity.key();
    Ok(EntityKey { partition: key::encode(&partition)?, id: key::encode(&id)? })
}

/// The functions of one entity type.
pub(crate) struct Model {
    pub(crate) decode: fn(&Properties) -> Result<AnyEntity>,
    pub(crate) key: fn(&AnyEntity) -> Result<EntityKey>,
    /// The new entity's properties with the stored ones that its type does not know.
    pub(crate) carry_over: fn(&AnyEntity, &Properties, &Properties) -> Result<Properties>,
    /// The names under which properties hold the field that the type reads from a name.
    pub(crate) stored_names: for<'a> fn(&'a Properties, &str) -> Vec<&'a str>,
    pub(crate) upgrades: Upgrades,
    pub(crate) shape: DeclaredShape,
}

impl Model {
    pub(crate) fn of<E: Entity>() -> Self {
        let upgrades = Upgrades::new(E::upgrades());
        let (names, aliases) = (codec::field_names::<E>(), codec::aliases::<E>());
        Self {
            shape: DeclaredShape { steps: upgrades.descriptions(), names, aliases },
            upgrades,
            stored_names: |properties, name| {
                guarded(|| Ok(codec::stored_names::<E>(properties, name))).unwrap_or_default()
            },
            decode: |properties| {
                guarded(|| Ok(Arc::new(codec::from_properties::<E>(properties)?) as AnyEntity))
            },
            key: |entity| guarded(|| key_of(typed::<E>(entity)?)),
            carry_over: |old, stored, new| {
                guarded(|| {
                    // What was read but could not be written is simply replaced.
                    let old = codec::to_marked(typed::<E>(old)?).unwrap_or_default();
                    codec::carry_over::<E>(stored, &old, new.clone())
                })
            },
        }
    }
}

/// The methods of [`Pattern`](crate::pattern::Pattern), none of which panics.
pub(crate) trait Hooks: Send + Sync {
    fn prepare<'a>(&'a self, store: &'a Store) -> BoxFuture<'a, Result<()>>;
    fn keep_shape(&self, stored: &str) -> bool;
    fn derive(&self, entity: &AnyEntity) -> Result<Derived>;
    fn changed(
        &self,
        entities: [Option<&AnyEntity>; 2],
        facts: &ChangeFacts<'_>,
        hidden: &Hidden,
    ) -> Result<Outbox>;
    fn deliver<'a>(
        &'a self,
        store: &'a Store,
        messages: Vec<Properties>,
    ) -> BoxFuture<'a, Result<()>>;
    fn confirm<'a>(
        &'a self,
        store: &'a Store,
        messages: Vec<Properties>,
    ) -> BoxFuture<'a, Result<bool>>;
    fn recorded<'a>(
        &'a self,
        table: &'a Table,
        key: &'a EntityKey,
    ) -> BoxFuture<'a, Result<Vec<RecordedChange>>>;
    fn recorded_ends<'a>(
        &'a self,
        table: &'a Table,
        partition: &'a str,
    ) -> BoxFuture<'a, Result<Vec<(String, RecordedChange)>>>;
    fn erase<'a>(&'a self, erasure: &'a Erasure) -> BoxFuture<'a, Result<()>>;
    fn trim<'a>(&'a self, store: &'a Store, table: &'a str) -> BoxFuture<'a, Result<u64>>;
    fn offload(&self, properties: &Properties, room: Room) -> Result<Vec<String>>;
    fn split(&self, properties: Properties, room: Room) -> Result<Vec<Properties>>;
    fn replace_actor<'a>(
        &'a self,
        table: &'a Table,
        actor: &'a ActorReplacement,
    ) -> BoxFuture<'a, Result<()>>;
}

/// A pattern as the program declares it.
pub(crate) struct Declared {
    pub(crate) descriptor: Descriptor,
    pub(crate) hooks: Box<dyn Hooks>,
    /// The stored shape, where the pattern has agreed to keep that in place of its own.
    kept_shape: OnceLock<String>,
}

impl Declared {
    pub(crate) fn new(descriptor: Descriptor, hooks: Box<dyn Hooks>) -> Self {
        Self { descriptor, hooks, kept_shape: OnceLock::new() }
    }

    /// Whether it has the name and version of this entry.
    pub(crate) fn is(&self, entry: &Entry) -> bool {
        entry.is(&self.descriptor.name, self.descriptor.version)
    }

    /// Offers the pattern the shape that it is stored in, before anything is derived.
    pub(crate) fn offer_shape(&self, stored: &str) {
        if stored != self.shape()
            && self.kept_shape.get().is_none()
            && self.hooks.keep_shape(stored)
        {
            self.kept_shape.get_or_init(|| stored.to_owned());
        }
    }

    /// The shape of what it derives.
    pub(crate) fn shape(&self) -> String {
        self.kept_shape.get().cloned().unwrap_or_else(|| self.descriptor.recorded_shape())
    }

    /// Names the pattern in one of its errors.
    pub(crate) fn blame(&self, error: Error) -> Error {
        let name = &self.descriptor.name;
        error.context(format_args!("pattern {name:?}")).with_pattern(Some(name))
    }

    pub(crate) fn entry(&self, state: PatternState, since: i64) -> Entry {
        let (name, version) = (self.descriptor.name.clone(), self.descriptor.version);
        let (shape, keys) = (self.shape(), self.descriptor.keys.clone());
        let (is_optional, is_scanned, has_records) = (false, false, self.descriptor.keeps_records);
        Entry { name, version, shape, state, since, keys, is_optional, is_scanned, has_records }
    }
}
