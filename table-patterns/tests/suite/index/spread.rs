use table_patterns::{Extremes, Index, Stats, key::Spread, measure};

use super::*;

on_every_backend!(a_spread_partition_reads_as_one_at_a_request_a_bucket);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Click {
    day: String,
    id: u32,
    millis: u32,
}

type Day = Spread<String, 4, u32>;

impl Entity for Click {
    const KIND: &str = "click";
    type Partition = Day;
    type Id = u32;

    fn key(&self) -> (Day, u32) {
        (Day::new(self.day.clone(), &self.id), self.id)
    }
}

async fn a_spread_partition_reads_as_one_at_a_request_a_bucket(store: Store) {
    let mut clicks = store.collection::<Click>("clicks");
    let by_time = clicks.add(Index::local("time", |it: &Click| it.millis));
    let ends = clicks.add(Extremes::local("ends", |it: &Click| it.millis));
    let stats = clicks.add(Stats::new("load").sum("millis", |it: &Click| it.millis).with_total());
    let clicks = clicks.open().await.unwrap();
    let click = |day: &str, id| Click { day: day.into(), id, millis: 100 - id };
    let all = (0..40).map(|id| click("monday", id)).chain([click("sunday", 99)]);
    clicks.insert_many(all).await.into_result().unwrap();
    let monday = || Day::all("monday".to_owned());

    for bucket in monday() {
        assert!((1..20).contains(&stats.partition(bucket).await.unwrap().count()));
    }
    let (figures, cost) = measure(stats.partitions(monday())).await;
    let figures = figures.unwrap();
    assert_eq!((figures.count(), figures.mean("millis").unwrap()), (40, Some(80.5)));
    assert_eq!((cost.requests, stats.total().await.unwrap().count()), (4, 41));

    let (quick, cost) = measure(by_time.range_merged(monday(), ..70)).await;
    assert_eq!(quick.unwrap(), (31..40).rev().map(|id| click("monday", id)).collect::<Vec<_>>());
    assert_eq!(cost.requests, 4);
    assert_eq!(by_time.prefix_merged(monday(), 95).await.unwrap(), [click("monday", 5)]);

    let (least, cost) = measure(ends.min_merged(monday())).await;
    assert_eq!((least.unwrap(), cost.requests), (Some(61), 4));
    assert_eq!(ends.max_merged(monday()).await.unwrap(), Some(100));
    assert_sound(&clicks).await;
}
