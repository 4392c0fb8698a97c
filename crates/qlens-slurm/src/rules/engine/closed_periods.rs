//! When the rules forbid a job to start, however soon the others end.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use jiff::{SignedDuration, Timestamp};
use qlens_model::ClosedPeriods;

use super::pass::Pass;
use super::{Engine, TimedJob};
use crate::cluster::{Cluster, Job, Phase};

/// Only the soonest so many periods of reservations are tried, which bounds the time that it takes.
const MOST_PERIODS: usize = 4;

impl Engine<'_> {
    /// By job, where it has any. In this engine the running jobs must end at once.
    pub(in crate::rules) fn closed_periods(&self) -> BTreeMap<usize, ClosedPeriods> {
        let cluster = self.cluster;
        let begins = |job: &Job| job.eligible.filter(|at| *at > cluster.now);
        let may_be_closed = |(_, job): &(usize, &Job)| {
            job.phase == Phase::Pending && (!cluster.reservations.is_empty() || begins(job).is_some())
        };
        // Jobs that the rules cannot tell apart are tried once.
        let mut alike = HashMap::<_, Vec<usize>>::default();
        for (index, job) in cluster.jobs.iter().enumerate().filter(may_be_closed) {
            let Job { user, account, qos, partitions, time_limit, least_time, reason, .. } = job;
            let request = (Arc::as_ptr(&job.request), partitions, time_limit, least_time);
            alike.entry((request, user, account, qos, reason, begins(job))).or_default().push(index);
        }
        let trials = Vec::from_iter(alike.values().map(|jobs| trials(cluster, &cluster.jobs[jobs[0]])));

        let (mut pass, mut closed) = (Pass::first(self), BTreeMap::new());
        for (jobs, trials) in alike.values().zip(&trials) {
            let mut periods = Vec::new();
            for (from, job) in trials {
                let start = pass.probe(TimedJob::to_limit(job)).tasks.first().map(|first| first.start);
                let start = start.and_then(|start| after(cluster.now, start));
                // The jobs that run hold their nodes for one more second.
                periods.extend(
                    start.filter(|start| start.duration_since(*from).as_secs() > 1).map(|start| *from..start),
                );
            }
            let periods = ClosedPeriods::new(periods);
            closed.extend(jobs.iter().filter(|_| !periods.is_empty()).map(|job| (*job, periods.clone())));
        }
        closed
    }
}

fn after(now: Timestamp, seconds: i64) -> Option<Timestamp> {
    now.checked_add(SignedDuration::from_secs(seconds)).ok()
}

/// The job as if it were eligible now, and from each instant after which it would run into a reservation.
fn trials(cluster: &Cluster, job: &Job) -> Vec<(Timestamp, Job)> {
    let mut starts =
        Vec::from_iter(cluster.reservations.iter().flat_map(|one| &one.periods).map(|(start, _)| *start));
    starts.sort_unstable();
    starts.dedup();
    let run = job.least_time.or(job.time_limit).map_or(i64::MAX, |run| run.as_secs());
    let too_late =
        starts.into_iter().filter(|start| *start >= run).take(MOST_PERIODS).map(|start| start - run + 1);
    let instants = too_late.chain([0]).filter_map(|seconds| after(cluster.now, seconds));
    instants
        .map(|from| (from, Job { eligible: job.eligible.max(Some(from)), dependency: None, ..job.clone() }))
        .collect()
}
