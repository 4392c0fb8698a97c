//! Saved files, snapshot folders and the demo.

use std::collections::BTreeSet;

use github_stand_in::{Fault, Run};
use qlens_model::{Capture, Error, JobState, Needs, Origin, Reply, Snapshot, Source, Visibility};

use crate::lab::*;

const JOB: &str = r#"{"id": 1, "run_id": 9, "name": "a", "status": "queued", "labels": ["h100"],
    "created_at": "2026-01-01T00:00:00Z"}"#;
const RUN: &str = r#"{"id": 9, "workflow_id": 3, "status": "queued", "created_at": "2026-01-01T00:00:00Z"}"#;

fn from_file(text: &str) -> Result<Snapshot, Error> {
    assert!(offline().recognizes(text), "{text}");
    let mut capture = Capture::new("github", "files", "2026-01-01T01:00:00Z".parse().unwrap());
    capture.origin = Origin::Files { dated: true };
    capture.replies.push(Reply::new("saved.json", Vec::new(), text.to_owned()));
    Ok(offline().parse(&capture, &Needs::present())?.snapshot().clone())
}

fn replay(capture: &Capture) -> Snapshot {
    let folder = tempfile::tempdir().unwrap();
    capture.save(folder.path()).unwrap();
    offline().parse(&Capture::load(folder.path()).unwrap(), &Needs::present()).unwrap().snapshot().clone()
}

fn queues(snapshot: &Snapshot) -> String {
    let jobs = snapshot.jobs.iter().map(|job| (&job.id, job.state, job.eligible, &job.places, &job.reason));
    format!("{:?} {:?}", snapshot.pools, Vec::from_iter(jobs))
}

#[test]
fn every_way_of_saving_jobs_gives_the_same_queue() {
    let other = JOB.replace("\"id\": 1", "\"id\": 2");
    let page = |job: &str| format!(r#"{{"total_count": 2, "jobs": [{job}]}}"#);
    for text in [
        page(&format!("{JOB},{other}")),
        page(JOB) + &page(&other),
        format!("[{},{}]", page(JOB), page(&other)),
        format!("{JOB}\n{other}\n{JOB}"),
        format!(r#"[{{"workflow_job": {JOB}}}, {{"status": 200, "body": {other}}}]"#),
    ] {
        let snapshot = from_file(&text).unwrap();
        assert_eq!(snapshot.jobs.len(), 2, "{text}");
        assert!(!notes(&snapshot).contains("partial"), "{text}");
    }
    assert_says(&notes(&from_file(&page(JOB)).unwrap()), "lacks 1 job that GitHub counted");
}

#[test]
fn an_empty_list_is_an_empty_queue_but_runs_alone_are_none() {
    assert_eq!(from_file(r#"{"total_count":0,"jobs":[]}"#).unwrap().visibility, Visibility::All);
    assert_eq!(from_file(r#"{"total_count":0,"workflow_runs":[]}"#).unwrap().visibility, Visibility::All);
    assert_eq!(from_file(RUN).unwrap().visibility, Visibility::Nothing);
}

#[test]
fn a_queued_job_of_an_ended_run_is_stuck() {
    let snapshot = from_file(&(RUN.replace("queued", "completed") + JOB)).unwrap();
    assert_eq!(snapshot.jobs[0].state, JobState::Stuck);
}

#[test]
fn bad_files_name_their_fault() {
    let error = |text: &str| from_file(text).unwrap_err().to_string();
    assert_says(&error(r#"{"total_count": 2, "jobs": [{"id"#), "saved.json: the JSON is cut short");
    assert_says(&error(r#"{"total_count": 2, "jobs": [{"id": 1}]}"#), "missing field `run_id`");
    let refusal =
        r#"{"message":"Not Found","documentation_url":"https://docs.github.com/rest","status":"404"}"#;
    assert_says(&error(refusal), "was not found");
}

#[test]
fn other_schedulers_files_are_not_claimed() {
    for text in [
        r#"{"jobs": [], "meta": {"plugin": {}}, "errors": []}"#,
        r#"{"jobs": [{"job_id": 1, "comment": "\"total_count\": 1, \"workflow_runs\": ["}]}"#,
        r#"{"apiVersion": "v1", "items": [{"spec": {"run_id": 1, "labels": []}}]}"#,
        r#"JobId=1 Comment={"total_count": 0, "jobs": []}"#,
    ] {
        assert!(!offline().recognizes(text), "{text}");
    }
}

#[test]
fn a_snapshot_replays_with_its_pools_and_failures_and_can_be_anonymized() {
    let mut lab = Lab::new();
    lab.settings.pools_file = Some(lab.write("runners.yaml", "h100: [a]\nspare: [a]"));
    lab.settings.priority_label = Some(r"p(\d+)".into());
    lab.occupied("a", &["h100"]);
    lab.queue("secret-old", &["h100", "p1"], 900);
    lab.api.add_run(Run::new(REPO).actor("secret").workflow("secret").job(lab.job(
        "secret-new",
        &["h100", "p2"],
        90,
    )));
    lab.api.add_fault(Fault::RunnersForbidden("acme".into()));
    let (live, capture) = (lab.snapshot(), lab.capture());
    assert_eq!(format!("{:?}", replay(&capture)), format!("{live:?}"));

    let masked = offline().anonymize(&capture, &mut Default::default()).unwrap();
    let text = contents(&masked);
    assert!(["secret", "acme", "octo", "127.0.0.1"].iter().all(|name| !text.contains(name)), "{text}");
    let masked = replay(&masked);
    assert_eq!(queues(&masked), queues(&live));
    assert_eq!(masked.me, masked.jobs[0].user);
    assert_says(&notes(&masked), "organisation admin");
}

#[test]
fn the_demo_is_labelled_and_varied() {
    let snapshot = replay(&offline().demo());
    assert_eq!(snapshot.taken_at.to_string(), "2026-12-15T10:30:00Z");
    assert_says(&snapshot.notes[0].text, "synthetic");
    assert!(!notes(&snapshot).contains("partial"));
    let codes: BTreeSet<&str> = pool_names(&snapshot).iter().map(|name| diagnosis(&snapshot, name)).collect();
    let expected = "healthy hosted saturated";
    assert_eq!(Vec::from_iter(codes).join(" "), expected);
    let ended: Vec<_> = snapshot.jobs.iter().filter(|job| job.state == JobState::Ended).collect();
    assert!(ended.len() > 200);
    assert!(snapshot.jobs.iter().all(|job| job.started.max(job.ended) <= Some(snapshot.taken_at)));
}
