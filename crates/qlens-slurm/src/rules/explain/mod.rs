//! Why one job waits, and what would help.

mod changes;
mod obstacles;

use qlens_model::{Advice, Code, Explanation, Plan, Trial};

use super::engine::{Engine, Pass, Preview, TimedJob, agreed};
use super::queue::QueueRecord;
use crate::cluster::Cluster;
use crate::wording::{Obstacle, Start};
use changes::Changed;

/// For the job whose first record is at `position`. The plan is made from the same play of the queue.
pub(super) fn explain(
    cluster: &Cluster,
    queue: &[QueueRecord],
    engines: &[Engine],
    position: usize,
    plan_from: impl Fn(&[Pass]) -> Plan,
) -> (Plan, Explanation) {
    let index = queue[position].job;
    let job = &cluster.jobs[index];
    let series = changes::series(cluster, job);
    let mut previews: Vec<Preview> = engines.iter().map(Preview::new).collect();
    let plays: Vec<Pass> = previews.iter_mut().map(|preview| preview.fork_at(index, position)).collect();
    let start = agreed(cluster, job, plays.iter().map(|play| play.outcomes[index].start(cluster)));
    let (plan, obstacles) = (plan_from(&plays), obstacles::obstacles(cluster, queue, &plays[0], position));
    drop(plays);

    // Where only Slurm's word rules the job out, the engine cannot tell what would cure that.
    let is_understood =
        !matches!(&start, Start::Never(Obstacle::Reported(reason)) if reason.code != Code::DependencyFailed);
    let is_improvable =
        is_understood && start != Start::At(cluster.now) && !matches!(start, Start::Unknown(_));
    let position_of = |changed: &Changed| {
        changed.goes_last_in.map_or(position, |at| engines[0].position_for(&changed.job, at).max(position))
    };
    let mut turns: Vec<(usize, &Vec<Changed>)> = series
        .iter()
        .filter(|_| is_improvable)
        .filter_map(|all| Some((position_of(all.first()?), all)))
        .collect();
    turns.sort_by_key(|(position, _)| *position);
    let mut trials = Vec::new();
    for (position, all) in turns {
        let has_time = matches!(start, Start::At(_));
        let trial = all.iter().filter(|changed| !(has_time && changed.is_last_resort)).map(|changed| {
            let starts = previews
                .iter_mut()
                .map(|preview| preview.start_after_change(TimedJob::to_limit(&changed.job), position));
            let size_of = |job: &crate::cluster::Job| job.request.shape.size_in(&job.partitions[0]);
            Trial {
                text: changed.change.to_string(),
                command: changed.command.clone(),
                start: agreed(cluster, &changed.job, starts).worded(),
                size: Some(size_of(&changed.job)).filter(|size| *size != size_of(job)),
            }
        });
        trials.push(trial.collect());
    }
    let advice = Advice::choose(cluster.now, &start.worded(), trials);
    (plan, Explanation { obstacles: obstacles.into_iter().map(Into::into).collect(), advice })
}
