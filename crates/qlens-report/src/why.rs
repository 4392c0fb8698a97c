//! The explanation for one job.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use jiff::Timestamp;
use qlens_forecast::Forecast;
use qlens_model::zone::Rfc3339;
use qlens_model::{Advice, Code, Ending, Error, Explanation, Job, JobState, Note, Reason, Start, Topic};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::cause::{cause, priority_gap};
use crate::estimate::forecast_note;
use crate::lookup::NamedJob;
use crate::position::{self, JobInPool};
use crate::reading::AnsweredSource;
use crate::timeline::JobTimeline;
use crate::{QueueRow, Report, ReportScope, Step, TrackRecord, Work, queue};

/// The job's row of the queue, with its explanation. A job in several pools has a row for each.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct WhyRow {
    #[serde(flatten)]
    pub job: QueueRow,
    #[schemars(with = "Option<Rfc3339>")]
    pub started: Option<Timestamp>,
    #[schemars(with = "Option<Rfc3339>")]
    pub ended: Option<Timestamp>,
    #[schemars(with = "Option<Rfc3339>")]
    pub ends_by: Option<Timestamp>,
    #[serde(default)]
    pub ending: Option<Ending>,
    /// As a shell has it: 128 more than a signal that ended it.
    #[serde(default)]
    pub exit_code: Option<u32>,
    #[serde(default)]
    #[schemars(with = "Work")]
    pub work: Option<Work>,
    /// The whole array, run, pull request or branch was asked about, and the row is that of its next task.
    #[serde(default)]
    pub about_work: bool,
    /// The first hundred jobs and arrays that it waits for, directly or not.
    #[serde(default)]
    pub after: Vec<Step>,
    /// The same of those that wait for it.
    #[serde(default)]
    pub then: Vec<Step>,
    /// For a running job that others may preempt: which, and to what effect.
    #[serde(default)]
    pub preemptible: Option<Reason>,
    /// Whose jobs are ahead, most first.
    pub ahead_by_user: Vec<UserAhead>,
    /// If the job can never start, the first has the code `never`.
    pub obstacles: Vec<Reason>,
    /// The obstacle to tell first, and then what lies behind it, if that is known.
    #[serde(default)]
    pub cause: Vec<Reason>,
    /// Best first, by the plan.
    pub advice: Vec<AdviceRow>,
    /// How the forecasts have fared at this site.
    pub track_record: Option<TrackRecord>,
    pub plan_leaves_out: Vec<String>,
    pub timeline: Option<JobTimeline>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct AdviceRow {
    #[serde(flatten)]
    pub advice: Advice,
    /// Always null: advice goes by the plan.
    pub forecast: Option<Forecast>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct UserAhead {
    pub user: String,
    pub jobs: u64,
}

impl ReportScope<'_> {
    pub fn why(&self, typed: &str) -> Result<Report<WhyRow>, Error> {
        self.about_job(typed, |source, named, notes| self.with_work(source, named, notes))
    }

    /// The owner's work that starts next or, if none waits, that ends next.
    pub fn why_next(&self) -> Result<Report<WhyRow>, Error> {
        let work = self.work()?;
        let open = work.rows.iter().filter(|row| row.job.state != JobState::Ended);
        let next = open.min_by_key(|row| {
            (!row.job.state.is_queued() || row.trouble.is_some(), row.job.state.is_queued())
        });
        let next = next
            .or(work.rows.first())
            .ok_or_else(|| Error::Unavailable("you have no job here; name one".into()))?;
        let source = self.source_named(&next.source)?;
        let is_it = |job: &Job| job.id == next.job.id && job.ended == next.ended;
        let index = source.snapshot.jobs.iter().position(is_it).unwrap_or_default();
        let is_whole = source.work().group(source.snapshot, index).is_some();
        self.report_of(source, |notes| {
            self.with_work(source, NamedJob { index, is_whole, ..NamedJob::default() }, notes)
        })
    }

    fn with_work(&self, source: AnsweredSource, named: NamedJob, notes: &mut Vec<Note>) -> Vec<WhyRow> {
        let (rows, job) = (self.rows_of(source, named.index, notes), &source.snapshot.jobs[named.index]);
        // The factors and the shares only add to an explanation.
        notes.retain(|note| !matches!(note.topics, [Topic::Priority | Topic::Shares]));
        let (work, [after, then]) = (self.work_named(source, named), self.steps_around(source, named.index));
        let complete = |row| WhyRow {
            ending: job.ending(),
            exit_code: job.facts.as_ref().and_then(|facts| facts.exit_code),
            work: Some(work.clone()),
            about_work: named.is_whole,
            after: after.clone(),
            then: then.clone(),
            ..row
        };
        rows.into_iter().map(complete).collect()
    }

    fn rows_of(&self, source: AnsweredSource, index: usize, notes: &mut Vec<Note>) -> Vec<WhyRow> {
        let (snapshot, job) = (source.snapshot, &source.snapshot.jobs[index]);
        let second = job.handoff.as_ref().and_then(|_| self.second_queues(source, notes).remove(&index));
        if !job.state.is_queued() || second.is_some() {
            let behind = second.as_ref().filter(|second| second.state.is_queued()).and_then(|second| {
                self.rows_of(self.source_named(&second.source).ok()?, second.index, notes).into_iter().next()
            });
            let row = queue::row_out_of_line(source, index, second);
            return vec![WhyRow {
                job: row,
                started: job.started,
                ended: job.ended,
                ends_by: job.ends_by,
                preemptible: job.preemptible.clone(),
                ..behind.unwrap_or_default()
            }];
        }
        let Explanation { obstacles, advice } = self.explanation(source, index);
        let (predictions, all_queued) = (self.predictions(source), position::jobs_in_pools(snapshot));
        if matches!(predictions.plan.starts.get(index), Some(Some(Start::At(_)))) || !advice.is_empty() {
            notes.extend(predictions.plan.leaves_out.clone());
        }
        let advice: Vec<AdviceRow> =
            advice.into_iter().map(|advice| AdviceRow { advice, forecast: None }).collect();
        let row = |queued: &JobInPool| {
            let is_ahead = |other: &&JobInPool| {
                other.place.pool == queued.place.pool
                    && other.position().is_some()
                    && other.position() < queued.position()
            };
            let ahead: Vec<&JobInPool> = all_queued.iter().filter(is_ahead).collect();
            let job = queue::row(source, predictions, queued);
            notes.extend(forecast_note(source.history, predictions.forecast(index, queued.place_index)));
            let track_record =
                job.estimate.forecast.and(source.history.model.as_deref()).map(TrackRecord::of);
            let (mut obstacles, mut gap) = (obstacles.clone(), None);
            if let Some(Some(Start::Never(cause))) = predictions.plan.starts.get(index) {
                obstacles.retain(|obstacle| obstacle != cause);
                obstacles.insert(0, Reason::new(Code::Never, &cause.text));
            } else if obstacles.iter().any(|obstacle| matches!(obstacle.code, Code::Queue | Code::Priority)) {
                gap = priority_gap(queued, &ahead);
            }
            let cause = cause(source, queued.job, &obstacles, gap.as_ref());
            obstacles.extend(gap.map(Into::into));
            let ahead_by_user = if source.is_confined { Vec::new() } else { by_user(&ahead) };
            WhyRow {
                job,
                ahead_by_user,
                obstacles,
                cause,
                advice: advice.clone(),
                plan_leaves_out: predictions.plan.leaves_out.iter().map(|note| note.text.clone()).collect(),
                track_record,
                timeline: (!source.is_confined)
                    .then(|| JobTimeline::of(source, &predictions.plan, index, &queued.place.pool)),
                ..WhyRow::default()
            }
        };
        let mut rows: Vec<WhyRow> =
            all_queued.iter().filter(|queued| queued.index == index).map(row).collect();
        rows.sort_by_key(|row| row.job.position.unwrap_or(u64::MAX));
        rows
    }
}

fn by_user(ahead: &[&JobInPool]) -> Vec<UserAhead> {
    let mut counts: BTreeMap<&String, u64> = BTreeMap::new();
    for (user, tasks) in ahead.iter().filter_map(|queued| Some((queued.job.user.as_ref()?, queued.job.tasks)))
    {
        *counts.entry(user).or_default() += tasks;
    }
    let mut users: Vec<UserAhead> =
        counts.into_iter().map(|(user, jobs)| UserAhead { user: user.clone(), jobs }).collect();
    users.sort_by_key(|user| Reverse(user.jobs));
    users
}
