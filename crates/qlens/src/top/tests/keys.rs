use ratatui::crossterm::event::{KeyCode, KeyModifiers};

use super::Bench;
use crate::output::Page;
use crate::top::data::{Update, UserAnswer};
use crate::top::state::{Tab, UiEffect};

#[test]
fn q_quits_unless_it_is_typed_and_ctrl_c_always() {
    let mut bench = Bench::unread("--from tests/fixtures/odd");
    assert_eq!(bench.key(KeyCode::Char('q'), KeyModifiers::NONE), Some(UiEffect::Quit));
    bench.press("/q");
    assert_eq!(bench.key(KeyCode::Char('c'), KeyModifiers::CONTROL), Some(UiEffect::Quit));
    assert_eq!(bench.press("⎋⏎jGs⇥⇥⇥⇥⇥⇥⇥").app.tab, Tab::Queue);
}

#[test]
fn enter_on_a_pool_narrows_the_jobs_until_escape() {
    let mut bench = Bench::demo("--source slurm");
    bench.press("/short⏎⏎").shows("pool short").shows("1 of 4").lacks("GPUQ");
    bench.press("3").shows("1 of 1").press("⎋").lacks("pool short").shows("GPUQ");
    bench.press("1⎋/cloud⏎⏎").shows("No job waits in cloud").shows("Esc shows all pools");
}

#[test]
fn a_search_takes_all_its_words_in_any_case_and_keeps_positions() {
    let mut bench = Bench::demo("--source slurm");
    bench.press("2/LAB-bo vit-12").shows("1 of 1 ").shows(" 70  96 ");
    assert_eq!(bench.press("⏎⎋").selected(), "96");
    bench.press("/nonesuch").shows("Nothing matches “nonesuch”");
}

#[test]
fn sorting_keeps_the_unknown_last_both_ways() {
    let mut bench = Bench::demo("--source slurm -p short");
    assert_eq!(bench.press("2s").shows("by soonest start").selected(), "115");
    assert_eq!(bench.press("G").selected(), "136");
    assert_eq!(bench.press("S").selected(), "114");
    assert_eq!(bench.press("G").selected(), "136");
    bench.press("ssss").lacks("by ").lacks("reversed");
}

#[test]
fn mine_is_the_viewer_or_those_that_the_flag_names() {
    Bench::demo("--source slurm").press("m").shows("lab-ada").lacks("lab-di").press("m").shows("lab-di");
    Bench::demo("--source slurm --me").press("2").shows("lab-ada").lacks("lab-di");
    Bench::demo("--source slurm -u lab-di")
        .press("2")
        .shows("cfd-1")
        .lacks("lab-ada")
        .press("5")
        .lacks("vision");
}

#[test]
fn why_goes_to_the_source_of_the_selected_job() {
    let mut bench = Bench::demo("");
    bench.press("2/w-627c⏎⏎").shows("Job w-627c").shows("Number 3").press("⎋").shows("REASON");
}

#[test]
fn a_shape_is_read_as_sbatch_reads_it_and_a_bad_one_is_explained() {
    let mut bench = Bench::demo("--source slurm");
    bench.press("4⏎sbatch -p cloud --gpus 2⏎").shows("Starts now in cloud").lacks("GPUQ");
    bench.press("⎋⏎--mem=lots⏎").shows("cannot read --mem").lacks("line 1");
    bench.press("⎋⏎--gress=gpu:1⏎").shows("did you mean --gres?");
    bench.press("⎋⏎-p short⏎").shows("short: free/existing").lacks("CPUQ");
}

#[test]
fn a_late_answer_to_another_question_is_dropped() {
    let mut bench = Bench::demo("--source kueue");
    let Some(UiEffect::Ask(first)) = bench.press("2").key(KeyCode::Enter, KeyModifiers::NONE) else {
        panic!()
    };
    bench.shows("Working it out").press("⎋j⏎");
    bench.app.on_update(Update::Answer(first, UserAnswer::Page(Page::default().text("too late"))), bench.now);
    bench.shows("Job w-080c").lacks("too late");
}

#[test]
fn the_selection_stays_on_its_job_when_rows_come_before_it() {
    let mut bench = Bench::unread("--from tests/fixtures/odd");
    let due = bench.due_after(0);
    bench.fail(0, "down");
    bench.read(&due[1..]);
    let job = bench.press("2").selected();
    bench.read(&due[..1]);
    assert_eq!(bench.selected(), job);
    assert_ne!(bench.press("g").selected(), job);
}
