//! The cluster's nodes: which flavor has which, and the room that pods have left on them.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, Mutex, PoisonError};

use qlens_model::words;

use crate::inventory::Inventory;
use crate::objects::{
    Flavor, HOSTNAME_LABEL, Mismatch, NodeObject, PodSpec, Quantities, Toleration, TopologyAssignment,
    TopologyRequest,
};
use crate::quantity::PODS;
use crate::topology::{Closeness, Domains, LargestPodSet, NodeRoom, PlacedPods, PlacementRule, PodNeeds};

/// Each node has an amount of every resource that any has, and is matched with every flavor.
const MOST_NODE_FIGURES: u64 = 4_000_000;
/// Kueue's own limit.
const MOST_LEVELS: usize = 16;

#[derive(Default)]
pub(crate) struct NodeSet {
    /// In the order of their names. The index of each is also its leaf.
    pub(crate) objects: Vec<NodeObject>,
    /// By name, the index in a [`NodeRoom`]. Index 0 stands for any that no node has.
    pub(crate) resources: BTreeMap<String, usize>,
    /// Those whose nodes are known.
    pub(crate) flavors: BTreeMap<String, FlavorNodes>,
    /// With every node in service, and no pod on any.
    pub(crate) healthy: NodeRoom,
    /// The nodes in service, less the pods that Kueue has not placed.
    pub(crate) idle: NodeRoom,
    /// That, less Kueue's topology assignments. Kueue places by this.
    pub(crate) now: NodeRoom,
    /// Every node, less the pods that are bound to it or, if that is more, assigned to it.
    pub(crate) unused: NodeRoom,
    rules: Mutex<HashMap<RuleKey, Arc<PlacementRule>>>,
}

pub(crate) struct FlavorNodes {
    /// Without a topology, its nodes are the only level.
    pub(crate) domains: Arc<Domains>,
    /// By lowest domain.
    pub(crate) members: Vec<Vec<usize>>,
    /// By the name that an assignment gives it.
    leaves: HashMap<String, usize>,
}

/// One pod set, as nodes see it.
pub(crate) struct PodSetOnNodes<'a> {
    /// Of one pod, before Kueue's exclusions and transformations.
    pub(crate) requests: Quantities,
    /// `None` for a shape in flags, which tolerates the taints that go with its flavor and its devices.
    pub(crate) pod: Option<&'a PodSpec>,
    pub(crate) topology: TopologyRequest,
}

/// The flavor, the pod's needs, what selects its nodes, and its topology request.
type RuleKey = (String, PodNeeds, PodSpec, TopologyRequest);

/// Refuses nodes that would take too much memory or time.
pub(crate) fn check_size(inventory: &Inventory) -> Result<(), String> {
    let resources: BTreeSet<_> =
        inventory.nodes.values().flat_map(|node| node.status.allocatable.keys()).collect();
    let summed = inventory.flavors.values().filter(|flavor| flavor.spec.topology_name.is_some()).count();
    let figures = inventory.nodes.len() * (resources.len() * (1 + summed) + inventory.flavors.len());
    words::within_limit(figures as u64, MOST_NODE_FIGURES, "figures (nodes, times resources and flavors)")
}

impl NodeSet {
    /// Takes the nodes out of the inventory. Topology assignments are for [`Self::assign`].
    pub(crate) fn new(inventory: &mut Inventory) -> Self {
        let objects = Vec::from_iter(std::mem::take(&mut inventory.nodes).into_values());
        let names: BTreeSet<&String> =
            objects.iter().flat_map(|node| node.status.allocatable.keys()).collect();
        let resources: BTreeMap<String, usize> = names.into_iter().cloned().zip(1..).collect();
        let (mut flavors, mut leaves) = (BTreeMap::new(), objects.len());
        for (name, flavor) in inventory.flavors.iter().filter(|_| inventory.seen.nodes) {
            let levels = match &flavor.spec.topology_name {
                None => Vec::new(),
                Some(name) => match inventory.topologies.get(name) {
                    Some(levels) if (1..=MOST_LEVELS).contains(&levels.len()) => levels.clone(),
                    _ => continue,
                },
            };
            flavors.insert(name.clone(), FlavorNodes::new(flavor, levels, &objects, &mut leaves));
        }

        // A node counts in its own leaf, and in each sum that it is part of.
        let mut leaves_of = Vec::from_iter((0..objects.len()).map(|node| vec![node]));
        for flavor in flavors.values().filter(|flavor| !flavor.is_by_node()) {
            for (leaf, members) in flavor.domains.leaves.iter().zip(&flavor.members) {
                members.iter().for_each(|node| leaves_of[*node].push(*leaf));
            }
        }
        let none = NodeRoom::new(leaves, resources.len() + 1);
        let (mut healthy, mut idle) = (none.clone(), none);
        for (node, leaves) in objects.iter().zip(&leaves_of) {
            for (name, quantity) in &node.status.allocatable {
                for &leaf in leaves {
                    healthy.add(leaf, resources[name], quantity.amount(name) as i64);
                    idle.add(
                        leaf,
                        resources[name],
                        if node.is_in_service() { quantity.amount(name) as i64 } else { 0 },
                    );
                }
            }
        }
        let mut set =
            Self { objects, resources, flavors, unused: healthy.clone(), healthy, ..Self::default() };
        for pod in inventory.pods.values() {
            let named =
                |name: &String| set.objects.binary_search_by(|node| node.metadata.name.cmp(name)).ok();
            let Some(node) = pod.node.as_ref().and_then(named) else { continue };
            let each =
                set.needs(pod.requests.iter().map(|(name, quantity)| (name, quantity.amount(name) as i64)));
            let leaves = leaves_of[node].iter().map(|leaf| (*leaf, 1)).collect();
            let placed = [PlacedPods { each, leaves }];
            set.unused.take(&placed);
            if !pod.has_topology && set.objects[node].is_in_service() {
                idle.take(&placed);
            }
        }
        Self { now: idle.clone(), idle, ..set }
    }

    /// Takes the room of the workloads that hold quota.
    pub(crate) fn assign<'a>(&mut self, placements: impl Iterator<Item = &'a [PlacedPods]>) {
        let mut unassigned = self.healthy.clone();
        for placed in placements {
            self.now.take(placed);
            unassigned.take(placed);
        }
        self.unused.limit_to(&unassigned);
    }

    /// A pod also takes one of its node's `pods`.
    fn needs<'a>(&self, requests: impl Iterator<Item = (&'a String, i64)>) -> PodNeeds {
        let index = |name: &str| self.resources.get(name).copied();
        let asked = requests
            .filter(|(_, amount)| *amount > 0)
            .map(|(name, amount)| (index(name).unwrap_or(0), amount));
        asked.chain(index(PODS).map(|pods| (pods, 1))).collect()
    }

    fn needs_of(&self, requests: &Quantities) -> PodNeeds {
        self.needs(requests.iter().map(|(name, quantity)| (name, quantity.amount(name) as i64)))
    }

    /// The leaves of an assignment, less any whose nodes are gone.
    pub(crate) fn placed(
        &self,
        flavor: &str,
        requests: &Quantities,
        given: &TopologyAssignment,
    ) -> Option<PlacedPods> {
        let flavor = self.flavors.get(flavor)?;
        let leaves = given.unpacked().into_iter().filter_map(|domain| {
            let name =
                if flavor.is_by_node() { domain.values.last()?.clone() } else { domain.values.join("/") };
            Some((*flavor.leaves.get(&name)?, domain.count.into()))
        });
        Some(PlacedPods { each: self.needs_of(requests), leaves: leaves.collect() })
    }

    /// `None` if the flavor's nodes are not known.
    pub(crate) fn rule(
        &self,
        flavor: &Flavor,
        set: &PodSetOnNodes,
    ) -> Option<Result<Arc<PlacementRule>, Mismatch>> {
        let nodes = self.flavors.get(&flavor.metadata.name)?;
        let mut selecting = PodSpec { tolerations: flavor.spec.tolerations.clone(), ..PodSpec::default() };
        match set.pod {
            Some(pod) => {
                (selecting.node_selector, selecting.affinity) =
                    (pod.node_selector.clone(), pod.affinity.clone());
                selecting.tolerations.extend(pod.tolerations.iter().cloned());
            }
            None => selecting.tolerations = usual_tolerations(flavor, set.requests.keys()),
        }
        let key =
            (flavor.metadata.name.clone(), self.needs_of(&set.requests), selecting, set.topology.clone());
        let mut rules = self.rules.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(rule) = rules.get(&key) {
            return Some(Ok(Arc::clone(rule)));
        }
        let rule = self.new_rule(nodes, &key).map(Arc::new);
        Some(rule.inspect(|rule| drop(rules.insert(key, Arc::clone(rule)))))
    }

    fn new_rule(
        &self,
        nodes: &FlavorNodes,
        (_, each, pod, asked): &RuleKey,
    ) -> Result<PlacementRule, Mismatch> {
        let levels = &nodes.domains.levels;
        let level = |name: &String| {
            levels.iter().position(|level| level == name).ok_or_else(|| Mismatch::NoLevel(name.clone()))
        };
        let closeness = match (&asked.required, &asked.preferred) {
            (Some(name), _) => Closeness::Required(level(name)?),
            (_, Some(name)) => Closeness::Preferred(level(name)?),
            _ => Closeness::Unconstrained,
        };
        let slices = match &asked.pod_set_slice_required_topology {
            Some(name) => (level(name)?, asked.pod_set_slice_size.unwrap_or(1).max(1).into()),
            None => (levels.len() - 1, 1),
        };
        if matches!(closeness, Closeness::Required(whole) | Closeness::Preferred(whole) if whole > slices.0) {
            return Err(Mismatch::SlicesAbove);
        }
        // Kueue looks at a node's labels and taints only where nodes are the lowest level.
        let allows = |members: &Vec<usize>| {
            let node = &self.objects[members[0]];
            !nodes.is_by_node()
                || (pod.accepts(&node.metadata.labels, |_| true)
                    && !node.taints().any(|taint| taint.repels(&pod.tolerations)))
        };
        let mut rule = PlacementRule {
            domains: Arc::clone(&nodes.domains),
            each: Arc::clone(each),
            allowed: nodes.members.iter().map(allows).collect(),
            closeness,
            slices,
            largest: LargestPodSet::default(),
        };
        let [now, when_idle, ever] = [&self.now, &self.idle, &self.healthy].map(|room| rule.most_pods(room));
        rule.largest = LargestPodSet { now, when_idle, ever };
        Ok(rule)
    }

    /// What a new pod could get, whoever places it.
    pub(crate) fn usable(&self) -> NodeRoom {
        let mut room = self.unused.clone();
        room.limit_to(&self.now);
        room
    }
}

/// What a pod that is meant for a flavor tolerates: the taints that the flavor names, and those named after a device.
pub(crate) fn usual_tolerations<'a>(
    flavor: &'a Flavor,
    resources: impl Iterator<Item = &'a String>,
) -> Vec<Toleration> {
    let keys = flavor.spec.node_taints.iter().map(|taint| &taint.key).chain(resources);
    let any_value =
        |key: &String| Toleration { key: key.clone(), operator: "Exists".into(), ..Toleration::default() };
    keys.map(any_value).chain(flavor.spec.tolerations.iter().cloned()).collect()
}

impl FlavorNodes {
    /// Those with the flavor's labels, and one for each level (tas_nodes_cache.go, `find`). A domain
    /// that is no single node gets the next of `leaves`.
    fn new(flavor: &Flavor, levels: Vec<String>, objects: &[NodeObject], leaves: &mut usize) -> Self {
        let mut by_path: BTreeMap<Vec<&str>, Vec<usize>> = BTreeMap::new();
        for (index, node) in objects.iter().enumerate() {
            let labels = &node.metadata.labels;
            let path = match levels.is_empty() {
                true => Some(vec![node.metadata.name.as_str()]),
                false => levels.iter().map(|level| labels.get(level).map(String::as_str)).collect(),
            };
            let is_member = flavor.spec.node_labels.iter().all(|(key, value)| labels.get(key) == Some(value));
            if let Some(path) = path.filter(|_| is_member) {
                by_path.entry(path).or_default().push(index);
            }
        }
        let levels = if levels.is_empty() { vec![HOSTNAME_LABEL.to_owned()] } else { levels };
        let (mut paths, mut members, mut named) = (Vec::new(), Vec::new(), HashMap::new());
        for (path, nodes) in by_path {
            let (name, leaf) = if ends_at_nodes(&levels) {
                (path[path.len() - 1].to_owned(), nodes[0])
            } else {
                *leaves += 1;
                (path.join("/"), *leaves - 1)
            };
            named.insert(name, leaf);
            paths.push((path, leaf));
            members.push(nodes);
        }
        Self { domains: Domains::new(levels, &paths).into(), members, leaves: named }
    }

    fn is_by_node(&self) -> bool {
        ends_at_nodes(&self.domains.levels)
    }
}

fn ends_at_nodes(levels: &[String]) -> bool {
    levels.last().is_some_and(|level| level == HOSTNAME_LABEL)
}
