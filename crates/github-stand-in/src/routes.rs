//! The endpoints.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::{Value, json};
use wiremock::http::Url;

use crate::server::{ApiResponse, ApiState};
use crate::{Fault, TOKEN, bodies};

const RESULT_CAP: usize = 1000;
const TOTAL_COUNT_CAP: usize = 2500;

/// A request under `/repos/OWNER/NAME/actions` or `/orgs/NAME/actions`.
struct ActionsRequest<'a> {
    url: &'a Url,
    scope: String,
    rest: &'a [&'a str],
    parameters: BTreeMap<String, String>,
}

impl ActionsRequest<'_> {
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
            ["repos", owner, name, "actions", rest @ ..] => (format!("{owner}/{name}"), rest),
            ["orgs", org, "actions", rest @ ..] if *org != crate::LOGIN => (org.to_string(), rest),
            ["repositories" | "organizations", id, "actions", rest @ ..] => {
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
        let query = ActionsRequest { url, scope, rest, parameters: url.query_pairs().into_owned().collect() };
        let run = |id: &str| {
            id.parse().ok().filter(|id| self.runs.get(id).is_some_and(|run| run.repo == query.scope))
        };
        match rest {
            ["runners"] if token.is_none() => ApiResponse::refusal(401, "Requires authentication"),
            ["runners"] if forbidden => {
                ApiResponse::refusal(403, "Resource not accessible by personal access token")
            }
            ["runners"] => self.list_runners(&query),
            ["runs"] => self.list_runs(&query),
            ["runs", id] => run(id).map_or_else(not_found, |id| {
                ApiResponse::json(200, &bodies::run(&self.url, id, &self.runs[&id]))
            }),
            ["runs", id, "jobs"] => run(id).map_or_else(not_found, |id| self.list_jobs(id, &query)),
            _ => not_found(),
        }
    }

    fn list_runners(&mut self, query: &ActionsRequest) -> ApiResponse {
        let runners: Vec<_> =
            (1..).zip(&self.runners).filter(|(_, (scope, _))| *scope == query.scope).collect();
        let total = runners.len();
        let items = query.page_of(runners).map(|(id, (_, runner))| bodies::runner(id, runner)).collect();
        self.page(query, "runners", items, total)
    }

    fn list_jobs(&mut self, run_id: u64, query: &ActionsRequest) -> ApiResponse {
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
        let items = query.page_of(jobs).map(|(id, job)| {
            let runner = self.runners.iter().position(|(_, runner)| runner.name == job.runner);
            bodies::job(&self.url, run_id, run, id, job, runner.map_or(0, |index| index + 1))
        });
        self.page(query, "jobs", items.collect(), total)
    }

    fn list_runs(&mut self, query: &ActionsRequest) -> ApiResponse {
        let Some(created) = query.get("created").map_or(Some(Timestamp::MIN..=Timestamp::MAX), range) else {
            return ApiResponse::refusal(422, "Validation Failed");
        };
        let filtered = query.get("status").or(query.get("created")).is_some();
        let runs = self.runs.iter().filter(|(_, run)| {
            run.repo == query.scope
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

    fn page(&mut self, query: &ActionsRequest, key: &str, items: Vec<Value>, total: usize) -> ApiResponse {
        let (page, last) = (query.number("page", 1), total.div_ceil(query.per_page()));
        let links = (page < last).then(|| {
            format!(
                "<{}>; rel=\"next\", <{}>; rel=\"last\"",
                self.link(query, page + 1),
                self.link(query, last)
            )
        });
        ApiResponse::json(200, &json!({"total_count": total, key: items})).header("link", links)
    }

    /// As on GitHub, a link names the repository or organisation by a number.
    fn link(&mut self, query: &ActionsRequest, page: usize) -> String {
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
        format!(
            "{}/{kind}/{id}/actions/{}?{kept}page={page}",
            elsewhere.unwrap_or(&self.url),
            query.rest.join("/")
        )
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
