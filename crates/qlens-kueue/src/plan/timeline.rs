//! One cohort tree through time: workloads end, and the scheduler admits what it can.

use std::collections::{BTreeMap, HashMap, VecDeque};

use jiff::Timestamp;
use qlens_model::{Awaited, Start, words};

use super::Planner;
use crate::cluster::Standing;
use crate::scheduler::{Admission, Lineup, Scheduler};

/// The index cannot prune every mix of requests, so this keeps the worst case linear.
const EFFORT_PER_WORKLOAD: u64 = 5_000;
const NAMES_SHOWN: usize = 3;
pub(super) const TOO_FAR: &str = "It is further ahead than the plan goes.";

enum Event {
    End(Admission),
    Rejoin { queue: usize, place: usize },
}

pub(super) struct Outcome {
    /// For every candidate that the scheduler may admit.
    pub(super) starts: HashMap<usize, Start>,
    pub(super) is_rough: bool,
}

pub(super) struct Timeline<'a> {
    planner: &'a Planner<'a>,
    root: usize,
    lineup: &'a Lineup<'a>,
    scheduler: Scheduler<'a>,
    events: BTreeMap<Timestamp, Vec<Event>>,
    /// Holders of quota whose end has no time, oldest first.
    endless: VecDeque<Admission>,
    starts: HashMap<usize, Start>,
}

impl<'a> Timeline<'a> {
    pub(super) fn new(planner: &'a Planner<'a>, root: usize, lineup: &'a Lineup<'a>) -> Self {
        let cluster = planner.cluster;
        let scheduler = Scheduler::new(cluster, root, lineup, planner.usage.clone());
        let (events, endless, starts) = Default::default();
        let mut timeline = Self { planner, root, lineup, scheduler, events, endless, starts };
        let mut holders: Vec<_> =
            cluster.holders().filter(|(_, queue, _)| cluster.tree.root(*queue) == root).collect();
        holders.sort_by_key(|(_, _, entry)| entry.workload.since("QuotaReserved"));
        for (id, queue, entry) in holders {
            let started = planner.snapshot.jobs[id].started.filter(|_| entry.standing == Standing::Admitted);
            // An evicted workload holds its quota only until its pods have stopped.
            let end = entry
                .workload
                .that_is("Evicted")
                .map(|_| cluster.now)
                .or_else(|| timeline.end_of(id, started?));
            timeline.hold(Admission { id, queue, charges: cluster.held(entry) }, end);
        }
        for queue in timeline.queues() {
            for (place, candidate) in lineup[queue].iter().enumerate() {
                if let Some(at) = candidate.joins {
                    timeline.events.entry(at).or_default().push(Event::Rejoin { queue, place });
                }
            }
        }
        timeline
    }

    fn queues(&self) -> Vec<usize> {
        (0..self.lineup.len()).filter(|queue| self.planner.cluster.tree.root(*queue) == self.root).collect()
    }

    fn end_of(&self, id: usize, started: Timestamp) -> Option<Timestamp> {
        let run = self.planner.run_times.real(self.planner.snapshot.jobs.get(id)?)?;
        Some(started.checked_add(run).ok()?.max(self.planner.cluster.now))
    }

    fn hold(&mut self, holder: Admission, end: Option<Timestamp>) {
        match end {
            Some(end) => self.events.entry(end).or_default().push(Event::End(holder)),
            None => self.endless.push_back(holder),
        }
    }

    /// Plays until every start is known, or that of `wanted`.
    pub(super) fn play(mut self, wanted: Option<usize>, most_effort: Option<u64>) -> Outcome {
        let candidates = self.queues().into_iter().flat_map(|queue| &self.lineup[queue]);
        let count = candidates.filter(|candidate| candidate.ask.is_some()).count();
        let most_effort = most_effort.unwrap_or(EFFORT_PER_WORKLOAD * (count as u64 + 1_000));
        let goes_on = |timeline: &Self| {
            timeline.scheduler.effort < most_effort
                && timeline.starts.len() < count
                && wanted.is_none_or(|id| !timeline.starts.contains_key(&id))
        };

        let mut instant = Some(self.planner.cluster.now);
        while let Some(now) = instant.filter(|_| goes_on(&self)) {
            self.advance_to(now);
            instant = self.events.keys().next().copied();
        }

        // Past the last known end, only the order of events can be told.
        let names: Vec<&str> = self.endless.iter().filter_map(|holder| self.name(holder.id)).collect();
        let (listed, mut ends) = (words::list(&names, NAMES_SHOWN), 0);
        while goes_on(&self) {
            let Some(holder) = self.endless.pop_front() else { break };
            self.scheduler.release(&holder);
            ends += 1;
            for admission in self.scheduler.settle() {
                let checks = self.checks(&admission).map(|checks| format!("; then it must pass {checks}"));
                let text = condition(ends, names.len() as u64, &listed) + &checks.unwrap_or_default();
                self.starts.insert(admission.id, Start::After(Awaited::Jobs(text)));
                self.hold(admission, None);
            }
        }
        self.explain_the_rest(self.scheduler.effort >= most_effort);
        Outcome { is_rough: self.scheduler.has_cut_corners(), starts: self.starts }
    }

    fn advance_to(&mut self, now: Timestamp) {
        let cluster = self.planner.cluster;
        for event in self.events.remove(&now).into_iter().flatten() {
            match event {
                Event::End(holder) => self.scheduler.release(&holder),
                Event::Rejoin { queue, place } => self.scheduler.rejoin(queue, place),
            }
        }
        for admission in self.scheduler.settle() {
            let is_preempting =
                cluster.entries.get(admission.id).is_some_and(|entry| entry.workload.is_preempting());
            let (start, end) = match self.checks(&admission) {
                Some(checks) if now == cluster.now => {
                    (Start::After(Awaited::Action(format!("after it passes {checks}"))), None)
                }
                Some(checks) => {
                    let wait = words::duration(now.duration_since(cluster.now));
                    (
                        Start::After(Awaited::Action(format!(
                            "after it gets quota in {wait} and passes {checks}"
                        ))),
                        None,
                    )
                }
                None if is_preempting && now == cluster.now => (
                    Start::After(Awaited::Jobs("after the workloads that it preempted have stopped".into())),
                    self.end_of(admission.id, now),
                ),
                None => (Start::At(now), self.end_of(admission.id, now)),
            };
            self.starts.insert(admission.id, start);
            self.hold(admission, end);
        }
    }

    /// Admission checks take as long as they take, so a workload that has some gets no time.
    fn checks(&self, admission: &Admission) -> Option<String> {
        let cluster = self.planner.cluster;
        let flavors: Vec<&str> =
            admission.charges.iter().map(|(cell, _)| cluster.tree.cells[*cell].flavor.as_str()).collect();
        let checks = cluster.queues[admission.queue].object.checks(&flavors);
        (!checks.is_empty()).then(|| format!("admission check {}", words::list(&checks, NAMES_SHOWN)))
    }

    fn name(&self, id: usize) -> Option<&'a str> {
        Some(&self.planner.snapshot.jobs.get(id)?.label)
    }

    fn explain_the_rest(&mut self, gave_up: bool) {
        for queue in self.queues() {
            let stuck = self.scheduler.strict_head(queue).filter(|head| head.ask.is_none());
            let start = match stuck.and_then(|head| self.name(head.id)) {
                Some(head) => Start::After(Awaited::Action(format!(
                    "once {head}, which blocks the queue, is changed or removed"
                ))),
                None if gave_up => Start::Unknown(TOO_FAR.into()),
                None => Start::Unknown(
                    "The end of every listed workload would not free the quota that it needs.".into(),
                ),
            };
            for candidate in self.lineup[queue].iter().filter(|candidate| candidate.ask.is_some()) {
                self.starts.entry(candidate.id).or_insert_with(|| start.clone());
            }
        }
    }
}

/// `holders` workloads, which are `listed`, hold quota with no known end, and `ends` have to end.
fn condition(ends: u64, holders: u64, listed: &str) -> String {
    let (all, needed) = (words::grouped(holders), words::grouped(ends));
    let later = || words::count(ends - holders, "workload");
    match holders {
        1 if ends == 1 => format!("after {listed} ends"),
        1 => format!("after {listed} ends, and then {} now waiting", later()),
        _ if ends < holders => {
            format!("after {needed} of these {all} end, if the oldest end first: {listed}")
        }
        _ if ends == holders => format!("after these {all} end: {listed}"),
        _ => format!("after these {all} end, and then {} now waiting: {listed}", later()),
    }
}
