use std::io::BufRead;
use std::ops::ControlFlow;

use anyhow::Result;
use jiff::Timestamp;
use qlens_kueue::tournament::{self, RoundFilter};
use qlens_model::{Body, Error};
use qlens_report::{SourceState, Sourced};

use crate::cli::{Cli, TournamentFlags};
use crate::output::{Printer, say_notes};
use crate::wording::Caveat;
use crate::{Outcome, saved, views};

const SOURCE: &str = "kueue";

/// Each row is written as it is read, so memory does not grow with the log.
pub(super) fn run(flags: &TournamentFlags, cli: &Cli, printer: &Printer) -> Result<Outcome> {
    let (zone, now) = (cli.reading.zone(), cli.reading.now.unwrap_or_else(Timestamp::now));
    let filter = RoundFilter {
        workload: flags.workload.clone(),
        queue: flags.queue.clone().or(cli.view.pool.first().cloned()),
        cohort: flags.cohort.clone(),
        since: flags.since.and_then(|since| since.instant(now, &zone)),
        until: flags.until.and_then(|until| until.instant(now, &zone)),
    };
    let unreadable = |cause| Error::unreadable(saved::name(&flags.log), cause);
    let log: Box<dyn BufRead> = match flags.log.to_str() {
        Some("-") if cli.sources.demo => Box::new(tournament::demo_log().reader().map_err(unreadable)?),
        Some("-") => Box::new(Body::follow(saved::stdin()).map_err(unreadable)?),
        _ => Box::new(Body::File(flags.log.clone()).reader().map_err(unreadable)?),
    };
    let mut stream = printer.stream();
    let (mut written, mut last, mut rows) = (Ok(()), None, 0);
    let notes = tournament::read(log, &filter, |round| {
        (last, rows) = (last.max(round.last_at.or(round.at)), rows + 1);
        let row = Sourced { source: SOURCE.into(), row: round };
        written = stream.add(&row, || views::round(&row, &zone));
        if written.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    });
    written?;
    let mut notes = notes.map_err(unreadable)?;
    // The log's own fault is no answer; a filter that matches nothing is an empty one.
    if rows == 0 && !notes.is_empty() {
        let faults: Vec<String> = notes.into_iter().map(|note| note.text).collect();
        return Err(Error::Unavailable(faults.join(" ")).into());
    }
    notes.extend((rows == 0).then(|| Caveat::NoCycleMatches.into()));
    notes.extend(cli.sources.demo.then(|| Caveat::Demo.into()).filter(|_| flags.log.as_os_str() == "-"));
    let sources = [SourceState {
        name: SOURCE.into(),
        kind: SOURCE.into(),
        ok: true,
        taken_at: last,
        notes,
        ..SourceState::default()
    }];
    stream.finish(last.unwrap_or(now), &sources)?;
    say_notes(&sources);
    Ok(Outcome::Answered)
}
