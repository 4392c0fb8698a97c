//! Following one job from reading to reading.

use jiff::Timestamp;
use qlens_model::{Error, JobState, Topic};

use crate::lookup::Found;
use crate::{Report, ReportScope, WhyRow};

pub enum Progress {
    Queued(Report<WhyRow>),
    /// It can never start as submitted.
    Hopeless(Report<WhyRow>),
    Started(Report<WhyRow>),
    Cancelled(Report<WhyRow>),
    /// It is no longer listed. The scheduler's past, from `since` on, may tell what became of it.
    Gone {
        since: Option<Timestamp>,
    },
    /// Its source failed this time.
    Unread(Error),
}

impl Progress {
    pub fn of(report: Report<WhyRow>) -> Self {
        match report.rows.first().map(|row| (row.job.state, row.started, row.job.estimate.is_never())) {
            Some((_, _, true)) => Self::Hopeless(report),
            Some((JobState::Running, ..) | (JobState::Ended, Some(_), _)) => Self::Started(report),
            Some((JobState::Ended, None, _)) => Self::Cancelled(report),
            _ => Self::Queued(report),
        }
    }
}

pub struct Watch {
    typed: String,
    /// Once found, the job is followed by source and id, since a name can pass to another job.
    pinned: Option<Pinned>,
}

struct Pinned {
    source: String,
    id: String,
    submitted: Option<Timestamp>,
    /// An array's id, and the task that was asked for if only one was.
    array: Option<(String, Option<u32>)>,
}

impl Watch {
    pub fn new(typed: &str) -> Self {
        Self { typed: typed.trim().to_owned(), pinned: None }
    }

    /// The error is for a job that was never there.
    pub fn look(&mut self, scope: &ReportScope) -> Result<Progress, Error> {
        let (source, index) = match &self.pinned {
            Some(pinned) => match scope.source_named(&pinned.source).map(|source| pinned.find_in(source)) {
                Ok(Some(found)) => found,
                Ok(None) if scope.needs.any(&[Topic::Past]) && scope.misses_open_jobs() => {
                    let cause = format!("job {} is not listed, but the queue was not read whole", self.typed);
                    return Ok(Progress::Unread(Error::Unavailable(cause)));
                }
                Ok(None) => return Ok(Progress::Gone { since: pinned.submitted }),
                Err(cause) => return Ok(Progress::Unread(cause)),
            },
            None => match scope.find(&self.typed) {
                Ok(found) => self.pin(found),
                Err(error)
                    if !matches!(error, Error::Usage(_))
                        && scope.asked().any(|reading| reading.outcome.is_err()) =>
                {
                    return Ok(Progress::Unread(error));
                }
                Err(error) => return Err(error),
            },
        };
        // Whether its work has started is for the second queue to say.
        let job = &source.snapshot.jobs[index];
        if let Some(handoff) = job.handoff.as_ref().filter(|_| job.state == JobState::Running)
            && scope.readings.iter().any(|reading| reading.name == handoff.source)
            && let Err(cause) = scope.source_named(&handoff.source)
        {
            return Ok(Progress::Unread(Error::Unavailable(format!("{}: {cause}", handoff.source))));
        }
        Ok(match Progress::of(scope.why_of((source, index), false)?) {
            Progress::Hopeless(_) => Progress::Hopeless(scope.why_of((source, index), true)?),
            progress => progress,
        })
    }

    fn pin<'a>(&mut self, (source, index): Found<'a>) -> Found<'a> {
        let job = &source.snapshot.jobs[index];
        let task = self.typed.split_once('_').and_then(|(_, task)| task.parse().ok());
        let array =
            job.array.as_ref().filter(|_| job.state.is_queued()).map(|(array, _)| (array.clone(), task));
        let pinned =
            Pinned { source: source.name.to_owned(), id: job.id.clone(), submitted: job.submitted, array };
        let found = pinned.find_in(source).unwrap_or((source, index));
        self.pinned = Some(pinned);
        found
    }
}

impl Pinned {
    /// A task gets an id of its own when it starts, and an array has started when any task has.
    fn find_in<'a>(&self, source: crate::reading::AnsweredSource<'a>) -> Option<Found<'a>> {
        let is_it = |job: &qlens_model::Job| match (&self.array, &job.array) {
            (Some((array, task)), Some((its, tasks))) => {
                array == its && task.is_none_or(|task| tasks.contains(&task))
            }
            _ => job.id == self.id,
        };
        let jobs = source.snapshot.jobs.iter().enumerate().filter(|(_, job)| is_it(job));
        jobs.max_by_key(|(_, job)| (job.started.is_some(), job.state.is_queued()))
            .map(|(index, _)| (source, index))
    }
}
