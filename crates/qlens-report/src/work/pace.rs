//! How long an array's tasks take, as its ended tasks show.

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};
use qlens_model::{Ending, Job, JobGroup, JobState, RunTimes, Snapshot, WorkKind};

/// A longer pause between one task's end and the next one's start is a wait in the queue, which the plan has.
const LONGEST_HANDOVER_S: f64 = 120.0;
/// Tasks that all fail at once say little about one that will not.
const LEAST_FAILURES: usize = 3;

/// In seconds.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Pace {
    pub mean: f64,
    pub deviation: f64,
    pub samples: u64,
}

#[derive(Default)]
pub(crate) struct Paces {
    /// By the group's id.
    pub of_groups: HashMap<String, Pace>,
    /// By the id of an open task, its whole run and the handover to the next.
    run_times: HashMap<String, SignedDuration>,
}

fn seconds(from: Timestamp, to: Timestamp) -> f64 {
    to.duration_since(from).as_secs_f64()
}

fn mean(values: impl Iterator<Item = f64>) -> Option<f64> {
    let (count, sum) = values.fold((0.0, 0.0), |(count, sum), value| (count + 1.0, sum + value));
    (count > 0.0).then(|| sum / count)
}

impl Paces {
    pub(super) fn of(snapshot: &Snapshot) -> Self {
        let mut paces = Self::default();
        for group in snapshot.groups.iter().filter(|group| group.kind == WorkKind::Array) {
            paces.add(snapshot, group);
        }
        paces
    }

    fn add(&mut self, snapshot: &Snapshot, group: &JobGroup) -> Option<()> {
        let tasks = Vec::from_iter(group.jobs.iter().map(|index| &snapshot.jobs[*index]));
        let open = tasks.iter().filter(|task| task.state != JobState::Ended);
        let ran =
            tasks.iter().filter(|task| matches!(task.ending(), Some(Ending::Succeeded | Ending::Failed)));
        let mut runs =
            Vec::from_iter(ran.filter_map(|task| Some(seconds(task.started?, task.ended?).max(0.5))));
        runs.sort_by(f64::total_cmp);
        let has_success = tasks.iter().any(|task| task.ending() == Some(Ending::Succeeded));
        let longest = *runs.last().filter(|_| has_success || runs.len() >= LEAST_FAILURES)?;
        open.clone().next()?;
        // The short tasks end first, so each that still runs counts for as long as those that got as far.
        let expected = |task: &Job| {
            let so_far =
                seconds(task.started.filter(|_| task.state == JobState::Running)?, snapshot.taken_at);
            let longer = &runs[runs.partition_point(|run| *run <= so_far)..];
            let whole = mean(longer.iter().copied()).unwrap_or(2.0 * so_far - longest);
            Some(whole.min(task.time_limit.map_or(whole, |limit| limit.as_secs_f64())).max(so_far))
        };
        let expected = Vec::from_iter(open.map(|task| (task, expected(task))));
        let all = runs.iter().copied().chain(expected.iter().filter_map(|(_, run)| *run));
        let typical = mean(all.clone())?;
        let measured = mean(all.map(|run| (run - typical).powi(2)))?.sqrt();
        let deviation = measured.max(typical / (1 + runs.len()).min(20) as f64);
        self.of_groups
            .insert(group.id.clone(), Pace { mean: typical, deviation, samples: runs.len() as u64 });
        let handover = handover(&tasks);
        for (task, run) in expected {
            let whole =
                SignedDuration::from_secs((run.unwrap_or(typical) + handover).round().max(1.0) as i64);
            self.run_times.insert(task.id.clone(), whole);
        }
        Some(())
    }

    /// `others` has the limits, and the run times of jobs that are in no such array.
    pub(crate) fn over<'a>(&'a self, others: &'a dyn RunTimes) -> PacedRunTimes<'a> {
        PacedRunTimes { paces: self, others }
    }

    pub(crate) fn run_time(&self, job: &Job) -> Option<SignedDuration> {
        self.run_times.get(&job.id).copied()
    }
}

/// The scheduler's delay in starting a task once another has made room, each end taken for the next start.
fn handover(tasks: &[&Job]) -> f64 {
    let ran = tasks.iter().filter(|task| task.started.is_some() && !task.state.is_queued());
    let [starts, ends] = [|task: &Job| task.started, |task: &Job| task.ended].map(|time| {
        let mut times = Vec::from_iter(ran.clone().filter_map(|task| time(task)));
        times.sort();
        times
    });
    let later = starts.iter().skip_while(|start| Some(*start) < ends.first());
    let pauses = ends.iter().zip(later).map(|(end, start)| seconds(*end, *start));
    mean(pauses.filter(|pause| (0.0..=LONGEST_HANDOVER_S).contains(pause))).unwrap_or(0.0)
}

pub(crate) struct PacedRunTimes<'a> {
    paces: &'a Paces,
    others: &'a dyn RunTimes,
}

impl RunTimes for PacedRunTimes<'_> {
    fn reserved(&self, job: &Job) -> Option<SignedDuration> {
        self.others.reserved(job)
    }

    fn real(&self, job: &Job) -> Option<SignedDuration> {
        self.paces.run_time(job).or_else(|| self.others.real(job))
    }

    fn are_foreseen(&self) -> bool {
        true
    }
}
