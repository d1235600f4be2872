//! What erasing costs.

use patterns_testkit::{Call, Counter};
use table_patterns::{AuditLog, Index, Stats, Store};

use crate::desk::{ADA, Desk, Ticket, person, ticket};

#[tokio::test(start_paused = true)]
async fn erasing_an_entity_costs_the_same_however_many_others_have_entries() {
    let mut costs = Vec::new();
    for others in [0, 150] {
        let ((store, options), counter) = (crate::simulated(), Counter::new());
        let desk = Desk::founded(&counter.store(&store).with_options(options)).await;
        // They are her neighbour's namesakes, so that the partition has as many groups.
        let crowd = (10..10 + others).map(|id| crate::desk::Person {
            email: format!("{id}@example.com"),
            ..person(("north", id), "bobbin")
        });
        desk.people.insert_many(crowd).await.into_result().unwrap();
        counter.take();
        desk.people.erase(ADA).await.unwrap();
        let counts = counter.take();
        costs.push((counts.requests(), counts.rows_read()));
    }
    assert!(costs[0].0 <= 61 && costs[1] == costs[0], "{costs:?}");
}

async fn the_rows_of_a_partition_go_a_hundred_to_a_request(store: Store) {
    let counter = Counter::new();
    let store = counter.store(&store);
    let mut builder = store.collection::<Ticket>("desk");
    builder.add(Index::local("title", |it: &Ticket| it.title.clone()));
    builder.add(Stats::new("count").with_total());
    let history = builder.add(AuditLog::monthly("audit").per_partition());
    let tickets = builder.open().await.unwrap();
    let all = (0..150).map(|id| ticket(("north", id), "printer"));
    tickets.insert_many(all).await.into_result().unwrap();

    counter.take();
    assert_eq!(store.erase_partition("desk", "north").await.unwrap(), 150);
    // A head, an index row and three rows of the trail for each.
    let counts = counter.take();
    assert!(counts.rows_written() <= 5 * 150 + 20, "{counts:?}");
    assert!(counts.calls(Call::Commit) <= 14 && counts.requests() <= 45, "{counts:?}");
    assert_eq!(history.log().unwrap().range(..).count().await.unwrap(), 0);
}

on_every_backend!(the_rows_of_a_partition_go_a_hundred_to_a_request);
