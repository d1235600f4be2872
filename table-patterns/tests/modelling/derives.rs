//! What the derives generate. patterns-derive tests what they refuse.

use chrono::{DateTime, NaiveDate, Utc};
use futures::TryStreamExt;
use serde::{Deserialize, Serialize};
use table_patterns::{
    backend::RowQuery,
    key::{Desc, Encoding, Key, KeyPart, Spread},
    *,
};

on_every_backend!(
    derived_and_hand_written_types_store_the_same,
    reordered_and_renamed_variants_find_their_entities,
    listed_and_named_upgrades_apply,
    a_bare_number_names_the_bucket_of_its_entity,
);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, KeyPart)]
struct Tenant(String);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, KeyPart)]
enum Priority {
    Urgent = 9,
    Low = 1,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, KeyPart)]
enum Channel {
    #[key_part("mail")]
    Mail,
    #[key_part("by phone")]
    Phone,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, Entity)]
#[entity(kind = "ticket", partition = spread(tenant, buckets = 4, by = number))]
#[entity(id = (priority, desc((opened, channel)), number))]
struct Ticket {
    tenant: Tenant,
    number: u32,
    priority: Priority,
    channel: Channel,
    opened: DateTime<Utc>,
}

/// A [`Ticket`] with none of the derives.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct ByHand {
    tenant: String,
    number: u32,
    priority: String,
    channel: String,
    opened: DateTime<Utc>,
}

impl Entity for ByHand {
    const KIND: &str = "ticket";
    type Partition = Spread<String, 4, u32>;
    type Id = (u8, Desc<(DateTime<Utc>, String)>, u32);

    fn key(&self) -> (Self::Partition, Self::Id) {
        let priority = if self.priority == "Low" { 1 } else { 9 };
        let channel = if self.channel == "Mail" { "mail" } else { "by phone" };
        let id = (priority, Desc((self.opened, channel.into())), self.number);
        (Spread::new(self.tenant.clone(), &self.number), id)
    }
}

fn ticket(number: u32) -> Ticket {
    Ticket {
        tenant: Tenant("Ünï/corp".into()),
        number,
        priority: [Priority::Low, Priority::Urgent][number as usize % 2],
        channel: [Channel::Mail, Channel::Phone][number as usize / 2 % 2],
        opened: DateTime::from_timestamp(1_800_000_000 + i64::from(number), 0).unwrap(),
    }
}

fn by_hand(ticket: &Ticket) -> ByHand {
    serde_json::from_value(serde_json::to_value(ticket).unwrap()).unwrap()
}

async fn open<E: Entity>(store: &Store, table: &str) -> Collection<E> {
    crate::declare(store, table).open().await.unwrap()
}

/// Every row, without the ids of commits, which are random.
async fn rows(store: &Store, table: &str) -> Vec<Row> {
    let rows = store.table(table).unwrap().rows(RowQuery::scan(KeyRange::all()));
    let mut rows: Vec<Row> = rows.map_ok(|stored| stored.row).try_collect().await.unwrap();
    rows.iter_mut().for_each(|row| drop(row.properties.remove("tp_commits")));
    rows
}

async fn derived_and_hand_written_types_store_the_same(store: Store) {
    let tickets: Vec<_> = (0..8).map(ticket).collect();
    let derived = open::<Ticket>(&store, "derived").await;
    derived.insert_many(tickets.clone()).await.into_result().unwrap();
    let written = open::<ByHand>(&store, "written").await;
    written
        .insert_many(tickets.iter().map(by_hand).collect::<Vec<_>>())
        .await
        .into_result()
        .unwrap();

    let is_catalog = |row: &Row| row.partition == "~catalog";
    let (catalog, ours): (Vec<_>, Vec<_>) =
        rows(&store, "derived").await.into_iter().partition(is_catalog);
    let (their_catalog, theirs): (Vec<_>, Vec<_>) =
        rows(&store, "written").await.into_iter().partition(is_catalog);
    assert_eq!((ours.len(), &ours), (8, &theirs));
    let recorded = |rows: &[Row]| {
        let records = rows.iter().find_map(|row| row.get("records")?.as_str()).unwrap();
        serde_json::from_str::<serde_json::Value>(records).unwrap()["keys"].clone()
    };
    assert_eq!(recorded(&catalog), recorded(&their_catalog));
    assert_eq!(recorded(&catalog)["id"][2], "descending text");

    // So each opens the other's table.
    let read = open::<Ticket>(&store, "written").await.get(&tickets[3].key()).await.unwrap();
    assert_eq!(read.as_deref(), Some(&tickets[3]));
    let wanted = by_hand(&tickets[6]);
    let read = open::<ByHand>(&store, "derived").await.get(&wanted.key()).await.unwrap();
    assert_eq!(read.as_deref(), Some(&wanted));
}

async fn reordered_and_renamed_variants_find_their_entities(store: Store) {
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize, KeyPart)]
    enum Urgency {
        #[serde(rename = "Low")]
        Whenever = 1,
        Normal = 5,
        Urgent = 9,
    }

    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize, KeyPart)]
    enum Way {
        #[key_part("by phone")]
        #[serde(rename = "Phone")]
        Call,
        #[key_part("mail")]
        Mail,
    }

    #[derive(Clone, Debug, Serialize, Deserialize, Entity)]
    #[entity(
        kind = "ticket",
        partition = spread(tenant, buckets = 4, by = number),
        id = (priority, desc(opened), desc(channel), number),
    )]
    struct Later {
        opened: DateTime<Utc>,
        channel: Way,
        priority: Urgency,
        number: u32,
        tenant: Tenant,
    }

    let before = ticket(2);
    open(&store, "tickets").await.insert(&before).await.unwrap();
    let id = (Urgency::Whenever, Desc(before.opened), Desc(Way::Call), 2);
    let found = open::<Later>(&store, "tickets").await.get((before.key().0, id)).await.unwrap();
    let found = found.unwrap();
    assert_eq!((&found.priority, &found.channel), (&Urgency::Whenever, &Way::Call));
}

async fn listed_and_named_upgrades_apply(store: Store) {
    #[derive(Clone, Serialize, Deserialize, Entity)]
    #[entity(kind = "price", partition = (), id = id)]
    struct First {
        id: u8,
        euros: i64,
    }

    #[derive(Clone, Serialize, Deserialize, Entity)]
    #[entity(kind = "price", partition = (), id = id, upgrades = [
        Upgrade::rename("euros", "cents"),
        Upgrade::convert("cents", |euros: i64| euros * 100),
    ])]
    struct Listed {
        id: u8,
        cents: i64,
    }

    #[derive(Clone, Serialize, Deserialize, Entity)]
    #[entity(kind = "price", partition = (), id = id, upgrades = Listed::upgrades)]
    struct Named {
        id: u8,
        cents: i64,
    }

    open(&store, "prices").await.insert(&First { id: 1, euros: 3 }).await.unwrap();
    let listed = open::<Listed>(&store, "prices").await.get(((), 1)).await.unwrap();
    let named = open::<Named>(&store, "prices").await.get(((), 1)).await.unwrap();
    assert_eq!((listed.unwrap().cents, named.unwrap().cents), (300, 300));
}

#[test]
fn every_form_of_key_has_its_type_and_value() {
    const KIND: &str = "reading";
    const BUCKETS: u16 = 8;

    #[derive(Clone, Serialize, Deserialize, Entity)]
    #[entity(
        crate = table_patterns,
        kind = KIND,
        partition = spread(|it| -> NaiveDate { it.at.date_naive() }, buckets = BUCKETS, by = (r#type, "x")),
        id = (KIND, (r#type,), (at), ()),
    )]
    struct Reading {
        r#type: String,
        at: DateTime<Utc>,
    }

    let at = ticket(0).opened;
    let partition = Spread::<_, 8, (String, String)>::new(at.date_naive(), &("heat", "x"));
    let id = ("reading".to_owned(), ("heat".to_owned(),), at, ());
    assert_eq!(Reading { r#type: "heat".into(), at }.key(), (partition, id));
    assert_eq!(Reading::KIND, "reading");
}

#[test]
fn enums_newtypes_and_generic_types_can_be_entities() {
    #[derive(Clone, Serialize, Deserialize, Entity)]
    #[entity(kind = "payment", partition = tenant, id = desc(number))]
    #[serde(tag = "type")]
    enum Payment {
        Card { tenant: Tenant, number: u32, brand: String },
        Cash { number: u32, tenant: Tenant },
    }

    #[derive(Clone, Serialize, Deserialize, Entity)]
    #[entity(kind = "closed", partition = "archive", id = |Self(it)| -> u32 { it.number })]
    struct Closed(Ticket);

    #[derive(Clone, Serialize, Deserialize, Entity)]
    #[entity(kind = "setting", partition = (), id = desc(name))]
    struct Setting<N, V> {
        name: N,
        value: V,
    }

    let tenant = Tenant("acme".into());
    assert_eq!(Payment::Cash { number: 4, tenant: tenant.clone() }.key(), (tenant, Desc(4)));
    assert_eq!(Closed(ticket(5)).key(), ("archive".to_owned(), 5));
    assert_eq!(Setting { name: b'x', value: vec![1.5] }.key(), ((), Desc(b'x')));
}

#[track_caller]
fn is_stored_as<K: Key + PartialEq + std::fmt::Debug, S: Key>(part: K, stored: S) {
    let encoded = key::encode(&part).unwrap();
    assert_eq!(encoded, key::encode(&stored).unwrap());
    assert_eq!(Encoding::of::<K>(), Encoding::of::<S>());
    assert_eq!(key::decode::<K>(&encoded).unwrap(), part);
}

#[test]
fn a_part_is_stored_as_what_it_holds_or_states() {
    #[derive(Clone, Debug, PartialEq, KeyPart)]
    struct Seat {
        place: (u16, Channel),
    }

    #[derive(Clone, Debug, PartialEq, KeyPart)]
    #[key_part(crate = table_patterns)]
    struct Wrapped<T>(T);

    #[derive(Clone, Debug, PartialEq, KeyPart)]
    #[repr(i16)]
    enum Floor {
        Cellar = -1,
        Roof = 300,
    }

    is_stored_as(Tenant("a b".into()), "a b".to_owned());
    is_stored_as(Seat { place: (3, Channel::Phone) }, (3_u16, "by phone".to_owned()));
    is_stored_as(Wrapped(Desc(Priority::Urgent)), Desc(9_u8));
    is_stored_as(Floor::Cellar, -1_i16);
    is_stored_as(Floor::Roof, 300_i16);
    assert_eq!(key::decode::<Priority>("002").unwrap_err().kind(), ErrorKind::Corrupt);
    assert_eq!(key::decode::<Channel>("Mail").unwrap_err().kind(), ErrorKind::Corrupt);
}

/// The generated code names nothing that a program could have given another meaning.
#[allow(dead_code)]
mod shadowed {
    struct String;
    struct Vec;
    struct Option;
    struct Some;
    struct None;
    trait Into {}

    #[derive(Clone, serde::Serialize, serde::Deserialize, table_patterns::key::KeyPart)]
    enum Side {
        Left = 1,
        Stored = 2,
    }

    #[derive(Clone, serde::Serialize, serde::Deserialize, table_patterns::Entity)]
    #[entity(kind = "k", partition = "p", id = desc(desc), upgrades = [])]
    struct Thing {
        desc: Side,
    }
}

async fn a_bare_number_names_the_bucket_of_its_entity(store: Store) {
    macro_rules! click {
        ($name:ident, $sensor:ty) => {
            #[derive(Clone, Serialize, Deserialize, Entity)]
            #[entity(kind = "click", partition = spread(day, buckets = 64, by = sensor), id = id)]
            struct $name {
                day: u16,
                sensor: $sensor,
                id: u8,
            }
        };
    }
    click!(Click, u64);
    click!(Narrow, i32);

    let clicks = open::<Click>(&store, "clicks").await;
    clicks.insert(&Click { day: 1, sensor: 17, id: 3 }).await.unwrap();
    assert!(clicks.get((Spread::new(1, &17), 3)).await.unwrap().is_some());
    assert_eq!(clicks.query(Spread::new(1, &17)).count().await.unwrap(), 1);
    let narrow = crate::declare::<Narrow>(&store, "clicks").open().await;
    crate::refused(narrow, ErrorKind::Incompatible, "now has the key");
}
