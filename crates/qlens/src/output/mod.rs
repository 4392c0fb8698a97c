//! Writing an answer, one file for each format. Answers go to stdout and all else to stderr.

mod csv;
pub(crate) mod inert;
mod layout;
mod markdown;
mod page;
mod stream;
mod terminal;

use std::io::{self, BufWriter, Write};

use console::{Term, style};
use qlens_model::{ErrorCode, Note, NoteKind, words};
use qlens_report::{Selection, SourceState, Sourced};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub(crate) use layout::{GAP, Layout, Widths};
pub(crate) use page::{Grid, Page, TableBuilder, Tone};
pub(crate) use terminal::{Role, typeset};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Format {
    #[default]
    Table,
    Json,
    Csv,
    #[value(alias = "md")]
    Markdown,
}

pub(crate) struct Printer {
    format: Format,
    selection: Selection,
}

impl Printer {
    pub(crate) fn new(format: Format, selection: Selection) -> Self {
        Self { format, selection }
    }

    pub(crate) fn stream(&self) -> stream::Stream {
        stream::Stream::new(self.format)
    }

    pub(crate) fn print<Row: Serialize + Default>(
        &self,
        whole: &impl Serialize,
        rows: &[Sourced<Row>],
        page: impl FnOnce() -> Page,
    ) -> anyhow::Result<()> {
        if self.selection.is_whole() {
            return Ok(self.write(whole, rows, page)?);
        }
        let mut whole = serde_json::to_value(whole)?;
        self.selection.apply(&mut whole)?;
        let objects = whole["rows"].as_array().into_iter().flatten().filter_map(Value::as_object);
        let kept = Vec::from_iter(objects.cloned());
        match &self.selection.fields[..] {
            [] => self.write(&whole, &rows[..kept.len()], || page().first_rows(self.selection.limit))?,
            fields => {
                let cells = csv::cells(&kept, fields);
                self.write(&whole, &cells, || csv::as_page(&cells))?
            }
        }
        if kept.len() < rows.len() && self.format != Format::Json {
            say(
                "note",
                &format!("--limit leaves out {}.", words::count((rows.len() - kept.len()) as u64, "row")),
            );
        }
        Ok(())
    }

    fn write<Row: Serialize + Default>(
        &self,
        whole: &impl Serialize,
        rows: &[Row],
        page: impl FnOnce() -> Page,
    ) -> io::Result<()> {
        let mut out = BufWriter::with_capacity(64 << 10, io::stdout().lock());
        match self.format {
            Format::Table => terminal::write(&mut out, &page(), width(&Term::stdout()))?,
            Format::Markdown => markdown::write(&mut out, &page())?,
            Format::Csv => csv::write(&mut out, rows)?,
            Format::Json => {
                serde_json::to_writer(&mut out, whole)?;
                writeln!(out)?;
            }
        }
        out.flush()
    }
}

/// In place of an answer in JSON.
pub(crate) fn print_error(text: &str, code: ErrorCode) {
    let _told_on_stderr_too = writeln!(io::stdout(), "{}", json!({"error": text, "code": code}));
}

/// `None` for a pipe or a file, where nothing is cut to fit.
fn width(stream: &Term) -> Option<usize> {
    let asked = std::env::var("COLUMNS").ok().and_then(|columns| columns.parse().ok());
    stream
        .size_checked()
        .map(|(_, columns)| usize::from(columns))
        .or(asked)
        .map(|columns: usize| columns.max(20))
}

/// One message on stderr. It may quote what users or schedulers wrote.
pub(crate) fn say(label: &str, text: &str) {
    let styled = if label == "error" { style(label).red().bold() } else { style(label).dim() };
    let lines = terminal::wrapped(&inert::for_terminal(text), width(&Term::stderr()), label.len() + 2);
    // There is nowhere left to report a closed stderr.
    let _ = writeln!(io::stderr(), "{}: {lines}", styled.for_stderr());
}

pub(crate) fn say_notes(sources: &[SourceState]) {
    notes(sources).iter().for_each(|(label, text)| say(label, text));
}

/// Each note that touches the answer, once, labelled `note` or `error`.
pub(crate) fn notes(sources: &[SourceState]) -> Vec<(&'static str, String)> {
    let mut notes = Vec::new();
    let is_common = |note: &Note| {
        sources.iter().all(|source| source.ok && source.notes.iter().any(|other| other.text == note.text))
    };
    let demo = sources.iter().flat_map(|source| &source.notes).find(|note| note.kind == NoteKind::Demo);
    let is_shown = |(_, note): &(usize, &Note)| match note.kind {
        NoteKind::General => false,
        NoteKind::Demo => Some(*note) == demo,
        _ => true,
    };
    for (index, source) in sources.iter().enumerate() {
        for (at, note) in source.notes.iter().enumerate().filter(is_shown) {
            let label = if at == 0 && !source.ok { "error" } else { "note" };
            match is_common(note) {
                true if index > 0 => {}
                true => notes.push((label, note.text.clone())),
                false => notes.push((label, format!("{}: {}", source.name, note.text))),
            }
        }
    }
    notes
}
