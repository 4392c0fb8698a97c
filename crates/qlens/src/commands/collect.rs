//! `qlens collect`: the rows of a report, sent to a sink as records.

use anyhow::Result;
use jiff::Timestamp;
use qlens_export::{Collector, Dialect, Level, RecordCounts, RoundRecords, Sink};
use qlens_model::Error;
use qlens_report::questions::{self, Terms};
use qlens_report::{Report, SourceState};
use serde::Serialize;

use super::Invocation;
use crate::Outcome;
use crate::cli::{CollectArgs, RecordKind};
use crate::output::{say, say_notes};

/// A collector that was told to stop has done its work, whatever it lost on the way.
pub(super) fn outcome(tally: RecordCounts, once: bool) -> Outcome {
    if once && tally.dropped + tally.unread > 0 { Outcome::NoAnswer } else { Outcome::Answered }
}

pub(super) fn run(invocation: &Invocation, args: &CollectArgs) -> Result<Outcome> {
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
        let (round, mut sources) = read(invocation, args.kind, now)?;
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

fn read(
    invocation: &Invocation,
    kind: RecordKind,
    now: Timestamp,
) -> Result<(RoundRecords, Vec<SourceState>), Error> {
    fn round<Row: Serialize + 'static>(
        name: &'static str,
        report: Report<Row>,
        now: Timestamp,
    ) -> (RoundRecords, Vec<SourceState>) {
        let sources = report.sources.clone();
        (Box::new(qlens_export::records(name, report, now)), sources)
    }
    let terms = &Terms { all: true, ..invocation.terms(None) };
    let round = match kind {
        RecordKind::Priority => {
            invocation.ask(&questions::PRIORITY, terms).map(|answer| round("priority", answer.report, now))
        }
        RecordKind::Queue => {
            invocation.ask(&questions::QUEUE, terms).map(|report| round("queue", report, now))
        }
        RecordKind::Pools => {
            invocation.ask(&questions::STATUS, terms).map(|report| round("pools", report, now))
        }
        RecordKind::Shares => {
            invocation.ask(&questions::SHARES, terms).map(|report| round("shares", report, now))
        }
        RecordKind::Nodes => {
            invocation.ask(&questions::NODES, terms).map(|report| round("nodes", report, now))
        }
    };
    round.map_err(|unanswered| unanswered.error)
}
