//! Trying changes to a job, each at the turn that it would then have.

use jiff::Timestamp;
use qlens_model::{AdviceKind, Trial};

use super::changes::Changed;
use super::costs;
use crate::cluster::Cluster;
use crate::rules::engine::{Engine, Preview, TimedJob, Turn, agreed};

/// The tasks that are booked for all trials together. The changes that keep a job as it is come first.
const MOST_BOOKED_TASKS: u64 = 200_000;

pub(super) struct Trials<'a> {
    cluster: &'a Cluster,
    /// The job as it is, and its turn.
    own: (TimedJob<'a>, Turn),
    /// Each series with its turn, the last first.
    due: Vec<(Turn, &'a [Changed])>,
    /// Each with the finish of its last task, for an array.
    done: Vec<Vec<(Trial, Option<Timestamp>)>>,
}

impl<'a> Trials<'a> {
    pub(super) fn new(
        cluster: &'a Cluster,
        engine: &Engine<'a>,
        own: (TimedJob<'a>, Turn),
        series: &'a [Vec<Changed>],
    ) -> Self {
        let (TimedJob { job, .. }, own_turn) = own;
        let turn_of = |changed: &'a Changed| {
            let turn = if changed.is_ranked_anew {
                engine.turn_for(TimedJob::to_limit(&changed.job))
            } else {
                own_turn
            };
            // What a job depends on is settled only at its own turn. To try it there can only understate the gain.
            let is_earlier = job.dependency.is_none() && turn[0] <= own_turn[0] && turn[1] <= own_turn[1];
            if is_earlier { turn } else { std::array::from_fn(|order| turn[order].max(own_turn[order])) }
        };
        let mut booked = 0;
        let affordable = series.iter().filter(|all| !all.is_empty()).take_while(|all| {
            booked += (job.tasks() - 1) * all.len() as u64;
            booked <= MOST_BOOKED_TASKS
        });
        let mut due = Vec::from_iter(affordable.map(|all| (turn_of(&all[0]), &all[..])));
        due.sort_by_key(|(turn, _)| *turn);
        due.reverse();
        Self { cluster, own, due, done: Vec::new() }
    }

    /// Tries the series whose turns come before this one.
    pub(super) fn play_to(
        &mut self,
        until: Turn,
        previews: &mut [Preview<'a>],
        wanted: impl Fn(&Changed) -> bool,
    ) {
        while let Some((turn, all)) = self.due.pop_if(|(turn, _)| *turn < until) {
            let trials = all
                .iter()
                .filter(|changed| wanted(changed))
                .filter_map(|changed| self.trial(changed, turn, previews));
            self.done.push(trials.collect());
        }
    }

    /// For an array as it is, worked out as for its changes. The previews must not be past its turn.
    pub(super) fn own_finish(&self, previews: &mut [Preview<'a>]) -> Option<Timestamp> {
        finish(self.own.0, self.own.1, previews).filter(|_| !self.due.is_empty() || !self.done.is_empty())
    }

    pub(super) fn into_series(self, own_finish: Option<Timestamp>) -> impl Iterator<Item = Vec<Trial>> {
        let compared = move |(trial, finish): (Trial, Option<Timestamp>)| Trial {
            finishes: own_finish.zip(finish).map(Into::into),
            ..trial
        };
        self.done.into_iter().map(move |trials| trials.into_iter().map(compared).collect())
    }

    fn trial(
        &self,
        changed: &'a Changed,
        turn: Turn,
        previews: &mut [Preview<'a>],
    ) -> Option<(Trial, Option<Timestamp>)> {
        let (cluster, own, to_limit) = (self.cluster, self.own.0, TimedJob::to_limit(&changed.job));
        let (knows_run, is_shorter) = (own.real < own.reserved, to_limit.reserved < own.reserved);
        // A limit must leave room for tasks that run longer than most.
        if knows_run && is_shorter && to_limit.reserved < own.real.saturating_mul(2) {
            return None;
        }
        let timed = TimedJob {
            real: if knows_run { own.real } else { to_limit.real },
            is_foreseen: own.is_foreseen,
            handicap: if changed.is_ranked_anew { 0 } else { own.handicap },
            ..to_limit
        };
        let starts =
            previews.iter_mut().map(|preview| preview.outcome_after_change(timed, turn).start(cluster));
        let costs = costs::of(cluster, own.job, &changed.job).map(|cost| format!(" {cost}"));
        let trial = Trial {
            kind: changed.change.kind(),
            text: changed.change.to_string() + &String::from_iter(costs),
            command: changed.command.clone(),
            start: agreed(cluster, &changed.job, starts).worded(),
            finishes: None,
        };
        // A shorter limit does not make a task run any faster, and other resources may make it run slower.
        let keeps_run = match trial.kind {
            AdviceKind::TimeLimit => knows_run,
            AdviceKind::Hardware => !knows_run,
            kind => kind != AdviceKind::Size,
        };
        Some((trial, keeps_run.then(|| finish(timed, turn, previews)).flatten()))
    }
}

fn finish<'a>(timed: TimedJob<'a>, turn: Turn, previews: &mut [Preview<'a>]) -> Option<Timestamp> {
    (timed.job.tasks() > 1).then_some(())?;
    let finishes = previews.iter_mut().map(|preview| preview.finish_of(timed, turn));
    finishes.reduce(|least, most| least.filter(|_| least == most))?
}
