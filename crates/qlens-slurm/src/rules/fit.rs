//! How many copies of a shape exist, are free, and would start now in each partition.

use std::collections::BTreeMap;

use qlens_model::{Error, Fit, Fits, Key, Shape, words};

use super::candidate::Candidate;
use super::engine::{Engine, Preview, TimedJob, agreed};
use super::new_job;
use super::packing::{empty_rooms, pack};
use super::queue::QueueRecord;
use super::shortage::shortage;
use super::space::NodeSpace;
use crate::cluster::{Bound, Cluster};
use crate::hostlist;
use crate::wording::{Caveat, Gap, Obstacle, Start};

const NODE_LIST: Key<String> = Key::new("node_list");

/// In each partition, the shape is a new job that ranks last in the partition's tier.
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
        turns.push((engines[0].position_for(job, partition.index), Candidate::new(cluster, job, partition)?));
    }
    turns.sort_by_key(|(position, _)| *position);

    let (present, mut previews) =
        (NodeSpace::present(cluster), Vec::from_iter(engines.iter().map(Preview::new)));
    let (mut rows, mut notes) = (BTreeMap::new(), Vec::new());
    for (position, candidate) in &turns {
        let timed = TimedJob::to_limit(candidate.job);
        let start = agreed(
            cluster,
            candidate.job,
            previews.iter_mut().map(|preview| preview.start_of(timed, *position)),
        );
        let mut row = Fit { pool: candidate.partition.name.clone(), ..Fit::default() };
        let short = match count_free(candidate, &present, &mut row) {
            Ok(()) => count_now(
                candidate,
                &start,
                previews.iter_mut().map(|preview| preview.copies_now(candidate, *position)),
                &mut row,
            ),
            Err(short) => Some(short),
        };
        row.short = short.map(|short| short.map_or_else(Into::into, Into::into));
        for note in caveats(candidate, queue, &row).map(Into::into) {
            notes.extend((!notes.contains(&note)).then_some(note));
        }
        rows.insert(candidate.partition.index, Fit { start: Some(start.worded()), ..row });
    }
    Ok(Fits { rows: rows.into_values().collect(), notes })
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
    let when_empty =
        |bound: &Bound| pack(cluster, demand, *bound, empty_rooms(cluster, partition, *bound), |_| true);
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

/// Fills in `now`, which the first copy's start decides. Returns why it is not `free`.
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
            Some(copies) => (Some(copies.max(1)).min(row.free), Ok(next)),
            None => (None, Err(Gap::NodeUse(cluster.inexact_among(0..cluster.nodes.len())))),
        },
        _ => (Some(0), Ok(next)),
    };
    (row.now != row.free).then_some(short)
}

fn caveats(candidate: &Candidate, queue: &[QueueRecord], row: &Fit) -> impl Iterator<Item = Caveat> {
    let Candidate { cluster, partition, demand, job, .. } = candidate;
    let has_line = queue.iter().any(|record| record.is_in_line && record.partition == partition.index);
    let spans_nodes = row.free.is_some_and(|free| free > 1 && row.nodes.values().sum::<u64>() > free);
    let caveats = [
        demand.memory().is_none().then_some(Caveat::DefaultMemory),
        partition.oversubscribes.then(|| Caveat::OverSubscribe(partition.name.clone())),
        (row.now == Some(0) && has_line).then_some(Caveat::RanksLast),
        spans_nodes.then_some(Caveat::SpansNodes),
        (row.free > Some(0) && demand.has_loose_cpus()).then_some(Caveat::LooseCpus),
        job.qos.clone().filter(|qos| cluster.may_preempt(qos)).map(Caveat::MayPreempt),
    ];
    let exists = row.exists != Some(0);
    caveats.into_iter().flatten().filter(move |_| exists)
}
