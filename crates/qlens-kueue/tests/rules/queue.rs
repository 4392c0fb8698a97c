//! Positions, sizes, pools and shares.

use qlens_kueue::{Kueue, Settings, Transformation};
use qlens_model::{Basis, JobState, Key, Needs, Source};
use serde_json::json;

use crate::build::{self, cluster, object, queue, workload};
use crate::common::{fixture, has_note, job, parse, positions, saved, weighted};

#[test]
fn derived_positions_are_kueues() {
    for name in ["fifo-order", "evictions", "why-pending"] {
        assert_eq!(positions(fixture(name).rules().snapshot()), fixture(name).positions(), "{name}");
    }
}

#[test]
fn admission_fair_sharing_needs_its_weights() {
    let recording = fixture("admission-fair-sharing");
    let rules = weighted().parse(&recording.capture(), &Needs::present()).unwrap();
    assert_eq!(positions(rules.snapshot()), recording.positions());
    assert!(!has_note(rules.snapshot(), "is uncertain"));
    assert!(has_note(recording.rules().snapshot(), "is uncertain"));
}

#[test]
fn kueues_own_positions_beat_the_rules() {
    let recording = fixture("admission-fair-sharing");
    let mut capture = recording.capture();
    capture.replies.extend(saved(&[&recording.text("visibility.json")]).replies);
    let rules = parse(&capture);
    assert_eq!(positions(rules.snapshot()), recording.positions());
    assert!(!has_note(rules.snapshot(), "is uncertain"));
}

#[test]
fn the_rules_continue_a_list_that_was_cut() {
    let item = json!({"metadata": {"name": "a"}, "localQueueName": "q", "positionInClusterQueue": 0});
    let mut capture = build::capture(
        &[&queue("q", None, 0)[..], &["a", "b"].map(|name| workload(name, "q", 1, None))].concat(),
    );
    capture
        .replies
        .extend(saved(&[&json!({"kind": "PendingWorkloadsSummary", "items": [item]}).to_string()]).replies);
    let rules = parse(&capture);
    let places = ["a", "b"].map(|name| job(rules.snapshot(), name).places[0].position.unwrap());
    assert_eq!(places, [(1, Basis::Scheduler), (2, Basis::Derived)]);
}

#[test]
fn workloads_out_of_line_are_blocked() {
    let rules = fixture("evictions").rules();
    for (name, code) in [
        ("pods-never-ready", "backoff"),
        ("holds-quota-awaits-check", "admission_check"),
        ("ran-out-of-time", "deactivated"),
    ] {
        let job = job(rules.snapshot(), name);
        assert_eq!(
            (job.state, job.places[0].position, job.reason.as_ref().unwrap().code.as_ref()),
            (JobState::Blocked, None, code)
        );
    }
}

#[test]
fn a_finished_workload_has_ended_though_it_is_still_admitted() {
    let rules = fixture("fifo-order").rules();
    let ended: Vec<_> = rules.snapshot().jobs.iter().filter(|job| job.state == JobState::Ended).collect();
    assert_eq!(ended.len(), 1);
    assert!(
        ended[0].submitted <= ended[0].started
            && ended[0].started <= ended[0].ended
            && ended[0].started.is_some()
    );
}

#[test]
fn sizes_from_templates_are_the_ones_that_kueue_reports() {
    let recording = fixture("requests");
    let mut objects = recording.json("objects.json")["items"].as_array().unwrap().clone();
    objects
        .iter_mut()
        .filter(|object| object["kind"] == "Workload")
        .for_each(|object| object["status"] = json!({}));
    objects.push(json!({"kind": "RuntimeClass", "metadata": {"name": "sandbox"},
        "overhead": {"podFixed": {"cpu": "100m", "memory": "64Mi"}}}));
    let rule = |input: &str, replace, each: &str| Transformation {
        multiply_by: None,
        input: input.into(),
        replace,
        outputs: [("example.com/gpu-memory".into(), each.into())].into(),
    };
    let source = Kueue::new(Settings {
        exclude_resource_prefixes: vec!["rdma.example.com/".into()],
        transformations: vec![
            rule("nvidia.com/mig-1g.10gb", true, "10Gi"),
            rule("nvidia.com/gpu", false, "80Gi"),
        ],
        ..Settings::default()
    });
    let (reported, computed) =
        (recording.rules(), source.parse(&build::capture(&objects), &Needs::present()).unwrap());
    let waiting: Vec<_> =
        reported.snapshot().jobs.iter().filter(|job| job.state == JobState::Waiting).collect();
    assert_eq!(waiting.len(), 8);
    for expected in waiting {
        let requests =
            job(computed.snapshot(), &expected.id).details.get(Key::<serde_json::Value>::new("requests"));
        assert_eq!(
            requests,
            expected.details.get(Key::<serde_json::Value>::new("requests")),
            "{}",
            expected.id
        );
    }
    let shrunk = job(reported.snapshot(), "reclaimable-roomy");
    assert_eq!((shrunk.gpus, shrunk.pods), (Some(3), Some(3)));
}

#[test]
fn shares_are_exact_through_a_tree() {
    let recording = fixture("fair-tree");
    assert!(recording.check_shares(recording.rules().snapshot()) > 10);
}

#[test]
fn a_stale_share_is_shown_beside_the_true_one() {
    let rules = fixture("fair-overcommitted-stale").rules();
    let stale = |share: &&qlens_model::Share| share.details.get(Key::<u64>::new("published")) == Some(69);
    let share = rules.snapshot().shares.iter().flatten().find(stale).unwrap();
    assert_eq!(share.share, Some(1000.0 / 3.0));
    assert!(share.details.columns().contains(&("PUBLISHED".into(), "69".into())));
    assert!(!format!("{:?}", rules.snapshot().shares).contains("9223372036854775807"));
}

#[test]
fn the_demo_has_lines_borrowing_and_shares() {
    let rules = parse(&crate::nine_queues());
    let snapshot = rules.snapshot();
    let half = snapshot.shares.iter().flatten().find(|share| share.name == "half").unwrap();
    assert_eq!((half.share, half.dominant_resource.as_deref()), (Some(361.1111111111111), Some("cpu")));
    let pool = snapshot.pools.iter().find(|pool| pool.name == "half").unwrap();
    assert_eq!((pool.capacity.total, pool.capacity.busy), (Some(2), Some(5)));
    assert_eq!(pool.details.get(Key::<u64>::new("borrowed")).unwrap(), 3);
    assert!(snapshot.jobs.iter().any(|job| job.user == snapshot.me && job.places[0].position.is_some()));
}

#[test]
fn pools_are_diagnosed_by_kueues_rules() {
    let rules = fixture("why-pending").rules();
    let pool = |name| rules.snapshot().pools.iter().find(|pool| pool.name == name).unwrap();
    let codes = ["strict", "held", "no-flavor", "main"]
        .map(|name| pool(name).diagnosis.as_ref().unwrap().code.as_ref());
    assert_eq!(codes, ["head_blocks", "down", "down", "fragmented"]);
    assert_eq!((pool("capped").capacity.free, pool("lender").capacity.free), (Some(0), Some(7)));
}

#[test]
fn a_cohort_cycle_is_named_and_spares_other_queues() {
    let cohorts =
        [("x", "y"), ("y", "x")].map(|(name, parent)| object("Cohort", name, json!({"parentName": parent})));
    let rules = cluster(
        &[&cohorts[..], &queue("q", Some("x"), 4), &queue("r", None, 4), &[workload("w", "q", 1, None)]]
            .concat(),
    );
    let snapshot = rules.snapshot();
    assert!(job(snapshot, "w").reason.as_ref().unwrap().text.contains("cohorts x and y form a cycle"));
    let share = |name| snapshot.shares.iter().flatten().find(|share| share.name == name).unwrap().share;
    assert_eq!((share("q"), share("r")), (None, Some(0.0)));
}

#[test]
fn an_owner_label_names_the_user() {
    let mut mine = workload("mine", "q", 1, None);
    mine["spec"]["podSets"][0]["template"]["metadata"] = json!({"labels": {"owner": "ada"}});
    let settings =
        Settings { owner_label: Some("owner".into()), owner: Some("ada".into()), ..Settings::default() };
    let capture = build::capture(&[mine, workload("other", "q", 1, None)]);
    let rules = Kueue::new(settings).parse(&capture, &Needs::present()).unwrap();
    let is_mine = ["mine", "other"].map(|name| job(rules.snapshot(), name).user == rules.snapshot().me);
    assert_eq!(is_mine, [true, false]);
}
