//! How much a workload asks for, as Kueue counts it.

use std::collections::BTreeMap;

use crate::Settings;
use crate::inventory::Inventory;
use crate::objects::{Container, PodSpec, Quantities, Workload};
use crate::quantity::{self, Amount, CPU, Quantity, is_gpu, unsigned};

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

fn merge(into: &mut Quantities, other: &Quantities, combine: fn(Quantity, Quantity) -> Quantity) {
    for (name, quantity) in other {
        into.entry(name.clone()).and_modify(|old| *old = combine(*old, *quantity)).or_insert(*quantity);
    }
}

/// What Kubernetes sets aside for one pod.
pub(crate) fn pod_requests(pod: &PodSpec, namespace: &str, inventory: &Inventory) -> Quantities {
    let keep = |old, _| old;
    let ranges = inventory.limit_ranges.get(namespace).into_iter().flatten();
    let defaults: Vec<_> =
        ranges.flat_map(|range| &range.spec.limits).filter(|limit| limit.r#type == "Container").collect();
    let requests_of = |container: &Container| {
        let mut requests = container.resources.requests.clone();
        defaults.iter().for_each(|limit| merge(&mut requests, &limit.default_request, keep));
        merge(&mut requests, &container.resources.limits, keep);
        defaults.iter().for_each(|limit| merge(&mut requests, &limit.default, keep));
        requests
    };
    let (mut running, mut starting) = (Quantities::new(), Quantities::new());
    for container in &pod.init_containers {
        let mut with_sidecars = requests_of(container);
        merge(&mut with_sidecars, &running, Quantity::plus);
        merge(&mut starting, &with_sidecars, Quantity::max);
        if container.restart_policy.as_deref() == Some("Always") {
            running = with_sidecars;
        }
    }
    pod.containers.iter().for_each(|container| merge(&mut running, &requests_of(container), Quantity::plus));
    merge(&mut running, &starting, Quantity::max);
    running.extend(pod.resources.requests.clone());
    let class = pod.runtime_class_name.as_ref().and_then(|name| inventory.runtime_classes.get(name));
    let overhead =
        class.filter(|_| pod.overhead.is_empty()).map_or(&pod.overhead, |class| &class.overhead.pod_fixed);
    merge(&mut running, overhead, Quantity::plus);
    running
}

/// What Kueue charges for these requests, by its exclusions and transformations.
pub(crate) fn transformed(mut requests: Quantities, settings: &Settings) -> Quantities {
    requests
        .retain(|name, _| !settings.exclude_resource_prefixes.iter().any(|prefix| name.starts_with(prefix)));
    let mut outputs = Quantities::new();
    for rule in &settings.transformations {
        let Some(input) = requests.get(&rule.input).copied() else { continue };
        let output = |(name, each): (&String, &String)| Some((name.clone(), input.times(each.parse().ok()?)));
        merge(&mut outputs, &rule.outputs.iter().filter_map(output).collect(), Quantity::plus);
        if rule.replace {
            requests.remove(&rule.input);
        }
    }
    merge(&mut requests, &outputs, Quantity::plus);
    requests
}
