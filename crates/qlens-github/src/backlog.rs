//! How many waiting jobs are ahead on some runners, where label sets overlap.

use std::collections::BTreeMap;

use crate::fleet::Fleet;

/// Jobs ahead: those that have no other runners, and all that could take one of these.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Ahead {
    pub least: u64,
    pub most: u64,
}

impl Ahead {
    fn add(&mut self, jobs: u64, confined: bool) {
        self.least += if confined { jobs } else { 0 };
        self.most += jobs;
    }
}

/// Of two demands that share runners, the one with fewer jobs does the counting for both. A large
/// pool beside many jobs pinned to its runners would otherwise cost their product.
pub(crate) struct Backlog<'a> {
    fleet: &'a Fleet,
    /// For each online runner, the demands with waiting jobs that it could serve.
    pub serves: Vec<Vec<usize>>,
    /// For each demand, its own jobs so far.
    own: Vec<u64>,
    /// For each demand, the jobs so far of smaller ones.
    of_smaller: Vec<Ahead>,
    /// For each demand, the larger ones, with how many runners they share.
    larger: Vec<Vec<(usize, u64)>>,
}

impl<'a> Backlog<'a> {
    pub(crate) fn new(fleet: &'a Fleet) -> Self {
        let mut sizes: BTreeMap<usize, u64> = BTreeMap::new();
        fleet.line.iter().for_each(|&job| *sizes.entry(fleet.jobs[job].demand).or_default() += 1);
        let mut serves = vec![Vec::new(); fleet.runners.len()];
        for &demand in sizes.keys() {
            let runners = fleet.demands[demand].runners.iter();
            runners
                .filter(|&&runner| fleet.runners[runner].is_online())
                .for_each(|&runner| serves[runner].push(demand));
        }
        let demands = fleet.demands.len();
        let mut larger = vec![Vec::new(); demands];
        for (&demand, size) in &sizes {
            let rivals = sharing(&serves, &fleet.demands[demand].runners).into_iter();
            larger[demand] = rivals.filter(|(rival, _)| (&sizes[rival], *rival) > (size, demand)).collect();
        }
        Self { fleet, serves, larger, own: vec![0; demands], of_smaller: vec![Ahead::default(); demands] }
    }

    /// Counts a job that must wait for another to end.
    pub(crate) fn add(&mut self, demand: usize) {
        self.own[demand] += 1;
        for &(rival, shared) in &self.larger[demand] {
            self.of_smaller[rival].add(1, shared == self.fleet.demands[demand].tally.online);
        }
    }

    pub(crate) fn ahead_of(&self, demand: usize) -> Ahead {
        let mut ahead = self.of_smaller[demand];
        ahead.add(self.own[demand], true);
        self.count(ahead, self.larger[demand].iter().copied())
    }

    pub(crate) fn ahead_on(&self, runners: &[usize]) -> Ahead {
        self.count(Ahead::default(), sharing(&self.serves, runners))
    }

    fn count(&self, mut ahead: Ahead, rivals: impl IntoIterator<Item = (usize, u64)>) -> Ahead {
        for (rival, shared) in rivals {
            ahead.add(self.own[rival], shared == self.fleet.demands[rival].tally.online);
        }
        ahead
    }
}

/// How many of these runners each demand could use.
fn sharing(serves: &[Vec<usize>], runners: &[usize]) -> BTreeMap<usize, u64> {
    let mut shared = BTreeMap::new();
    runners
        .iter()
        .flat_map(|&runner| &serves[runner])
        .for_each(|&demand| *shared.entry(demand).or_default() += 1);
    shared
}
