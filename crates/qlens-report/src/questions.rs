//! Every question, with what it needs read and the report that answers it. The command line and the
//! server both go through these, so they cannot disagree.

use jiff::tz::TimeZone;
use qlens_model::Topic::{Capacity, Fit, Jobs, Order, Past, Plan, Priority, Shares, Work};
use qlens_model::{Availability, Classes, Error, Node, Shape, Share, Topic, WorkOf};
use qlens_sbatch::SbatchCall;

use crate::{
    FitRow, Grouping, Limits, Moment, Overview, Owner, PoolTrend, Priorities, QueueRow, Report, ReportScope,
    RowFilter, RunningRow, ShareTrend, StatusRow, WaitsRow, WhyRow, WorkRow,
};

pub struct Question<Answer> {
    /// Also the last part of its route.
    pub name: &'static str,
    pub topics: &'static [Topic],
    pub answer: fn(&ReportScope, &Terms) -> Result<Answer, Error>,
}

/// What a question is asked with. Each question reads only what concerns it.
#[derive(Debug, Clone, Default)]
pub struct Terms {
    pub filter: RowFilter,
    /// Also pools with no capacity and no jobs.
    pub all: bool,
    pub job: Option<String>,
    /// Jobs that are being followed, by the ids that an earlier answer gave.
    pub ids: Vec<String>,
    pub shape: Shape,
    /// How the asker would submit the shape.
    pub call: SbatchCall,
    pub classes: Classes,
    pub since: Moment,
    pub by: Grouping,
    /// The share whose children are asked about; `None` for the roots.
    pub parent: Option<String>,
    /// By default UTC.
    pub zone: Option<TimeZone>,
}

impl Terms {
    pub fn work_of(&self) -> WorkOf {
        match (&self.job, &self.filter.owner) {
            (Some(job), _) => WorkOf::Jobs(vec![job.clone()]),
            _ if !self.ids.is_empty() => WorkOf::Jobs(self.ids.clone()),
            (None, Owner::Named(users)) => WorkOf::Users(users.clone()),
            (None, _) => WorkOf::Viewer,
        }
    }

    pub fn zone(&self) -> TimeZone {
        self.zone.clone().unwrap_or(TimeZone::UTC)
    }
}

pub const OVERVIEW: Question<Overview> = Question {
    name: "overview",
    topics: &[Capacity, Jobs, Order, Plan, Work],
    answer: |scope, _| scope.overview(),
};

pub const STATUS: Question<Report<StatusRow>> =
    Question { name: "status", topics: &[Capacity, Jobs], answer: |scope, terms| scope.status(terms.all) };

pub const QUEUE: Question<Report<QueueRow>> =
    Question { name: "queue", topics: &[Jobs, Order, Plan], answer: |scope, _| scope.queue() };

pub const RUNNING: Question<Report<RunningRow>> =
    Question { name: "running", topics: &[Jobs], answer: |scope, _| scope.running() };

pub const NODES: Question<Report<Node>> =
    Question { name: "nodes", topics: &[Capacity], answer: |scope, _| scope.nodes() };

pub const SHAPES: Question<Report<Availability>> = Question {
    name: "shapes",
    topics: &[Fit],
    answer: |scope, terms| scope.availability(&terms.classes, terms.shape.user.as_deref()),
};

pub const FIT: Question<Report<FitRow>> =
    Question { name: "fit", topics: &[Fit, Plan], answer: |scope, terms| scope.fit(&terms.shape) };

pub const WHY: Question<Report<WhyRow>> = Question {
    name: "why",
    topics: &[Jobs, Order, Plan, Priority, Work],
    answer: |scope, terms| terms.job.as_ref().map_or_else(|| scope.why_next(), |job| scope.why(job)),
};

pub const WORK: Question<Report<WorkRow>> =
    Question { name: "work", topics: &[Jobs, Order, Plan, Work], answer: |scope, _| scope.work() };

pub const PROGRESS: Question<Report<WorkRow>> = Question {
    name: "progress",
    topics: WORK.topics,
    answer: |scope, terms| {
        terms.job.as_ref().map_or_else(|| scope.progress(&terms.ids), |job| scope.progress_of(job))
    },
};

pub const LIMITS: Question<Limits> =
    Question { name: "limits", topics: &[Topic::Limits], answer: |scope, _| scope.limits() };

pub const PRIORITY: Question<Priorities> = Question {
    name: "priority",
    topics: &[Jobs, Order, Priority],
    answer: |scope, terms| scope.priorities(terms.job.as_deref()),
};

pub const SHARES: Question<Report<Share>> =
    Question { name: "shares", topics: &[Shares], answer: |scope, _| scope.shares() };

pub const WAITS: Question<Report<WaitsRow>> = Question {
    name: "waits",
    topics: &[Jobs, Past],
    answer: |scope, terms| {
        scope.waits(|now| terms.since.instant(now, &terms.zone()), terms.by, &terms.zone())
    },
};

pub const TRENDS: Question<Report<PoolTrend>> = Question {
    name: "trends",
    topics: &[Capacity, Jobs],
    answer: |scope, terms| scope.pool_trends(|now| terms.since.instant(now, &terms.zone())),
};

pub const SHARE_TRENDS: Question<Report<ShareTrend>> = Question {
    name: "share-trends",
    topics: &[Shares],
    answer: |scope, terms| {
        scope.share_trends(terms.parent.as_deref(), |now| terms.since.instant(now, &terms.zone()))
    },
};
