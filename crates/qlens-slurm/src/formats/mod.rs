//! The syntax of each reply. What the values mean is for `cluster`.

mod columns;
pub(crate) mod fields;
mod json;
pub(crate) mod record;
mod scontrol;

use std::borrow::Cow;

use fields::{
    AssociationField, ConfigField, JobField, LicenseField, NodeField, PartitionField, PriorityField,
    QosField, ReservationField, ShareField, StatisticField, TopologyField, UserField,
};
use qlens_model::{Capture, Error, Reply, words};
use record::Record;
use serde::Serialize;

pub(crate) use scontrol::config;

/// In one reply of text. `scontrol show job` takes some thirty lines for a job.
const MAX_ROWS: u64 = 2_000_000;
const MAX_LINES: u64 = 20_000_000;
/// The line of a QOS lists what each of its users holds.
const MAX_LINE_BYTES: usize = 16 << 20;

/// `None` is a list that was not read, which differs from an empty one.
pub(crate) type List<F> = Option<Vec<Record<F>>>;

/// All that a capture holds.
#[derive(Debug, Default, Serialize)]
pub(crate) struct Records {
    pub jobs: List<JobField>,
    /// Jobs as accounting knows them, with no current reason or priority.
    pub accounted: List<JobField>,
    pub nodes: List<NodeField>,
    pub partitions: List<PartitionField>,
    pub reservations: List<ReservationField>,
    pub licenses: List<LicenseField>,
    pub topology: List<TopologyField>,
    pub priorities: List<PriorityField>,
    pub share_rows: List<ShareField>,
    pub associations: List<AssociationField>,
    pub qos: List<QosField>,
    pub users: List<UserField>,
    pub config: Option<Record<ConfigField>>,
    pub statistics: Option<Record<StatisticField>>,
    /// The cluster that a JSON reply names as its own.
    pub cluster: Option<String>,
    /// The newest instant that a JSON reply gives for itself.
    pub last_update: Option<i64>,
    #[serde(skip)]
    pub failures: Vec<(Subject, Error)>,
    #[serde(skip)]
    pub unknown_fields: Vec<String>,
}

/// What a request was for, as far as its failure matters.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Subject {
    Jobs,
    Accounting,
    Nodes,
    Partitions,
    Reservations,
    Licenses,
    Priorities,
    Shares,
    Limits,
    Topology,
    Config,
    Other,
}

impl Subject {
    fn is_detail(self) -> bool {
        matches!(self, Self::Licenses | Self::Priorities | Self::Shares | Self::Limits | Self::Topology)
    }

    fn of(reply: &Reply) -> Self {
        let words: Vec<&str> = match reply.path() {
            Some(path) => path.split(['/', '?']).collect(),
            None => reply.request.iter().map(String::as_str).collect(),
        };
        let subject = |word: &&str| match *word {
            "sacct" => Some(Self::Accounting),
            "jobs" if words.contains(&"slurmdb") => Some(Self::Accounting),
            "squeue" | "job" | "jobs" => Some(Self::Jobs),
            "node" | "nodes" => Some(Self::Nodes),
            "partition" | "partitions" => Some(Self::Partitions),
            "reservation" | "reservations" => Some(Self::Reservations),
            "licenses" => Some(Self::Licenses),
            "sprio" => Some(Self::Priorities),
            "sshare" | "shares" => Some(Self::Shares),
            "assoc_mgr" | "sacctmgr" | "qos" | "associations" => Some(Self::Limits),
            "topology" => Some(Self::Topology),
            "config" => Some(Self::Config),
            _ => None,
        };
        words.iter().find_map(subject).unwrap_or(Self::Other)
    }
}

/// The syntaxes that a saved file can be known by.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Syntax {
    Json,
    Scontrol,
    Headed,
    Statistics,
}

fn syntax(head: &str) -> Option<Syntax> {
    const JSON_MARKS: [&str; 12] = [
        "\"data_parser",
        "\"openapi",
        "\"Slurm\"",
        "\"sinfo\"",
        "\"job_state\"",
        "\"real_memory\"",
        "\"last_update\"",
        "\"derived_exit_code\"",
        "\"grace_time\"",
        "\"shares_normalized\"",
        "\"shares_raw\"",
        "\"node_list\"",
    ];
    let head = head.trim_start();
    if head.starts_with('{') {
        JSON_MARKS.iter().any(|mark| head.contains(mark)).then_some(Syntax::Json)
    } else if scontrol::recognizes(head) {
        Some(Syntax::Scontrol)
    } else if columns::has_known_header(head) {
        Some(Syntax::Headed)
    } else {
        (head.starts_with('*') && head.contains("sdiag output")).then_some(Syntax::Statistics)
    }
}

pub(crate) fn recognizes(head: &str) -> bool {
    syntax(head).is_some()
}

impl Records {
    pub(crate) fn read(capture: &Capture) -> Result<Self, Error> {
        let mut records = Self::default();
        for reply in &capture.replies {
            let subject = Subject::of(reply);
            if !reply.succeeded() {
                records.failures.push((subject, failure(reply)));
            } else if let Err(unreadable) = records.add(reply) {
                // A file that the user named is refused. Of qlens's own requests, some can be spared.
                if reply.request.is_empty() || !subject.is_detail() {
                    return Err(unreadable);
                }
                records.failures.push((subject, unreadable));
            }
        }
        Ok(records)
    }

    pub(crate) fn of_reply(reply: &Reply) -> Option<Self> {
        let mut records = Self::default();
        (reply.succeeded() && records.add(reply).is_ok()).then_some(records)
    }

    fn add(&mut self, reply: &Reply) -> Result<(), Error> {
        let head = reply.body.head().map_err(|cause| reply.unreadable(cause))?;
        let request = &reply.request;
        let option = |flag: &str| request.iter().skip_while(|word| *word != flag).nth(1);
        let delimiter = request.iter().find_map(|word| word.strip_prefix("--delimiter="));
        let rows = || text(reply, MAX_ROWS);
        let read = match (request.first().map(String::as_str), option("-O"), option("-o"), syntax(&head)) {
            (Some("squeue"), Some(format), ..) => columns::squeue(&rows()?, format, reply, self),
            (Some("sacct"), _, Some(format), _) if let Some(delimiter) = delimiter => {
                columns::sacct(&rows()?, format, delimiter, self)
            }
            (Some("sprio"), _, Some(format), _) => columns::sprio(&rows()?, format, self),
            (.., Some(Syntax::Json)) => return json::read(reply, &head, self),
            (None, .., Some(Syntax::Scontrol)) => scontrol::read_saved(&text(reply, MAX_LINES)?, self),
            (.., Some(Syntax::Scontrol)) => scontrol::read(&text(reply, MAX_LINES)?, self),
            (.., Some(Syntax::Headed)) => columns::headed(&rows()?, self),
            (.., Some(Syntax::Statistics)) => {
                self.statistics = Some(scontrol::assignments(&reply.text()?, ':'));
                Ok(())
            }
            _ if !request.is_empty() && Subject::of(reply) == Subject::Other => Ok(()),
            _ if head.trim().is_empty() => {
                self.failures.push((Subject::of(reply), reply.unreadable("the reply is empty")));
                Ok(())
            }
            _ => Err("not a reply of Slurm's that qlens reads".into()),
        };
        read.map_err(|cause| reply.unreadable(cause))
    }
}

fn text(reply: &Reply, most_lines: u64) -> Result<Cow<'_, str>, Error> {
    let text = reply.body.as_text().map_err(|cause| reply.unreadable(cause))?;
    let lines = memchr::memchr_iter(b'\n', text.as_bytes()).count() as u64;
    let longest = if text.len() > MAX_LINE_BYTES { text.lines().map(str::len).max().unwrap_or(0) } else { 0 };
    words::within_limit(lines, most_lines, "lines")
        .and(words::within_limit(
            longest.div_ceil(1 << 20) as u64,
            MAX_LINE_BYTES as u64 >> 20,
            "MiB in one line",
        ))
        .map_err(|cause| reply.unreadable(cause))?;
    Ok(text)
}

fn extend<F>(list: &mut List<F>, records: Vec<Record<F>>) {
    match list {
        Some(known) => known.extend(records),
        None => *list = Some(records),
    }
}

fn failure(reply: &Reply) -> Error {
    let asked = match reply.path() {
        Some(path) => format!("GET {path}"),
        None => {
            let shown = reply.request.iter().skip_while(|word| *word != "show").take(2);
            format!(
                "`{}`",
                Vec::from_iter(reply.request.iter().take(1).chain(shown).map(String::as_str)).join(" ")
            )
        }
    };
    // Some commands complain on stdout.
    let body = reply.body.head().unwrap_or_default();
    let complaint = [reply.stderr.as_str(), &body].into_iter().find_map(|text| text.trim().lines().last());
    let said = json::complaint(reply).or(complaint.map(|line| line.chars().take(300).collect()));
    let status = reply.status.unwrap_or_default();
    let said = said.unwrap_or_else(|| "no message".into());
    Error::Unavailable(match reply.path() {
        Some(_) if status > 0 => format!("{asked} failed with HTTP {status}: {said}"),
        _ => format!("{asked} failed: {said}"),
    })
}
