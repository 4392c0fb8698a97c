//! One poll of one source by the server: read it, keep it in the history, and decide what is shown.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};
use qlens_history::{History, Recency, SourceKey, StoredJobs, StoredSamples};
use qlens_model::{
    Audience, Capture, Error, Needs, Pseudonyms, Reply, Rules, Snapshot, Source, Topic, WorkOf,
};
use qlens_report::Reading;
use qlens_server::{OwnViews, Polled, PolledSource};

use crate::demo_past;
use crate::output::say;
use crate::sources::Input;
use crate::wording::Caveat;

/// A poll also reads the jobs that ended this recently, so that `wait` learns what became of them.
const RECENT_PAST: SignedDuration = SignedDuration::from_mins(15);
/// It must be shorter than the recent past.
const ENDED_WORK_PERIOD: Duration = Duration::from_secs(10 * 60);
/// A forecast is the better the fresher its training, which takes some seconds of a core.
const TRAINING_PERIOD: Duration = Duration::from_secs(30 * 60);
const WITHHELD: &str = "withheld, because it may show what only the server's account can see. The operator can give the server a token, --show-own or --show-private";

/// What callers without the server's token get of a source that is not open to all.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Privacy {
    Withhold,
    ShowOwn,
    ShowAll,
}

#[derive(Clone)]
pub(crate) struct PollPolicy {
    pub history: Option<PathBuf>,
    pub retention: SignedDuration,
    /// Its bearer sees everything.
    pub has_token: bool,
    pub privacy: Privacy,
    pub hides_names: bool,
}

pub(crate) struct Poller {
    input: Arc<Input>,
    policy: PollPolicy,
    history: Option<History>,
    /// The name that the scheduler last gave itself, for a poll at which it gives none.
    own_name: Option<String>,
    ended_work: Option<(Instant, Vec<Reply>)>,
    training: Option<(Instant, JoinHandle<()>)>,
    /// The history's last fault, which is told once.
    fault: Option<String>,
    /// Kept from poll to poll, so that a link to a hidden name leads to the same job.
    pseudonyms: Pseudonyms,
}

impl Poller {
    pub(crate) fn source(input: Input, policy: PollPolicy, interval: Duration) -> PolledSource {
        let kind = input.source.kind().to_owned();
        let (name, interval) =
            (input.name.clone().unwrap_or(kind.clone()), input.is_live().then_some(interval));
        let demo_user = input
            .recorded
            .as_ref()
            .filter(|capture| capture.is_demo)
            .and_then(|capture| capture.user.clone());
        let is_named = input.name.is_some();
        let audience = if policy.hides_names { Audience::Outsider } else { Audience::Visitor };
        let mut poller = Self {
            input: Arc::new(input),
            policy,
            history: None,
            own_name: None,
            ended_work: None,
            training: None,
            fault: None,
            pseudonyms: Pseudonyms::for_audience(audience),
        };
        PolledSource { name, is_named, kind, interval, demo_user, poll: Box::new(move || poller.poll()) }
    }

    fn poll(&mut self) -> Polled {
        let mut needs = Needs::present().since(Timestamp::now().checked_sub(RECENT_PAST).ok());
        needs.topics.push(Topic::Past);
        needs.is_for_anyone = true;
        let capture = self.capture(&needs);
        let replies = capture.iter().flat_map(|capture| capture.replies.iter().rev());
        let rate_limit_remaining =
            replies.into_iter().find_map(|reply| reply.headers.get("x-ratelimit-remaining")?.parse().ok());
        if let Some(named) = capture.as_ref().ok().filter(|capture| !self.input.source.lacks_name(capture)) {
            self.own_name = Some(named.name.clone());
        }
        let name = self
            .input
            .name
            .clone()
            .or(self.own_name.clone())
            .or(capture.as_ref().ok().map(|capture| capture.name.clone()))
            .unwrap_or_default();
        let mut reading = self.input.reading(name, capture.clone(), &needs);
        let (Ok(capture), Ok(rules)) = (capture, reading.outcome.clone()) else {
            return Polled { reading, own_views: None, rate_limit_remaining };
        };

        let fault =
            self.remember(&mut reading, &capture, rules.snapshot()).err().map(|error| error.to_string());
        if let Some(fault) = fault.as_ref().filter(|_| fault != self.fault) {
            say("error", fault);
        }
        reading.notes.extend(fault.is_some().then(|| Caveat::ServerHistoryFailed.into()));
        self.fault = fault;
        let is_open =
            self.policy.privacy == Privacy::ShowAll || rules.snapshot().is_public || self.input.is_demo;
        let own_views = (!is_open).then(|| self.own_views(&reading, &capture, &needs));
        if own_views.is_some() && !self.policy.has_token {
            // The metrics are of this reading, and need names that last from poll to poll.
            self.pseudonyms.next_reading();
            let shown = self.policy.privacy == Privacy::ShowOwn;
            let hidden =
                masked(&*self.input.source, shown.then_some((&capture, &needs)), &mut self.pseudonyms);
            reading = reading.confined(Audience::Visitor, hidden);
        } else if self.policy.hides_names {
            self.hide_names(&mut reading, &capture, rules.snapshot(), &needs);
        }
        if self.input.is_demo && self.policy.history.is_none() && !self.policy.hides_names {
            demo_past::invent(&mut reading, &self.input, &needs);
        }
        Polled { reading, own_views, rate_limit_remaining }
    }

    fn own_views(&self, whole: &Reading, capture: &Capture, needs: &Needs) -> Arc<OwnViews> {
        let (whole, source) = (whole.clone(), Arc::clone(&self.input.source));
        let shown = (self.policy.privacy == Privacy::ShowOwn).then(|| (capture.clone(), needs.clone()));
        OwnViews::new(move |audience| {
            let shown = shown.as_ref().map(|(capture, needs)| (capture, needs));
            whole.confined(audience.clone(), masked(&*source, shown, &mut Pseudonyms::for_audience(audience)))
        })
    }

    /// What has ended of open work is asked for seldom, since each poll's recent past has what has ended since.
    fn capture(&mut self, needs: &Needs) -> Result<Capture, Error> {
        let kept = self.ended_work.as_ref().filter(|(read, _)| read.elapsed() < ENDED_WORK_PERIOD);
        let work_of = if kept.is_some() { WorkOf::NoOne } else { WorkOf::Everyone };
        let mut capture = self.input.capture(&Needs { work_of, ..needs.clone() })?;
        if let Some((_, replies)) = kept {
            capture.replies.extend(replies.iter().cloned());
        } else {
            let replies =
                Vec::from_iter(capture.replies.iter().filter(|reply| reply.file == WorkOf::FILE).cloned());
            self.ended_work = replies.iter().all(Reply::succeeded).then(|| (Instant::now(), replies));
        }
        Ok(capture)
    }

    fn remember(
        &mut self,
        reading: &mut Reading,
        capture: &Capture,
        snapshot: &Snapshot,
    ) -> anyhow::Result<()> {
        let Some(path) = self.policy.history.clone() else { return Ok(()) };
        // A connection that fails is not kept, so the next poll opens the file anew.
        let mut history = self.history.take().map_or_else(|| History::create(&path), Ok)?;
        if self.own_name.is_none() {
            crate::history::require_name(&history, &self.input, capture)?;
        }
        let key = crate::history::key_of(reading);
        let model = history.model(&key)?;
        let samples =
            StoredSamples { path: path.clone(), key: key.clone(), with_shares: !self.policy.hides_names };
        reading.history.samples = Some(Arc::new(samples));
        if !self.policy.hides_names {
            reading.history.jobs = Some(Arc::new(StoredJobs { path: path.clone(), key: key.clone() }));
        }
        if self.input.is_live() {
            history.add_present(
                &key,
                snapshot,
                &crate::history::job_counts(snapshot),
                Recency::Live,
                None,
            )?;
            self.train_if_due(path, key);
        }
        reading.history.why_no_model =
            (model.is_none() && !self.input.is_demo).then(|| Caveat::ServerHistoryShort.into());
        reading.history.model = model.map(Arc::new);
        self.history = Some(history);
        Ok(())
    }

    /// Beside the polls, since the first time it reads a month of the scheduler's past.
    fn train_if_due(&mut self, path: PathBuf, key: SourceKey) {
        if self
            .training
            .as_ref()
            .is_some_and(|(began, thread)| began.elapsed() < TRAINING_PERIOD || !thread.is_finished())
        {
            return;
        }
        let (input, retention) = (Arc::clone(&self.input), self.policy.retention);
        let train = move || {
            let synced = History::create(&path)
                .map_err(Into::into)
                .and_then(|mut history| crate::syncing::quietly(&mut history, &input, &key, retention));
            match synced {
                Ok(()) => say("history", &format!("{} is up to date", key.name)),
                Err(error) => say("error", &format!("{}: the history is not up to date: {error}", key.name)),
            }
        };
        self.training = Some((Instant::now(), std::thread::spawn(train)));
    }

    fn hide_names(&mut self, reading: &mut Reading, capture: &Capture, real: &Snapshot, needs: &Needs) {
        self.pseudonyms.next_reading();
        reading.outcome =
            masked(&*self.input.source, Some((capture, needs)), &mut self.pseudonyms).map(Arc::from);
        if let Ok(hidden) = &reading.outcome {
            let is_same = |(real, hidden): &(&qlens_model::Job, &qlens_model::Job)| {
                (real.submitted, real.gpus) == (hidden.submitted, hidden.gpus)
            };
            let jobs = real.jobs.iter().zip(&hidden.snapshot().jobs).filter(is_same);
            reading.pseudonyms = Arc::new(
                jobs.filter_map(|(real, hidden)| real.user.clone().zip(hidden.user.clone()))
                    .collect::<HashMap<_, _>>(),
            );
        }
    }
}

/// The replies themselves are rewritten, so no name can slip out inside a sentence. With none `shown`, it is withheld.
fn masked(
    source: &dyn Source,
    shown: Option<(&Capture, &Needs)>,
    names: &mut Pseudonyms,
) -> Result<Box<dyn Rules>, Error> {
    let (capture, needs) = shown.ok_or_else(|| Error::Unavailable(WITHHELD.into()))?;
    source.parse(&source.anonymize(capture, names)?, needs)
}
