//! Checks each quantile against what happened, to correct the next ones.

use std::array::from_fn;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::encoding::StartAndEnd;

pub(crate) const LEVELS: [f32; 3] = [0.1, 0.5, 0.9];
/// The range starts a little wide, because networks are surer of the jobs that they studied than new jobs bear out.
const FIRST_LOG_ODDS: [f32; 3] = [-2.3, 0.0, 2.3];
/// In log-odds. They keep the three in order.
const WIDEST_SHIFTS: [f32; 3] = [1.0, 0.5, 1.5];
/// Misses beyond the widest shift are still owed, up to so many times it.
const MOST_OWED: f32 = 2.7;

/// How far each quantile is moved, in log-odds.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Calibration([f32; 3]);

impl Calibration {
    /// The chances at which to read the networks' distribution.
    pub(crate) fn levels(&self) -> [f32; 3] {
        from_fn(|quantile| {
            let odds = (FIRST_LOG_ODDS[quantile] + self.0[quantile].min(WIDEST_SHIFTS[quantile])).exp();
            odds / (1.0 + odds)
        })
    }

    /// Nine hits of a p90 undo one miss, so its shift comes to rest where it holds nine times in ten.
    fn nudge(&mut self, quantile: usize, hit: bool, step: f32) {
        let (shift, widest) = (&mut self.0[quantile], WIDEST_SHIFTS[quantile]);
        *shift = (*shift + step * (LEVELS[quantile] - f32::from(hit))).clamp(-widest, MOST_OWED * widest);
    }
}

/// Quantiles that await their verdict, by instant. Judging at the start would hear of hits sooner than of misses.
#[derive(Debug, Default)]
pub(crate) struct PendingVerdicts(BTreeMap<i64, Vec<(usize, f32, StartAndEnd)>>);

impl PendingVerdicts {
    /// `step` is how far the verdict moves the quantile, in log-odds.
    pub(crate) fn expect(&mut self, quantile: usize, instant: i64, step: f32, outcome: StartAndEnd) {
        self.0.entry(instant).or_default().push((quantile, step, outcome));
    }

    /// Gives a verdict on every quantile before `now`.
    pub(crate) fn settle(&mut self, now: i64, calibration: &mut Calibration) {
        while let Some(due) = self.0.first_entry().filter(|due| *due.key() < now) {
            let (instant, quantiles) = due.remove_entry();
            for (quantile, step, outcome) in quantiles {
                let hit = outcome.started.is_some_and(|at| at <= instant);
                let withdrawn = !hit && outcome.ended.is_some_and(|at| at <= instant);
                if !withdrawn {
                    calibration.nudge(quantile, hit, step);
                }
            }
        }
    }
}
