//! Series of what fits, and of how long a new job would wait.

use std::collections::HashSet;

use qlens_model::{Classes, Shape};
use qlens_report::ReportScope;

use super::catalogue::Metric;
use super::pools::unit_label;
use super::series::Series;
use super::{rows, seconds_between};

/// Each shape's label, and its options as sbatch names them.
const STANDARD_SHAPES: [(&str, &[(&str, &str)]); 4] = [
    ("smallest", &[("time", "1h")]),
    ("1gpu", &[("gres", "gpu:1"), ("time", "1h")]),
    ("4gpu", &[("gres", "gpu:4"), ("time", "1h")]),
    ("8gpu", &[("gres", "gpu:8"), ("time", "1h")]),
];

fn shape(options: &[(&str, &str)]) -> Shape {
    let mut shape = Shape::default();
    for (name, value) in options {
        qlens_sbatch::set_option(&mut shape, name, value).expect("the standard shapes are valid");
    }
    shape
}

pub(super) fn fits(series: &mut Series, scope: &ReportScope, classes: &Classes) {
    // A pool that the polling account may not use has no room for it, which says nothing of the pool.
    let mut open_pools = HashSet::new();
    for (name, options) in STANDARD_SHAPES {
        let Ok(report) = scope.fit(&shape(options)) else { continue };
        for row in report.rows.iter().filter(|row| !row.is_hopeless()) {
            let state = report.sources.iter().find(|state| state.name == row.source);
            let Some(taken_at) = state.and_then(|state| state.taken_at) else { continue };
            let wait = |start| seconds_between(taken_at, start);
            let labels @ [source, pool, shape] =
                [("source", &*row.source), ("pool", &row.fit.pool), ("shape", name)];
            series.count(Metric::Startable, &labels, row.fit.now);
            series.set(Metric::PlannedWait, &labels, row.estimate.planned_start.map(wait));
            if let Some(forecast) = row.estimate.forecast {
                series.count(Metric::ForecastSamples, &labels, Some(forecast.samples));
                // Prometheus keeps the label `quantile` for summaries.
                for (percentile, start) in [("10", forecast.p10), ("50", forecast.p50), ("90", forecast.p90)]
                {
                    let labels = [source, pool, shape, ("percentile", percentile)];
                    series.set(Metric::ForecastWait, &labels, Some(wait(start)));
                }
            }
            open_pools.insert((row.source.clone(), row.fit.pool.clone()));
        }
    }
    for row in rows(scope.availability(classes, None)) {
        if row.exists != Some(0) && open_pools.contains(&(row.source.clone(), row.pool.clone())) {
            let size = row.size.to_string();
            let (source, pool) = (("source", &*row.source), ("pool", &*row.pool));
            let labels = [source, pool, ("class", &row.class), unit_label(row.unit), ("size", &size)];
            series.count(Metric::FitFree, &labels, row.free);
            series.count(Metric::FitPossible, &labels, row.exists);
        }
    }
}
