//! A rough backfill plan, on a grid of times that grows coarser with distance.
//!
//! The grid makes placing a job cost the same however long the queue is. The plan is only a clue
//! for the network, which learns how far to trust it.

use std::sync::LazyLock;

const SLOTS: usize = 64;
/// Where each slot begins, in seconds from now, and where the last one ends: after about 3 months.
static EDGES: LazyLock<[f32; SLOTS + 1]> =
    LazyLock::new(|| std::array::from_fn(|slot| 60.0 * (1.2f32.powi(slot as i32) - 1.0)));

/// The units free in each slot.
#[derive(Debug, Clone)]
pub(crate) struct Timetable {
    free: [f32; SLOTS],
    capacity: f32,
}

impl Timetable {
    /// `running` gives each job's size and the seconds that it has left.
    pub(crate) fn new(capacity: f32, running: impl Iterator<Item = (f32, f32)>) -> Self {
        let edges = &*EDGES;
        let mut freed = [0.0; SLOTS + 1];
        for (size, left) in running {
            freed[edges[..SLOTS].partition_point(|&edge| edge < left).max(1)] += size;
        }
        let capacity = capacity.max(freed.iter().sum());
        let mut free = [0.0; SLOTS];
        let mut busy = 0.0;
        for slot in (0..SLOTS).rev() {
            busy += freed[slot + 1];
            free[slot] = capacity - busy;
        }
        Self { free, capacity }
    }

    pub(crate) fn free_now(&self) -> f32 {
        self.free[0]
    }

    /// Seconds until `size` units are free for `run` seconds.
    pub(crate) fn earliest(&self, size: f32, run: f32) -> f32 {
        EDGES[self.first_slot(size, run)]
    }

    /// Books the earliest room, and returns the seconds until it.
    pub(crate) fn book(&mut self, size: f32, run: f32) -> f32 {
        let edges = &*EDGES;
        let first = self.first_slot(size, run);
        let end = edges[first] + run;
        for slot in (first..SLOTS).take_while(|&slot| edges[slot] < end) {
            let share = ((end - edges[slot]) / (edges[slot + 1] - edges[slot])).min(1.0);
            self.free[slot] -= share * size.min(self.capacity);
        }
        edges[first]
    }

    fn first_slot(&self, size: f32, run: f32) -> usize {
        let edges = &*EDGES;
        let needed = size.min(self.capacity) * 0.999;
        let mut first = 0;
        for slot in 0..SLOTS {
            if self.free[slot] < needed {
                first = slot + 1;
            } else if edges[slot + 1] >= edges[first] + run {
                break;
            }
        }
        first
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_job_fills_the_gap_before_a_booking_and_a_long_one_waits() {
        let mut plan = Timetable::new(8.0, [(6.0, 3600.0)].into_iter());
        let whole_machine = plan.book(8.0, 7200.0);
        assert!((3600.0..4400.0).contains(&whole_machine));
        assert_eq!(plan.earliest(2.0, 1800.0), 0.0);
        // To within one slot of the grid.
        assert!(plan.earliest(2.0, 7200.0) >= (whole_machine + 7200.0) / 1.2);
    }
}
