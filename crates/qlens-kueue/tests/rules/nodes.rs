//! Nodes, pods and topologies, where the recorded probes do not reach.

use qlens_kueue::Kueue;
use qlens_model::{Classes, Code, JobState, Key, Pseudonyms, Source, Start, TimeLimits};
use serde_json::{Value, json};

use crate::build::{GPU, HOST, TestCluster, workload};
use crate::common::{has_note, index_of, job, parse, shape};
use crate::preemption::{fit, planned};

/// Two racks of two nodes with 4 GPUs each, and quota for more.
fn racks() -> TestCluster {
    let cluster = TestCluster::default().topology().queue("q", 32);
    cluster.node("n1", "r1", 4).node("n2", "r1", 4).node("n3", "r2", 4).node("n4", "r2", 4)
}

fn gang(pods: u64, gpus: u64, level: &str) -> Value {
    let mut new = workload("new", "q", gpus, None);
    let set = &mut new["spec"]["podSets"][0];
    (set["count"], set["topologyRequest"]) = (json!(pods), json!({"required": level}));
    new
}

fn pod(name: &str, node: Option<&str>, gpus: u64) -> Value {
    let spec =
        json!({"nodeName": node, "containers": [{"image": "secret", "resources": {"limits": {GPU: gpus}}}]});
    let phase = if node.is_some() { "Running" } else { "Pending" };
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec, "status": {"phase": phase}})
}

fn fragmented() -> TestCluster {
    racks().set("/spec/unschedulable", json!(true)).running("a", 1).limit(600).on("n1").add(pod(
        "other",
        Some("n3"),
        1,
    ))
}

#[test]
fn nodes_and_pools_show_the_room_that_pods_leave() {
    let tainted = json!([{"key": "repair", "effect": "NoSchedule"}]);
    let rules = fragmented().node("n5", "r3", 4).set("/spec/taints", tainted).rules();
    let nodes = rules.snapshot().nodes.iter().flatten();
    assert_eq!(
        Vec::from_iter(nodes.map(|node| (
            node.state.as_str(),
            node.gpus_used.unwrap(),
            node.gpus_usable.unwrap()
        ))),
        [("mixed", 1, 3), ("idle", 0, 4), ("mixed", 1, 3), ("cordoned", 0, 0), ("idle", 0, 0)]
    );
    let pool = &rules.snapshot().pools[0];
    assert_eq!(
        (pool.capacity.total, pool.capacity.online, pool.capacity.free),
        (Some(32), Some(16), Some(10))
    );
    assert_eq!(
        json!(pool.parts[0])["nodes"]["largest"],
        json!([{"level": "rack", "usable": 7}, {"level": HOST, "usable": 4}])
    );
}

#[test]
fn the_table_of_shapes_counts_places_on_nodes() {
    let rows = fragmented().rules().availability(&Classes::default(), None).unwrap();
    let counts =
        |size| rows.iter().find(|row| row.size == size).map(|row| (row.free.unwrap(), row.exists.unwrap()));
    assert_eq!([2, 4, 6].map(counts), [Some((4, 8)), Some((1, 4)), Some((0, 0))]);
}

#[test]
fn a_gang_waits_for_a_rack_although_there_is_quota() {
    let row = fit(&fragmented(), &gang(2, 4, "rack"));
    assert_eq!((row.exists, row.free, row.now), (Some(2), Some(0), Some(0)));
    assert_eq!(row.short.unwrap().text, "It needs a place for 2 pods, but a100 has room for 1 in one rack.");
    let rules = fragmented().add(gang(2, 4, "rack")).rules();
    assert_eq!(job(rules.snapshot(), "new").reason.clone().unwrap().code, Code::NoPlacement);
    assert_eq!(planned(&*rules, "new").0, Some(600));

    assert!(matches!(fit(&racks(), &gang(3, 4, "rack")).start, Some(Start::Never(_))));
    assert!(matches!(fit(&racks(), &gang(1, 1, "row")).start, Some(Start::Never(_))));
    let start = fit(&fragmented().add(pod("more", Some("n2"), 1)), &gang(2, 4, "rack")).start.unwrap();
    assert!(matches!(start, Start::After(_)) && start.needs_action());
}

#[test]
fn queues_without_a_cohort_compete_for_the_same_nodes() {
    let cluster = TestCluster::default().topology().node("n1", "r1", 4);
    let rules =
        cluster.queue("p", 4).pending("first", 4).limit(60).queue("q", 4).pending("second", 4).rules();
    assert_eq!((planned(&*rules, "first").0, planned(&*rules, "second").0), (Some(0), Some(60)));
}

#[test]
fn pod_sets_take_room_from_each_other_and_partial_admission_fits_the_nodes() {
    let mut two = gang(1, 3, HOST);
    let mut workers = gang(4, 2, "rack")["spec"]["podSets"][0].take();
    workers["name"] = json!("workers");
    two["spec"]["podSets"].as_array_mut().unwrap().push(workers);
    let row = fit(&racks(), &two);
    assert_eq!((row.exists, row.free, row.now), (Some(1), Some(1), Some(1)));
    let row = fit(&racks().running("a", 4).on("n3").running("b", 4).on("n4"), &two);
    assert_eq!((row.now, row.short.unwrap().code), (Some(0), Code::NoPlacement));

    let mut elastic = gang(9, 2, "rack");
    elastic["spec"]["podSets"][0]["minCount"] = json!(3);
    assert_eq!(fit(&racks(), &elastic).now, Some(1));
}

#[test]
fn thousands_of_copies_are_counted_as_the_nodes_take_them() {
    let cluster =
        TestCluster::default().topology().queue("q", 9000).node("n1", "r1", 1001).node("n2", "r2", 2001);
    let row = &cluster.rules().fit(&shape("gpus=2"), &TimeLimits).unwrap().rows[0];
    assert_eq!((row.exists, row.free, row.now), (Some(1500), Some(1500), Some(1500)));
}

#[test]
fn without_nodes_or_pods_a_topologys_start_is_unknown() {
    for plural in ["nodes", "pods", "topologies"] {
        let cluster = racks().pending("twin", 4).refuses(plural);
        let (rules, row) = (cluster.rules(), fit(&cluster, &gang(1, 1, HOST)));
        assert!(row.now.is_none() && matches!(row.start, Some(Start::Unknown(_))), "{plural}");
        assert_eq!(planned(&*rules, "twin").0, None);
        assert!(has_note(rules.snapshot(), plural), "{:?}", rules.snapshot().notes);
    }
}

#[test]
fn without_a_topology_kueue_admits_by_quota_and_the_nodes_are_only_reported() {
    let fits = TestCluster::default()
        .queue("q", 8)
        .node("n1", "r1", 3)
        .rules()
        .fit(&shape("gpus=2"), &TimeLimits)
        .unwrap();
    assert_eq!((fits.rows[0].now, fits.rows[0].details.get(Key::<u64>::new("on_nodes"))), (Some(4), Some(1)));
    assert!(fits.notes.iter().any(|note| note.text.contains("would wait for a node")));
}

#[test]
fn an_admitted_workload_has_not_started_while_its_pods_are_pending() {
    let refusal = json!([{"type": "PodScheduled", "status": "False", "message": "0/4 nodes are available."}]);
    let owner = json!([{"apiVersion": "batch/v1", "kind": "Job", "name": "train"}]);
    let cluster = TestCluster::default().queue("q", 4).node("n1", "r1", 4).running("w", 4).limit(60);
    let cluster =
        cluster.set("/metadata/ownerReferences", owner.clone()).pending("next", 4).add(pod("p0", None, 2));
    let cluster = cluster.set("/metadata/ownerReferences", owner.clone()).set("/status/conditions", refusal);
    let rules = cluster.rules();
    let train = job(rules.snapshot(), "train");
    assert_eq!((train.state, train.started), (JobState::Blocked, None));
    let obstacles = rules.explain(index_of(rules.snapshot(), "train"), &TimeLimits).obstacles;
    assert_eq!(
        obstacles[0].text,
        "It is admitted, but has 1 Pending pod and 0 running: 0/4 nodes are available."
    );
    assert_eq!(planned(&*rules, "next").0, Some(60));

    let rules = cluster.add(pod("p1", Some("n1"), 2)).set("/metadata/ownerReferences", owner).rules();
    let train = job(rules.snapshot(), "train");
    assert_eq!((train.state, train.reason.clone().unwrap().code), (JobState::Running, Code::PodsPending));
}

#[test]
fn an_anonymized_capture_places_pods_alike_and_names_nothing() {
    let capture = fragmented().add(gang(2, 4, "rack")).capture();
    let hidden = Kueue::default().anonymize(&capture, &mut Pseudonyms::default()).unwrap();
    for reply in &hidden.replies {
        let text = reply.json::<Value>().unwrap().to_string();
        assert!(
            ["\"n1", "\"r1", "\"rack", "other", "secret"].iter().all(|name| !text.contains(name)),
            "{text}"
        );
    }
    let rules = parse(&hidden);
    let waiting = rules.snapshot().jobs.iter().find(|job| job.state == JobState::Waiting).unwrap();
    assert_eq!(
        (planned(&*rules, &waiting.name).0, rules.snapshot().pools[0].capacity.free),
        (Some(600), Some(10))
    );
}
