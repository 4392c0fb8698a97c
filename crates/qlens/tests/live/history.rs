//! The history, filled from a real slurmdbd and kept on a disk that really fills.

use std::process::Command;

use serde_json::json;

use crate::slurm_lab::{GUEST, Lab, TRANSPORTS};
use crate::support::{Finish, Sandbox, assert_has, sum};

#[test]
fn every_transport_syncs_what_accounting_holds() {
    let lab = Lab::enter();
    let started = lab.slurm(GUEST, "sacct -a -X -D -n -P -S now-1days -o NodeList");
    let started = started.lines().filter(|nodes| *nodes != "None assigned").count() as u64;
    assert!(started >= 8, "the scenario starts eight jobs");
    for (index, transport) in TRANSPORTS.iter().enumerate() {
        let sync = format!("sync --since 2d {transport} --history {index}.db");
        assert!(sum(&lab.rows(&sync), "changed") > started, "{transport}");
        assert_has(&lab.rows(&sync)[0], json!({"changed": 0}));
        assert_eq!(
            sum(&lab.rows(&format!("waits --since 2d {transport} --history {index}.db")), "jobs"),
            started,
            "{transport}"
        );
    }
}

#[test]
fn a_full_disk_loses_no_committed_row() {
    let sandbox = Sandbox::new();
    let accounting = |jobs: u32| {
        let line = |id| format!("{id}|gpu|COMPLETED|{0}|{0}|{0}|{0}|n1\n", 1_790_000_000 + id);
        "JobIDRaw|Partition|State|Submit|Eligible|Start|End|NodeList\n".to_owned()
            + &(1..=jobs).map(line).collect::<String>()
    };
    sandbox.write("few.txt", accounting(50)).write("many.txt", accounting(20_000)).write("disk/.keep", "");
    let sync =
        |file| format!("{} sync --from {file} --history disk/history.db --json", crate::support::BINARY);
    // The mount is private to this shell, and goes with it.
    let script = format!(
        "mount -t tmpfs -o size=256k none disk && {} >/dev/null && ! {} >/dev/null && {}",
        sync("few.txt"),
        sync("many.txt"),
        sync("few.txt")
    );
    let mut command: Command = sandbox.program("/usr/bin/unshare", "-m /bin/sh -c");
    let run = command.arg(script).env("PATH", "/usr/bin:/bin").finish();
    assert_has(&run.says("disk is full").rows()[0], json!({"jobs": 50, "changed": 0}));
}
