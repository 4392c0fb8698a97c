//! Everything that holds a job back. Slurm shows only the first thing that it met.

use std::collections::HashSet;

use jiff::{SignedDuration, Timestamp};
use qlens_model::Code;

use crate::cluster::{Cluster, Job, License, Phase};
use crate::limit::{Limit, Measure};
use crate::rules::candidate::Candidate;
use crate::rules::engine::{Pass, Targets};
use crate::rules::packing::{place_one, suitable_nodes};
use crate::rules::queue::QueueRecord;
use crate::rules::shortage::shortage;
use crate::rules::space::{Allocation, NodeSpace};
use crate::rules::{budget, early_end, licenses, limits};
use crate::wording::{AwaitedJob, Holders, Obstacle, Outlook, Start};

/// Whether an obstacle that the rules have found already says what Slurm's reason does.
fn covers(found: &Code, reported: &Code) -> bool {
    use Code::*;
    match reported {
        TooLong | NodeLimit | TooLarge | JobSizeLimit => {
            matches!(found, TooLong | NodeLimit | Memory | JobSizeLimit)
        }
        UserLimit | SharedLimit | JobCountLimit | Budget => matches!(found, Limit | Budget | JobSizeLimit),
        Priority | Resources | NodesUnavailable | NotTried | Topology => {
            matches!(found, Nodes | Queue | Component | Preempts)
        }
        _ => found == reported,
    }
}

struct WaitingJob<'a> {
    cluster: &'a Cluster,
    play: &'a Pass<'a>,
    present: &'a NodeSpace<'a>,
    /// The queue up to its own first record.
    ahead: &'a [QueueRecord],
    record: QueueRecord,
    job: &'a Job,
}

pub(super) fn obstacles(
    cluster: &Cluster,
    queue: &[QueueRecord],
    play: &Pass,
    position: usize,
) -> Vec<Obstacle> {
    let (record, present) = (queue[position], NodeSpace::present(cluster));
    let job = &cluster.jobs[record.job];
    let waiting = WaitingJob {
        cluster,
        play,
        present: &present[present.len() - 1],
        ahead: &queue[..position],
        record,
        job,
    };
    let mut found: Vec<Obstacle> =
        [waiting.dependencies(), waiting.begin_time(), waiting.throttle(), waiting.components()]
            .into_iter()
            .flatten()
            .collect();
    let partitions = cluster.partitions.iter().filter(|partition| job.partitions.contains(&partition.name));
    for candidate in partitions.filter_map(|partition| Candidate::new(cluster, job, partition).ok()) {
        let (partition, name) = (candidate.partition, &candidate.partition.name);
        let down = partition
            .closed
            .clone()
            .filter(|_| !partition.starts_jobs())
            .map(|state| Obstacle::PartitionDown { partition: name.clone(), state });
        let mut here: Vec<Obstacle> =
            [down, candidate.objection(), candidate.reservation_to_come()].into_iter().flatten().collect();
        here.extend(
            candidate
                .limits
                .iter()
                .filter_map(|limit| waiting.limit(&candidate, limit))
                .chain(waiting.licenses()),
        );
        // A job that has room and waits for something else is not waiting for the queue.
        let (nodes, waits_for_more) = (waiting.nodes(&candidate), !here.is_empty() || job.het.is_some());
        let queue = waiting.queue(&candidate, nodes.is_none()).filter(|_| nodes.is_some() || !waits_for_more);
        here.extend(
            nodes
                .as_ref()
                .and(waiting.confinement(&candidate))
                .into_iter()
                .chain(waiting.early_end(&candidate)),
        );
        let placed = |obstacle| {
            if job.partitions.len() > 1 {
                Obstacle::InPartition(name.clone(), Box::new(obstacle))
            } else {
                obstacle
            }
        };
        for obstacle in here.into_iter().chain(nodes.into_iter().chain(queue).map(placed)) {
            found.extend((!found.contains(&obstacle)).then_some(obstacle));
        }
    }
    found.extend(waiting.preemption().into_iter().chain(waiting.later_tasks()));
    let reported = job
        .state_reason
        .as_ref()
        .filter(|reported| !found.iter().any(|own| covers(&own.code(), &reported.code)));
    reported
        .map(|reason| Obstacle::Reported(job.reported_reason(reason, cluster.now)))
        .into_iter()
        .chain(found)
        .collect()
}

impl WaitingJob<'_> {
    fn within(&self, instant: Timestamp) -> SignedDuration {
        instant.duration_since(self.cluster.now)
    }

    fn holders(&self, held: impl Fn(&Job) -> u64, missing: u64) -> Holders {
        let mut holders: Vec<&Job> =
            self.cluster.jobs.iter().filter(|job| job.phase == Phase::Running && held(job) > 0).collect();
        holders.sort_by_key(|job| job.ends_by().unwrap_or(Timestamp::MAX));
        let mut freed = 0_u64;
        let enough = holders.iter().find(|job| {
            freed = freed.saturating_add(held(job));
            freed >= missing
        });
        Holders {
            enough_within: enough
                .map(|job| job.ends_by().map_or(SignedDuration::MAX, |end| self.within(end))),
            jobs: holders
                .iter()
                .map(|job| (job.label(), job.user.clone().filter(|_| job.user != self.job.user)))
                .collect(),
        }
    }

    fn outlook(&self, index: usize) -> Outlook {
        match (&self.cluster.jobs[index], self.play.outcomes[index].start(self.cluster)) {
            (job @ Job { phase: Phase::Running, .. }, _) => {
                job.ends_by().map_or(Outlook::Endless, |end| Outlook::EndsWithin(self.within(end)))
            }
            (_, Start::At(start)) => Outlook::StartsIn(self.within(start)),
            _ => Outlook::Unplanned,
        }
    }

    fn dependencies(&self) -> Option<Obstacle> {
        let (all, dependency) = (&self.cluster.jobs, Targets::new(self.cluster).of(self.job));
        let awaited = dependency.terms.iter().filter(|term| !term.has_failed).map(|term| {
            let last = term
                .jobs
                .iter()
                .copied()
                .max_by_key(|other| (all[*other].phase == Phase::Pending, all[*other].end));
            let namesake = last.filter(|_| term.target == "singleton");
            AwaitedJob {
                label: namesake.map_or(term.target.into(), |other| all[other].label()),
                is_namesake: namesake.is_some(),
                event: term.event,
                outlook: last.map_or(Outlook::Unlisted, |other| self.outlook(other)),
            }
        });
        let jobs: Vec<AwaitedJob> = awaited.collect();
        (!jobs.is_empty()).then_some(Obstacle::Dependency { jobs, takes_any: dependency.takes_any })
    }

    fn begin_time(&self) -> Option<Obstacle> {
        // A job also becomes eligible when its reservation begins.
        let due = self.job.eligible.filter(|_| self.job.request.shape.reservation.is_none())?;
        (due > self.cluster.now && Some(due) > self.job.submitted)
            .then(|| Obstacle::BeginTime(self.within(due)))
    }

    fn preemption(&self) -> Option<Obstacle> {
        let outcome = &self.play.outcomes[self.record.job];
        let named = outcome.victims.iter().map(|victim| {
            let job = &self.cluster.jobs[victim.job];
            (job.label(), job.user.clone().unwrap_or_else(|| "unknown".into()), victim.mode)
        });
        (outcome.verdict.is_none() && !outcome.victims.is_empty())
            .then(|| Obstacle::Preempts(named.collect()))
    }

    fn early_end(&self, candidate: &Candidate) -> Option<Obstacle> {
        let outcome = &self.play.outcomes[self.record.job];
        let (cause, after) =
            early_end::of_run(candidate, *outcome.tasks.first().filter(|_| outcome.verdict.is_none())?)?;
        Some(Obstacle::EndsEarly(cause, after))
    }

    fn confinement(&self, candidate: &Candidate) -> Option<Obstacle> {
        let own = candidate.reservation.filter(|own| !own.is_flexible && !own.nodes.is_empty())?;
        Some(Obstacle::Confined { name: own.name.clone(), nodes: own.nodes.len() as u64 })
    }

    /// An array is one row with one start, which does not hold for all its tasks.
    fn later_tasks(&self) -> Option<Obstacle> {
        let outcome = &self.play.outcomes[self.record.job];
        let (first, last) =
            (outcome.tasks.first().filter(|_| outcome.verdict.is_none())?.start, outcome.tasks.last()?.start);
        match self.job.tasks() - outcome.tasks.len() as u64 {
            0 => (first < last).then(|| Obstacle::LastTask(SignedDuration::from_secs(last))),
            left => Some(Obstacle::UnplannedTasks(left)),
        }
    }

    fn throttle(&self) -> Option<Obstacle> {
        let array = self.job.array.as_ref()?;
        let held = |job: &Job| u64::from(job.phase == Phase::Running && job.is_in_array(array.id));
        let running: u64 = self.cluster.jobs.iter().map(held).sum();
        let throttle = array.throttle.filter(|throttle| running >= *throttle)?;
        Some(Obstacle::Throttle { throttle, holders: self.holders(held, running + 1 - throttle) })
    }

    fn components(&self) -> Option<Obstacle> {
        let (leader, _) = self.job.het?;
        let is_sibling =
            |other: &&Job| other.id != self.job.id && other.het.is_some_and(|(its, _)| its == leader);
        let others: Vec<_> = self
            .cluster
            .jobs
            .iter()
            .filter(is_sibling)
            .map(|other| (other.label(), other.partitions.join(",")))
            .collect();
        (!others.is_empty()).then_some(Obstacle::Components(others))
    }

    fn limit(&self, candidate: &Candidate, limit: &Limit) -> Option<Obstacle> {
        let needed = limit.cost(&self.job.request.tres, candidate.time_limit);
        let applies =
            limit.is_shared() && limit.measure != Measure::SubmittedJobs && candidate.is_held_to(limit);
        if !applies || needed == 0 || candidate.breaks(limit, &self.job.request.tres) {
            return None;
        }
        let used = budget::counted(self.cluster, limit)?;
        let missing = used.saturating_add(needed).checked_sub(limit.amount).filter(|missing| *missing > 0)?;
        let holders = || self.holders(|job| limits::held_by(self.cluster, limit, job), missing);
        Some(match limit.is_held_while_running() {
            true => Obstacle::LimitTaken { limit: limit.clone(), needed, used, holders: holders() },
            false => Obstacle::Budget { limit: limit.clone(), needed, used },
        })
    }

    fn licenses(&self) -> impl Iterator<Item = Obstacle> {
        licenses::asked(self.job).filter_map(|(name, needed)| {
            let License { total, unused, reserved } = *self.cluster.licenses.as_ref()?.get(name)?;
            let kept = if self.job.request.shape.reservation.is_some() { 0 } else { reserved };
            let free =
                Some(unused.saturating_sub(kept)).filter(|free| (free + 1..=total).contains(&needed))?;
            let holders = self.holders(|job| licenses::held_by(job, name), needed - free);
            Some(Obstacle::LicensesTaken { name: name.into(), needed, taken: total - free, total, holders })
        })
    }

    fn nodes(&self, candidate: &Candidate) -> Option<Obstacle> {
        let Candidate { cluster, partition, demand, .. } = candidate;
        if partition.is_unlisted || place_one(cluster, demand, self.present.rooms_now(candidate)).is_some() {
            return None;
        }
        let suitable = suitable_nodes(cluster, partition, demand)
            .filter(|node| candidate.access.reaches(cluster, *node))
            .count() as u64;
        let cause = if suitable == 0 { candidate.misfit() } else { shortage(self.present, candidate) };
        Some(Obstacle::Nodes { suitable, cause: cause.into() })
    }

    /// The jobs ahead that the plan starts on its nodes first.
    fn queue(&self, candidate: &Candidate, has_room: bool) -> Option<Obstacle> {
        let (cluster, outcome) = (self.cluster, &self.play.outcomes[self.record.job]);
        let start = outcome
            .tasks
            .first()
            .filter(|first| self.record.is_in_line && outcome.verdict.is_none() && first.start > 0)?
            .start;
        let suitable: HashSet<usize> =
            suitable_nodes(cluster, candidate.partition, &candidate.demand).collect();
        let ahead: HashSet<usize> = self.ahead.iter().map(|record| record.job).collect();
        let is_first = |booked: &&Allocation| {
            booked.span.start <= start && booked.parts.iter().any(|(node, _)| suitable.contains(node))
        };
        let rivals = self
            .play
            .allocations
            .iter()
            .filter(is_first)
            .filter_map(|booked| booked.job.filter(|job| ahead.contains(job)));
        let tasks: Vec<_> = rivals
            .map(|rival| {
                (
                    cluster.jobs[rival].label(),
                    cluster.jobs[rival].user.clone().unwrap_or_else(|| "unknown".into()),
                )
            })
            .collect();
        let model = if let [(model, _)] = &candidate.job.request.gpus[..] { model.clone() } else { None };
        (!tasks.is_empty()).then_some(Obstacle::Queue { has_room, model, tasks })
    }
}
