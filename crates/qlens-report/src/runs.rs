//! The jobs of a stretch of the past, from the scheduler's own list and from the history, each once.

use std::collections::HashSet;

use jiff::Timestamp;
use qlens_model::{Error, Job, JobFacts, JobState, PastJob, PastRun};

use crate::reading::AnsweredSource;

/// `None` for a job that is held, or is not known to have stood in line.
fn listed_run(job: &Job) -> Option<PastRun<'_>> {
    let place = job.places.iter().find(|place| !place.barred)?;
    let started = job.started.filter(|_| !job.state.is_queued());
    let eligible = job
        .eligible
        .or(job.submitted)
        .or(started)
        .filter(|_| !matches!(job.state, JobState::Blocked | JobState::Stuck))?;
    let fact = |field: fn(&JobFacts) -> &Option<String>| {
        job.facts.as_deref().and_then(|facts| field(facts).as_deref())
    };
    Some(PastRun {
        job: PastJob {
            id: &job.id,
            pool: &place.pool,
            user: job.user.as_deref(),
            account: job.account.as_deref(),
            gpus: job.gpus,
            cpus: job.cpus,
            tasks: job.tasks,
            eligible,
            started,
            // With no time for its end, it counts as having taken none.
            ended: (job.state == JobState::Ended).then(|| job.ended.or(started).unwrap_or(eligible)),
        },
        time_limit: job.time_limit,
        priority: place.priority,
        qos: fact(|facts| &facts.qos),
        gpu_model: fact(|facts| &facts.gpu_model),
        requested: fact(|facts| &facts.requested),
        outcome: fact(|facts| &facts.outcome),
    })
}

/// Those that waited or ran after `since`, each with its index in the snapshot if it is listed there.
pub(crate) fn each_run(
    source: AnsweredSource,
    since: Option<Timestamp>,
    mut visit: impl FnMut(PastRun, Option<usize>),
) -> Result<(), Error> {
    let jobs = &source.snapshot.jobs;
    if let Some(past) = &source.history.jobs {
        let listed: HashSet<_> = jobs.iter().map(|job| (&*job.id, job.started)).collect();
        // Of a job that the history has as open, the scheduler's word is the newer.
        past.each_run(since, &mut |run| {
            if run.job.ended.is_some() && !listed.contains(&(run.job.id, run.job.started)) {
                visit(run, None);
            }
        })?;
    }
    for (index, run) in jobs.iter().enumerate().filter_map(|(index, job)| Some((index, listed_run(job)?))) {
        if run.job.ended.is_none() || run.job.ended >= since {
            visit(run, Some(index));
        }
    }
    Ok(())
}
