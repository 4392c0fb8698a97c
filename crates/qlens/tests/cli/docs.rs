//! The manual's examples, held against the real binary.

use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;
use serde_json::Value;

use crate::support::Sandbox;
use crate::support::serving::Serving;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");
/// They need a terminal, or never end. Their flags are still checked.
const LASTING: [&str; 2] = ["top", "serve"];

fn pages() -> Vec<PathBuf> {
    let files = ["", "docs", "contrib"]
        .into_iter()
        .flat_map(|folder| fs::read_dir(Path::new(ROOT).join(folder)).unwrap());
    files
        .map(|file| file.unwrap().path())
        .filter(|path| path.extension().is_some_and(|end| end == "md"))
        .collect()
}

/// The first group of each match in the manual, with its page.
fn examples(pattern: &str, at_least: usize) -> Vec<(PathBuf, String)> {
    let pattern = Regex::new(pattern).unwrap();
    let in_page = |page: PathBuf| {
        let text = fs::read_to_string(&page).unwrap();
        pattern.captures_iter(&text).map(|found| (page.clone(), found[1].to_owned())).collect::<Vec<_>>()
    };
    let found: Vec<_> = pages().into_iter().flat_map(in_page).collect();
    assert!(found.len() >= at_least, "only {} examples match {pattern}", found.len());
    found
}

#[test]
fn every_command_is_understood_and_those_on_the_demo_answer() {
    let sandbox = Sandbox::new();
    let in_blocks = examples(r"(?m)^ {4}(?:\S+=\S+ |.*\| )?qlens ((?:'[^'\n]*'|[^|&>#\n])+)", 20);
    for (_, command) in in_blocks.iter().chain(&examples(r"`qlens ([-a-z][^`&]*)", 40)) {
        let command = &command.replace("KIND", "queue");
        // Help is printed only once all that stands before it has been accepted.
        sandbox.run(&format!("{command} --help")).exits(0).shows("Usage");
        if command.contains("--demo") && !LASTING.iter().any(|name| command.starts_with(name)) {
            assert!(!sandbox.run(command).exits(0).stdout.is_empty(), "{command}");
        }
    }
}

#[test]
fn every_configuration_is_accepted() {
    for (page, toml) in examples(r"(?s)```toml\n(.*?)```", 6) {
        let run = Sandbox::new().configure(&toml).run("status --demo");
        assert_eq!(run.status, Some(0), "{}: {}", page.display(), run.stderr);
    }
}

#[test]
fn every_route_answers() {
    let sandbox = Sandbox::new();
    let server = Serving::ready(sandbox.command("serve --demo --history history.db"));
    for (_, route) in examples(r"`(/(?:api/v1/|metrics|healthz|readyz)[^`]*)`", 10) {
        let only_post = route.ends_with("webhook");
        assert!(only_post || server.get(&route).0 == 200, "{route}");
    }
}

#[test]
fn every_field_that_is_listed_is_in_the_json() {
    let fields = Regex::new(r"`([a-z][a-z0-9_]*)`").unwrap();
    let nested = Regex::new(r"\([^)]*\)").unwrap();
    let text = fs::read_to_string(Path::new(ROOT).join("docs/commands.md")).unwrap();
    let table = text.split_once("| Command | Row fields |").unwrap().1;
    #[rustfmt::skip]
    let commands = [
        ("status", "status"), ("queue", "queue"), ("running", "running"), ("nodes", "nodes"), ("fit SHAPE", "fit --gpus=1"),
        ("fit", "fit"), ("why`, `wait", "why 4118"), ("priority", "priority 4118"), ("shares", "shares"), ("waits", "waits"),
        ("limits", "limits"), ("trends", "trends"), ("trends --shares", "trends --shares"),
    ];
    for (name, command) in commands {
        let listed = table.lines().find_map(|line| line.strip_prefix(&format!("| `{name}` |"))).unwrap();
        let listed = listed.split("Beside `rows`").next().unwrap();
        let row: Value = Sandbox::new().rows(&format!("{command} --demo --source slurm")).remove(0);
        for field in fields.captures_iter(&nested.replace_all(listed, "").replace("The `queue` row", "")) {
            assert!(row.get(&field[1]).is_some(), "{name} has no {}", &field[1]);
        }
    }
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    for (page, link) in examples(r"\]\(([^):]+)\)", 50) {
        let (file, anchor) = link.split_once('#').unwrap_or((&link, ""));
        let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
        assert!(target.exists(), "{}: {link}", page.display());
        let is_it = |line: &str| {
            line.starts_with('#')
                && line.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-") == anchor
        };
        assert!(
            anchor.is_empty() || fs::read_to_string(&target).unwrap().lines().any(is_it),
            "{}: {link}",
            page.display()
        );
    }
}

#[test]
fn each_command_has_a_man_page() {
    let sandbox = Sandbox::new();
    sandbox.run("man pages/man1").exits(0);
    let page = |name| fs::read_to_string(sandbox.path(&format!("pages/man1/{name}.1"))).unwrap();
    assert!(page("qlens").contains(r"qlens\-why(1)") && page("qlens-fit").contains(r"\-\-gres"));
}

/// With `INSTA_UPDATE=always`, it writes the outputs instead.
#[test]
fn every_output_that_is_shown_is_what_the_command_prints() {
    let (sandbox, mut shown) = (Sandbox::new(), 0);
    let block = Regex::new(r"(?s)```console\n\$ qlens ([^\n]*)\n.*?```").unwrap();
    for page in pages() {
        let text = fs::read_to_string(&page).unwrap();
        let renewed = block.replace_all(&text, |found: &regex::Captures| {
            shown += 1;
            format!("```console\n$ qlens {}\n{}```", &found[1], sandbox.run(&found[1]).exits(0).stdout)
        });
        if std::env::var("INSTA_UPDATE").is_ok_and(|mode| mode == "always") {
            fs::write(&page, &*renewed).unwrap();
        } else {
            let differing = renewed.lines().zip(text.lines()).find(|(printed, written)| printed != written);
            assert!(renewed == text, "{}: {differing:?}", page.display());
        }
    }
    assert!(shown >= 18);
}

#[test]
fn each_question_of_the_readme_has_an_answer_on_the_demo_and_the_page_gives_the_same() {
    let sandbox = Sandbox::new();
    sandbox.write("job.sbatch", "#!/bin/sh\n#SBATCH --gres=gpu:1\n");
    let readme = fs::read_to_string(Path::new(ROOT).join("README.md")).unwrap();
    let questions = readme.lines().filter(|line| line.starts_with("| ")).flat_map(|line| line.split('`'));
    let is_quick = |command: &&str| {
        !["top", "serve", "mcp", "sync", "wait "].iter().any(|name| command.starts_with(name))
    };
    for command in questions.filter_map(|text| text.strip_prefix("qlens ")).filter(is_quick) {
        assert!(!sandbox.rows(&format!("{command} --demo")).is_empty(), "{command}");
    }
    let server = Serving::ready(sandbox.command("serve --demo"));
    server.until("all are read", || {
        server.json("status")["sources"].as_array().unwrap().iter().all(|source| source["ok"] == true)
    });
    for question in ["queue", "status", "waits", "usage"] {
        let by = if question == "usage" { "--by pool" } else { "" };
        assert_eq!(
            server.json(&format!("{question}?by=pool&me=slurm:ada&me=kueue:ads&me=github:ada"))["rows"]
                .as_array()
                .unwrap(),
            &sandbox.rows(&format!("{question} {by} --demo")),
            "{question}"
        );
    }
}
