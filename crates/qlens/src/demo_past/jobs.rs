//! Jobs like the recorded ones, each of which waits a random part of what the plan gives its pattern.

use std::f64::consts::TAU;

use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};
use qlens_model::{JobRecord, Pool, Rules, Start, TimeLimits};

use super::units;

const REACH: SignedDuration = SignedDuration::from_hours(14 * 24);
/// For a job with no limit, or no planned start.
const USUAL_SPAN: SignedDuration = SignedDuration::from_hours(3);
const LONGEST_RUN: SignedDuration = SignedDuration::from_hours(12);
const SHORTEST_WAIT: SignedDuration = SignedDuration::from_mins(2);

struct Pattern {
    job: JobRecord,
    planned_wait: SignedDuration,
    longest_run: SignedDuration,
}

/// The same every time.
pub(super) fn simulate(rules: &dyn Rules) -> Vec<JobRecord> {
    let (snapshot, now) = (rules.snapshot(), rules.snapshot().taken_at);
    let pattern = |(job, start)| {
        let job = JobRecord::from_job(job)?;
        let planned_wait = match start {
            Some(Start::At(start)) => start.duration_since(now).max(SHORTEST_WAIT),
            Some(Start::Never(_)) => return None,
            Some(Start::After(_) | Start::Unknown(_)) => USUAL_SPAN,
            None => SHORTEST_WAIT,
        };
        Some(Pattern {
            planned_wait,
            longest_run: job.time_limit.unwrap_or(USUAL_SPAN).min(LONGEST_RUN),
            job,
        })
    };
    let patterns: Vec<Pattern> = snapshot
        .jobs
        .iter()
        .zip(rules.plan(qlens_model::Scenario::of(&TimeLimits)).starts)
        .filter_map(pattern)
        .collect();
    let mut rng = Rng::with_seed(1);
    let past = snapshot.pools.iter().flat_map(|pool| of_pool(pool, &patterns, now, rng.fork()));
    (0..).zip(past).map(|(number, job)| JobRecord { id: format!("past-{number}"), ..job }).collect()
}

/// Arrivals keep the pool about as busy as it was recorded, and come more often by day.
fn of_pool(pool: &Pool, patterns: &[Pattern], now: Timestamp, mut rng: Rng) -> Vec<JobRecord> {
    let is_here = |pattern: &&Pattern| pattern.job.pool == pool.name && units(&pattern.job, pool) > 0;
    let patterns: Vec<&Pattern> = patterns.iter().filter(is_here).collect();
    let Some(busy) = pool.capacity.busy.filter(|busy| *busy > 0) else { return Vec::new() };
    let (mut eligible, mut past) = (now - REACH, Vec::new());
    while let Some(pattern) = rng.choice(&patterns).filter(|_| eligible < now) {
        let wave = |days: f64| (TAU * eligible.as_second() as f64 / (days * 86_400.0)).cos();
        let crowding = 1.0 + 0.3 * wave(5.0);
        let started = eligible + pattern.planned_wait.mul_f64(crowding * (0.15 + 0.55 * rng.f64()));
        let run = pattern.longest_run.mul_f64(0.2 + 0.8 * rng.f64());
        let [started, ended] = [started, started + run].map(|time| Some(time).filter(|time| *time < now));
        past.push(JobRecord { tasks: 1, eligible, started, ended, ..pattern.job.clone() });
        let pause = 2.0 * rng.f64() / (1.0 - 0.6 * wave(1.0));
        eligible += run.mul_f64(pause * units(&pattern.job, pool) as f64 / busy as f64);
    }
    past
}
