//! The engine on clusters small enough to work out by hand.

mod brute_force;
mod builder;
mod operating;
mod owners;
mod properties;
mod sites;

use jiff::SignedDuration;
use qlens_model::{Arrival, Job, Rules, RunTimes, Scenario, Start, TimeLimits};

use builder::{TestCluster, in_minutes, minutes, shape};

/// Half of the node is free, and the rest comes back in three hours.
fn half_free() -> TestCluster {
    TestCluster::default().node("n1", "gpu:8", "").running("bo", "n1", "--gres=gpu:4 -c2 -t 180")
}

fn now_and_start(cluster: &TestCluster, flags: &str) -> (Option<u64>, Option<i64>) {
    let fit = cluster.fit(flags);
    (fit.now, fit.start.as_ref().and_then(minutes))
}

#[test]
fn a_job_that_backfill_has_not_seen_keeps_its_node_from_a_new_one() {
    let cluster = half_free().pending("bo", "--gres=gpu:8 -t 60");
    assert_eq!(now_and_start(&cluster, "--gres=gpu:1 -t 240"), (Some(0), Some(240)));
    assert_eq!(now_and_start(&cluster, "--gres=gpu:1 -t 180"), (Some(4), Some(0)));
}

#[test]
fn backfills_own_choice_of_nodes_decides_what_starts_now() {
    let cluster = half_free().node("n2", "gpu:8", "").running("bo", "n2", "--gres=gpu:6 -c2 -t 180");
    let cluster = cluster.pending("bo", "--gres=gpu:8 -t 60");
    assert_eq!(cluster.fit("--gres=gpu:1 -t 240").now, Some(2));
    let told = cluster.with("SchedNodes", "n2").with("StartTime", in_minutes(180).as_second());
    assert_eq!(told.fit("--gres=gpu:1 -t 240").now, Some(4));
}

#[test]
fn no_node_is_kept_for_a_start_beyond_the_window() {
    let cluster = half_free().pending("bo", "--gres=gpu:8 -t 60").pending("cy", "--gres=gpu:1 -t 240");
    assert_eq!(cluster.starts(), [Some(180), Some(240)]);
    assert_eq!(cluster.config("SchedulerParameters", "bf_window=120").starts(), [Some(240), Some(0)]);
}

#[test]
fn tasks_and_gpus_on_each_node_count_in_full_against_a_limit() {
    let cluster = TestCluster::default()
        .node("n1", "gpu:8", "")
        .node("n2", "gpu:8", "")
        .qos_limits("GrpTRES=gres/gpu=6");
    let flags = "-n16 --ntasks-per-node=8 --gres=gpu:2 -t 60";
    assert_eq!(now_and_start(&cluster, flags), (Some(1), Some(0)));
    let queued = cluster.pending("ada", flags).pending("ada", flags);
    assert_eq!(queued.starts(), [Some(0), Some(60)]);
    assert_eq!(queued.build().snapshot().jobs[0].gpus, Some(4));
}

#[test]
fn a_node_counts_once_against_a_limit_and_a_model_holds_only_those_who_name_it() {
    let cluster = TestCluster::default().node("n1", "gpu:a100:4", "").node("n2", "gpu:a100:4", "");
    assert_eq!(cluster.clone().qos_limits("GrpTRES=node=1").fit("--gres=gpu:1 -t 5").now, Some(4));
    let by_model = cluster.qos_limits("GrpTRES=gres/gpu:a100=2");
    assert_eq!(
        ["gpu:a100:1", "gpu:1"].map(|gres| by_model.fit(&format!("--gres={gres} -t 5")).now),
        [Some(2), Some(8)]
    );
}

#[test]
fn reserved_cores_and_magnetic_reservations_serve_their_own_jobs() {
    let node = TestCluster::default().node("n1", "gpu:4", "");
    let cores = node.clone().reservation("r", [-60, 600], "Nodes=n1 CoreCnt=2 Users=ada");
    let (inside, outside) = ("--reservation=r -c4 -t 60", "-c12 -t 60");
    let queued =
        cores.pending("ada", inside).pending("ada", inside).pending("bo", outside).pending("bo", outside);
    assert_eq!(queued.starts(), [Some(0), Some(60), Some(0), Some(60)]);
    let magnetic = node.reservation("r", [-60, 600], "Nodes=n1 Flags=MAGNETIC Users=ada");
    assert_eq!(magnetic.pending("bo", outside).pending("ada", outside).starts(), [Some(600), Some(0)]);
}

/// The first job ends after an hour.
struct EndsEarly;

impl RunTimes for EndsEarly {
    fn real(&self, job: &Job) -> Option<SignedDuration> {
        if job.id == "1" { Some(SignedDuration::from_hours(1)) } else { job.time_limit }
    }
}

#[test]
fn the_controller_plans_by_limits_until_a_job_really_ends() {
    let cluster = half_free().pending("bo", "--gres=gpu:8 -t 60").pending("cy", "--gres=gpu:1 -t 120");
    let starts = cluster.build().plan(Scenario::of(&EndsEarly)).starts;
    // The third is backfilled since the first is to run for three hours, and so delays the second.
    assert_eq!(Vec::from_iter(starts.iter().flatten().map(minutes)), [Some(120), Some(0)]);
}

#[test]
fn an_arrival_is_unknown_until_it_comes_and_then_takes_its_rank() {
    let cluster =
        half_free().pending("bo", "--gres=gpu:8 -t 60").pending("cy", "--gres=gpu:1 -t 120").build();
    let starts = |priority| {
        let real_run_time = Some(SignedDuration::from_mins(20));
        let arrivals =
            &[Arrival { at: in_minutes(10), shape: shape("--gres=gpu:8 -t 30"), priority, real_run_time }];
        let plan = cluster.plan(Scenario { run_times: &TimeLimits, arrivals });
        Vec::from_iter(plan.starts.iter().flatten().chain(&plan.arrivals).filter_map(minutes))
    };
    assert_eq!(starts(None), [180, 0, 240]);
    assert_eq!(starts(Some(5000)), [200, 0, 180]);
}

/// As Slurm 22.05 shows it: one GPU is lent, and nothing says how much of it.
fn with_mps(settings: &str) -> TestCluster {
    let mps = TestCluster::default().node(
        "mps",
        "gpu:v100:1,mps:v100:100",
        &format!("GresUsed=gpu:v100:0(IDX:N/A),mps:v100:1(IDX:0) {settings}"),
    );
    mps.running("bo", "mps", "--gres=mps:40 -c2 -t 60").node("n1", "gpu:a100:4", "")
}

#[test]
fn a_nodes_use_is_worked_out_from_its_jobs() {
    assert_eq!(now_and_start(&with_mps(""), "--gres=mps:30 -t 5"), (Some(2), Some(0)));
    assert_eq!(now_and_start(&with_mps(""), "--gres=mps:70 -t 5"), (Some(0), Some(60)));
}

#[test]
fn a_node_in_doubt_costs_only_the_answers_that_depend_on_it() {
    let cluster =
        with_mps("CPUAlloc=4").pending("ada", "--gres=mps:30 -t 5").pending("ada", "--gres=gpu:a100:4 -t 5");
    let cluster = cluster
        .pending("ada", "--gres=gpu:a100:4 -t 5")
        .with("Reason", "JobHeldUser")
        .with("PriorityLong", 0);
    let plan = cluster.plan();
    assert_eq!(plan[0], Start::Unknown("it depends on the use of mps, which the reply does not give".into()));
    assert_eq!(minutes(&plan[1]), Some(0));
    let advice = cluster.build().explain(3, &TimeLimits).advice.remove(0);
    assert_eq!((advice.command.as_str(), advice.planned_start), ("scontrol release 4", Some(in_minutes(5))));
}

#[test]
fn a_release_is_advised_even_where_the_queue_is_hidden() {
    let cluster =
        half_free().config("PrivateData", "jobs").pending("ada", "-t 5").with("Reason", "JobHeldUser");
    let advice = cluster.build().explain(1, &TimeLimits).advice.remove(0);
    assert_eq!((advice.command.as_str(), advice.planned_start), ("scontrol release 2", None));
}
