//! Every metric, with its help. `docs/metrics.md` gives the labels.

macro_rules! catalogue {
    ($($variant:ident $name:literal $help:literal,)*) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
        pub(super) enum Metric {
            $($variant,)*
        }

        impl Metric {
            #[cfg(test)]
            pub(super) const ALL: &[Self] = &[$(Self::$variant,)*];

            pub(super) fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }

            pub(super) fn help(self) -> &'static str {
                match self {
                    $(Self::$variant => $help,)*
                }
            }
        }
    };
}

catalogue! {
    Build "qlens_build_info" "Always 1, with the version of qlens as a label.",
    SourceUp "qlens_source_up" "Whether the last poll of the source succeeded.",
    PollDuration "qlens_source_poll_duration_seconds" "How long the last poll took.",
    LastSuccess "qlens_source_last_success_timestamp_seconds" "When a poll last succeeded.",
    SourceAge "qlens_source_age_seconds" "Time since a poll last succeeded: the age of the source's other series.",
    RateLimit "qlens_source_rate_limit_remaining_requests" "Requests left in the current window of the source's rate limit.",

    SourcePartial "qlens_source_partial" "Whether the queue was read only in part. Its counts of jobs may then be too low.",
    SourceGpus "qlens_source_gpus" "Whole GPUs on all nodes, each counted once.",
    SourceBusyGpus "qlens_source_busy_gpus" "Whole GPUs in use, each counted once.",
    SourceUsableGpus "qlens_source_usable_gpus" "Whole GPUs that a new job could really get, each counted once.",
    Capacity "qlens_pool_capacity_units" "GPUs, MIG slices, CPUs or runners of the pool. Pools can overlap.",
    Online "qlens_pool_online_units" "Units in service, busy or not.",
    Busy "qlens_pool_busy_units" "Units in use.",
    Free "qlens_pool_free_units" "Units that a new job could really use.",
    Gpus "qlens_pool_gpus" "GPUs of the pool, by model, MIG profile or flavor.",
    OnlineGpus "qlens_pool_online_gpus" "GPUs in service, busy or not.",
    BusyGpus "qlens_pool_busy_gpus" "GPUs in use.",
    UsableGpus "qlens_pool_usable_gpus" "GPUs that a new job could really get.",
    IdleGpus "qlens_pool_idle_gpus" "GPUs that no job holds, by what keeps them idle.",
    WantedGpus "qlens_pool_wanted_gpus" "GPUs that waiting jobs ask for and that only this model could give them.",
    Diagnosis "qlens_pool_diagnosis" "Always 1, with the code of the pool's diagnosis as a label.",

    Jobs "qlens_pool_jobs" "Jobs by state. Each task of an array counts.",
    QueuedJobs "qlens_pool_queued_jobs" "Jobs that have not started, by state and reason.",
    SecondQueue "qlens_pool_second_queue_jobs" "Running jobs whose work still waits in another scheduler.",
    OldestWait "qlens_pool_oldest_wait_seconds" "The longest wait so far among the jobs in line; 0 if there are none.",
    Waits "qlens_job_wait_seconds" "How long jobs waited, counted when they are first seen to have started.",

    FitFree "qlens_fit_free_jobs" "How many jobs of this size and class have room now.",
    FitPossible "qlens_fit_possible_jobs" "How many jobs of this size and class the pool would hold if empty and healthy.",
    Startable "qlens_shape_startable_jobs" "How many jobs of a standard shape would start now, behind the queue.",
    PlannedWait "qlens_shape_planned_wait_seconds" "The wait of a new job of a standard shape, if nothing else arrives and every job runs to its limit.",
    ForecastWait "qlens_shape_forecast_wait_seconds" "A percentile of the wait of a new job of a standard shape, learned from history.",
    ForecastSamples "qlens_shape_forecast_samples" "How many started jobs the forecast has learned from.",

    QueueShare "qlens_cluster_queue_weighted_share" "The exact weighted share of a ClusterQueue; NaN for a borrower of weight 0.",
    CohortShare "qlens_cohort_weighted_share" "The exact weighted share of a cohort; NaN for a borrower of weight 0.",
}
