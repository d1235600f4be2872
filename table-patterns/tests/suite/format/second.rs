//! `v2.db` holds the sequel and one large row, as the second release stored them. It is never
//! regenerated.

use std::time::Duration;

use table_patterns::{Clock, MemoryBackend, Row, Store};

use super::{
    features::{IN_TURN, Trial, all_features},
    market::{Market, at},
    released::copy,
    sequel::{left, open_tills},
    story::noon,
};

/// More than SQLite keeps beside a row's keys.
fn large_row() -> Row {
    Row::new("large", "row").with("Text", "ab".repeat(4000))
}

async fn stored(folder: &tempfile::TempDir) -> Store {
    let path = folder.path().join("v2.db");
    std::fs::write(&path, include_bytes!("v2.db")).unwrap();
    table_patterns::open(&format!("sqlite://{}", path.display())).await.unwrap()
}

#[tokio::test]
async fn the_file_opens_whole_and_takes_every_feature_in_turn() {
    let folder = tempfile::tempdir().unwrap();
    let store = stored(&folder).await;
    let large = store.table("Large").unwrap().get("large", "row").await.unwrap();
    assert_eq!(large.unwrap().row, large_row());
    let (market, (tills, total)) =
        (Market::open(&store, at(noon())).await, open_tills(&store).await);
    market.assert_holds(&left()).await;
    let takings = tills.scan_table().await.unwrap();
    assert_eq!(
        Vec::from_iter(takings.iter().map(|it| (it.id, it.takings))),
        [(1, 18), (2, 3), (3, 5)]
    );

    assert!(market.purchases.recover().offline().await.unwrap().is_consistent());
    assert!(tills.recover().offline().await.unwrap().is_consistent());
    assert_eq!(total.total().await.unwrap().sum("all").unwrap(), 26.into());
    market.assert_whole(&left()).await;
    let aside = market.feed.set_aside("mailer").await.unwrap();
    assert_eq!(
        Vec::from_iter(aside.iter().map(|it| (it.key.1, &*it.reason))),
        [(7, "no such address")]
    );
    let (mailer, mut waiting) = (market.feed.consumer("mailer").await.unwrap(), Vec::new());
    while let changes @ [_, ..] = &mailer.fetch().await.unwrap()[..] {
        waiting.extend(changes.iter().map(|it| it.key().unwrap().1));
    }
    waiting.sort_unstable();
    assert_eq!(waiting, [1, 1, 3, 6]);

    Trial::new(&store, left()).await.take(&IN_TURN).await;
}

#[tokio::test]
async fn what_the_file_holds_unfinished_can_be_finished() {
    let folder = tempfile::tempdir().unwrap();
    super::unfinished::assert_can_be_finished(&stored(&folder).await).await;
}

/// Nobody calls `recover` here: the crashes' work is overdue by the time that anybody looks.
#[tokio::test(start_paused = true)]
async fn each_feature_can_be_the_first_to_meet_the_crashes() {
    let (folder, source) = (tempfile::tempdir().unwrap(), Store::new(MemoryBackend::new()));
    copy(&stored(&folder).await, &source).await;
    let meets_a_crash = |name: String| !name.contains(['4', '5']);
    for feature in all_features().filter(|it| meets_a_crash(format!("{it:?}"))) {
        let store = Store::new(MemoryBackend::with_clock(Clock::starting_at(noon())));
        copy(&source, &store).await;
        tokio::time::sleep(Duration::from_secs(120)).await;
        Trial::new(&store, left()).await.take(&[feature]).await;
    }
}
