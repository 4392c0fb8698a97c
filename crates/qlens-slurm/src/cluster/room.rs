use std::ops::{Index, IndexMut};

use smallvec::SmallVec;

/// Some replies leave a node's room open to doubt. An answer is worked out for the least and the
/// most room that they allow, and is known only where the two agree.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Bound {
    Least,
    Most,
}

impl Bound {
    pub(crate) fn pick<T>(self, least: T, most: T) -> T {
        if self == Self::Least { least } else { most }
    }

    pub(crate) fn agreed<T: PartialEq>(answer: impl Fn(Self) -> T) -> Option<T> {
        Some(answer(Self::Least)).filter(|least| *least == answer(Self::Most))
    }
}

/// Amounts on one node: CPUs, MiB of memory, then one for each of its GRES.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Room(pub SmallVec<[u64; 4]>);

impl Room {
    pub(crate) const CPUS: usize = 0;
    pub(crate) const MEMORY: usize = 1;
    pub(crate) const DEVICES: usize = 2;

    /// With one slot: the CPUs of a node, or the amount of a limit.
    pub(crate) fn single(amount: u64) -> Self {
        Self(SmallVec::from_elem(amount, 1))
    }

    pub(crate) fn emptied(&self) -> Self {
        Self(SmallVec::from_elem(0, self.0.len()))
    }

    pub(crate) fn holds(&self, wanted: &Self) -> bool {
        self.0.iter().zip(&wanted.0).all(|(held, wanted)| held >= wanted)
    }

    pub(crate) fn remove(&mut self, taken: &Self) {
        self.0.iter_mut().zip(&taken.0).for_each(|(left, taken)| *left = left.saturating_sub(*taken));
    }
}

impl Index<usize> for Room {
    type Output = u64;

    fn index(&self, slot: usize) -> &u64 {
        &self.0[slot]
    }
}

impl IndexMut<usize> for Room {
    fn index_mut(&mut self, slot: usize) -> &mut u64 {
        &mut self.0[slot]
    }
}
