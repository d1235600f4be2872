//! Changing blocks.

use patterns_core::ErrorKind;
use rusqlite::Connection;

use super::{
    block::{BLOCK_BYTES, Block, Encoder},
    entry::{Body, Entry},
    key,
    tree::{self, Found, Tree},
};
use crate::{
    checksum::first,
    failure::{Failure, Outcome},
};

/// A block that shrinks below this takes in the next.
const LEAST_BYTES: usize = BLOCK_BYTES / 4;
/// How many blocks and bodies of a deleted table are freed at once.
const FREED: usize = 200;

/// Has `change` decide the rows with these keys, which are in order and of one table.
///
/// It is given each key's position and its row, and adds what should be there to the block.
pub(super) fn edit(
    db: &Connection,
    keys: &[Vec<u8>],
    mut change: impl FnMut(usize, Option<Entry<'_>>, &mut Block) -> Outcome<()>,
) -> Outcome<()> {
    let (tree, mut done) = (Tree { db, is_current: true }, 0);
    while done < keys.len() {
        let (home, count) = home_of(tree, &keys[done..])?;
        let (id, old) = home.map_or_else(|| (None, Block::default()), |it| (Some(it.0), it.1));
        let (mut new, mut passed) = (Block::sized_like(&old), 0);
        for (position, key) in keys.iter().enumerate().skip(done).take(count) {
            let (place, current) = old.find(key);
            new.extend(&old, passed..place);
            passed = place + usize::from(current.is_some());
            change(position, current, &mut new)?;
        }
        new.extend(&old, passed..old.len());
        match id {
            Some(id) => replace(tree, (id, &old), new)?,
            None => insert_blocks(db, &new.encode())?,
        }
        done += count;
    }
    Ok(())
}

/// The block for the first of these keys, if their table has any, and how many of them go there.
fn home_of(tree: Tree<'_>, keys: &[Vec<u8>]) -> Outcome<(Option<Found>, usize)> {
    let is_own = |(_, block): &Found| key::share_table(block.first_key(), &keys[0]);
    let up_to_its_end = |home: Found| {
        let count = keys.partition_point(|key| &key[..] <= home.1.last_key());
        (Some(home), count)
    };
    let before = match tree.at_or_before(&keys[0])?.filter(is_own) {
        Some(home) if home.1.covers(&keys[0]) => return Ok(up_to_its_end(home)),
        before => before,
    };
    Ok(match (before, tree.after(&keys[0])?.filter(is_own)) {
        (before, None) => (before, keys.len()),
        (None, Some(first)) => up_to_its_end(first),
        (before, Some((_, next))) => {
            (before, keys.partition_point(|key| &key[..] < next.first_key()))
        }
    })
}

/// Stores `new` in place of a block: as none if it is empty, and as several if it is too large.
fn replace(tree: Tree<'_>, (id, old): (i64, &Block), mut new: Block) -> Outcome<()> {
    let db = tree.db;
    let mut pieces = new.encode();
    if new.len() < old.len()
        && matches!(&pieces[..], [only] if only.size() < LEAST_BYTES)
        && let Some((next_id, next)) = neighbour(tree, old.first_key().max(new.last_key()))?
    {
        drop(pieces);
        new.extend(&next, 0..next.len());
        delete_block(db, next_id)?;
        pieces = new.encode();
    }
    let Some((first, further)) = pieces.split_first() else { return delete_block(db, id) };
    if first.first_key == old.first_key() {
        db.prepare_cached("UPDATE blocks SET rows = ?2 WHERE id = ?1")?
            .execute((id, first.to_bytes()))?;
    } else {
        db.prepare_cached("UPDATE blocks SET first_key = ?2, rows = ?3 WHERE id = ?1")?
            .execute((id, first.first_key, first.to_bytes()))?;
    }
    insert_blocks(db, further)
}

/// The next block of the same table, unless it is damaged, which is no reason to refuse a write.
fn neighbour(tree: Tree<'_>, key: &[u8]) -> Outcome<Option<Found>> {
    match tree.after(key) {
        // After any other failure, such as a full disk, SQLite may have ended the transaction.
        Err(Failure(error)) if error.kind() == ErrorKind::Corrupt => Ok(None),
        next => Ok(next?.filter(|(_, next)| key::share_table(next.first_key(), key))),
    }
}

pub(super) fn insert_blocks(db: &Connection, blocks: &[Encoder<'_>]) -> Outcome<()> {
    for block in blocks {
        db.prepare_cached("INSERT INTO blocks (first_key, rows) VALUES (?1, ?2)")?
            .execute((block.first_key, block.to_bytes()))?;
    }
    Ok(())
}

fn delete_block(db: &Connection, id: i64) -> Outcome<()> {
    Ok(db.prepare_cached("DELETE FROM blocks WHERE id = ?1")?.execute([id]).map(drop)?)
}

/// Frees some rows of a deleted table, and says whether any may be left.
pub(crate) fn free_rows(db: &Connection, table: i64) -> Outcome<bool> {
    let (start, mut freed) = (table.to_be_bytes(), 0);
    let read = |result: &rusqlite::Row<'_>| {
        // A damaged block could name another row's body, so it counts as empty.
        let block = tree::read_block(result).map(|(_, block)| block).unwrap_or_default();
        Ok((result.get::<_, i64>(0)?, result.get_ref(1)?.as_bytes()?.to_vec(), block))
    };
    while freed < FREED {
        let found = first(db, tree::AFTER, [start], read)?;
        let Some((id, first_key, block)) = found.filter(|it| it.1.starts_with(&start)) else {
            return Ok(false);
        };
        // A damaged index could name another table's block. The plus has SQLite look at the block.
        let sql = "DELETE FROM blocks WHERE id = ?1 AND +first_key = ?2";
        if db.prepare_cached(sql)?.execute((id, first_key))? == 0 {
            return Err(tree::out_of_order());
        }
        freed += 1;
        // Rows go before their bodies: the id of a freed body is given out again.
        for entry in block.all().filter(|entry| matches!(entry.body, Body::Apart(_))) {
            entry.body.free(db)?;
            freed += 1;
        }
    }
    Ok(true)
}
