//! The last reading of each source. Each is polled by a thread of its own, so one that hangs delays
//! no other, and no request ever reaches a scheduler.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use qlens_export::{Health, Metrics};
use qlens_model::{Classes, Error, NoteKind};
use qlens_report::Reading;
use tokio::sync::OnceCell;

use crate::callers::Caller;
use crate::reply::JsonReply;
use crate::wire::SourceSchedule;
use crate::wording::{Caveat, Gap};
use crate::{OwnViews, locked};

/// Bounds the memory that kept replies take.
const MOST_KEPT_BYTES: usize = 16 << 20;
const MOST_KEPT_REPLIES: usize = 2000;
/// Replies larger than this are the first to go.
const SMALL_REPLY_BYTES: usize = 256 << 10;
/// A reading is stale once it is two intervals and this much old, whatever has kept the next from coming.
const POLL_ALLOWANCE: Duration = Duration::from_secs(15);

/// One source, and how to read it.
pub struct PolledSource {
    /// What it is called until it has answered, since a cluster names itself.
    pub name: String,
    /// The name is settled, by the configuration or a recording.
    pub is_named: bool,
    pub kind: String,
    /// `None` for a recording, which is read once.
    pub interval: Option<Duration>,
    /// In the demo, whose jobs the page shows as the viewer's own.
    pub demo_user: Option<String>,
    pub poll: Box<dyn FnMut() -> Polled + Send>,
}

pub struct Polled {
    pub reading: Reading,
    /// For a private source, what those who may not see all of it get instead.
    pub own_views: Option<Arc<OwnViews>>,
    pub rate_limit_remaining: Option<u64>,
}

/// How the reads of one source stand.
#[derive(Clone)]
pub(crate) struct Polling {
    interval: Option<Duration>,
    demo_user: Option<String>,
    own_views: Option<Arc<OwnViews>>,
    /// It has a name of the configuration's, or has told its own.
    pub is_named: bool,
    /// When the last good poll began.
    read_at: Option<Instant>,
    /// When its reading is to be marked as stale, or the age in that mark renewed.
    overdue_at: Option<Instant>,
}

impl Polling {
    /// `None` for a recording, which does not age.
    pub(crate) fn read_age(&self) -> Option<Duration> {
        self.interval.and(self.read_at).map(|read_at| read_at.elapsed())
    }
}

/// Everything as of one poll. It never changes, so what is worked out from it can be kept with it.
#[derive(Default)]
pub(crate) struct CacheState {
    pub readings: Vec<Reading>,
    pub health: Vec<Health>,
    pub polling: Vec<Polling>,
    kept: Mutex<HashMap<String, Arc<OnceCell<JsonReply>>>>,
}

impl CacheState {
    /// The place for the reply to one request. Many who ask the same at once share one answer.
    pub(crate) fn kept(&self, request: &str) -> Arc<OnceCell<JsonReply>> {
        if let Some(place) = locked(&self.kept).get(request) {
            return Arc::clone(place);
        }
        self.trim();
        Arc::clone(locked(&self.kept).entry(request.to_owned()).or_default())
    }

    /// Due with each new reply too, since many places can be taken before any is filled.
    pub(crate) fn trim(&self) {
        let mut kept = locked(&self.kept);
        let size = |place: &OnceCell<JsonReply>| place.get().map_or(0, |reply| reply.body.len());
        let is_full = |kept: &HashMap<String, Arc<_>>| {
            let bytes: usize = kept.iter().map(|(request, place)| request.len() + size(place)).sum();
            bytes > MOST_KEPT_BYTES || kept.len() >= MOST_KEPT_REPLIES
        };
        if is_full(&kept) {
            kept.retain(|_, place| size(place) <= SMALL_REPLY_BYTES);
            if is_full(&kept) {
                kept.clear();
            }
        }
    }

    pub(crate) fn forget(&self, request: &str) {
        locked(&self.kept).remove(request);
    }

    /// A copy to change, without the replies.
    fn successor(&self) -> Self {
        let (readings, health, polling) = (self.readings.clone(), self.health.clone(), self.polling.clone());
        Self { readings, health, polling, kept: Mutex::default() }
    }

    /// Keeps a source's last good reading, and says how old it is and why.
    fn mark_stale(&mut self, index: usize, cause: Error, now: Instant) {
        let (reading, polling) = (&mut self.readings[index], &mut self.polling[index]);
        let age = polling.read_at.and_then(|read_at| now.duration_since(read_at).try_into().ok());
        reading.notes.retain(|note| note.kind != NoteKind::Stale);
        reading.notes.push(Caveat::Stale { age: age.unwrap_or_default(), cause }.into());
        reading.is_stale = true;
        self.health[index].is_up = false;
        polling.overdue_at = polling.interval.and_then(|interval| overdue_at(now, interval));
    }

    /// The one place where it is decided what a caller sees.
    pub(crate) fn readings_for(&self, caller: &Caller) -> Vec<Reading> {
        let seen = |(shared, polling): (&Reading, &Polling)| {
            let Some((views, audience)) = polling.own_views.as_ref().zip(caller.audience_in(&shared.kind))
            else {
                return shared.clone();
            };
            let mut own = views.of(audience);
            (own.name, own.notes, own.is_stale) =
                (shared.name.clone(), shared.notes.clone(), shared.is_stale);
            own
        };
        self.readings.iter().zip(&self.polling).map(seen).collect()
    }

    pub(crate) fn schedules(&self, caller: &Caller) -> Vec<SourceSchedule<'_>> {
        (self.readings.iter().zip(&self.polling))
            .map(|(Reading { name, kind, .. }, polling)| SourceSchedule {
                name,
                kind,
                interval_s: polling.interval.map(|interval| interval.as_secs()),
                demo_user: polling.demo_user.as_deref(),
                own_jobs_only: polling.own_views.is_some() && caller.audience_in(kind).is_some(),
            })
            .collect()
    }

    /// Every source has been tried, and at least one has answered.
    pub(crate) fn is_ready(&self) -> bool {
        let has_answer =
            self.readings.is_empty() || self.readings.iter().any(|reading| reading.outcome.is_ok());
        has_answer && self.health.iter().all(|health| health.poll_duration.is_some())
    }
}

fn overdue_at(since: Instant, interval: Duration) -> Option<Instant> {
    since.checked_add(interval.saturating_mul(2).saturating_add(POLL_ALLOWANCE))
}

/// What the polling threads write, and requests read.
pub(crate) struct ReadingCache {
    state: Mutex<Arc<CacheState>>,
    /// With the state that they are of. They take several plans, which no other answer waits for.
    metrics: Mutex<(Weak<CacheState>, Metrics)>,
    classes: Classes,
    log: fn(&str),
}

impl ReadingCache {
    fn new(sources: &[PolledSource], classes: Classes, log: fn(&str)) -> Self {
        let mut state = CacheState::default();
        for PolledSource { name, is_named, kind, interval, demo_user, .. } in sources {
            let unread = Error::NotReadYet("the server has not read it yet".into());
            state.readings.push(Reading::new(name, kind, Err(unread)));
            state.health.push(Health { source: name.clone(), kind: kind.clone(), ..Health::default() });
            state.polling.push(Polling {
                interval: *interval,
                demo_user: demo_user.clone(),
                own_views: None,
                is_named: *is_named,
                read_at: None,
                overdue_at: None,
            });
        }
        Self { state: Mutex::new(Arc::new(state)), metrics: Mutex::default(), classes, log }
    }

    pub(crate) fn start(sources: Vec<PolledSource>, classes: Classes, log: fn(&str)) -> Arc<Self> {
        let cache = Arc::new(Self::new(&sources, classes, log));
        for (index, mut source) in sources.into_iter().enumerate() {
            let cache = Arc::clone(&cache);
            std::thread::spawn(move || {
                loop {
                    let began = Instant::now();
                    let polled = catch_unwind(AssertUnwindSafe(&mut source.poll)).unwrap_or_else(|_| {
                        let fault =
                            Error::Unavailable("qlens itself failed on its reply; please report this".into());
                        Polled {
                            reading: Reading::new(&source.name, &source.kind, Err(fault)),
                            own_views: None,
                            rate_limit_remaining: None,
                        }
                    });
                    cache.store(index, polled, began);
                    // The histogram of waits must see each poll, not only those that are scraped.
                    let _told_by_the_next_scrape =
                        catch_unwind(AssertUnwindSafe(|| drop(cache.current_metrics())));
                    let Some(interval) = source.interval else { break };
                    // A scheduler that is slow to answer still gets half an interval of rest.
                    std::thread::sleep(interval.saturating_sub(began.elapsed()).max(interval / 2));
                }
            });
        }
        cache
    }

    /// The reader judges each reading's age, so a poller that is stuck or dead cannot leave one looking fresh.
    pub(crate) fn state(&self) -> Arc<CacheState> {
        let (mut state, now) = (locked(&self.state), Instant::now());
        for index in 0..state.polling.len() {
            if state.polling[index].overdue_at.is_some_and(|overdue_at| overdue_at <= now) {
                let mut next = state.successor();
                next.mark_stale(index, Error::Unavailable(Gap::Overdue.to_string()), now);
                *state = Arc::new(next);
            }
        }
        Arc::clone(&state)
    }

    pub(crate) fn metrics(&self) -> String {
        self.current_metrics().1.render(&self.state().health, Timestamp::now())
    }

    fn current_metrics(&self) -> MutexGuard<'_, (Weak<CacheState>, Metrics)> {
        let mut kept = locked(&self.metrics);
        let state = self.state();
        if kept.0.as_ptr() != Arc::as_ptr(&state) {
            *kept = (Arc::downgrade(&state), Metrics::new(&state.readings, &self.classes, &kept.1));
        }
        kept
    }

    fn store(&self, index: usize, polled: Polled, began: Instant) {
        let Polled { mut reading, own_views, rate_limit_remaining } = polled;
        let mut state = locked(&self.state);
        // Freeing a long queue is slow, so this outlives the lock.
        let before = Arc::clone(&state);
        let (mut next, known, is_up) = (before.successor(), &before.health[index], reading.outcome.is_ok());
        let is_taken = |(other, taken): (usize, &Reading)| other != index && taken.name == reading.name;
        if !is_up || before.readings.iter().enumerate().any(is_taken) {
            reading.name.clone_from(&before.readings[index].name);
        }
        let news = match &reading.outcome {
            Err(error) if known.is_up || known.poll_duration.is_none() => {
                Some(format!("{}: {error}", reading.name))
            }
            Ok(_) if !known.is_up => Some(format!("{}: answering", reading.name)),
            _ => None,
        };
        next.health[index] = Health {
            source: reading.name.clone(),
            kind: reading.kind.clone(),
            is_up,
            poll_duration: Some(began.elapsed()),
            last_success: if is_up { Some(Timestamp::now()) } else { known.last_success },
            rate_limit_remaining,
        };
        if is_up {
            let polling = &mut next.polling[index];
            (polling.is_named, polling.read_at, polling.own_views) = (true, Some(began), own_views);
            polling.overdue_at = polling.interval.and_then(|interval| overdue_at(began, interval));
        }
        match reading.outcome {
            Err(cause) if known.last_success.is_some() => next.mark_stale(index, cause, Instant::now()),
            _ => next.readings[index] = reading,
        }
        *state = Arc::new(next);
        drop(state);
        if let Some(news) = news {
            (self.log)(&news);
        }
    }
}

#[cfg(test)]
mod tests {
    use axum::http::StatusCode;

    use super::*;

    #[test]
    fn large_replies_make_way_and_small_ones_stay() {
        let state = CacheState::default();
        let places =
            [("status", 100), ("queue", MOST_KEPT_BYTES)].map(|(request, size)| (state.kept(request), size));
        for (place, size) in places {
            assert!(place.set(JsonReply { status: StatusCode::OK, body: vec![0; size].into() }).is_ok());
        }
        state.trim();
        assert_eq!(Vec::from_iter(locked(&state.kept).keys()), ["status"]);
    }
}
