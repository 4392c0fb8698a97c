//! Forgetting what is old, without trusting any one timestamp.

use jiff::{SignedDuration, Timestamp};
use rusqlite::Transaction;

use crate::error::Cause;
use crate::{Error, History, SourceKey};

const DAY_S: i64 = 86_400;
/// Twice Slurm's usual half-life of usage. A large tree would fill the file if kept for longer.
const SHARES_KEPT_S: i64 = 14 * DAY_S;
/// A longer gap between records may be a clock's jump.
const USUAL_GAP_S: i64 = 2 * DAY_S;
/// Such a gap counts as time that passed once so many days after it have records.
const CONFIRMING_DAYS: usize = 4;

impl History {
    /// Forgets what is older than `retention`. That is counted back from the source's own records up to `now`, so
    /// that an old log can still be loaded and studied.
    pub fn prune(&mut self, key: &SourceKey, retention: SignedDuration, now: Timestamp) -> Result<(), Error> {
        self.write(key, |transaction, source| {
            let kept_s = retention.as_secs();
            let newest_job = "SELECT max(submitted) FROM jobs WHERE source = ? AND submitted <= ?";
            if let Some(newest) = confirmed_newest(transaction, newest_job, source, now)? {
                let before = (source, newest.saturating_sub(kept_s));
                transaction.execute(
                    "DELETE FROM jobs WHERE source = ?1 AND submitted < ?2 AND coalesce(ended, submitted) < ?2",
                    before,
                )?;
                transaction.execute("DELETE FROM forecasts WHERE source = ? AND submitted < ?", before)?;
transaction.execute("DELETE FROM forecast_parts WHERE source = ? AND submitted < ?", before)?;
            }
            let newest_sample = "SELECT max(at) FROM pool_samples WHERE source = ? AND at <= ?";
            if let Some(newest) = confirmed_newest(transaction, newest_sample, source, now)? {
                let before = |kept_s: i64| (source, newest.saturating_sub(kept_s));
                transaction.execute("DELETE FROM pool_samples WHERE source = ? AND at < ?", before(kept_s))?;
                transaction.execute(
                    "DELETE FROM share_samples WHERE source = ? AND at < ?",
                    before(kept_s.min(SHARES_KEPT_S)),
                )?;
            }
            Ok(())
        })
    }
}

/// The newest instant that `query` finds, less the long gaps among the last days that have any.
fn confirmed_newest(
    transaction: &Transaction,
    query: &str,
    source: i64,
    now: Timestamp,
) -> Result<Option<i64>, Cause> {
    let newest_until =
        |bound: i64| transaction.query_row(query, (source, bound), |row| row.get::<_, Option<i64>>(0));
    let Some(mut later) = newest_until(now.as_second())? else { return Ok(None) };
    let mut confirmed = later;
    for _ in 1..CONFIRMING_DAYS {
        let Some(earlier) = newest_until(later - later.rem_euclid(DAY_S) - 1)? else { break };
        if later - earlier > USUAL_GAP_S {
            confirmed -= later - earlier;
        }
        later = earlier;
    }
    Ok(Some(confirmed))
}
