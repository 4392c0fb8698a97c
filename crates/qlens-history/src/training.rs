use jiff::Timestamp;
use qlens_forecast::{Model, TooLittleHistory};

use crate::{Error, History, SourceKey};

/// A model learns from no more than the newest so many jobs, which bounds the time that it takes.
const MOST_JOBS: u32 = 100_000;

pub type Training = Result<Model, TooLittleHistory>;

impl History {
    /// Trains on what happened before `now` and keeps the model. The file is not locked meanwhile.
    pub fn train(&mut self, key: &SourceKey, now: Timestamp) -> Result<Training, Error> {
        let training = qlens_forecast::train(&self.jobs(key, Some(MOST_JOBS))?, &self.pool_sizes(key)?, now);
        let bytes = training.as_ref().ok().map(Model::to_bytes);
        self.write(key, |transaction, source| {
            Ok(transaction.execute("UPDATE sources SET model = ? WHERE id = ?", (bytes, source))?)
        })?;
        Ok(training)
    }
}
