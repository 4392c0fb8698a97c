use derive_more::Display;
use qlens_model::words::grouped;

/// Why a dependency can no longer be met. Jobs are given as `162 (eval)`.
#[derive(Debug, Clone, Display)]
pub(crate) enum FailedDependency {
    #[display("It needs {job}, which {}.", ended_as(outcome))]
    Job { job: String, outcome: String },
    #[display("It needs every task of {array} to succeed, and {} did not.", grouped(*tasks))]
    Tasks { array: u64, tasks: u64 },
    #[display("It runs only if {_0} fails, and that succeeded.")]
    Success(String),
    #[display("It needs {_0}, which will never start.")]
    NeverStarts(String),
}

fn ended_as(outcome: &str) -> String {
    match outcome {
        "FAILED" => outcome.into(),
        "CANCELLED" | "PREEMPTED" => format!("was {outcome}"),
        _ => format!("ended as {outcome}"),
    }
}
