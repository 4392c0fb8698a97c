//! Slurm's JSON, from 21.08 on. No schema spans the releases, so each object is streamed into a
//! record by the paths in `fields`, and everything else is skipped unread.

use std::fmt;

use qlens_model::stream::{Skipped, entry_ends};
use qlens_model::{Error, Reply};
use regex::{Captures, Regex};
use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

use super::fields::{
    AssociationField, ConfigField, JobField, LicenseField, NodeField, PartitionField, PriorityField,
    QosField, ReservationField, ShareField, StatisticField, TopologyField, UserField,
};
use super::record::{Field, Record};
use super::{List, Records, Subject, extend};

#[derive(Deserialize)]
struct JsonDocument {
    jobs: List<JobField>,
    nodes: List<NodeField>,
    sinfo: Option<Vec<SinfoRow>>,
    partitions: List<PartitionField>,
    reservations: List<ReservationField>,
    licenses: List<LicenseField>,
    shares: Option<Shares>,
    associations: List<AssociationField>,
    #[serde(alias = "QOS")]
    qos: List<QosField>,
    statistics: Option<Record<StatisticField>>,
    last_update: Option<Value>,
    #[serde(default)]
    meta: Value,
    #[serde(default)]
    errors: Vec<Value>,
    // Slurm has no JSON for these; an anonymized snapshot does.
    accounted: List<JobField>,
    priorities: List<PriorityField>,
    share_rows: List<ShareField>,
    users: List<UserField>,
    topology: List<TopologyField>,
    config: Option<Record<ConfigField>>,
}

#[derive(Deserialize)]
struct Shares {
    shares: List<ShareField>,
}

/// Slurm writes the level of an account with no usage as a bare `Infinity`, which is not JSON.
fn with_finite_shares(reply: &Reply) -> Result<Reply, Error> {
    let string_or_infinity =
        Regex::new(r#"("(?:[^"\\]|\\.)*")|-?Infinity|NaN"#).expect("the pattern is valid");
    let text = reply.text()?;
    let text = string_or_infinity.replace_all(&text, |found: &Captures| {
        found.get(1).map_or("null", |string| string.as_str()).to_owned()
    });
    Ok(Reply { body: text.into_owned().into(), ..reply.clone() })
}

pub(super) fn read(reply: &Reply, head: &str, records: &mut Records) -> Result<(), Error> {
    fn add<F>(list: &mut List<F>, found: List<F>) -> bool {
        found.map(|found| extend(list, found)).is_some()
    }
    let mut document: JsonDocument =
        if head.contains("\"fairshare\"") { with_finite_shares(reply)?.json()? } else { reply.json()? };
    // An empty list beside an error is a failure, not an empty queue.
    if let Some(said) = first_error(&document.errors) {
        let failure = reply.unreadable(format!("Slurm answered with an error: {said}"));
        if reply.request.is_empty() {
            return Err(failure);
        }
        records.failures.push((Subject::of(reply), failure));
        return Ok(());
    }
    if document.jobs.as_ref().is_some_and(|jobs| jobs.iter().any(|job| job.has(JobField::AccountedState))) {
        document.accounted = document.jobs.take();
    }
    if let Some(rows) = document.sinfo {
        let (nodes, mut partitions): (_, Vec<_>) =
            rows.into_iter().map(|row| (row.nodes, row.partition)).unzip();
        partitions.dedup();
        (document.nodes, document.partitions) = (Some(nodes), Some(partitions));
    }
    let found = [
        add(&mut records.jobs, document.jobs),
        add(&mut records.accounted, document.accounted),
        add(&mut records.nodes, document.nodes),
        add(&mut records.partitions, document.partitions),
        add(&mut records.reservations, document.reservations),
        add(&mut records.licenses, document.licenses),
        add(&mut records.priorities, document.priorities),
        add(
            &mut records.share_rows,
            document.shares.and_then(|shares| shares.shares).or(document.share_rows),
        ),
        add(&mut records.associations, document.associations),
        add(&mut records.qos, document.qos),
        add(&mut records.topology, document.topology),
        add(&mut records.users, document.users),
        document.config.map(|config| records.config = Some(config)).is_some(),
        document.statistics.map(|statistics| records.statistics = Some(statistics)).is_some(),
    ];
    let updated =
        document.last_update.and_then(|value| text_of(&value).parse().ok()).filter(|seconds| *seconds > 0);
    records.last_update = records.last_update.max(updated);
    if let Some(cluster) = document.meta["slurm"]["cluster"].as_str().filter(|name| !name.is_empty()) {
        records.cluster = Some(cluster.to_owned());
    }
    if found.contains(&true) {
        Ok(())
    } else {
        Err(reply.unreadable("this JSON of Slurm's lists no jobs, nodes, partitions, reservations or shares"))
    }
}

/// What slurmrestd says in the body of a failed reply.
pub(super) fn complaint(reply: &Reply) -> Option<String> {
    first_error(reply.json::<Value>().ok()?.get("errors")?.as_array()?)
}

fn first_error(errors: &[Value]) -> Option<String> {
    /// How 22.05 reports a stretch of accounting that holds no job.
    const EMPTY_RESULT: u64 = 9003;
    let error = errors.iter().find(|error| error["error_number"] != EMPTY_RESULT)?;
    let parts = ["error", "description"].iter().filter_map(|key| error.get(key)?.as_str());
    Some(parts.filter(|part| !part.is_empty()).collect::<Vec<_>>().join(": "))
}

/// A value as the commands' text would give it.
fn text_of(value: &Value) -> String {
    let member = |key| value.get(key).map(text_of).unwrap_or_default();
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(text_of).collect::<Vec<_>>().join(","),
        Value::Object(_) if value["infinite"] == true => "UNLIMITED".into(),
        Value::Object(_) if value["set"] == false => String::new(),
        Value::Object(object) if object.contains_key("count") && object.contains_key("type") => {
            let resource = format!("{}/{}", member("type"), member("name"));
            format!("{}={}", resource.trim_end_matches('/'), member("count"))
        }
        Value::Object(object) if object.contains_key("priority") => {
            format!("{}={}", member("partition"), member("priority"))
        }
        Value::Object(object) if object.contains_key("core") => {
            format!("{}={}", member("node"), member("core"))
        }
        Value::Object(_) => member("number"),
        // Some tools rewrite 2 as 2.0.
        Value::Number(number) if number.is_f64() => number.as_f64().unwrap_or_default().to_string(),
        Value::Bool(_) | Value::Number(_) => value.to_string(),
    }
}

/// Reads the value at `path` into the record.
struct At<'a, F> {
    path: &'a mut String,
    record: &'a mut Record<F>,
}

impl<F: Field> At<'_, F> {
    fn keep<E>(self, value: &Value) -> Result<(), E> {
        F::named(self.path).inspect(|field| self.record.set(*field, &text_of(value)));
        Ok(())
    }

    /// Reads the member of an object whose key was just added to the path.
    fn member<'de, A: MapAccess<'de>>(self, map: &mut A) -> Result<(), A::Error> {
        if F::named(self.path).is_some() || F::is_branch(self.path) {
            map.next_value_seed(self)
        } else {
            map.next_value::<Skipped>().map(drop)
        }
    }
}

impl<'de, F: Field> DeserializeSeed<'de> for At<'_, F> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

/// What is an object in one release can be a plain value in another, so a branch takes either.
impl<'de, F: Field> Visitor<'de> for At<'_, F> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("one of Slurm's objects")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        if !self.path.is_empty() && !F::is_branch(self.path) {
            return self.keep(&Value::deserialize(serde::de::value::MapAccessDeserializer::new(map))?);
        }
        let length = self.path.len();
        while map.next_key_seed(PathStep(self.path))?.is_some() {
            At { path: self.path, record: self.record }.member(&mut map)?;
            self.path.truncate(length);
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<(), A::Error> {
        self.keep(&Value::deserialize(serde::de::value::SeqAccessDeserializer::new(items))?)
    }

    fn visit_str<E>(self, value: &str) -> Result<(), E> {
        F::named(self.path).inspect(|field| self.record.set(*field, value));
        Ok(())
    }

    fn visit_u64<E>(self, value: u64) -> Result<(), E> {
        self.keep(&value.into())
    }

    fn visit_i64<E>(self, value: i64) -> Result<(), E> {
        self.keep(&value.into())
    }

    fn visit_f64<E>(self, value: f64) -> Result<(), E> {
        self.keep(&value.into())
    }

    fn visit_bool<E>(self, value: bool) -> Result<(), E> {
        self.keep(&value.into())
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        if F::is_branch(self.path) { Ok(()) } else { self.keep(&Value::Null) }
    }
}

/// Adds an object's key to the path, without allocating for it.
struct PathStep<'a>(&'a mut String);

impl<'de> DeserializeSeed<'de> for PathStep<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_str(self)
    }
}

impl Visitor<'_> for PathStep<'_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a key")
    }

    fn visit_str<E>(self, key: &str) -> Result<(), E> {
        if !self.0.is_empty() {
            self.0.push('.');
        }
        self.0.push_str(key);
        Ok(())
    }
}

impl<'de, F: Field> Deserialize<'de> for Record<F> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut record = Self::default();
        deserializer.deserialize_map(At { path: &mut String::new(), record: &mut record })?;
        entry_ends().map(|()| record)
    }
}

/// Like nodes, with the whole of one partition that they are in.
#[derive(Default)]
struct SinfoRow {
    nodes: Record<NodeField>,
    partition: Record<PartitionField>,
}

impl<'de> Deserialize<'de> for SinfoRow {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for SinfoRow {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a row of sinfo")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        let mut path = String::new();
        while map.next_key_seed(PathStep(&mut path))?.is_some() {
            if path == "partition" {
                map.next_value_seed(At { path: &mut String::new(), record: &mut self.partition })?;
            } else {
                At { path: &mut path, record: &mut self.nodes }.member(&mut map)?;
            }
            path.clear();
        }
        self.nodes.set(NodeField::Partitions, self.partition.raw(PartitionField::Name));
        entry_ends().map(|()| self)
    }
}
