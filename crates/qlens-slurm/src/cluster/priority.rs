use std::collections::HashMap;

use super::Cluster;
use crate::formats::fields::PriorityField as F;
use crate::formats::record::Record;

const FACTORS: [(&str, F); 7] = [
    ("age", F::Age),
    ("fair_share", F::FairShare),
    ("job_size", F::JobSize),
    ("partition", F::PartitionFactor),
    ("qos", F::Qos),
    ("association", F::Association),
    ("site", F::Site),
];

/// A job's priority in one of its partitions.
#[derive(Debug, Clone)]
pub(crate) struct PartitionPriority {
    pub partition: String,
    pub total: i64,
    row: Option<Record<F>>,
}

impl PartitionPriority {
    /// From the JSON's `priority_by_partition`, as `short=7548,GPUQ=5069`.
    pub(super) fn listed(text: &str) -> Vec<Self> {
        let priority = |entry: &str| {
            let (partition, total) = entry.split_once('=')?;
            Some(Self {
                partition: partition.to_owned(),
                total: total.parse::<u32>().ok()?.into(),
                row: None,
            })
        };
        text.split(',').filter_map(priority).collect()
    }

    pub(crate) fn nice(&self) -> Option<i64> {
        Some(self.row.as_ref()?.float(F::Nice)? as i64)
    }

    /// The weighted terms, closed by one that makes them add up to `total` exactly.
    pub(crate) fn factors(&self, total: i64) -> Vec<(String, f64)> {
        let Some(row) = &self.row else { return Vec::new() };
        let weighted = |(name, field): (&str, F)| (name.to_owned(), row.float(field).unwrap_or(0.0));
        let mut factors: Vec<(String, f64)> = FACTORS.map(weighted).into();
        for (resource, value) in row.raw(F::Tres).split(',').filter_map(|term| term.split_once('=')) {
            factors.push((format!("tres:{}", resource.trim()), value.trim().parse().unwrap_or(0.0)));
        }
        factors.push(("nice".into(), 0.0 - row.float(F::Nice).unwrap_or(0.0)));
        let rest = total as f64 - factors.iter().map(|(_, value)| value).sum::<f64>();
        let name = match () {
            // sprio rounds each term on its own.
            () if rest.abs() <= factors.len() as f64 / 2.0 => "rounding",
            // No priority is below 1, which would hold the job.
            () if total == 1 && rest > 0.0 => "floor",
            // An administrator set it, or it was worked out anew between the two commands.
            () => "other",
        };
        factors.push((name.into(), rest));
        factors
    }
}

impl Cluster {
    /// Without `with_factors`, a row matters only to a job in several partitions.
    pub(super) fn add_priorities(&mut self, rows: Vec<Record<F>>, with_factors: bool) {
        let concerned =
            self.jobs.iter().enumerate().filter(|(_, job)| with_factors || job.partitions.len() > 1);
        let index: HashMap<String, usize> = concerned.map(|(index, job)| (job.id.clone(), index)).collect();
        for row in rows {
            if let Some(job) = row.get(F::Id).and_then(|id| index.get(id))
                && let Some(total) = row.float(F::Total)
            {
                let partition = row.raw(F::Partition).trim().to_owned();
                let priority = PartitionPriority { partition, total: total as i64, row: Some(row) };
                self.jobs[*job].priorities.reserve_exact(1);
                self.jobs[*job].priorities.insert(0, priority);
            }
        }
    }
}
