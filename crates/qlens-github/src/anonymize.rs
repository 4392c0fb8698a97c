//! A capture fit for a bug report. Only the fields that qlens reads are written back, so none can
//! leak by being overlooked. Labels and runner names stay, because they are the pools.

use std::sync::LazyLock;

use qlens_model::{Capture, Error, Origin, Pseudonyms, Reply};
use regex::{Captures, Regex};
use serde_json::{Value, json};

use crate::labels::regex;
use crate::policy::CaptureSetup;
use crate::read::wire::{Job, PullRequest, Run};
use crate::read::{ApiPage, Content, Delivered, FailedRequest, Listings, NO_REPLY, Route, SidePage, pages};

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
            Content::Side(page) => {
                let mut body = json!(self.side(page));
                body.as_object_mut().map(|fields| fields.insert("total_count".into(), json!(total_count)));
                body
            }
            Content::Delivered(Delivered { runs, jobs }) => {
                let runs = runs.into_iter().map(|run| self.run(run)).collect();
                return Delivered { runs, jobs: jobs.into_iter().map(|job| self.job(job)).collect() }.reply();
            }
            Content::Setup(setup) => return self.setup(*setup).reply(),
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
        setup.whole_orgs.iter_mut().for_each(|org| org.name = self.account(&org.name));
        setup.earlier_runs = setup.earlier_runs.into_iter().map(|run| self.run(run)).collect();
        // The other source gets pseudonyms of its own, which a link by name could not follow.
        (setup.policy.slurm, setup.policy.kueue) = (None, None);
        setup
    }

    fn side(&mut self, mut page: SidePage) -> SidePage {
        match &mut page {
            SidePage::RunnerGroups { runner_groups } => {
                for group in runner_groups {
                    group.name = self.0.of("group", &group.name);
                    group.selected_workflows.iter_mut().for_each(|path| *path = self.workflow_in_repo(path));
                }
            }
            SidePage::OrgRepositories(all) => {
                all.iter_mut().for_each(|one| one.full_name = self.scope(&one.full_name))
            }
            SidePage::PendingDeployments(deployments) => {
                for deployment in deployments {
                    deployment.environment.name = self.0.of("environment", &deployment.environment.name);
                    let reviewers = deployment.reviewers.iter_mut().map(|entry| &mut entry.reviewer);
                    let names = reviewers.flat_map(|one| one.login.iter_mut().chain(&mut one.slug));
                    names.for_each(|name| *name = self.account(name));
                }
            }
            SidePage::ConcurrencyGroups { concurrency_groups } => {
                concurrency_groups
                    .iter_mut()
                    .for_each(|one| one.group_name = self.0.of("group", &one.group_name));
            }
            SidePage::PullRequests(pulls) => pulls.iter_mut().for_each(|pull| self.pull_request(pull)),
            SidePage::GroupRepositories { .. } | SidePage::HostedRunners { .. } => {}
        }
        page
    }

    fn pull_request(&mut self, pull: &mut PullRequest) {
        for side in [&mut pull.head, &mut pull.base] {
            let parts = side.label.as_deref().and_then(|label| label.split_once(':'));
            side.label = parts
                .map(|(owner, branch)| format!("{}:{}", self.account(owner), self.0.of("branch", branch)));
        }
    }

    /// `owner/name/file@ref`, less its ref.
    fn workflow_in_repo(&mut self, path: &str) -> String {
        let end_of_repo = path.match_indices('/').nth(1).map_or(0, |(at, _)| at);
        let (repo, file) = path.split_at(end_of_repo);
        format!("{}/{}", self.scope(repo), self.workflow_file(file.trim_start_matches('/')))
    }

    fn workflow_file(&mut self, path: &str) -> String {
        self.0.of("file", &path.split('@').next().unwrap_or(path).to_lowercase())
    }

    fn run(&mut self, mut run: Run) -> Run {
        let mut accounts = vec![run.actor.as_mut(), run.triggering_actor.as_mut()];
        for repository in run.repository.iter_mut().chain(&mut run.head_repository) {
            repository.full_name = repository.full_name.as_deref().map(|name| self.scope(name));
            accounts.push(repository.owner.as_mut());
        }
        accounts.into_iter().flatten().for_each(|account| account.login = self.account(&account.login));
        run.pull_requests.iter_mut().flatten().for_each(|pull| self.pull_request(pull));
        run.referenced_workflows
            .iter_mut()
            .flatten()
            .for_each(|one| one.path = self.workflow_in_repo(&one.path));
        Run {
            name: self.text("workflow", run.name),
            path: run.path.as_deref().map(|path| self.workflow_file(path)),
            head_branch: self.text("branch", run.head_branch),
            head_sha: self.text("commit", run.head_sha),
            html_url: None,
            ..run
        }
    }

    fn job(&mut self, mut job: Job) -> Job {
        for step in job.steps.iter_mut().flatten() {
            step.name = self.text("step", step.name.take());
        }
        let repo = job.url.as_deref().and_then(|url| Route::of(url).scope);
        let api = job.url.as_ref().filter(|url| url.contains("/api/v3/")).map_or("", |_| "/api/v3");
        Job {
            name: self.0.of("job", &job.name),
            workflow_name: self.text("workflow", job.workflow_name),
            head_branch: self.text("branch", job.head_branch),
            url: repo.map(|repo| format!("{api}/repos/{}/actions/jobs/{}", self.scope(&repo), job.id)),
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
        let org = query.split('&').find_map(|pair| pair.strip_prefix("visible_to_organization="));
        let org = org.map(|org| format!("visible_to_organization={}", self.account(org)));
        format!(
            "{path}?{}",
            Vec::from_iter(query.split('&').filter(harmless).chain(org.as_deref())).join("&")
        )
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
