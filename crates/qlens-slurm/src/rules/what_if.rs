//! A cluster after a change to the site, with what the controller would then make of its pending jobs.

use std::sync::Arc;

use foldhash::HashMap;
use qlens_model::{Code, Error, SiteChange};

use super::candidate::Candidate;
use super::fair_share::FairShareTree;
use super::priority;
use super::submitter::Submitter;
use crate::cluster::{Cluster, Job, Phase, SettingEffect};
use crate::wording::StateReason;

/// `None` for a change that is not Slurm's.
pub(super) fn changed(old: &Cluster, change: &SiteChange) -> Result<Option<Cluster>, Error> {
    let mut new = old.clone();
    // A changed budget ends other jobs.
    new.jobs.iter_mut().for_each(|job| job.early_end = None);
    match change {
        SiteChange::AddNodes { like, count } => new.add_nodes_like(like, *count as usize)?,
        SiteChange::RemoveNodes(list) => new.drain(list)?,
        SiteChange::Set { key, value } => match new.set(key, value)? {
            SettingEffect::Priorities => {
                reprioritize(old, &mut new)
                    .map_err(|cause| Error::Unavailable(format!("--set {key}: {cause}")))?;
            }
            SettingEffect::OnlyPresent => new.unsimulated_keys.push(key.clone()),
            SettingEffect::Other => {}
        },
        SiteChange::AddRunners { .. } | SiteChange::Apply(_) => return Ok(None),
    }
    for (index, job) in old.jobs.iter().enumerate().filter(|(_, job)| job.phase == Phase::Pending) {
        let is_outdated = matches!(change, SiteChange::Set { .. }) && is_reason_outdated(old, &new, job);
        let job = &mut new.jobs[index];
        // Backfill's estimate and the nodes that it set aside are for the site as it was.
        (job.start, job.end, job.planned_nodes) = (None, None, None);
        if is_outdated {
            job.reason = "Priority".into();
            job.state_reason = Some(StateReason::of(&job.reason));
        }
    }
    Ok(Some(new))
}

/// Whether Slurm's reason names a rule that has changed for this job. The engine then judges the job by itself.
fn is_reason_outdated(old: &Cluster, new: &Cluster, job: &Job) -> bool {
    let differs = |name: &String, compare: &dyn Fn(&Candidate, &Candidate) -> bool| {
        let [old, new] =
            [old, new].map(|cluster| Candidate::new(cluster, job, cluster.partition(name)?).ok());
        old.zip(new).is_some_and(|(old, new)| compare(&old, &new))
    };
    let compare: &dyn Fn(&Candidate, &Candidate) -> bool = match job.reason_code() {
        Some(Code::UserLimit | Code::SharedLimit | Code::JobCountLimit | Code::Limit) => {
            &|old, new| old.limits != new.limits
        }
        Some(Code::Budget) => {
            &|old, new| old.limits.iter().any(|limit| limit.is_budget() && !new.limits.contains(limit))
        }
        Some(Code::TooLong | Code::NodeLimit | Code::TooLarge | Code::NotAllowed | Code::JobSizeLimit) => {
            &|old, new| old.objection().is_some() && new.objection().is_none()
        }
        Some(Code::PartitionDown) => &|old, new| !old.partition.starts_jobs() && new.partition.starts_jobs(),
        _ => return false,
    };
    job.partitions.iter().any(|name| differs(name, compare))
}

/// Moves each priority by as much as the rules say, so that what they do not know of it, such as a nice, stays.
fn reprioritize(old: &Cluster, new: &mut Cluster) -> Result<(), String> {
    let [(tree, before), (_, after)] = [old, new].map(|cluster| {
        let tree = FairShareTree::new(cluster.shares.as_deref().unwrap_or_default());
        let factors = tree.factors(cluster.weights().is_none_or(|weights| weights.is_fair_tree));
        (tree, factors)
    });
    for (key, node) in &tree.users {
        if let Some(factor) = new.fair_shares.get_mut(key) {
            *factor = (*factor + after[*node] - before[*node]).clamp(0.0, 1.0);
        }
    }
    let mut known = HashMap::default();
    for (index, job) in old.jobs.iter().enumerate() {
        if job.phase != Phase::Pending || job.priority.is_none_or(|priority| priority == 0) {
            continue;
        }
        for (place, name) in job.partitions.iter().enumerate() {
            let fresh =
                known.entry((Arc::as_ptr(&job.request), Submitter::of(job), name)).or_insert_with(|| {
                    Ok::<_, String>(fresh_priority(new, job, name)? - fresh_priority(old, job, name)?)
                });
            let shift = fresh.clone()? + priority::by_age(new, job) - priority::by_age(old, job);
            let Job { priority, priorities, .. } = &mut new.jobs[index];
            let entries = priorities.iter_mut().filter(|entry| entry.partition.eq_ignore_ascii_case(name));
            for total in entries.map(|entry| &mut entry.total).chain(priority.as_mut().filter(|_| place == 0))
            {
                *total = (*total + shift).max(priority::LOWEST);
            }
        }
    }
    Ok(())
}

fn fresh_priority(cluster: &Cluster, job: &Job, partition: &str) -> Result<i64, String> {
    let Some(Ok(candidate)) =
        cluster.partition(partition).map(|partition| Candidate::new(cluster, job, partition))
    else {
        return Ok(0);
    };
    let priority = priority::at_submission(&candidate);
    priority.map(|known| known.unwrap_or(0)).map_err(|factor| format!("{factor} could not be read"))
}
