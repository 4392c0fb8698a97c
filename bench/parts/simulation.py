"""How fast a month of a large site is played again, and how the cost grows with the days."""

import json
from collections.abc import Iterator
from pathlib import Path

from cost import once
from inputs import busy_site
from setting import Setting, require
from target import Target

DAYS = 30
LEAST_SPEED, MOST_MB, MOST_GROWTH = 10_000, 500, 12


def targets(setting: Setting) -> Iterator[Target]:
    site, answer = busy_site.empty_site(setting), setting.scratch / "answer.json"
    costs = []
    for days in (DAYS // 10, DAYS):
        source: list[str | Path] = ["--from", site, "--history", busy_site.history(setting, days)]
        command = [setting.qlens, "simulate", "--since", "all", "--json", *source]
        costs.append(once(setting, ["sh", "-c", 'exec "$@" >"$0"', answer, *command]))
        # A play that dropped its jobs, or had no queue, would pass for a quick one.
        rows = json.loads(answer.read_text())["rows"]
        started = sum(row["jobs"] - row["replayed"]["unstarted"] for row in rows)
        require(started >= 0.95 * days * busy_site.JOBS_A_DAY, f"only {started} jobs started in {days} days")
    require(max(row["replayed"]["mean_s"] for row in rows) > 600, "hardly any job waited")
    short, long = costs
    speed = DAYS * 86_400 / long.cpu_s
    yield Target(
        "30 days and 300,000 jobs, times real time", speed, LEAST_SPEED, f"{long.cpu_s:.1f} s", is_floor=True
    )
    yield Target("the same, MB", long.peak_mb, MOST_MB)
    yield Target.ratio("30 days / 3 days, CPU", long.cpu_s, short.cpu_s, "s", MOST_GROWTH)
    yield Target.ratio("30 days / 3 days, memory", long.peak_mb, short.peak_mb, "MB", MOST_GROWTH)
