use std::sync::{Arc, LazyLock, OnceLock};

use jiff::Timestamp;
use qlens_forecast::{Forecast, NoForecast};
use qlens_model::{Awaited, Code, Explanation, Note, NoteKind, Plan, Reason, Start, Topic};
use serde::{Deserialize, Serialize};

use crate::Survey;
use crate::reading::Answered;

/// When a job starts, as far as can be said.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Outlook {
    /// If nothing else arrives, and every job runs to its limit.
    pub planned_start: Option<Timestamp>,
    /// Why there is no planned start. The code is `after`, `never` or `unknown`.
    pub start_condition: Option<Reason>,
    pub forecast: Option<Forecast>,
}

impl Outlook {
    pub(crate) fn new(start: Option<&Start>, forecast: Option<Forecast>) -> Self {
        let (planned_start, start_condition) = match start {
            Some(Start::At(instant)) => (Some(*instant), None),
            Some(Start::After(Awaited::Jobs(condition) | Awaited::Action(condition))) => {
                (None, Some(Reason::new(Code::After, condition)))
            }
            Some(Start::Never(cause)) => (None, Some(Reason::new(Code::Never, &cause.text))),
            Some(Start::Unknown(cause)) => (None, Some(Reason::new(Code::Unknown, cause))),
            None => (None, None),
        };
        // The past knows how long queues take, but not when someone will mend a node or a request.
        let needs_action = start.is_some_and(Start::needs_action);
        Self { planned_start, start_condition, forecast: forecast.filter(|_| !needs_action) }
    }

    pub fn is_never(&self) -> bool {
        self.start_condition.as_ref().is_some_and(|condition| condition.code == Code::Never)
    }

    /// The best single guess.
    pub fn likely_start(&self) -> Option<Timestamp> {
        self.forecast.map(|forecast| forecast.p50).or(self.planned_start)
    }
}

/// The plan and the forecasts for all of a source's jobs.
#[derive(Default)]
pub(crate) struct Prospects {
    pub plan: Plan,
    /// By job, and then by place.
    forecasts: Vec<Vec<Result<Forecast, NoForecast>>>,
}

impl Prospects {
    fn new(source: Answered, mut plan: Plan) -> Self {
        let model = source.hindsight.model.as_ref();
        if model.is_some()
            && source.snapshot.jobs.iter().any(|job| job.time_limit.is_none() && job.ended.is_none())
        {
            plan.leaves_out.push(Note::new(
                NoteKind::Assumed,
                &[],
                "A job with no limit is taken to run as long as those like it have.",
            ));
        }
        Self { plan, forecasts: model.map(|model| model.forecasts(source.snapshot)).unwrap_or_default() }
    }

    pub(crate) fn outlook(&self, job: usize, place: usize) -> Outlook {
        Outlook::new(
            self.plan.starts.get(job).and_then(Option::as_ref),
            self.forecast(job, place).and_then(Result::ok),
        )
    }

    fn forecast(&self, job: usize, place: usize) -> Option<Result<Forecast, NoForecast>> {
        self.forecasts.get(job)?.get(place).copied()
    }

    /// Why a job that is in line has no forecast.
    pub(crate) fn lack(&self, source: Answered, job: usize, place: usize) -> Option<String> {
        lack(source, self.forecast(job, place))
    }
}

pub(crate) fn lack(source: Answered, forecast: Option<Result<Forecast, NoForecast>>) -> Option<String> {
    match forecast {
        None => source.hindsight.lack.clone(),
        Some(Ok(_) | Err(NoForecast::NotInLine)) => None,
        Some(Err(cause @ NoForecast::Stale { .. })) => {
            Some(format!("No forecast: {cause}. Run `qlens sync`."))
        }
        Some(Err(cause)) => Some(format!("No forecast: {cause}.")),
    }
}

/// Keeps a reading's plan and forecasts, so that a server works them out once for all who ask.
#[derive(Clone, Default)]
pub(crate) struct Memo(Arc<OnceLock<Prospects>>);

impl Survey<'_> {
    /// None, unless what a plan takes was read.
    pub(crate) fn prospects<'s>(&self, source: Answered<'s>) -> &'s Prospects {
        static NONE: LazyLock<Prospects> = LazyLock::new(Prospects::default);
        if !self.needs.any(&[Topic::Plan]) {
            return &NONE;
        }
        source.memo.0.get_or_init(|| {
            Prospects::new(source, source.rules.plan(qlens_model::Scenario::of(&source.run_times())))
        })
    }

    /// If the plan is still to be made, it is made in the same play of the queue.
    pub(crate) fn explanation(&self, source: Answered, job: usize) -> Explanation {
        if source.memo.0.get().is_some() || !self.needs.any(&[Topic::Plan]) {
            return source.rules.explain(job, &source.run_times());
        }
        let (plan, explanation) = source.rules.plan_and_explain(job, &source.run_times());
        source.memo.0.get_or_init(|| Prospects::new(source, plan));
        explanation
    }
}
