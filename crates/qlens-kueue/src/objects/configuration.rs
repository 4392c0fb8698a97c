//! The parts of Kueue's own configuration that decide an order, a size or a preemption.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Metadata, Quantities, wire};

/// The entry of the ConfigMap that holds the configuration.
pub(super) const CONFIGURATION_KEY: &str = "controller_manager_config.yaml";

/// Kueue's ConfigMap, with its text read into `configuration`, which is how it is stored.
#[derive(Debug, Clone, Deserialize, Serialize)]
pub(crate) struct ConfigMap {
    pub(crate) metadata: Metadata,
    pub(crate) configuration: Configuration,
}

#[derive(Debug, Clone, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Configuration {
    pub(crate) admission_fair_sharing: AdmissionFairSharing,
    pub(crate) fair_sharing: FairSharingConfiguration,
    pub(crate) resources: ResourcesConfiguration,
    pub(crate) wait_for_pods_ready: WaitForPodsReady,
    pub(crate) feature_gates: BTreeMap<String, bool>,
}

#[derive(Debug, Clone, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct AdmissionFairSharing {
    pub(crate) resource_weights: BTreeMap<String, f64>,
}

/// When fair sharing lets one borrower preempt another.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Deserialize, Serialize)]
pub enum PreemptionStrategy {
    LessThanOrEqualToFinalShare,
    LessThanInitialShare,
}

wire! {
    struct FairSharingConfiguration {
        preemption_strategies: Vec<PreemptionStrategy>,
    }

    struct ResourcesConfiguration {
        exclude_resource_prefixes: Vec<String>,
        transformations: Vec<ResourceTransformation>,
        quota_check_strategy: Option<String>,
    }

    struct ResourceTransformation {
        input: String,
        strategy: Option<String>,
        multiply_by: Option<String>,
        outputs: Quantities,
    }

    struct WaitForPodsReady {
        requeuing_strategy: RequeuingStrategy,
    }

    struct RequeuingStrategy {
        timestamp: Option<String>,
    }
}
