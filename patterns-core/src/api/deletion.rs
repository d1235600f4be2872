//! Deleting a table, on which transactions in other tables may still depend.

use crate::{client::Table, engine::intents::finish_shares_elsewhere, model::Result};

impl Table {
    /// Deletes the table with all its rows, and says whether there was one.
    ///
    /// A transaction whose process died may be recorded only here, so it first finishes those in
    /// the other tables. That takes a request, and a scan for each collection here that has ever
    /// been in a transaction with another table.
    pub async fn delete(&self) -> Result<bool> {
        match finish_shares_elsewhere(self).await {
            Err(error) if error.is_table_gone() => {}
            finished => finished?,
        }
        self.delete_unchecked().await
    }
}
