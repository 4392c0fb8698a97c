//! The line played forward: each job in turn takes the first of its runners to come free.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use qlens_model::words::{count, grouped, list};
use qlens_model::{Awaited, JobState, Note, Plan, RunTimes, Shape, Snapshot, Start};

use crate::backlog::{Ahead, Backlog};
use crate::diagnosis::hopeless;
use crate::fit;
use crate::fleet::{Fleet, Job, Runner};
use crate::pools::{Pool, Supply};
use crate::standing::QUEUE_LIMIT;

pub(crate) struct Planner<'a> {
    fleet: &'a Fleet,
    /// When each runner comes free; `None` if it is offline or the time is unknown.
    free_at: Vec<Option<Timestamp>>,
    /// For each demand, its runners whose time is known, soonest first.
    timed: Vec<BTreeSet<(Timestamp, usize)>>,
    backlog: Backlog<'a>,
    starts: Vec<Option<Start>>,
}

/// The runners that a job could take, in words.
enum Choice {
    None,
    Offline(String),
    Online(String),
}

impl Choice {
    fn of(fleet: &Fleet, runners: &[usize]) -> Self {
        let (online, offline): (Vec<_>, Vec<_>) =
            runners.iter().map(|&runner| &fleet.runners[runner]).partition(|runner| runner.is_online());
        let names =
            |runners: &[&Runner]| list(&Vec::from_iter(runners.iter().map(|runner| &runner.listed.name)), 3);
        match (online.len(), offline.len()) {
            (0, 0) => Self::None,
            (0, _) => Self::Offline(names(&offline)),
            (1, _) => Self::Online(names(&online)),
            (size, _) => Self::Online(format!("these {size} runners: {}", names(&online))),
        }
    }

    /// How many jobs must end first. It is a range where jobs ahead could go to other runners.
    fn condition(&self, ahead: Ahead) -> Start {
        let (least, most) = (ahead.least + 1, ahead.most + 1);
        let from = if least < most { format!("{} to ", grouped(least)) } else { String::new() };
        let verb = if most == 1 { "ends" } else { "end" };
        match self {
            Self::None => Start::Unknown("no listed runner has its labels".to_owned()),
            Self::Offline(names) => {
                Start::After(Awaited::Action(format!("once an offline runner comes back: {names}")))
            }
            Self::Online(runners) => {
                Start::After(Awaited::Jobs(format!("after {from}{} {verb} on {runners}", count(most, "job"))))
            }
        }
    }
}

impl<'a> Planner<'a> {
    pub(crate) fn play(fleet: &'a Fleet, snapshot: &Snapshot, run_times: &dyn RunTimes) -> Self {
        let end = |job: usize, start: Timestamp| {
            let length = run_times.real(&snapshot.jobs[job]).filter(|length| !length.is_negative())?;
            start.checked_add(length).ok()
        };
        let mut planner = Self::new(fleet);
        for (index, runner) in fleet.runners.iter().enumerate() {
            let free_at = match runner.job {
                // A job that has outrun its estimate could end at any time.
                Some(job) => fleet.jobs[job].started.and_then(|at| end(job, at)).filter(|at| *at > fleet.now),
                None => runner.is_idle().then_some(fleet.now),
            };
            planner.set_free_at(index, free_at);
        }
        let mut choices = BTreeMap::new();
        for &job in &fleet.line {
            let choice = choices
                .entry(fleet.jobs[job].demand)
                .or_insert_with(|| Choice::of(fleet, &fleet.demand_of(job).runners));
            planner.starts[job] = Some(planner.place(job, choice, |start| end(job, start)));
        }
        planner
    }

    fn new(fleet: &'a Fleet) -> Self {
        Self {
            fleet,
            free_at: vec![None; fleet.runners.len()],
            timed: vec![BTreeSet::new(); fleet.demands.len()],
            backlog: Backlog::new(fleet),
            starts: fleet.jobs.iter().map(out_of_line).collect(),
        }
    }

    fn set_free_at(&mut self, runner: usize, time: Option<Timestamp>) {
        let before = std::mem::replace(&mut self.free_at[runner], time);
        for &demand in &self.backlog.serves[runner] {
            if let Some(before) = before {
                self.timed[demand].remove(&(before, runner));
            }
            self.timed[demand].extend(time.map(|time| (time, runner)));
        }
    }

    fn place(&mut self, job: usize, choice: &Choice, end: impl Fn(Timestamp) -> Option<Timestamp>) -> Start {
        let (fleet, index) = (self.fleet, self.fleet.jobs[job].demand);
        let demand = &fleet.demands[index];
        let unknown = why_unknown(fleet, &fleet.pools[demand.pool]);
        // A runner whose time is unknown may be the first to come free.
        let all_timed = unknown.is_none() && self.timed[index].len() as u64 == demand.tally.online;
        let Some(&(start, runner)) =
            self.timed[index].first().filter(|(at, _)| *at == fleet.now || all_timed)
        else {
            let start = match hopeless(fleet, job) {
                Some(reason) => Start::Never(reason),
                None => unknown.unwrap_or_else(|| choice.condition(self.backlog.ahead_of(index))),
            };
            // It may take any of its runners, so none of their times holds for the jobs behind it.
            while let Some(&(_, runner)) = self.timed[index].first() {
                self.set_free_at(runner, None);
            }
            self.backlog.add(index);
            return start;
        };
        if start > fleet.now
            && fleet.jobs[job].eligible.is_some_and(|at| start.duration_since(at) > QUEUE_LIMIT)
        {
            return Start::Unknown(
                "GitHub cancels a job after 24 hours in the queue, before its turn".to_owned(),
            );
        }
        self.set_free_at(runner, end(start));
        if start > fleet.now {
            self.backlog.add(index);
        } else if fleet.is_passed_over(job) {
            // Something that the API does not show has kept it from that runner so far.
            return Start::After(Awaited::Action(format!(
                "when the idle runner {} takes it",
                fleet.runners[runner].listed.name
            )));
        }
        Start::At(start)
    }

    /// The start of a new job, at the end of the line.
    pub(crate) fn start_of_new(&self, pool: &Pool, shape: &Shape) -> Start {
        if let Some(reason) = fit::too_long(shape) {
            return Start::Never(reason);
        }
        if let Some(reason) = fit::unjudgeable(shape) {
            return Start::Unknown(reason.text);
        }
        let times = Vec::from_iter(pool.members.iter().filter_map(|&runner| self.free_at[runner]));
        let (now, unknown) = (self.fleet.now, why_unknown(self.fleet, pool));
        match (times.iter().min(), unknown) {
            (Some(&start), _) if start == now && self.fleet.queue_is_whole => Start::At(now),
            (_, Some(unknown)) => unknown,
            (Some(&start), None) if times.len() as u64 == pool.tally.online => Start::At(start),
            _ => Choice::of(self.fleet, &pool.members).condition(self.backlog.ahead_on(&pool.members)),
        }
    }

    pub(crate) fn into_plan(self) -> Plan {
        let mut leaves_out = vec![
            "GitHub promises no order, and often starts a newer job before an older one.",
            "Runner groups, max-parallel, blocked jobs and jobs that wait on `needs` are left out.",
            "Jobs of other repositories may take the same runners, and offline runners may come back.",
        ];
        if !self.fleet.runners_are_whole {
            leaves_out.push("Runners that could not be listed are left out.");
        }
        Plan {
            starts: self.starts,
            leaves_out: leaves_out.into_iter().map(|text| Note::on(&[], text)).collect(),
            arrivals: Vec::new(),
        }
    }
}

fn out_of_line(job: &Job) -> Option<Start> {
    let reason = job.reason.as_ref()?;
    Some(match (job.state, reason.code.as_ref()) {
        (JobState::Blocked, "approval") => {
            Start::After(Awaited::Action("after its approval or wait timer".to_owned()))
        }
        (JobState::Blocked, "concurrency") => {
            Start::After(Awaited::Jobs("after the job that holds its place ends".to_owned()))
        }
        (JobState::Blocked | JobState::Stuck, _) => Start::Unknown(reason.text.clone()),
        _ => return None,
    })
}

/// Why nothing can be said of a job in this pool that finds no idle runner.
fn why_unknown(fleet: &Fleet, pool: &Pool) -> Option<Start> {
    let why = match pool.supply {
        Supply::Hosted => "GitHub does not show the capacity of its own runners",
        Supply::Autoscaled => "its runners are made on demand, to a limit that GitHub does not show",
        _ if !fleet.is_countable(pool) => "its runners cannot all be listed",
        _ if !fleet.queue_is_whole => "the queue was not read whole",
        _ => return None,
    };
    Some(Start::Unknown(why.to_owned()))
}
