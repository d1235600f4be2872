//! The pattern.

use std::time::Duration;

use patterns_core::{
    Entity, Error, ErrorKind, Properties, Result, Store, Table, limits,
    pattern::{
        ActorReplacement, Binding, Change, Descriptor, Erasure, Outbox, Pattern, RecordedChange,
    },
};

use crate::{
    feed::Feed,
    stored::{
        backup, erase,
        layout::{Layout, Settings, is_missing},
        queue,
        record::Record,
        trim::trim_all,
    },
};

const MOST_SHARDS: u32 = 32;

/// Offers each insert, update and delete of a collection to named, durable consumers.
///
/// Use it to keep a cache, a search index or another service in step with a collection.
///
/// - **Rows:** two for each change, in the feed's own table, until every consumer has acknowledged
///   it and it is a [day](Self::retain) old.
/// - **Cost:** a write takes one more request to deliver and one to clear its outbox, however many
///   consumers there are. An idle consumer's poll is one request.
/// - **Guarantee:** every committed change arrives at least once unless it is erased, and no other
///   does. One entity's changes arrive in order; one that is repeated has its earlier
///   [position](crate::FeedPosition).
///
/// ```
/// use futures::TryStreamExt;
/// use patterns_core::{Entity, MemoryBackend, Store};
/// use patterns_feed::ChangeFeed;
///
/// #[derive(Clone, serde::Serialize, serde::Deserialize)]
/// struct Order { shop: String, id: u32, total: i64 }
///
/// impl Entity for Order {
///     const KIND: &str = "order";
///     type Partition = String;
///     type Id = u32;
///     fn key(&self) -> (String, u32) { (self.shop.clone(), self.id) }
/// }
///
/// # #[tokio::main] async fn main() -> patterns_core::Result<()> {
/// let mut shop = Store::new(MemoryBackend::new()).collection::<Order>("orders");
/// let feed = shop.add(ChangeFeed::new("changes"));
/// let orders = shop.open().await?;
/// orders.insert(&Order { shop: "north".into(), id: 7, total: 500 }).await?;
///
/// let mut mailer = feed.consumer("mailer").await?;
/// while let Some(change) = mailer.try_next().await? {
///     if let Some(after) = change.after() {
///         assert_eq!(after.entity()?.total, 500);
///     }
///     change.ack().await?;
/// #   break;
/// }
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct ChangeFeed {
    settings: Settings,
    redacted: Vec<String>,
}

impl ChangeFeed {
    /// A feed in the table of this name: 3 to 40 ASCII letters and digits. Collections may share the
    /// table, and each has its own consumers. The pattern's name is the table's, in lower case.
    pub fn new(table: impl Into<String>) -> Self {
        let settings = Settings { table: table.into(), shards: 1, retention: None };
        Self { settings, redacted: Vec::new() }
    }

    /// Spreads the feed over 1 to 32 partitions, of which one takes about 300 changes a second. A
    /// poll sends a request to each. This cannot change later.
    pub fn spread(mut self, partitions: u32) -> Self {
        self.settings.shards = partitions;
        self
    }

    /// How long a change stays after it was first read, even if every consumer has acknowledged it: a
    /// day by default. A new name can go back that far, and a second delivery is dropped that long.
    ///
    /// A writable `open` records it, and of those that any programs have declared for the collection
    /// the longest holds. To shorten it, see
    /// [`forget_old_retentions`](patterns_core::Upkeep::forget_old_retentions). Just removing the
    /// call ends nothing, so declare the shorter time.
    pub fn retain(mut self, time: Duration) -> Self {
        self.settings.retention = Some(time);
        self
    }

    /// [Withholds](crate::Snapshot::withheld) a field's values, here and in every other pattern of
    /// the collection that records changes. See [`Descriptor::redact`].
    pub fn redact(mut self, field: impl Into<String>) -> Self {
        self.redacted.push(field.into());
        self
    }

    /// For a tool that has copied a feed's table row by row while that was in use, and after the
    /// tables of its collections: adds the changes that moved past it meanwhile.
    pub async fn complete_copy(from: &Table, to: &Table) -> Result<()> {
        backup::complete_copy(from, to).await
    }

    fn check(&self) -> Result<()> {
        let Settings { table, shards, .. } = &self.settings;
        limits::check_table_name(table).map_err(|error| error.context("a feed's name"))?;
        if !(1..=MOST_SHARDS).contains(shards) {
            let message = format!("a spread of {shards}; use 1 to {MOST_SHARDS}");
            return Err(Error::new(ErrorKind::InvalidInput, message));
        }
        Ok(())
    }
}

impl<E: Entity> Pattern<E> for ChangeFeed {
    type Handle = Feed<E>;

    fn descriptor(&self) -> Descriptor {
        let shape = format!("change feed with a spread of {}", self.settings.shards);
        let descriptor = Descriptor::new(self.settings.pattern_name()).shape(shape);
        let descriptor = self.settings.retention.into_iter().fold(descriptor, Descriptor::retain);
        let descriptor = self.redacted.iter().fold(descriptor, Descriptor::redact);
        let descriptor = descriptor.derives_nothing().with_eras().keeps_records().readers_deliver();
        self.check().err().into_iter().fold(descriptor.sees_erased_partitions(), Descriptor::refuse)
    }

    fn handle(&self, binding: Binding<E>) -> Feed<E> {
        Feed::new(self.settings.clone(), binding)
    }

    async fn prepare(&self, store: &Store) -> Result<()> {
        self.settings.prepare(store).await
    }

    async fn trim(&self, store: &Store, table: &str) -> Result<u64> {
        match trim_all(&Layout::new(&self.settings, store, table, E::KIND)?).await {
            // A feed's table is deleted once the pattern is dropped.
            Err(error) if is_missing(&error) => Ok(0),
            trimmed => trimmed,
        }
    }

    fn changed(&self, change: &Change<'_, E>, outbox: &mut Outbox) -> Result<()> {
        outbox.post(Record::message(change)?);
        Ok(())
    }

    async fn deliver(&self, store: &Store, messages: Vec<Properties>) -> Result<()> {
        let layout = |collection: &str| Layout::new(&self.settings, store, collection, E::KIND);
        queue::deliver(layout, messages).await
    }

    async fn recorded(
        &self,
        store: &Store,
        table: &str,
        key: (&str, &str),
    ) -> Result<Vec<RecordedChange>> {
        erase::recorded(&Layout::new(&self.settings, store, table, E::KIND)?, key).await
    }

    async fn recorded_ends(
        &self,
        store: &Store,
        table: &str,
        partition: &str,
    ) -> Result<Vec<(String, RecordedChange)>> {
        erase::recorded_ends(&Layout::new(&self.settings, store, table, E::KIND)?, partition).await
    }

    async fn erase(&self, store: &Store, erasure: &Erasure) -> Result<()> {
        erase::erase(&Layout::new(&self.settings, store, erasure.table(), E::KIND)?, erasure).await
    }

    async fn replace_actor(
        &self,
        store: &Store,
        table: &str,
        actor: &ActorReplacement,
    ) -> Result<()> {
        let layout = Layout::new(&self.settings, store, table, E::KIND)?;
        erase::replace_actor(&layout, actor.name(), actor.replacement()).await
    }
}
