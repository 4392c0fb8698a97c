//! A real Slurm 26.05 with stand-in GPUs, recorded from the project's lab.

use qlens_model::{Capture, Reply};

macro_rules! recorded {
    ($($file:literal),+) => { [$(($file, include_bytes!(concat!("../demo/", $file)).as_slice())),+] };
}

pub(crate) fn capture() -> Capture {
    let files = recorded![
        "squeue.txt.gz",
        "sprio.txt.gz",
        "nodes.txt.gz",
        "partitions.txt.gz",
        "reservations.txt.gz",
        "config.txt.gz",
        "limits.txt.gz",
        "licenses.txt.gz",
        "sshare.txt.gz"
    ];
    let manifest =
        Reply::new(Capture::MANIFEST, Vec::new(), include_bytes!("../demo/manifest.json").as_slice());
    let body_of =
        |file: &str| Ok(files.iter().find(|(name, _)| *name == file).map(|(_, bytes)| (*bytes).into()));
    Capture::from_manifest(&manifest, body_of).expect("the built-in manifest is valid")
}
