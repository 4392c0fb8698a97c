//! Checks forecasts against what happened, to correct the next ones and to keep a track record.

use std::collections::{BTreeMap, VecDeque};

use jiff::SignedDuration;
use serde::{Deserialize, Serialize};

use crate::encoding::PastRun;
use crate::hazard::PROMPT_S;

pub(crate) const LEVELS: [f32; 3] = [0.1, 0.5, 0.9];
/// The track record covers this many of the latest forecasts.
const RECORD_LENGTH: usize = 5000;

/// How forecasts made on arrival have fared at this site, each made before its outcome was known.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct CoverageCounts {
    /// Jobs that were given a forecast and have started.
    pub samples: u64,
    /// The median distance between their p50 and their start.
    pub median_error: SignedDuration,
    /// The share that started by their p90, among jobs whose p90 was over a minute away and has
    /// passed. One that still waits is a miss. `None` if there was no such job.
    pub within_p90: Option<f64>,
}

/// How far one verdict moves the p90, in log-odds. Verdicts come late and in bursts, so it is small.
const STEP: f32 = 0.002;
const WIDEST_SHIFT: f32 = 1.5;
/// Misses beyond the widest shift are still owed, up to this.
const MOST_OWED: f32 = 4.0;

/// How far the p90 is moved, in log-odds: for new jobs, and for jobs that have waited.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Calibration([f32; 2]);

impl Calibration {
    /// The chances at which to read the networks' distribution. The range starts a little wide,
    /// because networks are surer of the jobs that they studied than new jobs bear out.
    pub(crate) fn levels(&self, has_waited: bool) -> [f32; 3] {
        let odds = 10.0 * self.0[usize::from(has_waited)].min(WIDEST_SHIFT).exp();
        [0.09, 0.5, odds / (1.0 + odds)]
    }

    /// Nine hits undo one miss, so the shift comes to rest where the p90 holds nine times in ten.
    fn nudge(&mut self, has_waited: bool, hit: bool) {
        let shift = &mut self.0[usize::from(has_waited)];
        *shift = (*shift + STEP * (LEVELS[2] - f32::from(hit))).clamp(-WIDEST_SHIFT, MOST_OWED);
    }
}

/// Forecasts that await their verdict, and the latest verdicts.
#[derive(Debug, Default)]
pub(crate) struct ForecastChecker {
    /// By p90. Judging at the start instead would hear of hits sooner than of misses.
    due: BTreeMap<i64, Vec<(bool, PastRun)>>,
    hits: VecDeque<bool>,
    errors: VecDeque<i64>,
}

impl ForecastChecker {
    pub(crate) fn expect(&mut self, now: i64, p90_s: i64, has_waited: bool, outcome: PastRun) {
        // Prompt starts are easy to foresee, and would flatter the rest.
        if p90_s > PROMPT_S as i64 {
            self.due.entry(now + p90_s).or_default().push((has_waited, outcome));
        }
    }

    pub(crate) fn note_error(&mut self, seconds: i64) {
        push_latest(&mut self.errors, seconds.abs());
    }

    /// Gives a verdict on every p90 before `now`.
    pub(crate) fn settle(&mut self, now: i64, calibration: &mut Calibration) {
        while let Some(due) = self.due.first_entry().filter(|due| *due.key() < now) {
            let (p90, forecasts) = due.remove_entry();
            for (has_waited, outcome) in forecasts {
                let hit = outcome.started.is_some_and(|at| at <= p90);
                let withdrawn = !hit && outcome.ended.is_some_and(|at| at <= p90);
                if !withdrawn {
                    calibration.nudge(has_waited, hit);
                    if !has_waited {
                        push_latest(&mut self.hits, hit);
                    }
                }
            }
        }
    }

    pub(crate) fn track_record(&self) -> CoverageCounts {
        let mut errors = Vec::from(self.errors.clone());
        errors.sort_unstable();
        let hits = self.hits.iter().filter(|&&hit| hit).count();
        CoverageCounts {
            samples: errors.len() as u64,
            median_error: SignedDuration::from_secs(errors.get(errors.len() / 2).copied().unwrap_or(0)),
            within_p90: (!self.hits.is_empty()).then(|| hits as f64 / self.hits.len() as f64),
        }
    }
}

fn push_latest<T>(latest: &mut VecDeque<T>, value: T) {
    if latest.len() == RECORD_LENGTH {
        latest.pop_front();
    }
    latest.push_back(value);
}
