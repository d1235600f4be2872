//! Collections that are restored from a copy whose rows are from different moments.

use std::collections::BTreeMap;

use table_patterns::{Checkpoint, MemoryBackend, backup, into_batches};

use super::*;

on_every_backend!(
    opening_a_mixed_copy_mends_it,
    a_duplicate_keeps_the_patterns_silent_until_it_is_corrected,
);

type Rows = BTreeMap<(String, String), Row>;

async fn rows(store: &Store) -> Rows {
    let rows = all_rows(store, "club").await.into_iter().map(|stored| stored.row);
    rows.map(|row| ((row.partition.clone(), row.key.clone()), row)).collect()
}

/// Stores each row as it was at the moment that `choose` picks, under a marked catalog.
async fn restore(store: &Store, moments: &[Rows], mut choose: impl FnMut(&str) -> usize) {
    let mut keys: Vec<_> = moments.iter().flat_map(Rows::keys).collect();
    keys.sort();
    keys.dedup();
    let chosen = keys.into_iter().filter_map(|key| moments[choose(&key.0)].get(key).cloned());
    let marked = chosen.map(|mut row| {
        if row.partition == backup::CATALOG_PARTITION {
            backup::set_needs_repair(&mut row, Some(backup::RepairMark::copied(store)));
        }
        Operation::Insert(row)
    });
    let table = store.table("club").unwrap();
    table.create().await.unwrap();
    for batch in into_batches(marked) {
        table.commit(&batch).await.unwrap();
    }
}

/// A club as it was after each of a few rounds of writes.
async fn moments() -> Vec<Rows> {
    let source = Store::new(MemoryBackend::new());
    let (members, _) = with_every_pattern(&source).await;
    enrol(&members, 8).await;
    let mut moments = vec![rows(&source).await];
    for round in 0..3 {
        for id in [round + 1, round + 4] {
            let change =
                move |it: &mut Member| (it.fee, it.email) = (it.fee + 25, format!("{id}.{round}"));
            members.update(member(id).key(), change).await.unwrap();
        }
        members.remove(member(round).key()).await.unwrap();
        members.insert(&member(20 + round)).await.unwrap();
        moments.push(rows(&source).await);
    }
    moments
}

async fn read_only_total(store: &Store) -> table_patterns::Result<u64> {
    let mut club = declare(store);
    let fees = club.add(fees());
    club.open_read_only().await?;
    Ok(fees.total().await?.count())
}

async fn assert_mended_by_opening(store: &Store) {
    refused(read_only_total(store).await, ErrorKind::NotReady, "repair");
    let (members, fees) = with_every_pattern(store).await;
    assert_sound(&members).await;
    let all = members.scan_table().await.unwrap();
    let sum: i64 = all.iter().map(|member| member.fee).sum();
    assert_eq!(fees.total().await.unwrap().sum("fee").unwrap(), sum.into());
    assert_eq!(read_only_total(store).await.unwrap(), all.len() as u64);
}

async fn opening_a_mixed_copy_mends_it(store: Store) {
    let (moments, mut random) = (moments().await, fastrand::Rng::with_seed(0));
    restore(&store, &moments, |_| random.usize(..moments.len())).await;
    assert_mended_by_opening(&store).await;
}

#[tokio::test]
async fn any_mix_of_moments_is_mended() {
    let moments = moments().await;
    for seed in 1..30 {
        let (store, mut random) =
            (Store::new(MemoryBackend::new()), fastrand::Rng::with_seed(seed));
        restore(&store, &moments, |_| random.usize(..moments.len())).await;
        assert_mended_by_opening(&store).await;
    }
}

async fn a_duplicate_keeps_the_patterns_silent_until_it_is_corrected(store: Store) {
    let source = Store::new(MemoryBackend::new());
    let (members, _) = with_every_pattern(&source).await;
    enrol(&members, 2).await;
    let before = rows(&source).await;
    members.remove(member(0).key()).await.unwrap();
    members.update(member(1).key(), |it| it.email = member(0).email).await.unwrap();
    let moments = [before, rows(&source).await];
    restore(&store, &moments, |partition| usize::from(partition != "Chess")).await;

    let (members, fees) = with_every_pattern(&store).await;
    refused(fees.total().await, ErrorKind::NotReady, "repair");
    assert!(problems(&members.repair().await.unwrap()).contains(&Problem::Duplicate));
    members.update(member(0).key(), |it| it.email = "other".into()).await.unwrap();
    assert!(members.repair().await.unwrap().is_consistent());
    assert_eq!(fees.total().await.unwrap().count(), 2);
    assert_sound(&members).await;
}

#[tokio::test]
async fn a_checkpoint_from_before_the_copy_skips_nothing_of_its_repair() {
    let store = Store::new(MemoryBackend::new());
    let (members, _) = with_every_pattern(&store).await;
    enrol(&members, 4).await;
    let mut last: Option<Checkpoint> = None;
    let _ = members.repair().on_progress(|it| last = Some(it.checkpoint())).await.unwrap();

    let mut copy = rows(&store).await;
    copy.retain(|(partition, key), _| partition != "Chess" || key.starts_with('~'));
    store.table("club").unwrap().delete().await.unwrap();
    restore(&store, &[copy], |_| 0).await;
    assert!(members.repair().resume(last).await.unwrap().mended > 0);
    assert_eq!(read_only_total(&store).await.unwrap(), 2);
}
