//! Which commands answer which topics. They ask for delimited text, which costs the client a
//! hundredth of `--json` and reads the same on every release.

use jiff::{SignedDuration, Timestamp};
use qlens_model::{Needs, Reply, Topic, WorkOf};

use crate::accounting_query::AccountingQuery;
use crate::cluster::SlurmConf;
use crate::formats::fields::ConfigField;
use crate::formats::record::Record;

pub(super) const CONFIG: &str = "config.txt";
pub(super) const NOW: &str = "now";
pub(super) const USER: &str = "user";
pub(super) const GROUPS: &str = "groups";

/// Fields that can hold any text, and so end in a [`delimiter`]. `Partition` is first, for
/// [`lists_several_partitions`].
#[rustfmt::skip]
const TEXT_COLUMNS: [&str; 20] = [
    "Partition", "UserName", "Account", "QOS", "Reason", "tres-alloc", "tres-per-node", "tres-per-job", "tres-per-task",
    "tres-per-socket", "cpus-per-tres", "mem-per-tres", "Feature", "Licenses", "Reservation", "Dependency", "ReqNodes",
    "ExcNodes", "NodeList", "SchedNodes",
];
/// Numbers and Slurm's own words, for which a bar will do.
#[rustfmt::skip]
const PLAIN_COLUMNS: [&str; 24] = [
    "JobID", "ArrayJobID", "ArrayTaskID", "HetJobID", "HetJobOffset", "State", "PriorityLong", "SubmitTime",
    "EligibleTime", "StartTime", "EndTime", "TimeLimit", "NumNodes", "MaxNodes", "NumCPUs", "NumTasks", "NTPerNode",
    "cpus-per-task", "MinCpus", "MinMemory", "OverSubscribe", "Exclusive", "MinTime", "Deadline",
];
/// What no total goes by. Each column adds a hundredth to the cost of a read.
const PARTICULARS: [&str; 9] =
    ["Account", "QOS", "Licenses", "SchedNodes", "StartTime", "EndTime", "MinTime", "Deadline", "Name"];
/// The topics that take the list of jobs, and of nodes.
pub(super) const OF_JOBS: &[Topic] =
    &[Topic::Jobs, Topic::Order, Topic::Fit, Topic::Plan, Topic::Priority, Topic::Limits];
pub(super) const OF_NODES: &[Topic] = &[Topic::Capacity, Topic::Fit, Topic::Plan];
pub(super) const JOBS: &str = "squeue.txt";

const PAST_COLUMNS: &str = "JobIDRaw,JobID,User,Account,Partition,QOS,State,Submit,Eligible,Start,End,Timelimit,ReqTRES,AllocTRES,NodeList,JobName";
/// Only the history needs these, so a past is still read where `sacct`, or a site's wrapper of it, refuses one.
const SPARE_PAST_COLUMNS: [&str; 2] = ["Priority", "ExitCode"];
/// How far back "all of the past" reaches.
const LONGEST_PAST: SignedDuration = SignedDuration::from_hours(366 * 24);
const DAY: SignedDuration = SignedDuration::from_hours(24);
/// A younger model has missed little, and an older one gives no forecast.
const WORTH_CATCHING_UP: std::ops::Range<SignedDuration> =
    SignedDuration::from_mins(10)..SignedDuration::from_hours(31 * 24);
const MOST_WINDOWS: i32 = 60;

#[derive(Debug, Clone)]
pub(super) struct SlurmCommand {
    pub file: &'static str,
    pub arguments: Vec<String>,
}

fn request(file: &'static str, command: &str) -> SlurmCommand {
    SlurmCommand { file, arguments: command.split(' ').map(str::to_owned).collect() }
}

/// Random, because a job's name can hold any fixed delimiter.
pub(super) fn delimiter() -> String {
    format!("~{}~", std::iter::repeat_with(fastrand::alphanumeric).take(8).collect::<String>())
}

pub(super) fn opening() -> Vec<SlurmCommand> {
    vec![
        request(NOW, "date +%s"),
        request(USER, "id -un"),
        request(GROUPS, "id -Gn"),
        request(CONFIG, "scontrol show config"),
    ]
}

/// It reads the configuration, and asks the controller nothing.
pub(super) fn configuration_check() -> SlurmCommand {
    request("hostnames", "scontrol show hostnames localhost")
}

/// Those that an answer cannot do without come first, in case a later one hangs.
pub(super) fn for_needs(
    needs: &Needs,
    config: Option<&Record<ConfigField>>,
    user: Option<&str>,
) -> Vec<SlurmCommand> {
    use Topic::{Fit, Jobs, Limits, Order, Plan, Priority, Shares};
    let config = config.map(SlurmConf::new);
    let may = |holds: fn(&SlurmConf) -> bool| config.as_ref().is_none_or(holds);
    let (jobs, nodes, order) = (needs.any(OF_JOBS), needs.any(OF_NODES), needs.any(&[Order, Plan, Priority]));
    let placement = needs.any(&[Fit, Plan]);
    let hides_jobs = jobs && may(|config| config.hides("jobs"));
    let accounting = may(|config| config.has_accounting);
    let qos_preempts = may(|config| config.preempts_by_qos)
        && (order || (jobs && !needs.is_for_totals() && config.is_some()));
    let known = |holds: fn(&SlurmConf) -> bool| config.as_ref().is_some_and(holds);
    // A running job is shown with what may preempt it, or end it early.
    let lists_running = needs.topics == [Jobs];
    let tiers_preempt = lists_running && known(|config| config.preempts && !config.preempts_by_qos);
    let budgets_end = lists_running && known(|config| config.enforces_limits && !config.guards_budgets);
    let limits = placement || budgets_end || needs.any(&[Limits]);
    // Advice, which goes with a plan and its priorities, must know the accounts and QOS that a user has.
    let advises = needs.any(&[Plan]) && needs.any(&[Priority]);
    let weighs_shares = needs.any(&[Fit, Priority])
        && known(|config| config.weights.as_ref().is_some_and(|weights| weights.fair_share > 0.0));

    // The controller remembers a job for some minutes after it ends, with or without accounting.
    let states = if needs.any(&[Topic::Past, Topic::Work]) { " -t all" } else { "" };
    let columns = job_columns(needs, config.as_ref());
    let mut viewer = request("viewer.txt", "scontrol -o show assoc_mgr flags=users");
    viewer.arguments.extend(user.map(|user| format!("users={user}")));
    let mut associations = request(
        "associations.txt",
        "sacctmgr -P show assoc format=Cluster,Account,User,Partition,QOS,DefaultQOS",
    );
    associations
        .arguments
        .extend(config.as_ref().and_then(|config| Some(format!("cluster={}", config.cluster.as_ref()?))));
    let qos_columns = "Name,Flags,Preempt,PreemptMode,PreemptExemptTime,GraceTime,LimitFactor,UsageFactor,\
        MaxJobsPU,MaxSubmitPU,MaxTRESPU,MaxJobsPA,MaxSubmitPA,MaxTRESPA";

    let wanted = [
        (jobs, request(JOBS, &format!("squeue -a -h -O {columns} -S i{states}"))),
        (nodes || tiers_preempt, request("nodes.txt", "scontrol -a -d -o show node")),
        (jobs || nodes, request("partitions.txt", "scontrol -a -o show partition")),
        (nodes || lists_running, request("reservations.txt", "scontrol -o show reservation")),
        (needs.any(&[Shares]) || (weighs_shares && accounting), request("sshare.txt", "sshare -a -l -m -P")),
        (needs.any(&[Priority]) && may(|config| config.has_factors), priorities()),
        (placement && known(|config| config.has_topology), request("topology.txt", "scontrol show topology")),
        (hides_jobs, request("sdiag.txt", "sdiag")),
        (hides_jobs && accounting, viewer),
        (placement, request("licenses.txt", "scontrol -o show licenses")),
        (limits && accounting, request("limits.txt", "scontrol -o show assoc_mgr flags=assoc,qos")),
        (
            (limits || qos_preempts) && accounting,
            request("qos.txt", &format!("sacctmgr -P show qos format={qos_columns}")),
        ),
        ((advises || needs.any(&[Fit, Limits])) && accounting, associations),
    ];
    wanted.into_iter().filter_map(|(is_wanted, request)| is_wanted.then_some(request)).collect()
}

/// Those that only some sites' rules go by.
fn site_columns(needs: &Needs, config: Option<&SlurmConf>) -> impl Iterator<Item = &'static str> {
    let (places, may) =
        (needs.any(&[Topic::Fit, Topic::Plan]), |holds: fn(&SlurmConf) -> bool| config.is_none_or(holds));
    let wanted: [(bool, &[&str]); 4] = [
        (places, &["Sockets", "Threads"]),
        (
            places && may(|config| config.weights.as_ref().is_some_and(|weights| weights.age > 0.0)),
            &["AccrueTime"],
        ),
        (places && may(|config| config.has_topology), &["ReqSwitch", "Wait4Switch", "SegmentSize"]),
        (!needs.is_for_totals() && may(|config| config.preempts), &["PreemptTime", "Requeue", "BatchFlag"]),
    ];
    wanted.into_iter().filter(|(is_wanted, _)| *is_wanted).flat_map(|(_, names)| names).copied()
}

fn job_columns(needs: &Needs, config: Option<&SlurmConf>) -> String {
    let delimiter = delimiter();
    let (texts, plain) =
        (TEXT_COLUMNS.map(|name| (name, &*delimiter)), PLAIN_COLUMNS.map(|name| (name, "|")));
    // `Name` is last, so that whatever it holds can shift no other column.
    let columns = texts
        .into_iter()
        .chain(plain)
        .chain(site_columns(needs, config).map(|name| (name, "|")))
        .chain([("Name", &*delimiter)]);
    let wanted = columns.filter(|(name, _)| !(needs.is_for_totals() && PARTICULARS.contains(name)));
    wanted.map(|(name, suffix)| format!("{name}:{suffix}")).collect::<Vec<_>>().join(",")
}

fn priorities() -> SlurmCommand {
    request("sprio.txt", "sprio -h -o %i|%r|%Y|%S|%A|%B|%F|%J|%P|%Q|%N|%T")
}

/// What the replies so far show to be needed. `sprio` costs the controller as much as a second
/// `squeue`, and the order takes it only for a job in several partitions.
pub(super) fn following(
    needs: &Needs,
    config: Option<&Record<ConfigField>>,
    replies: &[Reply],
) -> Vec<SlurmCommand> {
    let is_needed = needs.any(&[Topic::Order, Topic::Plan])
        && !needs.any(&[Topic::Priority])
        && config.map(SlurmConf::new).is_none_or(|config| config.has_factors)
        && replies.iter().any(|reply| reply.file == JOBS && lists_several_partitions(reply));
    Vec::from_iter(is_needed.then(priorities))
}

/// A line within a job's name can pass for such a job, which costs only the request.
fn lists_several_partitions(jobs: &Reply) -> bool {
    let first_suffix =
        jobs.request.iter().find_map(|word| word.strip_prefix("Partition:")?.split(',').next());
    let (Some(suffix), Ok(text)) = (first_suffix, jobs.body.as_text()) else { return true };
    text.lines().any(|line| line.split_once(',').is_some_and(|(head, _)| !head.contains(suffix)))
}

/// The past as windows of a day, or of as many days as keep them few. Catching up takes one day at most.
pub(super) fn windows(needs: &Needs, now: Timestamp) -> Vec<(Timestamp, Timestamp)> {
    if let Some(since) = needs.catch_up_since.filter(|_| !needs.any(&[Topic::Past])) {
        let from = since.max(now.checked_sub(DAY).unwrap_or(now));
        return Vec::from_iter(WORTH_CATCHING_UP.contains(&now.duration_since(since)).then_some((from, now)));
    }
    let until = needs.until.unwrap_or(now).min(now);
    let earliest = until.checked_sub(LONGEST_PAST).unwrap_or(until);
    let since = needs.since.unwrap_or(earliest).clamp(earliest, until);
    let length = DAY.max(until.duration_since(since) / MOST_WINDOWS);
    let end_of = |start: Timestamp| start.checked_add(length).unwrap_or(until).min(until);
    let starts = std::iter::successors(needs.any(&[Topic::Past]).then_some(since), |start| {
        Some(end_of(*start)).filter(|end| *end < until)
    });
    starts.map(|start| (start, end_of(start))).collect()
}

/// The same request for a window without the columns that can be spared, if `reply` refuses one of them.
pub(super) fn after_refusal(window: &SlurmCommand, reply: &Reply) -> Option<SlurmCommand> {
    let is_refused = !reply.succeeded() && SPARE_PAST_COLUMNS.iter().any(|name| reply.stderr.contains(name));
    let mut plainer = is_refused.then(|| window.clone())?;
    PAST_COLUMNS.clone_into(plainer.arguments.last_mut()?);
    Some(plainer)
}

pub(super) fn has_accounting(config: Option<&Record<ConfigField>>) -> bool {
    config.map(SlurmConf::new).is_none_or(|config| config.has_accounting)
}

/// The columns come last, for [`after_refusal`].
fn sacct(file: &'static str, flags: &str, selection: Vec<String>) -> SlurmCommand {
    let mut command = request(file, &format!("sacct {flags} -n -p --delimiter={}", delimiter()));
    let columns = format!("{},{PAST_COLUMNS}", SPARE_PAST_COLUMNS.join(","));
    command.arguments.extend(selection.into_iter().chain(["-o".into(), columns]));
    command
}

pub(super) fn for_work(query: &AccountingQuery) -> SlurmCommand {
    sacct(WorkOf::FILE, "-X", query.arguments())
}

/// `-D` lists each run of a requeued job, since each had its own wait.
pub(super) fn for_past(
    needs: &Needs,
    config: Option<&Record<ConfigField>>,
    now: Timestamp,
) -> Vec<SlurmCommand> {
    let window = |(start, end): (Timestamp, Timestamp)| {
        let [start, end] = [start, end].map(|time| time.strftime("%FT%T").to_string());
        sacct("sacct.txt", "-a -X -D", vec!["-S".into(), start, "-E".into(), end])
    };
    windows(needs, now).into_iter().filter(|_| has_accounting(config)).map(window).collect()
}
