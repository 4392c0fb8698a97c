//! Training a source's model, and keeping the forecasts that it gives, from which the next one learns.

use jiff::Timestamp;
use qlens_forecast::{ForecastParts, JobForecast, Model, PastForecast, TooLittleHistory};
use qlens_model::{Job, Place};
use rusqlite::Row;

use crate::file::source_id;
use crate::writing::submitted;
use crate::{Error, History, SourceKey, instant};

/// A model learns from no more than the newest so many jobs, which bounds the time that it takes.
const MOST_JOBS: u32 = 100_000;
/// So many of the newest stand for the jobs that will arrive.
const LATEST_ARRIVALS: u32 = 1000;

/// The newest, for jobs that were not withdrawn.
const PAST_FORECASTS: &str = "
    SELECT user, at, parts, started FROM forecast_parts
    JOIN jobs ON (jobs.source, jobs.submitted, jobs.id) = (forecast_parts.source, forecast_parts.submitted, job)
    WHERE forecast_parts.source = ? AND (started IS NOT NULL OR ended IS NULL)
    ORDER BY forecast_parts.submitted DESC LIMIT 20000";

pub type Training = Result<Model, TooLittleHistory>;

impl History {
    /// Trains on what happened before `now` and keeps the model. The file is not locked meanwhile.
    pub fn train(&mut self, key: &SourceKey, now: Timestamp) -> Result<Training, Error> {
        let mut training =
            qlens_forecast::train(&self.jobs(key, Some(MOST_JOBS))?, &self.pool_sizes(key)?, now);
        if let Ok(model) = &mut training {
            model.expect_more_like(&self.jobs_with_facts(key, LATEST_ARRIVALS)?);
            model.weigh_plays(&self.past_forecasts(key)?);
        }
        let bytes = training.as_ref().ok().map(Model::to_bytes);
        self.write(key, |transaction, source| {
            Ok(transaction.execute("UPDATE sources SET model = ? WHERE id = ?", (bytes, source))?)
        })?;
        Ok(training)
    }

    /// Only a job's first forecast is kept.
    pub fn keep_forecasts<'a>(
        &mut self,
        key: &SourceKey,
        at: Timestamp,
        given: impl Iterator<Item = (&'a Job, &'a Place, JobForecast)>,
    ) -> Result<(), Error> {
        self.write(key, |transaction, source| {
            let mut keep =
                transaction.prepare("INSERT OR IGNORE INTO forecasts VALUES (?, ?, ?, ?, ?, ?, ?, ?)")?;
            let mut keep_parts =
                transaction.prepare("INSERT OR IGNORE INTO forecast_parts VALUES (?, ?, ?, ?, ?)")?;
            for (job, place, JobForecast { forecast, parts }) in given {
                let [at, p10, p50, p90] =
                    [at, forecast.p10, forecast.p50, forecast.p90].map(Timestamp::as_second);
                keep.execute((source, submitted(job), &job.id, &place.pool, at, p10, p50, p90))?;
                if let Some(parts) = parts {
                    keep_parts.execute((
                        source,
                        submitted(job),
                        &job.id,
                        at,
                        serde_json::json!(parts).to_string(),
                    ))?;
                }
            }
            Ok(())
        })
    }

    fn past_forecasts(&self, key: &SourceKey) -> Result<Vec<PastForecast>, Error> {
        let forecast = |row: &Row| {
            let (user, at, parts, started) = row.try_into()?;
            let parts = serde_json::from_str::<ForecastParts>(String::as_str(&parts)).ok();
            Ok(instant(at).zip(parts).map(|(at, parts)| PastForecast {
                user,
                at,
                parts,
                started: instant(started),
            }))
        };
        self.read(|connection| {
            let mut query = connection.prepare(PAST_FORECASTS)?;
            let rows = query.query_map([source_id(connection, key)?], forecast)?;
            Ok(rows.filter_map(Result::transpose).collect::<Result<_, _>>()?)
        })
    }
}
