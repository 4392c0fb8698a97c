//! What the user tells qlens about a cluster, including what only Kueue's configuration holds.

use std::collections::BTreeMap;
use std::path::PathBuf;

use qlens_model::Error;
use serde::Deserialize;

use crate::objects::{Configuration, PreemptionStrategy};
use crate::quantity::Quantity;

/// The body of a `[sources.NAME]` table whose `kind` is `kueue`.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// The kubeconfig context; by default the current one.
    pub context: Option<String>,
    /// The viewer's namespace; by default the context's.
    pub namespace: Option<String>,
    /// Replaces `KUBECONFIG` and `~/.kube/config`.
    pub kubeconfig: Option<PathBuf>,
    /// A label of workloads or their pod templates that names who submitted them.
    pub owner_label: Option<String>,
    /// The viewer's value of that label; by default the login name.
    pub owner: Option<String>,
    /// For all the requests of one fetch; by default 60.
    pub timeout_s: Option<u64>,
    /// Whether nodes and pods are listed; by default they are.
    pub read_nodes: Option<bool>,
    /// Kueue's ConfigMap, as `NAMESPACE/NAME`. Where it can be read, it replaces the settings below.
    pub config_map: Option<String>,
    /// Kueue's `fairSharing.preemptionStrategies`; by default both.
    pub preemption_strategies: Vec<PreemptionStrategy>,
    /// Kueue's `resources.quotaCheckStrategy` is `IgnoreUndeclared`.
    pub ignore_undeclared: bool,
    /// Kueue's `admissionFairSharing.resourceWeights`. An empty table means that it sets none.
    pub resource_weights: Option<BTreeMap<String, f64>>,
    /// Kueue's `resources.excludeResourcePrefixes`.
    pub exclude_resource_prefixes: Vec<String>,
    /// Kueue's `resources.transformations`.
    pub transformations: Vec<Transformation>,
    /// Kueue's `waitForPodsReady.requeuingStrategy.timestamp` is `Creation`.
    pub requeue_by_creation: bool,
    /// Kueue's feature gate `PriorityBoost` is on.
    pub priority_boost: bool,
    /// A credential plugin may not ask anything, because something else has the terminal.
    #[serde(skip)]
    pub is_unattended: bool,
}

/// Each unit of `input` that a pod requests is charged as `outputs`.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Transformation {
    pub input: String,
    /// The input itself is no longer charged: Kueue's strategy `Replace`.
    #[serde(default)]
    pub replace: bool,
    /// Another resource of the pod, by whose amount the input is multiplied.
    #[serde(default)]
    pub multiply_by: Option<String>,
    /// Resource names and quantities, such as `"10Gi"`.
    #[serde(default)]
    pub outputs: BTreeMap<String, String>,
}

impl Settings {
    /// The namespace and the name.
    pub(crate) fn config_map(&self) -> Option<(&str, &str)> {
        self.config_map.as_deref().unwrap_or("kueue-system/kueue-manager-config").split_once('/')
    }

    pub(crate) fn adopt(&mut self, kueue: &Configuration) {
        let resources = &kueue.resources;
        let transformations = resources.transformations.iter().map(|rule| Transformation {
            input: rule.input.clone(),
            replace: rule.strategy.as_deref() == Some("Replace"),
            multiply_by: rule.multiply_by.clone(),
            outputs: rule.outputs.iter().map(|(name, each)| (name.clone(), each.to_string())).collect(),
        });
        self.transformations = transformations.collect();
        self.exclude_resource_prefixes.clone_from(&resources.exclude_resource_prefixes);
        self.ignore_undeclared = resources.quota_check_strategy.as_deref() == Some("IgnoreUndeclared");
        self.preemption_strategies.clone_from(&kueue.fair_sharing.preemption_strategies);
        self.resource_weights = Some(kueue.admission_fair_sharing.resource_weights.clone());
        self.requeue_by_creation =
            kueue.wait_for_pods_ready.requeuing_strategy.timestamp.as_deref() == Some("Creation");
        // A gate can also be set on Kueue's command line.
        self.priority_boost =
            kueue.feature_gates.get("PriorityBoost").copied().unwrap_or(self.priority_boost);
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        let usage = |text: String| Err(Error::Usage(text));
        let is_name = |name: &str| {
            !name.is_empty() && name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-')
        };
        if let Some(namespace) = self.namespace.as_deref().filter(|name| !is_name(name)) {
            return usage(format!(
                "{namespace:?} is not a namespace: use lower-case letters, digits and '-'"
            ));
        }
        if !self
            .config_map()
            .is_some_and(|(namespace, name)| is_name(namespace) && name.split('.').all(is_name))
        {
            return usage("config_map: write it as NAMESPACE/NAME".into());
        }
        for (resource, weight) in self.resource_weights.iter().flatten() {
            if !weight.is_finite() || *weight < 0.0 {
                return usage(format!(
                    "resource_weights: {resource} has {weight}, but a weight is 0 or more"
                ));
            }
        }
        for text in self.transformations.iter().flat_map(|rule| rule.outputs.values()) {
            text.parse::<Quantity>().map_err(|cause| Error::Usage(format!("transformations: {cause}")))?;
        }
        Ok(())
    }
}
