//! Rounds of records on an interval, sent in chunks, with bounded retries.
//!
//! Nothing is kept from one round to the next, so a receiver that is down costs no memory.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use qlens_model::{Error, words};
use serde_json::Value;
use signal_hook::consts::{SIGINT, SIGTERM};

use crate::JsonRecord;
use crate::sinks::{Chunk, Sink, WriteError};

const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// How often a pause looks for a signal.
const TICK: Duration = Duration::from_millis(100);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    Info,
    Warning,
    Error,
}

/// The records of one round, made as they are sent.
pub type RoundRecords = Box<dyn Iterator<Item = JsonRecord>>;

/// What became of all the rounds.
#[derive(Debug, Clone, Copy, Default)]
pub struct RecordCounts {
    pub sent: u64,
    pub dropped: u64,
    /// Rounds in which nothing could be read.
    pub unread: u64,
}

pub struct Collector<'a> {
    pub sink: Sink,
    /// From the start of one round to the start of the next; `None` for a single round.
    pub interval: Option<Duration>,
    /// Of each write, after its first try.
    pub retries: u32,
    /// The most JSON in one write, unless one record is larger; 0 for no limit.
    pub chunk_bytes: usize,
    pub log: &'a dyn Fn(Level, &str),
}

impl Collector<'_> {
    /// Runs until SIGTERM or SIGINT, which let the round in progress end, without retries. It fails
    /// only where another round could do no better: on bad usage, or when stdout is closed.
    pub fn run<E: From<Error> + From<io::Error>>(
        &self,
        mut read: impl FnMut(Timestamp) -> Result<RoundRecords, Error>,
    ) -> Result<RecordCounts, E> {
        let stop = Stop::on_signals()?;
        let mut tally = RecordCounts::default();
        loop {
            let (began, collected_at) = (Instant::now(), Timestamp::now());
            match read(collected_at) {
                Ok(round) => self.deliver(round, collected_at, &stop, &mut tally)?,
                Err(error @ Error::Usage(_)) => return Err(error.into()),
                Err(error) => {
                    tally.unread += 1;
                    (self.log)(Level::Error, &error.to_string());
                }
            }
            if !self.interval.is_some_and(|interval| stop.sleep(interval.saturating_sub(began.elapsed()))) {
                return Ok(tally);
            }
        }
    }

    fn deliver(
        &self,
        round: RoundRecords,
        collected_at: Timestamp,
        stop: &Stop,
        tally: &mut RecordCounts,
    ) -> io::Result<()> {
        let mut round = round.map(Value::Object).map(|record| (record.to_string(), record)).peekable();
        let (mut all, mut dropped, mut cause) = (0, 0, String::new());
        // An unsplit round is always one write, even of nothing.
        let mut is_due = self.chunk_bytes == 0;
        while std::mem::take(&mut is_due) || round.peek().is_some() {
            let mut chunk = Chunk::new(collected_at);
            while let Some((json, record)) = round.next_if(|(json, _)| chunk.has_room(json, self.chunk_bytes))
            {
                chunk.push(json, record);
            }
            all += chunk.len();
            match self.write(&chunk, stop) {
                Ok(()) => {}
                Err(WriteError::Closed(error)) => return Err(error),
                Err(WriteError::Refused { records, why }) => (dropped, cause) = (dropped + records, why),
                // The other chunks would only wait as long for the same answer.
                Err(WriteError::Unreachable { why, .. }) => {
                    let untried = round.by_ref().count() as u64;
                    (all, dropped, cause) = (all + untried, dropped + chunk.len() + untried, why);
                }
            }
        }
        tally.sent += all - dropped;
        tally.dropped += dropped;
        let all = words::count(all, "record");
        if dropped == 0 {
            (self.log)(Level::Info, &format!("sent {all}"));
        } else {
            let [dropped, ever] = [dropped, tally.dropped].map(words::grouped);
            (self.log)(
                Level::Error,
                &format!("dropped {dropped} of {all} ({ever} since the start): {cause}"),
            );
        }
        Ok(())
    }

    fn write(&self, chunk: &Chunk, stop: &Stop) -> Result<(), WriteError> {
        let mut outcome = self.sink.write(chunk);
        for retry in 0..self.retries {
            let Err(WriteError::Unreachable { why, retry_after }) = &outcome else { break };
            let pause = retry_after
                .unwrap_or(FIRST_PAUSE.saturating_mul(2u32.saturating_pow(retry)))
                .min(LONGEST_PAUSE);
            (self.log)(Level::Warning, &format!("{why}; trying again in {} s", pause.as_secs_f64()));
            if !stop.sleep(pause) {
                break;
            }
            outcome = self.sink.write(chunk);
        }
        outcome
    }
}

struct Stop(Arc<AtomicBool>);

impl Stop {
    fn on_signals() -> io::Result<Self> {
        let is_asked = Arc::default();
        for signal in [SIGTERM, SIGINT] {
            // A second signal ends the process at once.
            signal_hook::flag::register_conditional_default(signal, Arc::clone(&is_asked))?;
            signal_hook::flag::register(signal, Arc::clone(&is_asked))?;
        }
        Ok(Self(is_asked))
    }

    /// Whether the whole time passed with no signal.
    fn sleep(&self, span: Duration) -> bool {
        let began = Instant::now();
        while !self.0.load(Ordering::Relaxed) {
            match span.checked_sub(began.elapsed()) {
                Some(left) => std::thread::sleep(left.min(TICK)),
                None => return true,
            }
        }
        false
    }
}
