"""The recorded cluster of 1,500 nodes, and a past in which 10,000 jobs a day keep it about nine tenths busy."""

import random
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from inputs import slurm
from inputs.cache import cached
from inputs.history import Row, write_past
from setting import Setting

JOBS_A_DAY = 10_000
LOAD = 0.88
GPU_SHARE = 0.7
MEAN_USE_OF_LIMIT = 0.5


@dataclass(frozen=True)
class Size:
    pool: str
    model: str | None
    nodes: int
    gpus: int
    cpus: int

    @property
    def requested(self) -> str:
        gpus = f",gres/gpu:{self.model}={self.gpus}" if self.model else ""
        return f"cpu={self.cpus},node={self.nodes},mem={self.cpus * 2000}M{gpus}"


def empty_site(setting: Setting) -> Path:
    source = slurm.recorded(setting)

    def make(folder: Path) -> None:
        for file in source.iterdir():
            (folder / file.name).write_bytes(b"" if file.stem in ("squeue", "sprio") else file.read_bytes())

    return cached(setting, "busy-site", make)


def workloads(setting: Setting, site: Path) -> list[tuple[float, list[Size], float]]:
    """For each kind of node: its part of the jobs, their sizes, and the mean run that gives the load."""
    nodes = setting.rows("nodes", "--from", site)
    by_model: dict[str, list[int]] = {}
    for node in nodes:
        if len(node["gpu_models"]) == 1 and "GPUQ" in node["pools"]:
            by_model.setdefault(node["gpu_models"][0], []).append(node["gpus"])
    cpus = sum(node["cpus"] for node in nodes if "CPUQ" in node["pools"])
    cpu_sizes = [Size("CPUQ", None, 1, 0, count) for count in (1, 1, 4, 4, 8, 16, 32)]
    kinds = [(1 - GPU_SHARE, [*cpu_sizes, Size("CPUQ", None, 4, 0, 128)], cpus)]
    for model, counts in by_model.items():
        most = min(counts)
        sizes = [
            Size("GPUQ", model, 1, min(gpus, most), 2 * min(gpus, most)) for gpus in (1, 1, 1, 2, 2, 4, 8)
        ]
        part = GPU_SHARE * sum(counts) / sum(map(sum, by_model.values()))
        kinds.append((part, [*sizes, *sizes, Size("GPUQ", model, 4, 4 * most, 8 * most)], sum(counts)))
    return [
        (
            part,
            sizes,
            LOAD * units * 86_400 * len(sizes) / (part * JOBS_A_DAY * sum(s.gpus or s.cpus for s in sizes)),
        )
        for part, sizes, units in kinds
    ]


def past_jobs(setting: Setting, site: Path, days: int, now: int) -> Iterator[Row]:
    """Sweeps of 1 to 20 like jobs. Each is recorded as having started at once, which the replay does not go by."""
    chance, kinds = random.Random(1), workloads(setting, site)
    users = [
        (row["name"], row["parent"])
        for row in setting.rows("shares", "--from", site)
        if row["kind"] == "user"
    ]
    number, count = 0, days * JOBS_A_DAY
    while number < count:
        ((_, sizes, mean_run_s),) = chance.choices(kinds, [part for part, *_ in kinds])
        size, (user, account) = chance.choice(sizes), chance.choice(users)
        limit_s = 1800 * max(1, round(mean_run_s / MEAN_USE_OF_LIMIT * chance.uniform(0.1, 1.9) / 1800))
        at = now - 86_400 * days * (count - number) // count
        for _ in range(min(chance.choice([1, 1, 1, 1, 2, 5, 20]), count - number)):
            ended = min(at + 1 + int(limit_s * chance.random()), now)
            number += 1
            yield (
                at,
                str(number),
                size.pool,
                user,
                account,
                size.gpus,
                size.cpus,
                size.requested,
                limit_s,
                ended,
            )


def history(setting: Setting, days: int) -> Path:
    site = empty_site(setting)
    insert = """INSERT INTO jobs (source, tasks, name, request, qos, submitted, eligible, started, id, pool,
                                  user, account, gpus, cpus, requested, time_limit_s, ended)
                VALUES (1, 1, '', '', 'normal', ?1, ?1, ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10)"""

    def make(folder: Path) -> None:
        write_past(setting, site, folder, insert, lambda now: past_jobs(setting, site, days, now))

    return cached(setting, f"busy-site-{days}d", make) / "history.db"
