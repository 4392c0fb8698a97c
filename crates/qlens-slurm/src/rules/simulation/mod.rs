//! The past played again: jobs arrive and end as they did, and the engine decides when each starts.
//!
//! The main scheduler runs after each event, and backfill at its interval. On a large site the passes are spaced out
//! so that their effort is bounded, and a start is dated back to the arrival or the end that allowed it.

mod arrivals;
mod usage;
mod user_limits;

use std::cmp::Reverse;

use jiff::{SignedDuration, Timestamp};
use qlens_model::{Error, Simulated, SimulatedStart, Simulation, Visibility};

use super::demand::Demand;
use super::engine::{JobInLine, JobOnNodes, JobStart, starts_now};
use super::packing::place_one;
use super::priority;
use super::space::{KindIndexes, Parts, SOON, Span, Time};
use crate::cluster::{Backfill, Bound, Cluster, Phase, Room, Service};
use crate::limit::{Measure, Scope};
use crate::preempt_mode::PreemptMode;
use crate::wording::SimulationCaveat;
use arrivals::{ArrivedJob, Submissions};
use usage::UsageLedger;

/// The effort that one second of the past may take, and the least that a whole play may.
const EFFORT_PER_SECOND: u64 = 700;
const LEAST_EFFORT: u64 = 100_000_000;
/// In a real controller's accounting, a start follows the end that allows it by 0.4 s on average. Times are whole
/// seconds, so of each five jobs, two keep their nodes one second longer.
const LATE_ENDS: (usize, usize) = (2, 5);

/// Times here are seconds since the epoch.
struct RunningJob {
    arrived: ArrivedJob,
    parts: Parts,
    start: Time,
    end: Time,
}

struct Controller<'a> {
    simulation: &'a Simulation<'a>,
    site: Cluster,
    backfill: Option<Backfill>,
    ledger: UsageLedger,
    line: Vec<ArrivedJob>,
    running: Vec<RunningJob>,
    /// By node, when a job last left it.
    freed_at: Vec<Time>,
    indexes: KindIndexes,
    starts: Vec<SimulatedStart>,
}

pub(super) fn simulate(site: &Cluster, simulation: &Simulation) -> Result<Simulated, Error> {
    if let Some(key) = site.unsimulated_keys.first() {
        return Err(Error::Usage(format!(
            "--set {key}: a simulation does not model it; `queue` and `fit` do"
        )));
    }
    if !site.has_nodes {
        return Err(Error::Unavailable(
            "a simulation takes a list of nodes, as `qlens snapshot` saves it".into(),
        ));
    }
    let (end, mut caveats) = (site.now.as_second(), vec![SimulationCaveat::TodaysSite]);
    let (inferred, mut site) = (user_limits::inferred(site), cleared(site));
    for limit in inferred {
        let all = site.accounting.as_mut().map(|accounting| &mut accounting.qos);
        if let Some(qos) = all.zip(limit.holder.qos.as_ref()).and_then(|(all, name)| all.get_mut(name)) {
            qos.limits.0.insert((limit.scope, limit.measure.clone()), (limit.amount, None));
            caveats.push(SimulationCaveat::InferredLimit(limit));
        }
    }
    let ledger = UsageLedger::new(&mut site, simulation, &mut caveats);
    let mut controller = Controller {
        simulation,
        backfill: site.backfill(),
        ledger,
        line: Vec::new(),
        running: Vec::new(),
        freed_at: vec![Time::MIN; site.nodes.len()],
        indexes: KindIndexes::default(),
        starts: vec![SimulatedStart::Waiting; simulation.jobs.len()],
        site,
    };
    let spacing = controller.play_until(end);
    caveats.extend((spacing > SignedDuration::from_secs(5)).then_some(SimulationCaveat::Spaced(spacing)));
    Ok(Simulated { starts: controller.starts, notes: caveats.into_iter().map(Into::into).collect() })
}

/// Without what holds only for today, or cannot be known of the past.
fn cleared(today: &Cluster) -> Cluster {
    let mut site = today.without_jobs();
    site.vacate_nodes();
    site.visibility = Visibility::All;
    site.partitions.iter_mut().for_each(|partition| (partition.closed, partition.grace_s) = (None, 0));
    if let Some(accounting) = &mut site.accounting {
        accounting.qos.values_mut().for_each(|qos| qos.grace_s = 0);
        for limits in accounting.limit_sets() {
            limits.0.retain(|(scope, measure), _| {
                *scope == Scope::Job || matches!(measure, Measure::Tres(_) | Measure::RunningJobs)
            });
        }
    }
    site
}

fn instant(time: Time) -> Timestamp {
    Timestamp::from_second(time).unwrap_or(Timestamp::MAX)
}

impl<'a> Controller<'a> {
    /// Gives the mean time for which the bound on effort held up a pass.
    fn play_until(&mut self, end: Time) -> SignedDuration {
        let (simulation, mut submissions) = (self.simulation, Submissions::default());
        let from = simulation.from.as_second();
        self.place_running(&mut submissions);
        let arrivals =
            simulation.jobs.iter().enumerate().filter(|(_, job)| simulation.running_since(job).is_none());
        let mut arrivals = arrivals.peekable();
        let rate = EFFORT_PER_SECOND.max(LEAST_EFFORT / (end - from).max(1).unsigned_abs());
        let (mut last_pass, mut not_before, mut backfill_due) = (from - 1, from, None);
        let (mut passes, mut held_up) = (0, 0);
        loop {
            let next_arrival = arrivals.peek().map(|(_, job)| job.arrives);
            let is_asked_about = |arrives| arrives < simulation.until;
            let ends = self.running.iter().map(|job| job.end).filter(|_| !self.line.is_empty());
            let event = ends.chain(next_arrival.map(Timestamp::as_second)).min();
            let is_open = next_arrival.is_some_and(is_asked_about)
                || self.line.iter().any(|job| is_asked_about(simulation.jobs[job.index].arrives));
            let Some(due) = event.into_iter().chain(backfill_due).min().filter(|due| is_open && *due <= end)
            else {
                break;
            };
            let now = due.max(not_before);
            if !(simulation.progress)(instant(now)) {
                break;
            }
            // 1. End the jobs that have run their time, and work out usage and priorities anew if that is due.
            self.site.now = instant(now);
            self.end_jobs(now);
            if self.ledger.advance(now, self.running.iter().map(|job| (job.arrived.kind, job.start))) {
                self.line.iter_mut().for_each(|job| job.prioritize(&self.site, &self.ledger));
            }
            // 2. Take in the jobs that have arrived.
            while let Some((index, _)) = arrivals.next_if(|(_, job)| job.arrives.as_second() <= now) {
                match submissions.submit(&self.site, simulation, index) {
                    Some(mut job) => {
                        job.prioritize(&self.site, &self.ledger);
                        self.line.push(job);
                    }
                    None => self.starts[index] = SimulatedStart::Unplayable,
                }
            }
            // 3. Start what the main scheduler can and, if it is its turn, what backfill can.
            let interval = self.backfill.map(|backfill| backfill.interval_s);
            let next_turn =
                |after: Time| interval.map(|interval| (after.div_euclid(interval) + 1) * interval);
            let backfills = backfill_due.or(next_turn(due - 1)).is_some_and(|turn| turn <= now);
            let effort = self.pass(now, last_pass, backfills);
            backfill_due = next_turn(now).filter(|_| !backfills && !self.line.is_empty());
            (passes, held_up) = (passes + 1, held_up + now - due.max(last_pass));
            (last_pass, not_before) = (now, now + (effort / rate).max(1).cast_signed());
        }
        SignedDuration::from_secs(held_up / passes.max(1))
    }

    /// Packs the jobs that run as the play begins, largest first. Any that finds no room goes to the head of the line.
    fn place_running(&mut self, submissions: &mut Submissions<'a>) {
        let (site, simulation) = (&self.site, self.simulation);
        let mut jobs = Vec::new();
        for (index, past) in simulation.jobs.iter().enumerate() {
            let Some(started) = simulation.running_since(past) else { continue };
            self.starts[index] = SimulatedStart::At(started);
            jobs.extend(submissions.submit(site, simulation, index).map(|job| (job, started.as_second())));
        }
        jobs.sort_by_key(|(one, _)| {
            Reverse(["node", "gres/gpu", "cpu"].map(|name| one.job.request.tres.get(name)))
        });
        let mut rooms: Vec<Room> = site.nodes.iter().map(|node| node.total(Bound::Most).clone()).collect();
        for (mut arrived, start) in jobs {
            let partition = &site.partitions[arrived.partition];
            let open =
                partition.nodes.iter().filter(|node| site.nodes[**node].state.service == Service::Open);
            let offered = open.map(|node| (*node, rooms[*node].clone()));
            let demand = Demand::new(site, partition, &arrived.job.request.shape).ok();
            match demand.and_then(|demand| place_one(site, &demand, offered)) {
                Some(parts) => {
                    parts.iter().for_each(|(node, taken)| rooms[*node].remove(taken));
                    self.running.push(RunningJob::new(arrived, parts.into(), start));
                }
                None => {
                    arrived.run_left -= simulation.from.as_second() - start;
                    arrived.fresh_priority = u32::MAX.into();
                    arrived.prioritize(site, &self.ledger);
                    self.line.push(arrived);
                }
            }
        }
    }

    fn end_jobs(&mut self, now: Time) {
        for job in self.running.extract_if(.., |job| job.end <= now) {
            job.parts.iter().for_each(|(node, _)| self.freed_at[*node] = self.freed_at[*node].max(job.end));
            self.ledger.charge(job.arrived.kind, job.start, job.end);
        }
    }

    /// Gives its effort.
    fn pass(&mut self, now: Time, last_pass: Time, backfills: bool) -> u64 {
        if self.line.is_empty() {
            return 0;
        }
        if let Some(config) = &mut self.site.config {
            config.backfill = self.backfill.filter(|_| backfills);
        }
        let line = self.line.iter().map(|one| JobInLine {
            job: &one.job,
            partition: one.partition,
            limits: &one.limits,
            kind: one.kind,
        });
        let running = self.running.iter().map(|RunningJob { arrived, parts, start, .. }| {
            let limit = arrived.job.time_limit.map_or(0, |limit| limit.as_secs());
            let end = (start + limit - now).max(SOON);
            let span = Span { start: start - now, end, real_end: end };
            JobOnNodes { job: &arrived.job, partition: arrived.partition, parts, span }
        });
        let (mut starts, effort) =
            starts_now(&self.site, &Vec::from_iter(line), &Vec::from_iter(running), &mut self.indexes);
        let mut victims = Vec::from_iter(starts.iter().flat_map(|start| &start.victims).copied());
        // Both are taken out from the back, so that the other indexes hold.
        starts.sort_by_key(|start| Reverse(start.job));
        victims.sort_by_key(|(victim, _)| Reverse(*victim));
        victims.dedup_by_key(|(victim, _)| *victim);
        starts.into_iter().for_each(|start| self.start(start, now, last_pass));
        victims.into_iter().for_each(|(victim, mode)| self.preempt(victim, mode, now));
        effort
    }

    fn start(&mut self, JobStart { job, parts, .. }: JobStart, now: Time, last_pass: Time) {
        let arrived = self.line.remove(job);
        let arrives = self.simulation.jobs[arrived.index].arrives.as_second();
        let cause = parts.iter().map(|(node, _)| self.freed_at[*node]).fold(arrives, Time::max);
        let start = if cause > last_pass { cause.min(now) } else { now };
        if self.starts[arrived.index] == SimulatedStart::Waiting {
            self.starts[arrived.index] = SimulatedStart::At(instant(start));
        }
        self.running.push(RunningJob::new(arrived, parts, start));
    }

    /// The history has each run of a requeued job by itself, so one that comes back does only the rest of this run.
    fn preempt(&mut self, victim: usize, mode: PreemptMode, now: Time) {
        let RunningJob { mut arrived, start, end, .. } = self.running.remove(victim);
        self.ledger.charge(arrived.kind, start, now);
        if mode != PreemptMode::Cancel {
            (arrived.run_left, arrived.job.phase, arrived.job.accrued) =
                (end - now, Phase::Pending, Some(instant(now)));
            arrived.prioritize(&self.site, &self.ledger);
            self.line.push(arrived);
        }
    }
}

impl RunningJob {
    fn new(mut arrived: ArrivedJob, parts: Parts, start: Time) -> Self {
        arrived.job.phase = Phase::Running;
        let is_late = arrived.index % LATE_ENDS.1 < LATE_ENDS.0;
        Self { end: start + arrived.run_left + Time::from(is_late), arrived, parts, start }
    }
}

impl ArrivedJob {
    fn prioritize(&mut self, site: &Cluster, ledger: &UsageLedger) {
        let total = self.fresh_priority + priority::by_age(site, &self.job) + ledger.priority_of(self.kind);
        self.job.priority = Some(total.max(priority::LOWEST));
    }
}
