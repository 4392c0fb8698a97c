//! qlens: where you are in line on a shared GPU cluster, why, and what is really free.

mod children;
mod cli;
mod commands;
mod config;
mod demo_past;
mod history;
mod mcp;
mod output;
mod saved;
mod schedulers;
mod servers;
mod shape_flags;
mod sources;
mod submitting;
mod syncing;
mod top;
mod verbose;
mod views;
mod wording;

use std::io::ErrorKind;
use std::process::ExitCode;

use qlens_model::{Error, ErrorCode};

/// A long queue is millions of small values, on which the C library's allocator spends a third of the time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The exit statuses, which scripts rely on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Outcome {
    Answered = 0,
    NoAnswer = 1,
    BadUsage = 2,
    /// Answered, but one of several sources failed.
    Partial = 3,
    /// The awaited job left the queue without starting.
    Cancelled = 4,
    TimedOut = 5,
    /// An awaited job did not succeed.
    Failed = 6,
}

fn main() -> ExitCode {
    let cli = cli::Cli::read();
    let outcome = verbose::start(&cli).and_then(|()| commands::run(&cli)).unwrap_or_else(|error| {
        if error.downcast_ref::<std::io::Error>().is_some_and(|error| error.kind() == ErrorKind::BrokenPipe) {
            return Outcome::Answered;
        }
        let (text, code) = (format!("{error:#}"), error.downcast_ref().map(Error::code).unwrap_or_default());
        output::say("error", &text);
        if cli.view.format() == Some(output::Format::Json) {
            output::print_error(&text, code);
        }
        if code == ErrorCode::Usage { Outcome::BadUsage } else { Outcome::NoAnswer }
    });
    ExitCode::from(outcome as u8)
}

impl Outcome {
    fn of_sources(all: usize, failed: usize) -> Self {
        match failed {
            0 => Self::Answered,
            _ if failed < all => Self::Partial,
            _ => Self::NoAnswer,
        }
    }
}
