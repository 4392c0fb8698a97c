//! What sites set up: preemption, priorities, backfill's reach, budgets and the network.

use qlens_model::{Code, Rules, Scenario, Start, TimeLimits};

use super::builder::{NOW, TestCluster, in_minutes, minutes};
use super::now_and_start;

/// Partition `p` is the owner's. Jobs 1, 2 and 3 borrow its one node, with 2, 4 and 2 GPUs.
fn condo(scavenge: &str) -> TestCluster {
    let site = TestCluster::default()
        .config("PreemptType", "preempt/partition_prio")
        .config("PreemptMode", "REQUEUE")
        .partition("p", "PriorityTier=10 PreemptMode=OFF")
        .partition("low", scavenge)
        .node("n1", "gpu:8", "");
    [2, 4, 2].iter().fold(site, |site, gpus| {
        site.running("bo", "n1", &format!("-p low --gres=gpu:{gpus} -c2 -t600")).with("Requeue", 1)
    })
}

#[test]
fn an_owner_starts_now_by_preempting_only_those_that_it_needs() {
    let site = condo("PreemptMode=REQUEUE");
    let fit = site.fit("--gres=gpu:4 -t60");
    assert_eq!((fit.free, fit.now, &fit.preempts[..]), (Some(0), Some(2), &["2".to_owned()][..]));
    assert_eq!(site.fit("--gres=gpu:2 -t60").preempts, ["1"]);
    assert_eq!(now_and_start(&site, "-p low --gres=gpu:1 -t60"), (Some(0), Some(600)));
    assert_eq!(now_and_start(&condo("PreemptMode=OFF"), "--gres=gpu:1 -t60"), (Some(0), Some(600)));
}

#[test]
fn grace_and_exempt_times_delay_a_preemptor_and_suspension_frees_no_gpu() {
    let start = |site: TestCluster| now_and_start(&site, "--gres=gpu:4 -t60");
    assert_eq!(start(condo("PreemptMode=CANCEL GraceTime=300")), (Some(0), Some(5)));
    assert_eq!(
        start(condo("PreemptMode=CANCEL").config("PreemptExemptTime", "02:00:00")),
        (Some(0), Some(120))
    );
    assert_eq!(start(condo("PreemptMode=SUSPEND")), (Some(0), Some(600)));
}

#[test]
fn a_requeued_victim_returns_to_the_plan_and_a_cancelled_one_does_not() {
    let queued =
        |mode| condo(mode).pending("ada", "--gres=gpu:4 -t60").pending("cy", "-p low --gres=gpu:4 -t30");
    assert_eq!(queued("PreemptMode=CANCEL").starts(), [Some(0), Some(60)]);
    assert_eq!(queued("PreemptMode=REQUEUE").starts(), [Some(0), Some(600)]);

    let rules = queued("PreemptMode=REQUEUE").build();
    assert_eq!(rules.plan(Scenario::of(&TimeLimits)).preempts, [(3, vec![1])].into());
    assert!(rules.explain(3, &TimeLimits).obstacles.iter().any(|obstacle| obstacle.code == Code::Preempts));
    assert_eq!(
        rules.snapshot().jobs[0].preemptible.as_ref().unwrap().text,
        "Jobs in p may preempt it, and it is then requeued."
    );
}

/// The one node is taken for an hour.
fn weighted(weights: &[(&str, &str)]) -> TestCluster {
    let site = TestCluster::default().config("PriorityType", "priority/multifactor");
    let site = weights.iter().fold(site, |site, (key, value)| site.config(key, value));
    site.node("n1", "gpu:8", "").running("bo", "n1", "--gres=gpu:8 -t60")
}

#[test]
fn a_new_job_takes_the_place_that_its_priority_gives_it() {
    let site = weighted(&[("PriorityWeightAge", "0"), ("PriorityWeightJobSize", "1600")])
        .pending("cy", "--gres=gpu:8 -t120");
    let ranked = |flags: &str| {
        let fit = site.fit(&format!("--gres=gpu:8 -t30 {flags}"));
        (fit.priority, fit.position, fit.start.as_ref().and_then(minutes))
    };
    // The job that waits has 998.
    assert_eq!(ranked("-c8"), (Some(1200), Some(1), Some(60)));
    assert_eq!(ranked("-c2"), (Some(900), Some(2), Some(180)));
    assert_eq!(ranked("-c8 --nice=5000"), (Some(1), Some(2), Some(180)));
}

#[test]
fn a_job_that_still_gains_by_age_overtakes_one_that_no_longer_does() {
    let site = |max_age| {
        let site = weighted(&[("PriorityWeightAge", "1000"), ("PriorityMaxAge", max_age)]);
        let old = site.pending("cy", "--gres=gpu:8 -t120").with("AccrueTime", NOW - 86_400);
        old.pending("di", "--gres=gpu:8 -t30").with("AccrueTime", NOW)
    };
    assert_eq!(site("7-00:00:00").starts(), [Some(60), Some(180)]);
    assert_eq!(site("1-00:00:00").starts(), [Some(90), Some(60)]);
}

#[test]
fn a_job_that_backfill_does_not_reach_waits_beside_free_room() {
    let site = |key, value| {
        let site = TestCluster::default().config(key, value).node("n1", "gpu:8", "");
        site.running("bo", "n1", "--gres=gpu:4 -t60").pending("ada", "--gres=gpu:8 -t60")
    };
    let start = |key, value| now_and_start(&site(key, value), "--gres=gpu:1 -t30").1;
    assert_eq!(start("SchedulerParameters", "bf_max_job_user=2"), Some(0));
    for limit in ["bf_max_job_user=1", "bf_max_job_part=1", "bf_max_job_assoc=1", "bf_max_job_test=1"] {
        assert_eq!(start("SchedulerParameters", limit), Some(120), "{limit}");
    }
    assert_eq!(start("SchedulerType", "sched/builtin"), Some(120));
}

#[test]
fn a_budget_ends_the_jobs_that_spend_it_unless_limits_are_safe() {
    let site = TestCluster::default().node("n1", "gpu:8", "").qos_limits("GrpTRESMins=gres/gpu=1000(880)");
    let cut_short = site.fit("--gres=gpu:4 -t600").cut_short.unwrap();
    assert!(cut_short.text.contains("after about 30m"), "{cut_short:?}");
    assert_eq!(site.fit("--gres=gpu:4 -t20").cut_short, None);

    let running = site.running("ada", "n1", "--gres=gpu:2 -t600").build();
    let job = &running.snapshot().jobs[0];
    assert_eq!(
        (job.ends_by.unwrap().as_second() - NOW, &job.reason.as_ref().unwrap().code),
        (3600, &Code::Budget)
    );
}

/// Six nodes, of which the first and the fourth are taken for an hour.
fn networked(plugin: &str, topology: &str) -> TestCluster {
    let site = TestCluster::default().config("TopologyPlugin", plugin).reply(topology);
    let site = (1..=6).fold(site, |site, node| site.node(&format!("n{node}"), "gpu:8", ""));
    site.running("bo", "n1", "--gres=gpu:8 -t60").running("bo", "n4", "--gres=gpu:8 -t60")
}

#[test]
fn a_job_stays_under_one_switch_and_waits_for_as_few_leaves_as_it_asks() {
    let leaves =
        "SwitchName=a Level=0 LinkSpeed=1 Nodes=n[1-3]\nSwitchName=b Level=0 LinkSpeed=1 Nodes=n[4-6]\n";
    let apart = networked("topology/tree", leaves);
    assert_eq!(now_and_start(&apart, "-N3 --gres=gpu:8 -t30"), (Some(0), Some(60)));
    assert_eq!(apart.fit("-N4 --gres=gpu:8 -t30").exists, Some(0));

    let joined = networked(
        "topology/tree",
        &format!("{leaves}SwitchName=top Level=1 LinkSpeed=1 Nodes=n[1-6] Switches=a,b\n"),
    );
    assert_eq!(now_and_start(&joined, "-N3 --gres=gpu:8 -t30"), (Some(1), Some(0)));
    assert_eq!(now_and_start(&joined, "-N3 --gres=gpu:8 -t30 --switches=1"), (Some(0), Some(5)));
    let patient = joined.config("SchedulerParameters", "max_switch_wait=86400");
    assert_eq!(now_and_start(&patient, "-N3 --gres=gpu:8 -t30 --switches=1"), (Some(0), Some(60)));
}

#[test]
fn a_job_that_one_block_could_hold_is_not_spread_over_two() {
    let blocks = "BlockName=a BlockIndex=0 Nodes=n[1-3] BlockSize=3\nBlockName=b BlockIndex=1 Nodes=n[4-6] BlockSize=3\n";
    let site = networked("topology/block", blocks);
    assert_eq!(now_and_start(&site, "-N3 --gres=gpu:8 -t30"), (Some(0), Some(60)));
    assert_eq!(now_and_start(&site, "-N4 --gres=gpu:8 -t30"), (Some(1), Some(0)));
}

#[test]
fn one_partitions_objection_rejects_a_job_only_where_all_are_enforced() {
    let site = TestCluster::default().node("n1", "gpu:8", "").partition("short", "MaxTime=01:00:00");
    let starts = |site: &TestCluster| {
        let rows = site.build().fit(&super::shape("-p short,p -t120"), &TimeLimits).unwrap().rows;
        Vec::from_iter(rows.iter().map(|row| matches!(row.start, Some(Start::At(_)))))
    };
    assert_eq!(starts(&site), [false, true]);
    assert_eq!(starts(&site.config("EnforcePartLimits", "ALL")), [false, false]);
}

#[test]
fn a_job_that_is_suspended_completing_or_held_after_its_launch_is_shown_as_that() {
    let site = TestCluster::default().node("n1", "gpu:8", "");
    let site = ["SUSPENDED", "COMPLETING"]
        .iter()
        .fold(site, |site, state| site.running("bo", "n1", "-t60").with("State", state));
    let rules = site
        .pending("ada", "-t60")
        .with("Reason", "launch failed requeued held")
        .with("PriorityLong", 0)
        .build();
    let codes = Vec::from_iter(rules.snapshot().jobs.iter().map(|job| job.reason.clone().unwrap().code));
    assert_eq!(codes, [Code::Suspended, Code::Completing, Code::LaunchFailed]);
    assert_eq!(rules.explain(2, &TimeLimits).advice[0].command, "scontrol release 3");
}

#[test]
fn a_job_that_the_nodes_already_show_is_not_planned_behind_itself() {
    let site = TestCluster::default().node("n1", "gpu:8", "CPUAlloc=16").pending("ada", "-c16 -t60");
    let [Start::Unknown(gap)] = &site.with("Reason", "None").with("SubmitTime", NOW).plan()[..] else {
        panic!()
    };
    assert!(gap.contains("may have started"), "{gap}");
}

#[test]
fn gpus_that_belong_to_no_socket_need_only_be_enough_for_one() {
    let now = |gres| {
        let site =
            TestCluster::default().node("n1", gres, "Sockets=2").running("bo", "n1", "--gres=gpu:2 -t60");
        site.fit("-N1 --sockets-per-node=2 --gpus-per-socket=4 -t30").now
    };
    assert_eq!([now("gpu:8"), now("gpu:8(S:0-1)")], [Some(1), Some(0)]);
}

#[test]
fn a_budget_spares_a_job_that_spends_none_of_it_and_may_be_of_plain_run_time() {
    let site = |limits| TestCluster::default().node("n1", "gpu:8", "").qos_limits(limits);
    let spent = site("GrpTRESMins=gres/gpu=100(100)");
    assert_eq!((spent.fit("-t60").now, spent.fit("-t60").cut_short), (Some(8), None));
    assert_eq!(spent.running("ada", "n1", "-t60").build().snapshot().jobs[0].reason, None);
    assert_eq!(site("GrpWall=1(1.38)").fit("-t60").now, Some(0));
    assert!(site("GrpWall=50(20.00)").fit("-t60").cut_short.unwrap().text.contains("after about 30m"));
}

#[test]
fn a_job_that_is_longer_than_a_safe_budget_is_told_to_be_shorter() {
    let site = TestCluster::default().config("AccountingStorageEnforce", "safe").node("n1", "gpu:8", "");
    let site = site
        .qos_limits("GrpTRESMins=gres/gpu=100(0)")
        .pending("ada", "--gres=gpu:1 -t120")
        .with("Reason", "QOSGrpGRESMinutes");
    assert!(matches!(site.plan()[..], [Start::Never(_)]));
    assert_eq!(
        site.build().explain(0, &TimeLimits).advice[0].command,
        "scontrol update JobId=1 TimeLimit=1:30:00"
    );
}

#[test]
fn a_reservation_confines_its_jobs_and_ends_them() {
    let site =
        TestCluster::default().node("n1", "gpu:8", "").node("n2", "gpu:8", "").partition("other", "Nodes=n2");
    let site = site.reservation("r", [-10, 45], "Nodes=n1 Users=ada");
    assert!(site.fit("--reservation=r -t600").cut_short.unwrap().text.contains("after about 45m"));
    assert!(matches!(site.fit("--reservation=r -t10 -p other").start, Some(Start::Never(_))));
    let ends_by = |site: TestCluster| {
        site.running("ada", "n1", "--reservation=r -t600").build().snapshot().jobs[0].ends_by
    };
    assert_eq!(ends_by(site.clone()), Some(in_minutes(45)));
    assert_eq!(ends_by(site.config("ResvOverRun", "UNLIMITED")), Some(in_minutes(600)));
}

#[test]
fn what_sbatch_would_refuse_does_not_start_now() {
    let site = TestCluster::default()
        .config("MaxArraySize", "100")
        .node("n1", "gpu:8", "")
        .qos_limits("GrpSubmitJobs=3(0)");
    let now = |flags| site.fit(flags).now;
    assert_eq!(["-a 1-3", "-a 1-4", "-a 100", "--nice=-5"].map(now), [Some(3), Some(0), Some(0), None]);
}

#[test]
fn a_suspended_victim_has_its_cpus_back_before_a_new_job() {
    let site = TestCluster::default()
        .config("PreemptType", "preempt/partition_prio")
        .partition("p", "PriorityTier=10 PreemptMode=OFF")
        .partition("low", "PreemptMode=SUSPEND")
        .node("n1", "gpu:8", "CPUAlloc=16")
        .running("bo", "n1", "-p low -c16 -t100");
    let suspended = site.clone().with("State", "SUSPENDED").running("cy", "n1", "-c16 -t30");
    assert_eq!(now_and_start(&suspended, "-p low -c4 -t10"), (Some(0), Some(130)));
    assert_eq!(
        site.pending("cy", "-c16 -t30").pending("ada", "-p low -c4 -t10").starts(),
        [Some(0), Some(130)]
    );
}

#[test]
fn an_interactive_victim_is_cancelled() {
    let rules = condo("PreemptMode=REQUEUE").with("BatchFlag", 0).build();
    assert!(rules.snapshot().jobs[2].preemptible.as_ref().unwrap().text.ends_with("cancelled."));
}
