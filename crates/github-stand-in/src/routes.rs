//! The endpoints.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::{Value, json};
use wiremock::http::Url;

use crate::server::{ApiResponse, ApiState};
use crate::{ENTERPRISE, Fault, Group, Job, Runner, TOKEN, bodies};

const RESULT_CAP: usize = 1000;
const TOTAL_COUNT_CAP: usize = 2500;

/// A request under `/repos/OWNER/NAME`, `/orgs/NAME` or `/enterprises/NAME`.
struct ScopedRequest<'a> {
    url: &'a Url,
    scope: String,
    rest: &'a [&'a str],
    parameters: BTreeMap<String, String>,
}

impl ScopedRequest<'_> {
    fn get(&self, name: &str) -> Option<&str> {
        self.parameters.get(name).map(String::as_str)
    }

    fn number(&self, name: &str, default: usize) -> usize {
        self.get(name).and_then(|text| text.parse().ok()).unwrap_or(default).max(1)
    }

    fn per_page(&self) -> usize {
        self.number("per_page", 30).min(100)
    }

    fn page_of<T>(&self, items: impl IntoIterator<Item = T>) -> impl Iterator<Item = T> {
        items.into_iter().skip((self.number("page", 1) - 1) * self.per_page()).take(self.per_page())
    }
}

fn not_found() -> ApiResponse {
    ApiResponse::refusal(404, "Not Found")
}

impl ApiState {
    pub(crate) fn route(&mut self, url: &Url, token: Option<&str>) -> ApiResponse {
        let segments: Vec<&str> = url.path().trim_start_matches("/api/v3").split('/').skip(1).collect();
        let (scope, rest) = match segments.as_slice() {
            ["user"] if token == Some(TOKEN) => return ApiResponse::json(200, &bodies::user(&self.url)),
            ["user"] => return ApiResponse::refusal(403, "Resource not accessible by integration"),
            ["repos", owner, name, rest @ ..] => (format!("{owner}/{name}"), rest),
            ["orgs", org, rest @ ..] if *org != crate::LOGIN => (org.to_string(), rest),
            ["enterprises", ENTERPRISE, rest @ ..] => (ENTERPRISE.to_owned(), rest),
            ["repositories" | "organizations", id, rest @ ..] => {
                let Some(scope) = id.parse().ok().and_then(|id: usize| self.linked.get(id)) else {
                    return not_found();
                };
                (scope.clone(), rest)
            }
            _ => return not_found(),
        };
        let has = |fault: fn(String) -> Fault| self.faults.contains(&fault(scope.clone()));
        if has(Fault::Missing) || (has(Fault::Private) && token.is_none()) {
            return not_found();
        }
        let forbidden = has(Fault::RunnersForbidden);
        let query = ScopedRequest { url, scope, rest, parameters: url.query_pairs().into_owned().collect() };
        let run = |id: &str| {
            id.parse().ok().filter(|id| self.runs.get(id).is_some_and(|run| run.repo == query.scope))
        };
        let of_run = |id: &str, body: &dyn Fn(u64) -> Value| {
            run(id).map_or_else(not_found, |id| ApiResponse::json(200, &body(id)))
        };
        let group = |id: &str| {
            let (org, group) = self.groups.get(id.parse::<usize>().ok()?.checked_sub(1)?)?;
            (*org == query.scope || (group.is_inherited && query.scope == ENTERPRISE)).then(|| group.clone())
        };
        match rest {
            ["actions", "runners" | "runner-groups" | "hosted-runners", ..] if token.is_none() => {
                ApiResponse::refusal(401, "Requires authentication")
            }
            ["actions", "runners" | "runner-groups" | "hosted-runners", ..] if forbidden => {
                ApiResponse::refusal(403, "Resource not accessible by personal access token")
            }
            ["actions", "runners"] => self.list_runners(&query, |scope, _| scope == query.scope),
            ["actions", "runner-groups"] => self.list_groups(&query),
            ["actions", "runner-groups", id, "runners"] => group(id).map_or_else(not_found, |group| {
                self.list_runners(&query, |_, runner| runner.group.as_ref() == Some(&group.name))
            }),
            ["actions", "runner-groups", id, "repositories"] => {
                group(id).map_or_else(not_found, |Group { repos, .. }| {
                    let all =
                        repos.iter().flatten().map(|repo| bodies::repository(&self.url, repo)).collect();
                    self.list(&query, "repositories", all)
                })
            }
            ["actions", "hosted-runners"] => {
                let own = self.hosted_runners.iter().filter(|(org, _)| *org == query.scope);
                self.list(&query, "runners", own.map(|(_, name)| bodies::hosted_runner(name)).collect())
            }
            ["actions", "runs"] => self.list_runs(&query, None),
            ["actions", "workflows", id, "runs"] => self.list_runs(&query, id.parse().ok()),
            ["actions", "runs", id] => of_run(id, &|id| bodies::run(&self.url, id, &self.runs[&id])),
            ["actions", "runs", id, "pending_deployments"] => {
                of_run(id, &|id| bodies::pending_deployments(&self.url, &self.runs[&id]))
            }
            ["actions", "runs", id, "concurrency_groups"] => {
                of_run(id, &|id| bodies::concurrency_groups(&self.url, id, &self.runs[&id]))
            }
            ["actions", "runs", id, "jobs"] => {
                run(id).map_or_else(not_found, |id| self.list_jobs(id, &query))
            }
            ["repos"] => self.list_repos(&query),
            ["pulls"] => {
                let runs = self.runs.values().filter(|run| run.repo == query.scope);
                let mut pulls = runs.filter_map(|run| bodies::pull_request(&self.url, run));
                let found = pulls.rfind(|pull| pull["head"]["label"].as_str() == query.get("head"));
                ApiResponse::json(200, &Value::from_iter(found))
            }
            _ => not_found(),
        }
    }

    fn list_runners(
        &mut self,
        query: &ScopedRequest,
        is_listed: impl Fn(&str, &Runner) -> bool,
    ) -> ApiResponse {
        let runners = (1..).zip(&self.runners).filter(|(_, (scope, runner))| is_listed(scope, runner));
        self.list(query, "runners", runners.map(|(id, (_, runner))| bodies::runner(id, runner)).collect())
    }

    fn list_groups(&mut self, query: &ScopedRequest) -> ApiResponse {
        let is_for_enterprise = query.scope == ENTERPRISE;
        let org = query.get("visible_to_organization").unwrap_or(&query.scope);
        let groups = (1..)
            .zip(&self.groups)
            .filter(|(_, (its, group))| its == org && (group.is_inherited || !is_for_enterprise));
        let url = format!("{}{}", self.url, query.url.path());
        let all = groups.map(|(id, (_, group))| bodies::group(&url, id, group, is_for_enterprise));
        self.list(query, "runner_groups", all.collect())
    }

    /// The latest push comes first, and the reply is a bare array.
    fn list_repos(&mut self, query: &ScopedRequest) -> ApiResponse {
        let mut repos = Vec::from_iter(
            self.pushes.iter().filter(|(repo, _)| repo.split('/').next() == Some(&query.scope)),
        );
        repos.sort_by_key(|(_, pushed)| Reverse(**pushed));
        let total = repos.len();
        let items = query.page_of(repos).map(|(repo, pushed)| {
            let mut body = bodies::repository(&self.url, repo);
            body["pushed_at"] = json!(pushed);
            body
        });
        ApiResponse::json(200, &items.collect()).header("link", self.links(query, total))
    }

    fn list(&mut self, query: &ScopedRequest, key: &str, all: Vec<Value>) -> ApiResponse {
        let total = all.len();
        self.page(query, key, query.page_of(all).collect(), total)
    }

    pub(crate) fn job_body(&self, run: u64, id: u64, job: &Job) -> Value {
        let runner = self.runners.iter().position(|(_, runner)| runner.name == job.runner);
        bodies::job(&self.url, run, &self.runs[&run], id, job, runner.map_or(0, |index| index + 1))
    }

    fn list_jobs(&mut self, run_id: u64, query: &ScopedRequest) -> ApiResponse {
        if self
            .faults
            .iter()
            .any(|fault| matches!(fault, Fault::JobPagesFailAbove(most) if query.per_page() > *most))
        {
            return ApiResponse::refusal(502, "Server Error");
        }
        let run = &self.runs[&run_id];
        let least_attempt = if query.get("filter") == Some("all") { 0 } else { run.attempt() };
        let jobs: Vec<_> =
            (run_id * 1000..).zip(&run.jobs).filter(|(_, job)| job.attempt >= least_attempt).collect();
        let total = jobs.len();
        let items = query.page_of(jobs).map(|(id, job)| self.job_body(run_id, id, job));
        self.page(query, "jobs", items.collect(), total)
    }

    fn list_runs(&mut self, query: &ScopedRequest, workflow: Option<u64>) -> ApiResponse {
        let Some(created) = query.get("created").map_or(Some(Timestamp::MIN..=Timestamp::MAX), range) else {
            return ApiResponse::refusal(422, "Validation Failed");
        };
        let filtered = query.get("status").or(query.get("created")).is_some();
        let runs = self.runs.iter().filter(|(_, run)| {
            run.repo == query.scope
                && workflow.is_none_or(|id| id == bodies::id_of(&run.workflow))
                && (run.indexed || !filtered)
                && query.get("status").is_none_or(|status| status == run.current_status())
                && created.contains(&run.created())
        });
        let mut ids: Vec<u64> = runs.map(|(id, _)| *id).collect();
        ids.sort_by_cached_key(|id| Reverse((self.runs[id].created(), *id)));
        let mut total = ids.len();
        for fault in &mut self.faults {
            match fault {
                Fault::PagesShift(times @ 1..) if query.number("page", 1) == 2 && !ids.is_empty() => {
                    self.runs.entry(ids.remove(0)).and_modify(|run| run.cancel(self.now));
                    (*times, total) = (*times - 1, total - 1);
                }
                Fault::Overcount(extra) if query.get("status") == Some("queued") => total += *extra,
                _ => {}
            }
        }
        if filtered {
            ids.truncate(RESULT_CAP);
            total = total.min(TOTAL_COUNT_CAP);
        }
        let items = query.page_of(ids).map(|id| bodies::run(&self.url, id, &self.runs[&id])).collect();
        self.page(query, "workflow_runs", items, total)
    }

    fn page(&mut self, query: &ScopedRequest, key: &str, items: Vec<Value>, total: usize) -> ApiResponse {
        ApiResponse::json(200, &json!({"total_count": total, key: items}))
            .header("link", self.links(query, total))
    }

    fn links(&mut self, query: &ScopedRequest, total: usize) -> Option<String> {
        let (page, last) = (query.number("page", 1), total.div_ceil(query.per_page()));
        (page < last).then(|| {
            format!(
                "<{}>; rel=\"next\", <{}>; rel=\"last\"",
                self.link(query, page + 1),
                self.link(query, last)
            )
        })
    }

    /// As on GitHub, a link names the repository or organisation by a number.
    fn link(&mut self, query: &ScopedRequest, page: usize) -> String {
        let id = self.linked.iter().position(|scope| *scope == query.scope).unwrap_or_else(|| {
            self.linked.push(query.scope.clone());
            self.linked.len() - 1
        });
        let elsewhere = self.faults.iter().find_map(|fault| match fault {
            Fault::LinksTo(url) => Some(url),
            _ => None,
        });
        let kind = if query.scope.contains('/') { "repositories" } else { "organizations" };
        let pairs = query.url.query().unwrap_or_default().split('&');
        let kept: String =
            pairs.filter(|pair| !pair.starts_with("page=")).map(|pair| format!("{pair}&")).collect();
        format!("{}/{kind}/{id}/{}?{kept}page={page}", elsewhere.unwrap_or(&self.url), query.rest.join("/"))
    }
}

fn range(text: &str) -> Option<std::ops::RangeInclusive<Timestamp>> {
    if let Some(start) = text.strip_prefix(">=") {
        Some(start.parse().ok()?..=Timestamp::MAX)
    } else if let Some(end) = text.strip_prefix("<=") {
        Some(Timestamp::MIN..=end.parse().ok()?)
    } else {
        let (start, end) = text.split_once("..")?;
        Some(start.parse().ok()?..=end.parse().ok()?)
    }
}
