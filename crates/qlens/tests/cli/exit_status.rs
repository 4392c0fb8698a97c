//! The statuses that scripts rely on.

use serde_json::json;

use crate::ODD_SLURM;
use crate::fake_slurm::{Job, login_node};
use crate::support::{Sandbox, row};

#[test]
fn no_scheduler_or_no_such_job_is_1() {
    Sandbox::new().run("").exits(1).says("--demo");
    Sandbox::new().run(&format!("priority 99999 {ODD_SLURM}")).exits(1).says("99999");
}

#[test]
fn bad_usage_is_2() {
    for usage in
        ["queue --format xml", "queue '('", "fit --mem=lots", "fit -N0", "fit -C 'a&(b'", "fit -w nowhere"]
    {
        let run = Sandbox::new().run(&format!("{usage} {ODD_SLURM}"));
        assert_eq!(run.exits(2).stdout, "");
    }
    Sandbox::new().run("queue --from odd --source nowhere").exits(2).says("nowhere");
}

#[test]
fn one_of_several_sources_failing_is_3_and_the_rest_answer() {
    let cluster = login_node(&[], &[Job::pending(1)]);
    cluster.configure("[sources.near]\nkind = 'slurm'\n[sources.far]\nkind = 'slurm'\nssh = 'login'\n");
    let answer = cluster.run("queue --json").exits(3).says("far").json();
    assert_eq!(row(answer["sources"].as_array().unwrap(), json!({"name": "far"}))["ok"], false);
    assert_eq!(answer["rows"][0]["source"], "near");
}
