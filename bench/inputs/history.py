"""A history of the recorded Slurm cluster, with a forecast trained on it."""

import json
import random
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing
from datetime import datetime
from pathlib import Path

from inputs import slurm
from inputs.cache import cached
from setting import Setting

SPAN_S = 170 * 86_400
Row = tuple[str | int | None, ...]


def past_jobs(count: int, now: int) -> Iterator[Row]:
    """Oldest first. Larger jobs wait longer, and one in 25 is withdrawn."""
    chance = random.Random(1)
    sizes = [
        ("CPUQ", 0, 4),
        ("CPUQ", 0, 32),
        ("short", 1, 8),
        *(("GPUQ", gpus, 16) for gpus in (1, 2, 4, 4, 8)),
    ]
    for number in range(count):
        submitted = now - SPAN_S + SPAN_S * number // count
        (pool, gpus, cpus), user = chance.choice(sizes), chance.randint(1, 20)
        limit_s = 3600 * chance.randint(1, 2 if pool == "short" else 48)
        left = min(submitted + int(chance.lognormvariate(6 + gpus / 4, 1.5)), now)
        started = None if chance.random() < 0.04 else left
        ended = left if started is None else min(started + int(limit_s * chance.random() ** 2), now)
        who = (f"run-{number % 997}", f"lab-u{user:02}", f"a{user % 4}")
        request = f"{gpus} GPUs" if gpus else f"{cpus} CPUs"
        yield (
            submitted,
            str(10**6 + number),
            pool,
            *who,
            gpus,
            cpus,
            request,
            limit_s,
            submitted,
            started,
            ended,
        )


def write_past(
    setting: Setting, snapshot: Path, folder: Path, insert: str, jobs_until: Callable[[int], Iterator[Row]]
) -> None:
    """Makes the folder's history, of jobs up to the snapshot's time."""
    # Syncing an empty account of the past makes the tables and the source.
    (empty := folder / "sacct.txt").write_text("JobID|State\n")
    setting.rows("sync", "--from", empty, "--as", "lab", "--history", folder / "history.db")
    taken_at = datetime.fromisoformat(json.loads((snapshot / "manifest.json").read_text())["taken_at"])
    with closing(sqlite3.connect(folder / "history.db")) as database, database:
        database.executemany(insert, jobs_until(int(taken_at.timestamp())))


def history(setting: Setting, rows: int) -> Path:
    snapshot = slurm.recorded(setting)
    insert = """INSERT INTO jobs (source, tasks, submitted, id, pool, name, user, account, gpus, cpus, request,
                                  time_limit_s, eligible, started, ended)
                VALUES (1, 1, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"""

    def make(folder: Path) -> None:
        write_past(setting, snapshot, folder, insert, lambda now: past_jobs(rows, now))

    path = cached(setting, f"history-{rows}", make) / "history.db"
    # It trains only the first time, and for a binary that cannot read the stored model.
    setting.rows("sync", "--from", snapshot, "--history", path)
    return path
