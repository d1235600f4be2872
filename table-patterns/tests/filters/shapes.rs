//! Filters while entities of two shapes are stored.

use serde::{Deserialize, Serialize};
use table_patterns::{Decimal, Entity, ErrorKind, Index, Store, Upgrade, field};

use crate::{another, entity, ids, open, stored};

on_every_backend!(
    a_newer_program_matches_old_rows_and_an_older_one_is_refused,
    a_number_that_was_widened_to_text_is_never_skipped
);

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Old {
    id: u32,
    euros: i64,
}
entity!(Old);

#[derive(Clone, Serialize, Deserialize)]
struct New {
    id: u32,
    cents: i64,
}

impl Entity for New {
    const KIND: &str = Old::KIND;
    type Partition = String;
    type Id = u32;

    fn key(&self) -> (String, u32) {
        ("A".into(), self.id)
    }

    fn upgrades() -> Vec<Upgrade> {
        vec![Upgrade::rename("euros", "cents"), Upgrade::convert("cents", |it: i64| it * 100)]
    }
}

async fn a_newer_program_matches_old_rows_and_an_older_one_is_refused(store: Store) {
    let mut before = another(&store).collection::<Old>("items");
    let old_index = before.add(Index::local("id", |it: &Old| it.id));
    let before = before.open().await.unwrap();
    before.insert(&Old { id: 1, euros: 5 }).await.unwrap();
    let mut after = store.collection::<New>("items");
    let index = after.add(Index::local("id", |it: &New| it.id));
    let items = after.open().await.unwrap();
    items.insert(&New { id: 2, cents: 500 }).await.unwrap();

    let is_five = field!(New, cents).eq(500);
    assert_eq!(ids(&items, is_five.clone()).await, [1, 2]);
    assert_eq!(index.all("A").filter(is_five).count().await.unwrap(), 2);
    for query in [old_index.all("A"), before.query("A")] {
        let error = query.filter(field!(Old, euros).eq(5)).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Incompatible, "{error}");
    }
}

async fn a_number_that_was_widened_to_text_is_never_skipped(store: Store) {
    #[derive(Clone, Debug, Serialize, Deserialize)]
    struct Narrow {
        id: u32,
        count: i64,
        price: u32,
    }
    #[derive(Clone, Serialize, Deserialize)]
    struct Wide {
        id: u32,
        count: i128,
        price: Decimal,
    }
    entity!(Narrow, Wide);

    let old = stored(&store, [Narrow { id: 1, count: 5, price: 2 }]).await;
    let new = open::<Wide>(&store).await;
    new.insert(&Wide { id: 2, count: 5, price: 2.into() }).await.unwrap();
    assert_eq!(ids(&new, field!(Wide, count).eq(5)).await, [1, 2]);

    let unreadable = old.get(("A", 2)).await.unwrap_err().kind();
    let (count, price) = (field!(Narrow, count), field!(Narrow, price));
    for condition in
        [count.eq(5), !count.lt(5), count.is_in([5, 6]), count.is_in(0..9), price.gt(1)]
    {
        let query = old.query("A").filter(condition);
        assert_eq!(query.clone().count().await.unwrap_err().kind(), unreadable);
        assert_eq!(query.await.unwrap_err().kind(), unreadable);
    }
}
