//! What qlens writes about itself: shell completions and man pages.

use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, Result};
use clap::CommandFactory;
use clap_complete::Shell;

use crate::Outcome;
use crate::cli::Cli;

pub(super) fn completions(shell: Shell) -> Result<Outcome> {
    // Buffered first, because the crate panics at a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "qlens", &mut script);
    io::stdout().write_all(&script)?;
    Ok(Outcome::Answered)
}

pub(super) fn man_pages(folder: &Path) -> Result<Outcome> {
    std::fs::create_dir_all(folder)
        .and_then(|()| clap_mangen::generate_to(Cli::command(), folder))
        .with_context(|| format!("cannot write to {}", folder.display()))?;
    Ok(Outcome::Answered)
}
