//! The runners, jobs and pools of one instant: who runs what, and which runners could take which jobs.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use qlens_model::{Capacity, JobState};

use crate::labels::is_hosted_runner;
use crate::precedents::Precedents;
use crate::read::{RunHolds, RunnerGroup, UnreadScopes, owner, wire};
use crate::sightings::Sightings;
use crate::status::{QUEUE_LIMIT, SERVER_QUEUE_LIMIT};
use crate::wording::{Exclusion, Scopes, StatusReason};

/// GitHub queues a job again if its runner has not taken it in this time ("Self-hosted runners reference").
pub(crate) const PICK_UP: SignedDuration = SignedDuration::from_secs(60);

/// Its parts name each other by their indices here.
#[derive(Debug, Clone, Default)]
pub(crate) struct Fleet {
    pub now: Timestamp,
    pub runners: Vec<Runner>,
    /// In the order of their ids.
    pub jobs: Vec<WorkflowJob>,
    pub runs: BTreeMap<u64, wire::Run>,
    /// By run.
    pub holds: BTreeMap<u64, RunHolds>,
    pub groups: Vec<RunnerGroup>,
    /// The names of the organisations' larger runners.
    pub hosted_labels: BTreeSet<String>,
    /// Each label that was made for one run, as it is for any.
    pub run_labels: BTreeMap<String, String>,
    pub sightings: Sightings,
    pub precedents: Precedents,
    /// By run, the names of the jobs of its latest attempt that were skipped, or kept from an earlier one.
    pub settled_jobs: BTreeMap<u64, BTreeSet<String>>,
    pub is_enterprise_server: bool,
    pub label_sets: Vec<LabelSet>,
    pub pools: Vec<RunnerPool>,
    /// The waiting jobs, by priority and then by age.
    pub line: Vec<usize>,
    /// The replies are someone's saved files, which may have been filtered.
    pub saved_files: bool,
    pub has_queue: bool,
    pub unread_queues: UnreadScopes,
    pub unread_runners: UnreadScopes,
    /// Where an enterprise's runners or GitHub's larger ones may serve unseen.
    pub unread_groups: UnreadScopes,
}

#[derive(Debug, Clone)]
pub(crate) struct Runner {
    pub listed: wire::Runner,
    /// Where it is registered; empty if that is unknown.
    pub scopes: BTreeSet<String>,
    pub labels: BTreeSet<String>,
    pub job: Option<usize>,
    pub pools: Vec<usize>,
}

impl Runner {
    pub(crate) fn name(&self) -> &str {
        &self.listed.name
    }

    /// A job is the better evidence: GitHub can call its runner idle, and even offline.
    pub(crate) fn is_online(&self) -> bool {
        self.listed.status == "online" || self.job.is_some()
    }

    pub(crate) fn is_busy(&self) -> bool {
        self.is_online() && (self.listed.busy || self.job.is_some())
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.is_online() && !self.is_busy()
    }

    /// Whether it takes jobs of the repository, which may be any if it is `None`.
    pub(crate) fn serves(&self, repo: Option<&str>) -> bool {
        let shared = |repo| self.scopes.contains(repo) || self.scopes.contains(owner(repo));
        self.scopes.is_empty() || repo.is_none_or(shared)
    }
}

#[derive(Debug, Clone)]
pub(crate) struct WorkflowJob {
    pub listed: wire::Job,
    pub state: JobState,
    pub eligible: Option<Timestamp>,
    pub started: Option<Timestamp>,
    pub reason: Option<StatusReason>,
    pub priority: Option<f64>,
    /// It has ignored labels, so a controller may decide when it starts.
    pub controlled: bool,
    pub label_set: usize,
}

/// The `runs-on` labels that some jobs of one repository share.
#[derive(Debug, Clone, Default)]
pub(crate) struct LabelSet {
    pub repo: Option<String>,
    pub labels: BTreeSet<String>,
    pub pool: usize,
    /// The listed runners that could take such a job.
    pub runners: Vec<usize>,
    pub counts: RunnerCounts,
    /// The groups that have runners with its labels, and shut its jobs out.
    pub shut_out: Vec<GroupExclusion>,
    /// The names of the runners that have taken one.
    pub ran_on: BTreeSet<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct GroupExclusion {
    pub group: usize,
    pub exclusion: Exclusion,
}

impl LabelSet {
    pub(crate) fn ran_hosted(&self) -> bool {
        self.ran_on.iter().any(|name| is_hosted_runner(name))
    }
}

/// Where a pool's runners come from.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Supply {
    /// Self-hosted runners that stay registered.
    #[default]
    Fixed,
    /// Runners are made on demand, up to a limit that the API does not show.
    Autoscaled,
    /// GitHub's own machines.
    Hosted,
    /// A runner group that the API does not name.
    Group,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct RunnerPool {
    pub name: String,
    pub supply: Supply,
    pub members: Vec<usize>,
    pub counts: RunnerCounts,
    /// With the runners that only its jobs show.
    pub at_least: RunnerCounts,
    /// The labels that ask for it.
    pub runs_on: Vec<String>,
    /// Runners that the settings name and GitHub does not list.
    pub unregistered: Vec<String>,
    /// One of its jobs is running on a runner that is not listed.
    pub runs_on_unlisted: bool,
}

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct RunnerCounts {
    pub total: u64,
    pub online: u64,
    pub busy: u64,
    pub idle: u64,
}

impl Fleet {
    /// Names and ids are each unique only within a repository or an organisation.
    pub(crate) fn runner_of(&self, job: &WorkflowJob) -> Option<usize> {
        let repo = self.label_sets[job.label_set].repo.as_deref();
        self.named(job.listed.runner()?)
            .filter(|&runner| self.runners[runner].serves(repo))
            .max_by_key(|&runner| Some(self.runners[runner].listed.id) == job.listed.runner_id)
    }

    /// The runners are sorted by name.
    pub(crate) fn named(&self, name: &str) -> std::ops::Range<usize> {
        let start = self.runners.partition_point(|runner| runner.listed.name.as_str() < name);
        start..self.runners.partition_point(|runner| runner.listed.name.as_str() <= name)
    }

    pub(crate) fn runners_at(&self, indices: &[usize]) -> impl Iterator<Item = &Runner> {
        indices.iter().map(|&runner| &self.runners[runner])
    }

    pub(crate) fn label_set_of(&self, job: usize) -> &LabelSet {
        &self.label_sets[self.jobs[job].label_set]
    }

    pub(crate) fn run_of(&self, job: usize) -> Option<&wire::Run> {
        self.runs.get(&self.jobs[job].listed.run_id)
    }

    /// How long a job can stay queued.
    pub(crate) fn queue_limit(&self) -> SignedDuration {
        if self.is_enterprise_server { SERVER_QUEUE_LIMIT } else { QUEUE_LIMIT }
    }

    pub(crate) fn waited(&self, job: usize) -> SignedDuration {
        self.jobs[job].eligible.map(|since| self.now.duration_since(since)).unwrap_or_default()
    }

    /// Whether an idle runner should have taken this job by now.
    pub(crate) fn is_passed_over(&self, job: usize) -> bool {
        self.label_set_of(job).counts.idle > 0 && self.waited(job) > PICK_UP
    }

    /// The repositories whose open jobs were not all read, if there are any.
    pub(crate) fn unread_queues(&self) -> Option<Scopes<'_>> {
        scopes_where(&self.unread_queues, |_| true)
    }

    /// Those of them whose jobs could take one of these runners.
    pub(crate) fn unread_queues_on(&self, runners: &[usize]) -> Option<Scopes<'_>> {
        scopes_where(&self.unread_queues, |repo| self.runners_at(runners).any(|runner| runner.serves(repo)))
    }

    /// The lists of runners that were not read whole and could serve the repository, or any if it is `None`.
    pub(crate) fn unread_runners_for(&self, repo: Option<&str>) -> Option<Scopes<'_>> {
        scopes_where(&self.unread_runners, |scope| {
            scope.zip(repo).is_none_or(|(scope, repo)| scope == repo || scope == owner(repo))
        })
    }

    /// Whether the pool's runners can be counted: all of them, or those that serve one repository.
    pub(crate) fn is_countable(&self, pool: &RunnerPool, repo: Option<&str>) -> bool {
        let all_seen = match (pool.members.is_empty(), pool.runs_on_unlisted) {
            (false, false) => true,
            // Its runners are registered at a level that is not read, such as an enterprise.
            (true, true) => false,
            _ => self.unread_runners_for(repo).is_none(),
        };
        all_seen && matches!(pool.supply, Supply::Fixed | Supply::Autoscaled)
    }

    pub(crate) fn capacity(&self, pool: &RunnerPool) -> Capacity {
        let known = |number| self.is_countable(pool, None).then_some(number);
        let RunnerCounts { total, online, busy, idle } = pool.counts;
        Capacity { total: known(total), online: known(online), busy: known(busy), free: known(idle) }
    }
}

impl WorkflowJob {
    /// Its priority, and when it joined the queue.
    pub(crate) fn rank(&self, now: Timestamp) -> (f64, Timestamp) {
        (self.priority.unwrap_or(0.0), self.eligible.unwrap_or(now))
    }

    /// A running job has a reason only if GitHub has lost it.
    pub(crate) fn is_really_running(&self) -> bool {
        self.state == JobState::Running && self.reason.is_none()
    }
}

impl RunnerCounts {
    pub(crate) fn of(runners: &[Runner], chosen: &[usize]) -> Self {
        let count =
            |test: fn(&Runner) -> bool| chosen.iter().filter(|&&index| test(&runners[index])).count() as u64;
        Self {
            total: chosen.len() as u64,
            online: count(Runner::is_online),
            busy: count(Runner::is_busy),
            idle: count(Runner::is_idle),
        }
    }
}

fn scopes_where(unread: &UnreadScopes, test: impl Fn(Option<&str>) -> bool) -> Option<Scopes<'_>> {
    let mut scopes = unread.iter().map(Option::as_deref).filter(|scope| test(*scope)).peekable();
    scopes.peek().is_some().then(|| Scopes(scopes.flatten().collect()))
}
