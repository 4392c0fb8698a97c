//! Going through the jobs of a stretch of time, without holding them or reading any others.

use std::path::PathBuf;

use jiff::{SignedDuration, Timestamp};
use qlens_model::{Job, PastJob, PastJobs, PastRun};
use rusqlite::{Connection, Row};

use crate::error::Cause;
use crate::file::source_id;
use crate::reading::count;
use crate::{History, SourceKey, ended, instant};

/// SQLite uses the index only for a condition that is written as in `migrations/3.sql`.
const SINCE: &str = "
    SELECT id, pool, user, account, gpus, cpus, tasks, eligible, started, ended FROM jobs
    WHERE source = ?1 AND submitted >= ?2 - 3600 AND eligible >= ?2
    UNION ALL
    SELECT id, pool, user, account, gpus, cpus, tasks, eligible, started, ended FROM jobs INDEXED BY late_jobs
    WHERE source = ?1 AND submitted < ?2 - 3600 AND eligible >= ?2 AND eligible > submitted + 3600";

const RUNS: &str = "
    SELECT id, pool, user, account, gpus, cpus, tasks, eligible, started, ended,
        time_limit_s, priority, qos, gpu_model, requested, outcome
    FROM jobs WHERE source = ?1 AND (ended IS NULL OR ended >= ?2)";

/// One source's jobs. The file is opened only when they are asked for.
pub struct StoredJobs {
    pub path: PathBuf,
    pub key: SourceKey,
}

impl StoredJobs {
    fn read(
        &self,
        query: impl FnOnce(&Connection, Option<i64>) -> Result<(), Cause>,
    ) -> Result<(), qlens_model::Error> {
        let read = |history: History| {
            history.read(|connection| query(connection, source_id(connection, &self.key)?))
        };
        History::open(&self.path)
            .and_then(|history| history.map_or(Ok(()), read))
            .map_err(|cause| qlens_model::Error::Unavailable(cause.to_string()))
    }
}

impl PastJobs for StoredJobs {
    fn ended(&self, typed: &str) -> Result<Vec<Job>, qlens_model::Error> {
        let mut jobs = Vec::new();
        self.read(|connection, source| ended::named(connection, source, typed).map(|found| jobs = found))?;
        Ok(jobs)
    }

    fn each(
        &self,
        since: Option<Timestamp>,
        visit: &mut dyn FnMut(PastJob),
    ) -> Result<(), qlens_model::Error> {
        self.read(|connection, source| each(connection, source, since, visit))
    }

    fn each_run(
        &self,
        since: Option<Timestamp>,
        visit: &mut dyn FnMut(PastRun),
    ) -> Result<(), qlens_model::Error> {
        self.read(|connection, source| {
            let mut query = connection.prepare(RUNS)?;
            let mut rows = query.query((source, since.unwrap_or(Timestamp::MIN).as_second()))?;
            while let Some(row) = rows.next()? {
                visit(run(row)?);
            }
            Ok(())
        })
    }
}

fn each(
    connection: &Connection,
    source: Option<i64>,
    since: Option<Timestamp>,
    visit: &mut dyn FnMut(PastJob),
) -> Result<(), Cause> {
    let mut query = connection.prepare(SINCE)?;
    let mut rows = query.query((source, since.unwrap_or(Timestamp::MIN).as_second()))?;
    while let Some(row) = rows.next()? {
        visit(job(row)?);
    }
    Ok(())
}

fn job<'a>(row: &'a Row) -> rusqlite::Result<PastJob<'a>> {
    Ok(PastJob {
        id: row.get_ref(0)?.as_str()?,
        pool: row.get_ref(1)?.as_str()?,
        user: row.get_ref(2)?.as_str_or_null()?,
        account: row.get_ref(3)?.as_str_or_null()?,
        gpus: count(row, 4)?,
        cpus: count(row, 5)?,
        tasks: count(row, 6)?.unwrap_or(1),
        eligible: instant(row.get(7)?).unwrap_or_default(),
        started: instant(row.get(8)?),
        ended: instant(row.get(9)?),
    })
}

fn run<'a>(row: &'a Row) -> rusqlite::Result<PastRun<'a>> {
    Ok(PastRun {
        job: job(row)?,
        time_limit: row.get::<_, Option<i64>>(10)?.map(SignedDuration::from_secs),
        priority: row.get(11)?,
        qos: row.get_ref(12)?.as_str_or_null()?,
        gpu_model: row.get_ref(13)?.as_str_or_null()?,
        requested: row.get_ref(14)?.as_str_or_null()?,
        outcome: row.get_ref(15)?.as_str_or_null()?,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::file::MIGRATIONS;

    #[test]
    fn a_job_counts_once_from_when_it_joined_the_line_however_early_it_was_submitted() {
        let connection = Connection::open_in_memory().unwrap();
        connection.execute_batch(&MIGRATIONS.concat()).unwrap();
        connection.execute("INSERT INTO sources (kind, name) VALUES ('slurm', 'lab')", []).unwrap();
        let insert = "INSERT INTO jobs (source, submitted, eligible, id, pool, name, tasks, request)
                      VALUES (1, ?1, ?2, ?1 || '-' || ?2, '', '', 1, '')";
        let (submits, joins) = ([0, 6399, 6400, 6401, 10_000], [9999, 10_000, 20_000]);
        for times in submits.into_iter().flat_map(|submitted| joins.map(|joined| (submitted, joined))) {
            connection.execute(insert, times).unwrap();
        }
        let found = |since: Option<i64>| {
            let mut count = 0;
            each(&connection, Some(1), instant(since), &mut |_| count += 1).unwrap();
            count
        };
        assert_eq!([None, Some(10_000), Some(10_001), Some(20_001)].map(found), [15, 10, 5, 0]);
    }
}
