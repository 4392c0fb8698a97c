//! One line of Kueue's log, in its JSON or its console encoding.

use jiff::Timestamp;
use serde_json::Value;

pub(super) struct LogLine {
    pub(super) cycle: u64,
    pub(super) at: Option<Timestamp>,
    pub(super) message: String,
    pub(super) fields: Value,
}

/// A contender's share at one cohort.
pub(super) struct LoggedShare {
    pub(super) cohort: String,
    pub(super) workload: String,
    pub(super) share: f64,
}

impl LogLine {
    /// `None` unless the scheduler wrote it. `kubectl logs` may have put a pod or a time before it.
    pub(super) fn parse(text: &str) -> Option<Self> {
        let (prefix, json) = text.split_at(text.find("{\"")?);
        let fields: Value = serde_json::from_str(json).ok()?;
        let message = fields["msg"].as_str().or_else(|| prefix.trim_end().rsplit('\t').next())?.to_owned();
        let at = match &fields["ts"] {
            Value::String(text) => text.parse().ok(),
            Value::Number(seconds) => Timestamp::from_microsecond((seconds.as_f64()? * 1e6) as i64).ok(),
            _ => prefix.split('\t').next()?.rsplit(' ').next()?.parse().ok(),
        };
        let cycle = fields["schedulingCycle"].as_u64().or(fields["attemptCount"].as_u64())?;
        Some(Self { cycle, at, message, fields })
    }

    pub(super) fn name(&self, field: &str) -> Option<String> {
        name(&self.fields[field])
    }

    pub(super) fn shares(&self) -> Vec<LoggedShare> {
        let logged = |entry: &Value| match entry.as_str() {
            // Older releases write `{parentCohort: a, workload ns/b, drs: 5}`.
            Some(text) => {
                let mut values =
                    text.trim_end_matches('}').split(", ").filter_map(|part| part.rsplit(' ').next());
                let (cohort, workload) = (values.next()?.into(), values.next()?.into());
                Some(LoggedShare { cohort, workload, share: share(&values.next()?.into())? })
            }
            None => Some(LoggedShare {
                cohort: name(&entry["parentCohort"])?,
                workload: name(&entry["workload"])?,
                share: share(&entry["drs"])?,
            }),
        };
        self.fields["drsValues"].as_array().into_iter().flatten().filter_map(logged).collect()
    }
}

/// `namespace/name`, or the bare name of an object that has no namespace.
pub(super) fn name(value: &Value) -> Option<String> {
    let name = value.as_str().or(value["name"].as_str())?;
    Some(
        value["namespace"]
            .as_str()
            .map_or_else(|| name.to_owned(), |namespace| format!("{namespace}/{name}")),
    )
}

/// Infinite for a borrower of weight 0, which older releases write as the largest integer.
pub(super) fn share(value: &Value) -> Option<f64> {
    let share = value.as_f64().or_else(|| value.as_str()?.parse().ok())?;
    Some(if share.is_nan() || share >= i64::MAX as f64 { f64::INFINITY } else { share })
}
