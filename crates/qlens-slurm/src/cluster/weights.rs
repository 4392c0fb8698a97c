//! The settings of `priority/multifactor`.

use crate::formats::fields::ConfigField as F;
use crate::formats::record::Record;

/// A factor's weight, and whether its value is taken as a share of the highest of any.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Weight {
    pub weight: f64,
    pub is_normalized: bool,
}

impl Weight {
    pub(crate) fn times(self, value: u64, highest: u64) -> f64 {
        self.weight * value as f64 / if self.is_normalized { highest.max(1) as f64 } else { 1.0 }
    }
}

#[derive(Debug, Clone)]
pub(crate) struct PriorityWeights {
    pub age: f64,
    /// Age counts in full from then on.
    pub max_age_s: i64,
    pub fair_share: f64,
    pub job_size: f64,
    pub favors_small: bool,
    pub is_size_relative_to_time: bool,
    pub association: Weight,
    pub partition: Weight,
    pub qos: Weight,
    /// By the name of a TRES, in lower case.
    pub tres: Vec<(String, Weight)>,
    /// `None` if usage does not decay.
    pub half_life_s: Option<i64>,
    /// How often usage and priorities are worked out anew.
    pub calc_period_s: i64,
    /// If not, fair share is by the classic formula.
    pub is_fair_tree: bool,
}

impl PriorityWeights {
    /// `None` under `priority/basic`, and for a reply that has no weights.
    pub(super) fn new(record: &Record<F>) -> Option<Self> {
        if record.raw(F::Priority).contains("basic") || !record.has(F::WeightAge) {
            return None;
        }
        let number = |field| record.float(field).unwrap_or(0.0);
        let flagged = |flag| record.lists(F::PriorityFlags, flag);
        let weight =
            |weight, flag| Weight { weight, is_normalized: !flagged("NO_NORMAL_ALL") && !flagged(flag) };
        let term = |term: &str| {
            let (name, number) = term.split_once('=')?;
            Some((name.trim().to_lowercase(), weight(number.parse().ok()?, "NO_NORMAL_TRES")))
        };
        let seconds =
            |field| record.time_limit(field).map(|time| time.as_secs()).filter(|seconds| *seconds > 0);
        Some(Self {
            age: number(F::WeightAge),
            max_age_s: seconds(F::MaxAge).unwrap_or(1),
            fair_share: number(F::WeightFairShare),
            job_size: number(F::WeightJobSize),
            favors_small: record.is_yes(F::FavorSmall),
            is_size_relative_to_time: flagged("SMALL_RELATIVE_TO_TIME"),
            association: weight(number(F::WeightAssociation), "NO_NORMAL_ASSOC"),
            partition: weight(number(F::WeightPartition), "NO_NORMAL_PART"),
            qos: weight(number(F::WeightQos), "NO_NORMAL_QOS"),
            tres: record.raw(F::WeightTres).split(',').filter_map(term).collect(),
            half_life_s: seconds(F::HalfLife),
            calc_period_s: seconds(F::CalcPeriod).unwrap_or(300),
            is_fair_tree: !flagged("NO_FAIR_TREE") && !flagged("DEPTH_OBLIVIOUS"),
        })
    }
}
