//! Runs, jobs and runners, as a test describes them.

use jiff::Timestamp;

#[derive(Debug, Clone)]
pub struct Run {
    pub(crate) repo: String,
    pub(crate) workflow: String,
    pub(crate) actor: String,
    pub(crate) jobs: Vec<Job>,
    pub(crate) indexed: bool,
    status: Option<&'static str>,
}

impl Run {
    pub fn new(repo: &str) -> Self {
        let (workflow, actor) = ("CI".to_owned(), crate::LOGIN.to_owned());
        Self { repo: repo.to_owned(), workflow, actor, jobs: Vec::new(), indexed: true, status: None }
    }

    pub fn job(mut self, job: Job) -> Self {
        self.jobs.push(job);
        self
    }

    pub fn workflow(self, name: &str) -> Self {
        Self { workflow: name.to_owned(), ..self }
    }

    pub fn actor(self, login: &str) -> Self {
        Self { actor: login.to_owned(), ..self }
    }

    /// Without this, the status follows from the jobs.
    pub fn status(self, status: &'static str) -> Self {
        Self { status: Some(status), ..self }
    }

    /// Leaves it out of filtered listings, as a stale search index does.
    pub fn unindexed(self) -> Self {
        Self { indexed: false, ..self }
    }

    pub(crate) fn cancel(&mut self, at: Timestamp) {
        self.status = None;
        for job in self.jobs.iter_mut().filter(|job| job.ended.is_none()) {
            *job = job.clone().ended("cancelled", at);
        }
    }

    /// As on GitHub, a run reads `queued` while any job is, even if others run.
    pub(crate) fn current_status(&self) -> &'static str {
        let mut open = ["queued", "in_progress", "waiting", "pending", "requested"].into_iter();
        let of_jobs = open.find(|status| self.jobs.iter().any(|job| job.status == *status));
        self.status.or(of_jobs).unwrap_or("completed")
    }

    pub(crate) fn created(&self) -> Timestamp {
        self.jobs.iter().map(|job| job.created).min().unwrap_or_default()
    }

    pub(crate) fn updated(&self) -> Timestamp {
        self.jobs.iter().map(|job| job.ended.unwrap_or(job.started)).max().unwrap_or_default()
    }

    pub(crate) fn attempt(&self) -> u64 {
        self.jobs.iter().map(|job| job.attempt).max().unwrap_or(1)
    }
}

#[derive(Debug, Clone)]
pub struct Job {
    pub(crate) name: String,
    pub(crate) labels: Vec<String>,
    pub(crate) status: &'static str,
    pub(crate) conclusion: Option<&'static str>,
    pub(crate) runner: String,
    pub(crate) attempt: u64,
    pub(crate) created: Timestamp,
    pub(crate) started: Timestamp,
    pub(crate) ended: Option<Timestamp>,
}

impl Job {
    /// A queued job. As on GitHub, its start repeats its creation and its runner's name is empty.
    pub fn new(name: &str, labels: &[&str], created: Timestamp) -> Self {
        Self {
            name: name.to_owned(),
            labels: labels.iter().map(ToString::to_string).collect(),
            status: "queued",
            conclusion: None,
            runner: String::new(),
            attempt: 1,
            created,
            started: created,
            ended: None,
        }
    }

    /// `waiting`, `pending` or `requested`.
    pub fn held(self, status: &'static str) -> Self {
        Self { status, ..self }
    }

    pub fn running(self, runner: &str, started: Timestamp) -> Self {
        Self { status: "in_progress", runner: runner.to_owned(), started, ..self }
    }

    pub fn ended(self, conclusion: &'static str, at: Timestamp) -> Self {
        Self { status: "completed", conclusion: Some(conclusion), ended: Some(at), ..self }
    }

    pub fn attempt(self, attempt: u64) -> Self {
        Self { attempt, ..self }
    }
}

#[derive(Debug, Clone)]
pub struct Runner {
    pub(crate) name: String,
    pub(crate) labels: Vec<String>,
    pub(crate) online: bool,
    pub(crate) busy: bool,
    pub(crate) ephemeral: bool,
}

impl Runner {
    /// An idle runner with these labels, after `self-hosted`, `Linux` and `X64`.
    pub fn new(name: &str, labels: &[&str]) -> Self {
        let labels = ["self-hosted", "Linux", "X64"].iter().chain(labels).map(ToString::to_string).collect();
        Self { name: name.to_owned(), labels, online: true, busy: false, ephemeral: false }
    }

    pub fn busy(self) -> Self {
        Self { busy: true, ..self }
    }

    pub fn offline(self) -> Self {
        Self { online: false, ..self }
    }

    pub fn ephemeral(self) -> Self {
        Self { ephemeral: true, ..self }
    }

    /// As a scale set's runners are listed.
    pub fn unlabelled(self) -> Self {
        Self { labels: Vec::new(), ..self }
    }
}
