//! A shape as the job that the controller would make of it.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use qlens_model::{Error, Shape};

use super::candidate::Candidate;
use super::submitter::Submitter;
use crate::cluster::{Cluster, Job, Partition, Request};
use crate::wording::StateReason;

/// No job that may start has less.
pub(super) const LOWEST_PRIORITY: i64 = 1;

/// With no `priority` it ranks last in its partition's tier.
pub(super) fn submitted(
    cluster: &Cluster,
    partition: &Partition,
    shape: &Shape,
    at: Timestamp,
    priority: Option<i64>,
) -> Result<Job, Error> {
    let Submitter { user, account, qos } = Submitter::new(cluster, partition, shape);
    let job = Job {
        user: user.map(Into::into),
        account: account.map(Into::into),
        qos: qos.map(Into::into),
        state_reason: Some(StateReason::of("None")),
        priority: priority.or(Some(LOWEST_PRIORITY)),
        submitted: Some(at),
        is_new: true,
        ..Job::default()
    };
    reshaped(cluster, partition, job, shape.clone())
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
