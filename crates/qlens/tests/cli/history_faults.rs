//! The history outlives crashes and full disks, and live answers outlive the history.

use std::fs;
use std::process::Stdio;

use serde_json::json;

use crate::accounting::{load, past};
use crate::fake_slurm::{Job, login_node};
use crate::support::{BINARY, Finish, Sandbox, assert_has};

fn with_history(jobs: u64) -> Sandbox {
    let sandbox = login_node(&[], &[Job::pending(900)]);
    sandbox.write("first.txt", past(1, jobs)).run(&load("first.txt")).exits(0);
    sandbox
}

fn kept(sandbox: &Sandbox) -> i64 {
    let connection = rusqlite::Connection::open(sandbox.path("history.db")).unwrap();
    assert_eq!(
        connection.query_row("PRAGMA integrity_check", [], |row| row.get::<_, String>(0)).unwrap(),
        "ok"
    );
    connection.query_row("SELECT count(*) FROM jobs", [], |row| row.get(0)).unwrap()
}

#[test]
fn a_writer_that_is_killed_loses_no_committed_row() {
    let sandbox = with_history(80);
    sandbox.write("more.txt", past(1000, 40_000));
    let size = || fs::metadata(sandbox.path("history.db")).unwrap().len();
    let before = size();
    let mut writer = sandbox.command(&load("more.txt")).stdout(Stdio::null()).spawn().unwrap();
    // The file grows before the commit, once the write outgrows SQLite's cache.
    while size() == before {
        assert_eq!(writer.try_wait().unwrap(), None, "it ended before it could be killed");
    }
    writer.kill().unwrap();
    writer.wait().unwrap();
    assert!(sandbox.path("history.db-journal").exists(), "it was not killed in mid-write");
    assert_has(&sandbox.rows("waits --since all --history history.db")[0], json!({"jobs": 80}));
    assert_eq!(kept(&sandbox), 80);
}

#[test]
fn a_write_that_finds_no_room_loses_no_committed_row() {
    let sandbox = with_history(80);
    sandbox.write("more.txt", past(1000, 8000));
    let limited = format!(r#"-c 'trap "" XFSZ; ulimit -f 200; exec {BINARY} {}'"#, load("more.txt"));
    sandbox.program("/bin/sh", &limited).finish().exits(1).says("keeps what it had");
    assert_eq!(kept(&sandbox), 80);
}

#[test]
fn writers_at_once_all_get_their_rows_in() {
    let sandbox = Sandbox::new();
    let start = |writer: u64| {
        let file = format!("{writer}.txt");
        sandbox
            .write(&file, past(writer * 1000, 40))
            .command(&load(&file))
            .stdout(Stdio::null())
            .spawn()
            .unwrap()
    };
    for mut writer in (1..=4).map(start).collect::<Vec<_>>() {
        assert!(writer.wait().unwrap().success());
    }
    assert_eq!(kept(&sandbox), 160);
}

#[test]
fn a_file_that_cannot_be_trusted_is_refused_and_left_alone() {
    let run_sql = |sandbox: &Sandbox, sql| {
        rusqlite::Connection::open(sandbox.path("history.db")).unwrap().execute_batch(sql).unwrap()
    };
    let overwrite_from = |sandbox: &Sandbox, offset: usize| {
        let mut bytes = fs::read(sandbox.path("history.db")).unwrap();
        bytes[offset..].fill(0x55);
        sandbox.write("history.db", bytes);
    };
    for (fault, phrase) in [
        ("newer", "newer qlens"),
        ("foreign", "another program"),
        ("header", "damaged"),
        ("pages", "damaged"),
    ] {
        let sandbox = with_history(80);
        match fault {
            "newer" => run_sql(&sandbox, "PRAGMA user_version = 99"),
            "foreign" => run_sql(&sandbox, "PRAGMA application_id = 7"),
            "header" => overwrite_from(&sandbox, 0),
            _ => overwrite_from(&sandbox, 4096),
        }
        let before = fs::read(sandbox.path("history.db")).unwrap();
        sandbox.run(&load("first.txt")).exits(1).says(phrase);
        let live = sandbox.run("queue --history history.db --json");
        assert_has(&live.says(phrase).rows()[0], json!({"id": "900", "position": 1, "forecast": null}));
        assert!(fs::read(sandbox.path("history.db")).unwrap() == before, "{fault}: the file changed");
    }
}
