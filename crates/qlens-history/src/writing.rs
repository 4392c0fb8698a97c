//! Taking in what a source showed.

use std::collections::HashSet;

use jiff::{SignedDuration, Timestamp};
use qlens_forecast::Model;
use qlens_model::{Job, JobRecord, JobState, Snapshot, Visibility};
use rusqlite::{Transaction, params};

use crate::error::Cause;
use crate::{Error, History, JobCounts, SourceKey, SyncedSpan, samples};

/// A row that has ended stays as it is, since a second account of it can only be an older one.
/// Until a job starts or ends, the queue's word on it (`?16`) outweighs accounting's.
const KEEP_JOB: &str = "
    INSERT INTO jobs VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
    ON CONFLICT DO UPDATE SET
        (pool, tasks, gpus, cpus, request, time_limit_s, eligible, started, ended) =
        (excluded.pool, excluded.tasks, excluded.gpus, excluded.cpus, excluded.request, excluded.time_limit_s,
         excluded.eligible, excluded.started, excluded.ended)
    WHERE (ended IS NULL OR excluded.ended > ended) AND (started IS NULL OR excluded.started IS NOT NULL)
        AND (?16 OR (started, ended) IS NOT (excluded.started, excluded.ended))
        AND (pool, tasks, gpus, time_limit_s, eligible, started, ended) IS NOT
        (excluded.pool, excluded.tasks, excluded.gpus, excluded.time_limit_s, excluded.eligible, excluded.started,
         excluded.ended)";

/// How many jobs a write added or changed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Changes(pub u64);

impl History {
    /// Keeps the jobs of an account of the past, and notes that `stretch` has been read whole.
    pub fn add_past(
        &mut self,
        key: &SourceKey,
        snapshot: &Snapshot,
        stretch: Option<SyncedSpan>,
    ) -> Result<Changes, Error> {
        self.write(key, |transaction, source| {
            extend_stretch(transaction, source, stretch)?;
            keep_jobs(transaction, source, snapshot, false)
        })
    }

    /// Keeps a reading of the present: its jobs, a sample of each pool and share, and the forecasts for it.
    /// `counts` has one item for each of the snapshot's pools.
    pub fn add_present(
        &mut self,
        key: &SourceKey,
        snapshot: &Snapshot,
        counts: &[JobCounts],
        model: Option<&Model>,
        stretch: Option<SyncedSpan>,
    ) -> Result<Changes, Error> {
        let forecasts = model.map(|model| model.forecasts(snapshot)).unwrap_or_default();
        self.write(key, |transaction, source| {
            extend_stretch(transaction, source, stretch)?;
            let Changes(kept) = keep_jobs(transaction, source, snapshot, true)?;
            let closed = close_vanished(transaction, source, snapshot)?;
            samples::keep(transaction, source, snapshot, counts)?;
            let mut keep =
                transaction.prepare("INSERT OR IGNORE INTO forecasts VALUES (?, ?, ?, ?, ?, ?, ?, ?)")?;
            for (job, forecasts) in snapshot.jobs.iter().zip(&forecasts) {
                for (place, given) in job
                    .places
                    .iter()
                    .zip(forecasts)
                    .filter_map(|(place, given)| Some((place, given.as_ref().ok()?)))
                {
                    let [at, p10, p50, p90] =
                        [snapshot.taken_at, given.p10, given.p50, given.p90].map(Timestamp::as_second);
                    keep.execute((source, submitted(job), &job.id, &place.pool, at, p10, p50, p90))?;
                }
            }
            Ok(Changes(kept + closed))
        })
    }

    /// Forgets what is older than `retention`, counted back from the source's newest job, so that
    /// an old log can still be loaded and studied.
    pub fn prune(&mut self, key: &SourceKey, retention: SignedDuration) -> Result<(), Error> {
        self.write(key, |transaction, source| {
            let newest: Option<i64> = transaction.query_row(
                "SELECT max(submitted) FROM jobs WHERE source = ?",
                [source],
                |row| row.get(0),
            )?;
            let before = (source, newest.unwrap_or(0).saturating_sub(retention.as_secs()));
            transaction.execute(
                "DELETE FROM jobs WHERE source = ?1 AND submitted < ?2 AND coalesce(ended, submitted) < ?2",
                before,
            )?;
            transaction.execute("DELETE FROM forecasts WHERE source = ? AND submitted < ?", before)?;
            samples::prune(transaction, source, retention.as_secs())
        })
    }
}

fn submitted(job: &Job) -> i64 {
    job.submitted.or(job.eligible).map_or(0, Timestamp::as_second)
}

fn extend_stretch(transaction: &Transaction, source: i64, stretch: Option<SyncedSpan>) -> Result<(), Cause> {
    let Some(SyncedSpan { from, until }) = stretch else { return Ok(()) };
    // A stretch that does not touch the known one replaces it, or the gap would pass for read.
    let update = "
        UPDATE sources SET
            synced_from = iif(?2 <= synced_until AND ?3 >= synced_from, min(synced_from, ?2), ?2),
            synced_until = iif(?2 <= synced_until AND ?3 >= synced_from, max(synced_until, ?3), ?3)
        WHERE id = ?1";
    transaction.execute(update, (source, from.as_second(), until.as_second()))?;
    Ok(())
}

fn keep_jobs(
    transaction: &Transaction,
    source: i64,
    snapshot: &Snapshot,
    is_present: bool,
) -> Result<Changes, Cause> {
    let mut keep = transaction.prepare(KEEP_JOB)?;
    let mut changed = 0;
    let count = |number: u64| i64::try_from(number).unwrap_or(i64::MAX);
    for (job, record) in snapshot.jobs.iter().filter_map(|job| Some((job, JobRecord::from_job(job)?))) {
        let JobRecord {
            id,
            pool,
            user,
            account,
            name,
            gpus,
            cpus,
            tasks,
            time_limit,
            eligible,
            started,
            ended,
        } = record;
        let [started, ended] = [started, ended].map(|time| time.map(Timestamp::as_second));
        changed += keep.execute(params![
            source,
            submitted(job),
            id,
            pool,
            name,
            user,
            account,
            count(tasks),
            gpus.map(count),
            cpus.map(count),
            job.request,
            time_limit.map(|limit| limit.as_secs()),
            eligible.as_second(),
            started,
            ended,
            is_present,
        ])?;
    }
    Ok(Changes(changed as u64))
}

/// An open job that the queue no longer has would stand in it for ever. One that ran is closed
/// when it was last seen; of one that waited, nothing can be learned.
fn close_vanished(transaction: &Transaction, source: i64, snapshot: &Snapshot) -> Result<u64, Cause> {
    let now = snapshot.taken_at.as_second();
    let seen_at: Option<i64> =
        transaction.query_row("SELECT seen_at FROM sources WHERE id = ?", [source], |row| row.get(0))?;
    if snapshot.visibility != Visibility::All || snapshot.is_partial || seen_at > Some(now) {
        return Ok(0);
    }
    // A job that is blocked for the moment has not gone.
    let listed = snapshot.jobs.iter().filter(|job| !matches!(job.state, JobState::Ended | JobState::Stuck));
    let listed: HashSet<(i64, &str)> = listed.map(|job| (submitted(job), job.id.as_str())).collect();
    let mut open = transaction.prepare(
        "SELECT submitted, id, started FROM jobs WHERE source = ? AND ended IS NULL AND submitted <= ?",
    )?;
    let open: Vec<(i64, String, Option<i64>)> =
        open.query_map((source, now), |row| row.try_into())?.collect::<Result<_, _>>()?;
    let mut closed = 0;
    for (submitted, id, started) in
        open.iter().filter(|(submitted, id, _)| !listed.contains(&(*submitted, id)))
    {
        closed += match started {
            Some(started) => transaction.execute(
                "UPDATE jobs SET ended = ? WHERE source = ? AND submitted = ? AND id = ?",
                (seen_at.unwrap_or(0).max(*started), source, submitted, id),
            )?,
            None => transaction.execute(
                "DELETE FROM jobs WHERE source = ? AND submitted = ? AND id = ?",
                (source, submitted, id),
            )?,
        };
    }
    transaction.execute("UPDATE sources SET seen_at = ? WHERE id = ?", (now, source))?;
    Ok(closed as u64)
}
