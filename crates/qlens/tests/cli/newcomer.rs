//! What someone meets in the first five minutes.

use serde_json::json;

use crate::ODD_SLURM;
use crate::fake_slurm::{Job, login_node};
use crate::support::{Finish, Sandbox, assert_has};

#[test]
fn why_leads_with_the_start_and_one_cause_and_names_tasks_as_tasks() {
    let run = Sandbox::new().run(&format!("why 48 {ODD_SLURM}"));
    let lines = Vec::from_iter(run.exits(0).stdout.lines());
    assert_eq!(lines[3], "Starts Wed 04:59, in 4d 16h, and is then done by Wed 14:59.");
    run.shows("The h100s are full, and 53 tasks get them first (40 are lab-cy's).");
    run.shows("because account vision is over its share").shows("Number 33 of 85");
    assert!(!run.stdout.contains("jobs ahead"));
    assert_has(
        &Sandbox::new().rows(&format!("status GPUQ {ODD_SLURM}"))[0],
        json!({"waiting": 160, "waiting_jobs": 85}),
    );
}

#[test]
fn fit_leads_with_the_place_the_models_and_the_command_and_leaves_out_other_pools() {
    let sandbox = Sandbox::new();
    let run = sandbox.run("fit --gres=gpu:a100:4 -t 4h --from odd");
    let lines = Vec::from_iter(run.exits(0).stdout.lines());
    assert_eq!(lines[2], "Starts now in GPUQ, on a100. Add your script to:");
    assert!(
        lines[3].starts_with("    sbatch --partition=GPUQ") && !run.stdout.contains("GitHub does not show")
    );
    let shell = sandbox.rows(&format!("fit --gres=gpu:1 -p GPUQ --pty zsh {ODD_SLURM}"));
    assert_eq!(shell[0]["command"], "srun --partition=GPUQ --gres=gpu:1 --pty zsh");
}

#[test]
fn bare_fit_is_what_is_free_by_model_and_the_table_is_behind_a_flag() {
    let fit = |flags: &str| Sandbox::new().run(&format!("fit -p GPUQ {flags} {ODD_SLURM}"));
    assert!(!fit("").shows("2 of 32 h100 2 GPUs").stdout.contains("nvlink"));
    fit("--all").shows("nvlink 32/78");
    assert!(!fit("--class A100+").shows("a100+ 30/94").stdout.contains("nvlink"));
    fit("--class b200").shows("No class has that name");
    assert_eq!(fit("--json").rows(), fit("--all --json").rows());
}

#[test]
fn a_filter_matches_gpu_models_and_says_when_it_matches_nothing() {
    let sandbox = Sandbox::new();
    let queue = sandbox.rows(&format!("queue h100 {ODD_SLURM}"));
    assert!(queue.len() > 40 && queue.iter().all(|job| !job["request"].as_str().unwrap().contains("a100")));
    let nodes = sandbox.rows(&format!("nodes h100 {ODD_SLURM}"));
    assert!(nodes.len() == 4 && nodes.iter().all(|node| node["gpu_models"] == json!(["h100"])));
    sandbox
        .run(&format!("queue b300 {ODD_SLURM}"))
        .exits(0)
        .shows("Nothing matches")
        .says("No pool or GPU model matches \"b300\"");
}

#[test]
fn a_note_that_holds_for_every_answer_is_left_to_doctor() {
    let (cluster, general) = (login_node(&[], &[Job::pending(1)]), "It leaves out new jobs");
    assert!(!cluster.run("queue").exits(0).stderr.contains(general));
    assert!(cluster.run("queue --json").stdout.contains(general));
    cluster.run("doctor").shows(general);
}

#[test]
fn one_long_name_pads_no_other_row_and_a_pipe_gets_it_whole() {
    let long = "x".repeat(1000);
    let cluster = login_node(&[], &[Job::pending(1).with("Name", &long), Job::pending(2)]);
    let run = cluster.command("queue").env_remove("COLUMNS").finish();
    assert_eq!(run.shows(&long).stdout.lines().filter(|line| line.len() > 200).count(), 1);
}

#[test]
fn help_opens_with_examples_that_run_and_lists_only_a_commands_own_flags() {
    let sandbox = Sandbox::new();
    for command in ["", "why", "fit", "queue", "status", "wait", "usage", "simulate", "serve"] {
        let run = sandbox.run(&format!("{command} --help"));
        let examples = run
            .exits(0)
            .stdout
            .strip_prefix("Examples:\n")
            .unwrap()
            .lines()
            .take_while(|line| !line.is_empty());
        for example in examples.map(|line| line.trim().split("  ").next().unwrap()) {
            sandbox.run(&format!("{} --help", &example["qlens".len()..])).exits(0);
        }
        assert_eq!(run.stdout.contains("--slurmrestd"), command.is_empty());
    }
}
