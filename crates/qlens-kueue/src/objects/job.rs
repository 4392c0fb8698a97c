//! Batch Jobs, which matter while Kueue has made no Workload for them, and where they have many completions.

use jiff::Timestamp;
use qlens_model::Completions;

use super::{Metadata, Owner, PRIORITY_LABEL, PodSet, PodTemplate, QUEUE_LABEL, Workload, wire};

wire! {
    struct BatchJob {
        metadata: Metadata,
        spec: JobSpec,
        status: JobStatus,
    }

    struct JobSpec {
        suspend: bool,
        parallelism: Option<u32>,
        completions: Option<u32>,
        template: PodTemplate,
    }

    struct JobStatus {
        start_time: Option<Timestamp>,
        active: u32,
        succeeded: u32,
        /// Pods, of which most are tried again.
        failed: u32,
        /// As in `1,3-5`.
        failed_indexes: String,
    }
}

/// Kubernetes' own ceiling on `maxFailedIndexes`.
const MOST_FAILED_INDEXES: usize = 100_000;

impl BatchJob {
    /// `None` if all its pods run at once, as those of one training do.
    pub(crate) fn completions(&self) -> Option<Completions> {
        let (at_once, status) = (self.spec.parallelism.unwrap_or(1), &self.status);
        let indexes = |range: &str| {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            Some(first.parse::<u32>().ok()?..=last.parse().ok()?)
        };
        let failed = status.failed_indexes.split(',').filter_map(indexes).flatten().take(MOST_FAILED_INDEXES);
        let failed = Vec::from_iter(failed);
        Some(Completions {
            total: self.spec.completions.filter(|total| *total > at_once)?.into(),
            succeeded: status.succeeded.into(),
            retries: u64::from(status.failed).saturating_sub(failed.len() as u64),
            failed,
            running: status.active.into(),
            at_once: at_once.into(),
            began: status.start_time,
        })
    }

    /// The Workload of a JobSet's Job, or of any other kind's but a CronJob's, is its owner's.
    pub(crate) fn needs_own_workload(&self) -> bool {
        self.metadata.owner_references.iter().all(|owner| owner.kind == "CronJob")
    }
}

impl From<BatchJob> for Workload {
    /// What stands for the Job in the queue.
    fn from(BatchJob { mut metadata, spec, .. }: BatchJob) -> Self {
        let mut workload = Self { is_only_job: true, ..Self::default() };
        workload.spec.queue_name = metadata.labels.remove(QUEUE_LABEL).unwrap_or_default();
        workload.spec.priority_class_name = metadata.labels.remove(PRIORITY_LABEL);
        let count = Some(spec.parallelism.unwrap_or(1).min(spec.completions.unwrap_or(u32::MAX)));
        workload.spec.pod_sets = vec![PodSet { count, template: spec.template, ..PodSet::default() }];
        metadata.owner_references =
            vec![Owner { api_version: "batch/v1".into(), kind: "Job".into(), name: metadata.name.clone() }];
        Self { metadata, ..workload }
    }
}
