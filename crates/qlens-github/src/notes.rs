//! What could not be read: an error where the question cannot do without it, and a note elsewhere.

use std::collections::{BTreeMap, BTreeSet};

use qlens_model::Topic::{Capacity, Fit, Jobs, Order, Past, Plan, Priority};
use qlens_model::words::{count, list};
use qlens_model::{Error, JobState, Needs, Note, Origin, Topic};

use crate::fleet::Fleet;
use crate::read::{Failure, Records, Subject, wire};

/// The topics that take a list of jobs, and those that take a list of runners.
pub(crate) const OF_JOBS: &[Topic] = &[Jobs, Order, Fit, Plan, Priority, Past];
pub(crate) const OF_RUNNERS: &[Topic] = &[Capacity, Fit, Plan];

pub(crate) fn require(records: &Records, needs: &Needs) -> Result<(), Error> {
    let fatal = if needs.any(OF_JOBS) {
        records.queue_failures().next().filter(|_| !records.has_queue())
    } else if needs.any(OF_RUNNERS) {
        records.failures.first().filter(|_| records.runners.is_empty() && !records.has_queue())
    } else {
        None
    };
    fatal.map_or(Ok(()), |failure| Err(Error::Unavailable(failure.explain(records.setup.anonymous))))
}

/// Notes on the replies themselves.
pub(crate) fn on_reading(records: &Records, origin: Origin) -> Vec<Note> {
    let mut notes = Vec::new();
    let mut note = |topics, text: String| notes.push(Note::on(topics, text));
    let causes = |failures: &mut dyn Iterator<Item = &Failure>| -> BTreeSet<String> {
        failures.map(|failure| failure.explain(records.setup.anonymous)).collect()
    };
    if records.setup.synthetic {
        note(
            &[],
            "This runner fleet is synthetic: its repository, people, runners and jobs are made up.".into(),
        );
    }
    if origin != Origin::Requested && records.has_queue() {
        note(
            &[Jobs, Order],
            "Saved replies may be filtered: counts and positions are among their jobs.".into(),
        );
    }
    for cause in causes(&mut records.queue_failures()) {
        note(OF_JOBS, format!("The read is partial: {cause}."));
    }
    for (subject, noun, topics) in [
        (Subject::Runs, "run", OF_JOBS),
        (Subject::Jobs, "job", OF_JOBS),
        (Subject::Runners, "runner", OF_RUNNERS),
    ] {
        if let missing @ 1.. = records.missing(subject) {
            note(
                topics,
                format!("The read is partial: it lacks {} that GitHub counted.", count(missing, noun)),
            );
        }
    }
    if let unread @ 1.. = records.open_runs_unread() {
        note(OF_JOBS, format!("The read is partial: it lacks the jobs of {}.", count(unread, "open run")));
    } else if !records.has_queue() {
        note(OF_JOBS, "No list of jobs was read, so the queue is unknown.".into());
    }
    let refusals = Vec::from_iter(causes(&mut records.runner_failures()));
    if !refusals.is_empty() {
        let effect =
            if records.runners.is_empty() { "Runners are unknown" } else { "Runners may be missing" };
        note(OF_RUNNERS, format!("{effect}: {}.", refusals.join("; ")));
    } else if !records.has(Subject::Runners) {
        note(OF_RUNNERS, "No list of runners was read, so capacity is unknown.".into());
    } else if records.runners.is_empty() {
        note(OF_RUNNERS, "No runner is listed. An enterprise or a scale set may still provide some.".into());
    }
    let held = held_runs_without_jobs(records);
    if !held.is_empty() {
        let links = Vec::from_iter(held.iter().filter_map(|run| run.html_url.as_ref()));
        let links = if links.is_empty() { String::new() } else { format!(" ({})", list(&links, 5)) };
        let runs = count(held.len() as u64, "run");
        note(
            &[Jobs],
            format!(
                "Not counted: {runs} held by an approval or a concurrency group, with no jobs yet{links}."
            ),
        );
    }
    notes
}

pub(crate) fn held_runs_by_name(records: &Records) -> BTreeMap<String, String> {
    let named = |run: &wire::Run| {
        let text = format!("Run {} is held by an approval or a concurrency group, with no jobs yet.", run.id);
        run.html_url.clone().into_iter().chain([run.id.to_string()]).map(move |name| (name, text.clone()))
    };
    held_runs_without_jobs(records).into_iter().flat_map(named).collect()
}

fn held_runs_without_jobs(records: &Records) -> Vec<&wire::Run> {
    let with_jobs: BTreeSet<u64> = records.jobs.values().map(|(job, _)| job.run_id).collect();
    let held = records.runs.values().filter(|run| {
        matches!(run.status.as_deref(), Some("waiting" | "pending"))
            || run.conclusion.as_deref() == Some("action_required")
    });
    held.filter(|run| !with_jobs.contains(&run.id)).collect()
}

/// Notes on how to take the answers.
pub(crate) fn on_fleet(fleet: &Fleet, origin: Origin) -> Vec<Note> {
    let mut notes = Vec::new();
    if fleet.line.iter().any(|&job| fleet.jobs[job].priority.is_some()) {
        let text =
            "Positions rank jobs by their priority label, then by age. GitHub itself promises no order.";
        notes.push(Note::on(&[Order], text));
    } else if !fleet.line.is_empty() {
        let text =
            "Positions are a rank by age. GitHub promises no order, and often starts a newer job first.";
        notes.push(Note::on(&[Order], text));
    }
    if origin == (Origin::Files { dated: false }) && fleet.jobs.iter().any(|job| job.state == JobState::Stuck)
    {
        let text =
            "Jobs queued for over a day count as stuck. If the files are old, give their time with --now.";
        notes.push(Note::on(&[Jobs], text));
    }
    let unregistered: BTreeSet<&String> = fleet.pools.iter().flat_map(|pool| &pool.unregistered).collect();
    if fleet.runners_are_whole && !unregistered.is_empty() {
        let names = list(&Vec::from_iter(unregistered), 3);
        notes.push(Note::on(
            &[Capacity],
            format!("Named in the pools but not registered, so not counted: {names}."),
        ));
    }
    notes
}
