//! Rows as CSV, with the same fields as the JSON. `ahead.gpus` is a field of a nested object.

use std::io::{self, Write};

use serde::Serialize;
use serde_json::{Map, Value};

use super::inert::for_spreadsheet;
use super::{Page, TableBuilder};

/// Objects that can be null. Their columns are the same either way.
const NULLABLE: [(&str, &[&str]); 10] = [
    ("changed", &["mean_s", "p50_s", "p90_s", "unstarted", "utilization"]),
    ("previous", &["jobs", "failed", "gpu_hours", "cpu_hours", "runner_hours"]),
    ("track_record", &["samples", "median_error_s", "within_p90"]),
    ("start_condition", &["code", "text"]),
    ("ahead", &["jobs", "gpus", "pods"]),
    ("reason", &["code", "text"]),
    ("diagnosis", &["code", "text"]),
    ("short", &["code", "text"]),
    ("forecast", &["p10", "p50", "p90", "samples"]),
    ("slices", &["total", "online", "busy", "free"]),
];
/// An object with a key for each node, which stays one cell.
const BY_NODE: &str = "nodes";

pub(super) fn write<Row: Serialize + Default>(out: &mut impl Write, rows: &[Row]) -> io::Result<()> {
    let columns = Columns::of(rows)?;
    columns.write_header(out)?;
    rows.iter().try_for_each(|row| columns.write_row(out, row))
}

/// Each row's cells, but for those that a null stands for and `fields` do not name.
pub(super) fn cells(rows: &[Map<String, Value>], fields: &[String]) -> Vec<Map<String, Value>> {
    let is_asked =
        |name: &str| fields.iter().any(|field| name.starts_with(field.as_str()) || field.starts_with(name));
    let asked = |cells: Map<String, Value>| cells.into_iter().filter(|(name, _)| is_asked(name)).collect();
    rows.iter().filter_map(|row| flat(row).ok()).map(asked).collect()
}

/// The same columns, for a table.
pub(super) fn as_page(rows: &[Map<String, Value>]) -> Page {
    let names = Map::from_iter(rows.iter().flatten().map(|(name, _)| (name.clone(), Value::Null)));
    Page::default().table(names.keys().fold(TableBuilder::of(rows), |table, name| {
        table.column(name.to_uppercase(), |row| row.get(name).map(plain).unwrap_or_default())
    }))
}

fn plain(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

pub(super) struct Columns(Vec<String>);

impl Columns {
    /// Those of every such row, and then those that only some of these have.
    pub(super) fn of<Row: Serialize + Default>(rows: &[Row]) -> io::Result<Self> {
        let mut columns = flat(&Row::default())?;
        for row in rows {
            columns.extend(flat(row)?);
        }
        Ok(Self(columns.into_iter().map(|(name, _)| name).collect()))
    }

    pub(super) fn write_header(&self, out: &mut impl Write) -> io::Result<()> {
        write_line(out, self.0.iter().map(|name| for_spreadsheet(name)))
    }

    pub(super) fn write_row(&self, out: &mut impl Write, row: &impl Serialize) -> io::Result<()> {
        let cells = flat(row)?;
        write_line(out, self.0.iter().map(|name| cells.get(name).map(cell).unwrap_or_default()))
    }
}

/// Buffered first, because the crate would hide a closed pipe inside its own error.
fn write_line(out: &mut impl Write, cells: impl Iterator<Item = String>) -> io::Result<()> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(cells)?;
    out.write_all(&writer.into_inner().map_err(csv::IntoInnerError::into_error)?)
}

fn flat(row: &impl Serialize) -> io::Result<Map<String, Value>> {
    let mut cells = Map::new();
    add(&mut cells, "", serde_json::to_value(row)?);
    Ok(cells)
}

fn add(cells: &mut Map<String, Value>, path: &str, value: Value) {
    let inner = |key: &str| if path.is_empty() { key.to_owned() } else { format!("{path}.{key}") };
    match (value, NULLABLE.iter().find(|(name, _)| *name == path)) {
        (Value::Object(fields), _) if path != BY_NODE => {
            fields.into_iter().for_each(|(key, value)| add(cells, &inner(&key), value))
        }
        (Value::Null, Some((_, keys))) => cells.extend(keys.iter().map(|key| (inner(key), Value::Null))),
        (value, _) => drop(cells.insert(path.to_owned(), value)),
    }
}

fn cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::Bool(_) | Value::Number(_) => value.to_string(),
        Value::String(text) => for_spreadsheet(text),
        Value::Array(items) if items.iter().all(Value::is_string) => {
            for_spreadsheet(&items.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(","))
        }
        Value::Object(counts) => for_spreadsheet(
            &counts.iter().map(|(name, count)| format!("{name}={count}")).collect::<Vec<_>>().join(","),
        ),
        Value::Array(_) => for_spreadsheet(&value.to_string()),
    }
}
