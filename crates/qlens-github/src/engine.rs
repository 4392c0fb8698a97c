//! The one model of how GitHub hands out runners. The plan, `fit` and `why` all read it.
//!
//! The manual's pages that the rules name are on docs.github.com.

use std::collections::BTreeSet;
use std::rc::Rc;

use jiff::{SignedDuration, Timestamp};
use qlens_model::{Arrival, Job, JobState, Note, Plan, Scenario, Shape};

use crate::backlog::Backlog;
use crate::explain::never_starts;
use crate::fleet::{Fleet, Runner, RunnerPool, Supply, WorkflowJob};
use crate::status::RUN_LIMIT;
use crate::wording::{Caveat, Condition, Gap, Obstacle, Start, StatusReason};

/// The fleet once every queued job has had its turn.
pub(crate) struct Engine<'a> {
    fleet: &'a Fleet,
    /// For each label set, and after those for a new job in each pool.
    eligible: Vec<EligibleRunners<'a>>,
    /// When each runner comes free; `None` if it is offline or the time is unknown.
    free_at: Vec<Option<Timestamp>>,
    backlog: Backlog,
    /// For each of the fleet's jobs, and after those for each arrival.
    starts: Vec<Option<Start<'a>>>,
}

/// The listed runners that could take a job.
#[derive(Default)]
struct EligibleRunners<'a> {
    online: Vec<usize>,
    /// Those of `online` whose time is known, soonest first.
    timed: BTreeSet<(Timestamp, usize)>,
    /// Of the online ones, or of the offline ones if none is online.
    names: Rc<[&'a str]>,
    /// Why nothing can be said of a job that finds none of them idle.
    gap: Option<Gap<'a>>,
}

/// A listed job or a new one, as it stands in the queue.
struct QueuedJob {
    /// Its index in `starts`.
    index: usize,
    /// Its index in `eligible`.
    eligible: usize,
    priority: f64,
    queued_at: Timestamp,
    run_time: Option<SignedDuration>,
}

impl<'a> Engine<'a> {
    /// `jobs` are the snapshot's rows for the fleet's jobs. GitHub reserves nothing, so only real run times count.
    pub(crate) fn play(fleet: &'a Fleet, jobs: &[Job], scenario: Scenario) -> Self {
        let run_time = |job: usize| scenario.run_times.real(&jobs[job]);
        let arrivals = arrivals_by_time(fleet, scenario.arrivals);

        // 1. A runner is eligible if it has all of a job's labels ("Using self-hosted runners in a workflow").
        let mut queue =
            Vec::from_iter(fleet.line.iter().map(|&job| QueuedJob::listed(fleet, job, run_time(job))));
        let mut engine = Self::match_runners(fleet, queue.iter().chain(&arrivals), scenario.arrivals.len());
        // 2. A runner runs one job, and is free when that ends.
        engine.find_free_times(run_time);
        // 3. Each later job joins the queue at its rank. GitHub promises no order; priority and age stand in for one.
        for arrival in arrivals {
            engine.enqueue(&mut queue, arrival);
        }
        // 4. Each job in turn takes the first of its runners to come free, unless GitHub cancels it first.
        for job in &queue {
            engine.assign(job);
        }
        // 5. A start says nothing of a shape that GitHub would not run, or whose hardware it does not show.
        for (start, arrival) in engine.starts[jobs.len()..].iter_mut().zip(scenario.arrivals) {
            *start = judge_shape(&arrival.shape).or(start.take());
        }
        engine
    }

    /// The start of one more job at the end of the queue, and how many such jobs would start now.
    pub(crate) fn new_job(&self, pool: usize, shape: &Shape) -> (Start<'a>, u64) {
        if let Some(start) = judge_shape(shape) {
            return (start, 0);
        }
        let job = QueuedJob::last_in(self.fleet, pool, self.starts.len());
        let idle = self.eligible[job.eligible].timed.iter().take_while(|(at, _)| *at == self.fleet.now);
        (self.start_of(&job), idle.count() as u64)
    }

    pub(crate) fn into_plan(mut self) -> Plan {
        let arrivals = self.starts.split_off(self.fleet.jobs.len());
        // An arrival has no turn only if it names no pool of this fleet.
        let arrivals = arrivals.into_iter().map(|start| start.unwrap_or(Start::Unknown(Gap::NoListedRunner)));
        let caveats = [Caveat::PlanAssumesOrder, Caveat::PlanOmitsHolds, Caveat::PlanOmitsOthers];
        let unread = self.fleet.unread_runners_for(None).map(|_| Caveat::PlanOmitsUnreadRunners);
        Plan {
            starts: self.starts.into_iter().map(|start| start.map(Start::worded)).collect(),
            arrivals: arrivals.map(Start::worded).collect(),
            leaves_out: caveats.into_iter().chain(unread).map(Note::from).collect(),
            ..Plan::default()
        }
    }

    fn match_runners<'q>(
        fleet: &'a Fleet,
        queue: impl Iterator<Item = &'q QueuedJob>,
        arrivals: usize,
    ) -> Self {
        let mut sizes = vec![0; fleet.label_sets.len() + fleet.pools.len()];
        queue.for_each(|job| sizes[job.eligible] += 1);
        let of_label_sets = fleet.label_sets.iter().zip(&sizes).map(|(set, &size)| match size {
            0 => EligibleRunners::default(),
            _ => EligibleRunners::new(fleet, &set.runners, &fleet.pools[set.pool], set.repo.as_deref()),
        });
        let of_pools = fleet.pools.iter().map(|pool| EligibleRunners::new(fleet, &pool.members, pool, None));
        let eligible = Vec::from_iter(of_label_sets.chain(of_pools));
        let online = Vec::from_iter(eligible.iter().map(|runners| runners.online.as_slice()));
        let backlog = Backlog::new(fleet.runners.len(), &online, &sizes);
        let starts = fleet.jobs.iter().map(start_out_of_line).chain(vec![None; arrivals]).collect();
        Self { fleet, eligible, free_at: vec![None; fleet.runners.len()], backlog, starts }
    }

    fn find_free_times(&mut self, run_time: impl Fn(usize) -> Option<SignedDuration>) {
        let fleet = self.fleet;
        for (index, runner) in fleet.runners.iter().enumerate() {
            let free_at = match runner.job {
                // A job that was not read may be the next to take it.
                _ if fleet.unread_queues_on(&[index]).is_some() => None,
                // A job that has outrun its estimate could end at any time.
                Some(job) => {
                    fleet.jobs[job].started.and_then(|at| end(at, run_time(job))).filter(|at| *at > fleet.now)
                }
                None => runner.is_idle().then_some(fleet.now),
            };
            self.set_free_at(index, free_at);
        }
    }

    fn enqueue(&mut self, queue: &mut Vec<QueuedJob>, arrival: QueuedJob) {
        if queue.last().is_some_and(|last| last.priority < arrival.priority) {
            // It passes only the jobs that still wait when it arrives.
            queue.retain(|job| {
                let first = self.eligible[job.eligible].timed.first();
                let waits = first.is_none_or(|(at, _)| *at > arrival.queued_at);
                if !waits {
                    self.assign(job);
                }
                waits
            });
        }
        queue.insert(queue.partition_point(|job| job.priority >= arrival.priority), arrival);
    }

    fn assign(&mut self, job: &QueuedJob) {
        let start = self.start_of(job);
        match self.first_free(job) {
            _ if matches!(start, Start::Unknown(Gap::CancelledFirst(_))) => {}
            Some((free_at, runner)) => {
                self.set_free_at(runner, end(free_at.max(job.queued_at), job.run_time));
                if free_at > self.fleet.now {
                    self.backlog.add(job.eligible);
                }
            }
            None => {
                // It may take any of its runners, so none of their times holds for the jobs behind it.
                while let Some(&(_, runner)) = self.eligible[job.eligible].timed.first() {
                    self.set_free_at(runner, None);
                }
                self.backlog.add(job.eligible);
            }
        }
        self.starts[job.index] = Some(start);
    }

    /// The runner that the job takes and when that comes free, unless one whose time is unknown may be sooner.
    fn first_free(&self, job: &QueuedJob) -> Option<(Timestamp, usize)> {
        let EligibleRunners { online, timed, gap, .. } = &self.eligible[job.eligible];
        let is_first = |at| gap.is_none() && (at <= job.queued_at || timed.len() == online.len());
        timed.first().copied().filter(|&(at, _)| at == self.fleet.now || is_first(at))
    }

    /// The job's start, if it is the next to have its turn.
    fn start_of(&self, job: &QueuedJob) -> Start<'a> {
        let fleet = self.fleet;
        let listed = (job.index < fleet.jobs.len()).then_some(job.index);
        let Some((free_at, runner)) = self.first_free(job) else {
            let never = listed.and_then(|job| never_starts(fleet, job));
            return never.map_or_else(|| self.start_without_time(job.eligible), Start::Never);
        };
        if free_at > fleet.now && free_at.duration_since(job.queued_at) > fleet.queue_limit() {
            Start::Unknown(Gap::CancelledFirst(fleet.queue_limit()))
        } else if free_at == fleet.now && listed.is_some_and(|job| fleet.is_passed_over(job)) {
            // Something that the API does not show has kept it from that runner so far.
            Start::After(Condition::IdleRunnerTakesIt(&fleet.runners[runner].listed.name))
        } else {
            Start::At(free_at.max(job.queued_at))
        }
    }

    fn start_without_time(&self, eligible: usize) -> Start<'a> {
        let EligibleRunners { online, names, gap, .. } = &self.eligible[eligible];
        match gap {
            Some(gap) => Start::Unknown(gap.clone()),
            None if names.is_empty() => Start::Unknown(Gap::NoListedRunner),
            None if online.is_empty() => Start::After(Condition::RunnerReturns(names.clone())),
            None => {
                let ahead = self.backlog.ahead_of(eligible);
                let (least, most) = (ahead.least + 1, ahead.most + 1);
                Start::After(Condition::JobsEnd { least, most, runners: names.clone() })
            }
        }
    }

    fn set_free_at(&mut self, runner: usize, time: Option<Timestamp>) {
        let before = std::mem::replace(&mut self.free_at[runner], time);
        for &eligible in &self.backlog.serves[runner] {
            let timed = &mut self.eligible[eligible].timed;
            if let Some(before) = before {
                timed.remove(&(before, runner));
            }
            timed.extend(time.map(|time| (time, runner)));
        }
    }
}

impl<'a> EligibleRunners<'a> {
    fn new(fleet: &'a Fleet, runners: &[usize], pool: &RunnerPool, repo: Option<&str>) -> Self {
        let online =
            Vec::from_iter(runners.iter().copied().filter(|&runner| fleet.runners[runner].is_online()));
        let named = if online.is_empty() { runners } else { &online };
        let names = named.iter().map(|&runner| &fleet.runners[runner]).map(Runner::name).collect();
        let gap = match pool.supply {
            Supply::Hosted => Some(Gap::Hosted),
            Supply::Autoscaled => Some(Gap::Autoscaled),
            _ if !fleet.is_countable(pool, repo) => {
                Some(Gap::RunnersUnread(fleet.unread_runners_for(repo).unwrap_or_default()))
            }
            _ => fleet.unread_queues_on(&online).map(Gap::QueueUnread),
        };
        Self { online, timed: BTreeSet::new(), names, gap }
    }
}

impl QueuedJob {
    fn listed(fleet: &Fleet, index: usize, run_time: Option<SignedDuration>) -> Self {
        let job = &fleet.jobs[index];
        let (priority, queued_at) = job.rank(fleet.now);
        Self { index, eligible: job.label_set, priority, queued_at: queued_at.min(fleet.now), run_time }
    }

    /// A new job that takes the last place in a pool's queue now.
    fn last_in(fleet: &Fleet, pool: usize, index: usize) -> Self {
        let eligible = fleet.label_sets.len() + pool;
        Self { index, eligible, priority: f64::NEG_INFINITY, queued_at: fleet.now, run_time: None }
    }
}

/// Those that name a pool of the fleet, and that GitHub would run.
fn arrivals_by_time(fleet: &Fleet, arrivals: &[Arrival]) -> Vec<QueuedJob> {
    let queued = |(index, arrival): (usize, &Arrival)| {
        let Arrival { at, shape, priority, real_run_time } = arrival;
        let pool = fleet.pools.iter().position(|pool| shape.pools.contains(&pool.name))?;
        let last = QueuedJob::last_in(fleet, pool, fleet.jobs.len() + index);
        (shape.time_limit <= Some(RUN_LIMIT)).then(|| QueuedJob {
            priority: priority.map_or(last.priority, |priority| priority as f64),
            queued_at: last.queued_at.max(*at),
            run_time: real_run_time.iter().chain(&shape.time_limit).min().copied(),
            ..last
        })
    };
    let mut jobs = Vec::from_iter(arrivals.iter().enumerate().filter_map(queued));
    jobs.sort_by_key(|job| job.queued_at);
    jobs
}

fn end(start: Timestamp, run_time: Option<SignedDuration>) -> Option<Timestamp> {
    start.checked_add(run_time.filter(|length| !length.is_negative())?).ok()
}

/// The start of a shape that asks for more than one runner for a time that GitHub allows ("Actions limits").
fn judge_shape<'a>(shape: &Shape) -> Option<Start<'a>> {
    if shape.time_limit > Some(RUN_LIMIT) {
        return Some(Start::Never(Obstacle::TimeLimit));
    }
    let one_runner = Shape {
        pools: shape.pools.clone(),
        nodes: shape.nodes.filter(|(least, _)| *least == 1),
        time_limit: shape.time_limit,
        exclusive: shape.exclusive,
        user: shape.user.clone(),
        groups: shape.groups.clone(),
        given: shape.given.clone(),
        // `fit` names these as left out.
        nice: shape.nice,
        begin: shape.begin,
        array_tasks_at_once: shape.array_tasks_at_once,
        switches: shape.switches,
        segment: shape.segment,
        ..Shape::default()
    };
    (*shape != one_runner).then_some(Start::Unknown(Gap::Hardware))
}

/// A held job does not wait for a runner yet ("Workflow run statuses").
fn start_out_of_line(job: &WorkflowJob) -> Option<Start<'_>> {
    Some(match job.reason.as_ref().filter(|_| matches!(job.state, JobState::Blocked | JobState::Stuck))? {
        StatusReason::Approval(_) => Start::After(Condition::Approval),
        StatusReason::Concurrency(_) => Start::After(Condition::Concurrency),
        reason => Start::Unknown(Gap::Status(reason)),
    })
}
