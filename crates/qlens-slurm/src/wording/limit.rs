use std::fmt;

use jiff::SignedDuration;
use qlens_model::words::{count, duration, list, memory};

use crate::limit::{Holder, Limit, Measure, Scope};

/// So much of what the limit counts: `4 GPUs`, `1d`.
pub(super) fn amount(limit: &Limit, number: u64) -> String {
    let noun = |tres: &str| match (tres, tres.strip_prefix("gres/gpu:")) {
        ("cpu", _) => "CPU".to_owned(),
        ("node", _) => "node".to_owned(),
        ("gres/gpu", _) => "GPU".to_owned(),
        (_, Some(model)) => format!("{model} GPU"),
        (other, None) => format!("{other} unit"),
    };
    match &limit.measure {
        Measure::WallTime if number > 1 << 32 => "no limit".into(),
        Measure::WallTime => duration(SignedDuration::from_mins(number as i64)),
        Measure::WallMinutes => format!("{} of run time", count(number, "minute")),
        Measure::RunningJobs => count(number, "running job"),
        Measure::SubmittedJobs => count(number, "submitted job"),
        Measure::Tres(tres) if tres == "mem" => format!("{} of memory", memory(number)),
        Measure::Tres(tres) => count(number, &noun(tres)),
        Measure::Minutes(tres) | Measure::RunMinutes(tres) => {
            count(number, &format!("{} minute", noun(tres)))
        }
    }
}

/// `QOS high allows each user 4 GPUs`.
impl fmt::Display for Limit {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match &self.holder {
            Holder { qos: Some(qos), .. } => write!(formatter, "QOS {qos}")?,
            Holder { account, .. } => {
                write!(formatter, "Account {}", account.as_deref().unwrap_or_default())?
            }
        }
        let amount = amount(self, self.amount);
        match (self.scope, &self.holder.user) {
            (Scope::Group | Scope::User, Some(user)) => write!(formatter, " allows {user} {amount}"),
            (Scope::User, None) => write!(formatter, " allows each user {amount}"),
            (Scope::Group, None) => write!(formatter, " allows {amount} in all"),
            (Scope::Account, _) => write!(formatter, " allows each account {amount}"),
            (Scope::Job, _) => write!(formatter, " allows one job {amount}"),
            (Scope::Node, _) => write!(formatter, " allows one job {amount} on a node"),
            (Scope::LeastJob, _) => write!(formatter, " takes only jobs of at least {amount}"),
        }
    }
}

/// As `sacctmgr` calls it.
pub(crate) fn setting(Limit { scope, measure, holder, .. }: &Limit) -> &'static str {
    use Measure::*;
    match (scope, measure) {
        (Scope::Group, RunningJobs) => "GrpJobs",
        (Scope::Group, SubmittedJobs) => "GrpSubmitJobs",
        (Scope::Group, Minutes(_)) => "GrpTRESMins",
        (Scope::Group, RunMinutes(_)) => "GrpTRESRunMins",
        (Scope::Group, WallMinutes | WallTime) => "GrpWall",
        (Scope::Group, Tres(_)) => "GrpTRES",
        (Scope::User, RunningJobs) if holder.qos.is_none() => "MaxJobs",
        (Scope::User, SubmittedJobs) if holder.qos.is_none() => "MaxSubmitJobs",
        (Scope::User, RunningJobs) => "MaxJobsPerUser",
        (Scope::User, SubmittedJobs) => "MaxSubmitJobsPerUser",
        (Scope::User, _) => "MaxTRESPerUser",
        (Scope::Account, RunningJobs) => "MaxJobsPerAccount",
        (Scope::Account, SubmittedJobs) => "MaxSubmitJobsPerAccount",
        (Scope::Account, _) => "MaxTRESPerAccount",
        (Scope::Job, WallTime) => "MaxWall",
        (Scope::Job, Minutes(_)) => "MaxTRESMinsPerJob",
        (Scope::Job, _) => "MaxTRESPerJob",
        (Scope::Node, _) => "MaxTRESPerNode",
        (Scope::LeastJob, _) => "MinTRESPerJob",
    }
}

/// `4 GPUs for each user`.
pub(crate) fn allowance(limit: &Limit) -> String {
    let amount = amount(limit, limit.amount);
    match limit.scope {
        Scope::Group if matches!(limit.measure, Measure::RunMinutes(_)) => format!("{amount} still to run"),
        Scope::User if limit.holder.qos.is_some() => format!("{amount} for each user"),
        Scope::Account => format!("{amount} for each account"),
        Scope::Node => format!("{amount} on a node"),
        Scope::LeastJob => format!("at least {amount}"),
        Scope::Group | Scope::User | Scope::Job => amount,
    }
}

/// What sets a QOS apart.
pub(crate) struct QosTerms<'a> {
    pub priority: Option<u64>,
    pub preempts: &'a [String],
    pub is_preemptible: bool,
    pub usage_factor: f64,
    pub limit_factor: Option<f64>,
}

impl fmt::Display for QosTerms<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let terms = [
            self.priority.filter(|priority| *priority > 0).map(|priority| format!("priority {priority}")),
            (!self.preempts.is_empty()).then(|| format!("preempts {}", list(self.preempts, 4))),
            self.is_preemptible.then(|| "can be preempted".into()),
            (self.usage_factor != 1.0).then(|| format!("charged {}×", self.usage_factor)),
            self.limit_factor.map(|factor| format!("{factor}× the account's limits")),
        ];
        formatter.write_str(&Vec::from_iter(terms.into_iter().flatten()).join("; "))
    }
}
