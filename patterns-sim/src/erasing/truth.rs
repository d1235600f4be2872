//! Which words must be gone from the store, and which must stay.

use std::collections::{BTreeMap, BTreeSet};

use async_trait::async_trait;
use parking_lot::Mutex;
use patterns_core::{Entity, Value, backend::Operation, key};
use patterns_testkit::StoredBytes;
use serde::{Deserialize, Serialize};

use crate::{
    violation::{Verdict, ensure},
    watcher::Judge,
};

pub(super) const TABLE: &str = "people";
/// The name of the processes whose erasures are judged.
pub(super) const ERASER: &str = "eraser";
/// The tables of the trail and the feed.
const RECORDS: [&str; 2] = ["trail", "changes"];

pub(super) type Key = (u8, u8);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Person {
    pub(super) tenant: u8,
    pub(super) id: u8,
    pub(super) word: String,
    /// Long enough to go into a blob in every other write.
    pub(super) notes: String,
}

impl Entity for Person {
    const KIND: &str = "person";
    type Partition = u8;
    type Id = u8;

    fn key(&self) -> Key {
        (self.tenant, self.id)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Subject {
    Entity(Key),
    /// The one entity with its id, in whichever partition it was written.
    Moved(Key),
    Partition(u8),
}

impl Subject {
    fn includes(self, key: Key) -> bool {
        match self {
            Self::Entity(it) => it == key,
            Self::Moved((_, id)) => id == key.1,
            Self::Partition(tenant) => tenant == key.0,
        }
    }
}

/// An erasure from its first try to its success.
struct Erasure {
    subject: Subject,
    /// Those that had committed when it began, or when it removed their entity.
    words: BTreeSet<String>,
}

/// What other writers may have on their way when an erasure returns.
pub(super) struct Leftovers {
    pub(super) blobs: bool,
    /// The places of pending rows.
    pub(super) marks: Vec<String>,
}

#[derive(Default)]
pub(super) struct Truth {
    /// The key that each word was written to.
    keys: BTreeMap<String, Key>,
    committed: BTreeSet<String>,
    /// The keys whose heads hold a word.
    pub(super) live: BTreeSet<Key>,
    erased: BTreeSet<String>,
    /// The words of the erasures that were left to the sweep.
    abandoned: BTreeSet<String>,
    /// Partition 0 may have been written to since its erasure was last asked for, so no sweep ends that.
    is_in_use: bool,
    /// The last version of each head in that partition.
    versions: BTreeMap<String, Option<i64>>,
    /// No eraser runs any more, and all their requests have arrived.
    pub(super) is_at_rest: bool,
    /// The words that committed after the last erasure of their key did, and beside none of its partition.
    kept: BTreeSet<String>,
    /// By their numbers.
    under_way: BTreeMap<usize, Erasure>,
    erasures: usize,
}

impl Truth {
    pub(super) fn new_person(&mut self, key @ (tenant, id): Key) -> Person {
        let (word, repeats) = (format!("word{}z", self.keys.len()), 1 + self.keys.len() % 2 * 20);
        self.keys.insert(word.clone(), key);
        Person { tenant, id, notes: word.repeat(repeats), word }
    }

    /// Gives the erasure's number. With nothing else under way, even the words that never committed
    /// must go.
    pub(super) fn begin(&mut self, subject: Subject, is_at_rest: bool) -> usize {
        let is_its = |word: &String| self.keys.get(word).is_some_and(|&it| subject.includes(it));
        self.kept.retain(|word| !is_its(word));
        let is_due =
            |word: &&String| is_its(word) && (is_at_rest || self.committed.contains(*word));
        let words = self.keys.keys().filter(is_due).cloned().collect();
        self.erasures += 1;
        self.under_way.insert(self.erasures, Erasure { subject, words });
        self.erasures
    }

    /// Whether no other erasure of the subject is under way.
    pub(super) fn is_alone(&self, subject: Subject) -> bool {
        self.under_way.values().filter(|it| it.subject == subject).count() == 1
    }

    /// It stays under way until the last sweep.
    pub(super) fn abandon(&mut self, erasure: usize) {
        self.abandoned.extend(self.under_way[&erasure].words.iter().cloned());
    }

    /// Only the groups of a total may still name its words, and the leftovers. Says whether it had any.
    pub(super) fn end(
        &mut self,
        erasure: usize,
        stored: &StoredBytes,
        leftovers: &Leftovers,
    ) -> Verdict<bool> {
        let Some(Erasure { subject, words }) = self.under_way.remove(&erasure) else {
            return Ok(false);
        };
        let may_stay = |place: &str| {
            place.contains("~person:towns.1=")
                || (leftovers.blobs && place.starts_with("blob "))
                || leftovers.marks.iter().any(|mark| mark == place)
                || (matches!(subject, Subject::Moved(_)) && place.contains(":~outbox:!"))
        };
        for word in &words {
            let mut places = stored.places_with(word);
            places.retain(|place| !may_stay(place));
            ensure!(
                places.is_empty(),
                Erased,
                "{subject:?} is erased, and {word} is in {places:?}"
            );
            self.erased.insert(word.clone());
        }
        Ok(!words.is_empty())
    }

    /// No late delivery has brought an erased word back.
    pub(super) fn check_records(&self, stored: &StoredBytes) -> Verdict {
        for word in &self.erased {
            let mut places = stored.places_with(word);
            places.retain(|place| RECORDS.iter().any(|table| place.starts_with(table)));
            ensure!(places.is_empty(), Erased, "{word} has come back to {places:?}");
        }
        Ok(())
    }

    pub(super) fn check_swept(&self, stored: &StoredBytes, is_last: bool) -> Verdict {
        let words = self.erased.iter().chain(self.abandoned.iter().filter(|_| !self.is_in_use));
        let words = words.filter(|_| is_last || self.under_way.is_empty());
        for text in words.map(String::as_str).chain(is_last.then_some("~~erasures")) {
            let places = stored.places_with(text);
            ensure!(places.is_empty(), Erased, "after the sweep, {text} is in {places:?}");
        }
        for word in &self.kept {
            let places = stored.places_with(word);
            let is_in = |table: &&str| places.iter().any(|place| place.starts_with(table));
            ensure!(RECORDS.iter().all(is_in), NotErased, "{word} is only in {places:?}");
        }
        Ok(())
    }

    fn wrote(&mut self, key: Key, word: &str) {
        let may_take_it =
            |it: &Erasure| it.subject.includes(key) && !matches!(it.subject, Subject::Entity(_));
        let is_safe = self.is_at_rest || !self.under_way.values().any(may_take_it);
        if self.committed.insert(word.to_owned()) && is_safe {
            self.kept.insert(word.to_owned());
        }
        self.live.insert(key);
    }

    fn note_use(&mut self, process: &str, operation: &Operation) {
        let row = operation.row();
        if let Some(Value::Binary(record)) = row.get("tp_erasure00") {
            let record = String::from_utf8_lossy(record);
            self.is_in_use &=
                !(record.contains(r#""000","id":null},"erasure""#) && record.contains("begun"));
        }
        if row.partition == "000" && row.key.starts_with("person:") {
            // Only erasing a head gives it a new version and is no sign of use.
            let version = row.get("tp_version").and_then(Value::as_i64);
            let is_new = self.versions.insert(row.key.clone(), version) != Some(version);
            let erases =
                [ERASER, "sweeper", "inspector"].contains(&process) && row.get("word").is_none();
            self.is_in_use |= !(erases && is_new) || matches!(operation, Operation::Merge(..));
        }
    }

    /// An erasure that removes an entity answers for all its words so far, unless another runs too.
    fn removed_by_eraser(&mut self, key: Key) {
        self.kept.retain(|word| self.keys.get(word) != Some(&key));
        if !self.live.remove(&key) {
            return;
        }
        let mut erasures = self.under_way.values_mut().filter(|it| it.subject.includes(key));
        if let (Some(only), None) = (erasures.next(), erasures.next()) {
            let words = self.committed.iter().filter(|word| self.keys.get(*word) == Some(&key));
            only.words.extend(words.cloned());
        }
    }
}

/// Notes each word that reaches a head, and each that an eraser takes from one.
#[async_trait]
impl Judge for Mutex<Truth> {
    async fn applied(&self, process: &str, _: &str, batch: &[Operation]) -> Verdict {
        let mut truth = self.lock();
        batch.iter().for_each(|operation| truth.note_use(process, operation));
        for row in batch.iter().filter(|it| !matches!(it, Operation::Merge(..))).map(Operation::row)
        {
            let id = row.key.strip_prefix("person:").filter(|_| !row.partition.starts_with('~'));
            let Some(id) = id else { continue };
            let key = (key::decode(&row.partition)?, key::decode(id)?);
            match row.get("word").and_then(Value::as_str) {
                Some(word) => truth.wrote(key, word),
                None if process == ERASER => truth.removed_by_eraser(key),
                None => {
                    truth.live.remove(&key);
                }
            }
        }
        Ok(())
    }
}
