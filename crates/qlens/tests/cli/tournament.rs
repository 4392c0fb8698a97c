//! Kueue's decisions, from its recorded log.

use std::fs::{self, File};

use serde_json::{Value, json};

use crate::kueue::RECORDINGS;
use crate::support::{Finish, Sandbox, columns, row};

/// It has the log as `json.log` and as `console.log`.
fn with_logs() -> Sandbox {
    let sandbox = Sandbox::new();
    for name in ["json.log", "console.log"] {
        sandbox.write(name, fs::read(format!("{RECORDINGS}/fair-preemption/scheduler.{name}")).unwrap());
    }
    sandbox
}

#[test]
fn a_cycle_has_its_contenders_and_winner() {
    let rounds = with_logs().rows("tournament json.log");
    let round =
        row(&rounds, json!({"cycle": 35, "cohort": "company", "winner": "vision/job-vision-5-e1fff"}));
    let contenders = columns(round["contenders"].as_array().unwrap(), &["share", "unbounded"]);
    assert_eq!(
        (contenders[0][0].as_f64(), &contenders[1][..]),
        (Some(500.0), &[Value::Null, json!(true)][..])
    );
}

#[test]
fn either_encoding_is_read_from_a_file_or_stdin() {
    let sandbox = with_logs();
    for name in ["json.log", "console.log"] {
        let rounds = sandbox.rows(&format!("tournament {name}"));
        assert!(rounds.iter().any(|round| round["preemptions"] != json!([])), "{name}");
        let piped =
            sandbox.command("tournament - --json").stdin(File::open(sandbox.path(name)).unwrap()).finish();
        assert_eq!(piped.rows(), rounds);
    }
}

#[test]
fn filters_pick_cycles() {
    let sandbox = with_logs();
    let cycles = |filter| columns(&sandbox.rows(&format!("tournament json.log {filter}")), &["cycle"]);
    for filter in ["--workload ads-1", "--queue ads", "-p ads"] {
        assert_eq!(cycles(filter), [[57], [65]], "{filter}");
    }
    assert_eq!(cycles("--since 2026-12-25T11:55:55.9Z"), [[65]]);
    assert_eq!(cycles("--cohort research --until 2026-12-25T11:55:36Z"), [[1]]);
    assert!(
        sandbox.run("tournament json.log --queue none --json").says("No cycle matches").rows().is_empty()
    );
}

#[test]
fn each_format_holds_every_row() {
    let sandbox = with_logs();
    let count = sandbox.rows("tournament json.log").len();
    let written = |format| sandbox.run(&format!("tournament json.log --format {format}"));
    assert_eq!(csv::Reader::from_reader(written("csv").stdout.as_bytes()).records().flatten().count(), count);
    for (format, heading) in [("table", "Cycle"), ("markdown", "### Cycle")] {
        let run = written(format);
        run.exits(0).shows("unbounded").shows("preempts");
        assert_eq!(run.stdout.lines().filter(|line| line.starts_with(heading)).count(), count);
    }
}

#[test]
fn a_log_that_says_too_little_names_the_level() {
    let sandbox = with_logs();
    let log = fs::read_to_string(sandbox.path("json.log")).unwrap();
    sandbox.write(
        "quiet.log",
        String::from_iter(log.split_inclusive('\n').filter(|line| line.contains("Level(-2)"))),
    );
    assert_eq!(sandbox.run("tournament quiet.log").exits(1).says("log level 4").stdout, "");
    sandbox.run("tournament absent.log").exits(1).says("absent.log");
}
