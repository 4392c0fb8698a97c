//! What jobs share besides nodes: accounting limits, licences and an array's throttle.

use foldhash::HashMap;
use jiff::SignedDuration;
use smallvec::smallvec;

use super::timeline::{FOREVER, Time, Timeline};
use crate::cluster::{Cluster, Job, Quota, Room, Tres};
use crate::rules::ask::Ask;
use crate::rules::caps::{Cap, Scope};
use crate::rules::licenses;

#[derive(Clone, PartialEq, Eq, Hash)]
enum Key {
    Cap { holder: [Option<String>; 3], scope: Scope, resource: String },
    License(String),
    Array(u64),
}

/// How much a job needs of one allowance, by its index.
pub(super) type Need = (usize, u64);

#[derive(Clone)]
struct Allowance {
    timeline: Timeline,
    /// For each amount, a time before which that much is never free.
    exhausted_until: HashMap<u64, Time>,
}

#[derive(Clone)]
pub(super) struct Allowances<'a> {
    cluster: &'a Cluster,
    /// The running jobs, with their ends.
    running: Vec<(&'a Job, Time)>,
    index: HashMap<Key, usize>,
    all: Vec<Allowance>,
}

fn room(amount: u64) -> Room {
    Room(smallvec![amount])
}

/// Limits on minutes depend on decay and on real run times, and are not played forward.
pub(in crate::rules) fn is_played(cap: &Cap) -> bool {
    let is_timed = cap.resource.starts_with(Quota::BUDGET) || cap.resource.starts_with(Quota::AHEAD);
    cap.is_shared() && !is_timed && cap.resource != Quota::SUBMITTED
}

impl<'a> Allowances<'a> {
    pub(super) fn new(cluster: &'a Cluster, ends: &[Option<Time>]) -> Self {
        let running = cluster.jobs.iter().zip(ends).filter_map(|(job, end)| Some((job, (*end)?))).collect();
        Self { cluster, running, index: HashMap::default(), all: Vec::new() }
    }

    pub(super) fn needs(&mut self, ask: &Ask, size: &Tres, job: Option<&Job>) -> Vec<Need> {
        let cluster = self.cluster;
        let mut needs = Vec::new();
        for cap in ask.caps.iter().filter(|cap| is_played(cap)) {
            let holder =
                [cap.holder.qos, cap.holder.account, cap.holder.user].map(|name| name.map(str::to_owned));
            let key = Key::Cap { holder, scope: cap.scope, resource: cap.resource.to_owned() };
            let held = |job: &Job| cap.held_by(cluster, job);
            needs.push((self.find(key, cap.limit, held), cap.cost(size, SignedDuration::ZERO)));
        }
        for (name, count) in licenses::asked(ask.shape) {
            let Some((total, free)) = cluster.licenses.as_ref().and_then(|licenses| licenses.get(name))
            else {
                continue;
            };
            let held = |job: &Job| licenses::held_by(job, name);
            let key = Key::License(name.to_owned());
            // What is held outside the listed jobs, as from a licence server, has no known end.
            let running = if self.index.contains_key(&key) { &[][..] } else { &self.running }.iter();
            let within_reach = running.map(|(job, _)| held(job)).fold(*free, u64::saturating_add).min(*total);
            needs.push((self.find(key, within_reach, held), count));
        }
        if let Some((array, throttle)) =
            job.and_then(|job| job.array.as_ref()).and_then(|array| Some((array, array.throttle?)))
        {
            let held = |job: &Job| u64::from(job.is_in_array(array.id));
            needs.push((self.find(Key::Array(array.id), throttle, held), 1));
        }
        needs.retain(|(_, amount)| *amount > 0);
        needs
    }

    fn find(&mut self, key: Key, limit: u64, held: impl Fn(&Job) -> u64) -> usize {
        *self.index.entry(key).or_insert_with(|| {
            let mut timeline = Timeline::new(room(limit));
            for (amount, end) in
                self.running.iter().map(|(job, end)| (held(job), *end)).filter(|(amount, _)| *amount > 0)
            {
                timeline.take(0, end, &room(amount));
            }
            self.all.push(Allowance { timeline, exhausted_until: HashMap::default() });
            self.all.len() - 1
        })
    }

    /// The first start at or after `from` that all of them allow.
    pub(super) fn earliest(&mut self, needs: &[Need], mut from: Time, run: Time) -> Option<Time> {
        loop {
            let before = from;
            for (index, amount) in needs {
                let Allowance { timeline, exhausted_until } = &mut self.all[*index];
                let first = exhausted_until.entry(*amount).or_insert(0);
                *first = timeline.earliest(*first, 0, |free| free[0] >= *amount).unwrap_or(FOREVER);
                from = timeline.earliest(from.max(*first), run, |free| free[0] >= *amount)?;
            }
            if from == before {
                return Some(from);
            }
        }
    }

    pub(super) fn book(&mut self, needs: &[Need], start: Time, run: Time) {
        needs.iter().for_each(|(index, amount)| {
            self.all[*index].timeline.take(start, start.saturating_add(run), &room(*amount))
        });
    }
}
