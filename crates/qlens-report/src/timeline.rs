//! The stretch of the plan that leads up to one job.

use jiff::Timestamp;
use qlens_model::zone::Rfc3339;
use qlens_model::{Job, JobState, Plan, RunTimes, Start};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::reading::AnsweredSource;

const MOST_RUNS: usize = 10;

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct JobTimeline {
    /// In order of ending: the pool's last jobs to end before this one starts or, if it has no planned
    /// start, its first to end from now on. They need not be on the nodes that it would get.
    pub before: Vec<PlannedRun>,
    /// How many more of the pool's jobs end earlier than those.
    pub earlier: u64,
    pub own: Option<PlannedRun>,
}

/// A job's time on the cluster. For an array, that of its next task.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct PlannedRun {
    pub id: String,
    pub label: String,
    pub name: String,
    pub user: Option<String>,
    pub request: String,
    pub is_running: bool,
    #[schemars(with = "Rfc3339")]
    pub starts: Timestamp,
    #[schemars(with = "Option<Rfc3339>")]
    pub ends: Option<Timestamp>,
}

impl JobTimeline {
    pub(crate) fn of(source: AnsweredSource, plan: &Plan, own: usize, pool: &str) -> Self {
        let (jobs, run_times) = (&source.snapshot.jobs, source.run_times());
        let span = |index: usize| {
            let job = &jobs[index];
            let starts = match (job.state, plan.starts.get(index)) {
                (JobState::Running, _) => job.started?,
                (_, Some(Some(Start::At(instant)))) => *instant,
                _ => return None,
            };
            Some((starts, job.ends_by.or_else(|| starts.checked_add(run_times.real(job)?).ok())))
        };
        let run = |index: usize| {
            let (starts, ends) = span(index)?;
            let Job { id, label, name, user, request, state, .. } = jobs[index].clone();
            Some(PlannedRun {
                id,
                label,
                name,
                user,
                request,
                is_running: state == JobState::Running,
                starts,
                ends,
            })
        };
        let own_start = span(own).map(|(starts, _)| starts);
        // The plan does not say which pool a job that waits in several would get.
        let is_here = |job: &Job| {
            let mut open = job.places.iter().filter(|place| !place.barred);
            open.next().is_some_and(|place| place.pool == pool) && open.next().is_none()
        };
        let mut ends: Vec<(Timestamp, usize)> = (0..jobs.len())
            .filter(|index| *index != own && is_here(&jobs[*index]))
            .filter_map(|index| Some((span(index)?.1?, index)))
            .filter(|(end, _)| own_start.is_none_or(|start| *end <= start))
            .collect();
        ends.sort_unstable();
        let earlier = if own_start.is_some() { ends.len().saturating_sub(MOST_RUNS) } else { 0 };
        let before = ends[earlier..].iter().take(MOST_RUNS).filter_map(|(_, index)| run(*index)).collect();
        Self { before, earlier: earlier as u64, own: run(own) }
    }
}
