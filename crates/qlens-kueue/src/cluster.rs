//! A cluster at one instant: its queues, its quota, and where each workload stands.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use qlens_model::{Basis, Unit, Visibility};

use crate::Settings;
use crate::inventory::Inventory;
use crate::nodes::{NodeSet, PodSetOnNodes};
use crate::objects::{
    ClusterQueue, Flavor, Labels, LocalQueue, Mismatch, NAME_LABEL, TopologyRequest, Workload,
};
use crate::quantity::{CPU, is_gpu};
use crate::quota::{Cell, Tree, Usage};
use crate::request::{Charges, QuotaRequest, charge};
use crate::size::{self, Size};
use crate::topology::PlacedPods;
use crate::wording::{Gap, Obstacle};

/// The pool of workloads whose LocalQueue does not exist. No Kubernetes name has brackets.
pub(crate) const NO_POOL: &str = "(none)";

pub(crate) struct Cluster {
    pub(crate) now: Timestamp,
    pub(crate) settings: Settings,
    /// The viewer's, if it is known.
    pub(crate) namespace: Option<String>,
    /// Less the workloads and ClusterQueues, which have moved to `workloads` and `queues`.
    pub(crate) inventory: Inventory,
    pub(crate) tree: Tree,
    pub(crate) nodes: NodeSet,
    /// As the ClusterQueues report it.
    pub(crate) usage: Usage,
    /// Each has the index of its node in the tree.
    pub(crate) queues: Vec<QueueInfo>,
    /// Each has the index of its job in the snapshot.
    pub(crate) workloads: Vec<WorkloadInfo>,
    /// The pending workloads of each pool, first to last.
    pub(crate) pending: BTreeMap<String, Vec<usize>>,
}

/// A ClusterQueue, and what follows for it from the other objects.
#[derive(Default)]
pub(crate) struct QueueInfo {
    pub(crate) object: ClusterQueue,
    /// Why it admits nothing.
    pub(crate) fault: Option<Obstacle>,
    /// Why the quota that it can reach is unknown.
    pub(crate) quota_gap: Option<Gap>,
    /// Why the workloads that compete for that quota are unknown, and so all its starts.
    pub(crate) pending_gap: Option<Gap>,
    /// Why the workloads that hold that quota are unknown, and so its starts after now.
    pub(crate) holder_gap: Option<Gap>,
}

/// A workload, and what follows for it from the other objects.
#[derive(Debug, Clone, Default)]
pub(crate) struct WorkloadInfo {
    pub(crate) workload: Workload,
    pub(crate) state: AdmissionState,
    pub(crate) pool: String,
    pub(crate) queue: Option<usize>,
    pub(crate) size: Size,
    /// For one that holds quota, where Kueue has placed its pods.
    pub(crate) placed: Vec<PlacedPods>,
    /// For one that is admitted, if any of its pods is Pending.
    pub(crate) pods: Option<Box<PodPhases>>,
    /// The workload that it was last preempted for.
    pub(crate) preemptor: Option<usize>,
    /// For one that wants quota from a known queue, or may again after an eviction. Look-alikes share it.
    pub(crate) request: Option<Arc<QuotaRequest>>,
    pub(crate) position: Option<(u64, Basis)>,
    pub(crate) local_position: Option<u64>,
    /// For the waiting slice of an elastic job, the one that runs. `size` is then the increase.
    pub(crate) replaces: Option<usize>,
    pub(crate) replaced_by: Option<usize>,
}

/// How many of a workload's pods are in each phase.
#[derive(Debug, Clone, Default)]
pub(crate) struct PodPhases {
    pub(crate) pending: u64,
    pub(crate) running: u64,
    /// What the node scheduler says of one that it cannot place.
    pub(crate) cause: Option<String>,
}

impl WorkloadInfo {
    /// It is admitted, but none of its pods has started.
    pub(crate) fn awaits_pods(&self) -> bool {
        self.pods.as_ref().is_some_and(|pods| pods.running == 0)
            && ["PodsReady", "Evicted"].iter().all(|name| self.workload.that_is(name).is_none())
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum AdmissionState {
    #[default]
    Pending,
    /// It becomes pending by itself, at this instant.
    BackingOff(Timestamp),
    /// It is in no queue until something changes.
    Excluded,
    /// It holds quota, but an admission check has not passed.
    Reserved,
    Admitted,
    Finished,
}

impl AdmissionState {
    pub(crate) fn holds_quota(self) -> bool {
        matches!(self, Self::Reserved | Self::Admitted)
    }

    pub(crate) fn wants_quota(self) -> bool {
        matches!(self, Self::Pending | Self::BackingOff(_) | Self::Excluded)
    }
}

impl Cluster {
    pub(crate) fn request(&self, workload: &Workload, size: &Size, queue: usize) -> QuotaRequest {
        let mismatch = |set: usize, group, flavor: &str| {
            let held = &size.sets[set].flavors;
            if !held.is_empty() && held.values().all(|own| own != flavor) {
                return Some(Mismatch::RunsElsewhere);
            }
            let others = self.inventory.matches_by_group.then(|| self.group_flavors(queue, group));
            let pod = &workload.spec.pod_sets[set].template.spec;
            self.inventory.flavors.get(flavor)?.mismatch(pod, &others.unwrap_or_default())
        };
        let request = QuotaRequest::new(&self.tree, queue, &self.queues[queue].object, size, mismatch);
        self.completed(request, size, |set| self.on_nodes(workload, set))
    }

    pub(crate) fn group_flavors(&self, queue: usize, group: usize) -> Vec<&Flavor> {
        let listed = &self.queues[queue].object.spec.resource_groups[group].flavors;
        listed.iter().filter_map(|flavor| self.inventory.flavors.get(&flavor.name)).collect()
    }

    pub(crate) fn on_nodes<'a>(&self, workload: &'a Workload, set: usize) -> PodSetOnNodes<'a> {
        let set = &workload.spec.pod_sets[set];
        let requests = size::pod_requests(&set.template.spec, workload.metadata.namespace(), &self.inventory);
        PodSetOnNodes { requests, pod: Some(&set.template.spec), topology: set.topology() }
    }

    /// Drops the resources that Kueue ignores, and adds what topologies ask of each pod set
    /// (tas_flavorassigner.go, `checkPodSetAndFlavorMatchForTAS`).
    pub(crate) fn completed<'a>(
        &self,
        mut request: QuotaRequest,
        size: &Size,
        on_nodes: impl Fn(usize) -> PodSetOnNodes<'a>,
    ) -> QuotaRequest {
        // A device can be missing from admissions because it is transformed, which only Kueue's own size shows.
        let is_seen_ignored = |name: &String| {
            self.inventory.ignored_resources.contains(name) && (size.is_reported || !name.contains('/'))
        };
        request.uncovered.retain(|name| !self.settings.ignore_undeclared && !is_seen_ignored(name));

        let (object, flavors) = (&self.queues[request.queue].object, &self.inventory.flavors);
        let is_implied = object.flavors().all(|flavor| self.has_topology(&flavor.name));
        for part in &mut request.parts {
            let set = on_nodes(part.set);
            let asks = set.topology != TopologyRequest::default();
            for option in part.options.iter_mut().filter(|option| option.mismatch.is_none()) {
                let Some(flavor) = flavors.get(&option.flavor) else { continue };
                if flavor.spec.topology_name.is_none() {
                    option.mismatch = asks.then_some(Mismatch::NoTopology);
                } else if !asks && !is_implied {
                    option.mismatch = Some(Mismatch::OnlyTopology);
                } else if self.places_pods(request.queue, &option.flavor) {
                    match self.nodes.rule(flavor, &set).filter(|_| self.knows_node_room()) {
                        Some(Ok(rule)) => (option.placement, request.has_topology) = (Some(rule), true),
                        Some(Err(mismatch)) => option.mismatch = Some(mismatch),
                        None => request.unread_topology = Some(option.flavor.clone()),
                    }
                }
            }
        }
        request.rehash();
        request
    }

    pub(crate) fn has_topology(&self, flavor: &str) -> bool {
        self.inventory.flavors.get(flavor).is_some_and(|flavor| flavor.spec.topology_name.is_some())
    }

    /// Whether pods must have a place before they get quota. An admission check may bring nodes of its own.
    pub(crate) fn places_pods(&self, queue: usize, flavor: &str) -> bool {
        self.has_topology(flavor) && self.queues[queue].object.checks(&[flavor]).is_empty()
    }

    /// Kueue admits nothing without a place on nodes.
    pub(crate) fn places_all_pods(&self) -> bool {
        let mut flavors = self.queues.iter().flat_map(|queue| queue.object.flavors()).peekable();
        flavors.peek().is_some() && flavors.all(|flavor| self.has_topology(&flavor.name))
    }

    pub(crate) fn knows_node_room(&self) -> bool {
        let seen = &self.inventory.seen;
        seen.nodes && seen.pods && seen.workloads == Visibility::All
    }

    pub(crate) fn computed_size(&self, workload: &Workload) -> Size {
        Size::computed(workload, &self.inventory, &self.settings)
    }

    /// The index and the queue of each workload that holds quota.
    pub(crate) fn holders(&self) -> impl Iterator<Item = (usize, usize, &WorkloadInfo)> {
        let holding = self.workloads.iter().enumerate().filter(|(_, info)| info.state.holds_quota());
        holding.filter_map(|(index, info)| Some((index, info.queue?, info)))
    }

    pub(crate) fn held(&self, info: &WorkloadInfo) -> Charges {
        let mut charges = Charges::new();
        let cell = |(flavor, resource, amount)| Some((self.tree.cell(flavor, resource)?, amount));
        charge(&mut charges, info.size.held().filter_map(cell));
        charges
    }

    pub(crate) fn queue_named(&self, name: &str) -> Option<usize> {
        self.queues.binary_search_by(|queue| queue.object.metadata.name.as_str().cmp(name)).ok()
    }

    /// Of a queue or a cohort.
    pub(crate) fn name(&self, node: usize) -> String {
        self.tree.nodes[node].name.clone()
    }

    pub(crate) fn local_queue(&self, workload: &Workload) -> Option<&LocalQueue> {
        self.inventory.local_queues.get(&workload.local_queue_id())
    }

    /// The LocalQueues of a namespace that take workloads.
    pub(crate) fn open_local_queues(&self, namespace: &str) -> impl Iterator<Item = &LocalQueue> {
        // '0' is the character after '/'.
        let own = self.inventory.local_queues.range(format!("{namespace}/")..format!("{namespace}0"));
        own.map(|(_, local)| local).filter(|local| !local.is_stopped())
    }

    /// Whether a queue takes workloads from a namespace; `None` if its labels were not read.
    pub(crate) fn admits_namespace(&self, queue: usize, namespace: &str) -> Option<bool> {
        let Some(selector) = &self.queues[queue].object.spec.namespace_selector else { return Some(false) };
        if let Some(labels) = self.inventory.namespaces.get(namespace) {
            return Some(selector.matches(labels));
        }
        let mut keys =
            selector.match_labels.keys().chain(selector.match_expressions.iter().map(|rule| &rule.key));
        keys.all(|key| key == NAME_LABEL)
            .then(|| selector.matches(&Labels::from([(NAME_LABEL.into(), namespace.into())])))
    }

    pub(crate) fn pending_in(&self, pool: &str) -> &[usize] {
        self.pending.get(pool).map_or(&[], Vec::as_slice)
    }

    pub(crate) fn knows_quota(&self, queue: usize) -> bool {
        self.queues[queue].quota_gap.is_none()
    }

    pub(crate) fn has_fair_sharing(&self) -> bool {
        self.queues.iter().any(|queue| queue.object.status.fair_sharing.is_some())
    }

    pub(crate) fn unit(&self, queue: usize) -> Unit {
        if self.queues[queue].object.covered().any(is_gpu) { Unit::Gpu } else { Unit::Cpu }
    }

    /// The cells of a queue, in the order that it lists them.
    pub(crate) fn cells(&self, queue: usize, counts: impl Fn(&str) -> bool) -> Vec<Cell> {
        let flavors = self.queues[queue].object.flavors();
        let stated =
            flavors.flat_map(|flavor| flavor.resources.iter().map(|quota| (&flavor.name, &quota.name)));
        stated
            .filter(|(_, name)| counts(name))
            .filter_map(|(flavor, name)| self.tree.cell(flavor, name))
            .collect()
    }

    /// The cells that count in the queue's unit.
    pub(crate) fn unit_cells(&self, queue: usize) -> Vec<Cell> {
        if self.unit(queue) == Unit::Gpu {
            self.cells(queue, is_gpu)
        } else {
            self.cells(queue, |name| name == CPU)
        }
    }
}
