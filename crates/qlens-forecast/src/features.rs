//! Describes a waiting job and the machine that it waits for, in numbers that a network can read.

use std::f32::consts::TAU;

use rustc_hash::FxHashMap;

use crate::draws::{DRAWN_HINTS, DrawnQueue, Slots};
use crate::encoding::{CLASS, EncodedJob, GROUPS, GroupKey, MACHINE, POOL, REQUEST, USER};
use crate::group_stats::{GroupStats, RATE_SPANS_S, Recent};
use crate::hazard::{CandidateWaits, HINTS, PROMPT_S, log_time};
use crate::latest_starts::LatestStarts;
use crate::peers::{self, PEER_INPUTS};
use crate::run_times::DEFAULT_RUN_S;
use crate::timetable::Timetable;

const PER_GROUP: usize = 31;
pub(crate) const INPUTS: usize = 28 + PEER_INPUTS + HINTS + GROUPS * PER_GROUP;
/// Jobs further back in line count only as work ahead.
const BOOKED_JOBS: usize = 200;
/// A third of runs are taken to be this many times shorter than is likely, and a third longer.
const RUN_SPREAD: f32 = 2.5;

#[derive(Debug, Clone)]
pub(crate) struct Features {
    pub(crate) inputs: [f32; INPUTS],
    pub(crate) candidates: CandidateWaits,
    /// The longest wait that its machine has known, or that any job there has had so far.
    pub(crate) longest_s: f32,
    /// How many of the user's jobs wait or have just started, so that bursts can be discounted.
    pub(crate) burst: f32,
}

/// One machine's jobs.
#[derive(Debug, Clone, Default)]
pub(crate) struct MachineQueue {
    /// Oldest first.
    pub(crate) waiting: Vec<EncodedJob>,
    /// Each with its start.
    pub(crate) running: Vec<(EncodedJob, i64)>,
}

/// One group's running jobs, and its waiting jobs ahead of the one being described.
#[derive(Debug, Clone, Copy, Default)]
struct GroupLoad {
    running: f32,
    running_units: f32,
    running_work: f32,
    running_age: f32,
    /// Seconds to their limits, times their sizes.
    running_most: f32,
    /// The soonest end by likely run times, and by limits.
    next_end: Option<[f32; 2]>,
    ahead: f32,
    ahead_units: f32,
    ahead_work: f32,
    oldest_age: f32,
    newest_age: f32,
    total_age: f32,
    /// Those ahead and behind alike.
    waiting: f32,
}

/// A pass along the line. A job is described by what stands ahead of it, so one pass serves all.
struct Sweep<'a> {
    stats: &'a GroupStats,
    now: i64,
    capacity: f32,
    tallies: FxHashMap<GroupKey, GroupLoad>,
    /// By likely run times on the capacity lately seen, and by limits on the nominal capacity.
    running_only: [Timetable; 2],
    /// With only the first job that must wait given a booking, as in EASY backfill.
    head_only: [Timetable; 2],
    head_start: [f32; 2],
    plans: [Timetable; 2],
    /// The latest start booked in each plan: the wait if nobody may overtake.
    last_booked: [f32; 2],
    unbooked_work: f32,
    smallest_ahead: Option<f32>,
    drawn: Option<DrawnQueue<'a>>,
    /// By user, with every job running to its limit.
    slots: FxHashMap<GroupKey, Slots>,
}

impl MachineQueue {
    /// The features of the waiting jobs at these rising indices. They are large, so each is made when it is taken.
    /// Drawn plays are slow, so they are made only for jobs that have waited, which must be all of `wanted` or none.
    pub(crate) fn describe(
        &self,
        stats: &GroupStats,
        now: i64,
        wanted: &[usize],
    ) -> impl Iterator<Item = Features> {
        // Arrivals of this very second are left out, as a job may have come before them.
        let settled = self.waiting.partition_point(|other| other.eligible < now);
        let (mut sweep, mut passed) = (None, 0);
        wanted.iter().map(move |&index| {
            let sweep = sweep.get_or_insert_with(|| Sweep::new(self, stats, now, wanted));
            for (place, ahead) in (passed..).zip(&self.waiting[passed..index]) {
                sweep.pass(ahead, sweep.runs(ahead), place < BOOKED_JOBS);
            }
            passed = index;
            let job = &self.waiting[index];
            sweep.describe(job, sweep.runs(job), &self.waiting[..index], settled.saturating_sub(index + 1))
        })
    }
}

impl<'a> Sweep<'a> {
    fn new(queue: &MachineQueue, stats: &'a GroupStats, now: i64, wanted: &[usize]) -> Self {
        let keys = wanted.iter().flat_map(|&index| queue.waiting[index].keys);
        let mut tallies: FxHashMap<GroupKey, GroupLoad> =
            keys.map(|key| (key, GroupLoad::default())).collect();
        let has_waited = queue.waiting[wanted[0]].eligible < now;
        // Nothing stands behind a job that has just arrived.
        if has_waited {
            for job in queue.waiting.iter().filter(|job| job.eligible < now) {
                for key in &job.keys {
                    tallies.entry(*key).and_modify(|tally| tally.waiting += job.tasks);
                }
            }
        }
        let mut slots: FxHashMap<GroupKey, Slots> =
            wanted.iter().map(|&index| (queue.waiting[index].keys[USER], Slots::default())).collect();
        let mut ends = Vec::with_capacity(queue.running.len());
        for (job, started) in &queue.running {
            let age = (now - started).max(0) as f32;
            let left = time_left(job, stats, age);
            ends.push((job.size, left));
            slots.entry(job.keys[USER]).and_modify(|slots| slots.add(left[1]));
            for key in &job.keys {
                let Some(tally) = tallies.get_mut(key) else { continue };
                tally.running += 1.0;
                tally.running_age += age;
                tally.running_most += job.size * left[1];
                tally.running_units += job.size;
                tally.running_work += job.size * left[0];
                let next = tally.next_end.unwrap_or(left);
                tally.next_end = Some([next[0].min(left[0]), next[1].min(left[1])]);
            }
        }
        let any = &queue.waiting[0];
        let seen = stats.of(any.keys[MACHINE]).peak(now).max(1.0);
        let capacities = [seen, any.capacity.unwrap_or(seen)];
        // Run times are uncertain, so a job gives its units back in thirds.
        let likely_ends = ends.iter().flat_map(|&(size, [likely, most])| {
            [likely / RUN_SPREAD, likely, most.min(likely * RUN_SPREAD)].map(|left| (size / 3.0, left))
        });
        let latest_ends = ends.iter().map(|&(size, [_, most])| (size, most));
        let plans = [Timetable::new(capacities[0], likely_ends), Timetable::new(capacities[1], latest_ends)];
        Self {
            stats,
            now,
            capacity: capacities[1],
            tallies,
            running_only: plans.clone(),
            head_only: plans.clone(),
            head_start: [0.0; 2],
            plans,
            last_booked: [0.0; 2],
            unbooked_work: 0.0,
            smallest_ahead: None,
            drawn: has_waited.then(|| {
                let running = queue.running.iter().map(|(job, started)| (job, (now - started).max(0) as f32));
                DrawnQueue::new(&stats.runs, seen, running, slots.keys().copied())
            }),
            slots,
        }
    }

    /// The job's likely run time and its longest.
    fn runs(&self, job: &EncodedJob) -> [f32; 2] {
        let likely = self.stats.likely_run_s(job).or(job.limit).unwrap_or(DEFAULT_RUN_S);
        [likely, job.limit.unwrap_or(2.0 * likely)]
    }

    fn age(&self, job: &EncodedJob) -> f32 {
        (self.now - job.eligible).max(0) as f32
    }

    /// Counts the job as ahead of all that follow.
    fn pass(&mut self, job: &EncodedJob, runs: [f32; 2], book: bool) {
        let (age, work) = (self.age(job), job.size * runs[0]);
        for key in &job.keys {
            let Some(tally) = self.tallies.get_mut(key) else { continue };
            tally.ahead += job.tasks;
            tally.ahead_units += job.tasks * job.size;
            tally.ahead_work += job.tasks * work;
            tally.oldest_age = tally.oldest_age.max(age);
            tally.newest_age = age;
            tally.total_age += job.tasks * age;
        }
        self.slots.entry(job.keys[USER]).and_modify(|slots| slots.book(job.tasks * runs[1]));
        if let Some(drawn) = &mut self.drawn {
            drawn.pass(job, book);
        }
        self.smallest_ahead = Some(self.smallest_ahead.map_or(job.size, |size| size.min(job.size)));
        self.unbooked_work += (job.tasks - f32::from(book)) * work;
        if book {
            for (plan, run) in runs.into_iter().enumerate() {
                self.last_booked[plan] = self.last_booked[plan].max(self.plans[plan].book(job.size, run));
                if self.head_start[plan] == 0.0 {
                    self.head_start[plan] = self.head_only[plan].book(job.size, run);
                }
            }
        }
    }

    fn describe(&self, job: &EncodedJob, runs: [f32; 2], ahead: &[EncodedJob], behind: usize) -> Features {
        let tallies = job.keys.map(|key| self.tallies[&key]);
        let recents = job.keys.map(|key| self.stats.of(key));
        let latest =
            job.keys.map(|key| LatestStarts::of(self.stats.latest_waits(key), self.now, self.age(job)));
        let hints = self.hints(job, runs, &tallies, &recents, &latest).map(log_time);
        let week = self.now.rem_euclid(7 * 86_400) as f32 / (7.0 * 86_400.0) * TAU;
        let age = self.age(job);
        let size = job.size.max(0.5);
        let room = |plan: &Timetable| signed_log(plan.free_now() / size);
        let fits = |plan: &Timetable| 3.0 * f32::from(plan.free_now() >= job.size);
        let general = [
            log_time(age),
            f32::from(age > 0.0),
            (behind as f32).ln_1p(),
            size.ln(),
            (size / self.capacity).min(1.0),
            log_time(runs[0]),
            log_time(runs[1]),
            (size * runs[1] / self.capacity).ln_1p(),
            room(&self.running_only[0]),
            room(&self.running_only[1]),
            room(&self.plans[0]),
            room(&self.plans[1]),
            fits(&self.running_only[0]),
            fits(&self.running_only[1]),
            f32::from(self.smallest_ahead.is_some_and(|smallest| smallest <= job.size)),
            log_time(self.last_booked[1]),
            log_time(self.head_start[1]),
            2.0 * f32::from(self.head_only[1].earliest(job.size, runs[1]) == 0.0),
            2.0 * f32::from(self.plans[1].earliest(job.size, runs[1]) == 0.0),
            2.0 * f32::from(self.plans[0].earliest(job.size, runs[0]) == 0.0),
        ];
        let clock =
            [1.0, 2.0, 7.0, 14.0].into_iter().flat_map(|turns| <[f32; 2]>::from((turns * week).sin_cos()));
        let groups =
            (0..GROUPS).flat_map(|group| self.group(job, &tallies[group], &recents[group], &latest[group]));
        let peers = peers::compare(job, ahead, self.stats.latest_starts(job.keys[MACHINE]), self.now);
        let mut inputs = [0.0; INPUTS];
        for (input, value) in
            inputs.iter_mut().zip(general.into_iter().chain(clock).chain(peers).chain(hints).chain(groups))
        {
            *input = value;
        }
        Features {
            inputs,
            candidates: CandidateWaits::new(hints, week),
            longest_s: recents[MACHINE].longest_wait.max(tallies[MACHINE].oldest_age).max(age).max(PROMPT_S),
            burst: tallies[USER].ahead + recents[USER].start_counts(self.now)[0],
        }
    }

    /// Rival guesses at the seconds still to wait.
    fn hints(
        &self,
        job: &EncodedJob,
        runs: [f32; 2],
        tallies: &[GroupLoad],
        recents: &[Recent],
        latest: &[LatestStarts],
    ) -> [f32; HINTS] {
        let overflow = self.unbooked_work / self.capacity;
        let drain = |group: usize| {
            let GroupLoad { ahead_work, running_work, running_units, .. } = tallies[group];
            (ahead_work + running_work / 2.0) / running_units.max(job.size).max(1.0)
        };
        let at_recent_pace = |group: usize| {
            let counts = recents[group].start_counts(self.now);
            let rate = (counts[0] / RATE_SPANS_S[0] + (counts[1] + 0.5) / RATE_SPANS_S[1]) / 2.0;
            (tallies[group].ahead + 1.0) / rate
        };
        // Finished jobs are the short ones, so the ages of those still running count too.
        let by_turnover = |group: usize| {
            let (tally, recent) = (tallies[group], recents[group]);
            let run = (recent.steady_run + 2.0 * tally.running_age / tally.running.max(1.0)) / 2.0;
            (tally.ahead + 1.0) * run / tally.running.max(1.0)
        };
        let as_before = |wait: f32| (60.0 * wait.exp_m1() - self.age(job)).max(0.0);
        let own_end = tallies[USER].next_end.unwrap_or_default();
        let at_latest_pace = |group: usize| (tallies[group].ahead + 1.0) * latest[group].gap;
        let drawn =
            self.drawn.as_ref().map_or([0.0; DRAWN_HINTS], |drawn| drawn.hints(job, runs[0], overflow));
        let hints: [f32; HINTS - DRAWN_HINTS] = [
            self.age(job),
            self.slots[&job.keys[USER]].next_free(),
            at_latest_pace(CLASS),
            at_latest_pace(USER),
            at_latest_pace(REQUEST),
            latest[POOL].remained,
            latest[CLASS].remained,
            latest[USER].remained,
            latest[REQUEST].remained,
            self.running_only[0].earliest(job.size, 0.0),
            self.running_only[1].earliest(job.size, 0.0),
            self.plans[0].earliest(job.size, runs[0]) + overflow,
            self.plans[1].earliest(job.size, runs[1]) + overflow,
            self.last_booked[0] + overflow,
            self.head_only[0].earliest(job.size, runs[1]),
            self.head_only[1].earliest(job.size, runs[1]),
            own_end[0],
            own_end[1],
            by_turnover(POOL),
            by_turnover(USER),
            drain(POOL),
            drain(USER),
            drain(REQUEST),
            at_recent_pace(POOL),
            at_recent_pace(REQUEST),
            as_before(recents[REQUEST].last_wait),
            as_before(recents[CLASS].short_wait),
        ];
        std::array::from_fn(|hint| hints.get(hint).copied().unwrap_or_else(|| drawn[hint - hints.len()]))
    }

    fn group(
        &self,
        job: &EncodedJob,
        tally: &GroupLoad,
        recent: &Recent,
        latest: &LatestStarts,
    ) -> [f32; PER_GROUP] {
        let since =
            |count: u32, at: i64| if count == 0 { 12.0 } else { log_time((self.now - at).max(0) as f32) };
        let size = job.size.max(0.5);
        let wanted_units = tally.running_units + job.size;
        let [quick_starts, slow_starts] = recent.start_counts(self.now);
        [
            tally.ahead.ln_1p(),
            (tally.waiting - tally.ahead - job.tasks).max(0.0).ln_1p(),
            3.0 * latest.overtook,
            3.0 * latest.outwaited,
            log_time(latest.remained),
            log_time(latest.gap),
            (20.0 * tally.ahead_units / self.capacity).ln_1p(),
            log_time(tally.ahead_work / self.capacity),
            log_time(tally.oldest_age),
            (tally.newest_age / 5.0).ln_1p(),
            log_time(tally.total_age / tally.ahead.max(1.0)),
            tally.running.ln_1p(),
            3.0 * (tally.running_units / self.capacity).min(2.0),
            log_time(tally.running_work / self.capacity),
            signed_log((recent.peak(self.now) - wanted_units - tally.ahead_units) / size),
            signed_log((recent.ceiling - wanted_units) / size),
            signed_log(recent.job_ceiling - tally.running - 1.0),
            since(recent.starts, recent.last_start),
            since(recent.ends, recent.last_end),
            quick_starts.ln_1p(),
            slow_starts.ln_1p(),
            recent.last_wait,
            recent.short_wait,
            recent.long_wait,
            2.0 * recent.prompt_share,
            recent.run,
            recent.run_spread,
            log_time(tally.running_age / tally.running.max(1.0)),
            log_time(tally.running_most / tally.running_units.max(1.0)),
            // Whether the group's oldest job has been overtaken, and whether its newest came after the last to start.
            2.0 * f32::from(recent.starts > 0 && tally.oldest_age > (self.now - recent.last_arrival) as f32),
            2.0 * f32::from(tally.ahead > 0.0 && tally.newest_age < (self.now - recent.last_arrival) as f32),
        ]
    }
}

/// The seconds that a running job likely has left, and the most that it can have.
fn time_left(job: &EncodedJob, stats: &GroupStats, age: f32) -> [f32; 2] {
    let run = stats.likely_run_s(job).or(job.limit).unwrap_or(DEFAULT_RUN_S);
    // A job that has outlived its like tends to go on for a good part of its age.
    let likely = if run > age { (run - age).max(age * 0.1) } else { age * 0.7 };
    let most = job.limit.map_or(2.0 * likely, |limit| (limit - age).max(0.0));
    [likely.min(most), most]
}

fn signed_log(value: f32) -> f32 {
    value.abs().ln_1p().copysign(value)
}
