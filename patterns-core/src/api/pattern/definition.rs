//! The trait that a pattern implements.

use super::binding::Binding;
use crate::{
    client::Store,
    engine::hooks::{
        ActorReplacement, Change, Derived, Descriptor, Erasure, Outbox, RecordedChange, Room,
    },
    model::{Entity, Error, Properties, Result},
};

/// Something that every write of an `E` keeps right. See the [module](super) for an example.
///
/// All methods but [`deliver`](Self::deliver) may run several times for one write, and must give
/// the same answer each time. An error or a panic from one refuses that write.
///
/// A store keeps the patterns that were opened on it, so one that holds a handle to its store keeps
/// that open for good. Use the store that its methods are given.
pub trait Pattern<E: Entity>: Send + Sync + 'static {
    /// What [`CollectionBuilder::add`](crate::CollectionBuilder::add) gives back, to read through.
    type Handle;

    /// The pattern's name and settings.
    fn descriptor(&self) -> Descriptor;

    /// Makes the handle. The binding works once the collection is open.
    fn handle(&self, binding: Binding<E>) -> Self::Handle;

    /// Sets up or checks what the pattern keeps outside the collection, each time that is opened for
    /// writing. An error makes the opening fail before the catalog records anything.
    fn prepare(&self, store: &Store) -> impl Future<Output = Result<()>> + Send {
        let _ = store;
        std::future::ready(Ok(()))
    }

    /// Asked on opening if the catalog has this name and version with another
    /// [shape](Descriptor::shape), such as one from before a default changed. A pattern that
    /// answers `true` must derive and look up in that shape from then on; otherwise it is refused.
    fn keep_shape(&self, stored: &str) -> bool {
        let _ = stored;
        false
    }

    /// States the rows and amounts that `entity` implies.
    ///
    /// This must depend on the entity alone, and never change for a given
    /// [version](Descriptor::version): it is also how the rows of the stored entity are found. If
    /// it does change, writes are refused as [`Incompatible`](crate::ErrorKind::Incompatible).
    fn derive(&self, entity: &E, out: &mut Derived) -> Result<()> {
        let _ = (entity, out);
        Ok(())
    }

    /// Sees each insert, update and delete, and may post messages about it. They are delivered if
    /// and only if the change commits, and it may be shown changes that never do.
    fn changed(&self, change: &Change<'_, E>, outbox: &mut Outbox) -> Result<()> {
        let _ = (change, outbox);
        Ok(())
    }

    /// Acts on committed messages.
    ///
    /// A message may come more than once, late and out of order, so acting on it must be
    /// idempotent. After an error the write still succeeds, and the messages are tried again.
    fn deliver(
        &self,
        store: &Store,
        messages: Vec<Properties>,
    ) -> impl Future<Output = Result<()>> + Send {
        let _ = (store, messages);
        std::future::ready(Err(Error::invalid("the pattern posts messages but has no `deliver`")))
    }

    /// Says, by reading alone, whether all of these messages have been delivered. Asked only if the
    /// descriptor says that the pattern [confirms](Descriptor::confirms).
    fn confirm(
        &self,
        store: &Store,
        messages: Vec<Properties>,
    ) -> impl Future<Output = Result<bool>> + Send {
        let _ = (store, messages);
        std::future::ready(Ok(false))
    }

    /// Lists, in any order, the changes that the pattern keeps under one encoded key of the
    /// collection in `table`. An erasure learns from it which keys the entity has had before.
    fn recorded(
        &self,
        store: &Store,
        table: &str,
        key: (&str, &str),
    ) -> impl Future<Output = Result<Vec<RecordedChange>>> + Send {
        let _ = (store, table, key);
        std::future::ready(Ok(Vec::new()))
    }

    /// Lists the moves and deletes among the [`recorded`](Self::recorded) changes of one encoded
    /// partition, each with its encoded id. Erasing the partition keeps the way through it by these,
    /// so [`erase`](Self::erase) must leave the moves that it does not [cover](Erasure::covers).
    fn recorded_ends(
        &self,
        store: &Store,
        table: &str,
        partition: &str,
    ) -> impl Future<Output = Result<Vec<(String, RecordedChange)>>> + Send {
        let _ = (store, table, partition);
        std::future::ready(Ok(Vec::new()))
    }

    /// Removes what [`deliver`](Self::deliver) has stored of the changes that an erasure
    /// [covers](Erasure::covers). Rows, amounts and blobs need no such code.
    ///
    /// It may be called again, or twice at once. If the pattern [keeps records](Descriptor::keeps_records),
    /// every covered change was delivered before, but a stalled writer may deliver one again. To refuse
    /// that, leave a blank row in its place until a sweep makes the last call, which has a
    /// [`cutoff`](Erasure::cutoff).
    fn erase(&self, store: &Store, erasure: &Erasure) -> impl Future<Output = Result<()>> + Send {
        let _ = (store, erasure);
        std::future::ready(Ok(()))
    }

    /// Replaces an [actor](Change::actor) in what [`deliver`](Self::deliver) has stored for the
    /// collection in `table`, if the pattern [keeps records](Descriptor::keeps_records). A change that
    /// is delivered again must not bring the name back.
    fn replace_actor(
        &self,
        store: &Store,
        table: &str,
        actor: &ActorReplacement,
    ) -> impl Future<Output = Result<()>> + Send {
        let _ = (store, table, actor);
        std::future::ready(Ok(()))
    }

    /// Deletes what the pattern keeps elsewhere for the collection in `table` and no longer needs,
    /// and counts it. [`Store::upkeep`] calls this about once an hour, on one server.
    fn trim(&self, store: &Store, table: &str) -> impl Future<Output = Result<u64>> + Send {
        let _ = (store, table);
        std::future::ready(Ok(0))
    }

    /// Names the text and binary properties to move to blobs, so that the rest fit `room`. Asked
    /// only if the descriptor says that the pattern [offloads](Descriptor::offloads).
    fn offload(&self, properties: &Properties, room: Room) -> Result<Vec<String>> {
        let _ = (properties, room);
        Ok(Vec::new())
    }

    /// Divides the properties among rows that each fit `room`. Asked only if the descriptor says
    /// that the pattern [splits](Descriptor::splits).
    fn split(&self, properties: Properties, room: Room) -> Result<Vec<Properties>> {
        let _ = room;
        Ok(vec![properties])
    }
}
