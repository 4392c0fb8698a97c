//! The variables that sbatch reads, of those that bear on what fits.

use crate::options::SWITCHES;
use crate::setting::{OptionOrigin, Setting};

/// Of two for one option, the later counts.
#[rustfmt::skip]
const VARIABLES: [(&str, &str); 35] = [
    ("SBATCH_ACCOUNT", "account"), ("SBATCH_ARRAY_INX", "array"), ("SBATCH_BURST_BUFFER", "bb"),
    ("SBATCH_CLUSTER_CONSTRAINT", "cluster-constraint"), ("SBATCH_CLUSTERS", "clusters"), ("SLURM_CLUSTERS", "clusters"),
    ("SBATCH_CONSTRAINT", "constraint"), ("SBATCH_CORE_SPEC", "core-spec"), ("SBATCH_CPUS_PER_GPU", "cpus-per-gpu"),
    ("SBATCH_EXCLUSIVE", "exclusive"), ("SBATCH_GPUS", "gpus"), ("SBATCH_GPUS_PER_NODE", "gpus-per-node"),
    ("SBATCH_GPUS_PER_SOCKET", "gpus-per-socket"), ("SBATCH_GPUS_PER_TASK", "gpus-per-task"), ("SBATCH_GRES", "gres"),
    ("SBATCH_GRES_FLAGS", "gres-flags"), ("SBATCH_HINT", "hint"), ("SLURM_HINT", "hint"),
    ("SBATCH_IGNORE_PBS", "ignore-pbs"), ("SBATCH_MEM_PER_CPU", "mem-per-cpu"), ("SBATCH_MEM_PER_GPU", "mem-per-gpu"),
    ("SBATCH_MEM_PER_NODE", "mem"), ("SBATCH_OVERCOMMIT", "overcommit"), ("SBATCH_PARTITION", "partition"),
    ("SBATCH_QOS", "qos"), ("SBATCH_REQ_SWITCH", "switches"), ("SBATCH_RESERVATION", "reservation"),
    ("SBATCH_SEGMENT_SIZE", "segment"), ("SBATCH_SPREAD_JOB", "spread-job"), ("SBATCH_THREAD_SPEC", "thread-spec"),
    ("SBATCH_THREADS_PER_CORE", "threads-per-core"), ("SBATCH_TIMELIMIT", "time"),
    ("SBATCH_TRES_PER_TASK", "tres-per-task"), ("SBATCH_USE_MIN_NODES", "use-min-nodes"), ("SBATCH_JOB_NAME", "job-name"),
];

pub(crate) fn settings(lookup: impl Fn(&str) -> Option<String>) -> Vec<Setting> {
    let setting = |(name, long): (&'static str, &str)| {
        let value = match lookup(name)? {
            // A switch is on if its variable is empty, `yes` or a number other than 0.
            value if SWITCHES.contains(&long) => {
                let is_on = value.is_empty()
                    || value.eq_ignore_ascii_case("yes")
                    || value.parse().is_ok_and(|n: i64| n != 0);
                (is_on || long == "ignore-pbs").then(String::new)?
            }
            count
                if long == "switches"
                    && let Some(wait) = lookup("SBATCH_WAIT4SWITCH") =>
            {
                format!("{count}@{wait}")
            }
            value => value,
        };
        Some(Setting::new(long, value, OptionOrigin::Variable(name)))
    };
    VARIABLES.into_iter().filter_map(setting).collect()
}
