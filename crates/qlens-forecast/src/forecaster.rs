//! A model's answers for a live snapshot.

use std::borrow::Cow;
use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use qlens_model::zone::Rfc3339;
use qlens_model::{
    ClosedPeriods, Fit, InstantEnds, Job, JobRecord, JobSize, JobState, Place, Plan, Rules, Shape, Snapshot,
    Start, Visibility,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::blend::{ForecastParts, lacks_rules};
use crate::encoding::{EncodedJob, GroupKey, MACHINE, POOL};
use crate::ensemble::BATCH;
use crate::features::MachineQueue;
use crate::group_stats::GroupStats;
use crate::plays::{PlayedWait, Plays};
use crate::{Model, NoForecast};

const LEAST_STARTS_IN_POOL: u64 = 20;
const STALE_AFTER_DAYS: i64 = 30;
/// A scheduler has long since tried a job of this age, in seconds.
const TRIED_BY_S: i64 = 600;

/// The instants by which a job has started one time in ten, half of the time, and nine times in ten.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Forecast {
    #[schemars(with = "Rfc3339")]
    pub p10: Timestamp,
    #[schemars(with = "Rfc3339")]
    pub p50: Timestamp,
    #[schemars(with = "Rfc3339")]
    pub p90: Timestamp,
    /// The started jobs of this pool that the model has learned from.
    pub samples: u64,
}

impl Forecast {
    /// For two things that must both have happened.
    #[must_use]
    pub fn or_later(self, other: Self) -> Self {
        let (p10, p50, p90) = (self.p10.max(other.p10), self.p50.max(other.p50), self.p90.max(other.p90));
        Self { p10, p50, p90, samples: self.samples.min(other.samples) }
    }
}

/// A forecast, with its two halves if it has both.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct JobForecast {
    pub forecast: Forecast,
    pub parts: Option<ForecastParts>,
}

/// A model, brought up to the instant of one snapshot.
pub struct Forecaster<'a> {
    model: &'a Model,
    rules: &'a dyn Rules,
    snapshot: &'a Snapshot,
    stats: Cow<'a, GroupStats>,
    weight_of_plays: f32,
    lacks_rules: bool,
}

/// A snapshot's jobs on one machine.
#[derive(Default)]
struct SnapshotQueue {
    queue: MachineQueue,
    /// For each waiting job, its index in the snapshot's jobs and in that job's places.
    places: Vec<(usize, usize)>,
}

impl<'a> Forecaster<'a> {
    pub fn new(model: &'a Model, rules: &'a dyn Rules) -> Result<Self, NoForecast> {
        let snapshot = rules.snapshot();
        if snapshot.visibility == Visibility::Nothing || snapshot.misses_open_jobs {
            return Err(NoForecast::QueueUnseen);
        }
        match (snapshot.taken_at.as_second() - model.trained_at) / 86_400 {
            days if days > STALE_AFTER_DAYS => Err(NoForecast::Stale { days }),
            _ => Ok(Self {
                model,
                rules,
                snapshot,
                stats: model.stats_after(snapshot),
                lacks_rules: lacks_rules(snapshot),
                weight_of_plays: model.blend.weight(snapshot, model.comparison.favours_learned()),
            }),
        }
    }

    /// By index in the snapshot's jobs, then in that job's places. An array's forecast is for its next task.
    /// `plan` is the one in which jobs run to their limits.
    pub fn of_queue(&self, plan: &Plan) -> Vec<Vec<Result<JobForecast, NoForecast>>> {
        let (jobs, now) = (&self.snapshot.jobs, self.snapshot.taken_at);
        let mut learned = Vec::from_iter(jobs.iter().map(|job| vec![None; job.places.len()]));
        for SnapshotQueue { queue, places } in self.queues().into_values() {
            let waits = self.learned_waits(&queue, &Vec::from_iter(0..places.len()));
            places.into_iter().zip(waits).for_each(|((job, place), waits)| learned[job][place] = Some(waits));
        }
        let is_planned = |start: &Option<Start>| matches!(start, Some(Start::At(_)));
        let plays = plan.starts.iter().any(is_planned).then(|| self.plays()).flatten();
        let played = plays.map(|plays| plays.of_queue(&self.model.arrivals)).unwrap_or_default();
        let (closed, always_open) = (self.rules.closed_periods(), ClosedPeriods::default());

        let of_job = |(index, (job, learned)): (usize, (&Job, Vec<_>))| {
            let start = plan.starts.get(index).and_then(Option::as_ref);
            // The past knows how long queues take, but not when someone will mend a node or a request.
            let only_waits = job.state.is_queued() && !start.is_some_and(Start::needs_action);
            // If the engine would start a job that the scheduler has long refused to, it does not know why the job waits.
            let is_old = job.eligible.is_some_and(|at| now.duration_since(at).as_secs() > TRIED_BY_S);
            let is_understood = matches!(start, Some(Start::At(instant)) if *instant > now || !is_old);
            let played = played.get(index).copied().flatten().filter(|_| is_understood);
            let of_place = |(place, learned): (&Place, _)| match only_waits && !place.barred {
                true => {
                    let encoded = self.encode(job, &place.pool, now);
                    self.forecast(&encoded, learned, played, closed.get(&index).unwrap_or(&always_open))
                }
                false => Err(NoForecast::NotInLine),
            };
            job.places.iter().zip(learned).map(of_place).collect()
        };
        jobs.iter().zip(learned).enumerate().map(of_job).collect()
    }

    /// For each of `fits`, if a job of that shape were submitted now. Of `owner`, the user and account are read.
    pub fn of_shape(&self, shape: &Shape, owner: &Job, fits: &[Fit]) -> Vec<Result<Forecast, NoForecast>> {
        if !fits.iter().any(Fit::only_waits) {
            return vec![Err(NoForecast::NotInLine); fits.len()];
        }
        let played = self.plays().map(|plays| plays.of_shape(shape)).unwrap_or_default();
        let unhindered = self.rules.fit(shape, &InstantEnds).map(|fits| fits.rows).unwrap_or_default();
        let of_fit = |fit: &Fit| {
            fit.only_waits().then_some(()).ok_or(NoForecast::NotInLine)?;
            let (encoded, learned) = self.learned_on_arrival(&shape.size_in(&fit.pool), owner);
            let soonest = unhindered.iter().filter(|other| other.pool == fit.pool).filter_map(|other| {
                match other.start {
                    Some(Start::At(instant)) => Some(self.snapshot.taken_at..instant),
                    _ => None,
                }
            });
            let closed = ClosedPeriods::new(soonest.collect());
            Ok(self.forecast(&encoded, learned, played.get(&fit.pool).copied(), &closed)?.forecast)
        };
        fits.iter().map(of_fit).collect()
    }

    fn learned_on_arrival(&self, size: &JobSize, owner: &Job) -> (EncodedJob, Option<[f32; 3]>) {
        let JobSize { gpus, cpus, time_limit, .. } = *size;
        let job = Job { gpus, cpus, time_limit, tasks: 1, ..owner.clone() };
        let encoded = self.encode(&job, &size.pool, self.snapshot.taken_at);
        let mut queue = self.queues().remove(&encoded.keys[MACHINE]).unwrap_or_default().queue;
        queue.waiting.push(encoded);
        (encoded, self.learned_waits(&queue, &[queue.waiting.len() - 1]).pop())
    }

    fn plays(&self) -> Option<Plays<'a>> {
        Plays::new(self.rules, &self.model.encoder, &self.stats.runs)
    }

    fn encode(&self, job: &Job, pool: &str, eligible: Timestamp) -> EncodedJob {
        self.model.encoder.encode(&JobRecord::in_pool(job, pool, eligible))
    }

    /// For the waiting jobs at these rising places: by the networks if they have proved better here, or else by the baseline.
    fn learned_waits(&self, queue: &MachineQueue, places: &[usize]) -> Vec<[f32; 3]> {
        let (model, now) = (self.model, self.snapshot.taken_at.as_second());
        let Some(first) = queue.waiting.first() else { return Vec::new() };
        if !model.comparison.favours_learned() {
            let recent = self.stats.recent_waits(first.keys[MACHINE]);
            return places
                .iter()
                .map(|&place| recent.remaining_s((now - queue.waiting[place].eligible) as f32))
                .collect();
        }
        let (older, arriving) =
            places.split_at(places.partition_point(|&place| queue.waiting[place].eligible < now));
        let mut waits = Vec::with_capacity(places.len());
        for (places, ensemble) in [(older, &model.waiting), (arriving, &model.arriving)] {
            let mut described = queue.describe(&self.stats, now, places).peekable();
            while described.peek().is_some() {
                waits.extend(ensemble.waits_s(&Vec::from_iter(described.by_ref().take(BATCH))));
            }
        }
        waits
    }

    /// A job that is not in line has no `learned` wait.
    fn forecast(
        &self,
        job: &EncodedJob,
        learned: Option<[f32; 3]>,
        played: Option<PlayedWait>,
        closed: &ClosedPeriods,
    ) -> Result<JobForecast, NoForecast> {
        let now = self.snapshot.taken_at;
        let open_after = |wait: f32| {
            closed.next_open(
                now.checked_add(SignedDuration::from_secs(wait.round() as i64)).unwrap_or(Timestamp::MAX),
            )
        };
        let allowed = |waits: [f32; 3]| waits.map(|wait| open_after(wait).duration_since(now).as_secs_f32());
        let is_beyond_history =
            played.is_none() && learned.is_some_and(|waits| waits[1] > self.model.reach_s as f32);
        let (learned, played) = (learned.map(allowed), played.map(allowed));
        let parts = learned.zip(played).map(|(learned, played)| ForecastParts { learned, played });
        let parts = parts.map(|parts| if self.lacks_rules { parts.only_delaying() } else { parts });
        let waits = parts.map(|parts| parts.blended(self.weight_of_plays)).or(played).or(learned);
        let waits = waits.ok_or(NoForecast::NotInLine)?;
        let samples = self.stats.of(job.keys[POOL]).starts.into();
        if samples < LEAST_STARTS_IN_POOL {
            return Err(NoForecast::NewPool { started: samples, needed: LEAST_STARTS_IN_POOL });
        }
        if is_beyond_history {
            return Err(NoForecast::BeyondHistory);
        }
        let [p10, p50, p90] = waits.map(open_after);
        Ok(JobForecast { forecast: Forecast { p10, p50, p90, samples }, parts })
    }

    fn queues(&self) -> BTreeMap<GroupKey, SnapshotQueue> {
        let now = self.snapshot.taken_at;
        let eligible = |job: &Job| job.eligible.or(job.submitted).unwrap_or(now).min(now);
        let is_present =
            |(_, job): &(usize, &Job)| matches!(job.state, JobState::Waiting | JobState::Running);
        let mut jobs = Vec::from_iter(self.snapshot.jobs.iter().enumerate().filter(is_present));
        jobs.sort_by_key(|(_, job)| eligible(job));

        let mut queues = BTreeMap::<GroupKey, SnapshotQueue>::new();
        for (index, job) in jobs {
            for (place_index, place) in job.places.iter().enumerate().filter(|(_, place)| !place.barred) {
                let encoded = self.encode(job, &place.pool, eligible(job));
                let line = queues.entry(encoded.keys[MACHINE]).or_default();
                if job.state == JobState::Running {
                    line.queue.running.push((encoded, job.started.unwrap_or(now).as_second()));
                } else {
                    line.queue.waiting.push(encoded);
                    line.places.push((index, place_index));
                }
            }
        }
        queues
    }
}
