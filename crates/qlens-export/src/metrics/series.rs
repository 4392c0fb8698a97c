//! Series as plain values, and their text.

use std::collections::BTreeMap;
use std::fmt;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet, prometheus_text};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;

use super::catalogue::Metric;

pub(super) type SeriesLabel<'a> = (&'static str, &'a str);
type Family<T> = BTreeMap<Vec<(&'static str, String)>, T>;

#[derive(Debug, Clone)]
pub(super) struct Histogram {
    sum: f64,
    /// Each upper bound, with the count above the bound before it.
    buckets: Vec<(f64, u64)>,
}

impl Histogram {
    pub(super) fn new(bounds: &[u32]) -> Self {
        let bounds = bounds.iter().copied().map(f64::from).chain([f64::INFINITY]);
        Self { sum: 0.0, buckets: bounds.map(|bound| (bound, 0)).collect() }
    }

    pub(super) fn observe(&mut self, value: f64) {
        let at = self.buckets.partition_point(|(bound, _)| *bound < value);
        self.buckets[at].1 += 1;
        self.sum += value;
    }
}

/// Built anew each time, so a pool or a reason that has gone leaves no series behind.
#[derive(Debug, Default)]
pub(super) struct Series {
    gauges: BTreeMap<Metric, Family<f64>>,
    histograms: BTreeMap<Metric, Family<Histogram>>,
}

fn owned(labels: &[SeriesLabel]) -> Vec<(&'static str, String)> {
    labels.iter().map(|(name, value)| (*name, (*value).to_owned())).collect()
}

impl Series {
    /// Unknown is not zero: `None` makes no series.
    pub(super) fn set(&mut self, metric: Metric, labels: &[SeriesLabel], value: Option<f64>) {
        if let Some(value) = value {
            self.gauges.entry(metric).or_default().insert(owned(labels), value);
        }
    }

    pub(super) fn count(&mut self, metric: Metric, labels: &[SeriesLabel], count: Option<u64>) {
        self.set(metric, labels, count.map(|count| count as f64));
    }

    pub(super) fn histogram(&mut self, metric: Metric, labels: &[SeriesLabel], histogram: Histogram) {
        self.histograms.entry(metric).or_default().insert(owned(labels), histogram);
    }

    pub(super) fn into_text(self) -> String {
        let mut registry = Registry::default();
        registry.register_collector(Box::new(self));
        let mut text = String::new();
        prometheus_text::encode(&mut text, &registry).expect("writing to a string cannot fail");
        text
    }
}

impl Collector for Series {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        for (metric, family) in &self.gauges {
            let mut encoder =
                encoder.encode_descriptor(metric.name(), metric.help(), None, MetricType::Gauge)?;
            for (labels, value) in family {
                encoder.encode_family(labels)?.encode_gauge(value)?;
            }
        }
        for (metric, family) in &self.histograms {
            let mut encoder =
                encoder.encode_descriptor(metric.name(), metric.help(), None, MetricType::Histogram)?;
            for (labels, Histogram { sum, buckets }) in family {
                let count = buckets.iter().map(|(_, count)| count).sum();
                encoder.encode_family(labels)?.encode_histogram::<NoLabelSet>(*sum, count, buckets, None)?;
            }
        }
        Ok(())
    }
}
