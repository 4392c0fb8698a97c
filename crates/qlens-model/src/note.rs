//! What could not be seen, or limits an answer.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Error, Topic};

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Note {
    pub kind: NoteKind,
    /// The commands that it concerns; empty for all.
    pub topics: &'static [Topic],
    pub text: String,
}

impl Note {
    pub fn new(kind: NoteKind, topics: &'static [Topic], text: impl ToString) -> Self {
        Self { kind, topics, text: text.to_string() }
    }
}

impl From<&Error> for Note {
    fn from(error: &Error) -> Self {
        let is_pending = matches!(error, Error::NotReadYet(_));
        Self::new(if is_pending { NoteKind::NotReadYet } else { NoteKind::Failed }, &[], error)
    }
}

/// What a note is about. Match on this, and not on its text.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum NoteKind {
    /// The source, or what was asked of it, failed.
    Failed,
    /// The source's first read is still under way.
    NotReadYet,
    /// The last read failed, so the rows are from an earlier one.
    Stale,
    /// The data is built in or made up.
    Demo,
    /// The answer is for a changed site, or a simulated past, and not for what is.
    Hypothetical,
    /// The data is someone's saved file, which may be filtered or old.
    Saved,
    /// A reply is missing, so what depends on it is unknown or left out.
    Unread,
    /// A reply is cut or inexact.
    Partial,
    /// The scheduler or the server hides something from the asker.
    Hidden,
    /// The scheduler said something that qlens does not know.
    Unrecognized,
    /// The answer rests on something that qlens takes to be so.
    Assumed,
    /// The answer leaves out a rule, an option or some rows.
    LeftOut,
    /// It holds for all answers of the source alike. Only JSON, the page's foot and `doctor` show it.
    General,
    /// A filter matches no pool and no GPU model.
    NoMatch,
    /// The asker has given no name, or one that the source does not know.
    UnknownUser,
    /// There is no history, or too little, for a forecast or a trend.
    NoHistory,
    /// Anything else that bears on the answer, and any kind of a later release.
    #[serde(other)]
    Other,
}
