//! Kueue's scheduling cycles, replayed for one cohort tree. Nothing is preempted.

mod contest;
mod flavors;
mod line;
mod lineup;

use std::collections::{HashMap, HashSet};

pub(crate) use lineup::{Candidate, Lineup, join};

use self::contest::Head;
use self::flavors::{Assignment, Mode};
use self::line::Line;
use crate::ask::{Ask, Charges};
use crate::cluster::Cluster;
use crate::quota::Usage;

/// Kueue spends a cycle on each head that does not fit, and that decides which heads meet. Past
/// this much effort the replay skips those cycles, which would make a long queue quadratic.
const FAITHFUL_EFFORT: u64 = 500_000;

/// One queue's part in the replay.
struct Lane<'a> {
    queue: usize,
    is_strict: bool,
    candidates: &'a [Candidate<'a>],
    line: Line,
    /// Everything before this place is parked until quota is freed.
    cursor: usize,
    /// Requests that did not fit, with their priorities. Their look-alikes are parked with them.
    parked: HashSet<(*const Ask, i64)>,
    /// By place, where the flavor search of a head that lost a cycle goes on.
    resume: HashMap<usize, Vec<usize>>,
}

pub(crate) struct Admission {
    pub(crate) id: usize,
    pub(crate) queue: usize,
    pub(crate) charges: Charges,
}

pub(crate) struct Scheduler<'a> {
    cluster: &'a Cluster,
    pub(crate) usage: Usage,
    lanes: Vec<Lane<'a>>,
    has_fair_sharing: bool,
    /// Steps of work done so far.
    pub(crate) effort: u64,
}

impl<'a> Scheduler<'a> {
    pub(crate) fn new(
        cluster: &'a Cluster,
        root: usize,
        lineup: &'a [Vec<Candidate<'a>>],
        usage: Usage,
    ) -> Self {
        let takes_part = |queue: &usize| {
            !lineup[*queue].is_empty()
                && cluster.queues[*queue].fault.is_none()
                && cluster.tree.root(*queue) == root
        };
        let lane = |queue: usize| {
            let candidates = lineup[queue].as_slice();
            Lane {
                queue,
                is_strict: cluster.queues[queue].object.is_strict(),
                candidates,
                line: Line::new(cluster, queue, candidates),
                cursor: 0,
                parked: HashSet::new(),
                resume: HashMap::new(),
            }
        };
        let lanes = (0..cluster.queues.len()).filter(takes_part).map(lane).collect();
        Self { cluster, usage, lanes, has_fair_sharing: cluster.has_fair_sharing(), effort: 0 }
    }

    /// A queue on its own meets no other heads, so skipping its failed cycles changes nothing.
    pub(crate) fn has_cut_corners(&self) -> bool {
        self.effort >= FAITHFUL_EFFORT && self.lanes.len() > 1
    }

    /// Puts a candidate that was away into its place in line.
    pub(crate) fn rejoin(&mut self, queue: usize, place: usize) {
        if let Some(lane) = self.lanes.iter_mut().find(|lane| lane.queue == queue) {
            lane.line.set(place, Some(&lane.candidates[place]));
        }
    }

    pub(crate) fn release(&mut self, holder: &Admission) {
        self.add(holder.queue, &holder.charges, -1);
    }

    /// Runs cycles, as Kueue does when quota has been freed, until nothing more is admitted.
    pub(crate) fn settle(&mut self) -> Vec<Admission> {
        for lane in &mut self.lanes {
            lane.cursor = 0;
            lane.parked.clear();
        }
        let mut admitted = Vec::new();
        let mut live: Vec<usize> = (0..self.lanes.len()).collect();
        // A head that keeps losing to a claim has tried all its flavors after this many cycles.
        let patience = self.cluster.tree.cells.len() + 1;
        let mut idle_cycles = 0;
        while idle_cycles <= patience {
            let heads = self.heads(&mut live);
            if heads.is_empty() {
                break;
            }
            idle_cycles = if self.cycle(heads, &mut admitted) { 0 } else { idle_cycles + 1 };
        }
        admitted
    }

    /// The head of each live lane, or none at all once nothing that is still in line can fit.
    fn heads(&mut self, live: &mut Vec<usize>) -> Vec<Head> {
        let is_faithful = self.effort < FAITHFUL_EFFORT && self.lanes.len() > 1;
        let Self { cluster, usage, lanes, effort, .. } = self;
        let (mut heads, mut has_hope) = (Vec::new(), false);
        live.retain(|index| {
            let lane = &mut lanes[*index];
            let place = if lane.is_strict {
                lane.line.first(0)
            } else {
                let hope = lane.line.first_that_may_fit(cluster, usage, lane.cursor, effort);
                has_hope |= hope.is_some();
                if is_faithful { lane.first_unparked(effort) } else { hope }
            };
            let Some(place) = place else { return false };
            let candidate = &lane.candidates[place];
            let resume = lane.resume.get(&place).map_or(&[][..], Vec::as_slice);
            let assignment =
                candidate.ask.map(|ask| Assignment::find(cluster, usage, ask, resume)).unwrap_or_default();
            has_hope |= assignment.mode == Mode::Fit || !resume.is_empty();
            let seniority = (candidate.rank.priority, candidate.rank.queued_at);
            heads.push(Head { lane: *index, place, queue: lane.queue, seniority, assignment });
            *effort += 1;
            true
        });
        if has_hope { heads } else { Vec::new() }
    }

    /// Whether any line moved.
    fn cycle(&mut self, mut heads: Vec<Head>, admitted: &mut Vec<Admission>) -> bool {
        let (cluster, tree) = (self.cluster, &self.cluster.tree);
        let (mut has_moved, mut claims) = (false, Vec::new());
        loop {
            let fits = |head: &Head| {
                let Assignment { mode, charges, .. } = &head.assignment;
                *mode == Mode::Fit
                    && charges
                        .iter()
                        .all(|(cell, amount)| *amount <= self.usage.free(tree, head.queue, *cell))
            };
            // Once no head fits, the order of the rest changes nothing.
            let is_open = heads.iter().any(fits);
            let fitting: Vec<bool> = if is_open { heads.iter().map(fits).collect() } else { Vec::new() };
            self.effort += fitting.len() as u64;
            let winner = match (is_open, self.has_fair_sharing) {
                (false, _) => heads.len().checked_sub(1),
                (true, true) => contest::by_share(cluster, &mut self.usage, &heads),
                (true, false) => contest::by_borrowing(&heads),
            };
            let Some(winner) = winner else { break };
            let Head { lane, place, queue, assignment, .. } = heads.remove(winner);
            if is_open && fitting[winner] {
                self.add(queue, &assignment.charges, 1);
                let lane = &mut self.lanes[lane];
                lane.line.set(place, None);
                lane.resume.remove(&place);
                admitted.push(Admission {
                    id: lane.candidates[place].id,
                    queue,
                    charges: assignment.charges,
                });
                has_moved = true;
                continue;
            }
            if is_open {
                let claim = assignment.claim(cluster, &self.usage, queue);
                self.add(queue, &claim, 1);
                claims.push((queue, claim));
            }
            has_moved |= self.lanes[lane].requeue(place, assignment);
        }
        claims.iter().for_each(|(queue, claim)| self.add(*queue, claim, -1));
        has_moved
    }

    fn add(&mut self, queue: usize, charges: &Charges, sign: i128) {
        charges
            .iter()
            .for_each(|(cell, amount)| self.usage.add(&self.cluster.tree, queue, *cell, sign * amount));
    }

    /// The workload that blocks a strict queue.
    pub(crate) fn strict_head(&self, queue: usize) -> Option<&'a Candidate<'a>> {
        let lane = self.lanes.iter().find(|lane| lane.queue == queue && lane.is_strict)?;
        Some(&lane.candidates[lane.line.first(0)?])
    }

    /// What is in use once the blocked heads of the other strict queues have made their claims.
    pub(crate) fn usage_against(&self, queue: usize) -> Usage {
        let mut usage = self.usage.clone();
        let others = self.lanes.iter().filter(|lane| lane.queue != queue);
        for ask in others.filter_map(|lane| self.strict_head(lane.queue)?.ask) {
            let claim =
                Assignment::find(self.cluster, &self.usage, ask, &[]).claim(self.cluster, &usage, ask.queue);
            claim
                .into_iter()
                .for_each(|(cell, amount)| usage.add(&self.cluster.tree, ask.queue, cell, amount));
        }
        usage
    }
}

impl Lane<'_> {
    fn likeness(&self, place: usize) -> Option<(*const Ask, i64)> {
        let candidate = &self.candidates[place];
        Some((std::ptr::from_ref(candidate.ask?), candidate.rank.priority.0))
    }

    fn first_unparked(&mut self, effort: &mut u64) -> Option<usize> {
        loop {
            let place = self.line.first(self.cursor)?;
            if !self.likeness(place).is_some_and(|likeness| self.parked.contains(&likeness)) {
                return Some(place);
            }
            self.cursor = place + 1;
            *effort += 1;
        }
    }

    /// Puts back a head that was not admitted. Returns whether it was parked.
    fn requeue(&mut self, place: usize, assignment: Assignment) -> bool {
        let has_untried_flavors = assignment.resume.iter().any(|next| *next > 0);
        let stays = self.is_strict || assignment.mode == Mode::Fit || has_untried_flavors;
        if has_untried_flavors {
            self.resume.insert(place, assignment.resume);
        } else {
            self.resume.remove(&place);
        }
        if !stays {
            self.cursor = place + 1;
            self.parked.extend(self.likeness(place));
        }
        !stays
    }
}
