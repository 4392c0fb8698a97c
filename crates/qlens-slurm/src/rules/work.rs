//! Arrays and dependencies, with the jobs that have ended.

use std::collections::BTreeMap;

use foldhash::HashMap;
use qlens_model::{Code, JobGroup, WorkKind};

use super::engine::{Targets, Term};
use crate::cluster::{Cluster, Job, Phase};
use crate::wording::{Event, FailedDependency, StateReason};

/// The latest run of each job, by index.
struct LatestRuns<'a> {
    jobs: &'a [Job],
    by_id: HashMap<&'a str, usize>,
    by_array: BTreeMap<u64, Vec<usize>>,
}

impl<'a> LatestRuns<'a> {
    fn new(Cluster { jobs, .. }: &'a Cluster) -> Self {
        let recency =
            |index: usize| (jobs[index].phase != Phase::Ended, jobs[index].submitted, jobs[index].end);
        let mut by_id = HashMap::<&str, usize>::default();
        for (index, job) in jobs.iter().enumerate() {
            let known = by_id.entry(&job.id).or_insert(index);
            *known = std::cmp::max_by_key(*known, index, |index| recency(*index));
        }
        let mut by_array = BTreeMap::<u64, Vec<usize>>::new();
        for (index, job) in jobs.iter().enumerate() {
            let Some(array) = job.array.as_ref().filter(|_| by_id[job.id.as_str()] == index) else {
                continue;
            };
            // Ids come round again, and accounting then gives the old tasks too.
            let holder = by_id.get(array.id.to_string().as_str()).map(|holder| &jobs[*holder]);
            if holder.is_none_or(|holder| holder.is_in_array(array.id) && holder.user == job.user) {
                by_array.entry(array.id).or_default().push(index);
            }
        }
        Self { jobs, by_id, by_array }
    }

    /// All that a term names, open or not.
    fn named_by(&self, term: &Term) -> Vec<usize> {
        let id = term.target.split('_').next().unwrap_or_default();
        let holds_task = |index: &usize| {
            let tasks = self.jobs[*index].array.iter().flat_map(|array| &array.tasks);
            term.task.is_none_or(|task| tasks.into_iter().any(|own| *own == task))
        };
        match id.parse().ok().and_then(|id| self.by_array.get(&id)).filter(|_| id != term.target) {
            Some(tasks) => tasks.iter().copied().filter(holds_task).collect(),
            None => self.by_id.get(id).map_or_else(|| term.jobs.clone(), |index| vec![*index]),
        }
    }

    /// Why a term can no longer be met (job_scheduler.c, `test_job_dependency`). Slurm says so of an
    /// array only when its last task has ended, but one task that did not succeed decides it.
    fn failure(
        &self,
        job: &Job,
        term: &Term,
        doomed: &BTreeMap<usize, FailedDependency>,
    ) -> Option<FailedDependency> {
        let (named, title) = (self.named_by(term), |job: &Job| format!("{} ({})", job.label(), job.name));
        let is_whole_array = term.task.is_none() && term.target.ends_with("_*");
        let all = named.iter().map(|index| &self.jobs[*index]);
        let failed = all.clone().filter(|other| other.outcome().is_some_and(|outcome| !is_good(outcome)));
        match (term.event, failed.clone().next()) {
            // Under `aftercorr`, the other tasks of a pending array have dependencies of their own.
            (Event::Success, _) if term.is_task_by_task && job.tasks() > 1 => None,
            (Event::Success, Some(first)) if is_whole_array => Some(FailedDependency::Tasks {
                array: first.array.as_ref()?.id,
                tasks: failed.map(Job::tasks).sum(),
            }),
            (Event::Success, Some(other)) => {
                Some(FailedDependency::Job { job: title(other), outcome: other.outcome()?.into() })
            }
            (Event::Success, None) => {
                let is_doomed = |index: &&usize| {
                    doomed.contains_key(index)
                        || self.jobs[**index].reason_code() == Some(&Code::DependencyFailed)
                };
                named
                    .iter()
                    .find(is_doomed)
                    .map(|other| FailedDependency::NeverStarts(title(&self.jobs[*other])))
            }
            (Event::Failure, None) if !is_whole_array => all
                .into_iter()
                .find(|other| other.outcome() == Some("COMPLETED"))
                .map(title)
                .map(FailedDependency::Success),
            _ => None,
        }
    }
}

/// A run that was requeued is followed by another.
fn is_good(outcome: &str) -> bool {
    matches!(outcome, "COMPLETED" | "REQUEUED" | "RESIZING")
}

fn dependents(cluster: &Cluster) -> impl Iterator<Item = (usize, &Job)> {
    cluster.jobs.iter().enumerate().filter(|(_, job)| job.phase == Phase::Pending && job.dependency.is_some())
}

/// Gives each job whose dependency has failed that reason, whether or not Slurm has noticed. A job comes after
/// those that it names, so one pass follows a chain.
pub(super) fn mark_doomed(cluster: &mut Cluster) {
    if dependents(cluster).next().is_none() {
        return;
    }
    let (runs, targets, mut doomed) = (LatestRuns::new(cluster), Targets::new(cluster), BTreeMap::new());
    for (index, job) in dependents(cluster) {
        let dependency = targets.of(job);
        let failures =
            Vec::from_iter(dependency.terms.iter().map(|term| (term, runs.failure(job, term, &doomed))));
        if !dependency.takes_any
            || failures.iter().all(|(term, failure)| term.has_failed || failure.is_some())
        {
            doomed.extend(failures.into_iter().find_map(|(_, failure)| Some((index, failure?))));
        }
    }
    for (index, cause) in doomed {
        let job = &mut cluster.jobs[index];
        job.state_reason = Some(StateReason::of("DependencyNeverSatisfied"));
        job.failed_dependency = Some(cause.into());
    }
}

/// The arrays, and which job waits for which.
pub(super) fn links(cluster: &Cluster) -> (Vec<JobGroup>, Vec<(usize, usize)>) {
    let (runs, targets) = (LatestRuns::new(cluster), Targets::new(cluster));
    let mut dependencies = Vec::new();
    for (index, job) in dependents(cluster) {
        let terms = targets.of(job).terms;
        dependencies.extend(terms.iter().filter_map(|term| Some((index, *runs.named_by(term).last()?))));
    }
    let group = |(id, jobs): (u64, Vec<usize>)| {
        let tasks = jobs.iter().map(|index| &cluster.jobs[*index]);
        let Job { user, name, submitted, .. } = tasks.clone().min_by_key(|task| task.submitted)?;
        let is_whole =
            cluster.accounted_for.iter().any(|query| query.covers(id, user.as_deref(), name, *submitted));
        let is_cut = tasks.filter_map(|task| task.array.as_ref()).any(|array| array.is_cut);
        let (id, name, lacks_ended) = (id.to_string(), name.clone(), !is_whole || is_cut);
        Some(JobGroup { kind: WorkKind::Array, id, name, jobs, lacks_ended, ..JobGroup::default() })
    };
    (runs.by_array.into_iter().filter_map(group).collect(), dependencies)
}
