//! A shape as the job that the controller would make of it.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use qlens_model::{Begin, Device, Error, Per, Shape};

use super::candidate::Candidate;
use super::priority;
use super::submitter::Submitter;
use crate::cluster::{Cluster, Job, Partition, Request};
use crate::wording::StateReason;

/// With no `priority` it gets the one that the controller would give it or, if that is unknown, ranks last.
pub(super) fn submitted(
    cluster: &Cluster,
    partition: &Partition,
    shape: &Shape,
    at: Timestamp,
    priority: Option<i64>,
) -> Result<Job, Error> {
    // Accounts and QOS match in any case.
    let lower = |name: &Option<String>| name.as_deref().map(str::to_lowercase);
    let mut shape = Shape { account: lower(&shape.account), qos: lower(&shape.qos), ..shape.clone() };
    // With no GPUs asked for, `--ntasks-per-gpu` gives them from the tasks.
    if let Some((tasks, each)) =
        shape.tasks.zip(shape.tasks_per_gpu).filter(|_| !shape.devices.iter().any(Device::is_gpu))
    {
        shape.devices.push(Device {
            name: "gpu".into(),
            model: None,
            count: tasks.div_ceil(each),
            per: Per::Job,
        });
    }
    let Submitter { user, account, qos, .. } = Submitter::new(cluster, partition, &shape);
    let begins = shape.begin.map(|begin| match begin {
        Begin::In(wait) => at.checked_add(wait).unwrap_or(Timestamp::MAX),
        Begin::At(instant) => instant,
    });
    let begins = begins.filter(|begins| *begins > at);
    let job = Job {
        user: user.map(Into::into),
        account: account.map(Into::into),
        qos: qos.map(Into::into),
        state_reason: Some(StateReason::of(if begins.is_some() { "BeginTime" } else { "None" })),
        submitted: Some(at),
        eligible: begins.or(Some(at)),
        is_new: true,
        ..Job::default()
    };
    let job = reshaped(cluster, partition, job, shape)?;
    Ok(Job {
        priority: priority.or(fresh_priority(cluster, partition, &job)).or(Some(priority::LOWEST)),
        ..job
    })
}

/// What it would have if it were submitted now.
pub(super) fn fresh_priority(cluster: &Cluster, partition: &Partition, job: &Job) -> Option<i64> {
    priority::at_submission(&Candidate::new(cluster, job, partition).ok()?).ok()?
}

/// The job with another request, sized as in this partition. With no partition yet, it gets this one.
pub(super) fn reshaped(
    cluster: &Cluster,
    partition: &Partition,
    mut job: Job,
    shape: Shape,
) -> Result<Job, Error> {
    job.partitions.extend(job.partitions.is_empty().then(|| partition.name.clone()));
    job.request = Arc::new(Request { shape, ..Request::clone(&job.request) });
    let candidate = Candidate::new(cluster, &job, partition)?;
    let (size, time_limit) = (candidate.size_when_empty(), candidate.time_limit);
    Arc::make_mut(&mut job.request).tres = size.unwrap_or_default();
    job.time_limit = Some(time_limit).filter(|limit| *limit != SignedDuration::MAX);
    Ok(job)
}
