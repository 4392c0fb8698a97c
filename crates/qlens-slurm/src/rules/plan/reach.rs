//! How far down the line the controller looks.
//!
//! Its main pass stops at the first job of a partition that must wait, and backfill tries only so
//! many jobs. A job that neither reaches cannot start, even where there is room for it.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::timeline::{FOREVER, Time};
use crate::cluster::Cluster;

#[derive(Clone)]
pub(super) struct Reach {
    depth: usize,
    /// The latest starts of the jobs so far, as many as backfill tries before one more.
    latest: BinaryHeap<Reverse<Time>>,
    by_backfill: Time,
    /// By partition, when all its jobs so far have started.
    by_main_pass: Vec<Time>,
}

impl Reach {
    pub(super) fn new(cluster: &Cluster) -> Self {
        let depth = cluster.backfill_depth();
        Self {
            depth: depth.unwrap_or(1) as usize,
            latest: BinaryHeap::new(),
            by_backfill: if depth.is_some() { 0 } else { FOREVER },
            by_main_pass: vec![0; cluster.partitions.len()],
        }
    }

    /// When the next job of this partition is first tried. It never falls.
    pub(super) fn next(&self, partition: usize) -> Time {
        self.by_backfill.min(self.by_main_pass[partition])
    }

    pub(super) fn pass(&mut self, partition: usize, start: Time) {
        self.by_main_pass[partition] = self.by_main_pass[partition].max(start);
        self.latest.push(Reverse(start));
        if self.latest.len() >= self.depth {
            self.by_backfill = self.by_backfill.max(self.latest.pop().map_or(0, |Reverse(start)| start));
        }
    }
}
