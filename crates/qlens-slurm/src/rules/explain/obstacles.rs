//! Everything that holds a job back. Slurm shows only the first thing that it met.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use qlens_model::{Code, JobState, Reason, Start, words};

use crate::cluster::{Bound, Cluster, Job, Phase};
use crate::rules::SlurmRules;
use crate::rules::ask::Ask;
use crate::rules::jobs::end_by_limit;
use crate::rules::licenses;
use crate::rules::packing::place_one;
use crate::rules::plan::{Event, Planner, Targets, is_played, offset};
use crate::rules::shortage;

/// Slurm's reasons that the rules here work out for themselves, with the codes that they then give.
const WORKED_OUT: [(&[&str], &[&str]); 7] = [
    (&["dependency"], &["dependency"]),
    (&["begin_time"], &["begin_time"]),
    (
        &["too_long", "node_limit", "too_large", "job_size_limit"],
        &["too_long", "node_limit", "memory", "job_size_limit"],
    ),
    (&["user_limit", "shared_limit", "job_count_limit", "budget"], &["limit", "budget", "job_size_limit"]),
    (&["priority", "resources", "nodes_unavailable", "not_tried"], &["nodes", "queue", "component"]),
    (&["licenses"], &["licenses"]),
    (
        &["array_throttle", "reservation", "partition_down"],
        &["array_throttle", "reservation", "partition_down"],
    ),
];

struct Case<'a, 'p> {
    rules: &'a SlurmRules,
    cluster: &'a Cluster,
    planner: &'p Planner<'a>,
    index: usize,
    job: &'a Job,
}

pub(super) fn obstacles<'a>(rules: &'a SlurmRules, planner: &Planner<'a>, index: usize) -> Vec<Reason> {
    let job = &rules.cluster.jobs[index];
    let case = Case { rules, cluster: &rules.cluster, planner, index, job };
    let mut found = case.dependencies();
    found.extend([case.begin_time(), case.throttle(), case.components()].into_iter().flatten());
    let asks = planner.asks(job);
    for (_, ask) in &asks {
        let mut here: Vec<Reason> = [case.partition(ask), ask.objection_to(job), case.reservation(ask)]
            .into_iter()
            .flatten()
            .collect();
        here.extend(case.limits(ask).chain(case.licenses(ask)));
        // A job that has room and waits for something else is not waiting for the queue.
        let (nodes, waits_for_more) = (case.nodes(ask), !here.is_empty() || job.het.is_some());
        let queue = case.queue(ask).filter(|_| nodes.is_some() || !waits_for_more);
        here.extend(nodes.into_iter().chain(queue));
        for mut reason in here {
            if asks.len() > 1 && ["nodes", "queue"].contains(&reason.code.as_ref()) {
                reason.text = format!("In {}: {}", ask.partition.name, reason.text);
            }
            found.extend((!found.contains(&reason)).then_some(reason));
        }
    }
    found.extend(case.later_tasks());
    if let Some(told) = &rules.snapshot.jobs[index].reason {
        let own_codes = WORKED_OUT
            .iter()
            .find(|(told_codes, _)| told_codes.contains(&told.code.as_ref()))
            .map_or(&[][..], |(_, own)| own);
        if !found.iter().any(|reason| own_codes.contains(&reason.code.as_ref())) {
            found.insert(0, told.clone());
        }
    }
    found
}

impl Case<'_, '_> {
    fn within(&self, instant: Timestamp) -> String {
        words::duration(instant.duration_since(self.cluster.now))
    }

    /// `job 17, which ends within 6h`: the holders, and when enough of what they hold is back.
    fn holders(&self, held: impl Fn(&Job) -> u64, missing: u64) -> String {
        let running = self.cluster.jobs.iter().filter(|job| job.phase == Phase::Running && held(job) > 0);
        let mut holders: Vec<&Job> = running.collect();
        holders.sort_by_key(|job| end_by_limit(job).unwrap_or(Timestamp::MAX));
        let named = |job: &&Job| match &job.user {
            Some(user) if job.user != self.job.user => format!("{} ({user})", job.label()),
            _ => job.label(),
        };
        let mut freed = 0_u64;
        let enough = holders.iter().find(|job| {
            freed = freed.saturating_add(held(job));
            freed >= missing
        });
        let clears = match enough.map(|job| end_by_limit(job)) {
            Some(Some(end)) => format!("; enough is back within {}", self.within(end)),
            Some(None) => "; with no time limit, no one can say until when".to_owned(),
            None => String::new(),
        };
        match holders.len() {
            0 => "by jobs that are not listed".into(),
            1 => format!("by job {}{clears}", named(&holders[0])),
            _ => {
                format!("by jobs {}{clears}", words::list(&holders.iter().map(named).collect::<Vec<_>>(), 3))
            }
        }
    }

    fn dependencies(&self) -> Vec<Reason> {
        let dependency = Targets::new(self.cluster).of(self.job);
        let sentences = dependency.terms.iter().filter(|term| !term.has_failed).map(|term| {
            let wanted = match term.event {
                Event::Start(_) => "start",
                Event::End => "end",
                Event::Success => "succeed",
                Event::Failure => "fail",
            };
            let other = term.jobs.iter().copied().max_by_key(|other| {
                (self.cluster.jobs[*other].phase == Phase::Pending, self.cluster.jobs[*other].end)
            });
            let standing = match other.map(|other| (&self.cluster.jobs[other], &self.planner.starts[other])) {
                Some((_, Some(Start::At(start)))) => {
                    format!(" (planned to start in {})", self.within(*start))
                }
                Some((_, Some(_))) => " (which has no planned start)".to_owned(),
                Some((other, None)) => end_by_limit(other).map_or(" (running with no limit)".into(), |end| {
                    format!(" (it has up to {} left)", self.within(end))
                }),
                None => String::new(),
            };
            match other.filter(|_| term.target == "singleton") {
                Some(other) => {
                    format!("job {} of the same name to end{standing}", self.cluster.jobs[other].label())
                }
                None => format!("job {} to {wanted}{standing}", term.target),
            }
        });
        let sentences: Vec<String> = sentences.collect();
        let more = sentences.len().checked_sub(4).filter(|more| *more > 0).map(|more| format!("{more} more"));
        let shown: Vec<String> = sentences.into_iter().take(4).chain(more).collect();
        let text =
            format!("It waits for {}.", shown.join(if dependency.takes_any { ", or " } else { ", and " }));
        (!shown.is_empty()).then(|| Reason::new(Code::Dependency, text)).into_iter().collect()
    }

    fn begin_time(&self) -> Option<Reason> {
        // A job also becomes eligible when its reservation begins.
        let due = self.job.eligible.filter(|_| self.job.request.shape.reservation.is_none())?;
        (due > self.cluster.now && Some(due) > self.job.submitted).then(|| {
            Reason::new(Code::BeginTime, format!("Its start time is still to come: in {}.", self.within(due)))
        })
    }

    /// An array is one row with one start, which does not hold for all its tasks.
    fn later_tasks(&self) -> Option<Reason> {
        let placed = self.planner.placements_of(self.index);
        let (first, last) = (placed.first()?.slot.start, placed.last()?.slot.start);
        let rest = match self.job.tasks() - placed.len() as u64 {
            0 if first == last => return None,
            0 => format!("the last starts in {}", words::duration(SignedDuration::from_secs(last))),
            left => format!("the plan has no start for the last {}", words::count(left, "task")),
        };
        Some(Reason::new(Code::LaterTasks, format!("The planned start is that of its first task; {rest}.")))
    }

    fn throttle(&self) -> Option<Reason> {
        let array = self.job.array.as_ref()?;
        let held = |job: &Job| u64::from(job.phase == Phase::Running && job.is_in_array(array.id));
        let running: u64 = self.cluster.jobs.iter().map(held).sum();
        let throttle = array.throttle.filter(|throttle| running >= *throttle)?;
        let holders = self.holders(held, running + 1 - throttle);
        Some(Reason::new(
            Code::ArrayThrottle,
            format!("The array may run {} at once, all taken {holders}.", words::count(throttle, "task")),
        ))
    }

    fn components(&self) -> Option<Reason> {
        let (leader, _) = self.job.het?;
        let is_sibling =
            |other: &&Job| other.id != self.job.id && other.het.is_some_and(|(its, _)| its == leader);
        let others: Vec<String> = self
            .cluster
            .jobs
            .iter()
            .filter(is_sibling)
            .map(|other| format!("{} in {}", other.label(), other.partitions.join(",")))
            .collect();
        (!others.is_empty()).then(|| {
            Reason::new(
                Code::Component,
                format!("It can start only together with {}.", words::list(&others, 3)),
            )
        })
    }

    fn partition(&self, ask: &Ask) -> Option<Reason> {
        let state = ask.partition.closed.as_ref().filter(|_| !ask.partition.starts_jobs())?.to_lowercase();
        Some(Reason::new(
            Code::PartitionDown,
            format!(
                "Partition {} is {state}, and starts nothing until an administrator opens it.",
                ask.partition.name
            ),
        ))
    }

    fn reservation(&self, ask: &Ask) -> Option<Reason> {
        let own = ask.reservation.filter(|own| own.start > self.cluster.now && !own.is_flexible)?;
        Some(Reason::new(
            Code::Reservation,
            format!("Its reservation, {}, begins in {}.", own.name, self.within(own.start)),
        ))
    }

    fn limits(&self, ask: &Ask) -> impl Iterator<Item = Reason> {
        ask.caps
            .iter()
            .filter(|cap| cap.is_shared() && !cap.forbids(&self.job.request.tres, ask.time_limit))
            .filter_map(|cap| {
                let (used, cost) =
                    (cap.used(self.cluster)?, cap.cost(&self.job.request.tres, ask.time_limit));
                let missing = used
                    .saturating_add(cost)
                    .checked_sub(cap.limit)
                    .filter(|missing| *missing > 0 && cost > 0)?;
                if !is_played(cap) {
                    let text = format!(
                        "{cap}. It asks for {}, with {} counted already.",
                        words::grouped(cost),
                        words::grouped(used)
                    );
                    return (cap.resource != crate::cluster::Quota::SUBMITTED)
                        .then(|| Reason::new(Code::Budget, text));
                }
                let held = |job: &Job| cap.held_by(self.cluster, job);
                let in_use = if used == cap.limit {
                    "All taken".to_owned()
                } else {
                    format!("It needs {}, with {} taken", cap.amount(cost), cap.amount(used))
                };
                Some(Reason::new(Code::Limit, format!("{cap}. {in_use} {}.", self.holders(held, missing))))
            })
    }

    fn licenses(&self, ask: &Ask) -> impl Iterator<Item = Reason> {
        licenses::asked(ask.shape).filter_map(|(name, count)| {
            let (total, free) = *self
                .cluster
                .licenses
                .as_ref()?
                .get(name)
                .filter(|(total, free)| (free + 1..=*total).contains(&count))?;
            let held = |job: &Job| licenses::held_by(job, name);
            let needed = licenses::worded(name, count);
            Some(Reason::new(
                Code::Licenses,
                format!(
                    "It needs {needed}; {} of {total} are taken {}.",
                    total - free,
                    self.holders(held, count - free)
                ),
            ))
        })
    }

    fn fits_now(&self, ask: &Ask) -> bool {
        place_one(self.cluster, &ask.demand, ask.claim().rooms(&ask.partition.nodes, Bound::Most)).is_some()
    }

    fn nodes(&self, ask: &Ask) -> Option<Reason> {
        if ask.partition.is_unlisted || self.fits_now(ask) {
            return None;
        }
        let suitable = shortage::suitable(self.cluster, ask.partition, &ask.demand);
        if suitable.is_empty() {
            return Some(Reason {
                code: Code::Nodes,
                ..shortage::when_empty(self.cluster, ask.partition, &ask.demand, ask.shape)
            });
        }
        let lacks = shortage::now(self.cluster, ask.partition, &ask.demand, &ask.claim()).text;
        Some(Reason::new(
            Code::Nodes,
            format!("It could use {}. {lacks}", words::count(suitable.len() as u64, "node")),
        ))
    }

    /// The jobs ahead that the plan starts on its nodes first, or for which Slurm keeps them.
    fn queue(&self, ask: &Ask) -> Option<Reason> {
        let neutral = &self.rules.snapshot.jobs;
        if neutral[self.index].state != JobState::Waiting {
            return None;
        }
        let suitable = shortage::suitable(self.cluster, ask.partition, &ask.demand);
        let Some(Start::At(start)) = self.planner.starts[self.index] else { return None };
        let start = offset(self.cluster, start);
        let before = self.planner.placements.iter().take_while(|placement| placement.job != self.index);
        let rivals: Vec<usize> = before
            .filter(|placement| start > 0 && placement.slot.start <= start)
            .filter(|placement| {
                placement.slot.parts.iter().any(|(node, _)| suitable.binary_search(node).is_ok())
            })
            .map(|placement| placement.job)
            .collect();
        let mut by_user: BTreeMap<&str, u64> = BTreeMap::new();
        rivals.iter().for_each(|rival| {
            *by_user.entry(neutral[*rival].user.as_deref().unwrap_or("unknown")).or_default() += 1
        });
        let whose = match rivals.iter().collect::<BTreeSet<_>>().into_iter().collect::<Vec<_>>()[..] {
            [] => return None,
            [only] => {
                format!("{} of {}", neutral[*only].label, neutral[*only].user.as_deref().unwrap_or("unknown"))
            }
            _ => words::tally(by_user),
        };
        let jobs = words::count(rivals.len() as u64, "job");
        let opening =
            if self.fits_now(ask) { "There is room, but it is kept for" } else { "Those nodes go first to" };
        Some(Reason::new(Code::Queue, format!("{opening} {jobs} ahead: {whose}.")))
    }
}
