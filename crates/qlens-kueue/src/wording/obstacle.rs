//! What holds a workload back, and what qlens would have to know.

use derive_more::Display;
use jiff::SignedDuration;
use qlens_model::words::{count, duration, list};
use qlens_model::{Code, Reason};

use super::{listed, optional};
use crate::objects::{CheckState, Mismatch, QUEUE_LABEL};
use crate::quantity::{Amount, figure, phrase};

#[derive(Debug, Clone, PartialEq, Display)]
pub(crate) enum Obstacle {
    #[display("It names no LocalQueue.")]
    NoQueueName,
    #[display("LocalQueue {local} does not exist in namespace {namespace}.")]
    NoLocalQueue {
        local: String,
        namespace: String,
    },
    #[display("Namespace {namespace} has no open LocalQueue for {queue}.")]
    NoOpenLocalQueue {
        namespace: String,
        queue: String,
    },
    #[display("LocalQueue {local} feeds a ClusterQueue, {queue}, that does not exist.")]
    NoClusterQueue {
        local: String,
        queue: String,
    },
    #[display("The namespace selector of ClusterQueue {queue} does not match {namespace}.")]
    NamespaceNotAllowed {
        queue: String,
        namespace: String,
    },
    #[display("A container requests more {resource} than its own limit.")]
    AboveOwnLimit {
        resource: String,
    },

    #[display("It is a suspended Job with no label {QUEUE_LABEL}, so Kueue will not start it.")]
    NoQueueLabel,
    #[display("Priority class {_0} does not exist, so Kueue makes no Workload for it.")]
    NoPriorityClass(String),
    #[display("It is a suspended Job, and no Workload is listed for it. {}", missing_workload(unread_class))]
    NoWorkload {
        unread_class: Option<String>,
    },

    #[display("It is deactivated{cause}.")]
    Deactivated {
        cause: String,
    },
    #[display("Its admission is gated by {_0}.")]
    Gated(String),
    #[display("LocalQueue {_0} is stopped.")]
    LocalQueueStopped(String),
    #[display("Its owner has put it on hold.")]
    OnHold,
    #[display("Some pods of its group have failed and are not yet replaced.")]
    ReplacementPods,
    #[display("ClusterQueue {_0} is stopped and admits nothing.")]
    QueueStopped(String),
    #[display("ClusterQueue {_0} admits nothing: {_1}.")]
    QueueInactive(String, Inactivity),
    #[display("It holds quota, and Kueue has yet to admit it.")]
    NotYetAdmitted,
    #[display("It holds quota, but admission check {}.", check_states(_0))]
    OpenChecks(Vec<CheckState>),
    #[display("There is quota for it, but it must then pass admission check {}.", list(_0, 3))]
    ChecksToPass(Vec<String>),

    #[display("ClusterQueue {queue} has no quota for {}{}.", list(resources, 4),
        if *is_sure { "" } else { ", which bars it unless Kueue is configured to ignore that" })]
    Uncovered {
        queue: String,
        resources: Vec<String>,
        is_sure: bool,
    },
    #[display("No flavor of {queue} can take it: {}.", clauses(misfits))]
    NoFlavor {
        queue: String,
        misfits: Vec<Misfit>,
    },
    #[display(
        "It asks for more than {_0} can get from the queues in the files, which may not be its whole cohort."
    )]
    BeyondFiles(String),
    #[display("Not enough quota: {}.", clauses(_0))]
    Shortage(Vec<Misfit>),
    #[display("It needs a place for {}, but {when}{}.", count(*pods, "pod"), listed(shortages, 4))]
    NoPlacement {
        pods: u64,
        when: NodesWhen,
        shortages: Vec<NodeShortage>,
    },
    #[display("The nodes have no place for it, although there is quota.")]
    NoPlaceForAll,
    #[display("It is admitted, but has {} and {running} running{}.", count(*pending, "Pending pod"),
        optional(": ", &cause.as_deref().map(|cause| cause.trim_end_matches('.')), ""))]
    PodsPending {
        pending: u64,
        running: u64,
        cause: Option<String>,
    },
    #[display("It starts{} by evicting {}.", if *is_now { " now" } else { "" }, list(victims, 5))]
    Preempts {
        victims: Vec<String>,
        is_now: bool,
    },
    #[display("Only some of its pods fit now; Kueue would start it with fewer.")]
    PartialAdmission,
    #[display("It requests nothing that this queue limits.")]
    Unlimited,

    #[display("It was evicted{} and rejoins the line in {}.", optional(" (", reason, ")"), duration(*wait))]
    Backoff {
        reason: Option<String>,
        wait: SignedDuration,
    },
    #[display(
        "It is in line again after an eviction ({reason}{}){}.",
        optional(", ", preemption, ""),
        optional(", which made room for ", preemptor, "")
    )]
    Evicted {
        reason: String,
        preemption: Option<String>,
        preemptor: Option<String>,
    },
    #[display("It has preempted other workloads, and waits for their pods to stop.")]
    Preempting,
    #[display("{queue} admits strictly in order: {} must start first, beginning with {head}.",
        count(*ahead, "workload"))]
    StrictOrder {
        queue: String,
        ahead: u64,
        head: String,
    },
    #[display("{queue} admits strictly in order, and {head} does not fit yet.")]
    StrictHead {
        queue: String,
        head: String,
    },
    #[display("Workloads that already wait take or claim some of the free quota.")]
    QueueAhead,
    #[display("There is quota for it now; it waits for its turn.")]
    Admissible,
    #[display("It runs with {} as {slice}, and waits to grow to {to}. Only the increase needs free quota.",
        count(*from, "pod"))]
    ScaleUp {
        slice: String,
        from: u64,
        to: u64,
    },
    #[display("That quota is held by {}.", listed(_0, 3))]
    HeldBy(Vec<HeldQuota>),
    #[display("Its priority is {own}, below that of {} ahead of it (up to {highest}).",
        count(*ahead, "workload"))]
    Priority {
        own: i64,
        ahead: u64,
        highest: i64,
    },
    /// `usage` is `None` without Kueue's resource weights.
    #[display("LocalQueue {local} {}, so it goes after {}.", recent_usage(*usage), list(lighter, 3))]
    LocalQueueUsage {
        local: String,
        usage: Option<f64>,
        lighter: Vec<String>,
    },
    #[display("{name} has {}, so freed quota tends to go first to {}.", own_share(*share), shares(lower))]
    FairShare {
        name: String,
        share: f64,
        lower: Vec<(String, f64)>,
    },

    #[display("At its last attempt Kueue said: {message}.")]
    LastAttempt {
        code: Code,
        message: String,
    },
    Unknown(Box<Gap>),
}

impl From<Obstacle> for Reason {
    fn from(obstacle: Obstacle) -> Self {
        use Obstacle::*;
        let code = match &obstacle {
            NoQueueName | NoLocalQueue { .. } | NoOpenLocalQueue { .. } => Code::NoLocalQueue,
            NoClusterQueue { .. } => Code::NoClusterQueue,
            NamespaceNotAllowed { .. } => Code::NamespaceNotAllowed,
            AboveOwnLimit { .. } => Code::InvalidRequest,
            NoQueueLabel | NoWorkload { .. } => Code::NoWorkload,
            NoPriorityClass(_) => Code::NoPriorityClass,
            ScaleUp { .. } => Code::ScaleUp,
            Deactivated { .. } => Code::Deactivated,
            Gated(_) => Code::Gated,
            LocalQueueStopped(_) => Code::LocalQueueStopped,
            OnHold => Code::OnHold,
            ReplacementPods => Code::ReplacementPods,
            QueueStopped(_) => Code::QueueStopped,
            QueueInactive(..) => Code::QueueInactive,
            NotYetAdmitted | OpenChecks(_) | ChecksToPass(_) => Code::AdmissionCheck,
            Uncovered { .. } => Code::UncoveredResource,
            NoFlavor { misfits, .. } if misfits.iter().all(|one| matches!(one, Misfit::Unsuited(..))) => {
                Code::NoMatchingFlavor
            }
            NoFlavor { .. } => Code::ExceedsQuota,
            BeyondFiles(_) => Code::BeyondFiles,
            Shortage(misfits) => misfits.iter().find_map(Misfit::shortage_code).unwrap_or(Code::Quota),
            NoPlacement { .. } | NoPlaceForAll => Code::NoPlacement,
            PodsPending { .. } => Code::PodsPending,
            Preempts { .. } => Code::Preempts,
            PartialAdmission => Code::PartialAdmission,
            Unlimited => Code::Unlimited,
            Backoff { .. } => Code::Backoff,
            Evicted { .. } => Code::Evicted,
            Preempting => Code::Preempting,
            StrictOrder { .. } | StrictHead { .. } => Code::StrictOrder,
            QueueAhead => Code::QueueAhead,
            Admissible => Code::Admissible,
            HeldBy(_) => Code::HeldBy,
            Priority { .. } => Code::Priority,
            LocalQueueUsage { .. } => Code::LocalQueueUsage,
            FairShare { .. } => Code::FairShare,
            LastAttempt { code, .. } => code.clone(),
            Unknown(_) => Code::Unknown,
        };
        Self::new(code, obstacle.to_string())
    }
}

/// Why a start or a count is unknown.
#[derive(Debug, Clone, PartialEq, Display)]
pub(crate) enum Gap {
    /// It may or may not last.
    Doubtful(Obstacle),
    #[display("It waits behind {_0}, whose start is unknown.")]
    BehindUnknown(String),
    #[display("Other namespaces' workloads{} are hidden.", optional(" in ", _0, ""))]
    HiddenWorkloads(Option<String>),
    #[display("It waits for quota, and the workloads that hold some in {_0} are hidden.")]
    HiddenHolders(String),
    #[display("Cohort {_0} was not read, so what it may borrow is unknown.")]
    UnreadCohort(String),
    #[display("Flavor {_0} has a topology, and the room on its nodes is not known.")]
    UnreadNodes(String),
    #[display("The quota of its ClusterQueue is not known.")]
    UnreadQueue,
    #[display("It depends on {kind} {name}, which could not be read.")]
    Unreadable { kind: &'static str, name: String },
    #[display("Its manifest could not be read.")]
    UnreadableManifest,
    #[display("Kueue has recorded no reason, and the quota or the size behind it is hidden.")]
    NoRecordedReason,
    #[display("Flavors can be matched only by names joined with & and |.")]
    ComplexConstraint,
    #[display("The flavor may have no node that its pods select.")]
    UncheckedSelector,
    #[display("The end of every listed workload would not free the quota that it needs.")]
    NeverFreed,
    #[display("It is further ahead than the plan goes.")]
    TooFar,
    #[display("{} It goes further for one pool, named with --pool.", Self::TooFar)]
    TooFarForManyPools,
}

/// Why a ClusterQueue is not active.
#[derive(Debug, Clone, PartialEq, Display)]
pub(crate) enum Inactivity {
    #[display("the parents of cohorts {} form a cycle", list(_0, 5))]
    CohortCycle(Vec<String>),
    #[display("ResourceFlavor {} does not exist", list(_0, 5))]
    MissingFlavors(Vec<String>),
    /// In the words of its `Active` condition.
    #[display("{}", _0.replace("Can't admit new workloads:", "it").trim_end_matches('.'))]
    Reported(String),
}

/// Why one flavor cannot serve a pod set.
#[derive(Debug, Clone, PartialEq, Display)]
pub(crate) enum Misfit {
    #[display("{_0} {}", mismatch(_1))]
    Unsuited(String, Mismatch),
    #[display("it needs {} and can never get more than {} in {flavor}",
        phrase(resource, *need), figure(resource, *most))]
    TooLarge { flavor: String, resource: String, need: Amount, most: Amount },
    #[display("it needs {} in {flavor}, with {} free ({})",
        phrase(resource, *need), figure(resource, *free), cause.worded(resource))]
    Short { flavor: String, resource: String, need: Amount, free: Amount, cause: Box<ShortageCause> },
}

/// The state of the nodes in which a pod set has no place.
#[derive(Debug, Clone, Copy, PartialEq, Display)]
pub(crate) enum NodesWhen {
    #[display("")]
    Now,
    #[display("even once every workload has left, ")]
    Idle,
    #[display("even with all nodes empty and in service, ")]
    Ever,
}

/// The most pods of a pod set that one flavor's nodes can take.
#[derive(Debug, Clone, PartialEq, Display)]
#[display("{flavor} has room for {most}{}", optional(" in one ", level, ""))]
pub(crate) struct NodeShortage {
    pub(crate) flavor: String,
    /// The level of which it requires one domain.
    pub(crate) level: Option<String>,
    pub(crate) most: u64,
}

impl Misfit {
    pub(crate) fn flavor(&self) -> &str {
        let (Self::Unsuited(flavor, _) | Self::TooLarge { flavor, .. } | Self::Short { flavor, .. }) = self;
        flavor
    }

    fn shortage_code(&self) -> Option<Code> {
        let Self::Short { cause, .. } = self else { return None };
        Some(match **cause {
            ShortageCause::BorrowingLimit(..) => Code::BorrowingLimit,
            ShortageCause::Lent(_) => Code::QuotaLent,
            ShortageCause::UsedUp { .. } => Code::Quota,
        })
    }
}

/// The name of a queue or a cohort, what it uses, and its quota.
type QuotaUse = (String, Amount, Amount);

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum ShortageCause {
    BorrowingLimit(QuotaUse, Amount),
    Lent(QuotaUse),
    UsedUp { queue: QuotaUse, cohort: Option<QuotaUse> },
}

impl ShortageCause {
    fn worded(&self, resource: &str) -> String {
        let figure = |amount: &Amount| figure(resource, *amount);
        let uses =
            |(name, used, quota): &QuotaUse| format!("{name} uses {} of its {}", figure(used), figure(quota));
        match self {
            Self::BorrowingLimit(node, limit) => format!("{} and may borrow {}", uses(node), figure(limit)),
            Self::Lent(queue) => format!("{}, and others have borrowed the rest", uses(queue)),
            Self::UsedUp { queue, cohort } => {
                uses(queue) + &optional(", and cohort ", &cohort.as_ref().map(uses), "")
            }
        }
    }
}

/// What one workload holds of the quota that another needs.
#[derive(Debug, Clone, PartialEq, Display)]
#[display("{workload}{} ({}, {})", optional(" in ", other_queue, ""), phrase(resource, *amount),
    ends_in.map_or("no known end".into(), |wait| format!("ends in {}", duration(wait))))]
pub(crate) struct HeldQuota {
    pub(crate) workload: String,
    pub(crate) other_queue: Option<String>,
    pub(crate) resource: String,
    pub(crate) amount: Amount,
    pub(crate) ends_in: Option<SignedDuration>,
}

fn clauses(misfits: &[Misfit]) -> String {
    Vec::from_iter(misfits.iter().map(Misfit::to_string)).join("; ")
}

fn mismatch(mismatch: &Mismatch) -> String {
    match mismatch {
        Mismatch::Taint(key) => format!("has the taint {key}, which it does not tolerate"),
        Mismatch::NoTopology => "has no topology, which it asks for".into(),
        Mismatch::OnlyTopology => "takes only pods that ask for a topology".into(),
        Mismatch::NoLevel(level) => format!("has no topology level {level}"),
        Mismatch::SlicesAbove => "has the level of its slices above the one that it asks for".into(),
        Mismatch::Labels => "is not on the nodes that it selects".into(),
        Mismatch::RunsElsewhere => "is not the flavor that its running pods have".into(),
    }
}

fn missing_workload(unread_class: &Option<String>) -> String {
    match unread_class {
        Some(class) => format!("Kueue makes none unless WorkloadPriorityClass {class} exists, which was not read."),
        None => "Kueue makes none if its pods' PriorityClass does not exist, or if it does not manage the namespace.".into(),
    }
}

fn check_states(checks: &[CheckState]) -> String {
    let state = |check: &CheckState| {
        let message = Some(check.message.trim().trim_end_matches('.')).filter(|text| !text.is_empty());
        format!("{} is {}{}", check.name, check.state, optional(" (", &message, ")"))
    };
    list(&Vec::from_iter(checks.iter().map(state)), 4)
}

fn recent_usage(usage: Option<f64>) -> String {
    match usage {
        Some(f64::INFINITY) => "has weight 0".into(),
        Some(usage) => format!("has a recent usage of {usage:.1}"),
        None => "appears to have used more of late".into(),
    }
}

fn own_share(share: f64) -> String {
    if share.is_finite() { format!("a share of {share:.1}") } else { "an unbounded share".into() }
}

fn shares(shares: &[(String, f64)]) -> String {
    list(&Vec::from_iter(shares.iter().map(|(name, share)| format!("{name} ({share:.1})"))), 3)
}
