//! Rough plays of a machine's queue under drawn run times.
//!
//! A history records no rules, so the networks cannot be trained on a scheduler's own engine. These know only sizes
//! and ages, and can be made for any instant of any log.

use std::array::from_fn;
use std::cmp::Reverse;
use std::collections::BinaryHeap;

use fastrand::Rng;
use rustc_hash::FxHashMap;

use crate::encoding::{EncodedJob, GroupKey, USER};
use crate::run_times::RunLog;
use crate::timetable::Timetable;

/// A prime, so that every stride visits each share of a distribution once.
const PLAYS: usize = 7;
/// The ranks among the plays that are read: low, middle and high.
const RANKS: [usize; 3] = [1, 3, 5];
pub(crate) const DRAWN_HINTS: usize = 4 * RANKS.len();

/// When each of a group's running jobs ends, if the group can run no more at once than it does now.
#[derive(Debug, Clone, Default)]
pub(crate) struct Slots(BinaryHeap<Reverse<u32>>);

impl Slots {
    pub(crate) fn add(&mut self, left: f32) {
        self.0.push(Reverse(left as u32));
    }

    pub(crate) fn next_free(&self) -> f32 {
        self.0.peek().map_or(0.0, |Reverse(end)| *end as f32)
    }

    pub(crate) fn book(&mut self, run: f32) {
        if let Some(mut first) = self.0.peek_mut() {
            first.0 = first.0.saturating_add(run as u32);
        }
    }
}

pub(crate) struct DrawnQueue<'a> {
    runs: &'a RunLog,
    rng: Rng,
    running_only: [Timetable; PLAYS],
    plans: [Timetable; PLAYS],
    /// As if nothing were free now, since what is free may be of no use to those that wait.
    full: [Timetable; PLAYS],
    users: FxHashMap<GroupKey, [Slots; PLAYS]>,
}

impl<'a> DrawnQueue<'a> {
    /// `running` gives each job's age. Only jobs of `users` can be asked about.
    pub(crate) fn new<'j>(
        runs: &'a RunLog,
        capacity: f32,
        running: impl Iterator<Item = (&'j EncodedJob, f32)>,
        users: impl Iterator<Item = GroupKey>,
    ) -> Self {
        let mut users: FxHashMap<_, [Slots; PLAYS]> = users.map(|user| (user, Default::default())).collect();
        let (mut rng, mut ends) = (Rng::with_seed(3), Vec::new());
        for (job, age) in running {
            let left = draw(runs, job, age, &mut rng).map(|run| run - age);
            let slots = users.get_mut(&job.keys[USER]).into_iter().flatten();
            slots.zip(left).for_each(|(slots, left)| slots.add(left));
            ends.push((job.size, left));
        }
        let timetables = |capacity| {
            from_fn(|play| Timetable::new(capacity, ends.iter().map(|(size, left)| (*size, left[play]))))
        };
        Self {
            runs,
            rng,
            running_only: timetables(capacity),
            plans: timetables(capacity),
            full: timetables(1.0),
            users,
        }
    }

    /// Counts the job as ahead of all that follow. Only if `book` does it take room on the machine.
    pub(crate) fn pass(&mut self, job: &EncodedJob, book: bool) {
        let slots = self.users.get_mut(&job.keys[USER]);
        if slots.is_none() && !book {
            return;
        }
        let runs = draw(self.runs, job, 0.0, &mut self.rng);
        for (slots, run) in slots.into_iter().flatten().zip(runs) {
            slots.book(job.tasks * run);
        }
        for timetables in [&mut self.plans, &mut self.full].into_iter().filter(|_| book) {
            for (timetable, run) in timetables.iter_mut().zip(runs) {
                timetable.book(job.size, run);
            }
        }
    }

    /// The seconds until there is room: at all, behind the jobs ahead, from its user's own jobs, and on a full machine.
    pub(crate) fn hints(&self, job: &EncodedJob, run: f32, overflow: f32) -> [f32; DRAWN_HINTS] {
        let slots = self.users.get(&job.keys[USER]);
        let mut waits: [[f32; PLAYS]; 4] = [
            from_fn(|play| self.running_only[play].earliest(job.size, 0.0)),
            from_fn(|play| self.plans[play].earliest(job.size, run) + overflow),
            from_fn(|play| slots.map_or(0.0, |slots| slots[play].next_free())),
            from_fn(|play| self.full[play].earliest(job.size, run) + overflow),
        ];
        waits.iter_mut().for_each(|waits| waits.sort_unstable_by(f32::total_cmp));
        from_fn(|hint| waits[hint / RANKS.len()][RANKS[hint % RANKS.len()]])
    }
}

fn draw(runs: &RunLog, job: &EncodedJob, age: f32, rng: &mut Rng) -> [f32; PLAYS] {
    let distribution = runs.distribution(job, age);
    let (offset, stride) = (rng.f32(), rng.usize(1..PLAYS));
    from_fn(|play| distribution.draw((offset + (play * stride) as f32 / PLAYS as f32).fract()))
}
