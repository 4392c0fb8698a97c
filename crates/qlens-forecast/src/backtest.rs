//! Measures the forecast on a history, beside the simplest rival: quoting recent waits.

use std::collections::HashMap;

use qlens_model::{JobRecord, PoolSize};
use serde::Serialize;

use crate::calibration::LEVELS;
use crate::encoding::{JobEncoder, StartAndEnd};
use crate::hazard::PROMPT_S;
use crate::replay::Replay;
use crate::training::require_history;
use crate::walk::{Effort, Walk};
use crate::{Comparison, TooLittleHistory};

/// Rolling quantiles are those of this many of the pool's latest starts.
const ROLLING_STARTS: usize = 200;

/// The forecasts that a history would have had, and how good they were.
#[derive(Debug, Clone, PartialEq)]
pub struct Backtest {
    /// One for each job after the first fifth, which is warm-up, in order of arrival.
    pub predictions: Vec<Prediction>,
    pub forecast: Scores,
    pub rolling: Scores,
    /// For jobs that have waited, with networks that are up to a day old.
    pub in_use: Comparison,
}

/// The wait forecast for a job when it arrived.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Prediction {
    pub id: String,
    pub p10_s: i64,
    pub p50_s: i64,
    pub p90_s: i64,
    /// `None` if it never started, and then it is not scored.
    pub wait_s: Option<i64>,
}

/// Figures are `None` where no job counts towards them.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Scores {
    pub jobs: u64,
    /// The mean pinball loss of the three quantiles on ln(1 + wait / 60 s).
    pub loss: Option<f64>,
    /// Between the p50 and the wait.
    pub mean_error_s: Option<f64>,
    pub median_error_s: Option<i64>,
    /// The share that started by their p90, among jobs whose p90 was over a minute.
    pub within_p90: Option<f64>,
}

/// Forecasts each job on arrival from what was known then. `progress` hears of jobs done and in all.
pub fn backtest(
    records: &[JobRecord],
    pools: &[PoolSize],
    progress: impl FnMut(usize, usize),
) -> Result<Backtest, TooLittleHistory> {
    backtest_with(records, pools, progress, Effort::FULL)
}

pub(crate) fn backtest_with(
    records: &[JobRecord],
    pools: &[PoolSize],
    mut progress: impl FnMut(usize, usize),
    effort: Effort,
) -> Result<Backtest, TooLittleHistory> {
    require_history(records, i64::MAX)?;
    let mut walk = Walk::new(Replay::new(records, &JobEncoder::new(pools)), effort, 1.0);
    let end = records.iter().map(|record| record.eligible.as_second() + 1).max().unwrap_or(0);
    walk.run(end, |done| progress(done, records.len()));

    let starts = starts_by_pool(records);
    let (mut predictions, mut ours, mut rolling) = (Vec::new(), Vec::new(), Vec::new());
    for (index, forecast) in walk.on_arrival.into_iter().skip(records.len() / 5) {
        let forecast = forecast.map(|wait| wait.round() as i64);
        let record = &records[index];
        let eligible = record.eligible.as_second();
        let wait_s = StartAndEnd::of(record).started.map(|at| at - eligible);
        let [p10_s, p50_s, p90_s] = forecast;
        predictions.push(Prediction { id: record.id.clone(), p10_s, p50_s, p90_s, wait_s });
        if let Some(wait) = wait_s {
            ours.push((wait, forecast));
            rolling.push((wait, rolling_quantiles(&starts[record.pool.as_str()], eligible)));
        }
    }
    Ok(Backtest {
        predictions,
        forecast: Scores::of(&ours),
        rolling: Scores::of(&rolling),
        in_use: Comparison::after_warm_up(&walk.looks, end),
    })
}

/// Each start and the wait that it ended, in order.
fn starts_by_pool(records: &[JobRecord]) -> HashMap<&str, Vec<(i64, i64)>> {
    let mut starts = HashMap::<_, Vec<_>>::new();
    for record in records {
        let start = StartAndEnd::of(record).started.map(|at| (at, at - record.eligible.as_second()));
        starts.entry(record.pool.as_str()).or_default().extend(start);
    }
    starts.values_mut().for_each(|starts| starts.sort_by_key(|&(at, _)| at));
    starts
}

fn rolling_quantiles(starts: &[(i64, i64)], now: i64) -> [i64; 3] {
    let known = &starts[..starts.partition_point(|&(at, _)| at < now)];
    let mut waits: Vec<i64> = known.iter().rev().take(ROLLING_STARTS).map(|&(_, wait)| wait).collect();
    waits.sort_unstable();
    LEVELS.map(|level| waits.get((level * (waits.len() as f32 - 1.0)).round() as usize).copied().unwrap_or(0))
}

impl Scores {
    fn of(pairs: &[(i64, [i64; 3])]) -> Self {
        let log = |seconds: i64| (seconds as f64 / 60.0).ln_1p();
        let losses = pairs.iter().flat_map(|&(wait, quantiles)| {
            LEVELS.map(f64::from).into_iter().zip(quantiles).map(move |(level, quantile)| {
                let error = log(wait) - log(quantile);
                (level * error).max((level - 1.0) * error)
            })
        });
        let mut errors: Vec<i64> = pairs.iter().map(|(wait, [_, p50, _])| (wait - p50).abs()).collect();
        errors.sort_unstable();
        let told_to_wait = pairs.iter().filter(|(_, [.., p90])| *p90 > PROMPT_S as i64);
        Self {
            jobs: pairs.len() as u64,
            loss: mean(losses),
            mean_error_s: mean(errors.iter().map(|&error| error as f64)),
            median_error_s: errors.get(errors.len() / 2).copied(),
            within_p90: mean(told_to_wait.map(|(wait, [.., p90])| f64::from(wait <= p90))),
        }
    }
}

fn mean(values: impl Iterator<Item = f64>) -> Option<f64> {
    let (count, sum) = values.fold((0.0, 0.0), |(count, sum), value| (count + 1.0, sum + value));
    (count > 0.0).then(|| sum / count)
}
