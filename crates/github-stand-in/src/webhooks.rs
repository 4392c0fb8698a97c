//! The events that GitHub would deliver.

use ring::hmac;
use serde_json::{Value, json};

use crate::bodies;
use crate::server::ApiState;

#[derive(Debug, Clone)]
pub struct Event {
    /// `workflow_job` or `workflow_run`.
    pub name: &'static str,
    pub body: String,
}

impl Event {
    /// Those that say what it is, and that the holder of `secret` sent it.
    pub fn headers(&self, secret: &str) -> [(&'static str, String); 2] {
        let signature =
            hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes()), self.body.as_bytes());
        [
            ("x-github-event", self.name.to_owned()),
            ("x-hub-signature-256", format!("sha256={}", hex::encode(signature))),
        ]
    }
}

impl ApiState {
    pub(crate) fn events(&self, id: u64) -> Vec<Event> {
        let run = &self.runs[&id];
        let event = |name, action: &str, object: Value| {
            let (repository, sender) =
                (repository(&self.url, &run.repo), bodies::account(&self.url, &run.actor, "User"));
            Event {
                name,
                body: json!({"action": action, name: object, "repository": repository, "sender": sender})
                    .to_string(),
            }
        };
        let action = match run.current_status() {
            status @ ("in_progress" | "completed") => status,
            _ => "requested",
        };
        let mut events = vec![event("workflow_run", action, bodies::run(&self.url, id, run))];
        // No event tells of a job that a concurrency group holds.
        for (job_id, job) in
            (id * 1000..).zip(&run.jobs).filter(|(_, job)| !matches!(job.status, "pending" | "requested"))
        {
            events.push(event("workflow_job", job.status, self.job_body(id, job_id, job)));
        }
        events
    }
}

/// An event has more of a repository than a listing has.
fn repository(api: &str, repo: &str) -> Value {
    let mut body = bodies::repository(api, repo);
    for (fields, value) in [
        ("clone_url git_url ssh_url svn_url", json!(format!("{api}/{repo}.git"))),
        ("homepage language license mirror_url", Value::Null),
        (
            "forks forks_count open_issues open_issues_count size stargazers_count watchers watchers_count",
            json!(0),
        ),
        ("archived disabled has_downloads has_issues has_pages has_projects has_wiki", json!(false)),
        ("created_at pushed_at updated_at", json!("2020-01-01T00:00:00Z")),
        ("default_branch", json!("main")),
    ] {
        fields.split(' ').for_each(|field| body[field] = value.clone());
    }
    body
}
