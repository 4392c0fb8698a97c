//! Runs, jobs and runners, as a test describes them.

use jiff::Timestamp;

#[derive(Debug, Clone)]
pub struct Run {
    pub(crate) repo: String,
    pub(crate) workflow: String,
    pub(crate) actor: String,
    pub(crate) jobs: Vec<Job>,
    pub(crate) indexed: bool,
    pub(crate) event: &'static str,
    pub(crate) branch: String,
    /// Who owns the fork that the branch is in.
    pub(crate) fork: Option<String>,
    pub(crate) commit: u64,
    pub(crate) pull_request: Option<u64>,
    /// Each with its reviewer, or else a wait timer of half an hour.
    pub(crate) environments: Vec<(String, Option<String>)>,
    pub(crate) concurrency_group: Option<String>,
    status: Option<&'static str>,
}

impl Run {
    pub fn new(repo: &str) -> Self {
        let (workflow, actor) = ("CI".to_owned(), crate::LOGIN.to_owned());
        Self {
            repo: repo.to_owned(),
            workflow,
            actor,
            jobs: Vec::new(),
            indexed: true,
            event: "push",
            branch: "main".to_owned(),
            fork: None,
            commit: 1,
            pull_request: None,
            environments: Vec::new(),
            concurrency_group: None,
            status: None,
        }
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

    /// `branch` is `owner:branch` for one in a fork.
    pub fn pull_request(self, number: u64, branch: &str) -> Self {
        let (fork, branch) =
            branch.split_once(':').map_or((None, branch), |(owner, branch)| (Some(owner.to_owned()), branch));
        Self { event: "pull_request", pull_request: Some(number), branch: branch.to_owned(), fork, ..self }
    }

    pub fn branch(self, branch: &str) -> Self {
        Self { branch: branch.to_owned(), ..self }
    }

    pub fn event(self, event: &'static str) -> Self {
        Self { event, ..self }
    }

    /// Runs of the same number are of the same commit.
    pub fn commit(self, commit: u64) -> Self {
        Self { commit, ..self }
    }

    /// Without a reviewer, the environment has a wait timer of half an hour from the run's creation.
    pub fn deploying_to(mut self, environment: &str, reviewer: Option<&str>) -> Self {
        self.environments.push((environment.to_owned(), reviewer.map(str::to_owned)));
        self
    }

    /// The run is second in this concurrency group.
    pub fn behind_in(self, group: &str) -> Self {
        Self { concurrency_group: Some(group.to_owned()), ..self }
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

    pub(crate) fn conclusion(&self) -> Option<&'static str> {
        let any = |conclusion: &&str| self.jobs.iter().any(|job| job.conclusion == Some(conclusion));
        let worst = ["action_required", "cancelled", "failure"].into_iter().find(any);
        (self.current_status() == "completed").then(|| worst.unwrap_or("success"))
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
    pub(crate) group: Option<String>,
}

impl Runner {
    /// An idle runner with these labels, after `self-hosted`, `Linux` and `X64`.
    pub fn new(name: &str, labels: &[&str]) -> Self {
        let labels = ["self-hosted", "Linux", "X64"].iter().chain(labels).map(ToString::to_string).collect();
        Self { name: name.to_owned(), labels, online: true, busy: false, ephemeral: false, group: None }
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

    pub fn in_group(self, group: &str) -> Self {
        Self { group: Some(group.to_owned()), ..self }
    }

    /// As a scale set's runners are listed.
    pub fn unlabelled(self) -> Self {
        Self { labels: Vec::new(), ..self }
    }
}

/// A runner group that one organisation may use.
#[derive(Debug, Clone)]
pub struct Group {
    pub(crate) name: String,
    pub(crate) repos: Option<Vec<String>>,
    pub(crate) workflows: Option<Vec<String>>,
    pub(crate) allows_public: bool,
    pub(crate) is_inherited: bool,
}

impl Group {
    /// Open to everything.
    pub fn new(name: &str) -> Self {
        Self { name: name.to_owned(), repos: None, workflows: None, allows_public: true, is_inherited: false }
    }

    pub fn only_for(self, repos: &[&str]) -> Self {
        Self { repos: Some(repos.iter().map(ToString::to_string).collect()), ..self }
    }

    /// Each is `owner/name/file@ref`.
    pub fn only_for_workflows(self, workflows: &[&str]) -> Self {
        Self { workflows: Some(workflows.iter().map(ToString::to_string).collect()), ..self }
    }

    pub fn without_public(self) -> Self {
        Self { allows_public: false, ..self }
    }

    /// It belongs to [`crate::ENTERPRISE`], where its runners are to be registered.
    pub fn inherited(self) -> Self {
        Self { is_inherited: true, ..self }
    }
}
