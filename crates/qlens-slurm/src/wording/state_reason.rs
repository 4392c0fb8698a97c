//! Slurm's reasons for a pending job (squeue's "JOB REASON CODES"), each as a code and a sentence.

use jiff::SignedDuration;
use qlens_model::{Code, Reason, words};

#[derive(Debug, Clone)]
pub(crate) struct StateReason {
    pub code: Code,
    /// The controller tries the job in its turn. Others are left out before the queue is sorted.
    pub is_in_line: bool,
    text: &'static str,
}

/// What a job shows that bears on its reason.
pub(crate) struct ReasonFacts<'a> {
    pub as_written: &'a str,
    pub state: &'a str,
    pub dependency: Option<&'a str>,
    pub reservation: Option<&'a str>,
    pub licenses: Option<&'a str>,
    pub eligible_in: Option<SignedDuration>,
}

/// Old releases print a long reason with underscores for spaces.
fn begins(reason: &str, prefix: &str) -> bool {
    reason.get(..prefix.len()).is_some_and(|start| start.replace('_', " ").eq_ignore_ascii_case(prefix))
}

impl StateReason {
    pub(crate) const UNKNOWN_STATE: Self =
        Self { code: Code::UnknownState, is_in_line: false, text: "Its state is not known to qlens" };
    pub(crate) const PRIORITY_ZERO: Self =
        Self { code: Code::HeldByAdmin, is_in_line: false, text: "It is held, with a priority of 0" };
    pub(crate) const NO_PARTITION: Self =
        Self { code: Code::PartitionDown, is_in_line: false, text: "None of its partitions will start it" };

    #[rustfmt::skip]
    pub(crate) fn of(reason: &str) -> Self {
        let has = |part| reason.contains(part);
        let is_limit = ["QOS", "Assoc", "Max"].iter().any(|prefix| reason.starts_with(prefix));
        let (code, is_in_line, text) = match reason {
            "Priority" => (Code::Priority, true, "Jobs ahead of it in line are waiting"),
            "Resources" => (Code::Resources, true, "What it needs is busy"),
            "None" => (Code::NotTried, true, "Slurm has not looked at it since it last changed"),
            "Licenses" => (Code::Licenses, true, "The licences that it needs are taken"),
            "NodeDown" => (Code::NodesUnavailable, true, "A node that it needs is down"),
            "Dependency" => (Code::Dependency, false, "It waits for another job"),
            "DependencyNeverSatisfied" => (Code::DependencyFailed, false, "It depends on something that can no longer happen"),
            "JobHeldUser" => (Code::Held, false, "Its owner holds it"),
            "JobHeldAdmin" => (Code::HeldByAdmin, false, "An administrator holds it"),
            "JobHoldMaxRequeue" => (Code::HeldByAdmin, false, "It was requeued too often, and is held"),
            "BeginTime" => (Code::BeginTime, false, "Its start time is still to come"),
            "Cleaning" => (Code::Requeued, false, "Its last run is still being cleaned up"),
            "Reservation" => (Code::Reservation, false, "Its reservation is still to come"),
            "ReservationDeleted" => (Code::ReservationGone, false, "Its reservation was deleted"),
            "JobArrayTaskLimit" => (Code::ArrayThrottle, false, "The array runs as many tasks as its % limit allows"),
            "PartitionDown" | "PartitionInactive" => (Code::PartitionDown, false, "The partition starts no jobs"),
            "PartitionTimeLimit" => (Code::TooLong, false, "Its time limit is above the partition's"),
            "PartitionNodeLimit" => (Code::NodeLimit, false, "Its node count is outside the partition's limits"),
            "PartitionConfig" | "MaxMemPerLimit" => (Code::TooLarge, false, "It asks for more than the partition allows"),
            "BadConstraints" => (Code::BadConstraints, false, "No node can meet its constraints"),
            "InvalidAccount" | "InvalidQOS" | "AccountNotAllowed" | "QOSNotAllowed" => (Code::NotAllowed, false, "Its account or QOS may not run here"),
            _ if begins(reason, "Job's account not permitted") || begins(reason, "Job's QOS not permitted") => (Code::NotAllowed, false, "Its account or QOS may not run here"),
            _ if begins(reason, "Nodes required for job") => (Code::Resources, true, "What it needs is busy, out of service or kept for a higher partition"),
            _ if has("topology") => (Code::Topology, true, "Too few nodes with room are close enough in the network"),
            _ if begins(reason, "Required nodes lack") => (Code::Resources, true, "What it needs is busy"),
            _ if begins(reason, "ReqNodeNotAvail") => (Code::NodesUnavailable, true, "Nodes that it needs are out of service or reserved"),
            _ if begins(reason, "launch failed") || begins(reason, "user env retrieval failed") => (Code::LaunchFailed, false, "Its launch failed, so it was requeued and held"),
            _ if begins(reason, "BurstBuffer") => (Code::BurstBuffer, false, "Its burst buffer is not ready"),
            _ if is_limit && has("WallDuration") => (Code::TooLong, false, "Its time limit is above what its QOS or account allows"),
            _ if is_limit && (has("PerJob") || has("PerNode") || reason.starts_with("QOSMin")) => (Code::JobSizeLimit, true, "Its size is outside what its QOS or account allows one job"),
            _ if is_limit && (has("Jobs") || has("JobLimit")) => (Code::JobCountLimit, false, "As many jobs run as its user, account or QOS may have"),
            _ if is_limit && (has("Wall") || has("UsageThreshold")) => (Code::Budget, false, "Its account or QOS has used its time"),
            _ if is_limit && has("Minutes") => (Code::Budget, true, "Its account or QOS is at a limit on resource time"),
            _ if is_limit && has("PerUser") => (Code::UserLimit, true, "Its user holds all that the QOS allows"),
            _ if is_limit && (has("Grp") || has("PerAccount") || has("ResourceLimit")) => (Code::SharedLimit, true, "Its account or QOS holds all that it may"),
            _ => (Code::Other, true, ""),
        };
        Self { code, is_in_line, text }
    }

    pub(crate) fn worded(&self, job: &ReasonFacts) -> Reason {
        let wait = job
            .eligible_in
            .filter(|_| self.code == Code::BeginTime)
            .map(|wait| format!("in {}", words::duration(wait)));
        let detail = match self.code {
            Code::Other => return Reason::new(Code::Other, job.as_written),
            Code::UnknownState => Some(job.state),
            Code::Dependency | Code::DependencyFailed => job.dependency,
            Code::Reservation => job.reservation,
            Code::Licenses => job.licenses,
            Code::NodesUnavailable => {
                job.as_written.split_once(',').map(|(_, rest)| rest.trim_matches([' ', '_']))
            }
            Code::TooLong
            | Code::JobSizeLimit
            | Code::JobCountLimit
            | Code::Budget
            | Code::UserLimit
            | Code::SharedLimit => Some(job.as_written),
            _ => wait.as_deref(),
        };
        let text = detail
            .map_or_else(|| [self.text, "."].concat(), |detail| [self.text, ": ", detail, "."].concat());
        Reason::new(self.code.clone(), text)
    }
}

pub(crate) fn ending(state: &str) -> Reason {
    let state = state.split([',', ' ']).next().unwrap_or_default();
    let code = match state {
        "COMPLETED" => Code::Completed,
        "CANCELLED" => Code::Cancelled,
        _ => Code::Failed,
    };
    Reason::new(code, format!("It ended as {state}."))
}

#[derive(strum::IntoStaticStr)]
pub(crate) enum Precedence {
    #[strum(to_string = "an expedited requeue")]
    Expedited,
    #[strum(to_string = "a QOS that may preempt")]
    Preemptor,
    #[strum(to_string = "a reservation")]
    Reservation,
}
