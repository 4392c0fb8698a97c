//! The sentences of the notes, diagnoses and reasons that the reports add to a scheduler's own.

use derive_more::Display;
use jiff::SignedDuration;
use qlens_forecast::NoForecast;
use qlens_model::words::{count, duration, grouped, list, short_duration, tally};
use qlens_model::{Code, Ending, Error, Job, Note, NoteKind, Reason};

use crate::SimulatedWaits;

/// A note on a report.
#[derive(Display)]
pub(crate) enum Caveat<'a> {
    #[display("The counts leave out {}.", list(_0, 8))]
    UnmodelledOptions(&'a [String]),
    #[display("A job with no limit is taken to run as long as those like it have.")]
    LearnedRunTimes,
    #[display("No forecast: {_0}.")]
    NoForecast(NoForecast),
    #[display("Forecasts go by recent waits, since the learned model has not been shown to beat them here.")]
    RecentWaitsQuoted,
    #[display("No forecast: {_0}. Run `qlens sync`.")]
    OldForecast(NoForecast),
    #[display("There is no trend: {_0}.")]
    NoTrend(&'a Error),
    #[display("There is no trend: no history is kept of it; `qlens serve` or `qlens sync` keeps one.")]
    NoSamples,
    #[display("This answer has no earlier jobs, because {_0}.")]
    NoEarlierJobs(Error),
    #[display("The scheduler no longer lists it, so this is from the history.")]
    FromHistory,
    #[display("Your jobs are not shown: {_0}.")]
    OwnJobsUnknown(Error),
    #[display(
        "Not listed: {} whose priority the scheduler does not work out, such as held ones.",
        count(*jobs, "job")
    )]
    WithoutPriority { jobs: u64 },
    #[display("Job {label} is not in line. {}", reason.text)]
    NotInLine { label: &'a str, reason: &'a Reason },
    #[display("Jobs wait for the same machines in other pools: {}.", tally(_0.iter().cloned()))]
    WaitingInOtherPools(Vec<(String, u64)>),
    #[display("Running jobs may still wait in {source}, which could not be read: {cause}.")]
    SecondQueueUnread { source: &'a str, cause: Error },
    #[display("This answer is hypothetical: it is for the site with {}.", list(_0, usize::MAX))]
    Hypothetical(&'a [String]),
    #[display(
        "This is a simulation of the jobs that really came{}.",
        if *has_changes { "; on a changed site, users would have submitted differently" } else { "" }
    )]
    Simulated { has_changes: bool },
    #[display("Left out: {} that the site as it is could not run.", count(*_0, "job"))]
    Unplayable(u64),
    #[display("Left out: {} that left the queue without starting.", count(*_0, "job"))]
    Withdrawn(u64),
    #[display("For {} not yet ended, the run time is that of like jobs.", count(*_0, "job"))]
    OpenJobs(u64),
    #[display("The known past reaches back only {}, and may not cover the period.", duration(*_0))]
    ShortPast(SignedDuration),
    #[display("This server lists only your own jobs. Other people's are counted, under made-up names.")]
    Confined,
    #[display("No one's limits apply, since you have not said who you are. With yours, it may not start.")]
    NoOnesLimits,
    #[display(
        "No job{} has the name {name:?}{}",
        if *has_list { " or association" } else { "" },
        near.map_or(".".into(), |near| format!("; did you mean {near}?"))
    )]
    UnknownUser { name: &'a str, near: Option<&'a str>, has_list: bool },
    #[display("No pool or GPU model matches {pattern:?}. There is {}.", list(known, 12))]
    NoMatch { pattern: &'a str, known: Vec<&'a str> },
}

impl From<Caveat<'_>> for Note {
    fn from(caveat: Caveat) -> Self {
        use Caveat::*;
        let kind = match caveat {
            UnmodelledOptions(_) | WithoutPriority { .. } | Unplayable(_) | Withdrawn(_) => NoteKind::LeftOut,
            Hypothetical(_) | Simulated { .. } => NoteKind::Hypothetical,
            Confined => NoteKind::Hidden,
            NoMatch { .. } => NoteKind::NoMatch,
            NoOnesLimits | UnknownUser { .. } => NoteKind::UnknownUser,
            ShortPast(_) => NoteKind::Partial,
            LearnedRunTimes | RecentWaitsQuoted => NoteKind::General,
            OpenJobs(_) => NoteKind::Assumed,
            NoForecast(qlens_forecast::NoForecast::QueueUnseen) => NoteKind::Partial,
            NoForecast(_) | OldForecast(_) | NoTrend(_) | NoSamples | NoEarlierJobs(_) => NoteKind::NoHistory,
            OwnJobsUnknown(_) | SecondQueueUnread { .. } => NoteKind::Unread,
            NotInLine { .. } | WaitingInOtherPools(_) | FromHistory => NoteKind::Other,
        };
        Self::new(kind, &[], caveat)
    }
}

/// What a pool's counts say about it. `noun` is what they count.
#[derive(Display)]
pub(crate) enum Diagnosis {
    #[display("None of its {} is in service.", count(*total, noun))]
    Down { noun: &'static str, total: u64 },
    #[display("No {noun} is free, with {} waiting.", count(*waiting, "job"))]
    Saturated { noun: &'static str, waiting: u64 },
    #[display(
        "It has {} and yet {} waiting, for a limit, for other resources, or for room kept for a job ahead.",
        count(*free, &format!("free {noun}")),
        count(*waiting, "job")
    )]
    IdleWithQueue { noun: &'static str, free: u64, waiting: u64 },
    #[display("No job waits, with {} free.", count(*free, noun))]
    Healthy { noun: &'static str, free: u64 },
    #[display("{out} of its {} are out of service, with {} waiting.", count(*total, noun), count(*waiting, "job"))]
    Degraded { noun: &'static str, out: u64, total: u64, waiting: u64 },
    #[display(
        "{} of the {} wanted must be {model}, of which {free} are free. The free ones are {}.",
        grouped(*named),
        count(*wanted, "GPU"),
        tally(others.iter().cloned())
    )]
    ScarceModel { model: String, named: u64, wanted: u64, free: u64, others: Vec<(String, u64)> },
    #[display("No waiting job asks for {} of its {}: they are {}.", grouped(*unwanted), count(*free, "free GPU"), list(models, 4))]
    UnwantedModel { free: u64, unwanted: u64, models: Vec<String> },
    #[display("It has {}, and the smallest waiting job needs {}.", count(*free, &format!("free {noun}")), grouped(*smallest))]
    Shortage { noun: &'static str, free: u64, smallest: u64 },
    #[display("Most of its {} lack the CPUs or memory that the waiting jobs need.", count(*free, "free GPU"))]
    Stranded { free: u64 },
    #[display("Its queue cannot be seen.")]
    QueueUnknown,
    #[display("Its free capacity cannot be seen.")]
    CapacityUnknown,
}

impl From<Diagnosis> for Reason {
    fn from(diagnosis: Diagnosis) -> Self {
        let code = match diagnosis {
            Diagnosis::Down { .. } => Code::Down,
            Diagnosis::Saturated { .. } => Code::Saturated,
            Diagnosis::IdleWithQueue { .. } => Code::IdleWithQueue,
            Diagnosis::Degraded { .. } => Code::Degraded,
            Diagnosis::ScarceModel { .. } | Diagnosis::UnwantedModel { .. } => Code::UnwantedModel,
            Diagnosis::Shortage { .. } => Code::Shortage,
            Diagnosis::Stranded { .. } => Code::Stranded,
            Diagnosis::Healthy { .. } => Code::Healthy,
            Diagnosis::QueueUnknown | Diagnosis::CapacityUnknown => Code::Unknown,
        };
        Self::new(code, diagnosis.to_string())
    }
}

/// What holds a job back, as far as it can be told without its scheduler's rules.
#[derive(Display)]
pub(crate) enum Obstacle<'a> {
    #[display("This pool will not start it; it waits in another.")]
    Barred,
    #[display(
        "{} waits in {source} as {}{id}, {}in {pool}.",
        if *is_runner { "A runner's pod" } else { "It has a runner, but its work" },
        if *is_runner { "" } else { "job " },
        position.map(|position| format!("number {} ", grouped(position))).unwrap_or_default()
    )]
    SecondQueue { source: &'a str, id: &'a str, pool: &'a str, position: Option<u64>, is_runner: bool },
    /// `lead` and `theirs` are means over the jobs ahead of higher priority.
    #[display(
        "Its priority, {}, trails theirs by {} on average, mostly on {}: {own:.0} against {theirs:.0}.",
        grouped(priority.unsigned_abs()),
        grouped(lead.round() as u64),
        factor.trim_start_matches("tres:").replace("gres/gpu", "GPUs").replace('_', " ")
    )]
    PriorityFactor { priority: i64, lead: f64, factor: &'a str, own: f64, theirs: f64 },
    #[display("They rank higher mostly because account {_0} is over its share.")]
    OverShare(&'a str),
}

impl From<Obstacle<'_>> for Reason {
    fn from(obstacle: Obstacle) -> Self {
        let code = match obstacle {
            Obstacle::Barred => Code::Barred,
            Obstacle::SecondQueue { .. } => Code::SecondQueue,
            Obstacle::PriorityFactor { .. } | Obstacle::OverShare(_) => Code::PriorityFactor,
        };
        Self::new(code, obstacle.to_string())
    }
}

/// What puts the job `label` before the next.
#[derive(Display)]
pub(crate) enum WhyAhead<'a> {
    #[display("Job {label} goes first whatever its priority, because it has {what}.")]
    Precedence { label: &'a str, what: &'a str },
    #[display("Job {label} leads by {}, mostly on {} ({gap:+.0}).", count(*lead, "point"), factor.replace('_', " "))]
    Factor { label: &'a str, lead: u64, factor: &'a str, gap: f64 },
    #[display("Job {label} has a priority higher by {}.", grouped(*lead))]
    Priority { label: &'a str, lead: u64 },
    #[display("Job {label} has no higher priority, but came first.")]
    Age { label: &'a str },
    #[display("Job {label} goes first by a rule that comes before priority.")]
    OtherRule { label: &'a str },
}

/// Why work has no planned finish. Jobs are given by their labels.
#[derive(Clone, Display)]
pub(crate) enum NoFinish {
    #[display("Job {_0} will never start.")]
    Never(String),
    #[display("Job {_0} has no planned start.")]
    NoStart(String),
    #[display("Job {_0} has no time limit.")]
    NoLimit(String),
    #[display("The plan does not reach the last run of job {_0}.")]
    UnplannedRuns(String),
    #[display("Job {_0} is held, and nothing tells for how long.")]
    Held(String),
    #[display("Job {_0} waits in a second queue.")]
    SecondQueue(String),
    #[display("No earlier run of its workflow was read.")]
    NoEarlierRun,
    #[display("A run has no limit that bounds its finish.")]
    Unbounded,
}

impl From<NoFinish> for Reason {
    fn from(gap: NoFinish) -> Self {
        Self::new(
            if matches!(gap, NoFinish::Never(_)) { Code::Never } else { Code::Unknown },
            gap.to_string(),
        )
    }
}

/// Why an owner should look at their work.
#[derive(Display)]
pub(crate) enum Trouble<'a> {
    #[display("It will never start. {_0}")]
    Never(&'a str),
    #[display("{} FAILED{}.", count(*tasks, "task"), if first.is_empty() { String::new() } else { format!(": {}", list(first, 5)) })]
    Tasks { tasks: u64, first: &'a [String] },
    #[display("It {}{}.", match outcome.unwrap_or("failed") { "failed" => "FAILED".into(), other => format!("ended as {}", other.to_uppercase()) },
        exit_code.filter(|code| *code > 0).map(|code| format!(", with exit code {code}")).unwrap_or_default())]
    Failed { outcome: Option<&'a str>, exit_code: Option<u32> },
    #[display("Its work may still wait in {source}, which could not be read: {cause}.")]
    SecondQueueUnread { source: &'a str, cause: Error },
}

impl From<Trouble<'_>> for Reason {
    fn from(trouble: Trouble) -> Self {
        let code = match trouble {
            Trouble::Never(_) => Code::Never,
            Trouble::Tasks { .. } | Trouble::Failed { .. } => Code::Failed,
            Trouble::SecondQueueUnread { .. } => Code::Unknown,
        };
        Self::new(code, trouble.to_string())
    }
}

/// For a job of the history, which keeps only the outcome.
pub(crate) fn ended_reason(job: &Job) -> Reason {
    let Some(outcome) = job.outcome().filter(|outcome| *outcome != "vanished") else {
        return Reason::new(Code::Ended, "It has ended, and the history does not know how.");
    };
    let code = match job.ending() {
        Some(Ending::Succeeded) => Code::Completed,
        Some(Ending::Cancelled) => Code::Cancelled,
        Some(Ending::Failed) | None => Code::Failed,
    };
    Reason::new(code, format!("It ended as {}.", outcome.to_uppercase()))
}

/// What a simulation shows for one pool.
pub(crate) struct SimulationVerdict {
    pub real: SimulatedWaits,
    pub replayed: SimulatedWaits,
    pub changed: Option<SimulatedWaits>,
    pub refused: u64,
    pub trusted: bool,
}

impl std::fmt::Display for SimulationVerdict {
    fn fmt(&self, text: &mut std::fmt::Formatter) -> std::fmt::Result {
        let mean = |waits: SimulatedWaits| short_duration(waits.mean_s.unwrap_or(0.0));
        let p90 = |waits: SimulatedWaits| short_duration(waits.p90_s.unwrap_or(0) as f64);
        let (real, replayed) = (mean(self.real), mean(self.replayed));
        match self.changed.filter(|_| self.trusted) {
            None => write!(
                text,
                "Replayed, the mean wait is {replayed}, and it really was {real}. That gap is {}.",
                if self.trusted { "small enough to conclude from" } else { "too wide to conclude anything" }
            ),
            Some(changed) if changed.mean_s.is_none() => write!(text, "None of the jobs could run."),
            Some(changed) => {
                let (after, before) = (p90(changed), p90(self.replayed));
                write!(text, "The mean wait is {}, not {replayed}; ", mean(changed))?;
                write!(text, "nine in ten wait {after} or less, not {before}.")?;
                match self.refused {
                    0 => Ok(()),
                    refused => write!(text, " {} could not run at all.", count(refused, "job")),
                }
            }
        }
    }
}

pub(crate) fn track_record(record: &crate::TrackRecord) -> String {
    let Some(ratio) = record.loss_ratio else {
        return "The history is too short for a track record, so forecasts go by recent waits.".into();
    };
    let held = record
        .within_p90
        .map(|share| format!(", and \"nine times in ten\" held {:.0}% of the time", share * 100.0));
    let rival = match record.basis {
        crate::ForecastBasis::Learned => {
            format!("That is {:.0}% better than quoting recent waits.", 100.0 - ratio * 100.0)
        }
        crate::ForecastBasis::RecentWaits => {
            "That is by recent waits: no learned model has proved better.".into()
        }
    };
    let (days, error) =
        (count(record.user_days, "user-day"), duration(SignedDuration::from_secs(record.median_error_s)));
    format!(
        "For jobs that waited here, over {days}, the median error was {error}{}. {rival}",
        held.unwrap_or_default()
    )
}
