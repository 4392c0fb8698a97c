//! Delimited text: `squeue -O`, `sprio -o`, and the `-P` output of `sacct`, `sshare` and `sacctmgr`.

use qlens_model::Reply;

use super::fields::{JobField, PriorityField};
use super::record::{Field, Record};
use super::{Records, extend};

/// Fields that older releases lack. Their absence is expected, and worth no warning.
const NEWER_FIELDS: [&str; 3] = ["Exclusive", "ExcNodes", "SegmentSize"];
const REFUSAL: &str = "Invalid job format specification:";

/// Reads columns by the request's own `Name:SUFFIX,...`. A value ends at its suffix, not at a line
/// break, which a job's name can hold.
pub(super) fn squeue(text: &str, format: &str, reply: &Reply, records: &mut Records) -> Result<(), String> {
    let columns: Vec<(&str, &str)> =
        format.split(',').map(|column| column.split_once(':').unwrap_or((column, ""))).collect();
    let refused: Vec<&str> =
        reply.stderr.lines().filter_map(|line| Some(line.split_once(REFUSAL)?.1.trim())).collect();
    if let Some(name) = refused.iter().find(|name| !NEWER_FIELDS.contains(name)) {
        records.unknown_fields.push(name.to_string());
    }
    // squeue prints the suffix of a field that it refused, with no value.
    let field = |name| JobField::named(name).filter(|_| !refused.contains(&name));
    let mut jobs =
        suffixed(text, &columns.iter().map(|(name, suffix)| (field(name), *suffix)).collect::<Vec<_>>())?;
    // A release that refuses the field is one where `OverSubscribe=NO` has its meaning.
    for job in jobs.iter_mut().filter(|_| refused.contains(&"Exclusive")) {
        job.set(JobField::Exclusive, if job.lists(JobField::OverSubscribe, "NO") { "NODE" } else { "NO" });
    }
    // A wrapper around squeue can lose its exit status.
    let is_failure = |line: &&str| line.contains("error") && !line.contains(REFUSAL);
    if let Some(failure) = reply.stderr.lines().rfind(is_failure).filter(|_| jobs.is_empty()) {
        return Err(format!("it lists no job, and says: {failure}"));
    }
    extend(&mut records.jobs, jobs);
    Ok(())
}

/// `sacct -n -p`, which ends every value with the delimiter.
pub(super) fn sacct(text: &str, format: &str, delimiter: &str, records: &mut Records) -> Result<(), String> {
    let columns: Vec<_> = format.split(',').map(|name| (JobField::named(name), delimiter)).collect();
    extend(&mut records.accounted, suffixed(text, &columns)?);
    Ok(())
}

/// Each column is a field that qlens reads, or none, with the suffix that ends its value.
fn suffixed(text: &str, columns: &[(Option<JobField>, &str)]) -> Result<Vec<Record<JobField>>, String> {
    if columns.iter().any(|(_, suffix)| suffix.is_empty()) {
        return Err("each field of the request needs a suffix, or its values are cut".into());
    }
    let mut jobs = Vec::new();
    let mut rest = skip_cluster_line(text);
    let mut job = Record::default();
    while !rest.is_empty() {
        for (index, (field, suffix)) in columns.iter().enumerate() {
            let end =
                if index + 1 < columns.len() { find(rest, suffix) } else { find_at_line_end(rest, suffix) };
            let end = end.ok_or_else(|| {
                format!("cut short, or not the output that was asked for, at job {}", jobs.len() + 1)
            })?;
            if let Some(field) = field {
                job.set(*field, &rest[..end]);
            }
            rest = &rest[end + suffix.len()..];
        }
        if job.count(JobField::RawId).or(job.count(JobField::Id)).is_none() {
            return Err(format!("job {} has no id: the columns are not those requested", jobs.len() + 1));
        }
        jobs.push(job.take());
        rest = rest.trim_start_matches(['\r', '\n']);
    }
    Ok(jobs)
}

/// With `SLURM_CLUSTERS` set, the output begins with the cluster's name.
fn skip_cluster_line(text: &str) -> &str {
    let text = text.trim_start();
    if text.starts_with("CLUSTER: ") { text.split_once('\n').map_or("", |(_, rest)| rest) } else { text }
}

/// Values are short, so a plain scan beats setting up `str::find` for each.
fn find(text: &str, suffix: &str) -> Option<usize> {
    let (text, (first, rest)) = (text.as_bytes(), suffix.as_bytes().split_first()?);
    let mut at = 0;
    loop {
        at += text[at..].iter().position(|byte| byte == first)? + 1;
        if rest.is_empty() || text[at..].starts_with(rest) {
            return Some(at - 1);
        }
    }
}

fn find_at_line_end(text: &str, suffix: &str) -> Option<usize> {
    let ends_line = |after: &str| after.is_empty() || after.starts_with(['\r', '\n']);
    let mut from = 0;
    loop {
        let at = from + find(&text[from..], suffix)?;
        from = at + suffix.len();
        if ends_line(&text[from..]) {
            return Some(at);
        }
    }
}

pub(super) fn sprio(text: &str, format: &str, records: &mut Records) -> Result<(), String> {
    let fields: Vec<Option<PriorityField>> = format.split('|').map(PriorityField::named).collect();
    let lines = skip_cluster_line(text).lines().filter(|line| !line.trim_start().starts_with("JOBID"));
    extend(&mut records.priorities, rows(lines, &fields, None)?);
    Ok(())
}

#[derive(Clone, Copy)]
enum Tabular {
    Jobs,
    Shares,
    Associations,
    Qos,
}

fn table_of(header: &str) -> Option<Tabular> {
    let has = |name| header.trim_end().split('|').any(|column| column == name);
    match () {
        () if (has("JobID") || has("JobIDRaw")) && has("State") => Some(Tabular::Jobs),
        () if has("Account") && has("RawShares") => Some(Tabular::Shares),
        () if has("Account") && has("Def QOS") => Some(Tabular::Associations),
        () if has("Name") && has("Preempt") => Some(Tabular::Qos),
        () => None,
    }
}

pub(super) fn has_known_header(head: &str) -> bool {
    skip_cluster_line(head).lines().next().and_then(table_of).is_some()
}

pub(super) fn headed(text: &str, records: &mut Records) -> Result<(), String> {
    fn fields<F: Field>(header: &str) -> Vec<Option<F>> {
        header.trim_end().split('|').map(F::named).collect()
    }
    let mut lines = skip_cluster_line(text).lines();
    let header = lines.next().unwrap_or_default();
    match table_of(header).ok_or("the header is not one that qlens reads")? {
        Tabular::Jobs => extend(&mut records.accounted, rows(lines, &fields(header), Some(JobField::Name))?),
        Tabular::Shares => extend(&mut records.share_rows, rows(lines, &fields(header), None)?),
        Tabular::Associations => extend(&mut records.associations, rows(lines, &fields(header), None)?),
        Tabular::Qos => extend(&mut records.qos, rows(lines, &fields(header), None)?),
    }
    Ok(())
}

/// Nothing is quoted in this output, so `free_text` takes any extra bars and line breaks.
fn rows<'a, F: Field>(
    lines: impl Iterator<Item = &'a str>,
    fields: &[Option<F>],
    free_text: Option<F>,
) -> Result<Vec<Record<F>>, String> {
    let free_column = fields.iter().position(|field| field.is_some() && *field == free_text);
    let (mut rows, mut bars) = (Vec::<String>::new(), 0);
    for line in lines.filter(|line| !line.trim_matches(|c: char| c == '|' || c.is_whitespace()).is_empty()) {
        let continues_last_column = free_column == Some(fields.len() - 1) && !line.contains('|');
        match rows.last_mut() {
            Some(row) if free_column.is_some() && (bars + 1 < fields.len() || continues_last_column) => {
                row.push('\n');
                row.push_str(line);
            }
            _ => {
                rows.push(line.to_owned());
                bars = 0;
            }
        }
        bars += line.matches('|').count();
    }
    let mut record = Record::default();
    let record = |(index, row): (usize, &String)| {
        let mut values: Vec<&str> = row.split('|').collect();
        let joined;
        match (values.len().checked_sub(fields.len()), free_column) {
            (Some(0), _) => {}
            (Some(extra), Some(at)) => {
                joined = values[at..=at + extra].join("|");
                values.splice(at..=at + extra, [joined.as_str()]);
            }
            _ => {
                return Err(format!(
                    "row {} has {} of {} columns; is it cut short?",
                    index + 1,
                    values.len(),
                    fields.len()
                ));
            }
        }
        fields
            .iter()
            .zip(values)
            .filter_map(|(field, value)| Some(((*field)?, value)))
            .for_each(|(f, v)| record.set(f, v));
        Ok(record.take())
    };
    rows.iter().enumerate().map(record).collect()
}
