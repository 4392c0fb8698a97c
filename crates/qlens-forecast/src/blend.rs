//! How far a forecast goes by the engine's plays, and how far by what was learned from waits.

use std::array::from_fn;

use jiff::Timestamp;
use qlens_model::{NoteKind, Snapshot, Topic};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::track_record::censored_loss;

/// The weights of the plays among which one is chosen are so many steps apart, from 0 to 1.
const STEPS: usize = 10;
/// Waits are averaged in logarithms, from this many seconds.
const KNEE_S: f32 = 5.0;
/// About the loss of ten forecasts.
const PULL_OF_FIRST_GUESS: f32 = 3.0;

/// The two halves of a forecast: quantiles of the seconds still to wait.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct ForecastParts {
    pub learned: [f32; 3],
    pub played: [f32; 3],
}

impl ForecastParts {
    /// A rule that the plays lack can only hold a job back. So they may put off its p90, and not hasten it.
    pub(crate) fn only_delaying(mut self) -> Self {
        self.played[2] = self.played[2].max(self.learned[2]);
        self
    }

    pub(crate) fn blended(&self, weight: f32) -> [f32; 3] {
        from_fn(|quantile| {
            let [learned, played] =
                [self.learned, self.played].map(|waits| (waits[quantile] / KNEE_S).ln_1p());
            KNEE_S * (learned + weight * (played - learned)).exp_m1()
        })
    }
}

/// Whether something that the plan goes by, such as the limits, could not be read.
pub(crate) fn lacks_rules(snapshot: &Snapshot) -> bool {
    let is_gap = |kind| matches!(kind, NoteKind::Unread | NoteKind::Hidden);
    snapshot.notes.iter().any(|note| note.topics.contains(&Topic::Plan) && is_gap(note.kind))
}

/// A forecast that was given for a job which has started since, or still waits.
#[derive(Debug, Clone)]
pub struct PastForecast {
    pub user: Option<String>,
    pub at: Timestamp,
    pub parts: ForecastParts,
    pub started: Option<Timestamp>,
}

/// The loss that past forecasts would have had with each weight. A user's jobs count once at each instant.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct BlendLosses([f32; STEPS + 1]);

impl BlendLosses {
    pub(crate) fn of(past: &[PastForecast], now: Timestamp) -> Self {
        let mut counts = FxHashMap::<_, f32>::default();
        past.iter().for_each(|given| *counts.entry((&given.user, given.at)).or_default() += 1.0);
        let loss = |given: &PastForecast, weight: f32| {
            let since = |at: Timestamp| at.duration_since(given.at).as_secs_f32().max(0.0);
            let wait = given.started.filter(|at| *at < now).map(since);
            censored_loss(given.parts.blended(weight), wait, since(now)) / counts[&(&given.user, given.at)]
        };
        Self(from_fn(|step| past.iter().map(|given| loss(given, step as f32 / STEPS as f32)).sum()))
    }

    /// The weight with the least loss, held near the first guess until there are enough forecasts to move it.
    pub(crate) fn weight(&self, snapshot: &Snapshot, has_networks: bool) -> f32 {
        let first_guess = match (lacks_rules(snapshot), has_networks) {
            (true, _) => 0.2,
            (false, true) => 0.6,
            (false, false) => 0.8,
        };
        let cost = |(step, loss): (usize, &f32)| {
            let weight = step as f32 / STEPS as f32;
            (weight, loss + PULL_OF_FIRST_GUESS * (weight - first_guess).powi(2))
        };
        self.0
            .iter()
            .enumerate()
            .map(cost)
            .min_by(|a, b| a.1.total_cmp(&b.1))
            .map_or(0.0, |(weight, _)| weight)
    }
}
