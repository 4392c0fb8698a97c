//! The sources that a question is put to, and the envelope of every answer.

use std::collections::HashSet;

use jiff::Timestamp;
use qlens_model::{Error, Needs, Visibility};
use serde::{Deserialize, Serialize};

use crate::reading::Answered;
use crate::{Filter, Reading};

/// Readings with the question's scope. Each report is a method of this.
pub struct Survey<'a> {
    pub readings: &'a [Reading],
    pub needs: &'a Needs,
    pub filter: &'a Filter,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Report<Row> {
    /// That of the newest source.
    pub taken_at: Timestamp,
    pub sources: Vec<SourceState>,
    pub rows: Vec<Sourced<Row>>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    #[default]
    Live,
    Recording,
    Demo,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct SourceState {
    pub name: String,
    pub kind: String,
    pub ok: bool,
    /// Its last poll failed, so its rows are from an earlier one.
    pub stale: bool,
    pub origin: Origin,
    /// The scheduler hides other people's jobs from whoever read it.
    pub own_jobs_only: bool,
    /// Its queue was read only in part, so counts and positions may be too low.
    pub partial: bool,
    pub taken_at: Option<Timestamp>,
    /// If the source failed, the first says why.
    pub notes: Vec<String>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Sourced<Row> {
    pub source: String,
    #[serde(flatten)]
    pub row: Row,
}

impl<Row> std::ops::Deref for Sourced<Row> {
    type Target = Row;

    fn deref(&self) -> &Row {
        &self.row
    }
}

impl<'a> Survey<'a> {
    pub(crate) fn answered(&self) -> impl Iterator<Item = Answered<'a>> + Clone + use<'a> {
        let filter = self.filter;
        self.asked().filter_map(move |reading| reading.answered(filter).ok())
    }

    /// Those that are not in the background.
    pub fn asked(&self) -> impl Iterator<Item = &'a Reading> + Clone + use<'a> {
        self.readings.iter().filter(|reading| !reading.is_background)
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
        mut rows_of: impl FnMut(Answered<'a>, &mut Vec<String>) -> Result<Vec<Row>, Error>,
    ) -> Result<Report<Row>, Error> {
        self.require_one()?;
        if self.asked().all(|reading| reading.outcome.is_ok()) {
            self.filter.check_pools(self.answered().flat_map(|source| &source.snapshot.pools))?;
        }
        let mut report = Report { taken_at: Timestamp::MIN, sources: Vec::new(), rows: Vec::new() };
        let mut gaps = Vec::new();
        for reading in self.asked() {
            let mut notes = reading.notes.clone();
            let taken_at = reading.outcome.as_ref().ok().map(|rules| rules.snapshot().taken_at);
            let rows = reading.answered(self.filter).and_then(|source| {
                notes.extend(source.snapshot.notes_on(self.needs).map(|note| note.text.clone()));
                rows_of(source, &mut notes)
            });
            match rows {
                Ok(rows) => report.append(&reading.name, rows),
                Err(gap) => {
                    let explained = match &gap {
                        Error::Unavailable(text)
                            if reading.outcome.is_ok() && notes.len() > reading.notes.len() =>
                        {
                            Error::Unavailable(format!("{text}. {}", notes[reading.notes.len()..].join(" ")))
                        }
                        _ => gap.clone(),
                    };
                    notes.insert(0, gap.to_string());
                    gaps.push((reading, explained));
                }
            }
            let mut seen = HashSet::new();
            notes.retain(|note| seen.insert(note.clone()));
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
                notes,
            });
        }
        if gaps.len() == self.asked().count() { Err(self.failure(gaps.into_iter())) } else { Ok(report) }
    }

    fn failure(&self, errors: impl Iterator<Item = (&'a Reading, Error)>) -> Error {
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

impl<Row> Report<Row> {
    /// Frees `rows` in steps, or a long queue would be in memory twice.
    fn append(&mut self, source: &str, mut rows: Vec<Row>) {
        self.rows.reserve(rows.len());
        rows.reverse();
        while !rows.is_empty() {
            let step = rows.drain(rows.len().saturating_sub(1024)..).rev();
            self.rows.extend(step.map(|row| Sourced { source: source.to_owned(), row }));
            rows.shrink_to_fit();
        }
    }

    /// Whether any source failed, so that the answer is partial.
    pub fn is_partial(&self) -> bool {
        self.sources.iter().any(|source| !source.ok || source.stale)
    }
}
