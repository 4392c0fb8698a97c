//! What could not be read, and how to take the answers.

use derive_more::Display;
use jiff::SignedDuration;
use qlens_model::Topic::{Capacity, Jobs, Order};
use qlens_model::words::{count, duration, grouped, list};
use qlens_model::{Note, NoteKind, Topic};

use super::obstacle::StatusReason;
use crate::policy::OrgCoverage;
use crate::read::{OF_JOBS, OF_RUNNERS};

/// A note. Each cause is a [failed request's](super::cause_and_remedy).
#[derive(Debug, Display)]
pub(crate) enum Caveat<'a> {
    #[display("This runner fleet is synthetic: its repository, people, runners and jobs are made up.")]
    Synthetic,
    #[display("Saved replies may be filtered: counts and positions are among their jobs.")]
    SavedFiles,
    #[display("Jobs queued for over a day count as stuck. If the files are old, give their time with --now.")]
    UndatedFiles,
    #[display("The read is partial: {cause}.")]
    QueueFailed { cause: String },
    #[display("The read is partial: it lacks {} that GitHub counted.", count(*_0, "run"))]
    RunsMissing(u64),
    #[display("The read is partial: it lacks {} that GitHub counted.", count(*_0, "job"))]
    JobsMissing(u64),
    #[display("The read is partial: it lacks {} that GitHub counted.", count(*_0, "runner"))]
    RunnersMissing(u64),
    #[display("The read is partial: it lacks the jobs of {}.", count(*_0, "open run"))]
    OpenRunsUnread(u64),
    #[display("No list of jobs was read, so the queue is unknown.")]
    NoJobList,
    #[display("Runners are unknown: {}.", causes.join("; "))]
    AllRunnersFailed { causes: Vec<String> },
    #[display("Runners may be missing: {}.", causes.join("; "))]
    SomeRunnersFailed { causes: Vec<String> },
    #[display(
        "Of {} in {}, only those with a push or a run in the last {} are read: {}.",
        if _0.repos == 1 { "1 repository".to_owned() } else { format!("{} repositories", grouped(_0.repos)) },
        _0.name,
        count(_0.active_days, "day"),
        grouped(_0.active)
    )]
    ActiveOnly(&'a OrgCoverage),
    #[display("Webhooks keep this current. If one is lost, a job can be out of date for up to {}.", duration(*_0))]
    Webhooks(SignedDuration),
    #[display("No list of runners was read, so capacity is unknown.")]
    NoRunnerList,
    #[display("No runner is listed. An enterprise or a scale set may still provide some.")]
    NoRunners,
    #[display(
        "Not counted: {} held by an approval or a concurrency group, with no jobs yet{}.",
        count(*runs, "run"),
        if links.is_empty() { String::new() } else { format!(" ({})", list(links, 5)) }
    )]
    HeldRuns { runs: u64, links: Vec<&'a String> },
    #[display("Positions rank jobs by their priority label, then by age. GitHub itself promises no order.")]
    RankByPriority,
    #[display("Positions are a rank by age. GitHub promises no order, and often starts a newer job first.")]
    RankByAge,
    #[display("Named in the pools but not registered, so not counted: {}.", list(_0, 3))]
    Unregistered(Vec<&'a String>),
    #[display(
        "Runner pools count whole runners. One that submits its work to Slurm is no promise of a free GPU."
    )]
    WholeRunners,
    #[display("GitHub has no counterpart of {}, so that is left out.", list(_0, 8))]
    IgnoredOptions(Vec<String>),
    #[display("GitHub promises no order, and often starts a newer job before an older one.")]
    PlanAssumesOrder,
    #[display(
        "GitHub shows no time limits, so jobs are taken to run as long as in earlier runs of their workflows."
    )]
    UsualRunTimes,
    #[display("Max-parallel, blocked jobs and jobs that wait on `needs` are left out.")]
    PlanOmitsHolds,
    #[display("Jobs of other repositories may take the same runners, and offline runners may come back.")]
    PlanOmitsOthers,
    #[display("Runners that could not be listed are left out.")]
    PlanOmitsUnreadRunners,
    #[display(
        "The past is played on today's runners, oldest job first. Only pools with a fixed set of them are played."
    )]
    SimulatedFleet,
}

impl From<Caveat<'_>> for Note {
    fn from(caveat: Caveat) -> Self {
        use Caveat as C;
        let (kind, topics): (_, &[Topic]) = match caveat {
            C::Synthetic => (NoteKind::Demo, &[]),
            C::SavedFiles => (NoteKind::Saved, &[Jobs, Order]),
            C::UndatedFiles => (NoteKind::Saved, &[Jobs]),
            C::QueueFailed { .. } | C::RunsMissing(_) | C::JobsMissing(_) | C::OpenRunsUnread(_) => {
                (NoteKind::Partial, OF_JOBS)
            }
            C::RunnersMissing(_) | C::SomeRunnersFailed { .. } => (NoteKind::Partial, OF_RUNNERS),
            C::ActiveOnly(_) => (NoteKind::LeftOut, OF_JOBS),
            C::Webhooks(_) => (NoteKind::General, &[Jobs]),
            C::NoJobList => (NoteKind::Unread, OF_JOBS),
            C::AllRunnersFailed { .. } | C::NoRunnerList => (NoteKind::Unread, OF_RUNNERS),
            C::NoRunners => (NoteKind::Hidden, OF_RUNNERS),
            C::HeldRuns { .. } => (NoteKind::LeftOut, &[Jobs]),
            C::RankByPriority | C::RankByAge => (NoteKind::General, &[Order]),
            C::Unregistered(_) => (NoteKind::LeftOut, &[Capacity]),
            C::WholeRunners | C::SimulatedFleet => (NoteKind::Assumed, &[]),
            C::UsualRunTimes | C::PlanAssumesOrder | C::PlanOmitsHolds | C::PlanOmitsOthers => {
                (NoteKind::General, &[])
            }
            C::IgnoredOptions(_) | C::PlanOmitsUnreadRunners => (NoteKind::LeftOut, &[]),
        };
        Self::new(kind, topics, caveat)
    }
}

/// The answer to someone who asks for a run, by its id, that has no jobs yet.
#[derive(Debug, Display)]
#[display("Run {_0} has no jobs yet. {_1}")]
pub(crate) struct HeldRun(pub u64, pub StatusReason);
