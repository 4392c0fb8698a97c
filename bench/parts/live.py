"""On the running large lab, beside `squeue --json` and nodetop."""

import os
import shutil
from collections.abc import Iterator

from cost import joint_peak_mb, once, own_and_childrens_s, side_by_side
from serving import serving
from setting import Command, Setting, require
from target import Target

RUNS = 7
# Each of ours with nodetop's nearest.
RIVALS = [
    ("status", "status --static"),
    ("fit --gres=gpu:4 -c 16 --mem=100G -t 4:00:00", "where -g 4 -c 16 --mem 100G -t 4:00:00"),
]


def targets(setting: Setting) -> Iterator[Target]:
    require("QLENS_SLURM_LAB" in os.environ, "start the large lab first, as docs/speed.md shows")
    require(shutil.which("nodetop") is not None, "nodetop is not on PATH")
    planned = sum(bool(row["planned_start"]) for row in setting.rows("queue", "--slurm"))
    require(planned >= 14_000, f"only {planned} jobs have a planned start; is this the large lab?")

    queue: Command = [setting.qlens, "queue", "--slurm"]
    [ours], theirs = side_by_side(setting, [queue], 3), once(setting, ["squeue", "--json"])
    yield Target.ratio("queue / squeue --json, CPU", ours.cpu_s, theirs.cpu_s, "s", 0.1)
    peak_mb = max(ours.peak_mb, joint_peak_mb(setting, queue))
    yield Target.ratio("queue / squeue --json, memory", peak_mb, theirs.peak_mb, "MB", 0.1)

    for question in ["queue", *(question for question, _ in RIVALS)]:
        runs = [
            own_and_childrens_s(setting, [setting.qlens, *question.split(), "--slurm"]) for _ in range(RUNS)
        ]
        own_s, slurms_s = (sum(times) / RUNS for times in zip(*runs, strict=True))
        yield Target.ratio(
            f"{question.split()[0]} / its Slurm commands, CPU", own_s + slurms_s, slurms_s, "s", 1.5
        )

    as_user: Command = [setting.qlens, "--slurm", "--user", "lab-u01"]
    first_screen, own_queue = side_by_side(setting, [as_user, [*as_user, "queue"]], RUNS)
    yield Target.ratio(
        "the first screen / one user's queue, CPU", first_screen.cpu_s, own_queue.cpu_s, "s", 1.25
    )

    with serving(setting, ["--slurm", "--show-private", "--interval", "1h"]) as server:
        for question, rival in RIVALS:
            asked: Command = [setting.qlens, *question.split()]
            commands: list[Command] = [
                [*asked, "--slurm"],
                [*asked, "--server", server.url],
                ["nodetop", *rival.split()],
            ]
            direct, served, theirs = side_by_side(setting, commands, RUNS)
            name, other = question.split()[0], f"nodetop {rival.split()[0]}"
            yield Target.ratio(f"{name} / {other}, CPU", direct.cpu_s, theirs.cpu_s, "s", 1)
            yield Target.ratio(f"{name} --server / {other}, CPU", served.cpu_s, theirs.cpu_s, "s", 0.1)
