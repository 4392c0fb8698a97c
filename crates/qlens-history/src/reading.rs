//! What the history knows of a source.

use std::collections::{BTreeMap, HashSet};

use jiff::SignedDuration;
use qlens_forecast::Model;
use qlens_model::{JobFacts, JobRecord, PoolSize, Unit};
use rusqlite::{OptionalExtension, Row};

use crate::file::source_id;
use crate::{Error, History, SourceKey, SyncedSpan, instant};

/// So many of the newest tell of pools that nothing else does.
const JOBS_THAT_DESCRIBE_POOLS: u32 = 100_000;

impl History {
    pub fn sources(&self) -> Result<Vec<SourceKey>, Error> {
        self.read(|connection| {
            let mut query = connection.prepare("SELECT kind, name FROM sources ORDER BY id")?;
            Ok(query
                .query_map([], |row| Ok(SourceKey { kind: row.get(0)?, name: row.get(1)? }))?
                .collect::<Result<_, _>>()?)
        })
    }

    pub fn synced(&self, key: &SourceKey) -> Result<Option<SyncedSpan>, Error> {
        self.read(|connection| {
            let query = "SELECT synced_from, synced_until FROM sources WHERE kind = ? AND name = ?";
            let ends =
                connection.query_row(query, (&key.kind, &key.name), |row| row.try_into()).optional()?;
            Ok(ends
                .and_then(|(from, until)| Some(SyncedSpan { from: instant(from)?, until: instant(until)? })))
        })
    }

    /// `None` also for a model of another release, which the next training replaces.
    pub fn model(&self, key: &SourceKey) -> Result<Option<Model>, Error> {
        self.read(|connection| {
            let query = "SELECT model FROM sources WHERE kind = ? AND name = ?";
            let bytes: Option<Option<Vec<u8>>> =
                connection.query_row(query, (&key.kind, &key.name), |row| row.get(0)).optional()?;
            Ok(bytes.flatten().and_then(|bytes| Model::from_bytes(&bytes).ok()))
        })
    }

    pub fn job_count(&self, key: &SourceKey) -> Result<u64, Error> {
        self.read(|connection| {
            let count: i64 = connection.query_row(
                "SELECT count(*) FROM jobs WHERE source = ?",
                [source_id(connection, key)?],
                |row| row.get(0),
            )?;
            Ok(count.unsigned_abs())
        })
    }

    /// The newest `most`, oldest first.
    pub fn jobs(&self, key: &SourceKey, most: Option<u32>) -> Result<Vec<JobRecord>, Error> {
        self.newest(key, most, record)
    }

    /// The same, each with its QOS and GPU model.
    pub(crate) fn jobs_with_facts(
        &self,
        key: &SourceKey,
        most: u32,
    ) -> Result<Vec<(JobRecord, JobFacts)>, Error> {
        self.newest(key, Some(most), |row| {
            Ok((
                record(row)?,
                JobFacts { qos: row.get("qos")?, gpu_model: row.get("gpu_model")?, ..JobFacts::default() },
            ))
        })
    }

    fn newest<T>(
        &self,
        key: &SourceKey,
        most: Option<u32>,
        job: impl FnMut(&Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>, Error> {
        self.read(|connection| {
            let mut query = connection.prepare(
                "SELECT id, pool, user, account, name, gpus, cpus, tasks, time_limit_s, eligible, started, ended,
                    qos, gpu_model, nodes
                 FROM jobs WHERE source = ? ORDER BY submitted DESC, id DESC LIMIT ?",
            )?;
            let bounds = (source_id(connection, key)?, most.map_or(-1, i64::from));
            let mut jobs: Vec<T> = query.query_map(bounds, job)?.collect::<Result<_, _>>()?;
            jobs.reverse();
            Ok(jobs)
        })
    }

    /// A pool that no reading has described, as after an import of accounting, is judged by its jobs.
    pub fn pool_sizes(&self, key: &SourceKey) -> Result<Vec<PoolSize>, Error> {
        let size = |row: &Row| {
            let noun: String = row.get(1)?;
            Ok(PoolSize {
                name: row.get(0)?,
                unit: [Unit::Gpu, Unit::Runner]
                    .into_iter()
                    .find(|unit| unit.noun() == noun)
                    .unwrap_or(Unit::Cpu),
                total: count(row, 2)?,
                overlaps: serde_json::from_str(&row.get::<_, String>(3)?).unwrap_or_default(),
            })
        };
        let mut pools: Vec<PoolSize> = self.read(|connection| {
            let mut query =
                connection.prepare("SELECT name, unit, total, overlaps FROM pools WHERE source = ?")?;
            Ok(query.query_map([source_id(connection, key)?], size)?.collect::<Result<_, _>>()?)
        })?;
        let mut inferred = self.pools_by_their_jobs(key)?;
        inferred.retain(|pool| pools.iter().all(|described| described.name != pool.name));
        pools.append(&mut inferred);
        Ok(pools)
    }

    /// Two pools overlap if a third of the host lists of one have also run jobs of the other.
    fn pools_by_their_jobs(&self, key: &SourceKey) -> Result<Vec<PoolSize>, Error> {
        let jobs = self.newest(key, Some(JOBS_THAT_DESCRIBE_POOLS), |row| {
            Ok((record(row)?, row.get::<_, Option<String>>("nodes")?))
        })?;
        let mut pools = BTreeMap::<&str, (Unit, HashSet<&str>)>::new();
        for (job, nodes) in jobs.iter().filter(|(job, _)| job.cpus.is_some()) {
            let (unit, hosts) = pools.entry(&job.pool).or_insert((Unit::Cpu, HashSet::new()));
            *unit = if job.gpus > Some(0) { Unit::Gpu } else { *unit };
            hosts.extend(nodes.as_deref());
        }
        let pool = |(name, (unit, hosts)): (&&str, &(Unit, HashSet<&str>))| {
            let overlaps = pools.iter().filter(|(other, (_, theirs))| {
                let shared = hosts.intersection(theirs).count();
                *other != name && shared > 0 && 3 * shared >= hosts.len().min(theirs.len())
            });
            let overlaps = overlaps.map(|(other, _)| (*other).to_owned()).collect();
            PoolSize { name: (*name).to_owned(), unit: *unit, total: None, overlaps }
        };
        Ok(pools.iter().map(pool).collect())
    }
}

pub(crate) fn count(row: &Row, column: usize) -> rusqlite::Result<Option<u64>> {
    Ok(row.get::<_, Option<i64>>(column)?.map(i64::unsigned_abs))
}

fn record(row: &Row) -> rusqlite::Result<JobRecord> {
    Ok(JobRecord {
        id: row.get(0)?,
        pool: row.get(1)?,
        user: row.get(2)?,
        account: row.get(3)?,
        name: row.get(4)?,
        gpus: count(row, 5)?,
        cpus: count(row, 6)?,
        tasks: count(row, 7)?.unwrap_or(1),
        time_limit: row.get::<_, Option<i64>>(8)?.map(SignedDuration::from_secs),
        eligible: instant(row.get(9)?).unwrap_or_default(),
        started: instant(row.get(10)?),
        ended: instant(row.get(11)?),
    })
}
