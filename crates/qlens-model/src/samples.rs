//! Pools and shares as a history keeps them.

use std::collections::HashMap;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::zone::Rfc3339;
use crate::{Error, Share, Snapshot};

/// The samples that a history keeps of one source, oldest first.
pub trait Samples: Send + Sync {
    fn of_pools(&self, since: Option<Timestamp>) -> Result<Vec<PoolSample>, Error>;

    /// Of the children of `parent`, or of the roots.
    fn of_shares(&self, parent: Option<&str>, since: Option<Timestamp>) -> Result<Vec<ShareSample>, Error>;
}

/// One pool at one instant of the past.
#[derive(Debug, Clone)]
pub struct PoolSample {
    pub pool: String,
    pub point: PoolPoint,
}

/// The highest of each value within one step.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
pub struct PoolPoint {
    #[schemars(with = "Rfc3339")]
    pub at: Timestamp,
    pub total: Option<f64>,
    pub busy: Option<f64>,
    pub waiting: Option<f64>,
}

/// One node of the share tree at one instant of the past.
#[derive(Debug, Clone)]
pub struct ShareSample {
    pub parent: Option<String>,
    pub name: String,
    pub point: SharePoint,
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
pub struct SharePoint {
    #[schemars(with = "Rfc3339")]
    pub at: Timestamp,
    /// The usage that counts against it: `effective_usage` where there is one, and else `share`.
    pub used: f64,
}

impl PoolSample {
    /// Pools are sampled no more often than this, however often they are read.
    pub const PERIOD_S: i64 = 300;
}

impl ShareSample {
    /// A tree of thousands would otherwise outweigh the rest of the history.
    pub fn period_s(snapshot: &Snapshot) -> i64 {
        if snapshot.shares.as_ref().is_some_and(|shares| shares.len() > 100) {
            3600
        } else {
            PoolSample::PERIOD_S
        }
    }

    /// A name that stands twice under one parent, once for each partition, has no one value.
    pub fn all(snapshot: &Snapshot) -> Vec<Self> {
        let shares = snapshot.shares.iter().flatten();
        let mut counts: HashMap<_, usize> = HashMap::new();
        shares.clone().for_each(|share| *counts.entry((&share.parent, &share.name)).or_default() += 1);
        let sample = |share: &Share| {
            let used = share.details.get(Share::EFFECTIVE_USAGE).unwrap_or(share.share)?;
            let point = SharePoint { at: snapshot.taken_at, used };
            Some(Self { parent: share.parent.clone(), name: share.name.clone(), point })
        };
        shares.filter(|share| counts[&(&share.parent, &share.name)] == 1).filter_map(sample).collect()
    }
}
