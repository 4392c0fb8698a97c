"""How time and memory grow when the input is ten times as large."""

from collections.abc import Iterator, Sequence

from cost import once, side_by_side
from inputs import history as histories
from inputs import kueue as kueue_clusters
from inputs import kueue_nodes as topologies
from inputs import slurm as slurm_clusters
from setting import Command, Setting, require
from target import Target

MOST_GROWTH = 12
MOST_NODES_MB = 300
SHAPE = ["--gres=gpu:8", "-c", "16", "-t", "4:00:00"]


def growth(setting: Setting, name: str, small_and_large: Sequence[Command]) -> Iterator[Target]:
    commands: list[Command] = [[setting.qlens, *words, "--json"] for words in small_and_large]
    small, large = side_by_side(setting, commands, setting.runs)
    yield Target.ratio(f"{name}, 10x / 1x, CPU", large.cpu_s, small.cpu_s, "s", MOST_GROWTH)
    yield Target.ratio(f"{name}, 10x / 1x, memory", large.peak_mb, small.peak_mb, "MB", MOST_GROWTH)


def questions(setting: Setting, sources: Sequence[Command]) -> Iterator[Target]:
    jobs = []
    for size, source in zip(("1x", "10x"), sources, strict=True):
        rows = setting.rows("queue", *source)
        starts = [(row["planned_start"], row["id"]) for row in rows if row["planned_start"]]
        require(bool(starts), "no job has a planned start")
        # A plan that gave up early would pass for a quick one.
        share, counts = len(starts) / len(rows), f"{len(starts)} / {len(rows)}"
        yield Target(f"share of jobs planned, {size}", share, 0.99, counts, is_floor=True)
        # The last to start is the dearest to explain.
        jobs.append(max(starts)[1])
        fits = setting.rows("fit", *SHAPE, *source)
        require(any(row["planned_start"] for row in fits), "the shape has no planned start")
    for question in (["status"], ["queue"], ["fit", *SHAPE]):
        yield from growth(setting, question[0], [[*question, *source] for source in sources])
    yield from growth(
        setting, "why", [["why", job, *source] for job, source in zip(jobs, sources, strict=True)]
    )


def slurm(setting: Setting) -> Iterator[Target]:
    yield from questions(setting, [["--from", slurm_clusters.scaled(setting, copies)] for copies in (1, 10)])


def kueue(setting: Setting) -> Iterator[Target]:
    files = [kueue_clusters.cluster(setting, workloads) for workloads in (5_000, 50_000)]
    viewer = ["--namespace", kueue_clusters.QUEUES[-1], "--now", kueue_clusters.instant()]
    yield from questions(setting, [["--from", file, *viewer] for file in files])


def kueue_nodes(setting: Setting) -> Iterator[Target]:
    source = ["--now", kueue_clusters.instant()]
    source += [word for file in topologies.cluster(setting) for word in ("--from", str(file))]
    starts = [row["planned_start"] for row in setting.rows("queue", *source)]
    require(len(starts) == topologies.WAITING and all(starts), "not every workload has a planned start")
    for question in (["nodes"], ["queue"], ["fit", "--gres=gpu:2"]):
        cost = once(setting, [setting.qlens, *question, *source, "--json"])
        name = f"{question[0]}, 5,000 nodes and 100,000 pods, MB"
        yield Target(name, cost.peak_mb, MOST_NODES_MB, f"{cost.cpu_s:.1f} s")


def history(setting: Setting) -> Iterator[Target]:
    snapshot = slurm_clusters.recorded(setting)
    files = [histories.history(setting, rows) for rows in (500_000, 5_000_000)]
    # The window is given as an instant, since "7d" would count back from today and not from the recording.
    for question in (
        "waits --since 2026-12-18",
        "waits --since all",
        "waits --since all --by day",
        "queue",
        "sync",
    ):
        commands = [[*question.split(), "--from", str(snapshot), "--history", str(file)] for file in files]
        yield from growth(setting, question, commands)
