//! Gathers the lines of one scheduling cycle into rows.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use jiff::Timestamp;
use qlens_model::Reason;
use serde_json::Value;

use super::log_line::{self, LogLine, LoggedShare};
use super::{Comparison, Contender, Preemption, TournamentRound};
use crate::wording::{CycleFlag, PreemptionRule};

#[derive(Default)]
pub(super) struct LoggedCycle {
    pub(super) number: u64,
    at: Option<Timestamp>,
    rounds: Vec<TournamentRound>,
    queues: HashMap<String, String>,
    outcomes: HashMap<String, &'static str>,
    /// Whose preemptions are being simulated. Only level 5 says so.
    preemptor: Option<String>,
    /// By target, the last comparison that passed for each preemptor, or for each share of one.
    passed: HashMap<String, BTreeMap<String, Comparison>>,
}

fn finite(share: f64) -> Option<f64> {
    share.is_finite().then_some(share)
}

impl LoggedCycle {
    pub(super) fn new(number: u64) -> Self {
        Self { number, ..Self::default() }
    }

    pub(super) fn add(&mut self, line: &LogLine) {
        self.at = self.at.or(line.at);
        let subject = line.name("winningWorkload").or_else(|| line.name("workload"));
        if let Some((workload, queue)) = subject.clone().zip(line.name("clusterQueue")) {
            self.queues.insert(workload, queue);
        }
        let says = |start| line.message.starts_with(start);
        if says("Determined tournament") {
            self.round(line.name("rootCohort")).winner.get_or_insert_with(|| subject.unwrap_or_default());
        } else if says("DominantResourceShare values") {
            subject.inspect(|winner| self.add_shares(line, winner));
        } else if says("Simulating fair") {
            self.preemptor = line.name("preemptingWorkload");
        } else if says("Evaluating FairSharing") {
            let listed = line.fields["strategyEvaluations"].as_array();
            for evaluation in listed.map_or(std::slice::from_ref(&line.fields), Vec::as_slice) {
                self.add_comparison(&line.fields, evaluation);
            }
        } else if line.message == "Preempted" {
            self.add_preemption(line);
        } else if let Some(workload) = subject.filter(|_| says("Workload evaluated")) {
            let outcome = match line.fields["status"].as_str() {
                Some("assumed") => "admitted",
                Some("skipped") => "skipped",
                _ => "not_admitted",
            };
            self.outcomes.entry(workload).or_insert(outcome);
        }
    }

    fn round(&mut self, cohort: Option<String>) -> &mut TournamentRound {
        let index = self.rounds.iter().position(|round| round.cohort == cohort).unwrap_or_else(|| {
            self.rounds.push(TournamentRound { cohort, repeats: 1, ..TournamentRound::default() });
            self.rounds.len() - 1
        });
        &mut self.rounds[index]
    }

    /// The tournament repeats with the losers. A cohort's row is the first that one of its own won.
    fn add_shares(&mut self, line: &LogLine, winner: &str) {
        let shares = line.shares();
        let mut cohorts: BTreeMap<&str, Vec<&LoggedShare>> = BTreeMap::new();
        shares.iter().for_each(|logged| cohorts.entry(&logged.cohort).or_default().push(logged));
        let (root, lowest) = (line.name("rootCohort"), line.name("cohort"));
        // The log does not give the tree, but a cohort has all the contenders of those below it.
        let level = |name: &str| {
            (cohorts[name].len(), root.as_deref() == Some(name), lowest.as_deref() != Some(name))
        };
        let members: BTreeMap<&str, BTreeSet<&str>> = cohorts
            .iter()
            .map(|(name, all)| (*name, all.iter().map(|one| one.workload.as_str()).collect()))
            .collect();
        let mut names: Vec<&str> =
            members.keys().copied().filter(|name| members[name].contains(winner)).collect();
        names.sort_by_key(|name| std::cmp::Reverse(level(name)));
        for name in names {
            // Contenders from the same child have met below, and only one of them came up.
            let mut children: BTreeMap<&str, Vec<&LoggedShare>> = BTreeMap::new();
            for logged in &cohorts[name] {
                let below = members.iter().filter(|(other, all)| {
                    **other != name && level(other) <= level(name) && all.contains(logged.workload.as_str())
                });
                let child = below.map(|(other, _)| *other).max_by_key(|other| level(other));
                children.entry(child.unwrap_or(&logged.workload)).or_default().push(logged);
            }
            let rivals: Vec<_> =
                children.into_values().filter(|all| all.iter().all(|one| one.workload != winner)).collect();
            let won_with =
                cohorts[name].iter().find(|one| one.workload == winner).map_or(0.0, |one| one.share);
            let round = self.round(Some(name.to_owned()));
            round.flags.extend(flags(winner, won_with, &rivals));
            if round.contenders.is_empty() {
                let met: BTreeSet<&str> = rivals.iter().flatten().map(|one| one.workload.as_str()).collect();
                let mut ranked = cohorts[name].clone();
                ranked.sort_by(|a, b| a.share.total_cmp(&b.share).then_with(|| a.workload.cmp(&b.workload)));
                round.winner = Some(winner.to_owned());
                round.contenders.extend(ranked.into_iter().map(|one| Contender {
                    workload: one.workload.clone(),
                    share: finite(one.share),
                    unbounded: one.share.is_infinite(),
                    lost_below: one.workload != winner && !met.contains(one.workload.as_str()),
                    ..Contender::default()
                }));
            }
        }
    }

    fn add_comparison(&mut self, shares: &Value, evaluation: &Value) -> Option<()> {
        (evaluation["strategyPassed"] == true).then_some(())?;
        let preemptor = log_line::share(&shares["preemptorNewShare"])?;
        let (after, before) =
            (log_line::share(&evaluation["targetNewShare"]), log_line::share(&shares["targetOldShare"])?);
        let (rule, target, worded) = match after {
            Some(after) if preemptor <= after => {
                ("at_most_final_share", after, PreemptionRule::AtMostFinalShare(preemptor, after))
            }
            _ => ("below_initial_share", before, PreemptionRule::BelowInitialShare(preemptor, before)),
        };
        let text = worded.to_string();
        let comparison =
            Comparison { rule, preemptor_share: finite(preemptor), target_share: finite(target), text };
        let by = self.preemptor.clone().unwrap_or_else(|| preemptor.to_string());
        self.passed.entry(log_line::name(&evaluation["targetWorkload"])?).or_default().insert(by, comparison);
        Some(())
    }

    fn add_preemption(&mut self, line: &LogLine) -> Option<()> {
        let target = line.name("targetWorkload")?;
        let preemptor = line.name("preemptingWorkload").or_else(|| line.name("workload"))?;
        let reason = line.name("reason").unwrap_or_default();
        let comparison =
            self.passed.get(&target).filter(|_| reason == "InCohortFairSharing").and_then(|passed| {
                // Below level 5 a comparison has no name, so it is known only if it is the only one.
                let only = passed.values().next().filter(|_| passed.len() == 1 && self.preemptor.is_none());
                passed.get(&preemptor).or(only).cloned()
            });
        let cohorts = |field: &str| {
            let path = line.fields[field].as_str().unwrap_or_default();
            path.rsplit_once('/')
                .map_or("", |(cohorts, _)| cohorts)
                .split('/')
                .filter(|name| !name.is_empty())
        };
        let common =
            cohorts("preemptorPath").zip(cohorts("preempteePath")).take_while(|(a, b)| a == b).last();
        let cohort = common.map(|(name, _)| name.to_owned()).or_else(|| line.name("rootCohort"));
        self.outcomes.insert(preemptor.clone(), "preempting");
        let (preemptor_queue, target_queue) = (line.name("clusterQueue"), line.name("targetClusterQueue"));
        let preemption = Preemption { preemptor, preemptor_queue, target, target_queue, reason, comparison };
        self.round(cohort).preemptions.push(preemption);
        Some(())
    }

    pub(super) fn finish(mut self) -> Vec<TournamentRound> {
        for round in &mut self.rounds {
            (round.cycle, round.last_cycle, round.at, round.last_at) =
                (self.number, self.number, self.at, self.at);
            round.winner_queue = round.winner.as_ref().and_then(|winner| self.queues.get(winner).cloned());
            // Kueue preempts in parallel, so the order of its lines means nothing.
            round.preemptions.sort_by(|a, b| (&a.preemptor, &a.target).cmp(&(&b.preemptor, &b.target)));
            for contender in &mut round.contenders {
                contender.queue = self.queues.get(&contender.workload).cloned();
                contender.outcome = self.outcomes.get(&contender.workload).copied();
            }
        }
        self.rounds
    }
}

/// `rivals` holds the contenders of each other child of the cohort.
fn flags(winner: &str, share: f64, rivals: &[Vec<&LoggedShare>]) -> Vec<Reason> {
    let mut flags = Vec::new();
    let is_close = |rival: &&&LoggedShare| rival.share != share && rival.share.ceil() == share.ceil();
    if let Some(rival) = rivals.iter().flatten().find(is_close) {
        flags.push(CycleFlag::NearTie(winner, share, &rival.workload, rival.share).into());
    }
    // Which of a child's contenders came up is not logged, so all of them have to say the same.
    let all_of_one = |test: fn(f64, f64) -> bool| {
        rivals.iter().find(|all| all.iter().all(|rival| test(rival.share, share)))
    };
    if let Some(lower) = all_of_one(|rival, winner| rival < winner) {
        flags.push(CycleFlag::Unexplained(winner, share, &lower[0].workload, lower[0].share).into());
    } else if let Some(equal) = all_of_one(|rival, winner| rival == winner) {
        flags.push(CycleFlag::Tie(winner, share, &equal[0].workload).into());
    }
    flags
}
