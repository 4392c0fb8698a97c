//! A node's generic resources: `gpu:a100:10(S:0-1)`, `gpu:(null):4(IDX:0-3)`, `shard:a100:3(3/4,0/4)`.

use qlens_model::Classes;

use super::room::Bound;
use crate::hostlist::split_outside_brackets;
use crate::tres::Tres;

/// Above any real count, and low enough that no sum overflows.
const BOUNDLESS: u64 = 1 << 60;
/// No node has more; it keeps a wild count from exhausting memory.
const MAX_GPUS: u64 = 4096;

/// One kind of device on a node. The shards or MPS share of each GPU are a kind of their own,
/// since a job's share cannot span GPUs.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Gres {
    pub name: String,
    pub model: Option<String>,
    /// With `no_consume`, a job needs a node to have so much, and takes none.
    pub is_consumed: bool,
}

impl Gres {
    pub(crate) fn is_gpu(&self) -> bool {
        self.name == "gpu"
    }

    /// A TRES spells the model in lower case.
    pub(crate) fn is(&self, name: &str, model: Option<&str>) -> bool {
        self.name == name
            && self.model.as_deref().unwrap_or_default().eq_ignore_ascii_case(model.unwrap_or_default())
    }

    fn most(&self) -> u64 {
        if self.is_gpu() { MAX_GPUS } else { BOUNDLESS }
    }

    pub(crate) fn is_slice(&self) -> bool {
        self.is_gpu() && self.model.as_deref().is_some_and(Classes::is_slice)
    }

    pub(crate) fn is_whole_gpu(&self) -> bool {
        self.is_gpu() && !self.is_slice()
    }

    pub(crate) fn is_share(&self) -> bool {
        self.name == "shard" || self.name == "mps"
    }
}

#[derive(Debug, Clone)]
pub(super) struct GresEntry<'a> {
    pub kind: Gres,
    pub count: u64,
    detail: &'a str,
}

pub(super) fn entries(text: &str) -> Vec<GresEntry<'_>> {
    split_outside_brackets(text).filter_map(entry).collect()
}

fn entry(text: &str) -> Option<GresEntry<'_>> {
    let (text, detail) = match text.strip_suffix(')').and_then(|text| text.rsplit_once('(')) {
        Some((text, detail)) if !text.ends_with(':') => (text, detail),
        _ => (text, ""),
    };
    let mut parts: Vec<&str> = text.split(':').collect();
    let name = parts.remove(0);
    let count = parts
        .last()
        .and_then(|last| qlens_sbatch::parse_amount(last))
        .inspect(|_| parts.truncate(parts.len() - 1));
    let model =
        parts.iter().find(|part| !["(null)", "no_consume"].contains(part)).map(|model| (*model).to_owned());
    let kind = Gres { name: name.to_owned(), model, is_consumed: !parts.contains(&"no_consume") };
    let count = count.unwrap_or(1).min(kind.most());
    (!name.is_empty()).then_some(GresEntry { kind, count, detail })
}

pub(super) struct GresCount {
    pub kind: Gres,
    pub total: u64,
    pub free: u64,
}

/// What a node's use of its devices is known from.
pub(super) enum GresUse<'a> {
    /// `GresUsed`, and `AllocTRES` for the shards that 22.05 leaves out of it.
    Listed(&'a str, &'a Tres),
    /// `AllocTRES` alone, as without `scontrol -d`.
    Tracked(&'a Tres),
    Unknown,
}

/// Each kind's total and what is free, at the least or the most that the reply allows.
pub(super) fn counts(total: &str, used: &GresUse, bound: Bound) -> Vec<GresCount> {
    let mut counts: Vec<GresCount> = Vec::new();
    for GresEntry { kind, count, .. } in entries(total) {
        match counts.iter_mut().find(|known| known.kind == kind) {
            Some(known) => {
                known.total = (known.total + count).min(kind.most());
                known.free = known.total;
            }
            None => counts.push(GresCount { kind, total: count, free: count }),
        }
    }
    let (shares, mut counts): (Vec<_>, Vec<_>) = counts.into_iter().partition(|known| known.kind.is_share());
    let no_tres = Tres::default();
    let (listed, tres) = match used {
        GresUse::Listed(text, tres) => (entries(text), *tres),
        GresUse::Tracked(tres) => (tracked(tres, &counts), *tres),
        GresUse::Unknown => (Vec::new(), &no_tres),
    };
    for entry in &listed {
        take(&mut counts, &entry.kind, entry.count);
    }
    for share in shares {
        let in_use = listed.iter().find(|entry| entry.kind.name == share.kind.name && entry.count > 0);
        lend(&mut counts, &share, in_use, tres, bound);
    }
    if matches!(used, GresUse::Unknown) && bound == Bound::Least {
        counts.iter_mut().for_each(|known| known.free = 0);
    }
    counts
}

fn tracked<'a>(tres: &Tres, counts: &[GresCount]) -> Vec<GresEntry<'a>> {
    let entry = |name: &str, model: Option<&str>, count| GresEntry {
        kind: Gres { name: name.to_owned(), model: model.map(str::to_owned), is_consumed: true },
        count,
        detail: "",
    };
    let mut used: Vec<GresEntry> =
        tres.gpu_models().map(|(model, count)| entry("gpu", Some(model), count)).collect();
    let typed: u64 = used.iter().map(|entry| entry.count).fold(0, u64::saturating_add);
    used.push(entry("gpu", None, tres.gpus().unwrap_or(0).saturating_sub(typed)));
    let others = counts.iter().filter(|known| !known.kind.is_gpu()).map(|known| known.kind.name.as_str());
    for name in others.chain(["shard", "mps"]) {
        used.extend(tres.get(&format!("gres/{name}")).map(|count| entry(name, None, count)));
    }
    used
}

/// Takes from the same kind or, where only one side names a type, from any of that name.
fn take(counts: &mut [GresCount], kind: &Gres, mut count: u64) {
    let is_exact = counts.iter().any(|known| known.kind.is(&kind.name, kind.model.as_deref()));
    let fits = |known: &&mut GresCount| {
        if is_exact { known.kind.is(&kind.name, kind.model.as_deref()) } else { known.kind.name == kind.name }
    };
    for known in counts.iter_mut().filter(fits).filter(|known| known.kind.is_consumed) {
        let taken = count.min(known.free);
        known.free -= taken;
        count -= taken;
    }
}

/// A GPU is either given whole or shared out, so each use takes it from the other.
fn lend(
    counts: &mut Vec<GresCount>,
    share: &GresCount,
    in_use: Option<&GresEntry>,
    tres: &Tres,
    bound: Bound,
) {
    let gpu = Gres { name: "gpu".into(), ..share.kind.clone() };
    let lenders =
        || counts.iter().filter(|known| known.kind.is_gpu() && (gpu.model.is_none() || known.kind == gpu));
    let gpus = lenders().map(|known| known.total).sum::<u64>().clamp(1, MAX_GPUS);
    let unallocated: u64 = lenders().map(|known| known.free).sum();
    let each = (share.total / gpus).max(1);

    let spread =
        |used: u64, lent: u64| (0..lent).map(|index| used.saturating_add(index) / lent).collect::<Vec<u64>>();
    let mut used_of_lent = match in_use {
        None => Vec::new(),
        Some(GresEntry { detail, .. }) if detail.contains('/') && !detail.starts_with("IDX") => {
            detail.split(',').filter_map(|part| part.split('/').next()?.parse().ok()).collect()
        }
        // 22.05 counts the GPUs that are lent, not the shares.
        Some(GresEntry { detail, count, .. }) if detail.starts_with("IDX") => {
            let lent = gpus.min(*count);
            spread(
                tres.get(&format!("gres/{}", share.kind.name)).unwrap_or(bound.pick(lent * each, lent)),
                lent,
            )
        }
        Some(GresEntry { count, .. }) => spread(*count, bound.pick(*count, count.div_ceil(each)).min(gpus)),
    };
    used_of_lent.retain(|used| *used > 0);
    let lent = used_of_lent.len() as u64;
    take(counts, &gpu, lent);
    for index in 0..gpus {
        let whole_gpu_is_free = index < unallocated;
        let used =
            used_of_lent.get(index as usize).copied().unwrap_or(if whole_gpu_is_free { 0 } else { each });
        counts.push(GresCount { kind: share.kind.clone(), total: each, free: each.saturating_sub(used) });
    }
}
