//! Queues, cohorts and flavors.

use serde::{Deserialize, Deserializer};

use super::pod::Toleration;
use super::{Labels, Metadata, PodSpec, Quantities, Selector, StatusCondition, Taint, wire};
use crate::quantity::Quantity;

wire! {
    struct ClusterQueue {
        metadata: Metadata,
        spec: ClusterQueueSpec,
        status: QueueStatus,
    }

    struct ClusterQueueSpec {
        #[serde(alias = "cohort")]
        cohort_name: Option<String>,
        resource_groups: Vec<ResourceGroup>,
        queueing_strategy: Option<String>,
        /// Absent, it selects no namespace; empty, all of them.
        namespace_selector: Option<Selector>,
        flavor_fungibility: Fungibility,
        preemption: Preemption,
        stop_policy: Option<String>,
        fair_sharing: FairSharing,
        admission_scope: AdmissionScope,
        admission_checks: Vec<String>,
        admission_checks_strategy: CheckStrategy,
    }

    struct ResourceGroup {
        covered_resources: Vec<String>,
        flavors: Vec<FlavorQuotas>,
    }

    struct FlavorQuotas {
        name: String,
        resources: Vec<ResourceQuota>,
    }

    struct ResourceQuota {
        name: String,
        nominal_quota: Quantity,
        borrowing_limit: Option<Quantity>,
        lending_limit: Option<Quantity>,
    }

    struct Fungibility {
        when_can_borrow: Option<String>,
        when_can_preempt: Option<String>,
        preference: Option<String>,
    }

    struct Preemption {
        reclaim_within_cohort: Option<String>,
        within_cluster_queue: Option<String>,
        borrow_within_cohort: BorrowPolicy,
    }

    struct BorrowPolicy {
        policy: Option<String>,
        max_priority_threshold: Option<i64>,
    }

    struct FairSharing {
        weight: Option<Quantity>,
    }

    struct AdmissionScope {
        admission_mode: Option<String>,
    }

    struct CheckStrategy {
        admission_checks: Vec<CheckRule>,
    }

    struct CheckRule {
        name: String,
        on_flavors: Vec<String>,
    }

    struct QueueStatus {
        conditions: Vec<StatusCondition>,
        pending_workloads: Option<u64>,
        flavors_reservation: Vec<FlavorUsage>,
        fair_sharing: Option<FairSharingStatus>,
    }

    struct FlavorUsage {
        name: String,
        resources: Vec<ResourceUsage>,
    }

    struct ResourceUsage {
        name: String,
        total: Quantity,
    }

    struct FairSharingStatus {
        #[serde(deserialize_with = "saturating")]
        weighted_share: i64,
        admission_fair_sharing_status: Option<Consumption>,
    }

    struct Consumption {
        consumed_resources: Quantities,
    }

    struct LocalQueue {
        metadata: Metadata,
        spec: LocalQueueSpec,
        status: QueueStatus,
    }

    struct LocalQueueSpec {
        cluster_queue: String,
        stop_policy: Option<String>,
        fair_sharing: FairSharing,
    }

    struct Cohort {
        metadata: Metadata,
        spec: CohortSpec,
        status: QueueStatus,
    }

    struct CohortSpec {
        #[serde(alias = "parent")]
        parent_name: Option<String>,
        resource_groups: Vec<ResourceGroup>,
        fair_sharing: FairSharing,
    }

    struct Flavor {
        metadata: Metadata,
        spec: FlavorSpec,
    }

    struct FlavorSpec {
        node_labels: Labels,
        node_taints: Vec<Taint>,
        tolerations: Vec<Toleration>,
        topology_name: Option<String>,
    }

    struct PriorityClass {
        metadata: Metadata,
        value: i64,
    }
}

/// Tools that hold numbers as floats, such as jq 1.6, round the largest integer up and out of range.
fn saturating<'de, D: Deserializer<'de>>(deserializer: D) -> Result<i64, D::Error> {
    f64::deserialize(deserializer).map(|number| number as i64)
}

fn is_set(policy: Option<&String>) -> bool {
    policy.is_some_and(|policy| !["", "None", "Never"].contains(&policy.as_str()))
}

/// Whom a queue may preempt, among its own workloads or among its cohort's.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum PreemptionPolicy {
    Never,
    LowerPriority,
    LowerOrNewerEqualPriority,
    Any,
}

impl PreemptionPolicy {
    fn named(name: Option<&str>) -> Self {
        match name {
            Some("LowerPriority") => Self::LowerPriority,
            Some("LowerOrNewerEqualPriority") => Self::LowerOrNewerEqualPriority,
            Some("Any") => Self::Any,
            _ => Self::Never,
        }
    }
}

impl ClusterQueue {
    pub(crate) fn is_strict(&self) -> bool {
        self.spec.queueing_strategy.as_deref() == Some("StrictFIFO")
    }

    pub(crate) fn is_stopped(&self) -> bool {
        is_set(self.spec.stop_policy.as_ref())
    }

    pub(crate) fn orders_by_usage(&self) -> bool {
        self.spec.admission_scope.admission_mode.as_deref() == Some("UsageBasedAdmissionFairSharing")
    }

    pub(crate) fn avoids_borrowing(&self) -> bool {
        self.spec.flavor_fungibility.when_can_borrow.as_deref() == Some("TryNextFlavor")
    }

    /// v1beta1 calls it `Preempt`.
    pub(crate) fn stops_at_preemption(&self) -> bool {
        matches!(self.spec.flavor_fungibility.when_can_preempt.as_deref(), Some("MayStopSearch" | "Preempt"))
    }

    pub(crate) fn prefers_preemption(&self) -> bool {
        self.spec.flavor_fungibility.preference.as_deref() == Some("PreemptionOverBorrowing")
    }

    pub(crate) fn within_queue(&self) -> PreemptionPolicy {
        PreemptionPolicy::named(self.spec.preemption.within_cluster_queue.as_deref())
    }

    pub(crate) fn within_cohort(&self) -> PreemptionPolicy {
        PreemptionPolicy::named(self.spec.preemption.reclaim_within_cohort.as_deref())
    }

    pub(crate) fn preempts(&self) -> bool {
        self.within_queue() != PreemptionPolicy::Never || self.within_cohort() != PreemptionPolicy::Never
    }

    /// The highest priority that it may preempt in order to borrow, under `borrowWithinCohort`.
    pub(crate) fn borrowing_threshold(&self) -> Option<i64> {
        let BorrowPolicy { policy, max_priority_threshold } = &self.spec.preemption.borrow_within_cohort;
        is_set(policy.as_ref()).then(|| max_priority_threshold.unwrap_or(i64::MAX))
    }

    pub(crate) fn preempts_while_borrowing(&self) -> bool {
        let Preemption { reclaim_within_cohort, borrow_within_cohort, .. } = &self.spec.preemption;
        is_set(borrow_within_cohort.policy.as_ref())
            || (self.status.fair_sharing.is_some() && is_set(reclaim_within_cohort.as_ref()))
    }

    /// The admission checks of a workload that gets these flavors.
    pub(crate) fn checks(&self, flavors: &[&str]) -> Vec<String> {
        let applies = |rule: &&CheckRule| {
            rule.on_flavors.is_empty() || rule.on_flavors.iter().any(|name| flavors.contains(&name.as_str()))
        };
        let rules = self.spec.admission_checks_strategy.admission_checks.iter().filter(applies);
        self.spec.admission_checks.iter().chain(rules.map(|rule| &rule.name)).cloned().collect()
    }

    pub(crate) fn covered(&self) -> impl Iterator<Item = &str> {
        self.spec.resource_groups.iter().flat_map(|group| &group.covered_resources).map(String::as_str)
    }

    pub(crate) fn flavors(&self) -> impl Iterator<Item = &FlavorQuotas> {
        self.spec.resource_groups.iter().flat_map(|group| &group.flavors)
    }
}

impl LocalQueue {
    pub(crate) fn is_stopped(&self) -> bool {
        is_set(self.spec.stop_policy.as_ref())
    }
}

impl FairSharing {
    pub(crate) fn weight(&self) -> f64 {
        self.weight.map_or(1.0, Quantity::to_f64)
    }
}

/// Why a pod may not run on a flavor's nodes.
#[derive(Debug, Clone, PartialEq, Hash)]
pub(crate) enum Mismatch {
    /// The key of a taint that it does not tolerate.
    Taint(String),
    Labels,
    /// The pod set asks for a topology, and the flavor has none.
    NoTopology,
    /// The flavor has a topology, which a pod set must ask for where the queue has other flavors.
    OnlyTopology,
    /// A level that the flavor's topology lacks.
    NoLevel(String),
    /// The level of its slices is above that of the whole pod set.
    SlicesAbove,
    /// An elastic job grows only on the flavor that it runs on.
    RunsElsewhere,
}

impl Flavor {
    /// Kueue judges the keys that the flavor sets, and those of `others`. It leaves the rest to the node scheduler.
    pub(crate) fn mismatch(&self, pod: &PodSpec, others: &[&Self]) -> Option<Mismatch> {
        let is_judged =
            |key: &str| others.iter().chain([&self]).any(|one| one.spec.node_labels.contains_key(key));
        if !pod.accepts(&self.spec.node_labels, is_judged) {
            return Some(Mismatch::Labels);
        }
        self.taint_against(pod).map(|taint| Mismatch::Taint(taint.key.clone()))
    }

    /// The first taint that neither the pod nor the flavor itself tolerates.
    pub(crate) fn taint_against(&self, pod: &PodSpec) -> Option<&Taint> {
        let repels = |taint: &&Taint| taint.repels(&pod.tolerations) && taint.repels(&self.spec.tolerations);
        self.spec.node_taints.iter().find(repels)
    }
}
