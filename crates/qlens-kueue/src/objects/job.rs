//! Batch Jobs, which matter only while Kueue has made no Workload for them.

use super::{Metadata, Owner, PRIORITY_LABEL, PodSet, PodTemplate, QUEUE_LABEL, Workload, wire};

wire! {
    struct SuspendedJob {
        metadata: Metadata,
        spec: JobSpec,
    }

    struct JobSpec {
        suspend: bool,
        parallelism: Option<u32>,
        completions: Option<u32>,
        template: PodTemplate,
    }
}

impl SuspendedJob {
    /// The Workload of a JobSet's Job, or of any other kind's but a CronJob's, is its owner's.
    pub(crate) fn needs_own_workload(&self) -> bool {
        self.metadata.owner_references.iter().all(|owner| owner.kind == "CronJob")
    }
}

impl From<SuspendedJob> for Workload {
    /// What stands for the Job in the queue.
    fn from(SuspendedJob { mut metadata, spec }: SuspendedJob) -> Self {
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
