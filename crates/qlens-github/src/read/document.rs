//! One reply or saved file as typed pages, whichever way it was saved.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use qlens_model::{Error, Reply};
use regex::RegexSet;
use serde::de::Error as _;
use serde_json::{Value, from_value};

use super::wire::{Job, Run, Runner};
use crate::policy::Setup;

/// Whether a file that begins with `head` is GitHub's. It goes by keys, since `head` may be cut.
pub(crate) fn recognizes(head: &str) -> bool {
    const KEYS: [&str; 11] = [
        r#""apiVersion"\s*:|"job_state"\s*:"#,
        r#""workflow_runs"\s*:\s*\[|"workflow_job"\s*:\s*\{|"qlens_github_setup"\s*:"#,
        r#""total_count"\s*:\s*[0-9]"#,
        r#""jobs"\s*:\s*\[|"runners"\s*:\s*\["#,
        r#""run_id"\s*:\s*[0-9]"#,
        r#""busy"\s*:\s*[tf]"#,
        r#""labels"\s*:\s*\["#,
        r#""workflow_id"\s*:\s*[0-9]"#,
        r#""created_at"\s*:"#,
        r#""message"\s*:"#,
        r#""documentation_url"\s*:\s*"https://docs\.github\.com"#,
    ];
    static SET: LazyLock<RegexSet> = LazyLock::new(|| RegexSet::new(KEYS).expect("the patterns are valid"));
    let found = SET.matches(head);
    let [foreign, ours, counted, list, job, runner, labels, run, created, message, docs] =
        std::array::from_fn(|key| found.matched(key));
    head.trim_start().starts_with(['{', '['])
        && !foreign
        && (ours || (counted && list) || ((job || runner) && labels) || (run && created) || (message && docs))
}

#[derive(Debug)]
pub(crate) enum Content {
    Runs(Vec<Run>),
    Jobs(Vec<Job>),
    Runners(Vec<Runner>),
    Setup(Setup),
    /// GitHub's message, or why no reply came.
    Refusal(String),
}

/// How a page was asked for and answered. A saved file may say none of it.
#[derive(Debug, Clone, Default)]
pub(crate) struct Exchange {
    pub path: Option<String>,
    pub status: Option<i32>,
    pub headers: BTreeMap<String, String>,
}

#[derive(Debug)]
pub(crate) struct Page {
    pub exchange: Exchange,
    pub total_count: Option<u64>,
    pub content: Content,
}

pub(crate) fn pages(reply: &Reply) -> Result<Vec<Page>, Error> {
    let path = reply.path().map(str::to_owned);
    let exchange = Exchange { path, status: reply.status, headers: reply.headers.clone() };
    if !reply.succeeded() {
        let content = Content::Refusal(refusal_message(reply));
        return Ok(vec![Page { exchange, total_count: None, content }]);
    }
    let reader = reply.body.reader().map_err(|cause| reply.unreadable(cause))?;
    let mut pages = Vec::new();
    // `gh api --paginate` writes one page after another, with nothing between them.
    for value in serde_json::Deserializer::from_reader(reader).into_iter() {
        value.and_then(|value| collect(value, &exchange, &mut pages)).map_err(|cause| {
            if cause.is_eof() {
                reply.unreadable(format!("the JSON is cut short at line {}", cause.line()))
            } else {
                reply.unreadable(format!("not a GitHub reply with runs, jobs or runners: {cause}"))
            }
        })?;
    }
    Ok(pages)
}

/// The message in the body of a failed reply, which from a gateway may not be JSON at all.
pub(crate) fn refusal_message(reply: &Reply) -> String {
    let body: Value = reply.json().unwrap_or_default();
    body["message"].as_str().unwrap_or(&reply.stderr).to_owned()
}

fn collect(value: Value, exchange: &Exchange, pages: &mut Vec<Page>) -> serde_json::Result<()> {
    let mut object = match value {
        Value::Array(items) => return items.into_iter().try_for_each(|item| collect(item, exchange, pages)),
        Value::Object(object) => object,
        _ => return Err(serde_json::Error::custom("expected an object")),
    };
    let total_count = object.get("total_count").and_then(Value::as_u64);
    let content = if let Some(runs) = object.remove("workflow_runs") {
        Content::Runs(from_value(runs)?)
    } else if let Some(jobs) = object.remove("jobs") {
        Content::Jobs(from_value(jobs)?)
    } else if let Some(runners) = object.remove("runners") {
        Content::Runners(from_value(runners)?)
    } else if let Some(job) = object.remove("workflow_job") {
        Content::Jobs(vec![from_value(job)?])
    } else if let Some(setup) = object.remove(Setup::KEY) {
        Content::Setup(from_value(setup)?)
    } else if let Some(body) = object.remove("body") {
        return collect(body, &recorded_exchange(&object.into()), pages);
    } else if object.contains_key("run_id") {
        Content::Jobs(vec![from_value(object.into())?])
    } else if object.contains_key("workflow_id") {
        Content::Runs(vec![from_value(object.into())?])
    } else if object.contains_key("busy") {
        Content::Runners(vec![from_value(object.into())?])
    } else if let Some(Value::String(message)) = object.remove("message") {
        let in_body = object.get("status").and_then(|status| status.as_str()?.parse().ok());
        let exchange = Exchange { status: exchange.status.or(in_body), ..exchange.clone() };
        pages.push(Page { exchange, total_count, content: Content::Refusal(message) });
        return Ok(());
    } else {
        return Err(serde_json::Error::custom("it has none of their keys"));
    };
    pages.push(Page { exchange: exchange.clone(), total_count, content });
    Ok(())
}

/// Reads `{"request": "GET /path", "status": 200, "headers": {...}}`, saved around a body.
fn recorded_exchange(envelope: &Value) -> Exchange {
    let headers = envelope["headers"].as_object().into_iter().flatten();
    Exchange {
        path: envelope["request"].as_str().and_then(|line| line.strip_prefix("GET ")).map(str::to_owned),
        status: envelope["status"].as_i64().and_then(|status| status.try_into().ok()),
        headers: headers
            .filter_map(|(name, value)| Some((name.to_lowercase(), value.as_str()?.to_owned())))
            .collect(),
    }
}

impl Exchange {
    /// The server's clock when it answered.
    pub(crate) fn date(&self) -> Option<jiff::Timestamp> {
        jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(self.headers.get("date")?).ok()
    }

    pub(crate) fn number(&self, header: &str) -> Option<i64> {
        self.headers.get(header)?.trim().parse().ok()
    }
}
