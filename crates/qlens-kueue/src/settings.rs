//! What the user tells qlens about a cluster, including what only Kueue's configuration holds.

use std::collections::BTreeMap;
use std::path::PathBuf;

use qlens_model::Error;
use serde::Deserialize;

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
    /// Resource names and quantities, such as `"10Gi"`.
    #[serde(default)]
    pub outputs: BTreeMap<String, String>,
}

impl Settings {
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
