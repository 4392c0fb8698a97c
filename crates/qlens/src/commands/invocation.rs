//! What the commands that read sources share: reading, asking and showing.

use std::mem::ManuallyDrop;

use anyhow::Result;
use jiff::Timestamp;
use qlens_model::{Error, Needs, NoteKind, Topic};
use qlens_report::questions::{Question, Terms};
use qlens_report::{Answer, Reading, Report, Selection};
use qlens_server::Unanswered;
use serde::Serialize;

use crate::cli::{Cli, Command, PoolPattern, ReportCommand};
use crate::config::ConfigFile;
use crate::output::{Page, Printer};
use crate::sources::Sources;
use crate::views::{self, Context};
use crate::{Outcome, demo_past, history};

/// What every command that reads a source works with.
pub(super) struct Invocation<'a> {
    pub cli: &'a Cli,
    pub config: ConfigFile,
    pub sources: Sources,
    pub printer: Printer,
}

pub(super) fn settings(cli: &Cli) -> Result<(ConfigFile, Printer), Error> {
    let config = ConfigFile::load(cli.reading.config.as_deref())?;
    let format = cli.view.format().or(config.format).unwrap_or_default();
    let fields =
        cli.view.fields.iter().map(|field| field.trim().to_owned()).filter(|field| !field.is_empty());
    Ok((config, Printer::new(format, Selection { fields: fields.collect(), limit: cli.view.limit })))
}

impl<'a> Invocation<'a> {
    pub(super) fn open(cli: &'a Cli) -> Result<Self, Error> {
        let (config, printer) = settings(cli)?;
        Ok(Self { cli, sources: Sources::choose(cli, &config)?, config, printer })
    }

    pub(super) fn terms(&self, pools: Option<&PoolPattern>) -> Terms {
        Terms {
            filter: self.cli.filter(pools),
            classes: self.config.classes(),
            zone: Some(self.cli.reading.zone()),
            ..Terms::default()
        }
    }

    /// For a command that takes raw replies, which a server does not give.
    pub(super) fn own_sources(&self, command: &str) -> Result<&Sources, Error> {
        let only_servers =
            || Error::Usage(format!("{command} reads a scheduler itself; run it where the server runs"));
        (!self.sources.inputs.is_empty()).then_some(&self.sources).ok_or_else(only_servers)
    }

    pub(super) fn read(&self, needs: &Needs) -> Vec<Reading> {
        let mut readings = self.sources.read(needs);
        let history = history::path(self.cli, &self.config);
        history::recall(history.as_ref(), &mut readings, needs);
        let is_of_past = matches!(
            self.cli.command,
            Some(Command::Report(
                ReportCommand::Trends { .. } | ReportCommand::Usage { .. } | ReportCommand::Simulate { .. }
            ))
        );
        // A saved demo is replayed as it is, where an answer can do without a past.
        if history.is_none()
            && (is_of_past || self.cli.sources.demo && needs.any(&[Topic::Plan, Topic::Past]))
        {
            std::thread::scope(|scope| {
                for (reading, input) in
                    readings.iter_mut().zip(&self.sources.inputs).filter(|(_, input)| input.is_demo)
                {
                    scope.spawn(|| demo_past::invent(reading, input, needs));
                }
            });
        }
        readings
    }

    pub(super) fn needs_of<A>(&self, question: &Question<A>, terms: &Terms) -> Needs {
        question.needs(terms, self.cli.reading.now.unwrap_or_else(Timestamp::now))
    }

    pub(super) fn ask<A: Answer>(&self, question: &Question<A>, terms: &Terms) -> Result<A, Unanswered> {
        let readings = self.read(&self.needs_of(question, terms));
        qlens_server::ask(question, terms, &readings, &self.sources.servers, &self.sources.picked)
    }

    pub(super) fn answer<A: Answer>(
        &self,
        question: &Question<A>,
        terms: &Terms,
        view: impl FnOnce(&A, &Context) -> Page,
    ) -> Result<Outcome> {
        let mut needs = self.needs_of(question, terms);
        // A command that asks again and again does not catch up, which would strain accounting.
        let history = history::path(self.cli, &self.config).filter(|_| needs.any(&[Topic::Plan]));
        needs.catch_up_since = history.and_then(|path| history::trained_at(&path, &self.sources.inputs));
        // The program ends with this answer, and freeing a long queue piece by piece is slow.
        let readings = self.read(&needs).leak();
        let answer =
            qlens_server::ask(question, terms, readings, &self.sources.servers, &self.sources.picked);
        // The job may be newer than the server's last read.
        if self.sources.is_site_server && matches!(answer, Err(Unanswered { error: Error::NoSuchJob(_), .. }))
        {
            let (config, printer) = settings(self.cli)?;
            if let Ok(sources) = Sources::of_clusters(self.cli, &config, &[]) {
                return Self { cli: self.cli, config, sources, printer }.answer(question, terms, view);
            }
        }
        let answer = ManuallyDrop::new(answer.map_err(|unanswered| unanswered.error)?);
        self.show(&*answer, answer.report(), |context| view(&answer, context))
    }

    /// `whole` is the JSON, which is the report or something that holds it.
    pub(super) fn show<Row: Serialize + Default>(
        &self,
        whole: &impl Serialize,
        report: &Report<Row>,
        view: impl FnOnce(&Context) -> Page,
    ) -> Result<Outcome> {
        let context = Context::new(report, self.cli.reading.zone());
        let mut notes = report.sources.iter().flat_map(|source| &source.notes);
        let no_match = notes.find(|note| note.kind == NoteKind::NoMatch).filter(|_| report.rows.is_empty());
        self.printer.print(whole, &report.rows, || {
            let page = no_match.map_or_else(|| view(&context), |_| Page::default().text("Nothing matches."));
            views::what_if(&context).then(page).headed(context.heading())
        })?;
        crate::output::say_notes(&report.sources);
        Ok(if report.is_partial() { Outcome::Partial } else { Outcome::Answered })
    }
}
