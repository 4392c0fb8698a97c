//! What a new job could get. A job takes one whole runner, and GitHub shows no runner's hardware.

use qlens_model::{Availability, Fit, Fits, Reason, Shape, Unit};

use crate::engine::Engine;
use crate::fleet::{Fleet, RunnerCounts, RunnerPool, Supply};
use crate::wording::{Caveat, Gap, Shortage, Start};

pub(crate) fn fit(fleet: &Fleet, engine: &Engine, shape: &Shape) -> Fits {
    let pools = fleet.pools.iter().enumerate().filter(|(_, pool)| shape.concerns(&pool.name));
    let left_out: Vec<String> = shape.scheduling_options().map(Into::into).collect();
    let rows = pools.map(|(index, pool)| row(fleet, pool, engine.new_job(index, shape)));
    let rows = Vec::from_iter(rows.map(|row| Fit { left_out: left_out.clone(), ..row }));
    let counted = rows.iter().any(|row| row.free.is_some());
    let caveats = [
        counted.then_some(Caveat::WholeRunners),
        (!left_out.is_empty()).then_some(Caveat::IgnoredOptions(left_out)),
    ];
    Fits { rows, notes: caveats.into_iter().flatten().map(Into::into).collect() }
}

pub(crate) fn availability(fleet: &Fleet) -> Vec<Availability> {
    let row = |pool: &RunnerPool| Availability {
        pool: pool.name.clone(),
        class: "any".to_owned(),
        unit: Unit::Runner,
        size: 1,
        exists: exists(fleet, pool),
        free: fleet.capacity(pool).free,
        select: runs_on(pool),
        ..Availability::default()
    };
    fleet.pools.iter().map(row).collect()
}

fn row(fleet: &Fleet, pool: &RunnerPool, (start, now): (Start, u64)) -> Fit {
    let mut row = Fit {
        pool: pool.name.clone(),
        submit: runs_on(pool),
        start: Some(start.clone().worded()),
        ..Fit::default()
    };
    match start {
        Start::Never(obstacle) => {
            let (none, short) = (Some(0), Some(obstacle.into()));
            return Fit { exists: none, free: none, now: none, short, submit: None, ..row };
        }
        Start::Unknown(Gap::Hardware) => return Fit { short: Some(Shortage::UnknownHardware.into()), ..row },
        _ => {}
    }
    let free = fleet.capacity(pool).free;
    let idle = Vec::from_iter(pool.members.iter().copied().filter(|&runner| fleet.runners[runner].is_idle()));
    let RunnerCounts { online, total, .. } = pool.counts;
    let short = match (free, fleet.unread_queues_on(&idle)) {
        (None, _) => Some(Shortage::RunnersUnread),
        _ if pool.supply == Supply::Autoscaled => Some(Shortage::Autoscaled),
        (Some(0), _) => Some(Shortage::NoneIdle { online, total }),
        (_, Some(scopes)) => Some(Shortage::QueueUnread(scopes)),
        (Some(idle), None) => (now < idle).then(|| Shortage::Queue { taken: idle - now, idle }),
    };
    // Where more may start than the engine can show, its count is the least, and 0 says nothing.
    let is_exact = matches!(short, None | Some(Shortage::NoneIdle { .. } | Shortage::Queue { .. }));
    for &runner in idle.iter().filter(|_| free.is_some()) {
        *row.nodes.entry(fleet.runners[runner].name().to_owned()).or_default() += 1;
    }
    let now = (is_exact || now > 0).then_some(now);
    Fit { exists: exists(fleet, pool), free, now, short: short.map(Reason::from), ..row }
}

fn exists(fleet: &Fleet, pool: &RunnerPool) -> Option<u64> {
    fleet.capacity(pool).total.filter(|_| pool.supply == Supply::Fixed)
}

/// The line of a workflow that asks for the pool. A JSON list is YAML, whatever the labels hold.
fn runs_on(pool: &RunnerPool) -> Option<String> {
    (!pool.runs_on.is_empty()).then(|| format!("runs-on: {}", serde_json::json!(pool.runs_on)))
}
