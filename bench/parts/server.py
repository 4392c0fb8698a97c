"""The server under many clients, and over many polls."""

import json
import re
import statistics
import time
from collections.abc import Iterator

from inputs import stand_in
from serving import Server, serving
from setting import PATIENCE_S, Setting, require
from target import Target

CLIENTS = 200
ROUNDS = 3
MILLISECONDS = {"us": 0.001, "ms": 1, "s": 1000}
POLLS = 1000
# No source is polled more than once a second, so several share the polls.
SOURCES = 10
WARM_POLLS = 200
MOST_DRIFT = 1.1


def p99_ms(setting: Setting, url: str) -> float:
    said = setting.output(
        ["wrk", "-t1", f"-c{CLIENTS}", "-d4s", "--timeout", "30s", "--latency", url]
    ).decode()
    require("Non-2xx" not in said and "Socket errors" not in said, said)
    [(figure, unit)] = re.findall(r"99%\s+([\d.]+)(\w+)", said)
    return float(figure) * MILLISECONDS[unit]


def require_answers(server: Server, question: str, sources: int) -> None:
    answer = json.loads(server.get(f"/api/v1/{question}"))
    fresh = [source for source in answer["sources"] if source["ok"] and not source["stale"]]
    require(
        len(fresh) == sources and bool(answer["rows"]), f"the server's {question} says {answer['sources']}"
    )


def latency(setting: Setting) -> Iterator[Target]:
    """Polls of the whole large cluster fall within each round, so kept answers are lost and made anew."""
    with serving(
        setting, ["--slurm", "--show-private", "--interval", "2s"], stand_in.install(setting, 1)
    ) as server:
        require_answers(server, "status", 1)
        routes = ("/api/v1/status", "/healthz")
        rounds = [[p99_ms(setting, server.url + route) for route in routes] for _ in range(ROUNDS)]
    status, health = (statistics.median(own) for own in zip(*rounds, strict=True))
    yield Target.ratio(f"status / healthz, p99 with {CLIENTS} clients", status, health, "ms", 5)


def polls(setting: Setting) -> Iterator[Target]:
    env = stand_in.install(setting, 50)
    counters = [setting.scratch / f"polls-{number}" for number in range(SOURCES)]
    config = setting.scratch / "config.toml"
    tables = (f'[sources.{path.name}]\nkind = "slurm"\nenv.POLLS = "{path}"\n' for path in counters)
    config.write_text("".join(tables))

    samples: list[tuple[int, float]] = []
    deadline = time.monotonic() + PATIENCE_S
    with serving(setting, ["--config", config, "--show-private", "--interval", "1s"], env) as server:
        while (done := sum(path.stat().st_size for path in counters)) < WARM_POLLS + POLLS:
            require(time.monotonic() < deadline, f"only {done} polls were made")
            for question in ("status", "queue", "waits"):
                require_answers(server, question, SOURCES)
            server.get("/metrics")
            samples.append((done - WARM_POLLS, server.resident_mb()))
            time.sleep(0.5)
    first = statistics.median(size for poll, size in samples if 0 <= poll < POLLS // 10)
    last = statistics.median(size for poll, size in samples if poll >= POLLS - POLLS // 10)
    yield Target.ratio(f"memory, last / first tenth of {POLLS} polls", last, first, "MB", MOST_DRIFT)
