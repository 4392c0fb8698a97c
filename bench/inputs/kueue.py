"""A full Kueue cluster: 24 ClusterQueues under four cohorts and a root, with fair sharing and two flavors."""

import json
import random
from collections import Counter
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from inputs.cache import cached
from setting import Setting

NOW = datetime(2026, 12, 25, 12, tzinfo=UTC)
GPU = "nvidia.com/gpu"
FLAVORS = ["a100", "h100"]
QUEUES = [f"team-{number}" for number in range(24)]
COHORTS = ["research", "product", "vision", "speech"]
CPUS_PER_GPU = 16
Object = dict[str, Any]
Usage = Counter[tuple[str, str, str]]


def instant(seconds_ago: int = 0) -> str:
    return (NOW - timedelta(seconds=seconds_ago)).strftime("%Y-%m-%dT%H:%M:%SZ")


def new(kind: str, name: str, spec: Object, status: Object, age_s: int = 10**7, **metadata: str) -> Object:
    described = {"name": name, "uid": f"{kind}-{name}", "creationTimestamp": instant(age_s), **metadata}
    return {
        "apiVersion": "kueue.x-k8s.io/v1beta2",
        "kind": kind,
        "metadata": described,
        "spec": spec,
        "status": status,
    }


def condition(kind: str, holds: bool, reason: str, message: str, age_s: int) -> Object:
    since = instant(age_s)
    return {
        "type": kind,
        "status": str(holds),
        "reason": reason,
        "message": message,
        "lastTransitionTime": since,
    }


def workload(number: int, quota: Counter[str], used: Usage, chance: random.Random) -> Object:
    """Admitted if the root still has GPUs for it, which `quota` counts down."""
    [queue] = chance.choices(QUEUES, weights=range(3, 3 + len(QUEUES)))
    pods, gpus = chance.choice([1, 1, 1, 1, 2, 4]), chance.choice([1, 1, 2, 4, 8])
    cpus, limit_s = gpus * chance.choice([2, 4, 6, 8, 12]), chance.randint(2, 192) * 900
    resources = {"requests": {"cpu": str(cpus), GPU: str(gpus)}, "limits": {GPU: str(gpus)}}
    pod = {"containers": [{"name": "main", "image": "trainer:1", "resources": resources}]}
    spec = {
        "active": True,
        "queueName": "main",
        "priority": chance.choice([0, 100, 100, 100, 1000]),
        "maximumExecutionTimeSeconds": limit_s,
        "podSets": [{"name": "main", "count": pods, "template": {"spec": pod}}],
    }
    amounts = {"cpu": cpus * pods, GPU: gpus * pods}
    written = {resource: str(amount) for resource, amount in amounts.items()}
    age_s, flavor = chance.randrange(limit_s), chance.choice(FLAVORS)
    status: Object
    if quota[flavor] >= amounts[GPU]:
        quota[flavor] -= amounts[GPU]
        used.update({(queue, flavor, resource): amount for resource, amount in amounts.items()})
        given = {
            "name": "main",
            "count": pods,
            "flavors": dict.fromkeys(amounts, flavor),
            "resourceUsage": written,
        }
        status = {
            "admission": {"clusterQueue": queue, "podSetAssignments": [given]},
            "conditions": [condition(kind, True, kind, "", age_s) for kind in ("QuotaReserved", "Admitted")],
        }
    else:
        lacks = (
            f"insufficient unused quota for {GPU} in flavor {one}, {amounts[GPU]} more needed"
            for one in FLAVORS
        )
        message = f"couldn't assign flavors to pod set main: {', '.join(lacks)}"
        status = {
            "conditions": [condition("QuotaReserved", False, "Pending", message, age_s)],
            "resourceRequests": [{"name": "main", "resources": written}],
        }
    return new("Workload", f"run-{number}", spec, status, age_s, namespace=queue)


def cluster_queue(number: int, gpus: int, used: Usage) -> Object:
    name, nominal = QUEUES[number], {GPU: gpus, "cpu": gpus * CPUS_PER_GPU}
    quotas = [{"name": resource, "nominalQuota": str(amount)} for resource, amount in nominal.items()]
    group = {
        "coveredResources": list(nominal),
        "flavors": [{"name": one, "resources": quotas} for one in FLAVORS],
    }
    spec = {
        "cohortName": COHORTS[number % len(COHORTS)],
        "namespaceSelector": {},
        "queueingStrategy": "StrictFIFO" if number % 7 == 0 else "BestEffortFIFO",
        "fairSharing": {"weight": str(1 + number % 3)},
        "resourceGroups": [group],
    }
    usage = [
        {"name": one, "resources": [{"name": what, "total": str(used[name, one, what])} for what in nominal]}
        for one in FLAVORS
    ]
    status = {
        "conditions": [condition("Active", True, "Ready", "Can admit new workloads", 10**7)],
        "fairSharing": {"weightedShare": 0},
        "flavorsReservation": usage,
        "flavorsUsage": usage,
    }
    return new("ClusterQueue", name, spec, status)


def cluster(setting: Setting, workloads: int) -> Path:
    """As `kubectl get -o json` lists it. Quota grows with the workloads, of which about a tenth run."""

    def make(folder: Path) -> None:
        gpus, chance = workloads // 100, random.Random(1)
        quota = Counter(dict.fromkeys(FLAVORS, gpus * len(QUEUES)))
        used: Usage = Counter()
        items = [workload(number, quota, used, chance) for number in range(workloads)]
        items += [cluster_queue(number, gpus, used) for number in range(len(QUEUES))]
        items += [new("LocalQueue", "main", {"clusterQueue": name}, {}, namespace=name) for name in QUEUES]
        items += [new("Cohort", name, {"parentName": "company"}, {}) for name in COHORTS]
        items += [new("Cohort", "company", {}, {}), *(new("ResourceFlavor", one, {}, {}) for one in FLAVORS)]
        (folder / "objects.json").write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))

    return cached(setting, f"kueue-{workloads}", make) / "objects.json"
