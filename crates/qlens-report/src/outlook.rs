use jiff::Timestamp;
use qlens_model::{Plan, Reason, Start, Topic};
use serde::Serialize;

use crate::Survey;
use crate::survey::Answered;

/// When a job starts, as far as can be said.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Outlook {
    /// If nothing else arrives, and every job runs to its limit.
    pub planned_start: Option<Timestamp>,
    /// Why there is no planned start. The code is `after`, `never` or `unknown`.
    pub start_condition: Option<Reason>,
    /// There is none without a history to learn from.
    pub forecast: Option<()>,
}

impl Outlook {
    pub(crate) fn new(start: Option<&Start>) -> Self {
        let (planned_start, start_condition) = match start {
            Some(Start::At(instant)) => (Some(*instant), None),
            Some(Start::After(condition)) => (None, Some(Reason::new("after", condition))),
            Some(Start::Never(cause)) => (None, Some(Reason::new("never", &cause.text))),
            Some(Start::Unknown(cause)) => (None, Some(Reason::new("unknown", cause))),
            None => (None, None),
        };
        Self { planned_start, start_condition, forecast: None }
    }

    pub(crate) fn of(plan: &Plan, job: usize) -> Self {
        Self::new(plan.starts.get(job).and_then(Option::as_ref))
    }

    pub fn is_never(&self) -> bool {
        self.start_condition.as_ref().is_some_and(|condition| condition.code == "never")
    }
}

impl Survey<'_> {
    /// An empty plan, unless what a plan takes was read.
    pub(crate) fn plan(&self, source: Answered) -> Plan {
        if self.needs.any(&[Topic::Plan]) { source.rules.plan(source.run_times) } else { Plan::default() }
    }
}
