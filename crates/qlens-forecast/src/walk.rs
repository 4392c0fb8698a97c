//! Lives through a history in order, forecasting and learning as a live site would.

use std::collections::BTreeMap;

use fastrand::Rng;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::calibration::PendingVerdicts;
use crate::encoding::{GroupKey, USER};
use crate::ensemble::Ensemble;
use crate::hazard::PROMPT_S;
use crate::learner::{Hyperparameters, Learner, Regimen};
use crate::replay::{Replay, ReplayedJob};
use crate::track_record::Look;

/// While a history is young, looks at its queue are this share of its age apart.
const LOOKS_IN_AGE: i64 = 300;
const SHORTEST_LOOK_GAP_S: i64 = 5;
const USUAL_LOOK_GAP_S: i64 = 1800;
const USERS_IN_LOOK: usize = 5;
/// In training, a chosen job stands for no more users than this, and counts as the root of their number.
const MOST_WEIGHT: f32 = 4.0;
/// After an arrival, so many looks are taken before they begin to thin out.
const LOOKS_IN_LULL: i64 = 48;
const DAY_S: i64 = 86_400;
/// While a history is young, the networks that are scored are this share of its age old.
const SYNCS_IN_AGE: i64 = 10;
/// Forecasts count from this many starts on: the first come from networks that know nothing.
const WARM_UP_STARTS: u64 = 100;
/// How far one verdict moves a quantile, in log-odds. Verdicts come late and in bursts, so it is small.
const ARRIVAL_STEP: f32 = 0.002;
const WAITING_STEPS: [f32; 3] = [0.01, 0.004, 0.01];
/// Looks within one user's day tell much the same. With so many such days, weight decay is as set; with fewer, stronger.
const USUAL_USER_DAYS: f32 = 600.0;

/// How much computing goes into a model.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Effort {
    pub(crate) arriving: Hyperparameters,
    pub(crate) waiting: Hyperparameters,
    /// Without, the networks see no job, and only the baseline keeps a record.
    pub(crate) learns: bool,
}

impl Effort {
    pub(crate) const FULL: Self = Self {
        learns: true,
        arriving: Hyperparameters {
            widths: [64, 48],
            batch: 48,
            leak: 0.0,
            reviews: 16.0,
            noise: 0.85,
            spares_bias: false,
            networks: [
                Regimen { recency: 2, follow: 0.01, weight_decay: 0.5 },
                Regimen { recency: 4, follow: 0.3, weight_decay: 0.5 },
            ],
        },
        waiting: Hyperparameters {
            widths: [64, 48],
            batch: 48,
            leak: 0.1,
            reviews: 7.0,
            noise: 1.4,
            spares_bias: true,
            networks: [
                Regimen { recency: 1, follow: 0.02, weight_decay: 1.0 },
                Regimen { recency: 6, follow: 0.1, weight_decay: 4.0 },
            ],
        },
    };
}

/// A learner, with the verdicts that will calibrate it.
pub(crate) struct Trainee {
    pub(crate) learner: Learner,
    verdicts: PendingVerdicts,
}

impl Trainee {
    fn new(parameters: Hyperparameters) -> Self {
        Self { learner: Learner::new(parameters), verdicts: PendingVerdicts::default() }
    }

    fn advance(&mut self, now: i64) {
        self.verdicts.settle(now, &mut self.learner.ensemble.calibration);
        self.learner.study(now);
    }
}

pub(crate) struct Walk {
    pub(crate) replay: Replay,
    pub(crate) arriving: Trainee,
    pub(crate) waiting: Trainee,
    /// The share of arrivals that are forecast and studied.
    arrival_share: f32,
    learns: bool,
    /// Each record that was forecast on arrival, with the quantiles of its wait.
    pub(crate) on_arrival: Vec<(usize, [f32; 3])>,
    pub(crate) looks: Vec<Look>,
    /// The networks for waiting jobs as a daily sync would have left them, and when the next is due.
    synced: (Ensemble, i64),
    began: i64,
    user_days: FxHashSet<(GroupKey, i64)>,
    rng: Rng,
}

impl Walk {
    pub(crate) fn new(replay: Replay, effort: Effort, arrival_share: f32) -> Self {
        let (waiting, began) = (Trainee::new(effort.waiting), replay.next_arrival().unwrap_or(0));
        Self {
            replay,
            arriving: Trainee::new(effort.arriving),
            synced: (waiting.learner.ensemble.clone(), began),
            waiting,
            arrival_share: if effort.learns { arrival_share } else { 0.0 },
            learns: effort.learns,
            on_arrival: Vec::new(),
            looks: Vec::new(),
            began,
            user_days: Default::default(),
            rng: Rng::with_seed(2),
        }
    }

    /// Goes on until `end`, telling `progress` how many jobs have arrived.
    pub(crate) fn run(&mut self, end: i64, mut progress: impl FnMut(usize)) {
        let (mut next_look, mut last_arrival) = (self.began, self.began);
        loop {
            let now = self.replay.next_arrival().unwrap_or(end).min(next_look).min(end);
            self.replay.advance(now);
            self.arriving.advance(now);
            self.waiting.advance(now);
            if now == end {
                return;
            }
            if now == next_look {
                self.look(now);
                let usual = ((now - self.began) / LOOKS_IN_AGE).clamp(SHORTEST_LOOK_GAP_S, USUAL_LOOK_GAP_S);
                let gap = usual.max((now - last_arrival) / LOOKS_IN_LULL);
                next_look = now + self.rng.i64(gap / 2..=gap * 3 / 2);
            }
            for (machine, places) in self.replay.admit(now) {
                self.meet(now, machine, places);
                (last_arrival, next_look) = (now, next_look.min(now + USUAL_LOOK_GAP_S * 3 / 2));
                progress(self.replay.arrived);
            }
        }
    }

    fn is_warm(&self) -> bool {
        self.replay.stats.all_starts >= WARM_UP_STARTS
    }

    /// Forecasts jobs that have just arrived at these places of a machine's line.
    fn meet(&mut self, now: i64, machine: GroupKey, mut places: Vec<usize>) {
        places.retain(|_| self.arrival_share >= 1.0 || self.rng.f32() < self.arrival_share);
        if places.is_empty() {
            return;
        }
        let (line, is_warm) = (&self.replay.queues[&machine], self.is_warm());
        let features = Vec::from_iter(line.queue.describe(&self.replay.stats, now, &places));
        let waits = self.arriving.learner.ensemble.waits_s(&features);
        for ((place, features), waits) in places.into_iter().zip(features).zip(waits) {
            let job = &self.replay.jobs[line.waiting[place]];
            self.on_arrival.push((job.record, waits));
            // Prompt starts are easy to foresee, and would flatter the rest.
            if is_warm && waits[2].round() > PROMPT_S {
                self.arriving.verdicts.expect(2, now + waits[2].round() as i64, ARRIVAL_STEP, job.outcome);
            }
            // A burst of like jobs holds fewer lessons than it has jobs.
            let weight = (1.0 + features.burst / 4.0).powf(-0.35).max(0.05);
            self.arriving.learner.add(features, now, job.outcome, weight);
        }
    }

    /// Forecasts one waiting job of each of a few users.
    fn look(&mut self, now: i64) {
        if now >= self.synced.1 {
            let due = now + ((now - self.began) / SYNCS_IN_AGE).min(DAY_S);
            self.synced = (self.waiting.learner.ensemble.clone(), due);
        }
        let (places, weight) = self.choose_jobs();
        let is_warm = self.is_warm();
        for (machine, places) in places {
            let (line, recent) = (&self.replay.queues[&machine], self.replay.stats.recent_waits(machine));
            let look_at = |job: &ReplayedJob, learned: Option<[f32; 3]>| {
                let baseline = recent.remaining_s((now - job.encoded.eligible) as f32);
                let user = job.encoded.keys[USER];
                Look { at: now, user, learned: learned.unwrap_or(baseline), baseline, outcome: job.outcome }
            };
            if !self.learns {
                let jobs =
                    places.iter().filter(|_| is_warm).map(|place| &self.replay.jobs[line.waiting[*place]]);
                self.looks.extend(jobs.map(|job| look_at(job, None)));
                continue;
            }
            let features = Vec::from_iter(line.queue.describe(&self.replay.stats, now, &places));
            let waits = self.synced.0.waits_s(&features);
            for ((place, features), learned) in places.into_iter().zip(features).zip(waits) {
                let job = &self.replay.jobs[line.waiting[place]];
                if is_warm {
                    for (quantile, wait) in learned.into_iter().enumerate() {
                        let step = weight * WAITING_STEPS[quantile];
                        self.waiting.verdicts.expect(quantile, now + wait as i64, step, job.outcome);
                    }
                    self.looks.push(look_at(job, Some(learned)));
                }
                self.user_days.insert((job.encoded.keys[USER], now.div_euclid(DAY_S)));
                self.waiting.learner.caution =
                    USUAL_USER_DAYS / (self.user_days.len() as f32 + USUAL_USER_DAYS / 10.0);
                self.waiting.learner.add(features, now, job.outcome, (weight / MOST_WEIGHT).min(1.0).sqrt());
            }
        }
    }

    /// Rising places by machine, and how many users each stands for.
    fn choose_jobs(&mut self) -> (BTreeMap<GroupKey, Vec<usize>>, f32) {
        // Each user's count of jobs so far, and the one that is chosen among them.
        let mut users = FxHashMap::<GroupKey, (usize, (GroupKey, usize))>::default();
        for (machine, line) in &self.replay.queues {
            for (place, job) in line.queue.waiting.iter().enumerate() {
                let (count, chosen) = users.entry(job.keys[USER]).or_default();
                *count += 1;
                if self.rng.usize(..*count) == 0 {
                    *chosen = (*machine, place);
                }
            }
        }
        let mut chosen = self.rng.choose_multiple(users.values().map(|(_, chosen)| *chosen), USERS_IN_LOOK);
        chosen.sort_unstable();
        let mut places = BTreeMap::<_, Vec<_>>::new();
        chosen.iter().for_each(|(machine, place)| places.entry(*machine).or_default().push(*place));
        (places, users.len() as f32 / chosen.len().max(1) as f32)
    }
}
