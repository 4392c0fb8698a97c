//! The table of all shapes, with flavors as the classes of hardware.

use std::collections::BTreeSet;

use qlens_model::words::shell_word;
use qlens_model::{Availability, Classes, Error, Headroom, Shape, Unit};

use crate::cluster::Cluster;
use crate::nodes::PodSetOnNodes;
use crate::quantity::{Amount, CPU, MEBIBYTE, MEMORY, Quantity, unsigned};
use crate::quota::{Cell, CellName};
use crate::submission::NewWorkload;
use crate::topology::LargestPodSet;

pub(crate) fn availability(
    cluster: &Cluster,
    classes: &Classes,
    user: Option<&str>,
) -> Result<Vec<Availability>, Error> {
    if !cluster.inventory.seen.cluster_queues {
        return Err(Error::Unavailable(
            "what fits is unknown, because the ClusterQueues were not read".into(),
        ));
    }
    let shape = Shape { user: user.map(str::to_owned), ..Shape::default() };
    let new = NewWorkload::of_viewer(cluster, &shape)?;
    let (tree, mut rows) = (&cluster.tree, Vec::new());
    for queue in 0..cluster.queues.len() {
        let (unit, all) = (cluster.unit(queue), cluster.unit_cells(queue));
        let is_open = cluster.queues[queue].fault.is_none() && new.refusal(queue).is_none();
        let reach = |cell| tree.quota(queue, cell).reach;
        let free = |cell| if is_open { cluster.usage.free(tree, queue, cell) } else { 0 };
        let flavors: BTreeSet<String> = all.iter().map(|cell| tree.cells[*cell].flavor.clone()).collect();
        for class in classes.among(&flavors, &BTreeSet::new()).into_iter().filter(|_| !all.is_empty()) {
            let models = &class.rule.models;
            let is_member = |cell: &Cell| class.rule.is_any() || models.contains(&tree.cells[*cell].flavor);
            let cells: Vec<Cell> = all.iter().copied().filter(is_member).collect();
            let names = Vec::from_iter(models.iter().map(String::as_str)).join("|");
            let is_known = cluster.knows_quota(queue);
            for &size in Availability::sizes(unit) {
                let each = Amount::from(size) * if unit == Unit::Cpu { 1000 } else { 1 };
                let count = |room: &dyn Fn(Cell) -> Amount, places: fn(LargestPodSet) -> u64| {
                    let on_nodes = |cell| {
                        pods_on_nodes(cluster, queue, cell, each)
                            .map_or(Amount::MAX, |pods| places(pods).into())
                    };
                    is_known.then(|| {
                        unsigned(cells.iter().map(|cell| on_nodes(*cell).min(room(*cell) / each)).sum())
                    })
                };
                let headroom = |room: &dyn Fn(Cell) -> Amount| {
                    let roomy: Vec<Cell> =
                        cells.iter().copied().filter(|cell| is_known && room(*cell) >= each).collect();
                    headroom(cluster, queue, &roomy, room)
                };
                rows.push(Availability {
                    pool: tree.nodes[queue].name.clone(),
                    class: class.name.clone(),
                    is_model: class.is_model(),
                    unit,
                    size,
                    exists: count(&reach, |pods| pods.ever),
                    free: count(&free, |pods| pods.now),
                    no_starve: headroom(&reach),
                    no_starve_now: headroom(&free),
                    select: (!names.is_empty()).then(|| format!("--constraint={}", shell_word(&names))),
                });
            }
        }
    }
    Ok(rows)
}

/// How many pods of one size a flavor's nodes take, where Kueue places them and their room is known.
fn pods_on_nodes(cluster: &Cluster, queue: usize, cell: Cell, each: Amount) -> Option<LargestPodSet> {
    let CellName { flavor, resource } = &cluster.tree.cells[cell];
    (cluster.places_pods(queue, flavor) && cluster.knows_node_room()).then_some(())?;
    let requests = [(resource.clone(), Quantity::from_amount(resource, each))].into();
    let pod = PodSetOnNodes { requests, pod: None, topology: Default::default() };
    Some(cluster.nodes.rule(cluster.inventory.flavors.get(flavor)?, &pod)?.ok()?.largest)
}

/// The CPU and memory quota that goes with each unit, in the leanest of these cells.
fn headroom(cluster: &Cluster, queue: usize, cells: &[Cell], room: &dyn Fn(Cell) -> Amount) -> Headroom {
    let tree = &cluster.tree;
    let per_unit = |resource: &str, scale: Amount, step: Amount| {
        let supply = cluster.cells(queue, |name| name == resource);
        let ratio = |cell: &Cell| {
            let beside = supply.iter().find(|other| tree.cells[**other].flavor == tree.cells[*cell].flavor);
            // A resource in a group of its own is shared by all the flavors of the unit.
            let (have, units): (Amount, Amount) = match beside {
                Some(beside) => (room(*beside), room(*cell)),
                None => (
                    supply.iter().copied().map(room).sum(),
                    cluster.unit_cells(queue).into_iter().map(room).sum(),
                ),
            };
            unsigned(have * scale / units / step)
        };
        cells.iter().filter(|_| !supply.is_empty()).map(ratio).min()
    };
    match cluster.unit(queue) {
        Unit::Gpu => Headroom {
            cpus_per_gpu: per_unit(CPU, 1, 1000),
            memory_mib_per_gpu: per_unit(MEMORY, 1, MEBIBYTE),
            memory_mib_per_cpu: None,
        },
        _ => Headroom { memory_mib_per_cpu: per_unit(MEMORY, 1000, MEBIBYTE), ..Headroom::default() },
    }
}
