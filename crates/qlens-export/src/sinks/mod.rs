//! Where records go.

mod http;
mod options;
mod otlp;

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use jiff::Timestamp;
use qlens_model::Error;
use serde_json::Value;

use options::Options;

/// Whose conventions a sink follows, where the two differ.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    Qlens,
    Gcm,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SinkKind {
    Stdout,
    File,
    Webhook,
    Otel,
    DoNothing,
}

impl FromStr for SinkKind {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        match name {
            "stdout" => Ok(Self::Stdout),
            "file" => Ok(Self::File),
            "webhook" => Ok(Self::Webhook),
            "otel" | "otlp" => Ok(Self::Otel),
            "do_nothing" => Ok(Self::DoNothing),
            _ => Err("the sinks are stdout, file, webhook, otel and do_nothing".into()),
        }
    }
}

pub struct Sink(Destination);

enum Destination {
    Stdout(Dialect),
    File(PathBuf),
    Webhook(http::Endpoint),
    Otlp(otlp::Exporter),
    Nothing,
}

/// Why a chunk was not taken.
pub(crate) enum WriteError {
    /// Another try may succeed.
    Unreachable { why: String, retry_after: Option<Duration> },
    /// This many records were turned down, and would be again.
    Refused { records: u64, why: String },
    /// Whoever read stdout has left.
    Closed(io::Error),
}

impl Sink {
    /// `options` are `KEY=VALUE`. Everything is checked here, and nothing is sent.
    pub fn open(kind: SinkKind, options: &[String], dialect: Dialect) -> Result<Self, Error> {
        let mut options = Options::new(options)?;
        let destination = match kind {
            SinkKind::Stdout => Destination::Stdout(dialect),
            SinkKind::DoNothing => Destination::Nothing,
            SinkKind::Webhook => Destination::Webhook(http::webhook(&mut options, dialect)?),
            SinkKind::Otel => Destination::Otlp(otlp::Exporter::new(&mut options, dialect)?),
            SinkKind::File => {
                // GCM's manual has the second spelling.
                let path = options.text("file_path").or(options.text("filepath"));
                Destination::File(
                    path.ok_or_else(|| Error::Usage("the file sink needs -o file_path=FILE".into()))?.into(),
                )
            }
        };
        options.finish()?;
        if let Destination::File(path) = &destination {
            append(path, "").map_err(|cause| Error::Usage(format!("{}: {cause}", path.display())))?;
        }
        Ok(Self(destination))
    }

    pub(crate) fn write(&self, chunk: &Chunk) -> Result<(), WriteError> {
        match &self.0 {
            Destination::Nothing => Ok(()),
            Destination::Webhook(endpoint) => endpoint.post(chunk.array().into(), chunk.len()).map(drop),
            Destination::Otlp(exporter) => exporter.export(chunk),
            Destination::File(path) => append(path, &chunk.lines()).map_err(|cause| {
                WriteError::Unreachable { why: format!("{}: {cause}", path.display()), retry_after: None }
            }),
            Destination::Stdout(dialect) => {
                let text = if *dialect == Dialect::Gcm { chunk.array() + "\n" } else { chunk.lines() };
                io::stdout().write_all(text.as_bytes()).map_err(|cause| match cause.kind() {
                    ErrorKind::BrokenPipe => WriteError::Closed(cause),
                    _ => WriteError::Refused { records: chunk.len(), why: format!("stdout: {cause}") },
                })
            }
        }
    }
}

/// Opens the file anew each time, so that it can be rotated.
fn append(path: &Path, text: &str) -> io::Result<()> {
    let mut file = File::options().append(true).create(true).open(path)?;
    let length = file.metadata()?.len();
    // A full disk must not leave half a line for the next write to join.
    file.write_all(text.as_bytes()).inspect_err(|_| drop(file.set_len(length)))
}

/// The records of one write.
pub(crate) struct Chunk {
    collected_at: Timestamp,
    records: Vec<Value>,
    texts: Vec<String>,
    /// The length of [`Chunk::array`].
    bytes: usize,
}

impl Chunk {
    pub(crate) fn new(collected_at: Timestamp) -> Self {
        Self { collected_at, records: Vec::new(), texts: Vec::new(), bytes: 1 }
    }

    pub(crate) fn has_room(&self, json: &str, limit: usize) -> bool {
        limit == 0 || self.records.is_empty() || self.bytes + json.len() < limit
    }

    pub(crate) fn push(&mut self, json: String, record: Value) {
        self.bytes += json.len() + 1;
        self.texts.push(json);
        self.records.push(record);
    }

    pub(crate) fn len(&self) -> u64 {
        self.records.len() as u64
    }

    fn array(&self) -> String {
        format!("[{}]", self.texts.join(","))
    }

    fn lines(&self) -> String {
        self.texts.iter().flat_map(|text| [text, "\n"]).collect()
    }
}
