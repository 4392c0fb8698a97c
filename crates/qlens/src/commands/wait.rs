//! Blocking until a job starts, or until a shape fits.

use std::time::{Duration, Instant};

use anyhow::Result;
use indicatif::{ProgressBar, ProgressStyle};
use qlens_model::Topic::{Fit, Jobs, Order, Past, Plan};
use qlens_model::{Error, Needs, Shape};
use qlens_report::{Progress, Watch};

use super::Session;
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

pub(super) fn for_job(session: &Session, typed: &str, patience: &Patience) -> Result<Outcome> {
    let filter = session.cli.filter(None);
    let mut watch = Watch::new(typed);
    poll(session, patience, || {
        let mut progress =
            session.ask(&Needs::of(&[Jobs, Order, Plan]), &filter, |survey| watch.look(survey))?;
        // A short job can start and end between two looks, so only the past tells that from a cancellation.
        if let Progress::Gone { since } = progress {
            progress =
                session.ask(&Needs::of(&[Jobs, Past]).since(since), &filter, |survey| watch.look(survey))?;
        }
        let (report, outcome) = match progress {
            Progress::Unread(error) => return Ok(Look::Failed(error)),
            Progress::Gone { .. } => {
                say("error", &format!("job {typed} left the queue, and was not seen to start"));
                return Ok(Look::Done(Outcome::Cancelled));
            }
            Progress::Queued(report) => {
                return Ok(Look::NotYet(views::job_progress(
                    &report,
                    &Context::new(&report, session.cli.reading.zone()),
                )));
            }
            Progress::Hopeless(report) => (report, Outcome::NoAnswer),
            Progress::Started(report) => (report, Outcome::Answered),
            Progress::Cancelled(report) => (report, Outcome::Cancelled),
        };
        session.show(&report, &report, |context| views::why(&report, context))?;
        Ok(Look::Done(outcome))
    })
}

pub(super) fn for_shape(session: &Session, shape: &Shape, patience: &Patience) -> Result<Outcome> {
    let filter = session.cli.filter(None);
    poll(session, patience, || {
        let report = match session.ask(&Needs::of(&[Fit, Plan]), &filter, |survey| survey.fit(shape)) {
            Ok(report) => report,
            Err(error @ Error::Usage(_)) => return Err(error.into()),
            Err(error) => return Ok(Look::Failed(error)),
        };
        let outcome = match () {
            () if report.rows.iter().any(|row| row.fits_now()) => Outcome::Answered,
            () if !report.is_partial() && report.rows.iter().all(|row| row.is_hopeless()) => {
                Outcome::NoAnswer
            }
            () => {
                return Ok(Look::NotYet(views::fit_progress(
                    &report,
                    &Context::new(&report, session.cli.reading.zone()),
                )));
            }
        };
        session.show(&report, &report, |context| views::fit(&report, context))?;
        Ok(Look::Done(outcome))
    })
}

fn poll(session: &Session, patience: &Patience, mut look: impl FnMut() -> Result<Look>) -> Result<Outcome> {
    let began = Instant::now();
    let spinner = ProgressBar::new_spinner()
        .with_style(ProgressStyle::with_template("{spinner} {elapsed} {wide_msg}")?);
    let (mut failures, mut said) = (0, String::new());
    loop {
        let message = match spinner.suspend(&mut look)? {
            Look::Done(outcome) => return Ok(outcome),
            Look::Failed(error) if !session.sources.is_live() => return Err(error.into()),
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
        if left.is_zero() || !session.sources.is_live() {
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
        std::thread::sleep(
            left.min(patience.interval.max(SHORTEST_INTERVAL) * (1 << failures.min(MOST_DOUBLINGS))),
        );
    }
}
