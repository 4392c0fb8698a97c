//! Everything that stands between a job and a runner.
//!
//! There is no advice, because no command changes what a queued job asks for.

use std::collections::BTreeSet;

use qlens_model::words::{count, duration, list};
use qlens_model::{Code, Explanation, JobState, Reason, RunTimes, Snapshot};

use crate::fleet::{Demand, Fleet, Runner};
use crate::pools::Supply;

const RULES: [fn(&Inquiry) -> Option<Reason>; 7] =
    [mistyped_label, jobs_ahead, held_runners, busy_elsewhere, offline, lacking_labels, controller];

struct Inquiry<'a> {
    fleet: &'a Fleet,
    snapshot: &'a Snapshot,
    run_times: &'a dyn RunTimes,
    job: usize,
    demand: &'a Demand,
}

pub(crate) fn explain(
    fleet: &Fleet,
    snapshot: &Snapshot,
    job: usize,
    run_times: &dyn RunTimes,
) -> Explanation {
    let Some(row) = snapshot.jobs.get(job).filter(|row| row.state.is_queued()) else {
        return Explanation::default();
    };
    let mut obstacles = Vec::from_iter(row.reason.clone());
    if row.state != JobState::Stuck {
        let inquiry = Inquiry { fleet, snapshot, run_times, job, demand: fleet.demand_of(job) };
        obstacles.extend(RULES.iter().filter_map(|rule| rule(&inquiry)));
    }
    Explanation { obstacles, advice: Vec::new() }
}

impl Inquiry<'_> {
    fn runners(&self) -> impl Iterator<Item = &Runner> {
        self.demand.runners.iter().map(|&runner| &self.fleet.runners[runner])
    }

    /// `2 runners (a and b)`, unless there are none.
    fn name_runners(&self, test: impl Fn(&Runner) -> bool) -> Option<String> {
        let names =
            Vec::from_iter(self.runners().filter(|runner| test(runner)).map(|runner| &runner.listed.name));
        (!names.is_empty()).then(|| format!("{} ({})", count(names.len() as u64, "runner"), list(&names, 3)))
    }
}

fn mistyped_label(Inquiry { fleet, demand, .. }: &Inquiry) -> Option<Reason> {
    if fleet.pools[demand.pool].supply != Supply::Fixed {
        return None;
    }
    let carried: BTreeSet<&String> = fleet.runners.iter().flat_map(|runner| &runner.labels).collect();
    let label = demand.labels.iter().find(|label| !carried.contains(label))?;
    let distances = carried.iter().map(|other| (strsim::damerau_levenshtein(label, other), other));
    let (_, nearest) = distances.filter(|(distance, _)| *distance <= 2).min()?;
    Some(Reason::new(
        Code::UnknownLabel,
        format!("It asks for {label}; the nearest label that a listed runner has is {nearest}."),
    ))
}

fn jobs_ahead(&Inquiry { fleet, job, demand, .. }: &Inquiry) -> Option<Reason> {
    let ours: BTreeSet<&usize> = demand.runners.iter().collect();
    let competes = |other: &Demand| {
        if ours.is_empty() {
            other.pool == demand.pool && other.runners.is_empty()
        } else {
            other.runners.iter().any(|runner| ours.contains(runner))
        }
    };
    let rivals: Vec<bool> = fleet.demands.iter().map(competes).collect();
    let before = &fleet.line[..fleet.line.iter().position(|&other| other == job)?];
    let ahead = Vec::from_iter(before.iter().filter(|&&other| rivals[fleet.jobs[other].demand]));
    let foreign = match ahead.iter().filter(|&&&other| fleet.demand_of(other).pool != demand.pool).count() {
        0 => String::new(),
        foreign => format!(", {foreign} of them in other pools"),
    };
    let text = format!(
        "It ranks behind {} waiting for the same runners{foreign}. GitHub may still start it first.",
        count(ahead.len() as u64, "job"),
    );
    (!ahead.is_empty()).then(|| Reason::new(Code::JobsAhead, text))
}

/// The jobs on its runners, longest-running first.
fn held_runners(inquiry: &Inquiry) -> Option<Reason> {
    let Inquiry { fleet, snapshot, run_times, demand, .. } = inquiry;
    let mut holders =
        Vec::from_iter(inquiry.runners().filter_map(|runner| Some((runner.job?, &runner.listed.name))));
    holders.sort_by_key(|&(job, _)| fleet.jobs[job].started);
    let describe = |&(job, runner): &(usize, &String)| {
        let job = &snapshot.jobs[job];
        let ran = job.started.map(|start| fleet.now.duration_since(start));
        let left =
            ran.and_then(|ran| run_times.real(job)?.checked_sub(ran)).filter(|left| left.is_positive());
        let ran = ran.map(|ran| format!(" for {}", duration(ran))).unwrap_or_default();
        let left = left.map(|left| format!(" (about {} left)", duration(left))).unwrap_or_default();
        format!("{} on {runner}{ran}{left}", job.name)
    };
    let text = format!("Running on its runners: {}.", list(&Vec::from_iter(holders.iter().map(describe)), 3));
    (demand.tally.idle == 0 && !holders.is_empty()).then(|| Reason::new(Code::RunnersHeld, text))
}

fn busy_elsewhere(inquiry: &Inquiry) -> Option<Reason> {
    let runners = inquiry.name_runners(|runner| runner.is_busy() && runner.job.is_none())?;
    Some(Reason::new(Code::BusyElsewhere, format!("Busy with a job that was not read, or stuck: {runners}.")))
}

fn offline(inquiry: &Inquiry) -> Option<Reason> {
    let runners = inquiry.name_runners(|runner| !runner.is_online())?;
    Some(Reason::new(Code::Offline, format!("Offline: {runners}.")))
}

/// The runners of its pool that cannot take it.
fn lacking_labels(Inquiry { fleet, demand, .. }: &Inquiry) -> Option<Reason> {
    let lacks = |&runner: &usize| {
        let runner = &fleet.runners[runner];
        let missing = Vec::from_iter(demand.labels.difference(&runner.labels));
        (!missing.is_empty()).then(|| format!("{} lacks {}", runner.listed.name, list(&missing, 3)))
    };
    let unsuited = Vec::from_iter(fleet.pools[demand.pool].members.iter().filter_map(lacks));
    let text = format!(
        "{} of its pool cannot take it: {}.",
        count(unsuited.len() as u64, "runner"),
        list(&unsuited, 3)
    );
    (!unsuited.is_empty()).then(|| Reason::new(Code::LackingLabels, text))
}

fn controller(&Inquiry { fleet, job, .. }: &Inquiry) -> Option<Reason> {
    let priority =
        fleet.jobs[job].priority.map(|number| format!(" Its priority is {number}.")).unwrap_or_default();
    let text = format!("It starts only once a runner is given its one-off labels.{priority}");
    fleet.jobs[job].controlled.then(|| Reason::new(Code::Controller, text))
}
