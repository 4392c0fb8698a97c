//! Runners and jobs joined: who runs what, and which runners could take which jobs.

use std::collections::{BTreeSet, HashMap};

use jiff::{SignedDuration, Timestamp};
use qlens_model::{Capacity, Error, JobState, Reason};

use crate::labels::{LabelRules, is_hosted_runner, scale_set};
use crate::policy::Policy;
use crate::pools::{self, Pool, Supply};
use crate::read::{Records, owner, wire};
use crate::standing::{Standing, standing};

/// GitHub queues a job again if its runner has not taken it in this time.
const PICK_UP: SignedDuration = SignedDuration::from_secs(60);

#[derive(Debug)]
pub(crate) struct Fleet {
    pub now: Timestamp,
    pub runners: Vec<Runner>,
    pub jobs: Vec<Job>,
    pub demands: Vec<Demand>,
    pub pools: Vec<Pool>,
    /// The waiting jobs, by priority and then by age.
    pub line: Vec<usize>,
    /// The replies are someone's saved files, which may have been filtered.
    pub saved_files: bool,
    pub has_queue: bool,
    pub queue_is_whole: bool,
    pub runners_are_whole: bool,
}

#[derive(Debug)]
pub(crate) struct Runner {
    pub listed: wire::Runner,
    /// Where it is registered; empty if that is unknown.
    pub scopes: BTreeSet<String>,
    pub labels: BTreeSet<String>,
    pub job: Option<usize>,
    pub pools: Vec<usize>,
}

/// A job is the better evidence: GitHub can call its runner idle, and even offline.
impl Runner {
    pub(crate) fn is_online(&self) -> bool {
        self.listed.status == "online" || self.job.is_some()
    }

    pub(crate) fn is_busy(&self) -> bool {
        self.is_online() && (self.listed.busy || self.job.is_some())
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.is_online() && !self.is_busy()
    }

    fn serves(&self, repo: Option<&str>) -> bool {
        let shared = |repo| self.scopes.contains(repo) || self.scopes.contains(owner(repo));
        self.scopes.is_empty() || repo.is_none_or(shared)
    }
}

#[derive(Debug)]
pub(crate) struct Job {
    pub listed: wire::Job,
    pub state: JobState,
    pub eligible: Option<Timestamp>,
    pub started: Option<Timestamp>,
    pub reason: Option<Reason>,
    pub priority: Option<f64>,
    /// It has ignored labels, so a controller may decide when it starts.
    pub controlled: bool,
    pub demand: usize,
}

/// What some jobs of one repository ask for.
#[derive(Debug, Default)]
pub(crate) struct Demand {
    pub repo: Option<String>,
    pub labels: BTreeSet<String>,
    pub pool: usize,
    /// The listed runners that could take such a job.
    pub runners: Vec<usize>,
    pub tally: Tally,
    /// The names of the runners that have taken one.
    pub ran_on: BTreeSet<String>,
}

impl Demand {
    pub(crate) fn ran_hosted(&self) -> bool {
        self.ran_on.iter().any(|name| is_hosted_runner(name))
    }
}

/// Some runners, counted.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Tally {
    pub total: u64,
    pub online: u64,
    pub busy: u64,
    pub idle: u64,
}

impl Fleet {
    /// Takes the jobs and runners out of `records`.
    pub(crate) fn new(records: &mut Records, policy: &Policy) -> Result<Self, Error> {
        let rules = LabelRules::new(policy)?;
        let mut fleet = Self {
            now: records.now,
            saved_files: records.saved_files,
            has_queue: records.has_queue(),
            queue_is_whole: records.queue_is_whole(),
            runners_are_whole: records.runners_are_whole(),
            runners: Vec::new(),
            jobs: Vec::new(),
            demands: Vec::new(),
            pools: Vec::new(),
            line: Vec::new(),
        };
        for (listed, scopes) in std::mem::take(&mut records.runners).into_values() {
            let labels = runner_labels(&listed, &rules, policy);
            fleet.runners.push(Runner { listed, scopes, labels, job: None, pools: Vec::new() });
        }
        fleet.add_jobs(records, &rules);
        fleet.seat_running_jobs();
        fleet.match_demands();
        pools::assign(&mut fleet, policy, &rules);
        fleet.form_line();
        Ok(fleet)
    }

    fn add_jobs(&mut self, records: &mut Records, rules: &LabelRules) {
        let mut known = HashMap::new();
        for (listed, repo) in std::mem::take(&mut records.jobs).into_values() {
            let Some(Standing { state, eligible, started, reason }) =
                standing(&listed, records.runs.get(&listed.run_id), self.now)
            else {
                continue;
            };
            let demand =
                *known.entry((repo, rules.kept(&listed.labels))).or_insert_with_key(|(repo, labels)| {
                    self.demands.push(Demand {
                        repo: repo.clone(),
                        labels: labels.clone(),
                        ..Demand::default()
                    });
                    self.demands.len() - 1
                });
            self.demands[demand].ran_on.extend(listed.runner().map(str::to_owned));
            let priority = rules.priority(&listed.labels);
            let controlled = listed.labels.iter().any(|label| rules.is_ignored(label));
            self.jobs.push(Job { listed, state, eligible, started, reason, priority, controlled, demand });
        }
    }

    fn seat_running_jobs(&mut self) {
        for index in 0..self.jobs.len() {
            let job = &self.jobs[index];
            if job.is_really_running()
                && let Some(runner) = self.runner_of(job)
                // A job that ended during the read can share a runner with the one that followed it.
                && self.runners[runner].job.is_none_or(|other| self.jobs[other].started <= job.started)
            {
                self.runners[runner].job = Some(index);
            }
        }
    }

    /// Names and ids are each unique only within a repository or an organisation.
    pub(crate) fn runner_of(&self, job: &Job) -> Option<usize> {
        let repo = self.demands[job.demand].repo.as_deref();
        self.named(job.listed.runner()?)
            .filter(|&runner| self.runners[runner].serves(repo))
            .max_by_key(|&runner| Some(self.runners[runner].listed.id) == job.listed.runner_id)
    }

    /// The runners are sorted by name.
    pub(crate) fn named(&self, name: &str) -> std::ops::Range<usize> {
        let start = self.runners.partition_point(|runner| runner.listed.name.as_str() < name);
        start..self.runners.partition_point(|runner| runner.listed.name.as_str() <= name)
    }

    fn match_demands(&mut self) {
        let mut carriers: HashMap<&str, Vec<usize>> = HashMap::new();
        for (index, runner) in self.runners.iter().enumerate() {
            runner.labels.iter().for_each(|label| carriers.entry(label).or_default().push(index));
        }
        for demand in &mut self.demands {
            let lists =
                demand.labels.iter().map(|label| carriers.get(label.as_str()).map_or(&[][..], Vec::as_slice));
            let candidates = lists.min_by_key(|runners| runners.len()).unwrap_or_default().iter().copied();
            demand.runners = candidates
                .filter(|&index| {
                    let runner = &self.runners[index];
                    runner.serves(demand.repo.as_deref()) && runner.labels.is_superset(&demand.labels)
                })
                .collect();
            demand.tally = Tally::of(&self.runners, &demand.runners);
        }
    }

    fn form_line(&mut self) {
        self.line = (0..self.jobs.len()).filter(|&job| self.jobs[job].state == JobState::Waiting).collect();
        self.line.sort_by(|&a, &b| {
            let (a, b) = (&self.jobs[a], &self.jobs[b]);
            let priority = |job: &Job| job.priority.unwrap_or(0.0);
            let since = |job: &Job| job.eligible.unwrap_or(self.now);
            priority(b).total_cmp(&priority(a)).then(since(a).cmp(&since(b)))
        });
    }

    pub(crate) fn demand_of(&self, job: usize) -> &Demand {
        &self.demands[self.jobs[job].demand]
    }

    pub(crate) fn waited(&self, job: usize) -> SignedDuration {
        self.jobs[job].eligible.map(|since| self.now.duration_since(since)).unwrap_or_default()
    }

    /// Whether an idle runner should have taken this job by now.
    pub(crate) fn is_passed_over(&self, job: usize) -> bool {
        self.demand_of(job).tally.idle > 0 && self.waited(job) > PICK_UP
    }

    /// A scale set can have labels besides its name, and its runners are listed with none.
    pub(crate) fn may_be_for_scale_set(&self, demand: &Demand) -> bool {
        self.runners
            .iter()
            .any(|runner| runner.listed.labels.is_empty() && runner.serves(demand.repo.as_deref()))
    }

    /// Whether the pool's runners can be counted.
    pub(crate) fn is_countable(&self, pool: &Pool) -> bool {
        let all_seen = match (pool.members.is_empty(), pool.runs_on_unlisted) {
            (false, false) => true,
            // Its runners are registered at a level that is not read, such as an enterprise.
            (true, true) => false,
            _ => self.runners_are_whole,
        };
        all_seen && matches!(pool.supply, Supply::Fixed | Supply::Autoscaled)
    }

    pub(crate) fn capacity(&self, pool: &Pool) -> Capacity {
        let known = |number| self.is_countable(pool).then_some(number);
        let Tally { total, online, busy, idle } = pool.tally;
        Capacity { total: known(total), online: known(online), busy: known(busy), free: known(idle) }
    }
}

impl Job {
    /// A running job has a reason only if GitHub has lost it.
    pub(crate) fn is_really_running(&self) -> bool {
        self.state == JobState::Running && self.reason.is_none()
    }
}

impl Tally {
    pub(crate) fn of(runners: &[Runner], chosen: &[usize]) -> Self {
        let count =
            |test: fn(&Runner) -> bool| chosen.iter().filter(|&&index| test(&runners[index])).count() as u64;
        Self {
            total: chosen.len() as u64,
            online: count(Runner::is_online),
            busy: count(Runner::is_busy),
            idle: count(Runner::is_idle),
        }
    }
}

/// A runner that is listed without labels answers to its scale set, and to the pools that name it.
fn runner_labels(runner: &wire::Runner, rules: &LabelRules, policy: &Policy) -> BTreeSet<String> {
    if !runner.labels.is_empty() {
        return rules.kept(runner.labels.iter().map(|label| &label.name));
    }
    let naming = policy.pools.iter().filter(|(_, names)| names.contains(&runner.name));
    naming.map(|(label, _)| label.to_lowercase()).chain(scale_set(&runner.name)).collect()
}
