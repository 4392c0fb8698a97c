//! The nearest shapes that start sooner than one that `fit` was asked about.

use qlens_model::{Advice, AdviceKind, Fit, Shape, Start, Trial};

use super::advice::smaller_manifests;
use crate::engine::{Engine, NEW_WORKLOAD, SHARED_EFFORT};
use crate::submission::NewWorkload;
use crate::wording::fewer_gpus;

pub(crate) fn sooner_shapes(engine: &Engine, shape: &Shape, row: &Fit) -> Option<Vec<Advice>> {
    let (cluster, command) = (engine.cluster, row.submit.as_ref()?);
    let present = row.start.as_ref().filter(|start| **start != Start::At(cluster.now))?;
    let submitted = |shape: &Shape| NewWorkload::of_viewer(cluster, shape).ok()?.submitted_to(&row.pool).ok();
    let (info, _) = submitted(shape)?;
    if !info.workload.spec.pod_sets.is_empty() {
        let advice = smaller_manifests(engine, &info, present).into_iter();
        return Some(advice.map(|advice| Advice { command: command.clone(), ..advice }).collect());
    }
    let [gpus] = &shape.devices[..] else { return None };
    let mut counts =
        Vec::from_iter([3, 2, 1].map(|quarters| (gpus.count.saturating_mul(quarters) / 4).max(1)));
    counts.dedup();
    let trial = |count: u64| {
        let mut smaller = shape.clone();
        smaller.devices[0].count = count;
        let (info, obstacles) = submitted(&smaller).filter(|_| gpus.is_gpu() && count < gpus.count)?;
        Some(Trial {
            kind: AdviceKind::Size,
            text: fewer_gpus(smaller.totals().gpus, shape.totals().gpus),
            command: command.clone(),
            start: engine
                .with_added(NEW_WORKLOAD, &info, &obstacles, 1, Some(SHARED_EFFORT / 10))
                .start
                .worded(),
            finishes: None,
        })
    };
    Some(Advice::choose(cluster.now, present, [counts.into_iter().filter_map(trial).collect()]))
}
