//! Everything that qlens reads of Slurm, under each name that it has had.
//!
//! Capitalised names are those of the commands' text; lower-case ones are paths in JSON.

use super::record::fields;

fields! {
    JobField {
        Id = "JobID" | "JobId" | "job_id",
        RawId = "JobIDRaw",
        Cluster = "Cluster" | "cluster",
        ArrayId = "ArrayJobID" | "ArrayJobId" | "array_job_id" | "array.job_id",
        ArrayTasks = "ArrayTaskID" | "ArrayTaskId" | "array_task_string" | "array.task",
        ArrayTask = "array_task_id" | "array.task_id",
        ArrayThrottle = "ArrayTaskThrottle" | "array_max_tasks",
        HetId = "HetJobID" | "HetJobId" | "het_job_id" | "het.job_id",
        HetOffset = "HetJobOffset" | "het_job_offset" | "het.job_offset",
        Name = "Name" | "JobName" | "name",
        User = "UserName" | "UserId" | "User" | "user_name" | "user",
        Uid = "user_id",
        Account = "Account" | "account",
        Qos = "QOS" | "qos",
        Partition = "Partition" | "partition",
        State = "JobState" | "State" | "job_state",
        AccountedState = "state.current",
        Reason = "Reason" | "state_reason",
        Priority = "Priority" | "PriorityLong" | "priority",
        PartitionPriorities = "priority_by_partition",
        Submitted = "SubmitTime" | "Submit" | "submit_time" | "time.submission",
        Eligible = "EligibleTime" | "Eligible" | "eligible_time" | "time.eligible",
        Accrued = "AccrueTime" | "accrue_time",
        Preempted = "PreemptTime" | "preempt_time",
        Batch = "BatchFlag" | "batch_flag",
        Requeue = "Requeue" | "requeue",
        Start = "StartTime" | "Start" | "start_time" | "time.start",
        End = "EndTime" | "End" | "end_time" | "time.end",
        ExitCode = "ExitCode" | "exit_code.return_code",
        ExitSignal = "exit_code.signal.id" | "exit_code.signal.signal_id",
        TimeLimit = "TimeLimit" | "Timelimit" | "TimelimitRaw" | "time_limit" | "time.limit",
        LeastTime = "MinTime" | "TimeMin" | "time_minimum",
        Deadline = "Deadline" | "deadline",
        Nodes = "NumNodes" | "NNodes" | "node_count",
        MaxNodes = "MaxNodes" | "max_nodes",
        Cpus = "NumCPUs" | "NCPUS" | "cpus",
        Tasks = "NumTasks" | "tasks",
        TasksPerNode = "NTPerNode" | "NtasksPerN:B:S:C" | "tasks_per_node",
        CpusPerTask = "cpus-per-task" | "CPUs/Task" | "cpus_per_task",
        MinCpus = "MinCpus" | "MinCPUsNode" | "minimum_cpus_per_node",
        Sockets = "Sockets" | "Socks/Node" | "sockets_per_node",
        Threads = "Threads" | "ReqB:S:C:T" | "threads_per_core",
        Switches = "ReqSwitch" | "Switches" | "required_switches",
        SwitchWait = "Wait4Switch" | "maximum_switch_wait_time",
        Segment = "SegmentSize" | "segment_size",
        SomeMemory = "MinMemory",
        NodeMemory = "MinMemoryNode" | "memory_per_node",
        CpuMemory = "MinMemoryCPU" | "memory_per_cpu",
        Tres = "tres-alloc" | "TRES" | "AllocTRES" | "tres_alloc_str" | "tres.allocated",
        RequestedTres = "ReqTRES" | "tres_req_str" | "tres.requested",
        HeldGres = "JOB_GRES" | "gres_detail",
        PerJob = "tres-per-job" | "TresPerJob" | "tres_per_job",
        PerNode = "tres-per-node" | "TresPerNode" | "tres_per_node",
        PerSocket = "tres-per-socket" | "TresPerSocket" | "tres_per_socket",
        PerTask = "tres-per-task" | "TresPerTask" | "tres_per_task",
        CpusPerGpu = "cpus-per-tres" | "CpusPerTres" | "cpus_per_tres",
        MemoryPerGpu = "mem-per-tres" | "MemPerTres" | "memory_per_tres",
        OverSubscribe = "OverSubscribe" | "shared",
        Exclusive = "Exclusive",
        Features = "Feature" | "Features" | "features",
        Licenses = "Licenses" | "licenses",
        Reservation = "Reservation" | "resv_name",
        Dependency = "Dependency" | "dependency",
        RequiredNodes = "ReqNodes" | "ReqNodeList" | "required_nodes",
        ExcludedNodes = "ExcNodes" | "ExcNodeList" | "excluded_nodes",
        NodeList = "NodeList" | "nodes",
        PlannedNodes = "SchedNodes" | "SchedNodeList" | "scheduled_nodes",
    }
}

fields! {
    /// A node, or a row of `sinfo --json`, which can stand for several.
    NodeField {
        Name = "NodeName" | "name" | "nodes.nodes",
        Partitions = "Partitions" | "partitions",
        State = "State" | "state" | "node.state",
        StateFlags = "state_flags",
        Reason = "Reason" | "reason" | "reason.description",
        Owner = "Owner" | "owner",
        Weight = "Weight" | "weight" | "weight.minimum",
        Features = "AvailableFeatures" | "features" | "features.total",
        Sockets = "Sockets" | "sockets" | "sockets.maximum",
        Cores = "CoresPerSocket" | "cores" | "cores.minimum",
        Threads = "ThreadsPerCore" | "threads" | "threads.minimum",
        MostThreads = "threads.maximum",
        Cpus = "CPUTot" | "cpus" | "cpus.maximum",
        LeastCpus = "cpus.minimum",
        EffectiveCpus = "CPUEfctv" | "effective_cpus",
        SystemCpus = "CPUSpecList" | "resource_spec.cpus",
        UsedCpus = "CPUAlloc" | "alloc_cpus" | "cpus.allocated",
        Memory = "RealMemory" | "real_memory" | "memory.maximum",
        LeastMemory = "memory.minimum",
        SystemMemory = "MemSpecLimit" | "specialized_memory" | "resource_spec.memory",
        UsedMemory = "AllocMem" | "alloc_memory" | "memory.allocated",
        Gres = "Gres" | "gres" | "gres.total",
        UsedGres = "GresUsed" | "gres_used" | "gres.used",
        Tres = "CfgTRES" | "tres",
        UsedTres = "AllocTRES" | "tres_used",
    }
}

fields! {
    PartitionField {
        Name = "PartitionName" | "name",
        State = "State" | "state" | "partition.state",
        Nodes = "Nodes" | "nodes" | "nodes.configured",
        Tier = "PriorityTier" | "priority_tier" | "priority.tier",
        JobFactor = "PriorityJobFactor" | "priority_job_factor" | "priority.job_factor",
        Tres = "TRES" | "tres.configured",
        PreemptMode = "PreemptMode" | "preempt_mode",
        GraceTime = "GraceTime" | "grace_time",
        AllowGroups = "AllowGroups" | "allowed_groups" | "groups.allowed",
        AllowAccounts = "AllowAccounts" | "allowed_accounts" | "accounts.allowed",
        DenyAccounts = "DenyAccounts" | "denied_accounts" | "accounts.deny",
        AllowQos = "AllowQos" | "allowed_qos" | "qos.allowed",
        DenyQos = "DenyQos" | "denied_qos" | "qos.deny",
        Qos = "QoS" | "qos" | "qos.assigned",
        Flags = "flags",
        RootOnly = "RootOnly",
        NeedsReservation = "ReqResv",
        Exclusive = "Exclusive" | "partition.exclusive",
        ExclusiveUser = "ExclusiveUser",
        OverSubscribe = "OverSubscribe" | "partition.oversubscribe",
        Shares = "maximums.shares",
        Select = "SelectTypeParameters" | "select_type",
        DefaultTime = "DefaultTime" | "default_time_limit" | "defaults.time",
        MaxTime = "MaxTime" | "max_time_limit" | "maximums.time",
        MinNodes = "MinNodes" | "min nodes per job" | "minimums.nodes",
        MaxNodes = "MaxNodes" | "maximum_nodes_per_job" | "maximums.nodes",
        MaxCpusPerNode = "MaxCPUsPerNode" | "maximum_cpus_per_node" | "maximums.cpus_per_node",
        BillingWeights = "TRESBillingWeights" | "billing_weights" | "tres.billing_weights",
        JobDefaults = "JobDefaults" | "defaults.job",
        DefaultCpuMemory = "DefMemPerCPU" | "default_memory_per_cpu" | "defaults.partition_memory_per_cpu",
        DefaultNodeMemory = "DefMemPerNode" | "default_memory_per_node" | "defaults.partition_memory_per_node",
        DefaultFlaggedMemory = "defaults.memory_per_cpu",
        MaxCpuMemory = "MaxMemPerCPU" | "maximum_memory_per_cpu" | "maximums.partition_memory_per_cpu",
        MaxNodeMemory = "MaxMemPerNode" | "maximum_memory_per_node" | "maximums.partition_memory_per_node",
        MaxFlaggedMemory = "maximums.memory_per_cpu",
    }
}

fields! {
    ReservationField {
        Name = "ReservationName" | "name",
        Start = "StartTime" | "start_time",
        End = "EndTime" | "end_time",
        Nodes = "Nodes" | "node_list",
        Cores = "core_specializations",
        CoreCount = "CoreCnt" | "core_count",
        Flags = "Flags" | "flags",
        Licenses = "Licenses" | "licenses",
        Users = "Users" | "users",
        Groups = "Groups" | "groups",
        Accounts = "Accounts" | "accounts",
    }
}

fields! {
    LicenseField {
        Name = "LicenseName",
        Total = "Total",
        Used = "Used",
        Free = "Free",
        Reserved = "Reserved",
    }
}

fields! {
    /// A switch or a block.
    TopologyField {
        Nodes = "Nodes",
        Level = "Level",
        BlockSize = "BlockSize",
    }
}

fields! {
    ConfigField {
        Cluster = "ClusterName",
        SlurmUser = "SlurmUser",
        PrivateData = "PrivateData",
        Storage = "AccountingStorageType",
        Enforce = "AccountingStorageEnforce",
        Priority = "PriorityType",
        PriorityFlags = "PriorityFlags",
        WeightAge = "PriorityWeightAge",
        WeightAssociation = "PriorityWeightAssoc",
        WeightFairShare = "PriorityWeightFairShare" | "PriorityWeightFairshare",
        WeightJobSize = "PriorityWeightJobSize",
        WeightPartition = "PriorityWeightPartition",
        WeightQos = "PriorityWeightQOS",
        WeightTres = "PriorityWeightTRES",
        MaxArraySize = "MaxArraySize",
        MinJobAge = "MinJobAge",
        ReservationOverRun = "ResvOverRun",
        MaxAge = "PriorityMaxAge",
        FavorSmall = "PriorityFavorSmall",
        HalfLife = "PriorityDecayHalfLife",
        CalcPeriod = "PriorityCalcPeriod",
        SiteFactor = "PrioritySiteFactorPlugin",
        Preempt = "PreemptType",
        PreemptMode = "PreemptMode",
        PreemptExemptTime = "PreemptExemptTime",
        PreemptParameters = "PreemptParameters",
        EnforcePartLimits = "EnforcePartLimits",
        Topology = "TopologyPlugin",
        TopologyParameters = "TopologyParam",
        JobSubmit = "JobSubmitPlugins",
        CliFilter = "CliFilterPlugins",
        Mcs = "MCSPlugin",
        Version = "SLURM_VERSION",
        Scheduler = "SchedulerType",
        SchedulerParameters = "SchedulerParameters",
        SelectType = "SelectType",
        Select = "SelectTypeParameters",
        JobDefaults = "JobDefaults",
        DefaultCpuMemory = "DefMemPerCPU",
        DefaultNodeMemory = "DefMemPerNode",
        MaxCpuMemory = "MaxMemPerCPU",
        MaxNodeMemory = "MaxMemPerNode",
    }
}

fields! {
    /// A row of `sprio`. `%A` is the weighted age; the association's factor is `%B`.
    PriorityField {
        Id = "%i",
        Partition = "%r",
        Total = "%Y",
        Site = "%S",
        Age = "%A",
        Association = "%B",
        FairShare = "%F",
        JobSize = "%J",
        PartitionFactor = "%P",
        Qos = "%Q",
        Nice = "%N",
        Tres = "%T",
    }
}

fields! {
    ShareField {
        Account = "Account",
        User = "User",
        Name = "name",
        Parent = "parent",
        Kind = "type",
        Partition = "Partition" | "partition",
        Shares = "RawShares" | "shares",
        NormalShares = "NormShares" | "shares_normalized",
        Usage = "RawUsage" | "usage",
        EffectiveUsage = "EffectvUsage" | "effective_usage",
        FairShare = "FairShare" | "fairshare.factor",
        LevelFairShare = "LevelFS" | "fairshare.level",
    }
}

fields! {
    AssociationField {
        Cluster = "ClusterName" | "Cluster" | "cluster",
        Account = "Account" | "account",
        User = "UserName" | "User" | "user",
        Partition = "Partition" | "partition",
        Parent = "ParentAccount" | "parent_account",
        Priority = "Priority" | "priority",
        IsDefault = "DefAssoc" | "is_default",
        Qos = "QOS" | "qos",
        DefaultQos = "Def QOS" | "default.qos",
        GroupJobs = "GrpJobs" | "max.jobs.per.count",
        GroupSubmitted = "GrpSubmitJobs" | "max.jobs.per.submitted",
        GroupTres = "GrpTRES" | "max.tres.total",
        GroupMinutes = "GrpTRESMins" | "max.tres.group.minutes",
        GroupWall = "GrpWall",
        GroupRunMinutes = "GrpTRESRunMins" | "max.tres.group.active",
        UserJobs = "MaxJobs" | "max.jobs.active",
        UserSubmitted = "MaxSubmitJobs" | "max.jobs.total",
        JobTime = "MaxWallPJ" | "max.jobs.per.wall_clock",
        JobTres = "MaxTRESPJ" | "max.tres.per.job",
        JobMinutes = "MaxTRESMinsPJ" | "max.tres.minutes.per.job",
        NodeTres = "MaxTRESPN" | "max.tres.per.node",
    }
}

fields! {
    /// A QOS or, with `User` or `Account`, what that one holds of it.
    QosField {
        Name = "QOS" | "Name" | "name",
        User = "User",
        Account = "Account",
        Flags = "Flags" | "flags",
        Priority = "Priority" | "priority",
        Preempts = "Preempt" | "preempt.list",
        PreemptMode = "PreemptMode",
        PreemptExemptTime = "PreemptExemptTime",
        GraceTime = "GraceTime",
        LimitFactor = "LimitFactor" | "limits.factor",
        UsageFactor = "UsageFactor" | "usage_factor",
        GroupJobs = "GrpJobs" | "limits.max.active_jobs.count",
        GroupSubmitted = "GrpSubmitJobs",
        GroupTres = "GrpTRES" | "limits.max.tres.total",
        GroupMinutes = "GrpTRESMins" | "limits.max.tres.minutes.total",
        GroupWall = "GrpWall",
        GroupRunMinutes = "GrpTRESRunMins" | "limits.max.tres.minutes.per.qos",
        UserJobs = "MaxJobsPU" | "limits.max.jobs.active_jobs.per.user",
        UserSubmitted = "MaxSubmitJobsPU" | "MaxSubmitPU" | "limits.max.jobs.per.user",
        UserTres = "MaxTRESPU" | "limits.max.tres.per.user",
        AccountJobs = "MaxJobsPA" | "limits.max.jobs.active_jobs.per.account",
        AccountSubmitted = "MaxSubmitJobsPA" | "MaxSubmitPA" | "limits.max.jobs.per.account",
        AccountTres = "MaxTRESPA" | "limits.max.tres.per.account",
        JobTime = "MaxWallPJ" | "limits.max.wall_clock.per.job",
        JobTres = "MaxTRESPJ" | "limits.max.tres.per.job",
        JobMinutes = "MaxTRESMinsPJ" | "limits.max.tres.minutes.per.job",
        LeastJobTres = "MinTRESPJ" | "limits.min.tres.per.job",
        NodeTres = "MaxTRESPN" | "limits.max.tres.per.node",
    }
}

fields! {
    UserField {
        Name = "UserName",
        AdminLevel = "AdminLevel",
    }
}

fields! {
    /// The controller's totals, which `PrivateData` does not hide.
    StatisticField {
        Pending = "Jobs pending" | "jobs_pending",
        Running = "Jobs running" | "jobs_running",
    }
}
