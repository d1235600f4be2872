//! Bulk writes: one group commit for each window of the input, over all its partitions.

use std::sync::Arc;

use futures::{
    FutureExt, StreamExt,
    future::{BoxFuture, OptionFuture, join},
    stream::{self, BoxStream, Fuse},
};

use super::{
    group_commit::{GroupCommit, Sharing},
    request::{Action, Awaited, Write, WriteSet},
};
use crate::{
    client::{Table, spawnable},
    engine::{catalog::CollectionState, journal::retract_wide_announcements},
    model::{Error, Receipt, Result, limits},
};

const WINDOW_BYTES: usize = 16 << 20;

struct Pipeline<'a> {
    collection: Arc<CollectionState>,
    input: Fuse<BoxStream<'a, Result<Write>>>,
    /// The next window, while it is planned.
    ahead: Option<BoxFuture<'static, Window>>,
    /// The results of a window that has committed and is being followed up.
    committed: Option<BoxFuture<'static, Vec<Result<Receipt>>>>,
}

struct Window {
    commit: GroupCommit,
    results: Vec<Result<Awaited>>,
}

/// Runs the writes and gives their results in order. Each window commits while the one before it
/// settles its marks and delivers its outbox, and the one after it, if of inserts, is planned.
pub(crate) fn in_bulk<'a>(
    collection: &Arc<CollectionState>,
    writes: BoxStream<'a, Result<Write>>,
) -> BoxStream<'a, Result<Receipt>> {
    let pipeline = Pipeline {
        collection: collection.clone(),
        input: writes.fuse(),
        ahead: None,
        committed: None,
    };
    let windows = stream::unfold(pipeline, |mut pipeline| async move {
        pipeline.collection.outwait_old_readers().await;
        pipeline.step().await.map(|results| (stream::iter(results), pipeline))
    });
    windows.flatten().boxed()
}

impl Pipeline<'_> {
    async fn step(&mut self) -> Option<Vec<Result<Receipt>>> {
        let window = match (self.ahead.take(), self.committed.is_some()) {
            (Some(ahead), _) => Some(ahead.await),
            // Results that are due do not wait for an input that is slow.
            (None, true) => self.ready(),
            (None, false) => match self.input.next().await {
                Some(first) => Some(self.fill(first)),
                None => {
                    retract_wide_announcements(&self.collection).await;
                    return None;
                }
            },
        };
        if window.as_ref().is_some_and(Window::lets_next_be_planned) {
            self.ahead = self.ready().map(|it| it.plan_ahead(self.collection.table.clone()));
        }
        let commit = OptionFuture::from(window.map(Window::commit));
        let (mut next, results) = join(commit, OptionFuture::from(self.committed.take())).await;
        let mut results = results.unwrap_or_default();
        if results.iter().any(Result::is_err) {
            // A caller may stop at an error and exit, and should leave nothing undelivered.
            results.extend(OptionFuture::from(next.take()).await.into_iter().flatten());
        }
        self.committed = next;
        Some(results)
    }

    fn ready(&mut self) -> Option<Window> {
        self.input.next().now_or_never().flatten().map(|first| self.fill(first))
    }

    /// A window of `first` and whatever else is ready.
    fn fill(&mut self, first: Result<Write>) -> Window {
        let (mut sets, mut results, mut bytes) = (Vec::new(), Vec::new(), 0);
        let mut next = Some(first);
        while let Some(write) = next {
            results.push(write.map(|write| {
                if let Action::Set(encoded) = &write.action {
                    bytes += limits::properties_size(&encoded.properties);
                }
                let (set, awaited) = WriteSet::new(vec![write], false);
                sets.push(set);
                awaited
            }));
            let has_room = results.len() < self.collection.window() && bytes < WINDOW_BYTES;
            // Unconstrained, since Tokio's budget would make a channel look empty.
            let ready = || tokio::task::unconstrained(self.input.next()).now_or_never().flatten();
            next = has_room.then(ready).flatten();
        }
        Window {
            commit: GroupCommit::new(&self.collection.table, sets, Sharing::OneCaller),
            results,
        }
    }
}

impl Window {
    fn lets_next_be_planned(&self) -> bool {
        self.results.iter().any(Result::is_ok) && self.commit.is_all_assumed()
    }

    /// Plans in a task of its own, which writes nothing.
    fn plan_ahead(self, table: Table) -> BoxFuture<'static, Self> {
        let Self { mut commit, results } = self;
        let task = tokio::spawn(spawnable(async move {
            commit.plan_ahead().await;
            commit
        }));
        // If the task was lost, so were the senders of its outcomes, and each says so.
        let lost = move |_| GroupCommit::new(&table, Vec::new(), Sharing::OneCaller);
        Box::pin(async move { Self { commit: task.await.unwrap_or_else(lost), results } })
    }

    /// Commits, and then follows up in a task of its own, which goes on if the caller stops reading.
    async fn commit(mut self) -> BoxFuture<'static, Vec<Result<Receipt>>> {
        self.commit.commit_all(None, &|| ()).await;
        let task = tokio::spawn(spawnable(self.commit.finish()));
        Box::pin(async move {
            let _ = task.await;
            let mut receipts = Vec::with_capacity(self.results.len());
            for result in self.results {
                let outcome = async { result?.outcome().await }.await;
                let receipt = outcome.map(|written| written.iter().map(|it| it.receipt).next());
                receipts
                    .push(receipt.map(Option::unwrap_or_default).map_err(Error::without_operation));
            }
            receipts
        })
    }
}
