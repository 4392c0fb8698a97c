//! Turns records into numbers: a size in the pool's unit, and the groups of jobs that each resembles.

use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};

use fnv::FnvHasher;
use qlens_model::{JobRecord, PoolSize, Unit};
use serde::{Deserialize, Serialize};

/// Names a group of jobs. It is a hash, so a stored model holds no user's or job's name.
pub(crate) type GroupKey = u64;

/// The pools that share the same nodes.
pub(crate) const MACHINE: usize = 0;
pub(crate) const POOL: usize = 1;
/// A like size and limit in one pool.
pub(crate) const CLASS: usize = 2;
/// The same name, size and limit, from anyone.
pub(crate) const KIND: usize = 3;
pub(crate) const ACCOUNT: usize = 4;
pub(crate) const USER: usize = 5;
/// The same kind from the same user.
pub(crate) const REQUEST: usize = 6;
pub(crate) const GROUPS: usize = 7;

/// A job without its outcome, which therefore cannot leak into a forecast. Times are in seconds.
#[derive(Debug, Clone, Copy)]
pub(crate) struct EncodedJob {
    pub(crate) keys: [GroupKey; GROUPS],
    /// The machine's nominal size.
    pub(crate) capacity: Option<f32>,
    pub(crate) size: f32,
    pub(crate) tasks: f32,
    pub(crate) limit: Option<f32>,
    pub(crate) eligible: i64,
}

/// When a job started and ended, in Unix seconds, never out of order.
#[derive(Debug, Clone, Copy)]
pub(crate) struct StartAndEnd {
    pub(crate) started: Option<i64>,
    pub(crate) ended: Option<i64>,
}

impl StartAndEnd {
    pub(crate) fn of(record: &JobRecord) -> Self {
        let eligible = record.eligible.as_second();
        let started = record.started.map(|at| at.as_second().max(eligible));
        Self { started, ended: record.ended.map(|at| at.as_second().max(started.unwrap_or(eligible))) }
    }
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
enum SizeUnit {
    Gpus,
    Cpus,
    Jobs,
}

/// The nodes that one or more pools have.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
struct Machine {
    key: GroupKey,
    counts: SizeUnit,
    capacity: Option<f32>,
}

/// Encodes jobs, knowing the machine behind each pool.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct JobEncoder(BTreeMap<String, Machine>);

impl JobEncoder {
    pub(crate) fn new(pools: &[PoolSize]) -> Self {
        let machine = |pool: &PoolSize| {
            let twins = pools.iter().filter(|other| {
                (other.unit, other.total) == (pool.unit, pool.total) && pool.overlaps.contains(&other.name)
            });
            let first = twins.map(|twin| &twin.name).fold(&pool.name, Ord::min);
            let counts = match pool.unit {
                Unit::Gpu => SizeUnit::Gpus,
                Unit::Cpu => SizeUnit::Cpus,
                Unit::Runner => SizeUnit::Jobs,
            };
            let capacity = pool.total.filter(|&total| total > 0).map(|total| total as f32);
            Machine { key: key((MACHINE, first)), counts, capacity }
        };
        Self(pools.iter().map(|pool| (pool.name.clone(), machine(pool))).collect())
    }

    pub(crate) fn encode(&self, record: &JobRecord) -> EncodedJob {
        let unlisted =
            || Machine { key: key((MACHINE, &record.pool)), counts: SizeUnit::Jobs, capacity: None };
        let machine = self.0.get(&record.pool).copied().unwrap_or_else(unlisted);
        let size = match machine.counts {
            SizeUnit::Gpus => record.gpus.unwrap_or(0),
            SizeUnit::Cpus => record.cpus.unwrap_or(1),
            SizeUnit::Jobs => 1,
        };
        let limit = record.time_limit.map(|limit| limit.as_secs()).filter(|&limit| limit > 0);
        let size_class = size.checked_ilog(4);
        let limit_class =
            limit.map(|limit| [1800, 7200, 28_800, 86_400].partition_point(|&edge| edge < limit));

        let mut keys = [machine.key; GROUPS];
        keys[POOL] = key((POOL, &record.pool));
        keys[CLASS] = key((CLASS, keys[POOL], size_class, limit_class));
        keys[KIND] = key((KIND, keys[POOL], &record.name, size, limit));
        keys[ACCOUNT] = key((ACCOUNT, machine.key, &record.account));
        keys[USER] = key((USER, machine.key, &record.user));
        keys[REQUEST] = key((REQUEST, keys[KIND], &record.user));
        EncodedJob {
            keys,
            capacity: machine.capacity,
            size: size as f32,
            tasks: record.tasks.max(1) as f32,
            limit: limit.map(|limit| limit as f32),
            eligible: record.eligible.as_second(),
        }
    }
}

/// FNV, because keys are stored and the standard hasher may change between releases.
fn key(parts: impl Hash) -> GroupKey {
    let mut hasher = FnvHasher::default();
    parts.hash(&mut hasher);
    hasher.finish()
}

#[cfg(test)]
mod tests {
    /// `Hash` does not promise which bytes it writes. If they change, so must the format of a stored model.
    #[test]
    fn a_key_is_the_same_in_every_release() {
        assert_eq!(super::key((1_usize, "gpu", Some(8_u64))), 11048178616045247798);
    }
}
