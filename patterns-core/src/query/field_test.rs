//! A test of one field, and which properties that field is read from.

use std::{cmp::Ordering, sync::Arc};

use serde::de::DeserializeOwned;

use super::{
    candidate::{Candidate, StandIn},
    condition::{Needs, Sample, Test},
    cursor,
    narrow::ROOM,
    stored_forms::{Kind, any_of},
};
use crate::{
    codec::{self, Comparable, EncodedValue, ReadField},
    model::{Comparison, Decimal, Error, Filter, Properties, Result, Value, quoted},
};

/// Where a field's value is, and what its type can do.
pub(super) struct Access<E, T> {
    pub(super) name: String,
    pub(super) place: Place<E, T>,
    pub(super) equals: Option<fn(&T, &T) -> bool>,
    pub(super) order: Option<fn(&T, &T) -> Option<Ordering>>,
    pub(super) encode: Option<fn(&T) -> Option<EncodedValue>>,
    pub(super) is_none: fn(&T) -> bool,
    /// Makes up the properties of some entity.
    pub(super) sample: fn() -> Option<Properties>,
}

pub(super) enum Place<E, T> {
    InEntity(fn(&E) -> &T),
    /// In the property of the field's name; `None` if that is not a `T`.
    Stored {
        read: fn(&Properties, &str) -> Option<T>,
        variants: Option<&'static [&'static str]>,
    },
}

pub(super) enum Operation<T> {
    Compare(Comparison, T),
    IsIn(Vec<T>),
    IsSome,
}

pub(super) struct FieldTest<E, T> {
    pub(super) field: Arc<Access<E, T>>,
    pub(super) operation: Operation<T>,
}

impl<E, T> Access<E, T> {
    fn encoded(&self, value: &T) -> Option<EncodedValue> {
        self.encode?(value)
    }

    /// A type without `PartialEq` is compared as it is stored.
    fn are_equal(&self, a: &T, b: &T) -> bool {
        if let Some(equals) = self.equals {
            return equals(a, b);
        }
        let json = |it: &EncodedValue| it.value.as_str()?.parse::<serde_json::Value>().ok();
        match (self.encoded(a), self.encoded(b)) {
            (Some(x), Some(y)) => match y.comparable {
                Comparable::Nested => json(&x) == json(&y),
                Comparable::Decimal => self.order_of(a, b) == Some(Ordering::Equal),
                _ => x.value == y.value,
            },
            (x, y) => x.is_none() && y.is_none(),
        }
    }

    /// So is one without `PartialOrd`, if its stored values have its order.
    fn order_of(&self, a: &T, b: &T) -> Option<Ordering> {
        if let Some(order) = self.order {
            return order(a, b).filter(|_| !(self.is_none)(a) && !(self.is_none)(b));
        }
        let (a, b) = (self.encoded(a)?, self.encoded(b)?);
        match (b.comparable, a.value.as_str(), b.value.as_str()) {
            (Comparable::Decimal, Some(a), Some(b)) => {
                Some(a.parse::<Decimal>().ok()?.cmp(&b.parse().ok()?))
            }
            (_, Some(a), Some(b)) => Some(a.cmp(b)),
            _ => a.value.compare(&b.value),
        }
    }

    fn refuse(&self, reason: impl std::fmt::Display) -> Error {
        Error::invalid(format!("cannot filter on {}: {reason}", quoted(&self.name)))
    }
}

impl<E: DeserializeOwned + 'static, T: Send + Sync + 'static> FieldTest<E, T> {
    /// `None` stands for a property that is absent.
    fn accepts(&self, value: Option<&T>) -> bool {
        let field = &self.field;
        let Some(value) = value else {
            return matches!(self.operation, Operation::Compare(Comparison::Ne, _));
        };
        match &self.operation {
            Operation::Compare(Comparison::Eq, constant) => field.are_equal(value, constant),
            Operation::Compare(Comparison::Ne, constant) => !field.are_equal(value, constant),
            Operation::Compare(how, constant) => how.orders(field.order_of(value, constant)),
            Operation::IsIn(constants) => constants.iter().any(|it| field.are_equal(value, it)),
            Operation::IsSome => !(field.is_none)(value),
        }
    }

    fn constants(&self) -> &[T] {
        match &self.operation {
            Operation::Compare(_, one) => std::slice::from_ref(one),
            Operation::IsIn(constants) => constants,
            Operation::IsSome => &[],
        }
    }

    /// The entity's fields that could be this one, and whose stored values are understood.
    fn suspects() -> impl Iterator<Item = (ReadField, Kind)> {
        let fields = codec::read_fields::<E>().into_iter().flatten();
        fields.filter(ReadField::is_read_as::<T>).filter_map(|field| {
            let kind = Kind::of::<T>().or(field.variants.map(Kind::Enum))?;
            Some((field, kind))
        })
    }

    /// The names that the field is read from. Serde does not say which field has which name, so
    /// values are put under each name, to see whether they arrive unchanged.
    fn locate(&self, get: fn(&E) -> &T, sample: &Properties) -> Option<(Vec<String>, Kind)> {
        let is_this = |(field, kind): &(ReadField, Kind)| {
            let others = StandIn::new(sample, &field.names).others;
            let read = |name: &str, probe: &Value| {
                let entity = codec::from_properties::<E>(&with(&others, name, probe)).ok()?;
                Some(self.field.encoded(get(&entity))?.value)
            };
            field.names.iter().all(|name| {
                let probes = kind.probes().into_iter();
                let mut arrived = probes.map(|probe| (read(name, &probe), probe));
                let is_unchanged = |(read, probe): &(Option<Value>, Value)| {
                    read.as_ref().is_some_and(|read| is_same(read, probe))
                };
                match kind {
                    // Some names are aliases, or those of variants with data.
                    Kind::Enum(_) => arrived.filter(is_unchanged).nth(1).is_some(),
                    _ => arrived.all(|it| is_unchanged(&it)),
                }
            })
        };
        let (field, kind) = Self::suspects().find(is_this)?;
        Some((field.names.into_iter().map(str::to_owned).collect(), kind))
    }

    /// Passes the wanted rows among those that have the property. `is_wanted` judges one value,
    /// and gives `None` if that cannot be read.
    fn filter(
        &self,
        (name, kind): (&str, Kind),
        negated: bool,
        is_wanted: impl Fn(&Value) -> Option<bool>,
    ) -> Option<Filter> {
        if let Kind::Boolean | Kind::Enum(_) = kind {
            return listed(name, kind, is_wanted);
        }
        let stored = |constant| Some(self.field.encoded(constant)?.value);
        let compare = |how, constant| match (stored(constant), how) {
            (Some(constant), how) => kind.filter(name, how, &constant),
            // Also for a constant that cannot be stored.
            (None, Comparison::Ne) => any_of(name, kind.present()?),
            (None, _) => None,
        };
        match (&self.operation, negated) {
            (Operation::Compare(how, constant), false) => compare(*how, constant),
            (Operation::Compare(how, constant), true) => compare(kind.opposite(*how)?, constant),
            (Operation::IsSome, false) => any_of(name, kind.present()?),
            (Operation::IsIn(constants), false) => {
                let each = constants.iter().take(ROOM + 1).map(|it| compare(Comparison::Eq, it));
                let each = each.reduce(|a, b| Some(a?.or(b?)))?;
                let widened = usize::from(kind == Kind::Integer);
                each.filter(|each| each.comparisons().len() + widened <= ROOM).or_else(|| {
                    let order = |a: &&T, b: &&T| self.field.order_of(a, b);
                    let first = constants.first()?;
                    constants.iter().try_for_each(|it| order(&it, &first).map(drop))?;
                    let order = |a: &&T, b: &&T| order(a, b).unwrap_or(Ordering::Equal);
                    let ends = (constants.iter().min_by(order)?, constants.iter().max_by(order)?);
                    kind.between(name, &stored(ends.0)?, &stored(ends.1)?)
                })
            }
            (Operation::IsSome | Operation::IsIn(_), true) => None,
        }
    }
}

impl<E: DeserializeOwned + 'static, T: Send + Sync + 'static> Test for FieldTest<E, T> {
    fn holds(&self, row: &Candidate<'_>) -> Result<bool> {
        Ok(match self.field.place {
            Place::InEntity(get) => self.accepts(Some(get(row.entity()?))),
            Place::Stored { read, .. } => {
                self.accepts(read(row.properties, &self.field.name).as_ref())
            }
        })
    }

    fn identify(&self, out: &mut Vec<u8>) {
        let how = match self.operation {
            Operation::Compare(how, _) => how,
            Operation::IsIn(_) | Operation::IsSome => {
                out.extend(format!("in {} of {}", self.constants().len(), self.field.name).bytes());
                Comparison::Eq
            }
        };
        for constant in self.constants() {
            // The JSON of a `HashSet` differs from one process to the next.
            let stored =
                self.field.encoded(constant).filter(|it| it.comparable != Comparable::Nested);
            let value = stored.map_or_else(|| Vec::new().into(), |it| it.value);
            cursor::put_comparison(&self.field.name, how, value, out);
        }
    }

    fn property(&self) -> Option<&str> {
        matches!(self.field.place, Place::Stored { .. }).then_some(&self.field.name)
    }

    fn check(&self, provided: &[&str]) -> Result<()> {
        let field = &self.field;
        let lacks = |name: &str| {
            let kind = std::any::type_name::<T>();
            Err(field.refuse(format_args!("{kind} lacks {name}; derive it, or use a closure")))
        };
        if let Some(name) = self.property() {
            match (codec::field_names::<E>(), provided.contains(&name)) {
                (Some(names), false) if !names.contains(&name) => {
                    let entity = std::any::type_name::<E>();
                    return Err(field.refuse(format_args!("{entity} stores only {names:?}")));
                }
                (None, true) if name == "Timestamp" => {
                    return Err(field.refuse("that needs a struct without #[serde(flatten)]"));
                }
                _ => {}
            }
        }
        match &self.operation {
            Operation::IsSome => Ok(()),
            Operation::Compare(how, constant)
                if !matches!(how, Comparison::Eq | Comparison::Ne) =>
            {
                let is_ordered = |it: EncodedValue| {
                    matches!(it.comparable, Comparable::Order | Comparable::Decimal)
                };
                let is_known = field.order.is_some()
                    || (field.is_none)(constant)
                    || field.encoded(constant).is_some_and(is_ordered);
                if is_known { Ok(()) } else { lacks("PartialOrd") }
            }
            _ => {
                let is_stored = |it| (field.is_none)(it) || field.encoded(it).is_some();
                let is_known = field.equals.is_some() || self.constants().iter().all(is_stored);
                if is_known { Ok(()) } else { lacks("PartialEq") }
            }
        }
    }

    fn sample(&self) -> Sample {
        if self.property().is_some() || Self::suspects().next().is_none() {
            return Sample::Useless;
        }
        (self.field.sample)().map_or(Sample::Wanted, Sample::MadeUp)
    }

    fn narrow(&self, negated: bool, sample: Option<&Properties>) -> Option<Needs> {
        let (names, kind, others) = match self.field.place {
            Place::InEntity(get) => {
                let (names, kind) = self.locate(get, sample?)?;
                let others = StandIn::new(sample?, &names).others;
                (names, Some(kind), others)
            }
            Place::Stored { variants, .. } => {
                let kind = Kind::of::<T>().or(variants.map(Kind::Enum));
                (vec![self.field.name.clone()], kind, Properties::new())
            }
        };
        let is_wanted = |row: &Properties| {
            self.holds(&Candidate::new(row, None)).ok().map(|holds| holds != negated)
        };
        // No filter is sure to pass a row that lacks the property: one from before the field had a
        // default, or one with `None`.
        let marked = codec::companions(&names[0]).map(|mark| with(&others, &mark, &true.into()));
        let wants_absent = marked.iter().chain([&others]).any(|row| is_wanted(row) == Some(true));
        let filter = kind.filter(|_| !wants_absent).and_then(|kind| {
            let each = names.iter().map(|name| {
                let filter = self.filter((name, kind), negated, |value| {
                    let row = with(&others, name, value);
                    match self.field.place {
                        Place::Stored { read, .. } => read(&row, name).and(is_wanted(&row)),
                        Place::InEntity(_) => is_wanted(&row),
                    }
                })?;
                Some(if self.property().is_some() { filter } else { kind.or_widened(name, filter) })
            });
            each.reduce(|a, b| Some(a?.or(b?)))?
        });
        Some(Needs { names, filter })
    }
}

fn with(properties: &Properties, name: &str, value: &Value) -> Properties {
    let mut properties = properties.clone();
    properties.insert(name.to_owned(), value.clone());
    properties
}

fn is_same(a: &Value, b: &Value) -> bool {
    a == b || a.as_i64().is_some_and(|number| b.as_i64() == Some(number))
}

/// A filter for a type with few stored values, each of which is tried.
fn listed(name: &str, kind: Kind, is_wanted: impl Fn(&Value) -> Option<bool>) -> Option<Filter> {
    let judged: Vec<_> = kind.probes().into_iter().map(|it| (is_wanted(&it), it)).collect();
    let those = |wanted, how| {
        let values = judged.iter().filter(move |(is_wanted, _)| *is_wanted == Some(wanted));
        values.map(move |(_, value)| Filter::compare(name, how, value.clone()))
    };
    // Under `#[serde(other)]` any text is a variant, and one with data is stored as JSON.
    let wants_other = is_wanted(&"no variant has this name".into()) == Some(true);
    let has_data = judged.iter().any(|(is_wanted, _)| is_wanted.is_none());
    let wanted: Vec<_> = those(true, Comparison::Eq).collect();
    if wants_other || has_data || !(1..=ROOM).contains(&wanted.len()) {
        return those(false, Comparison::Ne).take(ROOM).reduce(Filter::and);
    }
    wanted.into_iter().reduce(Filter::or)
}
