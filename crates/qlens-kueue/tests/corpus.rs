//! Every recording of a real Kueue, against Kueue's own answers.

#![allow(clippy::unwrap_used)]

mod common;

use std::fs;

use common::{Recording, parse, positions, recordings, weighted};
use qlens_kueue::Kueue;
use qlens_model::{Needs, Snapshot, Source};

fn all() -> Vec<Recording> {
    fs::read_dir(recordings()).unwrap().map(|entry| Recording(entry.unwrap().path())).collect()
}

#[test]
fn derived_positions_are_kueues() {
    let mut count = 0;
    for recording in all() {
        let rules = weighted().parse(&recording.capture(), &Needs::present()).unwrap();
        assert_eq!(positions(rules.snapshot()), recording.positions(), "{:?}", recording.0);
        count += recording.positions().len();
    }
    assert_eq!(count, 226);
}

#[test]
fn shares_are_kueues_to_the_bit() {
    let fresh = all().into_iter().filter(|recording| !recording.0.to_string_lossy().ends_with("-stale"));
    assert_eq!(
        fresh.map(|recording| recording.check_shares(recording.rules().snapshot())).sum::<usize>(),
        58
    );
}

#[test]
fn the_plan_predicts_what_kueue_did_next() {
    let continued = all().into_iter().filter(|recording| recording.0.join("then.json").exists());
    let steps =
        continued.map(|recording| common::check_steps(&*recording.rules(), &recording.json("then.json")));
    assert_eq!(steps.sum::<usize>(), 42);
}

#[test]
fn a_simulation_of_the_finishes_admits_what_kueue_did() {
    let continued = all().into_iter().filter(|recording| recording.0.join("then.json").exists());
    assert_eq!(continued.map(|recording| common::check_simulated_steps(&recording)).sum::<usize>(), 42);
}

#[test]
fn reasons_do_not_depend_on_kueues_detailed_ones() {
    let reasons = |name: &str| {
        let rules = Recording(recordings().join(name)).rules();
        let reason = |job: &qlens_model::Job| {
            (job.name.clone(), job.reason.as_ref().map(|reason| reason.code.clone()))
        };
        Vec::from_iter(rules.snapshot().jobs.iter().map(reason))
    };
    assert_eq!(reasons("why-pending-granular"), reasons("why-pending"));
}

#[test]
fn the_old_api_gives_the_same_answers() {
    let answers = |snapshot: &Snapshot| format!("{:#?}", (&snapshot.jobs, &snapshot.pools, &snapshot.shares));
    for name in ["evictions", "fair-flat"] {
        let recording = Recording(recordings().join(name));
        assert_eq!(
            answers(parse(&recording.capture_in("v1beta1")).snapshot()),
            answers(recording.rules().snapshot())
        );
    }
}

#[test]
fn anonymizing_changes_no_position_share_or_reason() {
    let answers = |snapshot: &Snapshot| {
        let jobs = snapshot.jobs.iter().map(|job| {
            format!(
                "{:?}",
                (
                    job.submitted,
                    job.places[0].position,
                    job.gpus,
                    job.reason.as_ref().map(|reason| reason.code.clone())
                )
            )
        });
        let shares =
            snapshot.shares.iter().flatten().map(|share| format!("{:?}", (share.depth, share.share)));
        let mut all: Vec<String> = jobs.chain(shares).collect();
        all.sort();
        all
    };
    for recording in all() {
        let hidden = Kueue::default().anonymize(&recording.capture(), &mut Default::default()).unwrap();
        assert_eq!(
            answers(parse(&hidden).snapshot()),
            answers(recording.rules().snapshot()),
            "{:?}",
            recording.0
        );
    }
}

#[test]
fn only_kubernetes_output_is_claimed() {
    let head = |path: &std::path::Path| qlens_model::Body::File(path.into()).head().unwrap();
    for reply in all().iter().flat_map(|recording| recording.capture().replies) {
        assert!(Kueue::default().recognizes(&reply.body.head().unwrap()), "{}", reply.file);
    }
    let (mut folders, mut count) =
        (vec![recordings().join("../../slurm"), recordings().join("../../github")], 0);
    while let Some(folder) = folders.pop() {
        for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            if path.is_dir() {
                folders.push(path);
            } else {
                assert!(!Kueue::default().recognizes(&head(&path)), "{path:?}");
                count += 1;
            }
        }
    }
    assert!(count > 50);
}

/// Each probe is one more Job, with what a running Kueue did about it.
#[test]
fn fit_predicts_each_probes_outcome_and_victims() {
    let (mut count, mut wrong) = (0, Vec::new());
    for state in fs::read_dir(recordings().join("../probes")).unwrap().map(|entry| entry.unwrap().path()) {
        let Some(state) = state.is_dir().then_some(Recording(state)) else { continue };
        let rules = state.rules();
        for probe in state.json("probes.json").as_array().unwrap() {
            let shape = Kueue::default().shape_in(&probe["manifest"].to_string()).unwrap().unwrap();
            let rows = rules.fit(&shape, &qlens_model::TimeLimits).unwrap().rows;
            let (row, truth) =
                (rows.iter().find(|row| probe["cluster_queue"] == row.pool).unwrap(), &probe["truth"]);
            let is_admitted = truth["outcome"] != "pending";
            let starts = row.start == Some(qlens_model::Start::At(rules.snapshot().taken_at));
            let is_never = matches!(row.start, Some(qlens_model::Start::Never(_))) || row.exists == Some(0);
            if starts != is_admitted
                || serde_json::json!(row.preempts) != truth["preempts"]
                || (is_never && truth["admitted_when_idle"] == true)
            {
                wrong.push(format!("{:?} {}: {row:?}, but {truth}", state.0.file_name(), probe["name"]));
            }
            count += 1;
        }
    }
    assert_eq!((count, wrong.join("\n")), (131, String::new()));
}
