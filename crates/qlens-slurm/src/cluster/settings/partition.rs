//! The keys of a partition's line in slurm.conf.

use qlens_model::words;

use super::{SettingEffect, SettingValue, entry_for};
use crate::cluster::Cluster;

#[derive(Clone, Copy)]
enum PartitionKey {
    State,
    Nodes,
    MaxTime,
    DefaultTime,
    MaxNodes,
    MinNodes,
    MaxCpusPerNode,
    Tier,
    JobFactor,
    Qos,
    PreemptMode,
    AllowAccounts,
    AllowQos,
}

const KEYS: [(&str, PartitionKey); 13] = [
    ("State", PartitionKey::State),
    ("Nodes", PartitionKey::Nodes),
    ("MaxTime", PartitionKey::MaxTime),
    ("DefaultTime", PartitionKey::DefaultTime),
    ("MaxNodes", PartitionKey::MaxNodes),
    ("MinNodes", PartitionKey::MinNodes),
    ("MaxCPUsPerNode", PartitionKey::MaxCpusPerNode),
    ("PriorityTier", PartitionKey::Tier),
    ("PriorityJobFactor", PartitionKey::JobFactor),
    ("QOS", PartitionKey::Qos),
    ("PreemptMode", PartitionKey::PreemptMode),
    ("AllowAccounts", PartitionKey::AllowAccounts),
    ("AllowQos", PartitionKey::AllowQos),
];

pub(super) fn set(
    cluster: &mut Cluster,
    name: &str,
    key: &str,
    value: SettingValue,
) -> Result<SettingEffect, String> {
    let (_, key) = *entry_for(key, &KEYS)?;
    let mut partition = cluster.partition(name).cloned().ok_or_else(|| {
        let known = Vec::from_iter(cluster.partitions.iter().map(|partition| &partition.name));
        format!("there is no partition {name:?}; there is {}", words::list(&known, 12))
    })?;
    let names = || value.items().map(str::to_lowercase).filter(|name| name != "all").collect();
    let mut effect = SettingEffect::Other;
    match key {
        PartitionKey::State => {
            let state = value.one_of(&["UP", "DOWN", "DRAIN", "INACTIVE"])?;
            (partition.closed, effect) = ((state != "UP").then(|| state.into()), SettingEffect::OnlyPresent);
        }
        PartitionKey::Nodes => set_members(cluster, name, value)?,
        PartitionKey::MaxTime => partition.max_time = value.time()?,
        PartitionKey::DefaultTime => {
            (partition.default_time, effect) = (value.time()?, SettingEffect::OnlyPresent)
        }
        PartitionKey::MaxNodes => partition.max_nodes = value.limit()?,
        PartitionKey::MinNodes => partition.min_nodes = value.count()?,
        PartitionKey::MaxCpusPerNode => partition.max_cpus_per_node = value.limit()?,
        PartitionKey::Tier => partition.tier = value.count()?,
        PartitionKey::JobFactor => {
            (partition.job_factor, effect) = (value.count()?, SettingEffect::Priorities)
        }
        PartitionKey::Qos => {
            partition.qos = Some(value.0.to_lowercase()).filter(|qos| !qos.is_empty());
            if partition.qos.is_some() && cluster.qos(partition.qos.as_deref()).is_none() {
                return Err(format!("there is no QOS {:?}", value.0));
            }
        }
        PartitionKey::PreemptMode => partition.preempt_mode = value.preempt_mode()?,
        PartitionKey::AllowAccounts => partition.accounts.allowed = names(),
        PartitionKey::AllowQos => partition.qos_access.allowed = names(),
    }
    let index = partition.index;
    cluster.partitions[index] = partition;
    cluster.find_members();
    Ok(effect)
}

fn set_members(cluster: &mut Cluster, name: &str, value: SettingValue) -> Result<(), String> {
    let members = match value.0.eq_ignore_ascii_case("ALL") {
        true => Vec::from_iter(0..cluster.nodes.len()),
        false => cluster.nodes_named(value.0).map_err(|error| error.to_string())?,
    };
    cluster.nodes.iter_mut().for_each(|node| node.partitions.retain(|own| own != name));
    for member in members {
        let own = &mut cluster.nodes[member].partitions;
        if own.last().is_none_or(|last| last != name) {
            own.push(name.into());
        }
    }
    Ok(())
}
