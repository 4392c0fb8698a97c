//! The server over the real Slurm, scraped by a real Prometheus.

use std::fs;
use std::net::TcpListener;
use std::process::{Child, Command, Stdio};
use std::time::Instant;

use serde_json::{Value, json};

use crate::slurm_lab::{GUEST, Lab, until};
use crate::support::serving::Serving;
use crate::support::{Finish, Sandbox, row};

fn serve(lab: &Lab, interval: &str) -> Serving {
    let server = Serving::ready(lab.qlens_as(GUEST, &format!("serve --interval {interval}")));
    server.until("the history is filled", || server.log().contains("up to date"));
    server
}

struct Prometheus(Child);

impl Drop for Prometheus {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}

#[test]
fn prometheus_scrapes_it_and_answers_rightly() {
    let lab = Lab::enter();
    let server = serve(&lab, "1h");
    let sandbox = Sandbox::new();
    let scrape = json!({"job_name": "qlens", "scrape_interval": "1s", "static_configs": [{"targets": [server.address]}]});
    sandbox
        .write("prometheus.yml", json!({"scrape_configs": [scrape]}).to_string())
        .write("metrics", server.get("/metrics").1);
    let metrics = fs::File::open(sandbox.path("metrics")).unwrap();
    sandbox.program("/usr/bin/promtool", "check metrics").stdin(metrics).finish().exits(0);

    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let flags =
        format!("--config.file=prometheus.yml --storage.tsdb.path=data --web.listen-address={address}");
    let _prometheus =
        Prometheus(sandbox.program("/usr/bin/prometheus", &flags).stderr(Stdio::null()).spawn().unwrap());
    let mut running = Value::Null;
    until("Prometheus has a sample", || {
        let query = format!(
            "query instant -o json http://{address} 'sum(qlens_pool_jobs{{pool=\"GPUQ\",state=\"running\"}})'"
        );
        let answer =
            serde_json::from_str::<Value>(&sandbox.program("/usr/bin/promtool", &query).finish().stdout);
        running = answer.unwrap_or_default()[0]["value"][1].clone();
        !running.is_null()
    });
    assert_eq!(running, lab.slurm(GUEST, "squeue -h -p GPUQ -t RUNNING -o %A").lines().count().to_string());
}

/// The calls of the unprivileged user that the controller has counted.
fn calls(lab: &Lab) -> u64 {
    let statistics = lab.slurm("root", "sdiag");
    let line = statistics.lines().find(|line| line.trim_start().starts_with(GUEST)).unwrap();
    line.split("count:").nth(1).unwrap().split_whitespace().next().unwrap().parse().unwrap()
}

#[test]
fn two_hundred_clients_cost_the_controller_no_more_than_one() {
    let lab = Lab::enter();
    let server = serve(&lab, "1h");
    let cost_of = |clients: usize| {
        let before = calls(&lab);
        let client = |number: usize| {
            assert!(
                row(server.json("status")["rows"].as_array().unwrap(), json!({"pool": "GPUQ"}))["waiting"]
                    .as_u64()
                    > Some(0)
            );
            server.json(&format!("queue?me=user{number}&limit=5"));
        };
        std::thread::scope(|scope| (0..clients).for_each(|number| drop(scope.spawn(move || client(number)))));
        calls(&lab) - before
    };
    assert_eq!([cost_of(1), cost_of(200)], [0, 0]);
    let before = calls(&lab);
    lab.rows("status");
    assert!(calls(&lab) > before, "a direct read is counted");
}

#[test]
fn it_outlives_a_restart_of_the_controller_and_leaves_on_sigterm() {
    let lab = Lab::enter();
    let server = serve(&lab, "1s --source-timeout 2");
    let source = || server.json("queue")["sources"][0].clone();
    let control = |verb: &str| {
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../../lab/slurm/lab.sh");
        assert!(Command::new(script).arg(verb).arg(&lab.folder).status().unwrap().success());
    };
    let jobs = server.json("queue")["page"]["total"].clone();
    control("stop-controller");
    let began = Instant::now();
    while source()["stale"] != true && began.elapsed().as_secs() < 60 {
        std::thread::sleep(std::time::Duration::from_millis(200));
    }
    let while_down = server.json("queue");
    // The lab is shared, so it is restored before anything can fail.
    control("start-controller");
    assert_eq!((&while_down["sources"][0]["stale"], &while_down["page"]["total"]), (&json!(true), &jobs));
    server.until("it has recovered", || source()["stale"] == false);
    assert_eq!(server.terminate(), Some(0));
}
