//! Deliveries in place of polls.

use std::sync::Arc;

use github_stand_in::{Event, Run, Runner};
use qlens_github::GitHub;
use qlens_model::{Delivery, Inbox, JobState, Needs, Receipt, Snapshot, Source};

use crate::lab::*;

const SECRET: &str = "a secret, with spaces";

struct Listening {
    lab: Lab,
    source: GitHub,
    inbox: Arc<dyn Inbox>,
}

impl Listening {
    fn to(repo: &str) -> Self {
        let mut lab = Lab::new();
        lab.settings.repos = vec![repo.into()];
        lab.settings.webhook_secret_file = Some(lab.write("secret", format!("\u{feff}{SECRET}\r\n")));
        let source = lab.source();
        Self { inbox: source.inbox().unwrap().unwrap(), lab, source }
    }

    fn send(&self, event: &Event, secret: &str) -> Receipt {
        let headers = event.headers(secret).map(|(name, value)| (name.to_owned(), value)).into();
        self.inbox.receive(&Delivery { headers: &headers, body: event.body.as_bytes() })
    }

    fn deliver(&self, run: u64) {
        self.lab
            .api
            .events(run)
            .iter()
            .for_each(|event| assert_eq!(self.send(event, SECRET), Receipt::Accepted));
    }

    fn snapshot(&self) -> Snapshot {
        let needs = Needs::present();
        self.source.parse(&self.source.fetch(&needs).unwrap(), &needs).unwrap().snapshot().clone()
    }
}

#[test]
fn a_busy_organisation_costs_almost_no_requests_and_loses_no_short_job() {
    let listening = Listening::to("acme/*");
    let (lab, repos) = (&listening.lab, Vec::from_iter((0..10).map(|number| format!("acme/r{number}"))));
    lab.api.add_runner("acme", Runner::new("r", &["h100"]).busy());
    repos.iter().for_each(|repo| lab.api.push(repo, lab.api.ago(600)));
    listening.snapshot();
    for round in 1..=3 {
        lab.api.take_requests();
        for repo in &repos {
            lab.api.push(repo, lab.api.ago(10 - round));
            listening.deliver(lab.api.add_run(Run::new(repo).actor("ada").job(lab.job(
                "test",
                &["h100"],
                30,
            ))));
            listening.deliver(lab.api.add_run(Run::new(repo).job(lab.ended("short", "h100", "r", 0, 1))));
        }
        let snapshot = listening.snapshot();
        let count = |state| snapshot.jobs.iter().filter(|job| job.state == state).count() as i64;
        assert_eq!(
            (count(JobState::Waiting), count(JobState::Ended), lab.cost()),
            (10 * round, 10 * round, 0)
        );
        assert_eq!((job(&snapshot, "test").user.as_deref(), snapshot.is_partial), (Some("ada"), false));
        assert_says(&notes(&snapshot), "out of date for up to 10m");
    }
}

#[test]
fn the_order_and_the_number_of_deliveries_change_nothing() {
    let read = |seed| {
        let listening = Listening::to(REPO);
        let (lab, mut events) = (&listening.lab, Vec::new());
        listening.snapshot();
        let queued = || lab.job("test", &["h100"], 900);
        let running = || queued().running("r", lab.api.ago(600));
        let life =
            [queued().held("waiting"), queued(), running(), running().ended("success", lab.api.ago(60))];
        for stages in 1..=life.len() {
            let run = lab.add(queued());
            for stage in &life[..stages] {
                lab.api.replace_run(run, Run::new(REPO).job(stage.clone()));
                events.extend([lab.api.events(run), lab.api.events(run)].concat());
            }
        }
        fastrand::Rng::with_seed(seed).shuffle(&mut events);
        events.iter().for_each(|event| _ = listening.send(event, SECRET));
        Vec::from_iter(listening.snapshot().jobs.iter().map(|job| job.state))
    };
    for seed in 0..8 {
        assert_eq!(read(seed), [JobState::Blocked, JobState::Waiting, JobState::Running, JobState::Ended]);
    }
}

#[test]
fn only_what_is_signed_and_about_its_repositories_is_taken() {
    let listening = Listening::to(REPO);
    let lab = &listening.lab;
    let event_in = |repo| {
        let run = lab.api.add_run(Run::new(repo).job(lab.job("test", &["h100"], 60)));
        let event = lab.api.events(run).remove(1);
        // Only a delivery can tell of it.
        lab.api.replace_run(run, Run::new("acme/gone"));
        event
    };
    let own = event_in(REPO);
    assert_eq!(listening.send(&own, "another secret"), Receipt::Unverified);
    assert_eq!(listening.send(&event_in("acme/web"), SECRET), Receipt::Ignored);
    assert_eq!(listening.send(&Event { name: "ping", ..own.clone() }, SECRET), Receipt::Ignored);
    assert!(matches!(
        listening.send(&Event { body: "{".into(), ..own.clone() }, SECRET),
        Receipt::Malformed(_)
    ));
    assert!(listening.snapshot().jobs.is_empty());

    let form =
        url::form_urlencoded::Serializer::new(String::new()).append_pair("payload", &own.body).finish();
    assert_eq!(listening.send(&Event { body: form, ..own }, SECRET), Receipt::Accepted);
    assert_eq!(listening.snapshot().jobs.len(), 1);
}

#[test]
fn a_silent_webhook_leaves_the_polls_as_they_were() {
    let listening = Listening::to(REPO);
    listening.snapshot();
    listening.lab.queue("test", &["h100"], 60);
    assert_eq!(listening.snapshot().jobs.len(), 1);
}
