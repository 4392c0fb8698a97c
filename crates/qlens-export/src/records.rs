//! The rows of a report as records.

use jiff::Timestamp;
use qlens_report::{Report, Sourced};
use serde::Serialize;
use serde_json::{Map, Value};

/// A JSON object whose fields keep their order.
pub type JsonRecord = Map<String, Value>;

/// Each row as `--json` gives it, behind a stamp that tells what it is, from where and when.
pub fn records<Row: Serialize>(
    kind: &str,
    report: Report<Row>,
    collected_at: Timestamp,
) -> impl Iterator<Item = JsonRecord> {
    let Report { sources, rows, .. } = report;
    rows.into_iter().map(move |Sourced { source, row }| {
        let state = sources.iter().find(|state| state.name == source);
        let stamp = [
            ("record", Value::from(kind)),
            ("source", source.into()),
            ("source_kind", state.map(|state| state.kind.as_str()).into()),
            ("collection_unixtime", collected_at.as_second().into()),
            ("taken_at", state.and_then(|state| Some(state.taken_at?.to_string())).into()),
        ];
        let mut record: JsonRecord =
            stamp.into_iter().map(|(name, value)| (name.to_owned(), value)).collect();
        let Ok(Value::Object(fields)) = serde_json::to_value(row) else {
            unreachable!("the rows of every report are JSON objects")
        };
        for (name, value) in fields {
            record.entry(name).or_insert(value);
        }
        record
    })
}
