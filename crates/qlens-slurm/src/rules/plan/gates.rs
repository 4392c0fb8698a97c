//! What must happen before a job competes for nodes at all, and what means that it never will.

use qlens_model::{Reason, Start};

use super::dependencies::{Event, Term};
use super::timeline::{FOREVER, Time};
use super::{Planner, offset};
use crate::cluster::{Job, Reservation, Tres};
use crate::rules::ask::Ask;
use crate::rules::caps::Cap;

/// Slurm's reasons that no waiting cures.
const FINAL_REASONS: [&str; 8] = [
    "dependency_failed",
    "too_long",
    "node_limit",
    "too_large",
    "bad_constraints",
    "not_allowed",
    "job_size_limit",
    "reservation_gone",
];

const LIMIT_REASONS: [&str; 3] = ["user_limit", "shared_limit", "job_count_limit"];

pub(super) enum Gate {
    OpensAt(Time),
    /// The plan must first place this other job.
    Awaits(usize),
    Shut(Start),
}

/// A reservation that would serve the job, in a way that the plan cannot follow.
pub(super) fn unplanned_reservation(ask: &Ask) -> Option<Start> {
    let Ask { cluster, partition, applicant, .. } = ask;
    let attracts = |one: &&Reservation| {
        one.is_magnetic
            && one.end > cluster.now
            && applicant.may_use(cluster, one)
            && partition.nodes.iter().any(|node| one.nodes.contains_key(node))
    };
    let (name, kind) = match ask.reservation {
        Some(own) => own.nodes.values().any(Option::is_some).then_some((&own.name, "of single cores"))?,
        None => (&cluster.reservations.iter().find(attracts)?.name, "magnetic"),
    };
    Some(Start::Unknown(format!("reservation {name} is {kind}, and qlens does not plan those")))
}

/// A limit that is reached, and that the plan does not play forward.
pub(super) fn unplanned_limit(ask: &Ask, size: &Tres) -> Option<Start> {
    let guards_budgets = ask.cluster.config.as_ref().is_some_and(|config| config.guards_budgets);
    let is_reached = |cap: &&Cap| {
        // Unless limits are `safe`, a job starts on whatever is left of a budget.
        let cost = if cap.is_budget() && !guards_budgets { 1 } else { cap.cost(size, ask.time_limit) };
        cap.used(ask.cluster).is_some_and(|used| cost > 0 && used.saturating_add(cost) > cap.limit)
    };
    let cap = ask.caps.iter().filter(|cap| cap.is_shared() && !super::is_played(cap)).find(is_reached)?;
    Some(crate::rules::after(format!("once there is room in this limit: {cap}")))
}

impl Planner<'_> {
    /// What Slurm's own reason settles, whatever the nodes do.
    pub(super) fn verdict(&self, index: usize, asks: &[(usize, Ask)]) -> Option<Start> {
        let job = &self.cluster.jobs[index];
        let reason = self.neutral[index].reason.as_ref()?;
        let objections: Option<Vec<Reason>> = asks.iter().map(|(_, ask)| ask.objection_to(job)).collect();
        let is_in_line = self.neutral[index].state == qlens_model::JobState::Waiting;
        let after = |text: &str| Some(crate::rules::after(text.to_owned()));
        match (reason.code.as_ref(), objections.and_then(|objections| objections.into_iter().next())) {
            ("dependency_failed", _) => Some(Start::Never(reason.clone())),
            (_, Some(objection)) => Some(Start::Never(objection)),
            // With several partitions, the reason may be that of just one.
            (code, _) if FINAL_REASONS.contains(&code) && (job.partitions.len() == 1 || !is_in_line) => {
                Some(Start::Never(reason.clone()))
            }
            ("held", _) => after("once it is released"),
            ("held_by_admin", _) => after("once an administrator releases it"),
            ("budget", _) => after("once its budget allows"),
            ("burst_buffer", _) => after("once its burst buffer is ready"),
            ("other" | "unknown_state", _) => {
                Some(Start::Unknown(format!("qlens does not know what this means: {}", reason.text)))
            }
            (code, _)
                if LIMIT_REASONS.contains(&code)
                    && !asks.iter().any(|(_, ask)| ask.caps.iter().any(super::allowances::is_played)) =>
            {
                Some(Start::Unknown(format!("it is at a limit that could not be read ({})", job.reason)))
            }
            ("nodes_unavailable", _) if self.cluster.hides("reservations") => {
                Some(Start::Unknown("its nodes may be in a reservation, and those are hidden".into()))
            }
            ("licenses", _) if self.cluster.licenses.is_none() => {
                Some(Start::Unknown("the licences could not be read".into()))
            }
            _ => asks.iter().find_map(|(_, ask)| unplanned_reservation(ask)),
        }
    }

    /// Slurm names a limit, and none that was read is reached: either its reason lags, or qlens is blind.
    pub(in crate::rules) fn is_at_unseen_limit(&self, index: usize) -> bool {
        let job = &self.cluster.jobs[index];
        let is_reached = |(_, ask): &(usize, Ask)| {
            ask.caps.iter().any(|cap| {
                let used = cap.used(self.cluster).unwrap_or(0);
                used.saturating_add(cap.cost(&job.request.tres, ask.time_limit)) > cap.limit
            })
        };
        self.neutral[index]
            .reason
            .as_ref()
            .is_some_and(|reason| LIMIT_REASONS.contains(&reason.code.as_ref()))
            && !self.asks(job).iter().any(is_reached)
    }

    /// The start and end of one task of a job, or else of its last.
    fn span_of(&self, job: usize, task: Option<u32>) -> Option<(Time, Time)> {
        let of_task = || {
            let nth =
                self.cluster.jobs[job].array.as_ref()?.tasks.iter().position(|own| Some(*own) == task)?;
            let start = self.placements_of(job).get(nth)?.slot.start;
            Some((start, start.saturating_add(self.run_of(job))))
        };
        task.and_then(|_| of_task()).or(self.spans[job])
    }

    pub(super) fn gate(&self, job: &Job) -> Gate {
        let dependency = self.targets.of(job);
        let due = job.eligible.map_or(0, |eligible| offset(self.cluster, eligible));
        let gates: Vec<Gate> = dependency
            .terms
            .iter()
            .filter(|term| !term.has_failed)
            .map(|term| self.term_gate(term))
            .collect();
        let times =
            gates.iter().filter_map(|gate| if let Gate::OpensAt(time) = gate { Some(*time) } else { None });
        let (first, last) = (times.clone().min(), times.max().unwrap_or(0));
        let mut closed: Vec<Gate> =
            gates.into_iter().filter(|gate| !matches!(gate, Gate::OpensAt(_))).collect();
        closed.sort_by_key(|gate| matches!(gate, Gate::Shut(_)));
        match (closed.into_iter().next(), first.filter(|_| dependency.takes_any)) {
            (Some(Gate::Awaits(other)), _) => Gate::Awaits(other),
            (_, Some(first)) => Gate::OpensAt(first.max(due)),
            (Some(shut), None) => shut,
            (None, None) => Gate::OpensAt(last.max(due)),
        }
    }

    fn term_gate(&self, term: &Term) -> Gate {
        let label = |index: usize| &self.neutral[index].label;
        if term.event == Event::Failure {
            return Gate::Shut(crate::rules::after(format!("only if job {} fails", term.target)));
        }
        if term.jobs.is_empty() {
            return Gate::Shut(crate::rules::after(format!(
                "after job {}, which is not listed",
                term.target
            )));
        }
        let mut latest = 0;
        for &other in &term.jobs {
            let time = match (self.span_of(other, term.task), term.event) {
                (None, _) if self.starts[other].is_none() => return Gate::Awaits(other),
                (None, _) => {
                    return Gate::Shut(crate::rules::after(format!(
                        "after job {}, which has no planned start",
                        label(other)
                    )));
                }
                (Some((start, _)), Event::Start(delay)) => start.saturating_add(delay),
                (Some((_, FOREVER)), _) => {
                    return Gate::Shut(crate::rules::after(format!(
                        "after job {} ends, which has no time limit",
                        label(other)
                    )));
                }
                (Some((_, end)), _) => end,
            };
            latest = latest.max(time);
        }
        Gate::OpensAt(latest)
    }
}
