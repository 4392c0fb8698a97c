//! Which jobs of a snapshot belong together.
//!
//! A step is what a dependency can name: a group, or a job that is in none. It goes by the index of its first job.

use std::collections::{BTreeSet, HashMap};
use std::sync::OnceLock;

use qlens_model::{JobGroup, JobState, Plan, Snapshot};

use super::pace::Paces;

type Links = HashMap<usize, Vec<usize>>;

pub(crate) struct WorkIndex {
    group_of: HashMap<usize, usize>,
    /// By step, those that it waits for, and those that wait for it.
    before: Links,
    after: Links,
    pub(crate) paces: Paces,
    /// The plan with tasks running at their arrays' pace.
    pub(crate) likely: OnceLock<Plan>,
}

impl WorkIndex {
    pub(crate) fn new(snapshot: &Snapshot) -> Self {
        let groups = snapshot.groups.iter().enumerate();
        let group_of = groups.flat_map(|(at, group)| group.jobs.iter().map(move |job| (*job, at))).collect();
        let (before, after, likely) = Default::default();
        let mut index = Self { group_of, before, after, paces: Paces::of(snapshot), likely };
        for (job, awaited) in &snapshot.dependencies {
            let [job, awaited] = [job, awaited].map(|job| index.step_of(snapshot, *job));
            index.before.entry(job).or_default().push(awaited);
            index.after.entry(awaited).or_default().push(job);
        }
        index
    }

    pub(crate) fn group<'a>(&self, snapshot: &'a Snapshot, job: usize) -> Option<&'a JobGroup> {
        Some(&snapshot.groups[*self.group_of.get(&job)?])
    }

    pub(crate) fn step_of(&self, snapshot: &Snapshot, job: usize) -> usize {
        self.group(snapshot, job).map_or(job, |group| group.jobs[0])
    }

    pub(crate) fn jobs_of<'a>(&self, snapshot: &'a Snapshot, step: &'a usize) -> &'a [usize] {
        self.group(snapshot, *step).map_or(std::slice::from_ref(step), |group| &group.jobs)
    }

    pub(crate) fn lead_job(&self, snapshot: &Snapshot, step: usize) -> usize {
        lead_of(snapshot, self.jobs_of(snapshot, &step)).unwrap_or(step)
    }

    pub(crate) fn upstream(&self, step: usize) -> BTreeSet<usize> {
        reached(step, &[&self.before])
    }

    pub(crate) fn downstream(&self, step: usize) -> BTreeSet<usize> {
        reached(step, &[&self.after])
    }

    /// The step, and all that dependencies lead to either way.
    pub(crate) fn chain(&self, step: usize) -> BTreeSet<usize> {
        let mut all = reached(step, &[&self.before, &self.after]);
        all.insert(step);
        all
    }
}

/// The job that is shown for several: what still waits, else what runs, else the last to end.
pub(crate) fn lead_of(snapshot: &Snapshot, jobs: &[usize]) -> Option<usize> {
    let weight = |index: &&usize| {
        let job = &snapshot.jobs[**index];
        (job.state.is_queued().then_some(job.tasks), job.state == JobState::Running, job.ended)
    };
    jobs.iter().rev().max_by_key(weight).copied()
}

/// Without the step itself.
fn reached(step: usize, links: &[&Links]) -> BTreeSet<usize> {
    let (mut found, mut due) = (BTreeSet::new(), vec![step]);
    while let Some(next) = due.pop() {
        let linked = links.iter().filter_map(|links| links.get(&next)).flatten();
        due.extend(linked.filter(|other| **other != step && found.insert(**other)));
    }
    found
}
