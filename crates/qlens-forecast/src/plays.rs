//! The real queue, played several times by its scheduler's engine under drawn run times and likely arrivals.
//!
//! Each early end would make a scheduler plan anew, which takes too long and was measured to gain nothing. So it is
//! told each run time beforehand, and arrivals come in a few batches.

use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};
use qlens_model::{Arrival, Job, JobRecord, JobState, Rules, RunTimes, Scenario, Shape, Snapshot, Start};
use rustc_hash::FxHashMap;

use crate::arrivals::ArrivalLog;
use crate::calibration::LEVELS;
use crate::encoding::JobEncoder;
use crate::run_times::RunLog;

/// Fewer plays than this give no range.
const LEAST_PLAYS: usize = 3;
const MOST_PLAYS: usize = 16;
/// The open jobs of all plays together, which bounds the time that they take.
const MOST_JOBS_PLAYED: usize = 12_000;
const MOST_ARRIVALS: usize = 100;
const ARRIVAL_BATCHES: usize = 3;
/// Arrivals go on for so many times the wait of most of the present queue.
const ARRIVAL_SPAN: f32 = 1.5;
/// An array's tasks share one run time in a play, which is the mean of up to so many draws.
const ARRAY_DRAWS: u64 = 4;

/// The p10, p50 and p90 of the seconds to a start, over the plays.
pub(crate) type PlayedWait = [f32; 3];

/// The draws for one snapshot's plays.
pub(crate) struct Plays<'a> {
    rules: &'a dyn Rules,
    /// By job, its whole run in each play. A job that is missing runs to its limit.
    runs: FxHashMap<&'a str, Vec<SignedDuration>>,
    count: usize,
}

struct DrawnRunTimes<'a> {
    plays: &'a Plays<'a>,
    play: usize,
}

impl RunTimes for DrawnRunTimes<'_> {
    fn reserved(&self, job: &Job) -> Option<SignedDuration> {
        self.plays.runs.get(job.id.as_str()).map(|runs| runs[self.play]).or(job.time_limit)
    }
}

impl<'a> Plays<'a> {
    /// `None` if the queue is too long to be played often enough.
    pub(crate) fn new(rules: &'a dyn Rules, encoder: &JobEncoder, log: &RunLog) -> Option<Self> {
        let snapshot = rules.snapshot();
        let open = || snapshot.jobs.iter().filter(|job| job.state != JobState::Ended);
        let size = open().fold(0, |tasks: usize, job| tasks.saturating_add(job.tasks.max(1) as usize));
        let count = (MOST_JOBS_PLAYED / size.max(1)).min(MOST_PLAYS);
        if count < LEAST_PLAYS {
            return None;
        }
        let mut rng = Rng::with_seed(5);
        let runs = |job: &'a Job| {
            let encoded =
                encoder.encode(&JobRecord::in_pool(job, &job.places.first()?.pool, snapshot.taken_at));
            let distribution =
                log.knows(&encoded).then(|| log.distribution(&encoded, age_s(snapshot, job)))?;
            let draws = job.tasks.clamp(1, ARRAY_DRAWS);
            let mut runs = vec![0.0; count];
            for _ in 0..draws {
                // Each play takes its own share of the distribution, so that a few plays cover all of it.
                let mut shares = Vec::from_iter(0..count);
                rng.shuffle(&mut shares);
                for (run, share) in runs.iter_mut().zip(shares) {
                    *run += distribution.draw((share as f32 + rng.f32()) / count as f32) / draws as f32;
                }
            }
            let whole = |run: f32| {
                SignedDuration::from_secs(run.ceil().max(1.0) as i64)
                    .min(job.time_limit.unwrap_or(SignedDuration::MAX))
            };
            Some((job.id.as_str(), runs.into_iter().map(whole).collect()))
        };
        Some(Self { rules, runs: open().filter_map(runs).collect(), count })
    }

    fn run_times(&self, play: usize) -> DrawnRunTimes<'_> {
        DrawnRunTimes { plays: self, play }
    }

    /// By index in the snapshot's jobs. A job that some play gives no start has none.
    pub(crate) fn of_queue(&self, log: &ArrivalLog) -> Vec<Option<PlayedWait>> {
        let now = self.rules.snapshot().taken_at;
        // Only what arrives while the present queue waits can overtake it.
        let unhindered = self.rules.plan(Scenario::of(&self.run_times(0))).starts;
        let mut waits = Vec::from_iter(unhindered.iter().filter_map(|start| wait_s(now, start.as_ref())));
        waits.sort_by(f32::total_cmp);
        let span_s = waits.get(waits.len() * 9 / 10).map_or(0, |wait| (ARRIVAL_SPAN * wait) as i64);

        let mut rng = Rng::with_seed(6);
        let play = |play: usize| {
            let mut arrivals = Vec::from_iter(log.draw(now, span_s, &mut rng).take(MOST_ARRIVALS));
            tell_in_batches(&mut arrivals);
            self.rules.plan(Scenario { arrivals: &arrivals, ..Scenario::of(&self.run_times(play)) }).starts
        };
        let plays = Vec::from_iter((0..self.count).map(play));
        let of_job =
            |job: usize| quantiles(plays.iter().map(|starts| wait_s(now, starts.get(job)?.as_ref())));
        (0..unhindered.len()).map(of_job).collect()
    }

    /// By pool, for a job that is submitted now.
    pub(crate) fn of_shape(&self, shape: &Shape) -> FxHashMap<String, PlayedWait> {
        let now = self.rules.snapshot().taken_at;
        let mut waits = FxHashMap::<String, Vec<Option<f32>>>::default();
        for fits in (0..self.count).filter_map(|play| self.rules.fit(shape, &self.run_times(play)).ok()) {
            for fit in fits.rows {
                waits.entry(fit.pool).or_default().push(wait_s(now, fit.start.as_ref()));
            }
        }
        waits.into_iter().filter_map(|(pool, waits)| Some((pool, quantiles(waits.into_iter())?))).collect()
    }
}

fn age_s(snapshot: &Snapshot, job: &Job) -> f32 {
    let started = job.started.filter(|_| job.state == JobState::Running);
    started.map_or(0.0, |at| snapshot.taken_at.duration_since(at).as_secs_f32().max(0.0))
}

fn wait_s(now: Timestamp, start: Option<&Start>) -> Option<f32> {
    let Some(Start::At(instant)) = start else { return None };
    Some(instant.duration_since(now).as_secs_f32().max(0.0))
}

/// Each batch comes with its middle job, and asks for just the time that it needs.
fn tell_in_batches(arrivals: &mut [Arrival]) {
    for batch in arrivals.chunks_mut(arrivals.len().div_ceil(ARRIVAL_BATCHES).max(1)) {
        let at = batch[batch.len() / 2].at;
        for arrival in batch {
            (arrival.at, arrival.shape.time_limit) = (at, arrival.real_run_time);
        }
    }
}

/// The next of `n` draws is as likely to fall in each of the `n + 1` gaps that they leave.
fn quantiles(waits: impl Iterator<Item = Option<f32>>) -> Option<PlayedWait> {
    let mut waits: Vec<f32> = waits.collect::<Option<_>>()?;
    waits.sort_by(f32::total_cmp);
    let last = waits.len().checked_sub(1)?;
    Some(LEVELS.map(|level| {
        let rank = (level * (last + 2) as f32 - 1.0).clamp(0.0, last as f32);
        let (below, above) = (waits[rank as usize], waits[rank.ceil() as usize]);
        below + rank.fract() * (above - below)
    }))
}
