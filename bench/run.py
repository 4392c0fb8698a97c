#!/usr/bin/env python3
"""Hold a release build of qlens to its speed and memory targets. docs/speed.md has the method."""

import argparse
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from parts import live, recording, scale, server, simulation
from setting import CannotMeasure, Setting
from target import Target

PARTS: dict[str, Callable[[Setting], Iterator[Target]]] = {
    "live": live.targets,
    "recording": recording.targets,
    "slurm": scale.slurm,
    "kueue": scale.kueue,
    "kueue-nodes": scale.kueue_nodes,
    "history": scale.history,
    "simulation": simulation.targets,
    "latency": server.latency,
    "strain": server.strain,
    "polls": server.polls,
}
ROOT = Path(__file__).resolve().parent.parent


def holds(name: str, qlens: Path, cache: Path, runs: int) -> bool:
    print(f"== {name}", flush=True)
    corpus = Path(os.environ.get("QLENS_CORPUS", ROOT.parent / "shared")).resolve()
    verdicts = []
    with tempfile.TemporaryDirectory(prefix="qlens-bench.") as scratch:
        try:
            for target in PARTS[name](Setting(qlens, corpus, cache, Path(scratch), runs)):
                print(target, flush=True)
                verdicts.append(target.holds)
        except (CannotMeasure, OSError) as cause:
            print(f"MISSED  cannot measure: {cause}", flush=True)
            return False
    return all(verdicts)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("qlens", type=Path, help="the binary")
    parser.add_argument("parts", nargs="*", metavar="part", help=f"of {', '.join(PARTS)}; by default all")
    parser.add_argument("--cache", type=Path, default=ROOT / "target/bench", help="where inputs are kept")
    parser.add_argument("--runs", type=int, default=3, help="of each command whose growth is measured")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"no part is named {', '.join(sorted(unknown))}")
    qlens, cache = arguments.qlens.resolve(), arguments.cache.resolve()
    verdicts = [holds(name, qlens, cache, arguments.runs) for name in arguments.parts or PARTS]
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
