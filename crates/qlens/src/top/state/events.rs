//! What has happened to the viewer's jobs while the dashboard was open.

use std::collections::VecDeque;

use jiff::tz::TimeZone;
use qlens_model::{Ending, JobState};
use qlens_report::{JobEvent, Report, Watch, WorkRow};

/// More than fit on a line.
const MOST_KEPT: usize = 12;

#[derive(Default)]
pub(in crate::top) struct Events {
    watch: Watch,
    /// The newest first, each with whether it is a failure.
    pub latest: VecDeque<(String, bool)>,
}

impl Events {
    /// Returns whether to ring: for a failure, and for a start unless it is only an array's next task.
    pub(super) fn take(&mut self, report: &Report<WorkRow>, zone: &TimeZone) -> bool {
        let events = self.watch.events(report, |_| false);
        let is_new = |row: &WorkRow| {
            events.iter().any(|(event, other)| *event == JobEvent::Start && other.job.id == row.job.id)
        };
        let had_started = |id: &String| {
            report.rows.iter().any(|row| row.followed_as == *id && row.has_started() && !is_new(row))
        };
        let mut rings = false;
        for (event, row) in &events {
            let (what, time) = match (event, row.ending) {
                (JobEvent::Start, _) => ("started", row.started),
                (JobEvent::End, _) => ("ended", row.ended),
                (_, Some(Ending::Cancelled)) => ("was cancelled", row.ended),
                _ if row.job.state == JobState::Ended => ("FAILED", row.ended),
                _ => ("will never start", None),
            };
            let is_failure = *event == JobEvent::Failure && row.ending != Some(Ending::Cancelled);
            rings = rings || is_failure || (*event == JobEvent::Start && !had_started(&row.followed_as));
            let time = time.unwrap_or(report.taken_at).to_zoned_datetime(zone.clone());
            self.latest
                .push_front((format!("{} {} {what}", time.strftime("%H:%M"), row.job.label), is_failure));
        }
        self.latest.truncate(MOST_KEPT);
        rings
    }
}
