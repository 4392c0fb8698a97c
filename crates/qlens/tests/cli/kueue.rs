//! Kueue, from saved files and from a mock API server.

use std::fs;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::fake_slurm::login_node;
use crate::http_mock::{Mock, response};
use crate::support::serving::Serving;
use crate::support::{Finish, Sandbox, assert_has, columns, row};

pub(crate) const RECORDINGS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../qlens-kueue/tests/fixtures");
const SECRET: &str = "hunter2";

/// Two queues of a cohort, with 2 and 6 GPUs, and a workload that needs both queues' quota.
fn objects() -> Vec<Value> {
    let object = |kind: &str, name: &str, spec: Value| {
        let metadata = json!({"name": name, "namespace": "ml", "creationTimestamp": "2026-12-25T11:00:00Z"});
        json!({"apiVersion": "kueue.x-k8s.io/v1beta2", "kind": kind, "metadata": metadata, "spec": spec})
    };
    let queue = |name, gpus: u64| {
        let flavors =
            json!([{"name": "a100", "resources": [{"name": "nvidia.com/gpu", "nominalQuota": gpus}]}]);
        let groups = json!([{"coveredResources": ["nvidia.com/gpu"], "flavors": flavors}]);
        object(
            "ClusterQueue",
            name,
            json!({"cohortName": "all", "namespaceSelector": {}, "resourceGroups": groups}),
        )
    };
    let container = json!({"image": SECRET, "command": [SECRET], "env": [{"name": "KEY", "value": SECRET}],
        "resources": {"requests": {"nvidia.com/gpu": "4"}}});
    let sets = json!([{"name": "main", "count": 1, "template": {"spec": {"containers": [container]}}}]);
    let mut workload = object("Workload", "train", json!({"queueName": "main", "podSets": sets}));
    workload["metadata"]["annotations"] = json!({"kubectl.kubernetes.io/last-applied-configuration": SECRET});
    vec![
        queue("small", 2),
        queue("lender", 6),
        object("Cohort", "all", json!({})),
        object("ResourceFlavor", "a100", json!({})),
        object("LocalQueue", "main", json!({"clusterQueue": "small"})),
        workload,
    ]
}

fn list(items: &[Value]) -> String {
    json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string()
}

fn api_server() -> Mock {
    faulty_api_server(|_| None)
}

/// `fault` gives the status with which a path fails.
fn faulty_api_server(fault: impl Fn(&str) -> Option<u16> + Send + 'static) -> Mock {
    Mock::serve(move |target| {
        let path = target.split('?').next().unwrap();
        let is_asked = |object: &Value| {
            path.ends_with(&format!("/{}s", object["kind"].as_str().unwrap().to_lowercase()))
        };
        match path {
            _ if let Some(status) = fault(path) => response(status, &["Retry-After: 0"], ""),
            "/apis/kueue.x-k8s.io" => {
                response(200, &[], json!({"versions": [{"version": "v1beta2"}]}).to_string())
            }
            _ if path.contains("visibility") => response(404, &[], ""),
            _ => response(200, &[], list(&Vec::from_iter(objects().into_iter().filter(is_asked)))),
        }
    })
}

/// A kubeconfig with a context for each server. The first is current.
fn write_kubeconfig(sandbox: &Sandbox, servers: &[(&str, &Mock)]) {
    let cluster = |(name, server): &(&str, &Mock)| json!({"name": name, "cluster": {"server": server.url}});
    let context = |(name, _): &(&str, &Mock)| json!({"name": name, "context": {"cluster": name, "user": "me", "namespace": "ml"}});
    let config = json!({"current-context": servers[0].0, "users": [{"name": "me", "user": {"token": SECRET}}],
        "clusters": Vec::from_iter(servers.iter().map(cluster)), "contexts": Vec::from_iter(servers.iter().map(context))});
    sandbox.write("kubeconfig", config.to_string());
}

fn recorded(name: &str) -> String {
    format!("--from '{RECORDINGS}/{name}/objects.json'")
}

/// The ids in each ClusterQueue's line, as Kueue's visibility API gave them.
fn true_order(name: &str) -> Vec<(String, u64)> {
    let replies: Value =
        serde_json::from_slice(&fs::read(format!("{RECORDINGS}/{name}/visibility.json")).unwrap()).unwrap();
    let of_queues = replies.as_object().unwrap().iter().filter(|(path, _)| path.contains("/clusterqueues/"));
    let place = |item: &Value| {
        let [namespace, name] = ["namespace", "name"].map(|field| item["metadata"][field].as_str().unwrap());
        (format!("{namespace}/{name}"), item["positionInClusterQueue"].as_u64().unwrap() + 1)
    };
    of_queues.filter_map(|(_, reply)| reply["items"].as_array()).flatten().map(place).collect()
}

#[track_caller]
fn assert_in_true_order(queue: &[Value], recording: &str) {
    let order = true_order(recording);
    assert!(order.len() > 10);
    for (id, position) in order {
        assert_has(row(queue, json!({"id": id})), json!({"position": position, "position_basis": "derived"}));
    }
}

#[test]
fn saved_json_gives_kueues_order() {
    assert_in_true_order(&Sandbox::new().rows(&format!("queue {}", recorded("fifo-order"))), "fifo-order");
}

#[test]
fn a_server_keeps_its_last_answer_while_a_list_fails() {
    let (sandbox, failing) = (Sandbox::new(), Arc::new(Mutex::new("nothing")));
    let list = Arc::clone(&failing);
    let api = faulty_api_server(move |path| path.ends_with(*list.lock().unwrap()).then_some(500));
    write_kubeconfig(&sandbox, &[("lab", &api)]);
    let server = Serving::ready(sandbox.command("serve --kueue --interval 1s --show-private"));
    let is_stale = || server.json("queue")["sources"][0]["stale"] == true;
    for list in ["/workloads", "/clusterqueues"] {
        *failing.lock().unwrap() = list;
        server.until("it is stale", is_stale);
        assert_has(&server.json("queue")["rows"][0], json!({"id": "ml/train", "position": 1}));
        assert!(server.get("/metrics").1.contains("qlens_source_up{source=\"lab\",kind=\"kueue\"} 0"));
        *failing.lock().unwrap() = "nothing";
        server.until("it recovers", || !is_stale());
    }
}

#[test]
fn no_queue_is_healthy_while_the_controller_does_not_answer() {
    let sandbox = Sandbox::new();
    for (status, code) in [(404, "healthy"), (503, "unknown")] {
        let api = faulty_api_server(move |path| {
            path.ends_with("visibility.kueue.x-k8s.io/v1beta2").then_some(status)
        });
        write_kubeconfig(&sandbox, &[("lab", &api)]);
        let run = sandbox.run("status --kueue --json");
        assert_has(row(&run.rows(), json!({"pool": "lender"})), json!({"diagnosis": {"code": code}}));
        assert_eq!(run.stdout.contains("controller may be stopped"), status == 503);
    }
}

#[test]
fn saved_yaml_reads_like_json() {
    let yaml = "apiVersion: v1\nitems:\n- apiVersion: kueue.x-k8s.io/v1beta2\n  kind: Workload\n  metadata:\n    \
        creationTimestamp: \"2026-12-25T11:00:00Z\"\n    name: train\n    namespace: ml\n  spec:\n    podSets:\n    \
        - count: 1\n      name: main\n      template:\n        spec:\n          containers:\n          \
        - resources:\n              requests:\n                nvidia.com/gpu: \"4\"\n    queueName: main\nkind: List\n";
    let sandbox = Sandbox::new();
    sandbox
        .write("all.json", list(&objects()))
        .write("queues.json", list(&objects()[..5]))
        .write("work.yaml", yaml);
    let queue = |files| sandbox.rows(&format!("queue --now 2026-12-25T12:00:00Z {files}"));
    let expected =
        json!({"id": "ml/train", "gpus": 4, "waited_s": 3600, "planned_start": "2026-12-25T12:00:00Z"});
    assert_has(&queue("--from all.json")[0], expected);
    assert_eq!(queue("--from queues.json --from work.yaml"), queue("--from all.json"));
}

#[test]
fn admission_fair_sharing_takes_its_weights_from_the_configuration() {
    let (sandbox, name) = (Sandbox::new(), "admission-fair-sharing");
    sandbox.run(&format!("queue {}", recorded(name))).says("is uncertain").says("resource_weights");
    sandbox.configure(
        "[sources.k]\nkind = 'kueue'\ncontext = 'prod'\nresource_weights = { 'nvidia.com/gpu' = 10, cpu = 1, memory = 0 }",
    );
    for flags in ["", "--namespace light"] {
        let run = sandbox.run(&format!("queue --json {flags} {}", recorded(name)));
        assert_in_true_order(&run.rows(), name);
        assert!(!run.stderr.contains("uncertain"), "{}", run.stderr);
    }
}

#[test]
fn shares_show_the_unbounded_and_the_stale() {
    let (sandbox, shares) = (Sandbox::new(), format!("shares {}", recorded("fair-overcommitted-stale")));
    let rows = sandbox.rows(&shares);
    assert_has(row(&rows, json!({"name": "capped"})), json!({"share": 1000.0 / 3.0, "published": 69}));
    assert_has(row(&rows, json!({"name": "zero-borrowing"})), json!({"share": null, "unbounded": true}));
    sandbox.run(&shares).shows("unbounded").shows("PUBLISHED").says("out of date for capped");
    for format in ["table", "json", "csv", "markdown"] {
        assert!(!sandbox.run(&format!("{shares} --format {format}")).exits(0).stdout.contains("922337"));
    }
}

#[test]
fn files_with_part_of_a_cohort_never_say_never() {
    let (sandbox, mut part) = (Sandbox::new(), objects());
    part.remove(1);
    let start = |part: &[Value]| {
        sandbox.write("part.json", list(part));
        sandbox.rows("why train --from part.json")[0]["start_condition"]["code"].clone()
    };
    assert_eq!(start(&part), "unknown");
    let fit = sandbox.rows("fit --gres=gpu:4 --from part.json");
    assert_has(&fit[0], json!({"exists": null, "start_condition": {"code": "unknown"}}));

    part[0]["spec"]["resourceGroups"][0]["flavors"][0]["resources"][0]["borrowingLimit"] = json!(1);
    assert_eq!(start(&part), "never", "no lender could lift the queue's own limit");

    part[0]["status"] = json!({"pendingWorkloads": 7});
    sandbox.write("part.json", list(&part));
    sandbox.run("queue --from part.json").says("count 7 pending workloads, but the files hold 1");
}

#[test]
fn a_stopped_cluster_queue_gets_no_forecast() {
    let (sandbox, mut all) = (Sandbox::new(), objects());
    let at = |minutes_ago: i64| {
        jiff::Timestamp::from_second(1_798_200_000 - 60 * minutes_ago).unwrap().to_string()
    };
    let since =
        |kind, minutes_ago| json!({"type": kind, "status": "True", "lastTransitionTime": at(minutes_ago)});
    for index in 1..1600 {
        let (mut ended, submitted) = (all[5].clone(), 30 * index + 60);
        ended["metadata"] =
            json!({"name": format!("w{index}"), "namespace": "ml", "creationTimestamp": at(submitted)});
        ended["status"] =
            json!({"conditions": [since("Admitted", submitted - 10), since("Finished", submitted - 30)]});
        all.push(ended);
    }
    let flags = format!("--from all.json --history history.db --now {}", at(0));
    sandbox.write("all.json", list(&all));
    assert_has(&sandbox.rows(&format!("sync {flags}"))[0], json!({"has_forecast": true}));
    assert!(sandbox.rows(&format!("queue {flags}"))[0]["forecast"].is_object());

    all[0]["spec"]["stopPolicy"] = json!("Hold");
    sandbox.write("all.json", list(&all));
    let stopped = json!({"forecast": null, "start_condition": {"text": "after ClusterQueue small admits workloads again"}});
    assert_has(&sandbox.rows(&format!("queue {flags}"))[0], stopped.clone());
    assert_has(&sandbox.rows(&format!("fit --gres=gpu:1 --pool small --namespace ml {flags}"))[0], stopped);
}

#[test]
fn a_manifest_is_fitted_to_every_source_and_ranked() {
    let sandbox = Sandbox::new();
    let job = "apiVersion: batch/v1\nkind: Job\nmetadata: {name: train, namespace: team-lender}\nspec:\n  parallelism: 2\n  \
        template:\n    spec:\n      containers:\n      - resources: {limits: {nvidia.com/gpu: 1}}\n";
    let fit = sandbox
        .write("job.yaml", job)
        .run("--from odd fit job.yaml --json")
        .says("not a promise of a node")
        .rows();
    assert_has(row(&fit, json!({"pool": "lender"})), json!({"source": "demo-kueue", "free": 3, "now": 3}));
    let first = columns(&fit[..4], &["pool"]);
    assert_eq!(first, [["GPUQ"], ["cloud"], ["lender"], ["short"]], "what starts now goes first");
    let barred = json!({"start_condition": {"code": "never"}, "short": {"code": "no_local_queue"}});
    assert_has(row(&fit, json!({"pool": "half"})), barred);
}

#[test]
fn the_current_context_is_found_unless_slurm_is_here() {
    let (server, laptop, login) = (api_server(), Sandbox::new(), login_node(&[], &[]));
    write_kubeconfig(&login, &[("lab", &server)]);
    assert_eq!(login.run("queue --json").json()["sources"][0]["kind"], "slurm");
    assert!(server.requests().is_empty());

    write_kubeconfig(&laptop, &[("lab", &server)]);
    laptop.run("").exits(0).shows("lab (kueue)").shows("Waiting train 4 GPUs");
    assert_has(&laptop.rows("queue --namespace other")[0], json!({"id": "ml/train", "mine": false}));
}

#[test]
fn slurms_clients_hide_kueue_only_if_they_are_configured() {
    let (server, sandbox) = (api_server(), Sandbox::new());
    let complaint = "echo 'fatal: Could not establish a configuration source' >&2; exit 1";
    sandbox.fake("scontrol", complaint).fake("squeue", complaint);
    sandbox.run("queue").exits(1).says("configuration source");
    write_kubeconfig(&sandbox, &[("lab", &server)]);
    assert_has(&sandbox.rows("queue")[0], json!({"id": "ml/train"}));
}

#[test]
fn as_a_kubectl_plugin_it_reads_the_current_context() {
    let (server, login) = (api_server(), login_node(&[], &[]));
    write_kubeconfig(&login, &[("lab", &server)]);
    std::os::unix::fs::symlink(crate::support::BINARY, login.path("kubectl-qlens")).unwrap();
    let run = |arguments| login.program(login.path("kubectl-qlens"), arguments).finish();
    assert_has(&run("queue --json").rows()[0], json!({"id": "ml/train"}));
    run("why --help").shows("Usage: kubectl qlens why");
}

#[test]
fn the_pods_ahead_are_shown() {
    let (sandbox, mut all) = (Sandbox::new(), objects());
    let mut first = all[5].clone();
    first["spec"]["priority"] = json!(1);
    first["spec"]["podSets"][0]["count"] = json!(2);
    first["metadata"]["name"] = json!("first");
    all.push(first);
    sandbox.write("all.json", list(&all));
    sandbox.run("queue --from all.json").shows("GPUS AHEAD PODS AHEAD").shows("4 GPUs 8 2 ");
    sandbox.run("why train --from all.json").shows("Those ahead want 8 GPUs in 2 pods");
}

#[test]
fn a_context_is_chosen_by_flag_or_by_configuration() {
    let (sandbox, bare, kueue) = (Sandbox::new(), Mock::serve(|_| response(404, &[], "")), api_server());
    write_kubeconfig(&sandbox, &[("bare", &bare), ("prod", &kueue)]);
    sandbox.run("queue").exits(1).says("no kubeconfig context that serves Kueue");
    sandbox.run("queue --kueue").exits(1).says("does not serve Kueue");
    assert_eq!(sandbox.rows("queue --context prod").len(), 1);
    sandbox.configure("[sources.k]\nkind = 'kueue'\ncontext = 'prod'");
    assert_eq!(sandbox.rows("queue --namespace ml").len(), 1);
}

#[test]
fn no_secret_of_a_pod_or_a_user_reaches_a_snapshot_or_a_page() {
    let (server, sandbox) = (api_server(), Sandbox::new());
    write_kubeconfig(&sandbox, &[("lab", &server)]);
    sandbox.run("snapshot saved").exits(0);
    let pages = ["why train --json", "queue --json", "doctor"]
        .map(|command| sandbox.run(command).exits(0).stdout.clone());
    assert!(!(sandbox.text_of("saved") + &pages.concat()).contains(SECRET));
    assert_has(&sandbox.rows("queue --from saved")[0], json!({"id": "ml/train", "gpus": 4, "position": 1}));
}

#[test]
fn a_credential_plugin_that_hangs_is_given_up_on() {
    let kubeconfig = "current-context: a\ncontexts: [{name: a, context: {cluster: a, user: a}}]\n\
        clusters: [{name: a, cluster: {server: 'http://127.0.0.1:0'}}]\n\
        users: [{name: a, user: {exec: {apiVersion: client.authentication.k8s.io/v1, command: plugin}}}]";
    let sandbox = Sandbox::new();
    sandbox.write("kubeconfig", kubeconfig).fake("plugin", "exec sleep 4 2>/dev/null");
    sandbox.run("queue --kueue --source-timeout 1").exits(1).says("plugin did not finish within 1 s");
}

#[test]
fn a_kubeconfig_is_taken_as_kubectl_takes_it() {
    let (sandbox, server) = (Sandbox::new(), api_server());
    write_kubeconfig(&sandbox, &[("kind", &server)]);
    let config = fs::read_to_string(sandbox.path("kubeconfig")).unwrap();
    sandbox
        .write("token", "hunter2\n")
        .write("kubeconfig", config.replace(r#""token":"hunter2""#, r#""tokenFile":"token""#));
    let proxy = Mock::serve(|_| response(502, &[], ""));
    assert_eq!(
        sandbox.command("queue --kueue --json").env("HTTPS_PROXY", &proxy.url).finish().rows().len(),
        1
    );
}
