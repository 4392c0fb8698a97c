//! Blocking until jobs start or are done, or until a shape fits.

mod exec;
mod jobs;
mod poll;

use anyhow::Result;
use qlens_model::Error;
use qlens_report::questions::{self, Terms};
use qlens_report::{FitRow, Sourced};

use super::Invocation;
use crate::Outcome;
use crate::cli::Patience;
use crate::views::{self, Context};
pub(super) use jobs::for_jobs;
use poll::{Look, poll};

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
