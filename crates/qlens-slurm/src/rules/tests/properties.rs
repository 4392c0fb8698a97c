//! Seeded random clusters and queues.

use std::cell::Cell;

use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestRunner};
use qlens_model::{Start, TimeLimits};

use super::brute_force::{Amounts, Booked, BruteForce, Wish};
use super::builder::{NOW, TestCluster, in_minutes};

const USER_GPUS: u64 = 10;
const USERS: [&str; 3] = ["ada", "bo", "cy"];

fn runner(cases: u32) -> TestRunner {
    TestRunner::new(ProptestConfig {
        rng_seed: RngSeed::Fixed(5),
        cases,
        failure_persistence: None,
        ..ProptestConfig::default()
    })
}

fn wish() -> impl Strategy<Value = Wish> {
    let model = prop::option::of(2..4_usize);
    (0..3_u8, 1..=3_u64, model, 1..=4_u64, any::<bool>(), 1..=12_u64, 1..=40_000_u64, 1..300_i64).prop_map(
        |(user, nodes, model, gpus, is_total, cpus, memory, minutes)| Wish {
            user,
            nodes,
            model,
            gpus,
            is_total,
            cpus,
            memory,
            seconds: minutes * 60,
        },
    )
}

fn flags(Wish { nodes, model, gpus, is_total, cpus, memory, seconds, .. }: &Wish) -> String {
    let model = model.map_or("", |slot| ["a100:", "v100:"][slot - 2]);
    let gpus = if *is_total {
        format!("--gpus={model}{}", gpus * nodes)
    } else {
        format!("--gres=gpu:{model}{gpus}")
    };
    format!("-N{nodes} {gpus} -c{cpus} --mem={memory} -t{}", seconds / 60)
}

/// Each node's a100s and v100s, and the minutes left to its one running job.
fn nodes() -> impl Strategy<Value = Vec<(u64, u64, i64)>> {
    prop::collection::vec((1..=4_u64, 0..=4_u64, 1..150_i64), 3..8)
}

/// The first node is reserved from one hour on, for two.
fn site(nodes: &[(u64, u64, i64)]) -> TestCluster {
    let site = TestCluster::default().reservation("r", [60, 180], "Nodes=n0 Users=x");
    let site = site
        .qos_limits(&format!("Account Limits= User Limits= ada(1000)={{MaxTRESPU=gres/gpu={USER_GPUS}}}"));
    nodes.iter().enumerate().fold(site, |site, (index, (a100, v100, left))| {
        let name = format!("n{index}");
        site.node(&name, &format!("gpu:a100:{a100},gpu:v100:{v100}"), "").running(
            "other",
            &name,
            &format!("--gres=gpu:a100:1 -c2 -t{left}"),
        )
    })
}

/// Among nodes that serve equally the choice is free, so the reference takes over each of the engine's choices.
#[test]
fn each_job_gets_the_start_that_brute_force_finds_on_nodes_that_have_room() {
    let planned_later = Cell::new(0);
    let check = |(nodes, queue): (Vec<(u64, u64, i64)>, Vec<Wish>)| {
        // With no window, nothing is set aside against the jobs that start now.
        let site = site(&nodes).config("SchedulerParameters", "bf_window=0");
        let rules = queue
            .iter()
            .fold(site, |site, wish| site.pending(USERS[wish.user as usize], &flags(wish)))
            .build();
        let engines = rules.engines(&TimeLimits);
        let play = engines[0].play();

        let totals: Vec<Amounts> = nodes.iter().map(|(a100, v100, _)| [16, 64_000, *a100, *v100]).collect();
        let held = |node, start, end, amounts| Booked {
            user: None,
            start,
            end,
            is_promised: false,
            parts: vec![(node, amounts)],
        };
        let running =
            nodes.iter().enumerate().map(|(node, (.., left))| held(node, 0, left * 60, [2, 1000, 1, 0]));
        let booked = running.chain([held(0, 3600, 10_800, totals[0])]).collect();
        let mut reference = BruteForce { nodes: totals, user_gpus: USER_GPUS, booked };
        let mut waiting: Vec<(usize, &Wish)> = (nodes.len()..).zip(&queue).collect();
        for now in [0, 1] {
            for (job, wish) in std::mem::take(&mut waiting) {
                let (expected, booked) =
                    (reference.earliest(wish, now), play.allocations.iter().find(|one| one.job == Some(job)));
                if now == 0 && expected != Some(0) {
                    waiting.push((job, wish));
                    continue;
                }
                prop_assert_eq!(booked.map(|booked| booked.span.start), expected, "{:?}", wish);
                let Some((booked, start)) = booked.zip(expected) else { continue };
                let parts: Vec<(usize, Amounts)> = booked
                    .parts
                    .iter()
                    .map(|(node, taken)| (*node, std::array::from_fn(|slot| taken[slot])))
                    .collect();
                for (node, taken) in &parts {
                    prop_assert!(
                        taken
                            .iter()
                            .zip(reference.room(*node, start, wish.seconds))
                            .all(|(taken, room)| *taken <= room)
                    );
                }
                prop_assert_eq!(
                    parts.iter().map(|(_, taken)| taken[2] + taken[3]).sum::<u64>(),
                    wish.gpus * wish.nodes
                );
                let is_promised = reference.is_within_limit(wish, now, 1);
                reference.booked.push(Booked {
                    user: Some(wish.user),
                    start,
                    end: start + wish.seconds,
                    is_promised,
                    parts,
                });
                planned_later.set(planned_later.get() + now);
            }
        }
        Ok(())
    };
    runner(150).run(&(nodes(), prop::collection::vec(wish(), 1..25)), check).unwrap();
    assert!(planned_later.get() > 500, "{planned_later:?}");
}

#[test]
fn fit_gives_the_start_that_the_job_has_once_it_is_in_the_queue() {
    let odd = prop::sample::select(
        &[
            "-n16 --ntasks-per-node=8 --gres=gpu:2 -t90",
            "--gpus=5 -t45",
            "--exclusive --gres=gpu:1 -t30",
            "-n20 -t0",
        ][..],
    );
    let shape = (
        prop_oneof![3 => wish().prop_map(|wish| flags(&wish)), 1 => odd.prop_map(String::from)],
        prop::sample::select(&["p", "high"][..]),
    );
    let shape = shape.prop_map(|(flags, partition)| format!("{flags} --mem=2000 -p {partition}"));
    let settings = prop::sample::select(&["", "bf_max_job_test=3", "bf_window=100"][..]);
    let preemption = prop::sample::select(&["OFF", "CANCEL", "REQUEUE"][..]);
    let (now, later) = (Cell::new(0), Cell::new(0));
    let queue = prop::collection::vec((0..3_usize, shape.clone()), 0..12);
    let result = runner(400).run(
        &(nodes(), settings, preemption, queue, shape),
        |(nodes, settings, mode, queue, new)| {
            let site = site(&nodes)
                .config("SchedulerParameters", settings)
                .config("PreemptType", if mode == "OFF" { "preempt/none" } else { "preempt/partition_prio" })
                .config("PreemptMode", mode)
                .partition("p", &format!("PreemptMode={mode}"))
                .partition("high", "Nodes=n[1-2] PriorityTier=2");
            let site = queue.iter().fold(site, |site, (user, flags)| site.pending(USERS[*user], flags));
            let fit = site.fit(&new);
            let starts_now = fit.start == Some(Start::At(in_minutes(0)));
            prop_assert_eq!(fit.now > Some(0), starts_now);
            // Otherwise sbatch would refuse it.
            if fit.exists != Some(0) {
                let submitted = site
                    .pending("ada", &new)
                    .with("PriorityLong", 1)
                    .with("SubmitTime", NOW)
                    .with("Reason", "None");
                prop_assert_eq!(fit.start, submitted.plan().pop());
                let counter = if starts_now { &now } else { &later };
                counter.set(counter.get() + 1);
            }
            Ok(())
        },
    );
    result.unwrap();
    assert!(now.get() > 40 && later.get() > 40, "{now:?} {later:?}");
}
