//! One poller for everyone, which outlives its sources' faults.

use serde_json::json;

use crate::accounting::{load, past};
use crate::fake_slurm::{Job, login_node};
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
