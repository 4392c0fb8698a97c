//! The commands that put one question: which report answers it, and which view shows that.

use anyhow::Result;
use qlens_report::questions::{self, Terms};

use super::Invocation;
use crate::cli::ReportCommand;
use crate::{Outcome, views};

pub(super) fn run(invocation: &Invocation, query: &ReportCommand) -> Result<Outcome> {
    let (all, of) = (invocation.terms(None), |pools| invocation.terms(Some(pools)));
    match query {
        ReportCommand::Status { pools, all } => {
            invocation.answer(&questions::STATUS, &Terms { all: *all, ..of(pools) }, views::status)
        }
        ReportCommand::Queue(pools) => invocation.answer(&questions::QUEUE, &of(pools), views::queue),
        ReportCommand::Running(pools) => invocation.answer(&questions::RUNNING, &of(pools), views::running),
        ReportCommand::Nodes(pools) => invocation.answer(&questions::NODES, &of(pools), views::nodes),
        ReportCommand::Why { job } => {
            invocation.answer(&questions::WHY, &Terms { job: job.clone(), ..all }, views::why)
        }
        ReportCommand::Limits => invocation.answer(&questions::LIMITS, &all, views::limits),
        ReportCommand::Priority { job } => {
            let view = if job.is_some() { views::priority_comparison } else { views::priorities };
            invocation.answer(&questions::PRIORITY, &Terms { job: job.clone(), ..all }, |answer, context| {
                views::standings(view(&answer.report, context), &answer.standings, context)
            })
        }
        ReportCommand::Shares => invocation.answer(&questions::SHARES, &all, views::shares),
        ReportCommand::Waits { pools, since, by } => {
            let terms = Terms { since: *since, by: *by, ..of(pools) };
            invocation.answer(&questions::WAITS, &terms, |report, context| views::waits(report, *by, context))
        }
        ReportCommand::Trends { pools, since, shares } => {
            let terms = Terms { since: *since, parent: shares.clone().flatten(), ..of(pools) };
            match shares {
                Some(_) => invocation.answer(&questions::SHARE_TRENDS, &terms, views::share_trends),
                None => invocation.answer(&questions::TRENDS, &terms, views::pool_trends),
            }
        }
    }
}
