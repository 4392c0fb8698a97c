//! Whole organisations, webhooks, runners that only jobs name, and pods that wait in Kueue.

use github_stand_in::{Event, Fault, Job, Run, Runner, StandIn};
use serde_json::{Value, json};

use crate::support::ci::{REPO, SECRET, add, deliver, occupy, on};
use crate::support::serving::Serving;
use crate::support::{Finish, Sandbox, assert_has, columns, row};

#[test]
fn an_organisation_is_read_without_naming_its_repositories() {
    let (api, sandbox) = (StandIn::start(), Sandbox::new());
    for (repo, pushed_s) in [("acme/ml", 60), ("acme/web", 600)] {
        api.push(repo, api.ago(pushed_s));
        api.add_run(Run::new(repo).job(Job::new("test", &["h100"], api.ago(pushed_s))));
    }
    api.push("acme/attic", api.ago(90 * 86_400));
    let run = |arguments| on(&api, &mut sandbox.command(arguments)).finish();
    let queue = run("--org Acme queue --json").says("Of 3 repositories in acme").rows();
    assert_eq!(
        json!(columns(&queue, &["source", "repo"])),
        json!([["acme", "acme/web"], ["acme", "acme/ml"]])
    );
    run("--org acme/ml queue").exits(2).says("not the name of an organisation");
    run("--org octo queue").exits(1).says("no organisation is named octo");
}

#[test]
fn runners_that_cannot_be_listed_are_counted_from_jobs() {
    let api = StandIn::start();
    occupy(&api, "shark", "gfx1201", 600);
    add(&api, Job::new("test", &["gfx1201"], api.ago(36_000)));
    api.add_fault(Fault::Forbidden("/runners".into()));
    let status = on(&api, &mut Sandbox::new().command(&format!("--repo {REPO} status"))).finish();
    status.shows("≥1").shows("saturated").shows("the 1 runner seen in its jobs is busy");
}

#[test]
fn a_server_takes_signed_deliveries_without_its_token_and_no_others() {
    let (api, sandbox) = (StandIn::start(), Sandbox::new());
    sandbox.write(".config/qlens/hook", format!("{SECRET}\n"));
    sandbox.configure(&format!(
        "[sources.ci]\nkind = 'github'\nrepos = ['{REPO}']\nwebhook_secret_file = 'hook'"
    ));
    let mut serve = sandbox.command("serve --interval 1s");
    on(&api, &mut serve).env("QLENS_TOKEN", "0123456789abcdef");
    let server = Serving::ready(serve);
    // The API that is polled knows nothing of these.
    let elsewhere = StandIn::start();
    let event = |name| {
        elsewhere
            .events(elsewhere.add_run(Run::new(REPO).job(Job::new(name, &["h100"], api.ago(60)))))
            .remove(1)
    };
    let (forged, signed) = (event("forged"), event("signed"));
    assert_eq!(deliver(&server, &forged, "another secret"), 401);
    assert_eq!(
        server.send(&format!("POST /api/v1/webhook HTTP/1.1\r\nHost: {}", server.address), &forged.body).0,
        401
    );
    assert_eq!(deliver(&server, &Event { body: "[]".into(), ..forged }, SECRET), 400);
    assert_eq!([deliver(&server, &signed, SECRET), deliver(&server, &signed, SECRET)], [200, 200]);

    let queue = || {
        let mut ask = sandbox.command(&format!("--server {} queue --json", server.address));
        ask.env("QLENS_TOKEN", "0123456789abcdef").finish().rows()
    };
    server.until("the delivery shows", || !queue().is_empty());
    assert_eq!(json!(columns(&queue(), &["name"])), json!([["signed"]]));
    assert!(!server.log().contains(SECRET));

    sandbox.write(".config/qlens/hook", "\n");
    on(&api, &mut sandbox.command("serve --listen 0"))
        .finish()
        .exits(2)
        .says("webhook secret must be one line");
}

/// A queue with one GPU, and a Workload for each pod as Kueue makes it. The first pod has the GPU.
fn kueue_with(api: &StandIn, pods: &[(&str, &str)]) -> String {
    let object = |kind: &str, metadata: Value, spec: Value| json!({"apiVersion": "kueue.x-k8s.io/v1beta2", "kind": kind, "metadata": metadata, "spec": spec});
    let flavors = [json!({"name": "gpu", "resources": [{"name": "nvidia.com/gpu", "nominalQuota": 1}]})];
    let quota = json!({"namespaceSelector": {}, "resourceGroups": [{"coveredResources": ["nvidia.com/gpu"], "flavors": flavors}]});
    let mut items = vec![
        object("ResourceFlavor", json!({"name": "gpu"}), json!({})),
        object("ClusterQueue", json!({"name": "ci"}), quota),
    ];
    for namespace in ["arc", "other"] {
        items.push(object(
            "LocalQueue",
            json!({"name": "main", "namespace": namespace}),
            json!({"clusterQueue": "ci"}),
        ));
    }
    for (age_s, (namespace, pod)) in (0..500).rev().zip(pods) {
        let owner = json!({"apiVersion": "v1", "kind": "Pod", "name": pod});
        let metadata = json!({"name": format!("pod-{pod}-1f3a9"), "namespace": namespace, "creationTimestamp": api.ago(age_s), "ownerReferences": [owner]});
        let container = json!({"name": "runner", "resources": {"requests": {"nvidia.com/gpu": 1}}});
        let spec = json!({"queueName": "main", "maximumExecutionTimeSeconds": 3600, "podSets": [{"name": "main", "count": 1, "template": {"spec": {"containers": [container]}}}]});
        let mut workload = object("Workload", metadata, spec);
        if *pod == pods[0].1 {
            let assignment = json!({"name": "main", "count": 1, "flavors": {"nvidia.com/gpu": "gpu"}, "resourceUsage": {"nvidia.com/gpu": 1}});
            let condition =
                |kind| json!({"type": kind, "status": "True", "lastTransitionTime": api.ago(age_s)});
            workload["status"] = json!({
                "admission": {"clusterQueue": "ci", "podSetAssignments": [assignment]},
                "conditions": [condition("QuotaReserved"), condition("Admitted")],
            });
        }
        items.push(workload);
    }
    json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string()
}

#[test]
fn a_job_is_followed_to_the_pod_that_waits_for_it_in_kueue() {
    const BUSY: &str = "gpu-set-x7k2p-runner-aaaaa";
    let (api, sandbox) = (StandIn::start(), Sandbox::new());
    api.add_runner(REPO, Runner::new(BUSY, &[]).unlabelled().busy());
    let job = |name, age_s| Job::new(name, &["gpu_set"], api.ago(age_s));
    let [_, older, ..] = [
        job("hooked", 900).running(BUSY, api.ago(498)),
        job("older", 800),
        job("newer", 700),
        job("podless", 600),
    ]
    .map(|job| add(&api, job));
    let pods = [
        ("arc", BUSY),
        ("other", "gpu-set-x7k2p-runner-bbbbb"),
        ("arc", "gpu-set-large-x7k2p-runner-ccccc"),
        ("arc", "gpu-set-x7k2p-runner-ddddd"),
        ("arc", "gpu-set-x7k2p-runner-eeeee"),
        ("arc", &format!("{BUSY}-workflow")),
    ];
    on(&api, &mut sandbox.command(&format!("--repo {REPO} snapshot saved"))).finish().exits(0);
    sandbox.write("kueue.json", kueue_with(&api, &pods));
    sandbox.configure("[sources.ci]\nkind = 'github'\nkueue = { source = 'kueue', namespace = 'arc' }");
    let sources = format!("--from saved --from kueue.json --source github --now {}", api.ago(0));

    let queue = sandbox.rows(&format!("queue {sources}"));
    assert_eq!(queue.len(), 4);
    for (name, position, is_runner) in [("older", 3, true), ("newer", 4, true), ("hooked", 5, false)] {
        let there = json!({"source": "kueue", "pool": "ci", "position": position, "is_runner": is_runner});
        assert_has(
            row(&queue, json!({"name": name})),
            json!({"reason": {"code": "second_queue"}, "second_queue": there}),
        );
    }
    assert_has(row(&queue, json!({"name": "older"})), json!({"waited_s": 800, "position": 1}));
    assert_has(
        row(&queue, json!({"name": "podless"})),
        json!({"position": 3, "reason": {"code": "scaling"}}),
    );
    let why = sandbox.run(&format!("why {older} {sources}"));
    why.shows("A runner's pod waits in kueue as arc/pod-gpu-set-x7k2p-runner-ddddd-1f3a9, number 3 in ci")
        .shows("That start holds if");
}

#[test]
fn the_demo_has_a_second_queue_however_its_source_is_picked() {
    for picked in ["", "--source ci", "--repo a/b"] {
        let queue = Sandbox::new().rows(&format!("queue --demo {picked}"));
        assert_has(
            row(&queue, json!({"name": "prefill"})),
            json!({"second_queue": {"source": "hpc", "state": "waiting"}}),
        );
    }
}
