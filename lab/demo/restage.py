"""Make the demo of a Slurm snapshot and a Kueue recording: one instant for both, and each second two minutes.

usage: restage.py SLURM_SNAPSHOT KUEUE_RECORDING CRATES
"""

import gzip
import json
import re
import sys
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

NOW = datetime(2026, 12, 15, 10, 30, tzinfo=UTC).timestamp()
STRETCH = 120
OF_THE_LAB = r"(?m)^.*/var/tmp/.*\n|OS=.*?  |bf_interval=1,sched_interval=1,"
KUEUE_LISTS = ["clusterqueues", "cohorts", "localqueues", "resourceflavors", "workloads"]
# The recorded workloads have no limit, and so would have no planned start.
HOURS_BY_NAMESPACE = {"ads": 3, "language": 6, "spare": 2, "vision": 4}


def stretched(instant: float, recorded_at: float) -> int:
    return round(NOW - (recorded_at - instant) * STRETCH)


def written(instant: float) -> str:
    return datetime.fromtimestamp(instant, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def save(folder: Path, manifest: dict[str, Any], files: dict[str, str]) -> None:
    for old in folder.iterdir():
        old.unlink()
    manifest |= {"format": 1, "taken_at": written(NOW), "timezone": "UTC", "demo": True}
    for name, text in {**files, "manifest.json": json.dumps(manifest) + "\n"}.items():
        (folder / name).write_bytes(
            gzip.compress(text.encode(), mtime=0) if name.endswith(".gz") else text.encode()
        )


def with_limits_kept(squeue: str, columns: str, recorded_at: float) -> str:
    """A running job still ends at its limit, and Slurm's own estimates are void."""
    suffixes = dict(column.split(":") for column in columns.split(","))
    pattern = "".join(f"(.*?){re.escape(suffix)}" for suffix in suffixes.values())
    jobs = [dict(zip(suffixes, values, strict=True)) for values in re.findall(pattern + "\n", squeue)]
    for job in jobs:
        if job["State"] == "RUNNING":
            start = int(job["StartTime"])
            job["EndTime"] = str(stretched(start, recorded_at) + int(job["EndTime"]) - start)
        elif job["State"] == "PENDING":
            job["StartTime"] = job["EndTime"] = "N/A"
    return "".join("".join(job[name] + suffix for name, suffix in suffixes.items()) + "\n" for job in jobs)


def slurm(snapshot: Path, folder: Path) -> None:
    manifest = json.loads((snapshot / "manifest.json").read_text())
    recorded_at = datetime.fromisoformat(manifest["taken_at"]).timestamp()

    def moved(found: re.Match[str]) -> str:
        is_recent = 0 <= recorded_at - int(found[0]) < 600
        return str(stretched(int(found[0]), recorded_at)) if is_recent else found[0]

    files = {}
    for reply in manifest["replies"]:
        text, request = (snapshot / reply["file"]).read_text(), reply["request"]
        if request[0] == "squeue":
            text = with_limits_kept(text, request[request.index("-O") + 1], recorded_at)
        if request[0] == "sacct":
            request[request.index("-S") + 1] = written(NOW - 86_400).rstrip("Z")
        text = re.sub(OF_THE_LAB, "", text)
        reply["file"] += ".gz"
        reply["request"] = [word.replace("lab-", "") for word in request]
        files[reply["file"]] = re.sub(r"\b\d{10}\b", moved, text).replace("lab-", "")
    save(folder, manifest | {"name": "hpc", "user": "ada", "groups": ["ada"]}, files)


def kueue(recording: Path, folder: Path) -> None:
    scenario = json.loads((recording / "scenario.json").read_text())
    recorded_at = datetime.fromisoformat(scenario["recordedAt"]).timestamp()

    def moved(text: str) -> str:
        pattern = r"\d{4}-\d\d-\d\dT[\d:.]+Z"
        return re.sub(
            pattern,
            lambda found: written(stretched(datetime.fromisoformat(found[0]).timestamp(), recorded_at)),
            text,
        )

    files, replies = {"scheduler.log.gz": moved((recording / "scheduler.json.log").read_text())}, []
    for plural in KUEUE_LISTS:
        items = json.loads((recording / f"{plural}.json").read_text())["items"]
        for item in items:
            item["metadata"].pop("annotations", None)
            if plural == "workloads":
                item["spec"]["maximumExecutionTimeSeconds"] = (
                    3600 * HOURS_BY_NAMESPACE[item["metadata"]["namespace"]]
                )
        files[f"{plural}.json.gz"] = moved(json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))
        replies.append(
            {"file": f"{plural}.json.gz", "request": ["GET", f"/apis/kueue.x-k8s.io/v1beta2/{plural}"]}
        )
    config = {"apiVersion": "config.kueue.x-k8s.io/v1beta2", "kind": "Configuration", **scenario["config"]}
    metadata = {"name": "kueue-manager-config", "namespace": "kueue-system"}
    settings = {
        "kind": "ConfigMap",
        "metadata": metadata,
        "data": {"controller_manager_config.yaml": json.dumps(config)},
    }
    files["configmaps.json.gz"] = json.dumps({"apiVersion": "v1", "kind": "List", "items": [settings]})
    replies.append(
        {"file": "configmaps.json.gz", "request": ["GET", "/api/v1/namespaces/kueue-system/configmaps"]}
    )
    save(folder, {"kind": "kueue", "name": "k8s", "user": "ads", "replies": replies}, files)


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    snapshot, recording, crates = map(Path, sys.argv[1:])
    slurm(snapshot, crates / "qlens-slurm/demo")
    kueue(recording, crates / "qlens-kueue/demo")
