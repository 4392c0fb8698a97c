//! The `Key=Value` text of `scontrol show`, on one line or several.

use std::sync::LazyLock;

use qlens_model::words;
use regex::Regex;

use super::fields::{
    ConfigField, JobField, LicenseField, NodeField, PartitionField, QosField, ReservationField,
};
use super::record::{Field, Record};
use super::{MAX_ROWS, Records, extend};

const CONFIG: &str = "Configuration data as of";
const LIMITS: &str = "Current Association Manager state";
const OPENINGS: [&str; 13] = [
    "JobId=",
    "NodeName=",
    "PartitionName=",
    "ReservationName=",
    "LicenseName=",
    "SwitchName=",
    "BlockName=",
    "No jobs in the system",
    "No nodes in the system",
    "No reservations in the system",
    "No licenses configured",
    CONFIG,
    LIMITS,
];

fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("the patterns of this file are valid")
}

/// A name is followed by these keys, and may hold anything else, even what looks like a job.
static JOB_NAME: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?s)JobName=(.*?)\s+(?:SLUID=\S+\s+)?(?:HetJobIdSet=\S+\s+)?(UserId=\S+\s+GroupId=)")
});
static JOB_OPENING: LazyLock<Regex> = LazyLock::new(|| pattern(r"\n(JobId=\d+ (?:\w+=\S+ )*?JobName=)"));
static NODE_REASON: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?s)\sReason=(.*?)\s*\[[^\]\s]*@[^\]]*\]"));
static RESERVED_CORES: LazyLock<Regex> = LazyLock::new(|| pattern(r"NodeName=(\S+)\s+CoreIDs=(\S+)"));
static HOLDER: LazyLock<Regex> = LazyLock::new(|| pattern(r"(\S+)=\{([^}]*)\}"));

pub(super) fn recognizes(head: &str) -> bool {
    OPENINGS.iter().any(|opening| head.starts_with(opening))
}

/// A file may be indented as a whole, and may hold the output of several commands.
pub(super) fn read_saved(text: &str, records: &mut Records) -> Result<(), String> {
    let before = &text[..text.len() - text.trim_start().len()];
    let indent = before.rsplit('\n').next().unwrap_or_default();
    let (mut section, mut kind) = (String::new(), None);
    for line in text.split_inclusive('\n').map(|line| line.strip_prefix(indent).unwrap_or(line)) {
        let opening = OPENINGS.iter().find(|opening| line.starts_with(*opening));
        if opening.is_some() && kind.is_some() && opening != kind {
            read(&std::mem::take(&mut section), records)?;
        }
        kind = opening.or(kind);
        section.push_str(line);
    }
    read(&section, records)
}

pub(super) fn read(text: &str, records: &mut Records) -> Result<(), String> {
    let text = text.trim_start();
    let opens_entity = |line: &&str| line.starts_with(|c: char| c.is_ascii_uppercase());
    words::within_limit(text.lines().filter(opens_entity).count() as u64, MAX_ROWS, "entries")?;
    match text.split(['=', '\r', '\n']).next().unwrap_or_default().trim_end() {
        "JobId" | "No jobs in the system" => {
            extend(&mut records.jobs, whole(jobs(text), JobField::Id, JobField::OverSubscribe)?);
        }
        "NodeName" | "No nodes in the system" => {
            let nodes = apart(text, "NodeName=", " AllocTRES=")?.map(node).collect();
            extend(&mut records.nodes, whole(nodes, NodeField::Name, NodeField::UsedTres)?);
        }
        "PartitionName" => {
            let partitions = apart(text, "PartitionName=", " JobDefaults=")?.map(pairs).collect();
            extend(
                &mut records.partitions,
                whole(partitions, PartitionField::Name, PartitionField::JobDefaults)?,
            );
        }
        "ReservationName" | "No reservations in the system" => {
            let reservations = entities(text, "ReservationName=").map(reservation).collect();
            extend(
                &mut records.reservations,
                whole(reservations, ReservationField::Name, ReservationField::Accounts)?,
            );
        }
        "SwitchName" | "BlockName" => {
            extend(
                &mut records.topology,
                text.lines().filter(|line| line.contains(" Nodes=")).map(pairs).collect(),
            );
        }
        LIMITS => limits(text, records),
        opening if opening.starts_with(CONFIG) => records.config = Some(config(text)),
        _ => {
            let licenses = entities(text, "LicenseName=").map(pairs).collect();
            extend(&mut records.licenses, whole(licenses, LicenseField::Name, LicenseField::Free)?);
        }
    }
    Ok(())
}

/// Refuses a list in which an entity lacks `late`, a key that every release prints near the end.
fn whole<F: Field>(records: Vec<Record<F>>, name: F, late: F) -> Result<Vec<Record<F>>, String> {
    match records.iter().find(|record| !record.has(late)) {
        Some(cut) => Err(format!("the entry for {:?} is cut short", cut.raw(name))),
        None => Ok(records),
    }
}

/// The entities, unless one has `key` twice. Then something stands before the opening of the next,
/// such as a colour code, and it would be lost.
fn apart<'a>(
    text: &'a str,
    opening: &str,
    key: &str,
) -> Result<impl Iterator<Item = &'a str> + use<'a>, String> {
    match entities(text, opening).position(|entity| entity.matches(key).count() > 1) {
        Some(index) => Err(format!("entry {} does not begin a line with {opening}", index + 2)),
        None => Ok(entities(text, opening)),
    }
}

/// Each stretch of text from a line that starts with `opening` to the next such line.
fn entities<'a>(text: &'a str, opening: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    let starts_line = |at: &usize| *at == 0 || text.as_bytes()[at - 1] == b'\n';
    let mut starts: Vec<usize> = text.match_indices(opening).map(|(at, _)| at).filter(starts_line).collect();
    starts.push(text.len());
    (1..starts.len()).map(move |index| &text[starts[index - 1]..starts[index]])
}

fn pairs<F: Field>(text: &str) -> Record<F> {
    let mut record = Record::default();
    add_pairs(text, &mut record);
    record
}

/// Free text comes late in an entity, so what it imitates is already set, and stays.
fn add_pairs<F: Field>(text: &str, record: &mut Record<F>) {
    for (key, value) in text.split_ascii_whitespace().filter_map(|word| word.split_once('=')) {
        if let Some(field) = F::named(key) {
            record.set(field, value);
        }
    }
}

fn jobs(mut text: &str) -> Vec<Record<JobField>> {
    let mut jobs = Vec::new();
    // The search runs to the end of the text, so one that has failed is not repeated.
    let mut has_names = true;
    while text.starts_with("JobId=") {
        let mut job = Record::default();
        let found = has_names.then(|| JOB_NAME.captures(text)).flatten();
        has_names = found.is_some();
        if let Some(found) = found
            && let (Some(name), Some(after)) = (found.get(1), found.get(2))
        {
            job.set(JobField::Name, name.as_str());
            add_pairs(&text[..name.start()], &mut job);
            text = &text[after.start()..];
        }
        let end = JOB_OPENING.find(text).map_or(text.len(), |next| next.start() + 1);
        add_pairs(&text[..end], &mut job);
        // Only a job that backfill has planned shows this key.
        job.set(JobField::PlannedNodes, "");
        jobs.push(job);
        text = &text[end..];
    }
    jobs
}

fn node(text: &str) -> Record<NodeField> {
    let mut node = Record::default();
    if text.contains("Reason=")
        && let Some(reason) = NODE_REASON.captures(text)
    {
        node.set(NodeField::Reason, &reason[1]);
    }
    add_pairs(text, &mut node);
    node
}

fn reservation(text: &str) -> Record<ReservationField> {
    let mut reservation = pairs(text);
    let cores = RESERVED_CORES.captures_iter(text).map(|found| format!("{}={}", &found[1], &found[2]));
    reservation.set(ReservationField::Cores, &cores.collect::<Vec<_>>().join(","));
    reservation
}

/// `scontrol -o show assoc_mgr`, whose lines for a QOS end in what each user and account holds.
fn limits(text: &str, records: &mut Records) {
    if text.contains("Association Records") || text.contains("No associations") {
        extend(
            &mut records.associations,
            entities(text, "ClusterName=").map(first_line).map(pairs).collect(),
        );
    }
    extend(&mut records.users, entities(text, "UserName=").map(first_line).map(pairs).collect());
    for line in entities(text, "QOS=").map(first_line) {
        let (own, holders) = line.split_once("Account Limits=").unwrap_or((line, ""));
        let (accounts, users) = holders.split_once("User Limits=").unwrap_or((holders, ""));
        let mut rows = vec![pairs::<QosField>(own)];
        for (kind, holders) in [(QosField::Account, accounts), (QosField::User, users)] {
            for holder in HOLDER.captures_iter(holders) {
                let mut row = pairs(&holder[2]);
                row.set(QosField::Name, rows[0].raw(QosField::Name));
                row.set(kind, &holder[1]);
                rows.push(row);
            }
        }
        extend(&mut records.qos, rows);
    }
}

fn first_line(text: &str) -> &str {
    text.lines().next().unwrap_or_default()
}

pub(crate) fn config(text: &str) -> Record<ConfigField> {
    assignments(text, '=')
}

/// Lines of `Name = value`.
pub(super) fn assignments<F: Field>(text: &str, sign: char) -> Record<F> {
    let mut record = Record::default();
    for (key, value) in text.lines().filter_map(|line| line.split_once(sign)) {
        if let Some(field) = F::named(key.trim()) {
            record.set(field, value.trim());
        }
    }
    record
}
