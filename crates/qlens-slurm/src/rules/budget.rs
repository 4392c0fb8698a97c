//! When a budget of minutes, such as `GrpTRESMins`, runs out. Unless limits are `safe`, Slurm then ends
//! the jobs that run on it (acct_policy.c, `acct_policy_job_time_out`).

use super::limits;
use super::space::{Span, Time};
use crate::cluster::{Cluster, Job, Phase};
use crate::limit::Limit;

/// The minutes that the job is charged in each second of its run.
fn rate(cluster: &Cluster, limit: &Limit, job: &Job) -> f64 {
    limit.rate(&job.request.tres) as f64 * limits::usage_factor(cluster, job) / 60.0
}

fn spenders<'a>(cluster: &'a Cluster, limit: &'a Limit) -> impl Iterator<Item = (Span, f64)> {
    let spends = |job: &&Job| {
        job.phase == Phase::Running && limits::counts(cluster, limit, job, cluster.partition_of(job))
    };
    cluster.jobs.iter().filter(spends).map(|job| (Span::to_limit(cluster, job), rate(cluster, limit, job)))
}

/// What counts against a limit now. Under `safe`, that of a budget includes what running jobs will still spend.
pub(super) fn counted(cluster: &Cluster, limit: &Limit) -> Option<u64> {
    let spenders = (limit.is_budget() && cluster.guards_budgets())
        .then(|| spenders(cluster, limit))
        .into_iter()
        .flatten();
    let due = spenders.map(|(span, rate)| span.end as f64 * rate).sum::<f64>() as u64;
    Some(limits::used(cluster, limit)?.saturating_add(due))
}

/// With the running jobs, and one more if given, running to their limits while past use decays.
pub(super) fn runs_out_at(cluster: &Cluster, limit: &Limit, more: Option<(&Job, Span)>) -> Option<Time> {
    cluster.config.as_ref().filter(|config| limit.is_budget() && !config.guards_budgets)?;
    let more = more.map(|(job, span)| (span, rate(cluster, limit, job)));
    spent_at(cluster, limit, spenders(cluster, limit).chain(more))
}

/// If jobs go on spending as the running ones do.
pub(super) fn runs_out_at_present_rate(cluster: &Cluster, limit: &Limit) -> Option<Time> {
    const TEN_YEARS: Time = 10 * 365 * 86_400;
    let lasting = spenders(cluster, limit).map(|(span, rate)| (Span { end: TEN_YEARS, ..span }, rate));
    let is_spent = limit.counted >= Some(limit.amount);
    limit.is_budget().then(|| if is_spent { Some(0) } else { spent_at(cluster, limit, lasting) })?
}

fn spent_at(cluster: &Cluster, limit: &Limit, spenders: impl Iterator<Item = (Span, f64)>) -> Option<Time> {
    let decays = !cluster.qos(limit.holder.qos.as_deref()).is_some_and(|qos| qos.has_no_decay);
    let decay = cluster
        .weights()
        .and_then(|weights| weights.half_life_s)
        .filter(|_| decays)
        .map(|half| std::f64::consts::LN_2 / half as f64);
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
