//! Erasing one entity, whatever has become of it.

use patterns_testkit::Sandbox;
use table_patterns::{
    AuditAction::{Delete, Erase, Insert},
    AuditLog, ChangeFeed, ErrorKind, FeedAction, Properties, Result, Row, Store,
    backend::{IfMatch, Operation},
    chrono::TimeDelta,
    pattern::{Binding, Change, Descriptor, Outbox, Pattern},
};

use crate::{
    assert_nowhere,
    desk::{ADA, BO, CY, Desk, Person, TOWNS, Ticket, WORDS, person, ticket},
    places,
};

async fn no_row_or_blob_holds_a_value_of_an_erased_entity(store: Store) {
    let desk = Desk::founded(&store).await;
    // One change is acknowledged, and one is set aside with a reason that quotes it.
    let consumer = desk.feed.consumer("mailer").await.unwrap();
    let mut hers = consumer.fetch().await.unwrap();
    hers.retain(|it| it.key().unwrap().1 == ADA.1);
    hers[0].ack().await.unwrap();
    hers[1].set_aside("no mail for lovelace").await.unwrap();
    desk.people.update(ADA, |it| it.salary = 7_654_321).await.unwrap();
    let before = places(&store, "lovelace").await.join("\n");
    for place in ["blob ", "audit |", "queued:", "log:", "set-aside:", ":email.", "namesakes"] {
        assert!(before.contains(place), "{place} is not in {before}");
    }
    let others = places(&store, "bobbin").await.len();

    assert!(desk.people.acting_as("officer").erase(ADA).await.unwrap().changed);
    assert_nowhere(&store, &["byron", "lovelace", "7654321"], "on return").await;
    assert_eq!(places(&store, "bobbin").await.len(), others);
    let entries = desk.history.of(ADA).await.unwrap();
    let told: Vec<_> = entries.iter().map(|it| (it.action, it.actor.as_deref())).collect();
    assert_eq!((told, &entries[0].changes), (vec![(Erase, Some("officer"))], &vec![]));
    assert_eq!(desk.changes(ADA).await, [FeedAction::Erase]);
    desk.assert_holds(&[BO, CY], "on return").await;

    assert!(!desk.people.erase(ADA).await.unwrap().changed);
    assert!(!desk.people.erase(("north", 99)).await.unwrap().changed);
    desk.sweep_offline().await;
    assert_nowhere(&store, &[TOWNS[0], TOWNS[1], "~~erasures"], "after a sweep").await;
    assert_eq!((desk.actions(ADA).await, desk.actions(BO).await), (vec![Erase], vec![Insert]));
    desk.assert_holds(&[BO, CY], "after a sweep").await;
}

async fn history_under_earlier_keys_goes_and_that_of_their_later_holders_stays(store: Store) {
    let (desk, last) = (Desk::founded(&store).await, ("west", 8));
    desk.people.move_to(ADA, |it| it.tenant = "south".into()).await.unwrap();
    desk.people.insert(&person(ADA, "successor")).await.unwrap();
    // The key that she ends under was another's, who has moved away.
    desk.people.insert(&person(last, "forerunner")).await.unwrap();
    desk.people.move_to(last, |it| it.id = 9).await.unwrap();
    desk.people.move_to(("south", 1), |it| (it.tenant, it.id) = ("west".into(), 8)).await.unwrap();

    desk.people.erase(last).await.unwrap();
    assert_nowhere(&store, &WORDS, "on return").await;
    desk.sweep_offline().await;
    assert_eq!(desk.actions(ADA).await, [Insert]);
    assert_eq!(desk.actions(("south", 1)).await, []);
    assert_eq!(desk.actions(last).await, [Erase, Delete, Insert]);
    // A consumer that had her under an earlier key still learns to drop that.
    assert_eq!(desk.changes(("south", 1)).await, [FeedAction::Delete]);
    desk.assert_holds(&[ADA, BO, CY, ("west", 9)], "after a sweep").await;
}

async fn a_key_and_its_unique_values_can_be_used_again(store: Store) {
    let desk = Desk::founded(&store).await;
    let (mut held, photo) = (desk.people.get(ADA).await.unwrap().unwrap(), "a new lovelace");
    let photo = Some(desk.photos.upload(ADA, photo).await.unwrap());
    desk.people.erase(ADA).await.unwrap();

    // What was read or uploaded before cannot bring her back.
    held.salary += 1;
    assert!(desk.people.save(&mut held).await.is_err());
    let refused = desk.people.insert(&Person { photo, ..person(ADA, "new") }).await.unwrap_err();
    assert!(refused.to_string().contains("upload that again"), "{refused}");
    assert_nowhere(&store, &WORDS, "after stale writes").await;

    desk.people.insert(&person(ADA, "lovelace")).await.unwrap();
    desk.sweep_offline().await;
    assert_eq!(desk.by_email.get("lovelace@example.com").await.unwrap().unwrap().id, ADA.1);
    assert_eq!(desk.actions(ADA).await, [Insert, Erase]);
    assert!(desk.people.erase(ADA).await.unwrap().changed);
    assert_eq!(desk.actions(ADA).await, [Erase]);
    assert_nowhere(&store, &WORDS, "erased again").await;
}

async fn an_entity_that_is_removed_swept_expired_or_unreadable_is_erased_too(shared: Store) {
    for case in ["removed", "swept", "expired", "unreadable"] {
        let store = Sandbox::new(&shared).store();
        let desk = Desk::founded(&store).await;
        match case {
            "expired" => {
                let ends = Some(store.now() - TimeDelta::seconds(1));
                desk.people.update(ADA, move |it| it.ends = ends).await.unwrap();
            }
            "unreadable" => {
                let part = Row::new("north", "person:0000000001 !~01");
                let damage = [Operation::Delete(part, IfMatch::Any)];
                store.table("desk").unwrap().commit(&damage).await.unwrap();
                assert_eq!(desk.people.get(ADA).await.unwrap_err().kind(), ErrorKind::Corrupt);
            }
            _ => drop(desk.people.remove(ADA).await.unwrap()),
        }
        if case == "swept" {
            desk.sweep_offline().await;
        }
        assert!(desk.people.erase(ADA).await.expect(case).changed, "{case}");
        assert_nowhere(&store, &WORDS, case).await;
        assert_eq!(desk.actions(ADA).await, [Erase], "{case}");
        desk.assert_holds(&[BO, CY], case).await;
    }
}

/// Posts each title, and cannot deliver it. It forbids deleting a ticket whose id is 13.
struct Mailer;

impl Pattern<Ticket> for Mailer {
    type Handle = ();

    fn descriptor(&self) -> Descriptor {
        Descriptor::new("mailer")
    }

    fn handle(&self, _: Binding<Ticket>) {}

    fn changed(&self, change: &Change<'_, Ticket>, outbox: &mut Outbox) -> Result<()> {
        match change.after() {
            Some(it) => outbox.post(Properties::from([("title".into(), (&*it.title).into())])),
            None if change.encoded_key().1.ends_with("13") => {
                return Err(table_patterns::Error::rejected("it is under a legal hold"));
            }
            None => {}
        }
        Ok(())
    }
}

async fn only_the_entitys_own_undeliverable_messages_are_dropped(store: Store) {
    let mut builder = store.collection("desk");
    builder.add(Mailer);
    let (tickets, held) = (builder.open().await.unwrap(), ("north", 13));
    let both = [ticket(ADA, "lovelace"), ticket(held, "evidence")];
    tickets.insert_many(both).await.into_result().unwrap();
    assert!(places(&store, "lovelace").await.iter().any(|it| it.contains("outbox")));

    tickets.erase(ADA).await.unwrap();
    assert_nowhere(&store, &WORDS, "on return").await;
    assert_eq!(tickets.erase(held).await.unwrap_err().kind(), ErrorKind::Rejected);
    drop(tickets.sweep().offline().await.unwrap());
    assert_eq!(places(&store, "evidence").await.len(), 2);
}

async fn a_program_that_lacks_a_trail_or_may_not_write_is_refused(store: Store) {
    let process = || store.with_options(Default::default()).collection::<Ticket>("desk");
    let older = process().open().await.unwrap();
    let mut newer = process();
    newer.add(AuditLog::monthly("audit"));
    newer.open().await.unwrap().insert(&ticket(ADA, "lovelace")).await.unwrap();

    let refused = older.erase(ADA).await.unwrap_err();
    assert_eq!((refused.kind(), refused.pattern()), (ErrorKind::Incompatible, Some("audit")));
    assert!(process().open_read_only().await.unwrap().erase(ADA).await.is_err());
    assert!(older.get(ADA).await.unwrap().is_some());
    assert_nowhere(&store, &["~~erasures"], "after the refusals").await;
}

async fn a_dropped_trail_is_erased_from_or_named(store: Store) {
    let process = || store.with_options(Default::default()).collection::<Ticket>("desk");
    let mut declaring = process();
    declaring.add(AuditLog::monthly("audit"));
    let declaring = declaring.open().await.unwrap();
    let both = [ticket(ADA, "lovelace"), ticket(BO, "bobbin")];
    declaring.insert_many(both).await.into_result().unwrap();
    drop(declaring.drop_pattern("audit", 1).offline().await.unwrap());

    let later = process().open().await.unwrap();
    for refused in [
        later.erase(ADA).await.unwrap_err(),
        later.store().erase_partition("desk", "north").await.unwrap_err(),
        later.store().replace_actor("officer", "nobody").await.unwrap_err(),
    ] {
        assert_eq!((refused.kind(), refused.pattern()), (ErrorKind::Incompatible, Some("audit")));
    }
    declaring.erase(ADA).await.unwrap();
    assert_nowhere(&store, &WORDS, "where it is declared").await;
    store.table("audit").unwrap().delete().await.unwrap();
    later.erase(BO).await.unwrap();
    assert_nowhere(&store, &["bobbin"], "without its table").await;
}

async fn only_patterns_that_kept_records_count_when_dropped_undeclared(store: Store) {
    let process = || store.with_options(Default::default()).collection::<Ticket>("desk");
    let mut declaring = process();
    declaring.add(Mailer);
    declaring.add(ChangeFeed::new("changes"));
    declaring.open().await.unwrap();
    store.table("mailer").unwrap().create().await.unwrap();
    for name in ["mailer", "changes"] {
        drop(process().drop_pattern(name, 1).offline().await.unwrap());
    }
    let later = process().open().await.unwrap();
    assert_eq!(later.erase(ADA).await.unwrap_err().pattern(), Some("changes"));
    store.table("changes").unwrap().delete().await.unwrap();
    assert!(!later.erase(ADA).await.unwrap().changed);
}

on_every_backend!(
    a_dropped_trail_is_erased_from_or_named,
    only_patterns_that_kept_records_count_when_dropped_undeclared,
    no_row_or_blob_holds_a_value_of_an_erased_entity,
    history_under_earlier_keys_goes_and_that_of_their_later_holders_stays,
    a_key_and_its_unique_values_can_be_used_again,
    an_entity_that_is_removed_swept_expired_or_unreadable_is_erased_too,
    only_the_entitys_own_undeliverable_messages_are_dropped,
    a_program_that_lacks_a_trail_or_may_not_write_is_refused,
);

#[cfg(feature = "azure")]
#[tokio::test(start_paused = true)]
async fn an_erasure_without_a_blob_endpoint_does_not_claim_that_the_blobs_are_gone() {
    let (store, options) = crate::simulated();
    let desk = Desk::founded(&store).await;
    let photo = Some(desk.photos.upload(CY, "a photo of cyrus").await.unwrap());
    desk.people.upsert(&Person { photo, ..person(CY, "cyrus") }).await.unwrap();

    // Only its blob half is used, which has nowhere to send a request.
    let tables_only = "TableEndpoint=http://localhost;AccountName=acme;AccountKey=AAAA";
    let azure = table_patterns::azure::AzureBackend::from_connection_string(tables_only).unwrap();
    let without = Store::from_backends(store.table_backend(), std::sync::Arc::new(azure));
    let error =
        Desk::open(&without.with_options(options)).await.people.erase(CY).await.unwrap_err();
    assert!(error.to_string().contains("cannot reach the collection's blobs"), "{error}");
    assert!(matches!(&places(&store, "cyrus").await[..], [only] if only.starts_with("blob ")));

    desk.people.erase(CY).await.unwrap();
    assert_nowhere(&store, &["cyrus"], "after the second erasure").await;
}
