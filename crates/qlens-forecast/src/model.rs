//! The trained model: how it is stored, and how it answers for a live snapshot.

use std::borrow::Cow;
use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use qlens_model::zone::Rfc3339;
use qlens_model::{Job, JobRecord, JobState, Snapshot, Visibility};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::calibration::Calibration;
use crate::encoding::{EncodedJob, GroupKey, JobEncoder, MACHINE, POOL, PastRun};
use crate::features::{Features, MachineQueue};
use crate::group_stats::GroupStats;
use crate::hazard::quantiles;
use crate::network::{Network, Scale};
use crate::{CoverageCounts, LoadError, NoForecast, RunQuantiles};

/// Raise it with any change to the stored fields, the features or the network's outputs.
const FORMAT: u32 = 2;
pub(crate) const LEAST_STARTS: u64 = 200;
const LEAST_STARTS_IN_POOL: u64 = 20;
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
    encoder: JobEncoder,
    /// In Unix seconds. Everything before it has been taken in.
    pub(crate) trained_at: i64,
    /// How far back the history reached, in seconds.
    pub(crate) reach_s: i64,
    /// By pool.
    pub(crate) starts: BTreeMap<GroupKey, u64>,
    pub(crate) stats: GroupStats,
    pub(crate) scale: Scale,
    pub(crate) networks: Vec<Network>,
    pub(crate) calibration: Calibration,
    pub(crate) track_record: CoverageCounts,
}

/// A snapshot's jobs on one machine.
#[derive(Default)]
struct SnapshotQueue {
    queue: MachineQueue,
    /// For each waiting job, its index in the snapshot's jobs and in that job's places.
    places: Vec<(usize, usize)>,
}

impl Model {
    pub(crate) fn untrained(encoder: JobEncoder, networks: Vec<Network>) -> Self {
        Self {
            encoder,
            trained_at: 0,
            reach_s: 0,
            starts: BTreeMap::new(),
            stats: GroupStats::default(),
            scale: Scale::new(),
            networks,
            calibration: Calibration::default(),
            track_record: CoverageCounts::default(),
        }
    }

    pub fn trained_at(&self) -> Timestamp {
        Timestamp::from_second(self.trained_at).unwrap_or_default()
    }

    pub fn track_record(&self) -> CoverageCounts {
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
        let stats = self.stats_at(snapshot);
        for SnapshotQueue { queue, places } in self.queues(snapshot).into_values() {
            let all: Vec<usize> = (0..places.len()).collect();
            let mut described = queue.describe(&stats, snapshot.taken_at.as_second(), &all);
            let batch =
                || Some(Vec::from_iter(described.by_ref().take(BATCH))).filter(|batch| !batch.is_empty());
            let waits = std::iter::from_fn(batch).flat_map(|batch| self.waits_s(&batch));
            for (((job, place), encoded), waits) in places.into_iter().zip(&queue.waiting).zip(waits) {
                answers[job][place] = self.forecast(encoded, snapshot.taken_at, waits);
            }
        }
        answers
    }

    /// For a job that would join `pool` now. Only its user, account, name, size and limit are read.
    pub fn forecast_new(&self, snapshot: &Snapshot, pool: &str, job: &Job) -> Result<Forecast, NoForecast> {
        self.can_answer(snapshot)?;
        let encoded = self.encoder.encode(&JobRecord::in_pool(job, pool, snapshot.taken_at));
        let mut queue = self.queues(snapshot).remove(&encoded.keys[MACHINE]).unwrap_or_default().queue;
        let place = queue.waiting.len();
        queue.waiting.push(encoded);
        let features: Vec<_> = queue.describe(&self.stats_at(snapshot), encoded.eligible, &[place]).collect();
        self.forecast(&encoded, snapshot.taken_at, self.waits_s(&features)[0])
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
                quantiles(&opinions, &job.candidates, self.calibration.levels(job.has_waited))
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

    fn forecast(&self, job: &EncodedJob, now: Timestamp, waits_s: [i64; 3]) -> Result<Forecast, NoForecast> {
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

    fn queues(&self, snapshot: &Snapshot) -> BTreeMap<GroupKey, SnapshotQueue> {
        let now = snapshot.taken_at;
        let eligible = |job: &Job| job.eligible.or(job.submitted).unwrap_or(now).min(now);
        let mut jobs: Vec<(usize, &Job)> = snapshot.jobs.iter().enumerate().collect();
        jobs.sort_by_key(|(_, job)| eligible(job));

        let mut queues = BTreeMap::<GroupKey, SnapshotQueue>::new();
        for (index, job) in jobs {
            for (place_index, place) in job.places.iter().enumerate().filter(|(_, place)| !place.barred) {
                let encoded = self.encoder.encode(&JobRecord::in_pool(job, &place.pool, eligible(job)));
                let line = queues.entry(encoded.keys[MACHINE]).or_default();
                match job.state {
                    JobState::Waiting => {
                        line.queue.waiting.push(encoded);
                        line.places.push((index, place_index));
                    }
                    JobState::Running => {
                        line.queue.running.push((encoded, job.started.unwrap_or(now).as_second()))
                    }
                    JobState::Blocked | JobState::Stuck | JobState::Ended => {}
                }
            }
        }
        queues
    }

    /// The statistics, with the starts and ends that the snapshot shows to have happened since training.
    fn stats_at(&self, snapshot: &Snapshot) -> Cow<'_, GroupStats> {
        let mut events = Vec::new();
        for record in snapshot.jobs.iter().filter(|job| job.started.is_some()).filter_map(JobRecord::from_job)
        {
            let PastRun { started: Some(started), ended } = PastRun::of(&record) else { continue };
            let encoded = self.encoder.encode(&record);
            events.push((started, None, encoded));
            events.extend(ended.map(|at| (at, Some(started), encoded)));
        }
        events.retain(|&(at, ..)| at >= self.trained_at);
        events.sort_by_key(|&(at, ..)| at);

        let mut stats = Cow::Borrowed(&self.stats);
        for (at, running_since, encoded) in events {
            match running_since {
                None => stats.to_mut().started(&encoded, at, None),
                Some(started) => stats.to_mut().ended(&encoded, started, at),
            }
        }
        stats
    }

    /// The whole runs of the latest jobs of the same name, size and limit in the job's pool, among those that
    /// lasted at least `so_far`. `None` if there is none.
    pub fn run_quantiles(&self, job: &Job, so_far: SignedDuration) -> Option<RunQuantiles> {
        job.places.iter().find_map(|place| {
            let encoded = self.encoder.encode(&JobRecord::in_pool(job, &place.pool, Timestamp::UNIX_EPOCH));
            self.stats.runs.of_same_name(&encoded, so_far.as_secs_f32())
        })
    }

    /// The mean of the latest runs of the most similar jobs, within the job's limit. With no similar
    /// job in its pool, that limit.
    pub fn likely_run_time(&self, job: &Job) -> Option<SignedDuration> {
        let learned = job.places.iter().find_map(|place| {
            self.stats.mean_run_s(&self.encoder.encode(&JobRecord::in_pool(
                job,
                &place.pool,
                Timestamp::UNIX_EPOCH,
            )))
        });
        learned.map(|seconds| SignedDuration::from_secs(seconds.round().max(1.0) as i64)).or(job.time_limit)
    }
}
