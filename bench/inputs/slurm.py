"""The recorded cluster of 1,500 nodes and 15,000 waiting jobs, and clusters some times its size."""

import json
import random
import re
import shutil
import sys
from pathlib import Path

from inputs.cache import cached
from setting import Setting

RECORDING = "slurm/recordings/large"
IDS_PER_COPY = 100_000
NODE_PREFIX = re.compile(r"\b(cpu|p100|v100|a100|h100|mixed)-(?=[\d\[])")
Job = dict[str, str]


def recorded(setting: Setting) -> Path:
    def make(folder: Path) -> None:
        script = setting.corpus / "conformance.py"
        setting.output([sys.executable, script, "snapshot", setting.corpus / RECORDING, folder])

    return cached(setting, "slurm-recorded", make)


def queue_json(setting: Setting) -> Path:
    def make(folder: Path) -> None:
        setting.output(
            ["zstd", "-d", setting.corpus / RECORDING / "squeue.json.zst", "--output-dir-flat", folder]
        )

    return cached(setting, "slurm-json", make) / "squeue.json"


def columns(snapshot: Path) -> list[str]:
    replies = json.loads((snapshot / "manifest.json").read_text())["replies"]
    fields = next(reply["request"][-1] for reply in replies if reply["file"] == "squeue.txt")
    return [field.split(":")[0] for field in fields.split(",")]


def scaled(setting: Setting, copies: int) -> Path:
    """The same partitions, with so many times the nodes, users and jobs."""
    source = recorded(setting)

    def make(folder: Path) -> None:
        shutil.copytree(source, folder, dirs_exist_ok=True)
        nodes = (source / "nodes.txt").read_text()
        (folder / "nodes.txt").write_text("".join(renamed(nodes, copy) for copy in range(copies)))

        def all_copies(listed: re.Match[str]) -> str:
            return ",".join(renamed(listed[0], copy) for copy in range(copies))

        partitions = (source / "partitions.txt").read_text()
        (folder / "partitions.txt").write_text(re.sub(r"(?<= Nodes=)\S+", all_copies, partitions))

        names, chance = columns(source), random.Random(1)
        lines = (source / "squeue.txt").read_text().splitlines()
        jobs = [dict(zip(names, line.split("|"), strict=False)) for line in lines]
        factors = [line.split("|") for line in (source / "sprio.txt").read_text().splitlines()]
        with (folder / "squeue.txt").open("w") as squeue, (folder / "sprio.txt").open("w") as sprio:
            for copy in range(copies):
                squeue.writelines("|".join(varied(job, copy, chance).values()) + "|\n" for job in jobs)
                sprio.writelines("|".join([moved(row[0], copy), *row[1:]]) + "\n" for row in factors)

    return cached(setting, f"slurm-{copies}x", make)


def renamed(text: str, copy: int) -> str:
    return NODE_PREFIX.sub(rf"\1-r{copy}-", text)


def moved(job_id: str, copy: int) -> str:
    return str(int(job_id) + copy * IDS_PER_COPY)


def varied(job: Job, copy: int, chance: random.Random) -> Job:
    """Each copy gets its own times and sizes, or the copies would move through the plan in step."""
    job = job | {"UserName": f"{job['UserName']}-{copy}", "Name": f"{job['Name']}-{copy}"}
    job |= {field: moved(job[field], copy) for field in ("JobID", "ArrayJobID")}
    job |= {field: renamed(job[field], copy) for field in ("NodeList", "SchedNodes") if "-" in job[field]}
    if job["State"] != "PENDING":
        earlier = chance.randrange(3600)
        times = ("SubmitTime", "EligibleTime", "AccrueTime", "StartTime", "EndTime")
        return job | {field: str(int(job[field]) - earlier) for field in times if job[field].isdigit()}
    job["TimeLimit"] = f"{chance.randint(1, 48)}:{chance.choice(['00', '00', '15', '30'])}:00"
    if job["MinMemory"] == "100G":
        job["MinMemory"] = f"{chance.choice([32, 48, 64, 80, 100, 120])}G"
        job["tres-alloc"] = job["tres-alloc"].replace("mem=100G", f"mem={job['MinMemory']}")
    return job
