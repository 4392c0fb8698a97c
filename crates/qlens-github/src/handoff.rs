//! Where a job may wait a second time: in Slurm, to which its runner submits, or in Kueue, as a scale set's pod.

use qlens_model::{HandedOn, Handoff, JobState};

use crate::fleet::{Fleet, WorkflowJob};
use crate::labels::{is_hosted_runner, runner_names, scale_set};
use crate::policy::PoolPolicy;
use crate::{KueueLink, SlurmLink};

pub(crate) fn handoff(fleet: &Fleet, job: &WorkflowJob, policy: &PoolPolicy) -> Option<Handoff> {
    let in_kueue = policy.kueue.as_ref().and_then(|link| to_kueue(fleet, job, link));
    in_kueue.or_else(|| to_slurm(job, policy.slurm.as_ref()?))
}

fn to_slurm(job: &WorkflowJob, link: &SlurmLink) -> Option<Handoff> {
    let runner = job.listed.runner().filter(|name| job.is_really_running() && !is_hosted_runner(name))?;
    let names = link.job_names.iter().map(|name| name.replace(SlurmLink::PLACEHOLDER, runner));
    let (source, user) = (link.source.clone(), link.user.clone());
    Some(Handoff { source, job: HandedOn::Work(names.collect()), user, account: None })
}

/// A scale set is asked for by its name alone. In its Kubernetes mode, a runner makes a second pod for the job's steps.
fn to_kueue(fleet: &Fleet, job: &WorkflowJob, link: &KueueLink) -> Option<Handoff> {
    let labels = &fleet.label_sets[job.label_set].labels;
    let job = match (job.listed.runner(), labels.first()) {
        (Some(runner), _) if job.is_really_running() && scale_set(runner).is_some() => {
            HandedOn::Work(vec![format!("{runner}-workflow")])
        }
        (_, Some(name)) if job.state == JobState::Waiting && labels.len() == 1 => {
            HandedOn::Runner(runner_names(name))
        }
        _ => return None,
    };
    Some(Handoff { source: link.source.clone(), job, user: None, account: link.namespace.clone() })
}
