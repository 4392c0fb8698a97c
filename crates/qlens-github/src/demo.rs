//! A made-up fleet, written as GitHub's replies and read by the real parser.

use jiff::{SignedDuration, Timestamp};
use qlens_model::{Capture, Reply};
use serde_json::{Value, json};

use crate::SlurmLink;
use crate::policy::{CaptureSetup, PoolPolicy};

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

/// Runners on a login node. Each has submitted the job of its name that waits in the Slurm demo.
const LOGIN_RUNNERS: [&str; 2] = ["sweep-6", "sweep-18"];
const SLURM_DEMO: &str = "demo";

struct OpenRun {
    workflow: &'static str,
    status: &'static str,
    age_minutes: i64,
    /// The branch, and its pull request's number.
    head: (&'static str, Option<u64>),
    /// Each job's name, label, runner, and usual minutes.
    jobs: &'static [(&'static str, &'static str, &'static str, i64)],
}

#[rustfmt::skip]
const OPEN_RUNS: [OpenRun; 12] = [
    OpenRun { workflow: "Sweep", status: "queued", age_minutes: 95, head: ("fp4-kernels", Some(412)), jobs: &[
        ("llama tp2", "h100", "h100-east_00", 100),
        ("llama tp4", "h100", "h100-east_01", 110),
        ("llama tp8", "h100", "h100-east_02", 120),
        ("mixtral tp4", "h100", "h100-west_00", 100),
        ("mixtral tp8", "h100", "", 90),
        ("llama fp4", "b200", "b200-east_00", 60),
    ] },
    OpenRun { workflow: "Sweep", status: "queued", age_minutes: 52, head: ("qwen-support", Some(418)), jobs: &[
        ("qwen tp2", "h100", "h100-east_03", 70),
        ("qwen tp4", "h100", "h100-west_01", 80),
        ("qwen tp8", "h100", "", 60),
        ("qwen rocm", "mi300x", "", 50),
    ] },
    OpenRun { workflow: "Multi-node", status: "queued", age_minutes: 41, head: ("disagg", Some(409)), jobs: &[
        ("disagg 2x8", "h100-multinode", "", 45),
    ] },
    OpenRun { workflow: "Kernels", status: "queued", age_minutes: 26, head: ("gemm-tuning", Some(421)), jobs: &[
        ("attention", "a100", "a100-west_00", 35),
        ("gemm", "a100", "", 20),
    ] },
    OpenRun { workflow: "Tests", status: "queued", age_minutes: 18, head: ("fp4-kernels", Some(412)), jobs: &[
        ("smoke", "h100", "", 12),
        ("render", "l40s", "l40s-west_00", 25),
    ] },
    OpenRun { workflow: "Tests", status: "queued", age_minutes: 34, head: ("faster-smoke", Some(420)), jobs: &[
        ("smoke", MISTYPED, "", 12),
    ] },
    OpenRun { workflow: "Build", status: "queued", age_minutes: 4, head: ("main", None), jobs: &[
        ("wheels", "cpu-scale", "cpu-scale-x7k2p-runner-9fj4d", 15),
        ("image", "cpu-scale", "", 10),
    ] },
    OpenRun { workflow: "Lint", status: "in_progress", age_minutes: 3, head: ("main", None), jobs: &[
        ("format", "ubuntu-latest", "GitHub Actions 1000004211", 4),
    ] },
    OpenRun { workflow: "Release", status: "waiting", age_minutes: 130, head: ("v2.4", None), jobs: &[
        ("publish", "b200", "", 10),
    ] },
    OpenRun { workflow: "Nightly", status: "pending", age_minutes: 12, head: ("main", None), jobs: &[
        ("accuracy", "h100", "", 80),
    ] },
    OpenRun { workflow: "Nightly", status: "queued", age_minutes: 9 * 24 * 60, head: ("main", None), jobs: &[
        ("accuracy", "h100", "", 80),
    ] },
    OpenRun { workflow: "Benchmark", status: "in_progress", age_minutes: 2, head: ("long-context", Some(423)), jobs: &[
        ("prefill", "slurm", LOGIN_RUNNERS[0], 300),
        ("decode", "slurm", LOGIN_RUNNERS[1], 300),
    ] },
];
const MISTYPED: &str = "h-100";

/// Each open run has this many like it in the past week.
const PAST_RUNS: usize = 20;
/// For past jobs: a label, a runner that has it, and the mean wait in seconds.
const PAST_WAITS: [(&str, &str, f64); 9] = [
    ("h100", "h100-east_00", 2400.0),
    ("h100-multinode", "h100-west_00", 5400.0),
    ("b200", "b200-east_00", 90.0),
    ("mi300x", "mi300x-east_00", 900.0),
    ("a100", "a100-west_00", 300.0),
    ("l40s", "l40s-west_00", 200.0),
    ("slurm", LOGIN_RUNNERS[0], 20.0),
    ("cpu-scale", "cpu-scale-x7k2p-runner-b2c4d", 45.0),
    ("ubuntu-latest", "GitHub Actions 1000004007", 4.0),
];

pub(crate) fn capture() -> Capture {
    let mut demo = Demo::default();
    demo.add_open_runs();
    demo.add_past_week();
    let mut capture = Capture::new(crate::KIND, "ci", NOW);
    capture.user = Some(PEOPLE[0].to_owned());
    let link =
        SlurmLink { source: SLURM_DEMO.into(), job_names: vec![SlurmLink::PLACEHOLDER.into()], user: None };
    let policy = PoolPolicy { slurm: Some(link), ..PoolPolicy::default() };
    let setup =
        CaptureSetup { repos: vec![REPO.to_owned()], synthetic: true, policy, ..CaptureSetup::default() };
    capture.replies.push(setup.reply());
    capture.replies.push(listing("runs", "workflow_runs", &demo.runs));
    capture.replies.push(listing("runners", "runners", &runners()));
    capture.replies.extend(demo.under_runs);
    capture
}

#[derive(Default)]
struct Demo {
    runs: Vec<Value>,
    /// The jobs of each run, and what holds it.
    under_runs: Vec<Reply>,
}

impl Demo {
    fn add_open_runs(&mut self) {
        for run in &OPEN_RUNS {
            let created = NOW - SignedDuration::from_mins(run.age_minutes);
            let jobs = run.jobs.iter().zip(1..).map(|(&(name, label, runner, _), turn)| match runner {
                "" => job(name, label, runner, run.status, created, created),
                _ => {
                    let started = created + SignedDuration::from_secs(run.age_minutes * 5 * turn);
                    job(name, label, runner, "in_progress", created, started)
                }
            });
            let id = self.add_run(run, run.status, created, jobs.collect());
            let reviewers = [json!({"reviewer": {"login": PEOPLE[1]}})];
            let deployment =
                json!({"environment": {"id": 161, "name": "production"}, "reviewers": reviewers});
            let group = json!({"group_name": "nightly-main", "group_members": [{"position": 1}]});
            self.under_runs.extend(match run.status {
                "waiting" => Some(reply(&format!("runs/{id}/pending_deployments"), &json!([deployment]))),
                "pending" => {
                    Some(listing(&format!("runs/{id}/concurrency_groups"), "concurrency_groups", &[group]))
                }
                _ => None,
            });
        }
    }

    fn add_past_week(&mut self) {
        let mut random = fastrand::Rng::with_seed(1);
        for like in OPEN_RUNS.iter().filter(|run| run.jobs[0].1 != MISTYPED).flat_map(|run| [run; PAST_RUNS])
        {
            let created = NOW - SignedDuration::from_mins(random.i64(12 * 60..WEEK_MINUTES));
            let ended = like
                .jobs
                .iter()
                .map(|&(name, label, _, minutes)| ended_job(name, label, minutes, created, &mut random));
            let (mut jobs, ends): (Vec<Value>, Vec<Timestamp>) = ended.unzip();
            if jobs.len() > 1 {
                let last_end = ends.into_iter().fold(created, Timestamp::max);
                jobs.push(ended_job("report", "ubuntu-latest", 3, last_end, &mut random).0);
            }
            self.add_run(&OpenRun { head: ("main", None), ..*like }, "completed", created, jobs);
        }
    }

    fn add_run(&mut self, run: &OpenRun, status: &str, created: Timestamp, mut jobs: Vec<Value>) -> usize {
        let (id, (branch, pull_request)) = (7001 + self.runs.len(), run.head);
        let url = format!("https://github.example/{REPO}/actions/runs/{id}");
        for (index, job) in jobs.iter_mut().enumerate() {
            let job_id = id * 10 + index;
            (job["id"], job["run_id"]) = (json!(job_id), json!(id));
            (job["workflow_name"], job["head_branch"]) = (json!(run.workflow), json!(branch));
            job["html_url"] = json!(format!("{url}/job/{job_id}"));
        }
        let is_cancelled = jobs.iter().any(|job| job["conclusion"] == "cancelled");
        self.under_runs.push(listing(&format!("runs/{id}/jobs"), "jobs", &jobs));
        self.runs.push(json!({
            "id": id, "name": run.workflow, "path": format!(".github/workflows/{}.yml", run.workflow.to_lowercase()),
            "workflow_id": OPEN_RUNS.iter().position(|first| first.workflow == run.workflow),
            "status": status,
            "conclusion": (status == "completed").then_some(if is_cancelled { "cancelled" } else { "success" }),
            "event": if pull_request.is_some() { "pull_request" } else { "push" },
            "pull_requests": Vec::from_iter(pull_request.map(|number| json!({ "number": number }))),
            "head_branch": branch, "head_sha": format!("{:040x}", created.as_second() / 3600),
            "run_attempt": 1, "created_at": created, "updated_at": created, "html_url": url,
            "actor": {"login": PEOPLE[self.runs.len() % PEOPLE.len()], "type": "User"},
        }));
        id
    }
}

/// With its end. Some are cancelled after a long wait.
fn ended_job(
    name: &str,
    label: &str,
    minutes: i64,
    created: Timestamp,
    random: &mut fastrand::Rng,
) -> (Value, Timestamp) {
    let (_, runner, mean_wait) =
        PAST_WAITS.into_iter().find(|(known, ..)| *known == label).unwrap_or_default();
    let wait = SignedDuration::from_secs((-mean_wait * random.f64().max(0.005).ln()) as i64);
    let (turn, run_time) = (created + wait, SignedDuration::from_secs(minutes * random.i64(48..75)));
    let (runner, started, ended, conclusion) = match wait.as_mins() > 20 && random.u8(..10) == 0 {
        true => ("", created, turn, "cancelled"),
        false => (runner, turn, turn + run_time, "success"),
    };
    let mut job = job(name, label, runner, "completed", created, started);
    (job["completed_at"], job["conclusion"]) = (json!(ended), json!(conclusion));
    (job, ended)
}

fn job(name: &str, label: &str, runner: &str, status: &str, created: Timestamp, started: Timestamp) -> Value {
    json!({
        "name": name, "labels": [label], "runner_name": runner, "status": status, "run_attempt": 1,
        "created_at": created, "started_at": started, "steps": [],
    })
}

fn runners() -> Vec<Value> {
    let mut runners = vec![json!({
        "id": 1, "name": "cpu-scale-x7k2p-runner-9fj4d", "os": "Linux", "status": "online", "busy": true,
        "labels": [],
    })];
    let numbered = RUNNERS.into_iter().flat_map(|(stem, labels, states)| {
        states.chars().enumerate().map(move |(number, state)| (format!("{stem}_{number:02}"), labels, state))
    });
    for (name, labels, state) in
        numbered.chain(LOGIN_RUNNERS.map(|name| (name.to_owned(), &["slurm"][..], 'b')))
    {
        let own = ["self-hosted", "Linux", "X64", &name];
        let labels: Vec<Value> = own.iter().chain(labels).map(|label| json!({ "name": label })).collect();
        runners.push(json!({
            "id": runners.len() + 1, "name": name, "os": "Linux", "busy": state == 'b', "labels": labels,
            "status": if state == 'o' { "offline" } else { "online" },
        }));
    }
    runners
}

fn listing(path: &str, key: &str, items: &[Value]) -> Reply {
    reply(path, &json!({"total_count": items.len(), key: items}))
}

fn reply(path: &str, body: &Value) -> Reply {
    Reply::to_get(
        format!("{}.json", path.replace('/', "-")),
        format!("/repos/{REPO}/actions/{path}"),
        body.to_string(),
    )
}
