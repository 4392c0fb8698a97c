//! Someone's work with a row for each piece, and jobs that are being followed with a row for each task.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap, HashSet};

use jiff::Timestamp;
use qlens_model::zone::Rfc3339;
use qlens_model::{Code, Ending, Error, Job, JobGroup, JobState, Note, Reason, RunsOf, WorkKind, WorkOf};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Work;
use crate::lookup::{NamedJob, holds_task};
use crate::position::{JobInPool, jobs_in_pools};
use crate::reading::AnsweredSource;
use crate::wording::Trouble;
use crate::{Owner, QueueRow, Report, ReportScope, SecondQueue, queue};

/// A job in any state, in the best of its pools.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct WorkRow {
    #[serde(flatten)]
    pub job: QueueRow,
    #[schemars(with = "Option<Rfc3339>")]
    pub started: Option<Timestamp>,
    #[schemars(with = "Option<Rfc3339>")]
    pub ended: Option<Timestamp>,
    pub ending: Option<Ending>,
    pub exit_code: Option<u32>,
    /// Why its owner should look at it.
    pub trouble: Option<Reason>,
    /// The id by which to ask for it again: its array's or run's, unless it was named alone.
    pub followed_as: String,
    /// In `progress`, only the first row of each `followed_as` has it.
    pub work: Option<Work>,
}

/// What the rows of one source share.
struct RowMaker<'a> {
    scope: &'a ReportScope<'a>,
    source: AnsweredSource<'a>,
    best_places: HashMap<usize, JobInPool<'a>>,
    second_queues: HashMap<usize, SecondQueue>,
}

impl<'a> RowMaker<'a> {
    fn new(scope: &'a ReportScope<'a>, source: AnsweredSource<'a>, notes: &mut Vec<Note>) -> Self {
        let mut places = jobs_in_pools(source.snapshot);
        places.sort_by_key(|queued| Reverse(queued.position().unwrap_or(u64::MAX)));
        let best_places = places.into_iter().map(|queued| (queued.index, queued)).collect();
        Self {
            scope,
            source,
            best_places,
            second_queues: scope.second_queues(source, notes).into_iter().collect(),
        }
    }

    fn row(&self, index: usize, followed_as: &str) -> WorkRow {
        let (source, own) = (self.source, &self.source.snapshot.jobs[index]);
        let mut job = match self.best_places.get(&index) {
            Some(queued) => queue::row(source, self.scope.predictions(source), queued)
                .beside(self.second_queues.get(&index).cloned()),
            None => queue::row_out_of_line(source, index, self.second_queues.get(&index).cloned()),
        };
        // Whether its work has started is for the second queue to say.
        if let Some(handoff) = own.handoff.as_ref().filter(|_| own.state == JobState::Running)
            && self.scope.readings.iter().any(|reading| reading.name == handoff.source)
            && let Err(cause) = self.scope.second_source(&handoff.source)
        {
            job.state = JobState::Waiting;
            job.reason = Some(Trouble::SecondQueueUnread { source: &handoff.source, cause }.into());
        }
        let exit_code = own.facts.as_ref().and_then(|facts| facts.exit_code);
        WorkRow {
            trouble: trouble(own, &job, exit_code),
            started: own.started.filter(|_| !job.state.is_queued()),
            ended: own.ended,
            ending: own.ending(),
            exit_code,
            followed_as: followed_as.into(),
            work: None,
            job,
        }
    }

    /// Every task of a group, or the one job.
    fn followed(&self, named: NamedJob) -> Vec<WorkRow> {
        let NamedJob { index, is_whole, task, branch } = named;
        let (snapshot, job) = (self.source.snapshot, &self.source.snapshot.jobs[index]);
        let group =
            branch.map(|branch| &snapshot.branches[branch]).or(self.source.work().group(snapshot, index));
        let Some(group) = group.filter(|_| is_whole) else {
            let of_array = job
                .array
                .as_ref()
                .and_then(|(array, tasks)| Some(format!("{array}_{}", task.or(tasks.first().copied())?)));
            let is_alone = self.source.work().group(snapshot, index).is_none();
            let work = is_alone.then(|| self.scope.work_in(self.source, &BTreeSet::from([index])));
            return vec![WorkRow { work, ..self.row(index, of_array.as_ref().unwrap_or(&job.id)) }];
        };
        let others =
            group.jobs.iter().filter(|other| **other != index).map(|other| self.row(*other, &group.id));
        let work = Some(self.scope.work_named(self.source, named));
        [WorkRow { work, ..self.row(index, &group.id) }].into_iter().chain(others).collect()
    }

    /// The owner's steps that are open, or have ended of late and not been submitted again since.
    fn own_steps(&self, owner: &Owner) -> BTreeSet<usize> {
        let (snapshot, index) = (self.source.snapshot, self.source.work());
        let own = snapshot.jobs.iter().enumerate().filter(|(_, job)| {
            self.source.is_of(owner, job)
                && job.places.iter().any(|place| self.scope.filter.shows_pool(&place.pool))
        });
        let open_ids: HashSet<&String> =
            own.clone().filter(|(_, job)| job.state != JobState::Ended).map(|(_, job)| &job.id).collect();
        let is_news = |job: &Job| {
            let is_recent =
                job.ended.is_some_and(|end| snapshot.taken_at.duration_since(end) <= WorkOf::RECENT);
            job.state != JobState::Ended || (is_recent && !open_ids.contains(&job.id))
        };
        own.filter(|(_, job)| is_news(job)).map(|(job, _)| index.step_of(snapshot, job)).collect()
    }

    fn group_row(&self, step: usize) -> Option<WorkRow> {
        let (snapshot, index) = (self.source.snapshot, self.source.work());
        let (group, work) = (index.group(snapshot, step)?, self.scope.work_of(self.source, step));
        let mut row = self.row(index.lead_job(snapshot, step), &group.id);
        let failures = Some(work.tally.failures()).filter(|failures| *failures > 0);
        let of_tasks = failures.map(|tasks| Trouble::Tasks { tasks, first: &work.tally.failed_tasks }.into());
        row.trouble = row.trouble.filter(|_| row.job.state.is_queued()).or(of_tasks);
        if work.tally.running > 0 {
            row.job.state = JobState::Running;
        }
        Some(WorkRow { work: Some(work), ..row })
    }

    /// The job that is furthest on, and beside it the first that is in trouble. Its arrays have rows of their own.
    fn chain_rows(&self, chain: &BTreeSet<usize>, shown: &BTreeSet<usize>) -> Vec<WorkRow> {
        let (snapshot, work) = (self.source.snapshot, self.scope.work_in(self.source, chain));
        let jobs =
            chain.intersection(shown).filter(|step| self.source.work().group(snapshot, **step).is_none());
        let rows = Vec::from_iter(jobs.map(|job| self.row(*job, &snapshot.jobs[*job].id)));
        let (troubled, sound): (Vec<_>, Vec<_>) = rows.into_iter().partition(|row| row.trouble.is_some());
        let troubled = troubled.into_iter().min_by_key(|row| row.job.state == JobState::Ended);
        let lead = sound
            .into_iter()
            .min_by_key(standing)
            .filter(|row| troubled.is_none() || row.job.state != JobState::Ended);
        troubled.into_iter().chain(lead).map(|row| WorkRow { work: Some(work.clone()), ..row }).collect()
    }

    fn pieces(&self, owner: &Owner) -> Vec<WorkRow> {
        let (steps, mut chained) = (self.own_steps(owner), HashSet::new());
        let mut rows = Vec::new();
        for step in &steps {
            if let Some(row) = self.group_row(*step) {
                rows.push(row);
            } else if !chained.contains(step) {
                let chain = self.source.work().chain(*step);
                rows.extend(self.chain_rows(&chain, &steps));
                chained.extend(chain);
            }
        }
        // What has ended is old news once its owner has submitted another of its name.
        let jobs = &self.source.snapshot.jobs;
        let mut newest: HashMap<&str, usize> = HashMap::new();
        for step in &steps {
            let known = newest.entry(&jobs[*step].name).or_insert(*step);
            *known = std::cmp::max_by_key(*known, *step, |step| jobs[*step].submitted);
        }
        let is_newest = |row: &WorkRow| {
            let step = newest.get(row.job.name.as_str());
            step.is_none_or(|step| {
                self.source
                    .work()
                    .jobs_of(self.source.snapshot, step)
                    .iter()
                    .any(|job| jobs[*job].id == row.job.id)
            })
        };
        rows.retain(|row| row.job.state != JobState::Ended || is_newest(row));
        rows
    }
}

fn trouble(job: &Job, row: &QueueRow, exit_code: Option<u32>) -> Option<Reason> {
    let needs_release = |reason: &&Reason| {
        matches!(
            reason.code,
            Code::Held | Code::HeldByAdmin | Code::LaunchFailed | Code::Deactivated | Code::OnHold
        )
    };
    match &row.estimate.start_condition {
        Some(cause) if row.estimate.is_never() => Some(Trouble::Never(&cause.text).into()),
        _ if job.ending() == Some(Ending::Failed) => {
            Some(Trouble::Failed { outcome: job.outcome(), exit_code }.into())
        }
        _ => row.reason.as_ref().filter(needs_release).cloned(),
    }
}

/// What runs, by its finish; then what waits, by its start; then what has ended, the latest first.
fn standing(row: &WorkRow) -> (u8, i64, u64) {
    let finish =
        row.work.as_ref().and_then(|work| work.forecast.map(|range| range.p50).or(work.planned_finish));
    let second = |time: Option<Timestamp>| time.map_or(i64::MAX, |time| time.as_second());
    let position = row.job.position.unwrap_or(u64::MAX);
    match row.job.state {
        JobState::Running => (0, second(finish), 0),
        JobState::Ended => (2, -second(row.ended), 0),
        _ => (1, second(row.job.estimate.likely_start().or(row.job.fallback_start())), position),
    }
}

pub(crate) fn rank(rows: &mut [crate::Sourced<WorkRow>]) {
    rows.sort_by_cached_key(|row| standing(row));
}

impl WorkRow {
    /// How tables name it: an array or a run by its id.
    pub fn title(&self) -> &str {
        match &self.work {
            Some(work)
                if matches!(work.kind, WorkKind::Array | WorkKind::Run)
                    && self.job.label != self.job.name =>
            {
                &work.id
            }
            _ => &self.job.label,
        }
    }
}

impl ReportScope<'_> {
    /// Where no one is named, the viewer.
    pub(crate) fn owner(&self) -> &Owner {
        if self.filter.owner == Owner::Anyone { &Owner::Me } else { &self.filter.owner }
    }

    pub(crate) fn work_rows(
        &self,
        source: AnsweredSource,
        notes: &mut Vec<Note>,
    ) -> Result<Vec<WorkRow>, Error> {
        source.check_jobs(self.owner())?;
        Ok(RowMaker::new(self, source, notes).pieces(self.owner()))
    }

    pub fn work(&self) -> Result<Report<WorkRow>, Error> {
        let mut report = self.gather(|source, notes| self.work_rows(source, notes))?;
        rank(&mut report.rows);
        Ok(report)
    }

    /// Each pull request that has a job in a queue, and each other run that has, the longest wait first.
    pub fn held_runs(&self) -> Result<Report<WorkRow>, Error> {
        let mut report = self.gather(|source, notes| {
            source.check_jobs(&self.filter.owner)?;
            let (snapshot, maker, mut taken) =
                (source.snapshot, RowMaker::new(self, source, notes), HashSet::new());
            let pulls = snapshot.branches.iter().filter(|branch| branch.runs_of == Some(RunsOf::PullRequest));
            let runs = snapshot.groups.iter().filter(|group| group.kind == WorkKind::Run);
            let is_shown = |index: &usize| {
                let (job, second) = (&snapshot.jobs[*index], maker.second_queues.get(index));
                let waits = matches!(job.state, JobState::Waiting | JobState::Blocked);
                (waits || second.is_some_and(|second| second.state.is_queued()))
                    && source.is_of(&self.filter.owner, job)
                    && job.places.iter().any(|place| self.filter.shows_pool(&place.pool))
            };
            let row = |whole: &JobGroup| {
                let held = Vec::from_iter(
                    whole.jobs.iter().copied().filter(|job| is_shown(job) && taken.insert(*job)),
                );
                let row = maker.row(*held.first()?, &whole.id);
                Some(WorkRow { work: Some(self.work_of_runs(source, whole)), ..row })
            };
            Ok(pulls.chain(runs).filter_map(row).collect())
        })?;
        report.rows.sort_by_key(|row| Reverse(row.job.waited_s));
        Ok(report)
    }

    pub fn progress_of(&self, typed: &str) -> Result<Report<WorkRow>, Error> {
        self.about_job(typed, |source, named, notes| RowMaker::new(self, source, notes).followed(named))
    }

    /// `ids` are as in [`WorkRow::followed_as`], and one that is not listed is no error. With none, the owner's are meant.
    pub fn progress(&self, ids: &[String]) -> Result<Report<WorkRow>, Error> {
        self.gather(|source, notes| {
            let (snapshot, index, maker) =
                (source.snapshot, source.work(), RowMaker::new(self, source, notes));
            let whole = |step: usize| NamedJob {
                index: index.lead_job(snapshot, step),
                is_whole: true,
                ..NamedJob::default()
            };
            if ids.is_empty() {
                source.check_jobs(self.owner())?;
                return Ok(maker
                    .own_steps(self.owner())
                    .into_iter()
                    .flat_map(|step| maker.followed(whole(step)))
                    .collect());
            }
            let named = |id: &String| {
                let group = snapshot.groups.iter().find(|group| group.id == *id);
                let branch = snapshot.branches.iter().position(|branch| branch.id == *id);
                let branch = branch.map(|branch| NamedJob::of_branch(snapshot, branch));
                group.map(|group| whole(group.jobs[0])).or(branch).or_else(|| {
                    let runs = snapshot
                        .jobs
                        .iter()
                        .enumerate()
                        .filter(|(_, job)| job.id == *id || holds_task(job, id).is_some());
                    let (index, job) =
                        runs.max_by_key(|(_, job)| (job.state != JobState::Ended, job.submitted))?;
                    Some(NamedJob { index, is_whole: false, task: holds_task(job, id), branch: None })
                })
            };
            let may_see = |named: &NamedJob| source.is_of(&Owner::Anyone, &snapshot.jobs[named.index]);
            Ok(ids.iter().filter_map(named).filter(may_see).flat_map(|named| maker.followed(named)).collect())
        })
    }
}
