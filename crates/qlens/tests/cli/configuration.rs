//! The configuration file, and how flags and variables rank above it.

use serde_json::json;

use crate::ODD_SLURM;
use crate::fake_slurm::{Job, login_node};
use crate::support::{Finish, Sandbox, row};

#[test]
fn an_unknown_key_suggests_the_nearest() {
    let sandbox = Sandbox::new();
    sandbox.configure("[sources.hpc]\nkind = 'slurm'\nslurmrest = 'x'\n");
    sandbox.run("status").exits(2).says("config.toml: line 3").says("did you mean `slurmrestd`?");
}

#[test]
fn a_bad_line_is_numbered_and_not_quoted() {
    let run = Sandbox::new().configure("\ntoken = hunter2\n").run("status");
    assert!(!run.exits(2).says("line 2").stderr.contains("hunter2"));
}

#[test]
fn a_named_file_must_exist() {
    Sandbox::new().run("status --config absent.toml").exits(2).says("absent.toml");
}

#[test]
fn a_source_has_its_own_name_and_variables() {
    let cluster = login_node(&[], &[Job::pending(1)]);
    cluster.configure("[sources.hpc]\nkind = 'slurm'\nenv = { SLURM_CONF = '/hpc.conf' }\n");
    assert_eq!(cluster.rows("queue")[0]["source"], "hpc");
    cluster.fake("squeue", r#"echo "$SLURM_CONF" >&2; exit 1"#).run("queue").says("/hpc.conf");
}

#[test]
fn flags_beat_variables_which_beat_the_file() {
    let sandbox = Sandbox::new();
    sandbox.configure("format = 'csv'");
    let status = |flag| sandbox.command(&format!("status {ODD_SLURM} {flag}"));
    assert!(status("").finish().stdout.starts_with("source,"));
    assert!(status("").env("QLENS_FORMAT", "json").finish().stdout.starts_with('{'));
    status("--format markdown").env("QLENS_FORMAT", "json").finish().shows("| --");
}

#[test]
fn classes_and_ladders_extend_the_table_of_shapes() {
    let sandbox = Sandbox::new();
    sandbox.configure("[fit]\nladders = [['legacy', 'h100']]\n[fit.classes]\nlegacy = ['p100', 'v100']\n");
    let table = sandbox.rows(&format!("fit -p GPUQ {ODD_SLURM}"));
    for (class, exists) in
        [("p100", 8), ("v100", 26), ("h100", 32), ("legacy", 34), ("legacy+", 66), ("a100+", 94)]
    {
        assert_eq!(row(&table, json!({"class": class, "size": 1}))["exists"], exists, "{class}");
    }
}

#[test]
fn every_kind_of_source_refuses_a_timeout_of_zero() {
    for kind in ["slurm", "kueue", "github", "qlens"] {
        let sandbox = Sandbox::new();
        sandbox.configure(&format!("[sources.a]\nkind = '{kind}'\ntimeout_s = 0\n"));
        sandbox.run("status").exits(2).says("timeout_s must be from 1 to 86400");
    }
}

#[test]
fn a_relative_path_is_from_the_files_own_folder() {
    let cluster = login_node(&[], &[Job::pending(1)]);
    cluster
        .write("etc/qlens.toml", "[history]\npath = 'kept.db'\n")
        .run("sync --config etc/qlens.toml")
        .exits(0);
    assert!(cluster.path("etc/kept.db").exists());

    cluster.write(
        "etc/qlens.toml",
        "[sources.a]\nkind = 'qlens'\nurl = 'http://127.0.0.1:0'\ntoken_file = 'hunter2'",
    );
    let pasted = cluster.run("status --config etc/qlens.toml");
    assert!(!pasted.says("token_file names no file in etc").stderr.contains("hunter2"));
}

#[test]
fn an_empty_variable_is_one_that_is_not_set() {
    let cluster = login_node(&[], &[Job::pending(1)]);
    let empty =
        ["FORMAT", "SERVER", "DEMO", "NOW", "CONFIG", "FROM"].map(|name| (format!("QLENS_{name}"), ""));
    assert_eq!(cluster.command("queue --json").envs(empty).finish().rows().len(), 1);
}

#[test]
fn flags_mean_the_same_on_either_side_of_the_command() {
    let sandbox = Sandbox::new();
    let both = sandbox.rows("status --from odd -p GPUQ -p CPUQ");
    assert_eq!((sandbox.rows("-p GPUQ --from odd status -p CPUQ"), 2), (both.clone(), both.len()));
    sandbox.run("--me --demo queue -u nobody").exits(2).says("cannot be used with");
    assert!(sandbox.rows("--demo -u status queue").is_empty());
}
