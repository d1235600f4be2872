use std::{collections::HashSet, fmt::Debug};

use chrono::{DateTime, NaiveDate, Utc};
use patterns_core::{
    AsEntityKey, Decimal, Entity, ErrorKind,
    key::{
        AsKey, Desc, Encoding, Folding, Key, KeyPart, SEPARATOR, Spread, decode, decode_leading,
        encode, stable_hash,
    },
    limits::check_keys,
};
use proptest::{prelude::*, sample::select};
use uuid::Uuid;

use crate::{
    mutation::damage_text,
    strategies::{check, decimal, text, time},
};

fn sorts_and_decodes<K: Key + PartialOrd + Debug>(a: &K, b: &K) {
    let (encoded, other) = (encode(a).unwrap(), encode(b).unwrap());
    assert_eq!(Some(encoded.cmp(&other)), a.partial_cmp(b), "{encoded:?} and {other:?}");
    assert_eq!(&decode::<K>(&encoded).unwrap(), a);
    assert!(encoded.is_ascii() && !encoded.contains(',') && !encoded.starts_with('~'));
    check_keys("", &encoded).unwrap();
    let longer = format!("{encoded}{SEPARATOR}~01");
    assert_eq!(decode_leading::<K>(&longer).unwrap(), (a.clone(), "~01"));
}

/// Checks a part alone, descending, and followed by a part that sorts the other way.
fn check_part<K: Key + PartialOrd + Debug>(part: impl Strategy<Value = K> + Clone) {
    check(300, (part.clone(), part), |(a, b)| {
        sorts_and_decodes(&a, &b);
        sorts_and_decodes(&Desc(a.clone()), &Desc(b.clone()));
        sorts_and_decodes(&(a.clone(), 9_u8), &(b.clone(), 0));
        sorts_and_decodes(&(Desc(a), 9_u8), &(Desc(b), 0));
    });
}

#[test]
fn integers_decode_back_and_sort_numerically() {
    macro_rules! widths {
        ($($int:ty),*) => {$(
            check_part(prop_oneof![any::<$int>(), select(vec![<$int>::MIN, !0, 0, 1, <$int>::MAX])]);
        )*};
    }
    widths!(u8, u16, u32, u64, u128, usize, i8, i16, i32, i64, i128, isize);
    sorts_and_decodes(&-1, &11);
    sorts_and_decodes(&11, &100);
}

#[test]
fn floats_and_decimals_decode_back_and_sort_numerically() {
    check_part(prop::num::f64::ANY.prop_filter("a number", |number| !number.is_nan()));
    check_part(prop::num::f32::ANY.prop_filter("a number", |number| !number.is_nan()));
    check_part(decimal());
    assert_eq!(encode(&-0.0).unwrap(), encode(&0.0).unwrap());
    assert_eq!(encode(&Decimal::new(150, 2)).unwrap(), encode(&Decimal::new(15, 1)).unwrap());
}

#[test]
fn times_uuids_and_bools_decode_back_and_sort() {
    check_part(time(0));
    check_part(time(0).prop_map(|time| time.naive_utc()));
    check_part(time(0).prop_map(|time| time.date_naive()));
    check_part(time(0).prop_map(|time| time.time()));
    check_part(any::<u128>().prop_map(Uuid::from_u128));
    check_part(any::<bool>());
}

#[test]
fn text_and_nested_tuples_decode_back_and_sort() {
    check(5000, [text(), text(), text(), text()], |[a, b, c, d]| {
        sorts_and_decodes(&(a.clone(), b.clone()), &(c.clone(), d.clone()));
        sorts_and_decodes(&(a.clone() + &b, c), &(a + &d, b));
    });
    check_part(text());
    check_part((
        (any::<bool>(), text()),
        Just(()),
        text().prop_map(Desc),
        -2..2_i8,
        text(),
        0..2_u8,
    ));
}

#[test]
fn options_decode_back_and_sort_with_none_first() {
    use prop::option::of;
    check_part(of(text()));
    check_part(of(-2..2_i8));
    check_part(of(Just(())));
    check_part(of(of(text().prop_map(Desc))));
    check_part((of((of(any::<bool>()), text())), of(decimal())));
    assert!(["", "2", "1", "0 !a"].iter().all(|text| decode::<Option<String>>(text).is_err()));
}

#[test]
fn an_encoding_says_how_far_an_option_reaches() {
    let encodings = [
        Encoding::of::<(Option<u8>, bool)>(),
        Encoding::of::<Option<(u8, bool)>>(),
        Encoding::of::<Desc<Option<u8>>>(),
        Encoding::of::<Option<Desc<u8>>>(),
        Encoding::of::<Option<Option<u8>>>(),
    ];
    let expected = [
        "(optional u8, bool)",
        "optional (u8, bool)",
        "descending optional u8",
        "optional descending u8",
        "optional optional u8",
    ];
    assert_eq!(encodings.map(|it| it.to_string()), expected);
}

#[test]
fn the_encoding_is_fixed_for_good() {
    #[track_caller]
    fn golden<K: Key>(key: K, stored: &str) {
        assert_eq!(encode(&key).unwrap(), stored);
    }
    let text = String::from;
    let time: DateTime<Utc> = "2026-03-01T09:30:00.5Z".parse().unwrap();
    golden(text("ada@example.com"), "ada@example.com");
    golden(text("d'Arcy van Dyke"), "d'Arcy van Dyke");
    golden(text("#/?\\,"), "\"~.~>~[~+~");
    golden(text("é~\n😀"), "}006h}003i \"0a}2r5s");
    golden(text("a  !b "), "a $ $!b $");
    golden((text("Sales"), 7_u32), "Sales !0000000007");
    golden((text(""), (), true), " ! !1");
    golden(Desc(text("Ab")), "be9dz");
    golden((5_i16, -1_i16, i16::MIN), "00005 !-32767 !-00000");
    golden(Desc((7_u8, 5_i8, true)), "248 !-122 !0");
    golden((1.0_f64, -1.0_f32), "bff0000000000000 !407fffff");
    golden(time, "2026-03-01T09:30:00.500000000Z");
    golden(time.naive_utc(), "2026-03-01T09:30:00.500000000");
    golden((time.date_naive(), time.time()), "2026-03-01 !09:30:00.500000000");
    golden(Desc(time), "7973-96-98T90:69:99.499999999Z");
    golden(Uuid::from_u128(0xab), "00000000-0000-0000-0000-0000000000ab");
    golden((Decimal::new(12340, 3), Decimal::ZERO), "02_12.34 !01_0");
    golden(Decimal::new(-1234, 2), "-97_87.65z");
    golden((None::<u8>, Some(7_u8), Some(None::<u8>)), "0 !1 !007 !1 !0");
    golden(Desc((None::<u8>, Some(7_u8))), "1 !0 !248");
    golden(Spread::<_, 16>::new(text("day"), "sensor-17"), "00001 !day");
}

#[test]
fn the_hash_is_fixed_for_good() {
    assert_eq!(stable_hash(b""), 0xefd0_1f60_ba99_2926);
    assert_eq!(stable_hash(b"sensor-17"), 0x037f_9d5c_90f3_9211);
}

#[test]
fn consecutive_ids_spread_evenly_over_the_buckets() {
    let mut sizes = [0; 16];
    for id in 0..16_000_u32 {
        sizes[usize::from(Spread::<(), 16, u32>::new((), &id).bucket())] += 1;
    }
    assert!(sizes.iter().all(|size| (880..1120).contains(size)), "{sizes:?}");
    let all: Vec<_> = Spread::<u8, 3>::all(9).collect();
    assert_eq!(all.iter().map(Spread::bucket).collect::<Vec<_>>(), [0, 1, 2]);
    sorts_and_decodes(&all[2], &all[0]);
    assert!(decode::<Spread<u8, 3>>("00003 !009").is_err());
}

#[test]
fn keys_that_a_naive_scheme_confuses_are_distinct() {
    let parts = ["a//b", "a##b", "/srv/x", "", "x'y", "x''y", "Kim", "kim", "ab", "a", "bc", "c"];
    let mut seen = HashSet::new();
    for (first, second) in parts.iter().flat_map(|a| parts.map(|b| (a.to_string(), b.to_owned()))) {
        let key = (first, second);
        let encoded = encode(&key).unwrap();
        assert_eq!(decode::<(String, String)>(&encoded).unwrap(), key);
        assert!(seen.insert(encoded));
    }
}

#[test]
fn a_damaged_key_is_corrupt_or_exactly_another_key() {
    type Wide = (String, Desc<String>, i16, Desc<Decimal>, Desc<DateTime<Utc>>, (f32, Uuid, bool));
    let key = (text(), text(), any::<i16>(), decimal(), time(0));
    check(3000, (key, any::<usize>(), 0..3_usize, text()), |(key, at, cut, patch)| {
        let last = (1.5, Uuid::nil(), true);
        let key: Wide = (key.0, Desc(key.1), key.2, Desc(key.3), Desc(key.4), last);
        let mut damaged = encode(&key).unwrap();
        let at = at % damaged.len();
        damaged.replace_range(at..(at + cut).min(damaged.len()), &patch);
        match decode::<Wide>(&damaged) {
            Ok(other) => assert_eq!(encode(&other).unwrap(), damaged),
            Err(error) => assert_eq!(error.kind(), ErrorKind::Corrupt),
        }
    });
    for damaged in ["7", "+07", "007 !", "256", ""] {
        assert!(decode::<u8>(damaged).unwrap_err().to_string().contains("u8"));
    }
}

/// Damage to a key of one type leaves no key, or the only encoding of another, which sorts as it does.
fn check_damage<K: Key + PartialOrd + Debug>(part: impl Strategy<Value = K>) {
    let pieces = [" !", " $", " \"", "}", "~", "z", "+", "_", ".", "9", "f", "F", "60", "}zzzz"];
    check(150, (part, any::<u64>()), |(key, seed)| {
        let random = &mut fastrand::Rng::with_seed(seed);
        judge_damage(&key, &damage_text(random, &encode(&key).unwrap(), &pieces));
        let key = Desc(key);
        judge_damage(&key, &damage_text(random, &encode(&key).unwrap(), &pieces));
    });
}

fn judge_damage<K: Key + PartialOrd + Debug>(key: &K, damaged: &str) {
    match decode::<K>(damaged) {
        Ok(other) => {
            assert_eq!(encode(&other).unwrap(), damaged);
            sorts_and_decodes(key, &other);
        }
        Err(error) => assert_eq!(error.kind(), ErrorKind::Corrupt),
    }
}

#[test]
fn damage_to_any_kind_of_part_is_corrupt_or_exactly_another_key() {
    check_damage(text());
    check_damage(any::<u8>());
    check_damage(any::<i128>());
    check_damage(prop::num::f64::ANY.prop_filter("a number", |number| !number.is_nan()));
    check_damage(decimal());
    check_damage(time(0).prop_map(|time| time.naive_utc()));
    check_damage(time(0).prop_map(|time| (time.date_naive(), time.time())));
    check_damage(any::<u128>().prop_map(Uuid::from_u128));
    check_damage(prop::option::of((text(), any::<bool>())));
    check_damage(text().prop_map(|text| Spread::<_, 16>::new(text.clone(), &text)));
}

#[test]
fn what_cannot_be_a_key_is_refused_with_the_cause() {
    assert_eq!(encode(&"a".repeat(512)).unwrap().len(), 512);
    for long in ["a".repeat(513), "é".repeat(103), "\u{212a}".repeat(1 << 20)] {
        for error in [encode(&long).unwrap_err(), Folding::Case.encode(&long).unwrap_err()] {
            assert_eq!(error.kind(), ErrorKind::LimitExceeded);
            assert!(error.to_string().contains("512"));
        }
    }
    assert!(encode(&("a".repeat(508), 1_u8)).is_err());
    assert!(encode(&f64::NAN).unwrap_err().to_string().contains("NaN"));
    assert!(encode(&NaiveDate::MAX).unwrap_err().to_string().contains("9999"));
    let leap: DateTime<Utc> = "2016-12-31T23:59:60Z".parse().unwrap();
    assert!(encode(&leap).unwrap_err().to_string().contains("leap second"));
}

#[test]
fn folding_makes_one_key_of_every_case() {
    let fold = |text: &str| Folding::Case.encode::<(String, u8)>(&(text, 1)).unwrap();
    for (a, b) in [("Kim", "kim"), ("Straße", "STRASSE"), ("ΟΔΟΣ", "οδος"), ("ẞ", "ss")]
    {
        assert_eq!(fold(a), fold(b));
    }
    assert_eq!(fold("Ada@Example.com"), "ada@example.com !001");
    assert_ne!(fold("resume"), fold("résumé"));
}

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
enum Grade {
    Junior,
    Senior,
}

impl KeyPart for Grade {
    type Stored = u8;

    fn to_stored(&self) -> u8 {
        *self as u8
    }

    fn from_stored(number: u8) -> Option<Self> {
        [Self::Junior, Self::Senior].get(usize::from(number)).copied()
    }
}

#[test]
fn a_users_own_type_is_a_key_part() {
    check_part(select(vec![Grade::Junior, Grade::Senior]));
    assert_eq!(decode::<Grade>("002").unwrap_err().kind(), ErrorKind::Corrupt);
}

#[test]
fn borrowed_forms_infer_and_encode_as_the_owned_key() {
    #[derive(Clone, serde::Serialize, serde::Deserialize)]
    struct Employee(String, u32);

    impl Entity for Employee {
        const KIND: &str = "emp";
        type Partition = String;
        type Id = u32;

        fn key(&self) -> (String, u32) {
            (self.0.clone(), self.1)
        }
    }

    fn pair(key: impl AsKey<(String, u32)>) -> String {
        key.encode_key().unwrap()
    }

    fn entity(key: impl AsEntityKey<Employee>) -> String {
        let (partition, id) = key.encode_parts().unwrap();
        partition + SEPARATOR + &id
    }

    let owned = Employee("Sales".into(), 7).key();
    let (name, id) = &owned;
    let borrowed = &("Sales", 7);
    let forms = [pair(("Sales", 7)), pair(borrowed), pair((name, id)), pair(&owned)];
    let entity_forms = [entity(("Sales", 7)), entity(borrowed), entity((name, id)), entity(&owned)];
    for encoded in forms.into_iter().chain(entity_forms) {
        assert_eq!(encoded, "Sales !0000000007");
    }
}
