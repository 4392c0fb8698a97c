//! Series of capacity, demand and shares.

use std::collections::{BTreeMap, HashMap, HashSet};

use qlens_model::{Capacity, JobState, Node, Share, ShareKind, Unit, Visibility};
use qlens_report::{QueueRow, Reading, Sourced, StatusRow};

use super::catalogue::Metric;
use super::series::{Series, SeriesLabel};

const UNITS: [Metric; 4] = [Metric::Capacity, Metric::Online, Metric::Busy, Metric::Free];
const GPUS: [Metric; 4] = [Metric::Gpus, Metric::OnlineGpus, Metric::BusyGpus, Metric::UsableGpus];

pub(super) fn unit_label(unit: Unit) -> SeriesLabel<'static> {
    let name = match unit {
        Unit::Gpu => "gpu",
        Unit::Cpu => "cpu",
        Unit::Runner => "runner",
    };
    ("unit", name)
}

fn state_label(state: JobState) -> SeriesLabel<'static> {
    let name = match state {
        JobState::Waiting => "waiting",
        JobState::Blocked => "blocked",
        JobState::Stuck => "stuck",
        JobState::Running => "running",
        JobState::Ended => "ended",
    };
    ("state", name)
}

pub(super) fn capacity(series: &mut Series, status: &[Sourced<StatusRow>]) {
    for row in status {
        let mut add = |metrics: [Metric; 4], of: SeriesLabel, Capacity { total, online, busy, free }| {
            for (metric, count) in metrics.into_iter().zip([total, online, busy, free]) {
                series.count(metric, &[("source", &row.source), ("pool", &row.pool), of], count);
            }
        };
        add(UNITS, unit_label(row.unit), row.capacity);
        if let Some(slices) = row.slices {
            add(UNITS, ("unit", "slice"), slices);
        }
        for part in row.parts.iter().filter(|_| row.unit == Unit::Gpu) {
            add(GPUS, ("model", &part.name), part.capacity);
        }
        let (source, pool) = (("source", &*row.source), ("pool", &*row.pool));
        for part in &row.parts {
            series.count(Metric::WantedGpus, &[source, pool, ("model", &part.name)], part.wanted);
        }
        for idle in row.idle.iter().flatten() {
            let labels = [source, pool, ("model", &idle.model), ("cause", idle.cause.into())];
            series.count(Metric::IdleGpus, &labels, Some(idle.gpus));
        }
    }
}

/// Pools overlap, so only the nodes can give a source's totals.
pub(super) fn nodes(series: &mut Series, nodes: &[Sourced<Node>]) {
    for nodes in nodes.chunk_by(|a, b| a.source == b.source) {
        let labels = &[("source", &*nodes[0].source)];
        series.count(Metric::SourceGpus, labels, nodes.iter().map(|node| node.gpus).sum());
        series.count(Metric::SourceBusyGpus, labels, nodes.iter().map(|node| node.gpus_used).sum());
        series.count(Metric::SourceUsableGpus, labels, nodes.iter().map(|node| node.gpus_usable).sum());
    }
}

pub(super) fn demand(series: &mut Series, readings: &[Reading], status: &[Sourced<StatusRow>]) {
    let mut partial = HashSet::new();
    for reading in readings {
        let is_partial = reading.outcome.as_ref().ok().map(|rules| rules.snapshot().misses_open_jobs);
        series.count(Metric::SourcePartial, &[("source", &reading.name)], is_partial.map(u64::from));
        partial.extend((is_partial == Some(true)).then_some(&reading.name));
    }
    for row in status {
        // What was read in part shows that there are such jobs, but not that there are none.
        let known = |count: Option<u64>| count.filter(|count| *count > 0 || !partial.contains(&row.source));
        let (source, pool) = (("source", &*row.source), ("pool", &*row.pool));
        for (state, count) in [
            (JobState::Running, row.running),
            (JobState::Waiting, row.waiting),
            (JobState::Blocked, row.blocked),
            (JobState::Stuck, row.stuck),
        ] {
            series.count(Metric::Jobs, &[source, pool, state_label(state)], known(count));
        }
        series.count(Metric::SecondQueue, &[source, pool], row.in_second_queue);
        let oldest = row.oldest_wait_s.or((known(row.waiting) == Some(0)).then_some(0));
        series.set(Metric::OldestWait, &[source, pool], oldest.map(|seconds| seconds as f64));
        if let Some(diagnosis) = &row.diagnosis {
            series.set(Metric::Diagnosis, &[source, pool, ("code", diagnosis.code.as_ref())], Some(1.0));
        }
    }
}

/// Counted as `status` counts, so that the reasons of a state add up to [`Metric::Jobs`].
pub(super) fn reasons(series: &mut Series, readings: &[Reading], queue: &[Sourced<QueueRow>]) {
    for reading in readings {
        let Ok(snapshot) = reading.outcome.as_ref().map(|rules| rules.snapshot()) else { continue };
        if snapshot.visibility != Visibility::All {
            continue;
        }
        let whole_of: HashMap<&str, &str> =
            snapshot.jobs.iter().filter_map(|job| Some((&*job.id, job.part_of.as_deref()?))).collect();
        let mut wholes = HashSet::new();
        let mut counts = BTreeMap::new();
        for row in queue.iter().filter(|row| row.source == reading.name && row.second_queue.is_none()) {
            if whole_of.get(&*row.id).is_none_or(|whole| wholes.insert((*whole, &row.pool))) {
                let reason = row.reason.as_ref().map_or("unknown", |reason| reason.code.as_ref());
                let key = [
                    ("source", &*row.source),
                    ("pool", &row.pool),
                    state_label(row.state),
                    ("reason", reason),
                ];
                *counts.entry(key).or_insert(0) += row.tasks;
            }
        }
        for (labels, jobs) in counts {
            series.count(Metric::QueuedJobs, &labels, Some(jobs));
        }
    }
}

pub(super) fn shares(series: &mut Series, shares: &[Sourced<Share>]) {
    for row in shares {
        // Infinity would flatten every other line of a graph.
        let share = if row.unbounded { Some(f64::NAN) } else { row.share };
        let source = ("source", &*row.source);
        match row.kind {
            ShareKind::ClusterQueue => {
                let cohort = ("cohort", row.parent.as_deref().unwrap_or_default());
                series.set(Metric::QueueShare, &[source, ("cluster_queue", &row.name), cohort], share);
            }
            ShareKind::Cohort => series.set(Metric::CohortShare, &[source, ("cohort", &row.name)], share),
            _ => {}
        }
    }
}
