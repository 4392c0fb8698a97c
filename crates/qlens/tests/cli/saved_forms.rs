//! Files as people save them, and values as they type or paste them.

use std::fs::{self, File};

use serde_json::json;

use crate::ODD_SLURM;
use crate::kueue::RECORDINGS;
use crate::support::{Finish, Sandbox, assert_has, columns, fixture};

const SACCT: &str = "JobID|Partition|State|Submit|Eligible|Start|End|NodeList\n\
    1|gpu|COMPLETED|1800000000|1800000000|1800000060|1800000120|n1\n";

#[test]
fn a_file_that_cannot_be_read_is_told_why() {
    let json = String::from_utf8_lossy(&fixture("slurm/22.05/sinfo-N-all.json.gz")).into_owned();
    for (text, cause) in [
        (format!("$ sinfo -N --json\n{json}"), "the reply begins at line 2"),
        ("meta:\n  plugin: {}\njobs: []\n".into(), "it is YAML"),
        ("  JOBID PARTITION NAME\n  1 gpu train\n".into(), "Save `squeue --json`"),
        (SACCT.replace('|', ","), "its | between columns"),
        (SACCT.replace('\n', "\r"), "carriage return"),
        (SACCT.replace("\n1|", "\n1.0|"), "every id has a point"),
        ("\u{1b}[32mNodeName=n1".into(), "colour codes"),
    ] {
        Sandbox::new().write("saved", text).run("waits --since all --from saved").exits(1).says(cause);
    }
}

#[test]
fn times_in_the_users_own_format_are_not_lost_in_silence() {
    let saved = SACCT.replace("1800000000", "Ystday 16:10");
    Sandbox::new().write("saved", saved).run("waits --since all --from saved").says("SLURM_TIME_FORMAT");
}

#[test]
fn whole_numbers_may_have_a_point() {
    let saved = r#"{"jobs": [{"job_id": 7.0, "job_state": "PENDING", "partition": "gpu", "priority": 5.0}]}"#;
    let rows = Sandbox::new().write("saved", saved).rows("queue --from saved");
    assert_has(&rows[0], json!({"id": "7", "priority": 5}));
}

#[test]
fn a_log_on_standard_input_may_be_in_utf16() {
    let (sandbox, log) = (Sandbox::new(), format!("{RECORDINGS}/fair-preemption/scheduler.json.log"));
    let text = format!("\u{feff}{}", fs::read_to_string(&log).unwrap());
    sandbox.write("log", text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    let piped = sandbox.command("tournament --json").stdin(File::open(sandbox.path("log")).unwrap()).finish();
    assert_eq!(piped.rows(), sandbox.rows(&format!("tournament '{log}'")));
}

#[test]
fn a_job_is_found_by_what_a_command_printed() {
    for typed in ["Submitted batch job 25", "25;lab", "JobId=25", "25.batch", "#25"] {
        assert_eq!(Sandbox::new().rows(&format!("why '{typed}' {ODD_SLURM}"))[0]["id"], "25", "{typed}");
    }
}

#[test]
fn a_span_may_be_written_as_for_sacct_or_in_words() {
    let sandbox = Sandbox::new();
    sandbox.write("saved", SACCT);
    let waits = |since: &str| format!("waits --from saved --now 2027-01-18T00:00:00Z --since '{since}'");
    for (since, pools) in [("7D", 1), ("now-7days", 1), ("7 days ago", 1), ("now-1day", 0)] {
        assert_eq!(sandbox.rows(&waits(since)).len(), pools, "{since}");
    }
    sandbox.run(&waits("3M")).exits(2);
}

#[test]
fn fit_takes_the_flags_that_a_script_may_hold() {
    let flags = "-J train -o out.log --requeue --hint=nomultithread --sockets-per-node 2 --tmp 1G -c4";
    let sandbox = Sandbox::new();
    sandbox.write("job.sh", format!("#SBATCH {flags}\n"));
    let typed = sandbox.run(&format!("fit {flags} {ODD_SLURM} --json"));
    let fields = ["pool", "exists", "free", "now", "nodes", "submit", "left_out"];
    let scripted = sandbox.rows(&format!("fit job.sh {ODD_SLURM}"));
    assert_eq!(columns(&typed.says("--tmp").rows(), &fields), columns(&scripted, &fields));
    assert!(typed.rows()[0]["submit"].as_str().unwrap().contains("--threads-per-core=1"));
}

#[test]
fn a_bad_source_is_told_by_its_key_and_line() {
    for (table, cause) in [
        ("kind = 'pbs'", "`slurm`, `kueue`, `github`, `qlens`"),
        ("kind = 'qlense'", "line 2: `qlense` is unknown here; did you mean `qlens`?"),
        ("ssh = 'login'", "a source needs a kind"),
        (
            "kind = 'slurm'\nssh = 'a'\ntimeout_s = '30'",
            "line 4: `timeout_s`: invalid type: a text in quotes",
        ),
    ] {
        Sandbox::new().configure(&format!("[sources.hpc]\n{table}\n")).run("status").exits(2).says(cause);
    }
}
