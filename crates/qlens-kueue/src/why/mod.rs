//! One workload's obstacles, with who holds the quota and what puts others first.

mod advice;
mod sooner_shapes;

use std::collections::BTreeSet;

pub(crate) use sooner_shapes::sooner_shapes;

use qlens_model::{Explanation, Start};

use crate::cluster::{AdmissionState, Cluster, WorkloadInfo};
use crate::engine::Engine;
use crate::order::{priority, recent_usage};
use crate::quota::Cell;
use crate::reasons;
use crate::request::{QuotaRequest, charged};
use crate::wording::{HeldQuota, Obstacle};

pub(crate) fn explain(engine: &Engine, id: usize) -> Explanation {
    if !engine.jobs.get(id).is_some_and(|job| job.state.is_queued()) {
        return Explanation::default();
    }
    let (cluster, info, (start, victims)) =
        (engine.cluster, &engine.cluster.workloads[id], engine.start_of(id));
    let mut obstacles = reasons::obstacles(cluster, info);
    if !victims.is_empty() {
        let victims = victims.iter().map(|victim| engine.jobs[*victim].label.clone()).collect();
        obstacles.push(Obstacle::Preempts { victims, is_now: start == Start::At(cluster.now) });
    }
    let waits_its_turn =
        start != Start::At(cluster.now) && reasons::start_without_replay(cluster, info, &obstacles).is_none();
    if let Some(request) = info.request.as_deref().filter(|_| waits_its_turn) {
        obstacles.extend(holders_of(engine, request, info.replaces));
        obstacles.extend(outranked(cluster, info));
        obstacles.extend(local_usage(cluster, info));
        obstacles.extend(higher_share(engine, request.queue));
    }
    obstacles.extend(scale_up(cluster, info));
    obstacles.extend(past_eviction(engine, info));
    let obstacles = obstacles.into_iter().map(Into::into).collect();
    Explanation { obstacles, advice: advice::advise(engine, id, start) }
}

/// The cells in which a request lacks room now, though it could fit there, each with the node
/// whose quota or borrowing limit is used up.
fn short_cells(Engine { cluster, usage, .. }: &Engine, request: &QuotaRequest) -> Vec<(Cell, usize)> {
    let (tree, queue, mut cells) = (&cluster.tree, request.queue, Vec::new());
    for part in &request.parts {
        let lacks = |option| {
            request.least(part, option).filter(|(cell, need)| *need > usage.free(tree, queue, *cell))
        };
        if part.suitable().all(|option| lacks(option).next().is_some()) {
            let reachable = part
                .suitable()
                .flat_map(lacks)
                .filter(|(cell, need)| *need <= tree.quota(queue, *cell).reach);
            cells.extend(reachable.map(|(cell, need)| {
                let limited = usage.limit_against(tree, queue, cell, need);
                (cell, limited.map_or_else(|| tree.root(queue), |(node, _)| node))
            }));
        }
    }
    cells
}

fn holders_of(engine: &Engine, request: &QuotaRequest, own_slice: Option<usize>) -> Option<Obstacle> {
    let (cluster, tree, cells) = (engine.cluster, &engine.cluster.tree, short_cells(engine, request));
    let holding =
        cluster.holders().filter(|(id, ..)| Some(*id) != own_slice).filter_map(|(id, queue, info)| {
            let held = cluster.held(info);
            let competes = |(cell, node): &&(Cell, usize)| {
                charged(&held, *cell) > 0 && tree.path(queue).any(|above| above == *node)
            };
            let &(cell, _) = cells.iter().find(competes)?;
            Some(HeldQuota {
                workload: engine.jobs[id].label.clone(),
                other_queue: (queue != request.queue).then(|| info.pool.clone()),
                resource: tree.cells[cell].resource.clone(),
                amount: charged(&held, cell),
                ends_in: engine.end_of(id).map(|end| end.duration_since(cluster.now)),
            })
        });
    let mut holders = Vec::from_iter(holding);
    holders.sort_by_cached_key(|one| {
        (one.ends_in.is_none(), one.ends_in, one.other_queue.is_some(), one.workload.clone())
    });
    (!holders.is_empty()).then_some(Obstacle::HeldBy(holders))
}

fn ahead_of<'a>(cluster: &'a Cluster, info: &WorkloadInfo) -> impl Iterator<Item = &'a WorkloadInfo> {
    let line = cluster.pending_in(&info.pool).iter().map(|id| &cluster.workloads[*id]);
    let place = info.position.map(|(place, _)| place);
    line.filter(move |other| other.position.map(|(place, _)| place) < place)
}

fn outranked(cluster: &Cluster, info: &WorkloadInfo) -> Option<Obstacle> {
    let own = priority(&info.workload, &cluster.settings);
    let priorities = ahead_of(cluster, info).map(|other| priority(&other.workload, &cluster.settings));
    let higher: Vec<i64> = priorities.filter(|priority| *priority > own).collect();
    Some(Obstacle::Priority { own, ahead: higher.len() as u64, highest: *higher.iter().max()? })
}

fn local_usage(cluster: &Cluster, info: &WorkloadInfo) -> Option<Obstacle> {
    cluster.queues[info.queue?].object.orders_by_usage().then_some(())?;
    let (own, settings) = (cluster.local_queue(&info.workload)?, &cluster.settings);
    let usage = recent_usage(own, settings);
    let ahead = ahead_of(cluster, info).filter_map(|other| cluster.local_queue(&other.workload));
    let lighter = ahead.filter(|other| recent_usage(other, settings) < usage);
    let lighter = Vec::from_iter(lighter.map(|local| local.metadata.id()).collect::<BTreeSet<_>>());
    let usage = (usage.is_infinite() || settings.resource_weights.is_some()).then_some(usage);
    (!lighter.is_empty()).then(|| Obstacle::LocalQueueUsage { local: own.metadata.id(), usage, lighter })
}

/// The lowest cohort at which a sibling with waiting workloads has a lower share.
fn higher_share(engine: &Engine, queue: usize) -> Option<Obstacle> {
    let (cluster, tree) = (engine.cluster, &engine.cluster.tree);
    cluster.has_fair_sharing().then_some(())?;
    let competing: BTreeSet<usize> = engine.competing_queues().flat_map(|other| tree.path(other)).collect();
    let share = |node| cluster.usage.share(tree, node).value();
    tree.path(queue).find_map(|node| {
        let siblings = tree.nodes[tree.nodes[node].parent?].children.iter().copied();
        let lower = siblings.filter(|other| competing.contains(other) && share(*other) < share(node));
        let mut lower = Vec::from_iter(lower.map(|other| (cluster.name(other), share(other))));
        lower.sort_by(|a, b| a.1.total_cmp(&b.1));
        (!lower.is_empty()).then(|| Obstacle::FairShare {
            name: cluster.name(node),
            share: share(node),
            lower,
        })
    })
}

fn scale_up(cluster: &Cluster, info: &WorkloadInfo) -> Option<Obstacle> {
    let running = &cluster.workloads[info.replaces?];
    let to = info.workload.spec.pod_sets.iter().map(|set| u64::from(info.workload.pods_left(set))).sum();
    Some(Obstacle::ScaleUp { slice: running.workload.metadata.name.clone(), from: running.size.pods(), to })
}

fn past_eviction(
    engine: &Engine,
    WorkloadInfo { workload, state, preemptor, .. }: &WorkloadInfo,
) -> Option<Obstacle> {
    let eviction = workload.that_is("Evicted").filter(|_| *state == AdmissionState::Pending)?;
    let preemption = workload.that_is("Preempted").map(|preempted| preempted.reason.clone());
    let preemptor = preemptor.map(|id| engine.jobs[id].label.clone());
    Some(Obstacle::Evicted { reason: eviction.reason.clone(), preemption, preemptor })
}
