//! Slurm's pending reasons, each as a stable code and a sentence.

use qlens_model::{Reason, words};

use crate::cluster::{Cluster, Job};

/// What a reason says about the job's place.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Effect {
    /// The controller tries it in its turn.
    InLine,
    /// It is left out before the queue is sorted.
    Blocked,
}

pub(super) struct Meaning {
    pub code: &'static str,
    pub effect: Effect,
    text: &'static str,
}

/// Old releases print a long reason with underscores for spaces.
fn begins(reason: &str, prefix: &str) -> bool {
    reason.get(..prefix.len()).is_some_and(|start| start.replace('_', " ").eq_ignore_ascii_case(prefix))
}

#[rustfmt::skip]
fn meaning_of(reason: &str) -> Option<Meaning> {
    use Effect::{Blocked, InLine};
    let has = |part| reason.contains(part);
    let is_limit = ["QOS", "Assoc", "Max"].iter().any(|prefix| reason.starts_with(prefix));
    let (code, effect, text) = match reason {
        "Priority" => ("priority", InLine, "Jobs ahead of it in line are waiting"),
        "Resources" => ("resources", InLine, "What it needs is busy"),
        "None" => ("not_tried", InLine, "Slurm has not looked at it since it last changed"),
        "Licenses" => ("licenses", InLine, "The licences that it needs are taken"),
        "NodeDown" => ("nodes_unavailable", InLine, "A node that it needs is down"),
        "Dependency" => ("dependency", Blocked, "It waits for another job"),
        "DependencyNeverSatisfied" => ("dependency_failed", Blocked, "It depends on something that can no longer happen"),
        "JobHeldUser" => ("held", Blocked, "Its owner holds it"),
        "JobHeldAdmin" => ("held_by_admin", Blocked, "An administrator holds it"),
        "JobHoldMaxRequeue" => ("held_by_admin", Blocked, "It was requeued too often, and is held"),
        "BeginTime" => ("begin_time", Blocked, "Its start time is still to come"),
        "Cleaning" => ("requeued", Blocked, "Its last run is still being cleaned up"),
        "Reservation" => ("reservation", Blocked, "Its reservation is still to come"),
        "ReservationDeleted" => ("reservation_gone", Blocked, "Its reservation was deleted"),
        "JobArrayTaskLimit" => ("array_throttle", Blocked, "The array runs as many tasks as its % limit allows"),
        "PartitionDown" | "PartitionInactive" => ("partition_down", Blocked, "The partition starts no jobs"),
        "PartitionTimeLimit" => ("too_long", Blocked, "Its time limit is above the partition's"),
        "PartitionNodeLimit" => ("node_limit", Blocked, "Its node count is outside the partition's limits"),
        "PartitionConfig" | "MaxMemPerLimit" => ("too_large", Blocked, "It asks for more than the partition allows"),
        "BadConstraints" => ("bad_constraints", Blocked, "No node can meet its constraints"),
        "InvalidAccount" | "InvalidQOS" | "AccountNotAllowed" | "QOSNotAllowed" => ("not_allowed", Blocked, "Its account or QOS may not run here"),
        _ if begins(reason, "Job's account not permitted") || begins(reason, "Job's QOS not permitted") => ("not_allowed", Blocked, "Its account or QOS may not run here"),
        _ if begins(reason, "Nodes required for job") => ("resources", InLine, "What it needs is busy, out of service or kept for a higher partition"),
        _ if begins(reason, "ReqNodeNotAvail") => ("nodes_unavailable", InLine, "Nodes that it needs are out of service or reserved"),
        _ if begins(reason, "BurstBuffer") => ("burst_buffer", Blocked, "Its burst buffer is not ready"),
        _ if is_limit && has("WallDuration") => ("too_long", Blocked, "Its time limit is above what its QOS or account allows"),
        _ if is_limit && (has("PerJob") || has("PerNode") || reason.starts_with("QOSMin")) => ("job_size_limit", InLine, "Its size is outside what its QOS or account allows one job"),
        _ if is_limit && (has("Jobs") || has("JobLimit")) => ("job_count_limit", Blocked, "As many jobs run as its user, account or QOS may have"),
        _ if is_limit && (has("Wall") || has("UsageThreshold")) => ("budget", Blocked, "Its account or QOS has used its time"),
        _ if is_limit && has("Minutes") => ("budget", InLine, "Its account or QOS is at a limit on resource time"),
        _ if is_limit && has("PerUser") => ("user_limit", InLine, "Its user holds all that the QOS allows"),
        _ if is_limit && (has("Grp") || has("PerAccount") || has("ResourceLimit")) => ("shared_limit", InLine, "Its account or QOS holds all that it may"),
        _ => return None,
    };
    Some(Meaning { code, effect, text })
}

/// The reason that Slurm shows can lag, so what the job itself shows comes first.
pub(super) fn meaning(cluster: &Cluster, job: &Job) -> Meaning {
    let told = meaning_of(&job.reason);
    let other = |code, effect| Meaning { code, effect, text: "" };
    let is_due = job.eligible.is_some_and(|eligible| eligible <= cluster.now);
    let instead = match told.as_ref().map(|told| (told.code, told.effect)) {
        _ if !job.has_known_state() => return other("unknown_state", Effect::Blocked),
        Some(("begin_time", _)) if is_due => "None",
        Some((_, Effect::Blocked)) => "",
        _ if job.priority == Some(0) && !cluster.is_accounting => {
            return other("held_by_admin", Effect::Blocked);
        }
        _ if job.dependency.as_ref().is_some_and(|text| text.contains("(unfulfilled)")) => "Dependency",
        _ if job.eligible.is_some() && !is_due && job.eligible > job.submitted => "BeginTime",
        _ => "",
    };
    meaning_of(instead).or(told).unwrap_or(other("other", Effect::InLine))
}

pub(super) fn worded(cluster: &Cluster, job: &Job, meaning: &Meaning) -> Reason {
    let detail = match meaning.code {
        "unknown_state" => return Reason::new(meaning.code, format!("Its state is {}.", job.state)),
        _ if meaning.text.is_empty() => return Reason::new(meaning.code, job.reason.clone()),
        "dependency" | "dependency_failed" => job.dependency.clone(),
        "begin_time" => {
            job.eligible.map(|due| format!("in {}", words::duration(due.duration_since(cluster.now))))
        }
        "reservation" => job.request.shape.reservation.clone(),
        "licenses" => job.request.shape.licenses.clone(),
        "nodes_unavailable" => {
            job.reason.split_once(',').map(|(_, rest)| rest.trim_matches([' ', '_']).to_owned())
        }
        "too_long" | "job_size_limit" | "job_count_limit" | "budget" | "user_limit" | "shared_limit" => {
            Some(job.reason.clone())
        }
        _ => None,
    };
    let detail = detail.map(|detail| format!(": {detail}")).unwrap_or_default();
    Reason::new(meaning.code, [meaning.text, &detail, "."].concat())
}
