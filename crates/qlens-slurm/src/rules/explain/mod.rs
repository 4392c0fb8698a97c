//! Why one job waits, and what would help.

mod changes;
mod obstacles;
mod resubmission;

use qlens_model::{Advice, Code, Explanation, Plan, Trial};

use super::engine::{Engine, Pass, Preview, TimedJob, Turn, agreed};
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
    let own_turn = engines[0].turn_of(index);
    let mut previews: Vec<Preview> = engines.iter().map(Preview::new).collect();
    let plays: Vec<Pass> = previews.iter_mut().map(|preview| preview.fork_at(index, own_turn)).collect();
    let start = agreed(cluster, job, plays.iter().map(|play| play.outcomes[index].start(cluster)));
    let (plan, obstacles) = (plan_from(&plays), obstacles::obstacles(cluster, queue, &plays[0], position));
    drop(plays);

    // Where only Slurm's word rules the job out, the engine cannot tell what would cure that.
    let is_understood =
        !matches!(&start, Start::Never(Obstacle::Reported(reason)) if reason.code != Code::DependencyFailed);
    let is_improvable =
        is_understood && start != Start::At(cluster.now) && !matches!(start, Start::Unknown(_));
    let handicap =
        |changed: &Changed| if changed.is_ranked_anew { 0 } else { engines[0].job(index).handicap };
    // A change that would move the job forward is tried at its present turn, which can only understate the gain.
    let turn_of = |changed: &Changed| match changed.is_ranked_anew {
        true => std::array::from_fn(|order| {
            engines[0].turn_for(TimedJob::to_limit(&changed.job))[order].max(own_turn[order])
        }),
        false => own_turn,
    };
    let mut turns: Vec<(Turn, &Vec<Changed>)> = series
        .iter()
        .filter(|_| is_improvable)
        .filter_map(|all| Some((turn_of(all.first()?), all)))
        .collect();
    turns.sort_by_key(|(turn, _)| *turn);
    let mut trials = Vec::new();
    for (turn, all) in turns {
        let has_time = matches!(start, Start::At(_));
        let trial = all.iter().filter(|changed| !(has_time && changed.is_last_resort)).map(|changed| {
            let starts = previews.iter_mut().map(|preview| {
                preview
                    .outcome_after_change(
                        TimedJob { handicap: handicap(changed), ..TimedJob::to_limit(&changed.job) },
                        turn,
                    )
                    .start(cluster)
            });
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
