//! Waiting jobs in order, each with what is ahead of it.

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;
use qlens_model::{Basis, Code, Details, Error, Job, JobState, Place, Reason, Snapshot, Visibility, words};
use serde::{Deserialize, Serialize};

use crate::outlook::Prospects;
use crate::reading::Answered;
use crate::{Outlook, Owner, Report, SecondQueue, StatusRow, Survey};

/// One job in one pool.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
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
    pub scheduler_start: Option<Timestamp>,
    #[serde(flatten)]
    pub outlook: Outlook,
    /// For a job that has a runner, and waits in another scheduler.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub second_queue: Option<Box<SecondQueue>>,
    #[serde(flatten)]
    pub details: Details,
}

/// All that is in line before a job. Each task of an array counts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ahead {
    pub jobs: u64,
    pub gpus: Option<u64>,
    pub pods: Option<u64>,
}

/// A queued job's place, with its index among the snapshot's jobs.
#[derive(Clone, Copy)]
pub(crate) struct Entry<'a> {
    pub index: usize,
    pub job: &'a Job,
    pub place: &'a Place,
    pub place_index: usize,
    pub ahead: Option<Ahead>,
    pub line_length: Option<u64>,
}

impl Entry<'_> {
    pub(crate) fn position(&self) -> Option<u64> {
        self.place.position.map(|(position, _)| position)
    }

    fn state(&self) -> JobState {
        if self.place.barred && self.job.state == JobState::Waiting {
            JobState::Blocked
        } else {
            self.job.state
        }
    }
}

pub(crate) fn waited_s(snapshot: &Snapshot, job: &Job) -> Option<i64> {
    let until = job.started.or(job.ended).unwrap_or(snapshot.taken_at);
    job.eligible
        .filter(|eligible| *eligible <= until)
        .map(|eligible| until.duration_since(eligible).as_secs())
}

/// Pool by pool: those in line by position, then the rest.
pub(crate) fn entries(snapshot: &Snapshot) -> Vec<Entry<'_>> {
    let queued = snapshot.jobs.iter().enumerate().filter(|(_, job)| job.state.is_queued());
    let mut entries: Vec<Entry> = queued
        .flat_map(|(index, job)| {
            job.places.iter().enumerate().map(move |(place_index, place)| Entry {
                index,
                place_index,
                job,
                place,
                ahead: None,
                line_length: None,
            })
        })
        .collect();
    let pool_order: HashMap<&str, usize> =
        (0..).zip(&snapshot.pools).map(|(at, pool)| (&*pool.name, at)).collect();
    entries.sort_by_cached_key(|entry| {
        let pool = (pool_order.get(&*entry.place.pool), &entry.place.pool);
        (pool, entry.state() as u8, entry.position().unwrap_or(u64::MAX), entry.job.submitted)
    });
    for line in entries.chunk_by_mut(|a, b| a.place.pool == b.place.pool) {
        count_ahead(line, snapshot.visibility);
    }
    entries
}

fn count_ahead(line: &mut [Entry], visibility: Visibility) {
    let length = line.iter().filter_map(Entry::position).max().filter(|_| visibility == Visibility::All);
    let mut ahead = Ahead { jobs: 0, gpus: Some(0), pods: Some(0) };
    let mut next = 1;
    let mut wholes = HashSet::new();
    for entry in line {
        let Some(position) = entry.position() else { continue };
        if position > next {
            // Jobs that cannot be seen hold the positions between, and their sizes are unknown.
            ahead = Ahead { jobs: ahead.jobs + position - next, gpus: None, pods: None };
        }
        let job = entry.job;
        entry.ahead = Some(Ahead { pods: job.pods.and(ahead.pods), gpus: job.gpus.and(ahead.gpus), ..ahead });
        entry.line_length = length;
        let add =
            |sum: Option<u64>, each: Option<u64>| Some(sum?.saturating_add(each?.saturating_mul(job.tasks)));
        let is_new = job.part_of.as_ref().is_none_or(|whole| wholes.insert(whole));
        ahead = Ahead {
            jobs: ahead.jobs + job.tasks * u64::from(is_new),
            gpus: add(ahead.gpus, job.gpus),
            pods: add(ahead.pods, job.pods),
        };
        next = position + 1;
    }
}

pub(crate) fn row(source: Answered, prospects: &Prospects, entry: &Entry) -> QueueRow {
    let snapshot = source.snapshot;
    let Entry { job, place, .. } = *entry;
    let barred = || Reason::new(Code::Barred, "This pool will not start it; it waits in another.");
    QueueRow {
        pool: place.pool.clone(),
        id: job.id.clone(),
        label: job.label.clone(),
        name: job.name.clone(),
        user: job.user.clone(),
        account: job.account.clone(),
        mine: Owner::Me.owns(source, job),
        state: entry.state(),
        tasks: job.tasks,
        gpus: job.gpus,
        pods: job.pods,
        request: job.request.clone(),
        time_limit_s: job.time_limit.map(|limit| limit.as_secs()),
        priority: place.priority,
        position: entry.position(),
        position_basis: place.position.map(|(_, basis)| basis),
        line_length: entry.line_length,
        ahead: entry.ahead,
        waited_s: waited_s(snapshot, job),
        reason: if entry.state() == job.state { job.reason.clone() } else { Some(barred()) },
        scheduler_start: job.scheduler_start,
        outlook: prospects.outlook(entry.index, entry.place_index),
        second_queue: None,
        details: job.details.clone(),
    }
}

/// The row of a job that is in no line of its own source.
pub(crate) fn row_out_of_line(source: Answered, index: usize, second: Option<SecondQueue>) -> QueueRow {
    let (job, nowhere) = (&source.snapshot.jobs[index], Place::default());
    let entry = Entry {
        index,
        job,
        place_index: 0,
        place: job.places.first().unwrap_or(&nowhere),
        ahead: None,
        line_length: None,
    };
    let row = row(source, &Prospects::default(), &entry);
    match second {
        Some(second) if second.state.is_queued() => QueueRow {
            state: JobState::Waiting,
            waited_s: second.total_wait_s,
            reason: Some(second.as_reason()),
            outlook: second.outlook.clone(),
            second_queue: Some(Box::new(second)),
            ..row
        },
        second => QueueRow { second_queue: second.map(Box::new), ..row },
    }
}

/// A list that was never read must not look like an empty one.
pub(crate) fn require_jobs(snapshot: &Snapshot) -> Result<(), Error> {
    match snapshot.visibility {
        Visibility::Nothing => Err(Error::Unavailable("no list of jobs was read".into())),
        Visibility::Own | Visibility::All => Ok(()),
    }
}

impl Survey<'_> {
    pub fn queue(&self) -> Result<Report<QueueRow>, Error> {
        self.gather(|source, notes| {
            let prospects = self.prospects(source);
            let rows = self.queue_rows(source, prospects, &self.filter.owner, notes)?;
            if rows.iter().any(|row| row.outlook.planned_start.is_some()) {
                notes.extend(prospects.plan.leaves_out.iter().map(|note| note.text.clone()));
            }
            if rows.is_empty() && self.filter.narrows_pools() {
                notes.extend(self.waiting_beside(source.snapshot));
            }
            Ok(rows)
        })
    }

    /// A pool with no line of its own is not free if others wait for the same machines.
    fn waiting_beside(&self, snapshot: &Snapshot) -> Option<String> {
        let shown = snapshot.pools.iter().filter(|pool| self.filter.shows_pool(&pool.name));
        let beside: HashSet<&String> =
            shown.flat_map(|pool| &pool.overlaps).filter(|other| !self.filter.shows_pool(other)).collect();
        let waiting: Vec<(String, u64)> = (StatusRow::all(snapshot).into_iter())
            .filter(|row| beside.contains(&row.pool))
            .filter_map(|row| Some((row.pool, row.waiting.filter(|waiting| *waiting > 0)?)))
            .collect();
        (!waiting.is_empty())
            .then(|| format!("Jobs wait for the same machines in other pools: {}.", words::tally(waiting)))
    }

    pub(crate) fn queue_rows(
        &self,
        source: Answered,
        prospects: &Prospects,
        owner: &Owner,
        notes: &mut Vec<String>,
    ) -> Result<Vec<QueueRow>, Error> {
        let snapshot = source.snapshot;
        require_jobs(snapshot)?;
        owner.check(source)?;
        let mut handed_on: Vec<_> = self.second_queues(source, notes).into_iter().collect();
        handed_on
            .retain(|(index, second)| second.state.is_queued() && owner.owns(source, &snapshot.jobs[*index]));
        handed_on.sort_by_key(|(index, second)| (second.position.unwrap_or(u64::MAX), *index));
        // They are further along than any job that still waits for a runner.
        let mut rows: Vec<QueueRow> = handed_on
            .into_iter()
            .map(|(index, second)| row_out_of_line(source, index, Some(second)))
            .collect();
        let needs_sorting = !rows.is_empty();
        rows.retain(|row| self.filter.shows_pool(&row.pool));
        let is_shown =
            |entry: &&Entry| self.filter.shows_pool(&entry.place.pool) && owner.owns(source, entry.job);
        let entries = entries(snapshot);
        let shown = entries.iter().filter(is_shown);
        rows.reserve(shown.clone().count());
        rows.extend(shown.clone().map(|entry| row(source, prospects, entry)));
        if rows.iter().all(|row| row.outlook.forecast.is_none()) {
            notes.extend(
                shown.into_iter().find_map(|entry| prospects.lack(source, entry.index, entry.place_index)),
            );
        }
        if needs_sorting {
            rows.sort_by_cached_key(|row| snapshot.pools.iter().position(|pool| pool.name == row.pool));
        }
        Ok(rows)
    }
}
