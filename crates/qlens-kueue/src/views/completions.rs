//! Jobs with many completions, as work of many tasks.

use qlens_model::{Completions, JobGroup, WorkKind};

use crate::cluster::{Cluster, WorkloadInfo};

pub(super) fn groups(cluster: &Cluster) -> Vec<JobGroup> {
    let group = |(index, info): (usize, &WorkloadInfo)| {
        let metadata = &info.workload.metadata;
        let job = metadata
            .owner_references
            .iter()
            .find(|owner| owner.kind == "Job" && info.replaced_by.is_none())?;
        let counts = cluster.inventory.completions.get(&format!("{}/{}", metadata.namespace(), job.name))?;
        // Kubernetes sets the start anew when a Job resumes, but keeps its counts.
        let began = counts.began.filter(|_| info.workload.condition("Evicted").is_none());
        Some(JobGroup {
            kind: WorkKind::Array,
            id: metadata.id(),
            name: job.name.clone(),
            jobs: vec![index],
            completions: Some(Completions { began, ..counts.clone() }),
            ..JobGroup::default()
        })
    };
    let workloads =
        cluster.workloads.iter().enumerate().filter(|_| !cluster.inventory.completions.is_empty());
    workloads.filter_map(group).collect()
}
