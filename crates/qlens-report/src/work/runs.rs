//! A CI run, or all the runs of a commit. Its later jobs do not exist yet, so its finish comes from earlier runs.

use std::collections::BTreeSet;

use qlens_forecast::Forecast;
use qlens_model::{JobGroup, JobState, Projection, Start};

use super::{Tally, Work};
use crate::ReportScope;
use crate::reading::AnsweredSource;
use crate::wording::NoFinish;

impl ReportScope<'_> {
    pub(super) fn work_of_runs(&self, source: AnsweredSource, whole: &JobGroup) -> Work {
        let (snapshot, index) = (source.snapshot, source.work());
        let jobs = || whole.jobs.iter().map(|job| &snapshot.jobs[*job]);
        let mut tally = Tally::none();
        jobs().for_each(|job| tally.add(job, ""));
        let work = Work {
            kind: whole.kind,
            id: whole.id.clone(),
            name: whole.name.clone(),
            tally: tally.finished(whole.lacks_ended),
            is_open_run: whole.is_open,
            runs_of: whole.runs_of,
            url: whole.url.clone(),
            ..Work::default()
        };
        if !whole.is_open && jobs().all(|job| job.state == JobState::Ended) {
            return Work { finished: jobs().filter_map(|job| job.ended).max(), ..work };
        }
        let steps = BTreeSet::from_iter(whole.jobs.iter().map(|job| index.step_of(snapshot, *job)));
        let open = steps.iter().filter_map(|step| index.group(snapshot, *step)).filter(|run| run.is_open);
        let projections = Vec::from_iter(open.map(|run| run.projection));
        let tally =
            Tally { to_come: projections.iter().flatten().map(|one| one.jobs_to_come).sum(), ..work.tally };
        let forecast = self.hindrance(source, whole).map_or_else(|| latest(projections), Err);
        let finish_condition = Some(forecast.clone().err().unwrap_or(NoFinish::Unbounded).into());
        Work { tally, forecast: forecast.ok(), finish_condition, ..work }
    }

    /// What no earlier run can tell the length of.
    fn hindrance(&self, source: AnsweredSource, whole: &JobGroup) -> Option<NoFinish> {
        let (jobs, starts) = (&source.snapshot.jobs, &self.predictions(source).plan.starts);
        let hands_on = whole.jobs.iter().any(|job| jobs[*job].handoff.is_some());
        let seconds = if hands_on { self.second_queues(source, &mut Vec::new()) } else { Default::default() };
        let of_job = |index: &usize| {
            let (job, start) = (&jobs[*index], starts.get(*index).and_then(Option::as_ref));
            let gap = match start {
                Some(Start::Never(_)) => NoFinish::Never,
                _ if matches!(job.state, JobState::Blocked | JobState::Stuck) => NoFinish::Held,
                Some(start) if start.needs_action() => NoFinish::Held,
                _ if seconds.get(index).is_some_and(|second| second.state.is_queued()) => {
                    NoFinish::SecondQueue
                }
                _ => return None,
            };
            Some(gap(format!("{} ({})", job.label, job.name)))
        };
        whole.jobs.iter().filter_map(of_job).min_by_key(|gap| !matches!(gap, NoFinish::Never(_)))
    }
}

fn latest(projections: Vec<Option<Projection>>) -> Result<Forecast, NoFinish> {
    let forecast = |Projection { finish: [p10, p50, p90], earlier_runs, .. }| Forecast {
        p10,
        p50,
        p90,
        samples: earlier_runs,
    };
    let all: Option<Vec<Forecast>> = projections.into_iter().map(|one| one.map(forecast)).collect();
    all.into_iter().flatten().reduce(Forecast::or_later).ok_or(NoFinish::NoEarlierRun)
}
