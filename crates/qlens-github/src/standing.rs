//! What a job's status and timestamps really mean.

use jiff::{SignedDuration, Timestamp};
use qlens_model::words::duration;
use qlens_model::{Code, JobState, Reason};

use crate::read::wire::{Job, Run};

/// GitHub ends a job that has been queued this long.
pub(crate) const QUEUE_LIMIT: SignedDuration = SignedDuration::from_hours(24);
/// And one that has run this long on a self-hosted runner.
pub(crate) const RUN_LIMIT: SignedDuration = SignedDuration::from_hours(5 * 24);
/// How long a job's record may lag behind what happened to it.
const LAG: SignedDuration = SignedDuration::from_mins(10);

#[derive(Debug, Default)]
pub(crate) struct Standing {
    pub state: JobState,
    pub eligible: Option<Timestamp>,
    pub started: Option<Timestamp>,
    /// `None` for a waiting job, whose reason depends on the runners.
    pub reason: Option<Reason>,
}

/// `None` for a record that never asked for a runner.
pub(crate) fn standing(job: &Job, run: Option<&Run>, now: Timestamp) -> Option<Standing> {
    let blocked = |code, text: &str| Standing {
        state: JobState::Blocked,
        reason: Some(Reason::new(code, text)),
        ..Standing::default()
    };
    Some(match job.status.as_str() {
        "queued" => queued(job, run, now),
        "in_progress" => running(job, now),
        "completed" => ended(job)?,
        "waiting" => {
            blocked("approval", "An environment holds it for a reviewer's approval or a wait timer.")
        }
        "pending" => {
            blocked("concurrency", "A concurrency group or max-parallel holds it until another job ends.")
        }
        "requested" => blocked("requested", "GitHub has created it but not queued it yet."),
        status => blocked("other", &format!("GitHub gives its status as {status}.")),
    })
}

fn queued(job: &Job, run: Option<&Run>, now: Timestamp) -> Standing {
    // While a job is queued, `started_at` only repeats the time of its creation.
    let eligible = job.created_at.or(job.started_at);
    let age = eligible.map(|since| now.duration_since(since)).unwrap_or_default();
    let sign = if age > QUEUE_LIMIT + LAG {
        Some("GitHub ends a real wait after 24 hours")
    } else if age > LAG && run.is_some_and(|run| !run.is_open() && run.run_attempt >= job.run_attempt) {
        Some("its run has ended")
    } else if age > LAG && !job.steps().is_empty() && job.runner().is_none() {
        Some("it has steps already and no runner")
    } else {
        None
    };
    let reason = sign.map(|sign| {
        Reason::new(Code::Stuck, format!("Listed as queued for {}, but {sign}. Re-run it.", duration(age)))
    });
    let state = if reason.is_some() { JobState::Stuck } else { JobState::Waiting };
    Standing { state, eligible, started: None, reason }
}

fn running(job: &Job, now: Timestamp) -> Standing {
    let overdue = job.started_at.map(|start| now.duration_since(start)).filter(|age| *age > RUN_LIMIT + LAG);
    Standing {
        state: JobState::Running,
        eligible: job.created_at.filter(|_| job.runner().is_some() && job.started_at >= job.created_at),
        started: job.started_at,
        reason: overdue.map(|age| {
            Reason::new(
                Code::Stuck,
                format!("Listed as running for {}, past GitHub's limit of 5 days.", duration(age)),
            )
        }),
    }
}

fn ended(job: &Job) -> Option<Standing> {
    let conclusion = job.conclusion.as_deref().unwrap_or("none");
    // A partial re-run copies the jobs that it keeps, with new ids and their old start.
    let is_copy = job.started_at.zip(job.created_at).is_some_and(|(start, creation)| start < creation);
    if conclusion == "skipped" || is_copy {
        return None;
    }
    let lasted = job.completed_at.zip(job.created_at).map(|(end, creation)| end.duration_since(creation));
    let abandoned = job.runner().is_none() && (conclusion == "cancelled" || lasted >= Some(QUEUE_LIMIT));
    let reason = if abandoned {
        Reason::new(Code::Abandoned, "It was cancelled in the queue and never got a runner.")
    } else {
        Reason::new(Code::Ended, format!("It has ended, with the conclusion {conclusion}."))
    };
    let started = job.started_at.filter(|_| job.runner().is_some());
    let eligible = job.created_at.filter(|_| abandoned || started.is_some());
    Some(Standing { state: JobState::Ended, eligible, started, reason: Some(reason) })
}
