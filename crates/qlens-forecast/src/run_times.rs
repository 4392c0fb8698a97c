//! How long jobs like a given one have run, as a distribution to draw from.

use jiff::SignedDuration;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::encoding::{CLASS, EncodedJob, GroupKey, KIND, POOL, REQUEST, USER};

/// Each group keeps this many of its latest runs.
const KEPT_RUNS: usize = 24;
/// The most alike first.
const LIKE_JOBS: [usize; 5] = [REQUEST, KIND, USER, CLASS, POOL];

/// The whole run that a job stays within one time in ten, half of the time, and nine times in ten.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct RunQuantiles {
    pub p10: SignedDuration,
    pub p50: SignedDuration,
    pub p90: SignedDuration,
    /// The runs that they are taken from.
    pub samples: u64,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
struct Run {
    seconds: f32,
    limit: Option<f32>,
}

/// The latest runs of each group, the latest last.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct RunLog(FxHashMap<GroupKey, Vec<Run>>);

impl RunLog {
    pub(crate) fn add(&mut self, job: &EncodedJob, seconds: f32) {
        for group in LIKE_JOBS {
            let runs = self.0.entry(job.keys[group]).or_default();
            runs.drain(..runs.len().saturating_sub(KEPT_RUNS - 1));
            runs.push(Run { seconds, limit: job.limit });
        }
    }

    pub(crate) fn retain(&mut self, keeps: impl Fn(GroupKey) -> bool) {
        self.0.retain(|key, _| keeps(*key));
    }

    /// Of jobs of the same name, size and limit that ran for longer than `age`; the user's own if there are enough.
    pub(crate) fn of_same_name(&self, job: &EncodedJob, age: f32) -> Option<RunQuantiles> {
        let longer = |group: usize| Vec::from_iter(self.runs(job, group).filter(|run| *run >= age));
        let mut runs = Some(longer(REQUEST)).filter(|own| own.len() >= 3).unwrap_or_else(|| longer(KIND));
        runs.sort_by(f32::total_cmp);
        let last = runs.len().checked_sub(1)? as f32;
        // The ends are rounded outwards, since a few runs understate the spread.
        let [p10, p50, p90] = [(0.1 * last).floor(), (0.5 * last).round(), (0.9 * last).ceil()]
            .map(|rank| SignedDuration::from_secs(runs[rank as usize].round() as i64));
        Some(RunQuantiles { p10, p50, p90, samples: runs.len() as u64 })
    }

    /// Each as the same share of this job's limit as it was of its own.
    fn runs(&self, job: &EncodedJob, group: usize) -> impl DoubleEndedIterator<Item = f32> {
        let runs = self.0.get(&job.keys[group]).map_or(&[][..], Vec::as_slice);
        runs.iter().map(|run| match (job.limit, run.limit) {
            (Some(own), Some(theirs)) => own * (run.seconds / theirs).min(1.0),
            (Some(own), None) => run.seconds.min(own),
            (None, _) => run.seconds,
        })
    }
}
