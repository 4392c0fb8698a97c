//! sbatch's syntax, in which a shape is written whichever scheduler is asked.
//!
//! This crate serves the `qlens` binary, whose commands and JSON are the stable interface.

mod options;
mod script;
mod values;

pub use options::{SHAPE_OPTIONS, ShapeOption};
pub use script::{other_options, read_flags, read_script, set_option};
pub use values::{parse_amount, parse_device, parse_mebibytes, parse_time_limit};
