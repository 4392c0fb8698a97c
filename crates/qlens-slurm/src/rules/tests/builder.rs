//! A cluster in a few lines. It is written out as Slurm's replies, and read by the real parsers.

use std::collections::BTreeMap;

use jiff::Timestamp;
use qlens_model::{
    Capture, Device, Fit, Memory, Needs, Per, Reply, Rules, Scenario, Shape, Start, TimeLimits,
};

use crate::cluster::Cluster;
use crate::formats::Records;
use crate::rules::SlurmRules;

pub(super) const NOW: i64 = 1_800_000_000;

pub(super) fn in_minutes(minutes: i64) -> Timestamp {
    Timestamp::from_second(NOW + minutes * 60).unwrap()
}

pub(super) fn minutes(start: &Start) -> Option<i64> {
    if let Start::At(instant) = start { Some((instant.as_second() - NOW) / 60) } else { None }
}

/// In partition `p`, unless the flags name another.
pub(super) fn shape(flags: &str) -> Shape {
    qlens_sbatch::read_script(&format!("#SBATCH -p p {flags}")).unwrap()
}

/// Jobs get the ids 1, 2, 3 and falling priorities, in the order given. The viewer is `ada`.
#[derive(Debug, Clone, Default)]
pub(super) struct TestCluster {
    /// Each one's name, GRES and further settings.
    nodes: Vec<[String; 3]>,
    jobs: Vec<(Shape, BTreeMap<&'static str, String>)>,
    partitions: Vec<String>,
    reservations: Vec<String>,
    config: Vec<String>,
    qos: String,
    replies: Vec<String>,
}

impl TestCluster {
    /// It has 16 CPUs on 8 cores and 64,000 MiB, and is in every partition that names no nodes.
    pub(super) fn node(mut self, name: &str, gres: &str, settings: &str) -> Self {
        self.nodes.push([name, gres, settings].map(Into::into));
        self
    }

    /// Partition `p` is there without this, or has these settings.
    pub(super) fn partition(mut self, name: &str, settings: &str) -> Self {
        self.partitions.push(format!("PartitionName={name} {settings}"));
        self
    }

    pub(super) fn reservation(mut self, name: &str, [start, end]: [i64; 2], settings: &str) -> Self {
        let [start, end] = [start, end].map(|minutes| in_minutes(minutes).as_second());
        self.reservations.push(format!(
            "ReservationName={name} StartTime={start} EndTime={end} {settings} Accounts=(null)\n"
        ));
        self
    }

    pub(super) fn config(mut self, key: &str, value: &str) -> Self {
        self.config.push(format!("{key} = {value}\n"));
        self
    }

    /// Any further one.
    pub(super) fn reply(mut self, text: &str) -> Self {
        self.replies.push(text.into());
        self
    }

    /// Those of every job's QOS, as `scontrol show assoc_mgr` has them.
    pub(super) fn qos_limits(self, limits: &str) -> Self {
        Self { qos: limits.into(), ..self }.config("AccountingStorageEnforce", "limits")
    }

    /// It has all of its time limit left.
    pub(super) fn running(self, user: &str, node: &str, flags: &str) -> Self {
        let end = NOW + shape(flags).time_limit.map_or(0, |limit| limit.as_secs().min(1 << 30));
        self.pending(user, flags)
            .with("State", "RUNNING")
            .with("NodeList", node)
            .with("StartTime", NOW)
            .with("EndTime", end)
    }

    /// Listed as Slurm lists a job that waits: with one node and its share of the GPUs, unless it gave `-N`.
    pub(super) fn pending(mut self, user: &str, flags: &str) -> Self {
        let (shape, id) = (shape(flags), self.jobs.len() + 1);
        let (nodes, most_nodes) = shape.nodes.unwrap_or((1, 0));
        let (tasks, per_task) = (
            shape.tasks.unwrap_or(nodes * shape.tasks_per_node.unwrap_or(1)),
            shape.cpus_per_task.unwrap_or(1),
        );
        let memory = if let Some(Memory::PerNode(size)) = shape.memory { size } else { 1000 };
        let gpus = shape.gpus_per(Per::Job).unwrap_or(shape.gpus_per(Per::Node).unwrap_or(0) * nodes);
        let devices = |per| {
            Vec::from_iter(
                shape
                    .devices
                    .iter()
                    .filter(|device| device.per == per)
                    .map(|device| format!("gres/{}", written(device))),
            )
            .join(",")
        };
        let time_limit = shape.time_limit.map(|limit| limit.as_mins()).filter(|minutes| *minutes < 1 << 30);
        let fields = [
            ("JobID", id.to_string()),
            ("UserName", user.into()),
            ("Account", "lab".into()),
            ("QOS", "normal".into()),
            ("Partition", shape.pools.join(",")),
            ("State", "PENDING".into()),
            ("Reason", "Priority".into()),
            ("PriorityLong", (1000 - id).to_string()),
            ("SubmitTime", (NOW - 60).to_string()),
            ("TimeLimit", time_limit.map_or("UNLIMITED".into(), |minutes| minutes.to_string())),
            ("NumNodes", nodes.to_string()),
            ("MaxNodes", most_nodes.to_string()),
            ("NumCPUs", (tasks * per_task).to_string()),
            ("NumTasks", tasks.to_string()),
            ("NTPerNode", shape.tasks_per_node.unwrap_or(0).to_string()),
            ("cpus-per-task", per_task.to_string()),
            ("MinMemoryNode", memory.to_string()),
            ("Exclusive", if shape.exclusive { "NODE" } else { "NO" }.into()),
            ("Reservation", shape.reservation.clone().unwrap_or_default()),
            ("tres-per-node", devices(Per::Node)),
            ("tres-per-job", devices(Per::Job)),
            (
                "tres-alloc",
                format!("cpu={},mem={},node={nodes},gres/gpu={gpus}", tasks * per_task, memory * nodes),
            ),
        ];
        self.jobs.push((shape, fields.into()));
        self
    }

    /// Sets a field of `squeue -O` for the last job.
    pub(super) fn with(mut self, field: &'static str, value: impl ToString) -> Self {
        self.jobs.last_mut().unwrap().1.insert(field, value.to_string());
        self
    }

    fn node_line(&self, [name, gres, settings]: &[String; 3]) -> String {
        let jobs = self.jobs.iter().filter(|(_, fields)| fields.get("NodeList") == Some(name));
        let sum = |field| jobs.clone().map(|(_, fields)| fields[field].parse::<u64>().unwrap()).sum::<u64>();
        let used: Vec<String> =
            jobs.clone().flat_map(|(shape, _)| &shape.devices).map(written).chain(["gpu:0".into()]).collect();
        format!(
            "NodeName={name} {settings} CPUAlloc={} CPUTot=16 Gres={gres} GresUsed={} RealMemory=64000 AllocMem={} State=MIXED \
             ThreadsPerCore=2 AllocTRES=\n",
            sum("NumCPUs"),
            used.join(","),
            sum("MinMemoryNode"),
        )
    }

    pub(super) fn build(&self) -> SlurmRules {
        let all_nodes = Vec::from_iter(self.nodes.iter().map(|[name, ..]| name.as_str())).join(",");
        let partitions = self.partitions.iter().map(String::as_str).chain(["PartitionName=p"]);
        let associations = ["", "ada(1000)"].map(|user| {
            format!("ClusterName=test Account=lab UserName={user} Partition= ParentAccount= GrpTRES=\n")
        });
        let texts = [
            format!("Configuration data as of now\n{}ClusterName = test\n", self.config.concat()),
            self.nodes.iter().map(|node| self.node_line(node)).collect(),
            partitions
                .map(|line| format!("{line} Nodes={all_nodes} State=UP PriorityTier=1 JobDefaults=(null) DefMemPerNode=1000\n"))
                .collect(),
            self.reservations.concat(),
            format!(
                "Current Association Manager state\nAssociation Records\n{}QOS Records\nQOS=normal(1) UsageRaw=0 {} GrpTRES=\n",
                associations.concat(),
                self.qos
            ),
        ];
        let columns: std::collections::BTreeSet<&str> =
            self.jobs.iter().flat_map(|(_, fields)| fields.keys().copied()).chain(["JobID"]).collect();
        let row = |(_, fields): &(Shape, BTreeMap<_, String>)| {
            String::from_iter(
                columns.iter().map(|column| format!("{}|", fields.get(column).map_or("", String::as_str))),
            ) + "\n"
        };
        let request =
            ["squeue", "-O", &Vec::from_iter(columns.iter().map(|column| format!("{column}:|"))).join(",")]
                .map(Into::into);
        let mut capture =
            Capture { user: Some("ada".into()), ..Capture::new("slurm", "test", in_minutes(0)) };
        capture.replies.extend(
            texts
                .into_iter()
                .chain(self.replies.clone())
                .filter(|text| !text.is_empty())
                .map(|text| Reply::new("reply", Vec::new(), text)),
        );
        capture.replies.push(Reply::new(
            "squeue",
            request.into(),
            String::from_iter(self.jobs.iter().map(row)),
        ));
        let needs = Needs::present();
        SlurmRules::new(Cluster::new(Records::read(&capture).unwrap(), &capture, &needs).unwrap(), &needs)
    }

    /// Of the pending jobs, in the order given.
    pub(super) fn plan(&self) -> Vec<Start> {
        self.build().plan(Scenario::of(&TimeLimits)).starts.into_iter().flatten().collect()
    }

    /// The same in minutes from now.
    pub(super) fn starts(&self) -> Vec<Option<i64>> {
        self.plan().iter().map(minutes).collect()
    }

    pub(super) fn fit(&self, flags: &str) -> Fit {
        self.build().fit(&shape(flags), &TimeLimits).unwrap().rows.remove(0)
    }
}

fn written(device: &Device) -> String {
    format!(
        "{}{}:{}",
        device.name,
        device.model.as_ref().map(|model| format!(":{model}")).unwrap_or_default(),
        device.count
    )
}
