//! Files as people save them, and as they share them.

use qlens_kueue::{Kueue, Settings};
use qlens_model::{Needs, Source, Visibility};
use serde_json::json;

use crate::build::{self, GPU, cluster, list, queue, running, workload};
use crate::common::{fixture, has_note, job, parse, positions, saved};

fn error_of(text: &str) -> String {
    Kueue::default().parse(&saved(&[text]), &Needs::present()).err().unwrap().to_string()
}

#[test]
fn every_way_of_saving_gives_the_same_answer() {
    let recording = fixture("fifo-order");
    let all = recording.json("objects.json");
    let items = all["items"].as_array().unwrap();
    let yaml = |value| serde_saphyr::to_string(value).unwrap();
    let forms = [
        yaml(&all),
        format!("\u{feff}# saved on Windows\n{}", yaml(&all)).replace('\n', "\r\n"),
        items.iter().map(|item| format!("---\n{}", yaml(item))).collect(),
        items.iter().map(|item| format!("{item:#}\n")).collect(),
        format!("{all}{all}"),
    ];
    for form in forms {
        let capture = saved(&[&form]);
        assert!(Kueue::default().recognizes(&capture.replies[0].body.head().unwrap()));
        assert_eq!(positions(parse(&capture).snapshot()), recording.positions());
    }
}

#[test]
fn a_long_list_in_yaml_is_read() {
    let item = serde_saphyr::to_string(&[workload("NAME", "q", 1, None)]).unwrap();
    let items: String = (0..8000).map(|index| item.replace("NAME", &format!("w{index}"))).collect();
    let rules = parse(&saved(&[&format!("apiVersion: v1\nitems:\n{items}kind: List\n")]));
    assert_eq!(rules.snapshot().jobs.len(), 8000);
}

#[test]
fn an_empty_list_is_an_empty_queue() {
    for text in [
        "apiVersion: v1\nitems: []\nkind: List\nmetadata:\n  resourceVersion: \"\"\n",
        &list(&[]).to_string(),
    ] {
        assert!(Kueue::default().recognizes(text));
        assert_eq!(parse(&saved(&[text])).snapshot().visibility, Visibility::All);
    }
}

#[test]
fn other_schedulers_replies_are_not_claimed() {
    for text in [
        r#"{"jobs": [{"name": "apiVersion", "comment": "kueue.x-k8s.io/v1beta2"}], "meta": {}}"#,
        r#"{"total_count": 1, "items": [], "jobs": [{"name": "kubectl get workloads.kueue.x-k8s.io"}]}"#,
        "JobId=1 JobName=kueue.x-k8s.io",
        "",
    ] {
        assert!(!Kueue::default().recognizes(text), "{text}");
    }
}

#[test]
fn a_bad_file_names_its_fault() {
    let mut bad =
        build::object("LimitRange", "defaults", json!({"limits": [{"default": {"memory": "4GB"}}]}));
    bad["apiVersion"] = json!("v1");
    assert!(error_of(&list(&[bad]).to_string()).contains("LimitRange defaults: \"4GB\" is not a quantity"));
    assert!(error_of(r#"{"apiVersion":"v1","items":[{"kind":"#).contains("cut short"));
    assert!(
        error_of("apiVersion: v1\nitems:\n- kind: Cohort\n  metadata: {name: a}\n").contains("cut short")
    );
    assert!(error_of(r#"{"kind":"Status","message":"forbidden"}"#).contains("forbidden"));
    assert!(!error_of("apiVersion: v1\npassword: hunter2\nitems: [").contains("hunter2"));
}

#[test]
fn huge_quantities_and_unknown_fields_are_taken_in_stride() {
    let mut huge = workload("huge", "q", 1, None);
    huge["spec"]["fromTheFuture"] = json!({"a": [1]});
    huge["spec"]["podSets"][0]["count"] = json!(2_000_000_000);
    huge["spec"]["podSets"][0]["template"]["spec"]["containers"][0]["resources"]["requests"][GPU] =
        json!("9e99");
    let rules = cluster(&[&queue("q", None, 8)[..], &[huge]].concat());
    assert_eq!(job(rules.snapshot(), "huge").reason.as_ref().unwrap().code.as_ref(), "exceeds_quota");
}

#[test]
fn workloads_alone_still_form_a_line() {
    let rules =
        cluster(&[running("r", "q", 1, None), workload("a", "q", 1, None), workload("b", "other", 1, None)]);
    let place = |name| &job(rules.snapshot(), name).places[0];
    assert_eq!([&place("a").pool, &place("b").pool], ["q", "default/other"]);
    assert_eq!(place("a").position.unwrap().0, 1);
    assert!(rules.snapshot().shares.is_none() && has_note(rules.snapshot(), "no ClusterQueues"));
}

#[test]
fn queues_alone_do_not_look_like_an_empty_line() {
    let capture = saved(&[&list(&queue("q", None, 1)).to_string()]);
    assert_eq!(parse(&capture).snapshot().visibility, Visibility::Nothing);
}

#[test]
fn anonymizing_keeps_the_order_and_drops_the_names() {
    let recording = fixture("why-pending");
    let hidden = Kueue::default().anonymize(&recording.capture(), &mut Default::default()).unwrap();
    let text: String = hidden.replies.iter().map(|reply| reply.text().unwrap() + &reply.file).collect();
    for name in [
        "team-a",
        "outsider",
        "gold",
        "strict-head",
        "drained-job",
        "budget",
        "machine type",
        "trainer",
        "provision",
    ] {
        assert!(!text.contains(name), "{name}");
    }
    let places = |capture| {
        let mut places = Vec::from_iter(positions(parse(capture).snapshot()).into_values());
        places.sort_unstable();
        places
    };
    assert_eq!(places(&hidden), places(&recording.capture()));
}

#[test]
fn bad_settings_are_refused() {
    assert!(serde_json::from_value::<Settings>(json!({"contxt": "a"})).is_err());
    for bad in [json!({"namespace": "../x"}), json!({"resource_weights": {"cpu": -1}})] {
        let source = Kueue::new(serde_json::from_value(bad).unwrap());
        assert!(matches!(
            source.parse(&build::capture(&[]), &Needs::present()),
            Err(qlens_model::Error::Usage(_))
        ));
    }
}

#[test]
fn a_label_that_looks_like_a_huge_number_and_is_shared_by_alias_is_read() {
    let item = |index| {
        let labels = if index == 0 { "&shared {commit: 12e4567}" } else { "*shared" };
        format!(
            "- {{apiVersion: kueue.x-k8s.io/v1beta2, kind: Workload, spec: {{queueName: q, podSets: []}}, \
             metadata: {{name: w{index}, namespace: a, labels: {labels}}}}}\n"
        )
    };
    let items: String = (0..200).map(item).collect();
    assert_eq!(
        parse(&saved(&[&format!("apiVersion: v1\nitems:\n{items}kind: List\n")])).snapshot().jobs.len(),
        200
    );
}
