//! Kueue's decisions, read from its scheduler's log one cycle at a time.

mod cycle;
mod log_line;

use std::io::{self, BufRead, Read};
use std::ops::ControlFlow;

use jiff::Timestamp;
use qlens_model::{Body, Note, Reason};
use serde::Serialize;

use self::cycle::LoggedCycle;
use self::log_line::LogLine;
pub use crate::demo::demo_log;
use crate::wording::Caveat;

const LONGEST_LINE_BYTES: u64 = 4 << 20;
/// A cycle is held in memory until it ends.
const LARGEST_CYCLE_BYTES: usize = 256 << 20;

/// Which rows to keep. Every condition that is set must hold.
#[derive(Debug, Clone, Default)]
pub struct RoundFilter {
    /// `namespace/name`, the name alone, or the name of the workload's Job.
    pub workload: Option<String>,
    /// A ClusterQueue.
    pub queue: Option<String>,
    pub cohort: Option<String>,
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
}

/// What happened at one cohort in one scheduling cycle, and in the same cycles that followed it.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct TournamentRound {
    pub cycle: u64,
    pub at: Option<Timestamp>,
    /// `None` for a preemption in a queue that has no cohort.
    pub cohort: Option<String>,
    /// Lowest share first; empty if the log's level is below 4.
    pub contenders: Vec<Contender>,
    /// It was considered first, which does not mean that it was admitted.
    pub winner: Option<String>,
    pub winner_queue: Option<String>,
    /// Those between workloads whose lowest common cohort is this one.
    pub preemptions: Vec<Preemption>,
    /// How many cycles the row stands for: 1 unless they repeated.
    pub repeats: u64,
    pub last_cycle: u64,
    pub last_at: Option<Timestamp>,
    /// `near_tie`, `tie` or `unexplained`.
    pub flags: Vec<Reason>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Contender {
    pub workload: String,
    /// Of the cohort's child that holds the workload, with its request added.
    pub share: Option<f64>,
    pub unbounded: bool,
    pub queue: Option<String>,
    /// It lost to the winner in a lower cohort, so its share here was never compared.
    pub lost_below: bool,
    /// `admitted`, `preempting`, `skipped` or `not_admitted`.
    pub outcome: Option<&'static str>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Preemption {
    pub preemptor: String,
    pub preemptor_queue: Option<String>,
    pub target: String,
    pub target_queue: Option<String>,
    /// As Kueue wrote it, such as `InCohortReclamation`.
    pub reason: String,
    /// `None` where shares did not decide, or the log does not hold them.
    pub comparison: Option<Comparison>,
}

/// The comparison that allowed a preemption. A share of `None` is unbounded.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Comparison {
    /// `at_most_final_share` or `below_initial_share`.
    pub rule: &'static str,
    pub preemptor_share: Option<f64>,
    pub target_share: Option<f64>,
    pub text: String,
}

/// Calls `each` with every row of a log until it breaks, and returns notes on the log.
pub fn read(
    mut log: impl BufRead,
    filter: &RoundFilter,
    each: impl FnMut(TournamentRound) -> ControlFlow<()>,
) -> io::Result<Vec<Note>> {
    let mut folder = RepeatFolder { filter, each, held: Vec::new() };
    let (mut cycle, mut counts, mut bytes) = (LoggedCycle::default(), LogCounts::default(), Vec::new());
    let mut cycle_bytes = 0;
    loop {
        bytes.clear();
        match log.by_ref().take(LONGEST_LINE_BYTES).read_until(b'\n', &mut bytes)? as u64 {
            0 => break,
            LONGEST_LINE_BYTES if !bytes.ends_with(b"\n") => {
                if log.by_ref().take(Body::MAX_BYTES).skip_until(b'\n')? as u64 == Body::MAX_BYTES {
                    return Err(too_large("a line", Body::MAX_BYTES as usize));
                }
                counts.damaged += 1;
                continue;
            }
            _ => {}
        }
        let text = String::from_utf8_lossy(&bytes);
        if !text.contains("\"schedulingCycle\"") && !text.contains("\"attemptCount\"") {
            continue;
        }
        let Some(line) = LogLine::parse(&text) else {
            counts.damaged += 1;
            continue;
        };
        counts.add(&line);
        if line.cycle != cycle.number {
            cycle_bytes = 0;
            if folder.add(std::mem::replace(&mut cycle, LoggedCycle::new(line.cycle))).is_break() {
                return Ok(Vec::new());
            }
        }
        cycle_bytes += bytes.len();
        if cycle_bytes > LARGEST_CYCLE_BYTES {
            return Err(too_large("a scheduling cycle", LARGEST_CYCLE_BYTES));
        }
        cycle.add(&line);
    }
    if folder.add(cycle).is_continue() {
        let _ = folder.flush();
    }
    Ok(counts.notes())
}

fn too_large(what: &str, limit: usize) -> io::Error {
    io::Error::other(format!("{what} is larger than the limit of {} MiB", limit >> 20))
}

/// Holds back one cycle's rows, in case the next cycles repeat them.
struct RepeatFolder<'a, F> {
    filter: &'a RoundFilter,
    each: F,
    held: Vec<TournamentRound>,
}

impl<F: FnMut(TournamentRound) -> ControlFlow<()>> RepeatFolder<'_, F> {
    fn add(&mut self, cycle: LoggedCycle) -> ControlFlow<()> {
        let mut rounds = cycle.finish();
        rounds.retain(|round| self.filter.keeps(round));
        rounds.sort_by_key(|round| std::cmp::Reverse(round.contenders.len()));
        let is_same = |a: &TournamentRound, b: &TournamentRound| {
            (&a.cohort, &a.contenders, &a.winner, &a.preemptions)
                == (&b.cohort, &b.contenders, &b.winner, &b.preemptions)
        };
        if rounds.len() == self.held.len()
            && rounds.iter().all(|round| self.held.iter().any(|held| is_same(held, round)))
        {
            for held in &mut self.held {
                (held.repeats, held.last_cycle, held.last_at) =
                    (held.repeats + 1, rounds[0].cycle, rounds[0].at);
            }
        } else if !rounds.is_empty() {
            self.flush()?;
            self.held = rounds;
        }
        ControlFlow::Continue(())
    }

    fn flush(&mut self) -> ControlFlow<()> {
        self.held.drain(..).try_for_each(&mut self.each)
    }
}

impl RoundFilter {
    fn keeps(&self, round: &TournamentRound) -> bool {
        let contenders = round.contenders.iter().map(|one| (&one.workload, &one.queue));
        let preempted = (round.preemptions.iter())
            .flat_map(|one| [(&one.preemptor, &one.preemptor_queue), (&one.target, &one.target_queue)]);
        let winner = round.winner.iter().map(|winner| (winner, &round.winner_queue));
        let parties = || contenders.clone().chain(preempted.clone()).chain(winner.clone());
        self.workload.as_ref().is_none_or(|wanted| parties().any(|(id, _)| is_named(id, wanted)))
            && (self.queue.is_none() || parties().any(|(_, queue)| *queue == self.queue))
            && (self.cohort.is_none() || self.cohort == round.cohort)
            && self.since.is_none_or(|since| round.at.is_some_and(|at| at >= since))
            && self.until.is_none_or(|until| round.at.is_some_and(|at| at <= until))
    }
}

/// A Job's workload is called `job-NAME-HASH`.
fn is_named(id: &str, wanted: &str) -> bool {
    let (namespace, name) = id.split_once('/').unwrap_or(("", id));
    let wanted = wanted.strip_prefix(&format!("{namespace}/")).unwrap_or(wanted);
    let owner =
        name.split_once('-').and_then(|(_, rest)| rest.rsplit_once('-')).filter(|(_, hash)| hash.len() == 5);
    name == wanted || owner.is_some_and(|(owner, _)| owner == wanted)
}

#[derive(Default)]
struct LogCounts {
    scheduler: u64,
    damaged: u64,
    verbose: u64,
    winners: u64,
    shares: u64,
}

impl LogCounts {
    fn add(&mut self, line: &LogLine) {
        self.scheduler += 1;
        self.verbose += u64::from(line.message.starts_with("Workload evaluated"));
        self.winners += u64::from(line.message.starts_with("Determined tournament"));
        self.shares += u64::from(line.message.starts_with("DominantResourceShare values"));
    }

    fn notes(&self) -> Vec<Note> {
        let lack = match self {
            Self { scheduler: 0, .. } => Some(Caveat::LogLacksScheduler),
            Self { shares: 1.., .. } => None,
            Self { winners: 1.., .. } => Some(Caveat::LogLacksShares),
            Self { verbose: 1.., .. } => Some(Caveat::LogLacksTournament),
            _ => Some(Caveat::LogLevelTooLow),
        };
        let damage = (self.damaged > 0).then_some(Caveat::DamagedLogLines(self.damaged));
        lack.into_iter().chain(damage).map(Note::from).collect()
    }
}
