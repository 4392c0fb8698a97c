#!/usr/bin/env node
// Stands in for each command that qlens runs on a login node, by the name that it is called under.

import { readFileSync } from "node:fs";
import { basename, join } from "node:path";

const now = Math.floor(Date.now() / 1000);
const words = process.argv.slice(2);
const PENDING = {
  Name: "train",
  UserName: "ada",
  Partition: "gpu",
  State: "PENDING",
  Reason: "Priority",
  PriorityLong: 100,
  SubmitTime: now - 3600,
  EligibleTime: now - 3600,
  TimeLimit: "2:00:00",
  NumNodes: 1,
  Exclusive: "NO",
  "tres-alloc": "cpu=1,mem=1G,node=1",
};
const SHOWN = {
  config: "Configuration data as of 2027-01-15T08:00:00\nClusterName = fake\nPriorityType = priority/basic",
  node: "NodeName=n1 Gres=gpu:4 CPUAlloc=0 CPUTot=32 RealMemory=256000 AllocMem=0 Sockets=2 State=IDLE ThreadsPerCore=1 Partitions=gpu CfgTRES=cpu=32 AllocTRES=",
  partition: "PartitionName=gpu State=UP PriorityTier=1 JobDefaults=(null) DefMemPerCPU=1000",
  reservation: "No reservations in the system",
  licenses: "No licenses configured in Slurm.",
};

function squeue() {
  const jobs = JSON.parse(readFileSync(join(process.env.HOME, "queue.json")));
  if (!jobs) {
    console.error("Unable to contact slurm controller");
    process.exit(1);
  }
  const columns = words[words.indexOf("-O") + 1].split(",").map((column) => column.split(":"));
  const line = (job) => columns.map(([field, suffix]) => (job[field] ?? PENDING[field] ?? "N/A") + suffix).join("");
  return jobs.map(line).join("\n");
}

const COMMANDS = {
  squeue,
  scontrol: () => SHOWN[words[words.indexOf("show") + 1]] ?? "",
  id: () => "ada",
  date: () => now,
};
console.log(String(COMMANDS[basename(process.argv[1])]()));
