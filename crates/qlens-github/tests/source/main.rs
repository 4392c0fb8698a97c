//! The source as the binary uses it, against a stand-in for the API on a loopback port.

// Helpers outside `#[test]` functions fail the test in the same way.
#![allow(clippy::unwrap_used)]

mod advice;
mod answers;
mod app_key;
mod failures;
mod fleets;
mod groups;
mod lab;
mod listing;
mod organisation;
mod plan;
mod pools;
mod saved;
mod tokens;
mod webhooks;
