//! Whether a partition is in use again, after an erasure of it has failed.
//!
//! Its caller asked to erase what was there at the time. Nobody has asked that of what came later, or
//! of what the partition's users may since have come to rely on.

use std::future::ready;

use chrono::{DateTime, Utc};
use futures::TryStreamExt;

use crate::{
    client::Table,
    engine::format::{Header, RESERVED, header},
    model::{KeyRange, Result, RowQuery, StoredRow},
};

/// Whether it has an entity, of any kind, that was written or removed after `asked_at`.
pub(super) async fn is_in_use(
    table: &Table,
    partition: &str,
    asked_at: DateTime<Utc>,
) -> Result<bool> {
    let rows = RowQuery::partition(partition).keys(KeyRange::new("", RESERVED));
    let rows = table.rows(rows.select(header::BOOKKEEPING));
    Ok(rows.try_filter(|row| ready(shows_use(row, asked_at))).try_next().await?.is_some())
}

/// A job that rewrites an entity passes for a writer here, which errs towards keeping.
pub(super) fn shows_use(row: &StoredRow, asked_at: DateTime<Utc>) -> bool {
    row.timestamp > asked_at
        && header::head_of(row).is_none()
        && !Header::read(&row.properties).is_ok_and(|it| it.is_erased() || it.is_only_a_fence())
}
