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
