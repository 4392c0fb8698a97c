//! The sources, read side by side.

mod choose;

use std::sync::Arc;

use jiff::Timestamp;
use qlens_model::{AdviceKind, Capture, Error, Needs, Note, Source, Topic};
use qlens_report::{Provenance, Reading};
use qlens_server::ServerClient;

use crate::cli::{Cli, Command};
use crate::schedulers::SchedulerSettings;
use crate::wording::Caveat;

/// One source, ready to be read.
pub(crate) struct Input {
    /// By default, the name that the scheduler gives itself.
    pub name: Option<String>,
    pub source: Arc<dyn Source>,
    /// With this, nothing live is touched.
    pub recorded: Option<Capture>,
    settings: SchedulerSettings,
    /// Why its clusters could not be listed.
    failure: Option<Error>,
    second_queues: Vec<String>,
    advice_off: Vec<AdviceKind>,
    pub is_demo: bool,
    /// It was not asked for, and is read only as another's second queue.
    is_background: bool,
    /// Why it is read directly, and not through the site's server.
    detour: Option<Note>,
}

pub(crate) struct Sources {
    pub inputs: Vec<Input>,
    pub servers: Vec<ServerClient>,
    /// The names that pick among the servers' sources.
    pub picked: Vec<String>,
    /// The one server is the site's own, which no one named.
    pub is_site_server: bool,
}

impl Sources {
    /// Whether any could be a Slurm that the user submits to.
    pub(crate) fn may_be_own_slurm(&self) -> bool {
        !self.servers.is_empty() || self.inputs.iter().any(|input| input.is_slurm() && !input.is_demo)
    }

    /// The instant of the newest recording, if these are recordings.
    pub(crate) fn recorded_at(&self) -> Option<Timestamp> {
        self.inputs.iter().filter_map(|input| Some(input.recorded.as_ref()?.taken_at)).max()
    }

    /// Whether reading again could give anything new.
    pub(crate) fn is_live(&self) -> bool {
        !self.servers.is_empty() || self.inputs.iter().any(Input::is_live)
    }

    /// A second queue must also tell positions, for the jobs that were handed to it.
    fn needs_of(&self, input: &Input, needs: &Needs) -> Needs {
        let mut needs = needs.clone();
        if needs.any(&[Topic::Jobs])
            && self
                .inputs
                .iter()
                .any(|other| input.name.as_ref().is_some_and(|name| other.second_queues.contains(name)))
        {
            needs.topics.push(Topic::Order);
        }
        needs
    }

    /// Each source's name with its raw replies. One that hangs delays no other.
    pub(crate) fn capture(&self, needs: &Needs) -> Vec<(String, Result<Capture, Error>)> {
        let captures: Vec<Result<Capture, Error>> = std::thread::scope(|scope| {
            let start = |input| scope.spawn(move || Input::capture(input, &self.needs_of(input, needs)));
            let running: Vec<_> = self.inputs.iter().map(start).collect();
            running
                .into_iter()
                .map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
                .collect()
        });
        let mut named: Vec<(String, Result<Capture, Error>)> = Vec::new();
        for (input, mut capture) in self.inputs.iter().zip(captures) {
            let own = input
                .name
                .as_deref()
                .or(capture.as_ref().ok().map(|capture| capture.name.as_str()))
                .unwrap_or(input.source.kind());
            let mut names =
                std::iter::once(own.to_owned()).chain((2..).map(|number| format!("{own}-{number}")));
            let name = names.find(|name| named.iter().all(|(taken, _)| taken != name)).unwrap_or_default();
            if let Ok(capture) = &mut capture {
                capture.name.clone_from(&name);
            }
            named.push((name, capture));
        }
        named
    }

    pub(crate) fn read(&self, needs: &Needs) -> Vec<Reading> {
        self.inputs
            .iter()
            .zip(self.capture(needs))
            .map(|(input, (name, capture))| input.reading(name, capture, needs))
            .collect()
    }
}

impl Input {
    fn new(cli: &Cli, name: Option<&String>, settings: SchedulerSettings, recorded: Option<Capture>) -> Self {
        let settings = settings.unattended(matches!(cli.command, Some(Command::Top(_))));
        let source = settings.clone().source(cli.reading.source_timeout);
        Self {
            name: name.cloned().or(recorded.as_ref().map(|capture| capture.name.clone())),
            second_queues: source.second_queues(recorded.as_ref()),
            source: source.into(),
            is_demo: recorded.as_ref().is_some_and(|capture| capture.is_demo),
            recorded,
            settings,
            failure: None,
            advice_off: Vec::new(),
            is_background: false,
            detour: None,
        }
    }

    fn is_slurm(&self) -> bool {
        matches!(self.settings, SchedulerSettings::Slurm(_))
    }

    pub(crate) fn reading(&self, name: String, capture: Result<Capture, Error>, needs: &Needs) -> Reading {
        let mut reading = Reading::new(
            &name,
            self.source.kind(),
            capture.and_then(|capture| self.source.parse(&capture, needs)),
        );
        reading.is_background = self.is_background;
        reading.advice_off.clone_from(&self.advice_off);
        reading.notes.extend(self.is_demo.then(|| Caveat::Demo.into()));
        reading.notes.extend(self.detour.clone());
        reading.origin = match (self.is_demo, self.is_live()) {
            (true, _) => Provenance::Demo,
            (false, false) => Provenance::Recording,
            (false, true) => Provenance::Live,
        };
        reading
    }

    pub(crate) fn is_live(&self) -> bool {
        self.recorded.is_none()
    }

    pub(crate) fn capture(&self, needs: &Needs) -> Result<Capture, Error> {
        self.failure.clone().map_or(Ok(()), Err)?;
        self.recorded.clone().map_or_else(|| self.source.fetch(needs), Ok)
    }
}
