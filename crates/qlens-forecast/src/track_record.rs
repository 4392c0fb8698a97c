//! How forecasts of waiting jobs have fared, beside the baseline. Each user's day counts once.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::calibration::LEVELS;
use crate::encoding::{GroupKey, StartAndEnd};
use crate::hazard::log_time;

/// A record of fewer users' days than this proves nothing.
const LEAST_USER_DAYS: u64 = 30;

/// A forecast of one waiting job, in seconds from `at`.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Look {
    pub(crate) at: i64,
    pub(crate) user: GroupKey,
    pub(crate) learned: [f32; 3],
    pub(crate) baseline: [f32; 3],
    pub(crate) outcome: StartAndEnd,
}

/// One way to forecast, over the looks of a [`Comparison`].
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct WaitingScores {
    /// The mean pinball loss of the three quantiles on ln(1 + wait / 60 s).
    pub loss: f64,
    /// Between the p50 and the start. For a job that still waits, it is the least that it can be.
    pub median_error_s: i64,
    pub mean_error_s: f64,
    /// Among forecasts whose p50, or p90, has passed. A job that still waits is a miss.
    pub within_p50: Option<f64>,
    pub within_p90: Option<f64>,
}

/// The learned forecast and the baseline, on the same looks at waiting jobs.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Comparison {
    pub looks: u64,
    pub user_days: u64,
    pub learned: WaitingScores,
    pub baseline: WaitingScores,
}

impl Comparison {
    /// As far as it is known at `now`. The first third of the looks and withdrawn jobs are left out.
    pub(crate) fn after_warm_up(looks: &[Look], now: i64) -> Self {
        let looks = &looks[looks.len() / 3..];
        let is_withdrawn =
            |look: &&Look| look.outcome.started.is_none() && look.outcome.ended.is_some_and(|at| at < now);
        let looks = Vec::from_iter(looks.iter().filter(|look| !is_withdrawn(look)));
        let user_day = |look: &Look| (look.user, look.at.div_euclid(86_400));
        let mut counts = FxHashMap::<_, f64>::default();
        looks.iter().for_each(|look| *counts.entry(user_day(look)).or_default() += 1.0);
        let weighted = Vec::from_iter(looks.iter().map(|look| (*look, counts[&user_day(look)].recip())));
        Self {
            looks: looks.len() as u64,
            user_days: counts.len() as u64,
            learned: WaitingScores::of(&weighted, now, |look| look.learned),
            baseline: WaitingScores::of(&weighted, now, |look| look.baseline),
        }
    }

    pub fn is_long_enough(&self) -> bool {
        self.user_days >= LEAST_USER_DAYS
    }

    /// Whether the learned forecast has been shown to be the better one.
    pub fn favours_learned(&self) -> bool {
        self.is_long_enough() && self.learned.loss < self.baseline.loss
    }

    /// Those of the one that forecasts go by.
    pub fn quoted(&self) -> WaitingScores {
        if self.favours_learned() { self.learned } else { self.baseline }
    }
}

impl WaitingScores {
    fn of(looks: &[(&Look, f64)], now: i64, said: fn(&Look) -> [f32; 3]) -> Self {
        let watched = |look: &Look| now.saturating_sub(look.at) as f32;
        let waited =
            |look: &Look| look.outcome.started.filter(|at| *at < now).map(|at| (at - look.at) as f32);
        let error = |look: &Look| match waited(look) {
            Some(wait) => (wait - said(look)[1]).abs(),
            None => (watched(look) - said(look)[1]).max(0.0),
        };
        let mean = |value: &dyn Fn(&Look) -> Option<f32>| {
            let values = looks.iter().filter_map(|(look, weight)| Some((f64::from(value(look)?), weight)));
            let (sum, total) =
                values.fold((0.0, 0.0), |(sum, all), (value, weight)| (sum + value * weight, all + weight));
            (total > 0.0).then(|| sum / total)
        };
        let within = |quantile: usize| {
            mean(&|look| {
                let wait = said(look)[quantile];
                (wait < watched(look)).then(|| f32::from(waited(look).is_some_and(|real| real <= wait)))
            })
        };
        let mut errors = Vec::from_iter(looks.iter().map(|(look, weight)| (error(look), *weight)));
        errors.sort_by(|a, b| a.0.total_cmp(&b.0));
        let mut to_half = errors.iter().map(|(_, weight)| weight).sum::<f64>() / 2.0;
        let median = errors.iter().find(|(_, weight)| {
            to_half -= weight;
            to_half <= 0.0
        });
        Self {
            loss: mean(&|look| Some(censored_loss(said(look), waited(look), watched(look)))).unwrap_or(0.0),
            median_error_s: median.map_or(0, |(error, _)| *error as i64),
            mean_error_s: mean(&|look| Some(error(look))).unwrap_or(0.0),
            within_p50: within(1),
            within_p90: within(2),
        }
    }
}

/// Nothing is known beyond the time for which a job was watched, so both the wait and the quantiles are cut there.
pub(crate) fn censored_loss(quantiles: [f32; 3], wait: Option<f32>, watched: f32) -> f32 {
    let loss = |(level, quantile): (f32, f32)| {
        let error = log_time(wait.unwrap_or(watched)) - log_time(quantile.min(watched));
        (level * error).max((level - 1.0) * error)
    };
    LEVELS.into_iter().zip(quantiles).map(loss).sum::<f32>() / LEVELS.len() as f32
}
