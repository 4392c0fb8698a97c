//! The JSON of each object, with every field that the API's description requires.

use serde_json::{Value, json};

use crate::{Job, Run, Runner};

const WEB: &str = "https://github.example";
const SHA: &str = "0123456789abcdef0123456789abcdef01234567";
const ACCOUNT_LINKS: &str =
    "avatar events followers following gists html organizations received_events repos starred subscriptions";
const REPOSITORY_LINKS: &str = "archive assignees blobs branches collaborators comments commits compare contents \
    contributors deployments downloads events forks git_commits git_refs git_tags hooks html issue_comment \
    issue_events issues keys labels languages merges milestones notifications pulls releases stargazers statuses \
    subscribers subscription tags teams trees";
const RUN_LINKS: &str = "jobs logs check_suite cancel rerun artifacts workflow";

fn with_links(mut object: Value, url: &str, links: &str) -> Value {
    object["url"] = json!(url);
    for link in links.split_whitespace() {
        object[format!("{link}_url")] = json!(format!("{url}/{link}"));
    }
    object
}

fn account(api: &str, login: &str, kind: &str) -> Value {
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
fn repository(api: &str, repo: &str) -> Value {
    let (owner, name) = repo.split_once('/').unwrap_or_default();
    let repository = json!({
        "id": 1, "node_id": "R_1", "name": name, "full_name": repo, "private": false, "fork": false,
        "description": null,
        "owner": account(api, owner, if owner == crate::LOGIN { "User" } else { "Organization" }),
    });
    with_links(repository, &format!("{api}/repos/{repo}"), REPOSITORY_LINKS)
}

pub(crate) fn run(api: &str, id: u64, run: &Run) -> Value {
    let (status, repository) = (run.current_status(), repository(api, &run.repo));
    let body = json!({
        "id": id, "node_id": "WFR_1", "name": run.workflow, "display_title": run.workflow, "workflow_id": 1,
        "path": ".github/workflows/ci.yml", "run_number": 1, "run_attempt": run.attempt(), "event": "push",
        "head_branch": "main", "head_sha": SHA, "head_commit": null, "pull_requests": [],
        "status": status, "conclusion": (status == "completed").then_some("success"),
        "created_at": run.created(), "updated_at": run.updated(),
        "html_url": format!("{WEB}/{}/actions/runs/{id}", run.repo),
        "actor": account(api, &run.actor, "User"),
        "repository": repository, "head_repository": repository,
    });
    with_links(body, &format!("{api}/repos/{}/actions/runs/{id}", run.repo), RUN_LINKS)
}

pub(crate) fn job(api: &str, run_id: u64, run: &Run, id: u64, job: &Job, runner_id: usize) -> Value {
    let repo = format!("{api}/repos/{}", run.repo);
    json!({
        "id": id, "node_id": "CR_1", "run_id": run_id, "run_attempt": job.attempt, "name": job.name,
        "workflow_name": run.workflow, "head_branch": "main", "head_sha": SHA,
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
