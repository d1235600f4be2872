//! Concluding the prepared shares of transactions across partitions, which any process may do.
//!
//! `write::across` explains the protocol. Readers need nothing from here: they look through intents.

mod conclude;
mod leftovers;
mod settle;

pub(crate) use conclude::{abort, conclude};
pub(crate) use leftovers::{
    finish_shares_elsewhere, has_committed, is_share_row, note_other_tables, settle_shares,
    share_key, sweep_transactions,
};
pub(crate) use settle::{Undecided, clear_orphan, read_settled};
