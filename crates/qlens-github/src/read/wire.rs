//! The fields of GitHub's objects that qlens uses. Old replies lack some that are required today.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Run {
    pub id: u64,
    pub workflow_id: Option<u64>,
    pub name: Option<String>,
    pub status: Option<String>,
    pub conclusion: Option<String>,
    pub event: Option<String>,
    pub run_attempt: Option<u64>,
    pub created_at: Option<Timestamp>,
    pub updated_at: Option<Timestamp>,
    pub html_url: Option<String>,
    pub actor: Option<Account>,
    pub triggering_actor: Option<Account>,
    pub repository: Option<Repository>,
    /// The workflow's file.
    pub path: Option<String>,
    pub head_branch: Option<String>,
    pub head_sha: Option<String>,
    pub head_repository: Option<Repository>,
    /// GitHub leaves out a pull request from a fork.
    pub pull_requests: Option<Vec<PullRequest>>,
    pub referenced_workflows: Option<Vec<ReusedWorkflow>>,
}

impl Run {
    /// `owner/name`.
    pub(crate) fn repo(&self) -> Option<&str> {
        self.repository.as_ref()?.full_name.as_deref()
    }

    /// Files it under the name that was asked for, which differs in case, or after a renaming.
    pub(crate) fn set_repo(&mut self, repo: Option<&str>) {
        let name = repo.or(self.repo()).map(str::to_lowercase);
        self.repository.get_or_insert_default().full_name = name;
    }

    /// Who owns the fork that its branch is in, if it is in one.
    pub(crate) fn fork_owner(&self) -> Option<&str> {
        let (head, base) = self.head_repository.as_ref().zip(self.repository.as_ref())?;
        head.owner.as_ref().filter(|_| head.id != base.id).map(|owner| owner.login.as_str())
    }

    /// As GitHub shows it: `fix`, or `ada:fix` in a fork.
    pub(crate) fn branch(&self) -> Option<String> {
        let branch = self.head_branch.as_ref()?;
        Some(self.fork_owner().map_or_else(|| branch.clone(), |owner| format!("{owner}:{branch}")))
    }

    /// GitHub also lists the pull requests that other repositories have made from its branch.
    pub(crate) fn pull_request(&self) -> Option<u64> {
        let own = self.repository.as_ref().and_then(|repository| repository.id);
        let is_own = |pull: &&PullRequest| pull.base.repo.as_ref().is_none_or(|base| base.id == own);
        self.pull_requests.iter().flatten().find(is_own).map(|pull| pull.number)
    }

    pub(crate) fn is_for_pull_request(&self) -> bool {
        matches!(self.event.as_deref(), Some("pull_request" | "pull_request_target"))
    }

    /// Whether it shows how its workflow goes: it ran once, and to its end.
    pub(crate) fn is_precedent(&self) -> bool {
        self.run_attempt <= Some(1) && matches!(self.conclusion.as_deref(), Some("success" | "failure"))
    }

    /// A fork's run that awaits a maintainer reads as completed.
    pub(crate) fn awaits_maintainer(&self) -> bool {
        self.conclusion.as_deref() == Some("action_required")
    }

    pub(crate) fn is_open(&self) -> bool {
        self.status.as_deref() != Some("completed")
    }

    /// Of two copies of a run, the one read later has the greater version.
    pub(crate) fn version(&self) -> (Option<u64>, Option<Timestamp>, bool) {
        (self.run_attempt, self.updated_at, !self.is_open())
    }

    /// The same, and never equal for two statuses, so that the order of arrival does not matter.
    pub(crate) fn progress(&self) -> impl Ord + use<> {
        (self.version(), stage(self.status.as_deref().unwrap_or_default()))
    }

    /// Whoever started this attempt, and so waits for it.
    pub(crate) fn user(&self) -> Option<&str> {
        Some(&self.triggering_actor.as_ref().or(self.actor.as_ref())?.login)
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Account {
    pub login: String,
    #[serde(rename = "type")]
    pub kind: Option<String>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Repository {
    pub id: Option<u64>,
    pub full_name: Option<String>,
    pub private: Option<bool>,
    pub owner: Option<Account>,
}

/// An entry in an organisation's list.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct OrgRepository {
    pub id: u64,
    pub full_name: String,
    pub pushed_at: Option<Timestamp>,
    #[serde(default)]
    pub archived: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct PullRequest {
    pub number: u64,
    #[serde(default)]
    pub head: Branch,
    #[serde(default)]
    pub base: Branch,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Branch {
    /// `owner:branch`, which only a listing of pull requests gives.
    pub label: Option<String>,
    pub repo: Option<Numbered>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Numbered {
    pub id: Option<u64>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct ReusedWorkflow {
    /// `owner/name/file@ref`.
    pub path: String,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Job {
    pub id: u64,
    pub run_id: u64,
    pub run_attempt: Option<u64>,
    #[serde(default)]
    pub name: String,
    pub workflow_name: Option<String>,
    pub head_branch: Option<String>,
    pub url: Option<String>,
    pub html_url: Option<String>,
    pub status: String,
    pub conclusion: Option<String>,
    pub created_at: Option<Timestamp>,
    pub started_at: Option<Timestamp>,
    pub completed_at: Option<Timestamp>,
    #[serde(default)]
    pub labels: Vec<String>,
    pub runner_id: Option<u64>,
    pub runner_name: Option<String>,
    pub steps: Option<Vec<JobStep>>,
}

impl Job {
    /// GitHub writes "no runner" both as null and as an empty name.
    pub(crate) fn runner(&self) -> Option<&str> {
        self.runner_name.as_deref().filter(|name| !name.is_empty())
    }

    pub(crate) fn steps(&self) -> &[JobStep] {
        self.steps.as_deref().unwrap_or_default()
    }

    pub(crate) fn is_open(&self) -> bool {
        self.status != "completed"
    }

    /// Of two copies of a job, the later one has got further, in whichever order they come.
    pub(crate) fn progress(&self) -> impl Ord + use<> {
        let steps = self.steps().iter().filter(|step| step.status.as_deref() == Some("completed")).count();
        (stage(&self.status), self.runner().is_some(), self.completed_at, self.started_at, steps)
    }
}

/// The place of a status in the life of a run or a job.
fn stage(status: &str) -> Option<usize> {
    let stages = ["requested", "pending", "waiting", "queued", "in_progress", "completed"];
    stages.iter().position(|stage| *stage == status)
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct JobStep {
    pub name: Option<String>,
    pub status: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Runner {
    pub id: u64,
    pub name: String,
    pub os: Option<String>,
    pub status: String,
    pub busy: bool,
    pub ephemeral: Option<bool>,
    #[serde(default)]
    pub labels: Vec<RunnerLabel>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct RunnerLabel {
    pub name: String,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct RunnerGroup {
    pub id: u64,
    pub name: String,
    /// `all`, `private` or `selected`: of repositories, or of organisations in an enterprise's list.
    pub visibility: String,
    /// It belongs to the enterprise, so the organisation's own list lacks its runners.
    #[serde(default)]
    pub inherited: bool,
    pub allows_public_repositories: bool,
    pub inherited_allows_public_repositories: Option<bool>,
    #[serde(default)]
    pub restricted_to_workflows: bool,
    /// Each `owner/name/file@ref`.
    #[serde(default)]
    pub selected_workflows: Vec<String>,
}

impl RunnerGroup {
    pub(crate) fn is_open_to_all(&self) -> bool {
        self.visibility == "all" && self.allows_public_repositories && !self.restricted_to_workflows
    }
}

/// A kind of larger runner that GitHub hosts. Its name is its label.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct HostedRunner {
    pub id: u64,
    pub name: String,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct PendingDeployment {
    pub environment: DeploymentEnvironment,
    /// In minutes.
    #[serde(default)]
    pub wait_timer: u32,
    pub wait_timer_started_at: Option<Timestamp>,
    #[serde(default)]
    pub reviewers: Vec<ReviewerEntry>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct DeploymentEnvironment {
    pub id: u64,
    pub name: String,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct ReviewerEntry {
    pub reviewer: Reviewer,
}

/// A person has a login, and a team a slug.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Reviewer {
    pub login: Option<String>,
    pub slug: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct ConcurrencyGroup {
    pub group_name: String,
    /// Those of the run that was asked about.
    pub group_members: Vec<ConcurrencyMember>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct ConcurrencyMember {
    /// 0 holds the group.
    pub position: u64,
    /// `None` for the run as a whole.
    pub job_id: Option<u64>,
}
