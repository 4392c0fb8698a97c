//! The metrics, the alert rules and the dashboard, judged by Prometheus's own `promtool`.

#![allow(clippy::unwrap_used, reason = "a helper's panic is the test's failure")]

use std::io::Write;
use std::process::{Command, Stdio};
use std::time::Duration;

use jiff::Timestamp;
use qlens_export::{Health, Metrics};
use qlens_model::{Classes, Needs, Source};
use qlens_report::Reading;
use serde_json::{Value, json};

fn promtool(arguments: &str, input: &str) -> String {
    let mut command = Command::new("promtool");
    command
        .args(arguments.split(' '))
        .current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../../contrib/prometheus"));
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().expect("promtool must be on PATH; Debian's prometheus package has it");
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success(), "promtool {arguments}: {said}");
    said
}

#[test]
fn the_metrics_follow_the_naming_rules() {
    let sources: [&dyn Source; 3] = [
        &qlens_slurm::Slurm::default(),
        &qlens_kueue::Kueue::default(),
        &qlens_github::GitHub::new(Default::default()),
    ];
    let readings = sources.map(|source| {
        let name = format!("{} \"a\\b\"\n", source.kind());
        Reading::new(&name, source.kind(), source.parse(&source.demo(), &Needs::present()))
    });
    let health = readings.each_ref().map(|reading| Health {
        source: reading.name.clone(),
        kind: reading.kind.clone(),
        is_up: true,
        poll_duration: Some(Duration::from_millis(1)),
        last_success: Some(Timestamp::now()),
        rate_limit_remaining: Some(1),
    });
    let text =
        Metrics::new(&readings, &Classes::default(), &Metrics::default()).render(&health, Timestamp::now());
    assert!(text.lines().count() > 400);
    assert_eq!(promtool("check metrics", &text), "");
}

#[test]
fn the_alert_rules_pass_their_own_tests() {
    promtool("check rules alerts.yml", "");
    assert!(promtool("test rules alerts-test.yml", "").contains("SUCCESS"));
}

#[test]
fn every_dashboard_query_is_valid() {
    let dashboard: Value = serde_json::from_str(include_str!("../../../contrib/grafana/qlens.json")).unwrap();
    let targets =
        dashboard["panels"].as_array().unwrap().iter().flat_map(|panel| panel["targets"].as_array().unwrap());
    let rule = |(number, target): (usize, &Value)| json!({"record": format!("query_{number}"), "expr": target["expr"]});
    let rules: Vec<Value> = targets.enumerate().map(rule).collect();
    let said = promtool(
        "check rules /dev/stdin",
        &json!({"groups": [{"name": "dashboard", "rules": rules}]}).to_string(),
    );
    assert!(said.contains(&format!("{} rules found", rules.len())), "{said}");
}
