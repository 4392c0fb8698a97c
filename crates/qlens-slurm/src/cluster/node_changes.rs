//! Nodes that are added to a cluster, or drained.

use qlens_model::Error;

use super::state::NodeState;
use super::{Cluster, Service, Topology};
use crate::hostlist;

impl Cluster {
    fn node_named(&self, name: &str) -> Result<usize, Error> {
        self.node_index.get(name).copied().ok_or_else(|| {
            let known = hostlist::fold(self.nodes.iter().map(|node| node.name.as_str()));
            Error::Usage(format!("there is no node {name:?}; there is {known:.200}"))
        })
    }

    pub(super) fn nodes_named(&self, list: &str) -> Result<Vec<usize>, Error> {
        hostlist::expand(list).map_err(Error::Usage)?.iter().map(|name| self.node_named(name)).collect()
    }

    /// They join its partitions and its switch, and are chosen after the other nodes of its weight.
    pub(crate) fn add_nodes_like(&mut self, name: &str, count: usize) -> Result<(), Error> {
        let model = self.node_named(name)?;
        let pattern = self.nodes[model].vacated(false);
        let names = (1..).map(|number| format!("{name}-new{number}"));
        let names = names.filter(|name| !self.node_index.contains_key(name)).take(count);
        let added = Vec::from_iter(names.map(|name| pattern.renamed(name)));
        let at = self.nodes.partition_point(|node| node.weight <= pattern.weight);
        self.nodes.splice(at..at, added);
        self.node_index =
            self.nodes.iter().zip(0..).map(|(node, index)| (node.name.clone(), index)).collect();
        self.find_members();
        for reservation in &mut self.reservations {
            let later = reservation.nodes.split_off(&at);
            reservation.nodes.extend(later.into_iter().map(|(node, cores)| (node + count, cores)));
        }
        let levels = match &mut self.topology {
            Some(Topology::Tree { leaves, tops }) => vec![leaves, tops],
            Some(Topology::Blocks(levels)) => levels.iter_mut().collect(),
            None => Vec::new(),
        };
        for level in levels {
            let group = level.group_of[model];
            level.group_of.splice(at..at, vec![group; count]);
        }
        Ok(())
    }

    pub(crate) fn drain(&mut self, list: &str) -> Result<(), Error> {
        for index in self.nodes_named(list)? {
            let node = &mut self.nodes[index];
            node.state = NodeState::parse(&format!("{}+drain", node.state.words.join("+")));
            node.reason = Some("drained in this what-if".into());
        }
        Ok(())
    }

    /// A long past is too large to copy only to drop it.
    pub(crate) fn without_jobs(&self) -> Self {
        Self {
            now: self.now,
            config: self.config.clone(),
            has_nodes: self.has_nodes,
            nodes: self.nodes.clone(),
            node_index: self.node_index.clone(),
            partitions: self.partitions.clone(),
            accounting: self.accounting.clone(),
            topology: self.topology.clone(),
            shares: self.shares.clone(),
            ..Self::default()
        }
    }

    /// Frees every node. Only those that are broken or drained stay out of service.
    pub(crate) fn vacate_nodes(&mut self) {
        self.nodes.iter_mut().for_each(|node| *node = node.vacated(node.state.service >= Service::Out));
    }
}
