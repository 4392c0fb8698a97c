//! A capture fit for a bug report. Only the fields that qlens reads are written back, so none can
//! leak by being overlooked. Labels and runner names stay, because they are the pools.

use std::sync::LazyLock;

use qlens_model::{Capture, Error, Origin, Pseudonyms, Reply};
use regex::{Captures, Regex};
use serde_json::{Value, json};

use crate::labels::regex;
use crate::policy::CaptureSetup;
use crate::read::wire::{Job, Run};
use crate::read::{ApiPage, Content, FailedRequest, Listings, NO_REPLY, Route, pages};

const KEPT_HEADERS: [&str; 3] = ["retry-after", "x-ratelimit-remaining", "x-ratelimit-reset"];

pub(crate) fn anonymize(capture: &Capture, names: &mut Pseudonyms) -> Result<Capture, Error> {
    let mut masks = Masks(names);
    let mut masked = Capture::new(crate::KIND, crate::KIND, Listings::read(capture)?.now);
    if capture.origin != Origin::Requested {
        masked.origin = Origin::Files { dated: true };
    }
    masked.user = capture.user.as_deref().map(|login| masks.account(login));
    for reply in &capture.replies {
        for page in pages(reply)? {
            masked.replies.push(masks.page(page, masked.replies.len()));
        }
    }
    Ok(masked)
}

struct Masks<'a>(&'a mut Pseudonyms);

impl Masks<'_> {
    fn page(&mut self, ApiPage { exchange, total_count, content }: ApiPage, index: usize) -> Reply {
        let body = match content {
            Content::Runs(runs) => {
                let runs: Vec<Run> = runs.into_iter().map(|run| self.run(run)).collect();
                json!({"total_count": total_count, "workflow_runs": runs})
            }
            Content::Jobs(jobs) => {
                let jobs: Vec<Job> = jobs.into_iter().map(|job| self.job(job)).collect();
                json!({"total_count": total_count, "jobs": jobs})
            }
            Content::Runners(runners) => json!({"total_count": total_count, "runners": runners}),
            Content::Setup(setup) => return self.setup(setup).reply(),
            Content::Refusal(message) => refusal(&FailedRequest::new(exchange.clone(), message)),
        };
        let request = exchange.path.as_deref().map(|path| vec!["GET".to_owned(), self.path(path)]);
        let mut reply =
            Reply::new(format!("reply-{index}.json"), request.unwrap_or_default(), body.to_string());
        reply.status = exchange.status;
        reply.headers = exchange.headers;
        reply.headers.retain(|name, _| KEPT_HEADERS.contains(&name.as_str()));
        reply
    }

    fn setup(&mut self, mut setup: CaptureSetup) -> CaptureSetup {
        setup.repos = setup.repos.iter().map(|repo| self.scope(repo)).collect();
        // The Slurm source gets pseudonyms of its own, which a link by name could not follow.
        setup.policy.slurm = None;
        setup
    }

    fn run(&mut self, mut run: Run) -> Run {
        let owner = run.repository.as_mut().and_then(|repository| repository.owner.as_mut());
        for account in [run.actor.as_mut(), run.triggering_actor.as_mut(), owner].into_iter().flatten() {
            account.login = self.account(&account.login);
        }
        Run { name: self.text("workflow", run.name), html_url: None, ..run }
    }

    fn job(&mut self, mut job: Job) -> Job {
        for step in job.steps.iter_mut().flatten() {
            step.name = self.text("step", step.name.take());
        }
        let repo = job.url.as_deref().and_then(|url| Route::of(url).scope);
        Job {
            name: self.0.of("job", &job.name),
            workflow_name: self.text("workflow", job.workflow_name),
            head_branch: self.text("branch", job.head_branch),
            url: repo.map(|repo| format!("/repos/{}/actions/jobs/{}", self.scope(&repo), job.id)),
            html_url: None,
            ..job
        }
    }

    fn path(&mut self, path: &str) -> String {
        static NAMED: LazyLock<Regex> = LazyLock::new(|| {
            regex(r"/(repos)/([^/]+/[^/?]+)|/(orgs|enterprises)/([^/?]+)|/(workflows)/([^/?]+)")
        });
        let (path, query) = path.split_once('?').unwrap_or((path, ""));
        let path = NAMED.replace_all(path, |parts: &Captures| {
            let (_, [kind, name]) = parts.extract();
            format!("/{kind}/{}", self.scope(name))
        });
        let harmless =
            |pair: &&str| ["status=", "page=", "per_page="].iter().any(|key| pair.starts_with(key));
        format!("{path}?{}", Vec::from_iter(query.split('&').filter(harmless)).join("&"))
    }

    fn scope(&mut self, scope: &str) -> String {
        match scope.split_once('/') {
            Some((owner, name)) => {
                format!("{}/{}", self.account(owner), self.0.of("repo", &name.to_lowercase()))
            }
            None => self.account(scope),
        }
    }

    fn account(&mut self, login: &str) -> String {
        self.0.of("user", &login.to_lowercase())
    }

    fn text(&mut self, kind: &'static str, text: Option<String>) -> Option<String> {
        text.map(|text| self.0.of(kind, &text))
    }
}

/// GitHub's messages can name a user or an address.
fn refusal(failure: &FailedRequest) -> Value {
    let message = match failure.exchange.status {
        _ if failure.is_rate_limit() => "rate limit exceeded",
        Some(NO_REPLY) => "no reply came from GitHub",
        _ => "message removed",
    };
    json!({ "message": message })
}
