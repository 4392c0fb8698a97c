//! What a job's status and timestamps really mean.

use jiff::{SignedDuration, Timestamp};
use qlens_model::JobState;

use crate::holds::{concurrency_groups, environments};
use crate::read::RunHolds;
use crate::read::wire::{Job, Run};
use crate::wording::{StatusReason, StuckSign};

/// GitHub ends a job that has been queued this long (docs.github.com, "Actions limits").
pub(crate) const QUEUE_LIMIT: SignedDuration = SignedDuration::from_hours(24);
/// An Enterprise Server can take this long to do so ("Usage limits for self-hosted runners").
pub(crate) const SERVER_QUEUE_LIMIT: SignedDuration = SignedDuration::from_hours(48);
/// And one that has run this long on a self-hosted runner.
pub(crate) const RUN_LIMIT: SignedDuration = SignedDuration::from_hours(5 * 24);
/// How long a job's record may lag behind what happened to it.
const LAG: SignedDuration = SignedDuration::from_mins(10);

/// A job's state, and those of its timestamps that can be trusted.
#[derive(Debug, Default)]
pub(crate) struct JobStatus {
    pub state: JobState,
    pub eligible: Option<Timestamp>,
    pub started: Option<Timestamp>,
    /// `None` for a waiting job, whose reason depends on the runners.
    pub reason: Option<StatusReason>,
}

/// What a job's status is judged by.
pub(crate) struct Circumstances<'a> {
    pub now: Timestamp,
    pub queue_limit: SignedDuration,
    pub run: Option<&'a Run>,
    pub holds: Option<&'a RunHolds>,
}

/// `None` for a record that never asked for a runner.
pub(crate) fn status_of(job: &Job, circumstances: &Circumstances) -> Option<JobStatus> {
    let Circumstances { now, holds, .. } = *circumstances;
    let blocked =
        |reason| JobStatus { state: JobState::Blocked, reason: Some(reason), ..JobStatus::default() };
    Some(match job.status.as_str() {
        "queued" => queued(job, circumstances),
        "in_progress" => running(job, now),
        "completed" => ended(job)?,
        "waiting" => blocked(StatusReason::Approval(environments(holds, now))),
        "pending" => blocked(StatusReason::Concurrency(concurrency_groups(holds, Some(job.id)))),
        "requested" => blocked(StatusReason::Requested),
        status => blocked(StatusReason::Unrecognized(status.to_owned())),
    })
}

/// What keeps a run as a whole from making its jobs.
pub(crate) fn hold_on_run(run: &Run, holds: Option<&RunHolds>, now: Timestamp) -> Option<StatusReason> {
    match run.status.as_deref() {
        Some("waiting") => Some(StatusReason::Approval(environments(holds, now))),
        Some("pending") => Some(StatusReason::Concurrency(concurrency_groups(holds, None))),
        _ => run.awaits_maintainer().then_some(StatusReason::ForkApproval),
    }
}

fn queued(job: &Job, &Circumstances { now, queue_limit, run, .. }: &Circumstances) -> JobStatus {
    // While a job is queued, `started_at` only repeats the time of its creation.
    let eligible = job.created_at.or(job.started_at);
    let age = eligible.map(|since| now.duration_since(since)).unwrap_or_default();
    let sign = if age > queue_limit + LAG {
        Some(StuckSign::PastQueueLimit(queue_limit))
    } else if age > LAG && run.is_some_and(|run| !run.is_open() && run.run_attempt >= job.run_attempt) {
        Some(StuckSign::RunEnded)
    } else if age > LAG && !job.steps().is_empty() && job.runner().is_none() {
        Some(StuckSign::HasSteps)
    } else {
        None
    };
    let reason = sign.map(|sign| StatusReason::StuckQueued { age, sign });
    let state = if reason.is_some() { JobState::Stuck } else { JobState::Waiting };
    JobStatus { state, eligible, started: None, reason }
}

fn running(job: &Job, now: Timestamp) -> JobStatus {
    let overdue = job.started_at.map(|start| now.duration_since(start)).filter(|age| *age > RUN_LIMIT + LAG);
    JobStatus {
        state: JobState::Running,
        eligible: job.created_at.filter(|_| job.runner().is_some() && job.started_at >= job.created_at),
        started: job.started_at,
        reason: overdue.map(|age| StatusReason::StuckRunning { age }),
    }
}

/// A partial re-run copies the jobs that it keeps, with new ids and their old start.
pub(crate) fn is_copy(job: &Job) -> bool {
    job.started_at.zip(job.created_at).is_some_and(|(start, creation)| start < creation)
}

fn ended(job: &Job) -> Option<JobStatus> {
    let conclusion = job.conclusion.as_deref().unwrap_or("none");
    if conclusion == "skipped" || is_copy(job) {
        return None;
    }
    let lasted = job.completed_at.zip(job.created_at).map(|(end, creation)| end.duration_since(creation));
    let abandoned = job.runner().is_none() && (conclusion == "cancelled" || lasted >= Some(QUEUE_LIMIT));
    let reason = if abandoned { StatusReason::Abandoned } else { StatusReason::Ended(conclusion.to_owned()) };
    let started = job.started_at.filter(|_| job.runner().is_some());
    let eligible = job.created_at.filter(|_| abandoned || started.is_some());
    Some(JobStatus { state: JobState::Ended, eligible, started, reason: Some(reason) })
}
