//! What must happen before a job competes for nodes at all, and what means that it never will.

use qlens_model::{Code, Visibility};

use super::dependencies::{Dependency, Term};
use super::outcome::{JobOutcome, Unbooked};
use crate::cluster::{Bound, Cluster, Job, Node, Phase, Room, task_numbers};
use crate::limit::{Limit, Measure};
use crate::rules::candidate::Candidate;
use crate::rules::limits;
use crate::rules::space::{FOREVER, Time, offset};
use crate::rules::submitter::Submitter;
use crate::wording::{Condition, Denial, Event, Gap, Obstacle, Start};

fn is_at_limit(job: &Job) -> bool {
    matches!(job.reason_code(), Some(Code::UserLimit | Code::SharedLimit | Code::JobCountLimit))
}

/// What sbatch would make of a job that is only imagined.
fn submission(candidate: &Candidate) -> Option<Start> {
    let Candidate { cluster, partition, job, .. } = candidate;
    match (candidate.size(), candidate.refusal()) {
        _ if partition.is_unlisted => Some(Start::Unknown(Gap::PartitionNodes)),
        (Ok(_), Some(Obstacle::PartitionClosed { .. })) => Some(Start::After(Condition::PartitionUp)),
        (Err(obstacle), _) | (_, Some(obstacle)) => Some(Start::Never(obstacle)),
        _ if job.request.shape.nice.is_some_and(|nice| nice < 0) && job.user.as_deref() != Some("root") => {
            Some(Start::Unknown(Gap::NegativeNice))
        }
        _ => array_submission(candidate)
            .or_else(|| Submitter::of(job).access_gap(cluster, partition).map(Start::Unknown)),
    }
}

/// sbatch takes all of an array's tasks, or none.
fn array_submission(Candidate { cluster, job, limits, .. }: &Candidate) -> Option<Start> {
    let (_, written) = job.request.shape.given.iter().rfind(|(name, _)| *name == "array")?;
    let indexes = task_numbers(written.split('%').next()?)?;
    let size = cluster.config.as_ref().and_then(|config| config.max_array_size);
    if let Some(size) = size.filter(|size| indexes.iter().any(|index| u64::from(*index) >= *size)) {
        return Some(Start::Never(Obstacle::Refused(Denial::ArrayIndex(size))));
    }
    let asked = indexes.len() as u64;
    let limits = limits.iter().filter(|limit| limit.measure == Measure::SubmittedJobs);
    let limit = limits
        .filter(|limit| limits::used(cluster, limit).unwrap_or(0) + asked > limit.amount)
        .min_by_key(|limit| limit.amount)?
        .clone();
    Some(if asked > limit.amount {
        Start::Never(Obstacle::OverLimit { limit, asked })
    } else {
        Start::After(Condition::RoomInLimit(limit))
    })
}

/// The candidates that could start, unless the job's own limits or Slurm's reason settle it whatever the nodes do.
pub(super) fn admitted<'a>(
    cluster: &Cluster,
    job: &Job,
    is_in_line: bool,
    mut candidates: Vec<Candidate<'a>>,
) -> Result<Vec<Candidate<'a>>, Start> {
    if let Some(start) = candidates.first().filter(|_| job.is_new).and_then(submission) {
        return Err(start);
    }
    let sees_limits =
        candidates.iter().any(|candidate| candidate.limits.iter().any(Limit::is_held_while_running));
    let (is_followed, mut objection) = (!candidates.is_empty(), None);
    candidates
        .retain(|candidate| candidate.objection().map(|found| objection.get_or_insert(found)).is_none());
    // A running job comes here once it is requeued.
    let Some(reason) = &job.state_reason else {
        return if candidates.is_empty() { Err(Start::Unknown(Gap::Request)) } else { Ok(candidates) };
    };
    let reported = || job.reported_reason(reason, cluster.now);
    Err(match (&reason.code, objection.filter(|_| candidates.is_empty())) {
        (Code::DependencyFailed, _) => Start::Never(Obstacle::Reported(reported())),
        (_, Some(objection)) => Start::Never(objection),
        // With several partitions, the reason may be that of just one.
        (
            Code::TooLong
            | Code::NodeLimit
            | Code::TooLarge
            | Code::BadConstraints
            | Code::NotAllowed
            | Code::JobSizeLimit
            | Code::ReservationGone,
            _,
        ) if job.partitions.len() == 1 || !is_in_line => Start::Never(Obstacle::Reported(reported())),
        (Code::Held | Code::LaunchFailed, _) => Start::After(Condition::Release),
        (Code::HeldByAdmin, _) => Start::After(Condition::AdminRelease),
        (Code::Budget, _) => Start::After(Condition::Budget),
        (Code::BurstBuffer, _) => Start::After(Condition::BurstBuffer),
        (Code::Other | Code::UnknownState, _) => Start::Unknown(Gap::Unrecognized(reported())),
        (Code::NodesUnavailable, _) if cluster.hides("reservations") => {
            Start::Unknown(Gap::HiddenReservations)
        }
        (Code::Licenses, _) if cluster.licenses.is_none() => Start::Unknown(Gap::Licenses),
        _ if is_at_limit(job) && !sees_limits => {
            Start::Unknown(Gap::UnreadLimit { reason: job.reason.clone() })
        }
        _ if !cluster.has_nodes => Start::Unknown(Gap::Nodes),
        _ if !is_followed => Start::Unknown(Gap::Request),
        _ if !candidates.iter().any(|candidate| candidate.partition.starts_jobs()) => {
            Start::After(Condition::PartitionUp)
        }
        _ if cluster.visibility == Visibility::Nothing || cluster.is_accounting => Start::Unknown(Gap::Queue),
        _ if cluster.visibility == Visibility::Own => Start::Unknown(Gap::HiddenJobs),
        _ => {
            candidates.retain(|candidate| candidate.partition.starts_jobs());
            return Ok(candidates);
        }
    })
}

/// Whether the nodes have more CPUs in use than the listed jobs hold.
pub(super) fn has_unlisted_use(cluster: &Cluster) -> bool {
    let in_use = |node: &Node| {
        node.total(Bound::Most)[Room::CPUS].saturating_sub(node.unallocated(Bound::Most)[Room::CPUS])
    };
    let held = cluster
        .jobs
        .iter()
        .filter(|job| job.phase == Phase::Running)
        .filter_map(|job| job.request.tres.get("cpu"));
    cluster.nodes.iter().map(in_use).sum::<u64>() > held.fold(0, u64::saturating_add)
}

/// The queue and the nodes are read a moment apart, and a job that is just submitted can start in between.
pub(super) fn is_just_submitted(cluster: &Cluster, job: &Job) -> bool {
    let is_recent = |submitted| cluster.now.duration_since(submitted).as_secs() < 5;
    job.reason == "None" && job.submitted.is_some_and(is_recent)
}

/// Why a start now lacks proof. Slurm's reason vouches for the limits of a job that it has tried, unless
/// it names one and none that was read is reached: then either the reason lags, or qlens does not see it.
pub(super) fn doubt_of_now(candidate: &Candidate) -> Option<Gap> {
    let Candidate { cluster, job, time_limit, .. } = candidate;
    let is_reached = |limit: &Limit| {
        limits::used(cluster, limit).unwrap_or(0).saturating_add(limit.cost(&job.request.tres, *time_limit))
            > limit.amount
    };
    if is_at_limit(job) && !candidate.limits.iter().any(is_reached) {
        return Some(Gap::UnseenLimit { reason: job.reason.clone() });
    }
    (job.reason_code() == Some(&Code::NotTried)).then(|| candidate.limits_gap()).flatten()
}

/// When its begin time and dependencies let it compete, as the pass at `now` sees it (sbatch's `--dependency`).
pub(super) fn eligible_at(
    cluster: &Cluster,
    job: &Job,
    dependency: &Dependency,
    outcomes: &[JobOutcome],
    now: Time,
) -> Result<Time, Unbooked> {
    let (mut met, mut unmet) = (Vec::new(), None);
    // The last is the likeliest to be settled last, so a job with many is seldom put off more than once.
    for term in dependency.terms.iter().rev().filter(|term| !term.has_failed) {
        match met_at(cluster, term, outcomes, now) {
            Ok(time) => met.push(time),
            Err(Unbooked::Awaits(other)) => return Err(Unbooked::Awaits(other)),
            Err(stop) => unmet = Some(stop),
        }
    }
    let time = match (met.iter().min().filter(|_| dependency.takes_any), unmet) {
        (Some(first), _) => *first,
        (None, Some(stop)) => return Err(stop),
        (None, None) => met.into_iter().max().unwrap_or(0),
    };
    Ok(time.max(now).max(job.eligible.map_or(0, |eligible| offset(cluster, eligible))))
}

fn met_at(cluster: &Cluster, term: &Term, outcomes: &[JobOutcome], now: Time) -> Result<Time, Unbooked> {
    let after = |condition| Err(Start::After(condition).into());
    if term.event == Event::Failure {
        return after(Condition::JobFails(term.target.into()));
    }
    if term.jobs.is_empty() {
        return after(Condition::UnlistedJob(term.target.into()));
    }
    term.jobs.iter().rev().try_fold(0, |latest: Time, &index| {
        let (other, outcome) = (&cluster.jobs[index], &outcomes[index]);
        let named = term
            .task
            .zip(other.array.as_ref())
            .and_then(|(task, array)| array.tasks.iter().position(|own| *own == task));
        let span = outcome.tasks.get(named.unwrap_or(outcome.runs(other) - 1));
        match (span, term.event) {
            (None, _) if outcome.tried_at != Some(now) => Err(Unbooked::Awaits(index)),
            (None, _) => after(Condition::UnplannedJob(other.label())),
            _ if outcome.verdict.is_some() => after(Condition::UnplannedJob(other.label())),
            (Some(span), Event::Start(delay)) => Ok(span.start.saturating_add(delay)),
            (Some(span), _) if span.real_end <= now => Ok(span.real_end),
            (Some(span), _) if span.end == FOREVER => after(Condition::EndlessJob(other.label())),
            (Some(span), _) => Ok(span.end),
        }
        .map(|time| time.max(latest))
    })
}
