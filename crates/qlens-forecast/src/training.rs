//! Makes a model from a history.

use jiff::Timestamp;
use qlens_model::{JobRecord, PoolSize};

use crate::encoding::PastRun;
use crate::learner::Effort;
use crate::model::LEAST_STARTS;
use crate::replay::Replay;
use crate::{Model, TooLittleHistory};

/// Training reads this many of the latest arrivals, and older jobs that overlap them.
const MOST_RECORDS: usize = 80_000;

/// Learns from what happened before `now`. Records may come in any order, but for those of one second.
pub fn train(records: &[JobRecord], pools: &[PoolSize], now: Timestamp) -> Result<Model, TooLittleHistory> {
    train_with(records, pools, now, Effort::FULL)
}

pub(crate) fn train_with(
    records: &[JobRecord],
    pools: &[PoolSize],
    now: Timestamp,
    effort: Effort,
) -> Result<Model, TooLittleHistory> {
    let mut arrivals: Vec<Timestamp> =
        records.iter().map(|record| record.eligible).filter(|&at| at < now).collect();
    arrivals.sort_unstable();
    let from = arrivals.get(arrivals.len().saturating_sub(MOST_RECORDS)).copied().unwrap_or(now);
    let overlaps = |record: &&JobRecord| record.eligible >= from || record.ended.is_none_or(|at| at >= from);
    let records: Vec<JobRecord> = records.iter().filter(overlaps).cloned().collect();
    let now = now.as_second();
    require_history(&records, now)?;

    let mut replay = Replay::new(&records, pools, effort);
    replay.run(now, |_| ());
    let mut model = replay.into_model(now);
    model.reach_s = now - from.as_second();
    Ok(model)
}

pub(crate) fn require_history(records: &[JobRecord], now: i64) -> Result<(), TooLittleHistory> {
    let starts = records.iter().filter_map(|record| PastRun::of(record).started);
    match starts.filter(|&at| at < now).count() as u64 {
        started if started < LEAST_STARTS => Err(TooLittleHistory { started, needed: LEAST_STARTS }),
        _ => Ok(()),
    }
}
