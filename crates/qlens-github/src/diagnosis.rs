//! What state a pool is in. The first rule that applies gives the diagnosis.

use crate::explain::{self, idle_cause};
use crate::fleet::{Fleet, LabelSet, PICK_UP, Runner, RunnerCounts, RunnerPool, Supply};
use crate::wording::{BusyOutside, Diagnosis, JobLoad, Scopes};

/// A pool with its jobs.
pub(crate) struct PoolJobs<'a> {
    pub fleet: &'a Fleet,
    pub pool: &'a RunnerPool,
    pub waiting: Vec<usize>,
    pub running: u64,
}

impl<'a> PoolJobs<'a> {
    pub(crate) fn diagnose(&self) -> Diagnosis<'a> {
        let (fleet, load) = (self.fleet, self.load());
        let RunnerCounts { online, idle, .. } = self.pool.counts;
        (self.pool.supply == Supply::Hosted)
            .then_some(Diagnosis::Hosted(load))
            .or_else(|| self.shut_out())
            .or_else(|| self.scaling())
            .or_else(|| (!fleet.is_countable(self.pool, None)).then(|| self.runners_unread()))
            .or_else(|| self.down())
            .or_else(|| self.no_runner())
            .or_else(|| self.idle_with_queue())
            .or_else(|| self.saturated())
            // The next two rules would take a job on its runners that was not read for none.
            .or_else(|| self.queue_unread(fleet.unread_queues_on(&self.pool.members)))
            .or_else(|| self.skew())
            .or_else(|| self.busy_elsewhere())
            // A job of any repository can ask for its labels, and be kept waiting.
            .or_else(|| self.queue_unread(fleet.unread_queues()))
            .unwrap_or(Diagnosis::Healthy { idle, online, load })
    }

    fn shut_out(&self) -> Option<Diagnosis<'a>> {
        let sets = || self.waiting.iter().map(|&job| self.fleet.label_set_of(job));
        let group = sets().find_map(|set| explain::shut_out(self.fleet, set).next())?;
        let all = sets().all(|set| set.runners.is_empty() && !set.shut_out.is_empty());
        all.then(|| Diagnosis::ShutOut { waiting: self.load().waiting, group })
    }

    fn runners_unread(&self) -> Diagnosis<'a> {
        let (RunnerCounts { total, busy, .. }, load) = (self.pool.at_least, self.load());
        let is_kept_waiting = self.waiting.iter().any(|&job| self.fleet.waited(job) > PICK_UP);
        match total {
            0 => Diagnosis::RunnersUnread(load),
            seen if busy == seen && is_kept_waiting => {
                Diagnosis::SeenRunnersBusy { seen, waiting: load.waiting }
            }
            seen => Diagnosis::RunnersSeen { seen, load },
        }
    }

    fn scaling(&self) -> Option<Diagnosis<'a>> {
        let RunnerCounts { online, idle, .. } = self.pool.counts;
        if self.pool.supply != Supply::Autoscaled || idle > 0 || !self.fleet.has_queue {
            return None;
        }
        let is_at_zero = online == 0 && self.running == 0 && self.fleet.unread_queues().is_none();
        match self.waiting.iter().map(|&job| self.fleet.waited(job)).max() {
            Some(longest) => Some(Diagnosis::Scaling { load: self.load(), longest }),
            None => is_at_zero.then_some(Diagnosis::ScaledToZero),
        }
    }

    fn down(&self) -> Option<Diagnosis<'a>> {
        let RunnerCounts { total, online, .. } = self.pool.counts;
        let (named, waiting) = (self.pool.unregistered.len() as u64, self.load().waiting);
        let for_offline =
            self.waiting_where(|runners| runners.total > 0 && runners.online == 0).count() as u64;
        if self.pool.supply == Supply::Autoscaled {
            None
        } else if online == 0 && total > 0 && self.running == 0 {
            Some(Diagnosis::Offline { total, waiting })
        } else if total == 0 && named > 0 {
            Some(Diagnosis::Unregistered { named, waiting })
        } else {
            (waiting > 0 && for_offline == waiting).then_some(Diagnosis::SuitableOffline { online, waiting })
        }
    }

    fn no_runner(&self) -> Option<Diagnosis<'a>> {
        if self.pool.supply == Supply::Autoscaled {
            return None;
        }
        let Some(job) = self.waiting_where(|runners| runners.total == 0).next() else {
            let has_run_jobs =
                |set: &LabelSet| self.fleet.pools[set.pool].name == self.pool.name && !set.ran_on.is_empty();
            let empty = || {
                if self.fleet.label_sets.iter().any(has_run_jobs) {
                    Diagnosis::NoneLeft
                } else {
                    Diagnosis::Empty
                }
            };
            return (self.pool.counts.total == 0).then(empty);
        };
        // Beside a real queue, a job with a wrong label is that job's trouble and not the pool's.
        if self.waiting_where(|runners| runners.online > 0).next().is_some() {
            return None;
        }
        let (set, waiting) = (self.fleet.label_set_of(job), self.load().waiting);
        Some(match explain::no_runner(self.fleet, set) {
            Some(_) if !set.ran_on.is_empty() => Diagnosis::RunnersGone { waiting, labels: &set.labels },
            Some(unmatched) => Diagnosis::NoRunner { waiting, unmatched },
            None => Diagnosis::NoRunnerRead { waiting, labels: &set.labels },
        })
    }

    fn idle_with_queue(&self) -> Option<Diagnosis<'a>> {
        let fleet = self.fleet;
        let passed_over = self.waiting.iter().copied().filter(|&job| fleet.is_passed_over(job));
        let oldest = passed_over.clone().max_by_key(|&job| fleet.waited(job))?;
        Some(Diagnosis::IdleWithQueue {
            idle: fleet.label_set_of(oldest).counts.idle,
            passed_over: passed_over.count() as u64,
            longest: fleet.waited(oldest),
            cause: idle_cause(fleet, oldest),
        })
    }

    fn saturated(&self) -> Option<Diagnosis<'a>> {
        self.waiting_where(|runners| runners.online > 0 && runners.idle == 0).next()?;
        let (outside, waiting, idle) = (self.busy_outside(), self.load().waiting, self.pool.counts.idle);
        // Jobs that were not read may be this pool's own.
        let mostly_outside =
            2 * (outside.other_pools + outside.unexplained) > outside.busy && !outside.queue_unread;
        Some(Diagnosis::Saturated { waiting, idle, outside, mostly_outside })
    }

    fn queue_unread(&self, scopes: Option<Scopes<'a>>) -> Option<Diagnosis<'a>> {
        let RunnerCounts { online, busy, .. } = self.pool.counts;
        Some(Diagnosis::QueueUnread { busy, online, scopes: scopes? })
    }

    fn skew(&self) -> Option<Diagnosis<'a>> {
        let (running, reported) = (self.running, self.members_where(|runner| runner.listed.busy));
        // Runners that are made on demand come and go between any two calls.
        (running > reported && self.pool.supply == Supply::Fixed)
            .then_some(Diagnosis::Skew { running, reported })
    }

    fn busy_elsewhere(&self) -> Option<Diagnosis<'a>> {
        let outside = self.busy_outside();
        (outside.other_pools + outside.unexplained > 0).then_some(Diagnosis::BusyElsewhere(outside))
    }

    fn load(&self) -> JobLoad {
        JobLoad { running: self.running, waiting: self.waiting.len() as u64 }
    }

    fn members_where(&self, test: impl Fn(&Runner) -> bool) -> u64 {
        self.fleet.runners_at(&self.pool.members).filter(|runner| test(runner)).count() as u64
    }

    fn waiting_where(&self, test: fn(RunnerCounts) -> bool) -> impl Iterator<Item = usize> {
        self.waiting.iter().copied().filter(move |&job| test(self.fleet.label_set_of(job).counts))
    }

    fn busy_outside(&self) -> BusyOutside {
        let (fleet, pool) = (self.fleet, self.pool);
        let is_foreign = |job| fleet.pools[fleet.label_set_of(job).pool].name != pool.name;
        BusyOutside {
            busy: pool.counts.busy,
            online: pool.counts.online,
            other_pools: self.members_where(|runner| runner.job.is_some_and(is_foreign)),
            unexplained: self.members_where(|runner| runner.is_busy() && runner.job.is_none()),
            queue_unread: fleet.unread_queues_on(&pool.members).is_some(),
        }
    }
}
