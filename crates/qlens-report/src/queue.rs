//! Waiting jobs in order, each with what is ahead of it.

use std::collections::HashSet;

use jiff::Timestamp;
use qlens_model::zone::Rfc3339;
use qlens_model::{Basis, Details, Error, JobState, Note, Place, Reason, Snapshot};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::estimate::{Predictions, forecast_note};
use crate::position::{Ahead, JobInPool, jobs_in_pools, waited_s};
use crate::reading::AnsweredSource;
use crate::wording::{Caveat, Obstacle};
use crate::{Owner, Report, ReportScope, SecondQueue, StartEstimate, StatusRow};

/// One job in one pool.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct QueueRow {
    pub pool: String,
    pub id: String,
    pub label: String,
    pub name: String,
    pub user: Option<String>,
    pub account: Option<String>,
    pub mine: bool,
    pub state: JobState,
    pub tasks: u64,
    /// For each task.
    pub gpus: Option<u64>,
    pub pods: Option<u64>,
    pub request: String,
    pub time_limit_s: Option<i64>,
    pub priority: Option<i64>,
    pub position: Option<u64>,
    pub position_basis: Option<Basis>,
    /// How many positions the pool's line has.
    pub line_length: Option<u64>,
    pub ahead: Option<Ahead>,
    pub waited_s: Option<i64>,
    pub reason: Option<Reason>,
    /// The scheduler's own estimate, if it makes one.
    #[schemars(with = "Option<Rfc3339>")]
    pub scheduler_start: Option<Timestamp>,
    #[serde(flatten)]
    pub estimate: StartEstimate,
    /// The ids of the running jobs that it starts by preempting.
    #[serde(default)]
    pub preempts: Vec<String>,
    /// For a job whose work or runner waits in another scheduler.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub second_queue: Option<Box<SecondQueue>>,
    #[serde(flatten)]
    #[schemars(skip)]
    pub details: Details,
}

impl QueueRow {
    /// While it waits in a second queue, that has its reason and its start.
    pub(crate) fn beside(self, second: Option<SecondQueue>) -> Self {
        match second {
            Some(second) if second.state.is_queued() => Self {
                state: JobState::Waiting,
                waited_s: second.total_wait_s,
                reason: Some(second.as_reason()),
                scheduler_start: second.scheduler_start,
                estimate: second.estimate.clone(),
                second_queue: Some(Box::new(second)),
                ..self
            },
            second => Self { second_queue: second.map(Box::new), ..self },
        }
    }

    /// The scheduler's estimate, where the plan has no start and does not rule one out.
    pub fn fallback_start(&self) -> Option<Timestamp> {
        self.scheduler_start.filter(|_| self.estimate.planned_start.is_none() && !self.estimate.is_never())
    }
}

pub(crate) fn row(source: AnsweredSource, predictions: &Predictions, queued: &JobInPool) -> QueueRow {
    let snapshot = source.snapshot;
    let JobInPool { job, place, .. } = *queued;
    let victims = predictions.plan.preempts.get(&queued.index).into_iter().flatten();

    QueueRow {
        pool: place.pool.clone(),
        id: job.id.clone(),
        label: job.label.clone(),
        name: job.name.clone(),
        user: job.user.clone(),
        account: job.account.clone(),
        mine: source.is_of(&Owner::Me, job),
        state: queued.state(),
        tasks: job.tasks,
        gpus: job.gpus,
        pods: job.pods,
        request: job.request.clone(),
        time_limit_s: job.time_limit.map(|limit| limit.as_secs()),
        priority: place.priority,
        position: queued.position(),
        position_basis: place.position.map(|(_, basis)| basis),
        line_length: queued.line_length,
        ahead: queued.ahead,
        waited_s: waited_s(snapshot, job),
        reason: if queued.state() == job.state { job.reason.clone() } else { Some(Obstacle::Barred.into()) },
        scheduler_start: job.scheduler_start,
        estimate: predictions.estimate(queued.index, queued.place_index),
        preempts: victims.map(|victim| snapshot.jobs[*victim].id.clone()).collect(),
        second_queue: None,
        details: job.details.clone(),
    }
}

/// The row of a job that is in no line of its own source.
pub(crate) fn row_out_of_line(source: AnsweredSource, index: usize, second: Option<SecondQueue>) -> QueueRow {
    let (job, nowhere) = (&source.snapshot.jobs[index], Place::default());
    let queued = JobInPool {
        index,
        job,
        place_index: 0,
        place: job.places.first().unwrap_or(&nowhere),
        ahead: None,
        line_length: None,
    };
    row(source, &Predictions::default(), &queued).beside(second)
}

impl ReportScope<'_> {
    /// With `only_never`, just the jobs that will never start.
    pub fn queue(&self, only_never: bool) -> Result<Report<QueueRow>, Error> {
        self.gather(|source, notes| {
            let predictions = self.predictions(source);
            let mut rows = self.queue_rows(source, predictions, &self.filter.owner, notes)?;
            rows.retain(|row| !only_never || row.estimate.is_never());
            if rows.iter().any(|row| row.estimate.planned_start.is_some()) {
                notes.extend(predictions.plan.leaves_out.clone());
            }
            if rows.is_empty() && !only_never && self.filter.narrows_pools() {
                notes.extend(self.waiting_beside(source.snapshot));
            }
            Ok(rows)
        })
    }

    /// A pool with no line of its own is not free if others wait for the same machines.
    fn waiting_beside(&self, snapshot: &Snapshot) -> Option<Note> {
        let shown = snapshot.pools.iter().filter(|pool| self.filter.shows_pool(&pool.name));
        let beside: HashSet<&String> = shown
            .flat_map(|pool| pool.overlaps.iter())
            .filter(|other| !self.filter.shows_pool(other))
            .collect();
        let waiting: Vec<(String, u64)> = (StatusRow::all(snapshot).into_iter())
            .filter(|row| beside.contains(&row.pool))
            .filter_map(|row| Some((row.pool.clone(), row.jobs_in_line().filter(|waiting| *waiting > 0)?)))
            .collect();
        (!waiting.is_empty()).then(|| Caveat::WaitingInOtherPools(waiting).into())
    }

    pub(crate) fn queue_rows(
        &self,
        source: AnsweredSource,
        predictions: &Predictions,
        owner: &Owner,
        notes: &mut Vec<Note>,
    ) -> Result<Vec<QueueRow>, Error> {
        let snapshot = source.snapshot;
        source.check_jobs(owner)?;
        let mut runners = self.second_queues(source, notes);
        let mut handed_on = Vec::from_iter(runners.extract_if(|_, second| !second.is_runner));
        handed_on.retain(|(index, second)| {
            second.state.is_queued() && source.is_of(owner, &snapshot.jobs[*index])
        });
        handed_on.sort_by_key(|(index, second)| (second.position.unwrap_or(u64::MAX), *index));
        // They are further along than any job that still waits for a runner.
        let mut rows: Vec<QueueRow> = handed_on
            .into_iter()
            .map(|(index, second)| row_out_of_line(source, index, Some(second)))
            .collect();
        let needs_sorting = !rows.is_empty();
        rows.retain(|row| self.filter.shows_pool(&row.pool));
        let is_shown = |queued: &&JobInPool| {
            self.filter.shows_job(&queued.place.pool, queued.job) && source.is_of(owner, queued.job)
        };
        let all_queued = jobs_in_pools(snapshot);
        let shown = all_queued.iter().filter(is_shown);
        rows.reserve(shown.clone().count());
        rows.extend(
            shown
                .clone()
                .map(|queued| row(source, predictions, queued).beside(runners.remove(&queued.index))),
        );
        let has_forecast = rows.iter().any(|row| row.estimate.forecast.is_some());
        let forecasts = shown.map(|queued| predictions.forecast(queued.index, queued.place_index));
        let mut telling = forecasts.filter(|forecast| !has_forecast || matches!(forecast, Some(Ok(_))));
        notes.extend(telling.find_map(|forecast| forecast_note(source.history, forecast)));
        if needs_sorting {
            rows.sort_by_cached_key(|row| snapshot.pools.iter().position(|pool| pool.name == row.pool));
        }
        Ok(rows)
    }
}
