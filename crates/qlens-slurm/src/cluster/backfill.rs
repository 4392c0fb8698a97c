//! The settings of `sched/backfill` (slurm.conf, `SchedulerParameters`).

/// The number after `name` in a list of parameters.
pub(super) fn parameter(parameters: &str, name: &str) -> Option<u32> {
    parameters.split(',').find_map(|item| item.trim().strip_prefix(name)?.strip_prefix('=')?.parse().ok())
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Backfill {
    /// How many jobs it tries in one pass: in all, and of one user, partition, association, or user in a partition.
    pub max_job_test: u32,
    pub max_job_user: Option<u32>,
    pub max_job_part: Option<u32>,
    pub max_job_assoc: Option<u32>,
    pub max_job_user_part: Option<u32>,
    /// The time between two of its passes.
    pub interval_s: i64,
    /// How far ahead it sets nodes aside for a job.
    pub window_s: i64,
    /// It rounds such a start down to a multiple of this since the epoch.
    pub resolution_s: i64,
    /// It sets none aside for a job with less priority, or that has waited less long.
    pub min_prio_reserve: i64,
    pub min_age_reserve_s: i64,
}

impl Backfill {
    /// All that it is read from.
    #[rustfmt::skip]
    pub(super) const PARAMETERS: [&str; 10] = [
        "bf_max_job_test", "bf_max_job_user", "bf_max_job_part", "bf_max_job_assoc", "bf_max_job_user_part",
        "bf_interval", "bf_window", "bf_resolution", "bf_min_prio_reserve", "bf_min_age_reserve",
    ];

    pub(super) fn new(parameters: &str) -> Self {
        let number = |name| parameter(parameters, name);
        let positive = |name| number(name).filter(|number| *number > 0);
        Self {
            max_job_test: positive("bf_max_job_test").unwrap_or(500),
            max_job_user: positive("bf_max_job_user").filter(|_| positive("bf_max_job_assoc").is_none()),
            max_job_part: positive("bf_max_job_part"),
            max_job_assoc: positive("bf_max_job_assoc"),
            max_job_user_part: positive("bf_max_job_user_part"),
            interval_s: positive("bf_interval").unwrap_or(30).into(),
            window_s: i64::from(number("bf_window").unwrap_or(1440)) * 60,
            resolution_s: positive("bf_resolution").unwrap_or(60).into(),
            min_prio_reserve: number("bf_min_prio_reserve").unwrap_or(0).into(),
            min_age_reserve_s: number("bf_min_age_reserve").unwrap_or(0).into(),
        }
    }
}
