//! The environments and concurrency groups that hold a run or a job before it is queued.

use jiff::{SignedDuration, Timestamp};

use crate::read::{RunHolds, wire};
use crate::wording::{ConcurrencyGroups, EnvironmentHold, Environments};

/// GitHub tells them for a run, and not which of its jobs each one holds.
pub(crate) fn environments(holds: Option<&RunHolds>, now: Timestamp) -> Environments {
    let hold = |deployment: &wire::PendingDeployment| {
        let timer = SignedDuration::from_mins(deployment.wait_timer.into());
        let passed = deployment.wait_timer_started_at.map(|start| now.duration_since(start));
        let reviewers = deployment.reviewers.iter().map(|entry| &entry.reviewer);
        EnvironmentHold {
            name: deployment.environment.name.clone(),
            reviewers: reviewers.filter_map(|one| one.login.clone().or(one.slug.clone())).collect(),
            timer_left: Some(timer - passed.unwrap_or_default()).filter(SignedDuration::is_positive),
        }
    };
    Environments(holds.iter().flat_map(|holds| &holds.deployments).map(hold).collect())
}

/// Those in which the job, or its run as a whole, waits behind another.
pub(crate) fn concurrency_groups(holds: Option<&RunHolds>, job: Option<u64>) -> ConcurrencyGroups {
    let waits = |member: &wire::ConcurrencyMember| {
        member.position > 0 && member.job_id.is_none_or(|id| Some(id) == job)
    };
    let groups = holds.iter().flat_map(|holds| &holds.concurrency_groups);
    let holding = groups.filter(|group| group.group_members.iter().any(waits));
    ConcurrencyGroups(holding.map(|group| group.group_name.clone()).collect())
}
