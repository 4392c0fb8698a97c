//! `status`, `queue`, `why` and `fit` for a changed site, and what `status` says of idle GPUs.

use github_stand_in::{Job, StandIn};
use serde_json::{Value, json};

use crate::ODD_SLURM;
use crate::support::{Finish, Run, Sandbox, assert_has, ci, row, sum};

fn slurm(command: &str) -> Run {
    Sandbox::new().run(&format!("{command} {ODD_SLURM}"))
}

fn hypothetical(run: &Run) -> Value {
    run.exits(0).json()["sources"][0]["hypothetical"].clone()
}

fn h100_starts(run: &Run) -> Value {
    row(hypothetical(run)["starts"].as_array().unwrap(), json!({"pool": "GPUQ", "model": "h100"})).clone()
}

#[test]
fn every_answer_for_a_changed_site_is_marked_and_no_other_is() {
    for command in ["status", "queue", "why 48", "fit", "fit --gres=gpu:h100:4 -t 60"] {
        let changed = format!("{command} --add-nodes h100-01:2");
        slurm(&changed).exits(0).shows("Hypothetical: demo with 2 more nodes like h100-01");
        slurm(&format!("{changed} --format csv")).says("This answer is hypothetical");
        assert!(hypothetical(&slurm(&format!("{command} --json"))).is_null());
    }
}

#[test]
fn a_drain_delays_the_jobs_that_want_the_model_and_more_nodes_hasten_them() {
    let drained = h100_starts(&slurm("queue --remove-nodes h100-01 --json"));
    assert!(
        drained["later"].as_u64() > Some(10)
            && drained["after"]["last"].as_str() > drained["before"]["last"].as_str()
    );
    let run = slurm("status --add-nodes h100-01:2 --json");
    let added = h100_starts(&run);
    assert!(
        added["sooner"].as_u64() > Some(10)
            && added["after"]["last"].as_str() < added["before"]["last"].as_str()
    );
    let total = |run: &Run| row(&run.rows(), json!({"pool": "GPUQ"}))["total"].as_u64().unwrap();
    assert_eq!(total(&run), total(&slurm("status --json")) + 16);
}

#[test]
fn a_hypothetical_answer_has_no_forecast_and_why_gives_both_starts() {
    let real = slurm("why 48 --json").rows().remove(0);
    let run = slurm("why 48 --add-nodes h100-01:2 --json");
    let asked = &hypothetical(&run)["asked"][0];
    assert_eq!(asked["before"]["planned_start"], real["planned_start"]);
    assert_has(&run.rows()[0], json!({"planned_start": asked["after"]["planned_start"], "forecast": null}));
    assert_ne!(asked["after"]["planned_start"], real["planned_start"]);
}

#[test]
fn a_lower_limit_stops_jobs_and_never_lists_them_with_their_owners() {
    let change = "--set qos/normal/MaxTRESPerUser=gres/gpu=4";
    let (before, run) =
        (slurm("queue --never --json").rows(), slurm(&format!("queue --never {change} --json")));
    assert!(
        run.rows().iter().all(|job| job["start_condition"]["code"] == "never" && job["user"].is_string())
    );
    assert!(
        sum(hypothetical(&run)["starts"].as_array().unwrap(), "stopped") > 0
            && run.rows().len() > before.len()
    );
    slurm(&format!("queue --never {change}"))
        .shows("can no longer start")
        .shows("will never start as submitted: lab-");
}

#[test]
fn a_weight_moves_each_priority_by_its_factor() {
    let factors = slurm("priority -p GPUQ --json").rows();
    let changed = slurm("queue -p GPUQ --set PriorityWeightFairshare=0 --json").rows();
    let mut compared = 0;
    for job in changed.iter().filter(|job| job["position"].is_u64()) {
        let Some(known) = factors.iter().find(|known| known["id"] == job["id"]) else { continue };
        let expected = known["total"].as_f64().unwrap() - known["factors"]["fair_share"].as_f64().unwrap();
        assert!((job["priority"].as_f64().unwrap() - expected.max(1.0)).abs() <= 2.0, "{job}\n{known}");
        compared += 1;
    }
    assert!(compared > 50);
}

#[test]
fn what_is_not_modelled_or_does_not_exist_is_refused_by_name() {
    for (change, said) in [
        ("--set KillWait=5", r#"does not model "KillWait""#),
        ("--set SchedulerParameters=bf_yield_sleep=5", r#"does not model "bf_yield_sleep""#),
        ("--set qos/normal/Description=x", r#"does not model "Description""#),
        ("--set qos/nope/Priority=1", r#"there is no QOS "nope""#),
        ("--set account/nope/GrpJobs=1", r#"there is no account "nope""#),
        ("--set qos/normal/GrpTRES=gpu=1", r#"no node has a TRES "gpu""#),
        ("--set partition/GPUQ/MaxTime=soon", "give a time"),
        ("--set PriorityWeightAge=-3", "give a whole number"),
        ("--set PriorityWeightAge", "give KEY=VALUE"),
        ("--remove-nodes h100-[01-99]", "there is no node"),
        ("--add-nodes h100-01", "give NODE:N"),
        ("--add-nodes h100-01:1,2", "only `simulate` compares"),
        ("--add-runners gpu:1", "applies to none of these sources"),
    ] {
        slurm(&format!("status {change}")).exits(2).says(said);
    }
}

const QUEUE: &str = "
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: team}
spec:
  namespaceSelector: {}
  resourceGroups:
  - coveredResources: [nvidia.com/gpu]
    flavors: [{name: a100, resources: [{name: nvidia.com/gpu, nominalQuota: QUOTA}]}]
";

/// Of six GPUs, one workload holds four, and another waits for four.
fn kueue() -> Sandbox {
    let object = |kind, name, rest: &str| {
        format!(
            "---\napiVersion: kueue.x-k8s.io/v1beta2\nkind: {kind}\nmetadata: {{name: {name}, namespace: ml, creationTimestamp: '2026-12-25T11:00:00Z'}}\n{rest}\n"
        )
    };
    let spec = "spec: {queueName: q, maximumExecutionTimeSeconds: 7200, podSets: [{name: main, count: 1, template: {spec: {containers: [{resources: {requests: {nvidia.com/gpu: 4}}}]}}}]}";
    let holds = "status: {admission: {clusterQueue: team, podSetAssignments: [{name: main, count: 1, flavors: {nvidia.com/gpu: a100}, resourceUsage: {nvidia.com/gpu: 4}}]}, conditions: [{type: Admitted, status: 'True', lastTransitionTime: '2026-12-25T11:00:00Z'}]}";
    let objects = [
        QUEUE.replace("QUOTA", "6"),
        object("ResourceFlavor", "a100", ""),
        object("LocalQueue", "q", "spec: {clusterQueue: team}"),
        object("Workload", "runs", &format!("{spec}\n{holds}")),
        object("Workload", "waits", spec),
    ];
    let sandbox = Sandbox::new();
    sandbox.write("objects.yaml", objects.concat());
    sandbox
}

const KUEUE: &str = "--from objects.yaml --now 2026-12-25T12:00:00Z";

#[test]
fn more_quota_admits_a_workload_and_a_misspelt_field_is_refused() {
    let sandbox = kueue();
    let apply = |document: String| {
        sandbox.write("new.yaml", document).run(&format!("why waits {KUEUE} --apply new.yaml"))
    };
    apply(QUEUE.replace("QUOTA", "8")).exits(0).shows("This job starts now, not 13:00.");
    apply(QUEUE.replace("QUOTA", "2")).exits(0).shows("1 job can no longer start.");
    apply(QUEUE.replace("QUOTA", "8, borowingLimit: 1"))
        .exits(2)
        .says("does not model spec.resourceGroups.flavors.resources.borowingLimit");
    apply("kind: Deployment\nmetadata: {name: x}".into()).exits(2).says("a change to a Deployment");
}

#[test]
fn too_little_quota_is_a_shortage_and_not_fragmentation() {
    let rows = kueue().rows(&format!("status {KUEUE}"));
    assert_has(&rows[0], json!({"wanted": 4, "diagnosis": {"code": "shortage"}}));
    assert_has(&rows[0]["idle"][0], json!({"cause": "fragmented", "model": "a100", "gpus": 2}));
    assert_eq!(rows[0]["parts"][0]["wanted"], 4);
}

#[test]
fn one_more_runner_starts_one_waiting_job() {
    let api = StandIn::start();
    ci::occupy(&api, "r1", "gpu", 600);
    let jobs = [900, 800].map(|age_s| ci::add(&api, Job::new("test", &["gpu"], api.ago(age_s))));
    let command = format!("queue --repo {} --add-runners gpu:1 --json", ci::REPO);
    let run = ci::on(&api, &mut Sandbox::new().command(&command)).finish();
    let start = |job: &String| row(&run.rows(), json!({"id": job}))["planned_start"].clone();
    assert_eq!(jobs.each_ref().map(start), [run.json()["taken_at"].clone(), Value::Null]);
}

#[test]
fn idle_gpus_add_up_for_each_model_of_each_pool() {
    let pools = Sandbox::new().rows("status --from odd");
    let pools = Vec::from_iter(pools.iter().filter(|pool| pool["idle"].is_array()));
    assert!(pools.len() > 4);
    for pool in pools {
        let mut idle = 0;
        for part in pool["parts"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|part| !part["name"].as_str().unwrap().contains("g."))
        {
            let own = Vec::from_iter(
                pool["idle"].as_array().unwrap().iter().filter(|one| one["model"] == part["name"]).cloned(),
            );
            assert_eq!(
                sum(&own, "gpus"),
                part["total"].as_u64().unwrap().saturating_sub(part["busy"].as_u64().unwrap()),
                "{pool}"
            );
            idle += sum(&own, "gpus");
        }
        assert_eq!(idle, sum(pool["idle"].as_array().unwrap(), "gpus"));
    }
}
