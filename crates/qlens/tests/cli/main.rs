//! The real binary, on recordings, fake commands and loopback mocks. Needs no data and no service.

#![allow(clippy::unwrap_used, reason = "a helper's panic is the test's failure")]

#[path = "../support/receiver.rs"]
mod receiver;
#[path = "../support/mod.rs"]
mod support;

mod accounting;
mod agents;
mod clusters;
mod collect;
mod configuration;
mod docs;
mod exit_status;
mod fake_queue;
mod fake_slurm;
mod forecasts;
mod generated;
mod github;
mod github_fleets;
mod github_runs;
mod history;
mod history_facts;
mod history_faults;
mod history_mishaps;
mod http_mock;
mod job_names;
mod kueue;
mod limits;
mod mutations;
mod newcomer;
mod parsers;
mod preemption;
mod saved_columns;
mod saved_forms;
mod scheduler_start;
mod scripts;
mod second_queue;
mod server_access;
mod server_api;
mod server_callers;
mod server_load;
mod server_polling;
mod simulate;
mod simulated_slurm;
mod slurm_answers;
mod slurm_blind_spots;
mod slurm_commands;
mod slurm_deadlines;
mod slurm_files;
mod slurm_jobs;
mod slurm_nodes;
mod slurm_plan;
mod slurm_reasons;
mod slurm_rest;
mod snapshots;
mod sprio;
mod tokens;
mod top;
mod top_tables;
mod top_terminal;
mod tournament;
mod transports;
mod trends;
mod usage;
mod verbose;
mod wait;
mod what_if;
mod work;

/// A real Slurm with each awkward case once.
const ODD_SLURM: &str = "--from odd --source slurm";
