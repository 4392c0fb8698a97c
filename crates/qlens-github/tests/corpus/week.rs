//! A real week of jobs, and how well the finish of its runs is forecast.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use qlens_github::{GitHub, Settings};
use qlens_model::{Body, Capture, Needs, Reply, Source};
use serde_json::{Value, json};

const HOUR: SignedDuration = SignedDuration::from_hours(1);

/// The log holds each job several times, as it moved on.
pub(crate) fn logged_jobs() -> Vec<Value> {
    let log = Body::File(crate::corpus("github/iree-jobs-2026-04-22_29.csv.gz"));
    let job = |row: csv::Result<BTreeMap<String, String>>| {
        let row = row.unwrap();
        let mut job: Value =
            row.iter().map(|(key, text)| (key, (text != "\\N").then_some(&**text))).collect();
        for (field, column) in [
            ("id", "job_id"),
            ("run_id", "run_id"),
            ("run_attempt", "run_attempt"),
            ("workflow_id", "workflow_id"),
        ] {
            job[field] = row[column].parse::<u64>().unwrap().into();
        }
        job["labels"] = row["labels"].split_terminator('|').collect();
        job
    };
    csv::Reader::from_reader(log.reader().unwrap()).deserialize().map(job).collect()
}

fn instant(job: &Value, field: &str) -> Option<Timestamp> {
    job[field].as_str()?.parse().ok()
}

/// One attempt of a run, all of whose jobs have ended in the log.
struct Attempt {
    id: u64,
    workflow: u64,
    created: Timestamp,
    ended: Timestamp,
    /// It is a first attempt, and no job of it was cancelled.
    ran_its_course: bool,
    number: u64,
    jobs: Vec<LoggedJob>,
}

/// The JSON of a job from each instant at which it changed.
struct LoggedJob(Vec<(Timestamp, String)>);

impl LoggedJob {
    fn new(job: &Value) -> Self {
        let mut known = json!({});
        let has_runner = job["runner_name"].as_str().is_some_and(|name| !name.is_empty());
        let stages = [
            ("queued", "created_at", "id run_id run_attempt name labels"),
            ("in_progress", "started_at", "runner_name"),
            ("completed", "completed_at", "conclusion started_at"),
        ];
        let stage = |(status, since, fields): (&str, &str, &str)| {
            known["status"] = status.into();
            fields.split(' ').chain([since]).for_each(|field| known[field] = job[field].clone());
            (instant(job, since).max(instant(job, "created_at")).unwrap(), known.to_string())
        };
        Self(
            stages
                .into_iter()
                .filter(|(status, ..)| has_runner || *status != "in_progress")
                .map(stage)
                .collect(),
        )
    }

    /// With nothing that was not known then.
    fn at(&self, now: Timestamp) -> Option<&str> {
        self.0.iter().rfind(|(since, _)| *since <= now).map(|(_, json)| json.as_str())
    }
}

fn attempts() -> Vec<Attempt> {
    let mut by_attempt: BTreeMap<(u64, u64), Vec<Value>> = BTreeMap::new();
    for job in logged_jobs().into_iter().filter(|job| job["is_last"] == "1") {
        by_attempt
            .entry((job["run_id"].as_u64().unwrap(), job["run_attempt"].as_u64().unwrap()))
            .or_default()
            .push(job);
    }
    let attempt = |((id, number), jobs): ((u64, u64), Vec<Value>)| {
        let ends: Option<Vec<_>> = jobs.iter().map(|job| instant(job, "completed_at")).collect();
        Some(Attempt {
            id,
            workflow: jobs[0]["workflow_id"].as_u64()?,
            created: jobs.iter().filter_map(|job| instant(job, "created_at")).min()?,
            ended: ends?.into_iter().max()?,
            ran_its_course: number == 1 && jobs.iter().all(|job| job["conclusion"] != "cancelled"),
            number,
            jobs: jobs.iter().map(LoggedJob::new).collect(),
        })
    };
    by_attempt.into_iter().filter_map(attempt).collect()
}

impl Attempt {
    fn run_at(&self, now: Timestamp) -> Value {
        let (status, conclusion) =
            if self.ended <= now { ("completed", Some("success")) } else { ("queued", None) };
        json!({
            "id": self.id, "workflow_id": self.workflow, "run_attempt": self.number,
            "created_at": self.created, "status": status, "conclusion": conclusion,
        })
    }
}

fn finished_before(
    all: &[Attempt],
    workflow: u64,
    instant: Timestamp,
) -> impl DoubleEndedIterator<Item = &Attempt> {
    all.iter().filter(move |run| run.workflow == workflow && run.ran_its_course && run.ended <= instant)
}

/// What a token that cannot list runners reads: the open runs, and ten of each workflow that were chosen up to six
/// hours before.
fn capture_at(all: &[Attempt], now: Timestamp) -> Capture {
    let open = Vec::from_iter(all.iter().filter(|run| run.created <= now && now < run.ended));
    let chosen_at = now - SignedDuration::from_secs(now.as_second() % (6 * 3600));
    let workflows = std::collections::BTreeSet::from_iter(open.iter().map(|run| run.workflow));
    let earlier = Vec::from_iter(
        workflows.into_iter().flat_map(|one| finished_before(all, one, chosen_at).rev().take(10)),
    );
    let runs_of = |runs: &[&Attempt]| Vec::from_iter(runs.iter().map(|run| run.run_at(now)));
    let jobs =
        Vec::from_iter(open.iter().chain(&earlier).flat_map(|run| &run.jobs).filter_map(|job| job.at(now)));
    let mut capture = Capture::new("github", "week", now);
    for body in [
        json!({"qlens_github_setup": {"earlier_runs": runs_of(&earlier)}}).to_string(),
        json!({"workflow_runs": runs_of(&open)}).to_string(),
        format!(r#"{{"jobs": [{}]}}"#, jobs.join(",")),
    ] {
        capture.replies.push(Reply::new("reply", Vec::new(), body));
    }
    capture
}

fn median(mut values: Vec<SignedDuration>) -> SignedDuration {
    values.sort_unstable();
    values[values.len() / 2]
}

/// The median errors of the forecast and of the workflow's median duration, and how often p10 to p90 held the finish.
fn score(
    all: &[Attempt],
    instants: &[Timestamp],
    is_asked: impl Fn(&Attempt, Timestamp) -> bool,
) -> (SignedDuration, SignedDuration, f64) {
    let (mut ours, mut baseline, mut held) = (Vec::new(), Vec::new(), 0);
    for &now in instants {
        let rules = GitHub::with_environment(Settings::default(), [])
            .parse(&capture_at(all, now), &Needs::present())
            .unwrap();
        let projected = rules
            .snapshot()
            .groups
            .iter()
            .filter_map(|run| Some((run.id.parse().ok()?, run.projection?.finish)));
        let forecasts = BTreeMap::<u64, _>::from_iter(projected);
        for run in all
            .iter()
            .filter(|run| run.ran_its_course && run.created <= now && now < run.ended && is_asked(run, now))
        {
            let Some(&[p10, p50, p90]) = forecasts.get(&run.id) else { continue };
            let durations =
                finished_before(all, run.workflow, now).map(|run| run.ended.duration_since(run.created));
            let usual = now.max(run.created + median(durations.collect()));
            ours.push(p50.duration_since(run.ended).abs());
            baseline.push(usual.duration_since(run.ended).abs());
            held += usize::from((p10..=p90).contains(&run.ended));
        }
    }
    let count = ours.len();
    let mean =
        |errors: &[SignedDuration]| errors.iter().map(SignedDuration::as_secs).sum::<i64>() / count as i64;
    println!("{count} forecasts: mean error {} s against {} s", mean(&ours), mean(&baseline));
    let (ours, baseline, held) = (median(ours), median(baseline), held as f64 / count as f64);
    println!("median error {ours:#} against {baseline:#}; p10 to p90 held {held:.2}");
    assert!(count > 200);
    (ours, baseline, held)
}

#[test]
fn the_finish_of_open_runs_beats_the_workflow_s_median_duration() {
    let all = attempts();
    let (first, last) = (all[0].created + 24 * HOUR, all[all.len() - 1].created);
    let hours = Vec::from_iter(first.series(jiff::Span::new().hours(1)).take_while(|at| *at < last));
    let (ours, baseline, held) = score(&all, &hours, |_, _| true);
    assert!(ours < baseline && held > 0.6);
}

#[test]
#[ignore = "it takes a minute, and gives a figure for the manual"]
fn the_finish_of_new_runs_beats_it_too() {
    let all = attempts();
    let minute = SignedDuration::from_mins(1);
    let new = all.iter().filter(|run| run.ran_its_course && run.created > all[0].created + 24 * HOUR);
    let mut instants = Vec::from_iter(new.map(|run| run.created + SignedDuration::from_secs(10)));
    instants.sort_unstable();
    instants.dedup_by(|later, kept| later.duration_since(*kept) < minute);
    let (ours, baseline, _) = score(&all, &instants, |run, now| now.duration_since(run.created) < minute);
    assert!(ours < baseline);
}
