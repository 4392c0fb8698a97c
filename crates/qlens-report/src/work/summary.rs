//! One piece of work, summed up.

use std::collections::BTreeSet;

use jiff::Timestamp;
use qlens_forecast::Forecast;
use qlens_model::zone::Rfc3339;
use qlens_model::{Ending, JobState, Reason, RunsOf, WorkKind};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Tally, finish};
use crate::lookup::NamedJob;
use crate::reading::AnsweredSource;
use crate::{ReportScope, StartEstimate};

const MOST_STEPS: usize = 100;

/// The whole that a job belongs to. The counts are of tasks.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct Work {
    pub kind: WorkKind,
    /// For a chain, that of its first job.
    pub id: String,
    pub name: String,
    #[serde(flatten)]
    pub tally: Tally,
    /// If nothing else arrives, and every job runs to its limit.
    #[schemars(with = "Option<Rfc3339>")]
    pub planned_finish: Option<Timestamp>,
    /// Why open work has no planned finish. The code is `never` or `unknown`.
    pub finish_condition: Option<Reason>,
    /// Of the finish.
    pub forecast: Option<Forecast>,
    /// The run time of a task that the forecast goes by.
    pub task_s: Option<i64>,
    /// When the last task ended, once all have.
    #[schemars(with = "Option<Rfc3339>")]
    pub finished: Option<Timestamp>,
    /// A run that has not finished, even if all its jobs so far have.
    #[serde(default)]
    pub is_open_run: bool,
    /// It is not one run, but all those of a commit.
    #[serde(default)]
    pub runs_of: Option<RunsOf>,
    #[serde(default)]
    pub url: Option<String>,
}

/// A job or an array that another waits for, or that waits for another.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Step {
    pub id: String,
    pub name: String,
    pub state: JobState,
    /// For an array that has ended, the worst of its tasks'.
    pub ending: Option<Ending>,
    #[serde(flatten)]
    pub estimate: StartEstimate,
}

impl ReportScope<'_> {
    pub(crate) fn work_named(&self, source: AnsweredSource, named: NamedJob) -> Work {
        match named.branch {
            Some(branch) => self.work_of_runs(source, &source.snapshot.branches[branch]),
            None => self.work_of(source, named.index),
        }
    }

    /// Its group if it has one, and else its chain.
    pub(crate) fn work_of(&self, source: AnsweredSource, job: usize) -> Work {
        let (snapshot, index) = (source.snapshot, source.work());
        match index.group(snapshot, job) {
            Some(group) if group.kind == WorkKind::Run => self.work_of_runs(source, group),
            Some(group) => self.work_in(source, &BTreeSet::from([group.jobs[0]])),
            None => self.work_in(source, &index.chain(job)),
        }
    }

    /// `steps` is not empty.
    pub(crate) fn work_in(&self, source: AnsweredSource, steps: &BTreeSet<usize>) -> Work {
        let (snapshot, index) = (source.snapshot, source.work());
        let groups = Vec::from_iter(steps.iter().filter_map(|step| index.group(snapshot, *step)));
        let first = steps.first().copied().unwrap_or_default();
        let (kind, id, name) = match index.group(snapshot, first) {
            Some(group) => (group.kind, &group.id, &group.name),
            None => (WorkKind::Job, &snapshot.jobs[first].id, &snapshot.jobs[first].name),
        };
        let kind = if steps.len() > 1 { WorkKind::Chain } else { kind };
        let jobs = Vec::from_iter(steps.iter().flat_map(|step| index.jobs_of(snapshot, step)).copied());
        let (mut tally, prefix) =
            (Tally::none(), if kind == WorkKind::Array { format!("{id}_") } else { String::new() });
        let completions = groups.first().and_then(|group| group.completions.as_ref());
        match completions {
            Some(counts) => tally.add_completions(&snapshot.jobs[first], counts),
            None => jobs.iter().for_each(|job| tally.add(&snapshot.jobs[*job], &prefix)),
        }
        let tally = tally.finished(groups.iter().any(|group| group.lacks_ended));
        let mut work = Work { kind, id: id.clone(), name: name.clone(), tally, ..Work::default() };

        let open =
            Vec::from_iter(jobs.iter().copied().filter(|job| snapshot.jobs[*job].state != JobState::Ended));
        if open.is_empty() {
            return Work { finished: jobs.iter().filter_map(|job| snapshot.jobs[*job].ended).max(), ..work };
        }
        let planned = finish::planned(&self.predictions(source).plan, source, &open);
        (work.planned_finish, work.finish_condition) = (planned.clone().ok(), planned.err());
        let paces = groups.iter().filter_map(|group| index.paces.of_groups.get(&group.id));
        let likely = match completions.filter(|_| snapshot.jobs[first].state == JobState::Running) {
            Some(counts) => finish::of_completions(counts, snapshot.taken_at),
            None => paces.max_by(|a, b| a.deviation.total_cmp(&b.deviation)).and_then(|pace| {
                let Tally { running, queued, .. } = work.tally;
                Some((finish::likely(source, &open, *pace, running, running + queued)?, pace.mean))
            }),
        };
        work.task_s = likely.map(|(_, task_s)| task_s.round() as i64);
        // A Kubernetes Job has work to come that no listed job stands for.
        let is_all_listed = completions.is_none();
        let learned =
            || is_all_listed.then(|| finish::learned(source, self.predictions(source), &open)).flatten();
        match likely.map(|(forecast, _)| forecast) {
            Some(Forecast { p10, p50, p90, samples }) => {
                let [p10, p50, p90] =
                    [p10, p50, p90].map(|time| time.min(work.planned_finish.unwrap_or(time)));
                work.forecast = Some(Forecast { p10, p50, p90, samples });
            }
            None => work.forecast = learned(),
        }
        work
    }

    /// The steps that the job waits for, and those that wait for it.
    pub(crate) fn steps_around(&self, source: AnsweredSource, job: usize) -> [Vec<Step>; 2] {
        let (snapshot, index) = (source.snapshot, source.work());
        let step = |step: usize| {
            let (at, jobs) = (index.lead_job(snapshot, step), index.jobs_of(snapshot, &step));
            let (job, all) = (&snapshot.jobs[at], jobs.iter().map(|job| &snapshot.jobs[*job]));
            let is_running = all.clone().any(|job| job.state == JobState::Running);
            let endings = all.filter_map(|job| job.ending()).filter(|_| job.state == JobState::Ended);
            Step {
                id: index.group(snapshot, step).map_or(&job.label, |group| &group.id).clone(),
                name: job.name.clone(),
                state: if is_running { JobState::Running } else { job.state },
                ending: endings
                    .max_by_key(|ending| (*ending == Ending::Failed, *ending == Ending::Cancelled)),
                estimate: if is_running || !job.state.is_queued() {
                    StartEstimate::default()
                } else {
                    self.predictions(source).estimate(at, 0)
                },
            }
        };
        let own = index.step_of(snapshot, job);
        [index.upstream(own), index.downstream(own)]
            .map(|steps| steps.into_iter().take(MOST_STEPS).map(step).collect())
    }
}
