"""On the recording of the large lab: the conformance check for speed, and the saved JSON queue."""

import re
import subprocess
import sys
from collections.abc import Iterator, Mapping

from cost import once, side_by_side
from inputs import history, slurm
from setting import Command, Setting, require
from target import Target

FIGURE = re.compile(r"([\d.]+)[a-zA-Z' ]+\((\d+)\)")
# In the order in which the check prints them, each with whether its bound is a floor.
FIGURES = [
    ("jq report / fit, CPU", True),
    ("jq's parse / queue, CPU", True),
    ("queue, MB", False),
    ("queue, jobs planned", True),
]


def conformance(setting: Setting, label: str, env: Mapping[str, str]) -> Iterator[Target]:
    command = [sys.executable, str(setting.corpus / "conformance.py"), "speed", str(setting.qlens)]
    done = subprocess.run(command, env=setting.environment(env), capture_output=True, text=True, check=False)
    figures = FIGURE.findall(done.stdout)
    require(len(figures) == len(FIGURES), done.stdout + done.stderr)
    found = [
        Target(name + label, float(figure), float(bound), is_floor=is_floor)
        for (name, is_floor), (figure, bound) in zip(FIGURES, figures, strict=True)
    ]
    yield from found
    # The check prints its figures rounded, so its own verdict has the last word.
    require(done.returncode == 0 or not all(target.holds for target in found), done.stdout)


def targets(setting: Setting) -> Iterator[Target]:
    yield from conformance(setting, "", {})

    past = history.history(setting, 500_000)
    queue = setting.rows("queue", "--from", slurm.recorded(setting), "--history", past)
    forecasts = sum(bool(row["forecast"]) for row in queue)
    require(forecasts >= 14_000, f"only {forecasts} jobs have a forecast")
    yield from conformance(setting, ", with forecasts", {"QLENS_HISTORY": str(past)})

    plain: Command = [setting.qlens, "queue", "--from", slurm.recorded(setting), "--json"]
    without, forecasting = side_by_side(setting, [plain, [*plain, "--history", past]], 7)
    yield Target.ratio("queue with forecasts / without, CPU", forecasting.cpu_s, without.cpu_s, "s", 2)

    saved = slurm.queue_json(setting)
    cost = once(setting, [setting.qlens, "queue", "--from", saved, "--json"])
    yield Target(
        f"queue from {saved.stat().st_size / 1e6:.0f} MB of JSON, MB",
        cost.peak_mb,
        100,
        f"{cost.cpu_s:.2f} s",
    )
