"""Slurm's commands as scripts that replay the recorded cluster, a minute later at each poll."""

import json
import os
import shlex
from datetime import datetime

from inputs import slurm
from setting import Setting

# Gives the columns that were asked for. One job in fifty has a new id at each poll.
SQUEUE = r"""
BEGIN {
    FS = "|"
    for (at = split(recorded, names, ","); at > 0; at--) place[names[at]] = at
    count = split(asked, wanted, ",")
    for (at in wanted) { split(wanted[at], pair, ":"); wanted[at] = pair[1]; suffix[at] = pair[2] }
}
{
    if (NR % 50 == 0 && $place["State"] == "PENDING") $1 += poll * 100000
    for (at = 1; at <= count; at++)
        printf "%s%s", (wanted[at] in place ? $place[wanted[at]] : "N/A"), suffix[at]
    print ""
}
"""


def install(setting: Setting, one_in: int) -> dict[str, str]:
    """The environment that finds them. `date` adds a line to the file that POLLS names, once a poll."""
    source, folder = slurm.recorded(setting), setting.scratch / "slurm"
    folder.mkdir()
    for name in ("squeue", "sprio", "nodes", "partitions", "config", "sshare"):
        lines = (source / f"{name}.txt").read_text().splitlines(keepends=True)
        is_thinned = name in ("squeue", "sprio", "nodes")
        (folder / f"{name}.txt").write_text("".join(lines[:: one_in if is_thinned else 1]))
    (folder / "squeue.awk").write_text(SQUEUE)
    taken_at = datetime.fromisoformat(json.loads((source / "manifest.json").read_text())["taken_at"])
    poll, recorded = '$(wc -l <"$POLLS")', ",".join(slurm.columns(source))
    scripts = {
        "date": f'echo >>"$POLLS"; echo $(({int(taken_at.timestamp())} + 60 * {poll}))',
        "squeue": f'exec awk -v asked="$4" -v recorded={recorded} -v poll={poll} -f squeue.awk squeue.txt',
        "sprio": "exec cut -d'|' -f1,2,4- sprio.txt",
        "sshare": "exec cat sshare.txt",
        "scontrol": """case "$*" in
            *node) exec cat nodes.txt ;;
            *partition) exec cat partitions.txt ;;
            *config) exec cat config.txt ;;
            *reservation) echo No reservations in the system ;;
            esac""",
        "sacctmgr": "",
        "sacct": "",
        "sdiag": "",
    }
    for name, script in scripts.items():
        (folder / name).write_text(f"#!/bin/sh\ncd {shlex.quote(str(folder))}\n{script}\n")
        (folder / name).chmod(0o755)
    return {"PATH": f"{folder}:{os.environ['PATH']}", "POLLS": str(folder / "polls")}
