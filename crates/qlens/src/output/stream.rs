//! An answer written row by row, for input that may never end.

use std::io::{self, Write};

use console::Term;
use jiff::Timestamp;
use qlens_report::SourceState;
use serde::Serialize;

use super::csv::Columns;
use super::{Format, Page, markdown, terminal, width};

pub(crate) struct Stream {
    format: Format,
    has_begun: bool,
}

impl Stream {
    pub(super) fn new(format: Format) -> Self {
        Self { format, has_begun: false }
    }

    pub(crate) fn add<Row: Serialize + Default>(
        &mut self,
        row: &Row,
        page: impl FnOnce() -> Page,
    ) -> io::Result<()> {
        let out = &mut io::stdout().lock();
        let is_first = !std::mem::replace(&mut self.has_begun, true);
        match self.format {
            Format::Json => {
                write!(out, "{}", if is_first { "{\"rows\":[" } else { ",\n" })?;
                Ok(serde_json::to_writer(out, row)?)
            }
            Format::Csv => {
                let columns = Columns::of::<Row>(&[])?;
                if is_first {
                    columns.write_header(out)?;
                }
                columns.write_row(out, row)
            }
            Format::Table => {
                terminal::write(out, &page(), width(&Term::stdout())).and_then(|()| writeln!(out))
            }
            Format::Markdown => markdown::write(out, &page()).and_then(|()| writeln!(out)),
        }
    }

    pub(crate) fn finish(self, taken_at: Timestamp, sources: &[SourceState]) -> io::Result<()> {
        if self.format != Format::Json {
            return Ok(());
        }
        let opening = if self.has_begun { "" } else { "{\"rows\":[" };
        writeln!(
            io::stdout(),
            "{opening}],\"taken_at\":\"{taken_at}\",\"sources\":{}}}",
            serde_json::to_string(sources)?
        )
    }
}
