//! Obstacles that come from quota and flavors.

use qlens_model::words;

use super::{Lasts, Obstacle};
use crate::ask::{Ask, Charges, Choice, Mismatch, Part, charge, charged};
use crate::cluster::{Cluster, Entry};
use crate::quantity::{Amount, figure, phrase};
use crate::quota::Cell;

impl Cluster {
    /// What the request lacks now, or will always lack. `entry` is its workload, if it is submitted.
    pub(crate) fn room_obstacles(&self, ask: &Ask, entry: Option<&Entry>) -> Vec<Obstacle> {
        let is_exact = entry.is_some_and(|entry| entry.size.is_reported);
        let refusal = entry.and_then(|entry| entry.workload.refusal());
        let kueue_agrees = refusal.is_some_and(|refusal| {
            refusal.message.contains("insufficient quota") && !refusal.message.contains("unused quota")
        });
        let mut all = Vec::from_iter(self.uncovered(ask, is_exact));
        all.extend(self.out_of_reach(ask, kueue_agrees));
        if all.is_empty() {
            let mut taken = Charges::new();
            all.extend(ask.parts.iter().filter_map(|part| self.shortage(ask, part, &mut taken)));
            all.dedup_by(|a, b| a.reason == b.reason);
        }
        all
    }

    fn uncovered(&self, ask: &Ask, is_exact: bool) -> Option<Obstacle> {
        if ask.uncovered.is_empty() {
            return None;
        }
        let (name, resources) = (&self.tree.nodes[ask.queue].name, words::list(&ask.uncovered, 4));
        let (doubt, lasts) = match is_exact {
            true => ("", Lasts::Forever),
            false => (", which bars it unless Kueue is configured to ignore that", Lasts::Unknown),
        };
        Some(Obstacle::new(
            "uncovered_resource",
            format!("ClusterQueue {name} has no quota for {resources}{doubt}."),
            lasts,
        ))
    }

    fn reach(&self, ask: &Ask, cell: Cell) -> Amount {
        self.tree.quota(ask.queue, cell).reach
    }

    /// Whether the amount is out of reach even if the files lack queues or Cohorts that would lend more.
    fn is_surely_beyond(&self, ask: &Ask, cell: Cell, amount: Amount) -> bool {
        let (seen, quota) = (&self.inventory.seen, self.tree.quota(ask.queue, cell));
        self.tree.nodes[ask.queue].parent.is_none()
            || (seen.cohorts && !seen.in_files)
            || quota.borrowing_limit.is_some_and(|limit| amount > quota.nominal + limit)
    }

    /// A part that no flavor can ever serve, even with the whole cohort idle.
    fn out_of_reach(&self, ask: &Ask, kueue_agrees: bool) -> Option<Obstacle> {
        // Pod sets that have one flavor to go to must fit there together.
        let mut forced = Charges::new();
        for part in &ask.parts {
            let excesses = |choice: &Choice| -> Vec<(Cell, Amount)> {
                let needs =
                    ask.least(part, choice).map(|(cell, amount)| (cell, amount + charged(&forced, cell)));
                needs.filter(|(cell, amount)| *amount > self.reach(ask, *cell)).collect()
            };
            let excess = |choice: &Choice| excesses(choice).first().copied();
            let viable: Vec<&Choice> = part.suitable().filter(|choice| excess(choice).is_none()).collect();
            if viable.is_empty() {
                let clause = |choice: &Choice| match (mismatch(choice), excess(choice)) {
                    (None, Some((cell, amount))) => self.beyond_reach(ask, cell, amount),
                    (mismatch, _) => mismatch.unwrap_or_default(),
                };
                let clauses: Vec<String> = part.choices.iter().map(clause).collect();
                let text = format!(
                    "No flavor of {} can take it: {}.",
                    self.tree.nodes[ask.queue].name,
                    clauses.join("; ")
                );
                if part.suitable().next().is_none() {
                    return Some(Obstacle::new("no_matching_flavor", text, Lasts::Forever));
                }
                let is_sure = |choice: &Choice| {
                    excesses(choice).iter().any(|(cell, amount)| self.is_surely_beyond(ask, *cell, *amount))
                };
                if kueue_agrees || part.suitable().all(is_sure) {
                    return Some(Obstacle::new("exceeds_quota", text, Lasts::Forever));
                }
                let text = format!(
                    "It asks for more than {} can get from the queues in the files, which may not be its whole cohort.",
                    self.tree.nodes[ask.queue].name
                );
                return Some(Obstacle::new("beyond_files", text, Lasts::Unknown));
            }
            if let [only] = viable[..] {
                charge(&mut forced, ask.least(part, only));
            }
        }
        None
    }

    fn beyond_reach(&self, ask: &Ask, cell: Cell, amount: Amount) -> String {
        let name = &self.tree.cells[cell];
        let most = figure(&name.resource, self.reach(ask, cell));
        format!(
            "it needs {} and can never get more than {most} in {}",
            phrase(&name.resource, amount),
            name.flavor
        )
    }

    /// What each flavor lacks for a part, unless one has room; that one is then added to `taken`.
    fn shortage(&self, ask: &Ask, part: &Part, taken: &mut Charges) -> Option<Obstacle> {
        let free = |cell| (self.usage.free(&self.tree, ask.queue, cell) - charged(taken, cell)).max(0);
        let lacks = |choice| ask.least(part, choice).filter(|(cell, amount)| *amount > free(*cell));
        if let Some(choice) = part.suitable().find(|choice| lacks(choice).next().is_none()) {
            charge(taken, ask.least(part, choice));
            return None;
        }
        let (mut clauses, mut code) = (Vec::new(), None);
        for choice in &part.choices {
            if let Some(mismatch) = mismatch(choice) {
                clauses.push(mismatch);
            } else if let Some((cell, amount)) =
                lacks(choice).find(|(cell, amount)| *amount > self.reach(ask, *cell))
            {
                clauses.push(self.beyond_reach(ask, cell, amount));
            } else {
                for (cell, amount) in lacks(choice) {
                    let (cause_code, cause) =
                        self.cause_of_shortage(ask.queue, cell, amount + charged(taken, cell));
                    let name = &self.tree.cells[cell];
                    let (needed, free) = (phrase(&name.resource, amount), figure(&name.resource, free(cell)));
                    clauses.push(format!("it needs {needed} in {}, with {free} free ({cause})", name.flavor));
                    code.get_or_insert(cause_code);
                }
            }
        }
        Some(Obstacle::new(
            code.unwrap_or("quota"),
            format!("Not enough quota: {}.", clauses.join("; ")),
            Lasts::ItsTurn,
        ))
    }

    fn cause_of_shortage(&self, queue: usize, cell: Cell, amount: Amount) -> (&'static str, String) {
        let tree = &self.tree;
        let figure = |amount| figure(&tree.cells[cell].resource, amount);
        let uses = |node: usize| {
            let (used, quota) = (self.usage.used(node, cell), tree.quota(node, cell).subtree);
            format!("{} uses {} of its {}", tree.nodes[node].name, figure(used), figure(quota))
        };
        if let Some((node, limit)) = self.usage.limit_against(tree, queue, cell, amount) {
            return ("borrowing_limit", format!("{} and may borrow {}", uses(node), figure(limit)));
        }
        match tree.root(queue) {
            root if root == queue => ("quota", uses(queue)),
            _ if self.usage.used(queue, cell) + amount <= tree.quota(queue, cell).nominal => {
                ("quota_lent", format!("{}, and others have borrowed the rest", uses(queue)))
            }
            root => ("quota", format!("{}, and cohort {}", uses(queue), uses(root))),
        }
    }
}

fn mismatch(choice: &Choice) -> Option<String> {
    Some(match choice.mismatch.as_ref()? {
        Mismatch::Taint(taint) => {
            format!("{} has the taint {}, which it does not tolerate", choice.flavor, taint.key)
        }
        Mismatch::Labels => format!("{} is not on the nodes that it selects", choice.flavor),
    })
}
