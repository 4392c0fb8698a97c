"""The CPU time and memory of a command and its children."""

import os
import statistics
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from setting import PATIENCE_S, Command, Setting, require

GNU_TIME = "/usr/bin/time"


@dataclass(frozen=True)
class Cost:
    cpu_s: float
    peak_mb: float
    """Of the largest process."""


def once(setting: Setting, command: Command, env: Mapping[str, str] | None = None) -> Cost:
    # wait4 gives finer times than GNU time does, but would count this process's memory as the child's.
    peak, errors = setting.scratch / "peak", setting.scratch / "errors"
    timed: Command = ["timeout", str(PATIENCE_S), GNU_TIME, "-f", "%M", "-o", peak, *command]
    with errors.open("wb") as stderr:
        child = subprocess.Popen(
            timed,
            env=setting.environment(env),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=stderr,
        )
        _, child.returncode, usage = os.wait4(child.pid, 0)
    require(child.returncode == 0, f"{command[0]} {command[1]}: {errors.read_text(errors='replace')[-300:]}")
    return Cost(usage.ru_utime + usage.ru_stime, int(peak.read_text()) / 1024)


def side_by_side(setting: Setting, commands: Sequence[Command], runs: int) -> list[Cost]:
    """The median of each. They take turns, so that other load on the machine falls on all alike."""
    rounds = [[once(setting, command) for command in commands] for _ in range(runs)]
    return [
        Cost(statistics.median(one.cpu_s for one in own), statistics.median(one.peak_mb for one in own))
        for own in zip(*rounds, strict=True)
    ]


def own_and_childrens_s(setting: Setting, command: Command) -> tuple[float, float]:
    """The CPU time of a command itself, and of those that it ran. The kernel keeps both until it is reaped."""
    quiet = subprocess.DEVNULL
    child = subprocess.Popen(command, env=setting.environment(), stdin=quiet, stdout=quiet, stderr=quiet)
    os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOWAIT)
    fields = Path(f"/proc/{child.pid}/stat").read_text().rsplit(")", 1)[1].split()
    require(child.wait() == 0, f"{command[1]} failed")
    user, system, childrens_user, childrens_system = (
        int(ticks) / os.sysconf("SC_CLK_TCK") for ticks in fields[11:15]
    )
    return user + system, childrens_user + childrens_system


def held_mb(pid: str, session: int) -> float:
    """Nothing for a process of another session. A page that several share is divided among them."""
    try:
        if os.getsid(int(pid)) != session:
            return 0
        return int(Path(f"/proc/{pid}/smaps_rollup").read_text().split("Pss:")[1].split()[0]) / 1024
    except (OSError, IndexError):  # It has just ended.
        return 0


def joint_peak_mb(setting: Setting, command: Command) -> float:
    """The most that a command and its children hold at one moment, sampled with no pause."""
    quiet, peak = subprocess.DEVNULL, 0.0
    child = subprocess.Popen(
        command, env=setting.environment(), stdin=quiet, stdout=quiet, stderr=quiet, start_new_session=True
    )
    while child.poll() is None:
        peak = max(peak, sum(held_mb(pid, child.pid) for pid in os.listdir("/proc") if pid.isdigit()))
    require(child.returncode == 0 and peak > 0, f"{command[0]} failed, or /proc does not show its memory")
    return peak
