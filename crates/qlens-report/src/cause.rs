//! Of all that is in a job's way, the one thing to say first.

use qlens_model::{Code, Job, Reason, ShareKind};

use crate::position::JobInPool;
use crate::reading::AnsweredSource;
use crate::wording::Obstacle;

/// What only says that the pool is busy. The jobs that get it first are the better cause.
const LACK_OF_ROOM: [Code; 7] =
    [Code::Resources, Code::Priority, Code::Nodes, Code::Cpus, Code::Memory, Code::Gpus, Code::OutOfService];
const FAIR_SHARE: &str = "fair_share";

/// One of `obstacles`, and then what lies behind it, if that is known.
pub(crate) fn cause(
    source: AnsweredSource,
    job: &Job,
    obstacles: &[Reason],
    gap: Option<&Obstacle>,
) -> Vec<Reason> {
    let Some(first) = obstacles.first() else { return Vec::new() };
    let queue = obstacles.iter().find(|obstacle| obstacle.code == Code::Queue);
    let Some(queue) = queue.filter(|queue| *queue == first || LACK_OF_ROOM.contains(&first.code)) else {
        return vec![first.clone()];
    };
    let is_of_share = matches!(gap, Some(Obstacle::PriorityFactor { factor: FAIR_SHARE, .. }));
    let standings = job.user.iter().filter(|_| is_of_share).flat_map(|user| source.rules.standings(user));
    let over =
        Vec::from_iter(standings.filter(|one| one.kind == ShareKind::Account && one.used > one.entitled));
    let own = over.iter().find(|account| Some(&account.name) == job.account.as_ref());
    [queue.clone()].into_iter().chain(own.map(|account| Obstacle::OverShare(&account.name).into())).collect()
}

/// The factor on which the jobs of higher priority lead it most, on average.
pub(crate) fn priority_gap<'a>(queued: &JobInPool<'a>, ahead: &[&JobInPool]) -> Option<Obstacle<'a>> {
    let own = queued.place.priority?;
    let higher: Vec<&&JobInPool> = ahead
        .iter()
        .filter(|other| other.place.priority > Some(own) && !other.place.factors.is_empty())
        .collect();
    let mean = |value: &dyn Fn(&JobInPool) -> f64| {
        higher.iter().map(|other| value(other)).sum::<f64>() / higher.len() as f64
    };
    let theirs = |name: &String| {
        mean(&|other| {
            other.place.factors.iter().find(|(known, _)| known == name).map_or(0.0, |(_, value)| *value)
        })
    };
    let gaps = queued
        .place
        .factors
        .iter()
        .filter(|_| !higher.is_empty() && queued.place.factors.len() > 1)
        .map(|(name, value)| (name, *value, theirs(name)));
    let (name, value, theirs) = gaps.max_by(|a, b| (a.2 - a.1).total_cmp(&(b.2 - b.1)))?;
    // Where the priority is a factor itself, the source has already said so.
    if name == "priority" {
        return None;
    }
    let lead = mean(&|other| (other.place.priority.unwrap_or(own) - own) as f64);
    Some(Obstacle::PriorityFactor { priority: own, lead, factor: name, own: value, theirs })
}
