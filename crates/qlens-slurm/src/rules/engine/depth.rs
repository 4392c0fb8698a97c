//! How far down the line the controller looks.
//!
//! Its main scheduler stops at the first job of a partition that must wait (job_scheduler.c, `_schedule`), and
//! backfill tries only `bf_max_job_test` jobs. A job that neither reaches cannot start, even where there is room for it.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::cluster::Cluster;
use crate::rules::space::{FOREVER, Time};

#[derive(Clone)]
pub(super) struct SchedulingDepth {
    depth: usize,
    /// The latest starts of the jobs so far, as many as backfill tries before one more.
    latest: BinaryHeap<Reverse<Time>>,
    by_backfill: Time,
    /// By partition, when all its jobs so far have started.
    by_main_scheduler: Vec<Time>,
}

impl SchedulingDepth {
    pub(super) fn new(cluster: &Cluster, now: Time) -> Self {
        let depth = cluster.backfill().map(|backfill| backfill.max_job_test);
        Self {
            depth: depth.unwrap_or(1) as usize,
            latest: BinaryHeap::new(),
            by_backfill: if depth.is_some() { now } else { FOREVER },
            by_main_scheduler: vec![now; cluster.partitions.len()],
        }
    }

    /// When the next job of this partition is first tried. It never falls.
    pub(super) fn first_try(&self, partition: usize) -> Time {
        self.by_backfill.min(self.by_main_scheduler[partition])
    }

    pub(super) fn count(&mut self, partition: usize, start: Time) {
        self.by_main_scheduler[partition] = self.by_main_scheduler[partition].max(start);
        self.latest.push(Reverse(start));
        if self.latest.len() >= self.depth {
            self.by_backfill = self.by_backfill.max(self.latest.pop().map_or(0, |Reverse(start)| start));
        }
    }
}
