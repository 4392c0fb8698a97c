//! The nodes for one kind of job, soonest first and then in Slurm's order.

use super::timeline::{FOREVER, Time};

/// As many times as fill a cache line.
const BRANCHES: usize = 8;

/// For each node, by its place among them, a time no later than the kind's earliest start there.
#[derive(Clone)]
pub(super) struct Soonest {
    /// The first holds those bounds. Each further one holds the least of every [`BRANCHES`] of the one before.
    levels: Vec<Vec<[Time; BRANCHES]>>,
}

impl Soonest {
    pub(super) fn new(mut count: usize) -> Self {
        let mut levels: Vec<Vec<_>> = Vec::new();
        while levels.last().is_none_or(|level| level.len() > 1) {
            let mut level = vec![[FOREVER; BRANCHES]; count.div_ceil(BRANCHES).max(1)];
            level.as_flattened_mut()[..count].fill(0);
            count = level.len();
            levels.push(level);
        }
        Self { levels }
    }

    /// A bound of [`FOREVER`] takes the node out.
    pub(super) fn set(&mut self, mut place: usize, mut bound: Time) {
        for level in &mut self.levels {
            let group = &mut level[place / BRANCHES];
            if std::mem::replace(&mut group[place % BRANCHES], bound) == bound {
                return;
            }
            (place, bound) = (place / BRANCHES, least(group));
        }
    }

    /// The place and bound of the soonest, where no bound counts as earlier than `floor`.
    pub(super) fn first(&self, floor: Time) -> Option<(usize, Time)> {
        let bound = Some(least(&self.levels.last()?[0]).max(floor)).filter(|bound| *bound != FOREVER)?;
        let descend = |place: usize, level: &Vec<[Time; BRANCHES]>| {
            Some(place * BRANCHES + level[place].iter().position(|time| *time <= bound)?)
        };
        Some((self.levels.iter().rev().try_fold(0, descend)?, bound))
    }
}

fn least(group: &[Time; BRANCHES]) -> Time {
    group.iter().copied().fold(FOREVER, Time::min)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn those_that_the_floor_has_passed_go_by_node() {
        let mut soonest = Soonest::new(100);
        (0..100).for_each(|place| soonest.set(place, FOREVER));
        for (place, bound) in [(0, 30), (17, 20), (70, 10), (71, 25), (99, 25)] {
            soonest.set(place, bound);
        }
        let drawn =
            std::iter::from_fn(|| soonest.first(20).inspect(|(place, _)| soonest.set(*place, FOREVER)));
        assert_eq!(drawn.collect::<Vec<_>>(), [(17, 20), (70, 20), (71, 25), (99, 25), (0, 30)]);
        assert_eq!(Soonest::new(0).first(0), None);
    }
}
