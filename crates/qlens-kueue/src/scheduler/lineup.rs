//! Where a replay starts: who wants quota, in which order, and what is in use.

use jiff::Timestamp;

use crate::ask::Ask;
use crate::cluster::{Cluster, Entry, Standing};
use crate::order::Rank;
use crate::quota::Usage;
use crate::reasons::Lasts;

/// A workload that wants quota.
#[derive(Clone)]
pub(crate) struct Candidate<'a> {
    /// The index of its entry, or any other number for a workload that is only imagined.
    pub(crate) id: usize,
    /// `None` for one that cannot be admitted. It still blocks a strict queue.
    pub(crate) ask: Option<&'a Ask>,
    pub(crate) rank: Rank,
    /// When it joins the line, if it is not there yet.
    pub(crate) joins: Option<Timestamp>,
}

/// The candidates of each queue, in order.
pub(crate) type Lineup<'a> = Vec<Vec<Candidate<'a>>>;

impl Cluster {
    fn candidate<'a>(&self, id: usize, entry: &'a Entry) -> Option<(usize, Candidate<'a>)> {
        let joins = match entry.standing {
            Standing::InLine => None,
            Standing::BackingOff(until) => Some(until),
            _ => return None,
        };
        let can_start = self.obstacles(entry).iter().all(|obstacle| obstacle.lasts == Lasts::ItsTurn);
        let ask = entry.ask.as_deref().filter(|_| can_start);
        Some((entry.queue?, Candidate { id, ask, rank: self.rank(&entry.workload, entry.queue), joins }))
    }

    pub(crate) fn lineup(&self) -> Lineup<'_> {
        let mut lineup = vec![Vec::new(); self.queues.len()];
        let in_line = self.lines.values().flatten();
        for (queue, candidate) in in_line.filter_map(|id| self.candidate(*id, &self.entries[*id])) {
            lineup[queue].push(candidate);
        }
        let away = self
            .entries
            .iter()
            .enumerate()
            .filter(|(_, entry)| matches!(entry.standing, Standing::BackingOff(_)));
        for (queue, candidate) in away.filter_map(|(id, entry)| self.candidate(id, entry)) {
            join(&mut lineup[queue], candidate);
        }
        lineup
    }

    /// The reported usage, raised where the workloads hold more: a queue's status can lag.
    pub(crate) fn settled_usage(&self) -> Usage {
        let (mut usage, mut held) = (self.usage.clone(), Usage::none(&self.tree));
        for (_, queue, entry) in self.holders() {
            for (cell, amount) in self.held(entry) {
                held.add(&self.tree, queue, cell, amount);
                usage.add(&self.tree, queue, cell, (held.used(queue, cell) - usage.used(queue, cell)).max(0));
            }
        }
        usage
    }
}

pub(crate) fn join<'a>(line: &mut Vec<Candidate<'a>>, candidate: Candidate<'a>) {
    line.insert(line.partition_point(|other| other.rank <= candidate.rank), candidate);
}
