//! The baseline: what remained, at a job's age, of the latest waits.

use crate::calibration::LEVELS;

/// Fewer waits than this are too few to quote.
const LEAST_WAITS: usize = 10;

/// In seconds, the shortest first.
pub(crate) struct RecentWaits(Vec<f32>);

impl RecentWaits {
    pub(crate) fn new(waits: impl Iterator<Item = f32>) -> Self {
        let mut waits = Vec::from_iter(waits);
        waits.sort_unstable_by(f32::total_cmp);
        Self(waits)
    }

    /// A job that has outwaited them is taken to be at a random point of its wait.
    pub(crate) fn remaining_s(&self, age: f32) -> [f32; 3] {
        let longer = &self.0[self.0.partition_point(|wait| *wait <= age)..];
        LEVELS.map(|level| match longer.len() {
            ..LEAST_WAITS => age * level / (1.0 - level),
            count => longer[(level * count as f32) as usize] - age,
        })
    }
}
