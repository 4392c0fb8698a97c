//! The last reading of each source. Each is polled by a thread of its own, so one that hangs delays
//! no other, and no request ever reaches a scheduler.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, RwLock, Weak};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use qlens_export::{Health, Metrics};
use qlens_model::{Classes, Error, words};
use qlens_report::Reading;
use serde::Serialize;

use crate::api::Reply;

/// Bounds the memory that kept replies take.
const MOST_KEPT_BYTES: usize = 64 << 20;
const MOST_KEPT_REPLIES: usize = 2000;

/// One source, and how to read it.
pub struct Feed {
    /// What it is called until it has answered, since a cluster names itself.
    pub name: String,
    pub kind: String,
    /// `None` for a recording, which is read once.
    pub interval: Option<Duration>,
    /// In the demo, whose jobs the page shows as the viewer's own.
    pub demo_user: Option<String>,
    pub poll: Box<dyn FnMut() -> Polled + Send>,
}

pub struct Polled {
    pub reading: Reading,
    pub rate_limit_remaining: Option<u64>,
}

/// Everything as of one poll. It never changes, so what is worked out from it can be kept with it.
#[derive(Default)]
pub(crate) struct State {
    pub readings: Vec<Reading>,
    pub health: Vec<Health>,
    kept: Mutex<HashMap<String, Arc<OnceLock<Reply>>>>,
}

impl State {
    /// The place for the reply to one request. Many who ask the same at once share one answer.
    pub(crate) fn kept(&self, request: &str) -> Arc<OnceLock<Reply>> {
        let mut kept = self.kept.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(place) = kept.get(request) {
            return Arc::clone(place);
        }
        let bytes: usize = kept
            .iter()
            .map(|(request, place)| request.len() + place.get().map_or(0, |reply| reply.body.len()))
            .sum();
        if bytes > MOST_KEPT_BYTES || kept.len() >= MOST_KEPT_REPLIES {
            kept.clear();
        }
        Arc::clone(kept.entry(request.to_owned()).or_default())
    }

    /// Every source has been tried, and at least one has answered.
    pub(crate) fn is_ready(&self) -> bool {
        let has_answer =
            self.readings.is_empty() || self.readings.iter().any(|reading| reading.outcome.is_ok());
        has_answer && self.health.iter().all(|health| health.poll_duration.is_some())
    }
}

/// How a source is read, as `/api/v1/about` tells it.
#[derive(Serialize)]
pub(crate) struct Schedule<'a> {
    name: &'a str,
    kind: &'a str,
    interval_s: Option<u64>,
    demo_user: Option<&'a str>,
}

pub(crate) struct Board {
    /// Each feed's interval and demo user.
    feeds: Vec<(Option<Duration>, Option<String>)>,
    state: RwLock<Arc<State>>,
    /// Held while the next state is made, so that readers wait only for the swap.
    posting: Mutex<()>,
    /// With the state that they are of. They take several plans, which no other answer waits for.
    metrics: Mutex<(Weak<State>, Metrics)>,
    classes: Classes,
    log: fn(&str),
}

impl Board {
    pub(crate) fn start(feeds: Vec<Feed>, classes: Classes, log: fn(&str)) -> Arc<Self> {
        let unread = |feed: &Feed| {
            Reading::new(
                &feed.name,
                &feed.kind,
                Err(Error::Unavailable("the server has not read it yet".into())),
            )
        };
        let unknown =
            |feed: &Feed| Health { source: feed.name.clone(), kind: feed.kind.clone(), ..Health::default() };
        let state = State {
            readings: feeds.iter().map(unread).collect(),
            health: feeds.iter().map(unknown).collect(),
            ..State::default()
        };
        let board = Arc::new(Self {
            feeds: feeds.iter().map(|feed| (feed.interval, feed.demo_user.clone())).collect(),
            state: RwLock::new(Arc::new(state)),
            posting: Mutex::default(),
            metrics: Mutex::default(),
            classes,
            log,
        });
        for (index, mut feed) in feeds.into_iter().enumerate() {
            let board = Arc::clone(&board);
            std::thread::spawn(move || {
                loop {
                    let began = Instant::now();
                    // A fault in one reading must show as a failed poll, not as data that quietly ages.
                    let polled = std::panic::catch_unwind(std::panic::AssertUnwindSafe(&mut feed.poll))
                        .unwrap_or_else(|_| {
                            let fault = Error::Unavailable(
                                "qlens itself failed on its reply; please report this".into(),
                            );
                            Polled {
                                reading: Reading::new(&feed.name, &feed.kind, Err(fault)),
                                rate_limit_remaining: None,
                            }
                        });
                    board.post(index, polled, began.elapsed());
                    // The histogram of waits must see each poll, not only those that are scraped.
                    drop(board.current_metrics());
                    let Some(interval) = feed.interval else { break };
                    // A scheduler that is slow to answer still gets half an interval of rest.
                    std::thread::sleep(interval.saturating_sub(began.elapsed()).max(interval / 2));
                }
            });
        }
        board
    }

    pub(crate) fn state(&self) -> Arc<State> {
        Arc::clone(&self.state.read().unwrap_or_else(PoisonError::into_inner))
    }

    pub(crate) fn schedules<'a>(&'a self, state: &'a State) -> Vec<Schedule<'a>> {
        let feeds = state.readings.iter().zip(&self.feeds);
        feeds
            .map(|(Reading { name, kind, .. }, (interval, demo_user))| Schedule {
                name,
                kind,
                interval_s: interval.map(|interval| interval.as_secs()),
                demo_user: demo_user.as_deref(),
            })
            .collect()
    }

    pub(crate) fn metrics(&self) -> String {
        self.current_metrics().1.render(&self.state().health, Timestamp::now())
    }

    fn current_metrics(&self) -> MutexGuard<'_, (Weak<State>, Metrics)> {
        let mut kept = self.metrics.lock().unwrap_or_else(PoisonError::into_inner);
        let state = self.state();
        if kept.0.as_ptr() != Arc::as_ptr(&state) {
            *kept = (Arc::downgrade(&state), Metrics::new(&state.readings, &self.classes, &kept.1));
        }
        kept
    }

    fn post(&self, index: usize, Polled { mut reading, rate_limit_remaining }: Polled, took: Duration) {
        let _posting = self.posting.lock().unwrap_or_else(PoisonError::into_inner);
        let (before, now) = (self.state(), Timestamp::now());
        let (mut readings, mut health) = (before.readings.clone(), before.health.clone());
        let (last, known) = (&before.readings[index], &before.health[index]);
        let is_up = reading.outcome.is_ok();
        if !is_up
            || readings.iter().enumerate().any(|(other, taken)| other != index && taken.name == reading.name)
        {
            reading.name.clone_from(&last.name);
        }
        match &reading.outcome {
            Err(error) if known.is_up || known.poll_duration.is_none() => {
                (self.log)(&format!("{}: {error}", reading.name))
            }
            Ok(_) if !known.is_up => (self.log)(&format!("{}: answering", reading.name)),
            _ => {}
        }
        if let (Err(error), Some(success)) = (reading.outcome.clone(), known.last_success) {
            reading = last.clone();
            reading.notes.truncate(last.notes.len() - usize::from(last.is_stale));
            reading.notes.push(format!(
                "Stale: this is {} old, because {error}",
                words::duration(now.duration_since(success))
            ));
            reading.is_stale = true;
        }
        health[index] = Health {
            source: reading.name.clone(),
            kind: reading.kind.clone(),
            is_up,
            poll_duration: Some(took),
            last_success: if is_up { Some(now) } else { known.last_success },
            rate_limit_remaining,
        };
        readings[index] = reading;
        *self.state.write().unwrap_or_else(PoisonError::into_inner) =
            Arc::new(State { readings, health, kept: Mutex::default() });
    }
}
