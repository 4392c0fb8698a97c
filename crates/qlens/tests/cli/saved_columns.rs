//! Saved replies of Slurm's that lack a column, or hold more than one thing.

use serde_json::{Value, json};

use crate::fake_slurm::{login_node, node, partition};
use crate::support::{Sandbox, assert_has, columns};

const WAITS: &str = "waits --from saved --since all --now 2026-12-29T12:00:00Z";

fn saved(text: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("saved", text);
    sandbox
}

/// One job waited ten minutes, five of them held. The other was cancelled in the queue.
fn sacct_without(left_out: &[&str]) -> Sandbox {
    let table = [
        ["JobID", "1", "2"],
        ["State", "COMPLETED", "CANCELLED by 7"],
        ["Partition", "gpu", "gpu"],
        ["Submit", "2026-12-01T10:00:00", "2026-12-01T10:00:00"],
        ["Eligible", "2026-12-01T10:05:00", "2026-12-01T10:00:00"],
        ["Start", "2026-12-01T10:10:00", "2026-12-01T10:30:00"],
        ["End", "2026-12-01T11:00:00", "2026-12-01T10:30:00"],
        ["NodeList", "n1", "None assigned"],
    ];
    let kept = || table.iter().filter(|column| !left_out.contains(&column[0]));
    saved(&[0, 1, 2].map(|row| Vec::from_iter(kept().map(|column| column[row])).join("|")).join("\n"))
}

#[test]
fn the_columns_that_are_there_are_used() {
    for (left_out, longest) in [("", 300), ("NodeList", 300), ("Submit", 300), ("Eligible", 600)] {
        let rows = sacct_without(&[left_out]).rows(WAITS);
        assert_has(&rows[0], json!({"jobs": 1, "abandoned": 1, "max_s": longest}));
    }
    sacct_without(&["Eligible"]).run(WAITS).exits(0).says("no column Eligible");
}

#[test]
fn a_column_that_is_needed_is_named() {
    sacct_without(&["Start"]).run(WAITS).exits(1).says("without the column Start");
    sacct_without(&["Partition"]).run(WAITS).exits(1).says("without the column Partition");
    sacct_without(&["Submit", "Eligible"]).run(WAITS).exits(1).says("without the column Submit");
    sacct_without(&["Start"]).run("queue --from saved").exits(0);
}

fn waits_of(rows: &[&str], flags: &str) -> Vec<Value> {
    saved(&format!("JobID|Cluster|State|Partition|Eligible|Start\n{}", rows.join("\n")))
        .rows(&format!("{WAITS} {flags}"))
}

#[test]
fn steps_are_no_jobs_and_each_cluster_has_its_own_ids() {
    let row = |id, cluster| format!("{id}|{cluster}|COMPLETED|gpu|2026-12-01T10:00:00|2026-12-01T10:05:00");
    let rows = [row("8_1", "east"), row("8_1.batch", "east"), row("8_1", "west"), row("8_1", "west")];
    assert_eq!(waits_of(&rows.each_ref().map(String::as_str), "")[0]["jobs"], 2);
}

#[test]
fn a_wait_across_the_repeated_hour_is_counted() {
    let rows =
        waits_of(&["1|c|COMPLETED|gpu|2026-10-25T02:50:00|2026-10-25T02:10:00"], "--timezone Europe/Berlin");
    assert_has(&rows[0], json!({"jobs": 1, "max_s": 1200}));
}

#[test]
fn scontrols_text_may_be_indented_and_of_several_kinds() {
    let job = |id| {
        format!(
            "JobId={id} JobName=train\n   UserId=ada(1) GroupId=ada(1)\n   Priority=5 JobState=PENDING Reason=Priority\n   \
             Partition=gpu OverSubscribe=OK\n\n"
        )
    };
    let text = [partition("gpu", ""), node("n1", "Gres=gpu:4"), job(1), job(2)].concat();
    let indented = String::from_iter(text.lines().map(|line| format!("    {line}\r\n")));
    for text in [&text, &indented] {
        assert_eq!(columns(&saved(text).rows("status --from saved"), &["total", "waiting"]), [[4, 2]]);
    }
    saved(&format!("[ada@login ~]$ scontrol show job\n{text}"))
        .run("queue --from saved")
        .exits(1)
        .says("line 2");
}

#[test]
fn a_bare_infinity_among_the_shares_is_read() {
    let share = r#"{"name": "Infinity", "parent": "root", "shares_normalized": 0.5, "fairshare": {"level": Infinity}, "type": ["ASSOCIATION"]}"#;
    let rows = saved(&format!(r#"{{"shares": {{"shares": [{share}]}}}}"#)).rows("shares --from saved");
    assert_eq!(rows.last().unwrap()["name"], "Infinity");
}

#[test]
fn a_failure_names_the_command_alone() {
    let cluster = login_node(&[], &[]);
    cluster.fake("squeue", "echo no controller >&2; exit 1");
    cluster.run("queue").exits(1).says("`squeue` failed: no controller");
}
