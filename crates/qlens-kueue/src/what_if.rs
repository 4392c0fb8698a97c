//! A cluster after objects are applied to it, or nodes added or cordoned.

use qlens_model::{Error, SiteChange, words};
use serde::Deserialize;
use serde_json::Value;

use crate::assemble;
use crate::cluster::Cluster;
use crate::inventory::Inventory;
use crate::objects::{HOSTNAME_LABEL, NodeObject, Object, values_in};

const KINDS: [&str; 6] =
    ["ClusterQueue", "Cohort", "LocalQueue", "ResourceFlavor", "Topology", "WorkloadPriorityClass"];
/// v1beta1's names for fields that are written back under v1beta2's.
const FORMER_NAMES: [&str; 2] = ["spec.cohort", "spec.parent"];

/// `None` for a change that is not Kueue's.
pub(crate) fn changed(cluster: &Cluster, change: &SiteChange) -> Result<Option<Cluster>, Error> {
    let mut inventory = assemble::site_objects(cluster);
    let workloads = cluster.workloads.iter().map(|info| (info.workload.metadata.id(), info.workload.clone()));
    inventory.workloads = workloads.collect();
    let outcome = match change {
        SiteChange::Apply(document) => apply(&mut inventory, document, cluster.has_fair_sharing()),
        SiteChange::AddNodes { like, count } => add_nodes(&mut inventory, like, *count),
        SiteChange::RemoveNodes(names) => names.split(',').try_for_each(|name| {
            node_named(&mut inventory, name.trim()).map(|node| node.spec.unschedulable = Some(true))
        }),
        SiteChange::AddRunners { .. } | SiteChange::Set { .. } => return Ok(None),
    };
    outcome.map_err(|cause| Error::Usage(format!("--{}: {cause}", change.flag())))?;
    crate::quota::check_size(&inventory)
        .and_then(|()| crate::nodes::check_size(&inventory))
        .map_err(Error::Usage)?;
    Ok(Some(assemble::cluster(inventory, cluster.settings.clone(), cluster.namespace.clone(), cluster.now)))
}

fn node_named<'a>(inventory: &'a mut Inventory, name: &str) -> Result<&'a mut NodeObject, String> {
    if inventory.flavors.values().all(|flavor| flavor.spec.topology_name.is_none()) {
        return Err(
            "with no topology, Kueue admits by quota and not by nodes; change the quota with --apply".into(),
        );
    }
    inventory.nodes.get_mut(name).ok_or_else(|| format!("there is no node {name:?}"))
}

fn add_nodes(inventory: &mut Inventory, like: &str, count: u32) -> Result<(), String> {
    let mut pattern = node_named(inventory, like)?.clone();
    pattern.spec.unschedulable = None;
    pattern.spec.taints.retain(|taint| !taint.key.starts_with("node.kubernetes.io/"));
    pattern.status.conditions.retain(|condition| condition.r#type == "Ready");
    pattern.status.conditions.iter_mut().for_each(|condition| condition.status = "True".into());
    let names =
        (1..).map(|number| format!("{like}-new{number}")).filter(|name| !inventory.nodes.contains_key(name));
    for name in Vec::from_iter(names.take(count as usize)) {
        pattern.metadata.name.clone_from(&name);
        pattern.metadata.labels.insert(HOSTNAME_LABEL.into(), name.clone());
        inventory.nodes.insert(name, pattern.clone());
    }
    Ok(())
}

/// Each object replaces the one of its name, whose status stays.
fn apply(inventory: &mut Inventory, document: &str, has_fair_sharing: bool) -> Result<(), String> {
    let listed = |value: Value| value["items"].as_array().cloned().unwrap_or_else(|| vec![value]);
    let values =
        Vec::from_iter(values_in(document)?.into_iter().filter(|value| !value.is_null()).flat_map(listed));
    if values.is_empty() {
        return Err("it holds no object".into());
    }
    for value in values {
        let mut object = modelled(&value)?;
        match &mut object {
            Object::ClusterQueue(queue) => {
                let former = inventory.cluster_queues.get(&queue.metadata.name);
                queue.status = former.map(|former| former.status.clone()).unwrap_or_default();
                queue.status.fair_sharing =
                    queue.status.fair_sharing.take().or(has_fair_sharing.then(Default::default));
                // Whether it is active follows from the objects again.
                queue.status.conditions.clear();
            }
            Object::LocalQueue(queue) => {
                let former = inventory.local_queues.get(&queue.metadata.id());
                queue.status = former.map(|former| former.status.clone()).unwrap_or_default();
            }
            Object::ResourceFlavor(flavor) => {
                let queues = inventory.cluster_queues.values_mut();
                let users =
                    queues.filter(|queue| queue.flavors().any(|own| own.name == flavor.metadata.name));
                users.for_each(|queue| queue.status.conditions.clear());
            }
            Object::WorkloadPriorityClass(class) => {
                let workloads = inventory.workloads.values_mut();
                let members =
                    workloads.filter(|workload| workload.priority_class() == Some(&class.metadata.name));
                members.for_each(|workload| workload.spec.priority = class.value);
            }
            _ => {}
        }
        // The order that Kueue told holds no longer where priorities or queues change.
        if matches!(object, Object::LocalQueue(_) | Object::WorkloadPriorityClass(_)) {
            inventory.pending.clear();
        }
        inventory.add(object);
    }
    Ok(())
}

/// The object, unless it has anything whose effect the rules do not follow.
fn modelled(value: &Value) -> Result<Object, String> {
    let kind = value["kind"].as_str().ok_or("it is not a Kubernetes object or list")?;
    if !KINDS.contains(&kind) {
        return Err(format!(
            "qlens does not model a change to a {kind}; it takes {}",
            words::list(&KINDS, 6)
        ));
    }
    let name = value["metadata"]["name"].as_str().ok_or(format!("a {kind} has no name"))?;
    let object = Object::deserialize(value).map_err(|cause| format!("{kind} {name}: {cause}"))?;
    let kept = serde_json::to_value(&object).map_err(|cause| cause.to_string())?;
    let drains =
        (value["spec"]["stopPolicy"] == "HoldAndDrain").then(|| "spec.stopPolicy: HoldAndDrain".into());
    match first_dropped(&value["spec"], &kept["spec"], "spec").or(drains) {
        Some(path) => Err(format!("{kind} {name}: qlens does not model {path}")),
        None => Ok(object),
    }
}

fn first_dropped(given: &Value, kept: &Value, path: &str) -> Option<String> {
    match given {
        Value::Object(fields) => fields.iter().find_map(|(key, given)| {
            let path = format!("{path}.{key}");
            match kept.get(key) {
                Some(kept) => first_dropped(given, kept, &path),
                None => (!FORMER_NAMES.contains(&path.as_str())).then_some(path),
            }
        }),
        Value::Array(items) => {
            items.iter().zip(0..).find_map(|(given, index)| first_dropped(given, &kept[index], path))
        }
        _ => None,
    }
}
