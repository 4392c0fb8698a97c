//! `qlens simulate`: the question, under a progress bar.

use std::sync::Arc;

use anyhow::Result;
use indicatif::{ProgressBar, ProgressStyle};
use qlens_report::SimulationControl;
use qlens_report::questions::{self, Terms};

use super::Invocation;
use crate::{Outcome, verbose, views};

const STEPS: u64 = 1000;

pub(super) fn run(invocation: &Invocation, terms: Terms) -> Result<Outcome> {
    let style =
        ProgressStyle::with_template("simulating [{bar:24}] {percent}%, {eta} left")?.progress_chars("=> ");
    let bar =
        if verbose::is_on() { ProgressBar::hidden() } else { ProgressBar::new(STEPS).with_style(style) };
    let moving = bar.clone();
    let observer = move |done: f64| {
        moving.set_position((done * STEPS as f64) as u64);
        Ok(())
    };
    let terms =
        Terms { control: SimulationControl { threads: None, observer: Some(Arc::new(observer)) }, ..terms };
    let report = invocation.ask(&questions::SIMULATE, &terms);
    bar.finish_and_clear();
    let report = report.map_err(|unanswered| unanswered.error)?;
    invocation.show(&report, &report, |context| views::simulate(&report, terms.by, context))
}
