"""A Kueue cluster with a topology: nodes in racks and blocks, and the pods on them."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path

from inputs.cache import cached
from inputs.kueue import GPU, Object, condition, new
from setting import Setting

NODES = 5_000
PODS_PER_NODE = 20
LEVELS = ["example.com/block", "example.com/rack", "kubernetes.io/hostname"]
REQUIRED = "kueue.x-k8s.io/podset-required-topology"
WAITING = 200


def node(number: int) -> Object:
    name = f"node-{number}"
    labels = {f"feature.node.kubernetes.io/cpu-cpuid.FLAG{flag}": "true" for flag in range(25)}
    labels |= dict(zip(LEVELS, (f"b{number // 256}", f"r{number // 16}", name), strict=True), model="h100")
    status = {
        "allocatable": {"cpu": "96", "memory": "1Ti", "ephemeral-storage": "500Gi", "pods": "110", GPU: "8"},
        "conditions": [{"type": "Ready", "status": str(number % 100 > 0)}],
        "images": [{"names": [f"registry.example.com/image-{image}:1"]} for image in range(20)],
    }
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": labels},
        "status": status,
    }


def pod_spec(gpus: int) -> Object:
    requests = {"cpu": "2", "memory": "8Gi", **({GPU: str(gpus)} if gpus else {})}
    variables = [{"name": f"SETTING_{index}", "value": "x" * 20} for index in range(10)]
    return {
        "containers": [
            {"name": "main", "image": "a:1", "env": variables, "resources": {"requests": requests}}
        ]
    }


def pod(number: int) -> Object:
    """The first on each node belongs to a workload, and the rest are not Kueue's."""
    host, index = divmod(number, PODS_PER_NODE)
    metadata = {
        "name": f"service-{number}-7d9f8c6b5-x2x7q",
        "namespace": "team",
        "annotations": {} if index else {REQUIRED: LEVELS[1], "kueue.x-k8s.io/workload": f"run-{host // 4}"},
        "ownerReferences": [{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": f"service-{index}"}],
    }
    spec = {**pod_spec(0 if index else 6), "nodeName": f"node-{host}"}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": metadata,
        "spec": spec,
        "status": {"phase": "Running"},
    }


def workload(number: int) -> Object:
    """Four pods in one rack. Each node has one such pod, and the other workloads wait."""
    pods = {
        "name": "main",
        "count": 4,
        "template": {"spec": pod_spec(6)},
        "topologyRequest": {"required": LEVELS[1]},
    }
    spec = {"queueName": "main", "maximumExecutionTimeSeconds": 3600 + 7 * number, "podSets": [pods]}
    status: Object = {}
    if number < NODES // 4:
        hosts = {"individual": {"prefix": "node-", "roots": [str(4 * number + index) for index in range(4)]}}
        placed = {"domainCount": 4, "podCounts": {"universal": 1}, "valuesPerLevel": [hosts]}
        usage = {"cpu": "8", "memory": "32Gi", GPU: "24"}
        given = {
            "name": "main",
            "flavors": dict.fromkeys(usage, "h100"),
            "resourceUsage": usage,
            "topologyAssignment": {"levels": LEVELS[2:], "slices": [placed]},
        }
        status = {
            "admission": {"clusterQueue": "gpus", "podSetAssignments": [given]},
            "conditions": [condition(kind, True, kind, "", 60) for kind in ("QuotaReserved", "Admitted")],
        }
    return new("Workload", f"run-{number}", spec, status, namespace="team")


def kueue_objects() -> Iterator[Object]:
    quotas = {"cpu": "1M", "memory": "8Pi", GPU: str(8 * NODES)}
    flavor = {"name": "h100", "resources": [{"name": name, "nominalQuota": quotas[name]} for name in quotas]}
    groups = [{"coveredResources": list(quotas), "flavors": [flavor]}]
    yield new("ClusterQueue", "gpus", {"namespaceSelector": {}, "resourceGroups": groups}, {})
    yield new("LocalQueue", "main", {"clusterQueue": "gpus"}, {}, namespace="team")
    yield new("ResourceFlavor", "h100", {"nodeLabels": {"model": "h100"}, "topologyName": "site"}, {})
    yield new("Topology", "site", {"levels": [{"nodeLabel": level} for level in LEVELS]}, {})
    yield from map(workload, range(NODES // 4 + WAITING))


def cluster(setting: Setting) -> list[Path]:
    def make(folder: Path) -> None:
        lists: dict[str, Iterable[Object]] = {
            "kueue": kueue_objects(),
            "nodes": map(node, range(NODES)),
            "pods": map(pod, range(NODES * PODS_PER_NODE)),
        }
        for name, items in lists.items():
            text = ",\n".join(map(json.dumps, items))
            (folder / f"{name}.json").write_text(f'{{"apiVersion": "v1", "kind": "List", "items": [{text}]}}')

    return sorted(cached(setting, "kueue-nodes", make).iterdir())
