//! Why a job has no planned time.

use derive_more::Display;
use jiff::SignedDuration;
use qlens_model::words::{duration, list};
use qlens_model::{Awaited, Code, Reason};

use super::obstacle::Obstacle;
use crate::hostlist;
use crate::limit::Limit;

pub(crate) type Start = qlens_model::Start<Condition, Obstacle, Gap>;

/// Jobs are given by their labels.
#[derive(Debug, Clone, PartialEq, Eq, Display)]
pub(crate) enum Condition {
    #[display("once it is released")]
    Release,
    #[display("once an administrator releases it")]
    AdminRelease,
    #[display("once its budget allows")]
    Budget,
    #[display("once its burst buffer is ready")]
    BurstBuffer,
    #[display("once there is room in this limit: {_0}")]
    RoomInLimit(Limit),
    #[display("once its partition is up")]
    PartitionUp,
    #[display("once nodes return to service: {}", folded(_0))]
    NodesReturn(Vec<String>),
    #[display("only if job {_0} fails")]
    JobFails(String),
    #[display("after job {_0}, which is not listed")]
    UnlistedJob(String),
    #[display("after job {_0}, which has no planned start")]
    UnplannedJob(String),
    #[display("after job {_0} ends, which has no time limit")]
    EndlessJob(String),
    #[display("after enough of these end, which have no time limit: {}", list(_0, 5))]
    EndlessJobs(Vec<String>),
}

impl From<Condition> for Awaited {
    fn from(condition: Condition) -> Self {
        match condition {
            Condition::EndlessJob(_) | Condition::EndlessJobs(_) | Condition::UnlistedJob(_) => {
                Self::Jobs(condition.to_string())
            }
            _ => Self::Action(condition.to_string()),
        }
    }
}

/// What would have to be known.
#[derive(Debug, Clone, PartialEq, Eq, Display)]
pub(crate) enum Gap {
    #[display("the nodes were not read")]
    Nodes,
    #[display("its nodes are not listed")]
    PartitionNodes,
    #[display("the queue was not read")]
    Queue,
    #[display("other people's jobs are hidden")]
    HiddenJobs,
    #[display("it depends on the use of {}, which the reply does not give", folded(_0))]
    NodeUse(Vec<String>),
    #[display("its nodes may be in a reservation, and those are hidden")]
    HiddenReservations,
    #[display("the licences could not be read")]
    Licenses,
    #[display("qlens does not follow a choice between licences")]
    LicenseChoice,
    #[display("account and QOS limits were not read")]
    Limits,
    #[display("limits depend on who asks; name them with --user")]
    User,
    #[display("the limits of the accounts above {_0} are hidden")]
    HiddenAccounts(String),
    #[display("{_0}, and its use is not visible")]
    LimitUse(Limit),
    #[display("it is at a limit that could not be read ({reason})")]
    UnreadLimit { reason: String },
    #[display("Slurm last found it at a limit that qlens does not see ({reason})")]
    UnseenLimit { reason: String },
    #[display("it is only for some groups, and those of {} are unknown", user.as_deref().unwrap_or("you"))]
    Groups { user: Option<String> },
    #[display("it is only for some accounts or QOS; name yours with -A or -q")]
    AccountOrQos,
    #[display("qlens does not know what this means: {}", _0.text)]
    Unrecognized(Reason),
    #[display("it names a node, feature or reservation that qlens cannot follow")]
    Request,
    #[display("no listed nodes seem able to hold it")]
    SuitableNodes,
    #[display("what it needs is held by jobs with no known end")]
    UnknownEnds,
    #[display("the plan finds no room before reservation {_0} ends")]
    ReservationFull(String),
    #[display("the plan finds no room for all its parts at once")]
    Components,
    #[display("it and the jobs that it depends on wait for each other")]
    DependencyCycle,
    #[display("it has no room in time for its deadline, so Slurm cancels it unless jobs end early")]
    Deadline,
    #[display("--time-min lets backfill start it with a shorter limit, as soon as {}", if _0.is_zero() { "now".into() } else { format!("in {}", duration(*_0)) })]
    TimeMin(SignedDuration),
    #[display("the plan stops after a million jobs")]
    TooManyJobs,
    #[display("it may have started while the cluster was read, so ask again")]
    Starting,
    #[display("only an operator may give a negative --nice")]
    NegativeNice,
    #[display("it is too far off")]
    TooFar,
}

/// In place of a count of copies.
impl From<Gap> for Reason {
    fn from(gap: Gap) -> Self {
        Self::new(Code::Unknown, format!("How many start now is unknown: {gap}."))
    }
}

pub(super) fn folded(nodes: &[String]) -> String {
    const NAMED: usize = 50;
    let more = (nodes.len() > NAMED).then(|| format!(" and {} more", nodes.len() - NAMED));
    hostlist::fold(nodes.iter().take(NAMED).map(String::as_str)) + &more.unwrap_or_default()
}
