//! The envelope of every answer.

use jiff::Timestamp;
use qlens_model::zone::Rfc3339;
use qlens_model::{Error, Note};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Hypothetical, Provenance, Reading};

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Report<Row> {
    /// That of the newest source.
    #[schemars(with = "Rfc3339")]
    pub taken_at: Timestamp,
    pub sources: Vec<SourceState>,
    pub rows: Vec<Sourced<Row>>,
}

/// How one source stands in an answer.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct SourceState {
    pub name: String,
    pub kind: String,
    pub ok: bool,
    /// Its last poll failed, so its rows are from an earlier one.
    pub stale: bool,
    pub origin: Provenance,
    /// The scheduler hides other people's jobs from whoever read it.
    pub own_jobs_only: bool,
    /// Its queue was read only in part, so counts and positions may be too low.
    pub partial: bool,
    #[schemars(with = "Option<Rfc3339>")]
    pub taken_at: Option<Timestamp>,
    /// Its rows are for a changed site, and not for the real one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hypothetical: Option<Box<Hypothetical>>,
    /// If the source failed, the first says why.
    #[serde(flatten, with = "two_lists")]
    #[schemars(with = "two_lists::NoteLists")]
    pub notes: Vec<Note>,
}

/// A row, with the name of its source.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "{Row}")]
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

impl<Row> Report<Row> {
    /// Frees `rows` in steps, or a long queue would be in memory twice.
    pub(crate) fn append(&mut self, source: &str, mut rows: Vec<Row>) {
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

impl SourceState {
    pub fn failed(name: &str, kind: &str, error: &Error) -> Self {
        Self { name: name.into(), kind: kind.into(), notes: vec![error.into()], ..Self::default() }
    }

    /// Those of the readings that were asked for, and failed.
    pub fn failures(readings: &[Reading]) -> impl Iterator<Item = Self> {
        let asked = readings.iter().filter(|reading| !reading.is_background);
        asked.filter_map(|reading| {
            Some(Self::failed(&reading.name, &reading.kind, reading.outcome.as_ref().err()?))
        })
    }
}

/// In JSON, notes are a list of texts beside a list of kinds.
mod two_lists {
    use qlens_model::{Note, NoteKind};
    use schemars::JsonSchema;
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    #[derive(Serialize, Deserialize, JsonSchema)]
    pub(super) struct NoteLists {
        /// What limits the answer. If the source failed, the first says why.
        notes: Vec<String>,
        /// The kind of each note, in the same order.
        // An older server sends none.
        #[serde(default)]
        note_kinds: Vec<NoteKind>,
    }

    pub(super) fn serialize<S: Serializer>(notes: &[Note], serializer: S) -> Result<S::Ok, S::Error> {
        let (notes, note_kinds) = notes.iter().map(|note| (note.text.clone(), note.kind)).unzip();
        NoteLists { notes, note_kinds }.serialize(serializer)
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Note>, D::Error> {
        let NoteLists { notes, note_kinds } = NoteLists::deserialize(deserializer)?;
        let kinds = note_kinds.into_iter().chain(std::iter::repeat(NoteKind::Other));
        Ok(notes.into_iter().zip(kinds).map(|(text, kind)| Note { kind, topics: &[], text }).collect())
    }
}

#[cfg(test)]
mod tests {
    use qlens_model::NoteKind::{Failed, Other};
    use serde_json::json;

    use super::*;

    #[test]
    fn notes_are_read_from_this_release_an_older_one_and_a_later_one() {
        let mut sent = json!(SourceState::failed("lab", "slurm", &Error::Unavailable("down".into())));
        let read = |sent: &serde_json::Value| SourceState::deserialize(sent).unwrap().notes;
        assert_eq!((&sent["notes"], &sent["note_kinds"]), (&json!(["down"]), &json!(["failed"])));
        assert_eq!(read(&sent), [Note::new(Failed, &[], "down")]);
        sent["note_kinds"] = json!(["of_a_later_release"]);
        assert_eq!(read(&sent), [Note::new(Other, &[], "down")]);
        sent.as_object_mut().unwrap().remove("note_kinds");
        assert_eq!(read(&sent), [Note::new(Other, &[], "down")]);
    }
}
