//! Makes a model from a history.

use jiff::Timestamp;
use qlens_model::{JobRecord, PoolSize};

use crate::arrivals::ArrivalLog;
use crate::blend::BlendLosses;
use crate::encoding::{JobEncoder, StartAndEnd};
use crate::replay::Replay;
use crate::walk::{Effort, Walk};
use crate::{Comparison, Model, TooLittleHistory};

const LEAST_STARTS: u64 = 200;
/// Training reads this many of the latest arrivals, and older jobs that overlap them.
const MOST_RECORDS: usize = 80_000;
/// It reaches no further back than this, unless that leaves fewer arrivals than it studies.
const MOST_DAYS: i64 = 90;
/// Of its arrivals, it forecasts and studies about so many.
const STUDIED_ARRIVALS: usize = 6_000;

/// Learns from what happened before `now`. Records may come in any order, but for those of one second.
pub fn train(records: &[JobRecord], pools: &[PoolSize], now: Timestamp) -> Result<Model, TooLittleHistory> {
    train_with(records, pools, now, Effort::FULL)
}

/// Run times and recent waits alone, which is all that a made-up past is worth.
pub fn train_briefly(
    records: &[JobRecord],
    pools: &[PoolSize],
    now: Timestamp,
) -> Result<Model, TooLittleHistory> {
    train_with(records, pools, now, Effort { learns: false, ..Effort::FULL })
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
    let recent = arrivals.iter().filter(|at| now.duration_since(**at).as_hours() < 24 * MOST_DAYS).count();
    let count = recent.clamp(STUDIED_ARRIVALS, MOST_RECORDS);
    let from = arrivals.get(arrivals.len().saturating_sub(count)).copied().unwrap_or(now);
    let overlaps = |record: &&JobRecord| record.eligible >= from || record.ended.is_none_or(|at| at >= from);
    let records: Vec<JobRecord> = records.iter().filter(overlaps).cloned().collect();
    let now = now.as_second();
    require_history(&records, now)?;

    let encoder = JobEncoder::new(pools);
    let mut walk = Walk::new(Replay::new(&records, &encoder), effort, STUDIED_ARRIVALS as f32 / count as f32);
    walk.run(now, |_| ());
    Ok(Model {
        trained_at: now,
        reach_s: now - from.as_second(),
        comparison: Comparison::after_warm_up(&walk.looks, now),
        arrivals: ArrivalLog::default(),
        encoder,
        stats: walk.replay.stats,
        arriving: walk.arriving.learner.ensemble,
        waiting: walk.waiting.learner.ensemble,
        blend: BlendLosses::default(),
    })
}

pub(crate) fn require_history(records: &[JobRecord], now: i64) -> Result<(), TooLittleHistory> {
    let starts = records.iter().filter_map(|record| StartAndEnd::of(record).started);
    match starts.filter(|&at| at < now).count() as u64 {
        started if started < LEAST_STARTS => Err(TooLittleHistory { started, needed: LEAST_STARTS }),
        _ => Ok(()),
    }
}
