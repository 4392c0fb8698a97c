//! Reads objects from JSON or YAML, as the API server sends them and as `kubectl` saves them.

use std::fmt;

use qlens_model::stream::{Bounded, entry_ends};
use qlens_model::{Error, Reply};
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer, de};
use serde_json::{Map, Value};

use super::configuration::CONFIGURATION_KEY;
use super::yaml::{each_document, prune, values_in};
use super::{GROUP, Object, VISIBILITY_GROUP};

const KUEUE_KINDS: [&str; 8] = [
    "Topology",
    "Workload",
    "ClusterQueue",
    "LocalQueue",
    "Cohort",
    "ResourceFlavor",
    "WorkloadPriorityClass",
    "PendingWorkload",
];
const CORE_KINDS: [&str; 7] =
    ["Namespace", "LimitRange", "RuntimeClass", "Node", "Pod", "ConfigMap", "PriorityClass"];
const CORE_VERSIONS: [&str; 3] = ["v1", "node.k8s.io/v1", "scheduling.k8s.io/v1"];

/// The objects in one reply.
#[derive(Debug, Default)]
pub(crate) struct ObjectList {
    pub(crate) objects: Vec<Object>,
    /// The token for the next page, if the list is cut.
    pub(crate) next_page: Option<String>,
    /// How many objects were of kinds that qlens does not read.
    pub(crate) foreign: usize,
    /// It has a ClusterQueue of the old API.
    pub(crate) is_v1beta1: bool,
}

#[derive(Default)]
struct ListDocument {
    items: Option<Vec<ListedObject>>,
    /// Several replies of the visibility API in one file, each under its request's path.
    replies: Vec<ListDocument>,
    rest: Map<String, Value>,
}

impl<'de> Deserialize<'de> for ListDocument {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for ListDocument {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a Kubernetes object or list")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(key) = map.next_key::<String>()? {
            match key.as_str() {
                "items" => self.items = map.next_value()?,
                path if path.contains(VISIBILITY_GROUP) => self.replies.push(map.next_value()?),
                _ => drop(self.rest.insert(key, map.next_value()?)),
            }
        }
        entry_ends().map(|()| self)
    }
}

/// Items are converted one at a time, so that a long list never stands in memory as a tree.
enum ListedObject {
    Known(Object),
    OldQueue(Object),
    /// The API server leaves the kind of its built-in objects to the list. This is the object as JSON.
    Kindless(String),
    Foreign,
}

impl<'de> Deserialize<'de> for ListedObject {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Bounded(value) = Bounded::deserialize(deserializer)?;
        Self::of(value).map_err(de::Error::custom)
    }
}

impl ListedObject {
    fn of(mut value: Value) -> Result<Self, String> {
        let Some(kind) = value["kind"].as_str().map(str::to_owned) else {
            return Ok(Self::Kindless(value.to_string()));
        };
        if kind == "Job" {
            return Ok(Self::of_job(value));
        }
        let is_kueue = value["apiVersion"].as_str().is_none_or(|version| version.contains(GROUP));
        let is_core = value["apiVersion"].as_str().is_none_or(|version| CORE_VERSIONS.contains(&version));
        if !((is_core && CORE_KINDS.contains(&kind.as_str()))
            || (is_kueue && KUEUE_KINDS.contains(&kind.as_str())))
        {
            return Ok(Self::Foreign);
        }
        if kind == "ConfigMap" && value["configuration"].is_null() {
            let text = value["data"][CONFIGURATION_KEY].as_str().unwrap_or_default();
            let Some(configuration) = configuration_in(text) else { return Ok(Self::Foreign) };
            value["configuration"] = configuration;
        }
        let is_old =
            kind == "ClusterQueue" && value["apiVersion"].as_str().is_some_and(|it| it.ends_with("/v1beta1"));
        let name = value["metadata"]["name"].as_str().ok_or(format!("a {kind} has no name"))?.to_owned();
        prune(&mut value, &|_, field| field.is_null());
        let object = Object::deserialize(&value).or_else(|cause| salvage(value, &cause).ok_or(cause));
        object
            .map(if is_old { Self::OldQueue } else { Self::Known })
            .map_err(|cause| format!("{kind} {name}: {cause}"))
    }

    /// Only a suspended Job, or one of many completions, adds to its Workload. One that cannot be read is no error.
    fn of_job(mut value: Value) -> Self {
        let is_batch = value["apiVersion"].as_str().is_none_or(|version| version.starts_with("batch/"));
        let matters = value["spec"]["suspend"] == true || value["spec"]["completions"].as_u64() > Some(1);
        if !is_batch || !matters || !value["metadata"]["name"].is_string() {
            return Self::Foreign;
        }
        prune(&mut value, &|_, field| field.is_null());
        Object::deserialize(&value).map_or(Self::Foreign, Self::Known)
    }
}

/// `None` for another program's configuration, and for one that cannot be read, which the settings then stand for.
fn configuration_in(text: &str) -> Option<Value> {
    let value = values_in(text).ok()?.into_iter().next()?;
    let is_kueue = value["apiVersion"].as_str()?.contains(GROUP);
    (is_kueue && super::Configuration::deserialize(&value).is_ok()).then_some(value)
}

/// A workload, queue or cohort without its quantities, so that it costs only the answers that need them.
fn salvage(mut value: Value, cause: &serde_json::Error) -> Option<Object> {
    let dropped: &[&str] = match value["kind"].as_str()? {
        "Workload" => &["podSets", "podSetAssignments", "resourceRequests"],
        "ClusterQueue" | "Cohort" => &["resourceGroups", "flavorsReservation"],
        _ => return None,
    };
    prune(&mut value, &|name, _| dropped.contains(&name));
    value["metadata"]["unreadable"] = cause.to_string().into();
    serde_json::from_value(value).ok()
}

pub(crate) fn read(reply: &Reply, owner_label: Option<&str>) -> Result<ObjectList, Error> {
    let head = reply.body.head().map_err(|cause| reply.unreadable(cause))?;
    let reader = reply.body.entries().map_err(|cause| reply.unreadable(cause))?;
    let (mut listing, mut is_empty) = (ObjectList::default(), true);
    let add = |document| {
        is_empty = false;
        listing.add(document)
    };
    each_document(&head, reader, add).map_err(|cause| reply.unreadable(cause))?;
    if is_empty {
        return Err(reply.unreadable("it is empty"));
    }
    listing.objects.iter_mut().for_each(|object| object.drop_foreign_labels(owner_label));
    Ok(listing)
}

impl ObjectList {
    fn add(&mut self, ListDocument { items, replies, rest }: ListDocument) -> Result<(), String> {
        let kind = rest.get("kind").and_then(Value::as_str).unwrap_or_default();
        let item_kind = match kind {
            "PendingWorkloadsSummary" => Some("PendingWorkload"),
            kind => kind.strip_suffix("List"),
        };
        if let Some(item_kind) = item_kind {
            let token = rest.get("metadata").and_then(|metadata| metadata["continue"].as_str());
            self.next_page = token.filter(|token| !token.is_empty()).map(str::to_owned);
            return items.into_iter().flatten().try_for_each(|item| self.push(item, item_kind));
        }
        match kind {
            "Status" => {
                let message = rest.get("message").and_then(Value::as_str).unwrap_or("no message");
                Err(format!("it holds an error from the API server: {message}"))
            }
            // kubectl writes a list's kind after its items.
            "" if items.is_some() => Err("the list has no kind, so it may be cut short".into()),
            "" if replies.is_empty() || !rest.is_empty() => {
                Err("it is not a Kubernetes object or list".into())
            }
            "" => (replies.into_iter())
                .filter(|reply| reply.rest.get("kind").is_none_or(|kind| kind != "Status"))
                .try_for_each(|reply| self.add(reply)),
            _ => self.push(ListedObject::of(Value::Object(rest))?, ""),
        }
    }

    fn push(&mut self, item: ListedObject, kind: &str) -> Result<(), String> {
        match item {
            ListedObject::Known(object) => self.objects.push(object),
            ListedObject::OldQueue(object) => {
                self.is_v1beta1 = true;
                self.objects.push(object);
            }
            ListedObject::Foreign => self.foreign += 1,
            ListedObject::Kindless(json) => {
                let mut fields: Map<String, Value> =
                    serde_json::from_str(&json).map_err(|_| "an item of the list is not an object")?;
                fields.insert("kind".into(), kind.into());
                self.push(ListedObject::of(Value::Object(fields))?, kind)?;
            }
        }
        Ok(())
    }

    /// One list, with one object a line.
    pub(crate) fn to_json(&self) -> String {
        let is_empty = |name: &str, field: &Value| match field {
            Value::Null => true,
            Value::Array(items) => items.is_empty(),
            Value::Object(fields) => {
                fields.is_empty() && !["namespaceSelector", "configuration"].contains(&name)
            }
            _ => false,
        };
        let line = |object: &Object| {
            let mut value = serde_json::json!(object);
            prune(&mut value, &is_empty);
            value.to_string()
        };
        let mut json = String::from("{\"apiVersion\":\"v1\",\"kind\":\"List\",\"items\":[\n");
        for (index, object) in self.objects.iter().enumerate() {
            json.extend([if index == 0 { "" } else { ",\n" }, &line(object)]);
        }
        json + "\n]}\n"
    }
}

/// Whether a file that begins so is Kubernetes output. Other schedulers' replies can mention Kueue
/// in a job's name, but have no `apiVersion` key beside one of these kinds.
pub(crate) fn recognizes(head: &str) -> bool {
    let bare: String = head.chars().filter(|c| !matches!(c, '"' | '\'' | ' ' | '\t' | '\r')).collect();
    let fields: Vec<&str> =
        bare.split(['\n', ',', '{', '}']).map(|field| field.trim_start_matches('-')).collect();
    let values = |key: &'static str| fields.iter().filter_map(move |field| field.strip_prefix(key));
    let is_list = fields.iter().any(|field| field.starts_with("items:"));
    let is_core = |kind: &str| kind == "List" || CORE_KINDS.contains(&kind.trim_end_matches("List"));
    let is_kueue = |version: &str| version.starts_with(GROUP) || version.starts_with(VISIBILITY_GROUP);
    values("apiVersion:").any(is_kueue)
        || (values("apiVersion:").any(|version| CORE_VERSIONS.contains(&version))
            && (is_list || values("kind:").any(is_core)))
}
