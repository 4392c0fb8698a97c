//! How often a source is read. No read is carried out here: each just ends.

use super::Bench;
use crate::top::data::Upstream;

const SOURCE: [Upstream; 1] = [Upstream::Source(0)];

#[test]
fn a_scheduler_is_read_once_a_minute_and_never_twice_at_once() {
    let mut bench = Bench::unread("--slurm");
    assert_eq!(bench.due_after(0), SOURCE);
    bench.post(&SOURCE);
    assert_eq!(bench.due_after(59), []);
    assert_eq!(bench.due_after(1), SOURCE);
    assert_eq!(bench.press("r").shows("under way").due_after(600), []);
    bench.post(&SOURCE);
    assert_eq!(bench.due_after(29), [], "a slow scheduler still gets a rest");
    assert_eq!(bench.due_after(1), SOURCE);
}

#[test]
fn reads_by_hand_are_limited() {
    let mut bench = Bench::unread("--slurm");
    bench.due_after(0);
    bench.post(&SOURCE);
    bench.due_after(3);
    assert_eq!(bench.press("rrr").shows("try again in 7s").due_after(7), []);
    assert_eq!(bench.press("rrr").due_after(0), SOURCE);
}

#[test]
fn a_recording_is_read_once() {
    let mut bench = Bench::demo("--source kueue");
    assert_eq!(bench.due_after(86_400), []);
    assert_eq!(bench.press("r").shows("read only once").due_after(0), []);
}
