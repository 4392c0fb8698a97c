//! How long a job may yet wait, for a forecast. The plan serves jobs by age, and GitHub does not: of two that wait
//! together, the newer often goes first, so a run's last job can wait for most of the queue.

use std::collections::HashMap;

use jiff::SignedDuration;

use crate::finish::at_rank;
use crate::fleet::{Fleet, LabelSet, Supply};
use crate::labels::{is_hosted_runner, scale_set};
use crate::precedents::{EarlierJob, usual_run_time};

/// The starts that show how a pool of unknown size is doing.
const RECENT: SignedDuration = SignedDuration::from_hours(2);
const RECENT_STARTS: usize = 5;

/// Two numbers from 0 to 1: one that a run's jobs share, and one of the job's own.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Luck {
    pub shared: f64,
    pub own: f64,
}

pub(crate) struct WaitModel<'a> {
    fleet: &'a Fleet,
    /// For each label set, the runners that stay and take its jobs. None do where runners are made on demand.
    runners: Vec<Vec<&'a str>>,
    /// The seconds of work that each of them has in hand or queued, with a queued job spread over its runners.
    work: HashMap<&'a str, f64>,
    /// For each job in line, how much of that is ahead of it.
    ahead: HashMap<usize, f64>,
    /// For each label set, the waits of its latest starts and of its queued jobs so far, shortest first.
    recent: Vec<Vec<SignedDuration>>,
}

impl<'a> WaitModel<'a> {
    pub(crate) fn new(fleet: &'a Fleet) -> Self {
        let runners = Vec::from_iter(fleet.label_sets.iter().map(|set| lasting_runners(fleet, set)));
        let mut model =
            Self { fleet, runners, work: HashMap::new(), ahead: HashMap::new(), recent: recent_waits(fleet) };
        let usual = |job| usual_run_time(fleet, job).map(|time| time.as_secs_f64());
        let known = Vec::from_iter(fleet.line.iter().filter_map(|&job| usual(job)));
        let mean = known.iter().sum::<f64>() / known.len().max(1) as f64;
        for (index, job) in fleet.jobs.iter().enumerate().filter(|(_, job)| job.is_really_running()) {
            let so_far = job.started.map_or(0.0, |start| fleet.now.duration_since(start).as_secs_f64());
            let left = usual(index).map_or(so_far / 2.0, |usual| usual - so_far);
            model.work.extend(job.listed.runner().map(|runner| (runner, left)));
        }
        for &job in &fleet.line {
            let runners = &model.runners[fleet.jobs[job].label_set];
            model.ahead.insert(job, model.mean_work(runners));
            let part = usual(job).unwrap_or(mean) / runners.len() as f64;
            runners.iter().for_each(|runner| *model.work.entry(runner).or_default() += part);
        }
        model
    }

    fn mean_work(&self, runners: &[&str]) -> f64 {
        runners.iter().filter_map(|runner| self.work.get(runner)).sum::<f64>() / runners.len().max(1) as f64
    }

    /// From now, for the job at this index.
    pub(crate) fn of_queued(&self, job: usize, luck: Luck) -> SignedDuration {
        let (set, waited) =
            (self.fleet.jobs[job].label_set, self.fleet.waited(job).max(SignedDuration::ZERO));
        if self.runners[set].is_empty() {
            let longer = &self.recent[set][self.recent[set].partition_point(|wait| *wait <= waited)..];
            return at_rank(longer, luck.shared).map_or(waited.mul_f64(luck.shared), |wait| wait - waited);
        }
        if self.fleet.label_sets[set].counts.idle > 0
            && !self.fleet.is_passed_over(job)
            && self.ahead.get(&job) == Some(&0.0)
        {
            return SignedDuration::ZERO;
        }
        let all = self.mean_work(&self.runners[set]);
        let ahead = self.ahead.get(&job).copied().unwrap_or(all);
        behind_work(ahead, all - ahead, luck)
    }

    /// For a job that is still to be made, as `job` was in the run `precedent`.
    pub(crate) fn of_new(
        &self,
        repo: Option<&str>,
        job: &EarlierJob,
        precedent: &[EarlierJob],
        luck: Luck,
    ) -> SignedDuration {
        let is_its = |set: &LabelSet| {
            set.repo.as_deref() == repo
                && set.labels.len() == job.labels.len()
                && job.labels.iter().all(|label| set.labels.contains(&label.to_lowercase()))
        };
        let set = self.fleet.label_sets.iter().position(is_its);
        let its_own = [job.runner.as_str()];
        let runners = match set {
            Some(set) => &self.runners[set][..],
            None if is_hosted_runner(&job.runner) || scale_set(&job.runner).is_some() => &[],
            None => &its_own,
        };
        if runners.is_empty() {
            let recent = set.and_then(|set| at_rank(&self.recent[set], luck.shared));
            return recent.unwrap_or(job.started.duration_since(job.created));
        }
        let siblings = precedent.iter().filter(|other| {
            other.created == job.created && other.name != job.name && runners.contains(&other.runner.as_str())
        });
        let beside = siblings.map(|other| other.run_time().as_secs_f64()).sum::<f64>() / runners.len() as f64;
        behind_work(self.mean_work(runners), beside, luck)
    }
}

/// The job is served anywhere from most of the way through the work ahead, to past all that came after it. Jobs that
/// have yet to arrive can stretch that.
fn behind_work(ahead_s: f64, behind_s: f64, luck: Luck) -> SignedDuration {
    let served_before = ahead_s * (0.6 + 0.4 * luck.own) + behind_s * luck.own.powi(2);
    let stretch = 0.5 * 5f64.powf(luck.shared);
    SignedDuration::try_from_secs_f64((served_before * stretch).round()).unwrap_or_default()
}

/// The listed ones that are online, or else those that its jobs have named.
fn lasting_runners<'a>(fleet: &'a Fleet, set: &'a LabelSet) -> Vec<&'a str> {
    let pool = &fleet.pools[set.pool];
    if pool.supply != Supply::Fixed || fleet.sightings.are_ephemeral(&set.ran_on.iter().collect()) {
        Vec::new()
    } else if fleet.is_countable(pool, set.repo.as_deref()) {
        fleet
            .runners_at(&set.runners)
            .filter(|runner| runner.is_online())
            .map(|runner| runner.name())
            .collect()
    } else {
        set.ran_on.iter().map(String::as_str).collect()
    }
}

fn recent_waits(fleet: &Fleet) -> Vec<Vec<SignedDuration>> {
    let mut recent = vec![Vec::new(); fleet.label_sets.len()];
    let mut started = Vec::from_iter(
        fleet.jobs.iter().filter_map(|job| Some((job.started?, job.eligible?, job.label_set))),
    );
    started.sort_unstable();
    for (start, eligible, set) in
        started.into_iter().rev().take_while(|(start, ..)| fleet.now.duration_since(*start) < RECENT)
    {
        if recent[set].len() < RECENT_STARTS {
            recent[set].push(start.duration_since(eligible));
        }
    }
    fleet.line.iter().for_each(|&job| recent[fleet.jobs[job].label_set].push(fleet.waited(job)));
    recent.iter_mut().for_each(|waits| waits.sort_unstable());
    recent
}
