//! Positions against the order in which jobs really start.

use serde_json::json;

use crate::slurm_lab::{GUEST, Lab, TRANSPORTS, until};
use crate::support::{columns, row};

#[test]
fn jobs_start_in_the_order_of_their_positions() {
    let lab = Lab::enter();
    let whole_node = |flags| lab.submit(GUEST, &format!("-p bigmem --exclusive --mem=1G {flags}"));
    let mut running = whole_node("");
    until("the node to fill", || lab.submitted_in("RUNNING") == 1);
    // `owner` has the lowest priority, but may preempt `spare`.
    let waiting = ["-q spare --nice=100", "-q spare", "-q owner"].map(whole_node);
    lab.await_backfill();

    let expected: Vec<_> = waiting.iter().rev().zip(1..).map(|(id, at)| vec![json!(id), json!(at)]).collect();
    for transport in TRANSPORTS {
        assert_eq!(columns(&lab.rows(&format!("queue bigmem {transport}")), &["id", "position"]), expected);
    }
    for next in waiting.iter().rev() {
        lab.slurm("root", &format!("scancel {running}"));
        until("the next job to start", || {
            running = lab.slurm("root", "squeue -h -p bigmem -t RUNNING -o %i");
            !running.is_empty()
        });
        assert_eq!(running, *next);
    }
}

#[test]
fn factors_add_up_to_the_priority_that_squeue_shows() {
    let lab = Lab::enter();
    let id = lab.submit(GUEST, "-p GPUQ --gres=gpu:h100:8 --nice=50");
    let rows = lab.rows("priority");
    let job = row(&rows, json!({"id": id}));
    let factors = job["factors"].as_object().unwrap();
    let total: f64 = factors.values().map(|factor| factor.as_f64().unwrap()).sum();
    assert_eq!(total.to_string(), lab.slurm(GUEST, &format!("squeue -h -j {id} -o %Q")));
    assert!(factors["rounding"].as_f64().unwrap().abs() <= 2.0, "{job}");
}
