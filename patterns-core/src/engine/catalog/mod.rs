//! An open collection, and what the catalog says about its patterns.

mod collection;
mod expiries;
mod old_readers;
mod opened;
mod snapshot;
mod terms;

pub(crate) use collection::{CollectionState, READERS_LEASE};
pub(crate) use opened::{opened_collections, remember_opened};
pub(crate) use snapshot::{ActivePattern, CatalogSnapshot, find_declared};
pub(crate) use terms::{HOLDERS_TIME, SCHEDULE_PARTITION, Term};
