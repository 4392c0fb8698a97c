//! The first pass alone, for a simulation that keeps the running jobs itself and calls for it at each event.

use std::rc::Rc;

use foldhash::HashSet;

use super::pass::Pass;
use super::set_aside::RunningEnds;
use super::{Engine, TimedJob};
use crate::cluster::{Bound, Cluster, Job};
use crate::limit::Limit;
use crate::preempt_mode::PreemptMode;
use crate::rules::access::NodeUser;
use crate::rules::queue;
use crate::rules::space::{Allocation, KindIndexes, Parts, Span};
use crate::rules::submitter::Submitter;

/// A pending job in its one partition.
pub(in crate::rules) struct JobInLine<'a> {
    pub job: &'a Job,
    pub partition: usize,
    pub limits: &'a Rc<[Limit]>,
    /// Equal for jobs that differ only in priority.
    pub kind: usize,
}

pub(in crate::rules) struct JobOnNodes<'a> {
    pub job: &'a Job,
    pub partition: usize,
    pub parts: &'a Parts,
    pub span: Span,
}

pub(in crate::rules) struct JobStart {
    /// Its index among the jobs in line.
    pub job: usize,
    pub parts: Parts,
    /// Each with its index among the jobs on nodes.
    pub victims: Vec<(usize, PreemptMode)>,
}

/// Also gives the pass's effort, in units of one look at a node.
pub(in crate::rules) fn starts_now(
    cluster: &Cluster,
    line: &[JobInLine],
    running: &[JobOnNodes],
    indexes: &mut KindIndexes,
) -> (Vec<JobStart>, u64) {
    let queue = queue::sorted(cluster, &Vec::from_iter(line.iter().map(|one| (one.job, 0))));
    let jobs = line.iter().map(|one| one.job).chain(running.iter().map(|one| one.job));
    let engine = Engine::new(cluster, Bound::Most, jobs.map(TimedJob::to_limit).collect(), &queue);
    let allocations = running.iter().zip(line.len()..).map(|(one, index)| Allocation {
        job: Some(index),
        partition: Some(one.partition),
        reservation: None,
        user: NodeUser::of(one.job, Some(&cluster.partitions[one.partition])),
        span: one.span,
        parts: one.parts.clone(),
    });
    let mut pass = Pass::first_beside(&engine, allocations.collect());
    let mut ends = vec![Vec::new(); cluster.partitions.len()];
    running.iter().for_each(|one| ends[one.partition].push(one.span.end));
    ends.iter_mut().for_each(|ends| ends.sort_unstable());
    pass.running_ends = RunningEnds(ends);
    pass.bookings.nodes.real.swap_indexes(indexes);
    // Where a limit holds a job back, or no scheduler gets to it, the same goes for its like further down.
    let (mut passed_over, mut tried) = (HashSet::default(), 0);
    for (position, record) in queue.iter().enumerate() {
        let (JobInLine { job, partition, limits, kind }, counted) = (&line[record.job], pass.counted);
        if passed_over.contains(kind) {
            continue;
        }
        pass.limits.entry((*partition, Submitter::of(job))).or_insert_with(|| Rc::clone(limits));
        pass.position = position;
        pass.play_to(position + 1);
        passed_over.extend((pass.counted == counted).then_some(*kind));
        tried += 1;
    }
    pass.bookings.nodes.real.swap_indexes(indexes);
    let rebuilt =
        4 * cluster.nodes.len() + 6 * running.len() + 4 * line.len() + pass.bookings.limits.effort();
    let effort = pass.bookings.nodes.real.looks + (rebuilt + 40 * tried) as u64;
    let start = |allocation: Allocation| {
        let victims = pass.outcomes[allocation.job?].victims.iter();
        let victims = victims.map(|victim| (victim.job - line.len(), victim.mode)).collect();
        Some(JobStart { job: allocation.job?, parts: allocation.parts, victims })
    };
    (pass.allocations.drain(running.len()..).filter_map(start).collect(), effort)
}
