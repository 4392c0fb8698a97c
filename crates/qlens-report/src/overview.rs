use qlens_model::Error;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::wording::Caveat;
use crate::{QueueRow, Report, ReportScope, RunningRow, Sourced, StatusRow, WorkRow};

/// One person's jobs above the summary of all pools. The rows are those that wait.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Overview {
    #[serde(flatten)]
    pub queued: Report<QueueRow>,
    pub running: Vec<Sourced<RunningRow>>,
    pub pools: Vec<Sourced<StatusRow>>,
    /// A row for each piece of their work.
    #[serde(default)]
    pub work: Vec<Sourced<WorkRow>>,
    /// Whether any source could tell whose jobs are whose.
    pub knows_jobs: bool,
}

impl ReportScope<'_> {
    pub fn overview(&self) -> Result<Overview, Error> {
        let (owner, mut running, mut work) = (self.owner(), Vec::new(), Vec::new());
        let mut knows_jobs = false;
        let queued = self.gather(|source, notes| match self.running_rows(source, owner, notes) {
            Ok(mut rows) => {
                rows.retain(|row| !row.second_queue.as_ref().is_some_and(|second| second.state.is_queued()));
                knows_jobs = true;
                running.extend(rows.into_iter().map(|row| Sourced { source: source.name.to_owned(), row }));
                let pieces = self.work_rows(source, notes)?.into_iter();
                work.extend(pieces.map(|row| Sourced { source: source.name.to_owned(), row }));
                self.queue_rows(source, self.predictions(source), owner, notes)
            }
            Err(gap) => {
                notes.push(Caveat::OwnJobsUnknown(gap).into());
                Ok(Vec::new())
            }
        })?;
        crate::work::rank(&mut work);
        Ok(Overview { queued, running, work, pools: self.status(false)?.rows, knows_jobs })
    }
}
