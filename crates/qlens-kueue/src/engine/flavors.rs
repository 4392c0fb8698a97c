//! Kueue's choice of flavors for the head of a queue (flavorassigner.go, `findFlavorForPodSets`).

use std::cmp::Reverse;

use crate::cluster::Cluster;
use crate::quantity::Amount;
use crate::quota::{Cell, Usage};
use crate::request::{Charges, QuotaRequest, charge, charged};

/// Whether a request fits. Worst first.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Mode {
    #[default]
    NoFit,
    /// The quota is in use, but the queue has a claim to it. Here Kueue looks for workloads to preempt.
    Entitled,
    Fit,
}

/// The flavors that a head would get.
#[derive(Debug, Clone, Default)]
pub(super) struct FlavorAssignment {
    pub(super) mode: Mode,
    /// How far up the tree it has to go for quota; 0 if it does not borrow.
    pub(super) borrowing: usize,
    pub(super) charges: Charges,
    /// For each part, the flavor with which the next search starts.
    pub(super) resume: Vec<usize>,
}

impl FlavorAssignment {
    /// With as many pods as fit, where the workload accepts fewer than it asked for.
    pub(super) fn find(cluster: &Cluster, usage: &Usage, request: &QuotaRequest, resume: &[usize]) -> Self {
        let attempt = |left_out| Self::leaving_out(left_out, cluster, usage, request, resume);
        let whole = attempt(0);
        if whole.mode == Mode::Fit || request.spare_pods == 0 || attempt(request.spare_pods).mode != Mode::Fit
        {
            return whole;
        }
        let (mut too_few, mut enough) = (0, request.spare_pods);
        while enough - too_few > 1 {
            let middle = too_few.midpoint(enough);
            if attempt(middle).mode == Mode::Fit { enough = middle } else { too_few = middle }
        }
        attempt(enough)
    }

    fn leaving_out(
        left_out: u64,
        cluster: &Cluster,
        usage: &Usage,
        request: &QuotaRequest,
        resume: &[usize],
    ) -> Self {
        let avoids_borrowing = cluster.queues[request.queue].object.avoids_borrowing();
        let mut found = Self { mode: Mode::Fit, ..Self::default() };
        for (index, part) in request.parts.iter().enumerate() {
            let (mut best, mut next) = (None, 0);
            let untried = part.options.iter().enumerate().skip(resume.get(index).copied().unwrap_or(0));
            for (place, option) in untried.filter(|(_, option)| option.mismatch.is_none()) {
                let verdicts = request.needs(part, option, left_out).map(|(cell, amount)| {
                    judge(cluster, usage, request.queue, cell, amount + charged(&found.charges, cell))
                });
                let verdict = verdicts.min().unwrap_or((Mode::Fit, Reverse(0)));
                if verdict.0 != Mode::NoFit && best.is_none_or(|(best, _)| verdict > best) {
                    best = Some((verdict, option));
                }
                if verdict.0 == Mode::Fit && (verdict.1.0 == 0 || !avoids_borrowing) {
                    next = (place + 1) % part.options.len();
                    break;
                }
            }
            let Some(((mode, Reverse(borrowing)), option)) = best else { return Self::default() };
            found.mode = found.mode.min(mode);
            found.borrowing = found.borrowing.max(borrowing);
            found.resume.push(next);
            charge(&mut found.charges, request.needs(part, option, left_out));
        }
        found
    }

    /// What an entitled head sets aside for the rest of the cycle, so that others do not take it.
    pub(super) fn claim(
        &self,
        cluster: &Cluster,
        usage: &Usage,
        queue: usize,
        is_preempting: bool,
    ) -> Charges {
        if is_preempting {
            return self.charges.clone();
        }
        if self.mode != Mode::Entitled || cluster.queues[queue].object.always_reclaims() {
            return Charges::new();
        }
        let claim = |&(cell, amount): &(Cell, Amount)| {
            let quota = cluster.tree.quota(queue, cell);
            let beyond_nominal = if self.borrowing > 0 { quota.borrowing_limit } else { Some(0) };
            let most = beyond_nominal.map_or(amount, |limit| quota.nominal + limit - usage.used(queue, cell));
            (cell, amount.min(most).max(0))
        };
        self.charges.iter().map(claim).collect()
    }
}

/// A greater verdict is a better one (flavorassigner.go, `fitsResourceQuota`).
fn judge(
    cluster: &Cluster,
    usage: &Usage,
    queue: usize,
    cell: Cell,
    amount: Amount,
) -> (Mode, Reverse<usize>) {
    let tree = &cluster.tree;
    let quota = tree.quota(queue, cell);
    if amount > quota.reach {
        return (Mode::NoFit, Reverse(0));
    }
    let lender = usage.lowest_with_room(tree, queue, cell, amount);
    let mode = if amount <= usage.free(tree, queue, cell) {
        Mode::Fit
    } else if amount <= quota.nominal
        || lender.is_some_and(|node| tree.nodes[node].parent.is_some())
        || cluster.queues[queue].object.preempts_while_borrowing()
    {
        Mode::Entitled
    } else {
        Mode::NoFit
    };
    (mode, Reverse(tree.nodes[lender.unwrap_or_else(|| tree.root(queue))].height))
}
