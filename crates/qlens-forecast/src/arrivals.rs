//! The jobs that arrived lately, which stand in for those that will.

use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};
use qlens_model::{Arrival, Device, JobFacts, JobRecord, Per, Shape};
use serde::{Deserialize, Serialize};

use crate::encoding::{JobEncoder, StartAndEnd};
use crate::run_times::RunLog;

#[derive(Debug, Clone, Serialize, Deserialize)]
struct PastArrival {
    at: i64,
    pool: String,
    user: Option<String>,
    account: Option<String>,
    qos: Option<String>,
    gpu_model: Option<String>,
    gpus: u64,
    cpus: Option<u64>,
    limit_s: Option<i64>,
    run_s: i64,
}

/// Oldest first.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct ArrivalLog {
    arrivals: Vec<PastArrival>,
    until: i64,
}

impl ArrivalLog {
    /// A job that had not ended by `now` is given a drawn run time. A withdrawn one is left out.
    pub(crate) fn new(
        records: &[(JobRecord, JobFacts)],
        encoder: &JobEncoder,
        runs: &RunLog,
        now: i64,
    ) -> Self {
        let is_kept = |(record, _): &&(JobRecord, JobFacts)| {
            let is_withdrawn =
                record.started.is_none() && record.ended.is_some_and(|at| at.as_second() < now);
            record.eligible.as_second() < now && !is_withdrawn
        };
        let mut latest = Vec::from_iter(records.iter().filter(is_kept));
        latest.sort_by_key(|(record, _)| record.eligible);
        let mut rng = Rng::with_seed(4);
        let arrival = |(record, facts): &(JobRecord, JobFacts)| {
            let StartAndEnd { started, ended } = StartAndEnd::of(record);
            let age = started.filter(|at| *at < now).map_or(0, |at| now - at);
            let run_s = match started.zip(ended.filter(|at| *at < now)) {
                Some((started, ended)) => ended - started,
                None => runs.distribution(&encoder.encode(record), age as f32).draw(rng.f32()) as i64,
            };
            PastArrival {
                at: record.eligible.as_second(),
                pool: record.pool.clone(),
                user: record.user.clone(),
                account: record.account.clone(),
                qos: facts.qos.clone(),
                gpu_model: facts.gpu_model.clone().filter(|model| !model.contains(',')),
                gpus: record.gpus.unwrap_or(0),
                cpus: record.cpus,
                limit_s: record.time_limit.map(|limit| limit.as_secs()),
                run_s: run_s.max(1),
            }
        };
        Self { arrivals: latest.into_iter().map(arrival).collect(), until: now }
    }

    /// A stretch of `span_s` seconds from a random point of the log, moved to begin at `now`.
    pub(crate) fn draw(&self, now: Timestamp, span_s: i64, rng: &mut Rng) -> impl Iterator<Item = Arrival> {
        let first = self.arrivals.first().map_or(self.until, |first| first.at);
        let from = rng.i64(first..=(self.until - span_s).max(first));
        let stretch = self.arrivals.iter().filter(move |past| (from + 1..=from + span_s).contains(&past.at));
        stretch.filter_map(move |past| {
            Some(Arrival {
                at: now.checked_add(SignedDuration::from_secs(past.at - from)).ok()?,
                shape: past.shape(),
                priority: None,
                real_run_time: Some(SignedDuration::from_secs(past.run_s)),
            })
        })
    }
}

impl PastArrival {
    fn shape(&self) -> Shape {
        let gpus =
            Device { name: "gpu".into(), model: self.gpu_model.clone(), count: self.gpus, per: Per::Job };
        Shape {
            pools: vec![self.pool.clone()],
            tasks: self.cpus.filter(|_| self.gpus == 0),
            cpus_per_gpu: self.cpus.and_then(|cpus| cpus.checked_div(self.gpus)).filter(|each| *each > 0),
            devices: Vec::from_iter((self.gpus > 0).then_some(gpus)),
            time_limit: self.limit_s.map(SignedDuration::from_secs),
            user: self.user.clone(),
            account: self.account.clone(),
            qos: self.qos.clone(),
            ..Shape::default()
        }
    }
}
