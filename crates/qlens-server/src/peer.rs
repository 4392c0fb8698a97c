//! Another server, as this one asks it. Waiting for it takes no worker, and once it hangs nobody waits.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use qlens_model::Error;
use qlens_report::Answer;
use tokio::sync::Semaphore;

use crate::client::{AskError, ServerClient};
use crate::locked;
use crate::wire::ApiQuery;

/// Each question that is passed on takes a thread until it is answered.
const MOST_AT_ONCE: usize = 16;
const PROBE_PAUSE: Duration = Duration::from_secs(1);

pub(crate) struct Peer {
    pub client: ServerClient,
    /// Set from a question that timed out until it answers again.
    timed_out: Mutex<Option<Error>>,
    turns: Semaphore,
}

impl Peer {
    pub(crate) fn new(client: ServerClient) -> Arc<Self> {
        Arc::new(Self { client, timed_out: Mutex::default(), turns: Semaphore::new(MOST_AT_ONCE) })
    }

    pub(crate) fn timed_out(&self) -> Option<Error> {
        locked(&self.timed_out).clone()
    }

    pub(crate) async fn ask<A: Answer>(
        self: Arc<Self>,
        question: &'static str,
        query: ApiQuery,
    ) -> Result<A, AskError> {
        let _turn = self.turns.acquire().await;
        if let Some(error) = self.timed_out() {
            return Err(AskError::Failed(error));
        }
        let (peer, began) = (Arc::clone(&self), Instant::now());
        let answer = tokio::task::spawn_blocking(move || peer.client.ask(question, query)).await;
        let answer =
            answer.unwrap_or_else(|cause| Err(AskError::Failed(Error::Unavailable(cause.to_string()))));
        if let Err(AskError::Failed(error)) = &answer
            && began.elapsed() >= self.client.timeout
            && locked(&self.timed_out).replace(error.clone()).is_none()
        {
            let peer = Arc::clone(&self);
            std::thread::spawn(move || {
                while peer.client.hangs() {
                    std::thread::sleep(PROBE_PAUSE);
                }
                *locked(&peer.timed_out) = None;
            });
        }
        answer
    }
}
