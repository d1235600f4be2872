//! The third phase: what must be in the store before a batch commits. That is its blobs, and a
//! pending mark on each row that it changes outside itself, and an announcement of its outbox.

use super::{
    background::Task,
    entity_state::{EntityId, EntityState, Event, Events, SetId},
    group::Group,
    outcomes::{Blame, Fate},
    plan::{Batch, EntityPlan},
};
use crate::{
    client::{Table, concurrently},
    engine::{
        derived::{Obstacle, RowChange, Target, inspect, mark, mark_if_free},
        intents::read_settled,
        journal::{OwnWork, announce},
    },
    model::{Address, Result, limits},
};

/// One of a batch's changes to a derived row, and whose it is.
type Subject = (EntityId, SetId, Target);

/// A task for each entity that has values to upload.
pub(super) fn uploads(group: &Group, batches: &[Batch]) -> Vec<Task> {
    let plans = batches.iter().flat_map(|batch| &batch.entities).map(|(&id, plan)| (id, &**plan));
    let task = |(id, plan): (EntityId, &EntityPlan)| {
        let (collection, uploads) =
            (group.entity(id).collection.clone(), plan.layout.uploads.clone());
        Task::new(vec![id], async move {
            let sends: Vec<_> =
                uploads.into_iter().map(|upload| upload.send(&collection)).collect();
            let sent = concurrently(sends).await.into_iter();
            sent.map(|sent| (id, sent.map_or_else(Event::Failed, Event::Uploaded))).collect()
        })
    };
    plans.filter(|(_, plan)| !plan.layout.uploads.is_empty()).map(task).collect()
}

/// A task for each batch of marks, and one that reads the rows to mend in the entities' partitions.
/// With `only_free`, it takes over no row that exists.
pub(super) fn marks(group: &Group, batches: &[Batch], only_free: bool) -> Vec<Task> {
    let due = |is_marked: bool| {
        move |entity: &EntityState, address: &Address, change: &RowChange| {
            change.is_marked == is_marked && entity.rows().must_prepare(address, change)
        }
    };
    let mut to_mark: Vec<_> =
        batches.iter().flat_map(|it| subjects(group, it, due(true))).collect();
    let alone = |it: &Subject| group.is_marked_alone(it.0).then_some(it.0);
    to_mark.sort_by(|a, b| (alone(a), &a.2.address).cmp(&(alone(b), &b.2.address)));
    let partitions = to_mark
        .chunk_by(|a, b| (alone(a), &a.2.address.partition) == (alone(b), &b.2.address.partition));
    // That these partitions do not answer says nothing about the entities' own.
    let table = group.table().sharing_deadline();
    let lengths: Vec<_> =
        partitions.flat_map(|it| it.chunks(limits::BATCH_OPERATIONS)).map(<[_]>::len).collect();
    let mut to_mark = to_mark.into_iter();
    let mut tasks: Vec<Task> = lengths
        .into_iter()
        .map(|length| marking(&table, to_mark.by_ref().take(length), only_free))
        .collect();
    tasks.extend(inspection(
        group.table(),
        batches.iter().flat_map(|it| subjects(group, it, due(false))).collect(),
    ));
    tasks
}

/// A task for each collection that has not announced all that these batches will leave to do.
pub(super) fn announcements(group: &Group, batches: &[Batch]) -> Vec<Task> {
    let time = group.table().store().options().announcement_time() / 4;
    let mut tasks = Vec::new();
    for (id, collection) in group.collections().enumerate() {
        let own = |batch| Batch::plans_of(batch, group, id);
        let has_marks =
            batches.iter().flat_map(own).any(|(_, plan)| plan.rows.values().any(|it| it.is_marked));
        let posting = batches.iter().filter(|batch| batch.posting().any(|it| it == id));
        let (partitions, lacks_marks) =
            OwnWork::of(collection).unannounced(posting.map(|it| &it.partition), has_marks, time);
        if partitions.is_empty() && !lacks_marks {
            continue;
        }
        let waiting =
            batches.iter().filter(|batch| partitions.binary_search(&batch.partition).is_ok());
        let entities: Vec<EntityId> =
            waiting.flat_map(own).filter(|(_, plan)| plan.posts()).map(|(id, _)| id).collect();
        let (collection, table) = (collection.clone(), group.table().clone());
        tasks.push(Task::new(entities.clone(), async move {
            // A mark that nobody knows of only costs its readers a request, so no write fails over it.
            let Err(error) = announce(&collection, &table, partitions, has_marks).await else {
                return Events::new();
            };
            entities.into_iter().map(|id| (id, Event::Failed(error.clone()))).collect()
        }));
    }
    tasks
}

/// A task that reads the rows over which batches were, or may have been, refused.
pub(super) fn conflicts(group: &Group, sent: &[(Batch, Fate)]) -> Option<Task> {
    let mut suspects = Vec::new();
    for (batch, fate) in sent {
        let Fate::Refused(error, blame) = fate else { continue };
        let is_suspect = |_: &EntityState, address: &Address, change: &RowChange| match blame {
            _ if change.is_marked => false,
            Blame::Row(row) => {
                row == address || (change.is_unique && group.checks_all_unique_rows())
            }
            _ => error.is_refusal() && error.operation().is_none(),
        };
        suspects.extend(subjects(group, batch, is_suspect));
    }
    inspection(group.table(), suspects)
}

fn subjects(
    group: &Group,
    batch: &Batch,
    is_subject: impl Fn(&EntityState, &Address, &RowChange) -> bool,
) -> Vec<Subject> {
    let mut subjects = Vec::new();
    for (&id, plan) in &batch.entities {
        let entity = group.entity(id);
        for (address, change) in plan.rows.iter().filter(|it| is_subject(entity, it.0, it.1)) {
            let target = Target {
                collection: entity.collection.clone(),
                catalog: plan.catalog.clone(),
                key: entity.key.clone(),
                is_assumed: entity.is_assumed(),
                is_alone: group.is_marked_alone(id) || group.pending().len() == 1,
                address: address.clone(),
                is_wanted: change.row.is_some(),
                is_unique: change.is_unique,
                known: change.known,
                giver: change.giver.clone(),
                inserted_mark: entity.rows().inserted_mark(address),
            };
            subjects.push((id, change.set, target));
        }
    }
    subjects
}

fn marking(table: &Table, subjects: impl Iterator<Item = Subject>, only_free: bool) -> Task {
    let (ids, targets): (Vec<_>, Vec<_>) =
        subjects.map(|(id, set, target)| ((id, set), target)).unzip();
    let table = table.clone();
    Task::new(ids.iter().map(|&(id, _)| id).collect(), async move {
        let marks = match only_free {
            true => mark_if_free(&table, &targets).await,
            false => mark(&table, &targets).await,
        };
        for (target, _) in
            targets.iter().zip(&marks).filter(|it| matches!(it.1, Err(Obstacle::Failure(_))))
        {
            OwnWork::of(&target.collection).left_marks();
        }
        let subjects = ids.into_iter().zip(targets).map(|((id, set), target)| (id, set, target));
        events(subjects.collect(), marks, Event::Marked).await
    })
}

fn inspection(table: &Table, subjects: Vec<Subject>) -> Option<Task> {
    let (table, entities) = (table.clone(), subjects.iter().map(|it| it.0).collect());
    (!subjects.is_empty()).then(|| {
        Task::new(entities, async move {
            let targets: Vec<&Target> = subjects.iter().map(|it| &it.2).collect();
            let verdicts = inspect(&table, &targets).await;
            events(subjects, verdicts, Event::SawRow).await
        })
    })
}

/// Settles the intents that were in the way, and turns the results into events.
async fn events<T>(
    subjects: Vec<Subject>,
    results: Vec<Result<T, Obstacle>>,
    success: fn(Address, T) -> Event,
) -> Events {
    let mut events = Events::new();
    for ((id, set, Target { collection, address, .. }), result) in subjects.into_iter().zip(results)
    {
        let obstacle = match result {
            Ok(found) => {
                events.push((id, success(address, found)));
                continue;
            }
            Err(Obstacle::Intent(key, intent)) => {
                let settled =
                    Box::pin(read_settled(&collection, &collection.table, &key, intent.clone()))
                        .await;
                settled.map_or_else(Obstacle::Failure, |_| Obstacle::Intent(key, intent))
            }
            Err(obstacle) => obstacle,
        };
        events.push((id, Event::Blocked(set, address, obstacle)));
    }
    events
}
