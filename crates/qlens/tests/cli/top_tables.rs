//! Which columns give way at 80 columns, in the tables that `top` shares with the other commands.

use crate::support::Sandbox;

#[test]
fn priorities_keep_their_users() {
    let run = Sandbox::new().run("priority --from odd");
    run.exits(0).shows("JOB USER TOTAL").shows("FAIR").shows("QOS");
    assert!(run.stdout.lines().all(|line| line.chars().count() <= 80), "{}", run.stdout);
}

#[test]
fn a_reason_is_not_cut_to_keep_the_priority_and_the_limit() {
    let run = Sandbox::new().run("queue --from odd --source kueue");
    run.exits(0).shows("exceeds quota").shows("borrowing limit");
    assert!(!run.stdout.contains("LIMIT"), "{}", run.stdout);
}
