/// What becomes of a job that is preempted (slurm.conf, `PreemptMode`).
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum PreemptMode {
    Requeue,
    Cancel,
    /// It gives up its CPUs, and keeps its memory and GPUs.
    Suspend,
}

impl PreemptMode {
    /// `None` for `OFF`, and for a QOS that leaves it to the cluster.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let modes = [("requeue", Self::Requeue), ("cancel", Self::Cancel), ("suspend", Self::Suspend)];
        let is_named = |name: &str| text.split(',').any(|word| word.trim().eq_ignore_ascii_case(name));
        modes.into_iter().find(|(name, _)| is_named(name)).map(|(_, mode)| mode)
    }
}
