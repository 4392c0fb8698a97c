//! Every question, with what it needs read and the report that answers it. The command line and the
//! server both go through these, so they cannot disagree.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use qlens_model::Topic::{Capacity, Fit, Jobs, Order, Past, Plan, Priority, Shares, Work};
use qlens_model::{Availability, Classes, Error, Needs, Node, Shape, Share, SiteChange, Topic, WorkOf};
use qlens_sbatch::SbatchCall;

use crate::{
    AskedStart, FitRow, Grouping, Limits, Moment, Overview, Owner, Period, PoolTrend, Priorities, QueueRow,
    Report, ReportScope, RowFilter, RunningRow, ShareTrend, SimulateRow, SimulationControl, StatusRow,
    UsageRow, WaitsRow, WhyRow, WorkRow,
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
    pub until: Moment,
    pub by: Grouping,
    /// Only jobs of exactly so many GPUs.
    pub size: Option<u64>,
    /// Only jobs that will never start.
    pub never: bool,
    /// What to suppose of the site, each with its alternatives.
    pub changes: Vec<Vec<SiteChange>>,
    pub control: SimulationControl,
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

    pub(crate) fn period(&self, now: Timestamp) -> Result<Period, Error> {
        Period::new(self.since, self.until, now, &self.zone())
    }
}

impl<Answer> Question<Answer> {
    /// Whether it can be put to a changed site.
    pub fn takes_changes(&self) -> bool {
        [STATUS.name, QUEUE.name, WHY.name, FIT.name, SHAPES.name, SIMULATE.name].contains(&self.name)
    }

    /// What must be read to answer it at about this instant.
    pub fn needs(&self, terms: &Terms, now: Timestamp) -> Needs {
        let mut topics = self.topics.to_vec();
        if !terms.changes.is_empty() {
            // A changed site's priorities and plan are compared with the real one's.
            topics.extend(SITE.iter().filter(|topic| !self.topics.contains(topic)));
        }
        // A pattern may name a GPU model.
        topics.extend(terms.filter.pattern.iter().flat_map(|_| [Capacity, Topic::Facts]));
        let period = terms.period(now).ok();
        // Usage is compared with the period before.
        let period =
            period.and_then(|period| if self.name == USAGE.name { period.previous() } else { Some(period) });
        Needs {
            topics,
            since: period.and_then(|period| period.since),
            work_of: terms.work_of(),
            ..Needs::default()
        }
    }
}

/// All that the rules of a site are read from.
const SITE: [Topic; 9] = [Capacity, Jobs, Order, Fit, Plan, Priority, Shares, Topic::Limits, Topic::Facts];

pub const OVERVIEW: Question<Overview> = Question {
    name: "overview",
    topics: &[Capacity, Jobs, Order, Plan, Work],
    answer: |scope, _| scope.overview(),
};

pub const STATUS: Question<Report<StatusRow>> = Question {
    name: "status",
    topics: &[Capacity, Jobs],
    answer: |scope, terms| scope.what_if(&terms.changes, |scope| scope.status(terms.all), None),
};

pub const QUEUE: Question<Report<QueueRow>> = Question {
    name: "queue",
    topics: &[Jobs, Order, Plan],
    answer: |scope, terms| scope.what_if(&terms.changes, |scope| scope.queue(terms.never), None),
};

pub const RUNNING: Question<Report<RunningRow>> =
    Question { name: "running", topics: &[Jobs], answer: |scope, _| scope.running() };

pub const NODES: Question<Report<Node>> =
    Question { name: "nodes", topics: &[Capacity], answer: |scope, _| scope.nodes() };

pub const SHAPES: Question<Report<Availability>> = Question {
    name: "shapes",
    topics: &[Fit],
    answer: |scope, terms| {
        scope.what_if(
            &terms.changes,
            |scope| scope.availability(&terms.classes, terms.shape.user.as_deref()),
            None,
        )
    },
};

pub const FIT: Question<Report<FitRow>> = Question {
    name: "fit",
    topics: &[Fit, Plan],
    answer: |scope, terms| {
        let start = |row: &FitRow| {
            (row.fit.pool.clone(), AskedStart { estimate: row.estimate.clone(), now: row.fit.now })
        };
        scope.what_if(&terms.changes, |scope| scope.fit(&terms.shape), Some(start))
    },
};

pub const WHY: Question<Report<WhyRow>> = Question {
    name: "why",
    topics: &[Jobs, Order, Plan, Priority, Work],
    answer: |scope, terms| {
        let why =
            |scope: &ReportScope| terms.job.as_ref().map_or_else(|| scope.why_next(), |job| scope.why(job));
        let start = |row: &WhyRow| {
            (row.job.pool.clone(), AskedStart { estimate: row.job.estimate.clone(), now: None })
        };
        scope.what_if(&terms.changes, why, Some(start))
    },
};

pub const WORK: Question<Report<WorkRow>> =
    Question { name: "work", topics: &[Jobs, Order, Plan, Work], answer: |scope, _| scope.work() };

pub const RUNS: Question<Report<WorkRow>> =
    Question { name: "runs", topics: WORK.topics, answer: |scope, _| scope.held_runs() };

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
    answer: |scope, terms| scope.waits(|now| terms.period(now), terms.by, terms.size, &terms.zone()),
};

pub const USAGE: Question<Report<UsageRow>> = Question {
    name: "usage",
    topics: &[Capacity, Jobs, Shares, Past],
    answer: |scope, terms| scope.usage(|now| terms.period(now), terms.by),
};

pub const SIMULATE: Question<Report<SimulateRow>> = Question {
    name: "simulate",
    topics: &[Capacity, Jobs, Order, Fit, Priority, Shares, Topic::Limits, Past],
    answer: |scope, terms| scope.simulate(terms),
};

pub const TRENDS: Question<Report<PoolTrend>> = Question {
    name: "trends",
    topics: &[Capacity, Jobs],
    answer: |scope, terms| scope.pool_trends(|now| terms.period(now)),
};

pub const SHARE_TRENDS: Question<Report<ShareTrend>> = Question {
    name: "share-trends",
    topics: &[Shares],
    answer: |scope, terms| scope.share_trends(terms.parent.as_deref(), |now| terms.period(now)),
};
