//! What holds a job back, or keeps copies of a shape from starting.

use std::collections::{BTreeMap, BTreeSet};

use derive_more::Display;
use jiff::SignedDuration;
use qlens_model::words::{count, duration, grouped, list, memory};
use qlens_model::{Code, Reason};

use super::limit::amount;
use super::nodes::{Misfit, NodeGroup, shortage, shortage_code};
use super::running::{EarlyEnd, effect};
use crate::limit::Limit;
use crate::preempt_mode::PreemptMode;

#[derive(Debug, Clone, PartialEq, Eq, Display)]
pub(crate) enum Obstacle {
    /// Slurm's own reason.
    #[display("{}", _0.text)]
    Reported(Reason),
    Refused(Denial),
    Misfit(Misfit),
    #[display("The partition is {}.", state.to_lowercase())]
    PartitionClosed {
        state: String,
    },
    #[display("Partition {partition} is {}, and starts nothing until an administrator opens it.", state.to_lowercase())]
    PartitionDown {
        partition: String,
        state: String,
    },
    #[display("{partition} takes jobs of at most {}.", duration(*most))]
    MaxTime {
        partition: String,
        most: SignedDuration,
    },
    #[display("{partition} takes jobs of at most {}.", count(*most, "node"))]
    MaxNodes {
        partition: String,
        most: u64,
    },
    #[display("{partition} takes jobs of at least {}.", count(*least, "node"))]
    MinNodes {
        partition: String,
        least: u64,
    },
    #[display("{partition} gives a job at most {} on a node.", memory(*most))]
    MaxMemory {
        partition: String,
        most: u64,
    },
    #[display("{limit}, and it asks for {}.", amount(limit, *asked))]
    OverLimit {
        limit: Limit,
        asked: u64,
    },
    /// The same, as what is short of a shape's free copies.
    #[display("{limit}, and it asks for {}.", amount(limit, *asked))]
    AboveLimit {
        limit: Limit,
        asked: u64,
    },
    /// For a shape, of which no further copy starts.
    #[display("{limit}; {}: {}.", if limit.is_budget() { "spent or due" } else { "in use" }, amount(limit, *used))]
    AtLimit {
        limit: Limit,
        used: u64,
    },
    #[display("{limit}. {} {holders}.", taken(limit, *needed, *used))]
    LimitTaken {
        limit: Limit,
        needed: u64,
        used: u64,
        holders: Holders,
    },
    #[display("{limit}. It asks for {}, with {} counted already.", grouped(*needed), grouped(*used))]
    Budget {
        limit: Limit,
        needed: u64,
        used: u64,
    },
    #[display("It asks for {}, more than exist.", licences(name, *needed))]
    TooManyLicenses {
        name: String,
        needed: u64,
    },
    #[display("{free} of {} are free.", licences(name, *total))]
    LicensesFree {
        name: String,
        total: u64,
        free: u64,
    },
    #[display("It needs {}; {taken} of {total} are taken {holders}.", licences(name, *needed))]
    LicensesTaken {
        name: String,
        needed: u64,
        taken: u64,
        total: u64,
        holders: Holders,
    },
    #[display("It waits for {}.", dependency(jobs, *takes_any))]
    Dependency {
        jobs: Vec<AwaitedJob>,
        takes_any: bool,
    },
    #[display("Its start time is still to come: in {}.", duration(*_0))]
    BeginTime(SignedDuration),
    #[display("Its reservation, {name}, begins in {}.", duration(*wait))]
    ReservationToCome {
        name: String,
        wait: SignedDuration,
    },
    #[display("The array may run {} at once, all taken {holders}.", count(*throttle, "task"))]
    Throttle {
        throttle: u64,
        holders: Holders,
    },
    #[display("The planned start is that of its first task; the last starts in {}.", duration(*_0))]
    LastTask(SignedDuration),
    #[display("The planned start is that of its first task; the plan has no start for the last {}.", count(*_0, "task"))]
    UnplannedTasks(u64),
    /// The other components, each with its partitions.
    #[display("It can start only together with {}.", list(&Vec::from_iter(_0.iter().map(|(job, at)| format!("{job} in {at}"))), 3))]
    Components(Vec<(String, String)>),
    /// With the least and the most nodes that the job takes.
    #[display("{}", shortage(*nodes, groups))]
    Shortage {
        nodes: (u64, u64),
        groups: Vec<NodeGroup>,
    },
    #[display("{}{cause}", if *suitable > 0 { format!("It could use {}. ", count(*suitable, "node")) } else { String::new() })]
    Nodes {
        suitable: u64,
        cause: Box<Obstacle>,
    },
    /// The label and user of each task that the plan puts first.
    #[display("{}", queue(*has_room, model.as_deref(), tasks))]
    Queue {
        has_room: bool,
        /// The one that the job names.
        model: Option<String>,
        tasks: Vec<(String, String)>,
    },
    #[display("Nodes are kept for jobs ahead of it.{}", gap.map_or(String::new(), |gap| format!(" A job shorter than {} could use them.", duration(gap))))]
    KeptForQueue {
        gap: Option<SignedDuration>,
    },
    #[display("Enough nodes have room, but too few of them are {}.", switches.map_or("close enough in the network".into(), |most| format!("under {}", if most == 1 { "one switch".into() } else { format!("{most} switches") })))]
    Scattered {
        switches: Option<u64>,
    },
    #[display("It may use only the {} of reservation {name}.", count(*nodes, "node"))]
    Confined {
        name: String,
        nodes: u64,
    },
    #[display("Reservation {name} never leaves its nodes free for more than {}.", duration(*longest))]
    ReservationGap {
        name: String,
        longest: SignedDuration,
    },
    /// Each job is given by its label and user, with what becomes of it.
    #[display("It starts by preempting {}.", list(&Vec::from_iter(_0.iter().map(|(job, user, mode)| format!("job {job} ({user}, {})", effect(*mode)))), 4))]
    Preempts(Vec<(String, String, PreemptMode)>),
    #[display("Slurm would end it after about {}: {_0}", duration(SignedDuration::from_secs(*_1)))]
    EndsEarly(EarlyEnd, i64),
    #[display("sbatch refuses a job that names {partition}, so leave that out. {cause}")]
    RejectedBy {
        partition: String,
        cause: Box<Obstacle>,
    },
    #[display("Jobs ahead of it wait, and {}.", if *has_backfill { "backfill does not try as many jobs as it would take to reach it" } else { "with no backfill here it cannot pass them" })]
    NotReached {
        has_backfill: bool,
    },
    #[display("The array runs at most {} at once.", count(*_0, "task"))]
    ArraySize(u64),
    #[display("In {_0}: {_1}")]
    InPartition(String, Box<Obstacle>),
}

impl Obstacle {
    pub(crate) fn code(&self) -> Code {
        match self {
            Self::Reported(reason) => reason.code.clone(),
            Self::Refused(_) => Code::NotAllowed,
            Self::Misfit(misfit) => misfit.code(),
            Self::PartitionClosed { .. } | Self::PartitionDown { .. } => Code::PartitionDown,
            Self::MaxTime { .. } => Code::TooLong,
            Self::MaxNodes { .. } | Self::MinNodes { .. } => Code::NodeLimit,
            Self::MaxMemory { .. } => Code::Memory,
            Self::OverLimit { .. } => Code::JobSizeLimit,
            Self::AboveLimit { .. } | Self::AtLimit { .. } | Self::LimitTaken { .. } => Code::Limit,
            Self::Budget { .. } => Code::Budget,
            Self::TooManyLicenses { .. } | Self::LicensesFree { .. } | Self::LicensesTaken { .. } => {
                Code::Licenses
            }
            Self::Dependency { .. } => Code::Dependency,
            Self::BeginTime(_) => Code::BeginTime,
            Self::ReservationToCome { .. } => Code::Reservation,
            Self::Throttle { .. } => Code::ArrayThrottle,
            Self::LastTask(_) | Self::UnplannedTasks(_) => Code::LaterTasks,
            Self::Components(_) => Code::Component,
            Self::Shortage { groups, .. } => shortage_code(groups),
            Self::Nodes { .. } => Code::Nodes,
            Self::NotReached { .. } | Self::Queue { .. } | Self::KeptForQueue { .. } => Code::Queue,
            Self::Scattered { .. } => Code::Topology,
            Self::Confined { .. } | Self::ReservationGap { .. } => Code::Reserved,
            Self::Preempts(_) => Code::Preempts,
            Self::EndsEarly(cause, _) => cause.code(),
            Self::ArraySize(_) => Code::ArrayThrottle,
            Self::InPartition(_, cause) | Self::RejectedBy { cause, .. } => cause.code(),
        }
    }
}

impl From<Obstacle> for Reason {
    fn from(obstacle: Obstacle) -> Self {
        Self::new(obstacle.code(), obstacle.to_string())
    }
}

/// Why someone may not submit to a partition.
#[derive(Debug, Clone, PartialEq, Eq, Display)]
pub(crate) enum Denial {
    #[display("Only root may submit here.")]
    RootOnly,
    #[display("No group of {} may use it{}.", user.as_deref().unwrap_or("you"), only(allowed))]
    Group { user: Option<String>, allowed: Vec<String> },
    #[display("Account {account} may not use it{}.", only(allowed))]
    Account { account: String, allowed: Vec<String> },
    #[display("Account {account} may not use it, so add --account={other}.")]
    OtherAccount { account: String, other: String },
    #[display("QOS {qos} may not use it{}.", only(allowed))]
    Qos { qos: String, allowed: Vec<String> },
    #[display("{user} is not in account {account} here.")]
    NoAssociation { user: String, account: String },
    #[display("{user} has no account on this cluster.")]
    NoAccount { user: String },
    #[display("{user} may not use QOS {qos}, only {}.", list(granted, 5))]
    QosNotGranted { user: String, qos: String, granted: Vec<String> },
    #[display("There is no QOS {_0}.")]
    NoSuchQos(String),
    #[display("It takes only jobs with a reservation.")]
    NeedsReservation,
    #[display("Reservation {_0} is for others.")]
    Reservation(String),
    #[display("It has too few of the nodes of reservation {_0}.")]
    OutsideReservation(String),
    #[display("An array's indexes must be below {} here.", grouped(*_0))]
    ArrayIndex(u64),
}

fn only(allowed: &[String]) -> String {
    if allowed.is_empty() { String::new() } else { format!("; it takes {}", list(allowed, 3)) }
}

/// The running jobs that hold what a job needs, soonest end first.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Holders {
    /// Each one's label, with its user if that is someone else.
    pub jobs: Vec<(String, Option<String>)>,
    /// `None` if all of them together hold too little, and [`SignedDuration::MAX`] if one has no limit.
    pub enough_within: Option<SignedDuration>,
}

impl std::fmt::Display for Holders {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let named = |(job, user): &(String, Option<String>)| {
            user.as_ref().map_or(job.clone(), |user| format!("{job} ({user})"))
        };
        match &Vec::from_iter(self.jobs.iter().map(named))[..] {
            [] => write!(formatter, "by jobs that are not listed")?,
            [only] => write!(formatter, "by job {only}")?,
            jobs => write!(formatter, "by jobs {}", list(jobs, 3))?,
        }
        match self.enough_within {
            Some(SignedDuration::MAX) => write!(formatter, "; with no time limit, no one can say until when"),
            Some(wait) => write!(formatter, "; enough is back within {}", duration(wait)),
            None => Ok(()),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Display)]
#[display("job {label} {}to {event}{outlook}", if *is_namesake { "of the same name " } else { "" })]
pub(crate) struct AwaitedJob {
    pub label: String,
    pub is_namesake: bool,
    pub event: Event,
    pub outlook: Outlook,
}

/// What a dependency waits for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Display)]
pub(crate) enum Event {
    /// So many seconds after it starts.
    #[display("start")]
    Start(i64),
    #[display("end")]
    End,
    #[display("succeed")]
    Success,
    #[display("fail")]
    Failure,
}

#[derive(Debug, Clone, PartialEq, Eq, Display)]
pub(crate) enum Outlook {
    #[display(" (planned to start in {})", duration(*_0))]
    StartsIn(SignedDuration),
    #[display(" (which has no planned start)")]
    Unplanned,
    #[display(" (it has up to {} left)", duration(*_0))]
    EndsWithin(SignedDuration),
    #[display(" (running with no limit)")]
    Endless,
    #[display("")]
    Unlisted,
}

fn dependency(jobs: &[AwaitedJob], takes_any: bool) -> String {
    const NAMED: usize = 4;
    let more = (jobs.len() > NAMED).then(|| format!("{} more", jobs.len() - NAMED));
    let shown: Vec<String> = jobs.iter().take(NAMED).map(ToString::to_string).chain(more).collect();
    shown.join(if takes_any { ", or " } else { ", and " })
}

fn taken(limit: &Limit, needed: u64, used: u64) -> String {
    match used == limit.amount {
        true => "All taken".into(),
        false => format!("It needs {}, with {} taken", amount(limit, needed), amount(limit, used)),
    }
}

fn licences(name: &str, number: u64) -> String {
    count(number, &format!("{name} licence"))
}

fn queue(has_room: bool, model: Option<&str>, tasks: &[(String, String)]) -> String {
    let mut by_user: BTreeMap<&str, u64> = BTreeMap::new();
    tasks.iter().for_each(|(_, user)| *by_user.entry(user).or_default() += 1);
    let (jobs, all) = (BTreeSet::from_iter(tasks).len(), tasks.len() as u64);
    let whose = match (by_user.into_iter().max_by_key(|(_, tasks)| *tasks), tasks.first()) {
        (_, Some((job, user))) if jobs == 1 => format!("{job} of {user}"),
        (Some((user, own)), _) if own == all => format!("all {user}'s"),
        (Some((user, own)), _) => format!("{own} {} {user}'s", if own == 1 { "is" } else { "are" }),
        (None, _) => String::new(),
    };
    let rivals = count(all, if jobs == tasks.len() { "job" } else { "task" });
    let get = if all == 1 { "gets" } else { "get" };
    match (has_room, model) {
        (true, _) => format!("There is room, but it is kept for {rivals} ahead ({whose})."),
        (false, Some(model)) => format!("The {model}s are full, and {rivals} {get} them first ({whose})."),
        (false, None) => format!("Its nodes are full, and {rivals} {get} them first ({whose})."),
    }
}
