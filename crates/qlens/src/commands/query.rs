//! The commands that put one question: which report answers it, and which view shows that.

use anyhow::Result;
use qlens_report::questions::{self, Terms};

use super::{Invocation, simulate};
use crate::cli::{PeriodFlags, QueueLines, ReportCommand};
use crate::{Outcome, views};

pub(super) fn run(invocation: &Invocation, query: &ReportCommand) -> Result<Outcome> {
    let (all, of) = (invocation.terms(None), |pools| invocation.terms(Some(pools)));
    let during = |pools, period: &PeriodFlags, by| Terms {
        since: period.since,
        until: period.until.unwrap_or_default(),
        by,
        ..of(pools)
    };
    match query {
        ReportCommand::Status { pools, all, changes } => {
            let terms = Terms { all: *all, changes: changes.read()?, ..of(pools) };
            invocation.answer(&questions::STATUS, &terms, views::status)
        }
        ReportCommand::Queue { pools, by: QueueLines::Run, .. } => {
            invocation.answer(&questions::RUNS, &of(pools), views::held_runs)
        }
        ReportCommand::Queue { pools, never, changes, .. } => {
            let terms = Terms { never: *never, changes: changes.read()?, ..of(pools) };
            invocation.answer(&questions::QUEUE, &terms, if *never { views::never } else { views::queue })
        }
        ReportCommand::Running(pools) => invocation.answer(&questions::RUNNING, &of(pools), views::running),
        ReportCommand::Nodes(pools) => invocation.answer(&questions::NODES, &of(pools), views::nodes),
        ReportCommand::Why { job, changes } => invocation.answer(
            &questions::WHY,
            &Terms { job: job.clone(), changes: changes.read()?, ..all },
            views::why,
        ),
        ReportCommand::Limits => invocation.answer(&questions::LIMITS, &all, views::limits),
        ReportCommand::Priority { job } => {
            let view = if job.is_some() { views::priority_comparison } else { views::priorities };
            invocation.answer(&questions::PRIORITY, &Terms { job: job.clone(), ..all }, |answer, context| {
                views::standings(view(&answer.report, context), &answer.standings, context)
            })
        }
        ReportCommand::Shares => invocation.answer(&questions::SHARES, &all, views::shares),
        ReportCommand::Usage { pools, period, by } => {
            let terms = during(pools, period, *by);
            invocation.answer(&questions::USAGE, &terms, |report, context| views::usage(report, *by, context))
        }
        ReportCommand::Simulate { pools, period, by, changes } => {
            simulate::run(invocation, Terms { changes: changes.read()?, ..during(pools, period, *by) })
        }
        ReportCommand::Waits { pools, period, by, size } => {
            let terms = Terms { size: *size, ..during(pools, period, *by) };
            invocation.answer(&questions::WAITS, &terms, |report, context| views::waits(report, *by, context))
        }
        ReportCommand::Trends { pools, since, until, shares } => {
            let terms = Terms {
                since: *since,
                until: until.unwrap_or_default(),
                parent: shares.clone().flatten(),
                ..of(pools)
            };
            match shares {
                Some(_) => invocation.answer(&questions::SHARE_TRENDS, &terms, views::share_trends),
                None => invocation.answer(&questions::TRENDS, &terms, views::pool_trends),
            }
        }
    }
}
