//! Where each command leads.

mod backtest;
mod collect;
mod doctor;
mod fit;
mod invocation;
mod manual;
mod poller;
mod query;
mod serve;
mod simulate;
mod snapshot;
mod sprio;
mod sync;
mod tournament;
mod wait;

use anyhow::Result;
use qlens_report::questions;

use crate::cli::{Cli, Command};
use crate::{Outcome, history, mcp, top, views};
use invocation::{Invocation, settings};

pub(crate) fn run(cli: &Cli) -> Result<Outcome> {
    let invocation = || Invocation::open(cli);
    let Some(command) = &cli.command else {
        let invocation = invocation()?;
        return invocation.answer(&questions::OVERVIEW, &invocation.terms(None), views::overview);
    };
    match command {
        Command::Report(query) => query::run(&invocation()?, query),
        Command::Fit(args) => fit::run(invocation()?, args),
        Command::Wait(args) => wait::for_jobs(&invocation()?, args),
        Command::Top(args) => {
            let invocation = invocation()?;
            let (terms, history) = (invocation.terms(None), history::path(cli, &invocation.config));
            top::run(
                top::TopSetup {
                    picked: invocation.sources.picked.clone(),
                    sources: invocation.sources,
                    terms,
                    invents_past: cli.sources.demo && history.is_none(),
                    history,
                },
                args,
            )
        }
        Command::Serve(args) => serve::run(invocation()?, args),
        Command::Sync { since, name } => {
            let invocation = invocation()?;
            invocation.own_sources("sync")?;
            sync::run(&invocation, *since, name.as_deref())
        }
        Command::Collect(args) => collect::run(&invocation()?, args),
        Command::Snapshot { dir, anonymize } => {
            snapshot::run(invocation()?.own_sources("snapshot")?, dir, *anonymize)
        }
        Command::Mcp => mcp::serve(),
        Command::Doctor => doctor::run(&invocation()?),
        Command::Backtest { trace, predictions } => {
            let (config, printer) = settings(cli)?;
            backtest::run(trace.as_deref(), predictions.as_deref(), cli, &config, &printer)
        }
        Command::Tournament(flags) => tournament::run(flags, cli, &settings(cli)?.1),
        Command::Sprio(args) => sprio::run(cli, args),
        Command::Completions { shell } => manual::completions(*shell),
        Command::Man { dir } => manual::man_pages(dir),
    }
}
