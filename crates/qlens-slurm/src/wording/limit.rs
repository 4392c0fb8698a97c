use std::fmt;

use jiff::SignedDuration;
use qlens_model::words::{count, duration, memory};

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
