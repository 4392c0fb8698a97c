//! A workload's request as one ClusterQueue sees it: which flavors could serve each part of it.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use crate::objects::{ClusterQueue, Mismatch};
use crate::quantity::{Amount, PODS};
use crate::quota::{Cell, Tree};
use crate::size::Size;
use crate::topology::PlacementRule;

/// Amounts of quota, each cell at most once.
pub(crate) type Charges = Vec<(Cell, Amount)>;

/// What a workload asks of one ClusterQueue.
#[derive(Debug, Clone, Default)]
pub(crate) struct QuotaRequest {
    pub(crate) queue: usize,
    pub(crate) parts: Vec<GroupRequest>,
    /// Resources that it requests and the queue has no quota for.
    pub(crate) uncovered: Vec<String>,
    /// How many pods partial admission may leave out.
    pub(crate) spare_pods: u64,
    /// Some flavor of it has a [`FlavorOption::placement`].
    pub(crate) has_topology: bool,
    /// A flavor that suits it and has a topology, but whose room is not known.
    pub(crate) unread_topology: Option<String>,
    /// Equal for requests that the scheduler cannot tell apart.
    pub(crate) hash: u64,
}

/// What one pod set needs from one resource group. All of it comes from a single flavor.
#[derive(Debug, Clone, Hash)]
pub(crate) struct GroupRequest {
    pub(crate) set: usize,
    pub(crate) group: usize,
    pods: u32,
    spare_pods: u32,
    /// In the order that Kueue tries them.
    pub(crate) options: Vec<FlavorOption>,
}

/// One flavor of a resource group, and what the pod set would take of it.
#[derive(Debug, Clone, Hash)]
pub(crate) struct FlavorOption {
    pub(crate) flavor: String,
    pub(crate) mismatch: Option<Mismatch>,
    /// Where Kueue itself places the pods on this flavor's nodes.
    pub(crate) placement: Option<Arc<PlacementRule>>,
    needs: Charges,
}

impl QuotaRequest {
    /// `mismatch` judges a pod set, by its index, against a flavor of a resource group.
    pub(crate) fn new(
        tree: &Tree,
        queue: usize,
        object: &ClusterQueue,
        size: &Size,
        mismatch: impl Fn(usize, usize, &str) -> Option<Mismatch>,
    ) -> Self {
        let mut request = Self { queue, ..Self::default() };
        for (index, set) in size.sets.iter().enumerate() {
            let asked = set.totals.iter().filter(|(_, amount)| **amount > 0).map(|(name, _)| name);
            request
                .uncovered
                .extend(asked.filter(|name| object.covered().all(|covered| covered != *name)).cloned());
            request.spare_pods += u64::from(set.pods - set.min_pods);
            let amount_of = |resource: &str| match resource {
                PODS => set.pods.into(),
                _ => set.totals.get(resource).copied().unwrap_or(0),
            };
            for (group, stated) in object.spec.resource_groups.iter().enumerate() {
                let wanted = || stated.covered_resources.iter().filter(|resource| amount_of(resource) > 0);
                if wanted().next().is_none() {
                    continue;
                }
                let options = stated.flavors.iter().map(|flavor| FlavorOption {
                    flavor: flavor.name.clone(),
                    mismatch: mismatch(index, group, &flavor.name),
                    placement: None,
                    needs: wanted()
                        .filter_map(|resource| {
                            Some((tree.cell(&flavor.name, resource)?, amount_of(resource)))
                        })
                        .collect(),
                });
                let spare_pods = set.pods - set.min_pods;
                request.parts.push(GroupRequest {
                    set: index,
                    group,
                    pods: set.pods,
                    spare_pods,
                    options: options.collect(),
                });
            }
        }
        request.uncovered.sort();
        request.uncovered.dedup();
        request.rehash();
        request
    }

    pub(crate) fn rehash(&mut self) {
        let mut hasher = DefaultHasher::new();
        self.parts.hash(&mut hasher);
        self.hash = hasher.finish();
    }

    /// The pods of a part when `left_out` of the spare pods are dropped, evenly over the pod sets.
    pub(crate) fn pods(&self, part: &GroupRequest, left_out: u64) -> u64 {
        let dropped = match left_out {
            0 => 0,
            _ => Amount::from(part.spare_pods) * Amount::from(left_out) / Amount::from(self.spare_pods),
        };
        u64::from(part.pods) - dropped as u64
    }

    /// What an option needs for those pods.
    pub(crate) fn needs<'a>(
        &self,
        part: &GroupRequest,
        option: &'a FlavorOption,
        left_out: u64,
    ) -> impl Iterator<Item = (Cell, Amount)> + use<'a> {
        let (pods, kept) = (Amount::from(part.pods), Amount::from(self.pods(part, left_out)));
        let scale = move |amount: Amount| if kept == pods { amount } else { amount * kept / pods };
        option.needs.iter().map(move |(cell, amount)| (*cell, scale(*amount)))
    }

    /// What an option needs at the fewest pods that the workload accepts.
    pub(crate) fn least<'a>(
        &self,
        part: &GroupRequest,
        option: &'a FlavorOption,
    ) -> impl Iterator<Item = (Cell, Amount)> + use<'a> {
        self.needs(part, option, self.spare_pods)
    }
}

impl GroupRequest {
    pub(crate) fn suitable(&self) -> impl Iterator<Item = &FlavorOption> {
        self.options.iter().filter(|option| option.mismatch.is_none())
    }
}

pub(crate) fn charged(charges: &Charges, cell: Cell) -> Amount {
    charges.iter().find(|(other, _)| *other == cell).map_or(0, |(_, amount)| *amount)
}

pub(crate) fn charge(charges: &mut Charges, more: impl Iterator<Item = (Cell, Amount)>) {
    for (cell, amount) in more {
        match charges.iter_mut().find(|(other, _)| *other == cell) {
            Some((_, sum)) => *sum += amount,
            None => charges.push((cell, amount)),
        }
    }
}
