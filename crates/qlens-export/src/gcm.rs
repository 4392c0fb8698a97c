//! The record of `gcm sprio`, the priority collector of Meta's GPU Cluster Monitoring.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::{Number, Value};

use crate::JsonRecord;

/// America/Los_Angeles, as a rule, since a container may have no zone database.
const PACIFIC: &str = "PST8PDT,M3.2.0,M11.1.0";
const PARTITION: &str = "PARTITION";

#[derive(Clone, Copy)]
enum Type {
    Float,
    Text,
}

/// Each field's name, its code in `sprio -o`, and its type.
const SCHEMA: [(&str, &str, Type); 14] = [
    ("JOBID", "%i", Type::Float),
    (PARTITION, "%r", Type::Text),
    ("USER", "%u", Type::Text),
    ("ACCOUNT", "%o", Type::Text),
    ("PRIORITY", "%Y", Type::Float),
    ("SITE", "%S", Type::Float),
    // These two are mislabelled, and pipelines rely on it: the age from 0 to 1, and the weighted age.
    ("AGE", "%a", Type::Float),
    ("ASSOC", "%A", Type::Float),
    ("FAIRSHARE", "%F", Type::Float),
    ("JOBSIZE", "%J", Type::Float),
    ("PARTITION_PRIO", "%P", Type::Float),
    ("QOSNAME", "%n", Type::Text),
    ("QOS", "%Q", Type::Text),
    ("NICE", "%N", Type::Float),
];

/// The columns to ask `sprio` for.
pub fn codes() -> [&'static str; 14] {
    SCHEMA.map(|(_, code, _)| code)
}

/// What the records of one round have in common.
pub struct Envelope {
    cluster: String,
    is_heterogeneous: bool,
    date: String,
    unixtime: i64,
}

impl Envelope {
    /// With `is_heterogeneous`, each partition counts as a cluster of its own.
    pub fn new(cluster: &str, is_heterogeneous: bool, collected_at: Timestamp) -> Self {
        let pacific = TimeZone::posix(PACIFIC).expect("the rule is valid");
        let date = collected_at.to_zoned_datetime(pacific).date().to_string();
        Self { cluster: cluster.to_owned(), is_heterogeneous, date, unixtime: collected_at.as_second() }
    }

    /// `cells` are in the order of [`codes`]. A missing or unreadable one is left out, never null.
    pub fn record(&self, cells: Vec<Option<String>>) -> JsonRecord {
        let field = |((name, _, kind), cell): ((&str, &str, Type), Option<String>)| {
            let value = match kind {
                Type::Text => Value::String(cell?),
                Type::Float => Value::Number(Number::from_f64(cell?.trim().parse().ok()?)?),
            };
            Some((name.to_owned(), value))
        };
        let sprio: JsonRecord = SCHEMA.into_iter().zip(cells).filter_map(field).collect();
        let derived_cluster = match sprio.get(PARTITION).and_then(Value::as_str) {
            Some(partition) if self.is_heterogeneous && !partition.is_empty() => {
                format!("{}.{partition}", self.cluster)
            }
            _ => self.cluster.clone(),
        };
        let fields = [
            ("derived_cluster", Value::from(derived_cluster)),
            ("ds", self.date.as_str().into()),
            ("collection_unixtime", self.unixtime.into()),
            ("cluster", self.cluster.as_str().into()),
            ("sprio", sprio.into()),
        ];
        fields.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_date_turns_at_midnight_in_los_angeles() {
        let date = |instant: &str| Envelope::new("c", false, instant.parse().unwrap()).date;
        assert_eq!(
            [date("2026-01-02T07:59:59Z"), date("2026-01-02T08:00:00Z")],
            ["2026-01-01", "2026-01-02"]
        );
        assert_eq!(
            [date("2026-07-02T06:59:59Z"), date("2026-07-02T07:00:00Z")],
            ["2026-07-01", "2026-07-02"]
        );
    }

    #[test]
    fn unreadable_numbers_are_left_out_and_empty_text_stays() {
        let cells = "7||ada||nan|x".split('|').map(|cell| Some(cell.to_owned())).collect();
        assert_eq!(
            Value::from(Envelope::new("c", true, Timestamp::UNIX_EPOCH).record(cells)).to_string(),
            r#"{"derived_cluster":"c","ds":"1969-12-31","collection_unixtime":0,"cluster":"c","sprio":{"JOBID":7.0,"PARTITION":"","USER":"ada","ACCOUNT":""}}"#
        );
    }
}
