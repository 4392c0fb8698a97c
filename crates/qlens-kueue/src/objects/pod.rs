//! What decides a pod's size and the flavors that it may use.

use super::{Labels, Metadata, Quantities, wire};

wire! {
    struct PodTemplate {
        metadata: TemplateMetadata,
        spec: PodSpec,
    }

    struct TemplateMetadata {
        labels: Labels,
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

impl PodSpec {
    /// The node labels that its selector and its required affinity look at.
    pub(crate) fn selected_keys(&self) -> impl Iterator<Item = &String> {
        let terms = self.affinity.node_affinity.required.node_selector_terms.iter();
        self.node_selector.keys().chain(terms.flat_map(|term| &term.match_expressions).map(|rule| &rule.key))
    }

    pub(crate) fn has_claims(&self) -> bool {
        !self.resource_claims.is_empty()
    }

    /// Whether the pod may run on nodes with these labels. Kueue judges only the keys that a
    /// flavor sets, and leaves the others to the node scheduler.
    pub(crate) fn accepts(&self, labels: &Labels) -> bool {
        let terms = &self.affinity.node_affinity.required.node_selector_terms;
        let suits = |term: &Selector| {
            term.match_expressions.iter().all(|rule| !labels.contains_key(&rule.key) || rule.matches(labels))
        };
        self.node_selector.iter().all(|(key, value)| labels.get(key).is_none_or(|set| set == value))
            && (terms.is_empty() || terms.iter().any(suits))
    }
}
