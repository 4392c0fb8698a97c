//! One reply or saved file as typed pages, whichever way it was saved.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::LazyLock;

use qlens_model::stream::{Bounded, entry_ends};
use qlens_model::{Error, Reply};
use regex::RegexSet;
use serde::de::{Error as _, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::error::Category;
use serde_json::{Map, Value, from_value};

use super::route::Route;
use super::side::SidePage;
use super::wire::{Job, Run, Runner};
use crate::policy::CaptureSetup;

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

/// What a page holds.
#[derive(Debug)]
pub(crate) enum Content {
    Runs(Vec<Run>),
    Jobs(Vec<Job>),
    Runners(Vec<Runner>),
    Side(SidePage),
    Delivered(Delivered),
    Setup(Box<CaptureSetup>),
    /// GitHub's message, or why no reply came.
    Refusal(String),
}

/// The latest that webhooks have told of each run and job.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Delivered {
    #[serde(deserialize_with = "entries")]
    pub runs: Vec<Run>,
    #[serde(deserialize_with = "entries")]
    pub jobs: Vec<Job>,
}

/// The limit on size is for each entry, and not for the whole list.
fn entries<'de, D: serde::Deserializer<'de>, T: Deserialize<'de>>(list: D) -> Result<Vec<T>, D::Error> {
    Ok(Vec::<Bounded<T>>::deserialize(list)?.into_iter().map(|Bounded(entry)| entry).collect())
}

impl Delivered {
    const KEY: &str = "qlens_github_delivered";

    pub(crate) fn reply(&self) -> Reply {
        let body = serde_json::to_string(self).unwrap_or_default();
        Reply::new("delivered.json", Vec::new(), format!(r#"{{"{}":{body}}}"#, Self::KEY))
    }
}

/// How a page was asked for and answered. A saved file may say none of it.
#[derive(Debug, Clone, Default)]
pub(crate) struct Exchange {
    pub path: Option<String>,
    pub status: Option<i32>,
    pub headers: BTreeMap<String, String>,
}

/// One page of a listing, a single object, or a refusal.
#[derive(Debug)]
pub(crate) struct ApiPage {
    pub exchange: Exchange,
    pub total_count: Option<u64>,
    pub content: Content,
}

pub(crate) fn pages(reply: &Reply) -> Result<Vec<ApiPage>, Error> {
    let path = reply.path().map(str::to_owned);
    let exchange = Exchange { path, status: reply.status, headers: reply.headers.clone() };
    if !reply.succeeded() {
        let content = Content::Refusal(refusal_message(reply));
        return Ok(vec![ApiPage { exchange, total_count: None, content }]);
    }
    if let Some(read) = reply.path().and_then(|path| SidePage::reader(Route::of(path).kind)) {
        let body: Value = reply.json()?;
        let total_count = body["total_count"].as_u64();
        let content = Content::Side(read(body).map_err(|cause| reply.unreadable(cause))?);
        return Ok(vec![ApiPage { exchange, total_count, content }]);
    }
    let reader = reply.body.entries().map_err(|cause| reply.unreadable(cause))?;
    let mut pages = Vec::new();
    // `gh api --paginate` writes one page after another, with nothing between them.
    for found in serde_json::Deserializer::from_reader(reader).into_iter() {
        let ApiPages(found) = found.map_err(|cause| match cause.classify() {
            Category::Data => {
                reply.unreadable(format!("not a GitHub reply with runs, jobs or runners: {cause}"))
            }
            _ => reply.unreadable(qlens_model::stream::json_fault(&cause)),
        })?;
        pages.extend(found);
    }
    set_exchange(&mut pages, &exchange);
    Ok(pages)
}

/// The message in the body of a failed reply, which from a gateway may not be JSON at all.
pub(crate) fn refusal_message(reply: &Reply) -> String {
    let body: Value = reply.json().unwrap_or_default();
    body["message"].as_str().unwrap_or(&reply.stderr).to_owned()
}

/// For the pages that do not say themselves how they were asked for.
fn set_exchange(pages: &mut [ApiPage], exchange: &Exchange) {
    for page in
        pages.iter_mut().filter(|page| page.exchange.path.is_none() && page.exchange.headers.is_empty())
    {
        page.exchange = Exchange { status: exchange.status.or(page.exchange.status), ..exchange.clone() };
    }
}

/// An object, or an array of them. Lists are read an item at a time, and never stand in memory as a tree.
#[derive(Default)]
struct ApiPages(Vec<ApiPage>);

impl<'de> Deserialize<'de> for ApiPages {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let pages = deserializer.deserialize_any(Self::default())?;
        entry_ends().map(|()| pages)
    }
}

impl<'de> Visitor<'de> for ApiPages {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<Self, A::Error> {
        while let Some(Self(pages)) = items.next_element()? {
            self.0.extend(pages);
        }
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self, A::Error> {
        fn list<T>(entries: Vec<Bounded<T>>) -> Vec<T> {
            entries.into_iter().map(|Bounded(item)| item).collect()
        }
        let (mut content, mut body, mut rest) = (None, None, Map::new());
        while let Some(key) = map.next_key::<String>()? {
            match key.as_str() {
                "workflow_runs" => content = Some(Content::Runs(list(map.next_value()?))),
                "jobs" => content = Some(Content::Jobs(list(map.next_value()?))),
                "runners" => content = Some(Content::Runners(list(map.next_value()?))),
                "workflow_job" => content = Some(Content::Jobs(vec![map.next_value()?])),
                CaptureSetup::KEY => content = Some(Content::Setup(map.next_value()?)),
                Delivered::KEY => content = Some(Content::Delivered(map.next_value()?)),
                "body" => body = Some(map.next_value()?),
                _ => drop(rest.insert(key, map.next_value()?)),
            }
        }
        let rest = Value::Object(rest);
        if let Some(Self(mut pages)) = body.filter(|_| content.is_none()) {
            set_exchange(&mut pages, &recorded_exchange(&rest));
            return Ok(Self(pages));
        }
        // Only a refusal has a number for its `status`.
        let status = rest["status"].as_str().and_then(|status| status.parse().ok());
        let total_count = rest["total_count"].as_u64();
        let content = content.map_or_else(|| single(rest), Ok).map_err(A::Error::custom)?;
        Ok(Self(vec![ApiPage { exchange: Exchange { status, ..Exchange::default() }, total_count, content }]))
    }
}

/// An object that is in no list.
fn single(object: Value) -> serde_json::Result<Content> {
    let has = |key| object.get(key).is_some();
    Ok(match object["message"].as_str() {
        _ if has("run_id") => Content::Jobs(vec![from_value(object)?]),
        _ if has("workflow_id") => Content::Runs(vec![from_value(object)?]),
        _ if has("busy") => Content::Runners(vec![from_value(object)?]),
        Some(message) => Content::Refusal(message.to_owned()),
        None => return Err(serde_json::Error::custom("it has none of their keys")),
    })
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
