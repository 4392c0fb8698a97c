//! What is held between reads. Every answer comes from here, so no key reaches a scheduler.

use qlens_model::{Error, Needs};
use qlens_report::Reading;
use qlens_server::Unanswered;

use super::reports::{Asker, Miss, Reports, STALE, stale_note};
use super::{Board, Origin, Setup};
use crate::history;

/// Stands for the failure of a source whose first read has not ended.
pub(in crate::top) const UNREAD: &str = "it has not answered yet";

/// What came of one read, with its origin's index.
pub(in crate::top) enum Delivery {
    Source(usize, Box<Reading>),
    Server(usize, Box<Reports>),
}

impl Delivery {
    pub(super) fn origin(&self) -> Origin {
        match self {
            Self::Source(at, _) => Origin::Source(*at),
            Self::Server(at, _) => Origin::Server(*at),
        }
    }
}

impl Setup {
    /// The one place that reaches a scheduler. It takes as long as the source does.
    pub(in crate::top) fn read(&self, origin: Origin) -> Delivery {
        match origin {
            Origin::Source(at) => {
                let (input, needs) = (&self.sources.inputs[at], Needs::present());
                let capture = input.capture(&needs);
                let own_name = capture.as_ref().ok().map(|capture| capture.name.clone());
                let mut reading =
                    input.reading(input.name.clone().or(own_name).unwrap_or_default(), capture, &needs);
                history::recall(self.history.as_ref(), std::slice::from_mut(&mut reading), &needs);
                Delivery::Source(at, Box::new(reading))
            }
            Origin::Server(at) => {
                let asker = Asker::Server(&self.sources.servers[at], &self.picked);
                Delivery::Server(at, Box::new(Reports::ask(asker, &self.terms)))
            }
        }
    }
}

pub(in crate::top) struct Desk {
    pub readings: Vec<Reading>,
    served: Vec<Reports>,
}

impl Desk {
    pub(in crate::top) fn new(setup: &Setup) -> Self {
        let unread = Error::Unavailable(UNREAD.into());
        let readings = setup.sources.inputs.iter().map(|input| {
            let name = input.name.clone().unwrap_or(input.source.kind().into());
            input.reading(name, Err(unread.clone()), &Needs::default())
        });
        let miss = Miss::of_server(Unanswered { error: unread.clone(), may_pass: true });
        let unserved = Reports::ask(Asker::Nobody(miss), &setup.terms);
        Self { readings: readings.collect(), served: vec![unserved; setup.sources.servers.len()] }
    }

    pub(in crate::top) fn take(&mut self, delivery: Delivery) {
        match delivery {
            Delivery::Source(at, reading) => self.take_reading(at, *reading),
            Delivery::Server(at, reports) => {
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
            held.notes.retain(|note| !note.starts_with(STALE));
            held.notes.push(stale_note(&error));
        } else {
            held.outcome = Err(error);
        }
    }

    pub(in crate::top) fn board(&self, setup: &Setup) -> Board {
        let own = || Reports::ask(Asker::Readings(&self.readings), &setup.terms);
        let has_own = self.readings.iter().any(|reading| !reading.is_background);
        let all = has_own.then(own).into_iter().chain(self.served.iter().cloned());
        Board::new(all.reduce(Reports::join).unwrap_or_else(own), &setup.terms.zone())
    }
}
