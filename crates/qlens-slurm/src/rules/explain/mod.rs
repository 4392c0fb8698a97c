//! Why one job waits, and what would help.

mod changes;
mod costs;
mod new_shapes;
mod obstacles;
mod resubmission;
mod trials;

use qlens_model::{Advice, Code, Explanation, Plan};

use super::engine::{Engine, Pass, Preview, TimedJob, Turn, agreed};
use super::queue::QueueRecord;
use crate::cluster::{Cluster, Job};
use crate::wording::{Obstacle, Start};
use trials::Trials;

const LAST_TURN: Turn = [usize::MAX; 2];

/// For the job whose first record is at `position`. The plan is made from the same play of the queue.
pub(super) fn explain(
    cluster: &Cluster,
    queue: &[QueueRecord],
    engines: &[Engine],
    position: usize,
    plan_from: impl Fn(&[Pass]) -> Plan,
) -> (Plan, Explanation) {
    let index = queue[position].job;
    let (job, own_turn) = (&cluster.jobs[index], engines[0].turn_of(index));
    let series = changes::series(cluster, job);
    let mut trials = Trials::new(cluster, &engines[0], (engines[0].job(index), own_turn), &series);
    let mut previews = Vec::from_iter(engines.iter().map(|engine| Preview::new(engine).without(index)));
    trials.play_to(own_turn, &mut previews, |_| true);
    let plays: Vec<Pass> = previews.iter_mut().map(|preview| preview.fork_at(own_turn)).collect();
    let start = agreed(cluster, job, plays.iter().map(|play| play.outcomes[index].start(cluster)));
    let (plan, obstacles) = (plan_from(&plays), obstacles::obstacles(cluster, queue, &plays[0], position));
    drop(plays);

    let mut advice = Vec::new();
    if is_improvable(cluster, job, &start) {
        let own_finish = trials.own_finish(&mut previews);
        let has_time = matches!(start, Start::At(_));
        trials.play_to(LAST_TURN, &mut previews, |changed| !(has_time && changed.is_last_resort));
        advice = Advice::choose(cluster.now, &start.worded(), trials.into_series(own_finish));
    }
    (plan, Explanation { obstacles: obstacles.into_iter().map(Into::into).collect(), advice })
}

/// The nearest shapes that start sooner than a job which is only imagined. The previews are at the head of the queue.
pub(super) fn sooner_shapes(
    cluster: &Cluster,
    engine: &Engine,
    previews: Vec<Preview>,
    (job, turn): (&Job, Turn),
    start: Start,
) -> Vec<Advice> {
    if !is_improvable(cluster, job, &start) {
        return Vec::new();
    }
    let with_commands = |all: Vec<_>| all.into_iter().filter_map(new_shapes::with_command).collect();
    let series = Vec::from_iter(changes::series(cluster, job).into_iter().map(with_commands));
    let (mut trials, mut previews) =
        (Trials::new(cluster, engine, (TimedJob::to_limit(job), turn), &series), previews);
    let has_time = matches!(start, Start::At(_));
    trials.play_to(LAST_TURN, &mut previews, |changed| !(has_time && changed.is_last_resort));
    Advice::choose(cluster.now, &start.worded(), trials.into_series(None))
}

fn is_improvable(cluster: &Cluster, job: &Job, start: &Start) -> bool {
    match start {
        // Where only Slurm's word rules the job out, the engine cannot tell what would cure that.
        Start::Never(Obstacle::Reported(reason)) => reason.code == Code::DependencyFailed,
        Start::At(instant) => *instant != cluster.now || job.tasks() > 1,
        Start::Unknown(_) => false,
        Start::Never(_) | Start::After(_) => true,
    }
}
