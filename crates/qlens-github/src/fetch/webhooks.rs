//! What GitHub's webhooks have told, kept so that the order and the number of deliveries do not matter.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use jiff::SignedDuration;
use qlens_model::{Delivery, Inbox, Receipt};
use ring::hmac;
use serde::Deserialize;

use super::target::Target;
use crate::read::wire::{Job, Repository, Run};
use crate::read::{Delivered, owner};

/// Deliveries get lost, so a repository is still polled this often.
pub(crate) const POLL_PERIOD: SignedDuration = SignedDuration::from_mins(10);
/// A poll may not list yet what a delivery told this shortly before.
const API_LAG: Duration = Duration::from_secs(60);
/// How long what has finished stays in each read, from which the history takes it.
const FINISHED_STAYS: Duration = Duration::from_secs(3600);
/// GitHub delivers an event again, on request, for three days.
const REDELIVERY_TIME: Duration = Duration::from_secs(3 * 86_400);

pub(super) struct Webhooks {
    key: hmac::Key,
    target: Target,
    told: Mutex<Told>,
}

#[derive(Default)]
struct Told {
    runs: BTreeMap<u64, Entry<Run>>,
    jobs: BTreeMap<u64, Entry<Job>>,
    /// What has finished and left, so that a late delivery does not bring it back. Runs go by id and attempt.
    past_runs: HashMap<(u64, Option<u64>), Instant>,
    past_jobs: HashMap<u64, Instant>,
    /// By repository and by organisation: the last delivery of a job, and the last whole poll.
    heard: HashMap<String, Instant>,
    polled: HashMap<String, Instant>,
}

struct Entry<T> {
    latest: T,
    repo: String,
    received: Instant,
}

#[derive(Deserialize)]
struct Payload {
    repository: Repository,
    workflow_job: Option<Job>,
    workflow_run: Option<Run>,
}

impl Inbox for Webhooks {
    fn receive(&self, delivery: &Delivery) -> Receipt {
        let signature = delivery.header("x-hub-signature-256").and_then(|text| text.strip_prefix("sha256="));
        let signature = signature.and_then(|text| hex::decode(text).ok()).unwrap_or_default();
        if hmac::verify(&self.key, delivery.body, &signature).is_err() {
            return Receipt::Unverified;
        }
        if !matches!(delivery.header("x-github-event"), Some("workflow_job" | "workflow_run")) {
            return Receipt::Ignored;
        }
        match payload(delivery.body) {
            Ok(payload) => self.take(payload, Instant::now()),
            Err(cause) => Receipt::Malformed(cause.to_string()),
        }
    }
}

/// A webhook sends a form with the JSON in one field, unless it is set to send the JSON alone.
fn payload(body: &[u8]) -> serde_json::Result<Payload> {
    let form = body.starts_with(b"payload=").then(|| url::form_urlencoded::parse(body).next()).flatten();
    form.map_or_else(|| serde_json::from_slice(body), |(_, json)| serde_json::from_str(&json))
}

impl Webhooks {
    pub(super) fn new(secret: &str, target: Target) -> Self {
        Self { key: hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes()), target, told: Mutex::default() }
    }

    fn told(&self) -> MutexGuard<'_, Told> {
        self.told.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn take(
        &self,
        Payload { repository, workflow_job, workflow_run }: Payload,
        received: Instant,
    ) -> Receipt {
        let repo = repository.full_name.unwrap_or_default().to_lowercase();
        if !self.target.covers(&repo) {
            return Receipt::Ignored;
        }
        let mut told = self.told();
        if let Some(mut job) = workflow_job {
            told.heard.extend([&repo, owner(&repo)].map(|scope| (scope.to_owned(), received)));
            let is_news = told.jobs.get(&job.id).is_none_or(|known| known.latest.progress() < job.progress());
            if is_news && !told.past_jobs.contains_key(&job.id) {
                job.url.get_or_insert_with(|| {
                    self.target.url(&format!("/repos/{repo}/actions/jobs/{}", job.id))
                });
                told.jobs.insert(job.id, Entry { latest: job, repo, received });
            }
        } else if let Some(mut run) = workflow_run {
            let is_news = told.runs.get(&run.id).is_none_or(|known| known.latest.progress() < run.progress());
            if is_news && !told.past_runs.contains_key(&(run.id, run.run_attempt)) {
                run.set_repo(Some(&repo));
                told.runs.insert(run.id, Entry { latest: run, repo, received });
            }
        } else {
            return Receipt::Malformed("it has neither a workflow_job nor a workflow_run".to_owned());
        }
        Receipt::Accepted
    }

    /// Whether deliveries can stand in for a poll of this repository or organisation. Silence may be a broken webhook.
    pub(super) fn cover(&self, scope: &str, now: Instant) -> bool {
        let is_recent =
            |at: Option<&Instant>| at.is_some_and(|at| now.duration_since(*at) < POLL_PERIOD.unsigned_abs());
        let told = self.told();
        is_recent(told.heard.get(scope)) && is_recent(told.polled.get(scope))
    }

    /// A whole poll has all that is open, so what it lacks has ended, and the delivery that said so was lost.
    pub(super) fn note_poll(&self, scope: &str, began: Instant) {
        let is_newer =
            |repo: &str, received: Instant| repo != scope || began.duration_since(received) < API_LAG;
        let mut told = self.told();
        told.runs.retain(|_, run| !run.latest.is_open() || is_newer(&run.repo, run.received));
        told.jobs.retain(|_, job| !job.latest.is_open() || is_newer(&job.repo, job.received));
        told.polled.insert(scope.to_owned(), began);
    }

    /// The repositories that deliveries have told of.
    pub(super) fn repos(&self) -> BTreeSet<String> {
        let told = self.told();
        let all: BTreeSet<&String> =
            told.runs.values().map(|run| &run.repo).chain(told.jobs.values().map(|job| &job.repo)).collect();
        all.into_iter().cloned().collect()
    }

    pub(super) fn delivered(&self, now: Instant) -> Delivered {
        let Told { runs, jobs, past_runs, past_jobs, .. } = &mut *self.told();
        let is_past = |is_open: bool, received| !is_open && now.duration_since(received) > FINISHED_STAYS;
        let left = runs.extract_if(.., |_, run| is_past(run.latest.is_open(), run.received));
        past_runs.extend(left.map(|(id, run)| ((id, run.latest.run_attempt), now)));
        let left = jobs.extract_if(.., |_, job| is_past(job.latest.is_open(), job.received));
        past_jobs.extend(left.map(|(id, _)| (id, now)));
        past_runs.retain(|_, at| now.duration_since(*at) < REDELIVERY_TIME);
        past_jobs.retain(|_, at| now.duration_since(*at) < REDELIVERY_TIME);
        Delivered {
            runs: runs.values().map(|run| run.latest.clone()).collect(),
            jobs: jobs.values().map(|job| job.latest.clone()).collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::Settings;
    use crate::fetch::Environment;

    fn webhooks() -> Webhooks {
        let settings = Settings { repos: vec!["acme/*".into()], ..Settings::default() };
        Webhooks::new("It's a Secret to Everybody", Target::find(&settings, &Environment::new([])).unwrap())
    }

    fn tell(webhooks: &Webhooks, id: u64, status: &str, at: Instant) {
        let payload = json!({"repository": {"full_name": "Acme/ML"}, "workflow_job": {"id": id, "run_id": 1, "status": status}});
        assert_eq!(webhooks.take(serde_json::from_value(payload).unwrap(), at), Receipt::Accepted);
    }

    fn ids(webhooks: &Webhooks, at: Instant) -> Vec<u64> {
        webhooks.delivered(at).jobs.iter().map(|job| job.id).collect()
    }

    #[test]
    fn the_signature_in_the_manual_is_verified() {
        let signature = "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17";
        let headers = BTreeMap::from([("x-hub-signature-256".to_owned(), signature.to_owned())]);
        let receipt = |body| webhooks().receive(&Delivery { headers: &headers, body });
        assert_eq!(
            [receipt(b"Hello, World!"), receipt(b"Hello, World?")],
            [Receipt::Ignored, Receipt::Unverified]
        );
    }

    #[test]
    fn a_poll_ends_a_job_whose_last_delivery_was_lost() {
        let (webhooks, start) = (webhooks(), Instant::now());
        let minute = |number: u64| start + Duration::from_secs(60 * number);
        webhooks.note_poll("acme/ml", start);
        assert!(!webhooks.cover("acme/ml", minute(1)));
        tell(&webhooks, 1, "queued", minute(2));
        tell(&webhooks, 2, "completed", minute(2));
        assert!(webhooks.cover("acme/ml", minute(9)) && !webhooks.cover("acme/ml", minute(11)));
        tell(&webhooks, 3, "queued", minute(11));
        webhooks.note_poll("acme/ml", minute(11));
        assert_eq!(ids(&webhooks, minute(11)), [2, 3]);
    }

    #[test]
    fn a_delivery_that_is_a_day_late_does_not_bring_a_job_back() {
        let (webhooks, start) = (webhooks(), Instant::now());
        let next_day = start + Duration::from_secs(86_400);
        tell(&webhooks, 1, "completed", start);
        assert!(ids(&webhooks, next_day).is_empty());
        tell(&webhooks, 1, "queued", next_day);
        assert!(ids(&webhooks, next_day).is_empty());
    }
}
