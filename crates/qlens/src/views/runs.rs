//! The pull requests and runs that are held, a line each, as for a chat channel.

use qlens_model::words;
use qlens_report::{Report, Sourced, WorkRow};

use super::{Context, jobs, span, work};
use crate::output::Page;

pub(crate) fn held_runs(report: &Report<WorkRow>, context: &Context) -> Page {
    if report.rows.is_empty() {
        return Page::default().text("No pull request or CI run has a job in a queue.");
    }
    let line = |row: &Sourced<WorkRow>| {
        let (job, whole) = (&row.job, row.work.as_ref()?);
        let owner = job.user.as_ref().map(|user| format!(" of {user}")).unwrap_or_default();
        let held = match job.waited_s {
            Some(waited_s) => format!("has waited {} for {}", span(Some(waited_s)), job.pool),
            None => "is held".into(),
        };
        let finish = match work::brief_finish(whole, context) {
            _ if job.estimate.is_never() => "it will never finish".into(),
            finish if finish.is_empty() => "its finish is unknown".into(),
            finish => finish,
        };
        let (reason, tally) = (jobs::reason(job), work::tally(&whole.tally, false));
        let text = format!("{}{owner}: {} {held} ({reason}). {tally}; {finish}.", whole.name, job.name);
        Some((whole.id.clone(), text))
    };
    let pulls =
        report.rows.iter().filter(|row| row.work.as_ref().is_some_and(|work| work.runs_of.is_some())).count();
    let counts =
        [(pulls, "pull request"), (report.rows.len() - pulls, if pulls > 0 { "other run" } else { "run" })];
    let counts = counts.into_iter().filter(|(count, _)| *count > 0);
    let counts = Vec::from_iter(counts.map(|(count, noun)| words::count(count as u64, noun)));
    Page::default()
        .text(format!("Held: {}.", words::list(&counts, 2)))
        .items(report.rows.iter().filter_map(line))
}
