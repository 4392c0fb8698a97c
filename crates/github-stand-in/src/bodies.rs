//! The JSON of each object, with every field that the API's description requires.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::{Value, json};

use crate::{Group, Job, Run, Runner};

const WEB: &str = "https://github.example";
const ACCOUNT_LINKS: &str =
    "avatar events followers following gists html organizations received_events repos starred subscriptions";
const REPOSITORY_LINKS: &str = "archive assignees blobs branches collaborators comments commits compare contents \
    contributors deployments downloads events forks git_commits git_refs git_tags hooks html issue_comment \
    issue_events issues keys labels languages merges milestones notifications pulls releases stargazers statuses \
    subscribers subscription tags teams trees";
const RUN_LINKS: &str = "jobs logs check_suite cancel rerun artifacts workflow";

/// The id of a repository or a workflow, which follows from its name.
pub(crate) fn id_of(name: &str) -> u64 {
    let mut hasher = DefaultHasher::new();
    name.hash(&mut hasher);
    hasher.finish() >> 32
}

fn sha(run: &Run) -> String {
    format!("{:040x}", run.commit)
}

fn head_repo(run: &Run) -> String {
    let name = run.repo.split_once('/').unwrap_or_default().1;
    run.fork.as_ref().map_or(run.repo.clone(), |owner| format!("{owner}/{name}"))
}

fn with_links(mut object: Value, url: &str, links: &str) -> Value {
    object["url"] = json!(url);
    for link in links.split_whitespace() {
        object[format!("{link}_url")] = json!(format!("{url}/{link}"));
    }
    object
}

pub(crate) fn account(api: &str, login: &str, kind: &str) -> Value {
    let account = json!({"login": login, "id": 1, "node_id": "U_1", "gravatar_id": "", "type": kind, "site_admin": false});
    with_links(account, &format!("{api}/users/{login}"), ACCOUNT_LINKS)
}

pub(crate) fn user(api: &str) -> Value {
    let mut user = account(api, crate::LOGIN, "User");
    for (fields, value) in [
        ("bio blog company email hireable location name", Value::Null),
        ("followers following public_gists public_repos", json!(0)),
        ("created_at updated_at", json!("2020-01-01T00:00:00Z")),
        ("user_view_type", json!("public")),
    ] {
        fields.split(' ').for_each(|field| user[field] = value.clone());
    }
    user
}

/// The repositories of [`crate::LOGIN`] are a person's; all others are an organisation's.
pub(crate) fn repository(api: &str, repo: &str) -> Value {
    let (owner, name) = repo.split_once('/').unwrap_or_default();
    let repository = json!({
        "id": id_of(repo), "node_id": "R_1", "name": name, "full_name": repo, "private": false, "fork": false,
        "description": null,
        "owner": account(api, owner, if owner == crate::LOGIN { "User" } else { "Organization" }),
    });
    with_links(repository, &format!("{api}/repos/{repo}"), REPOSITORY_LINKS)
}

pub(crate) fn run(api: &str, id: u64, run: &Run) -> Value {
    // GitHub leaves out a pull request from a fork.
    let pull_requests = Vec::from_iter(pull_request(api, run).filter(|_| run.fork.is_none()));
    let body = json!({
        "id": id, "node_id": "WFR_1", "name": run.workflow, "display_title": run.workflow,
        "workflow_id": id_of(&run.workflow), "path": format!(".github/workflows/{}.yml", run.workflow.to_lowercase()),
        "run_number": 1, "run_attempt": run.attempt(), "event": run.event,
        "head_branch": run.branch, "head_sha": sha(run), "head_commit": null, "pull_requests": pull_requests,
        "status": run.current_status(), "conclusion": run.conclusion(),
        "created_at": run.created(), "updated_at": run.updated(),
        "html_url": format!("{WEB}/{}/actions/runs/{id}", run.repo),
        "actor": account(api, &run.actor, "User"),
        "repository": repository(api, &run.repo), "head_repository": repository(api, &head_repo(run)),
    });
    with_links(body, &format!("{api}/repos/{}/actions/runs/{id}", run.repo), RUN_LINKS)
}

pub(crate) fn job(api: &str, run_id: u64, run: &Run, id: u64, job: &Job, runner_id: usize) -> Value {
    let repo = format!("{api}/repos/{}", run.repo);
    json!({
        "id": id, "node_id": "CR_1", "run_id": run_id, "run_attempt": job.attempt, "name": job.name,
        "workflow_name": run.workflow, "head_branch": run.branch, "head_sha": sha(run),
        "url": format!("{repo}/actions/jobs/{id}"), "run_url": format!("{repo}/actions/runs/{run_id}"),
        "check_run_url": format!("{repo}/check-runs/{id}"),
        "html_url": format!("{WEB}/{}/actions/runs/{run_id}/job/{id}", run.repo),
        "status": job.status, "conclusion": job.conclusion, "steps": [], "labels": job.labels,
        "created_at": job.created, "started_at": job.started, "completed_at": job.ended,
        "runner_id": runner_id, "runner_name": job.runner, "runner_group_id": 0, "runner_group_name": "",
    })
}

pub(crate) fn runner(id: usize, runner: &Runner) -> Value {
    let labels: Vec<Value> = runner.labels.iter().map(|name| json!({"id": 0, "name": name})).collect();
    json!({
        "id": id, "name": runner.name, "os": "Linux", "busy": runner.busy, "ephemeral": runner.ephemeral,
        "status": if runner.online { "online" } else { "offline" }, "labels": labels,
    })
}

/// As a run has it, and with the `label` that a listing of pull requests adds.
pub(crate) fn pull_request(api: &str, run: &Run) -> Option<Value> {
    let branch = |repo: &str, name: &str| {
        let (owner, short_name) = repo.split_once('/').unwrap_or_default();
        let repo = json!({"id": id_of(repo), "url": format!("{api}/repos/{repo}"), "name": short_name});
        json!({"label": format!("{owner}:{name}"), "ref": name, "sha": sha(run), "repo": repo})
    };
    let number = run.pull_request?;
    Some(json!({
        "id": number, "number": number, "url": format!("{api}/repos/{}/pulls/{number}", run.repo),
        "head": branch(&head_repo(run), &run.branch), "base": branch(&run.repo, "main"),
    }))
}

pub(crate) fn pending_deployments(api: &str, run: &Run) -> Value {
    let deployment = |(id, (name, reviewer)): (u64, &(String, Option<String>))| {
        let reviewers =
            reviewer.iter().map(|login| json!({"type": "User", "reviewer": account(api, login, "User")}));
        json!({
            "environment": {"id": id, "name": name}, "reviewers": Vec::from_iter(reviewers),
            "wait_timer": if reviewer.is_some() { 0 } else { 30 },
            "wait_timer_started_at": reviewer.is_none().then(|| run.created()), "current_user_can_approve": false,
        })
    };
    (161..).zip(&run.environments).map(deployment).collect()
}

pub(crate) fn concurrency_groups(api: &str, id: u64, run: &Run) -> Value {
    let group = |name: &String| {
        let url = format!("{api}/repos/{}/actions/concurrency_groups/{name}", run.repo);
        let member = json!({
            "run_id": id, "run_name": run.workflow, "run_url": null, "run_html_url": null, "status": "pending",
            "position": 1, "position_url": format!("{url}?ahead_of_run={id}"),
        });
        json!({"group_name": name, "group_url": url, "group_members": [member]})
    };
    let groups = Vec::from_iter(run.concurrency_group.iter().map(group));
    json!({"total_count": groups.len(), "concurrency_groups": groups})
}

pub(crate) fn group(url: &str, id: usize, group: &Group, is_for_enterprise: bool) -> Value {
    json!({
        "id": id, "name": group.name, "default": false, "inherited": group.is_inherited && !is_for_enterprise,
        "visibility": if group.repos.is_some() || is_for_enterprise { "selected" } else { "all" },
        "runners_url": format!("{url}/{id}/runners"), "allows_public_repositories": group.allows_public,
        "restricted_to_workflows": group.workflows.is_some(), "selected_workflows": group.workflows.clone().unwrap_or_default(),
    })
}

pub(crate) fn hosted_runner(name: &str) -> Value {
    json!({
        "id": id_of(name), "name": name, "platform": "linux-x64", "status": "Ready", "public_ip_enabled": false,
        "image_details": null, "machine_size_details": {"id": "4-core", "cpu_cores": 4, "memory_gb": 16, "storage_gb": 150},
    })
}
