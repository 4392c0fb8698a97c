//! Each command: what it needs, which report answers it, and which view shows that.

mod backtest;
pub(crate) mod collect;
mod doctor;
mod fit;
mod snapshot;
pub(crate) mod sprio;
mod sync;
mod tournament;
mod wait;

use std::io::{self, Write};

use anyhow::Result;
use clap::CommandFactory;
use jiff::Timestamp;
use qlens_model::Topic::{Capacity, Jobs, Order, Past, Plan, Priority, Shares};
use qlens_model::{Error, Needs, Topic};
use qlens_report::{Filter, Report, Survey};
use serde::Serialize;

use crate::Outcome;
use crate::cli::{Cli, Command};
use crate::config::Config;
use crate::history;
use crate::output::{Format, Page, Printer};
use crate::sources::Sources;
use crate::views::{self, Context};

/// What every command works with.
struct Session<'a> {
    cli: &'a Cli,
    config: Config,
    sources: Sources,
    printer: Printer,
}

pub(crate) fn run(cli: Cli) -> Result<Outcome> {
    if let Some(Command::Completions { shell }) = cli.command {
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut Cli::command(), "qlens", &mut script);
        io::stdout().write_all(&script)?;
        return Ok(Outcome::Answered);
    }
    if let Some(Command::Sprio(args)) = &cli.command {
        return sprio::run(&cli, args);
    }
    let config = Config::load(cli.reading.config.as_deref())?;
    let format =
        if cli.view.json { Format::Json } else { cli.view.format.or(config.format).unwrap_or_default() };
    match &cli.command {
        Some(Command::Tournament(flags)) => return tournament::run(flags, &cli, &Printer::new(format)),
        Some(Command::Backtest { trace, predictions }) => {
            return backtest::run(
                trace.as_deref(),
                predictions.as_deref(),
                &cli,
                &config,
                &Printer::new(format),
            );
        }
        _ => {}
    }
    let session = Session {
        cli: &cli,
        sources: Sources::choose(&cli, &config)?,
        config,
        printer: Printer::new(format),
    };
    let all = cli.filter(None);
    match &cli.command {
        None => session.overview(),
        Some(
            Command::Completions { .. }
            | Command::Tournament(_)
            | Command::Backtest { .. }
            | Command::Sprio(_),
        ) => {
            unreachable!("they read no source, and are done above")
        }
        Some(Command::Status { pools, all }) => session.answer(
            &[Capacity, Jobs],
            &cli.filter(Some(pools)),
            |survey| survey.status(*all),
            views::status,
        ),
        Some(Command::Queue(pools)) => session.answer(
            &[Jobs, Order, Plan],
            &cli.filter(Some(pools)),
            |survey| survey.queue(),
            views::queue,
        ),
        Some(Command::Running(pools)) => {
            session.answer(&[Jobs], &cli.filter(Some(pools)), |survey| survey.running(), views::running)
        }
        Some(Command::Nodes(pools)) => {
            session.answer(&[Capacity], &cli.filter(Some(pools)), |survey| survey.nodes(), views::nodes)
        }
        Some(Command::Fit { script, shape, wait, patience }) => {
            fit::run(&session, script.as_deref(), shape, wait.then_some(patience))
        }
        Some(Command::Why { job }) => session.why(job),
        Some(Command::Wait { job, patience }) => wait::for_job(&session, job, patience),
        Some(Command::Waits { pools, since, by }) => {
            let zone = cli.reading.zone();
            let needs = Needs::of(&[Jobs, Past])
                .since(since.instant(cli.reading.now.unwrap_or_else(Timestamp::now), &zone));
            let report = session.ask(&needs, &cli.filter(Some(pools)), |survey| {
                survey.waits(|now| since.instant(now, &zone), *by, &zone)
            })?;
            session.show(&report, &report, |context| views::waits(&report, *by, context))
        }
        Some(Command::Priority { job: None }) => {
            session.answer(&[Jobs, Order, Priority], &all, |survey| survey.priorities(), views::priorities)
        }
        Some(Command::Priority { job: Some(job) }) => session.answer(
            &[Jobs, Order, Priority],
            &all,
            |survey| survey.priority_of(job),
            views::priority_comparison,
        ),
        Some(Command::Shares) => session.answer(&[Shares], &all, |survey| survey.shares(), views::shares),
        Some(Command::Collect(args)) => collect::run(&session, args),
        Some(Command::Snapshot { dir, anonymize }) => snapshot::run(&session.sources, dir, *anonymize),
        Some(Command::Sync { since, name }) => sync::run(&session, *since, name.as_deref()),
        Some(Command::Doctor) => doctor::run(&session),
    }
}

impl Session<'_> {
    fn ask<T>(
        &self,
        needs: &Needs,
        filter: &Filter,
        question: impl FnOnce(&Survey) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let mut readings = self.sources.read(needs);
        history::recall(history::path(self.cli, &self.config).as_ref(), &mut readings, needs);
        question(&Survey { readings: &readings, needs, filter })
    }

    fn answer<Row: Serialize + Default>(
        &self,
        topics: &[Topic],
        filter: &Filter,
        question: impl FnOnce(&Survey) -> Result<Report<Row>, Error>,
        view: impl FnOnce(&Report<Row>, &Context) -> Page,
    ) -> Result<Outcome> {
        let report = self.ask(&Needs::of(topics), filter, question)?;
        self.show(&report, &report, |context| view(&report, context))
    }

    /// `whole` is the JSON, which is the report or something that holds it.
    fn show<Row: Serialize + Default>(
        &self,
        whole: &impl Serialize,
        report: &Report<Row>,
        view: impl FnOnce(&Context) -> Page,
    ) -> Result<Outcome> {
        let context = Context::new(report, self.cli.reading.zone());
        self.printer.print(whole, &report.rows, || view(&context).headed(context.heading()))?;
        crate::output::say_notes(&report.sources);
        Ok(if report.is_partial() { Outcome::Partial } else { Outcome::Answered })
    }

    fn why(&self, job: &str) -> Result<Outcome> {
        self.answer(
            &[Jobs, Order, Plan, Priority],
            &self.cli.filter(None),
            |survey| survey.why(job),
            views::why,
        )
    }

    fn overview(&self) -> Result<Outcome> {
        let overview =
            self.ask(&Needs::of(&[Capacity, Jobs, Order, Plan]), &self.cli.filter(None), |survey| {
                survey.overview()
            })?;
        self.show(&overview, &overview.queued, |context| views::overview(&overview, context))
    }
}
