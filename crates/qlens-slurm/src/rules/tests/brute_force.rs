//! A planner with no index and no timeline, which tries every node at every time at which anything changes.

/// CPUs, memory, a100s and v100s.
pub(super) type Amounts = [u64; 4];

#[derive(Debug, Clone)]
pub(super) struct Wish {
    pub user: u8,
    pub nodes: u64,
    /// Its place in [`Amounts`], or `None` for either model.
    pub model: Option<usize>,
    /// For each node, though with `is_total` they may be spread unevenly.
    pub gpus: u64,
    pub is_total: bool,
    pub cpus: u64,
    pub memory: u64,
    pub seconds: i64,
}

#[derive(Debug, Clone)]
pub(super) struct Booked {
    pub user: Option<u8>,
    pub start: i64,
    pub end: i64,
    pub is_promised: bool,
    pub parts: Vec<(usize, Amounts)>,
}

pub(super) struct BruteForce {
    pub nodes: Vec<Amounts>,
    pub user_gpus: u64,
    pub booked: Vec<Booked>,
}

impl BruteForce {
    /// The least, over a run, that is left of `total` when each booking takes `held`.
    fn left(&self, total: u64, start: i64, seconds: i64, held: impl Fn(&Booked) -> u64) -> u64 {
        let later = self
            .booked
            .iter()
            .map(|booked| booked.start)
            .filter(|time| (start..start + seconds).contains(time));
        let in_use = |time| {
            self.booked
                .iter()
                .filter(|booked| (booked.start..booked.end).contains(&time))
                .map(&held)
                .sum::<u64>()
        };
        total.saturating_sub(later.chain([start]).map(in_use).max().unwrap_or(0))
    }

    pub(super) fn room(&self, node: usize, start: i64, seconds: i64) -> Amounts {
        let part =
            |booked: &Booked| booked.parts.iter().find(|(on, _)| *on == node).map(|(_, amounts)| *amounts);
        let crosses = |booked: &Booked| {
            booked.is_promised
                && part(booked).is_some()
                && start < booked.start
                && booked.start < start + seconds
        };
        let left = |slot: usize| {
            self.left(self.nodes[node][slot], start, seconds, |booked| {
                part(booked).map_or(0, |held| held[slot])
            })
        };
        if self.booked.iter().any(crosses) { [0; 4] } else { std::array::from_fn(left) }
    }

    pub(super) fn is_within_limit(&self, wish: &Wish, start: i64, seconds: i64) -> bool {
        let gpus = |booked: &Booked| {
            booked
                .parts
                .iter()
                .filter(|_| booked.user == Some(wish.user))
                .map(|(_, held)| held[2] + held[3])
                .sum()
        };
        self.left(self.user_gpus, start, seconds, gpus) >= wish.gpus * wish.nodes
    }

    fn fits(&self, wish: &Wish, start: i64) -> bool {
        let gpus_on = |node| match self.room(node, start, wish.seconds) {
            [cpus, memory, ..] if cpus < wish.cpus.next_multiple_of(2) || memory < wish.memory => 0,
            room => wish.model.map_or(room[2] + room[3], |model| room[model]),
        };
        let mut offers: Vec<u64> = (0..self.nodes.len()).map(gpus_on).collect();
        offers.sort_unstable_by(|a, b| b.cmp(a));
        let best = &offers[..wish.nodes as usize];
        best.iter().all(|gpus| *gpus >= if wish.is_total { 1 } else { wish.gpus })
            && best.iter().sum::<u64>() >= wish.gpus * wish.nodes
            && self.is_within_limit(wish, start, wish.seconds)
    }

    pub(super) fn earliest(&self, wish: &Wish, from: i64) -> Option<i64> {
        let times = self.booked.iter().flat_map(|booked| [booked.start, booked.end]).chain([from]);
        times.filter(|time| *time >= from && self.fits(wish, *time)).min()
    }
}
