//! How many copies of a shape exist, are free, and would start now in each partition.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use qlens_model::{Error, Fit, Fits, Key, Shape, words};

use super::candidate::Candidate;
use super::engine::{Engine, Preview, TimedJob, agreed};
use super::packing::suitable_nodes;
use super::packing::{empty_rooms, pack};
use super::queue::QueueRecord;
use super::shortage::shortage;
use super::space::NodeSpace;
use super::{early_end, explain, new_job, priority};
use crate::cluster::{Bound, Cluster};
use crate::hostlist;
use crate::wording::{Caveat, Factor, Gap, Obstacle, Start};

const NODE_LIST: Key<String> = Key::new("node_list");

/// In each partition, the shape is a new job, at the place that its priority gives it.
pub(super) fn fit(
    cluster: &Cluster,
    queue: &[QueueRecord],
    engines: &[Engine],
    shape: &Shape,
) -> Result<Fits, Error> {
    hostlist::expand(shape.excluded_nodes.as_deref().unwrap_or_default()).map_err(Error::Usage)?;
    let partitions = || cluster.partitions.iter().filter(|partition| shape.concerns(&partition.name));
    let jobs = partitions().map(|partition| new_job::submitted(cluster, partition, shape, cluster.now, None));
    let jobs: Vec<_> = jobs.collect::<Result<_, _>>()?;
    let mut turns = Vec::new();
    for (job, partition) in jobs.iter().zip(partitions()) {
        turns.push((engines[0].turn_for(TimedJob::to_limit(job)), Candidate::new(cluster, job, partition)?));
    }
    turns.sort_by_key(|(turn, _)| *turn);
    let rejection = turns
        .iter()
        .filter(|_| shape.pools.len() > 1)
        .find_map(|(_, candidate)| Some((candidate.partition, candidate.rejection()?)));

    let (present, mut previews) =
        (NodeSpace::present(cluster), Vec::from_iter(engines.iter().map(Preview::new)));
    let (mut rows, mut notes, mut starts) = (BTreeMap::new(), Vec::new(), Vec::new());
    let unplayed = previews.clone();
    for (turn, candidate) in &turns {
        let timed = TimedJob::to_limit(candidate.job);
        let outcomes = Vec::from_iter(previews.iter_mut().map(|preview| preview.outcome_of(timed, *turn)));
        let start = match &rejection {
            Some((by, cause)) if by.index != candidate.partition.index => {
                Start::Never(Obstacle::RejectedBy { partition: by.name.clone(), cause: cause.clone().into() })
            }
            _ => agreed(cluster, candidate.job, outcomes.iter().map(|outcome| outcome.start(cluster))),
        };
        let mut row = Fit { pool: candidate.partition.name.clone(), ..Fit::default() };
        let preempts_now = start == Start::At(cluster.now) && !outcomes[0].victims.is_empty();
        let short = match count_free(candidate, &present, &mut row) {
            Err(short) if !preempts_now => Some(short),
            _ => count_now(
                candidate,
                &start,
                previews.iter_mut().map(|preview| preview.copies_now(candidate, *turn)),
                &mut row,
            ),
        };
        row.gpu_models = gpu_models(candidate, &row);
        row.short = short.map(|short| short.map_or_else(Into::into, Into::into));
        if matches!(start, Start::At(_)) {
            row.preempts =
                outcomes[0].victims.iter().map(|victim| cluster.jobs[victim.job].id.clone()).collect();
            row.cut_short = early_end::of_run(candidate, outcomes[0].tasks[0])
                .map(|(cause, after)| Obstacle::EndsEarly(cause, after).into());
        }
        // A job that names several partitions stands in line even in one that shuts it out.
        let is_taken = rejection.is_none() && (shape.pools.len() > 1 || !matches!(start, Start::Never(_)));
        let ahead = queue[..turn[0]]
            .iter()
            .filter(|record| record.is_in_line && record.partition == candidate.partition.index)
            .count();
        let priority = priority::at_submission(candidate);
        if let (Ok(priority), true) = (priority, is_taken) {
            let joins_line = cluster.knows_places() && candidate.job.eligible == Some(cluster.now);
            (row.priority, row.position) = (priority, joins_line.then_some(ahead as u64 + 1));
        }
        for note in caveats(candidate, priority.err().filter(|_| ahead > 0), &row).map(Into::into) {
            notes.extend((!notes.contains(&note)).then_some(note));
        }
        rows.insert(candidate.partition.index, Fit { start: Some(start.clone().worded()), ..row });
        starts.push((start, candidate, *turn));
    }
    let rank = |(start, candidate, _): &(Start, &Candidate, _)| {
        let planned = if let Start::At(instant) = start { *instant } else { Timestamp::MAX };
        (planned, rows[&candidate.partition.index].exists == Some(0), matches!(start, Start::Never(_)))
    };
    if let Some((start, Candidate { job, partition, .. }, turn)) = starts.into_iter().min_by_key(rank)
        && let Some(row) = rows.get_mut(&partition.index).filter(|_| rejection.is_none())
    {
        row.advice = explain::sooner_shapes(cluster, &engines[0], unplayed, (job, turn), start);
    }
    Ok(Fits { rows: rows.into_values().collect(), notes })
}

/// Those of the nodes that have room if it starts now, and else of all that could hold it.
fn gpu_models(Candidate { cluster, job, partition, demand, .. }: &Candidate, row: &Fit) -> Vec<String> {
    let asked = Vec::from_iter(job.request.shape.devices.iter().filter(|device| device.name == "gpu"));
    let is_asked =
        |model: &&str| asked.iter().any(|device| device.model.as_ref().is_none_or(|named| named == model));
    let suitable = suitable_nodes(cluster, partition, demand).map(|index| &cluster.nodes[index]);
    let has_room = row.now > Some(0) && !row.nodes.is_empty();
    let nodes =
        suitable.filter(|node| !asked.is_empty() && (!has_room || row.nodes.contains_key(&node.name)));
    let models = nodes
        .flat_map(|node| &node.gres)
        .filter(|kind| kind.is_gpu())
        .filter_map(|kind| kind.model.as_deref());
    BTreeSet::from_iter(models.filter(is_asked)).into_iter().map(Into::into).collect()
}

/// What is short, or what is not known.
type Short = Result<Obstacle, Gap>;

fn same<T: PartialEq>(mut answers: impl Iterator<Item = T>) -> Option<T> {
    answers.next().filter(|first| answers.all(|other| other == *first))
}

/// Fills in `exists` and `free`. The error is why no copy is known to be free.
fn count_free(candidate: &Candidate, present: &[NodeSpace], row: &mut Fit) -> Result<(), Short> {
    let Candidate { cluster, partition, demand, job, .. } = candidate;
    if partition.is_unlisted {
        return Err(Err(Gap::PartitionNodes));
    }
    (row.exists, row.free, row.now) = (Some(0), Some(0), Some(0));
    candidate.size().map_err(Ok)?;
    let when_empty = |bound: &Bound| {
        pack(cluster, &candidate.lasting_demand(), *bound, empty_rooms(cluster, partition, *bound), |_| true)
    };
    row.exists = same(cluster.bounds().iter().map(when_empty));
    candidate.refusal().or_else(|| candidate.reservation_to_come()).map_or(Ok(()), |short| Err(Ok(short)))?;
    let partition_flag = format!("--partition={}", words::shell_word(&partition.name));
    row.submit = Some([vec![partition_flag], job.request.shape.flags()].concat().join(" "));

    let free = same(present.iter().map(|space| {
        let mut nodes = BTreeMap::new();
        let copies = pack(cluster, demand, space.bound, space.rooms_now(candidate), |parts| {
            parts.iter().for_each(|(index, _)| *nodes.entry(*index).or_insert(0) += 1);
            true
        });
        (copies, nodes)
    }));
    let Some((free, nodes)) = free else {
        (row.free, row.now) = (None, None);
        return Err(Err(Gap::NodeUse(cluster.inexact_among(partition.nodes.iter().copied()))));
    };
    if free == 0 {
        return Err(Ok(shortage(&present[present.len() - 1], candidate)));
    }
    row.free = Some(free);
    row.nodes = nodes.into_iter().map(|(index, count)| (cluster.nodes[index].name.clone(), count)).collect();
    let folded = hostlist::fold(row.nodes.keys().map(String::as_str));
    row.details = std::mem::take(&mut row.details).with(NODE_LIST, folded.clone()).column("NODES", folded);
    Ok(())
}

/// Fills in `now`, which the first copy's start decides. Returns why it is less than `free`.
fn count_now(
    candidate: &Candidate,
    start: &Start,
    by_bound: impl Iterator<Item = (u64, Obstacle)>,
    row: &mut Fit,
) -> Option<Short> {
    let (cluster, mut by_bound) = (candidate.cluster, Vec::from_iter(by_bound));
    let copies = same(by_bound.iter().map(|(copies, _)| *copies));
    let (_, next) = by_bound.pop()?;
    let short;
    (row.now, short) = match (start, copies) {
        (Start::Never(Obstacle::OverLimit { limit, asked }), _) => {
            (Some(0), Ok(Obstacle::AboveLimit { limit: limit.clone(), asked: *asked }))
        }
        (Start::Never(objection), _) => (Some(0), Ok(objection.clone())),
        (Start::Unknown(gap), None | Some(1..)) => (None, Err(gap.clone())),
        (Start::At(instant), _) if *instant == cluster.now => match copies {
            Some(copies) => {
                match candidate.job.request.shape.array_tasks_at_once.filter(|most| *most < copies) {
                    Some(most) => (Some(most), Ok(Obstacle::ArraySize(most))),
                    None => (Some(copies.max(1)), Ok(next)),
                }
            }
            None => (None, Err(Gap::NodeUse(cluster.inexact_among(0..cluster.nodes.len())))),
        },
        _ => (Some(0), Ok(next)),
    };
    (row.now < row.free).then_some(short)
}

fn caveats(candidate: &Candidate, unknown: Option<Factor>, row: &Fit) -> impl Iterator<Item = Caveat> {
    let Candidate { cluster, partition, demand, job, .. } = candidate;
    let spans_nodes = row.free.is_some_and(|free| free > 1 && row.nodes.values().sum::<u64>() > free);
    let caveats = [
        demand.memory().is_none().then_some(Caveat::DefaultMemory),
        partition.oversubscribes.then(|| Caveat::OverSubscribe(partition.name.clone())),
        unknown.filter(|_| row.now == Some(0)).map(Caveat::RanksLast),
        spans_nodes.then_some(Caveat::SpansNodes),
        (row.free > Some(0) && demand.has_loose_cpus()).then_some(Caveat::LooseCpus),
        job.qos
            .clone()
            .filter(|qos| cluster.config.is_none() && cluster.may_preempt(qos))
            .map(Caveat::MayPreempt),
    ];
    let exists = row.exists != Some(0);
    caveats.into_iter().flatten().filter(move |_| exists)
}
