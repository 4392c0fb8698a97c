//! What would help a job, each with its `gh` command.

use qlens_model::AdviceKind;
use qlens_model::words::{count, list, shell_word};
use url::Url;

use crate::read::owner;
use crate::read::wire::{DeploymentEnvironment, Run};

#[derive(Debug)]
pub(crate) enum Remedy<'a> {
    CancelSuperseded(Vec<u64>),
    Approve(Vec<&'a DeploymentEnvironment>),
    ChangeLabel { label: &'a str, meant: &'a str },
    JoinGroup { name: &'a str, group: u64, repository: u64 },
}

impl Remedy<'_> {
    pub(crate) fn kind(&self) -> AdviceKind {
        match self {
            Self::CancelSuperseded(_) => AdviceKind::Cancel,
            Self::Approve(_) => AdviceKind::Release,
            Self::ChangeLabel { .. } | Self::JoinGroup { .. } => AdviceKind::Pool,
        }
    }

    pub(crate) fn text(&self, run: &Run) -> String {
        match self {
            Self::CancelSuperseded(runs) => format!(
                "Cancel {} of older commits on {}, which {} ahead of it",
                count(runs.len() as u64, "run"),
                run.branch().unwrap_or_default(),
                if runs.len() == 1 { "is" } else { "are" }
            ),
            Self::Approve(environments) => {
                let names = Vec::from_iter(environments.iter().map(|environment| &environment.name));
                format!("As a reviewer, approve the deployment to {}", list(&names, 3))
            }
            Self::ChangeLabel { label, meant } => {
                format!(
                    "Change {label} to {meant} in its runs-on and push, since a queued job keeps its labels"
                )
            }
            Self::JoinGroup { name, .. } => {
                format!("As an admin, add the repository to the runner group {name}")
            }
        }
    }

    /// `None` if the run's repository is unknown.
    pub(crate) fn command(&self, run: &Run) -> Option<String> {
        let url = run.html_url.as_deref().and_then(|url| Url::parse(url).ok());
        let host = url.as_ref().map(Url::authority).filter(|host| *host != "github.com");
        let repo = run.repo()?;
        let repo_flag = |repo: &str| {
            format!("--repo {}", shell_word(&host.map_or(repo.to_owned(), |host| format!("{host}/{repo}"))))
        };
        let api = |method: &str, path: String| {
            let hostname = host.map(|host| format!(" --hostname {}", shell_word(host))).unwrap_or_default();
            format!("gh api{hostname} -X {method} {}", shell_word(&path))
        };
        Some(match self {
            Self::CancelSuperseded(runs) => {
                Vec::from_iter(runs.iter().map(|id| format!("gh run cancel {id} {}", repo_flag(repo))))
                    .join("; ")
            }
            Self::Approve(environments) => {
                let ids = environments
                    .iter()
                    .map(|environment| format!("-F 'environment_ids[]={}'", environment.id));
                let post = api("POST", format!("repos/{repo}/actions/runs/{}/pending_deployments", run.id));
                format!("{post} {} -f state=approved -f comment=Approved", Vec::from_iter(ids).join(" "))
            }
            Self::ChangeLabel { .. } => {
                let fork = run.head_repository.as_ref().filter(|_| run.fork_owner().is_some());
                let home = fork.and_then(|fork| fork.full_name.as_deref()).unwrap_or(repo);
                let branch = run
                    .head_branch
                    .as_ref()
                    .map(|branch| format!(" {}", shell_word(&format!("--branch={branch}"))));
                let file = run
                    .path
                    .as_deref()
                    .and_then(|path| path.split('@').next())
                    .unwrap_or(".github/workflows");
                format!("gh browse {} {}{}", shell_word(file), repo_flag(home), branch.unwrap_or_default())
            }
            Self::JoinGroup { group, repository, .. } => api(
                "PUT",
                format!("orgs/{}/actions/runner-groups/{group}/repositories/{repository}", owner(repo)),
            ),
        })
    }
}
