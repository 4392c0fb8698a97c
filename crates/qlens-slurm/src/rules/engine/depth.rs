//! How far down the line the controller looks.
//!
//! Its main scheduler gives up on a partition's nodes at the first job that must wait there (job_scheduler.c,
//! `_schedule`), and backfill tries only so many jobs (backfill.c, `_job_exceeds_max_bf_param`). A job that
//! neither reaches cannot start, even where there is room for it.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};

use foldhash::HashMap;

use crate::cluster::{Backfill, Cluster, Job};
use crate::rules::space::{FOREVER, Time};

/// For each partition, the different sets of partitions that its nodes are in.
pub(super) struct Overlaps(Vec<BTreeSet<Vec<usize>>>);

impl Overlaps {
    pub(super) fn new(cluster: &Cluster) -> Self {
        let mut by_node = vec![Vec::new(); cluster.nodes.len()];
        for partition in &cluster.partitions {
            partition.nodes.iter().for_each(|node| by_node[*node].push(partition.index));
        }
        let sets = |nodes: &[usize]| {
            BTreeSet::from_iter(nodes.iter().map(|node| &by_node[*node])).into_iter().cloned().collect()
        };
        Self(cluster.partitions.iter().map(|partition| sets(&partition.nodes)).collect())
    }
}

/// The jobs of a group that backfill has tried so far.
#[derive(Clone, Default)]
struct Tried {
    /// The latest starts, of as many as it tries before one more.
    latest: BinaryHeap<Reverse<Time>>,
    /// When it first gets to the next.
    next_at: Time,
}

impl Tried {
    fn count(&mut self, start: Time, most: u32) {
        self.latest.push(Reverse(start));
        if self.latest.len() >= most as usize {
            self.next_at = self.next_at.max(self.latest.pop().map_or(0, |Reverse(start)| start));
        }
    }
}

/// A user, an account and a partition, of which those that are set make the group.
type Group<'a> = (Option<&'a str>, Option<&'a str>, Option<usize>);

#[derive(Clone)]
pub(super) struct SchedulingDepth<'a> {
    backfill: Option<Backfill>,
    overlaps: &'a Overlaps,
    all: Tried,
    groups: HashMap<Group<'a>, Tried>,
    /// By partition, when all its jobs so far have started.
    drained_at: Vec<Time>,
}

impl<'a> SchedulingDepth<'a> {
    pub(super) fn new(cluster: &Cluster, overlaps: &'a Overlaps, now: Time) -> Self {
        let backfill = cluster.backfill();
        let all = Tried { next_at: if backfill.is_some() { now } else { FOREVER }, ..Tried::default() };
        Self {
            backfill,
            overlaps,
            all,
            groups: HashMap::default(),
            drained_at: vec![now; cluster.partitions.len()],
        }
    }

    /// Each group that the job is in, with how many of it backfill tries.
    fn groups<'j>(&self, job: &'j Job, partition: usize) -> impl Iterator<Item = (Group<'j>, u32)> + use<'j> {
        let (user, account, partition) = (job.user.as_deref(), job.account.as_deref(), Some(partition));
        let groups = self.backfill.map(|backfill| {
            [
                ((user, None, None), backfill.max_job_user),
                ((None, None, partition), backfill.max_job_part),
                ((user, account, None), backfill.max_job_assoc),
                ((user, None, partition), backfill.max_job_user_part),
            ]
        });
        groups.into_iter().flatten().filter_map(|(group, most)| Some((group, most?)))
    }

    fn by_main_scheduler(&self, partition: usize) -> Time {
        let opens_at = |set: &Vec<usize>| set.iter().map(|other| self.drained_at[*other]).max();
        self.overlaps.0[partition].iter().filter_map(opens_at).min().unwrap_or(self.drained_at[partition])
    }

    pub(super) fn by_backfill(&self, job: &'a Job, partition: usize) -> Time {
        let groups = self.groups(job, partition).filter_map(|(group, _)| self.groups.get(&group));
        groups.fold(self.all.next_at, |latest, tried| latest.max(tried.next_at))
    }

    /// No further job of the partition is tried before this. It never falls.
    pub(super) fn floor(&self, partition: usize) -> Time {
        self.all.next_at.min(self.by_main_scheduler(partition))
    }

    pub(super) fn first_try(&self, job: &'a Job, partition: usize) -> Time {
        self.by_backfill(job, partition).min(self.by_main_scheduler(partition))
    }

    pub(super) fn count(&mut self, job: &'a Job, partition: usize, start: Time) {
        // A job that waits inside a reservation holds up only that.
        if job.request.shape.reservation.is_none() {
            self.drained_at[partition] = self.drained_at[partition].max(start);
        }
        for (group, most) in self.groups(job, partition) {
            self.groups.entry(group).or_default().count(start, most);
        }
        self.backfill.inspect(|backfill| self.all.count(start, backfill.max_job_test));
    }
}
