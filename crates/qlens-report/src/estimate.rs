use jiff::Timestamp;
use qlens_forecast::{Forecast, NoForecast};
use qlens_model::zone::Rfc3339;
use qlens_model::{Awaited, Code, Note, Plan, Reason, Snapshot, Start};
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
pub(crate) struct Predictions {
    pub plan: Plan,
    /// By job, and then by place.
    forecasts: Vec<Vec<Result<Forecast, NoForecast>>>,
}

impl Predictions {
    pub(crate) fn new(snapshot: &Snapshot, history: &SourceHistory, mut plan: Plan) -> Self {
        let model = history.model.as_ref();
        if model.is_some() && snapshot.jobs.iter().any(|job| job.time_limit.is_none() && job.ended.is_none())
        {
            plan.leaves_out.push(Caveat::LearnedRunTimes.into());
        }
        Self { plan, forecasts: model.map(|model| model.forecasts(snapshot)).unwrap_or_default() }
    }

    pub(crate) fn estimate(&self, job: usize, place: usize) -> StartEstimate {
        StartEstimate::new(
            self.plan.starts.get(job).and_then(Option::as_ref),
            self.forecast(job, place).and_then(Result::ok),
        )
    }

    pub(crate) fn forecast(&self, job: usize, place: usize) -> Option<Result<Forecast, NoForecast>> {
        self.forecasts.get(job)?.get(place).copied()
    }
}

/// Why a job that is in line has no forecast.
pub(crate) fn why_no_forecast(
    history: &SourceHistory,
    forecast: Option<Result<Forecast, NoForecast>>,
) -> Option<Note> {
    match forecast {
        None => history.why_no_model.clone(),
        Some(Ok(_) | Err(NoForecast::NotInLine)) => None,
        Some(Err(cause @ NoForecast::Stale { .. })) => Some(Caveat::OldForecast(cause).into()),
        Some(Err(cause)) => Some(Caveat::NoForecast(cause).into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_forecast_is_kept_only_where_waiting_is_enough() {
        let at = Timestamp::UNIX_EPOCH;
        let forecast = Some(Forecast { p10: at, p50: at, p90: at, samples: 1 });
        let keeps = |start: Start| StartEstimate::new(Some(&start), forecast).forecast.is_some();
        assert!(keeps(Start::At(at)) && keeps(Start::Unknown(String::new())));
        assert!(keeps(Start::After(Awaited::Jobs("once job 7 ends".into()))));
        assert!(!keeps(Start::After(Awaited::Action("after its queue is resumed".into()))));
        assert!(!keeps(Start::Never(Reason::new(Code::TooLong, ""))));
    }
}
