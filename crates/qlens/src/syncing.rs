//! Filling the history from a scheduler's own past, and training the forecast.

use anyhow::Result;
use indicatif::ProgressBar;
use jiff::{SignedDuration, Timestamp};
use qlens_forecast::{Forecaster, Model};
use qlens_history::{Changes, History, Recency, SourceKey, SyncedSpan};
use qlens_model::Topic::{Capacity, Jobs, Order, Past, Plan};
use qlens_model::{Capture, Error, Needs, Note, Origin, Rules, Scenario, Snapshot, TimeLimits, Visibility};
use serde::Serialize;

use crate::sources::Input;

/// As `--since` has it by default.
const USUAL_REACH: SignedDuration = SignedDuration::from_hours(30 * 24);
/// Each window is one connection and one commit, so an interrupted sync loses no more than this.
const WINDOW: SignedDuration = SignedDuration::from_hours(7 * 24);
/// Accounting learns of a job a little late, so the end of what was read is read again.
const OVERLAP: SignedDuration = SignedDuration::from_hours(1);
/// Two machines' clocks may differ by this much without either being wrong.
const CLOCK_TOLERANCE: SignedDuration = SignedDuration::from_mins(10);

#[derive(Debug, Default, Serialize)]
pub(crate) struct Synced {
    /// How often a job was added or changed.
    pub changed: u64,
    pub jobs: u64,
    pub has_forecast: bool,
    /// The forecast's track record, or why there is no forecast.
    pub forecast: String,
}

/// What `qlens sync` does for one source, for a server to do now and then.
pub(crate) fn quietly(
    history: &mut History,
    input: &Input,
    key: &SourceKey,
    retention: SignedDuration,
) -> Result<()> {
    let first = input.capture(&Needs::default())?;
    let since = first.taken_at.checked_sub(USUAL_REACH.min(retention))?;
    Sync { history, input, key, changed: 0, notes: Vec::new(), progress: ProgressBar::hidden() }
        .run(&first, since, retention)
        .map(drop)
}

pub(crate) struct Sync<'a> {
    pub history: &'a mut History,
    pub input: &'a Input,
    pub key: &'a SourceKey,
    pub changed: u64,
    pub notes: Vec<Note>,
    pub progress: ProgressBar,
}

impl Sync<'_> {
    /// `first` is any reply of the source's, for the time on its side.
    pub(crate) fn run(
        &mut self,
        first: &Capture,
        since: Timestamp,
        retention: SignedDuration,
    ) -> Result<Synced> {
        let now = first.taken_at;
        let recency = match first.origin {
            _ if self.input.is_live() => Recency::Live,
            Origin::Requested => Recency::Snapshot,
            Origin::Files { .. } => Recency::Files,
        };
        let mut known = self.history.synced(self.key)?;
        // A clock was wrong then or is wrong now, so there is no telling how far the past was read.
        if self.input.is_live()
            && known.take_if(|known| known.until.duration_since(now) > CLOCK_TOLERANCE).is_some()
        {
            self.history.forget_synced(self.key)?;
        }
        let known = known.filter(|known| known.until >= since);
        let resume_at =
            known.map_or(since, |known| known.until.checked_sub(OVERLAP).unwrap_or(since).min(now));
        let backlog = known
            .filter(|known| since < known.from)
            .map(|known| SyncedSpan { from: since, until: known.from });
        let mut from = if backlog.is_some() { since } else { resume_at };
        let in_windows = self.input.is_live() && self.input.source.reads_past_in_windows();
        if in_windows {
            if let Some(backlog) = backlog {
                self.read_backlog(backlog)?;
            }
            self.read_onwards(SyncedSpan { from: resume_at, until: now })?;
            from = now;
        }

        self.progress.set_message("reading the queue");
        let present = self.read(&Needs::of(&[Jobs, Order, Capacity, Past, Plan]).since(Some(from)))?;
        let snapshot = present.snapshot();
        self.note_gaps(snapshot);
        // A read that may have missed something is kept, but is not counted as whole.
        let until = now.min(snapshot.taken_at);
        let is_whole = self.input.is_live() && !in_windows && !snapshot.is_partial && from <= until;
        let stretch = is_whole.then_some(SyncedSpan { from, until });
        let model = self.history.model(self.key)?;
        let counts = crate::history::job_counts(snapshot);
        let Changes(changed) = self.history.add_present(self.key, snapshot, &counts, recency, stretch)?;
        self.changed += changed;
        self.history.prune(self.key, retention, snapshot.taken_at)?;
        self.progress.inc(1);

        self.progress.set_message("training the forecast");
        let is_current = |model: &Model| {
            self.changed == 0 && snapshot.taken_at.duration_since(model.trained_at()).as_hours() < 24
        };
        let training = match model.filter(is_current) {
            Some(model) => Ok(model),
            None => self.history.train(self.key, snapshot.taken_at)?,
        };
        if let Ok(model) = &training {
            self.keep_forecasts(model, present.as_ref())?;
        }
        let forecast = match &training {
            Ok(model) => qlens_report::TrackRecord::of(model).text,
            Err(lack) => {
                format!("No forecast yet: {lack}. Sync again later, or reach further back with --since.")
            }
        };
        Ok(Synced {
            changed: self.changed,
            jobs: self.history.job_count(self.key)?,
            has_forecast: training.is_ok(),
            forecast,
        })
    }

    /// What becomes of them teaches later models how far to trust the engine's plays.
    fn keep_forecasts(&mut self, model: &Model, rules: &dyn Rules) -> Result<()> {
        let (snapshot, Ok(forecaster)) = (rules.snapshot(), Forecaster::new(model, rules)) else {
            return Ok(());
        };
        let forecasts = forecaster.of_queue(&rules.plan(Scenario::of(&TimeLimits)));
        let given = snapshot.jobs.iter().zip(forecasts).flat_map(|(job, forecasts)| {
            job.places.iter().zip(forecasts).filter_map(move |(place, given)| Some((job, place, given.ok()?)))
        });
        Ok(self.history.keep_forecasts(self.key, snapshot.taken_at, given)?)
    }

    /// From its newest end, so that what is known stays in one piece.
    fn read_backlog(&mut self, backlog: SyncedSpan) -> Result<()> {
        let windows = windows(backlog);
        self.progress.inc_length(windows.len() as u64);
        let mut is_whole = true;
        for window in windows.into_iter().rev() {
            let Some(past) = self.read_window(window)? else { break };
            is_whole &= covers(past.snapshot(), window);
            self.keep_past(past.snapshot(), is_whole.then_some(window))?;
        }
        Ok(())
    }

    /// The stretch counts as read only up to the last event that accounting told of. What follows may be empty
    /// because a clock is ahead, or because accounting is behind.
    fn read_onwards(&mut self, stretch: SyncedSpan) -> Result<()> {
        let windows = windows(stretch);
        self.progress.inc_length(windows.len() as u64);
        // A source that never had a job has only its clock to go by.
        let is_unused = self.history.job_count(self.key)? == 0;
        let (mut is_whole, mut last_event) = (true, None);
        for window in windows {
            let Some(past) = self.read_window(window)? else { break };
            let snapshot = past.snapshot();
            is_whole &= covers(snapshot, window);
            let events =
                snapshot.jobs.iter().flat_map(|job| [job.submitted, job.started, job.ended]).flatten();
            last_event = events.filter(|at| *at <= snapshot.taken_at).max().max(last_event);
            let until = last_event.or(is_unused.then_some(window.until)).map(|at| at.min(window.until));
            let until = until.filter(|until| is_whole && *until >= stretch.from);
            self.keep_past(snapshot, until.map(|until| SyncedSpan { until, ..stretch }))?;
        }
        Ok(())
    }

    /// `None` if the source keeps no account of its past.
    fn read_window(&self, window: SyncedSpan) -> Result<Option<Box<dyn Rules>>> {
        self.progress.set_message(format!("reading from {}", window.from.strftime("%-d %b")));
        let past =
            self.read(&Needs { until: Some(window.until), ..Needs::of(&[Past]).since(Some(window.from)) })?;
        Ok((past.snapshot().visibility != Visibility::Nothing).then_some(past))
    }

    fn keep_past(&mut self, past: &Snapshot, read: Option<SyncedSpan>) -> Result<()> {
        if past.is_partial {
            self.note_gaps(past);
        }
        let Changes(changed) = self.history.add_past(self.key, past, read)?;
        self.changed += changed;
        self.progress.inc(1);
        Ok(())
    }

    fn note_gaps(&mut self, snapshot: &Snapshot) {
        for note in snapshot.notes.iter().filter(|note| note.topics.contains(&Past)) {
            if !self.notes.contains(note) {
                self.notes.push(note.clone());
            }
        }
    }

    fn read(&self, needs: &Needs) -> Result<Box<dyn Rules>, Error> {
        self.input.source.parse(&self.input.capture(needs)?, needs)
    }
}

/// A source reads no further than its own present, which a clock that is set back moves.
fn covers(past: &Snapshot, window: SyncedSpan) -> bool {
    !past.is_partial && past.taken_at >= window.until
}

fn windows(whole: SyncedSpan) -> Vec<SyncedSpan> {
    let window = |from: Timestamp| SyncedSpan {
        from,
        until: from.checked_add(WINDOW).unwrap_or(whole.until).min(whole.until),
    };
    std::iter::successors(Some(window(whole.from)), |last| {
        (last.until < whole.until).then(|| window(last.until))
    })
    .collect()
}
