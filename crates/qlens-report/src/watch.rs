//! What has happened to jobs between one look and the next.

use std::collections::{HashMap, HashSet};

use qlens_model::{Code, Ending, JobState};

use crate::{Report, Sourced, WorkRow};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::AsRefStr)]
#[strum(serialize_all = "snake_case")]
pub enum JobEvent {
    Start,
    End,
    /// It ended without success, or a job that it needs did.
    Failure,
}

impl WorkRow {
    pub fn has_started(&self) -> bool {
        self.job.state == JobState::Running || self.started.is_some()
    }

    pub fn has_failed(&self) -> bool {
        let is_stranded =
            self.job.reason.as_ref().is_some_and(|reason| reason.code == Code::DependencyFailed);
        is_stranded || matches!(self.ending, Some(Ending::Failed | Ending::Cancelled))
    }

    /// All that has happened to it so far.
    fn events(&self) -> Vec<JobEvent> {
        let end = (self.job.state == JobState::Ended).then_some(JobEvent::End);
        let end = self.has_failed().then_some(JobEvent::Failure).or(end);
        self.has_started().then_some(JobEvent::Start).into_iter().chain(end).collect()
    }
}

#[derive(Default)]
pub struct Watch {
    /// By source and id.
    told: HashMap<(String, String), Vec<JobEvent>>,
    sources: HashSet<String>,
}

impl Watch {
    /// In the order in which they happened. At the first look at a source, `is_news` picks the rows whose past counts.
    pub fn events<'a>(
        &mut self,
        report: &'a Report<WorkRow>,
        is_news: impl Fn(&WorkRow) -> bool,
    ) -> Vec<(JobEvent, &'a Sourced<WorkRow>)> {
        let mut news = Vec::new();
        for row in &report.rows {
            let events = row.events();
            let told = self
                .told
                .insert((row.source.clone(), row.job.id.clone()), events.clone())
                .unwrap_or_default();
            if self.sources.contains(&row.source) || is_news(row) {
                news.extend(
                    events.into_iter().filter(|event| !told.contains(event)).map(|event| (event, row)),
                );
            }
        }
        self.sources
            .extend(report.sources.iter().filter(|source| source.ok).map(|source| source.name.clone()));
        let time = |event, row: &WorkRow| if event == JobEvent::Start { row.started } else { row.ended };
        news.sort_by_key(|(event, row)| (time(*event, row).unwrap_or(report.taken_at), *event));
        news
    }
}
