//! GitHub's own description of its API and real replies, read in place from `QLENS_CORPUS`.

// Helpers outside `#[test]` functions fail the test in the same way.
#![allow(clippy::unwrap_used)]

#[path = "source/app_key.rs"]
mod app_key;
#[path = "corpus/week.rs"]
mod week;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use github_stand_in::{ENTERPRISE, Fault, Group, Job, Run, Runner, StandIn, TOKEN};
use qlens_github::{App, GitHub, Settings};
use qlens_model::{Body, Capture, JobState, Key, Needs, Origin, Reply, Snapshot, Source, Topic};
use regex::Regex;
use serde_json::{Value, json};

fn corpus(path: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("QLENS_CORPUS").expect("QLENS_CORPUS names the corpus")).join(path)
}

fn files_under(folder: PathBuf) -> Vec<PathBuf> {
    let paths = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files_under(path) } else { vec![path] }).collect()
}

fn read(settings: Settings, body: Body, now: &str) -> Snapshot {
    let source = GitHub::with_environment(settings, []);
    assert!(source.recognizes(&body.head().unwrap()), "{body:?}");
    let mut capture = Capture::new("github", "files", now.parse().unwrap());
    capture.origin = Origin::Files { dated: false };
    capture.replies.push(Reply::new("file", Vec::new(), body));
    let snapshot = source.parse(&capture, &Needs::present()).unwrap().snapshot().clone();
    let masked = source
        .parse(&source.anonymize(&capture, &mut Default::default()).unwrap(), &Needs::present())
        .unwrap();
    assert_eq!(format!("{:?}", masked.snapshot().pools), format!("{:?}", snapshot.pools));
    snapshot
}

#[test]
fn every_real_reply_is_read() {
    let mut snapshots = BTreeMap::new();
    for path in files_under(corpus("github/captures")) {
        let name = path.file_stem().unwrap().to_str().unwrap().to_owned();
        snapshots.insert(name, read(Settings::default(), Body::File(path), "2026-10-19T19:42:11Z"));
    }
    let says = |name: &str, text| snapshots[name].notes.iter().any(|note| note.text.contains(text));
    let queued = &snapshots["jobs-queued-2026"].jobs[0];
    assert_eq!(
        (queued.state, queued.started, &*queued.places[0].pool),
        (JobState::Waiting, None, "ubuntu-latest")
    );
    assert_eq!(snapshots["webhook-queued-status-waiting"].jobs[0].state, JobState::Blocked);
    assert_eq!(snapshots["jobs-tenstorrent-14468030535"].jobs.len(), 5);
    assert_eq!(snapshots["http-runners-org-no-labels"].nodes.as_ref().unwrap().len(), 15);
    assert_eq!(snapshots["http-runners-org-paged"].taken_at.to_string(), "2025-03-27T14:45:59Z");
    assert!(says("http-runners-org-paged", "lacks 601 runners"));
    assert!(says("http-runs-action-required", "held by an approval"));
    assert!(says("http-runs-in-progress-2021", "the jobs of 1 open run"));
}

#[test]
fn no_file_of_another_scheduler_is_claimed() {
    let source = GitHub::with_environment(Settings::default(), []);
    let files = [files_under(corpus("slurm")), files_under(corpus("kueue"))].concat();
    assert!(files.len() > 100);
    for path in files {
        assert!(!source.recognizes(&Body::File(path.clone()).head().unwrap()), "{path:?}");
    }
}

#[test]
fn the_real_pools_files_are_read() {
    let files = files_under(corpus("github/runners-yaml"));
    assert_eq!(files.len(), 3);
    for path in files {
        // An independent reading, by lines: each label is followed by its list.
        let text = std::fs::read_to_string(&path).unwrap();
        let (mut expected, mut label) = (BTreeMap::<String, BTreeSet<&str>>::new(), "");
        for line in text.lines().map(str::trim).take_while(|line| *line != "hardware:") {
            match line.strip_prefix("- ") {
                Some(name) => _ = expected.entry(label.into()).or_default().insert(name.trim_matches('\'')),
                None => label = line.trim_end_matches(':').trim_start_matches("cluster:"),
            }
        }
        let names: BTreeSet<&&str> = expected.values().flatten().collect();
        let runners = names.iter().zip(1..).map(|(name, id)| {
            json!({"id": id, "name": name, "status": "online", "busy": false, "labels": [{"name": "slurm"}]})
        });
        let body = json!({"total_count": names.len(), "runners": Vec::from_iter(runners)}).to_string();
        let settings = Settings { pools_file: Some(path), ..Settings::default() };
        let snapshot = read(settings, body.into(), "2026-08-19T00:00:00Z");
        let found = snapshot.pools.iter().map(|pool| (&pool.name, pool.capacity.total.unwrap() as usize));
        assert_eq!(
            Vec::from_iter(found),
            Vec::from_iter(expected.iter().map(|(pool, names)| (pool, names.len())))
        );
    }
}

#[test]
fn a_week_of_real_jobs_gives_its_real_waits() {
    let jobs = week::logged_jobs();
    let snapshot =
        read(Settings::default(), json!({ "jobs": jobs }).to_string().into(), "2026-04-30T00:00:00Z");
    let timed = || snapshot.jobs.iter().filter(|job| job.eligible.is_some());
    let waits: Vec<i64> =
        timed().filter_map(|job| Some(job.started?.duration_since(job.eligible?).as_secs())).collect();
    let abandoned = timed().filter(|job| job.state == JobState::Ended && job.started.is_none());
    assert_eq!((waits.len(), waits.iter().max(), abandoned.count()), (15_081, Some(&85_633), 1217));
    let pool = |name: &str| &snapshot.pools.iter().find(|pool| pool.name == name).unwrap().details;
    assert_eq!(pool("azure-linux-scale").get(Key::new("autoscaled")), Some(true));
    assert_eq!(pool("macos-15-intel").get(Key::new("hosted")), Some(true));
    assert_eq!(pool("gfx1100").get(Key::new("autoscaled")), Some(false));
}

/// Rewrites OpenAPI's `nullable` as JSON Schema says it.
fn allow_nulls(schema: &mut Value) {
    if schema["nullable"] == true && schema["type"].is_string() {
        schema["type"] = json!([schema["type"], "null"]);
        if let Some(choices) =
            schema.get_mut("enum").and_then(Value::as_array_mut).filter(|all| !all.contains(&Value::Null))
        {
            choices.push(Value::Null);
        }
    }
    match schema {
        Value::Object(fields) => fields.values_mut().for_each(allow_nulls),
        Value::Array(items) => items.iter_mut().for_each(allow_nulls),
        _ => {}
    }
}

fn exercise_the_stand_in() -> StandIn {
    let (api, home) = (StandIn::start(), tempfile::tempdir().unwrap());
    let job = |name| Job::new(name, &["h100"], api.ago(900));
    api.add_runner("acme/ml", Runner::new("a", &["h100"]).busy());
    api.add_runner("acme", Runner::new("b", &[]).unlabelled().ephemeral().offline());
    api.add_run(Run::new("acme/ml").job(job("queued")).job(job("held").held("waiting")));
    api.add_run(Run::new("acme/ml").job(job("running").running("a", api.ago(60))));
    api.add_run(Run::new("acme/ml").job(job("ended").ended("cancelled", api.ago(60))));
    api.add_run(
        Run::new("acme/ml").pull_request(7, "fix").behind_in("ci").job(job("pending").held("pending")),
    );
    let deploying = Run::new("acme/ml").deploying_to("production", Some("ada")).deploying_to("staging", None);
    api.add_run(deploying.pull_request(8, "ada:fix").job(job("deploy").held("waiting")));
    api.add_group("acme", Group::new("gpu").inherited().only_for(&["acme/ml"]));
    api.add_runner(ENTERPRISE, Runner::new("c", &["h100"]).in_group("gpu"));
    api.add_hosted_runner("acme", "large");
    api.push("acme/web", api.ago(60));
    let old = api.add_run(Run::new("acme/ml").job(Job::new("old", &["h100"], api.ago(9000))));
    let settings = Settings {
        repos: vec!["acme/ml".into(), "acme/gone".into(), "acme/*".into()],
        enterprise: Some(ENTERPRISE.into()),
        api_url: Some(api.url()),
        cache_dir: Some(home.path().into()),
        ..Settings::default()
    };
    api.add_fault(Fault::Missing("acme/gone".into()));
    let needs = Needs::of(&[Topic::Capacity, Topic::Past]);
    let source = GitHub::with_environment(settings.clone(), [("GH_ENTERPRISE_TOKEN".into(), TOKEN.into())]);
    source.fetch(&needs).unwrap();
    // Out of the index and off the newest page, a known run is asked for by its id.
    api.replace_run(old, Run::new("acme/ml").unindexed().job(Job::new("old", &["h100"], api.ago(9000))));
    (0..100).for_each(|_| _ = api.add_run(Run::new("acme/ml").job(job("newer"))));
    source.fetch(&needs).unwrap();
    let key_file = home.path().join("key.pem");
    std::fs::write(&key_file, app_key::generate()).unwrap();
    let as_app = Settings { app: Some(App { id: 1, installation: 2, key_file }), ..settings };
    GitHub::with_environment(as_app, []).fetch(&Needs::of(&[Topic::Capacity])).unwrap();
    api
}

/// One of the descriptions, with the fields that GitHub requires in the replies of two routes that it lacks.
fn description(file: &str) -> (Value, boon::Compiler) {
    let mut description: Value = serde_json::from_slice(&std::fs::read(corpus(file)).unwrap()).unwrap();
    let route = |schema: Value| json!({"get": {"responses": {"200": {"content": {"application/json": {"schema": schema}}}}}});
    let hosted = "id name image_details machine_size_details status public_ip_enabled platform";
    description["paths"]["/orgs/{org}/actions/hosted-runners"] = route(json!({
        "required": ["total_count", "runners"],
        "properties": {"runners": {"items": {"required": Vec::from_iter(hosted.split(' '))}}},
    }));
    // Of a pull request, only what a run also has of one, and the label of its branch.
    description["paths"]["/repos/{owner}/{repo}/pulls"] = route(json!({"type": "array", "items": {"allOf": [
        {"$ref": "#/components/schemas/pull-request-minimal"}, {"properties": {"head": {"required": ["label"]}}},
    ]}}));
    allow_nulls(&mut description);
    let mut compiler = boon::Compiler::new();
    compiler.set_default_draft(boon::Draft::V4);
    compiler.add_resource("urn:api", description.clone()).unwrap();
    (description, compiler)
}

#[test]
fn the_stand_in_s_events_are_as_described() {
    let api = StandIn::start();
    let job = || Job::new("test", &["h100"], api.ago(900));
    let running = || job().running("a", api.ago(60));
    let jobs = [job(), job().held("waiting"), running(), running().ended("success", api.ago(1))];
    let events = api.events(api.add_run(jobs.into_iter().fold(Run::new("acme/ml"), Run::job)));
    assert_eq!(events.len(), 5);
    for event in events {
        let body: Value = serde_json::from_str(&event.body).unwrap();
        let action = body["action"].as_str().unwrap().replace('_', "-");
        let (file, schema, body) = match event.name {
            "workflow_job" => {
                ("openapi-webhook-workflow-job", format!("webhook-workflow-job-{action}"), &body)
            }
            _ => ("openapi-rest", "workflow-run".to_owned(), &body["workflow_run"]),
        };
        let ((_, mut compiler), mut schemas) =
            (description(&format!("github/{file}.json")), boon::Schemas::new());
        let schema =
            compiler.compile(&format!("urn:api#/components/schemas/{schema}"), &mut schemas).unwrap();
        schemas.validate(body, schema).unwrap_or_else(|fault| panic!("{action}: {fault:#}"));
    }
}

#[test]
fn the_stand_in_answers_as_the_api_is_described() {
    let ((description, mut compiler), mut schemas) =
        (description("github/openapi-rest.json"), boon::Schemas::new());
    let variable = Regex::new(r"\{\w+\}").unwrap();
    let templates = description["paths"].as_object().unwrap().keys();
    let routes: Vec<_> = templates
        .map(|path| (Regex::new(&format!(r"^{}\?", variable.replace_all(path, "[^/]+"))).unwrap(), path))
        .collect();
    let numbered = Regex::new("^/repositories/[0-9]+").unwrap();

    let mut checked = BTreeSet::new();
    for request in exercise_the_stand_in().take_requests().iter().filter(|request| request.status != 304) {
        let path = numbered.replace(&request.path, "/repos/acme/ml");
        let template = routes.iter().find(|(route, _)| route.is_match(&path)).unwrap().1;
        for (name, _) in url::form_urlencoded::parse(path.split_once('?').unwrap().1.as_bytes()) {
            let described = description["paths"][template]["get"]["parameters"].as_array();
            let is_it = |parameter: &Value| {
                let shared = parameter["$ref"].as_str().and_then(|to| description.pointer(&to[1..]));
                shared.unwrap_or(parameter)["name"] == *name
            };
            assert!(described.is_none_or(|all| all.iter().any(is_it)), "{template} takes no {name}");
        }
        let (status, method) = (request.status, if request.status == 201 { "post" } else { "get" });
        let escaped = template.replace('/', "~1").replace('{', "%7B").replace('}', "%7D");
        let location = match status {
            400.. => "urn:api#/components/schemas/basic-error".to_owned(),
            _ => format!(
                "urn:api#/paths/{escaped}/{method}/responses/{status}/content/application~1json/schema"
            ),
        };
        let schema = compiler.compile(&location, &mut schemas).unwrap();
        let body: Value = serde_json::from_str(&request.body).unwrap();
        schemas.validate(&body, schema).unwrap_or_else(|fault| panic!("{path}: {fault:#}"));
        assert!(
            status >= 400 || schemas.validate(&json!({"total_count": ""}), schema).is_err(),
            "{template} accepts anything"
        );
        checked.insert((template, status < 400));
    }
    assert_eq!(checked.iter().filter(|(_, succeeded)| *succeeded).count(), 18, "{checked:?}");
}
