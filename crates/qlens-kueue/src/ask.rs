//! A workload's request as one ClusterQueue sees it: which flavors could serve each part of it.

use crate::cluster::Cluster;
use crate::objects::{Flavor, PodSpec, Taint};
use crate::quantity::{Amount, PODS};
use crate::quota::Cell;
use crate::size::Size;

/// Amounts of quota, each cell at most once.
pub(crate) type Charges = Vec<(Cell, Amount)>;

#[derive(Debug, Clone, Default)]
pub(crate) struct Ask {
    pub(crate) queue: usize,
    pub(crate) parts: Vec<Part>,
    /// Resources that it requests and the queue has no quota for.
    pub(crate) uncovered: Vec<String>,
    /// How many pods partial admission may leave out.
    pub(crate) spare_pods: u64,
}

/// What one pod set needs from one resource group. All of it comes from a single flavor.
#[derive(Debug, Clone)]
pub(crate) struct Part {
    pub(crate) group: usize,
    pods: u32,
    spare_pods: u32,
    /// In the order that Kueue tries them.
    pub(crate) choices: Vec<Choice>,
}

#[derive(Debug, Clone)]
pub(crate) struct Choice {
    pub(crate) flavor: String,
    pub(crate) mismatch: Option<Mismatch>,
    needs: Charges,
}

#[derive(Debug, Clone)]
pub(crate) enum Mismatch {
    Taint(Taint),
    Labels,
}

impl Mismatch {
    pub(crate) fn between(pod: &PodSpec, flavor: Option<&Flavor>) -> Option<Self> {
        let flavor = flavor?;
        if !pod.accepts(&flavor.spec.node_labels) {
            return Some(Self::Labels);
        }
        flavor.taint_against(pod).cloned().map(Self::Taint)
    }
}

impl Ask {
    /// `mismatch` judges a pod set, by its index, against a flavor of a resource group.
    pub(crate) fn new(
        cluster: &Cluster,
        queue: usize,
        size: &Size,
        mismatch: impl Fn(usize, usize, &str) -> Option<Mismatch>,
    ) -> Self {
        let mut ask = Self { queue, ..Self::default() };
        let object = &cluster.queues[queue].object;
        for (index, set) in size.sets.iter().enumerate() {
            let asked = set.totals.iter().filter(|(_, amount)| **amount > 0).map(|(name, _)| name);
            ask.uncovered
                .extend(asked.filter(|name| object.covered().all(|covered| covered != *name)).cloned());
            ask.spare_pods += u64::from(set.pods - set.min_pods);
            let amount_of = |resource: &str| match resource {
                PODS => set.pods.into(),
                _ => set.totals.get(resource).copied().unwrap_or(0),
            };
            for (group, stated) in object.spec.resource_groups.iter().enumerate() {
                let wanted = || stated.covered_resources.iter().filter(|resource| amount_of(resource) > 0);
                if wanted().next().is_none() {
                    continue;
                }
                let choices = stated.flavors.iter().map(|flavor| Choice {
                    flavor: flavor.name.clone(),
                    mismatch: mismatch(index, group, &flavor.name),
                    needs: wanted()
                        .filter_map(|resource| {
                            Some((cluster.tree.cell(&flavor.name, resource)?, amount_of(resource)))
                        })
                        .collect(),
                });
                let spare_pods = set.pods - set.min_pods;
                ask.parts.push(Part { group, pods: set.pods, spare_pods, choices: choices.collect() });
            }
        }
        ask.uncovered.sort();
        ask.uncovered.dedup();
        ask
    }

    /// What a choice needs when `left_out` of the spare pods are dropped, evenly over the pod sets.
    pub(crate) fn needs<'a>(
        &self,
        part: &Part,
        choice: &'a Choice,
        left_out: u64,
    ) -> impl Iterator<Item = (Cell, Amount)> + use<'a> {
        let pods = Amount::from(part.pods);
        let dropped = match left_out {
            0 => 0,
            _ => Amount::from(part.spare_pods) * Amount::from(left_out) / Amount::from(self.spare_pods),
        };
        let scale =
            move |amount: Amount| if dropped == 0 { amount } else { amount * (pods - dropped) / pods };
        choice.needs.iter().map(move |(cell, amount)| (*cell, scale(*amount)))
    }

    /// What a choice needs at the fewest pods that the workload accepts.
    pub(crate) fn least<'a>(
        &self,
        part: &Part,
        choice: &'a Choice,
    ) -> impl Iterator<Item = (Cell, Amount)> + use<'a> {
        self.needs(part, choice, self.spare_pods)
    }
}

impl Part {
    pub(crate) fn suitable(&self) -> impl Iterator<Item = &Choice> {
        self.choices.iter().filter(|choice| choice.mismatch.is_none())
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
