//! Which pools there are, and who is in them.

use github_stand_in::Runner;
use qlens_model::Basis;

use crate::lab::*;

const FLAT: &str =
    "h100:\n- 'east_00'\n- 'east_01'\n- west_0\nmulti:\n- east_01\neast:\n- east_00\n- east_01\n- gone_9\n";
const NESTED: &str = "\u{feff}labels:\r\n  h100: [east_00, east_01, west_0]\r\n  multi: [east_01]\r\n  east: [east_00]\r\n  \
    cluster:east: [east_01, gone_9]\r\nhardware:\r\n  cluster:east: {gpus-per-node: 8, dram: 2_000_000}\r\n";

fn fleet() -> Lab {
    let lab = Lab::new();
    lab.runner(Runner::new("east_00", &["slurm", "H100", "cluster:east", "east_00"]).busy());
    lab.runner(Runner::new("east_01", &["slurm", "h100", "cluster:east", "multi", "east_01"]).busy());
    lab.runner(Runner::new("west_0", &["slurm", "h100", "west_0", "west"]).busy());
    lab
}

#[test]
fn both_layouts_of_the_pools_file_give_the_same_pools() {
    let commented = FLAT.replace("multi:\n", &format!("multi:\n{}", "# - retired\n".repeat(40)));
    for text in [FLAT, NESTED, &commented] {
        let mut lab = fleet();
        lab.settings.pools_file = Some(lab.write("runners.yaml", text));
        lab.queue("cluster", &["self-hosted", "cluster:east"], 60);
        lab.queue("pinned", &["east_00"], 60);
        lab.queue("narrow", &["h100", "multi"], 60);
        let snapshot = lab.snapshot();
        assert_eq!(pool_names(&snapshot), ["east", "h100", "multi"]);
        assert_eq!(Vec::from_iter(snapshot.pools.iter().map(|pool| pool.capacity.total.unwrap())), [2, 3, 1]);
        assert_eq!(Vec::from_iter(pool(&snapshot, "multi").overlaps.iter()), ["east", "h100"]);
        let pools = ["cluster", "pinned", "narrow"].map(|name| job(&snapshot, name).places[0].pool.as_str());
        assert_eq!(pools, ["east", "east", "multi"]);
        assert_says(&notes(&snapshot), "not registered, so not counted: gone_9");
    }
}

#[test]
fn labels_alone_give_pools_and_invent_none() {
    let lab = fleet();
    lab.runner(Runner::new("amd", &["slurm", "mi300x", "amd"]));
    lab.queue("plain", &["self-hosted", "Linux", "X64", "H100"], 60);
    lab.queue("pinned", &["self-hosted", "west_0"], 60);
    lab.queue("both", &["h100", "cluster:east"], 60);
    let snapshot = lab.snapshot();
    assert_eq!(pool_names(&snapshot), ["east", "east+h100", "h100", "mi300x", "multi", "west"]);
    let pools = ["plain", "pinned", "both"].map(|name| job(&snapshot, name).places[0].pool.as_str());
    assert_eq!(pools, ["h100", "west", "east+h100"]);
    assert_eq!(pool(&snapshot, "east+h100").capacity.total, Some(2));
}

#[test]
fn a_pool_has_every_runner_with_its_label_before_any_job_asks_for_it() {
    let lab = fleet();
    lab.runner(Runner::new("plain", &["slurm"]));
    assert_eq!(pool(&lab.snapshot(), "slurm").capacity.total, Some(4));
}

#[test]
fn a_controller_s_labels_are_ignored_and_give_the_order() {
    let mut lab = fleet();
    lab.settings.pools.insert("h100".into(), vec!["east_00".into(), "east_01".into(), "west_0".into()]);
    lab.queue("old", &["h100", "ci-job-1.25-0123456789abcdef0123456789abcdef", "ci-attempt-1"], 900);
    lab.queue("urgent", &["h100", "ci-job-1.4-fedcba9876543210fedcba9876543210", "ci-attempt-1"], 100);
    assert_says(&job(&lab.snapshot(), "old").reason.as_ref().unwrap().text, "set ignore_labels");

    lab.settings.ignore_labels = vec!["ci-attempt-.*".into()];
    lab.settings.priority_label = Some("ci-job-([0-9.]+)-.*".into());
    let snapshot = lab.snapshot();
    assert_eq!(job(&snapshot, "urgent").places[0].position, Some((1, Basis::Derived)));
    assert_eq!((position(&snapshot, "old"), reason(&snapshot, "old")), (Some(2), "runners_busy"));
    assert_eq!(pool_names(&snapshot), ["h100"]);
}

#[test]
fn a_scale_set_is_known_by_its_runners_names() {
    let lab = Lab::new();
    lab.runner(Runner::new("gpu-set-ab1cd-runner-xy2zw", &[]).unlabelled().busy());
    lab.add(lab.job("first", &["gpu-set"], 90).running("gpu-set-ab1cd-runner-xy2zw", lab.api.ago(60)));
    lab.queue("second", &["gpu-set"], 90);
    lab.queue("by group", &[], 90);
    let snapshot = lab.snapshot();
    assert_eq!(
        (diagnosis(&snapshot, "gpu-set"), pool(&snapshot, "gpu-set").capacity.busy),
        ("scaling", Some(1))
    );
    assert_eq!((diagnosis(&snapshot, "unlabelled"), reason(&snapshot, "by group")), ("unknown", "queued"));
}
