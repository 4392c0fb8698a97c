//! The files that are made from the Rust types. `INSTA_UPDATE=always` renews them, as it does snapshots.

use std::fs;

use serde_json::Value;

use crate::support::Sandbox;
use crate::support::serving::Serving;

const DOCS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs");
/// What stands before it in codes.md is written by hand.
const MARK: &str = "<!-- The rest is generated. -->\n";

/// One row for each value of an enum, under the headings that its values begin.
fn tables(schema: &Value, column: &str, first_heading: Option<&str>) -> String {
    let head = |title: &str| format!("\n## {title}\n\n| {column} | Meaning |\n|---|---|\n");
    let mut text = first_heading.map(head).unwrap_or_default();
    for value in schema["anyOf"].as_array().unwrap().iter().filter(|value| value["x-later"] != true) {
        let [name, meaning] = ["const", "description"].map(|key| {
            value[key].as_str().unwrap_or_else(|| panic!("a variant has no doc comment: {value}"))
        });
        text.extend(value["x-section"].as_str().map(head));
        text += &format!("| `{name}` | {meaning} |\n");
    }
    text
}

#[test]
fn the_generated_files_are_up_to_date() {
    let api = Serving::ready(Sandbox::new().command("serve --from odd --source kueue --history history.db"))
        .json("openapi.json");
    let schemas = &api["components"]["schemas"];
    let codes = fs::read_to_string(format!("{DOCS}/codes.md")).unwrap();
    let codes = [
        codes.split_once(MARK).unwrap().0,
        MARK,
        &tables(&schemas["Code"], "Code", None),
        &tables(&schemas["NoteKind"], "Kind", Some("Kinds of notes")),
    ];
    for (name, text) in [("openapi.json", format!("{api:#}\n")), ("codes.md", codes.concat())] {
        let path = format!("{DOCS}/{name}");
        if std::env::var("INSTA_UPDATE").is_ok_and(|mode| mode == "always") {
            fs::write(&path, &text).unwrap();
        }
        assert!(
            fs::read_to_string(&path).unwrap() == text,
            "docs/{name} is out of date; run: INSTA_UPDATE=always cargo test --workspace --test cli generated"
        );
    }
}
