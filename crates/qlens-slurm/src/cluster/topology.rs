//! The network's switches or blocks, from `scontrol show topology`.

use std::collections::BTreeMap;

use super::Cluster;
use crate::formats::fields::TopologyField as F;
use crate::formats::record::Record;

/// A division of the nodes into groups.
#[derive(Debug, Clone)]
pub(crate) struct TopologyLevel {
    /// By node. Those that are in none have [`u32::MAX`].
    pub group_of: Vec<u32>,
    /// For blocks, how many nodes one has.
    pub size: u64,
}

#[derive(Debug, Clone)]
pub(crate) enum Topology {
    /// `tops` are the switches with none above them, highest first.
    Tree { leaves: TopologyLevel, tops: TopologyLevel },
    /// From the base blocks to the largest.
    Blocks(Vec<TopologyLevel>),
}

impl Topology {
    pub(super) fn new(records: &[Record<F>], cluster: &Cluster) -> Option<Self> {
        // A node is in the first group that has it.
        let level = |groups: &mut dyn Iterator<Item = &Record<F>>, size| {
            let mut group_of = vec![u32::MAX; cluster.nodes.len()];
            for (group, record) in (0..).zip(groups) {
                cluster
                    .nodes_in(record.raw(F::Nodes))
                    .into_iter()
                    .for_each(|node| group_of[node] = group_of[node].min(group));
            }
            TopologyLevel { group_of, size }
        };
        if records.first()?.has(F::Level) {
            let mut switches: Vec<&Record<F>> = records.iter().collect();
            switches.sort_by_key(|switch| std::cmp::Reverse(switch.count(F::Level)));
            let leaves = level(&mut records.iter().filter(|switch| switch.count(F::Level) == Some(0)), 0);
            return Some(Self::Tree { leaves, tops: level(&mut switches.into_iter(), 0) });
        }
        // Old releases give no size, and list only the base blocks.
        let least = records.iter().map(|block| crate::hostlist::size(block.raw(F::Nodes)).unwrap_or(0)).min();
        let mut by_size: BTreeMap<u64, Vec<&Record<F>>> = BTreeMap::new();
        for block in records {
            by_size.entry(block.count(F::BlockSize).or(least)?.max(1)).or_default().push(block);
        }
        const MOST_LEVELS: usize = 16;
        Some(Self::Blocks(
            by_size
                .into_iter()
                .take(MOST_LEVELS)
                .map(|(size, blocks)| level(&mut blocks.into_iter(), size))
                .collect(),
        ))
    }
}
