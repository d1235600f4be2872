//! Emptying the outbox of the messages about what is erased.
//!
//! They are delivered, so that a pattern which keeps records can put a blank in the place of each. A
//! message of another pattern is dropped if it cannot be delivered.

use std::sync::Arc;

use futures::TryStreamExt;

use super::record::Subject;
use crate::{
    client::{Attempt, read_rows},
    engine::{
        catalog::{CatalogSnapshot, CollectionState},
        hooks::Erasure,
        intents::{Undecided, settle_shares},
        journal::{Concern, deliver_rows},
        outbox::{Message, outbox_prefix, read_outbox, with_only},
    },
    model::{Address, Error, ErrorKind, KeyRange, Operation, Result, RowQuery, StoredRow, limits},
};

/// How many outbox rows are held at once.
const ROWS: usize = 32;

struct Clearing<'a> {
    collection: &'a Arc<CollectionState>,
    catalog: Arc<CatalogSnapshot>,
    subject: &'a Subject,
    /// Without one, only the patterns that keep records are served.
    erasure: Option<&'a Erasure>,
}

/// Brings the patterns that keep records up to date about a subject.
pub(super) async fn deliver_records(
    collection: &Arc<CollectionState>,
    subject: &Subject,
) -> Result<()> {
    let catalog = collection.catalog().await?;
    if !catalog.active.iter().any(|it| it.descriptor().keeps_records) {
        return Ok(());
    }
    Clearing { collection, catalog, subject, erasure: None }.run().await
}

/// Leaves no message about a change that the erasure covers, and none that names a group of sums.
pub(super) async fn clear_outbox(
    collection: &Arc<CollectionState>,
    erasure: &Erasure,
) -> Result<()> {
    let subject = &Subject { partition: erasure.partition.clone(), id: erasure.id.clone() };
    let catalog = collection.catalog().await?;
    Clearing { collection, catalog, subject, erasure: Some(erasure) }.run().await
}

impl Clearing<'_> {
    async fn run(&self) -> Result<()> {
        let (table, keys) = (&self.collection.table, outbox_prefix(self.collection.kind));
        let outbox = RowQuery::partition(&self.subject.partition).keys(KeyRange::prefix(&keys));
        let mut chunks = table.rows(outbox).try_chunks(ROWS);
        while let Some(mut rows) = chunks.try_next().await.map_err(|failed| failed.1)? {
            // A transaction's share holds values too, and messages that it has yet to write.
            let mut unsettled = settle_shares(self.collection, &mut rows, Undecided::Abort).await;
            unsettled.pop().map_or(Ok(()), |(_, error)| Err(error))?;
            let damaged: Vec<_> = rows.extract_if(.., |row| read_outbox(row).is_err()).collect();
            if let (Some(row), Some(_)) = (damaged.first(), &self.subject.id) {
                let row = limits::describe(row);
                return Err(Error::corrupt(format!(
                    "{row} is damaged, and may hold the entity's values; delete that row"
                )));
            }
            table.delete_unchanged(&damaged).await?;
            table.retry(rows, |rows| self.attempt(rows)).await?;
        }
        Ok(())
    }

    fn keeps_records(&self, pattern: &str) -> bool {
        self.catalog.active.iter().any(|it| it.id == pattern && it.descriptor().keeps_records)
    }

    fn concerns(&self, message: &Message) -> bool {
        let Message::Posted { pattern, about, .. } = message else { return self.erasure.is_some() };
        // A message of format 1 does not say whom it is about.
        let ids = about.as_ref().zip(self.subject.id.as_ref());
        ids.is_none_or(|((of, _), id)| of == id)
            && (self.erasure.is_some() || self.keeps_records(pattern))
    }

    /// Only reading the rows again shows that their messages are gone.
    async fn attempt(&self, mut rows: Vec<StoredRow>) -> Result<Attempt<(), Vec<StoredRow>>> {
        let (table, concerns) = (&self.collection.table, |it: &Message| self.concerns(it));
        let holds_any =
            |row: &StoredRow| read_outbox(row).is_ok_and(|it| it.1.iter().any(concerns));
        rows.retain(holds_any);
        if rows.is_empty() {
            return Ok(Attempt::Done(()));
        }
        let results = deliver_rows(self.collection, &rows, Concern::Chosen(&concerns)).await?;
        let mut now = read_rows(table, rows.iter().map(|row| Address::of(row)).collect()).await;
        let mut left = Vec::new();
        for (row, result) in rows.iter().zip(results) {
            let row = now.remove(&Address::of(row)).transpose()?.flatten();
            let Some(row) = row.filter(holds_any) else { continue };
            let is_cleared = match result {
                Ok(()) => false,
                Err(cause) => self.drop_failed(&row, cause).await?,
            };
            left.extend((!is_cleared).then_some(row));
        }
        let busy = Error::new(ErrorKind::Unavailable, "delivered messages stayed in the outbox");
        Ok(if left.is_empty() { Attempt::Done(()) } else { Attempt::Again(left, busy) })
    }

    /// Takes the covered messages out of a row, if none of them must be delivered. Gives false if
    /// the row has changed.
    async fn drop_failed(&self, row: &StoredRow, cause: Error) -> Result<bool> {
        let ((_, messages), mut kept) = (read_outbox(row)?, Vec::new());
        for message in &messages {
            let goes = match (message, self.erasure) {
                (Message::Recount, _) => false,
                // It names no more than its total's rows do, and waits for somebody to correct the sums.
                (Message::Sums { .. }, _) if cause.kind() == ErrorKind::Overflow => false,
                _ if !self.concerns(message) => false,
                (Message::Posted { pattern, about, .. }, Some(erasure))
                    if !self.keeps_records(pattern)
                        && (about.is_some() || erasure.id.is_none()) =>
                {
                    let change: Vec<_> = about.iter().map(|(id, at)| (id.as_str(), *at)).collect();
                    !erasure.extends_to(&change).await?.contains(&false)
                }
                _ => return Err(cause.context("a waiting message must be delivered first")),
            };
            kept.extend((!goes).then_some(message));
        }
        let change = match kept.len() {
            all if all == messages.len() => return Ok(true),
            0 => Operation::delete_if_unchanged(row),
            _ => Operation::put_if_unchanged(with_only(row, &kept)?, Some(&row.etag)),
        };
        Ok(self.collection.table.commit_what_applies(vec![change]).await? == 1)
    }
}
