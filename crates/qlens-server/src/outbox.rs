//! Large replies on their way out. A client that stops reading must not keep its reply in memory.

use std::collections::HashSet;
use std::io;
use std::pin::Pin;
use std::sync::{Arc, Mutex, Weak};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use axum::body::Bytes;
use axum::response::{IntoResponse, Response};
use hyper::body::{Body, Frame, SizeHint};

use crate::locked;
use crate::reply::JsonReply;

const CHUNK_BYTES: usize = 64 << 10;
const MOST_BYTES: usize = 32 << 20;
/// Past [`MOST_BYTES`], a reply of which nothing was read for this long is dropped.
const STALL_TIME: Duration = Duration::from_secs(1);
const TICK: Duration = Duration::from_millis(25);

#[derive(Default)]
pub(crate) struct Outbox {
    transfers: Mutex<Vec<Weak<Mutex<Transfer>>>>,
}

struct Transfer {
    /// `None` once it was dropped.
    body: Option<Bytes>,
    last_read: Instant,
}

impl Outbox {
    pub(crate) fn send(self: &Arc<Self>, reply: JsonReply) -> Response {
        if reply.body.len() <= CHUNK_BYTES {
            return reply.into_response();
        }
        let length = reply.body.len();
        let transfer =
            Arc::new(Mutex::new(Transfer { body: Some(reply.body.clone()), last_read: Instant::now() }));
        locked(&self.transfers).push(Arc::downgrade(&transfer));
        if !self.make_room(Instant::now()) {
            let outbox = Arc::clone(self);
            tokio::spawn(async move {
                tokio::time::sleep(2 * STALL_TIME).await;
                outbox.make_room(Instant::now());
            });
        }
        reply.into_response().map(|_| axum::body::Body::new(ChunkedReply { transfer, sent: 0, length }))
    }

    /// Waits no longer than it takes to tell a stalled client from a slow one, so slow ones block nobody.
    pub(crate) async fn wait_for_room(&self) {
        let began = Instant::now();
        while !self.make_room(Instant::now()) && began.elapsed() <= STALL_TIME {
            tokio::time::sleep(TICK).await;
        }
    }

    /// Drops the stalled replies that do not fit, and tells whether the rest do. The one that was read
    /// last always fits, and clients of one kept reply share its memory.
    fn make_room(&self, now: Instant) -> bool {
        let mut transfers = locked(&self.transfers);
        transfers.retain(|transfer| transfer.strong_count() > 0);
        let mut open: Vec<_> = transfers.iter().filter_map(Weak::upgrade).collect();
        open.sort_by_cached_key(|transfer| std::cmp::Reverse(locked(transfer).last_read));
        let (mut bodies, mut bytes) = (HashSet::new(), 0);
        for transfer in open {
            let mut transfer = locked(&transfer);
            let Some(body) = transfer.body.as_ref().filter(|body| !bodies.contains(&body.as_ptr())) else {
                continue;
            };
            let is_stalled = now.duration_since(transfer.last_read) >= STALL_TIME;
            if is_stalled && bytes > 0 && bytes + body.len() > MOST_BYTES {
                transfer.body = None;
            } else {
                bodies.insert(body.as_ptr());
                bytes += body.len();
            }
        }
        bodies.len() <= 1 || bytes <= MOST_BYTES
    }
}

/// Hands the connection copies, since a slice would keep the whole reply alive.
struct ChunkedReply {
    transfer: Arc<Mutex<Transfer>>,
    sent: usize,
    length: usize,
}

impl Body for ChunkedReply {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(mut self: Pin<&mut Self>, _: &mut Context) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        let range = self.sent..self.length.min(self.sent + CHUNK_BYTES);
        if range.is_empty() {
            return Poll::Ready(None);
        }
        self.sent = range.end;
        let mut transfer = locked(&self.transfer);
        transfer.last_read = Instant::now();
        let chunk = transfer.body.as_ref().map(|body| Frame::data(Bytes::copy_from_slice(&body[range])));
        Poll::Ready(Some(chunk.ok_or_else(|| io::ErrorKind::TimedOut.into())))
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact((self.length - self.sent) as u64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Which are still held, of replies that were last read so many seconds ago.
    fn held(replies: &[(&Bytes, u64)]) -> Vec<bool> {
        let (outbox, now) = (Outbox::default(), Instant::now() + Duration::from_secs(60));
        let transfer = |(body, idle_s): &(&Bytes, u64)| {
            let last_read = now - Duration::from_secs(*idle_s);
            Arc::new(Mutex::new(Transfer { body: Some((*body).clone()), last_read }))
        };
        let transfers: Vec<_> = replies.iter().map(transfer).collect();
        locked(&outbox.transfers).extend(transfers.iter().map(Arc::downgrade));
        outbox.make_room(now);
        transfers.iter().map(|transfer| locked(transfer).body.is_some()).collect()
    }

    #[test]
    fn only_stalled_replies_that_do_not_fit_are_dropped() {
        let [a, b, c, huge] = [15, 15, 15, 40].map(|mib| Bytes::from(vec![0; mib << 20]));
        assert_eq!(held(&[(&a, 9), (&b, 3), (&c, 0)]), [false, true, true]);
        assert_eq!(held(&[(&a, 0), (&b, 0), (&c, 0)]), [true; 3]);
        assert_eq!(held(&[(&a, 9), (&a, 8), (&a, 7)]), [true; 3]);
        assert_eq!(held(&[(&huge, 9)]), [true]);
    }
}
