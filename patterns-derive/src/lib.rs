//! The derive macros of table-patterns.
//!
//! Applications depend on `table-patterns`, which exports each macro beside its trait.

mod attribute;
mod entity;
mod fields;
mod key;
mod key_part;

use proc_macro::TokenStream;
use syn::{DeriveInput, Error, parse_macro_input};

/// Implements `Entity` from an `#[entity(..)]` attribute.
///
/// | Setting | Is |
/// |---|---|
/// | `kind = "order"` | The name that the type's rows are stored under. It must never change |
/// | `partition = KEY`, `id = KEY` | The two keys |
/// | `upgrades = [Upgrade::remove("fax")]` | Optional: the steps from older shapes, or the name of a function that gives them |
/// | `crate = path` | Optional: where `table_patterns` is, if it was renamed |
///
/// | A `KEY` | Has the type |
/// |---|---|
/// | `customer` | Of that field. In an enum, every variant must have it |
/// | `(placed, number)` | Of a tuple of up to six keys |
/// | `desc(placed)` | `Desc<_>`, which sorts in reverse |
/// | `spread(day, buckets = 16, by = sensor)` | `Spread<_, 16, _>`, with the types of `day` and `sensor` |
/// | `()` | `()`: there is only one |
/// | `"staff"`, `STAFF` | `String`: always this text, or that of this `&str` constant |
/// | <code>\|it\| -> NaiveDate { it.placed.date_naive() }</code> | That the closure gives |
///
/// It stores what the same impl would if it were written by hand, so either can replace the other.
/// The module `table_patterns::key` has an example.
#[proc_macro_derive(Entity, attributes(entity))]
pub fn derive_entity(input: TokenStream) -> TokenStream {
    let input = parse_macro_input!(input as DeriveInput);
    entity::expand(&input).unwrap_or_else(Error::into_compile_error).into()
}

/// Implements `KeyPart` for a struct of one field, or an enum whose variants hold nothing.
///
/// | Type | Is stored, and sorts, as |
/// |---|---|
/// | `struct TenantId(String);` | Its field |
/// | `enum Priority { Low = 1, Urgent = 9 }` | The number: a `u8`, or the type in its `#[repr(..)]` |
/// | `enum Channel { #[key_part("mail")] Mail, #[key_part("fax")] Fax }` | The text |
///
/// Every variant must state its number or its text. Neither its place nor its name is stored in a
/// key, so variants can be added, reordered and renamed. What they state must never change.
///
/// `#[key_part(crate = path)]` on the type says where `table_patterns` is, if it was renamed.
#[proc_macro_derive(KeyPart, attributes(key_part))]
pub fn derive_key_part(input: TokenStream) -> TokenStream {
    let input = parse_macro_input!(input as DeriveInput);
    key_part::expand(&input).unwrap_or_else(Error::into_compile_error).into()
}
