//! Which cells of the quota tree a queue counts in.

use qlens_model::Unit;

use crate::cluster::Cluster;
use crate::quantity::{CPU, is_gpu};
use crate::quota::Cell;

impl Cluster {
    pub(crate) fn unit(&self, queue: usize) -> Unit {
        if self.queues[queue].object.covered().any(is_gpu) { Unit::Gpu } else { Unit::Cpu }
    }

    /// The cells of a queue, in the order that it lists them.
    pub(crate) fn cells(&self, queue: usize, counts: impl Fn(&str) -> bool) -> Vec<Cell> {
        let flavors = self.queues[queue].object.flavors();
        let stated =
            flavors.flat_map(|flavor| flavor.resources.iter().map(|quota| (&flavor.name, &quota.name)));
        stated
            .filter(|(_, name)| counts(name))
            .filter_map(|(flavor, name)| self.tree.cell(flavor, name))
            .collect()
    }

    /// The cells that count in the queue's unit.
    pub(crate) fn unit_cells(&self, queue: usize) -> Vec<Cell> {
        if self.unit(queue) == Unit::Gpu {
            self.cells(queue, is_gpu)
        } else {
            self.cells(queue, |name| name == CPU)
        }
    }
}
