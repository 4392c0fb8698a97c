//! What keeps a run or a job from being queued.

use std::fmt;

use derive_more::Display;
use jiff::SignedDuration;
use qlens_model::words::{duration, list};

/// Empty if they could not be read.
#[derive(Debug, Clone, Default)]
pub(crate) struct Environments(pub Vec<EnvironmentHold>);

#[derive(Debug, Clone)]
pub(crate) struct EnvironmentHold {
    pub name: String,
    pub reviewers: Vec<String>,
    pub timer_left: Option<SignedDuration>,
}

impl fmt::Display for Environments {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match &self.0[..] {
            [] => write!(out, "An environment holds it for a reviewer's approval or a wait timer."),
            [only] => write!(out, "The environment {} holds it for {}.", only.name, only.awaited()),
            several => {
                let each = several.iter().map(|one| format!("{} for {}", one.name, one.awaited()));
                write!(out, "Environments hold its run: {}.", Vec::from_iter(each).join("; "))
            }
        }
    }
}

impl EnvironmentHold {
    fn awaited(&self) -> String {
        let approval =
            (!self.reviewers.is_empty()).then(|| format!("approval by {}", self.reviewers.join(" or ")));
        let timer = self.timer_left.map(|left| format!("a wait timer with {} left", duration(left)));
        let awaited = Vec::from_iter(approval.into_iter().chain(timer));
        if awaited.is_empty() { "a protection rule".to_owned() } else { awaited.join(", and ") }
    }
}

/// Their names; empty if they could not be read, or `max-parallel` holds the job.
#[derive(Debug, Clone, Default, Display)]
#[display("{}", match &_0[..] {
    [] => "A concurrency group or max-parallel holds it until another job ends.".to_owned(),
    [only] => format!("The concurrency group {only} holds it until another job or run ends."),
    several => format!("The concurrency groups {} hold it until other jobs or runs end.", list(several, 3)),
})]
pub(crate) struct ConcurrencyGroups(pub Vec<String>);
