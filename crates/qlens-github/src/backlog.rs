//! How many waiting jobs are ahead on some runners, where sets of runners overlap.

use std::collections::BTreeMap;

/// Jobs ahead: those that have no other runners, and all that could take one of these.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct JobsAhead {
    pub least: u64,
    pub most: u64,
}

impl JobsAhead {
    fn add(&mut self, jobs: u64, confined: bool) {
        self.least += if confined { jobs } else { 0 };
        self.most += jobs;
    }
}

/// Of two sets that share runners, the one with fewer jobs does the counting for both. A large
/// pool beside many jobs pinned to its runners would otherwise cost their product.
pub(crate) struct Backlog {
    /// For each runner, the sets that it is in.
    pub serves: Vec<Vec<usize>>,
    /// For each set, how many runners it has.
    widths: Vec<usize>,
    /// For each set, its own jobs so far.
    own: Vec<u64>,
    /// For each set, the jobs so far of smaller ones.
    of_smaller: Vec<JobsAhead>,
    /// For each set, the larger ones, with how many runners they share.
    larger: Vec<Vec<(usize, usize)>>,
}

impl Backlog {
    /// `sizes` says how many jobs will wait for each set of runners.
    pub(crate) fn new(runners: usize, sets: &[&[usize]], sizes: &[u64]) -> Self {
        let mut serves = vec![Vec::new(); runners];
        for (set, runners) in sets.iter().enumerate() {
            runners.iter().for_each(|&runner| serves[runner].push(set));
        }
        let larger_than = |set: usize| {
            let mut shared: BTreeMap<usize, usize> = BTreeMap::new();
            let rivals = sets[set].iter().flat_map(|&runner| &serves[runner]);
            for &rival in rivals.filter(|&&rival| (sizes[rival], rival) > (sizes[set], set)) {
                *shared.entry(rival).or_default() += 1;
            }
            Vec::from_iter(shared)
        };
        Self {
            larger: (0..sets.len()).map(larger_than).collect(),
            serves,
            widths: sets.iter().map(|runners| runners.len()).collect(),
            own: vec![0; sets.len()],
            of_smaller: vec![JobsAhead::default(); sets.len()],
        }
    }

    /// Counts a job that must wait for another to end.
    pub(crate) fn add(&mut self, set: usize) {
        self.own[set] += 1;
        for &(rival, shared) in &self.larger[set] {
            self.of_smaller[rival].add(1, shared == self.widths[set]);
        }
    }

    pub(crate) fn ahead_of(&self, set: usize) -> JobsAhead {
        let mut ahead = self.of_smaller[set];
        ahead.add(self.own[set], true);
        for &(rival, shared) in &self.larger[set] {
            ahead.add(self.own[rival], shared == self.widths[rival]);
        }
        ahead
    }
}
