//! sbatch's syntax, in which a shape is written whichever scheduler is asked.
//!
//! A [`Submission`] gathers the options of a script, of variables and of flags. Resolved, it gives the shape,
//! and the [`SbatchCall`] that submits that shape.
//!
//! This crate serves the `qlens` binary, whose commands and JSON are the stable interface.

mod begin;
mod call;
mod directives;
mod options;
mod pbs;
mod setting;
mod submission;
#[cfg(test)]
mod tests;
mod values;
mod variables;
mod verify;
mod wording;

pub use call::SbatchCall;
pub use options::{SHAPE_OPTIONS, ShapeOption, other_options, set_option};
pub use submission::{FileReader, Submission, read_script};
pub use values::{parse_amount, parse_device, parse_mebibytes, parse_time_limit};
