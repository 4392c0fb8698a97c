//! Notes on what could not be seen or is taken for granted, and a partition's diagnosis.

use derive_more::Display;
use qlens_model::Topic::{Capacity, Fit, Jobs, Order, Past, Plan, Priority, Shares};
use qlens_model::words::{count, list};
use qlens_model::{Code, Note, NoteKind, Reason, Topic, Unit};

use super::start::folded;

#[derive(Debug, Clone, PartialEq, Eq, Display)]
pub(crate) enum Caveat {
    #[display("{what}{}", failure.as_ref().map_or(".".into(), |failure| format!(": {failure}")))]
    Missing { what: Missing, failure: Option<String> },
    #[display("This squeue has no field {_0}, so that is unknown for every job.")]
    UnknownField(String),
    #[display(
        "Times such as {_0:.40?} cannot be read, so waits are unknown. Save the reply with SLURM_TIME_FORMAT=%s."
    )]
    UnreadableTime(String),
    #[display("Waits are unknown without the {} {}. Save `sacct -P` again with that in its -o.", if _0.len() > 1 { "columns" } else { "column" }, list(_0, 3))]
    MissingColumns(Vec<&'static str>),
    #[display(
        "With no column Eligible, waits count from submission, and include any time held or dependent."
    )]
    NoEligibleColumn,
    #[display(
        "Some times fall in the hour that autumn repeats, so their waits may be an hour off. Save the reply with SLURM_TIME_FORMAT=%s."
    )]
    RepeatedHour,
    #[display("The jobs are of the clusters {}, and partitions of one name are counted as one.", list(_0, 5))]
    SeveralClusters(Vec<String>),
    #[display(
        "qlens does not know the job state {}; such jobs count as running if they have nodes, else as blocked.",
        list(_0, 5)
    )]
    JobStates(Vec<String>),
    #[display("qlens does not know the node state {}; such nodes count as out of service.", list(_0, 5))]
    NodeStates(Vec<String>),
    #[display(
        "Slurm cut some arrays' task lists, so their counts are too low. It gives them whole where SLURM_BITSTR_LEN=0 is set."
    )]
    CutArrays,
    #[display("The reply merges or omits the use of {}, so what depends on it is unknown. \
        `sinfo -N --json` and `scontrol -d show node` give each node whole.", if _0.len() > 3 { count(_0.len() as u64, "node") } else { folded(_0) })]
    InexactNodes(Vec<String>),
    #[display("Partitions name {} that the reply omits (Slurm hides powered-down cloud nodes before 23.02), so counts leave out {}.", count(_0.len() as u64, "node"), folded(_0))]
    UnlistedNodes(Vec<String>),
    #[display("Accounting records hold no present priority or reason, so positions are unknown.")]
    OnlyAccounting,
    #[display("This cluster does not enforce the limits of accounts and QOS.")]
    LimitsNotEnforced,
    #[display("Jobs that ended may be missing, because `sacct` says: {_0}")]
    AccountingError(String),
    #[display(
        "A saved queue may be filtered or private: positions and counts are among the jobs in the file."
    )]
    SavedQueue,
    #[display("{} (PrivateData=jobs), so positions and the length of each queue are unknown.{}",
        if *is_sure { "The cluster hides other people's jobs" } else { "Only your own jobs are listed, and the cluster may be hiding others'" },
        pending.map_or(String::new(), |pending| format!(" In all it has {} pending.", count(pending, "job"))))]
    HiddenJobs { is_sure: bool, pending: Option<u64> },
    #[display("The cluster hides others' reservations (PrivateData), so coming ones are left out.")]
    HiddenReservations,
    #[display("The cluster hides others' usage (PrivateData), so the tree may show only your rows.")]
    HiddenUsage,
    #[display("This cluster uses priority/basic: first come, first served, with no factors.")]
    BasicPriority,
    #[display(
        "Jobs whose QOS may preempt go first here, but sacctmgr did not say which those are, \
        so positions among jobs of different QOS are uncertain."
    )]
    UnknownPreemptors,
    #[display("The plan runs every job to its limit. It leaves out new jobs, {}{}changes in fair share and the return of broken nodes.",
        if *preemption { "preemption, " } else { "" }, if *hidden_reservations { "hidden reservations, " } else { "" })]
    PlanLeavesOut { preemption: bool, hidden_reservations: bool },
    #[display("{}", unmodelled(setting, value))]
    Unmodelled { setting: &'static str, value: String },
    #[display("The site's default memory is unknown, so next to none is assumed. Give --mem to be sure.")]
    DefaultMemory,
    #[display("{_0} lets jobs share CPUs (OverSubscribe=FORCE), so more may start there.")]
    OverSubscribe(String),
    #[display(
        "Its priority is unknown, since {_0} could not be read. So your job is taken to rank last in line, and may start sooner."
    )]
    RanksLast(Factor),
    #[display("A job spans nodes, and Slurm may pick others, so the number of copies can differ.")]
    SpansNodes,
    #[display(
        "Slurm wants --mincpus free on each node, but may take them unevenly from the nodes, so more \
        copies may start. -c or --ntasks-per-node gives each node the same."
    )]
    LooseCpus,
    #[display("QOS {_0} may preempt other jobs, but slurm.conf could not be read, so that is left out.")]
    MayPreempt(String),
}

/// A reply that was not read, worded as what that costs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Display)]
pub(crate) enum Missing {
    #[display("Without accounting, only the jobs that the controller still remembers are known")]
    Accounting,
    #[display("Tasks and jobs that have ended may be missing")]
    EndedWork,
    #[display("With no list of nodes, capacity and planned starts are unknown")]
    Nodes,
    #[display("With no list of jobs, demand is unknown")]
    Jobs,
    #[display("With no list of partitions, their states, defaults and limits are left out")]
    Partitions,
    #[display("With no list of reservations, coming ones are left out")]
    Reservations,
    #[display("Account and QOS limits could not be read, and are left out")]
    Limits,
    #[display(
        "Without sprio, a job in several partitions has one priority for all, so places near it may be off by one"
    )]
    PartitionPriorities,
    #[display("Only the sprio command gives the factors of a priority")]
    Factors,
    #[display("Shares come from sshare, or from slurmrestd 23.11 or later")]
    Shares,
    #[display("With no list of switches or blocks, the network is left out")]
    Topology,
    #[display(
        "Without the QOS from sacctmgr, their grace times and limit factors are left out, and perhaps whom they preempt"
    )]
    PreemptionTerms,
}

/// What a new job's priority takes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Display)]
pub(crate) enum Factor {
    #[display("the weights of slurm.conf")]
    Weights,
    #[display("your fair share")]
    FairShare,
    #[display("the priority of its QOS")]
    Qos,
    #[display("the priority of your account")]
    Association,
}

fn unmodelled(setting: &str, value: &str) -> String {
    let effect = match setting {
        "JobSubmitPlugins" | "CliFilterPlugins" => "change or refuse a job as it is submitted",
        "PrioritySiteFactorPlugin" => "change a job's priority",
        "PreemptMode" => "let jobs take turns on a node",
        _ => "keep a job off nodes that have room",
    };
    format!("{setting}={value} can {effect}, and qlens cannot follow that.")
}

impl Missing {
    fn topics(self) -> &'static [Topic] {
        match self {
            Self::Accounting => &[Past],
            Self::EndedWork => &[Topic::Work],
            Self::Nodes => &[Capacity, Plan],
            Self::Jobs => &[Jobs],
            Self::Partitions => &[Capacity, Fit, Plan],
            Self::Reservations | Self::Topology | Self::PreemptionTerms => &[Fit, Plan],
            Self::Limits => &[Plan, Topic::Limits],
            Self::PartitionPriorities => &[Order],
            Self::Factors => &[Priority],
            Self::Shares => &[Shares],
        }
    }
}

impl From<Caveat> for Note {
    fn from(caveat: Caveat) -> Self {
        use {Caveat as C, NoteKind as Kind};
        let (kind, topics): (_, &[Topic]) = match &caveat {
            C::Missing { what, .. } => (Kind::Unread, what.topics()),
            C::UnknownField(_) => (Kind::Unread, &[]),
            C::UnreadableTime(_) => (Kind::Unrecognized, &[]),
            C::JobStates(_) => (Kind::Unrecognized, &[Jobs]),
            C::NodeStates(_) => (Kind::Unrecognized, &[Capacity, Fit, Plan]),
            C::CutArrays => (Kind::Partial, &[Jobs]),
            C::InexactNodes(_) | C::UnlistedNodes(_) => (Kind::Partial, &[Capacity, Fit, Plan]),
            C::OnlyAccounting | C::UnknownPreemptors => (Kind::Unread, &[Order]),
            C::AccountingError(_) => (Kind::Partial, &[Topic::Past, Topic::Work]),
            C::LimitsNotEnforced => (Kind::Other, &[Topic::Limits]),
            C::SavedQueue => (Kind::Saved, &[Order]),
            C::HiddenJobs { .. } => (Kind::Hidden, &[Jobs]),
            C::HiddenReservations => (Kind::Hidden, &[Fit, Plan]),
            C::HiddenUsage => (Kind::Hidden, &[Shares]),
            C::MissingColumns(_) => (Kind::LeftOut, &[Past]),
            C::NoEligibleColumn | C::RepeatedHour => (Kind::Assumed, &[Past]),
            C::SeveralClusters(_) => (Kind::Assumed, &[Jobs, Past]),
            C::BasicPriority => (Kind::Other, &[Priority]),
            C::Unmodelled {
                setting: "JobSubmitPlugins" | "CliFilterPlugins" | "PrioritySiteFactorPlugin",
                ..
            } => (Kind::LeftOut, &[Fit]),
            C::Unmodelled { .. } => (Kind::LeftOut, &[Fit, Plan]),
            C::PlanLeavesOut { preemption: false, hidden_reservations: false } => (Kind::General, &[Plan]),
            C::PlanLeavesOut { .. } => (Kind::LeftOut, &[Plan]),
            C::DefaultMemory | C::RanksLast(_) | C::SpansNodes | C::LooseCpus => (Kind::Assumed, &[Fit]),
            C::OverSubscribe(_) | C::MayPreempt(_) => (Kind::LeftOut, &[Fit]),
        };
        Self::new(kind, topics, caveat)
    }
}

#[derive(Display)]
pub(crate) enum Diagnosis<'a> {
    #[display("The partition is {}.", state.to_lowercase())]
    Closed { state: &'a str },
    #[display("Its state could not be read, so it may be down.")]
    StateUnread,
    #[display("It has {}, but no job that waits for nodes fits them.", count(*free, &format!("free {}", unit.noun())))]
    Fragmented { free: u64, unit: Unit },
}

impl From<Diagnosis<'_>> for Reason {
    fn from(diagnosis: Diagnosis) -> Self {
        let code = match diagnosis {
            Diagnosis::Closed { .. } => Code::Down,
            Diagnosis::StateUnread => Code::Unknown,
            Diagnosis::Fragmented { .. } => Code::Fragmented,
        };
        Self::new(code, diagnosis.to_string())
    }
}
