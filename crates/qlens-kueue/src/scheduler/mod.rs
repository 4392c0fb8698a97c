//! Kueue's scheduling cycles, replayed for one cohort tree. Nothing is preempted.

mod contest;
mod flavors;
mod lane;
mod line;
mod lineup;

pub(crate) use lineup::{Candidate, Lineup, join};

use self::contest::Head;
use self::flavors::{Assignment, Mode};
use self::lane::Lane;
use crate::ask::Charges;
use crate::cluster::Cluster;
use crate::quota::Usage;

/// Kueue spends a cycle on each head that does not fit, and that decides which heads meet. Past
/// this much effort the replay skips those cycles, which would make a long queue quadratic. Then,
/// quota that the first to fit have lost to a claim is not offered to those further back.
const FAITHFUL_EFFORT: u64 = 500_000;

pub(crate) struct Admission {
    pub(crate) id: usize,
    pub(crate) queue: usize,
    pub(crate) charges: Charges,
}

#[derive(Default)]
struct Cycle {
    /// Some head fitted when it began.
    had_room: bool,
    has_parked: bool,
}

pub(crate) struct Scheduler<'a> {
    cluster: &'a Cluster,
    pub(crate) usage: Usage,
    lanes: Vec<Lane<'a>>,
    has_fair_sharing: bool,
    /// That any resource has.
    most_flavors: usize,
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
        let lane = |queue: usize| Lane::new(cluster, queue, &lineup[queue]);
        let lanes = (0..cluster.queues.len()).filter(takes_part).map(lane).collect();
        let most_flavors = cluster.tree.resources.values().map(Vec::len).max().unwrap_or(1);
        Self { cluster, usage, lanes, has_fair_sharing: cluster.has_fair_sharing(), most_flavors, effort: 0 }
    }

    /// A queue on its own meets no other heads, so skipping its failed cycles changes nothing.
    pub(crate) fn has_cut_corners(&self) -> bool {
        self.effort >= FAITHFUL_EFFORT && self.lanes.len() > 1
    }

    /// Puts a candidate that was away into its place in line.
    pub(crate) fn rejoin(&mut self, queue: usize, place: usize) {
        if let Some(lane) = self.lanes.iter_mut().find(|lane| lane.queue == queue) {
            lane.rejoin(place);
        }
    }

    pub(crate) fn release(&mut self, holder: &Admission) {
        self.add(holder.queue, &holder.charges, -1);
    }

    /// Runs cycles, as Kueue does when quota has been freed, until nothing more is admitted.
    pub(crate) fn settle(&mut self) -> Vec<Admission> {
        self.lanes.iter_mut().for_each(Lane::unpark);
        let mut admitted = Vec::new();
        let mut live: Vec<usize> = (0..self.lanes.len()).collect();
        // A head that keeps losing to a claim has tried all its flavors after this many cycles.
        let patience = self.cluster.tree.cells.len() + 1;
        let (mut idle_cycles, mut lost_cycles) = (0, 0);
        while idle_cycles <= patience && (self.is_faithful() || lost_cycles < self.most_flavors) {
            let heads = self.heads(&mut live);
            if heads.is_empty() {
                break;
            }
            let before = admitted.len();
            let Cycle { had_room, has_parked } = self.cycle(heads, &mut admitted);
            (idle_cycles, lost_cycles) = match admitted.len() > before {
                true => (0, 0),
                false => (if has_parked { 0 } else { idle_cycles + 1 }, lost_cycles + usize::from(had_room)),
            };
        }
        admitted
    }

    fn is_faithful(&self) -> bool {
        self.effort < FAITHFUL_EFFORT && self.lanes.len() > 1
    }

    /// The head of each live lane, or none at all once nothing that is still in line can fit.
    fn heads(&mut self, live: &mut Vec<usize>) -> Vec<Head> {
        let is_faithful = self.is_faithful();
        let Self { cluster, usage, lanes, effort, .. } = self;
        let (mut heads, mut has_hope) = (Vec::new(), false);
        live.retain(|index| {
            let lane = &mut lanes[*index];
            let place = if lane.is_strict {
                lane.first()
            } else {
                let hope = lane.first_that_may_fit(cluster, usage, effort);
                has_hope |= hope.is_some();
                if is_faithful { lane.first_unparked(effort) } else { hope }
            };
            let Some(place) = place else { return false };
            let candidate = &lane.candidates[place];
            let resume = lane.resume(place);
            let assignment =
                candidate.ask.map(|ask| Assignment::find(cluster, usage, ask, resume)).unwrap_or_default();
            has_hope |= assignment.mode == Mode::Fit || !resume.is_empty();
            let seniority = (candidate.rank.priority, candidate.rank.queued_at);
            heads.push(Head {
                lane: *index,
                place,
                queue: lane.queue,
                seniority,
                assignment,
                own_score: None,
            });
            *effort += 1;
            true
        });
        if has_hope { heads } else { Vec::new() }
    }

    fn cycle(&mut self, mut heads: Vec<Head>, admitted: &mut Vec<Admission>) -> Cycle {
        let (cluster, tree) = (self.cluster, &self.cluster.tree);
        let fits = |usage: &Usage, head: &Head| {
            let Assignment { mode, charges, .. } = &head.assignment;
            *mode == Mode::Fit
                && charges.iter().all(|(cell, amount)| *amount <= usage.free(tree, head.queue, *cell))
        };
        let (mut cycle, mut claims) = (Cycle::default(), Vec::new());
        // Once no head fits, the order of the rest changes nothing.
        while heads.iter().any(|head| fits(&self.usage, head)) {
            cycle.had_room = true;
            self.effort += heads.len() as u64;
            let winner = match self.has_fair_sharing {
                true => contest::by_share(cluster, &mut self.usage, &mut heads),
                false => contest::by_borrowing(&heads),
            };
            let Some(head) = winner.map(|winner| heads.remove(winner)) else { break };
            if fits(&self.usage, &head) {
                admitted.push(self.admit(head));
            } else {
                let claim = head.assignment.claim(cluster, &self.usage, head.queue);
                self.add(head.queue, &claim, 1);
                claims.push((head.queue, claim));
                cycle.has_parked |= self.lanes[head.lane].requeue(head.place, head.assignment);
            }
        }
        for head in heads {
            cycle.has_parked |= self.lanes[head.lane].requeue(head.place, head.assignment);
        }
        claims.iter().for_each(|(queue, claim)| self.add(*queue, claim, -1));
        cycle
    }

    fn admit(&mut self, Head { lane, place, queue, assignment, .. }: Head) -> Admission {
        let id = self.lanes[lane].remove(place).id;
        self.add(queue, &assignment.charges, 1);
        Admission { id, queue, charges: assignment.charges }
    }

    fn add(&mut self, queue: usize, charges: &Charges, sign: i128) {
        charges
            .iter()
            .for_each(|(cell, amount)| self.usage.add(&self.cluster.tree, queue, *cell, sign * amount));
    }

    /// The workload that blocks a strict queue.
    pub(crate) fn strict_head(&self, queue: usize) -> Option<&'a Candidate<'a>> {
        let lane = self.lanes.iter().find(|lane| lane.queue == queue && lane.is_strict)?;
        Some(&lane.candidates[lane.first()?])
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
