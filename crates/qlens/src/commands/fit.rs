use std::io::Read;
use std::path::Path;

use anyhow::Result;
use qlens_model::{Body, Error};
use qlens_report::questions;
use qlens_sbatch::Submission;

use super::{Invocation, wait};
use crate::cli::FitArgs;
use crate::schedulers::SchedulerSettings;
use crate::sources::Sources;
use crate::{Outcome, saved, submitting, views};

/// Slurm's own default for `max_script_size`.
const MAX_SCRIPT_BYTES: u64 = 4 << 20;
const BYTE_ORDER_MARK: &str = "\u{feff}";

pub(super) fn run(mut invocation: Invocation, args: &FitArgs) -> Result<Outcome> {
    let FitArgs { shape: flags, changes, .. } = args;
    let (script, patience) =
        (args.script.as_deref().filter(|_| !args.pty), args.wait.then_some(&args.patience));
    let (cli, mut terms) = (invocation.cli, invocation.terms(None));
    terms.changes = changes.read()?;
    if patience.is_some() && !terms.changes.is_empty() {
        return Err(Error::Usage("--wait is for the real site, and takes no change to it".into()).into());
    }
    let plugin_options = &invocation.config.fit.plugin_options;
    let mut submission =
        script.map(|path| submission_in(path, plugin_options)).transpose()?.unwrap_or_default();
    flags.add_to(&mut submission);
    let (is_table, is_whole_table) = (submission.is_empty() && !args.pty, args.all || !args.class.is_empty());
    if is_whole_table && !is_table {
        return Err(Error::Usage("--all and --class show every shape, and take none".into()).into());
    }
    for (long, names) in [("partition", &terms.filter.pools), ("clusters", &cli.sources.clusters)] {
        if !names.is_empty() {
            submission.add_flag(long, &names.join(","));
        }
    }
    if is_table {
        terms.shape.pools.clone_from(&terms.filter.pools);
    } else {
        (terms.shape, terms.call) = submitting::resolve(submission, &invocation.sources, terms.zone())?;
    }
    if args.pty {
        let shell = args.script.as_ref().map_or("bash".into(), |shell| shell.to_string_lossy());
        terms.call.make_interactive(&shell);
    }
    terms.shape.user = match &cli.view.user[..] {
        [] => None,
        [user] => Some(user.clone()),
        _ => {
            return Err(Error::Usage("fit applies one user's limits, so --user takes one name".into()).into());
        }
    };
    // Where a script's clusters cannot be read, the answer names that option as left out.
    if cli.sources.clusters.is_empty()
        && !terms.call.clusters.is_empty()
        && invocation.sources.is_live()
        && invocation.sources.servers.is_empty()
        && invocation.sources.may_be_own_slurm()
        && let Ok(sources) = Sources::of_clusters(cli, &invocation.config, &terms.call.clusters)
    {
        invocation.sources = sources;
    }
    match (is_table, patience) {
        (true, Some(_)) => {
            Err(Error::Usage("--wait needs a shape to wait for, such as --gres=gpu:4".into()).into())
        }
        (true, None) if is_whole_table => invocation.answer(&questions::SHAPES, &terms, |report, context| {
            views::availability(report, &args.class, context)
        }),
        (true, None) => invocation.answer(&questions::SHAPES, &terms, views::free),
        (false, Some(patience)) => wait::for_shape(&invocation, &terms, patience),
        (false, None) => invocation
            .answer(&questions::FIT, &terms, |report, context| views::fit(report, &terms.call, context)),
    }
}

fn submission_in(path: &Path, plugin_options: &[String]) -> Result<Submission, Error> {
    let usage = |error: Error| Error::Usage(error.to_string());
    let (name, body) = saved::body(path).map_err(usage)?;
    let text = body.text_within(MAX_SCRIPT_BYTES).map_err(|cause| usage(Error::unreadable(&name, cause)))?;
    // Decoding has dropped it, but sbatch would meet it.
    let mut first = [0; 3];
    let has_mark = body.bytes().and_then(|mut bytes| bytes.read_exact(&mut first)).is_ok()
        && first == BYTE_ORDER_MARK.as_bytes();
    let text = if has_mark { format!("{BYTE_ORDER_MARK}{text}") } else { text };
    // A pipe cannot be read a second time.
    let path = path.to_str().filter(|_| matches!(body, Body::File(_)));
    read_submission(&text, path, plugin_options).map_err(|cause| usage(Error::unreadable(&name, cause)))
}

/// A scheduler's own manifest, or else a batch script.
pub(super) fn read_submission(
    text: &str,
    path: Option<&str>,
    plugin_options: &[String],
) -> Result<Submission, Error> {
    let manifest = text.trim_start_matches(BYTE_ORDER_MARK);
    match SchedulerSettings::all().into_iter().find_map(|scheduler| scheduler.source(None).shape_in(manifest))
    {
        Some(shape) => shape.map(Submission::of_manifest),
        None => Submission::of_script(text, path, plugin_options),
    }
}
