//! Whole screens. After a change that was meant, run with `INSTA_UPDATE=always` and read the diff.

use insta::assert_snapshot;

use super::Bench;

/// Each with the keys that lead to it from the one before.
const TOUR: [(&str, &str); 10] = [
    ("work", "0"),
    ("pools", "1j"),
    ("queue", "2"),
    ("why", "/big-h100⏎⏎"),
    ("my_queue_sorted", "⎋⎋ms"),
    ("running", "3m"),
    ("shapes", "4"),
    ("fit", "⏎--gres=gpu:2 -t 1h⏎"),
    ("shares", "5"),
    ("keys", "?"),
];

#[test]
fn every_screen_at_80_by_24_and_wide() {
    let mut bench = Bench::demo("");
    for (name, keys) in TOUR {
        assert_snapshot!(name, bench.press(keys).screen(80, 24));
        if ["pools", "queue", "running"].contains(&name) {
            assert_snapshot!(format!("{name}_wide"), bench.screen(140, 30));
        }
    }
}

#[test]
fn no_size_is_too_small_to_draw() {
    let mut bench = Bench::demo("--source kueue");
    bench.fail(0, "a cause that is far too long for any of these screens to hold on one line");
    for keys in
        ["G", "2G", "⏎G", "⎋/日本語 words past the edge of the screen", "⎋4", "⏎--gpus=1⏎", "5", "?", "n"]
    {
        bench.press(keys);
        for (width, height) in [(0, 0), (1, 1), (29, 40), (200, 7), (30, 8), (31, 9), (45, 16), (30, 60)] {
            let screen = bench.screen(width, height);
            assert!(width < 29 || screen.contains("Too small") == (width < 30 || height < 8), "{screen}");
        }
    }
}

#[test]
fn the_heading_and_the_selection_stay_in_sight() {
    let mut bench = Bench::demo("");
    bench.press("2");
    for key in ["j", "k"] {
        for _ in 0..170 {
            let screen = bench.press(key).screen(80, 24);
            let selected = screen.find('›').unwrap_or_else(|| panic!("{screen}"));
            assert!(screen[..selected].contains(" JOB ") && screen[..selected].contains(": "), "{screen}");
        }
    }
}

#[test]
fn job_names_stay_text() {
    let mut bench = Bench::demo("--source slurm");
    bench.press("2/esc⏎").shows(r"esc\u{1b}");
    for keys in ["", "⏎", "⎋⎋"] {
        let screen = bench.press(keys).screen(200, 120);
        assert!(
            screen.contains(r"esc\u{1b}") && !screen.contains(|c: char| c.is_control() && c != '\n'),
            "{screen}"
        );
    }
}

#[test]
fn sources_that_are_unread_failed_or_stale_say_so() {
    let mut bench = Bench::unread("--from tests/fixtures/odd");
    let due = bench.due_after(0);
    bench.shows("Waiting for the first answer").fail(0, "Unable to contact slurm controller");
    bench.shows("Nothing to show").shows("qlens doctor").read(&due[1..2]);
    assert_snapshot!("partial", bench.screen(80, 24));
    bench.read(&due);
    bench.lacks("FAILED").fail(0, "no route");
    bench.fail(0, "timed out");
    assert_snapshot!("stale", bench.press("2").screen(80, 24));
    bench.press("n").shows("Stale, because timed out").lacks("no route").read(&due[..1]);
    bench.lacks("STALE").lacks("Stale");
}
