use std::collections::HashMap;

use super::{Cluster, Job, Phase};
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
pub(crate) struct Standing {
    pub partition: String,
    pub total: i64,
    row: Option<Record<F>>,
}

impl Standing {
    /// From the JSON's `priority_by_partition`, as `short=7548,GPUQ=5069`.
    pub(super) fn listed(text: &str) -> Vec<Self> {
        let standing = |entry: &str| {
            let (partition, total) = entry.split_once('=')?;
            Some(Self {
                partition: partition.to_owned(),
                total: total.parse::<u32>().ok()?.into(),
                row: None,
            })
        };
        text.split(',').filter_map(standing).collect()
    }
}

impl Job {
    fn standing(&self, partition: &str) -> Option<&Standing> {
        self.standings.iter().find(|standing| standing.partition.eq_ignore_ascii_case(partition))
    }

    /// The queue's own figure is the one that the controller sorts on, but it has only one for a
    /// job in several partitions.
    pub(crate) fn priority_in(&self, partition: &str) -> Option<i64> {
        let own = self.standing(partition).filter(|_| self.partitions.len() > 1 && self.priority != Some(0));
        own.map(|standing| standing.total).or(self.priority)
    }

    pub(super) fn lacks_partition_priorities(&self) -> bool {
        self.phase == Phase::Pending
            && self.partitions.len() > 1
            && self.standings.is_empty()
            && self.eligible.is_some()
    }

    /// The weighted terms, closed by one that makes them add up to the priority exactly.
    pub(crate) fn factors_in(&self, partition: &str) -> Vec<(String, f64)> {
        let row = self.standing(partition).and_then(|standing| standing.row.as_ref());
        let Some((row, total)) = row.zip(self.priority_in(partition)) else { return Vec::new() };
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
                let standing = Standing { partition, total: total as i64, row: Some(row) };
                self.jobs[*job].standings.reserve_exact(1);
                self.jobs[*job].standings.insert(0, standing);
            }
        }
    }
}
