//! Looking again and again, with a line of progress.

use std::time::{Duration, Instant};

use anyhow::Result;
use indicatif::{ProgressBar, ProgressStyle};
use qlens_model::Error;

use crate::Outcome;
use crate::cli::Patience;
use crate::commands::Invocation;
use crate::output::{inert, say};

const SHORTEST_INTERVAL: Duration = Duration::from_secs(1);
/// After each failure in a row the pause doubles, up to this many times.
const MOST_DOUBLINGS: u32 = 3;

pub(super) enum Look {
    Done(Outcome),
    NotYet(String),
    /// The source failed, which may pass.
    Failed(Error),
}

pub(super) fn poll(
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
