//! How many copies of a shape each ClusterQueue has quota for, and when the engine starts the first.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use qlens_model::{Details, Error, Fit, Fits, Key, Note, Pool, Shape, Start};

use crate::cluster::{Cluster, NO_POOL, WorkloadInfo};
use crate::engine::{AddedWorkload, Engine, NEW_WORKLOAD, SHARED_EFFORT};
use crate::quantity::{Amount, unsigned};
use crate::quota::Cell;
use crate::request::{Charges, FlavorOption, GroupRequest, QuotaRequest, charge, charged};
use crate::submission::{NewWorkload, Submitted};
use crate::topology::{self, NodeRoom, PlacementRule};
use crate::wording::{self, Action, Caveat, Condition, Gap, NodesWhen, Obstacle};
use crate::{order, reasons, why};

const LOCAL_QUEUE: Key<Option<String>> = Key::new("local_queue");
const ON_NODES: Key<Option<u64>> = Key::new("on_nodes");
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
        (replayed.clone().count(), replayed.clone().filter(|one| must_wait(cluster, one)).count());
    let share = |replays: usize| (replays > MOST_WHOLE_REPLAYS).then(|| SHARED_EFFORT / replays as u64);
    let replayed = Vec::from_iter(replayed.map(|(info, _)| info));
    let mut played =
        share(long_replays).map(|effort| engine.with_each_added(&replayed, effort)).unwrap_or_default();

    let (mut rows, mut short_of_nodes, mut has_skipped_cycles) = (Vec::new(), Vec::new(), false);
    let usable = cluster.knows_node_room().then(|| cluster.nodes.usable());
    let asked = submitted.iter().filter_map(|(_, submitted)| submitted.as_ref().ok()?.0.queue);
    let assumed = engine.assumed_strategies(asked.map(|queue| &cluster.queues[queue].object));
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
                let played = info.queue.and_then(|queue| played.remove(&queue));
                has_skipped_cycles |= fill(&mut row, engine, &info, obstacles, played, most_effort);
                let on_nodes = usable.as_ref().and_then(|room| copies_on_nodes(cluster, &new, &info, room));
                short_of_nodes.extend(on_nodes.filter(|copies| Some(*copies) < row.free).map(|_| info.pool));
                row.details = row.details.with(ON_NODES, on_nodes);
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
    let planned = |row: &Fit| if let Some(Start::At(instant)) = row.start { instant } else { Timestamp::MAX };
    let open = rows.iter_mut().filter(|row| row.submit.is_some());
    if let Some(best) = open.min_by_key(|row| (planned(row), row.exists == Some(0))) {
        best.advice = why::sooner_shapes(engine, shape, best).unwrap_or_default();
    }
    let caveats = [
        (usable.is_none() && !cluster.places_all_pods()).then_some(Caveat::FitIgnoresNodes),
        (!short_of_nodes.is_empty()).then_some(Caveat::FewerOnNodes(short_of_nodes)),
        rows.iter().any(|row| !row.preempts.is_empty()).then_some(Caveat::VictimsStopAtOnce),
        assumed,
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

/// `exists` and `free` are counts of quota, and of places on nodes under a topology. `now` and `start`
/// come from one replay, in which as many copies as could start join the queue, unless it is already
/// `played`. Returns whether that replay skipped cycles.
fn fill(
    row: &mut Fit,
    engine: &Engine,
    info: &WorkloadInfo,
    obstacles: Vec<Obstacle>,
    played: Option<AddedWorkload>,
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
        let unused = |cell| if is_open { cluster.usage.free(tree, *queue, cell) } else { 0 };
        let (free, by_flavor) = copies(request, unused, &cluster.nodes.now, by_topology);
        // With partial admission, one fits even where none of full size does.
        let has_no_place = has(|one| matches!(one, Obstacle::NoPlacement { when: NodesWhen::Ever, .. }));
        let exists =
            copies(request, |cell| tree.quota(*queue, cell).reach, &cluster.nodes.healthy, by_topology).0;
        let exists = exists.max(free).max((request.spare_pods > 0 && !has_no_place).into());
        (row.exists, row.free, row.nodes) = (Some(exists), Some(free), by_flavor);
    }

    let may_preempt = cluster.queues[*queue].object.preempts();
    let most = if may_preempt { row.exists } else { row.free };
    let AddedWorkload { start, now, preempts, strict_head, has_skipped_cycles } =
        played.unwrap_or_else(|| {
            engine.with_added(NEW_WORKLOAD, info, &obstacles, most.unwrap_or(0).max(1), most_effort)
        });
    row.now = now.or(most.filter(|most| *most == 0));
    (row.priority, row.position) =
        (Some(order::priority(&info.workload, &cluster.settings)), engine.position_of(info));
    let victims = Vec::from_iter(preempts.iter().filter(|_| row.now > Some(0)).map(|id| &engine.jobs[*id]));
    row.preempts = victims.iter().map(|job| job.id.clone()).collect();
    let victims = Vec::from_iter(victims.iter().map(|job| job.label.clone()));
    let preemption = (!victims.is_empty()).then_some(Obstacle::Preempts { victims, is_now: true });

    // A queue that admits nothing says so first. Quota is beside the point in one that the
    // namespace cannot use, unless that quota could never do.
    let first =
        obstacles.into_iter().filter(|one| *one != Obstacle::Admissible).min_by_key(|one| match one {
            Obstacle::QueueStopped(_) | Obstacle::QueueInactive(..) => 0,
            Obstacle::NoFlavor { .. } | Obstacle::Uncovered { .. } | Obstacle::BeyondFiles(_) => 1,
            _ => 2,
        });
    let short = preemption.or(first).or_else(|| match (&start, strict_head) {
        (Start::Unknown(gap), _) if row.now.is_none() => Some(Obstacle::Unknown(gap.clone().into())),
        (_, Some(head)) => Some(Obstacle::StrictHead { queue: info.pool.clone(), head }),
        (Start::After(Condition::Actions(actions)), _) if let [Action::PassChecks(checks)] = &actions[..] => {
            Some(Obstacle::ChecksToPass(checks.clone()))
        }
        _ if row.free.is_none() => Some(Obstacle::Unlimited),
        _ if row.free == Some(0) && row.now == Some(0) && request.has_topology => {
            Some(Obstacle::NoPlaceForAll)
        }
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

/// Where Kueue admits by quota alone: how many of the free copies the flavors' nodes have room for.
fn copies_on_nodes(
    cluster: &Cluster,
    new: &NewWorkload,
    info: &WorkloadInfo,
    room: &NodeRoom,
) -> Option<u64> {
    let request =
        info.request.as_deref().filter(|request| !request.has_topology && !request.parts.is_empty())?;
    let rule = |part: &GroupRequest, option: &FlavorOption| {
        let flavor = cluster.inventory.flavors.get(&option.flavor)?;
        cluster.nodes.rule(flavor, &new.on_nodes(request.queue, part.set))?.ok()
    };
    let is_known =
        request.parts.iter().all(|part| part.suitable().all(|option| rule(part, option).is_some()));
    let free = |cell| cluster.usage.free(&cluster.tree, request.queue, cell);
    is_known.then(|| copies(request, free, room, rule).0)
}

/// How many copies fit into `quota` and onto `nodes`, in all and on each flavor, filling flavors in the
/// queue's order. `rule` says how a flavor's nodes take a pod set, if they count.
fn copies(
    request: &QuotaRequest,
    quota: impl Fn(Cell) -> Amount,
    nodes: &NodeRoom,
    rule: impl Fn(&GroupRequest, &FlavorOption) -> Option<Arc<PlacementRule>>,
) -> (u64, BTreeMap<String, u64>) {
    let (mut total, mut by_flavor, mut taken) = (0, BTreeMap::new(), Charges::new());
    let (mut nodes, mut tried) = (Cow::Borrowed(nodes), BTreeSet::new());
    while request.uncovered.is_empty() {
        let left = |cell| quota(cell) - charged(&taken, cell);
        let (mut one, mut flavors, mut pod_sets) = (Charges::new(), Vec::new(), BTreeMap::new());
        for part in &request.parts {
            let pods = request.pods(part, 0);
            let has_room = |option: &&FlavorOption| {
                request.needs(part, option, 0).all(|(cell, need)| need + charged(&one, cell) <= left(cell))
                    && rule(part, option).is_none_or(|rule| rule.most_pods(&nodes) >= pods)
            };
            let Some(option) = part.suitable().find(has_room) else {
                return (total, by_flavor);
            };
            charge(&mut one, request.needs(part, option, 0));
            flavors.push(&option.flavor);
            pod_sets.extend(rule(part, option).map(|rule| (part.set, (rule, pods))));
        }
        let Some(mut times) = one.iter().map(|(cell, need)| left(*cell) / need).min() else { break };
        if !pod_sets.is_empty() {
            // Pod sets that each have a place need not have one together.
            if !tried.insert(flavors.clone()) {
                break;
            }
            let pod_sets = Vec::from_iter(pod_sets.into_values());
            times = topology::take_copies(nodes.to_mut(), &pod_sets, unsigned(times)).0.into();
        }
        charge(&mut taken, one.iter().map(|(cell, need)| (*cell, need * times)));
        total = unsigned(Amount::from(total) + times);
        flavors.sort();
        flavors.dedup();
        for flavor in flavors.into_iter().filter(|_| times > 0) {
            let count: &mut u64 = by_flavor.entry(flavor.clone()).or_default();
            *count = count.saturating_add(unsigned(times));
        }
    }
    (total, by_flavor)
}

/// Kueue's own placement, which only a flavor with a topology has.
fn by_topology(_: &GroupRequest, option: &FlavorOption) -> Option<Arc<PlacementRule>> {
    option.placement.clone()
}
