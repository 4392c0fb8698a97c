//! What ends a job before its time limit: a budget that runs out, or the end of its reservation
//! (job_mgr.c, `job_time_limit`).

use foldhash::HashMap;

use super::candidate::Candidate;
use super::space::{Span, Time, offset};
use super::submitter::Submitter;
use super::{budget, limits};
use crate::cluster::{Cluster, Job, Phase};
use crate::limit::Limit;
use crate::wording::EarlyEnd;

fn first(
    cluster: &Cluster,
    job: &Job,
    span: Span,
    budgets: impl Iterator<Item = (Limit, Time)>,
) -> Option<(EarlyEnd, Time)> {
    let by_reservation = || {
        let own =
            &cluster.reservations[cluster.reservation_named(job.request.shape.reservation.as_ref()?)?];
        Some((EarlyEnd::Reservation(own.name.clone()), offset(cluster, own.stops_jobs_at?)))
    };
    let spent = budgets.filter(|(limit, _)| limit.rate(&job.request.tres) > 0);
    let ends = spent.map(|(limit, end)| (EarlyEnd::Budget(limit), end)).chain(by_reservation());
    ends.filter(|(_, end)| (span.start..span.end).contains(end)).min_by_key(|(_, end)| *end)
}

/// For a job that would have this run, with how long it gets.
pub(super) fn of_run(
    Candidate { cluster, job, limits, .. }: &Candidate,
    span: Span,
) -> Option<(EarlyEnd, Time)> {
    let budgets = limits
        .iter()
        .filter_map(|limit| Some((limit.clone(), budget::runs_out_at(cluster, limit, Some((job, span)))?)));
    first(cluster, job, span, budgets).map(|(cause, end)| (cause, end - span.start))
}

/// Each with the index of a running job, and how long that has left.
pub(super) fn of_running(cluster: &Cluster) -> Vec<(usize, EarlyEnd, Time)> {
    let mut by_limit: HashMap<Limit, Option<Time>> = HashMap::default();
    let mut by_submitter: HashMap<_, Vec<(Limit, Time)>> = HashMap::default();
    let end = |index: usize| {
        let job = Some(&cluster.jobs[index]).filter(|job| job.phase == Phase::Running)?;
        let (partition, submitter) = (cluster.partition_of(job)?, Submitter::of(job));
        let budgets = by_submitter.entry((partition.index, submitter)).or_insert_with(|| {
            let with_end = |limit: Limit| {
                let end = by_limit
                    .entry(limit.clone())
                    .or_insert_with(|| budget::runs_out_at(cluster, &limit, None));
                Some((limit, (*end)?))
            };
            limits::binding(cluster, partition, submitter)
                .into_iter()
                .filter(Limit::is_budget)
                .filter_map(with_end)
                .collect()
        });
        first(cluster, job, Span::to_limit(cluster, job), budgets.iter().cloned())
            .map(|(cause, end)| (index, cause, end))
    };
    (0..cluster.jobs.len()).filter_map(end).collect()
}
