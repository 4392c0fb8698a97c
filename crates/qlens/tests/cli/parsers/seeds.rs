//! Small inputs for each parser. Most are the first few entries of a recording.

use qlens_github::GitHub;
use qlens_kueue::Kueue;
use qlens_model::{Body, Capture, Source};
use qlens_slurm::Slurm;
use serde_json::Value;

use super::NEXT_FILE;

macro_rules! recorded {
    ($path:literal) => {
        Body::from(include_bytes!(concat!("../../../../", $path)).as_slice()).text().unwrap()
    };
}

pub(super) const SLURM_TEMPLATE: &str = "\
NodeName=? CPUTot=? CPUAlloc=4 ThreadsPerCore=2 Sockets=2 RealMemory=64000 AllocMem=4000 AvailableFeatures=a,b \
Gres=? GresUsed=? State=? Partitions=gpu AllocTRES=?\n\
\u{1e}PartitionName=gpu Nodes=? State=UP MaxTime=? TRESBillingWeights=? JobDefaults=?\n\
\u{1e}ReservationName=r StartTime=1798203600 EndTime=1798207200 Nodes=? Users=bo Accounts=(null)\n\
\u{1e}JobId=1 JobName=a UserId=lab-ada(1) GroupId=g JobState=RUNNING Partition=gpu StartTime=1798199000 \
TimeLimit=? NodeList=? AllocTRES=? OverSubscribe=OK\n\
JobId=2 ArrayJobId=2 ArrayTaskId=? JobName=b UserId=lab-ada(1) GroupId=g JobState=PENDING Reason=Resources \
Priority=9 Partition=gpu TimeLimit=? TimeMin=? Deadline=? NumNodes=? NumTasks=? TresPerNode=? TresPerJob=? \
Features=? ExcNodeList=? OverSubscribe=OK\n\
JobId=3 JobName=b UserId=lab-ada(1) GroupId=g JobState=PENDING Reason=Dependency Priority=8 Partition=gpu \
TimeLimit=10 Dependency=? ReqNodeList=? Licenses=? ReqTRES=? OverSubscribe=OK\n";

pub(super) const KUEUE_TEMPLATE: &str = r#"
{"kind": "ClusterQueue", "metadata": {"name": "a"}, "status": {"fairSharing": {}}, "spec": {"cohortName": "all",
 "namespaceSelector": {}, "fairSharing": {"weight": "?"}, "resourceGroups": [{"coveredResources": ["cpu", "nvidia.com/gpu"],
 "flavors": [{"name": "f", "resources": [{"name": "cpu", "nominalQuota": "?", "lendingLimit": "?"},
  {"name": "nvidia.com/gpu", "nominalQuota": "?", "borrowingLimit": "?"}]}]}]}}
{"kind": "Cohort", "metadata": {"name": "all"}, "spec": {"resourceGroups": [{"flavors": [{"name": "f",
 "resources": [{"name": "nvidia.com/gpu", "nominalQuota": "?"}]}]}]}}
{"kind": "LocalQueue", "metadata": {"name": "main", "namespace": "lab-ada"}, "spec": {"clusterQueue": "a"}}
{"kind": "Workload", "metadata": {"name": "runs", "namespace": "lab-ada"}, "spec": {"queueName": "main",
 "maximumExecutionTimeSeconds": 60, "podSets": [{"count": ?}]}, "status": {"conditions": [{"type": "Admitted",
 "status": "True", "lastTransitionTime": "2026-12-25T11:59:30Z"}], "admission": {"clusterQueue": "a", "podSetAssignments":
 [{"name": "main", "flavors": {"nvidia.com/gpu": "f"}, "resourceUsage": {"nvidia.com/gpu": "?"}}]}}}
{"kind": "Workload", "metadata": {"name": "waits", "namespace": "lab-ada"}, "spec": {"queueName": "main", "podSets":
 [{"count": ?, "minCount": ?, "template": {"spec": {"containers": [{"resources": {"requests": {"cpu": "?", "nvidia.com/gpu": "?"}}}]}}}]}}
"#;

fn files(texts: impl IntoIterator<Item = String>) -> String {
    Vec::from_iter(texts).join(&NEXT_FILE.to_string())
}

fn owned(texts: &[&str]) -> Vec<String> {
    texts.iter().map(|text| (*text).to_owned()).collect()
}

/// Keeps `count` items of each list at the top of a document, from the one at `first` on.
fn cut(json: &str, first: usize, count: usize) -> String {
    let mut document: Value = serde_json::from_str(json).unwrap();
    for list in document
        .as_object_mut()
        .into_iter()
        .flat_map(|fields| fields.values_mut())
        .filter_map(Value::as_array_mut)
    {
        let first = first.min(list.len().saturating_sub(count));
        *list = list.drain(..).skip(first).take(count).collect();
    }
    document.to_string()
}

fn replies(capture: &Capture, shorten: impl Fn(&str, String) -> Option<String>) -> String {
    files(capture.replies.iter().filter_map(|reply| {
        Some(format!("$ {}\n{}", reply.request.join(" "), shorten(&reply.file, reply.text().unwrap())?))
    }))
}

pub(super) fn slurm_text() -> Vec<String> {
    let demo = Slurm::default().demo();
    let seed = |first: usize| {
        replies(&demo, |file, text| {
            let lines: Vec<&str> = match file.split('.').next()? {
                "squeue" => text.lines().skip(first).step_by(12).collect(),
                "nodes" | "sprio" => text.lines().skip(first).take(2).collect(),
                "partitions" | "sshare" | "qos" | "associations" | "work" => text.lines().take(3).collect(),
                _ => return None,
            };
            Some(lines.join("\n"))
        })
    };
    let sacct = "JobID|User|Partition|State|Submit|Start|End|AllocTRES|JobName\n\
        7_[1-3]|ada|gpu|CANCELLED by 1|2026-12-25T10:00:00|None|2026-12-25T11:00:00|cpu=1,gres/gpu=1|a|b\n";
    let switches = "NodeName=n1 CPUTot=4 State=IDLE Partitions=gpu AllocTRES=\n\u{1e}SwitchName=a Level=0 LinkSpeed=1 Nodes=n[1-3]\n\
        SwitchName=top Level=1 LinkSpeed=1 Nodes=n[1-3] Switches=a\n";
    let blocks = switches.replace("SwitchName=a Level=0", "BlockName=a BlockSize=3");
    (0..3)
        .map(seed)
        .chain([
            sacct.to_owned(),
            switches.to_owned(),
            blocks[..blocks.find("SwitchName").unwrap()].to_owned(),
        ])
        .collect()
}

pub(super) fn slurm_scontrol() -> Vec<String> {
    let demo = Slurm::default().demo();
    let is_setting = |line: &&str| {
        ["Conf", "AccountingStorageT", "Select", "Pr", "Sched", "SlurmUser", "Slurmctld("]
            .iter()
            .any(|key| line.starts_with(key))
    };
    let seed = |first: usize| {
        let lists = replies(&demo, |file, text| {
            let lines: Vec<&str> = match file.split('.').next()? {
                "config" => text.lines().filter(is_setting).collect(),
                "limits" => {
                    let is_wanted =
                        |line: &&str| line.contains("UserName=ada") || line.starts_with("QOS=normal");
                    text.lines()
                        .take(1)
                        .chain(["Association Records"])
                        .chain(text.lines().filter(is_wanted))
                        .collect()
                }
                "nodes" => text.lines().skip(first % 12).take(2).collect(),
                "partitions" | "reservations" | "licenses" => text.lines().take(2).collect(),
                _ => return None,
            };
            Some(lines.join("\n"))
        });
        let jobs = "JobId=1 JobName=a\n   UserId=lab-ada(1) GroupId=g Account=vision QOS=normal Priority=5\n   \
            JobState=PENDING Reason=QOSMaxGRESPerUser Partition=gpu TimeLimit=01:00:00 NumNodes=1-2\n   \
            ReqTRES=cpu=1,gres/gpu=2 TresPerNode=gres/gpu:2 MinMemoryNode=4G OverSubscribe=OK\n";
        files([lists, jobs.to_owned()])
    };
    (0..30).step_by(10).map(seed).collect()
}

pub(super) fn slurm_json() -> Vec<String> {
    let releases = [
        [
            recorded!("qlens/tests/fixtures/slurm/22.05/sinfo-N-all.json.gz"),
            recorded!("qlens/tests/fixtures/slurm/22.05/squeue.json.gz"),
        ],
        [
            recorded!("qlens/tests/fixtures/slurm/24.11/sinfo-N-all.json.gz"),
            recorded!("qlens/tests/fixtures/slurm/24.11/squeue.json.gz"),
        ],
        [
            recorded!("qlens/tests/fixtures/slurm/26.05/rest-nodes.json.gz"),
            recorded!("qlens/tests/fixtures/slurm/26.05/rest-jobs.json.gz"),
        ],
    ];
    releases
        .iter()
        .flat_map(|texts| [0, 30].map(|first| files(texts.iter().map(|text| cut(text, first, 1)))))
        .collect()
}

pub(super) fn slurm_values() -> Vec<String> {
    let seeds = [
        "n[1-3] 32 gpu:a100:4(S:0-1) gpu:a100:1(IDX:0) MIXED cpu=4,gres/gpu=1 n[1-3] 1-0 CPU=1,Mem=0.25G DefMemPerGPU=100 \
         n3 60 n[1-2] cpu=4,mem=4G,gres/gpu=2 1-9:2%2 2:00:00 30 1798300000 1-2 4 gres/gpu:a100:2 N/A [a*1&b*1] n2 \
         afterok:1(unfulfilled)?after:2_3+10 n1 x:1 cpu=2,gres/gpu=1",
        "n1 8 gpu:a100:2,shard:a100:8,tmp:no_consume:1G gpu:0,shard:a100:3(3/4,0/4) IDLE+PLANNED gres/shard=3 r[1-2]n[09-10],n1 \
         UNLIMITED N/A N/A N/A UNLIMITED n1 gres/gpu:a100=1 0x1F 5 N/A N/A 1 1 gres:shard:2 gres:gpu:1 (a|c)&b N/A \
         singleton,aftercorr:2 N/A N/A cpu=1",
    ];
    seeds.map(|seed| seed.replace(' ', "\n")).into()
}

pub(super) fn script() -> Vec<String> {
    owned(&[
        "#!/bin/sh\n#SBATCH -J 'a b' -p gpu -N1-2 --gres=gpu:a100:2,tmp:1G -c4 --mem=1.5G -t 1-2:30 # why\nsrun x\n",
        "#SBATCH -G 4 -n 8 --mem-per-gpu 2G -C '[a|b]' -w n1 -x n[2-3] -L x:1 --hint=nomultithread -t 4h\n",
        "#SBATCH --gpus-per-task=1 --ntasks-per-node=2 --cpus-per-gpu=2 --mincpus 4 --exclusive --reservation r\n",
        "#!/bin/sh\r\n#PBS -l nodes=2:ppn=4,walltime=1:00:00\r\n#SBATCH -a 1-9:2%2 -b now+1hour --switches=1@10 --deadline=noon\r\n",
        "#SBATCH --gpus-per-node=1 --gpus-per-socket=1 --ntasks-per-gpu=2 --mem-per-cpu=1 -A a -q b\n",
    ])
}

pub(super) fn kueue_objects() -> Vec<String> {
    let demo = Kueue::default().demo();
    let lists = |first| replies(&demo, |_, text| Some(cut(&text, first, 2)));
    let yaml = "apiVersion: v1\nkind: List\nitems:\n- &a\n  kind: Cohort\n  metadata: {name: a}\n  spec: {parentName: b}\n- *a\n\
        ---\nkind: PendingWorkloadsSummary\nitems:\n- metadata: {name: w}\n  positionInClusterQueue: 3\n";
    let recordings = [
        recorded!("qlens-kueue/tests/fixtures/evictions/objects.json"),
        recorded!("qlens-kueue/tests/fixtures/requests/objects.json"),
    ];
    let parts = recordings.iter().flat_map(|text| [0, 8, 16].map(|first| cut(text, first, 6)));
    [lists(0), lists(4), yaml.to_owned()].into_iter().chain(parts).collect()
}

pub(super) fn kueue_quantity() -> Vec<String> {
    ["1 64 8 4 2 8 2 4 3 1 500m 2", "0 1e3 95851988561244063783n 1Ki 0 1.5k 1 1M 9 9 .5 12E-1"]
        .map(|seed| seed.replace(' ', "\n"))
        .into()
}

pub(super) fn kueue_manifest() -> Vec<String> {
    owned(&[
        "apiVersion: batch/v1\nkind: Job\nmetadata:\n  labels: {kueue.x-k8s.io/queue-name: main}\n  annotations:\n    \
         kueue.x-k8s.io/job-min-parallelism: '1'\nspec:\n  parallelism: 2\n  activeDeadlineSeconds: 90\n  template:\n    spec:\n      \
         nodeSelector: {a: b}\n      containers:\n      - resources:\n          limits: {cpu: 500m, nvidia.com/gpu: 1}\n",
        r#"{"apiVersion": "kueue.x-k8s.io/v1beta2", "kind": "Workload", "spec": {"podSets": [{"count": 2, "minCount": 1,
         "template": {"spec": {"containers": [{"resources": {"requests": {"cpu": 1}}}], "overhead": {"memory": "1Gi"}}}}]}}"#,
    ])
}

pub(super) fn kueue_log() -> Vec<String> {
    let logs = [
        recorded!("qlens-kueue/tests/fixtures/fair-preemption/scheduler.json.log"),
        recorded!("qlens-kueue/tests/fixtures/fair-preemption/scheduler.console.log"),
    ];
    let kinds = [
        "Determined",
        "DominantResourceShare values",
        "Simulating fair",
        "Evaluating Fair",
        "Preempted",
        "evaluated",
    ];
    let first_of_each = |log: &String| {
        let lines = kinds.iter().filter_map(|kind| log.lines().find(|line| line.contains(kind)));
        lines.collect::<Vec<_>>().join("\n")
    };
    logs.iter().map(first_of_each).collect()
}

pub(super) fn github_replies() -> Vec<String> {
    let demo = GitHub::with_environment(Default::default(), []).demo();
    let lists = |first| replies(&demo, |_, text| Some(cut(&text, first, 2)));
    let saved = r#"[{"request": "GET /repos/a/b/actions/runs/1/jobs", "status": 200, "headers": {"Date":
        "Fri, 25 Dec 2026 12:00:00 GMT"}, "body": {"id": 1, "run_id": 1, "status": "queued", "labels": ["x", "ci-job-5-a"],
        "created_at": "2026-12-25T11:00:00Z"}}, {"id": 2, "name": "x_0", "status": "online", "busy": true}]"#;
    vec![lists(0), lists(3), saved.to_owned()]
}

pub(super) fn github_pools() -> Vec<String> {
    owned(&[
        "h100:\n- 'h100-a_00'\nidle:\n",
        "labels:\n  a: &all [a_0, a_1]\n  cluster:b: *all\nhardware:\n  b: {gpus: 8}\n",
    ])
}

pub(super) fn site_change() -> Vec<String> {
    owned(&[
        "add-nodes n1:2,4",
        "remove-nodes n[1-2]",
        "add-runners h100:2",
        "set partition/gpu/MaxTime=1-0",
        "set PriorityWeightTRES=CPU=10,GRES/gpu=20",
        "set SchedulerParameters=bf_window=60,bf_max_job_user=2",
        "apply kind: ClusterQueue\napiVersion: kueue.x-k8s.io/v1beta2\nmetadata: {name: a}\nspec: {stopPolicy: Hold}\n",
    ])
}

pub(super) fn github_webhook() -> Vec<String> {
    owned(&[
        r#"{"repository": {"full_name": "a/b"}, "workflow_job": {"id": 1, "run_id": 2, "status": "queued", "name": "x",
            "labels": ["gpu"], "created_at": "2026-12-25T11:00:00Z"}}"#,
        r#"{"repository": {"full_name": "a/b"}, "workflow_run": {"id": 2, "status": "completed", "conclusion": "success",
            "run_attempt": 1, "created_at": "2026-12-25T11:00:00Z"}}"#,
    ])
}

pub(super) fn selection() -> Vec<String> {
    owned(&["id,reason.code", "advice.text,advice"])
}

pub(super) fn swf() -> Vec<String> {
    owned(&["; MaxProcs: 8\n; UnixStartTime: 1000\n1 0 5 60 2 -1 -1 2 600 -1 1 1 1 1 1 -1 -1 -1\n\
        2 10 3.5 -1 4 -1 -1 4 60 -1 5 2 1 -1 2 -1 -1 -1\n3 9000000 0 1 8 -1 -1 8 -1 -1 1 1 1 1 1 -1 -1 -1\n"])
}

pub(super) fn moment() -> Vec<String> {
    owned(&["all", "7d", "2h 30m ago", "now-2weeks", "PT1.5H", "2026-12-01", "2026-12-25T12:00:00.5+01:00"])
}

pub(super) fn snapshot_manifest() -> Vec<String> {
    let failed = r#"{"format": 1, "kind": "github", "name": "ci", "taken_at": "2026-12-25T12:00:00Z", "groups": ["a"],
        "saved_files": true, "replies": [{"file": "nodes", "request": ["GET", "/orgs/a/actions/runners"], "status": 403,
        "stderr": "no", "headers": {"retry-after": "5", "x-ratelimit-reset": "1798200000", "x-ratelimit-remaining": "0"}}]}"#;
    vec![recorded!("qlens-slurm/demo/manifest.json"), failed.to_owned()]
}
