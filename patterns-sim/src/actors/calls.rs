//! Making a write through the public API, and telling the oracle before and after.

use std::time::Duration;

use patterns_core::{Collection, Held, Receipt, Result, Transaction};
use tokio::time::timeout;

use super::Process;
use crate::{
    model::{CallId, Edit, Intent, Item, Key, Kind, Write},
    oracle::{Answer, Ending},
    violation::Verdict,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Form {
    /// One write of an item.
    Lone,
    Transaction,
    /// Writes of items, all with one intent that needs no held version.
    Bulk,
}

/// One call. It writes no entity twice.
pub(super) struct Wish {
    pub(super) form: Form,
    pub(super) writes: Vec<Write>,
    /// The version that one of the writes rests on.
    pub(super) held: Option<Held<Item>>,
    /// When the caller gives up waiting.
    pub(super) patience: Option<Duration>,
}

impl Wish {
    pub(super) fn new(form: Form, writes: Vec<Write>) -> Self {
        Self { form, writes, held: None, patience: None }
    }

    pub(super) fn lone(key: Key, intent: Intent, edit: Edit) -> Self {
        Self::of(Write { key, intent, edits: vec![edit] })
    }

    pub(super) fn of(write: Write) -> Self {
        Self::new(Form::Lone, vec![write])
    }
}

impl Process {
    /// Says whether all of the call was acknowledged.
    pub(super) async fn call(&self, wish: Wish) -> Verdict<bool> {
        let Wish { form, writes, patience, .. } = &wish;
        let units = || writes.chunks(if *form == Form::Transaction { writes.len() } else { 1 });
        let call = self.world.oracle.lock().begin(units());
        self.world.trace(&self.name, format_args!("#{call} {form:?} {writes:?}"));
        let answers = self.dispatch(call, &wish);
        let answers = match patience {
            Some(patience) => timeout(*patience, answers).await.unwrap_or_default(),
            None => answers.await,
        };
        let (mut answers, mut is_acknowledged) = (answers.into_iter(), true);
        for unit in units() {
            let (key, ending): (_, Ending) = (unit[0].key, answers.next());
            self.world.trace(&self.name, format_args!("#{call} {key:?} = {ending:?}"));
            let scenario = &self.world.scenario;
            self.world.oracle.lock().end((call, key), &ending, scenario, |it| self.excuses(it))?;
            is_acknowledged &= matches!(ending, Some(Ok(_)));
        }
        Ok(is_acknowledged)
    }

    async fn dispatch(&self, call: CallId, wish: &Wish) -> Vec<Result<Answer>> {
        let items = self.schema.items.acting_as(call.to_string());
        let receipts = match wish.form {
            Form::Lone => return vec![self.lone(&items, call, wish).await],
            Form::Bulk => bulk(&items, call, &wish.writes).await,
            Form::Transaction => vec![self.transaction(&items, call, wish).commit().await],
        };
        receipts.into_iter().map(|receipt| receipt.map(bare)).collect()
    }

    async fn lone(&self, items: &Collection<Item>, call: CallId, wish: &Wish) -> Result<Answer> {
        let write = &wish.writes[0];
        let key = write.key.parts();
        let written = match (write.intent, &wish.held) {
            (Intent::Insert, _) => items.insert(&write.make(call, None)).await?,
            (Intent::Upsert, _) => items.upsert(&write.make(call, None)).await?,
            (Intent::Update, _) => items.update(key, write.updater(call)).await?,
            (Intent::UpsertWith, _) => items.upsert_with(key, write.maker(call)).await?,
            (Intent::Replace(_), Some(held)) => {
                items.replace_if(&write.make(call, Some(held)), held.version()).await?
            }
            (Intent::Save(_), Some(held)) => {
                let mut held = edited(call, write, held);
                items.save(&mut held).await.map(|_| held)?
            }
            (Intent::Delete(_), Some(held)) => return items.delete(held).await.map(bare),
            _ => return items.remove(key).await.map(bare),
        };
        self.hold([written.clone()]);
        Ok(Answer { receipt: written.receipt(), item: Some(written.into_inner()) })
    }

    fn transaction(&self, items: &Collection<Item>, call: CallId, wish: &Wish) -> Transaction {
        let mut transaction = items.store().transaction();
        for write in &wish.writes {
            match (write.intent, &wish.held, &self.schema.memos) {
                (Intent::Save(_), Some(held), _) => {
                    transaction.save(items, &edited(call, write, held))
                }
                (Intent::Delete(_), Some(held), _) => transaction.delete(items, held),
                (Intent::Require(_), Some(held), _) => transaction.require(items, held),
                (.., Some(memos)) if write.key.kind == Kind::Memo => {
                    write.add_to(&mut transaction, &memos.acting_as(call.to_string()), call)
                }
                _ => write.add_to(&mut transaction, items, call),
            };
        }
        transaction
    }
}

async fn bulk(items: &Collection<Item>, call: CallId, writes: &[Write]) -> Vec<Result<Receipt>> {
    let made = || Vec::from_iter(writes.iter().map(|write| write.make(call, None)));
    let keys: Vec<_> = writes.iter().map(|write| write.key.parts()).collect();
    let outcome = match writes[0].intent {
        Intent::Insert => items.insert_many(made()).await,
        Intent::Upsert => items.upsert_many(made()).await,
        Intent::Remove => items.remove_many(keys).await,
        _ => {
            let makers: Vec<_> = writes.iter().map(|write| write.maker(call)).collect();
            items.upsert_many_with(keys.into_iter().zip(makers)).await
        }
    };
    outcome.into_iter().collect()
}

fn bare(receipt: Receipt) -> Answer {
    Answer { receipt, item: None }
}

fn edited(call: CallId, write: &Write, held: &Held<Item>) -> Held<Item> {
    let mut edited = held.clone();
    *edited = write.make(call, Some(held));
    edited
}
