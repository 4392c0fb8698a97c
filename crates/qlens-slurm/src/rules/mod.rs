//! The controller's rules: its order, its reasons, and what fits.

mod applicant;
mod capacity;
mod caps;
mod constraint;
mod demand;
mod fit;
mod jobs;
mod line;
mod packing;
mod reasons;
mod shortage;
mod start_now;
mod stock;
mod usable;

use qlens_model::{Classes, Error, Fits, Needs, Rules, Shape, Snapshot, Stock, Topic};

use crate::cluster::Cluster;
use line::Line;

pub(crate) struct SlurmRules {
    cluster: Cluster,
    line: Line,
    /// Its jobs have the indexes of the cluster's.
    snapshot: Snapshot,
}

impl SlurmRules {
    pub(crate) fn new(mut cluster: Cluster, needs: &Needs) -> Self {
        let line = Line::new(&cluster);
        let mut notes = std::mem::take(&mut cluster.notes);
        notes.extend(line.doubt.clone());
        let snapshot = Snapshot {
            taken_at: cluster.now,
            me: cluster.viewer.clone(),
            pools: capacity::pools(&cluster, &line),
            nodes: cluster.has_nodes.then(|| capacity::nodes(&cluster)),
            jobs: jobs::neutral(&cluster, &line, needs.any(&[Topic::Priority])),
            visibility: cluster.visibility,
            shares: cluster.shares.take(),
            notes,
        };
        Self { cluster, line, snapshot }
    }

    fn require_nodes(&self) -> Result<(), Error> {
        let missing =
            || Error::Unavailable("what fits takes a list of nodes, such as `sinfo -N --json`".into());
        self.cluster.has_nodes.then_some(()).ok_or_else(missing)
    }
}

impl Rules for SlurmRules {
    fn snapshot(&self) -> &Snapshot {
        &self.snapshot
    }

    fn fit(&self, shape: &Shape) -> Result<Fits, Error> {
        self.require_nodes()?;
        fit::fit(&self.cluster, &self.line, shape)
    }

    fn stock(&self, classes: &Classes, user: Option<&str>) -> Result<Vec<Stock>, Error> {
        self.require_nodes()?;
        Ok(stock::stock(&self.cluster, classes, user))
    }
}
