//! A made-up fleet, written as GitHub's replies and read by the real parser.

use jiff::{SignedDuration, Timestamp};
use qlens_model::{Capture, Reply};
use serde_json::{Value, json};

use crate::SlurmLink;
use crate::policy::{CaptureSetup, PoolPolicy};

/// 2026-12-15T10:30:00Z, the instant of the other demo sources.
const NOW: Timestamp = Timestamp::constant(1_797_330_600, 0);
const REPO: &str = "example/inference";
const PEOPLE: [&str; 4] = ["ada", "bo", "cy", "di"];

/// The stem of the runners' names, their label, and a letter for each: busy, idle or offline.
const RUNNERS: [(&str, &str, &str); 3] =
    [("h100", "h100", "bbbb"), ("a100", "a100", "bio"), ("login", "slurm", "bi")];
/// It is on a login node, and has submitted the job of its name that waits in the Slurm demo.
const LOGIN_RUNNER: &str = "login_00";
const SLURM_DEMO: &str = "hpc";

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
const OPEN_RUNS: [OpenRun; 6] = [
    OpenRun { workflow: "Sweep", status: "queued", age_minutes: 65, head: ("fp4-kernels", Some(412)), jobs: &[
        ("llama tp2", "h100", "h100_00", 80),
        ("llama tp4", "h100", "h100_01", 90),
        ("mixtral tp8", "h100", "", 60),
    ] },
    OpenRun { workflow: "Accuracy", status: "queued", age_minutes: 42, head: ("qwen-support", Some(418)), jobs: &[
        ("qwen tp2", "h100", "h100_02", 70),
        ("qwen tp4", "h100", "h100_03", 80),
        ("qwen tp8", "h100", "", 60),
    ] },
    OpenRun { workflow: "Tests", status: "queued", age_minutes: 18, head: ("gemm-tuning", Some(421)), jobs: &[
        ("smoke", "h100", "", 12),
        ("gemm", "a100", "a100_00", 25),
    ] },
    OpenRun { workflow: "Release", status: "waiting", age_minutes: 130, head: ("v2.4", None), jobs: &[
        ("publish", "a100", "", 10),
    ] },
    OpenRun { workflow: "Nightly", status: "pending", age_minutes: 12, head: ("main", None), jobs: &[
        ("regression", "h100", "", 80),
    ] },
    OpenRun { workflow: "Benchmark", status: "in_progress", age_minutes: 8, head: ("long-context", Some(423)), jobs: &[
        ("prefill", "slurm", LOGIN_RUNNER, 90),
    ] },
];

/// Each open run has this many like it in the past week.
const PAST_RUNS: usize = 20;
const HOSTED: (&str, &str) = ("ubuntu-latest", "GitHub Actions 1000004007");

pub(crate) fn capture() -> Capture {
    let mut demo = Demo::default();
    demo.add_open_runs();
    demo.add_past_week();
    let mut capture = Capture::new(crate::KIND, "ci", NOW);
    (capture.user, capture.is_demo) = (Some(PEOPLE[0].to_owned()), true);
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

    /// Runs come by day, and each job gets the first of its runners to come free.
    fn add_past_week(&mut self) {
        let mut random = fastrand::Rng::with_seed(1);
        let mut by_day =
            |like| (NOW - SignedDuration::from_mins(random.i64(1..7) * 1440 - random.i64(-120..480)), like);
        let mut past = Vec::from_iter(OPEN_RUNS.iter().flat_map(|run| [run; PAST_RUNS]).map(&mut by_day));
        past.sort_by_key(|(created, _)| *created);
        let online = fleet().filter(|(.., state)| *state != 'o');
        let mut free_at = Vec::from_iter(online.map(|(name, label, _)| (Timestamp::MIN, name, label)));
        for (created, like) in past {
            let mut run = |&(name, label, _, minutes): &(&str, &str, &str, i64)| {
                let (free, runner, _) = free_at.iter_mut().filter(|(.., own)| *own == label).min()?;
                let started = created.max(*free) + SignedDuration::from_secs(random.i64(2..9));
                *free = started + SignedDuration::from_secs(minutes * random.i64(48..75));
                Some((ended_job(name, (label, runner), [created, started, *free]), *free))
            };
            let (mut jobs, ends): (Vec<Value>, Vec<Timestamp>) =
                like.jobs.iter().filter_map(&mut run).unzip();
            if jobs.len() > 1 {
                let last_end = ends.into_iter().fold(created, Timestamp::max);
                jobs.push(ended_job(
                    "report",
                    HOSTED,
                    [0, 4, 180].map(|after| last_end + SignedDuration::from_secs(after)),
                ));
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
        self.under_runs.push(listing(&format!("runs/{id}/jobs"), "jobs", &jobs));
        self.runs.push(json!({
            "id": id, "name": run.workflow, "path": format!(".github/workflows/{}.yml", run.workflow.to_lowercase()),
            "workflow_id": OPEN_RUNS.iter().position(|first| first.workflow == run.workflow),
            "status": status,
            "conclusion": (status == "completed").then_some("success"),
            "event": if pull_request.is_some() { "pull_request" } else { "push" },
            "pull_requests": Vec::from_iter(pull_request.map(|number| json!({ "number": number }))),
            "head_branch": branch, "head_sha": format!("{:040x}", created.as_second() / 3600),
            "run_attempt": 1, "created_at": created, "updated_at": created, "html_url": url,
            "actor": {"login": PEOPLE[self.runs.len() % PEOPLE.len()], "type": "User"},
        }));
        id
    }
}

fn ended_job(name: &str, (label, runner): (&str, &str), [created, started, ended]: [Timestamp; 3]) -> Value {
    let mut job = job(name, label, runner, "completed", created, started);
    (job["completed_at"], job["conclusion"]) = (json!(ended), json!("success"));
    job
}

fn job(name: &str, label: &str, runner: &str, status: &str, created: Timestamp, started: Timestamp) -> Value {
    json!({
        "name": name, "labels": [label], "runner_name": runner, "status": status, "run_attempt": 1,
        "created_at": created, "started_at": started, "steps": [],
    })
}

/// Each runner's name, label and state.
fn fleet() -> impl Iterator<Item = (String, &'static str, char)> {
    RUNNERS.into_iter().flat_map(|(stem, label, states)| {
        states.chars().enumerate().map(move |(number, state)| (format!("{stem}_{number:02}"), label, state))
    })
}

fn runners() -> Vec<Value> {
    let runner = |((name, label, state), id): ((String, &str, char), u32)| {
        let labels = ["self-hosted", "Linux", "X64", label].map(|label| json!({ "name": label }));
        let status = if state == 'o' { "offline" } else { "online" };
        json!({"id": id, "name": name, "os": "Linux", "busy": state == 'b', "labels": labels, "status": status})
    };
    fleet().zip(1..).map(runner).collect()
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
