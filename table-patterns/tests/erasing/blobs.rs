//! Blobs that an erasure would not find.

use futures::TryStreamExt;
use table_patterns::{ErrorKind, MemoryBackend, Offload, Store};

use crate::{
    assert_nowhere,
    desk::{ADA, BO, CY, Desk, Person, WORDS, large, person},
};

on_every_backend!(
    a_store_with_the_wrong_container_erases_nothing,
    an_entity_whose_blob_is_lost_is_erased_once_it_is_discarded,
    keys_that_a_transaction_only_moves_through_keep_no_blob,
);

async fn blob_names(store: &Store) -> Vec<String> {
    store.blobs().list("desk/").map_ok(|blob| blob.name).try_collect().await.unwrap()
}

async fn a_store_with_the_wrong_container_erases_nothing(store: Store) {
    let desk = Desk::founded(&store).await;
    let elsewhere = Store::new(MemoryBackend::new()).blob_backend();
    let astray = Desk::open(&Store::from_backends(store.table_backend(), elsewhere)).await;
    // It has blobs of its own there, so the container looks used.
    astray.people.insert(&large(("west", 4), "astray")).await.unwrap();

    for refused in [
        astray.people.erase(ADA).await.unwrap_err(),
        astray.store.erase_partition("desk", "north").await.unwrap_err(),
        desk.people.erase(("west", 4)).await.unwrap_err(),
    ] {
        assert_eq!(refused.kind(), ErrorKind::Corrupt);
        assert!(refused.to_string().contains("BlobContainer"), "{refused}");
    }
    astray.people.erase(("west", 4)).await.unwrap();
    desk.assert_holds(&[ADA, BO, CY], "after the refusals").await;
    desk.people.erase(ADA).await.unwrap();
    assert_nowhere(&store, &WORDS, "with the right container").await;
}

async fn an_entity_whose_blob_is_lost_is_erased_once_it_is_discarded(store: Store) {
    let desk = Desk::founded(&store).await;
    for name in blob_names(&store).await {
        store.blobs().delete(&name).await.unwrap();
    }
    let refused = desk.people.erase(ADA).await.unwrap_err();
    assert!(refused.to_string().contains("`discard`"), "{refused}");
    desk.people.discard(ADA).await.unwrap();
    desk.people.erase(ADA).await.unwrap();
    assert_nowhere(&store, &WORDS, "on return").await;
}

/// Without a trail or a feed, nothing leads an erasure to such a key.
async fn keys_that_a_transaction_only_moves_through_keep_no_blob(store: Store) {
    let mut builder = store.collection::<Person>("desk");
    let photos = builder.add(Offload::default());
    let people = builder.open().await.unwrap();
    for (through, to) in [(BO, ADA), (CY, ADA), (CY, BO)] {
        let photo = Some(photos.upload(ADA, "a photo of lovelace").await.unwrap());
        people.insert(&Person { photo, ..person(ADA, "lovelace") }).await.unwrap();
        let moves = store.transact(async |tx| {
            for (from, (tenant, id)) in [(ADA, through), (through, to)] {
                tx.move_to(&people, from, |it| (it.tenant, it.id) = (tenant.into(), id)).await?;
            }
            Ok::<_, table_patterns::Error>(())
        });
        moves.await.unwrap();
        assert_eq!(people.verify().offline().await.unwrap().findings, []);
        assert_eq!(blob_names(&store).await.len(), 1, "through {through:?} to {to:?}");
        people.erase(to).await.unwrap();
        assert_nowhere(&store, &WORDS, "on return").await;
    }
}
