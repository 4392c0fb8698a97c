//! What starts now hangs on the nodes that backfill itself has set aside for the jobs that wait.

use crate::rules::candidate::Candidate;
use crate::rules::space::{SOON, Slot, Time, offset};

/// The ends of the running jobs by partition, in order. They are given only where backfill's own estimates are not.
#[derive(Clone, Default)]
pub(super) struct RunningEnds(pub Vec<Vec<Time>>);

impl RunningEnds {
    /// Backfill does not try a job after each end, but after all those within a window that doubles from 30 s, and
    /// so may put its start later than need be (cons_tres/job_test.c, `_will_run_test`).
    fn estimate(&self, partition: usize, soonest: Time) -> Time {
        const FIRST_WINDOW: Time = 30;
        const MOST_AT_ONCE: usize = 200;
        let Some(ends @ [first, ..]) = self.0.get(partition).map(Vec::as_slice) else { return soonest };
        let windows = std::iter::successors(Some(FIRST_WINDOW), |window| window.checked_mul(2));
        let last = windows
            .map(|window| first.saturating_add(FIRST_WINDOW / 2 + window))
            .find(|last| *last >= soonest);
        let later = ends[ends.partition_point(|end| *end < soonest)..].iter().take(MOST_AT_ONCE);
        later.copied().take_while(|end| Some(*end) <= last).last().unwrap_or(soonest)
    }
}

/// Those that it shows as `SchedNodes`, or would choose once it sees the job, with the time from which it
/// keeps them. Beyond `bf_window` it gives a start and no nodes (backfill.c, `_attempt_backfill`).
pub(super) fn set_aside(
    candidate: &Candidate,
    slot: &Slot,
    is_first_task: bool,
    ends: &RunningEnds,
) -> Option<(Vec<usize>, Time)> {
    let Candidate { cluster, job, partition, .. } = candidate;
    let told =
        job.start.filter(|start| is_first_task && *start > cluster.now).map(|start| offset(cluster, start));
    let shown = job.planned_nodes.as_deref().filter(|_| is_first_task).map(|nodes| cluster.nodes_in(nodes));
    let backfill = cluster.config.as_ref().and_then(|config| config.backfill);
    let is_passed_over = backfill.is_some_and(|backfill| {
        let waited = job.eligible.map_or(0, |eligible| cluster.now.duration_since(eligible).as_secs());
        let is_minor = job.priority_in(&partition.name) < Some(backfill.min_prio_reserve)
            || waited < backfill.min_age_reserve_s;
        is_minor || slot.start > backfill.window_s
    });
    let (nodes, start) = match shown {
        Some(nodes) if nodes.is_empty() && told.is_some() && job.partitions.len() == 1 => return None,
        // Of a job in several partitions, it shows the nodes in just one.
        Some(nodes)
            if !nodes.is_empty() && nodes.iter().all(|node| partition.nodes.binary_search(node).is_ok()) =>
        {
            (nodes, told.unwrap_or(slot.start))
        }
        _ if is_passed_over => return None,
        _ => (slot.parts.iter().map(|(node, _)| *node).collect(), ends.estimate(partition.index, slot.start)),
    };
    let early_by = backfill.map_or(0, |backfill| {
        cluster.now.as_second().saturating_add(start).rem_euclid(backfill.resolution_s)
    });
    Some((nodes, (start - early_by).max(SOON)))
}
