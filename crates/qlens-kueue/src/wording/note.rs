//! Notes on what was not seen, is assumed or is left out.

use derive_more::Display;
use qlens_model::words::{count, list};
use qlens_model::{Note, NoteKind, Topic};

use crate::{QUOTA_TOPICS, WORKLOAD_TOPICS};

const LOG_LEVEL: &str = "Shares need log level 4 (--zap-log-level=4), or 5 up to Kueue 0.17.";

#[derive(Debug, Clone, Display)]
pub(crate) enum Caveat {
    #[display("{_0} is only one page of a longer list.")]
    OnePage(String),
    #[display("{_0} holds no kind of object that qlens reads.")]
    ForeignFile(String),
    #[display("{} could not be read, so what depends on that is unknown: {cause}.", list(objects, 4))]
    Unreadable { objects: Vec<String>, cause: String },
    #[display("Workloads could not be listed: {_0}.")]
    NoWorkloads(String),
    #[display(
        "You may list Workloads only in namespace {_0}: who is ahead of you, and how big they are, is hidden."
    )]
    OwnNamespaceOnly(String),
    #[display("Without {}, {_0} ({_1}).", _0.plural())]
    Unlisted(MissingList, String),
    #[display("Kueue's visibility API did not answer: {_0}.")]
    NoVisibilityApi(String),
    #[display(
        "Kueue's controller may be stopped, and then nothing is admitted: the API that it serves answers 503."
    )]
    ControllerSilent,

    #[display("Saved files may be filtered: derived positions are among the workloads in them.")]
    FilesMayBeFiltered,
    #[display("The files hold no Workloads.")]
    FilesLackWorkloads,
    #[display("The files hold no ClusterQueues, so quota and shares are unknown.")]
    FilesLackQueues,
    #[display(
        "The files hold no LocalQueues: where no admitted workload shows its ClusterQueue, a LocalQueue stands as the pool."
    )]
    FilesLackLocalQueues,
    #[display(
        "The files hold no Cohorts, so each cohort is taken to have no parent and no quota of its own."
    )]
    FilesLackCohorts,
    #[display("The files hold no ResourceFlavors, so taints and node labels are not checked.")]
    FilesLackFlavors,
    #[display("The files hold no Nodes, so what starts on a flavor with a topology is unknown.")]
    FilesLackNodes,
    #[display("The files hold no Pods, so {}.",
        if *is_assumed { "only Kueue's workloads are taken to hold room on nodes" } else { "the room on nodes is unknown" })]
    FilesLackPods { is_assumed: bool },
    #[display(
        "The ClusterQueues count {counted} pending workloads, but the files hold {listed}: places and planned \
         starts leave out the others, and may be too early."
    )]
    FilesLackPending { counted: u64, listed: u64 },

    #[display(
        "The parents of cohorts {} form a cycle: their queues admit nothing and have no share.",
        list(_0, 5)
    )]
    CohortCycle(Vec<String>),
    #[display("Kueue remembers a workload only until its object is deleted.")]
    ShortPast,
    #[display(
        "The order in {} is uncertain: it follows each LocalQueue's recent usage, weighted by Kueue's \
         configuration. Copy its resourceWeights to this source's resource_weights.",
        list(_0, 4)
    )]
    OrderNeedsWeights(Vec<String>),
    #[display(
        "Without the visibility API only the place in your own LocalQueue is known, not the one in the ClusterQueue."
    )]
    LocalPositionsOnly,
    #[display("The share that Kueue publishes is out of date for {}.", list(_0, 5))]
    StaleShares(Vec<String>),
    #[display("Fair sharing is off in this cluster, so the shares of queues and cohorts decide nothing.")]
    NoFairSharing,
    #[display(
        "A LocalQueue's usage needs Kueue's resourceWeights: copy them to this source's resource_weights."
    )]
    UsageNeedsWeights,

    #[display("A planned start is when Kueue grants quota; the pods can then still wait for a node.")]
    PlanIgnoresNodes,
    #[display("A start by preemption does not count the time that the evicted pods take to stop.")]
    VictimsStopAtOnce,
    #[display("Kueue's ConfigMap was not read, so fair sharing is taken to use both preemption strategies.")]
    BothStrategies,
    #[display("Planned times do not count on the end of {} of unknown run time.", count(*_0, "workload"))]
    UnknownRunTimes(u64),
    #[display("The plan keeps the present order in {}, which will shift with usage.", list(_0, 4))]
    OrderWillShift(Vec<String>),
    #[display("Far ahead, the plan skips the cycles that Kueue spends on workloads that do not fit.")]
    SkippedCycles,

    #[display("Kueue grants quota, which is not a promise of a node: admitted pods can still wait for one.")]
    FitIgnoresNodes,
    #[display(
        "In {} the nodes have room for fewer copies than the quota has. Kueue admits by quota there, so the \
        other copies' pods would wait for a node.",
        list(_0, 4)
    )]
    FewerOnNodes(Vec<String>),
    #[display("Flags changed the manifest's shape, so its node selectors are not applied.")]
    ManifestOverridden,
    #[display(
        "Priority class {_0} was not read, so priority 0 is assumed. If it does not exist, the job never starts."
    )]
    UnreadPriorityClass(String),
    #[display("The manifest names LocalQueue {local}, which {} namespace {namespace}; each pool is judged with the label changed.",
        if *is_sure { "does not exist in" } else { "the files do not have in" })]
    UnknownQueueLabel { local: String, namespace: String, is_sure: bool },
    #[display("The manifest names namespace {own}, so it is judged there and not in {viewers}.")]
    ManifestNamespace { own: String, viewers: String },
    #[display("The sizes of {} leave out DRA claims, until Kueue has tried to admit them.", list(_0, 4))]
    UncountedClaims(Vec<String>),
    #[display("The pods are taken to tolerate the taints of {}.", list(_0, 4))]
    TaintsTolerated(Vec<String>),
    #[display("Kueue has no counterpart of {}, so that is left out.", list(_0, 8))]
    IgnoredOptions(Vec<&'static str>),

    #[display("No line is from Kueue's scheduler. {LOG_LEVEL}")]
    LogLacksScheduler,
    #[display("The log names winners but no shares. {LOG_LEVEL}")]
    LogLacksShares,
    #[display("The log holds no tournament: fair sharing is off, or no queue is in a cohort.")]
    LogLacksTournament,
    #[display("The log holds no tournament, and its level looks too low. {LOG_LEVEL}")]
    LogLevelTooLow,
    #[display("Skipped {} of the scheduler, cut short or over 4 MiB.", count(*_0, "line"))]
    DamagedLogLines(u64),
}

/// A list that the API server did not give. It is displayed as what that costs.
#[derive(Debug, Clone, Copy, Display)]
pub(crate) enum MissingList {
    #[display("quota, shares and planned starts are unknown")]
    ClusterQueues,
    #[display("borrowing and the shares of borrowers are unknown")]
    Cohorts,
    #[display("pools are inferred")]
    LocalQueues,
    #[display("taints and node labels are not checked")]
    ResourceFlavors,
    #[display("default requests may be missing from sizes")]
    LimitRanges,
    #[display("pod overhead may be missing from sizes")]
    RuntimeClasses,
    #[display("namespace selectors are not checked")]
    Namespaces,
    #[display("their room, and what starts on a flavor with a topology, are unknown")]
    Nodes,
    #[display("the room on nodes is unknown")]
    Pods,
    #[display("the room of flavors with a topology is unknown")]
    Topologies,
}

impl MissingList {
    pub(crate) fn plural(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

impl From<Caveat> for Note {
    fn from(caveat: Caveat) -> Self {
        use {Caveat::*, NoteKind::*, Topic::*};
        let (kind, topics): (NoteKind, &[Topic]) = match &caveat {
            OnePage(_) | Unreadable { .. } | DamagedLogLines(_) => (Partial, &[]),
            ForeignFile(_) => (Unrecognized, &[]),
            NoWorkloads(_) | Unlisted(MissingList::LocalQueues, _) => (Unread, WORKLOAD_TOPICS),
            Unlisted(MissingList::ClusterQueues | MissingList::Cohorts, _) => (Unread, QUOTA_TOPICS),
            Unlisted(MissingList::Nodes | MissingList::Pods | MissingList::Topologies, _)
            | FilesLackNodes
            | FilesLackPods { is_assumed: false } => (Unread, &[Capacity, Fit, Plan]),
            FilesLackPods { .. } => (Assumed, &[Capacity, Fit, Plan]),
            Unlisted(..) | FilesLackFlavors => (Unread, &[Fit, Plan]),
            OwnNamespaceOnly(_) => (Hidden, WORKLOAD_TOPICS),
            NoVisibilityApi(_) => (Unread, &[Order]),
            ControllerSilent => (Unread, &[Capacity]),
            FilesMayBeFiltered => (Saved, &[Order]),
            FilesLackWorkloads | FilesLackLocalQueues => (Unread, WORKLOAD_TOPICS),
            FilesLackQueues => (Unread, QUOTA_TOPICS),
            FilesLackCohorts => (Assumed, QUOTA_TOPICS),
            FilesLackPending { .. } => (Partial, &[Order, Fit, Plan]),
            CohortCycle(_) | LogLacksTournament => (Other, &[]),
            ShortPast => (Partial, &[Past]),
            OrderNeedsWeights(_) => (Assumed, &[Order, Plan]),
            LocalPositionsOnly => (Hidden, &[Order, Plan]),
            StaleShares(_) | NoFairSharing => (Other, &[Shares]),
            UsageNeedsWeights => (Hidden, &[Shares]),
            PlanIgnoresNodes | VictimsStopAtOnce => (General, &[]),
            UnknownRunTimes(_) | SkippedCycles => (LeftOut, &[]),
            FitIgnoresNodes | FewerOnNodes(_) | ManifestOverridden | IgnoredOptions(_) => (LeftOut, &[]),
            OrderWillShift(_) | BothStrategies | UnreadPriorityClass(_) | TaintsTolerated(_) => {
                (Assumed, &[])
            }
            UnknownQueueLabel { .. } | ManifestNamespace { .. } => (Other, &[]),
            UncountedClaims(_) => (LeftOut, &[Jobs, Fit, Plan]),
            LogLacksScheduler | LogLacksShares | LogLevelTooLow => (Unread, &[]),
        };
        Self::new(kind, topics, caveat)
    }
}
