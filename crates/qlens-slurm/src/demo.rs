//! A small GPU cluster, restaged from a real Slurm by `lab/demo`.

pub(crate) fn capture() -> qlens_model::Capture {
    qlens_model::built_in_snapshot!(
        "../demo/": "squeue.txt.gz", "sprio.txt.gz", "nodes.txt.gz", "partitions.txt.gz", "reservations.txt.gz",
        "config.txt.gz", "limits.txt.gz", "licenses.txt.gz", "sshare.txt.gz", "qos.txt.gz", "associations.txt.gz", "work.gz"
    )
}
