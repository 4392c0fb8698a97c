//! Which of a user's accounts are over their share, and when past use will have decayed enough.

use std::collections::BTreeSet;

use jiff::SignedDuration;
use qlens_model::{Share, ShareKind, ShareStanding};

use crate::cluster::Cluster;

/// Fair Tree ranks each association among its siblings, by shares over use ("Fair Tree Fairshare Algorithm").
pub(super) fn of(cluster: &Cluster, shares: &[Share], user: &str) -> Vec<ShareStanding> {
    let Some(weights) = cluster.weights().filter(|weights| weights.fair_share > 0.0) else {
        return Vec::new();
    };
    let parent_of =
        |index: &usize| shares[..*index].iter().rposition(|above| above.depth < shares[*index].depth);
    let own = (0..shares.len())
        .filter(|index| shares[*index].kind == ShareKind::User && shares[*index].name == user);
    let lineage = BTreeSet::from_iter(own.flat_map(|index| std::iter::successors(Some(index), parent_of)));
    let standing = |index: usize| {
        let (share, parent) = (&shares[index], parent_of(&index)?);
        let below = shares[parent + 1..].iter().take_while(|other| other.depth > shares[parent].depth);
        let siblings = below.filter(|other| other.depth == share.depth);
        let usage = |share: &Share| share.details.get(Share::EFFECTIVE_USAGE).flatten();
        let used =
            usage(share)? / siblings.clone().map(usage).sum::<Option<f64>>().filter(|all| *all > 0.0)?;
        let entitled = share.weight? / siblings.filter_map(|other| other.weight).sum::<f64>();
        // The others' use stays as it is, while its own halves with each half-life.
        let halvings = (used * (1.0 - entitled) / (entitled * (1.0 - used))).log2();
        let wait =
            weights.half_life_s.filter(|_| halvings > 0.0).map(|half_life| half_life as f64 * halvings);
        let level_at = wait.and_then(|wait| {
            cluster.now.checked_add(SignedDuration::try_from_secs_f64(wait.round()).ok()?).ok()
        });
        let (name, parent) = (share.name.clone(), shares[parent].name.clone());
        (entitled < 1.0).then_some(ShareStanding { kind: share.kind, name, parent, used, entitled, level_at })
    };
    // With the others' use hidden, its own would seem to be all.
    lineage.into_iter().filter(|_| !cluster.hides("usage")).filter_map(standing).collect()
}
