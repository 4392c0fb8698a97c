//! The commands that put one question: which report answers it, and which view shows that.

use anyhow::Result;
use qlens_report::questions::{self, Terms};

use super::Session;
use crate::cli::Query;
use crate::{Outcome, views};

pub(super) fn run(session: &Session, query: &Query) -> Result<Outcome> {
    let (all, of) = (session.terms(None), |pools| session.terms(Some(pools)));
    match query {
        Query::Status { pools, all } => {
            session.answer(&questions::STATUS, &Terms { all: *all, ..of(pools) }, views::status)
        }
        Query::Queue(pools) => session.answer(&questions::QUEUE, &of(pools), views::queue),
        Query::Running(pools) => session.answer(&questions::RUNNING, &of(pools), views::running),
        Query::Nodes(pools) => session.answer(&questions::NODES, &of(pools), views::nodes),
        Query::Why { job } => {
            session.answer(&questions::WHY, &Terms { job: Some(job.clone()), ..all }, views::why)
        }
        Query::Priority { job } => {
            let view = if job.is_some() { views::priority_comparison } else { views::priorities };
            session.answer(&questions::PRIORITY, &Terms { job: job.clone(), ..all }, view)
        }
        Query::Shares => session.answer(&questions::SHARES, &all, views::shares),
        Query::Waits { pools, since, by } => {
            let terms = Terms { since: *since, by: *by, ..of(pools) };
            session.answer(&questions::WAITS, &terms, |report, context| views::waits(report, *by, context))
        }
        Query::Trends { pools, since, shares } => {
            let terms = Terms { since: *since, parent: shares.clone().flatten(), ..of(pools) };
            match shares {
                Some(_) => session.answer(&questions::SHARE_TRENDS, &terms, views::share_trends),
                None => session.answer(&questions::TRENDS, &terms, views::pool_trends),
            }
        }
    }
}
