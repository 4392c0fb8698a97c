//! How long jobs like a given one have run, as a distribution to draw from.

use jiff::SignedDuration;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::calibration::LEVELS;
use crate::encoding::{CLASS, EncodedJob, GroupKey, KIND, POOL, REQUEST, USER};

/// Each group keeps this many of its latest runs.
const KEPT_RUNS: usize = 24;
/// The most alike first.
const LIKE_JOBS: [usize; 5] = [REQUEST, KIND, USER, CLASS, POOL];
/// What is less alike counts as this many runs of a group.
const WEIGHT_OF_THE_REST: f32 = 0.7;
/// Less alike groups are left out once they could have no more than this share.
const NEGLIGIBLE: f32 = 0.06;
/// A job that has outrun all others and has no limit is taken to run so many times its age.
const OUTRUNS: [f32; 3] = [1.1, 1.7, 4.0];
pub(crate) const DEFAULT_RUN_S: f32 = 3600.0;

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

/// Whole runs in seconds, each with its chance. It is never empty.
#[derive(Debug, Clone)]
pub(crate) struct RunDistribution(Vec<(f32, f32)>);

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

    /// For a job that has run for `age` seconds. Each group of like jobs leaves a share to the next.
    pub(crate) fn distribution(&self, job: &EncodedJob, age: f32) -> RunDistribution {
        let (mut chances, mut left) = (Vec::with_capacity(2 * KEPT_RUNS), 1.0);
        for group in LIKE_JOBS {
            let from = chances.len();
            // A later run counts for more.
            let weights = std::iter::successors(Some(1.0), |weight| Some(weight * 0.9));
            chances.extend(self.runs(job, group).rev().zip(weights).filter(|(run, _)| *run > age));
            let total = chances[from..].iter().map(|(_, weight)| weight).sum::<f32>() + WEIGHT_OF_THE_REST;
            chances[from..].iter_mut().for_each(|(_, weight)| *weight *= left / total);
            left *= WEIGHT_OF_THE_REST / total;
            if left < NEGLIGIBLE {
                break;
            }
        }
        match job.limit {
            Some(limit) => chances.push((limit.max(age), left)),
            None if chances.is_empty() && age == 0.0 => chances.push((DEFAULT_RUN_S, left)),
            None => {
                let longest = chances.iter().fold(age, |longest, (run, _)| longest.max(*run));
                chances.extend(OUTRUNS.map(|factor| (longest * factor, left / OUTRUNS.len() as f32)));
            }
        }
        RunDistribution(chances)
    }

    /// Whether any job of its pool has ended.
    pub(crate) fn knows(&self, job: &EncodedJob) -> bool {
        self.0.contains_key(&job.keys[POOL])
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

impl RunDistribution {
    pub(crate) fn quantiles(mut self) -> RunQuantiles {
        self.0.sort_by(|a, b| a.0.total_cmp(&b.0));
        let [p10, p50, p90] = LEVELS.map(|level| SignedDuration::from_secs(self.draw(level).round() as i64));
        RunQuantiles { p10, p50, p90, samples: self.0.len() as u64 - 1 }
    }

    /// `chance` is uniform from 0 to 1.
    pub(crate) fn draw(&self, chance: f32) -> f32 {
        let mut passed = 0.0;
        let drawn = self.0.iter().find(|(_, weight)| {
            passed += weight;
            passed > chance
        });
        drawn.or(self.0.last()).map_or(DEFAULT_RUN_S, |(run, _)| *run)
    }
}
