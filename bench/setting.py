"""What every part works with, and the one way that commands are run."""

import json
import os
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Command = Sequence[str | Path]
PATIENCE_S = 900


class CannotMeasure(Exception):
    """A command failed or gave no real answer, so its cost would mean nothing."""


@dataclass(frozen=True)
class Setting:
    qlens: Path
    corpus: Path
    cache: Path
    scratch: Path
    runs: int

    def environment(self, extra: Mapping[str, str] | None = None) -> dict[str, str]:
        """Without the user's own configuration, history and clusters."""
        kept = {name: os.environ[name] for name in ("PATH", "USER", "SLURM_CONF") if name in os.environ}
        return {**kept, "HOME": str(self.scratch), "QLENS_CONFIG": os.devnull, **(extra or {})}

    def output(self, command: Command, env: Mapping[str, str] | None = None) -> bytes:
        done = subprocess.run(
            command, env=self.environment(env), capture_output=True, timeout=PATIENCE_S, check=False
        )
        if done.returncode:
            said = done.stderr.decode(errors="replace")[-300:]
            raise CannotMeasure(f"{' '.join(map(str, command[:3]))} exited {done.returncode}: {said}")
        return done.stdout

    def rows(self, *arguments: str | Path) -> list[dict[str, Any]]:
        rows: list[dict[str, Any]] = json.loads(self.output([self.qlens, *arguments, "--json"]))["rows"]
        return rows


def require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise CannotMeasure(otherwise)
