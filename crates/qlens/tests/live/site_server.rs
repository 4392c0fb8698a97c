//! One server for a private site, with the settings of `contrib/`, over the real Slurm and the real API server.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use crate::kueue::variable;
use crate::slurm_lab::{Lab, until};
use crate::support::mcp::Agent;
use crate::support::serving::{Serving, every_path};
use crate::support::{Finish, Sandbox, row};

const SERVICE: &str = "lab-rest";
/// Each user, and the names that only they may see.
const USERS: [(&str, [&str; 2]); 2] =
    [("lab-ada", ["lab-ada", "finetune"]), ("lab-bo", ["lab-bo", "homework"])];
/// Prints the server's reply to each path, through the socket.
const WALK: &str = r#"
import socket, sys
for path in sys.argv[1:]:
    client = socket.socket(socket.AF_UNIX)
    client.connect("qlens.sock")
    client.sendall(f"GET {path} HTTP/1.0\r\nX-Forwarded-User: root\r\n\r\n".encode())
    print(client.makefile().read())
"#;

/// The unit's own flags, with the sandbox for systemd's folders.
fn unit_flags() -> String {
    let unit = include_str!("../../../../contrib/systemd/qlens.service");
    let start = unit.lines().find_map(|line| line.strip_prefix("ExecStart=/usr/local/bin/qlens ")).unwrap();
    start.replace("--listen 127.0.0.1:9466", "").replace("%t/qlens/", "").replace("%S/qlens/", "")
}

/// The account is an operator, as the unit's first lines ask, for as long as this lives.
struct Operator<'a>(&'a Lab);

impl Drop for Operator<'_> {
    fn drop(&mut self) {
        self.0.slurm("root", &format!("sacctmgr -i delete user {SERVICE}"));
    }
}

#[test]
fn two_users_get_their_own_answers_through_the_socket_and_none_of_the_others_names() {
    let lab = Lab::enter();
    lab.submit("lab-bo", "-p GPUQ -w h100-01 --gres=gpu:1");
    lab.await_backfill();
    let whole = lab.rows("queue");
    lab.slurm("root", &format!("sacctmgr -i add user {SERVICE} account=root adminlevel=operator"));
    let _operator = Operator(&lab);
    lab.reconfigure("PrivateData=jobs\n");
    let server = Serving::ready(lab.command_as(SERVICE, "qlens", &unit_flags()));
    server.until("the history is filled", || server.log().contains("up to date"));

    let next_of =
        |user: &str| whole.iter().find(|job| job["user"] == user && job["position"].is_u64()).unwrap();
    let ids = USERS.map(|(user, _)| next_of(user)["id"].as_str().unwrap());
    for ((user, own), (_, others)) in USERS.into_iter().zip(USERS.into_iter().rev()) {
        let run = |arguments: &str| lab.command_as(user, "qlens", arguments).finish();
        let (queue, next) = (run("queue --json").rows(), next_of(user));
        assert!(queue.iter().all(|job| job["user"] == user));
        let served = row(&queue, json!({"id": next["id"], "pool": next["pool"]}));
        assert!(
            served["position"].is_u64()
                && served["planned_start"].is_null() == next["planned_start"].is_null(),
            "{served}"
        );
        assert!(run("queue --slurm --json").rows().iter().all(|job| job["position"].is_null()));
        assert!(run("fit -p GPUQ --gres=gpu:1 --mem=1G -t 30 --json").rows()[0]["now"].is_u64());

        let mut seen = lab
            .command_as(user, "python3", "-c")
            .arg(WALK)
            .args(every_path(&ids))
            .finish()
            .exits(0)
            .stdout
            .clone();
        let agent = Agent::start(lab.command_as(user, "qlens", "mcp"));
        for tool in agent.tools() {
            seen += &agent.call(&tool.name, &json!({"fields": "*", "max_bytes": 9_000_000})).1;
        }
        assert!(own.iter().all(|name| seen.contains(name)) && seen.contains("qlens_pool_jobs"));
        for name in others {
            assert_eq!(
                seen.find(name).map(|at| &seen[at.saturating_sub(200)..at + 50]),
                None,
                "{user} sees {name}"
            );
        }
    }
    let (_, forged) = server.get_with("/api/v1/queue?me=lab-ada", "X-Forwarded-User: lab-ada");
    assert!(!forged.contains("after-train") && forged.contains("does not know who you are"), "{forged}");
}

fn kubectl(sandbox: &Sandbox, arguments: &str) -> String {
    let mut command = Command::new("kubectl");
    command.args(["--kubeconfig", &variable("ADMIN"), "--cache-dir"]).arg(sandbox.path("cache"));
    command.args(arguments.split(' ')).finish().exits(0).stdout.trim().into()
}

/// Reads as the manifest's own service account, with its flags.
fn serve_as_deployed(sandbox: &Sandbox) -> Serving {
    let manifest = concat!(env!("CARGO_MANIFEST_DIR"), "/../../contrib/kubernetes/qlens.yaml");
    kubectl(sandbox, &format!("apply -f {manifest}"));
    let token = kubectl(sandbox, "create token qlens -n qlens");
    let administrator = fs::read_to_string(variable("ADMIN")).unwrap();
    let (before, rest) = administrator.split_once("token: \"").unwrap();
    sandbox.write("kubeconfig", format!("{before}token: \"{token}\"{}", rest.split_once('"').unwrap().1));
    sandbox.write("token", "0123456789abcdef-test");
    sandbox.configure(&kubectl(sandbox, r"get configmap qlens -n qlens -o jsonpath={.data.config\.toml}"));
    let flags = kubectl(
        sandbox,
        "get deployment qlens -n qlens -o jsonpath={.spec.template.spec.containers[0].args[*]}",
    );
    let flags = flags
        .replace("--listen=0.0.0.0:9466", "")
        .replace("/run/secrets/qlens/", "")
        .replace("/var/lib/qlens/", "");
    until("the binding holds", || sandbox.run("shares").status == Some(0));
    Serving::ready(sandbox.command(&flags))
}

#[test]
fn two_namespaces_get_their_own_answers_by_their_tokens_and_none_of_the_others_names() {
    let sandbox = Sandbox::new();
    let server = serve_as_deployed(&sandbox);
    let whole = sandbox.rows("queue");
    let of = |namespace: &str| Vec::from_iter(whole.iter().filter(|job| job["user"] == namespace));
    let first = variable("NAMESPACE");
    let second =
        whole.iter().filter_map(|job| job["user"].as_str()).find(|namespace| *namespace != first).unwrap();
    let ids = [&first, second].map(|namespace| of(namespace)[0]["id"].as_str().unwrap());

    for (own, other) in [(&*first, second), (second, &first)] {
        kubectl(&sandbox, &format!("create serviceaccount caller -n {own}"));
        kubectl(
            &sandbox,
            &format!(
                "create rolebinding caller -n {own} --clusterrole qlens-namespace-user --serviceaccount {own}:caller"
            ),
        );
        let token = kubectl(&sandbox, &format!("create token caller -n {own}"));
        until("the binding holds", || {
            kubectl(&sandbox, &format!("auth can-i --list -n {own} --as system:serviceaccount:{own}:caller"))
                .contains("workloads")
        });
        let client = Sandbox::new();
        let command = |arguments: &str| {
            let mut command = client.command(&format!("{arguments} --server {}", server.address));
            command.env("QLENS_TOKEN", &token);
            command
        };
        let places = |jobs: Vec<&Value>| {
            Vec::from_iter(jobs.iter().map(|job| [job["id"].clone(), job["position"].clone()]))
        };
        assert_eq!(places(command("queue --json").finish().rows().iter().collect()), places(of(own)));
        command(&format!("queue --namespace {other}")).finish().exits(1).says("may not list");

        // An answer may repeat what was asked.
        let bearer = format!("Authorization: Bearer {token}");
        let reply = |path: &String| server.get_with(path, &bearer).1.replace(ids[0], "").replace(ids[1], "");
        let mut seen = String::from_iter(every_path(&ids).iter().map(reply));
        let agent = Agent::start(command("mcp"));
        for tool in agent.tools() {
            seen += &agent.call(&tool.name, &json!({"fields": "*", "max_bytes": 9_000_000})).1;
        }
        assert!(seen.contains(own) && !server.log().contains(&token));
        for name in of(other).iter().map(|job| job["name"].as_str().unwrap()).chain([other]) {
            assert_eq!(
                seen.find(name).map(|at| &seen[at.saturating_sub(200)..at + 50]),
                None,
                "{own} sees {name}"
            );
        }
    }
    assert_eq!(server.get_with("/api/v1/queue", "Authorization: Bearer made-up").0, 401);
}
