//! A made-up fleet, written as GitHub's replies and read by the real parser.

use jiff::{SignedDuration, Timestamp};
use qlens_model::{Capture, Reply};
use serde_json::{Value, json};

use crate::policy::CaptureSetup;

/// 2026-12-25T12:00:12Z, the instant of the other demo sources.
const NOW: Timestamp = Timestamp::constant(1_798_200_012, 0);
const REPO: &str = "example/inference";
const PEOPLE: [&str; 4] = ["lab-ada", "lab-bo", "lab-cy", "lab-di"];
const WEEK_MINUTES: i64 = 7 * 24 * 60;

/// The stem of the runners' names, their labels, and a letter for each: busy, idle or offline.
const RUNNERS: [(&str, &[&str], &str); 6] = [
    ("h100-east", &["h100"], "bbbb"),
    ("h100-west", &["h100", "h100-multinode"], "bb"),
    ("b200-east", &["b200"], "bii"),
    ("mi300x-east", &["mi300x"], "ooo"),
    ("a100-west", &["a100"], "bi"),
    ("l40s-west", &["l40s"], "bb"),
];

/// An open run: its workflow, its status, its age in minutes, and its jobs as name, label and runner.
type OpenRun = (&'static str, &'static str, i64, &'static [(&'static str, &'static str, &'static str)]);

const OPEN_RUNS: [OpenRun; 11] = [
    (
        "Sweep",
        "queued",
        95,
        &[
            ("llama tp2", "h100", "h100-east_00"),
            ("llama tp4", "h100", "h100-east_01"),
            ("llama tp8", "h100", "h100-east_02"),
            ("mixtral tp4", "h100", "h100-west_00"),
            ("mixtral tp8", "h100", ""),
            ("llama fp4", "b200", "b200-east_00"),
            ("llama rocm", "mi300x", ""),
        ],
    ),
    (
        "Sweep",
        "queued",
        52,
        &[
            ("qwen tp2", "h100", "h100-east_03"),
            ("qwen tp4", "h100", "h100-west_01"),
            ("qwen tp8", "h100", ""),
            ("qwen rocm", "mi300x", ""),
        ],
    ),
    ("Multi-node", "queued", 41, &[("disagg 2x8", "h100-multinode", "")]),
    ("Kernels", "queued", 26, &[("attention", "a100", "a100-west_00"), ("gemm", "a100", "")]),
    ("Tests", "queued", 18, &[("smoke", "h100", ""), ("render", "l40s", "l40s-west_00")]),
    ("Tests", "queued", 34, &[("smoke", "h-100", "")]),
    (
        "Build",
        "queued",
        4,
        &[("wheels", "cpu-scale", "cpu-scale-x7k2p-runner-9fj4d"), ("image", "cpu-scale", "")],
    ),
    ("Lint", "in_progress", 3, &[("format", "ubuntu-latest", "GitHub Actions 1000004211")]),
    ("Release", "waiting", 130, &[("publish", "b200", "")]),
    ("Nightly", "pending", 12, &[("accuracy", "h100", "")]),
    ("Nightly", "queued", 9 * 24 * 60, &[("accuracy", "h100", "")]),
];

/// Past jobs: label, runner, how many, and the mean wait in seconds.
const PAST: [(&str, &str, u32, f64); 7] = [
    ("h100", "h100-east_00", 160, 2400.0),
    ("h100-multinode", "h100-west_00", 24, 5400.0),
    ("b200", "b200-east_00", 70, 90.0),
    ("mi300x", "mi300x-east_00", 40, 900.0),
    ("a100", "a100-west_00", 60, 300.0),
    ("cpu-scale", "cpu-scale-x7k2p-runner-b2c4d", 80, 45.0),
    ("ubuntu-latest", "GitHub Actions 1000004007", 80, 4.0),
];

pub(crate) fn capture() -> Capture {
    let mut demo = Demo::default();
    demo.add_open_runs();
    demo.add_past_week();
    let mut capture = Capture::new(crate::KIND, "ci", NOW);
    capture.user = Some(PEOPLE[0].to_owned());
    capture.replies.push(
        CaptureSetup { repos: vec![REPO.to_owned()], synthetic: true, ..CaptureSetup::default() }.reply(),
    );
    capture.replies.push(listing("runs", "workflow_runs", &demo.runs));
    capture.replies.push(listing("runners", "runners", &runners()));
    capture.replies.extend(demo.jobs);
    capture
}

#[derive(Default)]
struct Demo {
    runs: Vec<Value>,
    jobs: Vec<Reply>,
}

impl Demo {
    fn add_open_runs(&mut self) {
        for (workflow, status, age, jobs) in OPEN_RUNS {
            let created = NOW - SignedDuration::from_mins(age);
            let jobs = jobs.iter().zip(1..).map(|(&(name, label, runner), turn)| match (status, runner) {
                (_, "") => job(name, label, runner, status, created, created),
                _ => {
                    let started = created + SignedDuration::from_secs(age * 5 * turn);
                    job(name, label, runner, "in_progress", created, started)
                }
            });
            self.add_run(workflow, status, created, jobs.collect());
        }
    }

    fn add_past_week(&mut self) {
        let mut random = fastrand::Rng::with_seed(1);
        for (label, runner, count, mean_wait) in PAST {
            for _ in 0..count / 4 {
                let created = NOW - SignedDuration::from_mins(random.i64(12 * 60..WEEK_MINUTES));
                let jobs = (1..=4).map(|shard| {
                    let wait = SignedDuration::from_secs_f64(-mean_wait * random.f64().max(0.005).ln());
                    let turn = created + SignedDuration::from_secs(wait.as_secs());
                    let (runner, started, ended, conclusion) = if wait.as_mins() > 20 && random.u8(..5) == 0 {
                        ("", created, turn, "cancelled")
                    } else {
                        (runner, turn, turn + SignedDuration::from_mins(random.i64(10..70)), "success")
                    };
                    let mut job =
                        job(&format!("shard {shard}"), label, runner, "completed", created, started);
                    (job["completed_at"], job["conclusion"]) = (json!(ended), json!(conclusion));
                    job
                });
                self.add_run("Tests", "completed", created, jobs.collect());
            }
        }
    }

    fn add_run(&mut self, workflow: &str, status: &str, created: Timestamp, mut jobs: Vec<Value>) {
        let id = 7001 + self.runs.len();
        let url = format!("https://github.example/{REPO}/actions/runs/{id}");
        for (index, job) in jobs.iter_mut().enumerate() {
            let job_id = id * 10 + index;
            (job["id"], job["run_id"], job["workflow_name"]) = (json!(job_id), json!(id), json!(workflow));
            job["html_url"] = json!(format!("{url}/job/{job_id}"));
        }
        self.jobs.push(listing(&format!("runs/{id}/jobs"), "jobs", &jobs));
        self.runs.push(json!({
            "id": id, "workflow_id": 1, "name": workflow, "status": status, "event": "pull_request",
            "run_attempt": 1, "created_at": created, "updated_at": created, "html_url": url,
            "actor": {"login": PEOPLE[self.runs.len() % PEOPLE.len()], "type": "User"},
        }));
    }
}

fn job(name: &str, label: &str, runner: &str, status: &str, created: Timestamp, started: Timestamp) -> Value {
    json!({
        "name": name, "labels": [label], "runner_name": runner, "status": status, "run_attempt": 1,
        "head_branch": "main", "created_at": created, "started_at": started, "steps": [],
    })
}

fn runners() -> Vec<Value> {
    let mut runners = vec![json!({
        "id": 1, "name": "cpu-scale-x7k2p-runner-9fj4d", "os": "Linux", "status": "online", "busy": true,
        "labels": [],
    })];
    for (stem, labels, states) in RUNNERS {
        for (number, state) in states.chars().enumerate() {
            let name = format!("{stem}_{number:02}");
            let own = ["self-hosted", "Linux", "X64", &name];
            let labels: Vec<Value> = own.iter().chain(labels).map(|label| json!({ "name": label })).collect();
            runners.push(json!({
                "id": runners.len() + 1, "name": name, "os": "Linux", "busy": state == 'b', "labels": labels,
                "status": if state == 'o' { "offline" } else { "online" },
            }));
        }
    }
    runners
}

fn listing(path: &str, key: &str, items: &[Value]) -> Reply {
    let request = vec!["GET".to_owned(), format!("/repos/{REPO}/actions/{path}")];
    let body = json!({"total_count": items.len(), key: items});
    Reply::new(format!("{}.json", path.replace('/', "-")), request, body.to_string())
}
