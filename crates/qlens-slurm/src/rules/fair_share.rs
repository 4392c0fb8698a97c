//! Fair-share factors from shares and usage, as `priority/multifactor` works them out ("Fair Tree Fairshare
//! Algorithm" and "Classic Fairshare Algorithm").

use foldhash::HashMap;
use qlens_model::{Share, ShareKind};

use crate::cluster::{SHARE_PARTITION, SHARE_USAGE};

/// A user, an account, and a partition if the association is for just one.
pub(super) type AssociationKey = (String, String, Option<String>);

#[derive(Clone)]
struct TreeNode {
    parent: Option<usize>,
    /// Those of an account with `Fairshare=parent` are its parent's instead.
    children: Vec<usize>,
    /// `None` for `parent`.
    shares: Option<f64>,
    is_user: bool,
    /// In billed seconds, with that of all below it.
    usage: f64,
}

/// Parents stand before their children.
#[derive(Clone, Default)]
pub(super) struct FairShareTree {
    nodes: Vec<TreeNode>,
    pub users: HashMap<AssociationKey, usize>,
}

impl FairShareTree {
    pub(super) fn new(shares: &[Share]) -> Self {
        let (mut tree, mut ancestors) = (Self::default(), Vec::new());
        for (index, share) in shares.iter().enumerate() {
            ancestors.truncate(share.depth);
            let (parent, is_user): (Option<usize>, _) =
                (ancestors.last().copied(), share.kind == ShareKind::User);
            let usage = share.details.get(SHARE_USAGE).flatten().unwrap_or(0) as f64;
            tree.nodes.push(TreeNode { parent, children: Vec::new(), shares: share.weight, is_user, usage });
            let is_transparent = !is_user && share.weight.is_none() && parent.is_some();
            if let Some(parent) = parent.filter(|_| !is_transparent) {
                tree.nodes[parent].children.push(index);
            }
            ancestors.push(parent.filter(|_| is_transparent).unwrap_or(index));
            if let Some(account) = share.parent.clone().filter(|_| is_user) {
                let partition = share.details.get(SHARE_PARTITION).flatten();
                tree.users.insert((share.name.clone(), account, partition), index);
            }
        }
        tree
    }

    /// One for this partition alone wins over the general one.
    pub(super) fn association(&self, user: &str, account: &str, partition: &str) -> Option<usize> {
        let find = |partition| self.users.get(&(user.into(), account.into(), partition)).copied();
        find(Some(partition.into())).or_else(|| find(None))
    }

    /// To the association and all above it. A negative amount takes usage back, as far as there is any.
    pub(super) fn charge(&mut self, association: usize, amount: f64) {
        let (amount, mut next) = (amount.max(-self.nodes[association].usage), Some(association));
        while let Some(node) = next.map(|index| &mut self.nodes[index]) {
            (node.usage, next) = ((node.usage + amount).max(0.0), node.parent);
        }
    }

    pub(super) fn scale_usage(&mut self, factor: f64) {
        self.nodes.iter_mut().for_each(|node| node.usage *= factor);
    }

    /// By index, from 0 to 1. Only those of users mean anything.
    pub(super) fn factors(&self, is_fair_tree: bool) -> Vec<f64> {
        if is_fair_tree { self.by_rank() } else { self.by_formula() }
    }

    /// Each child, with its part of the shares of them all.
    fn portions(&self, parent: usize) -> impl Iterator<Item = (usize, Option<f64>)> {
        let children = &self.nodes[parent].children;
        let all: f64 = children.iter().filter_map(|child| self.nodes[*child].shares).sum();
        children.iter().map(move |child| (*child, self.nodes[*child].shares.map(|own| own / all.max(1.0))))
    }

    /// The children of these accounts with their `LevelFS`, the lowest first. Users go before accounts that they tie with.
    fn by_level(&self, accounts: &[usize]) -> Vec<(usize, f64)> {
        let level = |parent: usize, (child, portion): (usize, Option<f64>)| match (
            portion,
            self.nodes[child].usage,
        ) {
            (Some(0.0), _) => (child, 0.0),
            (None, _) | (_, 0.0) => (child, f64::INFINITY),
            (Some(portion), usage) => (child, portion * self.nodes[parent].usage / usage),
        };
        let children =
            accounts.iter().flat_map(|&parent| self.portions(parent).map(move |child| level(parent, child)));
        let mut children = Vec::from_iter(children);
        children
            .sort_by(|a, b| a.1.total_cmp(&b.1).then(self.nodes[a.0].is_user.cmp(&self.nodes[b.0].is_user)));
        children
    }

    /// Users are ranked depth first. Those that tie share a rank, and accounts that tie are merged.
    fn by_rank(&self) -> Vec<f64> {
        let roots = Vec::from_iter((0..self.nodes.len()).filter(|node| self.nodes[*node].parent.is_none()));
        let users = self.nodes.iter().filter(|node| node.is_user).count() as f64;
        let (mut factors, mut rank, mut unranked) = (vec![0.0; self.nodes.len()], users, users);
        let (mut levels, mut is_tied) = (vec![self.by_level(&roots)], false);
        while let Some(siblings) = levels.last_mut() {
            let Some((node, level)) = siblings.pop() else {
                levels.pop();
                continue;
            };
            if self.nodes[node].is_user {
                rank = if is_tied { rank } else { unranked };
                (factors[node], unranked) = (rank / users, unranked - 1.0);
                is_tied = siblings.last().is_some_and(|(_, next)| *next == level);
            } else {
                let tied = std::iter::from_fn(|| siblings.pop_if(|(_, next)| *next == level));
                let merged = Vec::from_iter(tied.map(|(account, _)| account).chain([node]));
                levels.push(self.by_level(&merged));
            }
        }
        factors
    }

    fn by_formula(&self) -> Vec<f64> {
        let total = self.nodes.first().map_or(0.0, |root| root.usage).max(f64::MIN_POSITIVE);
        // For each, its part of the whole cluster's shares and its effective usage.
        let mut figures = vec![(1.0, 1.0); self.nodes.len()];
        for parent in 0..self.nodes.len() {
            let (shares, effective) = figures[parent];
            for (child, portion) in self.portions(parent) {
                let own = self.nodes[child].usage / total;
                figures[child] = match portion {
                    None => (shares, effective),
                    Some(portion) if self.nodes[parent].parent.is_none() => (portion, own),
                    Some(portion) => (shares * portion, own + (effective - own) * portion),
                };
            }
        }
        figures
            .into_iter()
            .map(|(shares, usage)| if shares > 0.0 { (-usage / shares).exp2() } else { 0.0 })
            .collect()
    }
}
