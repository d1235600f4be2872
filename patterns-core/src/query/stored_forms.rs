//! Every stored value that one comparison may accept.
//!
//! The service compares a property only with a constant of its own type, while a field reads
//! several: an earlier version of the program, or another program, may have stored any of them. So
//! a comparison is sent once for each. This mirrors what `codec` decodes.

use std::any::TypeId;

use bytes::Bytes;
use chrono::{DateTime, NaiveDate, SubsecRound, TimeDelta, Utc};
use uuid::Uuid;

use crate::model::{
    Comparison::{self, Eq, Ge, Gt, Le, Lt, Ne},
    Filter, Value,
};

/// From here on, doubles no longer count in ones.
const EXACT: u64 = 1 << 53;
/// The start of the year 1601, in seconds.
const EARLIEST: i64 = -11_644_473_600;

/// A type whose equality and order are known to be those of its stored values.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Boolean,
    Integer,
    Float,
    Double,
    Text,
    Date,
    Time,
    Guid,
    Bytes,
    /// Judged by trying each of these names.
    Enum(&'static [&'static str]),
}

impl Kind {
    /// The kind of `T`, or of what it holds if it is an `Option`.
    pub(super) fn of<T: 'static>() -> Option<Self> {
        macro_rules! kinds {
            ($($($type:ty),+ => $kind:ident;)*) => {
                [$($((TypeId::of::<$type>(), TypeId::of::<Option<$type>>(), Self::$kind),)+)*]
            };
        }
        let kinds = kinds! {
            bool => Boolean;
            i8, i16, i32, i64, isize, u8, u16, u32, u64, usize => Integer;
            f32 => Float;
            f64 => Double;
            String, Box<str> => Text;
            NaiveDate => Date;
            DateTime<Utc> => Time;
            Uuid => Guid;
            Vec<u8>, Bytes => Bytes;
        };
        let id = TypeId::of::<T>();
        kinds.into_iter().find(|&(bare, optional, _)| id == bare || id == optional).map(|it| it.2)
    }

    /// Stored values that a field of this kind reads as they are, unless other code changes them.
    pub(super) fn probes(self) -> Vec<Value> {
        let time = |seconds| DateTime::from_timestamp(seconds, 123_456_700).unwrap_or_default();
        match self {
            Self::Boolean => vec![true.into(), false.into()],
            Self::Integer => vec![127.into(), 0.into()],
            Self::Float | Self::Double => vec![(-1_000.031_25).into(), 0.0.into()],
            Self::Text => vec![" Mixed-é ".into(), "".into()],
            Self::Date => vec!["1999-12-31".into(), "2999-01-02".into()],
            Self::Time => vec![time(1).into(), time(1 << 35).into()],
            Self::Guid => vec![Uuid::max().into(), Uuid::nil().into()],
            Self::Bytes => vec![vec![255, 0].into(), Vec::new().into()],
            Self::Enum(names) => names.iter().map(|&name| name.into()).collect(),
        }
    }

    /// Stored values of which a present one is at least one, in some type.
    pub(super) fn present(self) -> Option<Vec<(Comparison, Value)>> {
        match self {
            Self::Integer => self.accepted(Ge, &i64::MIN.into()),
            Self::Text => self.accepted(Ge, &"".into()),
            Self::Date => Some(vec![any_text()]),
            Self::Time => Some(vec![any_time(), any_text()]),
            Self::Guid => Some(vec![any_guid(), any_text()]),
            _ => None,
        }
    }

    /// Comparisons of which one holds for any stored value that compares so once it is read.
    fn accepted(self, how: Comparison, constant: &Value) -> Option<Vec<(Comparison, Value)>> {
        let same = (how, constant.clone());
        match (self, constant) {
            (Self::Integer, _) => Some(integers(how, constant.as_i64()?)),
            (Self::Double, &Value::Double(number)) => doubles(how, number),
            // A double is read as the nearest f32.
            (Self::Float, &Value::Double(number)) => match how {
                Gt | Ge => doubles(Gt, (number as f32).next_down().into()),
                Lt | Le => doubles(Lt, (number as f32).next_up().into()),
                Eq | Ne => None,
            },
            (Self::Text, Value::String(text)) => texts(how, text),
            // A date may lack its leading zeros, and a year past 9999 has a sign.
            (Self::Date, Value::String(text)) if text.len() == "2000-01-01".len() => match how {
                Gt | Ge => Some(vec![same, (Lt, "0".into())]),
                Lt | Le => Some(vec![(Lt, format!("{}.", text.get(..4)?).into())]),
                Eq | Ne => None,
            },
            (Self::Time, Value::DateTime(time)) => Some(vec![times(how, *time)?, any_text()]),
            (Self::Guid | Self::Bytes, _) if how == Eq => Some(vec![same, any_text()]),
            _ => None,
        }
    }

    /// Passes every row whose property, read as this kind, compares so with the constant.
    pub(super) fn filter(self, name: &str, how: Comparison, constant: &Value) -> Option<Filter> {
        if how == Eq && matches!(self, Self::Float | Self::Date | Self::Time) {
            return self.between(name, constant, constant);
        }
        any_of(name, self.accepted(how, constant)?)
    }

    /// [`filter`](Self::filter) for the values from `least` to `greatest`.
    pub(super) fn between(self, name: &str, least: &Value, greatest: &Value) -> Option<Filter> {
        Some(self.filter(name, Ge, least)?.and(self.filter(name, Le, greatest)?))
    }

    /// Also passes the text that a newer program stores once it has widened an integer to an `i128` or
    /// a decimal. Such a row may match, so it must fail to read rather than be left out.
    pub(super) fn or_widened(self, name: &str, filter: Filter) -> Filter {
        // Every number's text is at least this. Azurite would take an empty text for the number 0.
        let digits = || Filter::compare(name, Ge, "-");
        if self == Self::Integer { filter.or(digits()) } else { filter }
    }

    /// The comparison that holds for a present value where this one fails. NaN has none.
    pub(super) fn opposite(self, how: Comparison) -> Option<Comparison> {
        let opposite = match how {
            Eq => Ne,
            Ne => Eq,
            Lt => Ge,
            Le => Gt,
            Gt => Le,
            Ge => Lt,
        };
        (how == Ne || !matches!(self, Self::Float | Self::Double)).then_some(opposite)
    }
}

pub(super) fn any_of(name: &str, forms: Vec<(Comparison, Value)>) -> Option<Filter> {
    forms.into_iter().map(|(how, value)| Filter::compare(name, how, value)).reduce(Filter::or)
}

fn any_text() -> (Comparison, Value) {
    (Ge, "".into())
}

fn any_guid() -> (Comparison, Value) {
    (Ge, Uuid::nil().into())
}

fn any_time() -> (Comparison, Value) {
    (Ge, DateTime::from_timestamp(EARLIEST, 0).unwrap_or_default().into())
}

fn whole(how: Comparison, number: i64) -> Vec<(Comparison, Value)> {
    let small = match i32::try_from(number) {
        Ok(small) => Some((how, small.into())),
        Err(_) => how.orders(Some(0.cmp(&number))).then(|| (Ge, i32::MIN.into())),
    };
    [(how, number.into())].into_iter().chain(small).collect()
}

fn integers(how: Comparison, number: i64) -> Vec<(Comparison, Value)> {
    let double = match number.unsigned_abs() <= EXACT {
        true => Some((how, (number as f64).into())),
        false => how.orders(Some(0.cmp(&number))).then(|| (Ge, (-(EXACT as f64)).into())),
    };
    whole(how, number).into_iter().chain(double).collect()
}

/// `Ne` holds for NaN, of which the service promises nothing.
fn doubles(how: Comparison, number: f64) -> Option<Vec<(Comparison, Value)>> {
    let rounded = match how {
        _ if number.is_nan() || number.abs() > EXACT as f64 => return None,
        Ne => return None,
        Eq if number.fract() != 0.0 => return Some(vec![(how, number.into())]),
        Eq | Gt | Le => number.floor(),
        Ge | Lt => number.ceil(),
    };
    Some([(how, number.into())].into_iter().chain(whole(how, rounded as i64)).collect())
}

/// A text field also reads a GUID or a time.
fn texts(how: Comparison, text: &str) -> Option<Vec<(Comparison, Value)>> {
    let mut forms = vec![(how, text.into())];
    match how {
        Eq => {
            forms.extend(Uuid::try_parse(text).ok().map(|id| (Eq, id.into())));
            forms.extend(DateTime::parse_from_rfc3339(text).is_ok().then(any_time));
        }
        // The service orders text by UTF-16 units, which differs from Rust's order only here.
        Lt | Le | Gt | Ge if text.chars().any(|c| c >= '\u{e000}') => return None,
        _ => forms.extend([any_guid(), any_time()]),
    }
    Some(forms)
}

/// In whole milliseconds, which is all that Azurite compares, and which needs no companion.
fn times(how: Comparison, time: DateTime<Utc>) -> Option<(Comparison, Value)> {
    let floor = time.trunc_subsecs(3);
    match how {
        Gt | Ge => Some((Ge, floor.into())),
        Lt if floor == time => Some((Lt, floor.into())),
        Lt | Le => Some((Lt, floor.checked_add_signed(TimeDelta::milliseconds(1))?.into())),
        Eq | Ne => None,
    }
}
