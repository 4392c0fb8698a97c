//! The Slurm of `lab/slurm`, which all tests share. They run as root, and qlens as `lab-guest`.

use std::ops::Deref;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Mutex, MutexGuard, Once, PoisonError};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use serde_json::Value;

use crate::support::{BINARY, Finish, Run, Sandbox};

pub(crate) const GUEST: &str = "lab-guest";
pub(crate) const TRANSPORTS: [&str; 3] = ["--slurm", "--ssh login", "--slurmrestd http://127.0.0.1:16802"];
/// The name of each job that a test submits.
pub(crate) const PROBE: &str = "probe";
const SYSTEM_PATH: &str = "/usr/bin:/bin:/usr/sbin";

/// One test's turn at the lab. Dropping it cancels the test's jobs and restores the configuration.
pub(crate) struct Lab {
    pub folder: PathBuf,
    sandbox: Sandbox,
    configuration: String,
    _turn: MutexGuard<'static, ()>,
}

impl Lab {
    pub(crate) fn enter() -> Self {
        static TURN: Mutex<()> = Mutex::new(());
        static INSTALL: Once = Once::new();
        let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        let folder =
            env::var_os("QLENS_SLURM_LAB").expect("QLENS_SLURM_LAB must name a lab: see lab/slurm/lab.sh");
        let folder = PathBuf::from(folder);
        // The build folder may be closed to the lab's users.
        INSTALL.call_once(|| {
            fs::copy(BINARY, folder.join("bin/qlens")).unwrap();
        });
        let configuration = fs::read_to_string(folder.join("slurm.conf")).unwrap();
        Self { folder, sandbox: Sandbox::new(), configuration, _turn: turn }
    }

    pub(crate) fn command_as(&self, user: &str, program: &str, arguments: &str) -> Command {
        let id = |flag| Command::new("id").args([flag, user]).finish().stdout.trim().parse().unwrap();
        let mut command = self.sandbox.program(program, arguments);
        command.env("PATH", format!("{}/bin:{SYSTEM_PATH}", self.folder.display()));
        command.env("SLURM_CONF", self.folder.join("slurm.conf")).uid(id("-u")).gid(id("-g"));
        command
    }

    /// Runs one of Slurm's commands, which must succeed.
    pub(crate) fn slurm(&self, user: &str, line: &str) -> String {
        let (program, arguments) = line.split_once(' ').unwrap_or((line, ""));
        let output = self.command_as(user, program, arguments).output().unwrap();
        assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).trim().to_owned()
    }

    pub(crate) fn qlens_as(&self, user: &str, arguments: &str) -> Command {
        let token = self.slurm(user, "scontrol token");
        let mut command = self.command_as(user, "qlens", arguments);
        command.env("SLURM_JWT", token.trim_start_matches("SLURM_JWT="));
        command
    }

    pub(crate) fn run(&self, arguments: &str) -> Run {
        self.qlens_as(GUEST, arguments).finish()
    }

    pub(crate) fn rows(&self, arguments: &str) -> Vec<Value> {
        self.run(&format!("{arguments} --json")).rows()
    }

    /// Submits a job that sleeps, and gives its id.
    pub(crate) fn submit(&self, user: &str, flags: &str) -> String {
        self.slurm(
            user,
            &format!("sbatch --parsable -J {PROBE} -D / -o /dev/null --wrap 'exec sleep 1d' {flags}"),
        )
    }

    /// How many of the submitted jobs are in a state, such as `RUNNING`.
    pub(crate) fn submitted_in(&self, state: &str) -> u64 {
        self.slurm("root", &format!("squeue -a -h -r -n {PROBE} -t {state} -o %i")).lines().count() as u64
    }

    /// Waits until a whole pass of backfill has seen all that was submitted.
    pub(crate) fn await_backfill(&self) {
        let passes = || {
            let statistics = self.slurm("root", "sdiag");
            let (_, backfill) = statistics.split_once("Backfilling stats").unwrap();
            let count = backfill.lines().find_map(|line| line.trim().strip_prefix("Total cycles:"));
            count.unwrap().trim().parse::<u64>().unwrap()
        };
        let before = passes();
        until("two passes of backfill", || passes() >= before + 2);
    }

    pub(crate) fn cancel_submitted(&self) {
        self.slurm("root", &format!("scancel -n {PROBE} -t PENDING"));
        // Again each time, since a job that is still launching can miss the signal.
        until("the jobs to end", || {
            self.slurm("root", &format!("scancel -Q -n {PROBE}"));
            self.submitted_in("PENDING,RUNNING,COMPLETING") == 0
        });
    }

    /// Adds lines to slurm.conf for the rest of the test.
    pub(crate) fn reconfigure(&self, lines: &str) {
        fs::write(self.folder.join("slurm.conf"), format!("{}{lines}", self.configuration)).unwrap();
        self.slurm("root", "scontrol reconfigure");
        self.await_backfill();
    }
}

impl Deref for Lab {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        self.cancel_submitted();
        if fs::read_to_string(self.folder.join("slurm.conf")).unwrap() != self.configuration {
            self.reconfigure("");
        }
    }
}

pub(crate) fn until(what: &str, mut has_happened: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(90);
    while !has_happened() {
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        thread::sleep(Duration::from_millis(200));
    }
}
