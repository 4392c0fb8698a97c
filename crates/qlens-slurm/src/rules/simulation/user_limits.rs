//! A QOS's limits on each user, where no reply has them.
//!
//! `scontrol show assoc_mgr` lists them only under the users who have jobs. If accounting says that jobs waited for
//! one, it is the most that any user held.

use std::collections::BTreeSet;

use foldhash::HashMap;

use crate::cluster::{Cluster, Job};
use crate::limit::{Holder, Limit, Measure, Scope};

/// What the limit behind one of Slurm's reasons counts.
fn measure_of(reason: &str) -> Option<Measure> {
    Some(match reason {
        "QOSMaxGRESPerUser" => Measure::Tres("gres/gpu".into()),
        "QOSMaxCpuPerUserLimit" => Measure::Tres("cpu".into()),
        "QOSMaxJobsPerUserLimit" => Measure::RunningJobs,
        _ => return None,
    })
}

fn most_held<'a>(limit: &Limit, jobs: impl Iterator<Item = &'a Job>) -> u64 {
    let mut changes = Vec::new();
    for (job, start) in jobs.filter_map(|job| Some((job, job.start.filter(|_| !job.nodes.is_empty())?))) {
        let amount = i128::from(limit.cost(&job.request.tres, jiff::SignedDuration::ZERO));
        changes.push((start, amount, &job.user));
        changes.extend(job.end.map(|end| (end, -amount, &job.user)));
    }
    // Within one second, the ends come first.
    changes.sort_unstable();
    let mut held: HashMap<_, i128> = HashMap::default();
    let levels = changes
        .into_iter()
        .map(|(_, amount, user)| *held.entry(user).and_modify(|own| *own += amount).or_insert(amount));
    levels.max().and_then(|most| most.try_into().ok()).unwrap_or(0)
}

pub(super) fn inferred(cluster: &Cluster) -> Vec<Limit> {
    let told = cluster.jobs.iter().filter_map(|job| Some((job.qos.as_deref()?, measure_of(&job.reason)?)));
    let infer = |(name, measure): (&str, Measure)| {
        let (qos, kind) = (cluster.qos(Some(name))?, (Scope::User, measure));
        (!qos.has_user_limits && !qos.set_limits.contains(&kind)).then_some(())?;
        let holder = Holder { qos: Some(name.into()), ..Holder::default() };
        let limit = Limit { holder, scope: kind.0, measure: kind.1, amount: 0, counted: None };
        let amount = most_held(&limit, cluster.jobs.iter().filter(|job| job.qos.as_deref() == Some(name)));
        (amount > 0).then_some(Limit { amount, ..limit })
    };
    BTreeSet::from_iter(told).into_iter().filter_map(infer).collect()
}
