//! A question as a query string, and an answer as it is sent. The server and the client share these.

use std::collections::BTreeMap;

use jiff::Timestamp;
use qlens_model::{Begin, Cells, Error, ErrorCode, Shape, SiteChange};
use qlens_report::questions::Terms;
use qlens_report::{Moment, Owner};
use qlens_sbatch::{SHAPE_OPTIONS, Submission};
use regex::RegexBuilder;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::callers::Caller;

pub(crate) const DEFAULT_LIMIT: usize = 1000;
pub(crate) const LARGEST_LIMIT: usize = 1_000_000;
/// The memory that a pattern from a request may compile to.
const LARGEST_PATTERN: usize = 1 << 20;

#[derive(Debug, Clone, Default)]
pub(crate) struct ApiQuery {
    pub terms: Terms,
    pub sources: Vec<String>,
    /// Like the page's bounds, these three apply to the joined answer, and are not passed on.
    pub search: String,
    pub fields: Vec<String>,
    pub is_by_start: bool,
    pub offset: usize,
    pub limit: usize,
    /// The asker draws tables, and wants their cells.
    pub with_cells: bool,
    /// How many servers have passed it on.
    pub hops: usize,
}

/// One page of an answer.
#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(inline)]
pub(crate) struct Sent<A> {
    pub page: Paging,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(skip)]
    pub cells: Vec<Cells>,
    #[serde(flatten)]
    pub answer: A,
}

/// Which of the rows a page holds.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct Paging {
    pub offset: usize,
    pub total: usize,
    pub next_offset: Option<usize>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct Refusal {
    pub error: String,
    #[serde(default)]
    pub code: ErrorCode,
    /// Where a job was not found, how long ago the oldest read of a live source began. A newer job would be missing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub read_age_s: Option<f64>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct About<'a> {
    pub version: &'a str,
    pub sources: Vec<SourceSchedule<'a>>,
    /// Who the server knows the caller to be, by kind of source.
    pub you: BTreeMap<&'a str, &'a str>,
}

/// How often a source is read.
#[derive(Serialize, JsonSchema)]
pub(crate) struct SourceSchedule<'a> {
    pub name: &'a str,
    pub kind: &'a str,
    /// `None` for a recording, which is read once.
    pub interval_s: Option<u64>,
    /// In the demo, whose jobs the page shows as the viewer's own.
    pub demo_user: Option<&'a str>,
    /// The caller may see only their own jobs there.
    pub own_jobs_only: bool,
}

impl ApiQuery {
    /// `submission` is that of the request's body, which options override. The server's own files and variables are
    /// not the asker's, and play no part.
    pub(crate) fn parse(text: &str, mut submission: Submission) -> Result<Self, Error> {
        let mut query = Self { limit: DEFAULT_LIMIT, ..Self::default() };
        query.terms.since = Moment::Ago(std::time::Duration::from_secs(7 * 86_400));
        // Whoever the server runs as, that is not the asker.
        query.terms.filter.viewer = Some(BTreeMap::new());
        for (name, value) in form_urlencoded::parse(text.as_bytes()) {
            query
                .set(&name, &value, &mut submission)
                .map_err(|cause| Error::Usage(format!("{name}: {cause}")))?;
        }
        let terms = &mut query.terms;
        // So that the other changes can name the nodes that are added.
        terms
            .changes
            .sort_by_key(|change| SiteChange::FLAGS.iter().position(|flag| *flag == change[0].flag()));
        let (shape, call) = submission.resolve(&Timestamp::now().to_zoned_datetime(terms.zone()), None)?;
        let Shape { pools, user, begin, .. } = std::mem::take(&mut terms.shape);
        let pools = if pools.is_empty() { shape.pools } else { pools };
        (terms.shape, terms.call) = (Shape { pools, user, begin: begin.or(shape.begin), ..shape }, call);
        Ok(query)
    }

    /// A name that the asker gave stays: it is a filter, and a private source takes no notice of it.
    pub(crate) fn asked_by(&mut self, caller: &Caller) {
        let Caller::Known { kind, person } = caller else { return };
        let names = self.terms.filter.viewer.get_or_insert_default();
        let meant = names.get(*kind).or(names.get("")).unwrap_or(&person.name).clone();
        if *self.terms.shape.user.as_ref().unwrap_or(&meant) == person.name {
            self.terms.shape.groups.clone_from(&person.groups);
        }
        names.insert((*kind).to_owned(), meant);
    }

    fn set(
        &mut self,
        name: &str,
        value: &str,
        submission: &mut Submission,
    ) -> Result<(), Box<dyn std::error::Error>> {
        let Terms { filter, shape, .. } = &mut self.terms;
        let list = || value.split(',').filter(|item| !item.is_empty()).map(str::to_owned).collect::<Vec<_>>();
        match name {
            "source" => self.sources = list(),
            "pool" => (filter.pools, shape.pools) = (list(), list()),
            "match" => {
                filter.pattern = Some(
                    RegexBuilder::new(value).case_insensitive(true).size_limit(LARGEST_PATTERN).build()?,
                )
            }
            "user" => (filter.owner, shape.user) = (Owner::Named(list()), list().into_iter().next()),
            "mine" if value.parse()? => filter.owner = Owner::Me,
            "mine" => {}
            "me" => {
                let (kind, user) = value.split_once(':').unwrap_or(("", value));
                filter.viewer.get_or_insert_default().insert(kind.to_owned(), user.to_owned());
            }
            "all" => self.terms.all = value.parse()?,
            "job" => self.terms.job = Some(value.to_owned()),
            "id" => self.terms.ids.push(value.to_owned()),
            "since" => self.terms.since = value.parse()?,
            "until" => self.terms.until = value.parse()?,
            "size" => self.terms.size = Some(value.parse()?),
            "never" => self.terms.never = value.parse()?,
            _ if SiteChange::FLAGS.contains(&name) => {
                self.terms.changes.push(SiteChange::alternatives(name, value)?)
            }
            "by" => self.terms.by = value.parse()?,
            "parent" => self.terms.parent = Some(value.to_owned()),
            "search" => self.search = value.to_owned(),
            "fields" => self.fields = list(),
            "sort" if ["line", "start"].contains(&value) => self.is_by_start = value == "start",
            "sort" => return Err("give line or start".into()),
            "timezone" => self.terms.zone = Some(qlens_model::zone::parse(value)?),
            "unmodelled" => submission.leave_out(value),
            "begin-at" => shape.begin = Some(Begin::At(value.parse()?)),
            "offset" => self.offset = value.parse()?,
            "limit" => self.limit = value.parse::<usize>()?.clamp(1, LARGEST_LIMIT),
            "cells" => self.with_cells = value.parse()?,
            "hops" => self.hops = value.parse()?,
            _ if SHAPE_OPTIONS.iter().any(|option| option.long == name) => submission.add_flag(name, value),
            _ => return Err("no such parameter".into()),
        }
        Ok(())
    }

    pub(crate) fn encode(&self) -> String {
        let Terms {
            filter, shape, all, job, ids, since, until, by, size, never, changes, parent, zone, ..
        } = &self.terms;
        let list = |items: &[String]| (!items.is_empty()).then(|| items.join(","));
        let pairs = [
            ("source", list(&self.sources)),
            ("pool", list(&shape.pools).or(list(&filter.pools))),
            ("match", filter.pattern.as_ref().map(ToString::to_string)),
            ("user", if let Owner::Named(names) = &filter.owner { list(names) } else { None }),
            ("mine", (filter.owner == Owner::Me).then(|| "true".into())),
            ("all", all.then(|| "true".into())),
            ("job", job.clone()),
            ("since", Some(since.to_string())),
            // An older server knows none of these three.
            ("until", (!matches!(until, Moment::All)).then(|| until.to_string())),
            ("size", size.map(|size| size.to_string())),
            ("never", never.then(|| "true".into())),
            ("by", Some(by.name().into())),
            ("parent", parent.clone()),
            ("timezone", zone.as_ref().and_then(|zone| qlens_model::zone::written(zone, Timestamp::now()))),
            // The asker's clock has already told which instant `begin` means.
            (
                "begin-at",
                if let Some(Begin::At(instant)) = shape.begin { Some(instant.to_string()) } else { None },
            ),
            ("limit", Some(self.limit.to_string())),
            ("cells", Some(self.with_cells.to_string())),
            ("hops", Some(self.hops.to_string())),
        ];
        let mut text = form_urlencoded::Serializer::new(String::new());
        text.extend_pairs(pairs.iter().filter_map(|(name, value)| Some((name, value.as_ref()?))));
        text.extend_pairs(
            filter.viewer.iter().flatten().map(|(kind, user)| ("me", format!("{kind}:{user}"))),
        );
        text.extend_pairs(changes.iter().filter_map(|alternatives| SiteChange::written(alternatives)));
        text.extend_pairs(ids.iter().map(|id| ("id", id)));
        text.extend_pairs(shape.unmodelled.iter().map(|option| ("unmodelled", option)));
        text.extend_pairs(&shape.given).finish()
    }
}
