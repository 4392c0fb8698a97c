//! Finding one job's slot, and booking it.

use qlens_model::{JobState, Start, words};

use super::allowances::Need;
use super::floor::{Floor, Slot};
use super::timeline::{FOREVER, Time};
use super::{MOST_PLACEMENTS, Placement, Planner, offset};
use crate::cluster::{Bound, Job, Tres};
use crate::hostlist;
use crate::rules::ask::Ask;
use crate::rules::packing::place_one;
use crate::rules::shortage;
use crate::rules::usable::empty_rooms;

/// One way to run a job: in one partition, with what it needs there besides nodes.
struct Way<'a> {
    partition: usize,
    ask: Ask<'a>,
    needs: Vec<Need>,
}

/// What `--deadline` and `--time-min` do to a job's start.
enum Urgency {
    None,
    /// It fits sooner with its least time than with its whole limit.
    Shortens(Time),
    Expires,
}

impl<'a> Planner<'a> {
    pub(super) fn run_of(&self, index: usize) -> Time {
        self.run_times.real(&self.neutral[index]).map_or(FOREVER, |run| run.as_secs().max(1))
    }

    fn ways(&mut self, index: usize, asks: Vec<(usize, Ask<'a>)>) -> Vec<Way<'a>> {
        let job = &self.cluster.jobs[index];
        let asks = asks
            .into_iter()
            .filter(|(_, ask)| ask.partition.starts_jobs() && ask.objection_to(job).is_none());
        asks.map(|(partition, ask)| Way {
            partition,
            needs: self.allowances.needs(&ask, &job.request.tres, Some(job)),
            ask,
        })
        .collect()
    }

    fn slot(
        &mut self,
        partition: usize,
        ask: &Ask,
        needs: &[Need],
        mut from: Time,
        run: Time,
    ) -> Option<Slot> {
        let cluster = self.cluster;
        let window = ask
            .reservation
            .filter(|own| !own.is_flexible)
            .map(|own| offset(cluster, own.start)..offset(cluster, own.end));
        from = from.max(window.as_ref().map_or(0, |window| window.start));
        loop {
            from = self.allowances.earliest(needs, from, run)?;
            let slot = self.floor.search(
                ask,
                &cluster.partitions[partition].name,
                self.reach.next(partition),
                from,
                run,
            )?;
            if self.allowances.earliest(needs, slot.start, run)? == slot.start {
                return window.is_none_or(|window| window.contains(&slot.start)).then_some(slot);
            }
            from = slot.start;
        }
    }

    fn best_slot<'w>(&mut self, ways: &'w [Way<'a>], from: Time, run: Time) -> Option<(&'w Way<'a>, Slot)> {
        let slots = ways
            .iter()
            .filter_map(|way| Some((way, self.slot(way.partition, &way.ask, &way.needs, from, run)?)));
        slots.min_by_key(|(_, slot)| slot.start)
    }

    /// When a job would start if its turn came now. Nothing is booked.
    pub(in crate::rules) fn probe(
        &mut self,
        partition: usize,
        ask: &Ask,
        size: &Tres,
        job: Option<&Job>,
        from: Time,
    ) -> Option<Time> {
        let needs = self.allowances.needs(ask, size, job);
        let run = if ask.time_limit == jiff::SignedDuration::MAX {
            FOREVER
        } else {
            ask.time_limit.as_secs().max(1)
        };
        self.slot(partition, ask, &needs, from, run).map(|slot| slot.start)
    }

    /// `parts` is one job, or the components of a heterogeneous one, which start together.
    pub(super) fn place(
        &mut self,
        parts: &[usize],
        asks: Vec<Vec<(usize, Ask<'a>)>>,
        mut from: Time,
    ) -> Start {
        let ways: Vec<Vec<Way>> = parts.iter().zip(asks).map(|(part, asks)| self.ways(*part, asks)).collect();
        if parts.len() > 1 {
            from = match self.common_start(parts, &ways, from) {
                Ok(common) => common,
                Err(start) => return start,
            };
        }
        let mut start = from;
        let mut doubt = None;
        for (part, ways) in parts.iter().zip(&ways) {
            match self.urgency(*part, ways, from) {
                Urgency::None => {}
                Urgency::Shortens(soonest) => doubt = Some(self.shortened(soonest)),
                Urgency::Expires => {
                    return Start::Unknown(
                        "it has no room in time for its deadline, so Slurm cancels it unless jobs end early"
                            .into(),
                    );
                }
            }
        }
        for (part, ways) in parts.iter().zip(&ways) {
            match self.book_tasks(*part, ways, from) {
                Some(first) => start = start.max(first),
                None => return doubt.unwrap_or_else(|| self.unplaced(*part)),
            }
        }
        match doubt {
            Some(doubt) => {
                // Its end is as unknown as its start, so no job that depends on it gets a time.
                for part in parts {
                    (self.spans[*part], self.placed[*part]) = (None, 0..0);
                }
                doubt
            }
            None => self.instant(start),
        }
    }

    fn urgency(&mut self, index: usize, ways: &[Way<'a>], from: Time) -> Urgency {
        let job = &self.cluster.jobs[index];
        if job.deadline.is_none() && job.least_time.is_none() {
            return Urgency::None;
        }
        let run = self.run_of(index);
        let mut start = |run| self.best_slot(ways, from, run).map(|(_, slot)| slot.start);
        let whole = start(run);
        let Some(soonest) = job.least_time.map_or(whole, |least| start(least.as_secs().min(run))) else {
            return Urgency::None;
        };
        let least = job.least_time.or(job.time_limit).map_or(0, |least| least.as_secs());
        match job.deadline.map(|deadline| offset(self.cluster, deadline)) {
            Some(deadline) if soonest.saturating_add(least) > deadline => Urgency::Expires,
            _ if whole == Some(soonest) => Urgency::None,
            _ => Urgency::Shortens(soonest),
        }
    }

    fn shortened(&self, soonest: Time) -> Start {
        let when = match soonest {
            0 => "now".to_owned(),
            _ => format!("in {}", words::duration(jiff::SignedDuration::from_secs(soonest))),
        };
        Start::Unknown(format!("--time-min lets backfill start it with a shorter limit, as soon as {when}"))
    }

    /// The first start at which all components have room side by side.
    fn common_start(
        &mut self,
        parts: &[usize],
        ways: &[Vec<Way<'a>>],
        mut from: Time,
    ) -> Result<Time, Start> {
        'starts: loop {
            for (part, ways) in parts.iter().zip(ways) {
                let run = self.run_of(*part);
                let slot = self.best_slot(ways, from, run);
                if let Some((way, slot)) = slot.as_ref().filter(|(_, slot)| slot.start == from) {
                    self.floor.pencil(&way.ask, slot);
                    continue;
                }
                self.floor.erase();
                from = match slot {
                    Some((_, later)) => later.start,
                    None if self.best_slot(ways, from, run).is_none() => return Err(self.unplaced(*part)),
                    None => {
                        return Err(Start::Unknown(
                            "the plan finds no room for all its parts at once".into(),
                        ));
                    }
                };
                continue 'starts;
            }
            self.floor.erase();
            return Ok(from);
        }
    }

    /// Books each task of the job in turn, and returns the first one's start.
    fn book_tasks(&mut self, index: usize, ways: &[Way<'a>], mut from: Time) -> Option<Time> {
        let (job, run) = (&self.cluster.jobs[index], self.run_of(index));
        let is_in_line = self.neutral[index].state == JobState::Waiting;
        let (mut first, placed_before) = (None, self.placements.len());
        for _ in 0..job.tasks() {
            let room_left = self.placements.len() < MOST_PLACEMENTS;
            let Some((way, slot)) = room_left.then(|| self.best_slot(ways, from, run)).flatten() else {
                // The rest of the array has no start, so nothing can follow its end.
                self.spans[index] = self.spans[index].map(|(start, _)| (start, FOREVER));
                break;
            };
            // Slurm keeps nodes only for a job that waits for nothing else.
            let waits_for_nodes = is_in_line && self.allowances.earliest(&way.needs, 0, 0) == Some(0);
            if waits_for_nodes && first.is_none() {
                self.reach.pass(way.partition, slot.start);
            }
            self.floor.book(&way.ask, &slot, run, waits_for_nodes);
            self.allowances.book(&way.needs, slot.start, run);
            from = slot.start;
            first.get_or_insert(slot.start);
            self.spans[index] = Some((slot.start, slot.start.saturating_add(run)));
            self.placements.push(Placement { job: index, slot });
        }
        self.placed[index] = placed_before..self.placements.len();
        if let Some(start) = job.start.filter(|_| !job.planned_nodes.is_empty()) {
            self.floor.keep(&self.cluster.nodes_in(&job.planned_nodes), offset(self.cluster, start));
        }
        first
    }

    fn unplaced(&mut self, index: usize) -> Start {
        let asks = self.asks(&self.cluster.jobs[index]);
        match asks.iter().find(|(_, ask)| ask.partition.starts_jobs()) {
            Some((_, ask)) => self.stranded(ask),
            None if asks.is_empty() => {
                Start::Unknown("it names a node, feature or reservation that qlens cannot follow".into())
            }
            None => crate::rules::after("once its partition is up".into()),
        }
    }

    /// Why a job finds no slot, however long it waits in the plan.
    pub(super) fn stranded(&mut self, ask: &Ask) -> Start {
        let key = (ask.partition.name.clone(), ask.shape.reservation.clone(), ask.demand.clone());
        if let Some(known) = self.strandings.get(&key) {
            return known.clone();
        }
        let start = self.diagnose(ask);
        self.strandings.insert(key, start.clone());
        start
    }

    fn diagnose(&self, ask: &Ask) -> Start {
        let cluster = self.cluster;
        let suitable = shortage::suitable(cluster, ask.partition, &ask.demand);
        let (working, broken): (Vec<usize>, Vec<usize>) =
            suitable.iter().partition(|node| Floor::is_in_service(cluster, **node));
        let fits = |nodes: &[usize]| {
            let rooms = empty_rooms(cluster, ask.partition, Bound::Most).into_iter();
            place_one(cluster, &ask.demand, rooms.filter(|(node, _)| nodes.binary_search(node).is_ok()))
                .is_some()
        };
        // Slurm refuses at submission what can never fit, so here it is qlens that may be mistaken.
        if !fits(&suitable) {
            return Start::Unknown("no listed nodes seem able to hold it".into());
        }
        if !fits(&working) {
            let names = hostlist::fold(broken.iter().take(50).map(|node| cluster.nodes[*node].name.as_str()));
            return crate::rules::after(format!("once nodes return to service: {names}"));
        }
        let running = working.iter().flat_map(|node| self.floor.running_on(*node)).copied();
        let is_on_them = |placement: &&Placement| {
            placement.slot.parts.iter().any(|(node, _)| working.binary_search(node).is_ok())
        };
        let tenants = running.chain(self.placements.iter().filter(is_on_them).map(|placement| placement.job));
        let mut endless: Vec<&str> = tenants
            .filter(|job| self.run_of(*job) == FOREVER)
            .map(|job| self.neutral[job].label.as_str())
            .collect();
        endless.sort_unstable();
        endless.dedup();
        match (&endless[..], ask.reservation) {
            ([], Some(own)) => {
                Start::Unknown(format!("the plan finds no room before reservation {} ends", own.name))
            }
            ([], None) => Start::Unknown("what it needs is held by jobs with no known end".into()),
            ([only], _) => crate::rules::after(format!("after job {only} ends, which has no time limit")),
            _ => crate::rules::after(format!(
                "after enough of these end, which have no time limit: {}",
                words::list(&endless, 5)
            )),
        }
    }
}
