//! `qlens sync`.

use anyhow::{Result, bail};
use indicatif::{ProgressBar, ProgressStyle};
use jiff::Timestamp;
use qlens_history::{History, SourceKey};
use qlens_model::{Error, Needs, Note, NoteKind, words};
use qlens_report::{Moment, Report, SourceState, Sourced};

use super::Invocation;
use crate::output::{Page, say_notes};
use crate::syncing::{Sync, Synced};
use crate::{Outcome, history};

pub(super) fn run(invocation: &Invocation, since: Moment, name: Option<&str>) -> Result<Outcome> {
    if name.is_some() && invocation.sources.inputs.len() > 1 {
        bail!(Error::Usage("--as names one source; pick it with --source".into()));
    }
    let mut history = History::create(&history::required_path(invocation.cli, &invocation.config)?)?;
    let retention = invocation.config.history.retention();
    let now = Timestamp::now();
    let since = |now: Timestamp| {
        let oldest = now.checked_sub(retention).unwrap_or(now);
        since.instant(now, &invocation.cli.reading.zone()).unwrap_or(oldest).clamp(oldest, now)
    };

    let mut report =
        Report { taken_at: Timestamp::from_second(now.as_second())?, sources: Vec::new(), rows: Vec::new() };
    // Only a source's reply tells its name, which its history goes by.
    for (input, (own_name, first)) in
        invocation.sources.inputs.iter().zip(invocation.sources.capture(&Needs::default()))
    {
        let key = SourceKey { kind: input.source.kind().into(), name: name.map_or(own_name, str::to_owned) };
        let mut sync = Sync {
            history: &mut history,
            input,
            key: &key,
            changed: 0,
            notes: Vec::new(),
            progress: progress_bar(&key.name)?,
        };
        let synced = first.map_err(anyhow::Error::from).and_then(|first| {
            if name.is_none() {
                history::require_name(sync.history, input, &first)?;
            }
            sync.run(&first, since(first.taken_at), retention)
        });
        sync.progress.finish_and_clear();
        let mut state = SourceState {
            name: key.name.clone(),
            kind: key.kind.clone(),
            ok: synced.is_ok(),
            notes: sync.notes,
            ..SourceState::default()
        };
        match synced {
            Ok(row) => report.rows.push(Sourced { source: key.name, row }),
            Err(error) if invocation.sources.inputs.len() == 1 || error.is::<qlens_history::Error>() => {
                return Err(error);
            }
            Err(error) => state.notes.insert(0, Note::new(NoteKind::Failed, &[], error)),
        }
        report.sources.push(state);
    }
    let sentence = |row: &Synced| {
        format!(
            "{} in the history, after {}. {}",
            words::count(row.jobs, "job"),
            words::count(row.changed, "update"),
            row.forecast
        )
    };
    invocation.printer.print(&report, &report.rows, || {
        Page::default().items(report.rows.iter().map(|row| (&row.source, sentence(row))))
    })?;
    say_notes(&report.sources);
    Ok(Outcome::of_sources(report.sources.len(), report.sources.len() - report.rows.len()))
}

/// It is drawn only when it moves: a steady tick would wipe out ssh's prompt for a password.
fn progress_bar(name: &str) -> Result<ProgressBar> {
    if crate::verbose::is_on() {
        return Ok(ProgressBar::hidden());
    }
    let style = ProgressStyle::with_template("{prefix} [{bar:24}] {msg}")?.progress_chars("=> ");
    Ok(ProgressBar::new(2)
        .with_style(style)
        .with_prefix(crate::output::inert::for_terminal(name).into_owned()))
}
