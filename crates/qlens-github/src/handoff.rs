//! Where a job may wait a second time: in Slurm, to which its runner submits.

use qlens_model::Handoff;

use crate::SlurmLink;
use crate::fleet::WorkflowJob;
use crate::labels::is_hosted_runner;
use crate::policy::PoolPolicy;

pub(crate) fn handoff(job: &WorkflowJob, policy: &PoolPolicy) -> Option<Handoff> {
    let link = policy.slurm.as_ref()?;
    let runner = job.listed.runner().filter(|name| job.is_really_running() && !is_hosted_runner(name))?;
    Some(Handoff {
        source: link.source.clone(),
        job_names: link.job_names.iter().map(|name| name.replace(SlurmLink::PLACEHOLDER, runner)).collect(),
        user: link.user.clone(),
    })
}
