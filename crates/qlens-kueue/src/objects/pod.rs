//! What decides a pod's size and the flavors that it may use.

use super::{Labels, Metadata, Quantities, wire};
use crate::quantity::Quantity;

wire! {
    struct PodTemplate {
        metadata: TemplateMetadata,
        spec: PodSpec,
    }

    struct TemplateMetadata {
        labels: Labels,
        annotations: TopologyAnnotations,
    }

    struct TopologyAnnotations {
        #[serde(rename = "kueue.x-k8s.io/podset-required-topology")]
        required: Option<String>,
        #[serde(rename = "kueue.x-k8s.io/podset-preferred-topology")]
        preferred: Option<String>,
        #[serde(rename = "kueue.x-k8s.io/podset-unconstrained-topology")]
        unconstrained: Option<String>,
        #[serde(rename = "kueue.x-k8s.io/podset-slice-required-topology")]
        slice_level: Option<String>,
        #[serde(rename = "kueue.x-k8s.io/podset-slice-size")]
        slice_size: Option<String>,
    }

    /// What Kueue makes of those annotations.
    struct TopologyRequest {
        required: Option<String>,
        preferred: Option<String>,
        unconstrained: Option<bool>,
        pod_set_slice_required_topology: Option<String>,
        pod_set_slice_size: Option<u32>,
    }

    struct PodSpec {
        containers: Vec<Container>,
        init_containers: Vec<Container>,
        resources: Resources,
        overhead: Quantities,
        runtime_class_name: Option<String>,
        node_selector: Labels,
        affinity: Affinity,
        tolerations: Vec<Toleration>,
        resource_claims: Vec<ResourceClaim>,
    }

    /// A claim of DRA. What it asks for is in other objects, which are not read.
    struct ResourceClaim {}

    struct Container {
        resources: Resources,
        restart_policy: Option<String>,
    }

    struct Resources {
        requests: Quantities,
        limits: Quantities,
    }

    struct Affinity {
        node_affinity: NodeAffinity,
    }

    struct NodeAffinity {
        #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
        required: NodeSelector,
    }

    struct NodeSelector {
        node_selector_terms: Vec<Selector>,
    }

    struct Selector {
        match_labels: Labels,
        match_expressions: Vec<Requirement>,
    }

    struct Requirement {
        key: String,
        operator: String,
        values: Vec<String>,
    }

    struct Taint {
        key: String,
        value: String,
        effect: String,
    }

    struct Toleration {
        key: String,
        operator: String,
        value: String,
        effect: String,
    }

    struct LimitRange {
        metadata: Metadata,
        spec: LimitRangeSpec,
    }

    struct LimitRangeSpec {
        limits: Vec<Limit>,
    }

    struct Limit {
        r#type: String,
        default: Quantities,
        default_request: Quantities,
    }

    struct RuntimeClass {
        metadata: Metadata,
        overhead: Overhead,
    }

    struct Overhead {
        pod_fixed: Quantities,
    }
}

impl Selector {
    pub(crate) fn is_empty(&self) -> bool {
        self.match_labels.is_empty() && self.match_expressions.is_empty()
    }

    pub(crate) fn matches(&self, labels: &Labels) -> bool {
        self.match_labels.iter().all(|(key, value)| labels.get(key) == Some(value))
            && self.match_expressions.iter().all(|requirement| requirement.matches(labels))
    }
}

impl Requirement {
    fn matches(&self, labels: &Labels) -> bool {
        let value = labels.get(&self.key);
        let listed = value.is_some_and(|value| self.values.contains(value));
        let number = |text: Option<&String>| text?.parse::<i64>().ok();
        let numbers = number(value).zip(number(self.values.first()));
        match self.operator.as_str() {
            "In" => listed,
            "NotIn" => !listed,
            "Exists" => value.is_some(),
            "DoesNotExist" => value.is_none(),
            "Gt" => numbers.is_some_and(|(value, bound)| value > bound),
            "Lt" => numbers.is_some_and(|(value, bound)| value < bound),
            // An operator from the future must not make a workload look hopeless.
            _ => true,
        }
    }
}

impl Taint {
    pub(crate) fn repels(&self, tolerations: &[Toleration]) -> bool {
        let tolerated = tolerations.iter().any(|toleration| {
            (toleration.effect.is_empty() || toleration.effect == self.effect)
                && (toleration.key.is_empty() || toleration.key == self.key)
                && (toleration.operator == "Exists" || toleration.value == self.value)
        });
        self.effect != "PreferNoSchedule" && !tolerated
    }
}

impl From<&TopologyAnnotations> for TopologyRequest {
    fn from(written: &TopologyAnnotations) -> Self {
        Self {
            required: written.required.clone(),
            preferred: written.preferred.clone(),
            unconstrained: written.unconstrained.as_ref().map(|text| text == "true"),
            pod_set_slice_required_topology: written.slice_level.clone(),
            pod_set_slice_size: written.slice_size.as_ref().and_then(|size| size.parse().ok()),
        }
    }
}

pub(crate) fn merge(into: &mut Quantities, other: &Quantities, combine: fn(Quantity, Quantity) -> Quantity) {
    for (name, quantity) in other {
        into.entry(name.clone()).and_modify(|old| *old = combine(*old, *quantity)).or_insert(*quantity);
    }
}

impl PodSpec {
    /// The node labels that its selector and its required affinity look at.
    pub(crate) fn selected_keys(&self) -> impl Iterator<Item = &String> {
        let terms = self.affinity.node_affinity.required.node_selector_terms.iter();
        self.node_selector.keys().chain(terms.flat_map(|term| &term.match_expressions).map(|rule| &rule.key))
    }

    pub(crate) fn has_claims(&self) -> bool {
        !self.resource_claims.is_empty()
    }

    /// Whether the pod may run on nodes with these labels, as far as the keys that are judged can tell.
    pub(crate) fn accepts(&self, labels: &Labels, is_judged: impl Fn(&str) -> bool) -> bool {
        let terms = &self.affinity.node_affinity.required.node_selector_terms;
        let suits = |term: &Selector| {
            term.match_expressions.iter().all(|rule| !is_judged(&rule.key) || rule.matches(labels))
        };
        self.node_selector.iter().all(|(key, value)| !is_judged(key) || labels.get(key) == Some(value))
            && (terms.is_empty() || terms.iter().any(suits))
    }

    /// What Kubernetes sets aside for the pod, in a namespace with these LimitRanges.
    pub(crate) fn requests(&self, ranges: &[LimitRange]) -> Quantities {
        let keep = |old, _| old;
        let limits = ranges.iter().flat_map(|range| &range.spec.limits);
        let defaults = Vec::from_iter(limits.filter(|limit| limit.r#type == "Container"));
        let requests_of = |container: &Container| {
            let mut requests = container.resources.requests.clone();
            defaults.iter().for_each(|limit| merge(&mut requests, &limit.default_request, keep));
            merge(&mut requests, &container.resources.limits, keep);
            defaults.iter().for_each(|limit| merge(&mut requests, &limit.default, keep));
            requests
        };
        let (mut running, mut starting) = (Quantities::new(), Quantities::new());
        for container in &self.init_containers {
            let mut with_sidecars = requests_of(container);
            merge(&mut with_sidecars, &running, Quantity::plus);
            merge(&mut starting, &with_sidecars, Quantity::max);
            if container.restart_policy.as_deref() == Some("Always") {
                running = with_sidecars;
            }
        }
        self.containers
            .iter()
            .for_each(|container| merge(&mut running, &requests_of(container), Quantity::plus));
        merge(&mut running, &starting, Quantity::max);
        running.extend(self.resources.requests.clone());
        merge(&mut running, &self.overhead, Quantity::plus);
        running
    }
}
