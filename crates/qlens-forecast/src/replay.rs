//! Lives through a history in order, forecasting and learning as a live site would.

use std::collections::BTreeSet;

use fastrand::Rng;
use qlens_model::{JobRecord, PoolSize};
use rustc_hash::FxHashMap;

use crate::calibration::ForecastChecker;
use crate::encoding::{EncodedJob, GroupKey, JobEncoder, MACHINE, POOL, PastRun};
use crate::features::MachineQueue;
use crate::group_stats::GroupUsage;
use crate::learner::{Effort, Learner};
use crate::model::{LEAST_STARTS, Model};

/// A waiting job is looked at again each time its age has grown about this many times.
const LOOK_AGAIN_FACTOR: f32 = 6.0;

/// Within one second, in this order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum JobEvent {
    /// Of a job that started in an earlier second, which makes room for the next.
    End,
    Start,
    Withdrawal,
    InstantEnd,
}

/// A machine's queue, with the index of each job in it.
#[derive(Default)]
struct ReplayedQueue {
    queue: MachineQueue,
    waiting: Vec<usize>,
    running: Vec<usize>,
}

struct ReplayedJob {
    /// Its index in the records.
    record: usize,
    encoded: EncodedJob,
    outcome: PastRun,
    next_look: i64,
    /// The p10, p50 and p90 of its wait, as forecast on arrival.
    forecast_s: [i64; 3],
    /// Whether that forecast counts: the first few come from networks that know nothing.
    on_record: bool,
}

pub(crate) struct Replay {
    /// In order of arrival.
    jobs: Vec<ReplayedJob>,
    arrived: usize,
    /// Latest first.
    events: Vec<(i64, JobEvent, usize)>,
    queues: FxHashMap<GroupKey, ReplayedQueue>,
    in_use: FxHashMap<GroupKey, GroupUsage>,
    day: i64,
    model: Model,
    learner: Learner,
    checker: ForecastChecker,
    rng: Rng,
}

impl Replay {
    pub(crate) fn new(records: &[JobRecord], pools: &[PoolSize], effort: Effort) -> Self {
        let encoder = JobEncoder::new(pools);
        let track = |(index, record)| ReplayedJob {
            record: index,
            encoded: encoder.encode(record),
            outcome: PastRun::of(record),
            next_look: i64::MIN,
            forecast_s: [0; 3],
            on_record: false,
        };
        let mut jobs: Vec<ReplayedJob> = records.iter().enumerate().map(track).collect();
        jobs.sort_by_key(|job| job.encoded.eligible);

        let mut events = Vec::new();
        for (index, job) in jobs.iter().enumerate() {
            let PastRun { started, ended } = job.outcome;
            let end = match started {
                None => JobEvent::Withdrawal,
                Some(_) if started == ended => JobEvent::InstantEnd,
                Some(_) => JobEvent::End,
            };
            events.extend(started.map(|at| (at, JobEvent::Start, index)));
            events.extend(ended.map(|at| (at, end, index)));
        }
        events.sort_unstable_by(|a, b| b.cmp(a));

        let learner = Learner::new(effort);
        Self {
            jobs,
            arrived: 0,
            events,
            queues: FxHashMap::default(),
            in_use: FxHashMap::default(),
            day: i64::MIN,
            model: Model::untrained(encoder, learner.networks()),
            learner,
            checker: ForecastChecker::default(),
            rng: Rng::with_seed(2),
        }
    }

    /// Forecasts every job that arrives before `end`, telling `progress` how many have.
    pub(crate) fn run(&mut self, end: i64, mut progress: impl FnMut(usize)) {
        while let Some(now) =
            self.jobs.get(self.arrived).map(|job| job.encoded.eligible).filter(|&at| at < end)
        {
            self.advance(now);
            self.admit(now);
            progress(self.arrived);
        }
    }

    /// The model as it stands at `now`, once the replay has run to there.
    pub(crate) fn into_model(mut self, now: i64) -> Model {
        self.advance(now);
        self.model.track_record = self.checker.track_record();
        self.model
    }

    /// Each record's index and the quantiles of its wait, in order of arrival.
    pub(crate) fn forecasts(&self) -> impl Iterator<Item = (usize, [i64; 3])> {
        self.jobs[..self.arrived].iter().map(|job| (job.record, job.forecast_s))
    }

    /// Takes in everything that happened strictly before `now`.
    fn advance(&mut self, now: i64) {
        while let Some((at, event, index)) = self.events.pop_if(|(at, ..)| *at < now) {
            self.apply(at, event, index);
        }
        let day = now.div_euclid(86_400);
        if std::mem::replace(&mut self.day, day) != day {
            self.model.stats.forget_idle_groups(now);
        }
        self.checker.settle(now, &mut self.model.calibration);
        self.learner.study(now, &self.model.scale, &mut self.model.networks);
        self.model.trained_at = now;
    }

    fn apply(&mut self, at: i64, event: JobEvent, index: usize) {
        let job = &self.jobs[index];
        let encoded = job.encoded;
        let line = self.queues.entry(encoded.keys[MACHINE]).or_default();
        if let Ok(place) = line.waiting.binary_search(&index) {
            line.waiting.remove(place);
            line.queue.waiting.remove(place);
        }
        let mut count = |jobs: f32| {
            encoded.keys.map(|key| {
                let in_use = self.in_use.entry(key).or_default();
                in_use.jobs += jobs;
                in_use.units += jobs * encoded.size;
                *in_use
            })
        };
        // Running jobs are kept in order of arrival too, so that sums over them match a snapshot's.
        match (event, line.running.binary_search(&index)) {
            (JobEvent::Start, Err(place)) => {
                line.running.insert(place, index);
                line.queue.running.insert(place, (encoded, at));
                self.model.stats.started(&encoded, at, Some(count(1.0)));
                *self.model.starts.entry(encoded.keys[POOL]).or_default() += 1;
                if job.on_record {
                    self.checker.note_error(at - encoded.eligible - job.forecast_s[1]);
                }
            }
            (JobEvent::End | JobEvent::InstantEnd, Ok(place)) => {
                line.running.remove(place);
                let (_, started) = line.queue.running.remove(place);
                self.model.stats.ended(&encoded, started, at);
                count(-1.0);
            }
            _ => {}
        }
    }

    /// Puts this second's arrivals in line, and forecasts them along with jobs due another look.
    fn admit(&mut self, now: i64) {
        let mut machines = BTreeSet::new();
        while let Some(job) = self.jobs.get(self.arrived).filter(|job| job.encoded.eligible == now) {
            let line = self.queues.entry(job.encoded.keys[MACHINE]).or_default();
            line.waiting.push(self.arrived);
            line.queue.waiting.push(job.encoded);
            machines.insert(job.encoded.keys[MACHINE]);
            self.arrived += 1;
        }
        let on_record = self.model.starts.values().sum::<u64>() >= LEAST_STARTS / 2;
        let mut looks = Vec::new();
        for machine in &machines {
            let ReplayedQueue { queue, waiting, .. } = &self.queues[machine];
            let due: Vec<usize> =
                (0..waiting.len()).filter(|&at| self.jobs[waiting[at]].next_look <= now).collect();
            let features: Vec<_> = queue.describe(&self.model.stats, now, &due).collect();
            let waits = self.model.waits_s(&features);
            looks.extend(due.iter().map(|&place| waiting[place]).zip(features.into_iter().zip(waits)));
        }
        for (index, (features, waits)) in looks {
            let job = &mut self.jobs[index];
            if !features.has_waited {
                (job.forecast_s, job.on_record) = (waits, on_record);
            }
            if on_record {
                self.checker.expect(now, waits[2], features.has_waited, job.outcome);
            }
            let age = (now - job.encoded.eligible).max(60) as f32;
            job.next_look = now + (age * LOOK_AGAIN_FACTOR.powf(2.0 * self.rng.f32())) as i64;
            self.model.scale.observe(&features);
            self.learner.add(features, now, job.outcome);
        }
    }
}
