//! How many copies of a shape each ClusterQueue has quota for, and when the engine starts the first.

use std::collections::BTreeMap;

use qlens_model::{Details, Error, Fit, Fits, Key, Note, Pool, Shape, Start};

use crate::cluster::{Cluster, NO_POOL, WorkloadInfo};
use crate::engine::{AddedWorkload, Engine, NEW_WORKLOAD, SHARED_EFFORT};
use crate::quantity::{Amount, unsigned};
use crate::quota::Cell;
use crate::reasons;
use crate::request::{Charges, QuotaRequest, charge, charged};
use crate::submission::{NewWorkload, Submitted};
use crate::wording::{self, Action, Caveat, Condition, Gap, Obstacle};

const LOCAL_QUEUE: Key<Option<String>> = Key::new("local_queue");
/// A shape takes a replay for each pool. More pools than this share their effort.
const MOST_WHOLE_REPLAYS: usize = 4;

pub(crate) fn fit(engine: &Engine, pools: &[Pool], shape: &Shape) -> Result<Fits, Error> {
    let (cluster, new) = (engine.cluster, NewWorkload::of_viewer(engine.cluster, shape)?);
    let pools = pools.iter().filter(|pool| pool.name != NO_POOL && shape.concerns(&pool.name));
    let submitted = Vec::from_iter(pools.map(|pool| (pool, new.submitted_to(&pool.name))));
    let replayed = submitted.iter().filter_map(|(_, submitted)| submitted.as_ref().ok());
    let replayed = replayed.filter(|(info, all)| reasons::start_without_replay(cluster, info, all).is_none());
    // A replay that ends now is short, so it takes nothing from the share of those that go further.
    let (replays, long_replays) =
        (replayed.clone().count(), replayed.filter(|one| must_wait(cluster, one)).count());
    let share = |replays: usize| (replays > MOST_WHOLE_REPLAYS).then(|| SHARED_EFFORT / replays as u64);

    let (mut rows, mut preempting, mut has_skipped_cycles) = (Vec::new(), Vec::new(), false);
    for (pool, submitted) in submitted {
        let local = new.local_queue(&pool.name);
        let mut row = Fit {
            pool: pool.name.clone(),
            submit: local.map(wording::create_command),
            left_out: crate::submission::ignored_options(shape).into_iter().map(Into::into).collect(),
            details: Details::default().with(LOCAL_QUEUE, local.map(|local| local.metadata.name.clone())),
            ..Fit::default()
        };
        match submitted {
            Ok(submitted) => {
                let most_effort = share(if must_wait(cluster, &submitted) { long_replays } else { replays });
                let (info, obstacles) = submitted;
                has_skipped_cycles |= fill(&mut row, engine, &info, obstacles, most_effort);
                let preempts = info.queue.is_some_and(|queue| cluster.queues[queue].object.preempts());
                preempting
                    .extend((preempts && row.now == Some(0) && row.exists > Some(0)).then_some(info.pool));
            }
            Err(gap) => {
                row.start = Some(Start::Unknown(gap.to_string()));
                row.short = match gap {
                    Gap::UnreadQueue => pool.diagnosis.clone(),
                    gap => Some(Obstacle::Unknown(gap.into()).into()),
                };
            }
        }
        rows.push(row);
    }
    let caveats = [
        Some(Caveat::FitIgnoresNodes),
        (!preempting.is_empty()).then_some(Caveat::FitIgnoresPreemption(preempting)),
        has_skipped_cycles.then_some(Caveat::SkippedCycles),
    ];
    Ok(Fits { rows, notes: caveats.into_iter().flatten().chain(new.caveats).map(Note::from).collect() })
}

/// A guess, which only decides how effort is shared.
fn must_wait(cluster: &Cluster, (info, obstacles): &Submitted) -> bool {
    let is_strict = info.queue.is_some_and(|queue| cluster.queues[queue].object.is_strict());
    (is_strict && !cluster.pending_in(&info.pool).is_empty())
        || obstacles.iter().any(|one| matches!(one, Obstacle::Shortage(_)))
}

/// `exists` and `free` are sums of quota. `now` and `start` come from one replay, in which as many
/// copies as are free join the queue. Returns whether that replay skipped cycles.
fn fill(
    row: &mut Fit,
    engine: &Engine,
    info: &WorkloadInfo,
    obstacles: Vec<Obstacle>,
    most_effort: Option<u64>,
) -> bool {
    let (cluster, tree) = (engine.cluster, &engine.cluster.tree);
    let Some(request @ QuotaRequest { queue, .. }) = info.request.as_deref() else { return false };
    let has = |test: fn(&Obstacle) -> bool| obstacles.iter().any(test);
    let is_ruled_out = has(|one| matches!(one, Obstacle::NoFlavor { .. } | Obstacle::Uncovered { .. }));
    let is_known = cluster.knows_quota(*queue) && !has(|one| matches!(one, Obstacle::BeyondFiles(_)));
    if is_ruled_out {
        (row.exists, row.free) = (Some(0), Some(0));
    } else if is_known && !request.parts.is_empty() {
        let is_open = cluster.queues[*queue].fault.is_none();
        let (free, by_flavor) =
            copies(request, |cell| if is_open { cluster.usage.free(tree, *queue, cell) } else { 0 });
        // With partial admission, one fits even where none of full size does.
        let exists = copies(request, |cell| tree.quota(*queue, cell).reach).0.max(request.spare_pods.min(1));
        (row.exists, row.free, row.nodes) = (Some(exists), Some(free), by_flavor);
    }

    let AddedWorkload { start, now, strict_head, has_skipped_cycles } =
        engine.with_added(NEW_WORKLOAD, info, &obstacles, row.free.unwrap_or(0).max(1), most_effort);
    row.now = now.or(row.free.filter(|free| *free == 0));

    // A queue that admits nothing says so first. Quota is beside the point in one that the
    // namespace cannot use, unless that quota could never do.
    let first =
        obstacles.into_iter().filter(|one| *one != Obstacle::Admissible).min_by_key(|one| match one {
            Obstacle::QueueStopped(_) | Obstacle::QueueInactive(..) => 0,
            Obstacle::NoFlavor { .. } | Obstacle::Uncovered { .. } | Obstacle::BeyondFiles(_) => 1,
            _ => 2,
        });
    let short = first.or_else(|| match (&start, strict_head) {
        (Start::Unknown(gap), _) if row.now.is_none() => Some(Obstacle::Unknown(gap.clone().into())),
        (_, Some(head)) => Some(Obstacle::StrictHead { queue: info.pool.clone(), head }),
        (Start::After(Condition::Actions(actions)), _) if let [Action::PassChecks(checks)] = &actions[..] => {
            Some(Obstacle::ChecksToPass(checks.clone()))
        }
        _ if row.free.is_none() => Some(Obstacle::Unlimited),
        _ if row.free == Some(0) => Some(Obstacle::PartialAdmission),
        _ => (row.now < row.free).then_some(Obstacle::QueueAhead),
    });
    row.short = short.map(Into::into);
    row.start = Some(match start {
        Start::Unknown(Gap::TooFar) if most_effort.is_some() => {
            Start::Unknown(Gap::TooFarForManyPools.to_string())
        }
        start => start.worded(),
    });
    has_skipped_cycles
}

/// How many copies fit into `room`, in all and on each flavor, filling flavors in the queue's order.
fn copies(request: &QuotaRequest, room: impl Fn(Cell) -> Amount) -> (u64, BTreeMap<String, u64>) {
    let (mut total, mut by_flavor, mut taken) = (0, BTreeMap::new(), Charges::new());
    while request.uncovered.is_empty() {
        let left = |cell| room(cell) - charged(&taken, cell);
        let (mut one, mut flavors) = (Charges::new(), Vec::new());
        for part in &request.parts {
            let has_room = |option: &_| {
                request.needs(part, option, 0).all(|(cell, need)| need + charged(&one, cell) <= left(cell))
            };
            let Some(option) = part.suitable().find(|option| has_room(*option)) else {
                return (total, by_flavor);
            };
            charge(&mut one, request.needs(part, option, 0));
            flavors.push(&option.flavor);
        }
        let Some(times) = one.iter().map(|(cell, need)| left(*cell) / need).min() else { break };
        charge(&mut taken, one.iter().map(|(cell, need)| (*cell, need * times)));
        total = unsigned(Amount::from(total) + times);
        flavors.sort();
        flavors.dedup();
        for flavor in flavors {
            let count: &mut u64 = by_flavor.entry(flavor.clone()).or_default();
            *count = count.saturating_add(unsigned(times));
        }
    }
    (total, by_flavor)
}
