//! The stable codes of reasons, obstacles and diagnoses. The tables of docs/codes.md are made from these,
//! and each `x-section` begins one.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A stable code for programs, and a sentence for people.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Reason {
    pub code: Code,
    pub text: String,
}

impl Reason {
    pub fn new(code: Code, text: impl Into<String>) -> Self {
        Self { code, text: text.into() }
    }
}

/// Tables show a code, with spaces, where its sentence would not fit.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema, strum::AsRefStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Code {
    /// The start hangs on something that has no time, such as a hold or a job with no limit.
    #[schemars(extend("x-section" = "Why there is no planned start"))]
    After,
    /// It cannot start as submitted, however long it waits.
    Never,
    /// qlens cannot tell, and the text says why.
    Unknown,

    /// No job is kept waiting.
    #[schemars(extend("x-section" = "A pool's diagnosis"))]
    Healthy,
    /// Jobs wait, and nothing is free.
    Saturated,
    /// Nothing of the pool is in service, or it is closed.
    Down,
    /// Its quota or runners are taken by the jobs of another pool.
    BusyElsewhere,
    /// Jobs wait beside free room.
    IdleWithQueue,
    /// There is free room, but no waiting job fits it.
    Fragmented,
    /// The free GPUs are of models that no waiting job asks for.
    UnwantedModel,
    /// The free GPUs lack the CPUs or memory that waiting jobs need beside them.
    Stranded,
    /// Less is free than any waiting job needs.
    Shortage,
    /// Jobs wait while half of the pool or more is out of service.
    Degraded,
    /// There is free quota, but the queue admits in order and its first workload does not fit.
    HeadBlocks,
    /// Workloads name a queue that does not exist.
    Missing,
    /// More jobs run than runners read as busy, since the two are read moments apart.
    Skew,
    /// Runners are made on demand.
    Scaling,
    /// Runners are made on demand, and there is no work.
    ScaledToZero,
    /// The runners are GitHub's own, whose capacity is not shown.
    Hosted,

    /// Jobs of higher priority are waiting.
    #[schemars(extend("x-section" = "The jobs ahead"))]
    Priority,
    /// The factor of its priority on which it trails most.
    PriorityFactor,
    /// The room goes first to jobs ahead.
    Queue,
    /// This pool will not start it; it waits in another.
    Barred,
    /// It has a runner, but its work waits in another scheduler.
    SecondQueue,
    /// The scheduler gives a reason or a status that qlens does not know.
    Other,

    /// It starts by preempting running jobs.
    #[schemars(extend("x-section" = "Preemption, and a running job"))]
    Preempts,
    /// It runs, and other jobs may preempt it.
    Preemptible,
    /// It has been preempted, and runs only until its grace time ends.
    Preempted,
    /// It is suspended.
    Suspended,
    /// It has ended, and its nodes are being cleaned up.
    Completing,

    /// It succeeded.
    #[schemars(extend("x-section" = "How a job ended"))]
    Completed,
    /// It failed.
    Failed,
    /// It was cancelled.
    Cancelled,
    /// It ended with neither success nor failure.
    Finished,
    /// It ended, with the conclusion that the text gives.
    Ended,
    /// It was cancelled in the queue.
    Abandoned,

    /// What it needs is busy.
    #[schemars(extend("x-section" = "Slurm"))]
    Resources,
    /// Slurm has not looked at it since it last changed.
    NotTried,
    /// Nodes that it needs are out of service or reserved.
    NodesUnavailable,
    /// Too few licences are free.
    Licenses,
    /// It waits for another job.
    Dependency,
    /// It depends on something that can no longer happen.
    DependencyFailed,
    /// Its owner holds it.
    Held,
    /// An administrator holds it.
    HeldByAdmin,
    /// Its launch failed, so it was requeued and held.
    LaunchFailed,
    /// Its begin time is still to come.
    BeginTime,
    /// Its last run is still being cleaned up.
    Requeued,
    /// Its reservation is still to come.
    Reservation,
    /// Its reservation was deleted.
    ReservationGone,
    /// The array runs as many tasks as its throttle allows.
    ArrayThrottle,
    /// The planned start is that of the array's first task.
    LaterTasks,
    /// It starts only together with the rest of a heterogeneous job.
    Component,
    /// Its burst buffer is not ready.
    BurstBuffer,
    /// The partition starts no jobs.
    PartitionDown,
    /// Its time limit is above what the partition, QOS or account allows.
    TooLong,
    /// Its node count is outside the partition's limits.
    NodeLimit,
    /// It asks for more than the partition allows.
    TooLarge,
    /// No node can meet its constraints.
    BadConstraints,
    /// Its user, account or QOS may not run there.
    NotAllowed,
    /// Its size is outside what a QOS or account allows one job.
    JobSizeLimit,
    /// As many jobs run as its user, account or QOS may have.
    JobCountLimit,
    /// Its user holds all that the QOS allows.
    UserLimit,
    /// Its account or QOS holds all that it may.
    SharedLimit,
    /// A limit of a QOS or account is reached, and the text names it.
    Limit,
    /// A limit on resource minutes is reached.
    Budget,
    /// The job's state is one that qlens does not know.
    UnknownState,
    /// Its counts of nodes, tasks and GPUs contradict each other.
    Shape,
    /// Too few suitable nodes have room.
    Nodes,
    /// No nodes that are close enough in the network have room.
    Topology,
    /// No node has the features.
    Features,
    /// Too few CPUs are free on a node.
    Cpus,
    /// Too little memory is free or allowed on a node.
    Memory,
    /// Too few GPUs are free on a node.
    Gpus,
    /// Too little of another generic resource is free on a node.
    Gres,
    /// The suitable nodes are out of service.
    OutOfService,
    /// The suitable nodes are reserved, or kept to another user.
    Reserved,

    /// Too little quota is unused.
    #[schemars(extend("x-section" = "Kueue"))]
    Quota,
    /// Other queues have borrowed its queue's quota.
    QuotaLent,
    /// Its queue has borrowed all that it may.
    BorrowingLimit,
    /// It asks for more than its queue could ever have.
    ExceedsQuota,
    /// Its queue has no quota for a resource that it requests.
    UncoveredResource,
    /// No flavor suits its node selector, affinity or tolerations.
    NoMatchingFlavor,
    /// It needs more than the saved queues have, and the files may lack some.
    BeyondFiles,
    /// The nodes of a flavor with a topology have no place for its pods.
    NoPlacement,
    /// It is admitted, and its pods are still Pending.
    PodsPending,
    /// Only some of its pods fit now.
    PartialAdmission,
    /// It requests nothing that the queue limits.
    Unlimited,
    /// There is quota for it, and it waits for its turn.
    Admissible,
    /// The queue admits in order, and a workload ahead does not fit.
    StrictOrder,
    /// Workloads that already wait take some of the free quota.
    QueueAhead,
    /// The workloads that hold the quota that it needs.
    HeldBy,
    /// Queues with a lower share go first.
    FairShare,
    /// LocalQueues that have used less go first.
    LocalQueueUsage,
    /// It waits for the workloads that it preempted to stop.
    Preempting,
    /// It was evicted.
    Evicted,
    /// It was evicted, and rejoins the line later.
    Backoff,
    /// It holds quota, and waits for an admission check.
    AdmissionCheck,
    /// It is deactivated.
    Deactivated,
    /// A controller gates its admission.
    Gated,
    /// Its owner has put it on hold.
    OnHold,
    /// Failed pods of its group are not yet replaced.
    ReplacementPods,
    /// Its requests break a LimitRange, or exceed its limits.
    InvalidRequest,
    /// The ClusterQueue does not take its namespace.
    NamespaceNotAllowed,
    /// It names a priority class that does not exist.
    NoPriorityClass,
    /// It is a suspended Job that has no Workload.
    NoWorkload,
    /// It is an elastic job that runs, and waits for more pods.
    ScaleUp,
    /// It has no LocalQueue.
    NoLocalQueue,
    /// Its LocalQueue names a ClusterQueue that does not exist.
    NoClusterQueue,
    /// Its LocalQueue is stopped.
    LocalQueueStopped,
    /// Its ClusterQueue is stopped.
    QueueStopped,
    /// Its ClusterQueue is inactive.
    QueueInactive,
    /// Kueue gives a message that qlens does not know.
    Scheduler,
    /// In a cycle of `tournament`, the shares were equal.
    Tie,
    /// In a cycle of `tournament`, the shares were nearly equal.
    NearTie,
    /// In a cycle of `tournament`, the shares do not explain the winner.
    Unexplained,

    /// It waits for a runner.
    #[schemars(extend("x-section" = "GitHub Actions"))]
    Queued,
    /// It was just queued, and a runner is idle.
    Starting,
    /// A runner with its labels is idle, and has not taken it.
    IdleRunner,
    /// Every runner with its labels is busy.
    RunnersBusy,
    /// Every runner with its labels is offline.
    RunnersOffline,
    /// No listed runner has the labels.
    NoRunner,
    /// A runner group that has runners with its labels shuts it out.
    RunnerGroup,
    /// It asks for a label that no listed runner has.
    UnknownLabel,
    /// Some runners of the pool lack its labels.
    LackingLabels,
    /// Older jobs wait for the same runners.
    JobsAhead,
    /// The jobs that hold its runners.
    RunnersHeld,
    /// The runners with its labels that are offline.
    Offline,
    /// A controller decides when it gets a runner.
    Controller,
    /// An environment holds it for an approval or a wait timer.
    Approval,
    /// A concurrency group or `max-parallel` holds it.
    Concurrency,
    /// GitHub has created it, and not queued it yet.
    Requested,
    /// It is listed as queued, but GitHub has lost it.
    Stuck,
    /// GitHub ends a job sooner than the shape asks.
    TimeLimit,
    /// GitHub does not show a runner's hardware.
    UnknownHardware,

    /// A code of a later release, as a server sent it.
    #[serde(untagged)]
    #[schemars(skip)]
    #[strum(transparent)]
    Later(Box<str>),
}
