//! Playing the queue forward: each job, in the controller's order, gets the earliest start at which
//! it fits its nodes and its limits without delaying any job before it.

mod allowances;
mod candidates;
mod dependencies;
mod floor;
mod gates;
mod node_plan;
mod placing;
mod reach;
mod running;
mod search;
#[cfg(test)]
mod tests;
mod timeline;

use std::cell::RefCell;
use std::cmp::Reverse;
use std::collections::VecDeque;
use std::ops::Range;
use std::rc::Rc;

use foldhash::HashMap;
use jiff::{SignedDuration, Timestamp};
use qlens_model::{JobState, Plan, RunTimes, Shape, Start, Visibility};

pub(super) use allowances::is_played;
pub(super) use dependencies::{Event, Targets};
pub(super) use timeline::{FOREVER, Time};

use super::SlurmRules;
use super::applicant::{Admission, Applicant};
use super::ask::Ask;
use super::caps::{Cap, caps};
use super::demand::Demand;
use super::line::{self, Turn};
use crate::cluster::{Cluster, Job, Phase};
use allowances::Allowances;
use floor::{Floor, Slot};
use gates::Gate;
use reach::Reach;

/// Placements in one plan, counting each task of an array. It bounds the time that a plan takes.
const MOST_PLACEMENTS: usize = 1_000_000;

/// By partition and applicant.
type KnownCaps<'a> = HashMap<(usize, Applicant<'a>), Rc<[Cap<'a>]>>;

pub(super) fn offset(cluster: &Cluster, instant: Timestamp) -> Time {
    instant.duration_since(cluster.now).as_secs().max(0)
}

/// One job or task where the plan has put it.
#[derive(Clone)]
pub(super) struct Placement {
    pub job: usize,
    pub slot: Slot,
}

#[derive(Clone)]
pub(super) struct Planner<'a> {
    cluster: &'a Cluster,
    neutral: &'a [qlens_model::Job],
    run_times: &'a dyn RunTimes,
    pub blindness: Option<&'static str>,
    /// Each pending job's best turn that is still to be played.
    turns: VecDeque<Turn>,
    floor: Floor<'a>,
    allowances: Allowances<'a>,
    reach: Reach,
    targets: Targets<'a>,
    caps: RefCell<KnownCaps<'a>>,
    /// The components of each heterogeneous job, by its leader.
    components: HashMap<u64, Vec<usize>>,
    /// For a job, the jobs that can be planned only after it.
    awaiting: HashMap<usize, Vec<usize>>,
    /// For a job that runs or is placed, its last task's start and end.
    spans: Vec<Option<(Time, Time)>>,
    /// Why each kind of job found no slot, which is slow to work out and the same for all of them.
    strandings: HashMap<(String, Option<String>, Demand), Start>,
    /// A job that is passed over, to find what a changed one would get in its place.
    pub skipped: Option<usize>,
    pub starts: Vec<Option<Start>>,
    pub placements: Vec<Placement>,
    /// For each job, where its tasks are in `placements`.
    placed: Vec<Range<usize>>,
}

impl<'a> Planner<'a> {
    pub(super) fn new(rules: &'a SlurmRules, run_times: &'a dyn RunTimes) -> Self {
        let (cluster, neutral) = (&rules.cluster, &rules.snapshot.jobs[..]);
        let end = |(job, neutral): (&Job, &qlens_model::Job)| {
            let learned = || job.start?.checked_add(run_times.real(neutral)?).ok();
            let end = if run_times.real(neutral) == job.time_limit { neutral.ends_by } else { learned() };
            let end = if job.state.contains("COMPLETING") { Some(cluster.now) } else { end };
            (job.phase == Phase::Running).then(|| end.map_or(FOREVER, |end| offset(cluster, end)))
        };
        let ends: Vec<Option<Time>> = cluster.jobs.iter().zip(neutral).map(end).collect();
        let since = |job: &Job| job.start.map_or(0, |start| start.duration_since(cluster.now).as_secs());
        let mut components: HashMap<u64, Vec<usize>> = HashMap::default();
        for (index, job) in cluster.jobs.iter().enumerate().filter(|(_, job)| job.phase == Phase::Pending) {
            job.het.inspect(|(leader, _)| components.entry(*leader).or_default().push(index));
        }
        Self {
            cluster,
            neutral,
            run_times,
            blindness: blindness(cluster),
            turns: turns(rules),
            floor: Floor::new(cluster, &ends),
            allowances: Allowances::new(cluster, &ends),
            reach: Reach::new(cluster),
            targets: Targets::new(cluster),
            caps: RefCell::default(),
            components,
            awaiting: HashMap::default(),
            spans: cluster.jobs.iter().zip(&ends).map(|(job, end)| Some((since(job), (*end)?))).collect(),
            strandings: HashMap::default(),
            skipped: None,
            starts: vec![None; cluster.jobs.len()],
            placements: Vec::new(),
            placed: vec![0..0; cluster.jobs.len()],
        }
    }

    pub(super) fn play_while(&mut self, is_due: impl Fn(Turn) -> bool) {
        while let Some(turn) = self.turns.pop_front_if(|turn| is_due(*turn)) {
            let mut due = vec![turn.job];
            while let Some(index) = due.pop() {
                if self.starts[index].is_none() && self.skipped != Some(index) {
                    due.extend(self.settle(index));
                }
            }
        }
    }

    /// Plays on until all that bears on the job is settled. No later job can move it.
    pub(super) fn play_through(&mut self, index: usize) {
        // What it depends on may stand anywhere in line.
        let has_dependency = self.cluster.jobs[index].dependency.is_some();
        while (has_dependency || self.starts[index].is_none())
            && let Some(next) = self.turns.front().copied()
        {
            self.play_while(|turn| turn == next);
        }
    }

    /// Plays the turns that come before a new job of this partition, which ranks last in its tier.
    pub(super) fn play_tier_of(&mut self, partition: usize) {
        let cluster = self.cluster;
        let tier = cluster.partitions[partition].tier;
        self.play_while(|turn| {
            cluster.jobs[turn.job].request.shape.reservation.is_some()
                || cluster.partitions[turn.partition].tier >= tier
        });
    }

    /// Gives the job its start, unless it must wait for another's. Returns those that waited for it.
    fn settle(&mut self, index: usize) -> Vec<usize> {
        let job = &self.cluster.jobs[index];
        let parts =
            job.het.and_then(|(leader, _)| self.components.get(&leader).cloned()).unwrap_or(vec![index]);
        let asks: Vec<_> = parts.iter().map(|part| self.asks(&self.cluster.jobs[*part])).collect();
        let verdict = parts.iter().zip(&asks).find_map(|(part, asks)| self.verdict(*part, asks));
        let start = match (verdict, self.blindness, self.gate(job)) {
            (Some(verdict), ..) => verdict,
            (_, Some(cause), _) => Start::Unknown(cause.into()),
            _ if self.placements.len() >= MOST_PLACEMENTS => {
                Start::Unknown("the plan stops after a million jobs".into())
            }
            (.., Gate::Shut(start)) => start,
            (.., Gate::Awaits(other)) => {
                self.awaiting.entry(other).or_default().push(index);
                return Vec::new();
            }
            (.., Gate::OpensAt(time)) => match self.place(&parts, asks, time) {
                Start::At(start) if start == self.cluster.now && self.is_at_unseen_limit(index) => {
                    Start::Unknown(format!(
                        "Slurm last found it at a limit that qlens does not see ({})",
                        job.reason
                    ))
                }
                start => start,
            },
        };
        parts.iter().for_each(|part| self.starts[*part] = Some(start.clone()));
        parts.iter().flat_map(|part| self.awaiting.remove(part).unwrap_or_default()).rev().collect()
    }

    /// One for each task that has a start, in the order of the tasks.
    pub(super) fn placements_of(&self, job: usize) -> &[Placement] {
        &self.placements[self.placed[job].clone()]
    }

    /// When the job could begin to compete for nodes, as far as the plan has got.
    pub(super) fn opens_at(&self, job: &Job) -> Option<Time> {
        if let Gate::OpensAt(time) = self.gate(job) { Some(time) } else { None }
    }

    /// The job's request of each of its partitions, with the partition's index.
    pub(super) fn asks(&self, job: &'a Job) -> Vec<(usize, Ask<'a>)> {
        let partitions = self
            .cluster
            .partitions
            .iter()
            .enumerate()
            .filter(|(_, partition)| job.partitions.contains(&partition.name));
        partitions
            .filter_map(|(at, partition)| {
                let (applicant, mut known) = (Applicant::of(job), self.caps.borrow_mut());
                let caps = known
                    .entry((at, applicant))
                    .or_insert_with(|| caps(self.cluster, partition, applicant).into());
                Some((
                    at,
                    Ask::with_caps(self.cluster, partition, &job.request.shape, applicant, Rc::clone(caps))
                        .ok()?,
                ))
            })
            .collect()
    }

    pub(super) fn instant(&self, time: Time) -> Start {
        let instant = self.cluster.now.checked_add(SignedDuration::from_secs(time));
        instant.map_or_else(|_| Start::Unknown("it is too far off".into()), Start::At)
    }

    pub(super) fn finish(mut self) -> Plan {
        self.play_while(|_| true);
        for (start, job) in self.starts.iter_mut().zip(self.neutral) {
            if job.state.is_queued() {
                start.get_or_insert_with(|| {
                    Start::Unknown("it and the jobs that it depends on wait for each other".into())
                });
            }
        }
        let preempts = self.cluster.config.as_ref().is_none_or(|config| config.preempts);
        let leaves_out = format!(
            "The plan runs every job to its limit. It leaves out new jobs, {}{}changes in priority and the return of broken nodes.",
            if preempts { "preemption, " } else { "" },
            if self.cluster.hides("reservations") { "hidden reservations, " } else { "" }
        );
        Plan {
            starts: self.starts,
            arrivals: Vec::new(),
            leaves_out: vec![qlens_model::Note::on(&[], leaves_out)],
        }
    }

    /// When a new job would start in each partition that the shape names.
    pub(super) fn new_job(mut self, shape: &Shape) -> Vec<(String, Start)> {
        let cluster = self.cluster;
        let is_named = |at: &usize| shape.concerns(&cluster.partitions[*at].name);
        let mut partitions: Vec<usize> = (0..cluster.partitions.len()).filter(is_named).collect();
        partitions.sort_by_key(|at| Reverse(cluster.partitions[*at].tier));
        let start = |at: usize| {
            let partition = &cluster.partitions[at];
            let ask = Ask::new(cluster, partition, shape, Applicant::new(cluster, partition, shape)).ok()?;
            let start = match (ask.size(), ask.admission(), self.blindness) {
                _ if partition.is_unlisted => Start::Unknown("its nodes are not listed".into()),
                (Err(reason), ..) => Start::Never(reason),
                (_, Admission::Refused(reason), _) if reason.code.as_ref() == "partition_down" => {
                    crate::rules::after("once the partition is up".into())
                }
                // A reservation that has yet to begin is a matter of waiting.
                (_, Admission::Refused(reason), _) if reason.code.as_ref() != "reservation" => {
                    Start::Never(reason)
                }
                (_, _, Some(cause)) => Start::Unknown(cause.into()),
                (_, Admission::Unknown(cause), _) => Start::Unknown(cause),
                (Ok(size), ..) => ask
                    .objection(&size)
                    .map(Start::Never)
                    .or_else(|| gates::unplanned_limit(&ask, &size))
                    .or_else(|| gates::unplanned_reservation(&ask))
                    .unwrap_or_else(|| {
                        self.play_tier_of(at);
                        match self.probe(at, &ask, &size, None, 0) {
                            Some(time) => self.instant(time),
                            None => self.stranded(&ask),
                        }
                    }),
            };
            Some((partition.name.clone(), start))
        };
        partitions.into_iter().filter_map(start).collect()
    }
}

/// Why no start can be planned on this snapshot, if that is so.
fn blindness(cluster: &Cluster) -> Option<&'static str> {
    match cluster {
        Cluster { has_nodes: false, .. } => Some("the nodes were not read"),
        Cluster { visibility: Visibility::Nothing, .. } | Cluster { is_accounting: true, .. } => {
            Some("the queue was not read")
        }
        Cluster { visibility: Visibility::Own, .. } => Some("other people's jobs are hidden"),
        cluster if !cluster.nodes.iter().all(|node| node.is_exact()) => {
            Some("the reply does not give each node's use")
        }
        _ => None,
    }
}

/// The line, with the jobs that are not in it yet put where their rank would have them.
fn turns(rules: &SlurmRules) -> VecDeque<Turn> {
    let cluster = &rules.cluster;
    let blocked = rules.snapshot.jobs.iter().enumerate().filter(|(_, job)| job.state == JobState::Blocked);
    let turn = |(job, _)| {
        let partition = cluster.partitions.iter().position(|partition| {
            cluster.jobs.get(job).is_some_and(|job: &Job| job.partitions.contains(&partition.name))
        })?;
        Some(Turn { job, partition })
    };
    let mut blocked: Vec<Turn> = blocked.filter_map(turn).collect();
    blocked.sort_by_cached_key(|turn| line::rank(cluster, *turn));
    let mut blocked = VecDeque::from(blocked);
    let mut turns = VecDeque::new();
    for turn in &rules.line.turns {
        while let Some(earlier) =
            blocked.pop_front_if(|other| line::rank(cluster, *other) < line::rank(cluster, *turn))
        {
            turns.push_back(earlier);
        }
        turns.push_back(*turn);
    }
    turns.extend(blocked);
    turns
}
