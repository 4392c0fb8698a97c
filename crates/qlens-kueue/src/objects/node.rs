//! Nodes, the pods that hold room on them, and the topologies that group them.

use serde::{Deserialize, Serialize};

use super::pod::{Container, PodSpec, Resources, Taint, TopologyAnnotations};
use super::{Labels, Metadata, Owner, Quantities, StatusCondition, wire};
use crate::quantity::Quantity;

pub(crate) const HOSTNAME_LABEL: &str = "kubernetes.io/hostname";
const JOB_SET_LABEL: &str = "jobset.sigs.k8s.io/jobset-name";

wire! {
    struct NodeObject {
        metadata: Metadata,
        spec: NodeSpec,
        status: NodeStatus,
    }

    struct NodeSpec {
        unschedulable: Option<bool>,
        taints: Vec<Taint>,
    }

    struct NodeStatus {
        allocatable: Quantities,
        conditions: Vec<NodeCondition>,
    }

    struct NodeCondition {
        r#type: String,
        status: String,
    }

    struct Topology {
        metadata: Metadata,
        spec: TopologySpec,
    }

    struct TopologySpec {
        levels: Vec<TopologyLevel>,
    }

    struct TopologyLevel {
        node_label: String,
    }

    /// Where Kueue has put the pods of one pod set.
    struct TopologyAssignment {
        levels: Vec<String>,
        /// v1beta1's form.
        domains: Vec<AssignedDomain>,
        slices: Vec<AssignedSlice>,
    }

    struct AssignedDomain {
        values: Vec<String>,
        count: u32,
    }

    struct AssignedSlice {
        domain_count: u32,
        values_per_level: Vec<LevelValues>,
        pod_counts: PodCounts,
    }

    struct LevelValues {
        universal: Option<String>,
        individual: AffixedValues,
    }

    struct AffixedValues {
        prefix: Option<String>,
        suffix: Option<String>,
        roots: Vec<String>,
    }

    struct PodCounts {
        universal: Option<u32>,
        individual: Vec<u32>,
    }

    struct PodObject {
        metadata: PodMetadata,
        spec: BoundPodSpec,
        status: PodStatus,
    }

    struct PodMetadata {
        name: String,
        namespace: Option<String>,
        labels: Labels,
        annotations: PodAnnotations,
        owner_references: Vec<Owner>,
    }

    struct PodAnnotations {
        #[serde(rename = "kueue.x-k8s.io/workload")]
        workload: Option<String>,
        #[serde(flatten)]
        topology: TopologyAnnotations,
    }

    struct BoundPodSpec {
        node_name: Option<String>,
        containers: Vec<Container>,
        init_containers: Vec<Container>,
        resources: Resources,
        overhead: Quantities,
    }

    struct PodStatus {
        phase: String,
        conditions: Vec<StatusCondition>,
    }
}

impl NodeObject {
    pub(crate) fn is_ready(&self) -> bool {
        self.status.conditions.iter().any(|one| one.r#type == "Ready" && one.status == "True")
    }

    pub(crate) fn is_cordoned(&self) -> bool {
        self.spec.unschedulable == Some(true)
    }

    pub(crate) fn is_in_service(&self) -> bool {
        self.is_ready() && !self.is_cordoned()
    }

    /// Less those that only repeat that it is cordoned or not ready.
    pub(crate) fn taints(&self) -> impl Iterator<Item = &Taint> {
        let repeats = |key: &str| {
            matches!(
                key.strip_prefix("node.kubernetes.io/"),
                Some("unschedulable" | "not-ready" | "unreachable")
            )
        };
        self.spec.taints.iter().filter(move |taint| !repeats(&taint.key))
    }
}

impl TopologyAssignment {
    /// Each domain's value at every level, and its pods (pkg/util/tas/tas_assignment.go, `valueAtIndex`).
    pub(crate) fn unpacked(&self) -> Vec<AssignedDomain> {
        let mut domains = self.domains.clone();
        for slice in &self.slices {
            let listed = slice.values_per_level.iter().map(|level| level.individual.roots.len()).max();
            for index in 0..listed.unwrap_or(0).max(1).min(slice.domain_count as usize) {
                let value = |LevelValues { universal, individual }: &LevelValues| {
                    let parts =
                        [individual.prefix.as_ref(), individual.roots.get(index), individual.suffix.as_ref()];
                    universal
                        .clone()
                        .unwrap_or_else(|| parts.into_iter().flatten().map(String::as_str).collect())
                };
                let count = slice.pod_counts.universal.or(slice.pod_counts.individual.get(index).copied());
                let values = slice.values_per_level.iter().map(value).collect();
                domains.push(AssignedDomain { values, count: count.unwrap_or(0) });
            }
        }
        domains
    }
}

/// The little that is kept of a pod, since a cluster can have 100,000. It is stored as a Pod again.
#[derive(Debug, Clone, Deserialize, Serialize)]
#[serde(from = "PodObject", into = "PodObject")]
pub(crate) struct PodSummary {
    /// Its one owner is the object that would have a Workload.
    pub(crate) metadata: Metadata,
    pub(crate) workload: Option<String>,
    pub(crate) node: Option<String>,
    pub(crate) requests: Vec<(String, Quantity)>,
    /// Kueue counts it through its workload's topology assignment.
    pub(crate) has_topology: bool,
    pub(crate) phase: String,
    /// Why it has no node, in the node scheduler's words.
    pub(crate) unscheduled: Option<String>,
}

impl PodSummary {
    pub(crate) fn is_finished(&self) -> bool {
        matches!(self.phase.as_str(), "Succeeded" | "Failed")
    }
}

impl From<PodObject> for PodSummary {
    fn from(PodObject { mut metadata, spec, status }: PodObject) -> Self {
        let BoundPodSpec { node_name, containers, init_containers, resources, overhead } = spec;
        let sized = PodSpec { containers, init_containers, resources, overhead, ..PodSpec::default() };
        let job_set = metadata.labels.remove(JOB_SET_LABEL);
        let job_set = job_set.map(|name| Owner { kind: "JobSet".into(), name, ..Owner::default() });
        let owner = job_set.or(metadata.owner_references.into_iter().next());
        let refusal = status.conditions.iter().find(|one| one.r#type == "PodScheduled" && !one.holds());
        Self {
            metadata: Metadata {
                name: metadata.name,
                namespace: metadata.namespace,
                owner_references: owner.map_or_else(Vec::new, |owner| vec![owner]),
                ..Metadata::default()
            },
            workload: metadata.annotations.workload,
            node: node_name,
            requests: sized.requests(&[]).into_iter().collect(),
            has_topology: metadata.annotations.topology != TopologyAnnotations::default(),
            unscheduled: refusal.map(|refusal| refusal.explanation().to_owned()),
            phase: status.phase,
        }
    }
}

impl From<PodSummary> for PodObject {
    fn from(pod: PodSummary) -> Self {
        let Metadata { name, namespace, owner_references, .. } = pod.metadata;
        let unconstrained = pod.has_topology.then(|| "true".into());
        let topology = TopologyAnnotations { unconstrained, ..TopologyAnnotations::default() };
        let annotations = PodAnnotations { workload: pod.workload, topology };
        let resources = Resources { requests: pod.requests.into_iter().collect(), ..Resources::default() };
        let refusal = pod.unscheduled.map(|message| StatusCondition {
            r#type: "PodScheduled".into(),
            status: "False".into(),
            message,
            ..StatusCondition::default()
        });
        Self {
            metadata: PodMetadata { name, namespace, labels: Labels::new(), annotations, owner_references },
            spec: BoundPodSpec { node_name: pod.node, resources, ..BoundPodSpec::default() },
            status: PodStatus { phase: pod.phase, conditions: Vec::from_iter(refusal) },
        }
    }
}
