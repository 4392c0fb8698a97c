//! Finding the job that someone means.

use qlens_model::{Error, Job, JobState, words};

use crate::reading::AnsweredSource;
use crate::{Owner, ReportScope};

/// A source, and a job's index in its snapshot.
pub(crate) type Found<'a> = (AnsweredSource<'a>, usize);

/// From the surest way to name a job to the loosest.
const NAMINGS: [fn(&Job, &str) -> bool; 4] = [
    |job, typed| job.id == typed || job.label == typed || job.aliases.iter().any(|alias| alias == typed),
    |job, typed| {
        let task = typed
            .split_once('_')
            .and_then(|(array, task)| Some((array, task.trim_matches(['[', ']']).parse().ok()?)));
        job.array
            .as_ref()
            .zip(task)
            .is_some_and(|((id, tasks), (array, task))| id == array && tasks.contains(&task))
    },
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

impl<'a> ReportScope<'a> {
    pub(crate) fn find(&self, typed: &str) -> Result<Found<'a>, Error> {
        self.require_one()?;
        let typed = typed.trim();
        let bare = typed
            .split(['?', '#'])
            .next()
            .filter(|_| typed.contains("://"))
            .unwrap_or(typed)
            .trim_end_matches('/');
        let jobs = self
            .answered()
            .flat_map(|source| (0..source.snapshot.jobs.len()).map(move |index| (source, index)));
        let job = |(source, index): &Found<'a>| &source.snapshot.jobs[*index];
        let jobs = jobs.filter(|found| found.0.is_of(&self.filter.owner, job(found)));
        let matches = |(text, names): (&str, fn(&Job, &str) -> bool)| {
            jobs.clone().filter(|found| names(job(found), text)).collect::<Vec<_>>()
        };
        let mut found = std::iter::once(bare)
            .chain(pasted_id(bare))
            .flat_map(|text| NAMINGS.map(|names| (text, names)))
            .map(matches)
            .find(|found| !found.is_empty())
            .ok_or_else(|| self.no_such_job(typed))?;
        // Of several, people mean one that is still open, and their own.
        let preferences: [&dyn Fn(&Found<'a>) -> bool; 2] =
            [&|one| job(one).state != JobState::Ended, &|one| one.0.is_of(&Owner::Me, job(one))];
        for is_preferred in preferences {
            if found.iter().any(is_preferred) {
                found.retain(is_preferred);
            }
        }
        if let [only] = found[..] {
            return Ok(only);
        }
        let spans_sources = found.iter().any(|(source, _)| source.name != found[0].0.name);
        found.sort_by_key(|one| !job(one).state.is_queued());
        let is_mixed = found.iter().any(|one| !job(one).state.is_queued());
        let candidate = |one: &Found<'a>| {
            let Job { id, name, state, .. } = job(one);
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
        match crate::nearest(typed, open().map(|(_, job)| job.name.as_str()).filter(|_| is_name)) {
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
        Error::Unavailable(text)
    }
}
