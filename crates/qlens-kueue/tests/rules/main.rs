//! Kueue's rules, through the model's traits, on trimmed recordings and on made-up clusters.

#![allow(clippy::unwrap_used)]

#[path = "../common/mod.rs"]
mod common;

mod build;
mod configuration;
mod doubt;
mod files;
mod fit;
mod manifests;
mod nodes;
mod one_engine;
mod owners;
mod plan;
mod preemption;
mod queue;
mod server;
mod tournament;
mod why;

/// A recording in which most queues borrow from one cohort.
fn nine_queues() -> qlens_model::Capture {
    qlens_model::Capture::load(std::path::Path::new(concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/../qlens/tests/fixtures/odd/2-kueue"
    )))
    .unwrap()
}
