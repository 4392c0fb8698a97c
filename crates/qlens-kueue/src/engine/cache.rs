//! What is held at one moment of a replay: quota, room on nodes, and by whom.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use super::candidate::QuotaReservation;
use crate::cluster::Cluster;
use crate::quantity::Amount;
use crate::quota::{Cell, Usage};
use crate::topology::{self, NodeRoom, PlacedPods, PlacementRule};

/// Counting the room of this many nodes is one step of effort.
const LEAVES_PER_STEP: usize = 8;

/// Pod sets that need a place, each with its number of pods.
pub(super) type PodSetsToPlace = Vec<(Arc<PlacementRule>, u64)>;

/// By queue, the workloads that hold quota, in the order in which they would be preempted.
#[derive(Clone, Default)]
pub(super) struct QuotaHolders(BTreeMap<usize, Vec<Rc<QuotaReservation>>>);

impl QuotaHolders {
    pub(super) fn of(&self, queue: usize) -> &[Rc<QuotaReservation>] {
        self.0.get(&queue).map_or(&[], Vec::as_slice)
    }

    pub(super) fn insert(&mut self, holder: Rc<QuotaReservation>) {
        let all = self.0.entry(holder.queue).or_default();
        all.insert(all.partition_point(|other| other.order < holder.order), holder);
    }

    pub(super) fn position(&self, holder: &QuotaReservation) -> Option<usize> {
        self.of(holder.queue).binary_search_by(|other| other.order.cmp(&holder.order)).ok()
    }
}

/// As Kueue's pkg/cache/scheduler.
#[derive(Clone)]
pub(super) struct SchedulerCache<'a> {
    pub(super) cluster: &'a Cluster,
    pub(super) has_fair_sharing: bool,
    pub(super) usage: Usage,
    /// `None` until a topology needs it, since most replays have none.
    room: Option<NodeRoom>,
    pub(super) holders: QuotaHolders,
    /// Steps of work done so far.
    pub(super) effort: u64,
}

impl<'a> SchedulerCache<'a> {
    pub(super) fn new(cluster: &'a Cluster, usage: Usage, holders: QuotaHolders) -> Self {
        Self { cluster, has_fair_sharing: cluster.has_fair_sharing(), usage, room: None, holders, effort: 0 }
    }

    pub(super) fn room(&mut self) -> &mut NodeRoom {
        self.room.get_or_insert_with(|| self.cluster.nodes.now.clone())
    }

    pub(super) fn hold(&mut self, holder: &Rc<QuotaReservation>) {
        self.add_usage(holder);
        self.holders.insert(Rc::clone(holder));
    }

    /// Returns whether it still held its quota, and was not preempted before.
    pub(super) fn release(&mut self, holder: &QuotaReservation) -> bool {
        let Some(position) = self.holders.position(holder) else { return false };
        self.holders.0.entry(holder.queue).or_default().remove(position);
        self.remove_usage(holder);
        // An elastic job's new slice was charged only its increase, and the rest stayed with the old one.
        let replaced = self.cluster.workloads.get(holder.id).and_then(|info| info.replaces);
        let old = replaced.and_then(|old| self.holders.of(holder.queue).iter().find(|other| other.id == old));
        if let Some(old) = old.cloned() {
            self.release(&old);
        }
        true
    }

    pub(super) fn add_usage(&mut self, holder: &QuotaReservation) {
        self.usage.reserve(&self.cluster.tree, holder.queue, &holder.charges);
        if !holder.placed.is_empty() {
            self.room().take(&holder.placed);
        }
    }

    pub(super) fn remove_usage(&mut self, holder: &QuotaReservation) {
        self.usage.release(&self.cluster.tree, holder.queue, &holder.charges);
        if !holder.placed.is_empty() {
            self.room().give_back(&holder.placed);
        }
    }

    /// What `look` sees while these workloads are away.
    pub(super) fn without<T>(
        &mut self,
        away: &[Rc<QuotaReservation>],
        look: impl FnOnce(&mut Self) -> T,
    ) -> T {
        away.iter().for_each(|holder| self.remove_usage(holder));
        let seen = look(self);
        away.iter().for_each(|holder| self.add_usage(holder));
        seen
    }

    pub(super) fn has_quota(&self, queue: usize, charges: &[(Cell, Amount)]) -> bool {
        charges.iter().all(|(cell, amount)| *amount <= self.usage.free(&self.cluster.tree, queue, *cell))
    }

    /// Where the pods would go, if they all have a place.
    pub(super) fn place(&mut self, sets: &[(Arc<PlacementRule>, u64)]) -> Option<Vec<PlacedPods>> {
        if sets.is_empty() {
            return Some(Vec::new());
        }
        self.effort +=
            sets.iter().map(|(rule, _)| 1 + rule.allowed.len() / LEAVES_PER_STEP).sum::<usize>() as u64;
        topology::place_all(self.room(), sets)
    }
}
