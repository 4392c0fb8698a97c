//! Each command: what it needs, which report answers it, and which view shows that.

mod backtest;
pub(crate) mod collect;
mod doctor;
mod fit;
pub(crate) mod serve;
mod snapshot;
pub(crate) mod sprio;
pub(crate) mod sync;
mod tournament;
mod wait;

use std::io::{self, Write};

use anyhow::Result;
use clap::CommandFactory;
use jiff::Timestamp;
use qlens_model::{Error, Needs};
use qlens_report::questions::{self, Question, Terms};
use qlens_report::{Answer, Reading, Report};
use qlens_server::Unanswered;
use serde::Serialize;

use crate::cli::{Cli, Command, PoolPattern};
use crate::config::Config;
use crate::output::{Format, Page, Printer};
use crate::sources::Sources;
use crate::views::{self, Context};
use crate::{Outcome, demo_past, history, top};

/// What every command that reads a source works with.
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
    let (all, of) = (session.terms(None), |pools| session.terms(Some(pools)));
    match &cli.command {
        None => session.answer(&questions::OVERVIEW, &all, views::overview),
        Some(Command::Status { pools, all }) => {
            session.answer(&questions::STATUS, &Terms { all: *all, ..of(pools) }, views::status)
        }
        Some(Command::Queue(pools)) => session.answer(&questions::QUEUE, &of(pools), views::queue),
        Some(Command::Running(pools)) => session.answer(&questions::RUNNING, &of(pools), views::running),
        Some(Command::Nodes(pools)) => session.answer(&questions::NODES, &of(pools), views::nodes),
        Some(Command::Fit { script, shape, wait, patience }) => {
            fit::run(&session, script.as_deref(), shape, wait.then_some(patience))
        }
        Some(Command::Why { job }) => {
            session.answer(&questions::WHY, &Terms { job: Some(job.clone()), ..all }, views::why)
        }
        Some(Command::Wait { job, patience }) => wait::for_job(&session, job, patience),
        Some(Command::Waits { pools, since, by }) => {
            let terms = Terms { since: *since, by: *by, ..of(pools) };
            session.answer(&questions::WAITS, &terms, |report, context| views::waits(report, *by, context))
        }
        Some(Command::Trends { pools, since, shares }) => {
            let terms = Terms { since: *since, parent: shares.clone().flatten(), ..of(pools) };
            match shares {
                Some(_) => session.answer(&questions::SHARE_TRENDS, &terms, views::share_trends),
                None => session.answer(&questions::TRENDS, &terms, views::pool_trends),
            }
        }
        Some(Command::Priority { job }) => {
            let view = if job.is_some() { views::priority_comparison } else { views::priorities };
            session.answer(&questions::PRIORITY, &Terms { job: job.clone(), ..all }, view)
        }
        Some(Command::Shares) => session.answer(&questions::SHARES, &all, views::shares),
        Some(Command::Snapshot { dir, anonymize }) => {
            snapshot::run(session.own_sources("snapshot")?, dir, *anonymize)
        }
        Some(Command::Sync { since, name }) => session
            .own_sources("sync")
            .map_err(Into::into)
            .and_then(|_| sync::run(&session, *since, name.as_deref())),
        Some(Command::Top(args)) => {
            let history = history::path(&cli, &session.config);
            let picked = cli.sources.source.clone();
            top::run(top::Setup { sources: session.sources, picked, terms: all, history }, args)
        }
        Some(Command::Doctor) => doctor::run(&session),
        Some(Command::Collect(args)) => collect::run(&session, args),
        Some(Command::Serve(args)) => serve::run(session, args),
        Some(
            Command::Completions { .. }
            | Command::Tournament(_)
            | Command::Backtest { .. }
            | Command::Sprio(_),
        ) => {
            unreachable!("they choose no sources, and are done above")
        }
    }
}

impl Session<'_> {
    fn terms(&self, pools: Option<&PoolPattern>) -> Terms {
        Terms {
            filter: self.cli.filter(pools),
            classes: self.config.classes(),
            zone: Some(self.cli.reading.zone()),
            ..Terms::default()
        }
    }

    /// For a command that takes raw replies, which a server does not give.
    fn own_sources(&self, command: &str) -> Result<&Sources, Error> {
        let only_servers =
            || Error::Usage(format!("{command} reads a scheduler itself; run it where the server runs"));
        (!self.sources.inputs.is_empty()).then_some(&self.sources).ok_or_else(only_servers)
    }

    fn read(&self, needs: &Needs) -> Vec<Reading> {
        let mut readings = self.sources.read(needs);
        let history = history::path(self.cli, &self.config);
        history::recall(history.as_ref(), &mut readings, needs);
        if history.is_none() && matches!(self.cli.command, Some(Command::Trends { .. })) {
            let demos = readings.iter_mut().zip(&self.sources.inputs).filter(|(_, input)| input.is_demo);
            demos.for_each(|(reading, _)| demo_past::invent(reading, needs));
        }
        readings
    }

    fn ask<A: Answer>(&self, question: &Question<A>, terms: &Terms) -> Result<A, Unanswered> {
        let since = terms.since.instant(self.cli.reading.now.unwrap_or_else(Timestamp::now), &terms.zone());
        let readings = self.read(&Needs::of(question.topics).since(since));
        qlens_server::ask(question, terms, &readings, &self.sources.servers, &self.cli.sources.source)
    }

    fn answer<A: Answer>(
        &self,
        question: &Question<A>,
        terms: &Terms,
        view: impl FnOnce(&A, &Context) -> Page,
    ) -> Result<Outcome> {
        let answer = self.ask(question, terms).map_err(|unanswered| unanswered.error)?;
        self.show(&answer, answer.report(), |context| view(&answer, context))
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
}
