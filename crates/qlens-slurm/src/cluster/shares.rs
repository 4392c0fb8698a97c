//! The account tree, from `sshare` or its JSON.

use std::collections::HashMap;

use qlens_model::{Details, Key, Share, ShareKind, words};

use crate::formats::fields::ShareField as F;
use crate::formats::record::Record;

pub(crate) const USAGE: Key<Option<u64>> = Key::new("usage");
const FAIR_SHARE: Key<Option<f64>> = Key::new("fair_share");
const LEVEL_FAIR_SHARE: Key<Option<f64>> = Key::new("level_fair_share");
pub(crate) const PARTITION: Key<Option<String>> = Key::new("partition");

/// Both forms list parents first. Text gives the depth by indenting; JSON names the parent.
pub(super) fn tree(rows: &[Record<F>]) -> Vec<Share> {
    let mut ancestors: Vec<(usize, String)> = Vec::new();
    let mut shares = Vec::new();
    for row in rows {
        let account = row.raw(F::Account);
        let indent = account.len() - account.trim_start().len();
        let is_user = row.get(F::User).is_some() || row.lists(F::Kind, "USER");
        let name = row.string(F::Name).or(row.string(F::User)).unwrap_or_else(|| account.trim().to_owned());
        let named_parent =
            if is_user && row.has(F::Account) { row.string(F::Account) } else { row.string(F::Parent) };
        let is_parent = |(level, ancestor): &(usize, String)| match &named_parent {
            Some(parent) => ancestor == parent,
            None => row.has(F::Account) && *level < indent,
        };
        ancestors.truncate(ancestors.iter().rposition(is_parent).map_or(0, |at| at + 1));
        shares.push(Share {
            name: name.clone(),
            kind: if is_user { ShareKind::User } else { ShareKind::Account },
            parent: named_parent.or(ancestors.last().map(|(_, parent)| parent.clone())),
            depth: ancestors.len(),
            // The largest 31-bit number stands for `parent`.
            weight: row
                .count(F::Shares)
                .filter(|shares| *shares < i32::MAX as u64)
                .map(|shares| shares as f64),
            // Slurm gives the root, which has no siblings, about 0.
            share: row.float(F::NormalShares).filter(|_| is_user || name != "root"),
            details: details(row, is_user),
            ..Share::default()
        });
        if !is_user {
            ancestors.push((indent, name));
        }
    }
    shares
}

fn details(row: &Record<F>, is_user: bool) -> Details {
    let usage = row.float(F::Usage).map(|usage| usage as u64);
    // Under Fair Tree only users have a factor, where the JSON gives accounts 0.
    let fair_share = row.float(F::FairShare).filter(|factor| is_user || *factor > 0.0);
    let decimals = |value: Option<f64>| value.map(|value| format!("{value:.3}")).unwrap_or_default();
    Details::default()
        .with(USAGE, usage)
        .with(Share::EFFECTIVE_USAGE, row.float(F::EffectiveUsage))
        .with(FAIR_SHARE, fair_share)
        .with(LEVEL_FAIR_SHARE, row.float(F::LevelFairShare))
        .with(PARTITION, row.string(F::Partition))
        .column("USED", decimals(row.float(F::EffectiveUsage)))
        .column("FAIR SHARE", decimals(fair_share))
        .column("PARTITION", row.string(F::Partition).unwrap_or_default())
        .column("RAW USAGE", usage.map(words::grouped).unwrap_or_default())
}

/// Each user's fair-share factor, by user, account, and partition if it is for just one.
pub(super) fn factors(rows: &[Record<F>]) -> HashMap<(String, String, Option<String>), f64> {
    let factor = |row: &Record<F>| {
        let user = row.string(F::User).or(row.string(F::Name).filter(|_| row.lists(F::Kind, "USER")))?;
        let account = row.string(F::Account).or(row.string(F::Parent))?;
        Some(((user, account, row.string(F::Partition)), row.float(F::FairShare)?))
    };
    rows.iter().filter_map(factor).collect()
}
