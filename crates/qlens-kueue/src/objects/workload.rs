//! Workloads, and their entries in the visibility API.

use jiff::{SignedDuration, Timestamp};

use super::{
    Labels, Metadata, PodTemplate, Quantities, StatusCondition, TopologyAssignment, TopologyRequest, wire,
};

/// How MultiKueue's admission check tells that a worker has taken the workload.
const ON_WORKER: &str = "The workload got reservation on";

wire! {
    struct Workload {
        metadata: Metadata,
        spec: WorkloadSpec,
        status: WorkloadStatus,
        /// It stands for a suspended Job that has no Workload.
        #[serde(skip)]
        is_only_job: bool,
    }

    struct WorkloadSpec {
        queue_name: String,
        priority: i64,
        priority_class_ref: Option<Named>,
        priority_class_name: Option<String>,
        active: Option<bool>,
        maximum_execution_time_seconds: Option<u32>,
        pod_sets: Vec<PodSet>,
    }

    struct Named {
        name: String,
    }

    struct PodSet {
        name: Option<String>,
        count: Option<u32>,
        min_count: Option<u32>,
        template: PodTemplate,
        topology_request: TopologyRequest,
    }

    struct WorkloadStatus {
        conditions: Vec<StatusCondition>,
        admission: Option<Admission>,
        admission_checks: Vec<CheckState>,
        /// The worker that MultiKueue has sent it to.
        cluster_name: Option<String>,
        requeue_state: RequeueState,
        reclaimable_pods: Vec<Reclaimable>,
        resource_requests: Vec<Requests>,
        // v1beta1 really spells it so.
        #[serde(alias = "accumulatedPastExexcutionTimeSeconds")]
        accumulated_past_execution_time_seconds: Option<u32>,
    }

    struct Admission {
        cluster_queue: String,
        pod_set_assignments: Vec<Assignment>,
    }

    struct Assignment {
        name: String,
        count: Option<u32>,
        flavors: Labels,
        resource_usage: Quantities,
        topology_assignment: Option<Box<TopologyAssignment>>,
    }

    struct CheckState {
        name: String,
        state: String,
        message: String,
    }

    struct RequeueState {
        requeue_at: Option<Timestamp>,
    }

    struct Reclaimable {
        name: String,
        count: u32,
    }

    struct Requests {
        name: String,
        resources: Quantities,
    }

    struct Pending {
        metadata: Metadata,
        priority: i64,
        local_queue_name: String,
        /// From 0.
        position_in_cluster_queue: u32,
        position_in_local_queue: u32,
    }
}

impl PodSet {
    pub(crate) fn name(&self) -> &str {
        self.name.as_deref().unwrap_or("main")
    }

    /// As Kueue has recorded it, or else as the template's annotations ask.
    pub(crate) fn topology(&self) -> TopologyRequest {
        match self.topology_request == TopologyRequest::default() {
            true => (&self.template.metadata.annotations).into(),
            false => self.topology_request.clone(),
        }
    }
}

impl CheckState {
    /// The part of its message that says that a worker has the workload.
    pub(crate) fn dispatch(&self) -> Option<&'static str> {
        Some(ON_WORKER).filter(|phrase| self.message.starts_with(phrase))
    }
}

impl Workload {
    pub(crate) fn condition(&self, name: &str) -> Option<&StatusCondition> {
        self.status.conditions.iter().find(|condition| condition.r#type == name)
    }

    /// The condition, if it is true.
    pub(crate) fn that_is(&self, name: &str) -> Option<&StatusCondition> {
        self.condition(name).filter(|condition| condition.holds())
    }

    pub(crate) fn since(&self, name: &str) -> Option<Timestamp> {
        self.that_is(name)?.last_transition_time
    }

    /// The condition from which it runs or ran. A MultiKueue manager can leave a workload that runs
    /// on a worker without `Admitted`, and keeps no later time than that of its quota.
    pub(crate) fn admitted(&self) -> Option<&StatusCondition> {
        let ran_elsewhere = |_: &&StatusCondition| {
            let checks = &self.status.admission_checks;
            let is_sent =
                self.status.cluster_name.is_some() || checks.iter().any(|check| check.dispatch().is_some());
            (is_sent && checks.iter().all(|check| ["Pending", "Ready"].contains(&check.state.as_str())))
                || self.that_is("Finished").is_some_and(|end| end.reason == "Succeeded")
        };
        self.that_is("Admitted").or_else(|| self.that_is("QuotaReserved").filter(ran_elsewhere))
    }

    /// Why Kueue gave it no quota when it last tried, which may be long ago.
    pub(crate) fn refusal(&self) -> Option<&StatusCondition> {
        self.condition("QuotaReserved").filter(|condition| !condition.holds())
    }

    pub(crate) fn is_preempting(&self) -> bool {
        self.refusal().is_some_and(|refusal| refusal.message.contains("Pending the preemption of"))
    }

    /// The uid of the workload that it was preempted for.
    pub(crate) fn preemptor(&self) -> Option<&str> {
        self.that_is("Preempted")?.message.split_once("(UID: ")?.1.split([',', ')']).next()
    }

    pub(crate) fn is_on_hold(&self) -> bool {
        self.refusal().is_some_and(|refusal| refusal.reason == "OnHold")
    }

    /// kubectl's name for the kind that a user edits: its owner's, or its own. `None` with several owners.
    pub(crate) fn edited_kind(&self) -> Option<String> {
        match self.metadata.owner_references.as_slice() {
            [] => Some("workload".into()),
            [owner] => Some(match owner.api_version.split_once('/') {
                Some(("batch", _)) | None => owner.kind.to_lowercase(),
                Some((group, _)) => format!("{}.{group}", owner.kind.to_lowercase()),
            }),
            _ => None,
        }
    }

    pub(crate) fn local_queue_id(&self) -> String {
        format!("{}/{}", self.metadata.namespace(), self.spec.queue_name)
    }

    /// The name of the Job or other owner, which is the one that people know.
    pub(crate) fn known_name(&self) -> &str {
        match self.metadata.owner_references.as_slice() {
            [owner] => &owner.name,
            _ => &self.metadata.name,
        }
    }

    pub(crate) fn priority_class(&self) -> Option<&str> {
        let reference = self.spec.priority_class_ref.as_ref().map(|class| &class.name);
        reference.or(self.spec.priority_class_name.as_ref()).map(String::as_str)
    }

    /// What earlier runs have left of its limit.
    pub(crate) fn time_limit(&self) -> Option<SignedDuration> {
        let spent = self.status.accumulated_past_execution_time_seconds.unwrap_or(0);
        Some(SignedDuration::from_secs(
            self.spec.maximum_execution_time_seconds?.saturating_sub(spent).into(),
        ))
    }

    /// The pods of a set that have not finished.
    pub(crate) fn pods_left(&self, set: &PodSet) -> u32 {
        let done = self.status.reclaimable_pods.iter().find(|done| done.name == set.name());
        set.count.unwrap_or(1).saturating_sub(done.map_or(0, |done| done.count))
    }
}

impl From<&Pending> for Workload {
    /// All that the visibility API tells of a workload whose object was not read.
    fn from(pending: &Pending) -> Self {
        let spec = WorkloadSpec {
            queue_name: pending.local_queue_name.clone(),
            priority: pending.priority,
            ..WorkloadSpec::default()
        };
        Self { metadata: pending.metadata.clone(), spec, ..Self::default() }
    }
}
