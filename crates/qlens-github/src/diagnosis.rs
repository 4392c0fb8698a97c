//! What state a pool is in, and why a job waits. The first rule that applies speaks.

use jiff::SignedDuration;
use qlens_model::words::{count, duration, list};
use qlens_model::{Code, JobState, Reason};

use crate::fleet::{Demand, Fleet, Runner, Tally};
use crate::labels::looks_one_off;
use crate::pools::{Pool, Supply};

const RULES: [fn(&Case) -> Option<Reason>; 10] = [
    hosted,
    scaling,
    uncounted,
    down,
    no_runner,
    idle_with_queue,
    saturated,
    queue_unseen,
    skew,
    busy_elsewhere,
];

/// A scale set at zero is in no list, and gets this long to make a runner.
const SCALE_UP: SignedDuration = SignedDuration::from_mins(15);

/// A pool with its jobs.
pub(crate) struct Case<'a> {
    pub fleet: &'a Fleet,
    pub pool: &'a Pool,
    pub waiting: Vec<usize>,
    pub running: u64,
}

impl Case<'_> {
    pub(crate) fn diagnose(&self) -> Reason {
        RULES.iter().find_map(|rule| rule(self)).unwrap_or_else(|| healthy(self))
    }

    fn load(&self) -> String {
        format!("{} running and {} waiting", count(self.running, "job"), self.waiting.len())
    }

    fn queue(&self) -> String {
        format!("{} waiting", count(self.waiting.len() as u64, "job"))
    }

    fn members(&self) -> impl Iterator<Item = &Runner> {
        self.pool.members.iter().map(|&runner| &self.fleet.runners[runner])
    }

    fn waiting_where(&self, test: impl Fn(Tally) -> bool) -> Vec<usize> {
        self.waiting.iter().copied().filter(|&job| test(self.fleet.demand_of(job).tally)).collect()
    }

    /// How many busy runners have another pool's job, and how many have no job that was read.
    fn busy_outside(&self) -> (u64, u64) {
        let pool_of = |job| &self.fleet.pools[self.fleet.demand_of(job).pool].name;
        let lent =
            self.members().filter(|runner| runner.job.is_some_and(|job| *pool_of(job) != self.pool.name));
        let unexplained = self.members().filter(|runner| runner.is_busy() && runner.job.is_none());
        (lent.count() as u64, unexplained.count() as u64)
    }

    fn describe_busy_outside(&self) -> String {
        let (lent, unexplained) = self.busy_outside();
        let unread = match self.fleet.queue_is_whole {
            true => "with another repository's job, or stuck",
            false => "with a job that was not read",
        };
        let parts = [(lent, "with other pools' jobs"), (unexplained, unread)];
        parts
            .iter()
            .filter(|(number, _)| *number > 0)
            .map(|(number, how)| format!("; {number} {how}"))
            .collect()
    }
}

fn hosted(case: &Case) -> Option<Reason> {
    let text = format!("GitHub hosts these runners and shows no capacity; {}.", case.load());
    (case.pool.supply == Supply::Hosted).then(|| Reason::new(Code::Hosted, text))
}

fn scaling(case: &Case) -> Option<Reason> {
    let Tally { online, idle, .. } = case.pool.tally;
    if case.pool.supply != Supply::Autoscaled || idle > 0 || !case.fleet.has_queue {
        None
    } else if let Some(longest) = case.waiting.iter().map(|&job| case.fleet.waited(job)).max() {
        let text = format!(
            "{} for up to {} while {} running. Runners are made on demand, to a limit that GitHub does not show.",
            case.queue(),
            duration(longest),
            if case.running == 1 { "1 is".to_owned() } else { format!("{} are", case.running) },
        );
        Some(Reason::new(Code::Scaling, text))
    } else if online == 0 && case.running == 0 && case.fleet.queue_is_whole {
        Some(Reason::new(Code::ScaledToZero, "0 jobs running or waiting; runners are made on demand."))
    } else {
        None
    }
}

fn uncounted(case: &Case) -> Option<Reason> {
    let text = format!("Its runners cannot all be listed; {}.", case.load());
    (!case.fleet.is_countable(case.pool)).then(|| Reason::new(Code::Unknown, text))
}

fn down(case: &Case) -> Option<Reason> {
    let Tally { total, online, .. } = case.pool.tally;
    let absent = case.pool.unregistered.len() as u64;
    let stranded = case.waiting_where(|runners| runners.total > 0 && runners.online == 0);
    let text = if case.pool.supply == Supply::Autoscaled {
        return None;
    } else if online == 0 && total > 0 && case.running == 0 {
        format!("0 of {} online, with {}.", count(total, "runner"), case.queue())
    } else if total == 0 && absent > 0 {
        format!("0 of its {} registered, with {}.", count(absent, "named runner"), case.queue())
    } else if !stranded.is_empty() && stranded.len() == case.waiting.len() {
        format!("{} for runners that are offline; the {online} online lack their labels.", case.queue())
    } else {
        return None;
    };
    Some(Reason::new(Code::Down, text))
}

fn no_runner(case: &Case) -> Option<Reason> {
    let unmatched = case.waiting_where(|runners| runners.total == 0);
    let all_unmatched = unmatched.len() == case.waiting.len();
    if case.pool.supply == Supply::Autoscaled {
        return None;
    }
    match unmatched.first() {
        // Beside a real queue, a job with a wrong label is that job's trouble and not the pool's.
        Some(&job) if all_unmatched || case.waiting_where(|runners| runners.online > 0).is_empty() => {
            let Reason { code, text } = unmatched_reason(case.fleet, case.fleet.demand_of(job));
            Some(Reason::new(code, format!("{}. {text}", case.queue())))
        }
        None if case.pool.tally.total == 0 => {
            Some(Reason::new(Code::NoRunner, "0 runners are listed for it."))
        }
        _ => None,
    }
}

fn idle_with_queue(case: &Case) -> Option<Reason> {
    let passed: Vec<usize> =
        case.waiting.iter().copied().filter(|&job| case.fleet.is_passed_over(job)).collect();
    let oldest = *passed.iter().max_by_key(|&&job| case.fleet.waited(job))?;
    let text = format!(
        "{} idle beside {} waiting for up to {}. {}",
        count(case.fleet.demand_of(oldest).tally.idle, "runner"),
        count(passed.len() as u64, "job"),
        duration(case.fleet.waited(oldest)),
        idle_causes(case.fleet, oldest),
    );
    Some(Reason::new(Code::IdleWithQueue, text))
}

fn saturated(case: &Case) -> Option<Reason> {
    let Tally { online, busy, idle, .. } = case.pool.tally;
    if case.waiting_where(|runners| runners.online > 0 && runners.idle == 0).is_empty() {
        return None;
    }
    let (lent, unexplained) = case.busy_outside();
    // In a partial read, the jobs that no one explains may be this pool's own.
    let is_elsewhere = 2 * (lent + unexplained) > busy && case.fleet.queue_is_whole;
    let code = if is_elsewhere { "busy_elsewhere" } else { "saturated" };
    let unsuited = if idle > 0 { format!(" The {idle} idle cannot take them all.") } else { String::new() };
    let (runners, outside) = (count(online, "online runner"), case.describe_busy_outside());
    Some(Reason::new(code, format!("{} and {busy} of {runners} busy{outside}.{unsuited}", case.queue())))
}

/// The rules after this one would take a job that was not read for a job that does not exist.
fn queue_unseen(case: &Case) -> Option<Reason> {
    let Tally { online, busy, .. } = case.pool.tally;
    let text =
        format!("{busy} of {} busy, but the queue was not read whole.", count(online, "online runner"));
    (!case.fleet.queue_is_whole).then(|| Reason::new(Code::Unknown, text))
}

fn skew(case: &Case) -> Option<Reason> {
    let reported = case.members().filter(|runner| runner.listed.busy).count() as u64;
    let text = format!(
        "{} running, but GitHub calls {} busy. Jobs and runners are read moments apart; ask again.",
        count(case.running, "job"),
        count(reported, "runner"),
    );
    // Runners that are made on demand come and go between any two calls.
    (case.running > reported && case.pool.supply == Supply::Fixed).then(|| Reason::new(Code::Skew, text))
}

fn busy_elsewhere(case: &Case) -> Option<Reason> {
    let Tally { online, busy, .. } = case.pool.tally;
    let text = format!("{busy} of {} busy{}.", count(online, "online runner"), case.describe_busy_outside());
    (case.busy_outside() != (0, 0)).then(|| Reason::new(Code::BusyElsewhere, text))
}

fn healthy(case: &Case) -> Reason {
    let Tally { online, idle, .. } = case.pool.tally;
    Reason::new(Code::Healthy, format!("{idle} of {} idle; {}.", count(online, "online runner"), case.load()))
}

fn idle_causes(fleet: &Fleet, job: usize) -> &'static str {
    if fleet.jobs[job].controlled {
        "The controller that hands out its labels may be holding the work back."
    } else {
        "Look for max-parallel, a runner group that excludes the work, or a hung or outdated runner."
    }
}

fn unmatched_reason(fleet: &Fleet, demand: &Demand) -> Reason {
    let labels = list(&Vec::from_iter(&demand.labels), 6);
    if !fleet.runners_are_whole {
        return Reason::new(
            Code::Unknown,
            format!("No runner that could be listed has the labels {labels}."),
        );
    }
    let hint = if demand.labels.iter().any(|label| looks_one_off(label)) {
        "If a controller hands some of them out, set ignore_labels."
    } else if fleet.may_be_for_scale_set(demand) {
        "Check runs-on. If they are a scale set's, which GitHub does not show, set autoscaled."
    } else {
        "Check runs-on, or set autoscaled if such runners are made on demand."
    };
    Reason::new(Code::NoRunner, format!("No listed runner has the labels {labels}. {hint}"))
}

/// Why a job will never start, unless there is any sign that a runner could still come for it.
pub(crate) fn hopeless(fleet: &Fleet, job: usize) -> Option<Reason> {
    let demand = fleet.demand_of(job);
    let may_yet_come = fleet.jobs[job].state != JobState::Waiting
        || fleet.saved_files
        || fleet.jobs[job].controlled
        || fleet.waited(job) < SCALE_UP
        || fleet.may_be_for_scale_set(demand)
        || !demand.ran_on.is_empty()
        || !fleet.pools[demand.pool].unregistered.is_empty()
        || demand.labels.iter().any(|label| looks_one_off(label));
    (!may_yet_come).then(|| waiting_reason(fleet, job)).filter(|reason| reason.code == Code::NoRunner)
}

/// Why a job in line has no runner yet.
pub(crate) fn waiting_reason(fleet: &Fleet, job: usize) -> Reason {
    let demand = fleet.demand_of(job);
    let pool = &fleet.pools[demand.pool];
    let Tally { total, online, busy, idle } = demand.tally;
    let (code, text) = match pool.supply {
        _ if fleet.is_passed_over(job) => (
            "idle_runner",
            format!("{} with its labels idle. {}", count(idle, "runner"), idle_causes(fleet, job)),
        ),
        _ if idle > 0 => ("starting", format!("Just queued, with {} idle.", count(idle, "matching runner"))),
        Supply::Hosted => {
            ("hosted", "It waits for one of GitHub's runners, or for the account's job limit.".into())
        }
        Supply::Group => ("queued", "It waits for a runner of a group that GitHub does not name.".into()),
        Supply::Autoscaled => ("scaling", "It waits for its pool to make a runner.".into()),
        Supply::Fixed if !fleet.is_countable(pool) || (total == 0 && !fleet.runners_are_whole) => (
            "queued",
            format!("It waits for a runner with the labels {}.", list(&Vec::from_iter(&demand.labels), 6)),
        ),
        Supply::Fixed if total == 0 && pool.runs_on_unlisted => (
            "queued",
            "It waits for runners that GitHub does not list, though they run its pool's jobs.".into(),
        ),
        Supply::Fixed if total == 0 => return unmatched_reason(fleet, demand),
        Supply::Fixed if online == 0 => {
            ("runners_offline", format!("0 of {} with its labels online.", count(total, "runner")))
        }
        Supply::Fixed => {
            ("runners_busy", format!("{busy} of {} with its labels busy.", count(online, "online runner")))
        }
    };
    Reason::new(code, text)
}
