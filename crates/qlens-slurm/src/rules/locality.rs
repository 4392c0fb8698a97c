//! How close together in the network a job's nodes must be (eval_nodes_tree.c and eval_nodes_block.c).

use std::cmp::Reverse;
use std::collections::BTreeMap;

use qlens_model::Shape;

use crate::cluster::{Cluster, Level, Topology};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Locality {
    /// The most leaf switches.
    pub switches: Option<u64>,
    segment: Option<u64>,
}

fn grouped<T>(
    level: Option<&Level>,
    offers: impl IntoIterator<Item = (usize, T)>,
) -> impl Iterator<Item = Vec<(usize, T)>> {
    let mut groups: BTreeMap<u32, Vec<_>> = BTreeMap::new();
    offers.into_iter().for_each(|offer| {
        groups.entry(level.map_or(0, |level| level.group_of[offer.0])).or_default().push(offer)
    });
    groups.into_values()
}

impl Locality {
    /// `None` where any nodes will do.
    pub(super) fn new(cluster: &Cluster, shape: &Shape) -> Option<Self> {
        cluster.topology.as_ref()?;
        let is_optional = cluster.config.as_ref().is_some_and(|config| config.is_topology_optional);
        (!is_optional || shape.switches.is_some())
            .then_some(Self { switches: shape.switches.map(|(most, _)| most), segment: shape.segment })
    }

    pub(super) fn without_switches(self) -> Self {
        Self { switches: None, ..self }
    }

    /// The sets of offers from which a job of so many nodes may choose, each in the order of preference.
    pub(super) fn choices<T>(
        self,
        topology: &Topology,
        nodes: u64,
        required: &[usize],
        offers: impl Iterator<Item = (usize, T)>,
    ) -> Vec<Vec<(usize, T)>> {
        // A job lies within one outer group, and in at most so many inner ones.
        let (outer, inner, most) = match topology {
            Topology::Tree { leaves, tops } => (Some(tops), Some(leaves), self.switches),
            Topology::Blocks(levels) if let Some(segment) = self.segment => {
                (None, levels.iter().find(|level| level.size >= segment), None)
            }
            Topology::Blocks(levels) => {
                let inner = levels.iter().rfind(|level| level.size < nodes);
                (
                    levels.iter().find(|level| level.size >= nodes),
                    inner,
                    inner.map(|level| nodes.div_ceil(level.size)),
                )
            }
        };
        let segment =
            self.segment.filter(|_| matches!(topology, Topology::Blocks(_))).unwrap_or(1).max(1) as usize;
        let choice = |offers: Vec<(usize, T)>| {
            let mut groups: Vec<Vec<_>> = grouped(inner, offers).collect();
            groups.iter_mut().for_each(|group| group.truncate(group.len() / segment * segment));
            // The tightest group that holds it all, and else the largest.
            groups.sort_by_key(|group| {
                let has_required = group.iter().any(|(node, _)| required.contains(node));
                (
                    !has_required,
                    (group.len() as u64).checked_sub(nodes).unwrap_or(u64::MAX),
                    Reverse(group.len()),
                )
            });
            groups.into_iter().take(most.map_or(usize::MAX, |most| most as usize)).flatten().collect()
        };
        // For `--switches`, Slurm looks only under the highest switch that has enough nodes.
        let tried =
            if self.switches.is_some() && required.is_empty() && matches!(topology, Topology::Tree { .. }) {
                1
            } else {
                usize::MAX
            };
        grouped(outer, offers).filter(|group| group.len() as u64 >= nodes).take(tried).map(choice).collect()
    }
}
