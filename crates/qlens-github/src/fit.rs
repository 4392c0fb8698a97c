//! What a new job could get. A job takes one whole runner, and GitHub shows no runner's hardware.

use qlens_model::words::count;
use qlens_model::{Availability, Code, Fit, Fits, Reason, Shape, Unit};

use crate::fleet::Fleet;
use crate::pools::{Pool, Supply};
use crate::standing::RUN_LIMIT;

pub(crate) fn fit(fleet: &Fleet, shape: &Shape) -> Fits {
    let claimed = claimed_by_the_line(fleet);
    let rows: Vec<Fit> = chosen(fleet, shape).map(|pool| fit_in(fleet, pool, shape, &claimed)).collect();
    let counted = rows.iter().any(|row| row.free.is_some());
    let note =
        "Runner pools count whole runners. One that submits its work to Slurm is no promise of a free GPU.";
    Fits { rows, notes: counted.then(|| qlens_model::Note::on(&[], note)).into_iter().collect() }
}

pub(crate) fn stock(fleet: &Fleet) -> Vec<Availability> {
    let row = |pool: &Pool| Availability {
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

pub(crate) fn chosen<'a>(fleet: &'a Fleet, shape: &Shape) -> impl Iterator<Item = &'a Pool> {
    fleet.pools.iter().filter(|pool| shape.concerns(&pool.name))
}

/// Why no runner can ever take the shape.
pub(crate) fn too_long(shape: &Shape) -> Option<Reason> {
    (shape.time_limit > Some(RUN_LIMIT))
        .then(|| Reason::new(Code::TimeLimit, "GitHub ends a job after 5 days at most."))
}

/// Why the shape cannot be judged, if it asks for more than a runner for some time.
pub(crate) fn unjudgeable(shape: &Shape) -> Option<Reason> {
    let one_runner = Shape {
        pools: shape.pools.clone(),
        nodes: shape.nodes.filter(|(least, _)| *least == 1),
        time_limit: shape.time_limit,
        exclusive: shape.exclusive,
        user: shape.user.clone(),
        given: shape.given.clone(),
        ..Shape::default()
    };
    let text = "GitHub does not show a runner's GPUs, CPUs or memory. Ask with no shape for free runners.";
    (*shape != one_runner).then(|| Reason::new(Code::UnknownHardware, text))
}

fn fit_in(fleet: &Fleet, pool: &Pool, shape: &Shape, claimed: &[bool]) -> Fit {
    let row = Fit { pool: pool.name.clone(), submit: runs_on(pool), ..Fit::default() };
    if let Some(reason) = too_long(shape) {
        return Fit {
            exists: Some(0),
            free: Some(0),
            now: Some(0),
            short: Some(reason),
            submit: None,
            ..row
        };
    }
    if let Some(reason) = unjudgeable(shape) {
        return Fit { short: Some(reason), ..row };
    }
    let Some(free) = fleet.capacity(pool).free else {
        return Fit { short: Some(Reason::new(Code::Unknown, "Its runners cannot be listed.")), ..row };
    };
    let idle = || pool.members.iter().copied().filter(|&runner| fleet.runners[runner].is_idle());
    let left = idle().filter(|&runner| !claimed[runner]).count() as u64;
    let (now, short) = if pool.supply == Supply::Autoscaled {
        (
            None,
            Some(Reason::new(
                Code::Scaling,
                "Runners are made on demand, to a limit that GitHub does not show.",
            )),
        )
    } else if free == 0 {
        let code = if pool.tally.online == 0 { "runners_offline" } else { "runners_busy" };
        let text =
            format!("{} of {} online, and none idle.", pool.tally.online, count(pool.tally.total, "runner"));
        (Some(0), Some(Reason::new(code, text)))
    } else if !fleet.queue_is_whole {
        (None, Some(Reason::new(Code::Unknown, "The queue was not read whole.")))
    } else {
        let text =
            format!("Jobs that already wait can take {} of {}.", free - left, count(free, "idle runner"));
        (Some(left), (left < free).then(|| Reason::new(Code::Queue, text)))
    };
    let mut row = Fit { exists: exists(fleet, pool), free: Some(free), now, short, ..row };
    idle().for_each(|runner| *row.nodes.entry(fleet.runners[runner].listed.name.clone()).or_default() += 1);
    row
}

fn exists(fleet: &Fleet, pool: &Pool) -> Option<u64> {
    fleet.capacity(pool).total.filter(|_| pool.supply == Supply::Fixed)
}

/// For each runner, whether it is idle and a waiting job would take it.
fn claimed_by_the_line(fleet: &Fleet) -> Vec<bool> {
    let mut claimed = vec![false; fleet.runners.len()];
    let mut untried: Vec<_> = fleet.demands.iter().map(|demand| demand.runners.iter().copied()).collect();
    for &job in &fleet.line {
        let runners = &mut untried[fleet.jobs[job].demand];
        if let Some(runner) = runners.find(|&runner| fleet.runners[runner].is_idle() && !claimed[runner]) {
            claimed[runner] = true;
        }
    }
    claimed
}

/// The line of a workflow that asks for the pool. A JSON list is YAML, whatever the labels hold.
fn runs_on(pool: &Pool) -> Option<String> {
    (!pool.runs_on.is_empty()).then(|| format!("runs-on: {}", serde_json::json!(pool.runs_on)))
}
