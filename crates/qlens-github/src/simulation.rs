//! A fleet with more runners, and the past played again on a fleet.

use qlens_model::{
    Arrival, Error, Scenario, Shape, Simulated, SimulatedStart, Simulation, Start, TimeLimits, words,
};

use crate::engine::Engine;
use crate::fleet::{Fleet, Runner, RunnerCounts, Supply};
use crate::wording::Caveat;

/// Each is like the pool's runner that serves the fewest other pools.
pub(crate) fn with_runners(fleet: &Fleet, name: &str, count: u32) -> Result<Fleet, Error> {
    let refused = |cause: String| Error::Usage(format!("--add-runners: {cause}"));
    let pool = fleet.pools.iter().find(|pool| pool.name == name).ok_or_else(|| {
        let known = Vec::from_iter(fleet.pools.iter().map(|pool| &pool.name));
        refused(format!("there is no pool {name:?}; there is {}", words::list(&known, 12)))
    })?;
    let model = pool.members.iter().copied().min_by_key(|runner| fleet.runners[*runner].pools.len());
    let model = model.filter(|_| pool.supply == Supply::Fixed);
    let model = model.ok_or_else(|| refused(format!("{name} has no fixed set of runners to add to")))?;
    let mut fleet = fleet.clone();
    let added = fleet.runners.len()..fleet.runners.len() + count as usize;
    for number in 1..=count {
        let mut runner = Runner { job: None, ..fleet.runners[model].clone() };
        runner.listed.name += &format!("-new{number}");
        (runner.listed.status, runner.listed.busy) = ("online".into(), false);
        fleet.runners.push(runner);
    }
    for pool in fleet.pools.iter_mut().filter(|pool| pool.members.contains(&model)) {
        pool.members.extend(added.clone());
        pool.counts = RunnerCounts::of(&fleet.runners, &pool.members);
    }
    for set in fleet.label_sets.iter_mut().filter(|set| set.runners.contains(&model)) {
        set.runners.extend(added.clone());
        // A job that has waited beside an idle runner is taken to be passed over, which these have not done.
        set.counts = RunnerCounts { idle: set.counts.idle, ..RunnerCounts::of(&fleet.runners, &set.runners) };
    }
    Ok(fleet)
}

pub(crate) fn simulate(today: &Fleet, simulation: &Simulation) -> Simulated {
    let idle = |runner: &Runner| {
        let mut idle = Runner { job: None, ..runner.clone() };
        (idle.listed.status, idle.listed.busy) =
            (if runner.is_online() { "online" } else { "offline" }.into(), false);
        idle
    };
    let fleet = Fleet {
        now: simulation.from,
        runners: today.runners.iter().map(idle).collect(),
        pools: today.pools.clone(),
        has_queue: true,
        unread_runners: today.unread_runners.clone(),
        ..Fleet::default()
    };
    let arrivals = simulation.jobs.iter().map(|job| {
        let so_far = simulation.running_since(job).map(|started| simulation.from.duration_since(started));
        Arrival {
            at: job.arrives,
            shape: Shape { pools: vec![simulation.kinds[job.kind].pool.clone()], ..Shape::default() },
            priority: Some(if so_far.is_some() { i64::MAX } else { job.priority.unwrap_or(0) }),
            real_run_time: Some(job.run_time - so_far.unwrap_or_default()),
        }
    });
    // Those that already run take their runners first.
    let mut arrivals = Vec::from_iter(arrivals.enumerate());
    arrivals.sort_by_key(|(index, _)| simulation.running_since(&simulation.jobs[*index]).is_none());
    let (indexes, arrivals): (Vec<usize>, Vec<Arrival>) = arrivals.into_iter().unzip();
    let plan =
        Engine::play(&fleet, &[], Scenario { arrivals: &arrivals, ..Scenario::of(&TimeLimits) }).into_plan();
    let mut starts = vec![SimulatedStart::Unplayable; indexes.len()];
    for (index, start) in indexes.into_iter().zip(plan.arrivals) {
        starts[index] = match (simulation.running_since(&simulation.jobs[index]), start) {
            (Some(started), Start::At(_)) => SimulatedStart::At(started),
            (_, start) => SimulatedStart::planned(Some(start), today.now),
        };
    }
    Simulated { starts, notes: vec![Caveat::SimulatedFleet.into()] }
}
