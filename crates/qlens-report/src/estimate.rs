use std::collections::BTreeMap;
use std::sync::OnceLock;

use jiff::{SignedDuration, Timestamp};
use qlens_forecast::{Forecast, Forecaster, JobForecast, NoForecast};
use qlens_model::zone::Rfc3339;
use qlens_model::{Awaited, Code, Note, Plan, Reason, Rules, Start};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::SourceHistory;
use crate::wording::Caveat;

/// When a job starts, as far as can be said.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct StartEstimate {
    /// If nothing else arrives, and every job runs to its limit.
    #[schemars(with = "Option<Rfc3339>")]
    pub planned_start: Option<Timestamp>,
    /// Why there is no planned start. The code is `after`, `never` or `unknown`.
    pub start_condition: Option<Reason>,
    pub forecast: Option<Forecast>,
}

impl StartEstimate {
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
        Self { planned_start, start_condition, forecast }
    }

    pub fn is_never(&self) -> bool {
        self.start_condition.as_ref().is_some_and(|condition| condition.code == Code::Never)
    }

    /// The forecast, unless the rules start it now. `starts.js` has the same rule for the page.
    pub fn telling_forecast(&self, now: Timestamp) -> Option<Forecast> {
        self.forecast.filter(|_| self.planned_start.is_none_or(|start| start > now))
    }

    /// The best single guess.
    pub fn likely_start(&self) -> Option<Timestamp> {
        self.forecast.map(|forecast| forecast.p50).or(self.planned_start)
    }
}

type ByPlace = Vec<Result<JobForecast, NoForecast>>;

/// The plan and the forecasts for all of a source's jobs.
#[derive(Default)]
pub(crate) struct Predictions {
    pub plan: Plan,
    /// By job. `None` where there is no model.
    forecasts: Option<Result<Vec<ByPlace>, NoForecast>>,
    /// By job, from the start of an array's next task to the end of its last, at learned run times.
    pub array_spans: OnceLock<BTreeMap<usize, SignedDuration>>,
}

impl Predictions {
    pub(crate) fn new(rules: &dyn Rules, history: &SourceHistory, mut plan: Plan) -> Self {
        let (snapshot, model) = (rules.snapshot(), history.model.as_ref());
        if model.is_some() && snapshot.jobs.iter().any(|job| job.time_limit.is_none() && job.ended.is_none())
        {
            plan.leaves_out.push(Caveat::LearnedRunTimes.into());
        }
        let forecasts = model.map(|model| Ok(Forecaster::new(model, rules)?.of_queue(&plan)));
        Self { plan, forecasts, array_spans: OnceLock::new() }
    }

    pub(crate) fn estimate(&self, job: usize, place: usize) -> StartEstimate {
        StartEstimate::new(
            self.plan.starts.get(job).and_then(Option::as_ref),
            self.forecast(job, place).and_then(Result::ok),
        )
    }

    /// Whether there is a model, and it can answer for this reading.
    pub(crate) fn has_forecasts(&self) -> bool {
        matches!(self.forecasts, Some(Ok(_)))
    }

    pub(crate) fn forecast(&self, job: usize, place: usize) -> Option<Result<Forecast, NoForecast>> {
        match self.forecasts.as_ref()? {
            Ok(forecasts) => Some(forecasts.get(job)?.get(place)?.map(|given| given.forecast)),
            Err(cause) => Some(Err(*cause)),
        }
    }
}

/// Why a job that is in line has no forecast, or not the learned one.
pub(crate) fn forecast_note(
    history: &SourceHistory,
    forecast: Option<Result<Forecast, NoForecast>>,
) -> Option<Note> {
    match forecast {
        None => history.why_no_model.clone(),
        Some(Err(NoForecast::NotInLine)) => None,
        Some(Ok(_)) => {
            let quotes_baseline =
                history.model.as_ref().is_some_and(|model| !model.comparison().favours_learned());
            quotes_baseline.then(|| Caveat::RecentWaitsQuoted.into())
        }
        Some(Err(cause @ NoForecast::Stale { .. })) => Some(Caveat::OldForecast(cause).into()),
        Some(Err(cause)) => Some(Caveat::NoForecast(cause).into()),
    }
}
