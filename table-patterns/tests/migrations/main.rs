//! Programs whose types change over the data that earlier ones stored.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, missing_docs)]

#[macro_use]
#[path = "../suite/backends.rs"]
mod backends;

use futures::TryStreamExt;
use table_patterns::{
    Clock, Collection, CollectionBuilder, Entity, Error, ErrorKind, KeyRange, Options, Row, Store,
    Value,
    backend::{Operation, RowQuery},
    into_batches,
};

/// Declares an entity with an `id`, these fields and these upgrades. All have one kind, so each is
/// a version of the others.
macro_rules! entity {
    ($name:ident { $($(#[$attribute:meta])* $field:ident: $type:ty),* $(,)? } $($step:expr),* $(,)?) => {
        #[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
        struct $name {
            id: u32,
            $($(#[$attribute])* $field: $type),*
        }

        impl table_patterns::Entity for $name {
            const KIND: &str = "emp";
            type Partition = String;
            type Id = u32;

            fn key(&self) -> (String, u32) {
                ("p".into(), self.id)
            }

            fn upgrades() -> Vec<table_patterns::Upgrade> {
                vec![$($step),*]
            }
        }
    };
}

mod equal;
mod instants;
mod job;
mod nones;
mod old_readers;
mod rebuilt;
mod recorded;
mod renamed;
mod unknown;
mod upgrades;

const TABLE: &str = "staff";

/// The same data, as another process sees it. By its clock, no older one is left to wait for.
fn program(store: &Store) -> Store {
    let later = Clock::system().now() + chrono::TimeDelta::minutes(10);
    store.with_options(Options::default().clock(Clock::starting_at(later)))
}

fn declare<E: Entity>(store: &Store) -> CollectionBuilder<E> {
    program(store).collection(TABLE)
}

async fn open<E: Entity>(store: &Store) -> Collection<E> {
    declare(store).open().await.unwrap()
}

async fn get<E: Entity>(collection: &Collection<E>, id: u32) -> E
where
    (&'static str, u32): table_patterns::AsEntityKey<E>,
{
    collection.get(("p", id)).await.unwrap().unwrap().into_inner()
}

/// Every row of a table but the catalog's.
async fn rows(store: &Store, table: &str) -> Vec<Row> {
    let rows = store.table(table).unwrap().rows(RowQuery::scan(KeyRange::all()));
    let rows: Vec<_> = rows.map_ok(|stored| stored.row).try_collect().await.unwrap();
    rows.into_iter().filter(|row| row.partition != "~catalog").collect()
}

/// Leaves each head as format 1 has it: one commit, and no sections.
async fn drop_digests(store: &Store) {
    let without = |row: Row| {
        let last = row.get("tp_commits").and_then(Value::as_bytes)?.slice(..8);
        Some(Operation::Upsert(row.with("tp_commits", last)))
    };
    for batch in into_batches(rows(store, TABLE).await.into_iter().filter_map(without)) {
        store.table(TABLE).unwrap().commit(&batch).await.unwrap();
    }
}

#[track_caller]
fn assert_refused<T>(result: Result<T, Error>, kind: ErrorKind, cause: &str) {
    let error = result.map(drop).unwrap_err();
    assert!(error.kind() == kind && error.to_string().contains(cause), "{error:?}");
}
