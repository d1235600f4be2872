//! Choosing what the slow process wants, and what the rival does at each stop.

use fastrand::Rng;

use crate::{
    model::{
        Edit,
        Intent::{self, *},
        Key, Kind, Write,
    },
    oracle::State,
    scenario::{Feature, pick},
};

const KEYS: [Key; 4] = [key(0, 0), key(0, 1), key(0, 2), key(1, 0)];
/// The value that is fought over.
const WANTED: Option<u8> = Some(0);

const fn key(shelf: u8, id: u8) -> Key {
    Key { kind: Kind::Item, shelf, id }
}

pub(super) struct Turns {
    /// The slow process makes these at once. There are two at most, since a batch with two more
    /// could hide the state that refuses a call between them.
    pub(super) calls: Vec<Vec<Write>>,
    /// The rival's writes at the first stop.
    pub(super) first: Vec<Write>,
    /// And at the second.
    pub(super) second: Vec<Write>,
}

impl Turns {
    pub(super) fn choose(index: Feature, state: &State, rng: &mut Rng) -> Self {
        let mut keys = KEYS;
        rng.shuffle(&mut keys);
        let claim = |key, rng: &mut Rng| write(index, key, intent(key, state, rng), WANTED);
        let mut own = vec![claim(keys[0], rng)];
        let companions = &keys[1..pick(rng, &[1, 1, 2, 2, 2, 3])];
        own.extend(companions.iter().map(|&key| any_write(index, key, state, rng)));
        let spoiled = keys[rng.usize(..own.len())];
        let others: Vec<_> = keys[1..].iter().copied().filter(|&key| key != spoiled).collect();
        let taker = if rng.bool() { others[0] } else { pick(rng, &others) };
        let [spoil, restore] =
            if state.contains_key(&spoiled) { [Remove, Upsert] } else { [Upsert, Remove] };
        let mut first = vec![
            write(index, spoiled, spoil, None),
            write(index, taker, Upsert, WANTED),
            write(index, taker, Upsert, None),
            write(index, spoiled, restore, None),
        ];
        if rng.u8(..4) == 0 {
            first.extend(keys.map(|key| any_write(index, key, state, rng)));
            rng.shuffle(&mut first);
        }
        let mut second = first.split_off(first.len() / 2);
        if rng.bool() {
            second.clear();
        }
        // The first of two claimants meets the holder, and the second hears of it.
        let ahead = (rng.u8(..3) == 0).then(|| vec![claim(keys[3], rng)]);
        Self { calls: ahead.into_iter().chain([own]).collect(), first, second }
    }
}

/// Mostly frees the value, and brings back the items that are gone.
pub(super) fn reset(index: Feature, state: &State, rng: &mut Rng) -> Vec<Write> {
    let is_due = |key: &Key| state.get(key).is_none_or(|it| it.email.or(it.badge) == WANTED);
    let due = KEYS.into_iter().filter(is_due).filter(|_| rng.u8(..6) > 0);
    due.map(|key| write(index, key, Upsert, None)).collect()
}

fn write(index: Feature, key: Key, intent: Intent, value: Option<u8>) -> Write {
    let edit = if index == Feature::Email { Edit::Email } else { Edit::Badge };
    Write { key, intent, edits: vec![edit(value)] }
}

/// One that could apply now.
fn intent(key: Key, state: &State, rng: &mut Rng) -> Intent {
    let usual = if state.contains_key(&key) { Update } else { Insert };
    pick(rng, &[usual, usual, usual, usual, UpsertWith])
}

/// Mostly it keeps whichever value the item has.
fn any_write(index: Feature, key: Key, state: &State, rng: &mut Rng) -> Write {
    let intent = if rng.u8(..8) == 0 { Remove } else { intent(key, state, rng) };
    let mut write = write(index, key, intent, pick(rng, &[None, WANTED, Some(1), Some(1)]));
    write.edits.retain(|_| rng.u8(..3) == 0);
    write
}
