//! What `sacctmgr modify` sets on a QOS or an account, under its own names.

use qlens_model::{ShareKind, words};
use qlens_sbatch::{parse_amount, parse_mebibytes};

use super::{SettingEffect, SettingValue, entry_for};
use crate::cluster::{Cluster, LimitSet};
use crate::limit::{Measure, Scope};

#[derive(Clone, Copy)]
enum AccountingKey {
    /// A limit on a number, or on minutes of wall time.
    Single(Scope, fn() -> Measure),
    /// A list of limits by TRES.
    ByTres(Scope, fn(String) -> Measure),
    Priority,
    Preempt,
    PreemptMode,
    UsageFactor,
    Shares,
}
use AccountingKey::{ByTres, Single};

const SHARED_KEYS: [(&str, AccountingKey); 10] = [
    ("GrpTRES", ByTres(Scope::Group, Measure::Tres)),
    ("GrpTRESMins", ByTres(Scope::Group, Measure::Minutes)),
    ("GrpJobs", Single(Scope::Group, || Measure::RunningJobs)),
    ("GrpSubmitJobs", Single(Scope::Group, || Measure::SubmittedJobs)),
    ("MaxTRES", ByTres(Scope::Job, Measure::Tres)),
    ("MaxTRESPerJob", ByTres(Scope::Job, Measure::Tres)),
    ("MaxTRESPerNode", ByTres(Scope::Node, Measure::Tres)),
    ("MaxTRESMinsPerJob", ByTres(Scope::Job, Measure::Minutes)),
    ("MaxWall", Single(Scope::Job, || Measure::WallTime)),
    ("MaxWallDurationPerJob", Single(Scope::Job, || Measure::WallTime)),
];
const QOS_KEYS: [(&str, AccountingKey); 15] = [
    ("MaxTRESPerUser", ByTres(Scope::User, Measure::Tres)),
    ("MaxTRESPU", ByTres(Scope::User, Measure::Tres)),
    ("MaxTRESPerAccount", ByTres(Scope::Account, Measure::Tres)),
    ("MaxTRESPA", ByTres(Scope::Account, Measure::Tres)),
    ("MinTRESPerJob", ByTres(Scope::LeastJob, Measure::Tres)),
    ("MaxJobsPerUser", Single(Scope::User, || Measure::RunningJobs)),
    ("MaxJobsPU", Single(Scope::User, || Measure::RunningJobs)),
    ("MaxJobsPerAccount", Single(Scope::Account, || Measure::RunningJobs)),
    ("MaxJobsPA", Single(Scope::Account, || Measure::RunningJobs)),
    ("MaxSubmitJobsPerUser", Single(Scope::User, || Measure::SubmittedJobs)),
    ("MaxSubmitJobsPerAccount", Single(Scope::Account, || Measure::SubmittedJobs)),
    ("Priority", AccountingKey::Priority),
    ("Preempt", AccountingKey::Preempt),
    ("PreemptMode", AccountingKey::PreemptMode),
    ("UsageFactor", AccountingKey::UsageFactor),
];
const ACCOUNT_KEYS: [(&str, AccountingKey); 4] = [
    ("MaxJobs", Single(Scope::User, || Measure::RunningJobs)),
    ("MaxSubmitJobs", Single(Scope::User, || Measure::SubmittedJobs)),
    ("Fairshare", AccountingKey::Shares),
    ("Shares", AccountingKey::Shares),
];

/// One limit, and its new amount; `None` lifts it.
type NewLimit = ((Scope, Measure), Option<u64>);

/// Empty for a key that is no limit. As in `sacctmgr`, a TRES that is not named keeps its limit.
fn new_limits(cluster: &Cluster, key: AccountingKey, value: SettingValue) -> Result<Vec<NewLimit>, String> {
    let by_tres = |scope, measure: fn(String) -> Measure, item: &str| {
        let (name, amount) =
            item.split_once('=').ok_or("give limits such as gres/gpu=8, or gres/gpu=-1 for none")?;
        let name = cluster.tres_named(name)?;
        let read = if name == "mem" { parse_mebibytes } else { parse_amount };
        let amount =
            (amount != "-1").then(|| read(amount).ok_or(format!("{amount:?} is no amount"))).transpose()?;
        Ok::<_, String>(((scope, measure(name)), amount))
    };
    let limits = match key {
        ByTres(scope, measure) => {
            value.0.split(',').map(|item| by_tres(scope, measure, item.trim())).collect::<Result<_, _>>()?
        }
        Single(scope, measure) if measure() == Measure::WallTime => {
            vec![((scope, measure()), value.time()?.map(|time| time.as_mins().unsigned_abs()))]
        }
        Single(scope, measure) => vec![((scope, measure()), value.limit()?)],
        _ => return Ok(Vec::new()),
    };
    cluster.enforces_limits().then_some(limits).ok_or_else(|| "this cluster does not enforce limits".into())
}

fn apply(set: &mut LimitSet, (kind, amount): &NewLimit) -> Result<SettingEffect, String> {
    let is_budget = matches!(kind, (Scope::Group, Measure::Minutes(_)));
    match (amount, set.0.get_mut(kind)) {
        (None, _) => drop(set.0.remove(kind)),
        (Some(amount), Some((known, _))) => *known = *amount,
        (Some(_), None) if is_budget => return Err("what is spent of a new budget was not read".into()),
        (Some(amount), None) => drop(set.0.insert(kind.clone(), (*amount, None))),
    }
    Ok(if is_budget || kind.1 == Measure::SubmittedJobs {
        SettingEffect::OnlyPresent
    } else {
        SettingEffect::Other
    })
}

pub(super) fn set_for_qos(
    cluster: &mut Cluster,
    name: &str,
    key: &str,
    value: SettingValue,
) -> Result<SettingEffect, String> {
    let (_, key) = *entry_for(key, &[&SHARED_KEYS[..], &QOS_KEYS].concat())?;
    let limits = new_limits(cluster, key, value)?;
    let all = &mut cluster.accounting.as_mut().ok_or("the QOS were not read")?.qos;
    let known = Vec::from_iter(all.keys().cloned());
    let unknown = |name: &str| format!("there is no QOS {name:?}; there is {}", words::list(&known, 12));
    let qos = all.get_mut(name).ok_or_else(|| unknown(name))?;
    match key {
        AccountingKey::Priority => {
            qos.priority = Some(value.count()?);
            return Ok(SettingEffect::Priorities);
        }
        AccountingKey::Preempt => {
            let victims = Vec::from_iter(value.items().map(str::to_lowercase));
            victims
                .iter()
                .find(|victim| !known.contains(victim))
                .map_or(Ok(()), |name| Err(unknown(name)))?;
            qos.preempts = Some(victims);
        }
        AccountingKey::PreemptMode => qos.preempt_mode = value.preempt_mode()?,
        AccountingKey::UsageFactor => {
            let factor = value.0.parse().ok().filter(|factor| (0.0..1e9).contains(factor));
            qos.usage_factor = Some(factor.ok_or("give a number from 0")?);
        }
        _ => {}
    }
    qos.set_limits.extend(limits.iter().map(|(kind, _)| kind.clone()));
    limits.iter().try_fold(SettingEffect::Other, |_, limit| apply(&mut qos.limits, limit))
}

pub(super) fn set_for_account(
    cluster: &mut Cluster,
    name: &str,
    key: &str,
    value: SettingValue,
) -> Result<SettingEffect, String> {
    let (_, key) = *entry_for(key, &[&SHARED_KEYS[..], &ACCOUNT_KEYS].concat())?;
    let unknown = || format!("there is no account {name:?}");
    if let AccountingKey::Shares = key {
        let mut shares = cluster.shares.as_mut().ok_or("the fair-share tree was not read")?.iter_mut();
        let share = shares.find(|share| share.kind == ShareKind::Account && share.name == name);
        share.ok_or_else(unknown)?.weight = Some(value.count()? as f64);
        return Ok(SettingEffect::Priorities);
    }
    let limits = new_limits(cluster, key, value)?;
    let accounting = cluster.accounting.as_mut().ok_or("the accounts were not read")?;
    let former = accounting.lineage(name).next().ok_or_else(unknown)?.limits.clone();
    let mut effect = SettingEffect::Other;
    for (is_own, association) in accounting.associations_within(name) {
        for limit @ (kind, _) in &limits {
            // Those below it show a `Max` limit as their own, where they only inherit it.
            let amount = |set: &LimitSet| set.0.get(kind).map(|(amount, _)| *amount);
            if is_own || (kind.0 != Scope::Group && amount(&association.limits) == amount(&former)) {
                effect = apply(&mut association.limits, limit)?;
            }
        }
    }
    Ok(effect)
}
