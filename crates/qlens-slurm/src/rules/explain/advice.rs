//! Trying each change in the job's own place in line, and keeping those that help.

use std::cmp::Reverse;

use qlens_model::{Advice, JobSize, Shape, Start, words};

use super::changes::{self, Change};
use crate::cluster::{Cluster, Job, Partition};
use crate::rules::SlurmRules;
use crate::rules::applicant::{Admission, Applicant};
use crate::rules::ask::Ask;
use crate::rules::plan::{FOREVER, Planner, Time, offset};

const MOST_ADVICE: usize = 5;
/// A change must save this much, and a twentieth of the wait, to be worth making.
const LEAST_GAIN_S: Time = 60;
/// Limits in minutes that people use, longest first. Each is tried if it is not absurdly short.
const USUAL_LIMITS: [i64; 19] =
    [20_160, 10_080, 7200, 4320, 2880, 2160, 1440, 1080, 720, 480, 360, 240, 180, 120, 90, 60, 30, 15, 5];

struct Trial<'a> {
    cluster: &'a Cluster,
    planner: Planner<'a>,
    job: &'a Job,
    /// The start to beat.
    baseline: Time,
    found: Vec<(Time, String, String, Option<JobSize>)>,
}

/// `planner` has played the turns before the job's own. `opens_at` is when its dependencies and begin time
/// let it compete, if they ever do.
pub(super) fn advice<'a>(
    rules: &'a SlurmRules,
    mut planner: Planner<'a>,
    index: usize,
    start: Option<&Start>,
    opens_at: Option<Time>,
) -> Vec<Advice> {
    let (cluster, job) = (&rules.cluster, &rules.cluster.jobs[index]);
    if planner.blindness.is_some() || job.het.is_some() || planner.is_at_unseen_limit(index) {
        return Vec::new();
    }
    planner.skipped = Some(index);
    let baseline = if let Some(Start::At(start)) = start { offset(cluster, *start) } else { FOREVER };
    let mut trial = Trial { cluster, planner, job, baseline, found: Vec::new() };
    let own: Vec<usize> = trial.planner.asks(job).iter().map(|(partition, _)| *partition).collect();
    let unchanged = |text: &str, settings: &str| Change {
        shape: job.request.shape.clone(),
        text: text.into(),
        command: changes::update(job, settings),
    };

    match (rules.snapshot.jobs[index].reason.as_ref().map_or("", |reason| reason.code.as_ref()), opens_at) {
        ("held", Some(from)) => trial.release(&own, from),
        ("dependency_failed", _) => {
            let due = job.eligible.map_or(0, |due| offset(cluster, due));
            trial.offer_best(&own, due, vec![unchanged("Drop the dependency", "Dependency=")])
        }
        // No change of size helps while something else keeps the job out of line.
        (
            "held" | "held_by_admin" | "budget" | "burst_buffer" | "other" | "unknown_state" | "not_allowed"
            | "bad_constraints",
            _,
        )
        | (_, None) => {}
        // The plan would start it as it is, so it cannot tell what would cure the real cause.
        (_, Some(from))
            if baseline == FOREVER && trial.start_of(&own, &job.request.shape, from).is_some() => {}
        (code, Some(from)) => {
            if code == "begin_time" && job.dependency.is_none() {
                trial.offer_best(&own, 0, vec![unchanged("Let it start from now on", "StartTime=now")]);
            }
            let longest = job.time_limit.map_or(i64::MAX, |limit| limit.as_mins());
            let shortest = if baseline == FOREVER { 0 } else { job.time_limit.map_or(0, |_| longest / 8) };
            let limits = USUAL_LIMITS.into_iter().filter(|minutes| (shortest..longest).contains(minutes));
            trial.offer_best(&own, from, limits.map(|minutes| changes::shorter(job, minutes)).collect());
            changes::smaller_or_other(cluster, job)
                .into_iter()
                .for_each(|changes| trial.offer_best(&own, from, changes));
            trial.moves_to_the_back(&own, from);
        }
    }
    trial.found.sort_by_key(|(start, ..)| *start);
    let advice = |(start, text, command, request): &(Time, String, String, Option<JobSize>)| Advice {
        size: request.clone(),
        text: format!("{text}."),
        command: command.clone(),
        gain_s: (baseline != FOREVER).then(|| baseline - start),
        planned_start: if let Start::At(instant) = trial.planner.instant(*start) {
            Some(instant)
        } else {
            None
        },
    };
    trial.found.iter().take(MOST_ADVICE).map(advice).collect()
}

impl Trial<'_> {
    fn start_of(&mut self, partitions: &[usize], shape: &Shape, from: Time) -> Option<Time> {
        let start = |at: &usize| {
            let partition = &self.cluster.partitions[*at];
            let ask = Ask::new(self.cluster, partition, shape, Applicant::of(self.job)).ok()?;
            let size =
                ask.size().ok().filter(|size| partition.starts_jobs() && ask.objection(size).is_none())?;
            self.planner.probe(*at, &ask, &size, Some(self.job), from)
        };
        let start = partitions.iter().filter_map(start).min()?;
        (self.baseline == FOREVER || self.baseline - start >= LEAST_GAIN_S.max(self.baseline / 20))
            .then_some(start)
    }

    /// Of those that give the earliest start, the mildest. For a job with no start, the mildest that gives one.
    fn offer_best(&mut self, partitions: &[usize], from: Time, changes: Vec<Change>) {
        let has_start = self.baseline != FOREVER;
        let tried = changes
            .into_iter()
            .filter_map(|change| Some((self.start_of(partitions, &change.shape, from)?, change)));
        if let Some((start, change)) = tried.min_by_key(|(start, _)| has_start.then_some(*start)) {
            let request = |shape: &Shape| shape.size_in(&self.cluster.partitions[partitions[0]].name);
            let is_elsewhere = !self.job.partitions.contains(&request(&change.shape).pool);
            let changed = Some(request(&change.shape))
                .filter(|changed| is_elsewhere || *changed != request(&self.job.request.shape));
            self.found.push((start, change.text, change.command, changed));
        }
    }

    /// A held job has priority 0, and so was tried last.
    fn release(&mut self, partitions: &[usize], from: Time) {
        if let Some(start) = self.start_of(partitions, &self.job.request.shape, from) {
            self.found.push((
                start,
                "Release it".into(),
                format!("scontrol release {}", words::shell_word(&self.job.id)),
                None,
            ));
        }
    }

    /// Its priority in another partition, or as a new job, is unknown, so it is tried behind all of that tier.
    fn moves_to_the_back(&mut self, own: &[usize], from: Time) {
        let cluster = self.cluster;
        let mut partitions: Vec<usize> = (0..cluster.partitions.len()).collect();
        partitions.sort_by_key(|at| Reverse(cluster.partitions[*at].tier));
        let last_own = partitions.iter().copied().rfind(|at| own.contains(at));
        for at in partitions {
            let (changes, places) = match own.contains(&at) {
                true if Some(at) == last_own => (changes::resubmissions(cluster, self.job), own),
                true => continue,
                false => (Vec::from_iter(self.move_to(&cluster.partitions[at])), &[at][..]),
            };
            for change in changes {
                self.planner.play_tier_of(at);
                self.offer_best(places, from, vec![change]);
            }
        }
    }

    fn move_to(&self, partition: &Partition) -> Option<Change> {
        let (cluster, job) = (self.cluster, self.job);
        // A job with no GPUs is not sent to take the CPUs of nodes that have them.
        let has_gpus = partition.nodes.iter().all(|node| cluster.nodes[*node].has_gpu());
        let is_open = matches!(Applicant::of(job).admission(cluster, partition), Admission::Granted)
            && !partition.needs_reservation;
        (is_open && !(has_gpus && job.request.shape.devices.is_empty())).then(|| Change {
            shape: job.request.shape.clone(),
            text: format!("Move it to {}", partition.name),
            command: changes::update(job, &words::shell_word(&format!("Partition={}", partition.name))),
        })
    }
}
