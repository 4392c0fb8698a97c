//! Random clusters and queues, through the real parsers.

use std::fmt::Write;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use qlens_model::{Capture, Needs, Reply, Start, TimeLimits};

use super::{FOREVER, Planner, Time};
use crate::cluster::{Bound, Cluster, Phase};
use crate::formats::Records;
use crate::rules::SlurmRules;

const NOW: i64 = 1_800_000_000;
const USER_GPUS: u64 = 10;

#[derive(Debug, Clone)]
struct Asked {
    user: u8,
    nodes: u64,
    model: &'static str,
    gpus: u64,
    is_total: bool,
    cpus: u64,
    memory: u64,
    minutes: u64,
}

fn asked() -> impl Strategy<Value = Asked> {
    let model = prop::sample::select(&["", "a100:", "v100:"][..]);
    (0..3_u8, 1..=3_u64, model, 1..=4_u64, any::<bool>(), 1..=12_u64, 1..=40_000_u64, 1..300_u64).prop_map(
        |(user, nodes, model, gpus, is_total, cpus, memory, minutes)| Asked {
            user,
            nodes,
            model,
            gpus,
            is_total,
            cpus,
            memory,
            minutes,
        },
    )
}

/// Each node has one running job of one GPU, and the first is reserved from one hour on for two.
fn rules(nodes: &[(u64, u64, i64)], queue: &[Asked]) -> SlurmRules {
    let (mut listed, mut jobs) = (String::new(), String::new());
    for (index, (a100, v100, left_s)) in nodes.iter().enumerate() {
        writeln!(
            listed,
            "NodeName=n{index} CPUAlloc=2 CPUTot=16 Gres=gpu:a100:{a100},gpu:v100:{v100} GresUsed=gpu:a100:1 RealMemory=64000 \
             AllocMem=1000 State=MIXED ThreadsPerCore=2 Partitions=p AllocTRES="
        )
        .unwrap();
        writeln!(
            jobs,
            "{}|other|RUNNING|None|1|{}|5:00:00|1|1|1000|cpu=2,mem=1000,gres/gpu=1|||n{index}|",
            1000 + index,
            NOW + left_s
        )
        .unwrap();
    }
    for (index, Asked { user, nodes, model, gpus, is_total, cpus, memory, minutes }) in
        queue.iter().enumerate()
    {
        let (total, request) =
            (gpus * nodes, format!("gres/gpu:{model}{}", if *is_total { gpus * nodes } else { *gpus }));
        let (per_node, per_job) = if *is_total { ("", request.as_str()) } else { (request.as_str(), "") };
        let tres = format!("cpu={},mem={},gres/gpu={total}", cpus * nodes, memory * nodes);
        writeln!(
            jobs,
            "{}|u{user}|PENDING|Priority|{}||{minutes}|{nodes}|{cpus}|{memory}|{tres}|{per_node}|{per_job}||",
            index + 1,
            900 - index
        )
        .unwrap();
    }
    let jobs = jobs.replace('\n', "normal|p|\n");
    let columns = "JobID UserName State Reason PriorityLong EndTime TimeLimit NumNodes cpus-per-task MinMemoryNode tres-alloc \
                   tres-per-node tres-per-job NodeList QOS Partition";
    let columns: Vec<String> = columns.split_whitespace().map(|column| format!("{column}:|")).collect();
    let reservation = format!(
        "ReservationName=r StartTime={} EndTime={} Nodes=n0 Users=x Accounts=(null)",
        NOW + 3600,
        NOW + 10_800
    );
    let qos = format!("Name|Preempt|MaxTRESPU\nnormal||gres/gpu={USER_GPUS}\n");
    let mut capture = Capture::new("slurm", "test", jiff::Timestamp::from_second(NOW).unwrap());
    capture.replies = [listed, reservation, qos].map(|text| Reply::new("reply", Vec::new(), text)).into();
    capture.replies.push(Reply::new("squeue", vec!["squeue".into(), "-O".into(), columns.join(",")], jobs));
    let needs = Needs::present();
    SlurmRules::new(Cluster::new(Records::read(&capture).unwrap(), &capture, &needs).unwrap(), &needs)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), cases: 150, ..ProptestConfig::default() })]

    #[test]
    fn a_plan_overfills_no_node_limit_or_reservation(
        nodes in prop::collection::vec((1..=4_u64, 0..=4_u64, 1..9000_i64), 3..8),
        queue in prop::collection::vec(asked(), 1..40),
    ) {
        let rules = rules(&nodes, &queue);
        let mut planner = Planner::new(&rules, &TimeLimits);
        planner.play_while(|_| true);
        let asked = |job: usize| &queue[rules.cluster.jobs[job].id.parse::<usize>().unwrap() - 1];
        let end = |placement: &super::Placement| placement.slot.start + asked(placement.job).minutes as Time * 60;
        for placement in &planner.placements {
            let at = placement.slot.start;
            prop_assert!(at < FOREVER);
            let together: Vec<_> = planner.placements.iter().filter(|other| (other.slot.start..end(other)).contains(&at)).collect();
            let gpus = |placement: &super::Placement| placement.slot.parts.iter().map(|(_, taken)| taken.0[2..].iter().sum::<u64>()).sum::<u64>();
            prop_assert_eq!(gpus(placement), asked(placement.job).gpus * asked(placement.job).nodes);
            let users: u64 = together.iter().filter(|other| asked(other.job).user == asked(placement.job).user).map(|other| gpus(other)).sum();
            prop_assert!(users <= USER_GPUS);
            for (index, node) in rules.cluster.nodes.iter().enumerate() {
                let parts = || together.iter().flat_map(|other| &other.slot.parts).filter(|(on, _)| *on == index);
                let room = if at < nodes[index].2 { node.unallocated(Bound::Most) } else { node.total(Bound::Most) };
                for slot in 0..room.0.len() {
                    prop_assert!(parts().map(|(_, taken)| taken[slot]).sum::<u64>() <= room[slot]);
                }
            }
            let is_on_reserved = placement.slot.parts.iter().any(|(node, _)| *node == 0);
            prop_assert!(!is_on_reserved || end(placement) <= 3600 || at >= 10_800);
        }
        // The checks above would also pass if nothing were planned.
        let pending = (0..rules.cluster.jobs.len()).filter(|job| rules.cluster.jobs[*job].phase == Phase::Pending);
        for job in pending.filter(|job| asked(*job).gpus == 1 && asked(*job).model != "v100:") {
            prop_assert!(matches!(planner.starts[job], Some(Start::At(_))), "{:?}", asked(job));
        }
    }
}
