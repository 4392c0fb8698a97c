//! The keys of slurm.conf itself.

use super::{SettingEffect, SettingValue, entry_for};
use crate::cluster::{Backfill, Cluster, SlurmConf};
use crate::formats::fields::ConfigField as F;
use crate::formats::record::Record;

#[derive(Clone, Copy)]
enum Form {
    Count,
    Time,
    OneOf(&'static [&'static str]),
    /// Any of these words. Others may stay as the site has them.
    Flags(&'static [&'static str]),
    /// The same, each with a number.
    Numbers(&'static [&'static str]),
    TresWeights,
    PreemptMode,
}

#[rustfmt::skip]
const PRIORITY_FLAGS: [&str; 8] = [
    "NO_FAIR_TREE", "SMALL_RELATIVE_TO_TIME", "MAX_TRES", "NO_NORMAL_ALL", "NO_NORMAL_ASSOC", "NO_NORMAL_PART",
    "NO_NORMAL_QOS", "NO_NORMAL_TRES",
];

const KEYS: [(&str, (F, Form)); 17] = [
    ("PriorityWeightAge", (F::WeightAge, Form::Count)),
    ("PriorityWeightAssoc", (F::WeightAssociation, Form::Count)),
    ("PriorityWeightFairshare", (F::WeightFairShare, Form::Count)),
    ("PriorityWeightJobSize", (F::WeightJobSize, Form::Count)),
    ("PriorityWeightPartition", (F::WeightPartition, Form::Count)),
    ("PriorityWeightQOS", (F::WeightQos, Form::Count)),
    ("PriorityWeightTRES", (F::WeightTres, Form::TresWeights)),
    ("PriorityMaxAge", (F::MaxAge, Form::Time)),
    ("PriorityDecayHalfLife", (F::HalfLife, Form::Time)),
    ("PriorityCalcPeriod", (F::CalcPeriod, Form::Time)),
    ("PriorityFavorSmall", (F::FavorSmall, Form::OneOf(&["YES", "NO"]))),
    ("PriorityFlags", (F::PriorityFlags, Form::Flags(&PRIORITY_FLAGS))),
    ("SchedulerType", (F::Scheduler, Form::OneOf(&["sched/backfill", "sched/builtin"]))),
    ("SchedulerParameters", (F::SchedulerParameters, Form::Numbers(&Backfill::PARAMETERS))),
    ("PreemptType", (F::Preempt, Form::OneOf(&["preempt/none", "preempt/qos", "preempt/partition_prio"]))),
    ("PreemptMode", (F::PreemptMode, Form::PreemptMode)),
    ("PreemptExemptTime", (F::PreemptExemptTime, Form::Time)),
];

/// The value as `scontrol show config` would print it, in place of `present`.
fn checked(cluster: &Cluster, form: Form, value: SettingValue, present: &str) -> Result<String, String> {
    let is_present = |item: &str| SettingValue(present).items().any(|own| own.eq_ignore_ascii_case(item));
    let each = |check: &dyn Fn(&str) -> Result<String, String>| {
        let items = value.items().map(|item| if is_present(item) { Ok(item.into()) } else { check(item) });
        items.collect::<Result<Vec<_>, _>>().map(|items| items.join(","))
    };
    match form {
        Form::Count => value.count().map(|count| count.to_string()),
        Form::Time => value.time().map(|_| value.0.into()),
        Form::OneOf(words) => value.one_of(words).map(Into::into),
        Form::PreemptMode => value.preempt_mode().map(|_| value.0.to_uppercase()),
        Form::Flags(flags) => each(&|item| SettingValue(item).one_of(flags).map(Into::into)),
        Form::Numbers(names) => each(&|item| {
            let (name, number) = item.split_once('=').unwrap_or((item, ""));
            Ok(format!("{}={}", SettingValue(name).one_of(names)?, SettingValue(number).count()?))
        }),
        Form::TresWeights => each(&|item| {
            let (name, weight) = item.split_once('=').ok_or("give weights such as gres/gpu=1000")?;
            Ok(format!("{}={}", cluster.tres_named(name)?, SettingValue(weight).count()?))
        }),
    }
}

pub(super) fn set(cluster: &mut Cluster, key: &str, value: SettingValue) -> Result<SettingEffect, String> {
    let (key, (field, form)) = *entry_for(key, &KEYS)?;
    let old = cluster.config.as_ref().ok_or("slurm.conf was not read")?;
    let is_for_priority = key.starts_with("Priority");
    if is_for_priority && old.weights.is_none() {
        return Err("this cluster does not use priority/multifactor".into());
    }
    let mut record = Record::default();
    record.set(field, &checked(cluster, form, value, old.record.raw(field))?);
    old.record.iter().for_each(|(field, value)| record.set(field, value));
    let new = SlurmConf::new(&record);
    // A partition shows the cluster's mode where it has none of its own.
    for partition in cluster.partitions.iter_mut().filter(|own| own.preempt_mode == old.preempt_mode) {
        partition.preempt_mode = new.preempt_mode;
    }
    cluster.config = Some(new);
    Ok(if is_for_priority { SettingEffect::Priorities } else { SettingEffect::Other })
}
