//! The trained model: what it holds, and how it is stored.

use std::borrow::Cow;

use jiff::{SignedDuration, Timestamp};
use qlens_model::{Job, JobFacts, JobRecord, Snapshot};
use serde::{Deserialize, Serialize};

use crate::arrivals::ArrivalLog;
use crate::blend::{BlendLosses, PastForecast};
use crate::encoding::{EncodedJob, JobEncoder, StartAndEnd};
use crate::ensemble::Ensemble;
use crate::group_stats::GroupStats;
use crate::{Comparison, LoadError, RunQuantiles};

/// Raise it with any change to the stored fields, the features or the network's outputs.
const FORMAT: u32 = 3;

/// What one site's history has taught.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Model {
    pub(crate) encoder: JobEncoder,
    /// In Unix seconds. The networks have learned from everything before it.
    pub(crate) trained_at: i64,
    /// How far back the history reached, in seconds.
    pub(crate) reach_s: i64,
    pub(crate) stats: GroupStats,
    pub(crate) arriving: Ensemble,
    pub(crate) waiting: Ensemble,
    pub(crate) comparison: Comparison,
    pub(crate) arrivals: ArrivalLog,
    pub(crate) blend: BlendLosses,
}

impl Model {
    pub fn trained_at(&self) -> Timestamp {
        Timestamp::from_second(self.trained_at).unwrap_or_default()
    }

    /// How its networks have fared on this site's waiting jobs, beside the baseline.
    pub fn comparison(&self) -> Comparison {
        self.comparison
    }

    /// Learns from forecasts that were given before how far to trust the engine's plays.
    pub fn weigh_plays(&mut self, past: &[PastForecast]) {
        self.blend = BlendLosses::of(past, self.trained_at());
    }

    /// Keeps the latest jobs, to stand for those that will arrive.
    pub fn expect_more_like(&mut self, latest: &[(JobRecord, JobFacts)]) {
        self.arrivals = ArrivalLog::new(latest, &self.encoder, &self.stats.runs, self.trained_at);
    }

    /// The statistics, with the starts and ends that the snapshot shows to have happened since training.
    pub(crate) fn stats_after(&self, snapshot: &Snapshot) -> Cow<'_, GroupStats> {
        let mut stats = Cow::Borrowed(&self.stats);
        let is_new =
            |job: &Job| job.started.max(job.ended).is_some_and(|at| at.as_second() >= self.trained_at);
        if snapshot.jobs.iter().any(is_new) {
            stats.to_mut().take_in(&self.runs_in(snapshot), self.trained_at);
        }
        stats
    }

    fn runs_in(&self, snapshot: &Snapshot) -> Vec<(EncodedJob, StartAndEnd)> {
        let records =
            snapshot.jobs.iter().filter(|job| job.started.is_some()).filter_map(JobRecord::from_job);
        records.map(|record| (self.encoder.encode(&record), StartAndEnd::of(&record))).collect()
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

    /// The whole runs of the latest jobs of the same name, size and limit in the job's pool, among those that
    /// lasted at least `so_far`. `None` if there is none.
    pub fn run_quantiles(&self, job: &Job, so_far: SignedDuration) -> Option<RunQuantiles> {
        job.places.iter().find_map(|place| {
            let encoded = self.encoder.encode(&JobRecord::in_pool(job, &place.pool, Timestamp::UNIX_EPOCH));
            self.stats.runs.of_same_name(&encoded, so_far.as_secs_f32())
        })
    }

    /// The same from all like jobs, the most alike counting most. `None` if no job of its pool has ended.
    pub fn run_range(&self, job: &Job, so_far: SignedDuration) -> Option<RunQuantiles> {
        let encoded =
            self.encoder.encode(&JobRecord::in_pool(job, &job.places.first()?.pool, Timestamp::UNIX_EPOCH));
        let runs = &self.stats.runs;
        runs.knows(&encoded).then(|| runs.distribution(&encoded, so_far.as_secs_f32()).quantiles())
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
