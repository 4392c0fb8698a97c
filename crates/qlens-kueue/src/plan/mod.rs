//! Planned starts: the scheduler's cycles played forward, supposing that nothing else arrives.

mod advice;
mod explain;
mod timeline;

use std::collections::BTreeSet;

use qlens_model::{Plan, RunTimes, Shape, Snapshot, Start, words};

use self::timeline::{TOO_FAR, Timeline};
use crate::ask::Ask;
use crate::cluster::{Cluster, NO_POOL};
use crate::fit::Request;
use crate::order::Rank;
use crate::quota::Usage;
use crate::reasons::{Lasts, Obstacle};
use crate::scheduler::{self, Candidate, Lineup};

/// The id of a workload that is only imagined.
const NEWCOMER: usize = usize::MAX;
/// A shape takes a replay for each pool. More pools than this share [`SHARED_EFFORT`].
const MOST_WHOLE_REPLAYS: u64 = 4;
const SHARED_EFFORT: u64 = 30_000_000;

pub(crate) struct Planner<'a> {
    cluster: &'a Cluster,
    snapshot: &'a Snapshot,
    run_times: &'a dyn RunTimes,
    lineup: Lineup<'a>,
    usage: Usage,
}

impl<'a> Planner<'a> {
    pub(crate) fn new(cluster: &'a Cluster, snapshot: &'a Snapshot, run_times: &'a dyn RunTimes) -> Self {
        Self { cluster, snapshot, run_times, lineup: cluster.lineup(), usage: cluster.settled_usage() }
    }

    pub(crate) fn plan(&self) -> Plan {
        let cluster = self.cluster;
        let mut plan = Plan { starts: vec![None; cluster.entries.len()], ..Plan::default() };
        let busy: Vec<usize> =
            (0..cluster.queues.len()).filter(|queue| !self.lineup[*queue].is_empty()).collect();
        let roots: BTreeSet<usize> = busy.iter().map(|queue| cluster.tree.root(*queue)).collect();
        let mut is_rough = false;
        for root in roots.into_iter().filter(|_| cluster.sees_all_workloads()) {
            let outcome = Timeline::new(self, root, &self.lineup).play(None, None);
            is_rough |= outcome.is_rough;
            outcome.starts.into_iter().for_each(|(id, start)| plan.starts[id] = Some(start));
        }
        for (id, entry) in cluster.entries.iter().enumerate() {
            if plan.starts[id].is_none() && self.snapshot.jobs[id].state.is_queued() {
                plan.starts[id] =
                    Some(self.outside_the_plan(&cluster.obstacles(entry)).unwrap_or_else(no_quota_seen));
            }
        }
        plan.leaves_out = self
            .leaves_out(&busy, is_rough)
            .into_iter()
            .map(|text| qlens_model::Note::on(&[], text))
            .collect();
        plan
    }

    fn leaves_out(&self, busy: &[usize], is_rough: bool) -> Vec<String> {
        let cluster = self.cluster;
        let by_usage =
            busy.iter().map(|queue| &cluster.queues[*queue].object).filter(|queue| queue.orders_by_usage());
        let by_usage: Vec<&String> = by_usage.map(|queue| &queue.metadata.name).collect();
        let endless = cluster
            .holders()
            .filter(|(id, ..)| self.run_times.real(&self.snapshot.jobs[*id]).is_none())
            .count();
        let sentences = [
            (
                true,
                "A planned start is when Kueue grants quota; the pods can then still wait for a node."
                    .to_owned(),
            ),
            (
                busy.iter().any(|queue| cluster.queues[*queue].object.preempts()),
                "The plan leaves out preemption, which some of these queues allow.".into(),
            ),
            (
                endless > 0,
                format!(
                    "Planned times do not count on the end of {} of unknown run time.",
                    words::count(endless as u64, "workload")
                ),
            ),
            (
                !by_usage.is_empty(),
                format!(
                    "The plan keeps the present order in {}, which will shift with usage.",
                    words::list(&by_usage, 4)
                ),
            ),
            (
                is_rough,
                "Far ahead, the plan skips the cycles that Kueue spends on workloads that do not fit.".into(),
            ),
        ];
        sentences.into_iter().filter(|(applies, _)| *applies).map(|(_, sentence)| sentence).collect()
    }

    pub(crate) fn plan_shape(&self, shape: &Shape) -> Vec<(String, Start)> {
        let request = Request::new(self.cluster, shape);
        let pools = self.snapshot.pools.iter().map(|pool| &pool.name);
        let pools = pools.filter(|pool| *pool != NO_POOL && shape.concerns(pool));
        let newcomer = |pool: &str| match (&request, self.cluster.queue_named(pool)) {
            (Err(cause), _) => Err(Start::Unknown(cause.to_string())),
            (_, None) => Err(no_quota_seen()),
            (Ok(request), Some(queue)) => self.newcomer(request, queue),
        };
        let newcomers: Vec<_> = pools.map(|pool| (pool, newcomer(pool))).collect();
        let replays = newcomers.iter().filter(|(_, newcomer)| newcomer.is_ok()).count() as u64;
        let most_effort = (replays > MOST_WHOLE_REPLAYS).then(|| SHARED_EFFORT / replays);
        let replay = |(ask, rank): (Ask, Rank)| match self.start_with(
            ask.queue,
            Candidate { id: NEWCOMER, ask: Some(&ask), rank, joins: None },
            most_effort,
        ) {
            Start::Unknown(cause) if most_effort.is_some() && cause == TOO_FAR => {
                Start::Unknown(format!("{TOO_FAR} It goes further for one pool, named with --pool."))
            }
            start => start,
        };
        newcomers
            .into_iter()
            .map(|(pool, newcomer)| (pool.clone(), newcomer.map_or_else(|start| start, replay)))
            .collect()
    }

    /// What it would ask of the queue and its rank there, or else its start, if that takes no replay.
    fn newcomer(&self, request: &Request, queue: usize) -> Result<(Ask, Rank), Start> {
        let cluster = self.cluster;
        let workload = request.submitted_to(queue).map_err(Start::Never)?;
        let ask = request.ask(queue).map_err(|doubt| Start::Unknown(doubt.text))?;
        let mut obstacles = cluster.room_obstacles(&ask, None);
        obstacles.extend(cluster.queue_fault(queue));
        self.outside_the_plan(&obstacles).map_or_else(|| Ok((ask, cluster.rank(&workload, Some(queue)))), Err)
    }

    /// The start of a candidate that is added to a queue, in the stead of any with its id.
    fn start_with(&self, queue: usize, candidate: Candidate, most_effort: Option<u64>) -> Start {
        let (id, mut lineup) = (candidate.id, self.lineup.clone());
        lineup.iter_mut().for_each(|line| line.retain(|other| other.id != id));
        scheduler::join(&mut lineup[queue], candidate);
        self.start_in(&lineup, queue, id, most_effort)
    }

    fn start_in(&self, lineup: &Lineup, queue: usize, id: usize, most_effort: Option<u64>) -> Start {
        let mut outcome =
            Timeline::new(self, self.cluster.tree.root(queue), lineup).play(Some(id), most_effort);
        outcome.starts.remove(&id).unwrap_or_else(no_quota_seen)
    }

    /// The start of a workload that waits for something other than its turn.
    fn outside_the_plan(&self, obstacles: &[Obstacle]) -> Option<Start> {
        let first = |lasts: Lasts| obstacles.iter().find(|obstacle| obstacle.lasts == lasts);
        let events: Vec<&String> = (obstacles.iter())
            .filter_map(|obstacle| if let Lasts::Until(event) = &obstacle.lasts { Some(event) } else { None })
            .collect();
        if let Some(obstacle) = first(Lasts::Forever) {
            Some(Start::Never(obstacle.reason.clone()))
        } else if !events.is_empty() {
            Some(Start::After(qlens_model::Awaited::Action(format!(
                "after {}",
                words::list(&events, events.len())
            ))))
        } else if !self.cluster.sees_all_workloads() {
            Some(Start::Unknown("Other namespaces' workloads are hidden.".into()))
        } else {
            first(Lasts::Unknown).map(|obstacle| Start::Unknown(obstacle.reason.text.clone()))
        }
    }
}

fn no_quota_seen() -> Start {
    Start::Unknown("The quota of its ClusterQueue is not known.".into())
}
