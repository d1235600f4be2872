//! Keys that are encoded otherwise than they were.

use chrono::DateTime;
use serde::{Deserialize, Serialize};
use table_patterns::{
    ErrorKind::{Incompatible, InvalidInput},
    backend::Operation,
    key::{Desc, Encoding, KeyPart, Spread},
    *,
};

use crate::staff::*;

on_every_backend!(
    another_type_of_partition_or_id_is_refused,
    the_same_bytes_under_other_names_are_accepted,
    a_changed_key_function_is_refused,
    another_type_of_value_or_group_is_refused,
    format_1_is_judged_by_its_rows_and_then_recorded,
    format_1_patterns_are_judged_by_their_rows,
    another_spread_is_refused_in_both_formats,
    a_damaged_collection_opens_to_be_repaired,
    a_copy_of_format_1_that_lacks_its_index_opens_and_mends,
    each_series_keeps_its_keys_and_a_log_its_spread,
    a_second_type_of_one_kind_is_refused,
    a_range_against_a_descending_part_is_refused,
);

/// Declares a form of [`Employee`] with another key.
macro_rules! rekeyed {
    ($name:ident, $types:tt, |$it:ident| $key:expr) => {
        #[derive(Clone, Serialize, Deserialize)]
        struct $name(Employee);
        entity!($name, "emp", $types, |whole| {
            let $it = &whole.0;
            $key
        });
    };
}

#[derive(Clone)]
struct Badge(u32);

impl KeyPart for Badge {
    type Stored = u32;

    fn to_stored(&self) -> u32 {
        self.0
    }

    fn from_stored(number: u32) -> Option<Self> {
        Some(Self(number))
    }
}

rekeyed!(Wide, (String, u64), |it| (it.team.clone(), it.id.into()));
rekeyed!(Textual, (String, String), |it| (it.team.clone(), it.id.to_string()));
rekeyed!(Falling, (String, Desc<u32>), |it| (it.team.clone(), Desc(it.id)));
rekeyed!(Longer, ((String, bool), u32), |it| ((it.team.clone(), true), it.id));
rekeyed!(Badged, ((String,), Desc<Desc<Badge>>), |it| (
    (it.team.clone(),),
    Desc(Desc(Badge(it.id)))
));
rekeyed!(Shouted, (String, u32), |it| (it.team.to_uppercase(), it.id));
rekeyed!(Over2, (Spread<(), 2, u32>, u32), |it| (Spread::new((), &it.id), it.id));
rekeyed!(Over4, (Spread<(), 4, u32>, u32), |it| (Spread::new((), &it.id), it.id));
rekeyed!(Over8, (Spread<(), 8, u32>, u32), |it| (Spread::new((), &it.id), it.id));

async fn open<E: Entity>(store: &Store) -> Result<Collection<E>> {
    process(store).collection("staff").open().await
}

#[test]
fn encodings_name_every_stored_form() {
    type Numbers = (u8, i128, Desc<f32>, isize, Decimal, bool);
    type Times =
        (chrono::NaiveDate, chrono::NaiveTime, chrono::NaiveDateTime, DateTime<chrono::Utc>);
    assert_eq!(
        Encoding::of::<(Numbers, Times, Desc<(Spread<uuid::Uuid, 3>, String, ())>)>().to_string(),
        "(u8, i128, descending f32, i64, decimal, bool, date, time of day, date and time, instant, \
         descending bucket of 3, descending uuid, descending text, nothing)"
    );
}

async fn another_type_of_partition_or_id_is_refused(store: Store) {
    open::<Employee>(&store).await.unwrap();
    let before = rows(&store, "staff").await;
    let stored = "stored with partition text and id u32";
    refused(open::<Wide>(&store).await, Incompatible, &[stored, "id u64", "adopt_collection"]);
    refused(open::<Falling>(&store).await, Incompatible, &[stored, "id descending u32"]);
    refused(open::<Longer>(&store).await, Incompatible, &[stored, "partition (text, bool)"]);
    let reader = store.collection::<Textual>("staff").open_read_only();
    refused(reader.await, Incompatible, &[stored, "id text"]);
    assert_eq!(rows(&store, "staff").await, before);
}

async fn the_same_bytes_under_other_names_are_accepted(store: Store) {
    hire(&open(&store).await.unwrap(), 3).await;
    let (badged, cost) = measure(open::<Badged>(&store)).await;
    assert_eq!(cost.requests, 2);
    let found = badged.unwrap().get((("Sales",), Desc(Desc(Badge(2))))).await.unwrap();
    assert_eq!(found.unwrap().0, employee(2));
}

async fn a_changed_key_function_is_refused(store: Store) {
    hire(&open(&store).await.unwrap(), 3).await;
    refused(open::<Shouted>(&store).await, Incompatible, &["\"SALES\"", "`Entity::key`"]);
}

/// Calls `$check` with a table's name and each kind of pattern, whose key is a `K`.
macro_rules! each_pattern {
    ($check:ident) => {
        $check!("local", |K| Index::local("it", |e: &Employee| K::from(e.id)));
        $check!("unique", |K| Index::global("it", |e: &Employee| K::from(e.id)).unique());
        $check!("sparse", |K| Index::global_sparse("it", |e: &Employee| (e.id > 38)
            .then_some(K::from(e.id))));
        $check!("chosen", |K| Index::global("it", |e: &Employee| e.id)
            .partition_by(|id| K::from(id % 2)));
        $check!("grouped", |K| Stats::new("it").group_by(|e: &Employee| K::from(e.id % 2)));
        $check!("extremes", |K| Extremes::local("it", |e: &Employee| K::from(e.id)));
    };
}

macro_rules! open_with {
    ($store:expr, $table:expr, $key:ident = $type:ty, $pattern:expr) => {{
        type $key = $type;
        let mut builder = process(&$store).collection::<Employee>($table);
        builder.add($pattern);
        builder.open().await
    }};
}

async fn another_type_of_value_or_group_is_refused(store: Store) {
    macro_rules! check {
        ($table:literal, |$key:ident| $pattern:expr) => {
            open_with!(store, $table, $key = u32, $pattern).unwrap();
            let wider = open_with!(store, $table, $key = u64, $pattern);
            let error = refused(wider, Incompatible, &["u32", "u64", "higher version"]);
            assert_eq!(error.pattern(), Some("it"));
        };
    }
    each_pattern!(check);
    let mut reader = store.collection::<Employee>("local");
    reader.add(Index::local("it", |e: &Employee| u64::from(e.id)));
    refused(reader.open_read_only().await, Incompatible, &["stored as u32 and declared as u64"]);
}

async fn format_1_is_judged_by_its_rows_and_then_recorded(store: Store) {
    hire(&open(&store).await.unwrap(), 3).await;
    back_to_format_1(&store, "staff").await;
    let before = rows(&store, "staff").await;
    refused(open::<Wide>(&store).await, Incompatible, &["was not stored with", "id u64"]);
    refused(open::<Textual>(&store).await, Incompatible, &["was not stored with", "id text"]);
    refused(open::<Falling>(&store).await, Incompatible, &["was not stored with"]);
    refused(store.collection::<Wide>("staff").open_read_only().await, Incompatible, &["u64"]);
    staff(&store).open_read_only().await.unwrap();
    assert_eq!(rows(&store, "staff").await, before);

    open::<Employee>(&store).await.unwrap();
    refused(open::<Wide>(&store).await, Incompatible, &["stored with partition text and id u32"]);
}

async fn format_1_patterns_are_judged_by_their_rows(store: Store) {
    macro_rules! check {
        ($table:literal, |$key:ident| $pattern:expr) => {
            hire(&open_with!(store, $table, $key = u32, $pattern).unwrap(), 40).await;
            back_to_format_1(&store, $table).await;
            let wider = open_with!(store, $table, $key = u64, $pattern);
            refused(wider, Incompatible, &["\"it\"", "does not derive the rows"]);
            open_with!(store, $table, $key = u32, $pattern).unwrap();
            let wider = open_with!(store, $table, $key = u64, $pattern);
            refused(wider, Incompatible, &["whose keys are stored as"]);
        };
    }
    each_pattern!(check);
}

async fn another_spread_is_refused_in_both_formats(store: Store) {
    let spread = open::<Over4>(&store).await.unwrap();
    spread.insert_many((0..200).map(|id| Over4(employee(id)))).await.into_result().unwrap();
    refused(open::<Over8>(&store).await, Incompatible, &["bucket of 4", "bucket of 8"]);
    back_to_format_1(&store, "staff").await;
    refused(open::<Over8>(&store).await, Incompatible, &["bucket of 8"]);
    refused(open::<Over2>(&store).await, Incompatible, &["bucket of 2"]);
    open::<Over4>(&store).await.unwrap();
}

async fn a_damaged_collection_opens_to_be_repaired(store: Store) {
    let by_email = || Index::local("email", |e: &Employee| e.email.clone());
    let (staff, _) = staff_with(&store, by_email()).await.unwrap();
    hire(&staff, 8).await;
    let edit = |id, name, value: Value| {
        Operation::UpsertMerge(Row::new("Sales", format!("emp:{id:010}")).with(name, value))
    };
    let edits = [edit(0, "email", "by hand".into()), edit(1, "id", 99_i64.into())];
    staff.table().commit(&edits).await.unwrap();
    staff_with(&store, by_email()).await.unwrap();

    back_to_format_1(&store, "staff").await;
    let (staff, by_email) = staff_with(&store, by_email()).await.unwrap();
    assert!(staff.repair().await.unwrap().mended > 0);
    assert_eq!(by_email.find("Sales", "by hand").await.unwrap()[0].id, 0);
}

async fn a_copy_of_format_1_that_lacks_its_index_opens_and_mends(store: Store) {
    let by_email = || Index::local("email", |e: &Employee| e.email.clone());
    let (staff, _) = staff_with(&store, by_email()).await.unwrap();
    hire(&staff, 3).await;
    back_to_format_1(&store, "staff").await;
    for mut row in rows(&store, "staff").await {
        let damage = if row.partition == "~catalog" {
            backup::set_needs_repair(&mut row, Some(backup::RepairMark::copied(&store)));
            Operation::Upsert(row)
        } else if row.key.starts_with("~emp:email") {
            Operation::Delete(row, backend::IfMatch::Any)
        } else {
            continue;
        };
        staff.table().commit(&[damage]).await.unwrap();
    }
    let (_, by_email) = staff_with(&store, by_email()).await.unwrap();
    assert_eq!(by_email.all("Sales").count().await.unwrap(), 3);
}

async fn each_series_keeps_its_keys_and_a_log_its_spread(store: Store) {
    let (views, clicks) = (DataSeries::hours_of_day("views"), DataSeries::hours_of_day("clicks"));
    let noon = DateTime::UNIX_EPOCH;
    let series = views.open::<String, u32, i64>(&store, "blog").await.unwrap();
    series.add("news", 7, noon, 2).await.unwrap();
    clicks.open::<u8, u64, i64>(&store, "blog").await.unwrap().add(1, 7, noon, 3).await.unwrap();
    for words in [
        ["source u32", "source u64"],
        ["it has the row", "source u64"],
        ["source u32", "source u64"],
    ] {
        refused(views.open::<String, u64, i64>(&store, "blog").await, Incompatible, &words);
        refused(
            clicks.open::<u16, u64, i64>(&store, "blog").await,
            Incompatible,
            &["partition u16"],
        );
        if words[0] == "source u32" {
            back_to_format_1(&store, "blog").await;
        } else {
            let series = views.open::<String, Badge, i64>(&store, "blog").await.unwrap();
            assert_eq!(series.get("news", Badge(7), noon).await.unwrap(), Some(2));
        }
    }
    AuditLog::monthly("visits").open::<Properties>(&store).await.unwrap();
    let wider = AuditLog::monthly("visits").spread(2);
    refused(wider.open::<Properties>(&store).await, Incompatible, &["spread of 1", "spread of 2"]);
}

async fn a_second_type_of_one_kind_is_refused(store: Store) {
    store.collection::<Employee>("staff").open().await.unwrap();
    let second = store.collection::<Badged>("STAFF").open().await;
    refused(second, Incompatible, &["Employee", "Badged", "`KIND`", "sharing_kind"]);

    store.collection::<Employee>("staff").open().await.unwrap();
    store.collection::<Badged>("others").open().await.unwrap();
    store.collection::<Badged>("staff").open_read_only().await.unwrap();
    store.collection::<Badged>("staff").sharing_kind().open().await.unwrap();
    refused(store.collection::<Wide>("staff").sharing_kind().open().await, Incompatible, &["u64"]);
}

async fn a_range_against_a_descending_part_is_refused(store: Store) {
    let mut builder = store.collection::<Falling>("staff");
    let by_pay = builder.add(Index::global("pay", |it: &Falling| (it.0.salary, Desc(it.0.id))));
    let teams = builder.add(Stats::new("teams").group_by(|it: &Falling| Desc(it.0.team.clone())));
    let staff = builder.open().await.unwrap();
    staff.insert(&Falling(employee(2025))).await.unwrap();

    let words = ["descending", "larger value first"];
    refused(staff.range("Sales", Desc(2020)..=Desc(2030)).await, InvalidInput, &words);
    refused(staff.range("Sales", Desc(2024)..Desc(2025)).await, InvalidInput, &words);
    refused(by_pay.range((900, Desc(2020))..=(900, Desc(2030))).await, InvalidInput, &words);
    refused(
        teams.partition("Sales").range(Desc("A")..=Desc("Z")).by_group().await,
        InvalidInput,
        &words,
    );

    assert_eq!(staff.range("Sales", Desc(2030)..=Desc(2020)).await.unwrap().len(), 1);
    assert_eq!(by_pay.range((800, Desc(2020))..=(901, Desc(2030))).await.unwrap().len(), 1);
    assert!(staff.range("Sales", Desc(2025)..Desc(2025)).await.unwrap().is_empty());
    assert!(by_pay.range((901, Desc(2020))..=(800, Desc(2030))).await.unwrap().is_empty());
}
