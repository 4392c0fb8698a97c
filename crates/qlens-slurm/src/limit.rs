//! One limit of a QOS or an association (Slurm's "Resource Limits" page).

use jiff::SignedDuration;

use crate::tres::Tres;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Limit {
    pub holder: Holder,
    pub scope: Scope,
    pub measure: Measure,
    pub amount: u64,
    /// Its use as the controller counts it, if a reply said.
    pub counted: Option<u64>,
}

/// Whose jobs count against a limit. Each name that is set narrows it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct Holder {
    pub qos: Option<String>,
    pub account: Option<String>,
    pub user: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Scope {
    /// For all jobs of the QOS or account together.
    Group,
    User,
    Account,
    Job,
    Node,
    /// A least size for each job.
    LeastJob,
}

/// What a limit counts.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Measure {
    Tres(String),
    RunningJobs,
    SubmittedJobs,
    /// A job's time limit, in minutes.
    WallTime,
    /// A budget of a TRES, as in `GrpTRESMins`.
    Minutes(String),
    /// A budget of jobs' run time, whatever their size: `GrpWall`.
    WallMinutes,
    /// The minutes of a TRES that running jobs still have ahead, as in `GrpTRESRunMins`.
    RunMinutes(String),
}

impl Limit {
    /// Whether other jobs count against it, so that waiting can help.
    pub(crate) fn is_shared(&self) -> bool {
        matches!(self.scope, Scope::Group | Scope::User | Scope::Account)
    }

    pub(crate) fn is_budget(&self) -> bool {
        self.is_shared() && matches!(self.measure, Measure::Minutes(_) | Measure::WallMinutes)
    }

    /// Whether a job gives back all that it counts for when it ends, and nothing before.
    pub(crate) fn is_held_while_running(&self) -> bool {
        self.is_shared() && matches!(self.measure, Measure::Tres(_) | Measure::RunningJobs)
    }

    pub(crate) fn counts_nodes(&self) -> bool {
        self.is_held_while_running() && self.tres() == Some("node")
    }

    pub(crate) fn tres(&self) -> Option<&str> {
        match &self.measure {
            Measure::Tres(name) | Measure::Minutes(name) | Measure::RunMinutes(name) => Some(name),
            _ => None,
        }
    }

    /// What a job of this size and time limit counts for.
    pub(crate) fn cost(&self, size: &Tres, time_limit: SignedDuration) -> u64 {
        let minutes = time_limit.as_mins().unsigned_abs();
        let amount = |name| size.get(name).unwrap_or(0);
        match &self.measure {
            Measure::RunningJobs | Measure::SubmittedJobs => 1,
            Measure::WallTime | Measure::WallMinutes => minutes,
            Measure::Minutes(name) | Measure::RunMinutes(name) => amount(name).saturating_mul(minutes),
            Measure::Tres(name) if self.scope == Scope::Node => amount(name).div_ceil(amount("node").max(1)),
            Measure::Tres(name) => amount(name),
        }
    }

    /// What it spends of a budget in each minute.
    pub(crate) fn rate(&self, size: &Tres) -> u64 {
        self.cost(size, SignedDuration::from_mins(1))
    }

    /// Whether one such job breaks the limit all by itself.
    pub(crate) fn forbids(&self, size: &Tres, time_limit: SignedDuration) -> bool {
        match self.scope {
            Scope::LeastJob => self.cost(size, time_limit) < self.amount,
            _ => !self.is_budget() && self.cost(size, time_limit) > self.amount,
        }
    }
}
