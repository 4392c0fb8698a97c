//! Why one job waits, and what would help.

mod advice;
mod changes;
mod obstacles;

use qlens_model::Explanation;

use super::SlurmRules;
use super::plan::Planner;
use crate::cluster::Phase;

/// `planner` is new, and is left having played as far as the job.
pub(super) fn explain<'a>(rules: &'a SlurmRules, index: usize, planner: &mut Planner<'a>) -> Explanation {
    if rules.cluster.jobs.get(index).is_none_or(|job| job.phase != Phase::Pending) {
        return Explanation::default();
    }
    planner.play_while(|turn| turn.job != index);
    let at_its_turn = planner.clone();
    planner.play_through(index);
    let start = planner.starts[index].clone();
    Explanation {
        obstacles: obstacles::obstacles(rules, planner, index),
        advice: advice::advice(
            rules,
            at_its_turn,
            index,
            start.as_ref(),
            planner.opens_at(&rules.cluster.jobs[index]),
        ),
    }
}
