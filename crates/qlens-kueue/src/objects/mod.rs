//! The Kubernetes objects that qlens reads, in v1beta2 and v1beta1.
//!
//! These types are also the list of what may be stored: a fetched object is read into them and
//! written back, so a field that is not named here never reaches a snapshot.

mod configuration;
mod document;
mod job;
mod node;
mod pod;
mod queues;
mod workload;
mod yaml;

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use configuration::PreemptionStrategy;
pub(crate) use configuration::{ConfigMap, Configuration};
pub(crate) use document::{ObjectList, read, recognizes};
pub(crate) use job::BatchJob;
pub(crate) use node::{HOSTNAME_LABEL, NodeObject, PodSummary, Topology, TopologyAssignment};
pub(crate) use pod::{
    LimitRange, PodSpec, PodTemplate, Requirement, RuntimeClass, Selector, Taint, Toleration,
    TopologyRequest, merge,
};
pub(crate) use queues::{
    ClusterQueue, Cohort, Flavor, LocalQueue, Mismatch, PreemptionPolicy, PriorityClass, ResourceGroup,
};
pub(crate) use workload::{CheckState, Pending, PodSet, Workload};
pub(crate) use yaml::values_in;

use crate::quantity::Quantity;

/// Kubernetes gives each namespace this label, with its name.
pub(crate) const NAME_LABEL: &str = "kubernetes.io/metadata.name";
pub(crate) const GROUP: &str = "kueue.x-k8s.io";
pub(crate) const VISIBILITY_GROUP: &str = "visibility.kueue.x-k8s.io";
pub(crate) const QUEUE_LABEL: &str = "kueue.x-k8s.io/queue-name";
pub(crate) const PRIORITY_LABEL: &str = "kueue.x-k8s.io/priority-class";

pub(crate) type Labels = BTreeMap<String, String>;
pub(crate) type Quantities = BTreeMap<String, Quantity>;

/// Declares objects whose fields are all optional, and whose unknown fields are dropped.
macro_rules! wire {
    ($($(#[$attribute:meta])* struct $name:ident { $($(#[$note:meta])* $field:ident: $type:ty,)* })*) => {$(
        #[derive(Debug, Clone, Default, PartialEq, Eq, Hash, serde::Deserialize, serde::Serialize)]
        #[serde(default, rename_all = "camelCase")]
        $(#[$attribute])*
        pub(crate) struct $name { $($(#[$note])* pub(crate) $field: $type,)* }
    )*};
}
use wire;

wire! {
    struct Metadata {
        name: String,
        namespace: Option<String>,
        uid: Option<String>,
        creation_timestamp: Option<Timestamp>,
        labels: Labels,
        annotations: Annotations,
        owner_references: Vec<Owner>,
        /// qlens's own: why the object's quantities could not be read, and were dropped.
        unreadable: Option<String>,
    }

    struct Annotations {
        #[serde(rename = "kueue.x-k8s.io/admission-gated-by")]
        gated_by: Option<String>,
        #[serde(rename = "kueue.x-k8s.io/priority-boost")]
        priority_boost: Option<String>,
        /// The `namespace/name` of the slice that an elastic job runs in until this one is admitted.
        #[serde(rename = "kueue.x-k8s.io/workload-slice-replacement-for")]
        replaces: Option<String>,
    }

    struct Owner {
        api_version: String,
        kind: String,
        name: String,
    }

    struct StatusCondition {
        r#type: String,
        status: String,
        reason: String,
        message: String,
        last_transition_time: Option<Timestamp>,
    }

    struct Namespace {
        metadata: Metadata,
    }
}

impl Metadata {
    pub(crate) fn namespace(&self) -> &str {
        self.namespace.as_deref().unwrap_or("default")
    }

    pub(crate) fn id(&self) -> String {
        format!("{}/{}", self.namespace(), self.name)
    }
}

impl StatusCondition {
    pub(crate) fn holds(&self) -> bool {
        self.status == "True"
    }

    pub(crate) fn explanation(&self) -> &str {
        if self.message.is_empty() { &self.reason } else { &self.message }
    }
}

#[derive(Debug, Clone, Deserialize, Serialize)]
#[serde(tag = "kind")]
pub(crate) enum Object {
    Workload(Box<Workload>),
    Job(Box<BatchJob>),
    ClusterQueue(Box<ClusterQueue>),
    LocalQueue(Box<LocalQueue>),
    Cohort(Box<Cohort>),
    ResourceFlavor(Box<Flavor>),
    WorkloadPriorityClass(Box<PriorityClass>),
    Namespace(Box<Namespace>),
    LimitRange(Box<LimitRange>),
    RuntimeClass(Box<RuntimeClass>),
    PendingWorkload(Box<Pending>),
    Node(Box<NodeObject>),
    Pod(Box<PodSummary>),
    Topology(Box<Topology>),
    ConfigMap(Box<ConfigMap>),
    PriorityClass(Box<PriorityClass>),
}

impl Object {
    pub(crate) fn metadata_mut(&mut self) -> &mut Metadata {
        match self {
            Self::Workload(object) => &mut object.metadata,
            Self::Job(object) => &mut object.metadata,
            Self::ClusterQueue(object) => &mut object.metadata,
            Self::LocalQueue(object) => &mut object.metadata,
            Self::Cohort(object) => &mut object.metadata,
            Self::ResourceFlavor(object) => &mut object.metadata,
            Self::WorkloadPriorityClass(object) => &mut object.metadata,
            Self::Namespace(object) => &mut object.metadata,
            Self::LimitRange(object) => &mut object.metadata,
            Self::RuntimeClass(object) => &mut object.metadata,
            Self::PendingWorkload(object) => &mut object.metadata,
            Self::Node(object) => &mut object.metadata,
            Self::Pod(object) => &mut object.metadata,
            Self::Topology(object) => &mut object.metadata,
            Self::ConfigMap(object) => &mut object.metadata,
            Self::PriorityClass(object) => &mut object.metadata,
        }
    }

    /// Keeps only the owner's label, Kueue's on a Job, and those by which namespaces and nodes are selected.
    fn drop_foreign_labels(&mut self, owner_label: Option<&str>) {
        let of_job: &[&str] = if let Self::Job(_) = self { &[QUEUE_LABEL, PRIORITY_LABEL] } else { &[] };
        let prune = |labels: &mut Labels| {
            labels.retain(|key, _| Some(key.as_str()) == owner_label || of_job.contains(&key.as_str()))
        };
        if let Self::Job(job) = self {
            prune(&mut job.spec.template.metadata.labels);
        }
        if !matches!(self, Self::Namespace(_) | Self::Node(_)) {
            prune(&mut self.metadata_mut().labels);
        }
        if let Self::Workload(workload) = self {
            workload.spec.pod_sets.iter_mut().for_each(|set| prune(&mut set.template.metadata.labels));
        }
    }
}
