//! Finding the job that someone means.

use std::sync::OnceLock;

use qlens_model::{Error, Job, JobGroup, JobState, Note, Snapshot, WorkKind, words};

use crate::reading::AnsweredSource;
use crate::wording::{Caveat, ended_reason};
use crate::work::lead_of;
use crate::{Owner, Report, ReportScope};

/// A source, and a job's index in its snapshot.
pub(crate) type Found<'a> = (AnsweredSource<'a>, usize);

/// What a name stands for in one snapshot.
#[derive(Clone, Copy, Default)]
pub(crate) struct NamedJob {
    pub index: usize,
    /// It means the job's whole group.
    pub is_whole: bool,
    /// It means only this one of the job's tasks.
    pub task: Option<u32>,
    /// It means all the jobs of this one of the snapshot's branches.
    pub branch: Option<usize>,
}

impl NamedJob {
    pub(crate) fn of_branch(snapshot: &Snapshot, branch: usize) -> Self {
        let index = lead_of(snapshot, &snapshot.branches[branch].jobs).unwrap_or_default();
        Self { index, is_whole: true, task: None, branch: Some(branch) }
    }
}

/// The task of `111_7`, if the job has it.
pub(crate) fn holds_task(job: &Job, typed: &str) -> Option<u32> {
    let ((id, tasks), (array, task)) = job.array.as_ref().zip(typed.split_once('_'))?;
    task.trim_matches(['[', ']']).parse().ok().filter(|task| id == array && tasks.contains(task))
}

fn is_id_of(group: &JobGroup, typed: &str) -> bool {
    group.id == typed || group.aliases.iter().any(|alias| alias == typed)
}

/// From the surest way to name a job to the loosest.
const NAMINGS: [fn(&Job, &str) -> bool; 4] = [
    |job, typed| job.id == typed || job.label == typed || job.aliases.iter().any(|alias| alias == typed),
    |job, typed| holds_task(job, typed).is_some(),
    |job, typed| job.array.as_ref().is_some_and(|(id, _)| id == typed),
    |job, typed| job.name == typed,
];

/// The id in what a command printed: `Submitted batch job 12`, `12;cluster`, `JobId=12`, the step
/// `12.batch`, `#12`, or kubectl's `job.batch/train`.
fn pasted_id(typed: &str) -> Option<&str> {
    const PREFIXES: [&str; 6] =
        ["Submitted batch job ", "JobId=", "#", "job.batch/", "job/", "workload.kueue.x-k8s.io/"];
    let rest = PREFIXES.iter().find_map(|prefix| typed.strip_prefix(prefix)).unwrap_or(typed);
    let is_number =
        |id: &&str| id.starts_with(|c: char| c.is_ascii_digit()) && !id.contains(char::is_alphabetic);
    Some(rest.split([';', '.']).next().filter(is_number).unwrap_or(rest)).filter(|id| *id != typed)
}

/// As it was typed, and then without what a browser or a command has put around it.
fn readings_of(typed: &str) -> impl Iterator<Item = &str> + Clone {
    let typed = typed.trim();
    let bare = typed
        .split(['?', '#'])
        .next()
        .filter(|_| typed.contains("://"))
        .unwrap_or(typed)
        .trim_end_matches('/');
    std::iter::once(bare).chain(pasted_id(bare))
}

fn named(source: AnsweredSource, index: usize, typed: &str) -> NamedJob {
    let (job, group) = (&source.snapshot.jobs[index], source.work().group(source.snapshot, index));
    let task = readings_of(typed).find_map(|text| holds_task(job, text));
    let means = |group: &JobGroup| {
        readings_of(typed).any(|text| is_id_of(group, text) || group.name == text)
            || group.completions.is_some()
            || (job.tasks > 1 && task.is_none())
    };
    let is_whole = group.is_some_and(means);
    let index = if is_whole { source.work().lead_job(source.snapshot, index) } else { index };
    NamedJob { index, is_whole, task, branch: None }
}

/// The history's jobs as a snapshot of their own.
fn recalled(of: &Snapshot, mut jobs: Vec<Job>) -> Option<Snapshot> {
    jobs.reverse();
    let mut seen = std::collections::HashSet::new();
    jobs.retain(|job| seen.insert(job.id.clone()));
    jobs.iter_mut().for_each(|job| job.reason = Some(ended_reason(job)));
    let newest = jobs.first()?;
    let group = newest.facts.as_ref()?.array_or_run.clone().map(|id| JobGroup {
        kind: if newest.label.starts_with(&format!("{id}_")) { WorkKind::Array } else { WorkKind::Run },
        id,
        name: newest.name.clone(),
        jobs: (0..jobs.len()).collect(),
        ..JobGroup::default()
    });
    Some(Snapshot { taken_at: of.taken_at, jobs, groups: Vec::from_iter(group), ..Snapshot::default() })
}

impl<'a> ReportScope<'a> {
    /// A report on one job, which the history may know where no source lists it.
    pub(crate) fn about_job<Row>(
        &self,
        typed: &str,
        rows_of: impl Fn(AnsweredSource, NamedJob, &mut Vec<Note>) -> Vec<Row>,
    ) -> Result<Report<Row>, Error> {
        if let Some((source, branch)) = self.branch(typed)? {
            return self.report_of(source, |notes| {
                rows_of(source, NamedJob::of_branch(source.snapshot, branch), notes)
            });
        }
        if let Some((source, index)) = self.listed(typed)? {
            return self.report_of(source, |notes| rows_of(source, named(source, index, typed), notes));
        }
        // An open job of that name may be among those that were not read.
        let is_unsure = self.misses_open_jobs()
            || self.asked().any(|reading| reading.outcome.is_err() || reading.is_stale);
        for source in self.answered().filter(|_| !is_unsure) {
            let past =
                source.history.jobs.iter().flat_map(|past| readings_of(typed).map(|text| past.ended(text)));
            let Some(snapshot) = past.flatten().find_map(|jobs| recalled(source.snapshot, jobs)) else {
                continue;
            };
            let source = AnsweredSource { snapshot: &snapshot, work: &OnceLock::new(), ..source };
            let is_it = |job: &Job| readings_of(typed).any(|text| NAMINGS[0](job, text));
            let index = snapshot.jobs.iter().position(is_it).unwrap_or(0);
            if source.is_of(&self.filter.owner, &snapshot.jobs[index]) {
                return self.report_of(source, |notes| {
                    notes.push(Caveat::FromHistory.into());
                    rows_of(source, named(source, index, typed), notes)
                });
            }
        }
        Err(self.no_such_job(typed.trim()))
    }

    pub(crate) fn report_of<Row>(
        &self,
        home: AnsweredSource,
        rows: impl Fn(&mut Vec<Note>) -> Vec<Row>,
    ) -> Result<Report<Row>, Error> {
        let mut report =
            self.gather(|source, notes| Ok(if source.name == home.name { rows(notes) } else { Vec::new() }))?;
        // What other sources cannot show has no bearing on this job.
        report.sources.retain(|source| source.name == home.name || !source.ok);
        report.taken_at = home.snapshot.taken_at;
        Ok(report)
    }

    pub(crate) fn find(&self, typed: &str) -> Result<Found<'a>, Error> {
        self.listed(typed)?.ok_or_else(|| self.no_such_job(typed.trim()))
    }

    /// The branch or pull request that is meant, by its index, unless that is also the id of a job or a run.
    fn branch(&self, typed: &str) -> Result<Option<Found<'a>>, Error> {
        let typed = readings_of(typed).next().unwrap_or(typed);
        let branches = self.answered().flat_map(|source| {
            let all = source.snapshot.branches.iter().enumerate();
            let may_see = move |job: &usize| source.is_of(&Owner::Anyone, &source.snapshot.jobs[*job]);
            all.filter(move |(_, branch)| is_id_of(branch, typed) && branch.jobs.iter().any(may_see))
                .map(move |(index, _)| (source, index))
        });
        let is_id = |source: AnsweredSource| {
            let Snapshot { jobs, groups, .. } = source.snapshot;
            jobs.iter().any(|job| job.id == typed) || groups.iter().any(|group| group.id == typed)
        };
        match &Vec::from_iter(branches)[..] {
            [] => Ok(None),
            _ if self.answered().any(is_id) => Ok(None),
            [only] => Ok(Some(*only)),
            several => {
                let ids = Vec::from_iter(
                    several.iter().map(|(source, index)| &source.snapshot.branches[*index].id),
                );
                Err(Error::Unavailable(format!(
                    "{typed:?} is in several repositories: {}",
                    words::list(&ids, 8)
                )))
            }
        }
    }

    /// The error is for a name that several jobs have.
    fn listed(&self, typed: &str) -> Result<Option<Found<'a>>, Error> {
        self.require_one()?;
        let typed = typed.trim();
        let jobs = self
            .answered()
            .flat_map(|source| (0..source.snapshot.jobs.len()).map(move |index| (source, index)));
        let job = |(source, index): &Found<'a>| &source.snapshot.jobs[*index];
        let jobs = jobs.filter(|found| found.0.is_of(&self.filter.owner, job(found)));
        let matches = |text: &str| {
            let of_group = |(source, index): &Found| {
                source.work().group(source.snapshot, *index).is_some_and(|group| is_id_of(group, text))
            };
            // An array's id is also that of one of its tasks.
            let surest =
                Vec::from_iter(jobs.clone().filter(|one| of_group(one) || NAMINGS[0](job(one), text)));
            let looser =
                NAMINGS[1..].iter().map(|names| jobs.clone().filter(|one| names(job(one), text)).collect());
            std::iter::once(surest).chain(looser).find(|found| !found.is_empty())
        };
        let Some(mut found) = readings_of(typed).find_map(matches) else { return Ok(None) };
        // Of several, people mean one that is still open, and their own.
        let preferences: [&dyn Fn(&Found<'a>) -> bool; 2] =
            [&|one| job(one).state != JobState::Ended, &|one| one.0.is_of(&Owner::Me, job(one))];
        for is_preferred in preferences {
            if found.iter().any(is_preferred) {
                found.retain(is_preferred);
            }
        }
        let (source, first) = found[0];
        let spans_sources = found.iter().any(|(other, _)| other.name != source.name);
        if !spans_sources && job(&found[0]).state == JobState::Ended {
            return Ok(found.into_iter().max_by_key(|one| job(one).submitted));
        }
        // The tasks of an array are one thing, and so are the jobs of a chain.
        let step = |(source, index): &Found| source.work().step_of(source.snapshot, *index);
        let chain = source.work().chain(step(&found[0]));
        if !spans_sources && found.iter().all(|one| chain.contains(&step(one))) {
            return Ok(Some((source, first)));
        }
        let mut steps = std::collections::HashSet::new();
        found.retain(|one| steps.insert((one.0.name, step(one))));
        found.sort_by_key(|one| !job(one).state.is_queued());
        let is_mixed = found.iter().any(|one| !job(one).state.is_queued());
        let candidate = |one: &Found<'a>| {
            let Job { id, name, state, .. } = job(one);
            let id = one.0.work().group(one.0.snapshot, one.1).map_or(id, |group| &group.id);
            let about = [
                (name != typed).then(|| name.clone()),
                (is_mixed && state.is_queued()).then(|| "queued".into()),
                spans_sources.then(|| format!("--source {}", one.0.name)),
            ];
            let about: Vec<String> = about.into_iter().flatten().collect();
            if about.is_empty() { id.clone() } else { format!("{id} ({})", about.join(", ")) }
        };
        let candidates = words::list(&found.iter().map(candidate).collect::<Vec<_>>(), 8);
        Err(Error::Unavailable(format!(
            "{typed:?} could be {}: {candidates}",
            words::count(found.len() as u64, "job")
        )))
    }

    fn no_such_job(&self, typed: &str) -> Error {
        let mut text = format!("no job {typed:?} is listed");
        if let Some(held) = self.answered().find_map(|source| source.snapshot.held_without_jobs.get(typed)) {
            return Error::Unavailable(format!("{text}. {held}"));
        }
        let open =
            || self.answered().flat_map(|source| source.snapshot.jobs.iter().map(move |job| (source, job)));
        let own: Vec<&str> = open()
            .filter(|(source, job)| job.state.is_queued() && source.is_of(&Owner::Me, job))
            .map(|(_, job)| job.label.as_str())
            .collect();
        let is_name = typed.contains(char::is_alphabetic);
        let shown = open().filter(|(source, job)| is_name && source.is_of(&Owner::Anyone, job));
        match crate::nearest(typed, shown.map(|(_, job)| job.name.as_str())) {
            Some(near) => text += &format!("; did you mean {near:?}?"),
            None if self.misses_open_jobs() => text += ", but the queue was not read whole",
            None if own.is_empty() => text += "; it may have ended, or be hidden from you",
            None => text += &format!("; it may have ended. Yours in the queue: {}", words::list(&own, 6)),
        }
        for reading in self.asked() {
            if let Err(error) = &reading.outcome {
                text += &format!(". Source {} could not be read: {error}", reading.name);
            } else if reading.is_stale {
                text += &format!(". Source {} is stale, so a new job would be missing", reading.name);
            }
        }
        Error::NoSuchJob(text)
    }
}
