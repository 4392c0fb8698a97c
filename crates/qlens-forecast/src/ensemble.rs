//! Networks that forecast together.

use serde::{Deserialize, Serialize};

use crate::calibration::Calibration;
use crate::features::Features;
use crate::hazard::quantiles;
use crate::network::{Network, Scale};

/// Jobs that go through the networks together.
pub(crate) const BATCH: usize = 256;
/// Networks are wild where they have seen nothing, so a p50 is at most the longest known wait, and a p90 so many times it.
const MOST_TIMES_LONGEST: f32 = 8.0;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Ensemble {
    pub(crate) scale: Scale,
    pub(crate) networks: Vec<Network>,
    pub(crate) calibration: Calibration,
}

impl Ensemble {
    pub(crate) fn new(networks: Vec<Network>) -> Self {
        Self { scale: Scale::new(), networks, calibration: Calibration::default() }
    }

    /// The p10, p50 and p90 of the seconds that each job has still to wait.
    pub(crate) fn waits_s(&self, jobs: &[Features]) -> Vec<[f32; 3]> {
        let (mut waits, levels) = (Vec::with_capacity(jobs.len()), self.calibration.levels());
        for batch in jobs.chunks(BATCH) {
            let batch: Vec<&Features> = batch.iter().collect();
            let scaled = self.scale.apply(&batch);
            let passes: Vec<_> =
                self.networks.iter().map(|network| network.forward(scaled.clone())).collect();
            waits.extend(batch.iter().enumerate().map(|(row, job)| {
                let opinions: Vec<&[f32]> = passes.iter().map(|pass| pass.output_row(row)).collect();
                let [p10, p50, p90] = quantiles(&opinions, &job.candidates, levels);
                let p50 = p50.min(job.longest_s);
                [p10.min(p50), p50, p90.min(job.longest_s * MOST_TIMES_LONGEST).max(p50)]
            }));
        }
        waits
    }
}
