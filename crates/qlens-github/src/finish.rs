//! When a run will finish. Each earlier run of its workflow is played again from where this one stands, with the
//! waits that today's queues promise.

use std::collections::{BTreeSet, HashMap};

use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};
use qlens_model::{JobState, Projection};

use crate::fleet::{Fleet, WorkflowJob};
use crate::precedents::{EarlierJob, WorkflowPrecedents};
use crate::waits::{Luck, WaitModel};

const PLAYS: usize = 60;
/// The plays that are read as p10, p50 and p90. They lie wide, since a run can go worse or better than any earlier one.
const RANKS: [usize; 3] = [2, 30, 57];
/// GitHub makes a job this soon after the last one that it needs has ended, or not at all.
const CREATION_LAG: SignedDuration = SignedDuration::from_mins(1);

/// An open run, as far as it has come.
pub(crate) struct OpenRun<'a> {
    pub fleet: &'a Fleet,
    pub precedents: &'a WorkflowPrecedents,
    pub repo: Option<&'a str>,
    /// Those of its latest attempt, by their index in the fleet.
    pub jobs: &'a [usize],
    /// The names of its jobs that were skipped, or kept from an earlier attempt.
    pub settled: &'a BTreeSet<String>,
}

impl OpenRun<'_> {
    pub(crate) fn projection(&self, waits: &WaitModel) -> Projection {
        let (mut random, runs) = (Rng::with_seed(1), &self.precedents.runs);
        let play = |number: usize| {
            // The same luck for all of its jobs, spread evenly over the plays.
            let luck = (number as f64 + 0.5) / PLAYS as f64;
            self.play(&runs[number % runs.len()], waits, luck, &mut random)
        };
        let (mut instants, mut to_come): (Vec<_>, Vec<_>) = (0..PLAYS).map(play).unzip();
        instants.sort_unstable();
        to_come.sort_unstable();
        Projection {
            finish: RANKS.map(|rank| instants[rank]),
            jobs_to_come: to_come[PLAYS / 2],
            earlier_runs: runs.len() as u64,
        }
    }

    /// The finish, and how many jobs are made before it.
    fn play(
        &self,
        precedent: &[EarlierJob],
        waits: &WaitModel,
        shared: f64,
        random: &mut Rng,
    ) -> (Timestamp, u64) {
        let (now, mut luck) = (self.fleet.now, || Luck { shared, own: random.f64() });
        let mut ends: HashMap<&str, Timestamp> = HashMap::new();
        for &index in self.jobs {
            let (job, luck) = (&self.fleet.jobs[index], luck());
            let end = match (job.state, job.started) {
                (JobState::Ended, _) => job.listed.completed_at.unwrap_or(now),
                (_, Some(start)) => later(start, self.run_time(job, now.duration_since(start), luck)),
                (_, None) => {
                    later(now, waits.of_queued(index, luck) + self.run_time(job, SignedDuration::ZERO, luck))
                }
            };
            ends.entry(&job.listed.name).and_modify(|known| *known = end.max(*known)).or_insert(end);
        }

        // A job is taken to need all that had ended when it was made.
        let mut by_end = Vec::from_iter(precedent);
        by_end.sort_by_key(|job| job.ended);
        let mut by_end = by_end.into_iter().peekable();
        let (mut ready, mut to_come) = (self.jobs.is_empty().then_some(now), 0);
        for job in precedent {
            let is_needed = |other: &&EarlierJob| {
                other.created < job.created && other.ended <= later(job.created, SignedDuration::from_secs(1))
            };
            while let Some(needed) = by_end.next_if(is_needed) {
                ready = ready.max(ends.get(needed.name.as_str()).copied());
            }
            let is_new = !ends.contains_key(job.name.as_str()) && !self.is_settled(&job.name);
            if let Some(ready) = ready.filter(|ready| is_new && later(*ready, CREATION_LAG) >= now) {
                let luck = luck();
                let run_time =
                    at_rank(self.precedents.run_times(&job.name, SignedDuration::ZERO), luck.shared);
                let wait = waits.of_new(self.repo, job, precedent, luck);
                ends.insert(&job.name, later(ready.max(now), wait + run_time.unwrap_or_default()));
                to_come += 1;
            }
        }
        (ends.into_values().fold(now, Timestamp::max), to_come)
    }

    /// A skipped matrix or reusable workflow is one job, where it would have been `name (a)` or `name / b`.
    fn is_settled(&self, name: &str) -> bool {
        let stems =
            [name.split_once(" / "), name.split_once(" (")].into_iter().flatten().map(|(stem, _)| stem);
        stems.chain([name]).any(|name| self.settled.contains(name))
    }

    /// A job that has outrun all its namesakes, or has none, is given up to as long again, or the time of another job.
    fn run_time(&self, job: &WorkflowJob, so_far: SignedDuration, luck: Luck) -> SignedDuration {
        at_rank(self.precedents.run_times(&job.listed.name, so_far), luck.shared).unwrap_or_else(|| {
            let all = self.precedents.runs.iter().flatten();
            let mut others = Vec::from_iter(
                all.filter(|other| other.labels == job.listed.labels).map(EarlierJob::run_time),
            );
            others.retain(|time| *time >= so_far);
            others.sort_unstable();
            at_rank(&others, luck.shared).unwrap_or(so_far.mul_f64(1.0 + luck.shared.powi(2)))
        })
    }
}

/// Of sorted values, the one that this share of them lie below.
pub(crate) fn at_rank<T: Copy>(sorted: &[T], share: f64) -> Option<T> {
    sorted.get((share * sorted.len() as f64) as usize).copied()
}

fn later(instant: Timestamp, span: SignedDuration) -> Timestamp {
    instant.checked_add(span).unwrap_or(Timestamp::MAX)
}
