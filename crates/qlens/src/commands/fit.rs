use std::path::Path;

use anyhow::Result;
use qlens_model::{Error, Shape};
use qlens_report::questions;

use super::{Invocation, wait};
use crate::cli::Patience;
use crate::schedulers::SchedulerSettings;
use crate::shape_flags::ShapeFlags;
use crate::{Outcome, saved, views};

/// Slurm's own default for `max_script_size`.
const MAX_SCRIPT_BYTES: u64 = 4 << 20;

pub(super) fn run(
    invocation: &Invocation,
    script: Option<&Path>,
    flags: &ShapeFlags,
    patience: Option<&Patience>,
) -> Result<Outcome> {
    let mut shape = script.map(shape_in).transpose()?.unwrap_or_default();
    flags.apply_to(&mut shape)?;
    shape.user = match &invocation.cli.view.user[..] {
        [] => None,
        [user] => Some(user.clone()),
        _ => {
            return Err(Error::Usage("fit applies one user's limits, so --user takes one name".into()).into());
        }
    };
    let mut terms = invocation.terms(None);
    if !terms.filter.pools.is_empty() {
        shape.pools.clone_from(&terms.filter.pools);
    }
    let is_table = shape.is_empty() && shape.unmodelled.is_empty() && script.is_none();
    terms.shape = shape;
    match (is_table, patience) {
        (true, Some(_)) => {
            Err(Error::Usage("--wait needs a shape to wait for, such as --gres=gpu:4".into()).into())
        }
        (true, None) => invocation.answer(&questions::SHAPES, &terms, views::availability),
        (false, Some(patience)) => wait::for_shape(invocation, &terms, patience),
        (false, None) => invocation.answer(&questions::FIT, &terms, views::fit),
    }
}

fn shape_in(path: &Path) -> Result<Shape, Error> {
    let usage = |error: Error| Error::Usage(error.to_string());
    let (name, body) = saved::body(path).map_err(usage)?;
    let text = body.text_within(MAX_SCRIPT_BYTES).map_err(|cause| usage(Error::unreadable(&name, cause)))?;
    read_shape(&text).map_err(|cause| usage(Error::unreadable(&name, cause)))
}

/// A scheduler's own manifest, or else a batch script.
pub(super) fn read_shape(text: &str) -> Result<Shape, Error> {
    let native =
        SchedulerSettings::all().into_iter().find_map(|scheduler| scheduler.source(None).shape_in(text));
    native.unwrap_or_else(|| qlens_sbatch::read_script(text))
}
