//! slurmrestd.

use std::time::{Duration, Instant};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jiff::Timestamp;
use qlens_http::{RequestLog, root_cause};
use qlens_model::{Body, Capture, Error, Needs, Reply, Token, Topic, WorkOf};
use regex::Regex;
use reqwest::Url;
use reqwest::blocking::Client;
use reqwest::header::HeaderValue;

use super::work::WorkQueries;
use crate::{KIND, Settings};

/// Old releases answer a missing or bad token with 511.
const REFUSALS: [i32; 3] = [401, 403, 511];

struct Slurmrestd {
    client: Client,
    base: String,
    token: Token,
    user: Option<String>,
    deadline: Instant,
}

pub(super) fn fetch(
    url: &str,
    settings: &Settings,
    needs: &Needs,
    timeout: Duration,
) -> Result<Capture, Error> {
    use Topic::{Fit, Jobs, Limits, Order, Plan, Shares};
    let mut server = Slurmrestd::new(url, settings, timeout)?;
    let version = match &settings.api_version {
        Some(version) => version.clone(),
        None => server.newest_version()?,
    };
    let (jobs, nodes) = (needs.any(super::requests::OF_JOBS), needs.any(super::requests::OF_NODES));
    let wanted = [
        (jobs, "slurm", "jobs"),
        (nodes, "slurm", "nodes"),
        (jobs || nodes, "slurm", "partitions"),
        (nodes || needs.topics == [Jobs], "slurm", "reservations"),
        (needs.any(&[Shares]), "slurm", "shares"),
        (jobs, "slurm", "diag"),
        (needs.any(&[Fit, Plan]), "slurm", "licenses"),
        (needs.any(&[Order, Fit, Plan, Limits]), "slurmdb", "qos"),
        (needs.any(&[Fit, Plan, Limits]), "slurmdb", "associations"),
    ];
    let mut capture = Capture::new(KIND, KIND, Timestamp::now());
    capture.user.clone_from(&server.user);
    for (_, service, list) in wanted.into_iter().filter(|(is_wanted, ..)| *is_wanted) {
        // Hidden partitions need the flag. Jobs and nodes come whole without it, and with it lose their GPU use.
        let query = if list == "partitions" { "?flags=ALL" } else { "" };
        let mut reply =
            server.get(&format!("{list}.json"), &format!("/{service}/{version}/{list}{query}"))?;
        if list == "jobs" {
            reply.body = without_submit_lines(&reply.text()?).into();
        }
        capture.replies.push(reply);
    }
    // The older APIs read a time as sacct does, where a bare number is no date.
    let unit = if version.as_str() < "v0.0.40" { "uts" } else { "" };
    let accounted = |server: &Slurmrestd, file, query: String| {
        let mut reply = server.get(file, &format!("/slurmdb/{version}/jobs?{query}&skip_steps=true"))?;
        reply.body = without_submit_lines(&reply.text()?).into();
        Ok::<_, Error>(reply)
    };
    let queue = capture.replies.iter().find(|reply| reply.file == "jobs.json" && reply.succeeded());
    let mut work =
        queue.and_then(|queue| WorkQueries::new(needs, capture.user.as_deref(), capture.taken_at, queue));
    while let Some(work) = &mut work
        && let Some(mut query) = work.next()
    {
        // Before 23.02, slurmrestd refuses a filter by user.
        query.users.retain(|_| version.as_str() >= "v0.0.39");
        let reply = accounted(&server, WorkOf::FILE, query.query_string(unit))?;
        work.learn(&reply);
        capture.replies.push(reply);
    }
    for (start, end) in super::requests::windows(needs, capture.taken_at) {
        server.deadline = Instant::now() + timeout;
        let window = format!("start_time={unit}{}&end_time={unit}{}", start.as_second(), end.as_second());
        let reply = accounted(&server, "past.json", window)?;
        let has_failed = !reply.succeeded();
        capture.replies.push(reply);
        if has_failed {
            break;
        }
    }
    Ok(capture)
}

impl Slurmrestd {
    fn new(url: &str, settings: &Settings, timeout: Duration) -> Result<Self, Error> {
        let usage = |text: &str| Error::Usage(text.to_owned());
        // The URL is not quoted back, in case it holds a password.
        let parsed = Url::parse(url).ok().filter(|url| ["http", "https", "unix"].contains(&url.scheme()));
        let parsed = parsed
            .ok_or_else(|| usage("the URL of slurmrestd must begin with http://, https:// or unix://"))?;
        if !parsed.username().is_empty() || parsed.password().is_some() || parsed.query().is_some() {
            return Err(usage("the URL of slurmrestd must not hold credentials or a query; set SLURM_JWT"));
        }
        let token = match &settings.token_file {
            Some(path) => Token::from_file(path)?,
            None => Token::from_variable("SLURM_JWT")?
                .ok_or_else(|| usage("slurmrestd needs a token: export $(scontrol token)"))?,
        };

        let mut builder = qlens_http::confine(Client::builder(), &parsed);
        let mut base = url.trim_end_matches('/').to_owned();
        if parsed.scheme() == "unix" {
            (builder, base) = (builder.unix_socket(parsed.path()), "http://localhost".into());
        }
        let client = builder.build().map_err(|cause| Error::Unavailable(root_cause(&cause)))?;
        Ok(Self { client, base, user: user_in(token.expose()), token, deadline: Instant::now() + timeout })
    }

    fn get(&self, file: &str, path: &str) -> Result<Reply, Error> {
        let unreachable = |cause: &dyn std::error::Error| {
            Error::Unavailable(format!("slurmrestd at {} gave no answer: {}", self.base, root_cause(cause)))
        };
        let mut token = HeaderValue::from_str(self.token.expose()).map_err(|cause| unreachable(&cause))?;
        token.set_sensitive(true);
        let url = format!("{}{path}", self.base);
        let mut log = RequestLog::http("GET", &url);
        let mut request = self.client.get(url).header("X-SLURM-USER-TOKEN", token);
        if let Some(user) = &self.user {
            request = request.header("X-SLURM-USER-NAME", user);
        }
        let left = self.deadline.saturating_duration_since(Instant::now());
        let response = request.timeout(left).send().map_err(|cause| unreachable(&cause.without_url()))?;
        let status = i32::from(response.status().as_u16());
        log.status(status);
        if REFUSALS.contains(&status) && !path.starts_with("/slurmdb") {
            return Err(Error::Unavailable(format!(
                "slurmrestd refused the token (HTTP {status}); renew token_file if that is set, or else: export $(scontrol token)"
            )));
        }
        let body = Body::read(response).map_err(|cause| unreachable(&cause))?;
        let mut reply = Reply::to_get(file, path, body);
        reply.status = Some(status);
        let text = reply.text()?;
        log.size(text.len());
        reply.body = self.token.hidden_in(text, reply.succeeded()).into();
        Ok(reply)
    }

    fn newest_version(&self) -> Result<String, Error> {
        let description = self.get("openapi.json", "/openapi/v3")?.text()?;
        let routes = Regex::new(r"slurm\\?/v0\.0\.(\d+)").expect("the pattern is valid");
        let newest =
            routes.captures_iter(&description).filter_map(|found| found[1].parse::<u32>().ok()).max();
        let foreign =
            || Error::Unavailable(format!("{} does not describe Slurm's API at /openapi/v3", self.base));
        newest.map(|number| format!("v0.0.{number}")).ok_or_else(foreign)
    }
}

fn user_in(token: &str) -> Option<String> {
    let claims = URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?.trim_end_matches('=')).ok()?;
    let claims: serde_json::Value = serde_json::from_slice(&claims).ok()?;
    Some(claims.get("sun").or(claims.get("username"))?.as_str()?.to_owned())
}

/// A submit line can hold secrets, as in `--export=TOKEN=...`, and must not reach a snapshot.
fn without_submit_lines(jobs: &str) -> String {
    let line = Regex::new(r#""submit_line"\s*:\s*"(?:[^"\\]|\\.)*""#).expect("the pattern is valid");
    line.replace_all(jobs, r#""submit_line": """#).into_owned()
}
