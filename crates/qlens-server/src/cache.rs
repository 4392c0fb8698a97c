//! The last reading of each source. Each is polled by a thread of its own, so one that hangs delays
//! no other, and no request ever reaches a scheduler.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, RwLock, Weak};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use qlens_export::{Health, Metrics};
use qlens_model::{Classes, Error, NoteKind};
use qlens_report::Reading;

use crate::reply::JsonReply;
use crate::wire::SourceSchedule;
use crate::wording::Caveat;

/// Bounds the memory that kept replies take.
const MOST_KEPT_BYTES: usize = 64 << 20;
const MOST_KEPT_REPLIES: usize = 2000;

/// One source, and how to read it.
pub struct PolledSource {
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
pub(crate) struct CacheState {
    pub readings: Vec<Reading>,
    pub health: Vec<Health>,
    kept: Mutex<HashMap<String, Arc<OnceLock<JsonReply>>>>,
}

impl CacheState {
    /// The place for the reply to one request. Many who ask the same at once share one answer.
    pub(crate) fn kept(&self, request: &str) -> Arc<OnceLock<JsonReply>> {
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

/// What the polling threads write, and requests read.
pub(crate) struct ReadingCache {
    /// Each source's interval and demo user.
    sources: Vec<(Option<Duration>, Option<String>)>,
    state: RwLock<Arc<CacheState>>,
    /// Held while the next state is made, so that readers wait only for the swap.
    storing: Mutex<()>,
    /// With the state that they are of. They take several plans, which no other answer waits for.
    metrics: Mutex<(Weak<CacheState>, Metrics)>,
    classes: Classes,
    log: fn(&str),
}

impl ReadingCache {
    pub(crate) fn start(sources: Vec<PolledSource>, classes: Classes, log: fn(&str)) -> Arc<Self> {
        let unread = |source: &PolledSource| {
            Reading::new(
                &source.name,
                &source.kind,
                Err(Error::NotReadYet("the server has not read it yet".into())),
            )
        };
        let unknown = |source: &PolledSource| Health {
            source: source.name.clone(),
            kind: source.kind.clone(),
            ..Health::default()
        };
        let state = CacheState {
            readings: sources.iter().map(unread).collect(),
            health: sources.iter().map(unknown).collect(),
            ..CacheState::default()
        };
        let cache = Arc::new(Self {
            sources: sources.iter().map(|source| (source.interval, source.demo_user.clone())).collect(),
            state: RwLock::new(Arc::new(state)),
            storing: Mutex::default(),
            metrics: Mutex::default(),
            classes,
            log,
        });
        for (index, mut source) in sources.into_iter().enumerate() {
            let cache = Arc::clone(&cache);
            std::thread::spawn(move || {
                loop {
                    let began = Instant::now();
                    // A fault in one reading must show as a failed poll, not as data that quietly ages.
                    let polled = std::panic::catch_unwind(std::panic::AssertUnwindSafe(&mut source.poll))
                        .unwrap_or_else(|_| {
                            let fault = Error::Unavailable(
                                "qlens itself failed on its reply; please report this".into(),
                            );
                            Polled {
                                reading: Reading::new(&source.name, &source.kind, Err(fault)),
                                rate_limit_remaining: None,
                            }
                        });
                    cache.store(index, polled, began.elapsed());
                    // The histogram of waits must see each poll, not only those that are scraped.
                    drop(cache.current_metrics());
                    let Some(interval) = source.interval else { break };
                    // A scheduler that is slow to answer still gets half an interval of rest.
                    std::thread::sleep(interval.saturating_sub(began.elapsed()).max(interval / 2));
                }
            });
        }
        cache
    }

    pub(crate) fn state(&self) -> Arc<CacheState> {
        Arc::clone(&self.state.read().unwrap_or_else(PoisonError::into_inner))
    }

    pub(crate) fn schedules<'a>(&'a self, state: &'a CacheState) -> Vec<SourceSchedule<'a>> {
        let sources = state.readings.iter().zip(&self.sources);
        sources
            .map(|(Reading { name, kind, .. }, (interval, demo_user))| SourceSchedule {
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

    fn current_metrics(&self) -> MutexGuard<'_, (Weak<CacheState>, Metrics)> {
        let mut kept = self.metrics.lock().unwrap_or_else(PoisonError::into_inner);
        let state = self.state();
        if kept.0.as_ptr() != Arc::as_ptr(&state) {
            *kept = (Arc::downgrade(&state), Metrics::new(&state.readings, &self.classes, &kept.1));
        }
        kept
    }

    fn store(&self, index: usize, Polled { mut reading, rate_limit_remaining }: Polled, took: Duration) {
        let _storing = self.storing.lock().unwrap_or_else(PoisonError::into_inner);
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
        if let (Err(cause), Some(success)) = (reading.outcome.clone(), known.last_success) {
            reading = last.clone();
            reading.notes.retain(|note| note.kind != NoteKind::Stale);
            reading.notes.push(Caveat::Stale { age: now.duration_since(success), cause }.into());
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
            Arc::new(CacheState { readings, health, kept: Mutex::default() });
    }
}
