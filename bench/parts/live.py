"""On the running large lab, beside `squeue --json` and nodetop."""

import os
import shlex
import shutil
from collections.abc import Iterator

from cost import GNU_TIME, once, side_by_side
from serving import serving
from setting import Command, Setting, require
from target import Target

RUNS = 7
CHILDREN = ["squeue", "scontrol", "sprio", "sshare", "sacctmgr", "sdiag", "date", "id"]
# Each of ours with nodetop's nearest.
RIVALS = [
    ("status", "status --static"),
    ("fit --gres=gpu:4 -c 16 --mem=100G -t 4:00:00", "where -g 4 -c 16 --mem 100G -t 4:00:00"),
]


def summed_peak_mb(setting: Setting, command: Command) -> float:
    """As if qlens and all its children were at their largest at one moment."""
    wrappers, peaks = setting.scratch / "wrappers", setting.scratch / "peaks"
    wrappers.mkdir()
    for name in CHILDREN:
        timed = shlex.join([GNU_TIME, "-q", "-f", "%M", "-a", "-o", str(peaks), shutil.which(name) or name])
        (wrappers / name).write_text(f'#!/bin/sh\nexec {timed} "$@"\n')
        (wrappers / name).chmod(0o755)
    largest = once(setting, command, {"PATH": f"{wrappers}:{os.environ['PATH']}"}).peak_mb
    return largest + sum(map(int, peaks.read_text().split())) / 1024


def targets(setting: Setting) -> Iterator[Target]:
    require("QLENS_SLURM_LAB" in os.environ, "start the large lab first, as docs/speed.md shows")
    require(shutil.which("nodetop") is not None, "nodetop is not on PATH")
    planned = sum(bool(row["planned_start"]) for row in setting.rows("queue", "--slurm"))
    require(planned >= 14_000, f"only {planned} jobs have a planned start; is this the large lab?")

    queue: Command = [setting.qlens, "queue", "--slurm"]
    [ours], theirs = side_by_side(setting, [queue], 3), once(setting, ["squeue", "--json"])
    yield Target.ratio("queue / squeue --json, CPU", ours.cpu_s, theirs.cpu_s, "s", 0.1)
    yield Target.ratio(
        "queue / squeue --json, memory", summed_peak_mb(setting, queue), theirs.peak_mb, "MB", 0.1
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
