//! The scheduler's log.

use std::ops::ControlFlow;

use qlens_kueue::tournament::{self, RoundFilter, TournamentRound};
use serde_json::{Value, json};

use crate::common::fixture;

fn read(log: impl AsRef<[u8]>, filter: &RoundFilter) -> (Vec<TournamentRound>, String) {
    let mut rounds = Vec::new();
    let keep = |round| {
        rounds.push(round);
        ControlFlow::Continue(())
    };
    let notes = tournament::read(log.as_ref(), filter, keep).unwrap();
    (rounds, notes.into_iter().map(|note| note.text).collect())
}

fn all(log: impl AsRef<[u8]>) -> Vec<TournamentRound> {
    read(log, &RoundFilter::default()).0
}

fn recorded(encoding: &str) -> String {
    fixture("fair-preemption").text(&format!("scheduler.{encoding}.log"))
}

fn shares_line(cycle: u64, values: Value) -> String {
    let line = json!({"ts": 1_798_199_433.5, "msg": "DominantResourceShare values used during tournament",
        "schedulingCycle": cycle, "rootCohort": {"name": "all"}, "cohort": {"name": "all"},
        "winningWorkload": {"namespace": "n", "name": "a"}, "drsValues": values});
    format!("{line}\n")
}

fn duel(cycle: u64, winner: &str, loser: &str) -> String {
    let value = |workload, drs| json!({"parentCohort": "all", "workload": workload, "drs": drs});
    shares_line(cycle, json!([value("n/a", winner), value("n/b", loser)]))
}

#[test]
fn each_cohort_has_its_contenders_and_winner() {
    let rounds = all(recorded("json"));
    let round =
        rounds.iter().find(|round| round.cycle == 35 && round.cohort.as_deref() == Some("company")).unwrap();
    let row = json!(round);
    assert_eq!(row["winner"], "vision/job-vision-5-e1fff");
    let contender =
        |index: usize| ["share", "unbounded", "outcome"].map(|field| row["contenders"][index][field].clone());
    assert_eq!(contender(0), [json!(500.0), json!(false), json!("admitted")]);
    assert_eq!(contender(1), [json!(null), json!(true), json!("skipped")]);
}

#[test]
fn a_loser_from_the_same_child_is_no_surprise() {
    let rounds = all(recorded("json"));
    let round =
        rounds.iter().find(|round| round.cycle == 54 && round.cohort.as_deref() == Some("company")).unwrap();
    assert!(round.contenders[0].lost_below && round.winner != Some(round.contenders[0].workload.clone()));
    assert_eq!(round.flags, []);
}

#[test]
fn each_preemption_has_the_comparison_that_allowed_it() {
    let log = recorded("json");
    let level_4: String =
        log.lines().filter(|line| !line.contains("Level(-5)")).map(|line| format!("{line}\n")).collect();
    for log in [log, level_4] {
        let preemptions: Vec<_> = all(log).into_iter().flat_map(|round| round.preemptions).collect();
        let of =
            |target: &str| &preemptions.iter().find(|one| one.target.contains(target)).unwrap().comparison;
        let shares = |target| of(target).as_ref().map(|it| (it.rule, it.preemptor_share, it.target_share));
        assert_eq!(preemptions.len(), 5);
        assert_eq!(shares("spare-1"), Some(("below_initial_share", Some(500.0), None)));
        assert_eq!(shares("vision-3"), Some(("at_most_final_share", Some(138.88888888888889), Some(500.0))));
        assert_eq!(shares("vision-1"), None);
    }
}

#[test]
fn prefixes_and_foreign_lines_change_nothing() {
    for log in [recorded("json"), recorded("console")] {
        let mut noisy = Vec::new();
        for line in log.lines() {
            noisy.extend(b"I1225 leaderelection.go:1] \xff {\"a\"\n{\"msg\":\"other\"}\n");
            noisy.extend(format!("[pod/kueue-0/manager] 2026-12-25T12:00:00Z {line}\r\n").bytes());
        }
        let rounds = all(&log);
        assert!(
            rounds.iter().all(|round| round.at.is_some())
                && rounds.iter().any(|round| round.contenders.len() == 2)
        );
        assert_eq!(read(noisy, &RoundFilter::default()), (rounds, String::new()));
    }
}

#[test]
fn repeats_are_folded() {
    let log: String =
        (1..=1000).map(|cycle| duel(cycle, "1", if cycle < 1000 { "5" } else { "6" })).collect();
    let spans: Vec<_> = all(log).iter().map(|round| (round.cycle, round.last_cycle, round.repeats)).collect();
    assert_eq!(spans, [(1, 999, 999), (1000, 1000, 1)]);
}

#[test]
fn close_and_surprising_results_are_flagged() {
    let old = shares_line(
        1,
        json!(["{parentCohort: all, workload n/a, drs: 7}", "{parentCohort: all, workload n/b, drs: 7}"]),
    );
    for (log, flags) in [
        (duel(1, "68.1", "68.9"), vec!["near_tie"]),
        (duel(1, "68.9", "69.1"), vec![]),
        (duel(1, "500", "100"), vec!["unexplained"]),
        (old, vec!["tie"]),
    ] {
        assert_eq!(Vec::from_iter(all(log)[0].flags.iter().map(|flag| flag.code.as_ref())), flags);
    }
}

#[test]
fn filters_pick_rows() {
    let cycles = |filter| Vec::from_iter(read(recorded("json"), &filter).0.iter().map(|round| round.cycle));
    assert_eq!(cycles(RoundFilter { workload: Some("ads-1".into()), ..RoundFilter::default() }), [57, 65]);
    assert_eq!(cycles(RoundFilter { queue: Some("ads".into()), ..RoundFilter::default() }), [57, 65]);
    assert!(!cycles(RoundFilter { cohort: Some("research".into()), ..RoundFilter::default() }).contains(&65));
    let instant = "2026-12-25T11:55:55.9Z".parse().ok();
    assert_eq!(cycles(RoundFilter { since: instant, ..RoundFilter::default() }), [65]);
    assert_eq!(cycles(RoundFilter { until: instant, ..RoundFilter::default() }).last(), Some(&57));
}

#[test]
fn a_log_that_says_too_little_names_the_level() {
    let log = recorded("json");
    for (levels, has_rows) in [(&["Level(-2)"][..], false), (&["Level(-2)", "Level(-3)"], true), (&[], false)]
    {
        let kept = log.lines().filter(|line| levels.iter().any(|level| line.contains(level)));
        let (rounds, notes) = read(Vec::from_iter(kept).join("\n"), &RoundFilter::default());
        assert!(notes.contains("log level 4") && rounds.is_empty() != has_rows, "{levels:?}: {notes}");
    }
}

#[test]
fn cut_and_endless_lines_are_counted() {
    let log = format!("{}\n{}{{\"schedulingCycle\":2,\"ms", "x".repeat(9 << 20), duel(1, "1", "5"));
    let (rounds, notes) = read(log, &RoundFilter::default());
    assert!(rounds.len() == 1 && notes.contains("Skipped 2 lines"), "{notes}");
}
