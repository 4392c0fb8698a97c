//! Measuring the forecast, beside simply quoting recent waits.

use std::path::Path;

use anyhow::{Context, Result, bail};
use indicatif::{ProgressBar, ProgressStyle};
use jiff::Timestamp;
use qlens_forecast::{Backtest, Prediction, Scores, Trace, WaitingScores};
use qlens_history::History;
use qlens_model::{Error, Note, NoteKind, words};
use qlens_report::{Report, SourceState, Sourced};
use serde::Serialize;

use crate::cli::Cli;
use crate::config::ConfigFile;
use crate::output::{Page, Printer, TableBuilder, inert, say_notes};
use crate::views::span;
use crate::{Outcome, history, saved};

#[derive(Debug, Default, Serialize)]
struct Measured {
    /// On arrival, `forecast` or `rolling`; for jobs that have waited, `in_use` or `recent_waits`.
    method: &'static str,
    /// For jobs that have waited, the looks at them.
    jobs: u64,
    loss: Option<f64>,
    mean_error_s: Option<f64>,
    median_error_s: Option<i64>,
    within_p90: Option<f64>,
}

/// A name, a kind, and the jobs to replay.
type NamedTrace = (String, String, Trace);

pub(super) fn run(
    trace: Option<&Path>,
    predictions: Option<&Path>,
    cli: &Cli,
    config: &ConfigFile,
    printer: &Printer,
) -> Result<Outcome> {
    let logs = match trace {
        Some(path) => vec![traced(path)?],
        None if cli.sources.server.is_some() => {
            bail!(Error::Usage("backtest reads a history file; run it where the server runs".into()))
        }
        None => remembered(cli, config)?,
    };
    if predictions.is_some() && logs.len() > 1 {
        bail!(Error::Usage("--predictions is for one source; pick it with --source".into()));
    }
    let mut report = Report {
        taken_at: Timestamp::from_second(Timestamp::now().as_second())?,
        sources: Vec::new(),
        rows: Vec::new(),
    };
    for (name, kind, Trace { records, pools, .. }) in logs {
        let bar = ProgressBar::new(0)
            .with_style(ProgressStyle::with_template("[{bar:24}] {pos}/{len} jobs")?.progress_chars("=> "));
        let backtest = qlens_forecast::backtest(&records, &pools, |done, all| {
            bar.set_length(all as u64);
            bar.set_position(done as u64);
        });
        bar.finish_and_clear();
        if let Ok(backtest) = &backtest {
            predictions
                .map(|path| {
                    write(path, &backtest.predictions)
                        .with_context(|| format!("cannot write {}", path.display()))
                })
                .transpose()?;
            report.rows.extend(measured(backtest).map(|row| Sourced { source: name.clone(), row }));
        }
        let notes =
            Vec::from_iter(backtest.as_ref().err().map(|cause| Note::new(NoteKind::NoHistory, &[], cause)));
        report.sources.push(SourceState {
            name,
            kind,
            ok: backtest.is_ok(),
            notes,
            ..SourceState::default()
        });
    }
    if !report.rows.is_empty() {
        printer.print(&report, &report.rows, || page(&report.rows))?;
    }
    say_notes(&report.sources);
    Ok(Outcome::of_sources(report.sources.len(), report.sources.iter().filter(|source| !source.ok).count()))
}

fn measured(backtest: &Backtest) -> impl Iterator<Item = Measured> {
    let on_arrival = |(method, scores)| {
        let Scores { jobs, loss, mean_error_s, median_error_s, within_p90 } = scores;
        Measured { method, jobs, loss, mean_error_s, median_error_s, within_p90 }
    };
    let in_use = backtest.in_use;
    let waiting = move |(method, scores): (_, WaitingScores)| Measured {
        method,
        jobs: in_use.looks,
        loss: Some(scores.loss),
        mean_error_s: Some(scores.mean_error_s),
        median_error_s: Some(scores.median_error_s),
        within_p90: scores.within_p90,
    };
    let waiting = [("in_use", in_use.learned), ("recent_waits", in_use.baseline)].map(waiting);
    let on_arrival = [("forecast", backtest.forecast), ("rolling", backtest.rolling)].map(on_arrival);
    on_arrival.into_iter().chain(waiting.into_iter().filter(|row| row.jobs > 0))
}

fn traced(path: &Path) -> Result<NamedTrace, Error> {
    let (name, body) = saved::body(path)?;
    let text = body.text().map_err(|cause| Error::unreadable(&name, cause))?;
    let trace = qlens_forecast::parse_swf(&text).map_err(|cause| Error::unreadable(&name, cause))?;
    Ok((name.rsplit('/').next().unwrap_or_default().to_owned(), "swf".into(), trace))
}

fn remembered(cli: &Cli, config: &ConfigFile) -> Result<Vec<NamedTrace>> {
    let history = History::open(&history::required_path(cli, config)?)?;
    let picked = &cli.sources.source;
    let mut logs = Vec::new();
    if let Some(history) = &history {
        for key in history
            .sources()?
            .into_iter()
            .filter(|key| picked.is_empty() || picked.contains(&key.name) || picked.contains(&key.kind))
        {
            let trace = Trace { records: history.jobs(&key, None)?, pools: history.pool_sizes(&key)? };
            logs.push((key.name, key.kind, trace));
        }
    }
    if logs.is_empty() {
        bail!("the history holds no such source; run `qlens sync` first, or name a trace");
    }
    Ok(logs)
}

fn write(path: &Path, predictions: &[Prediction]) -> Result<()> {
    let mut writer = csv::Writer::from_path(path)?;
    writer.write_record(["job_id", "p10_s", "p50_s", "p90_s"])?;
    for Prediction { id, p10_s, p50_s, p90_s, .. } in predictions {
        writer.serialize((inert::for_spreadsheet(id), p10_s, p50_s, p90_s))?;
    }
    Ok(writer.flush()?)
}

fn page(rows: &[Sourced<Measured>]) -> Page {
    let table = TableBuilder::of(rows)
        .section("SOURCE", |row| row.source.clone())
        .column(
            "JOBS",
            |row| if matches!(row.method, "forecast" | "rolling") { "on arrival" } else { "that wait" },
        )
        .column("METHOD", |row| {
            if matches!(row.method, "forecast" | "in_use") { "learned" } else { "recent waits" }
        })
        .number("SCORED", |row| words::grouped(row.jobs))
        .number("LOSS", |row| row.loss.map(|loss| format!("{loss:.3}")).unwrap_or_default())
        .number("MEDIAN ERROR", |row| span(row.median_error_s))
        .number("MEAN ERROR", |row| span(row.mean_error_s.map(|seconds| seconds as i64)))
        .number("WITHIN P90", |row| {
            row.within_p90.map(|share| format!("{:.1}%", share * 100.0)).unwrap_or_default()
        });
    Page::default().table(table).aside(
        "Each is forecast from what was known then, and jobs that wait as after a daily sync, with each user's day \
         counted once. The scheduler's rules play no part here. A lower LOSS is better, and WITHIN P90 should be 90%.",
    )
}
