//! One poller for any number of viewers: `cache` keeps each source's last reading, `api` answers
//! from it, `page` is the web page, and `client` asks such a server.
//!
//! This crate serves the `qlens` binary, whose commands and routes are the stable interface.

mod api;
mod cache;
mod callers;
mod client;
mod guard;
mod joining;
mod listener;
mod openapi;
mod outbox;
mod own_views;
mod page;
mod peer;
mod reply;
mod webhook;
mod wire;
mod wording;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use qlens_model::{Classes, Error, Inbox, Needs};
use qlens_report::Reading;
use qlens_sbatch::Submission;

pub use cache::{Polled, PolledSource};
pub use callers::{Logins, Proxy, Tokens};
pub use client::{ClientSettings, ServerClient};
pub use guard::Guard;
pub use joining::{Unanswered, ask};
pub use listener::{Sockets, Tls};
pub use own_views::OwnViews;

/// Reads a manifest or a script that a request holds.
pub type ShapeReader = Box<dyn Fn(&str) -> Result<Submission, Error> + Send + Sync>;
/// Adds what the history remembers to the readings, for a question about the past.
pub type Recall = Box<dyn Fn(&mut [Reading], &Needs) + Send + Sync>;

pub struct ApiServer {
    pub sources: Vec<PolledSource>,
    /// Other servers, whose answers are joined to this one's.
    pub others: Vec<ServerClient>,
    /// Not only the bearer of the token gets their answers.
    pub shares_others: bool,
    /// Of the sources that take events.
    pub inboxes: Vec<Arc<dyn Inbox>>,
    pub guard: Guard,
    pub classes: Classes,
    pub read_shape: ShapeReader,
    pub recall: Recall,
    /// Hears when a source fails or recovers.
    pub log: fn(&str),
}

impl ApiServer {
    /// Serves until SIGTERM or SIGINT, and lets the requests in hand finish.
    pub fn run(self, sockets: Sockets) -> std::io::Result<()> {
        let Self { sources, others, shares_others, inboxes, guard, classes, read_shape, recall, log } = self;
        listener::serve(sockets, || {
            let cache = cache::ReadingCache::start(sources, classes.clone(), log);
            let api = Arc::new(api::Api::new(cache, others, shares_others, classes, read_shape, recall));
            guard.protect(api.router().merge(webhook::router(inboxes)))
        })
    }
}

/// A panic in one answer or poll must not stop the rest.
fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
