//! What each kind of write means, and how it is asked for.

use patterns_core::{Collection, ErrorKind, Result, Transaction};

use super::{CallId, Edit, Item, Key, Shape};

#[derive(Clone, Debug)]
pub(crate) struct Write {
    pub(crate) key: Key,
    pub(crate) intent: Intent,
    pub(crate) edits: Vec<Edit>,
}

/// Those with a number rest on the version that this call wrote.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Intent {
    Insert,
    Upsert,
    Update,
    UpsertWith,
    Remove,
    Save(CallId),
    /// A save that gives only the version.
    Replace(CallId),
    Delete(CallId),
    Require(CallId),
}

impl Write {
    /// What the entity must be after this write, or how the write must be refused.
    pub(crate) fn apply(
        &self,
        call: CallId,
        now: Option<&Item>,
    ) -> std::result::Result<Option<Item>, ErrorKind> {
        use Intent::*;
        let stamp = now.map(|item| item.stamp);
        match self.intent {
            Insert if now.is_some() => Err(ErrorKind::AlreadyExists),
            Update if now.is_none() => Err(ErrorKind::NotFound),
            Save(held) | Replace(held) | Delete(held) | Require(held) if stamp != Some(held) => {
                Err(ErrorKind::Conflict)
            }
            Insert | Upsert => Ok(Some(self.make(call, None))),
            Update | UpsertWith | Save(_) | Replace(_) => Ok(Some(self.make(call, now))),
            Remove | Delete(_) => Ok(None),
            Require(_) => Ok(now.cloned()),
        }
    }

    /// The edits, made to an item or to a blank one.
    pub(crate) fn make(&self, call: CallId, from: Option<&Item>) -> Item {
        from.cloned().unwrap_or_else(|| Item::blank(self.key)).edited(call, &self.edits)
    }

    /// Asks for a write that rests on no held version.
    pub(crate) fn add_to<'a, E: Shape>(
        &self,
        transaction: &'a mut Transaction,
        to: &Collection<E>,
        call: CallId,
    ) -> &'a mut Transaction {
        match self.intent {
            Intent::Insert => transaction.insert(to, &E::wrap(self.make(call, None))),
            Intent::Upsert => transaction.upsert(to, &E::wrap(self.make(call, None))),
            Intent::Update => transaction.update(to, self.key.parts(), self.updater(call)),
            Intent::UpsertWith => transaction.upsert_with(to, self.key.parts(), self.maker(call)),
            _ => transaction.remove(to, self.key.parts()),
        }
    }

    pub(crate) fn updater<E: Shape>(&self, call: CallId) -> impl FnMut(&mut E) + use<E> {
        let write = self.clone();
        move |entity| *entity = E::wrap(write.make(call, Some(entity.item())))
    }

    pub(crate) fn maker<E: Shape>(
        &self,
        call: CallId,
    ) -> impl FnMut(Option<E>) -> Result<E> + use<E> {
        let write = self.clone();
        move |entity| Ok(E::wrap(write.make(call, entity.as_ref().map(E::item))))
    }
}
