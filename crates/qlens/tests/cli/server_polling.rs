//! One poller for everyone, which outlives its sources' faults.

use serde_json::json;

use crate::accounting::{load, past};
use crate::fake_queue::break_squeue;
use crate::fake_slurm::{Job, login_node, partition};
use crate::support::serving::Serving;
use crate::support::{Sandbox, assert_has, row};

#[test]
fn viewers_and_scrapes_cause_no_call_to_the_scheduler() {
    let cluster = login_node(&[], &[Job::pending(7)]);
    let server = Serving::ready(cluster.command("serve --interval 1h"));
    server.until("the history is filled", || server.log().contains("up to date"));
    cluster.calls("squeue");
    cluster.calls("scontrol");
    for number in 1..=40 {
        server.json(&format!("fit?cpus-per-task={number}"));
        assert_eq!(server.json("why?job=7")["rows"][0]["position"], 1);
        assert_eq!(server.get("/metrics").0, 200);
    }
    assert_eq!([cluster.calls("squeue"), cluster.calls("scontrol")], [[""; 0]; 2]);
}

#[test]
fn a_source_that_fails_keeps_its_last_answer_marked_stale() {
    let cluster = login_node(&[], &[Job::pending(7)]);
    let working = std::fs::read(cluster.path("bin/squeue.sh")).unwrap();
    let server = Serving::ready(cluster.command("serve --interval 1s"));
    let is_stale = || server.json("queue")["sources"][0]["stale"] == true;
    cluster.fake("squeue", "echo 'Unable to contact slurm controller' >&2; exit 1");
    server.until("it is stale", is_stale);
    let client = Sandbox::new().run(&format!("queue --server {}", server.address));
    client.exits(3).shows("fake (stale)").shows("train").says("s old, because").says("Unable to contact");
    assert!(server.get("/metrics").1.contains("qlens_source_up{source=\"fake\",kind=\"slurm\"} 0"));

    cluster.write("bin/squeue.sh", working);
    server.until("it recovers", || !is_stale());
    assert!(!server.json("queue").to_string().contains("Stale"));
}

#[test]
fn a_source_that_hangs_delays_no_other_and_exports_no_zeros() {
    let cluster = login_node(&[], &[Job::pending(7)]);
    cluster.fake("ssh", "exec /bin/sleep 20");
    cluster.configure("[sources.far]\nkind = \"slurm\"\nssh = \"login\"\n[sources.near]\nkind = \"slurm\"\n");
    let server = Serving::start(cluster.command("serve"));
    server.until("one has answered", || server.get("/api/v1/queue").0 == 200);
    let answer = server.json("queue");
    assert_has(&answer["rows"][0], json!({"source": "near", "id": "7"}));
    assert_has(row(answer["sources"].as_array().unwrap(), json!({"name": "far"})), json!({"ok": false}));
    assert_eq!((server.get("/healthz").0, server.get("/readyz").0), (200, 503));
    let metrics = server.get("/metrics").1;
    assert!(
        metrics.lines().filter(|line| line.contains("\"far\"")).all(|line| line.starts_with("qlens_source_")),
        "{metrics}"
    );
    assert_eq!(server.terminate(), Some(0));
}

#[test]
fn the_server_keeps_the_history_and_forecasts_from_it() {
    let cluster = login_node(&[], &[Job::pending(9000)]);
    cluster.write("sacct.txt", past(1, 400)).run(&load("sacct.txt")).exits(0);
    let server = Serving::ready(cluster.command("serve --history history.db"));
    assert_has(&server.json("waits?since=all")["rows"][0], json!({"jobs": 400, "waiting": 1}));
    assert!(server.json("queue")["rows"][0]["forecast"]["p90"].is_string());
    server.until("it has synced", || server.log().contains("up to date"));
    assert_eq!(server.terminate(), Some(0));
    assert_has(&cluster.rows("sync --history history.db")[0], json!({"jobs": 401, "changed": 0}));
}

#[test]
fn a_reading_goes_stale_by_its_age_while_the_poller_is_stuck() {
    let cluster = login_node(&[], &[Job::pending(7)]);
    let server = Serving::ready(cluster.command("serve --interval 1s --source-timeout 300"));
    cluster.fake("squeue", "exec /bin/sleep 100");
    server.until("it is stale", || server.json("queue")["sources"][0]["stale"] == true);
    Sandbox::new().run(&format!("queue --server {}", server.address)).exits(3).shows("train").says("overdue");
    assert!(server.get("/metrics").1.contains("qlens_source_up{source=\"fake\",kind=\"slurm\"} 0"));
    assert_eq!(server.terminate(), Some(0));
}

#[test]
fn a_partition_whose_state_was_not_read_is_not_healthy() {
    let cluster = login_node(&[], &[]);
    cluster.write("replies/partition", partition("gpu", "State=DOWN"));
    let server = Serving::ready(cluster.command("serve --interval 1s"));
    std::fs::remove_file(cluster.path("replies/partition")).unwrap();
    let direct = cluster.run("status --json");
    assert_has(
        &direct.shows("no list of partitions").rows()[0],
        json!({"free": null, "diagnosis": {"code": "unknown"}}),
    );
    server.until("it is stale", || server.json("status")["sources"][0]["stale"] == true);
    assert_has(&server.json("status")["rows"][0], json!({"free": 0, "diagnosis": {"code": "down"}}));
}

#[test]
fn a_server_that_starts_during_an_outage_tells_of_the_outage() {
    let cluster = login_node(&[], &[]);
    break_squeue(&cluster);
    let server = Serving::start(cluster.command("serve"));
    server.until("the read has failed", || server.log().contains("Socket timed out"));
    let (status, body) = server.get("/api/v1/queue?source=fake");
    assert!(status == 503 && body.contains("Socket timed out"), "{status} {body}");
}

#[test]
fn wait_outlasts_a_read_that_is_older_than_the_job() {
    let cluster = login_node(&[], &[]);
    let server = Serving::ready(cluster.command("serve --interval 3s"));
    let ask = |command: &str| Sandbox::new().run(&format!("{command} --server {}", server.address));
    ask("why 7").exits(1).says("old, so a newer job would be missing");
    ask("wait 7 --timeout 0s").exits(5).says("not listed yet");
    let submitted = login_node(&[], &[Job::running(7, "n1")]);
    std::fs::rename(submitted.path("bin/squeue.sh"), cluster.path("bin/squeue.sh")).unwrap();
    ask("wait 7 --interval 1s --timeout 60s").exits(0).shows("It started");
    ask("wait 8 --interval 1s --timeout 60s").exits(1).says("no job \"8\" is listed");
}
