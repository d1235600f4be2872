//! Copies beside a writer, in simulated time so that the two always meet.

use std::{collections::BTreeMap, time::Duration};

use table_patterns::{
    AuditLog, ChangeFeed, Collection, Entity, History, Index, Offload, Stats, StatsReader, WideRows,
};

use super::*;

#[derive(Clone, serde::Serialize, serde::Deserialize)]
struct Menu {
    id: u32,
    price: i64,
    text: String,
    /// More than one row holds.
    #[serde(flatten)]
    dishes: BTreeMap<String, i32>,
}

impl Entity for Menu {
    const KIND: &str = "menu";
    type Partition = u32;
    type Id = u32;

    fn key(&self) -> (u32, u32) {
        (self.id % 3, self.id)
    }
}

fn menu(id: u32, price: i32) -> Menu {
    let dishes = (0..4 + price % 5).map(|n| (format!("dish{n}"), price)).collect();
    Menu { id, price: price.into(), text: format!("{price:2000}"), dishes }
}

struct Menus {
    all: Collection<Menu>,
    prices: StatsReader<Menu>,
    history: History<Menu>,
}

impl Menus {
    async fn open(store: &Store) -> Self {
        let mut all = store.collection::<Menu>("menus");
        all.add(Offload::default().threshold(1024));
        all.add(WideRows::default().properties_per_row(4));
        all.add(Index::global("price", |menu: &Menu| menu.price));
        let prices = all.add(Stats::new("prices").sum("price", |it: &Menu| it.price).with_total());
        let history = all.add(AuditLog::monthly("changes"));
        Self { all: all.open().await.unwrap(), prices, history }
    }

    async fn filled() -> (Store, Self) {
        let store = Store::new(MemoryBackend::new());
        let menus = Self::open(&store).await;
        menus.all.insert_many((0..6).map(|id| menu(id, 0))).await.into_result().unwrap();
        (store, menus)
    }

    async fn write(&self, writes: i32) {
        for price in 1..=writes {
            tokio::time::sleep(Duration::from_millis(20)).await;
            self.all.upsert(&menu(price as u32 % 8, price)).await.unwrap();
        }
    }

    async fn assert_right(&self) {
        let all = self.all.scan_table().await.unwrap();
        for found in &all {
            let written = menu(found.id, found.price as i32);
            assert!(found.text == written.text && found.dishes == written.dishes);
        }
        let sum: i64 = all.iter().map(|menu| menu.price).sum();
        assert_eq!(self.prices.total().await.unwrap().sum("price").unwrap(), sum.into());
        assert_eq!(self.all.verify().offline().await.unwrap().findings, []);
    }
}

/// Copies `from` through a slow link while `writer` runs.
async fn copy_beside(
    writer: impl Future<Output = ()>,
    (from, to): (&Store, &Store),
    consistency: Consistency,
    seed: u64,
) -> table_patterns::Result<Vec<Report>> {
    let slow = Faults::seeded(seed).latency(Duration::from_millis(15)).rate(Fault::ShortPage, 0.7);
    let from = &Source { store: slow.store(from), consistency };
    let job = Job { overwrite: true, ..whole(from, to) };
    tokio::select! {
        biased;
        copied = job.run() => copied,
        never = async { writer.await; std::future::pending().await } => never,
    }
}

#[tokio::test(start_paused = true)]
async fn a_busy_store_is_refused_unless_live_and_either_copy_mends_itself() {
    for seed in 0..12 {
        let consistency = [Consistency::Live, Consistency::Checked][usize::from(seed % 4 == 0)];
        let ((from, menus), to) = (Menus::filled().await, Store::new(MemoryBackend::new()));
        let copied = copy_beside(menus.write(i32::MAX), (&from, &to), consistency, seed).await;
        match consistency {
            Consistency::Live => drop(copied.unwrap()),
            _ => assert!(copied.unwrap_err().to_string().contains("--live")),
        }
        let restored = Store::new(MemoryBackend::new());
        copy(&to, &restored).await.unwrap();
        let restored = Menus::open(&restored).await;
        restored.assert_right().await;
        for menu in restored.all.scan_table().await.unwrap() {
            let entries = restored.history.of(menu.key()).await.unwrap();
            assert!(entries.iter().map(|it| it.version as usize).eq((1..=entries.len()).rev()));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_store_that_falls_quiet_is_copied_exactly() {
    for seed in 0..5 {
        let ((from, menus), to) = (Menus::filled().await, Store::new(MemoryBackend::new()));
        copy_beside(menus.write(8), (&from, &to), Consistency::Checked, seed).await.unwrap();
        assert_eq!(rows(&to).await, rows(&from).await);
        assert_eq!(blob_count(&to).await, 8);
        Menus::open(&to).await.assert_right().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_pattern_that_is_added_during_a_live_copy_arrives_whole() {
    let (from, to) = (Store::new(MemoryBackend::new()), Store::new(MemoryBackend::new()));
    let bare = from.collection::<Menu>("menus").open().await.unwrap();
    bare.insert_many((0..6).map(|id| menu(id, 1))).await.into_result().unwrap();
    let with_stats = async |store: &Store| {
        let mut menus = store.collection::<Menu>("menus");
        let stats = menus.add(Stats::new("count").with_total());
        (menus.open().await.unwrap(), stats)
    };
    let backfill = async {
        while to.table_names().await.unwrap().is_empty() {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        let report = with_stats(&from).await.0.backfill("count").offline().await.unwrap();
        assert!(report.is_consistent());
    };
    copy_beside(backfill, (&from, &to), Consistency::Live, 0).await.unwrap();
    assert_eq!(with_stats(&to).await.1.total().await.unwrap().count(), 6);
}

#[tokio::test(start_paused = true)]
async fn a_live_copy_has_the_changes_that_a_consumer_moves_meanwhile() {
    let open = async |store: &Store| {
        let mut menus = store.collection::<Menu>("menus");
        let feed = menus.add(ChangeFeed::new("changes"));
        (menus.open().await.unwrap(), feed)
    };
    for seed in 0..12 {
        let (from, to) = (Store::new(MemoryBackend::new()), Store::new(MemoryBackend::new()));
        let (menus, feed) = open(&from).await;
        let quick = feed.consumer("quick").await.unwrap();
        drop(feed.consumer("slow").await.unwrap());
        let writer = async {
            for id in 0.. {
                menus.insert(&menu(id, 0)).await.unwrap();
                tokio::time::sleep(Duration::from_millis(40)).await;
                if id % 5 == 4 && id < 40 {
                    quick.ack_all(&quick.fetch().await.unwrap()).await.unwrap();
                } else if id == 40 {
                    break;
                }
            }
        };
        copy_beside(writer, (&from, &to), Consistency::Live, seed).await.unwrap();

        let (menus, feed) = open(&to).await;
        menus.insert(&menu(99, 0)).await.unwrap();
        let (slow, mut told) = (feed.consumer("slow").await.unwrap(), Vec::new());
        while let changes @ [_, ..] = &slow.fetch().await.unwrap()[..] {
            told.extend(changes.iter().map(|it| it.key().unwrap().1));
        }
        for menu in menus.scan_table().await.unwrap() {
            assert_eq!(told.iter().filter(|&&id| id == menu.id).count(), 1, "seed {seed}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_overwrite_that_crashes_at_any_request_leaves_no_wrong_total() {
    let (from, menus) = Menus::filled().await;
    let old = Store::new(MemoryBackend::new());
    copy(&from, &old).await.unwrap();
    menus.write(2).await;
    menus.all.remove(menu(5, 0).key()).await.unwrap();
    let source = &Source { store: from.clone(), consistency: Consistency::Snapshot };
    for request in 1.. {
        let (to, faults) = (Store::new(MemoryBackend::new()), Faults::new());
        copy(&old, &to).await.unwrap();
        faults.nth(request, Fault::CrashAfter);
        if (Job { overwrite: true, ..whole(source, &faults.store(&to)) }).run().await.is_ok() {
            assert!(request > 15, "only {request} requests");
            break;
        }
        Menus::open(&to).await.assert_right().await;
        Job { overwrite: true, ..whole(source, &to) }.run().await.unwrap();
        assert_eq!((rows(&to).await, blob_count(&to).await), (rows(&from).await, 5));
    }
}

#[derive(Clone, serde::Serialize, serde::Deserialize, Entity)]
#[entity(kind = "account", partition = branch, id = id)]
struct Account {
    branch: u32,
    id: u32,
    round: u32,
    is_checked: bool,
}

#[tokio::test(start_paused = true)]
async fn a_copy_that_opens_has_all_of_a_transaction_or_none() {
    let account = |id, round, is_checked| Account { branch: id / 10, id, round, is_checked };
    let mut torn = 0;
    for seed in 0..12 {
        let (from, to) = (Store::new(MemoryBackend::new()), Store::new(MemoryBackend::new()));
        let accounts = from.collection::<Account>("bank").open().await.unwrap();
        accounts
            .insert_many([0, 1, 2, 3, 9, 10, 11, 19].map(|id| account(id, 0, false)))
            .await
            .into_result()
            .unwrap();
        if seed % 2 == 1 {
            // An earlier backup is there.
            copy_beside(async {}, (&from, &to), Consistency::Checked, 0).await.unwrap();
        }
        let consistency = [Consistency::Live, Consistency::Checked, Consistency::Partial][seed % 3];
        let (other, rounds) = ([9, 19][seed / 3 % 2], [12, u32::MAX][seed / 6 % 2]);
        let writer = async {
            for round in 1..=rounds {
                tokio::time::sleep(Duration::from_millis(5)).await;
                let mut both = from.transaction();
                both.upsert(&accounts, &account(0, round, false));
                both.upsert(&accounts, &account(other, round, false)).commit().await.unwrap();
                // A later write must not hide the transaction.
                for id in [0, other] {
                    accounts.upsert(&account(id, round, true)).await.unwrap();
                }
            }
        };
        let copied = copy_beside(writer, (&from, &to), consistency, seed as u64).await;
        let opened = to.collection::<Account>("bank").open().await;
        if rounds == u32::MAX && consistency != Consistency::Partial {
            let refusal = copied.unwrap_err().to_string();
            assert!(refusal.contains("--partial-transactions"), "seed {seed}: {refusal}");
            assert!(refusal.contains("opens no collection in bank:"), "seed {seed}: {refusal}");
            assert!(opened.is_err(), "seed {seed}");
            continue;
        }
        copied.unwrap();
        let all = opened.unwrap().scan_table().await.unwrap();
        let is_whole = all.iter().any(|it| it.id == other && it.round == all[0].round);
        assert!(is_whole || consistency == Consistency::Partial, "seed {seed}");
        torn += usize::from(!is_whole);
    }
    assert!(torn > 0);
}

#[tokio::test(start_paused = true)]
async fn a_copy_that_meets_a_changing_catalog_closes_only_the_collections_that_it_changed() {
    let ((from, _), to) = (Menus::filled().await, Store::new(MemoryBackend::new()));
    let accounts = from.collection::<Account>("bank").open().await.unwrap();
    copy(&from, &to).await.unwrap();
    accounts.insert(&Account { branch: 0, id: 0, round: 0, is_checked: false }).await.unwrap();
    let writer = async {
        for name in (0..).map(|n| format!("count{n}")) {
            let mut accounts = from.collection::<Account>("bank");
            accounts.add(Stats::new(&name));
            let accounts = accounts.open().await.unwrap();
            assert!(accounts.backfill(&name).offline().await.unwrap().is_consistent());
            tokio::time::sleep(Duration::from_millis(5)).await;
            assert!(accounts.drop_pattern(&name, 1).offline().await.unwrap().is_consistent());
        }
    };
    let copied = copy_beside(writer, (&from, &to), Consistency::Live, 0).await;
    let refusal = copied.unwrap_err().to_string();
    assert!(
        refusal.contains("opens no collection in bank: the catalog of table bank"),
        "{refusal}"
    );
    assert!(to.collection::<Account>("bank").open().await.is_err());
    Menus::open(&to).await.assert_right().await;

    copy_beside(async {}, (&from, &to), Consistency::Checked, 0).await.unwrap();
    assert_eq!(rows(&to).await, rows(&from).await);
}
