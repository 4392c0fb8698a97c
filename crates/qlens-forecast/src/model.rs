//! The trained model: how it is made and stored, and how it answers for a live snapshot.

use std::borrow::Cow;
use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use qlens_model::zone::Rfc3339;
use qlens_model::{Job, JobRecord, JobState, PoolSize, Snapshot, Visibility};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::calibration::Calibration;
use crate::features::{Features, Queue};
use crate::hazard::quantiles;
use crate::learner::Effort;
use crate::memory::Memory;
use crate::network::{Network, Scale};
use crate::replay::Replay;
use crate::site::{Entry, Key, MACHINE, Outcome, POOL, Site};
use crate::{LoadError, NoForecast, TooLittleHistory, TrackRecord};

/// Raise it with any change to the stored fields, the features or the network's outputs.
const FORMAT: u32 = 1;
pub(crate) const LEAST_STARTS: u64 = 200;
const LEAST_STARTS_IN_POOL: u64 = 20;
/// Training reads this many of the latest arrivals, and older jobs that overlap them.
const MOST_RECORDS: usize = 80_000;
const STALE_AFTER_DAYS: i64 = 30;
/// Jobs that go through the networks together.
const BATCH: usize = 256;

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

/// What one site's history has taught. It needs nothing but a snapshot to answer.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Model {
    site: Site,
    /// In Unix seconds. Everything before it has been taken in.
    pub(crate) trained_at: i64,
    /// How far back the history reached, in seconds.
    pub(crate) reach_s: i64,
    /// By pool.
    pub(crate) starts: BTreeMap<Key, u64>,
    pub(crate) memory: Memory,
    pub(crate) scale: Scale,
    pub(crate) networks: Vec<Network>,
    pub(crate) calibration: Calibration,
    pub(crate) track_record: TrackRecord,
}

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
    Ok(Model { reach_s: now - from.as_second(), ..replay.into_model(now) })
}

pub(crate) fn require_history(records: &[JobRecord], now: i64) -> Result<(), TooLittleHistory> {
    let starts = records.iter().filter_map(|record| Outcome::of(record).started);
    match starts.filter(|&at| at < now).count() as u64 {
        started if started < LEAST_STARTS => Err(TooLittleHistory { started, needed: LEAST_STARTS }),
        _ => Ok(()),
    }
}

/// A snapshot's jobs on one machine.
#[derive(Default)]
struct Line {
    queue: Queue,
    /// For each waiting entry, its index in the snapshot's jobs and in that job's places.
    places: Vec<(usize, usize)>,
}

impl Model {
    pub(crate) fn untrained(site: Site, networks: Vec<Network>) -> Self {
        Self {
            site,
            trained_at: 0,
            reach_s: 0,
            starts: BTreeMap::new(),
            memory: Memory::default(),
            scale: Scale::new(),
            networks,
            calibration: Calibration::default(),
            track_record: TrackRecord::default(),
        }
    }

    pub fn trained_at(&self) -> Timestamp {
        Timestamp::from_second(self.trained_at).unwrap_or_default()
    }

    pub fn track_record(&self) -> TrackRecord {
        self.track_record
    }

    /// The format, a checksum, and the model.
    pub fn to_bytes(&self) -> Vec<u8> {
        let body = postcard::to_stdvec(self).expect("every field has a known length");
        [&FORMAT.to_le_bytes(), &crc32fast::hash(&body).to_le_bytes(), body.as_slice()].concat()
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self, LoadError> {
        let (format, rest) = bytes.split_first_chunk().ok_or(LoadError::Damaged)?;
        let (checksum, body) = rest.split_first_chunk().ok_or(LoadError::Damaged)?;
        match u32::from_le_bytes(*format) {
            FORMAT if crc32fast::hash(body).to_le_bytes() != *checksum => Err(LoadError::Damaged),
            FORMAT => postcard::from_bytes(body).map_err(|_| LoadError::Damaged),
            found => Err(LoadError::Format { found, expected: FORMAT }),
        }
    }

    /// By index in the snapshot's jobs, then in that job's places. Each forecast allows for the time
    /// already waited; an array's is for its next task.
    pub fn forecasts(&self, snapshot: &Snapshot) -> Vec<Vec<Result<Forecast, NoForecast>>> {
        let blank = self.can_answer(snapshot).err().unwrap_or(NoForecast::NotInLine);
        let mut answers: Vec<_> =
            snapshot.jobs.iter().map(|job| vec![Err(blank); job.places.len()]).collect();
        if blank != NoForecast::NotInLine {
            return answers;
        }
        let memory = self.memory_at(snapshot);
        for Line { queue, places } in self.lines(snapshot).into_values() {
            let all: Vec<usize> = (0..places.len()).collect();
            let mut described = queue.describe(&memory, snapshot.taken_at.as_second(), &all);
            let batch =
                || Some(Vec::from_iter(described.by_ref().take(BATCH))).filter(|batch| !batch.is_empty());
            let waits = std::iter::from_fn(batch).flat_map(|batch| self.waits_s(&batch));
            for (((job, place), entry), waits) in places.into_iter().zip(&queue.waiting).zip(waits) {
                answers[job][place] = self.forecast(entry, snapshot.taken_at, waits);
            }
        }
        answers
    }

    /// For a job that would join `pool` now. Only its user, account, name, size and limit are read.
    pub fn forecast_new(&self, snapshot: &Snapshot, pool: &str, job: &Job) -> Result<Forecast, NoForecast> {
        self.can_answer(snapshot)?;
        let entry = self.site.entry(&JobRecord::in_pool(job, pool, snapshot.taken_at));
        let mut queue = self.lines(snapshot).remove(&entry.keys[MACHINE]).unwrap_or_default().queue;
        let place = queue.waiting.len();
        queue.waiting.push(entry);
        let features: Vec<_> = queue.describe(&self.memory_at(snapshot), entry.eligible, &[place]).collect();
        self.forecast(&entry, snapshot.taken_at, self.waits_s(&features)[0])
    }

    /// The p10, p50 and p90 of the seconds that each job has still to wait.
    pub(crate) fn waits_s(&self, jobs: &[Features]) -> Vec<[i64; 3]> {
        let mut waits = Vec::with_capacity(jobs.len());
        for batch in jobs.chunks(BATCH) {
            let batch: Vec<&Features> = batch.iter().collect();
            let scaled = self.scale.apply(&batch);
            let passes: Vec<_> =
                self.networks.iter().map(|network| network.forward(scaled.clone())).collect();
            waits.extend(batch.iter().enumerate().map(|(row, job)| {
                let opinions: Vec<&[f32]> = passes.iter().map(|pass| pass.output_row(row)).collect();
                quantiles(&opinions, &job.clues, self.calibration.levels(job.has_waited))
                    .map(|s| s.round() as i64)
            }));
        }
        waits
    }

    fn can_answer(&self, snapshot: &Snapshot) -> Result<(), NoForecast> {
        match (snapshot.taken_at.as_second() - self.trained_at) / 86_400 {
            _ if snapshot.visibility == Visibility::Nothing || snapshot.misses_open_jobs => {
                Err(NoForecast::QueueUnseen)
            }
            days if days > STALE_AFTER_DAYS => Err(NoForecast::Stale { days }),
            _ => Ok(()),
        }
    }

    fn forecast(&self, job: &Entry, now: Timestamp, waits_s: [i64; 3]) -> Result<Forecast, NoForecast> {
        let samples = self.starts.get(&job.keys[POOL]).copied().unwrap_or(0);
        if samples < LEAST_STARTS_IN_POOL {
            return Err(NoForecast::NewPool { started: samples, needed: LEAST_STARTS_IN_POOL });
        }
        if waits_s[1] > self.reach_s {
            return Err(NoForecast::BeyondHistory);
        }
        let [p10, p50, p90] =
            waits_s.map(|wait| now.checked_add(SignedDuration::from_secs(wait)).unwrap_or(Timestamp::MAX));
        Ok(Forecast { p10, p50, p90, samples })
    }

    fn lines(&self, snapshot: &Snapshot) -> BTreeMap<Key, Line> {
        let now = snapshot.taken_at;
        let eligible = |job: &Job| job.eligible.or(job.submitted).unwrap_or(now).min(now);
        let mut jobs: Vec<(usize, &Job)> = snapshot.jobs.iter().enumerate().collect();
        jobs.sort_by_key(|(_, job)| eligible(job));

        let mut lines = BTreeMap::<Key, Line>::new();
        for (index, job) in jobs {
            for (place_index, place) in job.places.iter().enumerate().filter(|(_, place)| !place.barred) {
                let entry = self.site.entry(&JobRecord::in_pool(job, &place.pool, eligible(job)));
                let line = lines.entry(entry.keys[MACHINE]).or_default();
                match job.state {
                    JobState::Waiting => {
                        line.queue.waiting.push(entry);
                        line.places.push((index, place_index));
                    }
                    JobState::Running => {
                        line.queue.running.push((entry, job.started.unwrap_or(now).as_second()))
                    }
                    JobState::Blocked | JobState::Stuck | JobState::Ended => {}
                }
            }
        }
        lines
    }

    /// The memory, with the starts and ends that the snapshot shows to have happened since training.
    fn memory_at(&self, snapshot: &Snapshot) -> Cow<'_, Memory> {
        let mut events = Vec::new();
        for record in snapshot.jobs.iter().filter(|job| job.started.is_some()).filter_map(JobRecord::from_job)
        {
            let Outcome { started: Some(started), ended } = Outcome::of(&record) else { continue };
            let entry = self.site.entry(&record);
            events.push((started, None, entry));
            events.extend(ended.map(|at| (at, Some(started), entry)));
        }
        events.retain(|&(at, ..)| at >= self.trained_at);
        events.sort_by_key(|&(at, ..)| at);

        let mut memory = Cow::Borrowed(&self.memory);
        for (at, running_since, entry) in events {
            match running_since {
                None => memory.to_mut().started(&entry, at, None),
                Some(started) => memory.to_mut().ended(&entry, started, at),
            }
        }
        memory
    }

    /// The mean of the latest runs of the most similar jobs, within the job's limit. With no similar
    /// job in its pool, that limit.
    pub fn likely_run_time(&self, job: &Job) -> Option<SignedDuration> {
        let learned = job.places.iter().find_map(|place| {
            self.memory.mean_run_s(&self.site.entry(&JobRecord::in_pool(
                job,
                &place.pool,
                Timestamp::UNIX_EPOCH,
            )))
        });
        learned.map(|seconds| SignedDuration::from_secs(seconds.round().max(1.0) as i64)).or(job.time_limit)
    }
}
