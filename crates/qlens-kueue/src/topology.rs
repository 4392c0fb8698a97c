//! Topology-aware scheduling: which nodes a pod set gets (pkg/cache/scheduler/tas_flavor_snapshot.go).

use std::cmp::Reverse;
use std::hash::{Hash, Hasher};
use std::ops::Range;
use std::sync::Arc;

/// Copies of a workload with several pod sets are placed one by one, so no more than these are counted.
const MOST_SINGLE_COPIES: u64 = 1_000;

/// What one pod takes of each resource, by the resource's index in a [`NodeRoom`].
pub(crate) type PodNeeds = Arc<[(usize, i64)]>;

/// What is left on each leaf. A leaf is a node, or the sum of a domain's nodes where a topology
/// ends above them.
#[derive(Debug, Clone, Default)]
pub(crate) struct NodeRoom {
    left: Vec<i64>,
    resources: usize,
}

/// Where the pods of one pod set are.
#[derive(Debug, Clone)]
pub(crate) struct PlacedPods {
    pub(crate) each: PodNeeds,
    /// Leaves, and how many pods each has.
    pub(crate) leaves: Vec<(usize, u64)>,
}

impl NodeRoom {
    pub(crate) fn new(leaves: usize, resources: usize) -> Self {
        Self { left: vec![0; leaves * resources], resources }
    }

    pub(crate) fn left(&self, leaf: usize, resource: usize) -> i64 {
        self.left[leaf * self.resources + resource]
    }

    pub(crate) fn add(&mut self, leaf: usize, resource: usize, amount: i64) {
        let left = &mut self.left[leaf * self.resources + resource];
        *left = left.saturating_add(amount);
    }

    pub(crate) fn take(&mut self, placed: &[PlacedPods]) {
        self.change(placed, -1);
    }

    pub(crate) fn give_back(&mut self, placed: &[PlacedPods]) {
        self.change(placed, 1);
    }

    fn change(&mut self, placed: &[PlacedPods], sign: i64) {
        for PlacedPods { each, leaves } in placed {
            for &(leaf, pods) in leaves {
                for &(resource, amount) in each.iter() {
                    self.add(leaf, resource, amount.saturating_mul(sign * pods as i64));
                }
            }
        }
    }

    /// Keeps the lesser of each amount.
    pub(crate) fn limit_to(&mut self, other: &Self) {
        self.left.iter_mut().zip(&other.left).for_each(|(left, other)| *left = (*left).min(*other));
    }

    pub(crate) fn pods_that_fit(&self, leaf: usize, each: &[(usize, i64)]) -> u64 {
        let fit = each.iter().map(|&(resource, amount)| self.left(leaf, resource) / amount);
        fit.min().unwrap_or(0).clamp(0, u32::MAX.into()) as u64
    }
}

/// A flavor's domains. Each level is in the order of the domains' paths.
#[derive(Debug, Default)]
pub(crate) struct Domains {
    /// Node labels, from the top.
    pub(crate) levels: Vec<String>,
    /// For each domain of every level but the lowest, its part of the next level.
    children: Vec<Vec<Range<usize>>>,
    /// The leaf of each lowest domain.
    pub(crate) leaves: Vec<usize>,
}

impl Domains {
    /// `paths` are those of the lowest domains, in order, each with its leaf.
    pub(crate) fn new(levels: Vec<String>, paths: &[(Vec<&str>, usize)]) -> Self {
        let mut children = Vec::new();
        let mut below = Vec::from_iter(paths.iter().map(|(path, _)| path.as_slice()));
        for depth in (1..levels.len()).rev() {
            let (mut ranges, mut above, mut start) = (Vec::new(), Vec::new(), 0);
            for siblings in below.chunk_by(|a, b| a[..depth] == b[..depth]) {
                ranges.push(start..start + siblings.len());
                above.push(&siblings[0][..depth]);
                start += siblings.len();
            }
            children.insert(0, ranges);
            below = above;
        }
        Self { levels, children, leaves: paths.iter().map(|(_, leaf)| *leaf).collect() }
    }

    /// By level and domain, the sums of a figure of the lowest domains.
    pub(crate) fn sums(&self, lowest: Vec<u64>) -> Vec<Vec<u64>> {
        self.sums_from(self.children.len(), lowest)
    }

    fn sums_from(&self, level: usize, figures: Vec<u64>) -> Vec<Vec<u64>> {
        let mut sums = vec![figures];
        for ranges in self.children[..level].iter().rev() {
            let above = ranges.iter().map(|range| sums[0][range.clone()].iter().sum()).collect();
            sums.insert(0, above);
        }
        sums
    }
}

/// How close together a pod set wants its pods. The number is a level.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Closeness {
    Required(usize),
    Preferred(usize),
    Unconstrained,
}

/// What one pod set asks of one flavor's nodes, whatever its number of pods.
#[derive(Debug)]
pub(crate) struct PlacementRule {
    pub(crate) domains: Arc<Domains>,
    pub(crate) each: PodNeeds,
    /// By lowest domain, whether the pod's selectors and tolerations allow it.
    pub(crate) allowed: Vec<bool>,
    pub(crate) closeness: Closeness,
    /// The level at which pods go in whole slices, and the size of one.
    pub(crate) slices: (usize, u64),
    /// The largest pod set that can be placed.
    pub(crate) largest: LargestPodSet,
}

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct LargestPodSet {
    pub(crate) now: u64,
    /// Once every workload has left.
    pub(crate) when_idle: u64,
    /// With every node in service, and no pod on any.
    pub(crate) ever: u64,
}

/// Equal rules are shared, so the address tells them apart.
impl Hash for PlacementRule {
    fn hash<H: Hasher>(&self, state: &mut H) {
        std::ptr::hash(self, state);
    }
}

/// By level and domain, how much fits.
struct DomainCounts {
    pods: Vec<Vec<u64>>,
    /// Down to the level of the slices.
    slices: Vec<Vec<u64>>,
}

/// A domain with its room, in what is being handed out and then in pods.
type DomainRoom = (u64, u64, usize);

impl PlacementRule {
    /// As `fillLeafCounts`, and then summed upwards.
    fn counts(&self, room: &NodeRoom) -> DomainCounts {
        let fit = |(leaf, allowed): (&usize, &bool)| {
            if *allowed { room.pods_that_fit(*leaf, &self.each) } else { 0 }
        };
        let pods = self.domains.sums(self.domains.leaves.iter().zip(&self.allowed).map(fit).collect());
        let (level, size) = self.slices;
        let slices = self.domains.sums_from(level, pods[level].iter().map(|pods| pods / size).collect());
        DomainCounts { pods, slices }
    }

    pub(crate) fn most_pods(&self, room: &NodeRoom) -> u64 {
        let slices = self.counts(room).slices;
        let most = match self.closeness {
            Closeness::Required(level) => slices[level].iter().copied().max().unwrap_or(0),
            _ => slices[0].iter().sum(),
        };
        most * self.slices.1
    }

    /// As `findTopologyAssignment`.
    fn place(&self, room: &NodeRoom, pods: u64) -> Option<PlacedPods> {
        let (counts, wanted) = (self.counts(room), pods.div_ceil(self.slices.1));
        if wanted == 0 {
            return Some(PlacedPods { each: Arc::clone(&self.each), leaves: Vec::new() });
        }
        let domains = |level: usize| counts.rooms(&counts.slices, level, 0..counts.slices[level].len());
        let single = |level| Some((level, vec![(tightest(&domains(level), wanted)?.2, wanted)]));
        let several = |level| Some((level, self.hand_out(domains(level), wanted)?));
        let (level, chosen) = match self.closeness {
            Closeness::Required(level) => single(level)?,
            Closeness::Preferred(level) => (0..=level).rev().find_map(single).or_else(|| several(0))?,
            Closeness::Unconstrained => single(self.slices.0).or_else(|| several(self.slices.0))?,
        };
        self.descend(&counts, level, chosen)
    }

    /// As many copies of a pod set as fit, up to `most`, and where. It is quicker than placing each.
    fn place_copies(&self, room: &NodeRoom, pods: u64, most: u64) -> Option<(u64, PlacedPods)> {
        let (counts, each) = (self.counts(room), pods.div_ceil(self.slices.1).max(1));
        let Closeness::Required(level) = self.closeness else {
            let copies = (counts.slices[0].iter().sum::<u64>() / each).min(most);
            return Some((copies, self.place(room, copies * each * self.slices.1)?));
        };
        let (mut copies, mut chosen) = (0, Vec::new());
        for (domain, slices) in counts.slices[level].iter().enumerate() {
            let here = (slices / each).min(most - copies);
            chosen.extend((here > 0).then_some((domain, here * each)));
            copies += here;
        }
        Some((copies, self.descend(&counts, level, chosen)?))
    }

    /// From domains of one level, each with its slices, to leaves.
    fn descend(
        &self,
        counts: &DomainCounts,
        level: usize,
        mut chosen: Vec<(usize, u64)>,
    ) -> Option<PlacedPods> {
        let (children, (slice_level, size)) = (&self.domains.children, self.slices);
        for (above, ranges) in children.iter().enumerate().take(slice_level).skip(level) {
            let pooled = chosen.iter().flat_map(|(domain, _)| ranges[*domain].clone());
            let slices = chosen.iter().map(|(_, slices)| slices).sum();
            chosen = self.hand_out(counts.rooms(&counts.slices, above + 1, pooled), slices)?;
        }
        chosen.iter_mut().for_each(|(_, count)| *count *= size);
        for (above, ranges) in children.iter().enumerate().skip(slice_level) {
            let within = |&(domain, pods): &(usize, u64)| {
                self.hand_out(counts.rooms(&counts.pods, above + 1, ranges[domain].clone()), pods)
            };
            chosen = chosen.iter().map(within).collect::<Option<Vec<_>>>()?.concat();
        }
        let leaves = chosen.into_iter().map(|(domain, pods)| (self.domains.leaves[domain], pods)).collect();
        Some(PlacedPods { each: Arc::clone(&self.each), leaves })
    }

    /// The roomiest first, and the rest to the tightest that holds it. Unconstrained pods fill the tightest first.
    fn hand_out(&self, mut domains: Vec<DomainRoom>, mut wanted: u64) -> Option<Vec<(usize, u64)>> {
        match self.closeness {
            Closeness::Unconstrained => domains.sort_unstable(),
            _ => domains.sort_unstable_by_key(|&(room, pods, domain)| (Reverse(room), pods, domain)),
        }
        let mut given = Vec::new();
        for (index, &(room, _, domain)) in domains.iter().enumerate() {
            if room >= wanted {
                given.push((tightest(&domains[index..], wanted)?.2, wanted));
                return Some(given);
            }
            given.push((domain, room));
            wanted -= room;
        }
        (wanted == 0).then_some(given)
    }
}

impl DomainCounts {
    /// Those of `domains` that have any room, as `counted` measures it.
    fn rooms(
        &self,
        counted: &[Vec<u64>],
        level: usize,
        domains: impl Iterator<Item = usize>,
    ) -> Vec<DomainRoom> {
        let rooms = domains.map(|domain| (counted[level][domain], self.pods[level][domain], domain));
        rooms.filter(|(room, ..)| *room > 0).collect()
    }
}

fn tightest(domains: &[DomainRoom], wanted: u64) -> Option<DomainRoom> {
    domains.iter().copied().filter(|(room, ..)| *room >= wanted).min()
}

/// Places pod sets one after another, and leaves the room as it was.
pub(crate) fn place_all(room: &mut NodeRoom, sets: &[(Arc<PlacementRule>, u64)]) -> Option<Vec<PlacedPods>> {
    let mut placed = Vec::new();
    for (rule, pods) in sets {
        let Some(one) = rule.place(room, *pods) else { break };
        room.take(std::slice::from_ref(&one));
        placed.push(one);
    }
    room.give_back(&placed);
    (placed.len() == sets.len()).then_some(placed)
}

/// Takes room for as many copies of a workload as fit, up to `most`. Returns how many, and where they are.
pub(crate) fn take_copies(
    room: &mut NodeRoom,
    sets: &[(Arc<PlacementRule>, u64)],
    most: u64,
) -> (u64, Vec<PlacedPods>) {
    if let [(rule, pods)] = sets {
        let (copies, placed) = rule.place_copies(room, *pods, most).unzip();
        room.take(placed.as_slice());
        return (copies.unwrap_or(0), Vec::from_iter(placed));
    }
    let (mut copies, mut all) = (0, Vec::new());
    while let Some(placed) = (copies < most.min(MOST_SINGLE_COPIES)).then(|| place_all(room, sets)).flatten()
    {
        room.take(&placed);
        all.extend(placed);
        copies += 1;
    }
    (copies, all)
}
