//! Following jobs from one look to the next.

use std::time::Instant;

use anyhow::{Result, bail};
use jiff::Timestamp;
use qlens_model::{Code, Error, JobState, Needs, Topic, WorkOf};
use qlens_report::questions::{self, Question, Terms};
use qlens_report::{Answer, JobEvent, Owner, Provenance, Reading, Report, Sourced, Watch, WorkRow};
use qlens_server::Unanswered;

use super::exec;
use super::poll::{Look, poll};
use crate::Outcome;
use crate::cli::{Until, WaitArgs};
use crate::commands::Invocation;
use crate::output::say;
use crate::views::{self, Context};

/// Once found, a job or an array is followed by source and id, since a name can pass to another.
struct Followed {
    source: String,
    id: String,
    /// When it was first seen.
    since: Timestamp,
    /// No task had ended unseen by then.
    was_whole: bool,
    /// As they were last listed.
    rows: Vec<Sourced<WorkRow>>,
    is_met: bool,
}

struct Waiting<'a> {
    invocation: &'a Invocation<'a>,
    args: &'a WaitArgs,
    terms: Terms,
    began: Instant,
    /// The instant of the first read that was seen.
    first_read: Option<Timestamp>,
    readings: Vec<Reading>,
    /// `None` until all are found.
    followed: Option<Vec<Followed>>,
    watch: Watch,
}

pub(in crate::commands) fn for_jobs(invocation: &Invocation, args: &WaitArgs) -> Result<Outcome> {
    let terms = invocation.terms(None);
    if args.jobs.is_empty() && terms.filter.owner == Owner::Anyone {
        bail!(Error::Usage("name the jobs to wait for, or give --me".into()));
    }
    let (began, watch) = (Instant::now(), Watch::default());
    let mut waiting = Waiting {
        invocation,
        args,
        terms,
        began,
        first_read: None,
        readings: Vec::new(),
        followed: None,
        watch,
    };
    poll(invocation, &args.patience, || waiting.look())
}

impl Followed {
    fn has(&self, row: &Sourced<WorkRow>) -> bool {
        row.source == self.source && row.followed_as == self.id
    }

    /// `None` while it is still to come.
    fn outcome(&self, until: Until) -> Option<Outcome> {
        let any = |test: fn(&WorkRow) -> bool| self.rows.iter().any(|row| test(row));
        let is_open = any(|row| {
            row.job.state != JobState::Ended || row.work.as_ref().is_some_and(|work| work.is_open_run)
        });
        let is_whole =
            self.was_whole || !any(|row| row.work.as_ref().is_some_and(|work| work.tally.total.is_none()));
        match until {
            Until::Start if any(WorkRow::has_started) => Some(Outcome::Answered),
            Until::Done if any(WorkRow::has_failed) => Some(Outcome::Failed),
            _ if any(|row| row.job.estimate.is_never()) => Some(Outcome::NoAnswer),
            _ if is_open => None,
            Until::Start => Some(Outcome::Cancelled),
            Until::Done if is_whole && !any(|row| row.ending.is_none()) => Some(Outcome::Answered),
            Until::Done => {
                say(
                    "error",
                    &format!("job {} has ended, but nothing tells whether all of it succeeded", self.id),
                );
                Some(Outcome::NoAnswer)
            }
        }
    }
}

impl Waiting<'_> {
    fn ask<A: Answer>(&self, question: &Question<A>, terms: &Terms) -> Result<A, Unanswered> {
        let sources = &self.invocation.sources;
        qlens_server::ask(question, terms, &self.readings, &sources.servers, &sources.picked)
    }

    fn read(&mut self, work_of: WorkOf, past: Option<Timestamp>) {
        let mut needs = Needs { work_of, ..Needs::of(questions::PROGRESS.topics).since(past) };
        needs.topics.extend(past.map(|_| Topic::Past));
        self.readings = self.invocation.read(&needs);
    }

    /// The rows of the jobs as they were typed, or what to do in the meantime.
    fn find(&mut self) -> Result<Result<Report<WorkRow>, Look>> {
        let typed = &self.args.jobs;
        self.read(if typed.is_empty() { self.terms.work_of() } else { WorkOf::Jobs(typed.clone()) }, None);
        let (waited, mut whole) = (self.began.elapsed(), None::<Report<WorkRow>>);
        for job in typed.iter().cloned().map(Some).chain(typed.is_empty().then_some(None)) {
            let name = job.clone().unwrap_or_default();
            let unlisted =
                Look::NotYet(format!("Job {name} is not listed yet; the server's next read will tell."));
            let report = match self.ask(&questions::PROGRESS, &Terms { job, ..self.terms.clone() }) {
                Ok(report) => report,
                // The job may have been submitted since, so only a read that began after this command can deny it.
                Err(Unanswered { read_age: Some(age), .. }) if age > waited => return Ok(Err(unlisted)),
                Err(Unanswered { error, may_pass: true, .. }) => return Ok(Err(Look::Failed(error))),
                Err(Unanswered { error, .. }) => return Err(error.into()),
            };
            // For the same reason, an ended job of that name may be only its forerunner.
            let is_forerunner =
                report.rows.iter().all(|row| row.job.state == JobState::Ended && row.job.name == name);
            let is_served = !self.invocation.sources.servers.is_empty()
                && report.sources.iter().any(|one| one.origin == Provenance::Live);
            let is_first_read = *self.first_read.get_or_insert(report.taken_at) == report.taken_at;
            match &mut whole {
                _ if is_served && is_first_read && is_forerunner && !typed.is_empty() => {
                    return Ok(Err(unlisted));
                }
                // With no job named, those of a source that failed would be left out.
                _ if typed.is_empty() && report.is_partial() => {
                    return Ok(Err(Look::Failed(failure(&report))));
                }
                Some(whole) => whole.join(report),
                None => whole = Some(report),
            }
        }
        let mut whole = whole.ok_or_else(|| Error::Usage("name a job".into()))?;
        let mut seen = std::collections::HashSet::new();
        whole.sources.retain(|source| seen.insert((source.name.clone(), None)));
        whole.rows.retain(|row| {
            seen.insert((row.source.clone(), Some((row.followed_as.clone(), row.job.id.clone()))))
        });
        let mut followed: Vec<Followed> = Vec::new();
        for row in whole.rows.iter().filter(|row| !typed.is_empty() || row.job.state != JobState::Ended) {
            if !followed.iter().any(|known| known.has(row)) {
                let (source, id, since) = (row.source.clone(), row.followed_as.clone(), whole.taken_at);
                followed.push(Followed {
                    source,
                    id,
                    since,
                    was_whole: false,
                    rows: Vec::new(),
                    is_met: false,
                });
            }
        }
        self.followed = Some(followed);
        Ok(Ok(whole))
    }

    fn read_again(&mut self, past: Option<Timestamp>) -> Result<Report<WorkRow>, Error> {
        let open = self.followed.iter().flatten().filter(|one| !one.is_met && !self.args.jobs.is_empty());
        let terms = Terms { ids: open.map(|one| one.id.clone()).collect(), ..self.terms.clone() };
        self.read(terms.work_of(), past);
        self.ask(&questions::PROGRESS, &terms).map_err(|unanswered| unanswered.error)
    }

    /// Some schedulers list an ended job only among their past.
    fn follow(&mut self) -> Result<Report<WorkRow>, Error> {
        let report = self.read_again(None)?;
        let gone = self
            .followed
            .iter()
            .flatten()
            .filter(|one| !one.is_met && !report.rows.iter().any(|row| one.has(row)));
        match gone.filter(|one| is_sound(&report, &one.source)).map(|one| one.since).min() {
            Some(since) if self.invocation.sources.servers.is_empty() => self.read_again(Some(since)),
            _ => Ok(report),
        }
    }

    fn look(&mut self) -> Result<Look> {
        let found = if self.followed.is_none() { self.find()? } else { self.follow().map_err(Look::Failed) };
        let mut report = match found {
            Ok(report) => report,
            Err(look) => return Ok(look),
        };
        let (until, followed) = (self.args.until, self.followed.get_or_insert_default());
        report.rows.retain(|row| followed.iter().any(|one| one.has(row)));
        // What an array's tasks did before the wait began is no news, unless it ends the wait.
        let mut events = self.watch.events(&report, |row| row.work.is_some() || row.has_failed());
        let failure_at =
            events.iter().position(|(event, _)| *event == JobEvent::Failure && until == Until::Done);
        events.truncate(failure_at.map_or(usize::MAX, |at| at + 1));
        for (command, (event, row)) in
            self.args.exec.iter().flat_map(|command| events.iter().map(move |one| (command, one)))
        {
            exec::run(command, *event, row);
        }
        let mut unread = None;
        for one in followed.iter_mut().filter(|one| !one.is_met) {
            let rows = Vec::from_iter(report.rows.iter().filter(|row| one.has(row)).cloned());
            let doubt = rows
                .iter()
                .filter_map(|row| row.job.reason.as_ref())
                .find(|reason| reason.code == Code::Unknown);
            unread = unread.or(doubt.map(|reason| Error::Unavailable(reason.text.clone())));
            if rows.is_empty() && !is_sound(&report, &one.source) {
                unread = Some(failure(&report));
                continue;
            } else if rows.is_empty() {
                let fate = if until == Until::Start {
                    "was not seen to start"
                } else {
                    "nothing tells how it ended"
                };
                say("error", &format!("job {} left the queue, and {fate}", one.id));
                return Ok(Look::Done(if until == Until::Start {
                    Outcome::Cancelled
                } else {
                    Outcome::NoAnswer
                }));
            }
            one.was_whole |=
                rows.iter().filter_map(|row| row.work.as_ref()).any(|work| work.tally.total.is_some());
            one.rows = rows;
            match one.outcome(until) {
                Some(Outcome::Answered) => one.is_met = true,
                Some(outcome) => {
                    let id = (one.source.clone(), one.id.clone());
                    return self.finish(report, Some(id), outcome);
                }
                None => {}
            }
        }
        let context = Context::new(&report, self.terms.zone());
        let mut open = followed.iter().filter(|one| !one.is_met);
        match (unread, open.next(), &followed[..]) {
            (Some(error), ..) => Ok(Look::Failed(error)),
            (None, Some(next), _) => Ok(Look::NotYet(views::progress(&next.rows, open.count(), &context))),
            (None, None, [only]) if !self.args.jobs.is_empty() => {
                let id = (only.source.clone(), only.id.clone());
                self.finish(report, Some(id), Outcome::Answered)
            }
            (None, None, _) => self.finish(report, None, Outcome::Answered),
        }
    }

    /// Explains the one job that ended the wait, by its source and id, or else lists all.
    fn finish(
        &mut self,
        mut report: Report<WorkRow>,
        job: Option<(String, String)>,
        outcome: Outcome,
    ) -> Result<Look> {
        let why = job.and_then(|(source, id)| {
            self.readings.iter_mut().for_each(|reading| reading.is_background = reading.name != source);
            let is_served = self.readings.iter().all(|reading| reading.is_background);
            let servers = if is_served { &self.invocation.sources.servers[..] } else { &[] };
            let question = Question { topics: questions::PROGRESS.topics, ..questions::WHY };
            let terms = Terms { job: Some(id), ..self.terms.clone() };
            qlens_server::ask(&question, &terms, &self.readings, servers, &[source]).ok()
        });
        if let Some(why) = why {
            self.invocation.show(&why, &why, |context| views::why(&why, context))?;
        } else {
            let last_seen = self.followed.iter().flatten().filter_map(|one| views::lead_row(&one.rows));
            report.rows = last_seen.cloned().collect();
            self.invocation.show(&report, &report, |context| views::work(&report.rows, context))?;
        }
        Ok(Look::Done(outcome))
    }
}

/// Whether a job that the source does not list is really gone.
fn is_sound(report: &Report<WorkRow>, source: &str) -> bool {
    report.sources.iter().any(|one| one.name == source && one.ok && !one.stale && !one.partial)
}

fn failure(report: &Report<WorkRow>) -> Error {
    let failed = report.sources.iter().find(|source| !source.ok);
    let cause = failed.and_then(|source| Some(format!("{}: {}", source.name, source.notes.first()?.text)));
    Error::Unavailable(
        cause.unwrap_or_else(|| "a job is not listed, but the queue was not read whole".into()),
    )
}
