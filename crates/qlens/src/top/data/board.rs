//! All that the tabs show, as of one moment.

use jiff::tz::TimeZone;
use qlens_report::{Report, SourceState};

use super::Listing;
use super::reports::{Asked, Owned, Reports};
use crate::output::Page;
use crate::views::{self, Context};

pub(in crate::top) struct Board {
    pub pools: Pane<Listing>,
    pub stock: Pane<Page>,
    pub everyone: OwnedPanes,
    pub mine: OwnedPanes,
}

pub(in crate::top) struct OwnedPanes {
    pub queue: Pane<Listing>,
    pub running: Pane<Listing>,
    pub shares: Pane<Listing>,
}

pub(in crate::top) struct Pane<Content> {
    /// Or why there is none.
    pub content: Result<Content, String>,
    /// With no content, only those that failed.
    pub sources: Vec<SourceState>,
}

impl Board {
    pub(super) fn new(reports: Reports, zone: &TimeZone) -> Self {
        let panes = |owned: Owned| OwnedPanes {
            queue: pane(owned.queue, zone, |report, context| Listing::of_queue(&report.rows, context)),
            running: pane(owned.running, zone, |report, context| Listing::of_running(&report.rows, context)),
            shares: pane(owned.shares, zone, |report, _| Listing::of_shares(&report.rows)),
        };
        Self {
            pools: pane(reports.pools, zone, |report, context| Listing::of_pools(&report.rows, context)),
            stock: pane(reports.stock, zone, views::stock),
            everyone: panes(reports.everyone),
            mine: panes(reports.mine),
        }
    }
}

fn pane<Row, Content>(
    asked: Asked<Row>,
    zone: &TimeZone,
    view: fn(&Report<Row>, &Context) -> Content,
) -> Pane<Content> {
    match asked {
        Ok(report) => {
            Pane { content: Ok(view(&report, &Context::new(&report, zone.clone()))), sources: report.sources }
        }
        Err(miss) => Pane { content: Err(miss.error.to_string()), sources: miss.failed },
    }
}
