//! Reads the Standard Workload Format, in which public job logs are kept.

use std::collections::{BTreeSet, HashSet};

use jiff::{SignedDuration, Timestamp};
use qlens_model::{JobRecord, PoolSize, Unit, words};

use crate::SwfError;

const FIELDS: usize = 18;
/// Every pool lists all the others, so their number must stay modest.
const MOST_QUEUES: usize = 256;
const MOST_LINES: usize = 5_000_000;

/// A log of one machine. Each of its queues is a pool, and all pools share all processors.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Trace {
    pub records: Vec<JobRecord>,
    pub pools: Vec<PoolSize>,
}

/// A job with no run time left the queue after its wait. One with no wait is left out.
pub fn parse_swf(text: &str) -> Result<Trace, SwfError> {
    if text.lines().nth(MOST_LINES).is_some() {
        let problem = format!("past the limit of {} lines", words::grouped(MOST_LINES as u64));
        return Err(SwfError::Line { line: MOST_LINES + 1, problem });
    }
    let (mut processors, mut epoch) = (None, 0);
    let (mut records, mut ids, mut queues) = (Vec::new(), HashSet::new(), BTreeSet::new());
    for (index, line) in text.trim_start_matches('\u{feff}').lines().map(str::trim).enumerate() {
        let fail = |problem| SwfError::Line { line: index + 1, problem };
        if let Some(comment) = line.strip_prefix(';') {
            let Some((name, value)) = comment.split_once(':') else { continue };
            let value = value.split_whitespace().next().unwrap_or("-1");
            match name.trim() {
                name @ "MaxProcs" => processors = number(value, name).map_err(fail)?,
                name @ "UnixStartTime" => epoch = number(value, name).map_err(fail)?.unwrap_or(0),
                _ => {}
            }
        } else if !line.is_empty() {
            let Some(record) = parse_job(line, epoch).map_err(fail)? else { continue };
            if !ids.insert(record.id.clone()) {
                return Err(fail(format!("job {} appears twice", record.id)));
            }
            if queues.insert(record.pool.clone()) && queues.len() > MOST_QUEUES {
                return Err(fail(format!("a trace may have at most {MOST_QUEUES} queues")));
            }
            records.push(record);
        }
    }
    if records.is_empty() {
        return Err(SwfError::Empty);
    }
    let pool = |name: &String| PoolSize {
        name: name.clone(),
        unit: Unit::Cpu,
        total: processors,
        overlaps: queues.iter().filter(|&other| other != name).cloned().collect(),
    };
    Ok(Trace { records, pools: queues.iter().map(pool).collect() })
}

fn parse_job(line: &str, epoch: u64) -> Result<Option<JobRecord>, String> {
    let fields: Vec<&str> = line.split_whitespace().take(FIELDS + 1).collect();
    if fields.len() != FIELDS {
        return Err(format!(
            "a job in the Standard Workload Format has {FIELDS} fields, not {}",
            line.split_whitespace().count()
        ));
    }
    let field = |place: usize, name: &str| number(fields[place - 1], &format!("field {place} ({name})"));
    let required = |place, name| field(place, name)?.ok_or(format!("field {place} ({name}) is negative"));
    let label = |place: usize| Some(fields[place - 1]).filter(|&text| text != "-1").map(str::to_owned);
    let instant = |seconds: u64| {
        Timestamp::from_second((epoch + seconds) as i64).map_err(|_| "its times are out of range".to_owned())
    };

    let (id, submit) = (required(1, "job number")?, required(2, "submit time")?);
    let Some(wait) = field(3, "wait")? else { return Ok(None) };
    let run = field(4, "run time")?;
    Ok(Some(JobRecord {
        id: id.to_string(),
        pool: label(15).map_or("default".to_owned(), |queue| format!("queue {queue}")),
        user: label(12),
        account: label(13),
        name: label(14).unwrap_or_default(),
        gpus: None,
        cpus: field(8, "requested processors")?,
        tasks: 1,
        time_limit: field(9, "time limit")?.map(|limit| SignedDuration::from_secs(limit as i64)),
        eligible: instant(submit)?,
        started: run.map(|_| instant(submit + wait)).transpose()?,
        ended: Some(instant(submit + wait + run.unwrap_or(0))?),
    }))
}

/// Negative means unknown. Some logs give fractions of a second.
fn number(text: &str, name: &str) -> Result<Option<u64>, String> {
    match text.parse::<f64>() {
        Ok(value) if value.abs() < 1e15 => Ok((value >= 0.0).then(|| value.round() as u64)),
        Ok(_) => Err(format!("{name} is out of range")),
        Err(_) => Err(format!("{name} is not a number: {:?}", text.chars().take(40).collect::<String>())),
    }
}
