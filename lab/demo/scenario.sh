# shellcheck shell=bash
# The Slurm cluster of the demo. record.sh makes each of its seconds two minutes, so `sleep 12` is a task of 24.
# shellcheck disable=SC2034 # lab.sh reads it.
USERS="ada bo cy di eli"

nodes() { cat <<EOF
h100-[01-04] 2 32 1 1024000 h100 gpu:h100:8
a100-[01-06] 2 16 1  512000 a100 gpu:a100:4
l40s-[01-02] 2 16 1  256000 l40s gpu:l40s:4
cpu-[01-02]  2 32 1  256000 amd  -
EOF
}

config() { cat <<EOF
FirstJobId=4100
PartitionName=DEFAULT DefaultTime=1:00:00 DefMemPerCPU=4000
PartitionName=gpu Nodes=h100-[01-04],a100-[01-06] MaxTime=3-0 Default=YES
PartitionName=dev Nodes=l40s-[01-02] MaxTime=4:00:00
PartitionName=cpu Nodes=cpu-[01-02] MaxTime=7-0
AccountingStorageTRES=gres/gpu,gres/gpu:h100,gres/gpu:a100,gres/gpu:l40s
PriorityWeightFairshare=10000
PriorityWeightQOS=2000
SchedulerParameters=bf_interval=1,sched_interval=1,bf_window=10080,bf_continue,batch_sched_delay=0
EOF
}

partition_qos() { :; }

accounts() {
  sacctmgr -i modify qos normal set MaxTRESPerUser=gres/gpu=24
  sacctmgr -i add account vision fairshare=25 GrpTRES=gres/gpu=40
  sacctmgr -i add account language fairshare=45
  sacctmgr -i add account robotics fairshare=25
  sacctmgr -i add account ci fairshare=5
  sacctmgr -i add user lab-ada,lab-bo account=vision
  sacctmgr -i add user lab-cy account=language
  sacctmgr -i add user lab-di account=robotics
  sacctmgr -i add user lab-eli account=ci
}

load() {
  local sweep train H8=(--gres=gpu:h100:8 -c32)
  scontrol update node=a100-06 state=drain reason='GPU 2 fell off the bus'
  job cy -J pretrain -N2 "${H8[@]}" -t 12:00:00
  job bo -J vit-large --gres=gpu:h100:8 -c64 -t 8:00:00
  job bo -J ablation --gres=gpu:a100:4 -c32 -t 10:00:00
  job di -J meshes -p cpu -c48 -t 8:00:00
  sleep 15
  job di -J policy --gres=gpu:h100:6 -c24 -t 6:00:00
  job di -J render --gres=gpu:a100:1 -c32 -t 9:00:00
  job cy -J distill --gres=gpu:a100:4 -c8 -t 6:00:00
  sleep 15
  # shellcheck disable=SC2016 # The task's own shell reads its number.
  sweep=$(RUN='sleep 12; [ $((SLURM_ARRAY_TASK_ID % 11)) != 7 ]' job ada -J lr-sweep -a 1-40%4 --gres=gpu:a100:1 -c8 -t 1:00:00)
  job ada -J collect -p cpu -d "afterany:$sweep" -c4 -t 30
  job cy -J evals -a 1-6 --gres=gpu:h100:4 -c16 -t 3:00:00
  sleep 20
  train=$(job ada -J train "${H8[@]}" -t 10:00:00)
  job ada -J evaluate -d "afterok:$train" --gres=gpu:a100:1 -c8 -t 1:00:00
  job cy -J finetune "${H8[@]}" -t 6:00:00
  sleep 20
  job di -J sim-to-real "${H8[@]}" -t 4:00:00
  job bo -J vit-huge -N2 "${H8[@]}" -t 1-0
  job bo -J notebook -p dev --gres=gpu:1 -c8 -t 4:00:00
  job di -J debug -p dev --gres=gpu:2 -c8 -t 2:00:00
  sleep 24
  # What the demo's CI runner of this name has submitted.
  job eli -J login_00 --gres=gpu:h100:4 -c16 -t 2:00:00
  sleep 2
}
