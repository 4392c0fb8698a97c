//! Anyone can name a job, and the name must stay one job's inert text.

use serde_json::json;

use crate::fake_slurm::{Job, login_node};
use crate::support::{Sandbox, assert_has};

const NAMES: [&[u8]; 11] = [
    b"crazy|name",
    b"two  words ",
    b"one\n99|ada|RUNNING",
    b"\x1b[31mred\x1b]0;title\x07",
    b"latin1-\xe5",
    b"tab\tcr\rsep\x1f",
    "\u{202e}back\u{9b}2J".as_bytes(),
    b"=SUM(A1),\"x\"",
    b"<b>[a](x) `c`",
    "模型-🚀".as_bytes(),
    b"N/A",
];

fn cluster() -> Sandbox {
    let jobs: Vec<Job> = (101..).zip(NAMES).map(|(id, name)| Job::pending(id).with("Name", name)).collect();
    login_node(&[], &jobs)
}

fn assert_no_controls(text: &str) {
    assert_eq!(text.chars().find(|c| (c.is_control() && *c != '\n') || *c == '\u{202e}'), None, "{text:?}");
}

#[test]
fn json_has_each_name_intact_and_no_column_shifts() {
    let queue = cluster().rows("queue");
    assert_eq!(queue.len(), NAMES.len());
    for ((job, name), position) in queue.iter().zip(NAMES).zip(1..) {
        assert_has(job, json!({"name": String::from_utf8_lossy(name), "user": "ada", "position": position}));
    }
}

#[test]
fn a_terminal_gets_one_line_a_job_and_no_control() {
    let table = cluster().run("queue").stdout;
    assert_no_controls(&table);
    assert_eq!(table.lines().filter(|line| line.contains(" ada ")).count(), NAMES.len(), "{table}");
    assert!(table.lines().all(|line| console::measure_text_width(line) <= 80), "{table}");
}

#[test]
fn markdown_keeps_its_cells_and_gets_no_markup() {
    let page = cluster().run("queue --format markdown").stdout;
    assert_no_controls(&page);
    let cells = |line: &str| line.replace("\\\\", "").replace("\\|", "").matches('|').count();
    let rows: Vec<usize> = page.lines().filter(|line| line.starts_with('|')).map(cells).collect();
    assert_eq!(rows, [rows[0]; NAMES.len() + 2], "{page}");
    assert!(page.contains(r"\<b\>\[a\](x) \`c\`"), "{page}");
}

#[test]
fn csv_has_one_record_a_job_and_no_formula() {
    let text = cluster().run("queue --format csv").stdout;
    let mut reader = csv::Reader::from_reader(text.as_bytes());
    let column = reader.headers().unwrap().iter().position(|heading| heading == "name").unwrap();
    let names: Vec<String> = reader.records().map(|record| record.unwrap()[column].to_owned()).collect();
    assert_eq!(names.len(), NAMES.len());
    assert_eq!([&names[2], &names[7]], ["one\n99|ada|RUNNING", "'=SUM(A1),\"x\""]);
    assert_no_controls(&text.replace('\t', ""));
}
