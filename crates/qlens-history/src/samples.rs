//! Samples of pools and shares, from which trends are drawn.

use std::path::PathBuf;

use jiff::Timestamp;
use qlens_model::{Pool, PoolPoint, PoolSample, Samples, SharePoint, ShareSample, Snapshot};
use rusqlite::{Connection, Row, Transaction};

use crate::error::Cause;
use crate::file::source_id;
use crate::{History, Recency, SourceKey, instant};

/// The jobs of one pool, counted. `None` is unknown.
#[derive(Debug, Clone, Copy)]
pub struct JobCounts {
    pub running: Option<u64>,
    pub waiting: Option<u64>,
    pub oldest_wait_s: Option<i64>,
}

/// One source's samples. The file is opened only when they are asked for.
pub struct StoredSamples {
    pub path: PathBuf,
    pub key: SourceKey,
    /// Shares are kept under people's real names, which the reading may have replaced.
    pub with_shares: bool,
}

impl StoredSamples {
    fn select<T>(
        &self,
        query: impl FnOnce(&Connection, Option<i64>) -> rusqlite::Result<Vec<T>>,
    ) -> Result<Vec<T>, qlens_model::Error> {
        let read = |history: History| {
            history.read(|connection| Ok(query(connection, source_id(connection, &self.key)?)?))
        };
        // The cause names the file, which is not for a server's viewers to know.
        History::open(&self.path)
            .and_then(|history| history.map_or(Ok(Vec::new()), read))
            .map_err(|_| qlens_model::Error::Unavailable("the history cannot be read just now".into()))
    }
}

fn bound(since: Option<Timestamp>) -> i64 {
    since.map_or(i64::MIN, Timestamp::as_second)
}

impl Samples for StoredSamples {
    fn of_pools(&self, since: Option<Timestamp>) -> Result<Vec<PoolSample>, qlens_model::Error> {
        let sample = |row: &Row| {
            let (at, pool, total, busy, waiting) = row.try_into()?;
            Ok(PoolSample {
                pool,
                point: PoolPoint { at: instant(at).unwrap_or_default(), total, busy, waiting },
            })
        };
        let query = "SELECT at, pool, total, busy, waiting FROM pool_samples WHERE source = ? AND at >= ? ORDER BY at";
        self.select(|connection, source| {
            connection.prepare(query)?.query_map((source, bound(since)), sample)?.collect()
        })
    }

    fn of_shares(
        &self,
        parent: Option<&str>,
        since: Option<Timestamp>,
    ) -> Result<Vec<ShareSample>, qlens_model::Error> {
        if !self.with_shares {
            return Err(qlens_model::Error::Unavailable(
                "the history has the names that this server hides".into(),
            ));
        }
        let sample = |row: &Row| {
            let (at, name, used) = row.try_into()?;
            let point = SharePoint { at: instant(at).unwrap_or_default(), used };
            Ok(ShareSample { parent: parent.map(str::to_owned), name, point })
        };
        let query = "SELECT at, name, used FROM share_samples WHERE source = ? AND parent = ? AND at >= ? ORDER BY at";
        self.select(|connection, source| {
            connection
                .prepare(query)?
                .query_map((source, parent.unwrap_or(""), bound(since)), sample)?
                .collect()
        })
    }
}

pub(crate) fn keep(
    transaction: &Transaction,
    source: i64,
    snapshot: &Snapshot,
    counts: &[JobCounts],
    recency: Recency,
) -> Result<(), Cause> {
    let period_start = |period_s: i64| snapshot.taken_at.as_second() / period_s * period_s;
    let mut keep_size = transaction.prepare("INSERT OR REPLACE INTO pools VALUES (?, ?, ?, ?, ?)")?;
    let mut keep_pool =
        transaction.prepare("INSERT OR REPLACE INTO pool_samples VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)")?;
    for (pool, &JobCounts { running, waiting, oldest_wait_s }) in snapshot.pools.iter().zip(counts) {
        let Pool { name, unit, capacity, overlaps, .. } = pool;
        let [total, online, busy, free, running, waiting] =
            [capacity.total, capacity.online, capacity.busy, capacity.free, running, waiting]
                .map(|count| i64::try_from(count?).ok());
        if total.is_some() {
            keep_size.execute((source, name, unit.noun(), total, serde_json::json!(overlaps).to_string()))?;
        } else if recency == Recency::Files {
            // A saved list of jobs says nothing of how the pool stands now.
            continue;
        }
        let at = period_start(PoolSample::PERIOD_S);
        keep_pool.execute((source, at, name, total, online, busy, free, running, waiting, oldest_wait_s))?;
    }
    let mut keep_share = transaction.prepare("INSERT OR IGNORE INTO share_samples VALUES (?, ?, ?, ?, ?)")?;
    let at = period_start(ShareSample::period_s(snapshot));
    for ShareSample { parent, name, point } in ShareSample::all(snapshot) {
        keep_share.execute((source, parent.unwrap_or_default(), at, name, point.used))?;
    }
    Ok(())
}
