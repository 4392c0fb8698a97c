# shellcheck shell=bash
# A site for the oracle: an institute with three departments. Paid work preempts free work, the youngest first.
# Small jobs are favoured, one partition's objection rejects a job, and backfill tries few jobs of each partition.
# shellcheck disable=SC2034 # lab.sh reads it.
USERS="ada bo cy di eli"

nodes() { cat <<END
l[1-3] 2 8 2 192000 l40s      gpu:l40s:4
m[1-2] 2 8 2 256000 mixed,ssd gpu:l40s:2,gpu:t4:2
c[1-2] 2 8 2 128000 ssd       -
END
}

config() {
  sed -i 's/^PriorityCalcPeriod=.*/PriorityCalcPeriod=120/' "$SLURM_CONF" # Priorities stand still.
  cat <<END
PreemptType=preempt/qos
PreemptMode=CANCEL
EnforcePartLimits=ALL
Licenses=solver:3
PartitionName=DEFAULT DefaultTime=2:00:00 DefMemPerCPU=3000
PartitionName=main Nodes=l[1-3],m[1-2] Default=YES MaxTime=4-0 PriorityJobFactor=4
PartitionName=quick Nodes=m[1-2] MaxTime=3:00:00 MaxNodes=1 PriorityJobFactor=8 PriorityTier=2
PartitionName=cpu Nodes=c[1-2],m2 MaxTime=2-0 PriorityJobFactor=1 DenyQos=free
AccountingStorageTRES=gres/gpu,gres/gpu:l40s,gres/gpu:t4
PriorityFavorSmall=YES
PriorityMaxAge=14-0
PriorityWeightAge=500
PriorityWeightAssoc=3000
PriorityWeightJobSize=6000
PriorityWeightPartition=4000
PriorityWeightQOS=8000
PriorityWeightTRES=Mem=2000,GRES/gpu=3000
SchedulerParameters=bf_interval=2,sched_interval=1,batch_sched_delay=0,bf_continue,bf_window=5760,bf_resolution=120,bf_max_job_part=4,preempt_youngest_first
END
}

accounts() {
  sacctmgr -i add qos fair MaxTRESPerAccount=gres/gpu=12
  sacctmgr -i add qos free priority=1 PreemptMode=requeue
  sacctmgr -i add qos grant priority=20 PreemptMode=cancel PreemptExemptTime=6:00:00
  sacctmgr -i add qos paid priority=50 Preempt=free,grant MaxJobsPerUser=2
  sacctmgr -i modify qos normal set priority=10
  sacctmgr -i modify account root set qos=normal,free,grant,paid defaultqos=normal
  sacctmgr -i add account science GrpTRES=gres/gpu=14 priority=10
  sacctmgr -i add account physics parent=science priority=40
  sacctmgr -i add account biology parent=science GrpTRES=mem=300000
  sacctmgr -i add account arts MaxTRES=gres/gpu=3 priority=5
  sacctmgr -i add user lab-ada,lab-bo account=physics
  sacctmgr -i add user lab-cy account=biology
  sacctmgr -i add user lab-di,lab-eli,lab-probe account=arts
}

load() {
  if [ ! -e "$D/prepared" ]; then
    scontrol update partition=main qos=fair
    scontrol create reservation reservation=course nodes=l3 accounts=arts starttime=now+5hours duration=6:00:00
    touch "$D/prepared"
  fi
  job ada -J paid-1 -q paid -w l1 --gres=gpu:2 -c8 -t 26:00:00
  job ada -J paid-2 -q paid -w m1 --gres=gpu:t4:1 -c4 -t 9:00:00 -L solver:2
  job cy -J grant -q grant -w l2 --gres=gpu:3 -c8 --mem=150000 -t 14:00:00
  job di -J free-old -q free -w l1 --gres=gpu:2 -c8 -t 2-0
  job bo -J cores -p cpu -w c1 -c24 -t 7:00:00
  await "! squeue -h -t PD | grep ."
  sleep 1 # So that the next job is the youngest.
  job eli -J free-young -q free -w m2 --gres=gpu:l40s:2 -c8 -t 30:00:00
  await "! squeue -h -t PD | grep ."

  job bo -J wait-wide -N3 -C l40s --gres=gpu:3 -c8 -t 10:00:00
  job ada -J wait-job-count -q paid --gres=gpu:1 -c2 -t 3:00:00
  job cy -J wait-licence -p cpu -L solver:2 -c2 -t 4:00:00
  job di -J wait-cores -p cpu -N3 -c28 -t 5:00:00
}

requests() { cat <<'END'
# Paid work preempts free work, but not a grant's in its first hours.
{bo|di} -p main -q paid {-w l1|-w l2|-w m2|-C mixed} --gres=gpu:l40s:2 -c4 -t {1:30:00|20:30:00}
{bo|cy} -p main -q paid -N{2|3} --gres=gpu:l40s:2 -c4 -t {2:30:00|7:30:00}
ada -p {main|quick} -q {paid|normal} --gres=gpu:t4:1 -c2 -t 1:30:00
# Room, a reservation to come, and the job that waits.
{bo|eli} -p main {|-q free|-q grant} --gres=gpu:{1|l40s:3|t4:2} -c{2|5} -t {3:30:00|8:30:00|40:30:00}
{di|cy} -p main --reservation=course --gres=gpu:2 -c4 -t 2:30:00
# Caps of a job, an account and its parent.
{di|eli} -p main {--gres=gpu:3|--gres=gpu:4|-N2 --gres=gpu:2} -c2 -t 1:30:00
cy -p {main|cpu} --mem={100000|120000|160000} -c2 -t 2:30:00
{ada|bo} -p main {--gpus=6|--gpus=7|-N2 --gpus-per-task=2 -n2} -t 1:30:00
# Licences and threads.
{bo|eli} -p cpu -L solver:{1|2|4} -c3 -t {1:30:00|12:30:00}
{cy|di} -p cpu {-n12|-c7 --hint=nomultithread|-N2 --mincpus=6|--exclusive} -t {1:30:00|9:30:00}
# One partition's objection rejects the job.
{ada|di} -p {quick,main|main,quick} --gres=gpu:t4:1 -N{1|2} -c2 -t {1:30:00|4:30:00}
{bo|eli} -p {cpu,main|cpu} -q {free|normal} -C ssd -c4 -t 2:30:00
END
}
