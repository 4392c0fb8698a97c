//! What sbatch reads besides its arguments.

use std::fs::File;
use std::io::{self, Read};

use jiff::Timestamp;
use jiff::tz::TimeZone;
use qlens_model::{Body, Error, Shape};
use qlens_sbatch::{SbatchCall, Submission};

use crate::sources::Sources;

const MAX_HOST_FILE_BYTES: u64 = 1 << 20;

/// Reads a job's options as sbatch would on this machine, with its variables and host files.
pub(crate) fn resolve(
    mut submission: Submission,
    sources: &Sources,
    zone: TimeZone,
) -> Result<(Shape, SbatchCall), Error> {
    if sources.may_be_own_slurm() {
        submission.add_variables(|name| std::env::var(name).ok());
    }
    let now = sources.recorded_at().unwrap_or_else(Timestamp::now).to_zoned_datetime(zone);
    submission.resolve(&now, Some(host_file))
}

fn host_file(path: &str) -> io::Result<String> {
    Body::read(File::open(path)?.take(MAX_HOST_FILE_BYTES + 1))?.text_within(MAX_HOST_FILE_BYTES)
}
