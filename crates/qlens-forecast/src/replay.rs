//! A history's queues, moved through time.

use std::collections::{BTreeMap, VecDeque};

use qlens_model::JobRecord;

use crate::encoding::{EncodedJob, GroupKey, JobEncoder, MACHINE, StartAndEnd};
use crate::events::{self, JobEvent, Usage};
use crate::features::MachineQueue;
use crate::group_stats::GroupStats;

/// A machine's queue, with the index of each job in it.
#[derive(Default)]
pub(crate) struct ReplayedQueue {
    pub(crate) queue: MachineQueue,
    pub(crate) waiting: Vec<usize>,
    running: Vec<usize>,
}

pub(crate) struct ReplayedJob {
    /// Its index in the records.
    pub(crate) record: usize,
    pub(crate) encoded: EncodedJob,
    pub(crate) outcome: StartAndEnd,
}

pub(crate) struct Replay {
    /// In order of arrival.
    pub(crate) jobs: Vec<ReplayedJob>,
    pub(crate) arrived: usize,
    pub(crate) queues: BTreeMap<GroupKey, ReplayedQueue>,
    pub(crate) stats: GroupStats,
    events: VecDeque<(i64, JobEvent, usize)>,
    usage: Usage,
    day: i64,
}

impl Replay {
    pub(crate) fn new(records: &[JobRecord], encoder: &JobEncoder) -> Self {
        let track = |(index, record)| ReplayedJob {
            record: index,
            encoded: encoder.encode(record),
            outcome: StartAndEnd::of(record),
        };
        let mut jobs: Vec<ReplayedJob> = records.iter().enumerate().map(track).collect();
        jobs.sort_by_key(|job| job.encoded.eligible);
        Self {
            events: events::in_order(jobs.iter().map(|job| job.outcome)).into(),
            jobs,
            arrived: 0,
            queues: BTreeMap::new(),
            stats: GroupStats::default(),
            usage: Usage::default(),
            day: i64::MIN,
        }
    }

    pub(crate) fn next_arrival(&self) -> Option<i64> {
        self.jobs.get(self.arrived).map(|job| job.encoded.eligible)
    }

    /// Takes in every start and end strictly before `now`, which must not be after the next arrival.
    pub(crate) fn advance(&mut self, now: i64) {
        while let Some(&(at, event, index)) = self.events.front().filter(|(at, ..)| *at < now) {
            self.events.pop_front();
            self.apply(at, event, index);
        }
        let day = now.div_euclid(86_400);
        if std::mem::replace(&mut self.day, day) != day {
            self.stats.forget_idle_groups(now);
        }
    }

    /// Puts this second's arrivals in line. Returns their places there, by machine.
    pub(crate) fn admit(&mut self, now: i64) -> BTreeMap<GroupKey, Vec<usize>> {
        let mut places = BTreeMap::<_, Vec<_>>::new();
        while let Some(job) = self.jobs.get(self.arrived).filter(|job| job.encoded.eligible == now) {
            let line = self.queues.entry(job.encoded.keys[MACHINE]).or_default();
            places.entry(job.encoded.keys[MACHINE]).or_default().push(line.waiting.len());
            line.waiting.push(self.arrived);
            line.queue.waiting.push(job.encoded);
            self.arrived += 1;
        }
        places
    }

    fn apply(&mut self, at: i64, event: JobEvent, index: usize) {
        let encoded = self.jobs[index].encoded;
        let line = self.queues.entry(encoded.keys[MACHINE]).or_default();
        if let Ok(place) = line.waiting.binary_search(&index) {
            line.waiting.remove(place);
            line.queue.waiting.remove(place);
        }
        // Running jobs are kept in order of arrival too, so that sums over them match a snapshot's.
        match (event, line.running.binary_search(&index)) {
            (JobEvent::Start, Err(place)) => {
                line.running.insert(place, index);
                line.queue.running.insert(place, (encoded, at));
                self.stats.started(&encoded, at, self.usage.count(&encoded, 1.0));
            }
            (JobEvent::End | JobEvent::InstantEnd, Ok(place)) => {
                line.running.remove(place);
                let (_, started) = line.queue.running.remove(place);
                self.stats.ended(&encoded, started, at);
                self.usage.count(&encoded, -1.0);
            }
            _ => {}
        }
    }
}
