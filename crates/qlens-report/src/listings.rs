//! Reports that list what a snapshot holds: running jobs, nodes and shares.

use jiff::Timestamp;
use qlens_model::zone::Rfc3339;
use qlens_model::{Details, Error, Job, JobState, Node, Note, Reason, Share};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::position::waited_s;
use crate::reading::AnsweredSource;
use crate::{Owner, Report, ReportScope, SecondQueue};

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct RunningRow {
    pub pool: String,
    pub id: String,
    pub label: String,
    pub name: String,
    pub user: Option<String>,
    pub account: Option<String>,
    pub mine: bool,
    pub gpus: Option<u64>,
    pub pods: Option<u64>,
    pub request: String,
    pub waited_s: Option<i64>,
    pub running_s: Option<i64>,
    #[schemars(with = "Option<Rfc3339>")]
    pub ends_by: Option<Timestamp>,
    /// What is unusual about its run, such as that it is suspended.
    #[serde(default)]
    pub reason: Option<Reason>,
    /// If other jobs may preempt it: which, and to what effect.
    #[serde(default)]
    pub preemptible: Option<Reason>,
    /// The job that it submitted to another scheduler, which may still be waiting.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub second_queue: Option<Box<SecondQueue>>,
    #[serde(flatten)]
    #[schemars(skip)]
    pub details: Details,
}

impl ReportScope<'_> {
    pub fn running(&self) -> Result<Report<RunningRow>, Error> {
        self.gather(|source, notes| self.running_rows(source, &self.filter.owner, notes))
    }

    /// Pool by pool, the first to end first.
    pub(crate) fn running_rows(
        &self,
        source: AnsweredSource,
        owner: &Owner,
        notes: &mut Vec<Note>,
    ) -> Result<Vec<RunningRow>, Error> {
        let snapshot = source.snapshot;
        source.check_jobs(owner)?;
        let mut second_queues = self.second_queues(source, notes);
        let row = |(index, job): (usize, &Job)| RunningRow {
            pool: job.places.first().map(|place| place.pool.clone()).unwrap_or_default(),
            id: job.id.clone(),
            label: job.label.clone(),
            name: job.name.clone(),
            user: job.user.clone(),
            account: job.account.clone(),
            mine: source.is_of(&Owner::Me, job),
            gpus: job.gpus,
            pods: job.pods,
            request: job.request.clone(),
            waited_s: waited_s(snapshot, job),
            running_s: job.started.map(|started| snapshot.taken_at.duration_since(started).as_secs().max(0)),
            ends_by: job.ends_by,
            reason: job.reason.clone(),
            preemptible: job.preemptible.clone(),
            second_queue: second_queues.remove(&index).map(Box::new),
            details: job.details.clone(),
        };
        let jobs = snapshot
            .jobs
            .iter()
            .enumerate()
            .filter(|(_, job)| job.state == JobState::Running && source.is_of(owner, job));
        let is_shown = |(_, job): &(usize, &Job)| {
            self.filter.shows_job(job.places.first().map_or("", |place| &place.pool), job)
        };
        let mut rows: Vec<RunningRow> = jobs.filter(is_shown).map(row).collect();
        rows.sort_by_cached_key(|row| {
            let pool = snapshot.pools.iter().position(|pool| pool.name == row.pool);
            (pool, row.ends_by.unwrap_or(Timestamp::MAX), std::cmp::Reverse(row.running_s))
        });
        Ok(rows)
    }

    pub fn nodes(&self) -> Result<Report<Node>, Error> {
        self.gather(|source, _| {
            let nodes = source
                .snapshot
                .nodes
                .as_ref()
                .ok_or_else(|| Error::Unavailable("no list of nodes was read".into()))?;
            let is_shown = |node: &&Node| {
                let has_model = || {
                    node.details
                        .get(Node::GPU_MODELS)
                        .is_none_or(|models| models.iter().any(|model| self.filter.matches(model)))
                };
                let shows_it = |pool: &String| {
                    self.filter.shows_pool(pool) && (self.filter.matches(pool) || has_model())
                };
                !self.filter.narrows_pools() || node.pools.iter().any(shows_it)
            };
            Ok(nodes.iter().filter(is_shown).cloned().collect())
        })
    }

    /// With a user or a pool named, only the branches that lead to it.
    pub fn shares(&self) -> Result<Report<Share>, Error> {
        self.gather(|source, _| {
            let snapshot = source.snapshot;
            let shares =
                snapshot.shares.as_ref().ok_or_else(|| Error::Unavailable("no shares were read".into()))?;
            source.check_owner(&self.filter.owner)?;
            let wanted: Vec<&str> = match source.narrowed(&self.filter.owner) {
                Owner::Anyone => self
                    .filter
                    .pools
                    .iter()
                    .map(String::as_str)
                    .filter(|pool| shares.iter().any(|share| share.name == *pool))
                    .collect(),
                Owner::Me => source.me.into_iter().collect(),
                Owner::Named(names) => names.iter().map(String::as_str).collect(),
            };
            // A queue within a namespace is named `namespace/queue`.
            let is_wanted =
                |share: &Share| wanted.iter().any(|name| share.name.split('/').next() == Some(name));
            let leads_to_one = |at: usize| {
                let mut below = shares[at + 1..].iter().take_while(|share| share.depth > shares[at].depth);
                wanted.is_empty() || is_wanted(&shares[at]) || below.any(is_wanted)
            };
            Ok((0..shares.len()).filter(|at| leads_to_one(*at)).map(|at| shares[at].clone()).collect())
        })
    }
}
