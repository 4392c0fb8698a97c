//! When a budget of minutes, such as `GrpTRESMins`, runs out. Unless limits are `safe`, Slurm then ends
//! the jobs that run on it (acct_policy.c, `acct_policy_job_time_out`).

use foldhash::HashMap;
use jiff::SignedDuration;

use super::candidate::Candidate;
use super::limits;
use super::space::{FOREVER, Span, Time};
use super::submitter::Submitter;
use crate::cluster::{Cluster, Job, Phase};
use crate::limit::Limit;
use crate::wording::Obstacle;

/// The minutes that the job is charged in each second of its run.
fn rate(cluster: &Cluster, limit: &Limit, job: &Job) -> f64 {
    let amount = limit.tres().and_then(|tres| job.request.tres.get(tres)).unwrap_or(0);
    amount as f64 * limits::usage_factor(cluster, job) / 60.0
}

fn spenders<'a>(cluster: &'a Cluster, limit: &'a Limit) -> impl Iterator<Item = (Span, f64)> {
    let spends = |job: &&Job| {
        job.phase == Phase::Running && limits::counts(cluster, limit, job, cluster.partition_of(job))
    };
    cluster.jobs.iter().filter(spends).map(|job| (Span::to_limit(cluster, job), rate(cluster, limit, job)))
}

/// What the running jobs will spend if they run to their limits, which `safe` counts as spent.
pub(super) fn committed(cluster: &Cluster, limit: &Limit) -> u64 {
    spenders(cluster, limit).map(|(span, rate)| span.end as f64 * rate).sum::<f64>() as u64
}

/// With the running jobs, and one more if given, running to their limits while past use decays.
pub(super) fn runs_out_at(cluster: &Cluster, limit: &Limit, more: Option<(&Job, Span)>) -> Option<Time> {
    cluster.config.as_ref().filter(|config| limit.is_budget() && !config.guards_budgets)?;
    let decays = !cluster.qos(limit.holder.qos.as_deref()).is_some_and(|qos| qos.has_no_decay);
    let decay = cluster
        .weights()
        .and_then(|weights| weights.half_life_s)
        .filter(|_| decays)
        .map(|half| std::f64::consts::LN_2 / half as f64);
    let spenders = spenders(cluster, limit).chain(more.map(|(job, span)| (span, rate(cluster, limit, job))));
    let mut changes: Vec<(Time, f64)> =
        spenders.flat_map(|(span, rate)| [(span.start.max(0), rate), (span.end, -rate)]).collect();
    changes.sort_by_key(|(time, _)| *time);
    let (most, mut spent, mut rate, mut now) = (limit.amount as f64, limit.counted? as f64, 0.0, 0);
    for (next, change) in changes {
        let length = (next - now) as f64;
        // With decay, use tends to the level at which as much decays as is spent.
        let (until_spent, by_next) = match decay.map(|decay| (decay, rate / decay)) {
            Some((decay, level)) => (
                ((level - spent) / (level - most)).ln() / decay,
                level + (spent - level) * (-decay * length).exp(),
            ),
            None => ((most - spent) / rate, spent + rate * length),
        };
        if spent >= most || by_next >= most {
            return Some(now.saturating_add(if spent >= most { 0 } else { until_spent as Time }));
        }
        (spent, rate, now) = (by_next, rate + change, next);
    }
    None
}

/// The budget that ends a job which has this run.
pub(super) fn cuts_short(candidate: &Candidate, span: Span) -> Option<Obstacle> {
    let ends = candidate.limits.iter().filter_map(|limit| {
        Some((limit, runs_out_at(candidate.cluster, limit, Some((candidate.job, span)))?))
    });
    let (limit, end) =
        ends.filter(|(_, end)| (span.start..span.end).contains(end)).min_by_key(|(_, end)| *end)?;
    Some(Obstacle::BudgetEnds { limit: limit.clone(), after: SignedDuration::from_secs(end - span.start) })
}

/// By index, each running job that a budget ends before its time limit.
pub(super) type BudgetEnds = HashMap<usize, (Limit, Time)>;

pub(super) fn ends_of_running(cluster: &Cluster) -> BudgetEnds {
    let mut by_limit: HashMap<Limit, Time> = HashMap::default();
    let mut by_submitter = HashMap::default();
    let end = |index: usize| {
        let job = &cluster.jobs[index];
        let partition = cluster.partition_of(job).filter(|_| job.phase == Phase::Running)?;
        let first: &Option<(Limit, Time)> =
            by_submitter.entry((partition.index, Submitter::of(job))).or_insert_with_key(|(_, submitter)| {
                let budgets =
                    limits::binding(cluster, partition, *submitter).into_iter().filter(Limit::is_budget);
                let ends = budgets.map(|limit| {
                    let end = *by_limit
                        .entry(limit.clone())
                        .or_insert_with(|| runs_out_at(cluster, &limit, None).unwrap_or(FOREVER));
                    (limit, end)
                });
                ends.min_by_key(|(_, end)| *end)
            });
        first.clone().filter(|(_, end)| *end < Span::to_limit(cluster, job).end).map(|first| (index, first))
    };
    (0..cluster.jobs.len()).filter_map(end).collect()
}
