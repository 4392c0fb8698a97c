//! The server's answers, and a client's.

use serde_json::json;

use crate::fake_slurm::{Job, login_node};
use crate::support::serving::Serving;
use crate::support::{Finish, Sandbox, assert_has, columns, row};

const WHO: &str = "me = { slurm = \"lab-ada\", kueue = \"team-half\", github = \"lab-ada\" }";

/// With a history named, the demo invents no past.
fn demo(sandbox: &Sandbox) -> Serving {
    Serving::ready(sandbox.command("serve --from odd --history history.db"))
}

#[test]
fn a_client_shows_just_what_a_direct_read_does() {
    let sandbox = Sandbox::new();
    let server = demo(&sandbox);
    let url = format!("http://{}", server.address);
    sandbox.configure(&format!("[sources.shared]\nkind = \"qlens\"\nurl = \"{url}\"\n{WHO}\n"));
    sandbox.write("job.sbatch", "#!/bin/sh\n#SBATCH --gres=gpu:2 -C 'a100|h100' -t 4:00:00 --array=1-4\n");
    #[rustfmt::skip]
    let commands = [
        "", "status", "status --all ^g", "queue", "queue --me -p GPUQ", "running -u lab-bo", "nodes", "fit", "fit job.sbatch -c8",
        "fit --gpus=4 --source kueue", "why 48", "why 125", "why 6", "priority", "priority 113", "shares", "waits --by hour",
        "why 99999", "queue -p nowhere",
    ];
    for command in commands {
        for format in ["table", "json"] {
            let direct = sandbox.run(&format!("{command} --format {format} --from odd"));
            let served = sandbox.run(&format!("{command} --format {format} --server {url}"));
            assert_eq!((served.status, &served.stderr), (direct.status, &direct.stderr), "{command}");
            assert!(
                served.stdout == direct.stdout,
                "{command}:\n{:.2000}\n{:.2000}",
                served.stdout,
                direct.stdout
            );
        }
    }
}

#[test]
fn answers_keep_to_the_openapi_description() {
    let server = Serving::ready(Sandbox::new().command("serve --from odd"));
    let description = server.json("openapi.json");
    let mut compiler = boon::Compiler::new();
    compiler.add_resource("urn:qlens", description.clone()).unwrap();
    let routes: Vec<&str> = description["paths"]
        .as_object()
        .unwrap()
        .keys()
        .filter_map(|path| path.strip_prefix("/api/v1/"))
        .filter(|route| *route != "webhook")
        .collect();
    assert_eq!(routes.len(), 20);
    for route in routes {
        let query = match route {
            "why" => "job=48",
            "fit" => "gres=gpu:8",
            "runs" | "usage" => "",
            "simulate" => "source=slurm&since=2d",
            _ => "me=lab-ada",
        };
        let answer = server.json(&format!("{route}?{query}"));
        assert!(
            !answer[if route == "about" { "sources" } else { "rows" }].as_array().unwrap().is_empty(),
            "{route}"
        );
        let mut schemas = boon::Schemas::new();
        let schema =
            format!("urn:qlens#/paths/~1api~1v1~1{route}/get/responses/200/content/application~1json/schema");
        let schema = compiler.compile(&schema, &mut schemas).unwrap();
        schemas.validate(&answer, schema).unwrap_or_else(|error| panic!("{route}: {error:#}"));
        assert!(schemas.validate(&json!({"rows": [{}]}), schema).is_err());
    }
}

#[test]
fn the_description_takes_codes_and_kinds_of_later_releases() {
    let server = demo(&Sandbox::new());
    let (mut compiler, mut schemas) = (boon::Compiler::new(), boon::Schemas::new());
    compiler.add_resource("urn:qlens", server.json("openapi.json")).unwrap();
    for name in ["Code", "NoteKind", "JobState", "Unit"] {
        let schema =
            compiler.compile(&format!("urn:qlens#/components/schemas/{name}"), &mut schemas).unwrap();
        assert!(schemas.validate(&json!("later"), schema).is_ok(), "{name}");
        assert!(schemas.validate(&json!(1), schema).is_err(), "{name}");
    }
}

#[test]
fn pages_add_up_to_the_whole() {
    let sandbox = Sandbox::new();
    let server = demo(&sandbox);
    let whole = server.json("queue")["rows"].as_array().unwrap().clone();
    let (mut rows, mut offset) = (Vec::new(), Some(0));
    while let Some(at) = offset {
        let page = server.json(&format!("queue?limit=70&offset={at}"));
        assert_eq!(page["page"]["total"], whole.len());
        rows.extend(page["rows"].as_array().unwrap().clone());
        offset = page["page"]["next_offset"].as_u64();
    }
    assert!(whole.len() > 140 && rows == whole);
}

#[test]
fn a_bad_request_is_told_what_is_wrong() {
    let sandbox = Sandbox::new();
    let server = demo(&sandbox);
    for (path, status, phrase) in [
        ("/api/v1/queue?colour=red", 400, "no such parameter"),
        ("/api/v1/fit?mem=lots", 400, "cannot read --mem"),
        ("/api/v1/status?match=(", 400, "match"),
        ("/api/v1/status?source=elsewhere", 400, "no source is named"),
        ("/api/v1/why?job=99999", 404, "no job"),
        ("/api/v2/status", 404, "no such route"),
    ] {
        let (got, body) = server.get(path);
        assert!(got == status && body.contains(phrase), "{path}: {got} {body}");
    }
}

#[test]
fn several_servers_make_one_view_and_one_may_fail() {
    let cluster = login_node(&[], &[Job::pending(7)]);
    let [east, west] = [(); 2].map(|()| Serving::ready(cluster.command("serve")));
    let source = |name, server: &Serving| {
        format!("[sources.{name}]\nkind = \"qlens\"\nurl = \"{}\"\n", server.address)
    };
    let laptop = Sandbox::new();
    laptop.configure(&(source("east", &east) + &source("west", &west)));
    assert_eq!(columns(&laptop.rows("queue"), &["source", "id"]), [["east/fake", "7"], ["west/fake", "7"]]);
    assert_eq!(columns(&laptop.rows("queue --source west"), &["source"]), [["west/fake"]]);
    assert_eq!(laptop.command("queue --me --json").env("USER", "ada").finish().rows().len(), 2);
    assert_eq!(laptop.command("queue --me --json").env("USER", "bo").finish().rows().len(), 0);

    let hub = Serving::ready(laptop.command("serve --show-private"));
    assert_eq!(hub.json("status")["rows"].as_array().unwrap().len(), 2);
    assert_eq!(west.terminate(), Some(0));
    let partial = laptop.run("queue --json");
    assert_has(
        row(partial.exits(3).json()["sources"].as_array().unwrap(), json!({"name": "west"})),
        json!({"ok": false}),
    );
}

#[test]
fn wait_follows_a_job_through_a_server() {
    let cluster = login_node(&[], &[Job::pending(7)]);
    let server = Serving::ready(cluster.command("serve --interval 1s"));
    let wait = format!("wait 7 --interval 1s --server {}", server.address);
    Sandbox::new().run(&format!("{wait} --timeout 0s")).exits(5).says("number 1");
    let started = login_node(&[], &[Job::running(7, "n1")]);
    std::fs::rename(started.path("bin/squeue.sh"), cluster.path("bin/squeue.sh")).unwrap();
    Sandbox::new().run(&format!("{wait} --timeout 60s")).exits(0).shows("It started");
}

#[test]
fn through_a_server_an_array_has_started_when_any_task_has() {
    let task = |job: Job, tasks: &str| job.with("ArrayJobID", "7").with("ArrayTaskID", tasks);
    let cluster = login_node(&[], &[task(Job::pending(7), "2-9"), task(Job::running(8, "n1"), "1")]);
    let server = Serving::ready(cluster.command("serve"));
    let wait =
        |job: &str| Sandbox::new().run(&format!("wait {job} --timeout 0s --server {}", server.address));
    wait("7").exits(0).shows("1 running, 8 to go");
    wait("7_3").exits(5);
}

#[test]
fn a_link_to_one_source_is_answered_by_that_source_alone() {
    let cluster = login_node(&[], &[Job::pending(7)]);
    cluster.configure(
        "[sources]\nslurm.kind = 'slurm'\nlab.kind = 'slurm'\nfar = { kind = 'slurm', ssh = 'login' }\n",
    );
    let server = Serving::ready(cluster.command("serve"));
    assert_eq!(
        columns(server.json("why?source=slurm&job=7")["rows"].as_array().unwrap(), &["source"]),
        [["slurm"]]
    );
    assert_eq!(
        ["why?source=lab&job=8", "why?job=8"].map(|route| server.get(&format!("/api/v1/{route}")).0),
        [404, 503]
    );
}

#[test]
fn every_refusal_is_json_that_names_its_cause() {
    let server = Serving::ready(login_node(&[], &[]).command("serve --from odd --source kueue"));
    for (head, body, status, cause) in [
        ("DELETE /api/v1/queue", String::new(), 405, "use GET"),
        ("POST /api/v1/fit", "#".repeat((256 << 10) + 1), 413, "256 KiB"),
    ] {
        let (answered, reply) = server.send(&format!("{head} HTTP/1.1\r\nHost: {}", server.address), &body);
        let reply: serde_json::Value = serde_json::from_str(&reply).unwrap();
        assert!(answered == status && reply["error"].as_str().unwrap().contains(cause), "{answered} {reply}");
    }
}
