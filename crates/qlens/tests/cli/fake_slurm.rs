//! Slurm's commands as scripts, for clusters that no recording shows.

use crate::support::Sandbox;

/// What `date` says on the fake cluster: 2027-01-15T08:00:00Z.
pub(crate) const NOW: u64 = 1_800_000_000;

/// A job, as the values of `squeue -O` by field. The first entry for a field counts.
#[derive(Clone)]
pub(crate) struct Job(Vec<(&'static str, Vec<u8>)>);

impl Job {
    pub(crate) fn pending(id: u32) -> Self {
        let an_hour_ago = (NOW - 3600).to_string();
        let fields = [
            ("JobID", id.to_string().as_str()),
            ("Name", "train"),
            ("UserName", "ada"),
            ("Partition", "gpu"),
            ("State", "PENDING"),
            ("Reason", "Priority"),
            ("PriorityLong", "100"),
            ("SubmitTime", &an_hour_ago),
            ("EligibleTime", &an_hour_ago),
            ("TimeLimit", "2:00:00"),
            ("NumNodes", "1"),
            ("Exclusive", "NO"),
            ("tres-alloc", "cpu=1,mem=1G,node=1"),
        ]
        .map(|(field, value)| (field, value.into()));
        Self(fields.into())
    }

    pub(crate) fn running(id: u32, nodes: &str) -> Self {
        Self::pending(id)
            .with("State", "RUNNING")
            .with("NodeList", nodes)
            .with("StartTime", (NOW - 600).to_string())
    }

    pub(crate) fn with(mut self, field: &'static str, value: impl AsRef<[u8]>) -> Self {
        self.0.insert(0, (field, value.as_ref().to_vec()));
        self
    }

    /// Prints the columns that were asked for, each with its suffix, as squeue does.
    fn script(&self) -> Vec<u8> {
        let mut script = b"for column in $4; do case ${column%%:*} in\n".to_vec();
        for (field, value) in &self.0 {
            let octal: String = value.iter().map(|byte| format!("\\{byte:03o}")).collect();
            script.extend(format!("{field}) printf '{octal}' ;;\n").bytes());
        }
        script.extend(b"*) printf N/A ;; esac; printf %s \"${column#*:}\"; done; echo\n");
        script
    }
}

/// A line of `scontrol -d -o show node`, with `settings` replacing those of an idle node.
pub(crate) fn node(name: &str, settings: &str) -> String {
    format!(
        "NodeName={name} {settings} CPUAlloc=0 CPUTot=32 Gres=(null) RealMemory=256000 AllocMem=0 Sockets=2 \
         State=IDLE ThreadsPerCore=1 Partitions=gpu CfgTRES=cpu=32,mem=250G AllocTRES=\n"
    )
}

/// A line of `scontrol -o show partition`. Its nodes are those that name it.
pub(crate) fn partition(name: &str, settings: &str) -> String {
    format!("PartitionName={name} {settings} State=UP PriorityTier=1 JobDefaults=(null) DefMemPerCPU=1000\n")
}

/// A sandbox on a login node whose user is `ada`. To change a reply, write `replies/SUBJECT`.
pub(crate) fn login_node(nodes: &[String], jobs: &[Job]) -> Sandbox {
    let sandbox = Sandbox::new();
    let listing: Vec<u8> = jobs.iter().flat_map(Job::script).collect();
    sandbox
        .fake("date", format!("echo {NOW}"))
        .fake("id", "echo ada")
        .fake("squeue", [b"IFS=,\n".as_slice(), &listing].concat())
        .fake("scontrol", r#"words=$*; cat "$HOME/replies/${words#*show }""#)
        .write("replies/config", CONFIG)
        .write("replies/node", if nodes.is_empty() { node("n1", "Gres=gpu:4") } else { nodes.concat() })
        .write("replies/partition", partition("gpu", ""))
        .write("replies/reservation", "No reservations in the system\n")
        .write("replies/licenses", "No licenses configured in Slurm.\n");
    sandbox
}

pub(crate) const CONFIG: &str = "Configuration data as of 2027-01-15T08:00:00\nClusterName = fake\n\
    PriorityType = priority/basic\nSelectTypeParameters = CR_CORE_MEMORY\n";
