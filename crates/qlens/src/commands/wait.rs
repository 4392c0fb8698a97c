//! Blocking until a job starts, or until a shape fits.

use std::time::{Duration, Instant};

use anyhow::Result;
use indicatif::{ProgressBar, ProgressStyle};
use qlens_model::Topic::{Jobs, Order, Past, Plan};
use qlens_model::{Error, Needs};
use qlens_report::ReportScope;
use qlens_report::questions::{self, Terms};
use qlens_report::{FitRow, Progress, Report, Sourced, Watch, WhyRow};
use qlens_server::Unanswered;

use super::Invocation;
use crate::Outcome;
use crate::cli::Patience;
use crate::output::{inert, say};
use crate::views::{self, Context};

const SHORTEST_INTERVAL: Duration = Duration::from_secs(1);
/// After each failure in a row the pause doubles, up to this many times.
const MOST_DOUBLINGS: u32 = 3;

enum Look {
    Done(Outcome),
    NotYet(String),
    /// The source failed, which may pass.
    Failed(Error),
}

pub(super) fn for_job(invocation: &Invocation, typed: &str, patience: &Patience) -> Result<Outcome> {
    let mut terms = Terms { job: Some(typed.to_owned()), ..invocation.terms(None) };
    let (mut watch, mut was_seen) = (Watch::new(typed), false);
    let began = Instant::now();
    poll(invocation, patience, || {
        let waited = began.elapsed();
        let progress = match invocation.sources.servers[..] {
            [] => look_directly(invocation, &mut watch, &terms)?,
            _ => match look_through_servers(invocation, &mut terms, &mut was_seen) {
                // The job may have been submitted since, so only a read that began after this command can deny it.
                Err(Unanswered { read_age: Some(age), .. }) if age > waited => {
                    return Ok(Look::NotYet(format!(
                        "Job {typed} is not listed yet; the server's next read will tell."
                    )));
                }
                progress => progress.map_err(|unanswered| unanswered.error)?,
            },
        };
        let (report, outcome) = match progress {
            Progress::Unread(error) => return Ok(Look::Failed(error)),
            Progress::Gone { .. } => {
                say("error", &format!("job {typed} left the queue, and was not seen to start"));
                return Ok(Look::Done(Outcome::Cancelled));
            }
            Progress::Queued(report) => {
                return Ok(Look::NotYet(views::job_progress(
                    &report,
                    &Context::new(&report, invocation.cli.reading.zone()),
                )));
            }
            Progress::Hopeless(report) => (report, Outcome::NoAnswer),
            Progress::Started(report) => (report, Outcome::Answered),
            Progress::Cancelled(report) => (report, Outcome::Cancelled),
        };
        invocation.show(&report, &report, |context| views::why(&report, context))?;
        Ok(Look::Done(outcome))
    })
}

fn look_directly(invocation: &Invocation, watch: &mut Watch, terms: &Terms) -> Result<Progress, Error> {
    let mut look = |needs: Needs| {
        watch.look(&ReportScope { readings: &invocation.read(&needs), needs: &needs, filter: &terms.filter })
    };
    match look(Needs::of(&[Jobs, Order, Plan]))? {
        // A short job can start and end between two looks, so only the past tells that from a cancellation.
        Progress::Gone { since } => look(Needs::of(&[Jobs, Past]).since(since)),
        progress => Ok(progress),
    }
}

/// A server remembers a job for a while after it ends.
fn look_through_servers(
    invocation: &Invocation,
    terms: &mut Terms,
    was_seen: &mut bool,
) -> Result<Progress, Unanswered> {
    match invocation.ask(&questions::WHY, terms) {
        Ok(report) if let Some(task) = running_task(invocation, terms, &report) => {
            terms.job = Some(task);
            look_through_servers(invocation, terms, was_seen)
        }
        Ok(report) => {
            // A name can pass to another job, and an array's task gets a new id when it starts.
            terms.job = report
                .rows
                .first()
                .filter(|row| row.job.tasks == 1)
                .map(|row| row.job.id.clone())
                .or(terms.job.take());
            *was_seen = true;
            Ok(Progress::of(report))
        }
        Err(Unanswered { error, may_pass: true, .. }) => Ok(Progress::Unread(error)),
        Err(Unanswered { error, .. }) if *was_seen => {
            let status = invocation.ask(&questions::STATUS, terms);
            let is_whole = status.is_ok_and(|status| status.sources.iter().all(|source| !source.partial));
            Ok(if is_whole { Progress::Gone { since: None } } else { Progress::Unread(error) })
        }
        Err(unanswered) => Err(unanswered),
    }
}

/// An array has started when any task has, unless one was named.
fn running_task(invocation: &Invocation, terms: &Terms, report: &Report<WhyRow>) -> Option<String> {
    let waiting = report.rows.first().filter(|row| row.job.state.is_queued())?;
    let array = format!("{}_", waiting.job.label.split_once("_[")?.0);
    terms.job.as_ref().filter(|typed| !typed.starts_with(&array) || **typed == waiting.job.label)?;
    let running = invocation.ask(&questions::RUNNING, terms).ok()?;
    let task =
        running.rows.iter().find(|row| row.source == waiting.source && row.label.starts_with(&array))?;
    Some(task.label.clone())
}

pub(super) fn for_shape(invocation: &Invocation, terms: &Terms, patience: &Patience) -> Result<Outcome> {
    poll(invocation, patience, || {
        let report = match invocation.ask(&questions::FIT, terms).map_err(|unanswered| unanswered.error) {
            Ok(report) => report,
            Err(error @ Error::Usage(_)) => return Err(error.into()),
            Err(error) => return Ok(Look::Failed(error)),
        };
        // A pool whose room cannot be seen would be watched for ever.
        let is_futile = |row: &Sourced<FitRow>| row.is_hopeless() || row.fit.free.is_none();
        let outcome = match () {
            () if report.rows.iter().any(|row| row.fits_now()) => Outcome::Answered,
            () if !report.is_partial() && report.rows.iter().all(is_futile) => Outcome::NoAnswer,
            () => {
                return Ok(Look::NotYet(views::fit_progress(
                    &report,
                    &Context::new(&report, invocation.cli.reading.zone()),
                )));
            }
        };
        invocation.show(&report, &report, |context| views::fit(&report, &terms.call, context))?;
        Ok(Look::Done(outcome))
    })
}

fn poll(
    invocation: &Invocation,
    patience: &Patience,
    mut look: impl FnMut() -> Result<Look>,
) -> Result<Outcome> {
    let began = Instant::now();
    let spinner = ProgressBar::new_spinner()
        .with_style(ProgressStyle::with_template("{spinner} {elapsed} {wide_msg}")?);
    let (mut failures, mut said) = (0, String::new());
    loop {
        let message = match spinner.suspend(&mut look)? {
            Look::Done(outcome) => return Ok(outcome),
            Look::Failed(error) if !invocation.sources.is_live() => return Err(error.into()),
            Look::Failed(error) => {
                failures += 1;
                format!("Will try again: {error}")
            }
            Look::NotYet(message) => {
                failures = 0;
                message
            }
        };
        let left = patience.timeout.map_or(Duration::MAX, |timeout| timeout.saturating_sub(began.elapsed()));
        if left.is_zero() || !invocation.sources.is_live() {
            spinner.finish_and_clear();
            say(
                "gave up",
                &if left.is_zero() { message } else { format!("a recording never changes. {message}") },
            );
            return Ok(Outcome::TimedOut);
        }
        if spinner.is_hidden() && message != said {
            say("waiting", &message);
        }
        spinner.set_message(inert::for_terminal(&message).into_owned());
        spinner.enable_steady_tick(Duration::from_millis(200));
        said = message;
        let pause =
            patience.interval.max(SHORTEST_INTERVAL).saturating_mul(1 << failures.min(MOST_DOUBLINGS));
        std::thread::sleep(left.min(pause));
    }
}
