//! Typed keys, and the text they are stored as.
//!
//! A [`Key`] is one part, or a tuple of up to six keys. A part is text, an integer, a `bool`, a
//! float, a date or time, a `Uuid`, a [`Decimal`](crate::Decimal), `()`, any key in [`Desc`] or
//! in an `Option`, or a type of your own that implements [`KeyPart`].
//!
//! The encoding is reversible, legal for every string, and sorts as the tuple does, so ranges and
//! prefixes are exact. Ordinary text and numbers stay readable.
//!
//! ```
//! use patterns_core::key::{self, StartsWith};
//!
//! type Name = (String, String, u16);
//! let smith = key::encode(&("Sales".to_owned(), "Smith".to_owned(), 7_u16))?;
//! assert_eq!(smith, "Sales !Smith !00007");
//! assert_eq!(key::decode::<Name>(&smith)?.2, 7);
//! assert!(key::prefix_range::<Name, _>(&("Sales", StartsWith("Sm")))?.contains(&smith));
//! assert!(!key::prefix_range::<Name, _>(&("Sales", "Sm"))?.contains(&smith));
//! # Ok::<(), patterns_core::Error>(())
//! ```

mod codec;
mod encoding;
mod folding;
mod forms;
mod number;
mod optional;
mod range;
mod spread;
mod text;
mod time;

pub use codec::SEPARATOR;
use codec::{Part, Reader, Writer};
pub use encoding::Encoding;
pub use folding::Folding;
pub use range::{KeyPrefix, StartsWith, bounds_range, extending, prefix_range};
pub use spread::{Spread, stable_hash};

use crate::model::{Error, Result};

/// A type that can be a partition, an id or an index value. See the [module](self) for which are;
/// [`KeyPart`] adds your own.
#[diagnostic::on_unimplemented(
    note = "keys are text, numbers, dates, UUIDs, and options and tuples of them; derive or implement `KeyPart` for a type of your own"
)]
pub trait Key: AsKey<Self> + KeyPrefix<Self> + Clone + Send + Sync + 'static {
    #[doc(hidden)]
    fn read_key(reader: &mut Reader<'_>) -> Option<Self>;

    #[doc(hidden)]
    fn describe_key(encoding: &mut Encoding, descending: bool);
}

/// A key `K`, owned or borrowed: `K`, `&K`, `&str` for a `String`, or a tuple of those.
///
/// What an `Option` holds is owned: `Some("ada".into())`.
#[diagnostic::on_unimplemented(message = "`{Self}` is not a form of the key `{K}`")]
pub trait AsKey<K> {
    #[doc(hidden)]
    fn write_key(&self, writer: &mut Writer) -> Result<()>;

    /// The same as [`encode`] of the owned key.
    fn encode_key(&self) -> Result<String> {
        Folding::None.encode(self)
    }
}

/// Makes a type of your own a key part, by storing it as an existing key. It sorts as that does.
///
/// ```
/// use patterns_core::key::{self, KeyPart};
///
/// #[derive(Clone)]
/// struct PatientId(String);
///
/// impl KeyPart for PatientId {
///     type Stored = String;
///     fn to_stored(&self) -> String {
///         self.0.clone()
///     }
///     fn from_stored(text: String) -> Option<Self> {
///         Some(Self(text))
///     }
/// }
///
/// assert_eq!(key::encode(&PatientId("P1001".into()))?, "P1001");
/// # Ok::<(), patterns_core::Error>(())
/// ```
pub trait KeyPart: Clone + Send + Sync + 'static {
    /// The key that stands for this type. Changing it changes the stored keys.
    type Stored: Key;

    /// The key that stands for this value.
    fn to_stored(&self) -> Self::Stored;

    /// The value that a stored key stands for, if any.
    fn from_stored(stored: Self::Stored) -> Option<Self>;
}

impl<P: KeyPart> Part for P {
    fn write(&self, writer: &mut Writer) -> Result<()> {
        self.to_stored().write_key(writer)
    }

    fn read(reader: &mut Reader<'_>) -> Option<Self> {
        Self::from_stored(Key::read_key(reader)?)
    }

    fn describe(encoding: &mut Encoding, descending: bool) {
        P::Stored::describe_key(encoding, descending);
    }
}

/// A key that sorts in reverse, so that the newest or largest comes first.
///
/// Ranges run in stored order: `Desc(9)..=Desc(1)` holds nine keys, and `Desc(1)..=Desc(9)` is
/// refused.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize,
)]
pub struct Desc<T>(pub T);

impl<T: PartialOrd> PartialOrd for Desc<T> {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        other.0.partial_cmp(&self.0)
    }
}

impl<T: Ord> Ord for Desc<T> {
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        other.0.cmp(&self.0)
    }
}

impl<K: Key> Part for Desc<K> {
    fn write(&self, writer: &mut Writer) -> Result<()> {
        writer.reversed(|writer| self.0.write_key(writer))
    }

    fn read(reader: &mut Reader<'_>) -> Option<Self> {
        reader.reversed(K::read_key).map(Desc)
    }

    fn describe(encoding: &mut Encoding, descending: bool) {
        K::describe_key(encoding, !descending);
    }
}

/// The text that a key is stored as.
///
/// Refuses a key of over 512 characters, NaN, a leap second, and a year outside 0 to 9999.
pub fn encode<K: Key>(key: &K) -> Result<String> {
    key.encode_key()
}

impl Folding {
    /// [`encode`] with all the key's text folded.
    pub fn encode<K>(self, key: &(impl AsKey<K> + ?Sized)) -> Result<String> {
        let mut writer = Writer::new(self);
        key.write_key(&mut writer)?;
        writer.finish()
    }
}

impl Encoding {
    /// The encoding of `K`.
    pub fn of<K: Key>() -> Self {
        let mut encoding = Self::empty();
        K::describe_key(&mut encoding, false);
        encoding
    }
}

/// The key that [`encode`] turned into this text. Any other text is
/// [`Corrupt`](crate::ErrorKind::Corrupt).
pub fn decode<K: Key>(encoded: &str) -> Result<K> {
    match read_canonical(encoded) {
        Some((key, None)) => Ok(key),
        _ => Err(not_a_key::<K>(encoded)),
    }
}

/// Decodes the key at the start of the text, and returns what follows the next [`SEPARATOR`]:
/// nothing, if the key is all there is.
pub fn decode_leading<K: Key>(encoded: &str) -> Result<(K, &str)> {
    let (key, rest) = read_canonical(encoded).ok_or_else(|| not_a_key::<K>(encoded))?;
    Ok((key, rest.unwrap_or_default()))
}

/// Parts read leniently. Encoding the result again is what makes decoding strict, for users' own
/// parts too.
fn read_canonical<K: Key>(encoded: &str) -> Option<(K, Option<&str>)> {
    let mut reader = Reader::new(encoded);
    let key = K::read_key(&mut reader)?;
    let rest = reader.rest();
    let read = encoded.len() - rest.map_or(0, |rest| SEPARATOR.len() + rest.len());
    (key.encode_key().ok()? == encoded[..read]).then_some((key, rest))
}

fn not_a_key<K>(encoded: &str) -> Error {
    let wanted = std::any::type_name::<K>();
    Error::corrupt(format!("a stored key is not of type {wanted}")).withholding(encoded)
}
