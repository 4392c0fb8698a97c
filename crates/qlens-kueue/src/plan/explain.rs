//! One workload's obstacles, with who holds the quota and what puts others first.

use std::collections::BTreeSet;

use qlens_model::{Code, Explanation, Reason, Start, words};

use super::Planner;
use crate::ask::{Ask, charged};
use crate::cluster::{Entry, Standing};
use crate::quantity::phrase;
use crate::quota::Cell;

const NAMES_SHOWN: usize = 3;

impl Planner<'_> {
    pub(crate) fn explain(&self, id: usize) -> Explanation {
        if !self.snapshot.jobs.get(id).is_some_and(|job| job.state.is_queued()) {
            return Explanation::default();
        }
        let entry = &self.cluster.entries[id];
        let found = self.cluster.obstacles(entry);
        let start = self.outside_the_plan(&found);
        let is_playable = start.is_none();
        let start = start.or_else(|| Some(self.start_in(&self.lineup, entry.queue?, id, None)));
        let mut obstacles: Vec<Reason> = found.into_iter().map(|obstacle| obstacle.reason).collect();
        if let Some(ask) =
            entry.ask.as_deref().filter(|_| is_playable && start != Some(Start::At(self.cluster.now)))
        {
            obstacles.extend(self.holders_of(ask));
            obstacles.extend(self.outranked(entry));
            obstacles.extend(self.local_usage(entry));
            obstacles.extend(self.higher_share(ask.queue));
        }
        obstacles.extend(past_eviction(entry));
        Explanation { obstacles, advice: start.map(|start| self.advice(id, &start)).unwrap_or_default() }
    }

    /// The cells in which a request lacks room now, though it could fit there, each with the node
    /// whose quota or borrowing limit is used up.
    fn short_cells(&self, ask: &Ask) -> Vec<(Cell, usize)> {
        let tree = &self.cluster.tree;
        let mut cells = Vec::new();
        for part in &ask.parts {
            let lacks = |choice| {
                ask.least(part, choice).filter(|(cell, need)| *need > self.usage.free(tree, ask.queue, *cell))
            };
            if part.suitable().all(|choice| lacks(choice).next().is_some()) {
                let reachable = part
                    .suitable()
                    .flat_map(lacks)
                    .filter(|(cell, need)| *need <= tree.quota(ask.queue, *cell).reach);
                cells.extend(reachable.map(|(cell, need)| {
                    let limited = self.usage.limit_against(tree, ask.queue, cell, need);
                    (cell, limited.map_or_else(|| tree.root(ask.queue), |(node, _)| node))
                }));
            }
        }
        cells
    }

    fn holders_of(&self, ask: &Ask) -> Option<Reason> {
        let (cluster, tree, cells) = (self.cluster, &self.cluster.tree, self.short_cells(ask));
        let mut holders = Vec::new();
        for (id, queue, entry) in cluster.holders() {
            let (held, job) = (cluster.held(entry), &self.snapshot.jobs[id]);
            let competes = |(cell, node): &&(Cell, usize)| {
                charged(&held, *cell) > 0 && tree.path(queue).any(|above| above == *node)
            };
            let Some(&(cell, _)) = cells.iter().find(competes) else { continue };
            let end = job
                .started
                .zip(self.run_times.real(job))
                .and_then(|(started, run)| started.checked_add(run).ok());
            let when = end.map_or("no known end".into(), |end| {
                format!("ends in {}", words::duration(end.duration_since(cluster.now)))
            });
            let place = if queue == ask.queue { String::new() } else { format!(" in {}", entry.pool) };
            let amount = phrase(&tree.cells[cell].resource, charged(&held, cell));
            holders.push((
                (end.is_none(), end, queue != ask.queue),
                format!("{}{place} ({amount}, {when})", job.label),
            ));
        }
        holders.sort();
        let holders: Vec<String> = holders.into_iter().map(|(_, text)| text).collect();
        let text = format!("That quota is held by {}.", words::list(&holders, NAMES_SHOWN));
        (!holders.is_empty()).then(|| Reason::new(Code::HeldBy, text))
    }

    fn ahead_of(&self, entry: &Entry) -> impl Iterator<Item = &Entry> {
        let line = self.cluster.line(&entry.pool).iter().map(|id| &self.cluster.entries[*id]);
        let place = entry.position.map(|(place, _)| place);
        line.filter(move |other| other.position.map(|(place, _)| place) < place)
    }

    fn outranked(&self, entry: &Entry) -> Option<Reason> {
        let own = self.cluster.priority(&entry.workload);
        let priorities = self.ahead_of(entry).map(|other| self.cluster.priority(&other.workload));
        let higher: Vec<i64> = priorities.filter(|priority| *priority > own).collect();
        let (count, highest) = (words::count(higher.len() as u64, "workload"), higher.iter().max()?);
        Some(Reason::new(
            Code::Priority,
            format!("Its priority is {own}, below that of {count} ahead of it (up to {highest})."),
        ))
    }

    fn local_usage(&self, entry: &Entry) -> Option<Reason> {
        let cluster = self.cluster;
        cluster.queues[entry.queue?].object.orders_by_usage().then_some(())?;
        let own = cluster.local_queue(&entry.workload)?;
        let ahead = self.ahead_of(entry).filter_map(|other| cluster.local_queue(&other.workload));
        let lighter = ahead.filter(|other| cluster.recent_usage(other) < cluster.recent_usage(own));
        let names = Vec::from_iter(lighter.map(|local| local.metadata.id()).collect::<BTreeSet<_>>());
        let usage = match cluster.recent_usage(own) {
            f64::INFINITY => "has weight 0".into(),
            _ if cluster.settings.resource_weights.is_none() => "appears to have used more of late".into(),
            usage => format!("has a recent usage of {usage:.1}"),
        };
        let text = format!(
            "LocalQueue {} {usage}, so it goes after {}.",
            own.metadata.id(),
            words::list(&names, NAMES_SHOWN)
        );
        (!names.is_empty()).then(|| Reason::new(Code::LocalQueueUsage, text))
    }

    /// The lowest cohort at which a sibling with waiting workloads has a lower share.
    fn higher_share(&self, queue: usize) -> Option<Reason> {
        let (cluster, tree) = (self.cluster, &self.cluster.tree);
        cluster.has_fair_sharing().then_some(())?;
        let waiting =
            (0..self.lineup.len()).filter(|other| self.lineup[*other].iter().any(|one| one.ask.is_some()));
        let contending: BTreeSet<usize> = waiting.flat_map(|other| tree.path(other)).collect();
        let share = |node| cluster.usage.share(tree, node).value();
        tree.path(queue).find_map(|node| {
            let siblings = tree.nodes[tree.nodes[node].parent?].children.iter().copied();
            let mut lower: Vec<usize> =
                siblings.filter(|other| contending.contains(other) && share(*other) < share(node)).collect();
            lower.sort_by(|a, b| share(*a).total_cmp(&share(*b)));
            let rivals: Vec<String> = lower
                .iter()
                .map(|other| format!("{} ({:.1})", tree.nodes[*other].name, share(*other)))
                .collect();
            let own = if share(node).is_finite() {
                format!("a share of {:.1}", share(node))
            } else {
                "an unbounded share".into()
            };
            let text = format!(
                "{} has {own}, so freed quota tends to go first to {}.",
                tree.nodes[node].name,
                words::list(&rivals, NAMES_SHOWN)
            );
            (!rivals.is_empty()).then(|| Reason::new(Code::FairShare, text))
        })
    }
}

fn past_eviction(entry: &Entry) -> Option<Reason> {
    let eviction = entry.workload.that_is("Evicted").filter(|_| entry.standing == Standing::InLine)?;
    let cause = entry
        .workload
        .that_is("Preempted")
        .map_or(String::new(), |preempted| format!(", {}", preempted.reason));
    Some(Reason::new(
        Code::Evicted,
        format!("It is in line again after an eviction ({}{cause}).", eviction.reason),
    ))
}
