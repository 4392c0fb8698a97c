//! Several Slurm clusters behind one login node.

use serde_json::json;

use crate::fake_slurm::{CONFIG, Job, login_node, node, partition};
use crate::support::serving::Serving;
use crate::support::{Finish, Sandbox, assert_has, columns};

/// `east` has 2 GPUs and `west` 8, beside the login node's own 4. Each has a held job.
fn site() -> Sandbox {
    let sandbox = login_node(&[], &[Job::pending(1).with("Reason", "JobHeldUser").with("PriorityLong", "0")]);
    for (name, gpus) in [("east", 2), ("west", 8)] {
        sandbox
            .write(&format!("replies/{name}/config"), CONFIG.replace("fake", name))
            .write(&format!("replies/{name}/node"), node("n1", &format!("Gres=gpu:{gpus}")))
            .write(&format!("replies/{name}/partition"), partition("gpu", ""));
    }
    let scontrol = r#"words=$*; own=$HOME/replies/$SLURM_CLUSTERS; subject=${words#*show }
        [ -d "$own" ] || { echo "No cluster '$SLURM_CLUSTERS' known by database." >&2; exit 1; }
        [ -e "$own/$subject" ] && cat "$own/$subject" || cat "$HOME/replies/$subject""#;
    sandbox
        .fake("scontrol", scontrol)
        .fake("sacctmgr", r"case $* in *'show cluster'*) printf 'east|6817\nretired|0\nwest|6817\n' ;; esac")
        .fake(
            "sshare",
            r#"echo "CLUSTER: $6"; echo 'Account|User|RawShares|NormShares'; echo "of-$6||1|1.0""#,
        )
        .write("job", "#!/bin/sh\n#SBATCH --clusters=east,west --gres=gpu:2\n");
    sandbox
}

fn totals(sandbox: &Sandbox, flags: &str) -> serde_json::Value {
    json!(columns(&sandbox.rows(&format!("status {flags}")), &["source", "total"]))
}

#[test]
fn each_cluster_is_a_source() {
    let (site, both) = (site(), json!([["east", 2], ["west", 8]]));
    assert_eq!(totals(&site, ""), json!([["fake", 4]]));
    assert_eq!(totals(&site, "-M west"), json!([["west", 8]]));
    assert_eq!(
        [totals(&site, "-M east,west,east"), totals(&site, "--clusters all")],
        [both.clone(), both.clone()]
    );
    site.configure("[sources.hpc]\nkind = 'slurm'\nclusters = ['all']");
    assert_eq!([totals(&site, ""), totals(&site, "--source hpc")], [both.clone(), both]);
    site.configure("[sources.hpc]\nkind = 'slurm'\nclusters = ['east']");
    assert_eq!([totals(&site, ""), totals(&site, "-M west")], [json!([["hpc", 2]]), json!([["west", 8]])]);
}

#[test]
fn a_cluster_that_fails_costs_only_its_own_rows() {
    let site = site();
    site.run("status -M east,north").exits(3).shows("gpu").says("No cluster 'north'");
    site.fake("sacctmgr", "echo 'no accounting' >&2; exit 1")
        .run("status -M all")
        .exits(1)
        .says("no accounting");
    site.run("status -M east --slurmrestd http://127.0.0.1:0").exits(2).says("serves one cluster");
}

#[test]
fn commands_that_ignore_the_variable_get_the_flag() {
    let site = site();
    assert_has(&site.rows("shares -M west")[0], json!({"name": "of-west"}));
    let inherited = site.command("shares --json").env("SLURM_CLUSTERS", "east").finish();
    assert_has(&inherited.rows()[0], json!({"source": "east", "name": "of-east"}));
}

#[test]
fn the_cluster_is_named_over_ssh() {
    let site = site();
    site.fake("ssh", "PATH=$HOME/bin:/usr/bin:/bin exec /bin/sh -s");
    assert_eq!(totals(&site, "--ssh login -M all"), json!([["east", 2], ["west", 8]]));
}

#[test]
fn printed_commands_name_the_cluster() {
    let site = site();
    assert_eq!(site.rows("why 1 -M west")[0]["advice"][0]["command"], "scontrol --clusters=west release 1");
    let of = |name| format!("sbatch --clusters={name} --partition=gpu --gres=gpu:2 job");
    assert_eq!(
        json!(columns(&site.rows("fit job"), &["free", "command"])),
        json!([[4, of("west")], [1, of("east")]])
    );
    assert_eq!(json!(columns(&site.rows("fit job -M east"), &["command"])), json!([[of("east")]]));
}

#[test]
fn among_a_servers_or_recorded_sources_it_picks() {
    let site = site();
    let server = Serving::ready(site.command("serve -M all"));
    server.until("both are read", || server.json("status")["rows"].as_array().unwrap().len() == 2);
    let through = format!("--server {}", server.address);
    assert_eq!(totals(&site, &format!("{through} -M west")), json!([["west", 8]]));
    site.write("east", "#SBATCH -M east -c1\n");
    assert_eq!(json!(columns(&site.rows(&format!("fit east {through}")), &["source"])), json!([["east"]]));

    site.run("snapshot saved -M all").exits(0);
    assert_eq!(totals(&site, "--from saved -M east"), json!([["east", 2]]));
    site.run("fit east --from saved/west").exits(0).shows("leave out --clusters");
}
