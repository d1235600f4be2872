//! The stored form of a transaction across partitions: its record, and the intents that point to it.

use bytes::Bytes;

use super::bookkeeping::{RESERVED, damaged, text};
use crate::{
    client::Table,
    model::{
        Address, Properties, Result, Row, Value, limits,
        pack::{put_sized, take_text},
    },
};

/// On the rows, other than heads, that a prepared share adds to its partition.
pub(crate) const INTENT: &str = "tp_intent";
pub(super) const DECISION: &str = "tp_decision";
const SHARES: &str = "tp_shares";

/// A row, which may be in another table than the row that names it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Place {
    table: Option<String>,
    pub(crate) address: Address,
}

impl Place {
    /// A row of `table`, as a row of `from` names it.
    pub(crate) fn new(table: &Table, address: Address, from: &Table) -> Self {
        let is_elsewhere = !table.name().eq_ignore_ascii_case(from.name());
        Self { table: is_elsewhere.then(|| table.name().to_owned()), address }
    }

    pub(crate) fn table(&self, from: &Table) -> Result<Table> {
        self.table.as_ref().map_or_else(|| Ok(from.clone()), |name| from.store().table(name))
    }

    /// The name of its table, if that is another.
    pub(crate) fn other_table(self) -> Option<String> {
        self.table
    }

    fn put(&self, out: &mut Vec<u8>) {
        for text in
            [self.table.as_deref().unwrap_or_default(), &self.address.partition, &self.address.key]
        {
            put_sized(text.as_bytes(), out);
        }
    }

    fn take(bytes: &mut &[u8]) -> Option<Self> {
        let table = Some(take_text(bytes)?).filter(|name| !name.is_empty());
        let address = Address { partition: take_text(bytes)?, key: take_text(bytes)? };
        Some(Self { table, address })
    }
}

/// Says that a row belongs to a share of a transaction which is prepared and not yet concluded.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Intent {
    /// Where the transaction's record is, once it has one.
    pub(crate) record: Place,
    /// The RowKey, in the row's own partition, of the stored share.
    pub(crate) share: String,
    /// False on an entity that the transaction has only read.
    pub(crate) changes: bool,
}

impl Intent {
    pub(crate) fn to_bytes(&self) -> Bytes {
        let mut out = vec![self.changes.into()];
        self.record.put(&mut out);
        put_sized(self.share.as_bytes(), &mut out);
        out.into()
    }

    pub(crate) fn from_bytes(mut bytes: &[u8]) -> Option<Self> {
        let changes = *bytes.split_off_first()? != 0;
        Some(Self { changes, record: Place::take(&mut bytes)?, share: take_text(&mut bytes)? })
    }

    /// The intent on a row that is not a head.
    pub(crate) fn on(row: &Row) -> Result<Option<Self>> {
        let read = |value: &Value| value.as_bytes().and_then(|bytes| Self::from_bytes(bytes));
        let intent = row.get(INTENT).map(|value| read(value).ok_or_else(|| damaged(INTENT)));
        intent.transpose().map_err(|error| error.context(limits::describe(row)))
    }

    pub(crate) fn share_in(&self, partition: &str) -> Address {
        Address { partition: partition.to_owned(), key: self.share.clone() }
    }
}

/// What a record says. The first record to be inserted decides, and none is ever changed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Decision {
    Committed,
    Aborted,
}

/// What the RowKeys of the records begin with whose deciding share begins with an entity of `kind`.
pub(crate) fn record_prefix(kind: &str) -> String {
    format!("{RESERVED}{kind}:{RESERVED}transaction:")
}

/// The record of a commit lists the prepared shares, so that a sweep can finish them.
pub(crate) fn committed_record(at: &Address, shares: &[Place]) -> Row {
    let mut listed = Vec::new();
    shares.iter().for_each(|share| share.put(&mut listed));
    at.row(Properties::new()).with(DECISION, "committed").with(SHARES, listed)
}

pub(crate) fn aborted_record(at: &Address) -> Row {
    at.row(Properties::new()).with(DECISION, "aborted")
}

/// A record's decision, and the shares that it lists.
pub(crate) fn read_record(row: &Row) -> Result<(Decision, Vec<Place>)> {
    let read = || match text(&row.properties, DECISION)? {
        "aborted" => Some((Decision::Aborted, Vec::new())),
        "committed" => {
            let (mut listed, mut shares) = (&row.get(SHARES)?.as_bytes()?[..], Vec::new());
            while !listed.is_empty() {
                shares.push(Place::take(&mut listed)?);
            }
            Some((Decision::Committed, shares))
        }
        _ => None,
    };
    read().ok_or_else(|| damaged(DECISION).context(limits::describe(row)))
}
