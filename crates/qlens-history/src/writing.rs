//! Taking in what a source showed.

use std::collections::HashSet;

use jiff::Timestamp;
use qlens_model::{Job, JobFacts, JobRecord, JobState, Snapshot, Visibility};
use rusqlite::{Transaction, params};

use crate::error::Cause;
use crate::{Error, History, JobCounts, SourceKey, SyncedSpan, samples};

/// A row that has ended stays as it is, since a second account of it can only be an older one. But an end that was
/// only assumed yields to a real one, and to the queue (`?26`) if that lists the job again.
/// Until a job starts or ends, the queue's word on it outweighs accounting's.
const KEEP_JOB: &str = "
    INSERT INTO jobs (source, submitted, id, started, ended,
        priority, qos, gpu_model, nodes, outcome, exit_code, array_or_run, preempted, label, requested,
        pool, name, user, account, tasks, gpus, cpus, request, time_limit_s, eligible)
    VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
    ON CONFLICT DO UPDATE SET
        (pool, tasks, gpus, cpus, request, time_limit_s, eligible, started, ended, outcome, exit_code) =
        (excluded.pool, excluded.tasks, excluded.gpus, excluded.cpus, excluded.request, excluded.time_limit_s,
         excluded.eligible, excluded.started, excluded.ended, excluded.outcome, excluded.exit_code),
        priority = coalesce(excluded.priority, priority),
        qos = coalesce(excluded.qos, qos),
        gpu_model = coalesce(excluded.gpu_model, gpu_model),
        nodes = coalesce(excluded.nodes, nodes),
        array_or_run = coalesce(excluded.array_or_run, array_or_run),
        preempted = iif(preempted, 1, coalesce(excluded.preempted, preempted)),
        label = coalesce(excluded.label, label),
        requested = coalesce(excluded.requested, requested)
    WHERE (started IS NULL OR excluded.started IS NOT NULL) AND iif(outcome IS 'vanished',
        ?26 OR excluded.ended IS NOT NULL,
        (ended IS NULL OR excluded.ended > ended)
        AND (?26 OR (started, ended) IS NOT (excluded.started, excluded.ended))
        AND (pool, tasks, gpus, request, time_limit_s, eligible, started, ended) IS NOT
        (excluded.pool, excluded.tasks, excluded.gpus, excluded.request, excluded.time_limit_s, excluded.eligible,
         excluded.started, excluded.ended))";

/// An account that moves no job on may still know what its row lacks. It takes the first values of [`KEEP_JOB`].
const FILL_JOB: &str = "
    UPDATE jobs SET (priority, qos, gpu_model, nodes, outcome, exit_code, array_or_run, preempted, label, requested) =
        (coalesce(priority, ?6), coalesce(qos, ?7), coalesce(gpu_model, ?8), coalesce(nodes, ?9),
         coalesce(outcome, ?10), coalesce(exit_code, ?11), coalesce(array_or_run, ?12), iif(?13, 1, coalesce(preempted, ?13)),
         coalesce(label, ?14), coalesce(requested, ?15))
    WHERE source = ?1 AND submitted = ?2 AND id = ?3 AND started IS ?4 AND (ended IS NULL) = (?5 IS NULL)
        AND (priority, qos, gpu_model, nodes, outcome, exit_code, array_or_run, preempted, label, requested) IS NOT
        (coalesce(priority, ?6), coalesce(qos, ?7), coalesce(gpu_model, ?8), coalesce(nodes, ?9),
         coalesce(outcome, ?10), coalesce(exit_code, ?11), coalesce(array_or_run, ?12), iif(?13, 1, coalesce(preempted, ?13)),
         coalesce(label, ?14), coalesce(requested, ?15))";
const FILL_VALUES: usize = 15;

/// A live reading can be this much older than one that was written before it. Beyond that, a clock has jumped.
const OVERTAKEN_S: i64 = 3600;

/// How far a reading can be taken for the present queue.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Recency {
    Live,
    /// The whole queue at some earlier time.
    Snapshot,
    /// Saved files, which may hold any jobs of any time.
    Files,
}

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
            keep_jobs(transaction, source, snapshot.jobs.iter(), false)
        })
    }

    /// From now on none of the source's past counts as read.
    pub fn forget_synced(&mut self, key: &SourceKey) -> Result<(), Error> {
        self.write(key, |transaction, source| {
            transaction.execute(
                "UPDATE sources SET synced_from = NULL, synced_until = NULL WHERE id = ?",
                [source],
            )?;
            Ok(())
        })
    }

    /// Keeps a reading of the present: its jobs, and a sample of each pool and share.
    /// `counts` has one item for each of the snapshot's pools.
    pub fn add_present(
        &mut self,
        key: &SourceKey,
        snapshot: &Snapshot,
        counts: &[JobCounts],
        recency: Recency,
        stretch: Option<SyncedSpan>,
    ) -> Result<Changes, Error> {
        self.write(key, |transaction, source| {
            extend_stretch(transaction, source, stretch)?;
            let labels =
                if recency == Recency::Files { labels(transaction, source)? } else { HashSet::new() };
            let is_new =
                |job: &&Job| labels.is_empty() || !labels.contains(&(submitted(job), job.id.clone()));
            let jobs = snapshot.jobs.iter().filter(is_new);
            let Changes(kept) = keep_jobs(transaction, source, jobs, recency != Recency::Files)?;
            let closed = close_vanished(transaction, source, snapshot, recency)?;
            samples::keep(transaction, source, snapshot, counts, recency)?;
            Ok(Changes(kept + closed))
        })
    }
}

pub(crate) fn submitted(job: &Job) -> i64 {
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

/// With their submit times. A saved job that has one of them for its id is here already, under its real id.
fn labels(transaction: &Transaction, source: i64) -> Result<HashSet<(i64, String)>, Cause> {
    let mut query =
        transaction.prepare("SELECT submitted, label FROM jobs WHERE source = ? AND label IS NOT NULL")?;
    Ok(query.query_map([source], |row| row.try_into())?.collect::<Result<_, _>>()?)
}

fn keep_jobs<'a>(
    transaction: &Transaction,
    source: i64,
    jobs: impl Iterator<Item = &'a Job>,
    is_present: bool,
) -> Result<Changes, Cause> {
    let mut keep = transaction.prepare(KEEP_JOB)?;
    let mut fill = transaction.prepare(FILL_JOB)?;
    let mut remove = transaction.prepare("DELETE FROM jobs WHERE source = ? AND submitted = ? AND id = ?")?;
    let (mut changed, unknown) = (0, JobFacts::default());
    let count = |number: u64| i64::try_from(number).unwrap_or(i64::MAX);
    for (job, record) in jobs.filter_map(|job| Some((job, JobRecord::from_job(job)?))) {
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
        let facts = job.facts.as_deref().unwrap_or(&unknown);
        let priority = job.places.iter().find(|place| place.pool == pool).and_then(|place| place.priority);
        let label =
            Some(&job.label).filter(|label| **label != id && (job.array.is_some() || job.part_of.is_some()));
        // An import may have known the job only by its label.
        if let Some(label) = label {
            remove.execute((source, submitted(job), label))?;
        }
        let values = params![
            source,
            submitted(job),
            id,
            started,
            ended,
            priority,
            facts.qos,
            facts.gpu_model,
            facts.nodes,
            facts.outcome,
            facts.exit_code,
            facts.array_or_run,
            facts.preempted,
            label,
            facts.requested,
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
            is_present,
        ];
        changed += match keep.execute(values)? {
            0 => fill.execute(&values[..FILL_VALUES])?,
            kept => kept,
        };
    }
    Ok(Changes(changed as u64))
}

/// An open job that the queue no longer has would stand in it for ever. One that ran is closed
/// when it was last seen; of one that waited, nothing can be learned.
fn close_vanished(
    transaction: &Transaction,
    source: i64,
    snapshot: &Snapshot,
    recency: Recency,
) -> Result<u64, Cause> {
    let now = snapshot.taken_at.as_second();
    let seen_at: Option<i64> =
        transaction.query_row("SELECT seen_at FROM sources WHERE id = ?", [source], |row| row.get(0))?;
    let is_outdated = match recency {
        Recency::Live => seen_at.is_some_and(|seen_at| (1..=OVERTAKEN_S).contains(&(seen_at - now))),
        Recency::Snapshot => seen_at > Some(now),
        Recency::Files => true,
    };
    if snapshot.visibility != Visibility::All || snapshot.is_partial || is_outdated {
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
                "UPDATE jobs SET ended = ?, outcome = 'vanished' WHERE source = ? AND submitted = ? AND id = ?",
                (seen_at.unwrap_or(0).min(now).max(*started), source, submitted, id),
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
