//! What binds one user, and what they can change without changing the job.

use qlens_model::{AdviceKind, Rules, TimeLimits};

use super::builder::{TestCluster, in_minutes};

#[test]
fn a_job_in_two_partitions_keeps_its_slot_in_the_first_while_it_hopes_for_the_second() {
    let site =
        (TestCluster::default().partition("p", "Nodes=n2").partition("high", "Nodes=n1 PriorityTier=9"))
            .node("n1", "gpu:8", "Partitions=high")
            .node("n2", "gpu:8", "Partitions=p")
            .running("bo", "n1", "-p high --gres=gpu:8 -t120")
            .running("bo", "n2", "--gres=gpu:8 -t60")
            .pending("cy", "--gres=gpu:8 -t600")
            .pending("ada", "-p high,p --gres=gpu:8 -t60")
            .pending("di", "-p high --gres=gpu:8 -t30");
    assert_eq!(site.starts(), [Some(60), Some(120), Some(180)]);
}

/// QOS `normal` has a budget of 10,000 GPU minutes, of which 4,000 are spent. QOS `high` costs double.
fn centre() -> TestCluster {
    let associations = "Cluster|Account|User|Partition|QOS|Def QOS\ntest|lab|ada||normal,high|normal\n";
    (TestCluster::default().qos_limits("GrpTRESMins=gres/gpu=10000(4000)").node("n1", "gpu:8", ""))
        .config("AccountingStorageType", "accounting_storage/slurmdbd")
        .config("PriorityType", "priority/multifactor")
        .config("PriorityWeightAge", "0")
        .config("PriorityWeightQOS", "1000000")
        .reply(associations)
        .reply("Name|Priority|Preempt|UsageFactor|GraceTime\nnormal|0||1.0|00:00:00\nhigh|10||2.0|00:00:00\n")
        .running("bo", "n1", "--gres=gpu:8 -t60")
}

#[test]
fn a_qos_that_moves_a_job_forward_is_offered_with_its_cost() {
    let site = centre().pending("bo", "--gres=gpu:8 -t300").pending("ada", "--gres=gpu:8 -t60");
    let advice = site.build().explain(2, &TimeLimits).advice;
    let qos = advice.iter().find(|advice| advice.kind == AdviceKind::Qos).unwrap();
    assert_eq!(
        (&*qos.command, qos.planned_start),
        ("scontrol update JobId=3 QOS=high", Some(in_minutes(60)))
    );
    assert_eq!(qos.text, "Use QOS high, not normal. It is then charged 2 times as much.");
    assert!(site.build().explain(1, &TimeLimits).advice.iter().all(|advice| advice.kind != AdviceKind::Qos));
}

#[test]
fn a_shape_that_must_wait_is_given_the_nearest_that_need_not() {
    let site = TestCluster::default().node("n1", "gpu:8", "").running("bo", "n1", "--gres=gpu:4 -t60");
    let advice = site.fit("--gpus-per-node=8 -t60").advice;
    assert_eq!(
        (&*advice[0].command, advice[0].gain_s),
        ("sbatch --partition=p --time=60 --gpus-per-node=4", Some(3600))
    );
    assert_eq!(site.fit("--gpus-per-node=4 -t60").advice, []);
}

#[test]
fn a_budget_runs_out_at_the_rate_of_the_running_jobs() {
    let limits = centre().build().limits("ada").unwrap();
    let budget = limits.rows.iter().find(|row| row.limit == "GrpTRESMins").unwrap();
    assert_eq!(
        (budget.used, budget.max, budget.exhausted_at),
        (Some(4000.0), 10_000.0, Some(in_minutes(750)))
    );
    let access = Vec::from_iter(limits.access.iter().map(|one| format!("{}: {}", one.name, one.text)));
    assert_eq!(access, ["lab: QOS high and normal", "high: priority 10; charged 2×", "normal: "]);
}

#[test]
fn an_account_with_four_times_its_level_use_recovers_in_two_half_lives() {
    let shares = "Account|User|RawShares|NormShares|RawUsage|EffectvUsage|FairShare\nroot|||0|500|1|\n lab||1|0.5|400|0.8|\n  \
                  lab|ada|1|1|400|1|0.5\n other||1|0.5|100|0.2|\n";
    let site = centre()
        .config("PriorityWeightFairShare", "10")
        .config("PriorityDecayHalfLife", "01:00:00")
        .reply(shares);
    let [lab] = &site.build().standings("ada")[..] else { panic!("only the account has siblings") };
    assert_eq!((&*lab.name, lab.used, lab.entitled, lab.level_at), ("lab", 0.8, 0.5, Some(in_minutes(120))));
}
