//! How much a workload asks for, as Kueue counts it.

use std::collections::BTreeMap;

use crate::Settings;
use crate::inventory::Inventory;
use crate::objects::{PodSpec, Quantities, Workload, merge};
use crate::quantity::{self, Amount, CPU, PODS, Quantity, is_gpu, unsigned};

pub(crate) type Amounts = BTreeMap<String, Amount>;

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct Size {
    /// One for each pod set; none if the workload's object was not read.
    pub(crate) sets: Vec<SetSize>,
    /// Kueue said so. A computed size can miss what its configuration adds or drops.
    pub(crate) is_reported: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct SetSize {
    pub(crate) pods: u32,
    /// The fewest pods that it accepts, which is less than `pods` for partial admission.
    pub(crate) min_pods: u32,
    /// For all its pods.
    pub(crate) totals: Amounts,
    /// For each resource, once it holds quota.
    pub(crate) flavors: BTreeMap<String, String>,
}

impl Size {
    /// From the workload's status, if Kueue has written it there.
    pub(crate) fn reported(workload: &Workload) -> Option<Self> {
        let status = &workload.status;
        let sets = workload.spec.pod_sets.iter().map(|set| {
            let left = workload.pods_left(set);
            let Some(admission) = &status.admission else {
                let asked = status.resource_requests.iter().find(|asked| asked.name == set.name())?;
                return Some(SetSize::new(left, set.min_count, amounts(&asked.resources)));
            };
            let given = admission.pod_set_assignments.iter().find(|given| given.name == set.name())?;
            let count = given.count.or(set.count).unwrap_or(1);
            // The recorded usage does not shrink as pods finish, but the quota held does.
            let pods = if workload.that_is("Finished").is_some() { count } else { count.min(left) };
            let mut totals = amounts(&given.resource_usage);
            totals
                .values_mut()
                .for_each(|total| *total = *total * Amount::from(pods) / Amount::from(count.max(1)));
            Some(SetSize { flavors: given.flavors.clone(), ..SetSize::new(pods, None, totals) })
        });
        Some(Self { sets: sets.collect::<Option<_>>()?, is_reported: true })
    }

    /// From the pod templates.
    pub(crate) fn computed(workload: &Workload, inventory: &Inventory, settings: &Settings) -> Self {
        let sets = workload.spec.pod_sets.iter().map(|set| {
            let pods = workload.pods_left(set);
            let pod = pod_requests(&set.template.spec, workload.metadata.namespace(), inventory);
            let mut totals = amounts(&transformed(pod, settings));
            totals
                .values_mut()
                .for_each(|total| *total = (*total * Amount::from(pods)).min(quantity::LARGEST));
            SetSize::new(pods, set.min_count, totals)
        });
        Self { sets: sets.collect(), is_reported: false }
    }

    /// What a workload that holds this would ask for, if it were evicted.
    pub(crate) fn requeued(&self, workload: &Workload) -> Self {
        let sets = self.sets.iter().zip(&workload.spec.pod_sets).map(|(held, set)| {
            let pods = workload.pods_left(set);
            let scaled = |total: Amount| total * Amount::from(pods) / Amount::from(held.pods.max(1));
            let totals = held.totals.iter().filter(|(name, _)| *name != PODS);
            let totals = totals.map(|(name, total)| (name.clone(), scaled(*total).min(quantity::LARGEST)));
            SetSize::new(pods, set.min_count, totals.collect())
        });
        Self { sets: sets.collect(), is_reported: self.is_reported }
    }

    pub(crate) fn total(&self, counts: impl Fn(&str) -> bool) -> Amount {
        let all = self.sets.iter().flat_map(|set| &set.totals);
        all.filter(|(resource, _)| counts(resource)).map(|(_, amount)| amount).sum()
    }

    /// `None`, as for `cpus`, if the workload's object was not read.
    pub(crate) fn gpus(&self) -> Option<u64> {
        (!self.sets.is_empty()).then(|| unsigned(self.total(is_gpu)))
    }

    pub(crate) fn cpus(&self) -> Option<u64> {
        (!self.sets.is_empty()).then(|| unsigned(self.total(|name| name == CPU)).div_ceil(1000))
    }

    pub(crate) fn pods(&self) -> u64 {
        self.sets.iter().map(|set| u64::from(set.pods)).sum()
    }

    /// The flavor, resource and amount of all the quota that it holds.
    pub(crate) fn held(&self) -> impl Iterator<Item = (&str, &str, Amount)> {
        self.sets.iter().flat_map(|set| {
            let totals = set.totals.iter();
            totals
                .filter_map(|(name, amount)| Some((set.flavors.get(name)?.as_str(), name.as_str(), *amount)))
        })
    }
}

impl SetSize {
    pub(crate) fn new(pods: u32, min_pods: Option<u32>, totals: Amounts) -> Self {
        Self { pods, min_pods: min_pods.unwrap_or(pods).min(pods), totals, flavors: BTreeMap::new() }
    }
}

pub(crate) fn amounts(quantities: &Quantities) -> Amounts {
    quantities.iter().map(|(name, quantity)| (name.clone(), quantity.amount(name))).collect()
}

/// What Kubernetes sets aside for one pod.
pub(crate) fn pod_requests(pod: &PodSpec, namespace: &str, inventory: &Inventory) -> Quantities {
    let mut requests = pod.requests(inventory.limit_ranges.get(namespace).map_or(&[], Vec::as_slice));
    let class = pod.runtime_class_name.as_ref().and_then(|name| inventory.runtime_classes.get(name));
    if let Some(class) = class.filter(|_| pod.overhead.is_empty()) {
        merge(&mut requests, &class.overhead.pod_fixed, Quantity::plus);
    }
    requests
}

/// What Kueue charges for these requests, by its exclusions and transformations.
pub(crate) fn transformed(mut requests: Quantities, settings: &Settings) -> Quantities {
    requests
        .retain(|name, _| !settings.exclude_resource_prefixes.iter().any(|prefix| name.starts_with(prefix)));
    let mut outputs = Quantities::new();
    for rule in &settings.transformations {
        let Some(input) = requests.get(&rule.input).copied() else { continue };
        let factor = rule.multiply_by.as_ref().and_then(|name| requests.get(name));
        let input = factor.map_or(input, |factor| input.times(*factor));
        let output = |(name, each): (&String, &String)| Some((name.clone(), input.times(each.parse().ok()?)));
        merge(&mut outputs, &rule.outputs.iter().filter_map(output).collect(), Quantity::plus);
        if rule.replace {
            requests.remove(&rule.input);
        }
    }
    merge(&mut requests, &outputs, Quantity::plus);
    requests
}
