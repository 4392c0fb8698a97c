//! The latest finished runs of each workflow. GitHub shows no time limits and no `needs`, so these stand in for both.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use jiff::{SignedDuration, Timestamp};
use qlens_model::{Job, RunTimes};

use crate::fleet::Fleet;
use crate::read::wire;
use crate::status::is_copy;

/// Older runs say less of today's than they cost to play.
const MOST_RUNS: usize = 20;

/// By workflow.
#[derive(Debug, Clone, Default)]
pub(crate) struct Precedents(HashMap<u64, WorkflowPrecedents>);

#[derive(Debug, Clone, Default)]
pub(crate) struct WorkflowPrecedents {
    /// The jobs that ran in each, in the order of their creation.
    pub runs: Vec<Vec<EarlierJob>>,
    /// By the job's name, shortest first.
    run_times: HashMap<String, Vec<SignedDuration>>,
}

#[derive(Debug, Clone)]
pub(crate) struct EarlierJob {
    pub name: String,
    pub labels: Vec<String>,
    pub runner: String,
    pub created: Timestamp,
    pub started: Timestamp,
    pub ended: Timestamp,
}

impl EarlierJob {
    fn of(job: &wire::Job) -> Option<Self> {
        let (created, started, ended) = (job.created_at?, job.started_at?, job.completed_at?);
        let (name, labels, runner) = (job.name.clone(), job.labels.clone(), job.runner()?.to_owned());
        let ran_its_course =
            job.conclusion.as_deref() != Some("cancelled") && started <= ended && !is_copy(job);
        ran_its_course.then_some(Self { name, labels, runner, created, started, ended })
    }

    pub(crate) fn run_time(&self) -> SignedDuration {
        self.ended.duration_since(self.started)
    }
}

impl Precedents {
    pub(crate) fn new<'a>(
        runs: &BTreeMap<u64, wire::Run>,
        jobs: impl Iterator<Item = &'a wire::Job>,
    ) -> Self {
        let mut by_workflow: HashMap<u64, BTreeMap<_, Vec<&wire::Job>>> = HashMap::new();
        for job in jobs {
            if let Some(run) = runs.get(&job.run_id).filter(|run| run.is_precedent())
                && let Some(workflow) = run.workflow_id
            {
                let newest_first = Reverse((run.created_at, run.id));
                by_workflow.entry(workflow).or_default().entry(newest_first).or_default().push(job);
            }
        }
        let latest = |runs: BTreeMap<_, _>| WorkflowPrecedents::new(runs.into_values().take(MOST_RUNS));
        Self(by_workflow.into_iter().map(|(workflow, runs)| (workflow, latest(runs))).collect())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn of(&self, run: &wire::Run) -> Option<&WorkflowPrecedents> {
        self.0.get(&run.workflow_id?).filter(|precedents| !precedents.runs.is_empty())
    }
}

impl WorkflowPrecedents {
    fn new<'a>(runs: impl Iterator<Item = Vec<&'a wire::Job>>) -> Self {
        let mut all = Self::default();
        for jobs in runs {
            let mut jobs = Vec::from_iter(jobs.into_iter().filter_map(EarlierJob::of));
            jobs.sort_by_key(|job| job.created);
            jobs.iter()
                .for_each(|job| all.run_times.entry(job.name.clone()).or_default().push(job.run_time()));
            all.runs.extend((!jobs.is_empty()).then_some(jobs));
        }
        all.run_times.values_mut().for_each(|times| times.sort_unstable());
        all
    }

    /// Of the jobs of this name that ran for at least `so_far`, shortest first.
    pub(crate) fn run_times(&self, name: &str, so_far: SignedDuration) -> &[SignedDuration] {
        let all = self.run_times.get(name).map_or(&[][..], Vec::as_slice);
        &all[all.partition_point(|time| *time < so_far)..]
    }
}

/// The median of a job's namesakes in earlier runs, of those that ran for as long as it already has.
pub(crate) fn usual_run_time(fleet: &Fleet, job: usize) -> Option<SignedDuration> {
    let so_far = fleet.jobs[job].started.map(|start| fleet.now.duration_since(start)).unwrap_or_default();
    let times = fleet.precedents.of(fleet.run_of(job)?)?.run_times(&fleet.jobs[job].listed.name, so_far);
    times.get(times.len() / 2).copied()
}

/// Where the caller knows no run time for a job, its usual one.
pub(crate) struct OrUsual<'a> {
    pub fleet: &'a Fleet,
    pub given: &'a dyn RunTimes,
}

impl RunTimes for OrUsual<'_> {
    fn real(&self, job: &Job) -> Option<SignedDuration> {
        let index =
            || self.fleet.jobs.binary_search_by_key(&job.id.parse().ok(), |job| Some(job.listed.id)).ok();
        self.given.real(job).or_else(|| usual_run_time(self.fleet, index()?))
    }
}
