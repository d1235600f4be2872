//! Spreading one logical partition over several.

use std::marker::PhantomData;

use derive_where::derive_where;

use super::{
    AsKey, Encoding, Folding, Key,
    codec::{Part, Reader, Writer},
};
use crate::model::Result;

/// A hash that is the same on every machine and in every release, and is even modulo small
/// numbers: 64-bit FNV-1a, then MurmurHash3's 64-bit finaliser. It is not cryptographic.
pub fn stable_hash(bytes: &[u8]) -> u64 {
    let mut hash = bytes.iter().fold(0xcbf2_9ce4_8422_2325_u64, |hash, &byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3)
    });
    for factor in [0xff51_afd7_ed55_8ccd, 0xc4ce_b9fe_1a85_ec53] {
        hash = (hash ^ (hash >> 33)).wrapping_mul(factor);
    }
    hash ^ (hash >> 33)
}

/// A partition key that spreads the logical partition `K` over `N` buckets, by the hash of a `By`,
/// which is text unless you name another type.
///
/// Use it when one partition, such as today's, would take more writes than the service gives a
/// partition. A read by key still costs one request, and reading the logical partition one query
/// for each bucket. Same-partition patterns reach over one bucket only. `N` and `By` are part of
/// the stored format: a collection cannot be opened with others.
///
/// ```
/// use patterns_core::key::Spread;
///
/// type Day = Spread<String, 8, u64>;
/// let partition = Day::new("2026-03-01".to_owned(), &17);
/// assert_eq!(partition, Day::new("2026-03-01".to_owned(), &17_u64));
/// assert!(Day::all("2026-03-01".to_owned()).any(|bucket| bucket == partition));
/// ```
///
/// A value of another type would hash to another bucket, so it does not compile:
///
/// ```compile_fail,E0277
/// patterns_core::key::Spread::<(), 8, u64>::new((), &17_u32);
/// ```
///
/// ```compile_fail,E0277
/// patterns_core::key::Spread::<(), 8>::new((), &17);
/// ```
#[derive_where(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash; K)]
pub struct Spread<K, const N: u16, By = String> {
    // The bucket leads, since the service keeps neighbouring partitions on one server.
    bucket: u16,
    key: K,
    #[derive_where(skip(Debug))]
    by: PhantomData<fn() -> By>,
}

impl<K: Key, const N: u16, By> Spread<K, N, By> {
    const BUCKETS: u16 = {
        assert!(N > 0, "a Spread needs at least one bucket");
        N
    };

    /// The bucket of `key` that `by`, usually the entity's id, falls in: the [`stable_hash`] of
    /// its encoding, modulo `N`.
    pub fn new(key: K, by: &(impl AsKey<By> + ?Sized)) -> Self {
        let mut writer = Writer::new(Folding::None);
        writer.limit = usize::MAX;
        // A part with no encoding, such as NaN, leaves those before it: as stable a choice as any.
        let _ = by.write_key(&mut writer);
        let bucket = stable_hash(writer.text.as_bytes()) % u64::from(Self::BUCKETS);
        Self { bucket: bucket as u16, key, by: PhantomData }
    }

    /// Every bucket of `key`, in order.
    pub fn all(key: K) -> impl ExactSizeIterator<Item = Self> + Clone + Send {
        (0..Self::BUCKETS).map(move |bucket| Self { bucket, key: key.clone(), by: PhantomData })
    }

    /// The logical partition.
    pub fn key(&self) -> &K {
        &self.key
    }

    /// The bucket, below `N`.
    pub fn bucket(&self) -> u16 {
        self.bucket
    }
}

impl<K: Key, const N: u16, By: 'static> Part for Spread<K, N, By> {
    fn write(&self, writer: &mut Writer) -> Result<()> {
        self.bucket.write(writer)?;
        self.key.write_key(writer)
    }

    fn read(reader: &mut Reader<'_>) -> Option<Self> {
        let bucket = u16::read(reader).filter(|bucket| *bucket < N)?;
        Some(Self { bucket, key: K::read_key(reader)?, by: PhantomData })
    }

    fn describe(encoding: &mut Encoding, descending: bool) {
        encoding.push_bucket(N, descending);
        K::describe_key(encoding, descending);
    }
}
