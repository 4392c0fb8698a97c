//! Which commands answer which topics. They ask for delimited text, which costs the client a
//! hundredth of `--json` and reads the same on every release.

use qlens_model::{Needs, Topic};

use crate::cluster::Config;
use crate::formats::fields::ConfigField;
use crate::formats::record::Record;

pub(super) const CONFIG: &str = "config.txt";
pub(super) const NOW: &str = "now";
pub(super) const USER: &str = "user";
pub(super) const GROUPS: &str = "groups";

/// `Name` is last, so that whatever it holds can shift no other column.
#[rustfmt::skip]
const JOB_COLUMNS: [&str; 43] = [
    "JobID", "ArrayJobID", "ArrayTaskID", "HetJobID", "HetJobOffset", "UserName", "Account", "QOS", "Partition",
    "State", "Reason", "PriorityLong", "SubmitTime", "EligibleTime", "StartTime", "EndTime", "TimeLimit", "NumNodes",
    "MaxNodes", "NumCPUs", "NumTasks", "NTPerNode", "cpus-per-task", "MinCpus", "MinMemory", "tres-alloc",
    "tres-per-node", "tres-per-job", "tres-per-task", "tres-per-socket", "cpus-per-tres", "mem-per-tres",
    "OverSubscribe", "Exclusive", "Feature", "Licenses", "Reservation", "Dependency", "ReqNodes", "ExcNodes",
    "NodeList", "SchedNodes", "Name",
];

#[derive(Debug, Clone)]
pub(super) struct Request {
    pub file: &'static str,
    pub arguments: Vec<String>,
}

fn request(file: &'static str, command: &str) -> Request {
    Request { file, arguments: command.split(' ').map(str::to_owned).collect() }
}

/// Random, because a job's name can hold any fixed delimiter.
pub(super) fn delimiter() -> String {
    format!("~{}~", std::iter::repeat_with(fastrand::alphanumeric).take(8).collect::<String>())
}

pub(super) fn opening() -> Vec<Request> {
    vec![
        request(NOW, "date +%s"),
        request(USER, "id -un"),
        request(GROUPS, "id -Gn"),
        request(CONFIG, "scontrol show config"),
    ]
}

/// Those that an answer cannot do without come first, in case a later one hangs.
pub(super) fn for_needs(
    needs: &Needs,
    config: Option<&Record<ConfigField>>,
    user: Option<&str>,
) -> Vec<Request> {
    use Topic::{Capacity, Fit, Jobs, Order, Plan, Priority, Shares};
    let config = config.map(Config::new);
    let may = |holds: fn(&Config) -> bool| config.as_ref().is_none_or(holds);
    let jobs = needs.any(&[Jobs, Order, Fit, Plan, Priority]);
    let order = needs.any(&[Order, Plan, Priority]);
    let nodes = needs.any(&[Capacity, Fit, Plan]);
    let placement = needs.any(&[Fit, Plan]);
    let hides_jobs = jobs && may(|config| config.hides("jobs"));
    let accounting = may(|config| config.has_accounting);
    let qos_preempts = order && may(|config| config.preempts_by_qos);

    let delimiter = delimiter();
    let columns = JOB_COLUMNS.map(|column| format!("{column}:{delimiter}")).join(",");
    let mut viewer = request("viewer.txt", "scontrol -o show assoc_mgr flags=users");
    viewer.arguments.extend(user.map(|user| format!("users={user}")));
    let mut associations = request(
        "associations.txt",
        "sacctmgr -P show assoc format=Cluster,Account,User,Partition,QOS,DefaultQOS",
    );
    associations
        .arguments
        .extend(config.as_ref().and_then(|config| Some(format!("cluster={}", config.cluster.as_ref()?))));
    let qos_columns = "Name,Flags,Preempt,MaxJobsPU,MaxSubmitPU,MaxTRESPU,MaxJobsPA,MaxSubmitPA,MaxTRESPA";

    let wanted = [
        (jobs, request("squeue.txt", &format!("squeue -a -h -O {columns}"))),
        (nodes, request("nodes.txt", "scontrol -a -d -o show node")),
        (jobs || nodes, request("partitions.txt", "scontrol -a -o show partition")),
        (nodes, request("reservations.txt", "scontrol -o show reservation")),
        (needs.any(&[Shares]), request("sshare.txt", "sshare -a -l -m -P")),
        (
            order && may(|config| config.has_factors),
            request("sprio.txt", "sprio -h -o %i|%r|%Y|%S|%A|%B|%F|%J|%P|%Q|%N|%T"),
        ),
        (hides_jobs, request("sdiag.txt", "sdiag")),
        (hides_jobs && accounting, viewer),
        (placement, request("licenses.txt", "scontrol -o show licenses")),
        (placement && accounting, request("limits.txt", "scontrol -o show assoc_mgr flags=assoc,qos")),
        (
            (placement || qos_preempts) && accounting,
            request("qos.txt", &format!("sacctmgr -P show qos format={qos_columns}")),
        ),
        (needs.any(&[Fit]) && accounting, associations),
    ];
    wanted.into_iter().filter_map(|(is_wanted, request)| is_wanted.then_some(request)).collect()
}
