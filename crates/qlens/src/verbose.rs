//! `--verbose`: a line on stderr for each request.

use std::io::{self, IsTerminal};

use anyhow::{Result, bail};
use qlens_http::LOG_TARGET;
use qlens_model::Error;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::debug_fn;
use tracing_subscriber::layer::SubscriberExt;

use crate::cli::{Cli, Command};
use crate::output::inert;

pub(crate) fn start(cli: &Cli) -> Result<()> {
    if !cli.reading.verbose {
        return Ok(());
    }
    if matches!(cli.command, Some(Command::Top(_))) && io::stderr().is_terminal() {
        bail!(Error::Usage("the log would write over top; send it to a file: qlens top -v 2>FILE".into()));
    }
    let line = debug_fn(|writer, _, message| {
        write!(writer, "request: {}", inert::for_terminal(&format!("{message:?}")))
    });
    let lines = tracing_subscriber::fmt::layer().without_time().with_level(false).with_target(false);
    // Reporting a closed stderr would panic.
    let lines = lines.fmt_fields(line).with_writer(io::stderr).log_internal_errors(false);
    // The traces of libraries hold whole URLs and headers.
    let own = Targets::new().with_target(LOG_TARGET, Level::INFO);
    Ok(tracing::subscriber::set_global_default(tracing_subscriber::registry().with(own).with(lines))?)
}

/// Whether lines are being written, which would break up a progress bar.
pub(crate) fn is_on() -> bool {
    tracing::enabled!(target: LOG_TARGET, Level::INFO)
}
