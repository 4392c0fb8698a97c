//! Each command on the built-in recording of a real cluster.

use serde_json::{Value, json};

use crate::ODD_SLURM;
use crate::support::{Run, Sandbox, assert_has, columns, row};

fn demo(command: &str) -> Run {
    Sandbox::new().run(&format!("{command} {ODD_SLURM}"))
}

fn rows(command: &str) -> Vec<Value> {
    demo(&format!("{command} --json")).rows()
}

#[test]
fn every_command_answers_in_every_format_and_tables_fit_80_columns() {
    for command in
        ["", "status", "queue", "running", "nodes", "fit", "fit -G2", "priority", "priority 48", "shares"]
    {
        let table = demo(command);
        table.exits(0).says("This is the demo");
        assert_eq!(
            table.stdout.lines().find(|line| console::measure_text_width(line) > 80),
            None,
            "{command}"
        );
        demo(&format!("{command} --format markdown")).exits(0).shows(if command.is_empty() {
            "- **"
        } else {
            "| --"
        });
        let csv = demo(&format!("{command} --format csv")).stdout;
        let records = csv::Reader::from_reader(csv.as_bytes()).records().map(Result::unwrap).count();
        assert_eq!(records, rows(command).len(), "{command}");
    }
}

#[test]
fn a_filter_keeps_true_positions() {
    let mut own = rows("queue");
    own.retain(|job| job["user"] == "lab-ada");
    let places = |rows: &[Value]| columns(rows, &["id", "position", "ahead"]);
    assert_eq!(places(&rows("queue --me")), places(&own));
    assert_eq!(places(&rows("queue -u lab-ada")), places(&own));
}

#[test]
fn status_counts_whole_gpus_and_slices_apart() {
    let expected = json!({"total": 132, "busy": 57, "free": 50, "slices": {"total": 6, "free": 3}});
    assert_has(row(&rows("status -p GPUQ"), json!({})), expected);
}

#[test]
fn a_long_job_loses_reserved_nodes_and_those_kept_for_the_queue() {
    let fit = |minutes| rows(&format!("fit -p GPUQ --gres=gpu:1 -c1 --mem=1G -t {minutes}")).remove(0);
    assert_has(&fit(30), json!({"exists": 138, "free": 53, "now": 53}));
    assert_has(&fit(1000), json!({"exists": 138, "free": 43, "now": 27}));
}

#[test]
fn where_nothing_fits_what_is_short_is_named() {
    for (shape, code) in
        [("--gres=gpu:16", "gpus"), ("--gres=gpu:1 --mem=9T", "memory"), ("-t 20-0", "too_long")]
    {
        assert_has(&rows(&format!("fit -p GPUQ {shape}"))[0], json!({"exists": 0, "short": {"code": code}}));
    }
}

#[test]
fn the_factors_of_each_priority_add_up() {
    let jobs = rows("priority");
    assert!(jobs.len() > 100);
    for job in jobs {
        let factors: f64 =
            job["factors"].as_object().unwrap().values().map(|part| part.as_f64().unwrap()).sum();
        assert_eq!(Some(factors), job["total"].as_f64(), "{job}");
        // Slurm never gives less than 1, however nice the job.
        assert!(job["total"] == 1 || job["factors"]["rounding"].as_f64().unwrap().abs() <= 2.0, "{job}");
    }
}

#[test]
fn a_job_is_compared_with_the_one_ahead() {
    let expected =
        json!({"position": 33, "factors": {"age": 64.0, "association": 500.0}, "job_ahead": {"id": "83"}});
    assert_has(&rows("priority 48")[0], expected);
    demo("priority 48").shows("mostly on fair share");
}

#[test]
fn shares_form_the_account_tree() {
    let shares = rows("shares");
    assert_has(
        row(&shares, json!({"name": "nlp"})),
        json!({"kind": "account", "parent": "science", "weight": 30.0}),
    );
    for account in ["nlp", "vision"] {
        assert_eq!(row(&shares, json!({"name": "lab-ada", "parent": account}))["kind"], "user");
    }
}
