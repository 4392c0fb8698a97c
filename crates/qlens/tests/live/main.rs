//! qlens against real services. `.ci/run` starts them; `lab/slurm/lab.sh` tells how to by hand.

#![allow(clippy::unwrap_used, reason = "a helper's panic is the test's failure")]

#[path = "../support/receiver.rs"]
mod receiver;
#[path = "../support/mod.rs"]
mod support;

mod history;
mod kueue;
mod operating;
mod second_queue;
mod server;
mod site_server;
mod slurm_advice;
mod slurm_commands;
mod slurm_fit;
mod slurm_lab;
mod slurm_order;
mod slurm_privacy;
mod slurm_sharing;
mod slurm_transports;
mod slurm_wait;
mod slurm_work;
mod sprio;
