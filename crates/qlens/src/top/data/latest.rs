//! What is held between reads. Every answer comes from here, so no key reaches a scheduler.

use qlens_model::{Error, Needs};
use qlens_report::Reading;
use qlens_server::Unanswered;

use super::reports::{NoReport, Reports, Respondent, mark_stale};
use super::{Panes, TopSetup, Upstream};

use crate::history;

/// What came of one read, with the index of what was read.
pub(in crate::top) enum ReadResult {
    Source(usize, Box<Reading>),
    Server(usize, Box<Reports>),
}

impl ReadResult {
    pub(super) fn upstream(&self) -> Upstream {
        match self {
            Self::Source(at, _) => Upstream::Source(*at),
            Self::Server(at, _) => Upstream::Server(*at),
        }
    }
}

impl TopSetup {
    /// The one place that reaches a scheduler. It takes as long as the source does.
    pub(in crate::top) fn read(&self, upstream: Upstream) -> ReadResult {
        match upstream {
            Upstream::Source(at) => {
                let (input, needs) =
                    (&self.sources.inputs[at], Needs { work_of: self.terms.work_of(), ..Needs::present() });
                let capture = input.capture(&needs);
                let own_name = capture.as_ref().ok().map(|capture| capture.name.clone());
                let mut reading =
                    input.reading(input.name.clone().or(own_name).unwrap_or_default(), capture, &needs);
                history::recall(self.history.as_ref(), std::slice::from_mut(&mut reading), &needs);
                if self.invents_past && input.is_demo {
                    crate::demo_past::invent(&mut reading, input, &needs);
                }
                ReadResult::Source(at, Box::new(reading))
            }
            Upstream::Server(at) => {
                let respondent = Respondent::Server(&self.sources.servers[at], &self.picked);
                ReadResult::Server(at, Box::new(Reports::ask(respondent, &self.terms)))
            }
        }
    }
}

/// Each source's last reading, and each server's last reports.
pub(in crate::top) struct LatestReads {
    pub readings: Vec<Reading>,
    served: Vec<Reports>,
}

impl LatestReads {
    pub(in crate::top) fn new(setup: &TopSetup) -> Self {
        let unread = Error::NotReadYet("it has not answered yet".into());
        let readings = setup.sources.inputs.iter().map(|input| {
            let name = input.name.clone().unwrap_or(input.source.kind().into());
            input.reading(name, Err(unread.clone()), &Needs::default())
        });
        let miss = NoReport::of_server(Unanswered { error: unread.clone(), may_pass: true, read_age: None });
        let unserved = Reports::ask(Respondent::Nobody(miss), &setup.terms);
        Self { readings: readings.collect(), served: vec![unserved; setup.sources.servers.len()] }
    }

    pub(in crate::top) fn take(&mut self, read: ReadResult) {
        match read {
            ReadResult::Source(at, reading) => self.take_reading(at, *reading),
            ReadResult::Server(at, reports) => {
                let earlier = self.served.remove(at);
                self.served.insert(at, reports.or_earlier(earlier));
            }
        }
    }

    fn take_reading(&mut self, at: usize, mut reading: Reading) {
        let Err(error) = reading.outcome else {
            let is_taken = |name: &String| {
                (0..).zip(&self.readings).any(|(other, held)| other != at && held.name == *name)
            };
            let numbered = (2..).map(|number| format!("{}-{number}", reading.name));
            let name = std::iter::once(reading.name.clone()).chain(numbered).find(|name| !is_taken(name));
            reading.name = name.unwrap_or_default();
            self.readings[at] = reading;
            return;
        };
        let held = &mut self.readings[at];
        if held.outcome.is_ok() {
            held.is_stale = true;
            mark_stale(&mut held.notes, &error);
        } else {
            held.outcome = Err(error);
        }
    }

    pub(in crate::top) fn panes(&self, setup: &TopSetup) -> Panes {
        let own = || Reports::ask(Respondent::Readings(&self.readings), &setup.terms);
        let has_own = self.readings.iter().any(|reading| !reading.is_background);
        let all = has_own.then(own).into_iter().chain(self.served.iter().cloned());
        Panes::new(all.reduce(Reports::join).unwrap_or_else(own), &setup.terms.zone())
    }
}
