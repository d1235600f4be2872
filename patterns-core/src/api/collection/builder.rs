//! Declaring a collection's patterns.

use std::{
    fmt,
    marker::PhantomData,
    sync::{Arc, OnceLock},
};

use super::handle::Collection;
use crate::{
    api::pattern::{Binding, Pattern, erase},
    client::{Store, Table},
    engine::{
        catalog::{CollectionState, remember_opened},
        hooks::{Declared, Model},
        open::{EntityType, open, open_unchecked},
    },
    model::{Entity, Result},
};

/// A collection whose patterns are being declared.
#[must_use = "a collection does nothing until it is opened"]
pub struct CollectionBuilder<E> {
    table: Result<Table>,
    entity_type: EntityType,
    patterns: Vec<Arc<Declared>>,
    opened: Arc<OnceLock<Arc<CollectionState>>>,
    entity: PhantomData<fn() -> E>,
}

impl Store {
    /// Starts to declare the collection of `E` in a table, which other kinds of entity may share.
    pub fn collection<E: Entity>(&self, table: &str) -> CollectionBuilder<E> {
        CollectionBuilder {
            table: self.table(table),
            entity_type: EntityType::of::<E>(),
            patterns: Vec::new(),
            opened: Arc::default(),
            entity: PhantomData,
        }
    }
}

impl<E: Entity> CollectionBuilder<E> {
    /// Declares a pattern, and returns the handle to read it through once the collection is open.
    pub fn add<P: Pattern<E>>(&mut self, pattern: P) -> P::Handle {
        let handle = pattern.handle(Binding::new(self.opened.clone(), self.patterns.len()));
        self.patterns.push(Arc::new(Declared::new(pattern.descriptor(), erase(pattern))));
        handle
    }

    /// Says that `E` is another form of the entities that some other type of the same
    /// [`KIND`](Entity::KIND) writes to this table, such as an older or a narrower one. Without this,
    /// a store refuses to open the second of the two for writing.
    pub fn sharing_kind(mut self) -> Self {
        self.entity_type.shares_kind = true;
        self
    }

    /// For a kind that types with different keys share, each of which checks its own. The data
    /// series of one table are such types.
    #[doc(hidden)]
    pub fn with_mixed_keys(mut self) -> Self {
        self.entity_type.has_mixed_keys = true;
        self.sharing_kind()
    }

    /// Opens the collection, and creates it and its table if they are missing.
    ///
    /// A new collection starts with every declared pattern active. In an existing one, a new index
    /// or stats wait for [`Collection::backfill`], and a new audit trail records at once.
    ///
    /// It takes two requests where nothing has changed: one for the catalog, and one for a few
    /// entities to try the closures on. These are [`Incompatible`](crate::ErrorKind::Incompatible):
    ///
    /// - a key or a pattern that is declared otherwise than it is stored,
    /// - an active pattern that is not declared here,
    /// - a second type of the same kind, and a table that holds another program's rows.
    pub async fn open(self) -> Result<Collection<E>> {
        let collection = self.open_as(false).await?;
        if collection.state.needs_repair() {
            // What only a person can mend leaves the collection open to writes, so that they can.
            let report = collection.repair().await?;
            let collection = collection.state.identity();
            tracing::warn!(collection, %report, "repaired the rows of a copy or an import");
        }
        Ok(collection)
    }

    /// Opens an existing collection for reading. It writes nothing, and needs only the patterns
    /// that it reads through.
    pub async fn open_read_only(self) -> Result<Collection<E>> {
        self.open_as(true).await
    }

    async fn open_as(self, is_read_only: bool) -> Result<Collection<E>> {
        let state = Self::state(self.table?, self.patterns, is_read_only);
        state.trace("open").run(Box::pin(open(&state, &self.entity_type))).await?;
        remember_opened(&state);
        Ok(Collection::new(self.opened.get_or_init(|| state).clone()))
    }

    /// The collection for a job that needs none of its declarations to fit.
    pub(crate) async fn open_unchecked(self) -> Result<Arc<CollectionState>> {
        let state = Self::state(self.table?, self.patterns, true);
        state.trace("open").run(open_unchecked(&state)).await.map(|()| state)
    }

    fn state(
        table: Table,
        patterns: Vec<Arc<Declared>>,
        is_read_only: bool,
    ) -> Arc<CollectionState> {
        let model = Arc::new(Model::of::<E>());
        Arc::new(CollectionState::new(table, E::KIND, model, patterns, is_read_only))
    }
}

impl<E> fmt::Debug for CollectionBuilder<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.patterns.iter().map(|it| &it.descriptor.name)).finish()
    }
}
