//! A stand-in, and a source that can see nothing of this machine but a folder of its own.

use std::path::PathBuf;

use github_stand_in::{self as api, StandIn, TOKEN};
use qlens_github::{GitHub, Settings};
use qlens_model::{
    Capture, Details, Error, Job, Key, Needs, Pool, Rules, Scenario, Snapshot, Source, Start, TimeLimits,
};
use tempfile::TempDir;

pub(crate) const REPO: &str = "acme/ml";

pub(crate) struct Lab {
    pub api: StandIn,
    pub settings: Settings,
    pub variables: Vec<(String, String)>,
    pub home: TempDir,
}

impl Lab {
    pub(crate) fn new() -> Self {
        let (api, home) = (StandIn::start(), TempDir::new().unwrap());
        let settings = Settings { repos: vec![REPO.into()], api_url: Some(api.url()), ..Settings::default() };
        let mut lab = Self { api, settings, variables: Vec::new(), home };
        lab.set("HOME", &lab.home.path().display().to_string());
        lab.set("GH_ENTERPRISE_TOKEN", TOKEN);
        lab
    }

    pub(crate) fn set(&mut self, name: &str, value: &str) {
        self.variables.push((name.into(), value.into()));
    }

    pub(crate) fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.home.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, contents).unwrap();
        path
    }

    /// A new source each time, as in a new process.
    pub(crate) fn source(&self) -> GitHub {
        GitHub::with_environment(self.settings.clone(), self.variables.clone())
    }

    pub(crate) fn capture(&self) -> Capture {
        self.source().fetch(&Needs::present()).unwrap()
    }

    pub(crate) fn ask(&self, needs: &Needs) -> Result<Box<dyn Rules>, Error> {
        let source = self.source();
        source.parse(&source.fetch(needs)?, needs)
    }

    pub(crate) fn rules(&self) -> Box<dyn Rules> {
        self.ask(&Needs::present()).unwrap()
    }

    pub(crate) fn snapshot(&self) -> Snapshot {
        self.rules().snapshot().clone()
    }

    pub(crate) fn error(&self) -> String {
        self.ask(&Needs::present()).err().unwrap().to_string()
    }

    pub(crate) fn job(&self, name: &str, labels: &[&str], age_s: i64) -> api::Job {
        api::Job::new(name, labels, self.api.ago(age_s))
    }

    pub(crate) fn add(&self, job: api::Job) -> u64 {
        self.api.add_run(api::Run::new(REPO).job(job))
    }

    pub(crate) fn queue(&self, name: &str, labels: &[&str], age_s: i64) -> u64 {
        self.add(self.job(name, labels, age_s))
    }

    /// A job that waited a minute, ran for `minutes`, and ended `age_s` ago.
    pub(crate) fn ended(&self, name: &str, label: &str, runner: &str, minutes: i64, age_s: i64) -> api::Job {
        let began_s = age_s + 60 * minutes;
        self.job(name, &[label], began_s + 60)
            .running(runner, self.api.ago(began_s))
            .ended("success", self.api.ago(age_s))
    }

    /// How many requests have counted against the rate limit since this was last asked.
    pub(crate) fn cost(&self) -> usize {
        self.api.take_requests().iter().filter(|request| request.status != 304).count()
    }

    pub(crate) fn runner(&self, runner: api::Runner) {
        self.api.add_runner(REPO, runner);
    }

    /// A runner that took a job, named after it, ten minutes ago.
    pub(crate) fn occupied(&self, name: &str, labels: &[&str]) {
        self.runner(api::Runner::new(name, labels).busy());
        self.add(self.job(&format!("on {name}"), &labels[..1], 900).running(name, self.api.ago(600)));
    }
}

/// A source with no settings and no environment, for replies that are already at hand.
pub(crate) fn offline() -> GitHub {
    GitHub::with_environment(Settings::default(), [])
}

pub(crate) fn job<'a>(snapshot: &'a Snapshot, name: &str) -> &'a Job {
    snapshot.jobs.iter().find(|job| job.name == name).unwrap_or_else(|| panic!("no job {name}"))
}

pub(crate) fn pool<'a>(snapshot: &'a Snapshot, name: &str) -> &'a Pool {
    snapshot.pools.iter().find(|pool| pool.name == name).unwrap_or_else(|| panic!("no pool {name}"))
}

pub(crate) fn pool_names(snapshot: &Snapshot) -> Vec<&str> {
    snapshot.pools.iter().map(|pool| pool.name.as_str()).collect()
}

pub(crate) fn diagnosis<'a>(snapshot: &'a Snapshot, name: &str) -> &'a str {
    pool(snapshot, name).diagnosis.as_ref().unwrap().code.as_ref()
}

pub(crate) fn reason<'a>(snapshot: &'a Snapshot, name: &str) -> &'a str {
    job(snapshot, name).reason.as_ref().unwrap().code.as_ref()
}

pub(crate) fn reason_text<'a>(snapshot: &'a Snapshot, name: &str) -> &'a str {
    &job(snapshot, name).reason.as_ref().unwrap().text
}

pub(crate) fn index(rules: &dyn Rules, name: &str) -> usize {
    rules.snapshot().jobs.iter().position(|job| job.name == name).unwrap()
}

pub(crate) fn is_never(rules: &dyn Rules, name: &str) -> bool {
    matches!(rules.plan(Scenario::of(&TimeLimits)).starts[index(rules, name)], Some(Start::Never(_)))
}

pub(crate) fn position(snapshot: &Snapshot, name: &str) -> Option<u64> {
    job(snapshot, name).places[0].position.map(|(position, _)| position)
}

/// A field of a row, as JSON has it.
pub(crate) fn field(details: &Details, name: &'static str) -> serde_json::Value {
    details.get(Key::new(name)).unwrap()
}

pub(crate) fn notes(snapshot: &Snapshot) -> String {
    snapshot.notes.iter().map(|note| format!("{}\n", note.text)).collect()
}

/// Everything that a capture would write to a snapshot folder.
pub(crate) fn contents(capture: &Capture) -> String {
    let replies = capture.replies.iter().map(|reply| {
        format!(
            "{} {:?} {:?} {} {}\n",
            reply.file,
            reply.request,
            reply.headers,
            reply.stderr,
            reply.text().unwrap()
        )
    });
    format!("{} {:?} {}", capture.name, capture.user, String::from_iter(replies))
}

#[track_caller]
pub(crate) fn assert_says(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in: {text}");
}
