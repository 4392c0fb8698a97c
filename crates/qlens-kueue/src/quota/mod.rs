//! The tree of ClusterQueues and cohorts, with the quota at each node.

mod usage;

use std::collections::{BTreeMap, BTreeSet};

pub(crate) use usage::{ShareOrder, Usage};

use qlens_model::words;

use crate::inventory::Inventory;
use crate::objects::ResourceGroup;
use crate::quantity::Amount;

const MOST_COHORTS: usize = 10_000;
const DEEPEST: usize = 100;
/// Each queue and cohort has a quota for every flavor and resource that any of them names.
const MOST_QUOTAS: usize = 4_000_000;

/// A flavor and a resource, by its index in [`Tree::cells`].
pub(crate) type Cell = usize;

#[derive(Debug, Default)]
pub(crate) struct Tree {
    /// The ClusterQueues in the order of their names, and then the cohorts.
    pub(crate) nodes: Vec<QuotaNode>,
    pub(crate) cells: Vec<CellName>,
    /// The cells of each resource, in the order of the resources' names.
    pub(crate) resources: BTreeMap<String, Vec<Cell>>,
    /// The cohorts that are their own ancestors.
    pub(crate) cycle: BTreeSet<String>,
}

#[derive(Debug, Clone)]
pub(crate) struct CellName {
    pub(crate) flavor: String,
    pub(crate) resource: String,
}

/// A ClusterQueue or a cohort.
#[derive(Debug, Default)]
pub(crate) struct QuotaNode {
    pub(crate) name: String,
    pub(crate) parent: Option<usize>,
    pub(crate) children: Vec<usize>,
    /// The longest way down to a ClusterQueue.
    pub(crate) height: usize,
    pub(crate) weight: f64,
    /// Its chain of parents never ends, so it stands here as if it had none.
    pub(crate) under_cycle: bool,
    /// By cell.
    pub(crate) quotas: Vec<CellQuota>,
}

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct CellQuota {
    /// The node lists this cell.
    is_stated: bool,
    pub(crate) nominal: Amount,
    pub(crate) borrowing_limit: Option<Amount>,
    pub(crate) lending_limit: Option<Amount>,
    /// Its own, and what its children lend.
    pub(crate) subtree: Amount,
    /// What it does not lend.
    pub(crate) kept: Amount,
    /// The largest request that can ever fit.
    pub(crate) reach: Amount,
}

struct DeclaredNode<'a> {
    name: &'a str,
    parent: Option<&'a str>,
    weight: f64,
    groups: &'a [ResourceGroup],
}

fn declared(inventory: &Inventory) -> Vec<DeclaredNode<'_>> {
    fn named(parent: Option<&String>) -> Option<&str> {
        parent.map(String::as_str).filter(|name| !name.is_empty())
    }
    let queues = inventory.cluster_queues.iter().map(|(name, queue)| DeclaredNode {
        name,
        parent: named(queue.spec.cohort_name.as_ref()),
        weight: queue.spec.fair_sharing.weight(),
        groups: &queue.spec.resource_groups,
    });
    let cohorts = inventory.cohorts.iter().map(|(name, cohort)| DeclaredNode {
        name,
        parent: named(cohort.spec.parent_name.as_ref()),
        weight: cohort.spec.fair_sharing.weight(),
        groups: &cohort.spec.resource_groups,
    });
    let mut all: Vec<DeclaredNode> = queues.chain(cohorts).collect();
    // A cohort exists as soon as something names it.
    let implied: BTreeSet<&str> = all
        .iter()
        .filter_map(|node| node.parent)
        .filter(|name| !inventory.cohorts.contains_key(*name))
        .collect();
    all.extend(implied.into_iter().map(|name| DeclaredNode { name, parent: None, weight: 1.0, groups: &[] }));
    all
}

/// Refuses a tree that would take too much memory, time or stack.
pub(crate) fn check_size(inventory: &Inventory) -> Result<(), String> {
    let within = |count: usize, most: usize, what| words::within_limit(count as u64, most as u64, what);
    let declared = declared(inventory);
    let cohorts = declared.iter().skip(inventory.cluster_queues.len());
    let parents: BTreeMap<&str, Option<&str>> = cohorts.map(|cohort| (cohort.name, cohort.parent)).collect();
    within(parents.len(), MOST_COHORTS, "cohorts")?;
    for name in parents.keys() {
        // A cycle is the cluster's own fault, which the answer names.
        let mut seen = BTreeSet::new();
        let chain = std::iter::successors(Some(*name), |name| parents[name]);
        within(
            chain.take(DEEPEST + 1).take_while(|name| seen.insert(*name)).count(),
            DEEPEST,
            "levels of cohorts",
        )?;
    }
    let flavors = declared.iter().flat_map(|node| node.groups).flat_map(|group| &group.flavors);
    let cells: BTreeSet<_> = flavors
        .flat_map(|flavor| flavor.resources.iter().map(|stated| (&flavor.name, &stated.name)))
        .collect();
    within(declared.len() * cells.len(), MOST_QUOTAS, "quotas (queues and cohorts, times flavors' resources)")
}

impl Tree {
    pub(crate) fn new(inventory: &Inventory) -> Self {
        let declared = declared(inventory);
        let cohorts = declared.iter().enumerate().skip(inventory.cluster_queues.len());
        let cohorts: BTreeMap<&str, usize> = cohorts.map(|(index, node)| (node.name, index)).collect();
        let parents: Vec<Option<usize>> = declared.iter().map(|node| Some(cohorts[node.parent?])).collect();
        let mut tree = Self::default();
        for (index, node) in declared.iter().enumerate() {
            let ancestors = || std::iter::successors(parents[index], |above| parents[*above]);
            let under_cycle = ancestors().nth(cohorts.len()).is_some();
            if ancestors().take(cohorts.len()).any(|above| above == index) {
                tree.cycle.insert(node.name.to_owned());
            }
            let quotas = tree.quotas_in(node.groups);
            let (name, parent) = (node.name.to_owned(), parents[index].filter(|_| !under_cycle));
            tree.nodes.push(QuotaNode {
                name,
                parent,
                weight: node.weight,
                under_cycle,
                quotas,
                ..QuotaNode::default()
            });
        }
        for index in 0..tree.nodes.len() {
            tree.nodes[index].quotas.resize(tree.cells.len(), CellQuota::default());
            if let Some(parent) = tree.nodes[index].parent {
                tree.nodes[parent].children.push(index);
            }
        }
        tree.add_up();
        tree
    }

    fn quotas_in(&mut self, groups: &[ResourceGroup]) -> Vec<CellQuota> {
        let mut quotas = Vec::new();
        for flavor in groups.iter().flat_map(|group| &group.flavors) {
            for stated in &flavor.resources {
                let resource = &stated.name;
                let cell = self.cell(&flavor.name, resource).unwrap_or_else(|| {
                    self.resources.entry(resource.clone()).or_default().push(self.cells.len());
                    self.cells.push(CellName { flavor: flavor.name.clone(), resource: resource.clone() });
                    self.cells.len() - 1
                });
                quotas.resize(self.cells.len(), CellQuota::default());
                quotas[cell] = CellQuota {
                    is_stated: true,
                    nominal: stated.nominal_quota.amount(resource),
                    borrowing_limit: stated.borrowing_limit.map(|limit| limit.amount(resource)),
                    lending_limit: stated.lending_limit.map(|limit| limit.amount(resource)),
                    ..CellQuota::default()
                };
            }
        }
        quotas
    }

    fn add_up(&mut self) {
        let order = self.top_down();
        for &node in order.iter().rev() {
            let parent = self.nodes[node].parent;
            for cell in 0..self.cells.len() {
                let quota = &mut self.nodes[node].quotas[cell];
                quota.subtree += quota.nominal;
                quota.kept = quota.lending_limit.map_or(0, |limit| (quota.subtree - limit).max(0));
                let lent = quota.subtree - quota.kept;
                if let Some(parent) = parent {
                    self.nodes[parent].quotas[cell].subtree += lent;
                }
            }
            if let Some(parent) = parent {
                self.nodes[parent].height = self.nodes[parent].height.max(self.nodes[node].height + 1);
            }
        }
        for &node in &order {
            for cell in 0..self.cells.len() {
                let above = self.nodes[node].parent.map(|parent| self.quota(parent, cell).reach);
                let quota = &mut self.nodes[node].quotas[cell];
                let cap = quota.borrowing_limit.map_or(Amount::MAX, |limit| quota.subtree + limit);
                quota.reach = above.map_or(quota.subtree, |above| cap.min(quota.kept + above));
            }
        }
    }

    /// Every node, depth first, with trees before the queues that stand alone.
    pub(crate) fn top_down(&self) -> Vec<usize> {
        let mut stack: Vec<usize> =
            (0..self.nodes.len()).filter(|node| self.nodes[*node].parent.is_none()).collect();
        stack.sort_by_key(|node| std::cmp::Reverse((self.nodes[*node].children.is_empty(), *node)));
        let mut order = Vec::new();
        while let Some(node) = stack.pop() {
            order.push(node);
            stack.extend(self.nodes[node].children.iter().rev());
        }
        order
    }

    pub(crate) fn cell(&self, flavor: &str, resource: &str) -> Option<Cell> {
        self.resources.get(resource)?.iter().copied().find(|cell| self.cells[*cell].flavor == flavor)
    }

    pub(crate) fn quota(&self, node: usize, cell: Cell) -> &CellQuota {
        &self.nodes[node].quotas[cell]
    }

    /// The node and its ancestors.
    pub(crate) fn path(&self, node: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(node), |node| self.nodes[*node].parent)
    }

    pub(crate) fn root(&self, node: usize) -> usize {
        self.path(node).last().unwrap_or(node)
    }

    /// Whether a queue neither lends nor borrows, so that the rest of its cohort is nothing to it.
    pub(crate) fn is_isolated(&self, node: usize) -> bool {
        let mut stated = self.nodes[node].quotas.iter().filter(|quota| quota.is_stated).peekable();
        stated.peek().is_some()
            && stated.all(|quota| quota.borrowing_limit == Some(0) && quota.kept == quota.subtree)
    }

    pub(crate) fn parent_name(&self, node: usize) -> Option<&str> {
        self.nodes[node].parent.map(|parent| self.nodes[parent].name.as_str())
    }
}
