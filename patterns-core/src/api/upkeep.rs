//! One call that looks after a whole store.

use std::{sync::Arc, time::Duration};

use derive_where::derive_where;
use futures::future::{BoxFuture, join};
use parking_lot::Mutex;
use tokio::time::sleep;

use crate::{
    client::{Store, Subject, Trace},
    engine::{
        maintain::Settings,
        upkeep::{Round, Timing, UpkeepReport, run_rounds},
    },
};

type Observer = Arc<Mutex<dyn FnMut(&UpkeepReport) + Send>>;

/// All that is due for the collections, logs and series that were opened on a store for writing.
/// Await it in a cron job, or spawn it [`forever`](Self::forever) in a server.
///
/// | About every | It |
/// |---|---|
/// | Minute, or call | Finishes what dead writers have left, and removes expired entities |
/// | Hour | Purges the logs that declare a retention, and trims feeds |
/// | Day | Sweeps, with one scan for all kinds of a table, and purges series |
///
/// Any number of servers may run it. Rows in each table say what is due, by the service's clock, and
/// give the work to one of them. If that one dies, another takes over after two minutes. With
/// nothing to do it costs a few requests for each table. What fails is reported and stops nothing else.
///
/// ```
/// # use patterns_core::{MemoryBackend, Store};
/// # #[tokio::main] async fn main() -> patterns_core::Result<()> {
/// # let store = Store::new(MemoryBackend::new());
/// // In a cron job, once its collections are open:
/// println!("{}", store.upkeep().await.into_result()?);
///
/// // In a server:
/// tokio::spawn(store.upkeep().forever());
/// # Ok(()) }
/// ```
#[derive_where(Debug)]
#[must_use = "upkeep does nothing until it is awaited"]
pub struct Upkeep {
    store: Store,
    timing: Timing,
    #[derive_where(skip(Debug))]
    observer: Option<Observer>,
}

impl Store {
    /// The [upkeep](Upkeep) of all that was opened on this store, even if its handles are gone.
    pub fn upkeep(&self) -> Upkeep {
        let grace = Settings::default().grace;
        let timing = Timing { grace, is_loop: false, forgets_old_retentions: false };
        Upkeep { store: self.clone(), timing, observer: None }
    }
}

impl Upkeep {
    /// The [grace period](crate::Maintenance::grace) of its sweeps. One that is shorter than a day
    /// also makes them that frequent.
    pub fn grace(mut self, grace: Duration) -> Self {
        self.timing.grace = grace;
        self
    }

    /// Ends the retentions of logs, series and feeds that no program has declared for eight days, by
    /// opening them or by running upkeep. This is how a retention is shortened: otherwise the longest that was
    /// ever declared holds, and after those eight days upkeep reports it as a failure.
    pub fn forget_old_retentions(mut self) -> Self {
        self.timing.forgets_old_retentions = true;
        self
    }

    /// Calls `observer` each time that it has looked for work. Failures are also `tracing` warnings,
    /// without their messages, since those can hold keys.
    pub fn on_report(mut self, observer: impl FnMut(&UpkeepReport) + Send + 'static) -> Self {
        self.observer = Some(Arc::new(Mutex::new(observer)));
        self
    }

    /// Looks for work at once and then every minute, until the future is dropped, which is safe at
    /// any point. It includes what is opened later, and tries again what failed.
    #[must_use = "upkeep does nothing until it is spawned or awaited"]
    pub fn forever(self) -> BoxFuture<'static, ()> {
        Box::pin(async move {
            // A long sweep must not hold up expiry.
            let slow = self.repeat(&[Round::Hour, Round::Day], Duration::from_secs(300));
            join(self.repeat(&[Round::Minute], Duration::from_secs(60)), slow).await;
        })
    }

    async fn repeat(&self, rounds: &[Round], pause: Duration) {
        loop {
            let _ = self.run(rounds, Timing { is_loop: true, ..self.timing }).await;
            sleep(pause).await;
        }
    }

    async fn run(&self, rounds: &[Round], timing: Timing) -> UpkeepReport {
        let trace = Trace::start(&self.store, "upkeep", Subject::default());
        let work = Box::pin(run_rounds(&self.store, rounds, timing));
        let report = trace.run_judged(work, |it| Some(it.failures.first()?.error.kind())).await;
        self.observer.iter().for_each(|observer| observer.lock()(&report));
        report
    }
}

impl IntoFuture for Upkeep {
    type Output = UpkeepReport;
    type IntoFuture = BoxFuture<'static, UpkeepReport>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(
            async move { self.run(&[Round::Minute, Round::Hour, Round::Day], self.timing).await },
        )
    }
}
