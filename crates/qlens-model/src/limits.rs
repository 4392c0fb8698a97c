//! The limits that bind one user, and how their share stands.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::zone::Rfc3339;
use crate::{Note, ShareKind};

#[derive(Debug, Clone, Default)]
pub struct UserLimits {
    pub rows: Vec<LimitRow>,
    pub access: Vec<Access>,
    pub notes: Vec<Note>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum LimitScope {
    #[default]
    Qos,
    Account,
    User,
    Partition,
    ClusterQueue,
    LocalQueue,
}

/// One limit or budget. Amounts are in the scheduler's units: for Slurm, minutes and MiB.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LimitRow {
    pub scope: LimitScope,
    pub name: String,
    /// The account that a user's limit, or a QOS's limit on each account, is counted in.
    pub account: Option<String>,
    /// The scheduler's word, such as `GrpTRESMins`.
    pub limit: String,
    /// The scheduler's word, such as `gres/gpu`; `None` for a limit on jobs or time.
    pub resource: Option<String>,
    pub flavor: Option<String>,
    /// `None` if it is hidden, and for a limit on each job.
    pub used: Option<f64>,
    pub max: f64,
    /// Whether it holds for each job alone, so that nothing is used of it.
    pub per_job: bool,
    /// When a budget runs out if jobs go on spending as they do now.
    #[schemars(with = "Option<Rfc3339>")]
    pub exhausted_at: Option<Timestamp>,
    /// Most first.
    pub used_by: Vec<UserAmount>,
    /// What it allows, in a few words: `4 GPUs for each user`.
    pub text: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct UserAmount {
    pub user: String,
    pub amount: f64,
}

impl UserAmount {
    /// Each user's sum, most first.
    pub fn sums<'a>(amounts: impl Iterator<Item = (&'a str, f64)>) -> Vec<Self> {
        let mut sums = std::collections::BTreeMap::<&str, f64>::new();
        amounts
            .filter(|(_, amount)| *amount > 0.0)
            .for_each(|(user, amount)| *sums.entry(user).or_default() += amount);
        let mut all =
            Vec::from_iter(sums.into_iter().map(|(user, amount)| Self { user: user.into(), amount }));
        all.sort_by(|a, b| b.amount.total_cmp(&a.amount));
        all
    }
}

/// An account, QOS or LocalQueue that the user may submit to.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Access {
    pub scope: LimitScope,
    pub name: String,
    pub is_default: bool,
    /// What comes with it, such as `preemptible; charged 2×`.
    pub text: String,
}

/// How one of a user's accounts stands among those of the same parent.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ShareStanding {
    pub kind: ShareKind,
    pub name: String,
    pub parent: String,
    /// Its part of their recent use, from 0 to 1.
    pub used: f64,
    /// Its part of their shares.
    pub entitled: f64,
    /// For one that is over: when it is level, if it stops now and the others go on as they have.
    #[schemars(with = "Option<Rfc3339>")]
    pub level_at: Option<Timestamp>,
}
