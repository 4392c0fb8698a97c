//! Where the history is, and what a query takes from it. A query never needs it to answer.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::Timestamp;
use qlens_history::{History, JobCounts, SourceKey, StoredJobs, StoredSamples};
use qlens_model::{Capture, Error, Needs, Snapshot, Topic};
use qlens_report::{Reading, SourceHistory, StatusRow};

use crate::cli::Cli;
use crate::config::{ConfigFile, user_folder};
use crate::sources::Input;
use crate::wording::Caveat;

/// Recordings use only a history that is named for them, never the user's own.
pub(crate) fn path(cli: &Cli, config: &ConfigFile) -> Option<PathBuf> {
    let is_recorded = cli.sources.demo || !cli.sources.from.is_empty();
    let usual = || {
        config
            .history
            .path
            .clone()
            .or_else(|| Some(user_folder("XDG_DATA_HOME", ".local/share")?.join("qlens/history.db")))
    };
    cli.reading.history.clone().or_else(|| usual().filter(|_| !is_recorded))
}

pub(crate) fn required_path(cli: &Cli, config: &ConfigFile) -> Result<PathBuf, Error> {
    path(cli, config).ok_or_else(|| {
        Error::Usage("--from and --demo never touch your own history; name one with --history FILE".into())
    })
}

pub(crate) fn recall(path: Option<&PathBuf>, readings: &mut [Reading], needs: &Needs) {
    let Some(path) = path else { return };
    for reading in readings.iter_mut() {
        let samples = StoredSamples { path: path.clone(), key: key_of(reading), with_shares: true };
        reading.history.samples = Some(Arc::new(samples));
    }
    if !needs.any(&[Topic::Plan, Topic::Past]) {
        return;
    }
    let history = History::open(path);
    for reading in readings.iter_mut().filter(|reading| reading.outcome.is_ok()) {
        let is_behind = needs.catch_up_since.is_some()
            && reading
                .outcome
                .as_ref()
                .is_ok_and(|rules| rules.snapshot().is_partial && !rules.snapshot().misses_open_jobs);
        reading.notes.extend(is_behind.then(|| Caveat::NotCaughtUp.into()));
        let recalled = match &history {
            Ok(Some(history)) => recalled(history, path, key_of(reading)).map_err(|error| error.to_string()),
            Ok(None) => {
                Ok(SourceHistory { why_no_model: Some(Caveat::NotSynced.into()), ..SourceHistory::default() })
            }
            Err(error) => Err(error.to_string()),
        };
        match recalled {
            Ok(recalled) => {
                reading.history = SourceHistory { samples: reading.history.samples.take(), ..recalled }
            }
            Err(error) => reading.notes.push(Caveat::HistoryFailed(&error).into()),
        }
    }
}

/// Of the stalest model of these sources. One that has not told its name yet is taken for the freshest of its kind.
pub(crate) fn trained_at(path: &Path, inputs: &[Input]) -> Option<Timestamp> {
    let mut live = inputs.iter().filter(|input| input.is_live()).peekable();
    live.peek()?;
    let history = History::open(path).ok()??;
    let keys = history.sources().ok()?;
    let of_input = |input: &Input| {
        let may_be_it = |key: &&SourceKey| {
            key.kind == input.source.kind() && input.name.as_ref().is_none_or(|name| *name == key.name)
        };
        keys.iter().filter(may_be_it).filter_map(|key| Some(history.model(key).ok()??.trained_at())).max()
    };
    live.filter_map(of_input).min()
}

pub(crate) fn key_of(reading: &Reading) -> SourceKey {
    SourceKey { kind: reading.kind.clone(), name: reading.name.clone() }
}

/// Refuses a reading whose source did not tell its name, since its jobs would begin a second history.
pub(crate) fn require_name(history: &History, input: &Input, capture: &Capture) -> anyhow::Result<()> {
    if input.name.is_some() || !input.source.lacks_name(capture) {
        return Ok(());
    }
    // A site that never tells it has always gone by the stand-in.
    let known = history.sources()?;
    let names: Vec<&String> =
        known.iter().filter(|key| key.kind == capture.kind).map(|key| &key.name).collect();
    if names == [&capture.name] {
        return Ok(());
    }
    let failed = capture.replies.iter().find(|reply| !reply.succeeded());
    let cause = failed.and_then(|reply| reply.stderr.lines().last()).unwrap_or("its reply is cut short");
    anyhow::bail!(Error::Unavailable(format!(
        "the cluster did not tell its name, which its history goes by ({cause}). Try again, or name the source \
         in the configuration or with `sync --as`"
    )))
}

/// Each pool's jobs as `status` counts them, for the history's samples.
pub(crate) fn job_counts(snapshot: &Snapshot) -> Vec<JobCounts> {
    let counts =
        |StatusRow { running, waiting, oldest_wait_s, .. }| JobCounts { running, waiting, oldest_wait_s };
    StatusRow::sampled(snapshot).into_iter().map(counts).collect()
}

fn recalled(history: &History, path: &Path, key: SourceKey) -> Result<SourceHistory, qlens_history::Error> {
    let model = history.model(&key)?.map(Arc::new);
    let jobs = Arc::new(StoredJobs { path: path.to_owned(), key });
    Ok(SourceHistory {
        why_no_model: model.is_none().then(|| Caveat::NotSynced.into()),
        model,
        jobs: Some(jobs),
        samples: None,
    })
}
