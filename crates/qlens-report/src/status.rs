//! Per pool: capacity, demand and a diagnosis.

use std::collections::{HashMap, HashSet};

use qlens_model::{
    Capacity, Details, Error, IdleGpus, JobState, OtherPools, PoolPart, Reason, Snapshot, Unit, Visibility,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::position::waited_s;
use crate::wording::Diagnosis;
use crate::{Report, ReportScope, idle_diagnosis};

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct StatusRow {
    pub pool: String,
    pub unit: Unit,
    #[serde(flatten)]
    pub capacity: Capacity,
    /// Neither busy nor free: out of service, reserved, lent, or stranded for lack of CPUs or memory.
    pub unusable: Option<u64>,
    pub running: Option<u64>,
    /// Each task of an array counts, as in the other states.
    pub waiting: Option<u64>,
    /// The same, with an array as one job.
    #[serde(default)]
    pub waiting_jobs: Option<u64>,
    pub blocked: Option<u64>,
    /// Listed as queued, but lost by the scheduler.
    pub stuck: Option<u64>,
    /// Of the running jobs, those whose work still waits in another scheduler.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub in_second_queue: Option<u64>,
    pub oldest_wait_s: Option<i64>,
    /// The units that the waiting jobs ask for.
    #[serde(default)]
    pub wanted: Option<u64>,
    /// The GPUs that no job holds, by cause. `None` where that is unknown, or the pool counts no GPUs.
    #[serde(default)]
    pub idle: Option<Vec<IdleGpus>>,
    #[schemars(with = "Reason")]
    pub diagnosis: Option<Reason>,
    /// MIG slices, which are never added to whole GPUs.
    pub slices: Option<Capacity>,
    pub parts: Vec<PoolPart>,
    #[schemars(with = "Vec<String>")]
    pub overlaps: OtherPools,
    #[serde(flatten)]
    #[schemars(skip)]
    pub details: Details,
}

#[derive(Default, Clone, Copy)]
struct JobsByState {
    running: u64,
    waiting: u64,
    /// Those of `waiting` that come after the first of their array.
    later_tasks: u64,
    blocked: u64,
    stuck: u64,
    oldest_wait_s: Option<i64>,
    gpus: Asked,
    cpus: Asked,
}

/// What the waiting jobs ask for of one unit.
#[derive(Default, Clone, Copy)]
struct Asked {
    total: u64,
    /// Of the jobs that ask for any.
    smallest: Option<u64>,
}

impl Asked {
    fn add(&mut self, each: Option<u64>, tasks: u64) {
        if let Some(each @ 1..) = each {
            self.total = self.total.saturating_add(each.saturating_mul(tasks));
            self.smallest = Some(self.smallest.map_or(each, |smallest| smallest.min(each)));
        }
    }
}

impl JobsByState {
    fn asked(self, unit: Unit) -> Asked {
        match unit {
            Unit::Gpu => self.gpus,
            Unit::Cpu => self.cpus,
            Unit::Runner => Asked { total: self.waiting, smallest: Some(1) },
        }
    }
}

fn demand(snapshot: &Snapshot) -> HashMap<&str, JobsByState> {
    let mut by_pool: HashMap<&str, JobsByState> = HashMap::new();
    let mut wholes = HashSet::new();
    for job in &snapshot.jobs {
        for place in &job.places {
            let demand = by_pool.entry(&place.pool).or_default();
            let count = match job.state {
                JobState::Ended => continue,
                JobState::Running => &mut demand.running,
                JobState::Stuck => &mut demand.stuck,
                JobState::Waiting if !place.barred => {
                    demand.oldest_wait_s = demand.oldest_wait_s.max(waited_s(snapshot, job));
                    demand.gpus.add(job.gpus, job.tasks);
                    demand.cpus.add(job.cpus, job.tasks);
                    demand.later_tasks += job.tasks.saturating_sub(1);
                    &mut demand.waiting
                }
                JobState::Waiting | JobState::Blocked => &mut demand.blocked,
            };
            if job.part_of.as_ref().is_none_or(|whole| wholes.insert((whole, &place.pool))) {
                *count += job.tasks;
            }
        }
    }
    by_pool
}

fn rows(snapshot: &Snapshot) -> Vec<StatusRow> {
    let by_pool = demand(snapshot);
    let row = |pool: &qlens_model::Pool| {
        let demand = (snapshot.visibility == Visibility::All)
            .then(|| by_pool.get(&*pool.name).copied().unwrap_or_default());
        let Capacity { total, busy, free, .. } = pool.capacity;
        let mut row = StatusRow {
            pool: pool.name.clone(),
            unit: pool.unit,
            capacity: pool.capacity,
            unusable: total
                .zip(busy)
                .zip(free)
                .map(|((total, busy), free)| total.saturating_sub(busy).saturating_sub(free)),
            running: demand.map(|demand| demand.running),
            waiting: demand.map(|demand| demand.waiting),
            waiting_jobs: demand.map(|demand| demand.waiting.saturating_sub(demand.later_tasks)),
            blocked: demand.map(|demand| demand.blocked),
            stuck: demand.map(|demand| demand.stuck),
            oldest_wait_s: demand.and_then(|demand| demand.oldest_wait_s),
            wanted: demand.map(|demand| demand.asked(pool.unit).total),
            idle: pool.idle.clone(),
            in_second_queue: None,
            diagnosis: None,
            slices: pool.slices,
            parts: pool.parts.clone(),
            overlaps: pool.overlaps.clone(),
            details: pool.details.clone(),
        };
        row.diagnosis = Some(pool.diagnosis.clone().unwrap_or_else(|| row.diagnose().into()));
        let smallest = demand.and_then(|demand| demand.asked(pool.unit).smallest);
        if let Some(refined) = idle_diagnosis::refined(&row, smallest) {
            row.diagnosis = Some(refined.into());
        }
        row
    };
    snapshot.pools.iter().map(row).collect()
}

impl StatusRow {
    /// One for each of the snapshot's pools.
    pub fn all(snapshot: &Snapshot) -> Vec<Self> {
        rows(snapshot)
    }

    /// The same for a trend, where no note can say that a partial read made the dip.
    pub fn sampled(snapshot: &Snapshot) -> Vec<Self> {
        let sample = |row: Self| match snapshot.misses_open_jobs {
            true => Self { running: None, waiting: None, oldest_wait_s: None, ..row },
            false => row,
        };
        rows(snapshot).into_iter().map(sample).collect()
    }

    /// A server of an earlier release counts only tasks.
    pub fn jobs_in_line(&self) -> Option<u64> {
        self.waiting_jobs.or(self.waiting)
    }

    fn diagnose(&self) -> Diagnosis {
        // A pool with nothing but slices is judged by those.
        let (noun, capacity) = match self.slices {
            Some(slices) if self.capacity.total == Some(0) => ("MIG slice", slices),
            _ => (self.unit.noun(), self.capacity),
        };
        match (capacity.total, capacity.online, capacity.free, self.jobs_in_line()) {
            (Some(total @ 1..), Some(0), None | Some(0), _) => Diagnosis::Down { noun, total },
            (.., None) => Diagnosis::QueueUnknown,
            (.., None, _) => Diagnosis::CapacityUnknown,
            (.., Some(free), Some(0)) => Diagnosis::Healthy { noun, free },
            (.., Some(0), Some(waiting)) => Diagnosis::Saturated { noun, waiting },
            (.., Some(free), Some(waiting)) => Diagnosis::IdleWithQueue { noun, free, waiting },
        }
    }

    pub(crate) fn is_all_zero(&self) -> bool {
        let jobs = [self.running, self.waiting, self.blocked, self.stuck];
        let Capacity { total, busy, free, .. } = self.capacity;
        total == Some(0)
            && self.slices.is_none()
            && jobs.iter().chain(&[busy, free]).all(|count| count.unwrap_or(0) == 0)
    }
}

impl ReportScope<'_> {
    pub fn status(&self, with_empty: bool) -> Result<Report<StatusRow>, Error> {
        self.gather(|source, notes| {
            let mut rows = rows(source.snapshot);
            for (index, _) in self
                .second_queues(source, notes)
                .into_iter()
                .filter(|(_, second)| second.state.is_queued() && !second.is_runner)
            {
                let is_its = |row: &&mut StatusRow| {
                    source.snapshot.jobs[index].places.iter().any(|place| place.pool == row.pool)
                };
                rows.iter_mut().filter(is_its).for_each(|row| *row.in_second_queue.get_or_insert(0) += 1);
            }
            rows.retain(|row| self.filter.shows_pool(&row.pool) && (with_empty || !row.is_all_zero()));
            Ok(rows)
        })
    }
}

#[cfg(test)]
mod tests {
    use qlens_model::Code;

    use super::*;

    fn code(online: u64, free: Option<u64>, waiting: Option<u64>) -> Code {
        let capacity = Capacity { total: Some(8), online: Some(online), busy: None, free };
        Reason::from(StatusRow { capacity, waiting, ..StatusRow::default() }.diagnose()).code
    }

    #[test]
    fn each_diagnosis_has_its_case() {
        assert_eq!(code(0, Some(0), Some(3)), Code::Down);
        assert_eq!(code(8, Some(0), Some(3)), Code::Saturated);
        assert_eq!(code(8, Some(2), Some(3)), Code::IdleWithQueue);
        assert_eq!(code(8, Some(0), Some(0)), Code::Healthy);
    }

    #[test]
    fn what_cannot_be_seen_is_never_healthy() {
        assert_eq!(code(8, Some(2), None), Code::Unknown);
        assert_eq!(code(8, None, Some(0)), Code::Unknown);
    }
}
