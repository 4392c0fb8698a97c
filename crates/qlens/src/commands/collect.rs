//! `qlens collect`: the rows of a report, sent to a sink as records.

use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use qlens_export::{Collector, Dialect, Level, Round, Sink, SinkKind, Tally};
use qlens_model::Error;
use qlens_report::questions::{self, Terms};
use qlens_report::{Report, SourceState};
use serde::Serialize;

use super::Session;
use crate::Outcome;
use crate::output::{say, say_notes};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// What the records describe
    kind: Kind,
    /// Where they go: stdout, file, webhook, otel or do_nothing
    #[arg(long, value_name = "NAME", default_value = "stdout")]
    sink: SinkKind,
    /// An option of the sink, such as file_path=FILE, url=URL or otel_endpoint=URL. Repeatable
    #[arg(short = 'o', long = "sink-opt", value_name = "KEY=VALUE")]
    sink_options: Vec<String>,
    /// Send one round and leave, with status 1 if any record was dropped
    #[arg(long)]
    once: bool,
    /// From the start of one round to the start of the next
    #[arg(long, value_name = "SPAN", default_value = "120s", value_parser = interval)]
    interval: Duration,
    /// Further tries of a write that fails
    #[arg(long, value_name = "N", default_value_t = 2)]
    retries: u32,
    /// The most JSON in one write, such as 500k; 0 for a whole round
    #[arg(long, value_name = "BYTES", default_value = "1M", value_parser = bytes)]
    chunk_size: usize,
}

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
enum Kind {
    /// Each waiting job's priority, with every factor
    Priority,
    /// Each waiting job's place, reason and start
    Queue,
    /// Each pool's capacity, demand and diagnosis
    Pools,
    /// The fair-share tree
    Shares,
    /// Each node or runner
    Nodes,
}

pub(super) fn interval(text: &str) -> Result<Duration, String> {
    Some(qlens_report::parse_span(text)?)
        .filter(|span| span.as_secs() > 0)
        .ok_or_else(|| "the shortest interval is 1 second".into())
}

pub(super) fn bytes(text: &str) -> Result<usize, String> {
    let text = text.trim();
    let (digits, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let scale = match unit {
        "" => Some(1),
        "k" | "K" => Some(1000),
        "M" => Some(1_000_000),
        _ => None,
    };
    let bytes = scale.and_then(|scale| digits.parse::<usize>().ok()?.checked_mul(scale));
    bytes.ok_or_else(|| "give a number of bytes, such as 4096, 500k or 1M".into())
}

/// A collector that was told to stop has done its work, whatever it lost on the way.
pub(super) fn outcome(tally: Tally, once: bool) -> Outcome {
    if once && tally.dropped + tally.unread > 0 { Outcome::NoAnswer } else { Outcome::Answered }
}

pub(super) fn run(session: &Session, args: &Args) -> Result<Outcome> {
    let collector = Collector {
        sink: Sink::open(args.sink, &args.sink_options, Dialect::Qlens)?,
        interval: (!args.once).then_some(args.interval),
        retries: args.retries,
        chunk_bytes: args.chunk_size,
        log: &|level, text| match level {
            Level::Info => {}
            Level::Warning => say("warning", text),
            Level::Error => say("error", text),
        },
    };
    let (mut is_first, mut is_partial) = (true, false);
    let tally = collector.run::<anyhow::Error>(|now| {
        let (round, mut sources) = read(session, args.kind, now)?;
        is_partial = sources.iter().any(|source| !source.ok);
        // Notes would fill a log, so later rounds tell only of failures.
        if !std::mem::take(&mut is_first) {
            sources.retain(|source| !source.ok);
        }
        say_notes(&sources);
        Ok(round)
    })?;
    Ok(match outcome(tally, args.once) {
        Outcome::Answered if args.once && is_partial => Outcome::Partial,
        outcome => outcome,
    })
}

fn read(session: &Session, kind: Kind, now: Timestamp) -> Result<(Round, Vec<SourceState>), Error> {
    fn round<Row: Serialize + 'static>(
        name: &'static str,
        report: Report<Row>,
        now: Timestamp,
    ) -> (Round, Vec<SourceState>) {
        let sources = report.sources.clone();
        (Box::new(qlens_export::records(name, report, now)), sources)
    }
    let terms = &Terms { all: true, ..session.terms(None) };
    let round = match kind {
        Kind::Priority => {
            session.ask(&questions::PRIORITY, terms).map(|report| round("priority", report, now))
        }
        Kind::Queue => session.ask(&questions::QUEUE, terms).map(|report| round("queue", report, now)),
        Kind::Pools => session.ask(&questions::STATUS, terms).map(|report| round("pools", report, now)),
        Kind::Shares => session.ask(&questions::SHARES, terms).map(|report| round("shares", report, now)),
        Kind::Nodes => session.ask(&questions::NODES, terms).map(|report| round("nodes", report, now)),
    };
    round.map_err(|unanswered| unanswered.error)
}
