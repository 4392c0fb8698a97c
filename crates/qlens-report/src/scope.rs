//! The sources that a question is put to.

use std::collections::HashSet;
use std::sync::LazyLock;

use jiff::Timestamp;
use qlens_model::{Advice, Error, Explanation, Needs, Note, Scenario, ShareKind, Topic, Visibility};

use crate::estimate::Predictions;
use crate::reading::AnsweredSource;
use crate::wording::Caveat;
use crate::{Owner, Reading, Report, RowFilter, SourceState, nearest};

/// Readings with the question's scope. Each report is a method of this.
pub struct ReportScope<'a> {
    pub readings: &'a [Reading],
    pub needs: &'a Needs,
    pub filter: &'a RowFilter,
}

impl<'a> ReportScope<'a> {
    pub(crate) fn answered(&self) -> impl Iterator<Item = AnsweredSource<'a>> + Clone + use<'a> {
        let filter = self.filter;
        self.asked().filter_map(move |reading| reading.answered(filter).ok())
    }

    /// Those that are not in the background.
    pub fn asked(&self) -> impl Iterator<Item = &'a Reading> + Clone + use<'a> {
        self.readings.iter().filter(|reading| !reading.is_background)
    }

    pub(crate) fn source_named(&self, name: &str) -> Result<AnsweredSource<'a>, Error> {
        let reading = self.readings.iter().find(|reading| reading.name == name);
        reading.ok_or_else(|| Error::Unavailable("it is not among the sources".into()))?.answered(self.filter)
    }

    /// Jobs are matched across sources by their names, which a confined reading has replaced.
    pub(crate) fn second_source(&self, name: &str) -> Result<AnsweredSource<'a>, Error> {
        let private = || Error::Unavailable("this server shows you only your own jobs there".into());
        Some(self.source_named(name)?).filter(|source| !source.is_confined).ok_or_else(private)
    }

    /// None, unless what a plan takes was read.
    pub(crate) fn predictions<'s>(&self, source: AnsweredSource<'s>) -> &'s Predictions {
        static NONE: LazyLock<Predictions> = LazyLock::new(Predictions::default);
        if !self.needs.any(&[Topic::Plan]) {
            return &NONE;
        }
        source.predictions.get_or_init(|| {
            Predictions::new(
                source.rules,
                source.history,
                source.rules.plan(Scenario::of(&source.run_times())),
            )
        })
    }

    /// Advice for an array goes by its pace, where that is known.
    pub(crate) fn explanation(&self, source: AnsweredSource, job: usize) -> Explanation {
        let (mut explanation, work) = (self.explanation_by_limits(source, job), source.work());
        if source.snapshot.jobs[job].tasks > 1 && work.paces.run_time(&source.snapshot.jobs[job]).is_some() {
            let (plan, paced) = source.rules.plan_and_explain(job, &work.paces.over(&source.run_times()));
            work.likely.get_or_init(|| plan);
            explanation.advice = paced.advice;
        }
        Explanation { advice: Advice::shortlist(explanation.advice, source.advice_off), ..explanation }
    }

    /// If the plan is still to be made, it is made in the same play of the queue.
    fn explanation_by_limits(&self, source: AnsweredSource, job: usize) -> Explanation {
        if source.predictions.get().is_some() || !self.needs.any(&[Topic::Plan]) {
            return source.rules.explain(job, &source.run_times());
        }
        let (plan, explanation) = source.rules.plan_and_explain(job, &source.run_times());
        source.predictions.get_or_init(|| Predictions::new(source.rules, source.history, plan));
        explanation
    }

    /// Whether a job that is not listed may yet wait or run.
    pub(crate) fn misses_open_jobs(&self) -> bool {
        self.answered().any(|source| source.snapshot.misses_open_jobs)
    }

    /// The error to give if no source could be read.
    pub(crate) fn require_one(&self) -> Result<(), Error> {
        match self.answered().next() {
            Some(_) => Ok(()),
            None => Err(self.failure(
                self.asked().filter_map(|reading| Some((reading, reading.outcome.as_ref().err()?.clone()))),
            )),
        }
    }

    /// Asks each source for its rows, and lets it add notes. A source that lacks what is asked
    /// about only adds a note, unless no source has it.
    pub(crate) fn gather<Row>(
        &self,
        mut rows_of: impl FnMut(AnsweredSource<'a>, &mut Vec<Note>) -> Result<Vec<Row>, Error>,
    ) -> Result<Report<Row>, Error> {
        self.require_one()?;
        if self.asked().all(|reading| reading.outcome.is_ok()) {
            self.filter.check_pools(self.answered().flat_map(|source| &source.snapshot.pools))?;
        }
        let mut report = Report { taken_at: Timestamp::MIN, sources: Vec::new(), rows: Vec::new() };
        let no_match = self.filter.no_match(self.answered().flat_map(|source| &source.snapshot.pools));
        let mut gaps = Vec::new();
        for reading in self.asked() {
            let mut notes = reading.notes.clone();
            let taken_at = reading.outcome.as_ref().ok().map(|rules| rules.snapshot().taken_at);
            let rows = reading.answered(self.filter).and_then(|source| {
                source.check_confinement(&self.filter.owner)?;
                notes.extend(source.is_confined.then(|| Caveat::Confined.into()));
                notes.extend(source.snapshot.notes_on(self.needs).cloned());
                notes.extend(self.unknown_users(source).into_iter().chain(no_match.clone()));
                rows_of(source, &mut notes)
            });
            match rows {
                Ok(rows) => report.append(&reading.name, rows),
                Err(gap) => {
                    let explained = match &gap {
                        Error::Unavailable(text)
                            if reading.outcome.is_ok() && notes.len() > reading.notes.len() =>
                        {
                            let why: Vec<&str> =
                                notes[reading.notes.len()..].iter().map(|note| &*note.text).collect();
                            Error::Unavailable(format!("{text}. {}", why.join(" ")))
                        }
                        _ => gap.clone(),
                    };
                    notes.insert(0, Note::from(&gap));
                    gaps.push((reading, explained));
                }
            }
            let mut seen = HashSet::new();
            notes.retain(|note| seen.insert(note.text.clone()));
            report.taken_at = report.taken_at.max(taken_at.unwrap_or(Timestamp::MIN));
            let (name, kind) = (reading.name.clone(), reading.kind.clone());
            report.sources.push(SourceState {
                name,
                kind,
                ok: reading.outcome.is_ok(),
                stale: reading.is_stale,
                origin: reading.origin,
                own_jobs_only: reading
                    .outcome
                    .as_ref()
                    .is_ok_and(|rules| rules.snapshot().visibility == Visibility::Own),
                partial: reading.outcome.as_ref().is_ok_and(|rules| rules.snapshot().misses_open_jobs),
                taken_at,
                hypothetical: None,
                notes,
            });
        }
        if gaps.len() == self.asked().count() { Err(self.failure(gaps.into_iter())) } else { Ok(report) }
    }

    /// A mistyped name must not read as someone with no jobs. With no list of users, only a near miss is told.
    fn unknown_users(&self, source: AnsweredSource) -> Vec<Note> {
        let asked = match &self.filter.owner {
            _ if source.is_confined || source.snapshot.visibility != Visibility::All => Vec::new(),
            Owner::Named(_) => source.users(&self.filter.owner),
            // Through a server, it is what someone typed.
            _ => Vec::from_iter(source.me.filter(|_| self.filter.viewer.is_some())),
        };
        let users = source.snapshot.shares.iter().flatten().filter(|share| share.kind == ShareKind::User);
        let has_list = users.clone().next().is_some();
        let owners = source.snapshot.jobs.iter().filter_map(|job| job.user.as_deref());
        let known = users.clone().map(|share| share.name.as_str()).chain(owners);
        let note = |name: &str| {
            let near = nearest(name, HashSet::<_>::from_iter(known.clone()).into_iter());
            (has_list || near.is_some()).then(|| Caveat::UnknownUser { name, near, has_list }.into())
        };
        // One filter serves all sources, and a person has another name in each.
        let has_jobs = |name: &str| {
            self.answered()
                .any(|other| other.snapshot.jobs.iter().any(|job| job.user.as_deref() == Some(name)))
        };
        asked
            .into_iter()
            .filter(|name| !users.clone().any(|user| user.name == *name) && !has_jobs(name))
            .filter_map(note)
            .collect()
    }

    pub(crate) fn failure(&self, errors: impl Iterator<Item = (&'a Reading, Error)>) -> Error {
        let mut errors: Vec<_> = errors.collect();
        if errors.len() == 1 {
            return errors.remove(0).1;
        }
        let text = errors
            .iter()
            .map(|(reading, error)| format!("{}: {error}", reading.name))
            .collect::<Vec<_>>()
            .join("; ");
        if errors.iter().all(|(_, error)| matches!(error, Error::Usage(_))) {
            Error::Usage(text)
        } else {
            Error::Unavailable(text)
        }
    }
}
