//! GitHub Actions, from the stand-in.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use github_stand_in::{Fault, Job, Runner, StandIn, TOKEN};
use serde_json::{Value, json};

use crate::fake_slurm::login_node;
use crate::support::ci::{REPO, add, occupy, on};
use crate::support::serving::Serving;
use crate::support::{Finish, Run, Sandbox, assert_has, columns, row};

struct Repo {
    api: StandIn,
    sandbox: Sandbox,
}

impl Repo {
    /// One busy runner, and two jobs that wait for it.
    fn saturated() -> Self {
        let repo = Self { api: StandIn::start(), sandbox: Sandbox::new() };
        occupy(&repo.api, "gpu-a", "h100", 600);
        repo.queue("newer", "h100", 120);
        repo.queue("older | *x*", "h100", 500);
        repo
    }

    fn queue(&self, name: &str, label: &str, age_s: i64) -> String {
        add(&self.api, Job::new(name, &[label], self.api.ago(age_s)))
    }

    fn run_with(&self, token: &str, arguments: &str) -> Run {
        let mut command = self.sandbox.command(&format!("--repo {REPO} {arguments}"));
        on(&self.api, &mut command).env("GH_TOKEN", token).finish()
    }

    fn run(&self, arguments: &str) -> Run {
        self.run_with(TOKEN, arguments)
    }

    fn rows(&self, arguments: &str) -> Vec<Value> {
        self.run(&format!("{arguments} --json")).rows()
    }
}

#[test]
fn status_diagnoses_each_pool() {
    let repo = Repo::saturated();
    repo.api.add_runner(REPO, Runner::new("dark-a", &["dark"]).offline());
    repo.api.add_runner(REPO, Runner::new("lazy-a", &["lazy"]));
    repo.api.add_runner(REPO, Runner::new("fine-a", &["fine"]));
    repo.api.add_runner(REPO, Runner::new("hung-a", &["hung"]).busy());
    for label in ["dark", "lazy", "typo"] {
        repo.queue("train", label, 600);
    }
    let status = repo.rows("status");
    for (pool, code) in [
        ("h100", "saturated"),
        ("dark", "down"),
        ("lazy", "idle_with_queue"),
        ("fine", "healthy"),
        ("hung", "busy_elsewhere"),
        ("typo", "no_runner"),
    ] {
        assert_eq!(row(&status, json!({"pool": pool}))["diagnosis"]["code"], code, "{pool}");
    }
    let counts =
        json!({"unit": "runner", "online": 1, "busy": 1, "running": 1, "waiting": 2, "oldest_wait_s": 500});
    assert_has(row(&repo.rows("status H1"), json!({})), counts);
}

#[test]
fn the_queue_is_by_age_with_held_and_stuck_jobs_apart() {
    let repo = Repo::saturated();
    repo.queue("zombie", "h100", 5 * 86_400);
    add(&repo.api, Job::new("deploy", &["h100"], repo.api.ago(900)).held("waiting"));
    repo.run("queue").shows("rank by age");
    let queue = repo.run("queue --json").rows();
    let newer = row(&queue, json!({"name": "newer"}));
    assert_has(newer, json!({"position": 2, "position_basis": "age", "waited_s": 120, "mine": true}));
    assert_has(row(&queue, json!({"name": "zombie"})), json!({"position": null, "state": "stuck"}));
    assert_has(row(&queue, json!({"name": "deploy"})), json!({"position": null, "state": "blocked"}));
    assert_has(&repo.rows("running")[0], json!({"runner": "gpu-a", "waited_s": 300, "running_s": 600}));

    let link = newer["url"].as_str().unwrap();
    repo.run(&format!("why {link}?pr=7")).shows("Number 2 of 2 by age").shows("after 2 jobs end");
}

#[test]
fn waits_count_starts_and_abandoned_jobs_in_the_window() {
    let repo = Repo { api: StandIn::start(), sandbox: Sandbox::new() };
    let created = |age_s| Job::new("test", &["h100"], repo.api.ago(age_s));
    for (age_s, wait_s) in [(5000, 60), (5000, 120), (5000, 600), (30 * 86_400, 4000)] {
        let job = created(age_s).running("gpu-a", repo.api.ago(age_s - wait_s));
        add(&repo.api, job.ended("success", repo.api.ago(age_s - 4500)));
    }
    add(&repo.api, created(5000).ended("cancelled", repo.api.ago(10)));
    add(&repo.api, created(5000).ended("skipped", repo.api.ago(5000)));
    assert_has(&repo.rows("waits")[0], json!({"jobs": 3, "abandoned": 1, "p50_s": 120, "max_s": 600}));
    assert_has(&repo.rows("waits --since all")[0], json!({"jobs": 4, "max_s": 4000}));
}

#[test]
fn markdown_keeps_a_name_in_its_cell() {
    Repo::saturated().run("queue --format markdown").exits(0).shows("| --- |").shows(r"| older \| \*x\* |");
}

#[test]
fn a_pools_file_names_the_pools_in_either_layout() {
    let repo = Repo::saturated();
    repo.api.add_runner(REPO, Runner::new("gpu-b", &["h100"]).offline());
    let pools = "  h100: [gpu-a, gpu-b]\n  cluster:east: [gpu-b]\n";
    for file in [pools.to_owned(), format!("\u{feff}labels:\n{pools}").replace('\n', "\r\n")] {
        repo.sandbox.write("runners.yaml", file);
        let status = repo.rows("status --pools runners.yaml");
        assert_eq!(
            json!(columns(&status, &["pool", "total", "online"])),
            json!([["east", 1, 0], ["h100", 2, 1]])
        );
    }
    repo.sandbox.write("runners.yaml", "h100: gpu-a");
    repo.run("status --pools runners.yaml").exits(2).says("runners.yaml").says("a list of runner names");
}

#[test]
fn the_oldest_of_1200_runs_is_found_and_the_next_process_reads_for_free() {
    let repo = Repo { api: StandIn::start(), sandbox: Sandbox::new() };
    let oldest = repo.queue("oldest", "h100", 5000);
    (1..1200).for_each(|number| _ = repo.queue("sweep", "h100", 100 + number));
    let queue = repo.rows("queue");
    assert_eq!(queue.len(), 1200);
    assert_has(&queue[0], json!({"id": oldest, "position": 1}));

    repo.api.take_requests();
    assert_eq!(repo.rows("queue"), queue);
    let requests = repo.api.take_requests();
    assert!(requests.len() > 1200 && requests.iter().all(|request| request.status == 304));
}

#[test]
fn each_refusal_comes_with_its_remedy() {
    let repo = Repo::saturated();
    let expired = repo.run_with("expired-secret", "queue");
    assert!(!expired.exits(1).says("gh auth login").stderr.contains("expired-secret"));

    repo.api.add_fault(Fault::RunnersForbidden(REPO.into()));
    repo.api.add_fault(Fault::JobPagesFailAbove(50));
    assert_eq!(repo.rows("queue").len(), 2);
    repo.run("nodes").exits(1).says("Administration: read");

    repo.api.add_fault(Fault::Private(REPO.into()));
    repo.run_with("", "queue").exits(1).says("no token was found");
    repo.api.add_fault(Fault::Missing(REPO.into()));
    repo.run("queue").exits(1).says("acme/ml was not found. Check its name");

    let limited = Repo::saturated();
    limited.api.set_quota(0);
    limited.run("queue").exits(1).says("rate limit is reached; try again after");
}

#[test]
fn one_failed_source_leaves_the_others_answer() {
    let repo = Repo { sandbox: login_node(&[], &[]), ..Repo::saturated() };
    let run = repo.run_with("expired", "--slurm status --json");
    let answer = run.exits(3).says("gh auth login").json();
    assert_eq!(
        json!(columns(answer["sources"].as_array().unwrap(), &["kind", "ok"])),
        json!([["slurm", true], ["github", false]])
    );
    assert_eq!(answer["rows"][0]["pool"], "gpu");
}

#[test]
fn a_snapshot_replays_without_the_token_or_the_server() {
    let repo = Repo::saturated();
    let queue = repo.rows("queue");
    repo.run("snapshot saved").exits(0);
    let doctor = repo.run("doctor");
    let kept = [
        repo.sandbox.text_of("saved"),
        repo.sandbox.text_of(".cache/qlens/github"),
        doctor.stdout,
        doctor.stderr,
    ];
    assert!(kept[0].contains("newer") && !kept.concat().contains(TOKEN));
    assert_eq!(repo.sandbox.rows("queue --from saved"), queue);
}

#[test]
fn github_is_called_only_when_told_to() {
    let repo = Repo::saturated();
    on(&repo.api, &mut repo.sandbox.command("status")).finish().exits(1).says("--repo OWNER/NAME");
    assert!(repo.api.take_requests().is_empty());
}

#[test]
fn a_runs_link_means_the_run() {
    let run = Sandbox::new().run("why https://github.example/example/inference/actions/runs/7001 --from odd");
    run.exits(0).shows("Run 7001 (Sweep) of lab-ada: 5 running, 1 to go").shows("Job 70014 (mixtral tp8)");
}

impl Repo {
    fn break_jobs_of(&self, job: &str) {
        self.api.add_fault(Fault::Html {
            path: format!("/{}/jobs", job.strip_suffix("000").unwrap()),
            status: 502,
        });
    }

    fn serve(&self) -> Serving {
        let mut serve = self.sandbox.command(&format!("--repo {REPO} serve --show-private --interval 1s"));
        on(&self.api, &mut serve);
        Serving::ready(serve)
    }
}

#[test]
fn a_partial_read_is_not_taken_for_the_whole_queue() {
    let repo = Repo::saturated();
    let unread = repo.queue("unread", "h100", 900);
    repo.break_jobs_of(&unread);
    assert_has(&repo.run("status --json").json()["sources"][0], json!({"partial": true}));
    repo.run(&format!("wait {unread}")).exits(1).says("the queue was not read whole");

    let server = repo.serve();
    let (_, metrics) = server.get("/metrics");
    let has_line =
        |start: &str, end| metrics.lines().any(|line| line.starts_with(start) && line.ends_with(end));
    assert!(has_line("qlens_source_partial{", " 1.0") && !has_line("qlens_pool_jobs{", " 0.0"), "{metrics}");
    assert!(has_line("qlens_pool_jobs{", " 2.0") && has_line("qlens_pool_diagnosis{", ""), "{metrics}");
    assert_eq!(server.json("trends")["rows"][0]["points"].as_array().unwrap()[0]["waiting"], Value::Null);
}

#[test]
fn a_failure_in_the_past_leaves_the_queue_whole() {
    let repo = Repo::saturated();
    let ended = Job::new("old", &["h100"], repo.api.ago(500)).running("gpu-a", repo.api.ago(400));
    repo.break_jobs_of(&add(&repo.api, ended.ended("success", repo.api.ago(300))));
    assert_has(&repo.run("waits --json").says("HTTP 502").json()["sources"][0], json!({"partial": false}));
}

#[test]
fn wait_does_not_take_a_job_that_a_partial_read_lacks_for_gone() {
    for is_served in [false, true] {
        let repo = Repo::saturated();
        let job = repo.queue("mine", "h100", 900);
        let server = is_served.then(|| repo.serve());
        let source =
            server.as_ref().map_or(format!("--repo {REPO}"), |server| format!("--server {}", server.address));
        let mut wait = repo.sandbox.command(&format!("{source} wait {job} --interval 1s --timeout 60s"));
        let mut wait = on(&repo.api, &mut wait).stderr(Stdio::piped()).spawn().unwrap();
        let mut said = BufReader::new(wait.stderr.take().unwrap()).lines().map(Result::unwrap);
        assert!(said.next().unwrap().contains("number 1"));
        repo.break_jobs_of(&job);
        let verdict = said.find(|line| !line.contains("number 1")).unwrap();
        wait.kill().and_then(|()| wait.wait()).unwrap();
        assert!(verdict.contains("Will try again") && verdict.contains("but the queue"), "{verdict}");
    }
}

#[test]
fn an_empty_pool_names_those_that_wait_for_its_runners() {
    let repo = Repo::saturated();
    repo.api.add_runner(REPO, Runner::new("gpu-b", &["gpu", "a100"]).busy());
    add(&repo.api, Job::new("train", &["gpu", "a100"], repo.api.ago(60)));
    repo.run("queue -p a100").shows("No job waits").says("same machines in other pools: a100+gpu 1.");
    assert!(!repo.run("fit --gres=gpu:h100:1").exits(0).stdout.contains("To queue"));
}

#[test]
fn a_run_that_is_held_before_it_has_jobs_is_not_said_to_have_ended() {
    let repo = Repo::saturated();
    let held = repo.api.add_run(github_stand_in::Run::new(REPO).status("pending"));
    repo.run(&format!("why {held}")).exits(1).says("has no jobs yet").says("concurrency group");
}
