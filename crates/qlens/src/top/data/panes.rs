//! All that the tabs show, as of one moment.

use jiff::tz::TimeZone;
use qlens_report::{Report, SourceState, WorkRow};

use super::RowList;
use super::reports::{Asked, Owned, Reports};
use crate::output::Page;
use crate::views::{self, Context};

pub(in crate::top) struct Panes {
    pub work: Pane<Page>,
    /// Each of the viewer's tasks, from which events are told.
    pub progress: Option<Report<WorkRow>>,
    pub pools: Pane<RowList>,
    pub availability: Pane<Page>,
    pub everyone: OwnedPanes,
    pub mine: OwnedPanes,
}

pub(in crate::top) struct OwnedPanes {
    pub queue: Pane<RowList>,
    pub running: Pane<RowList>,
    pub shares: Pane<RowList>,
}

pub(in crate::top) struct Pane<Content> {
    /// Or why there is none.
    pub content: Result<Content, String>,
    /// With no content, only those that failed.
    pub sources: Vec<SourceState>,
}

impl Panes {
    pub(super) fn new(reports: Reports, zone: &TimeZone) -> Self {
        let panes = |owned: Owned| OwnedPanes {
            queue: pane(owned.queue, zone, |report, context| RowList::of_queue(&report.rows, context)),
            running: pane(owned.running, zone, |report, context| RowList::of_running(&report.rows, context)),
            shares: pane(owned.shares, zone, |report, _| RowList::of_shares(&report.rows)),
        };
        let work = reports.work.as_ref().ok().map(|report| &report.rows[..]);
        Self {
            work: pane(reports.pools.clone(), zone, |pools, context| {
                views::first_screen(work, &pools.rows, context)
            }),
            progress: reports.progress.ok(),
            pools: pane(reports.pools, zone, |report, context| RowList::of_pools(&report.rows, context)),
            availability: pane(reports.availability, zone, |report, context| {
                views::availability(report, &[], context)
            }),
            everyone: panes(reports.everyone),
            mine: panes(reports.mine),
        }
    }
}

fn pane<Row, Content>(
    asked: Asked<Row>,
    zone: &TimeZone,
    view: impl Fn(&Report<Row>, &Context) -> Content,
) -> Pane<Content> {
    match asked {
        Ok(report) => {
            Pane { content: Ok(view(&report, &Context::new(&report, zone.clone()))), sources: report.sources }
        }
        Err(miss) => Pane { content: Err(miss.error.to_string()), sources: miss.failed },
    }
}
