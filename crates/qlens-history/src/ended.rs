//! Finding a job that the scheduler no longer lists.

use jiff::SignedDuration;
use qlens_model::{Job, JobFacts, JobState, Place};
use rusqlite::{Connection, Row};

use crate::error::Cause;
use crate::instant;
use crate::reading::count;

/// It takes no index, since it is asked only where nothing else knows the job. A Workload's id begins with its namespace.
const NAMED: &str = "
    WITH newest AS (
        SELECT submitted, id, user, array_or_run FROM jobs
        WHERE source = ?1 AND ended IS NOT NULL AND ?2 IN (id, label, array_or_run, name, account || '/' || name)
        ORDER BY ?2 IN (id, label, array_or_run) DESC, submitted DESC LIMIT 1)
    SELECT jobs.id, label, name, jobs.user, account, pool, tasks, gpus, request, time_limit_s, jobs.submitted, eligible,
        started, ended, outcome, exit_code, jobs.array_or_run
    FROM newest CROSS JOIN jobs
    WHERE source = ?1 AND ended IS NOT NULL AND jobs.user IS newest.user
        AND (jobs.id = newest.id OR jobs.array_or_run = newest.array_or_run)
    ORDER BY jobs.submitted, jobs.id";

pub(crate) fn named(connection: &Connection, source: Option<i64>, typed: &str) -> Result<Vec<Job>, Cause> {
    Ok(connection.prepare(NAMED)?.query_map((source, typed), job)?.collect::<Result<_, _>>()?)
}

fn job(row: &Row) -> rusqlite::Result<Job> {
    let (id, label): (String, Option<String>) = (row.get("id")?, row.get("label")?);
    let time = |column| row.get(column).map(instant);
    let facts = JobFacts {
        outcome: row.get("outcome")?,
        exit_code: row.get("exit_code")?,
        array_or_run: row.get("array_or_run")?,
        ..JobFacts::default()
    };
    Ok(Job {
        label: label.unwrap_or_else(|| id.clone()),
        id,
        name: row.get("name")?,
        user: row.get("user")?,
        account: row.get("account")?,
        state: JobState::Ended,
        places: vec![Place { pool: row.get("pool")?, ..Place::default() }],
        tasks: count(row, 6)?.unwrap_or(1),
        gpus: count(row, 7)?,
        request: row.get("request")?,
        time_limit: row.get::<_, Option<i64>>("time_limit_s")?.map(SignedDuration::from_secs),
        submitted: time("submitted")?,
        eligible: time("eligible")?,
        started: time("started")?,
        ended: time("ended")?,
        facts: Some(facts.into()),
        ..Job::default()
    })
}
