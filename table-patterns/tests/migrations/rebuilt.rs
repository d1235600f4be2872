//! Which patterns an upgrade starts anew, and what holds while they are rebuilt.

use chrono::DateTime;
use table_patterns::{
    Collection, Entity, ErrorKind, Expiry, Index, MemoryBackend, Stats, Store, Upgrade,
    pattern::Pattern,
};

use crate::{TABLE, assert_refused, declare, drop_digests, open, rows};

on_every_backend!(
    a_late_write_of_the_old_program_is_indexed_as_todays,
    a_step_that_failed_can_be_mended,
    a_field_that_a_step_empties_leaves_its_sum,
    a_cursor_goes_on_in_the_rebuilt_index,
    a_unique_index_that_was_staged_lets_no_duplicate_through,
    a_step_can_move_an_end,
    two_upgrades_need_one_migration,
);

entity!(Old { text: String, number: i64 });
entity!(Lower { text: String, number: i64 } lower_case());

fn lower_case() -> Upgrade {
    Upgrade::convert("text", |text: String| text.to_lowercase())
}

fn old(id: u32, text: &str) -> Old {
    Old { id, text: text.into(), number: 2 }
}

async fn with<E: Entity, P: Pattern<E>>(store: &Store, pattern: P) -> (Collection<E>, P::Handle) {
    let mut builder = declare(store);
    let handle = builder.add(pattern);
    (builder.open().await.unwrap(), handle)
}

async fn migrate<E: Entity>(collection: &Collection<E>) {
    let report = collection.migrate().offline().await.unwrap();
    assert!(report.is_consistent(), "{report:?}");
}

#[tokio::test]
async fn a_pattern_that_only_a_late_entity_changes_is_rebuilt() {
    for has_digests in [true, false] {
        let store = Store::new(MemoryBackend::new());
        let (staff, _) = with(&store, Stats::new("no").only(|it: &Old| it.text == "no")).await;
        let all = (0..=1000).map(|id| old(id, if id < 1000 { "" } else { "NO" }));
        staff.insert_many(all).await.into_result().unwrap();
        if !has_digests {
            drop_digests(&store).await;
        }
        let (staff, no) = with(&store, Stats::new("no").only(|it: &Lower| it.text == "no")).await;
        assert_refused(no.partition("p").await, ErrorKind::NotReady, "finish `migrate`");
        migrate(&staff).await;
        assert_eq!(no.partition("p").await.unwrap().count(), 1);
    }
}

#[tokio::test]
async fn a_step_that_changes_any_key_is_refused() {
    entity!(Wrapped {} Upgrade::convert("id", |id: u32| id % 1000));
    let store = Store::new(MemoryBackend::new());
    let staff = open(&store).await;
    staff.insert_many((0..=1000).map(|id| old(id, ""))).await.into_result().unwrap();
    assert_refused(declare::<Wrapped>(&store).open().await, ErrorKind::Incompatible, "has the key");
    open::<Old>(&store).await;
}

async fn a_late_write_of_the_old_program_is_indexed_as_todays(store: Store) {
    let (running, _) = with(&store, Index::local("text", |it: &Old| it.text.clone())).await;
    running.insert(&old(1, "ada")).await.unwrap();
    let (staff, by_text) = with(&store, Index::local("text", |it: &Lower| it.text.clone())).await;
    running.insert(&old(2, "Bo")).await.unwrap();
    migrate(&staff).await;
    assert_eq!(by_text.find("p", "bo").await.unwrap()[0].id, 2);
}

async fn a_step_that_failed_can_be_mended(store: Store) {
    entity!(
        Strict { text: String }
        Upgrade::try_convert("text", |text: String| text.parse::<u8>().map(|it| it.to_string()))
    );
    let (staff, _) = with(&store, Index::local("text", |it: &Old| it.text.clone())).await;
    staff.insert_many([old(1, "1"), old(2, "HIGH")]).await.into_result().unwrap();
    let (staff, _) = with(&store, Index::local("text", |it: &Strict| it.text.clone())).await;
    assert_eq!(staff.migrate().offline().await.unwrap().findings.len(), 1);

    let (staff, by_text) = with(&store, Index::local("text", |it: &Lower| it.text.clone())).await;
    migrate(&staff).await;
    assert_eq!(by_text.find("p", "high").await.unwrap()[0].id, 2);
}

async fn a_field_that_a_step_empties_leaves_its_sum(store: Store) {
    entity!(Reset { #[serde(default)] number: i64 } Upgrade::remove("number"));
    let (staff, _) = with(&store, Stats::new("all").sum("sum", |it: &Old| it.number)).await;
    staff.insert(&old(1, "")).await.unwrap();
    drop_digests(&store).await;
    let (staff, all) = with(&store, Stats::new("all").sum("sum", |it: &Reset| it.number)).await;
    migrate(&staff).await;
    assert_eq!(all.partition("p").await.unwrap().sum("sum").unwrap(), 0.into());
}

async fn a_cursor_goes_on_in_the_rebuilt_index(store: Store) {
    let (staff, by_text) = with(&store, Index::local("text", |it: &Old| it.text.clone())).await;
    staff.insert_many([old(1, "a"), old(2, "b"), old(3, "cC")]).await.into_result().unwrap();
    let next = by_text.all("p").page(1).await.unwrap().next;

    let (staff, by_text) = with(&store, Index::local("text", |it: &Lower| it.text.clone())).await;
    migrate(&staff).await;
    let rest = async || by_text.all("p").after(next.clone()).await.unwrap();
    assert_eq!(Vec::from_iter(rest().await.into_iter().map(|it| it.text)), ["b", "cc"]);

    assert!(staff.drop_pattern("text", 1).offline().await.unwrap().is_consistent());
    assert!(staff.backfill("text").offline().await.unwrap().is_consistent());
    assert_eq!(rest().await.len(), 2);
}

async fn a_unique_index_that_was_staged_lets_no_duplicate_through(store: Store) {
    let index = Index::global("text", |it: &Old| it.text.clone()).unique().staged();
    with(&store, index).await.0.insert(&old(1, "Ada")).await.unwrap();
    let index = Index::global("text", |it: &Lower| it.text.clone()).unique().staged();
    let (staff, twin) =
        (with(&store, index).await.0, Lower { id: 2, text: "ada".into(), number: 0 });
    assert_refused(staff.insert(&twin).await, ErrorKind::NotReady, "until `migrate`");
    migrate(&staff).await;
    assert_refused(staff.insert(&twin).await, ErrorKind::UniqueViolation, "its text");
}

async fn a_step_can_move_an_end(store: Store) {
    entity!(Later { number: i64 } Upgrade::convert("number", |end: i64| end + 9_000_000_000));
    let (staff, ()) =
        with(&store, Expiry::at(|it: &Old| DateTime::from_timestamp(it.number, 0))).await;
    staff.insert(&old(1, "")).await.unwrap();
    let expiry = Expiry::at(|it: &Later| DateTime::from_timestamp(it.number, 0));
    let (staff, ()) = with(&store, expiry).await;
    assert_eq!(staff.query("p").count().await.unwrap(), 1);
    migrate(&staff).await;
    assert_eq!(staff.remove_expired().await.unwrap(), 0);
}

async fn two_upgrades_need_one_migration(store: Store) {
    entity!(Loud { text: String } lower_case(), Upgrade::convert("text", |it: String| it + "!"));
    let (staff, _) = with(&store, Stats::new("all").group_by(|it: &Old| it.text.clone())).await;
    staff.insert(&old(1, "Ada")).await.unwrap();
    let (staff, _) = with(&store, Stats::new("all").group_by(|it: &Lower| it.text.clone())).await;
    staff.insert(&Lower { id: 2, text: "ada".into(), number: 0 }).await.unwrap();

    let (staff, all) = with(&store, Stats::new("all").group_by(|it: &Loud| it.text.clone())).await;
    migrate(&staff).await;
    assert_eq!(all.partition("p").group("ada!").await.unwrap().count(), 2);
    let groups = rows(&store, TABLE).await.into_iter().filter(|it| it.key.starts_with("~emp:all"));
    assert_eq!(groups.count(), 1);
}
