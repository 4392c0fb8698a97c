//! Which runs a runner group shuts out ("Managing access to self-hosted runners using groups").

use crate::read::wire::Run;
use crate::read::{RunnerGroup, owner};
use crate::wording::Exclusion;

/// `None` also where a fact that the rule needs was not read.
pub(crate) fn exclusion(group: &RunnerGroup, run: &Run) -> Option<Exclusion> {
    let (listed, repository) = (&group.listed, run.repository.as_ref()?);
    let repo = run.repo().filter(|repo| group.orgs.contains(owner(repo)))?;
    let takes_public = listed.allows_public_repositories
        && listed.inherited_allows_public_repositories != Some(false)
        && listed.visibility != "private";
    if group.repositories.as_ref().zip(repository.id).is_some_and(|(selected, id)| !selected.contains(&id)) {
        Some(Exclusion::Repository)
    } else if repository.private == Some(false) && !takes_public {
        Some(Exclusion::PublicRepository)
    } else if listed.restricted_to_workflows && !may_be_selected(run, repo, &listed.selected_workflows) {
        Some(Exclusion::Workflow)
    } else {
        None
    }
}

/// A job does not say which of its run's files defines it, nor the run at which ref.
fn may_be_selected(run: &Run, repo: &str, selected: &[String]) -> bool {
    let file = |path: &str| path.split('@').next().unwrap_or(path).to_lowercase();
    let Some(own) = run.path.as_ref().map(|path| format!("{repo}/{path}")) else { return true };
    let reused = run.referenced_workflows.iter().flatten().map(|workflow| &workflow.path);
    reused.chain([&own]).any(|path| selected.iter().any(|other| file(other) == file(path)))
}
