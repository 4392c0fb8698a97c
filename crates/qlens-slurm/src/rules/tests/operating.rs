//! Idle GPUs, fair share and simulations.

use jiff::SignedDuration;
use qlens_model::{IdleCause, JobKind, Needs, Rules, SimulatedJob, SimulatedStart, Simulation, SiteChange};

use super::builder::{TestCluster, in_minutes, minutes};
use crate::cluster::Cluster;
use crate::formats::Records;
use crate::rules::fair_share::FairShareTree;

fn idle(cluster: &TestCluster) -> Vec<(IdleCause, u64, String)> {
    let rules = cluster.build();
    let idle = rules.snapshot().pools[0].idle.iter().flatten();
    idle.map(|one| (one.cause, one.gpus, one.culprits.join(", "))).collect()
}

#[test]
fn each_cause_of_an_idle_gpu_has_its_case() {
    let node = || TestCluster::default().node("n1", "gpu:v100:8", "");
    let half = || node().running("bo", "n1", "--gres=gpu:v100:4 -c2 -t 180");
    let one = |cause, gpus, culprit: &str| vec![(cause, gpus, culprit.to_owned())];
    assert_eq!(idle(&half()), one(IdleCause::NoDemand, 4, ""));

    let full = half().node("n2", "gpu:h100:1", "").running("bo", "n2", "--gres=gpu:h100:1 -t 60");
    assert_eq!(idle(&full.pending("cy", "--gres=gpu:h100:1 -t 60")), one(IdleCause::UnwantedModel, 4, ""));

    let large = || half().pending("cy", "--gres=gpu:8 -t 60");
    assert_eq!(idle(&large()), one(IdleCause::Fragmented, 4, ""));
    assert_eq!(idle(&large().pending("di", "--gres=gpu:1 -t 600")), one(IdleCause::Planned, 4, "job 2 (cy)"));

    let greedy = half().running("di", "n1", "-c14 -t 60");
    assert_eq!(idle(&greedy), one(IdleCause::Stranded, 4, "job 2 (di)"));

    let held = half().pending("bo", "--gres=gpu:4 -t 60").with("Reason", "QOSMaxGRESPerUser");
    assert_eq!(idle(&held), one(IdleCause::Limit, 4, "QOSMaxGRESPerUser for bo"));

    let reserved = |from| {
        node().reservation("class", [from, 600], "Nodes=n1 Users=cy").pending("bo", "--gres=gpu:1 -t 60")
    };
    assert_eq!(
        [-5, 30].map(|from| idle(&reserved(from))),
        [(); 2].map(|()| one(IdleCause::Reserved, 8, "class"))
    );

    let broken = TestCluster::default().node("n1", "gpu:8", "State=IDLE+DRAIN");
    assert_eq!(idle(&broken), one(IdleCause::OutOfService, 8, "drained"));
}

#[test]
fn a_lifted_limit_frees_the_job_that_slurm_holds_for_it() {
    let cluster = TestCluster::default().node("n1", "gpu:8", "").qos_limits("GrpTRES=gres/gpu=4(4)");
    let cluster = cluster
        .running("bo", "n1", "--gres=gpu:4 -t 180")
        .pending("bo", "--gres=gpu:4 -t 60")
        .with("Reason", "QOSGrpGRES");
    let start = |limit: &str| {
        let change = SiteChange::Set { key: "qos/normal/GrpTRES".into(), value: format!("gres/gpu={limit}") };
        let rules = cluster.build().changed(&change).unwrap().unwrap();
        minutes(rules.plan(qlens_model::Scenario::of(&qlens_model::TimeLimits)).starts[1].as_ref().unwrap())
    };
    assert_eq!(["4", "7", "8", "-1"].map(start), [Some(180), Some(180), Some(0), Some(0)]);
}

#[test]
fn the_factors_of_a_recorded_tree_are_slurms_own() {
    let capture = crate::demo::capture();
    let cluster = Cluster::new(Records::read(&capture).unwrap(), &capture, &Needs::present()).unwrap();
    let tree = FairShareTree::new(cluster.shares.as_deref().unwrap());
    let factors = tree.factors(true);
    assert!(tree.users.len() > 5);
    for (user, node) in &tree.users {
        assert!((factors[*node] - cluster.fair_shares[user]).abs() < 1e-5, "{user:?}: {}", factors[*node]);
    }
}

/// Each job is its GPUs, QOS, arrival, limit and run, in minutes. Gives each start, in whole minutes.
fn simulated(cluster: &TestCluster, jobs: &[(u64, &str, i64, i64, i64)]) -> Vec<Option<i64>> {
    let from = in_minutes(-1000);
    let kinds = Vec::from_iter(jobs.iter().map(|&(gpus, qos, _, limit, _)| JobKind {
        pool: "p".into(),
        qos: Some(qos.into()),
        gpus: Some(gpus),
        time_limit: Some(SignedDuration::from_mins(limit)),
        ..JobKind::default()
    }));
    let jobs = Vec::from_iter(jobs.iter().enumerate().map(|(kind, &(_, _, arrives, _, run))| SimulatedJob {
        kind,
        listed: None,
        priority: None,
        arrives: from + SignedDuration::from_mins(arrives),
        started: None,
        run_time: SignedDuration::from_mins(run),
    }));
    let simulation =
        Simulation { from, until: in_minutes(0), kinds: &kinds, jobs: &jobs, progress: &|_| true };
    let start = |start| {
        if let SimulatedStart::At(start) = start { Some(start.duration_since(from).as_mins()) } else { None }
    };
    cluster.build().simulate(&simulation).unwrap().starts.into_iter().map(start).collect()
}

#[test]
fn backfill_goes_by_limits_and_starts_by_real_ends() {
    let node = || TestCluster::default().node("n1", "gpu:8", "");
    let jobs = [
        (4, "normal", 0, 100, 50),
        (8, "normal", 1, 60, 60),
        (1, "normal", 2, 200, 5),
        (1, "normal", 3, 20, 10),
        (9, "normal", 4, 1, 1),
    ];
    assert_eq!(simulated(&node(), &jobs), [Some(0), Some(50), Some(110), Some(3), None]);
    assert_eq!(simulated(&node().config("SchedulerType", "sched/builtin"), &jobs)[3], Some(110));
}

#[test]
fn a_preempted_job_comes_back_for_the_rest_of_its_run() {
    let cluster = TestCluster::default()
        .node("n1", "gpu:8", "")
        .config("PreemptType", "preempt/qos")
        .config("PreemptMode", "REQUEUE");
    let cluster = cluster.reply("Name|Flags|Preempt|GraceTime\nnormal|||00:00:00\nowner||normal|00:00:00\n");
    let jobs = [(8, "normal", 0, 100, 50), (8, "owner", 10, 60, 20), (8, "normal", 11, 60, 5)];
    assert_eq!(simulated(&cluster, &jobs), [Some(0), Some(10), Some(70)]);
}
