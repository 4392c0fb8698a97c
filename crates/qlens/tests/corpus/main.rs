//! The real binary on other people's data, read in place from the folder that `QLENS_CORPUS` names.

#![allow(clippy::unwrap_used, reason = "a helper's panic is the test's failure")]

#[path = "../support/mod.rs"]
mod support;

mod accounting;
mod slurm_report;
mod slurm_sites;
mod sprio;
mod webhooks;

/// The absolute path of a file or folder of the corpus, which must exist.
fn corpus(name: &str) -> String {
    let root = std::env::var("QLENS_CORPUS").expect("QLENS_CORPUS must name the folder of outside data");
    let path = std::path::Path::new(&root).join(name);
    let found = path.canonicalize().unwrap_or_else(|cause| panic!("{}: {cause}", path.display()));
    found.display().to_string()
}
