"""The server under many clients, and over many polls."""

import itertools
import json
import re
import socket
import statistics
import threading
import time
import urllib.error
import urllib.parse
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

from inputs import stand_in
from serving import Server, serving
from setting import PATIENCE_S, Command, Setting, require
from target import Target

CLIENTS = 200
ROUNDS = 3
MILLISECONDS = {"us": 0.001, "ms": 1, "s": 1000}
POLLS = 1000
# No source is polled more than once a second, so several share the polls.
SOURCES = 10
WARM_POLLS = 200
MOST_DRIFT = 1.1
STALLED_CLIENTS = 64
SLOW_QUESTIONS = 64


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


def status_and_health_ms(setting: Setting, server: Server) -> tuple[float, float]:
    routes = ("/api/v1/status", "/healthz")
    rounds = [[p99_ms(setting, server.url + route) for route in routes] for _ in range(ROUNDS)]
    status, health = (statistics.median(own) for own in zip(*rounds, strict=True))
    return status, health


def latency(setting: Setting) -> Iterator[Target]:
    """Polls of the whole large cluster fall within each round, so kept answers are lost and made anew."""
    with serving(
        setting, ["--slurm", "--show-private", "--interval", "2s"], stand_in.install(setting, 1)
    ) as server:
        require_answers(server, "status", 1)
        status, health = status_and_health_ms(setting, server)
    yield Target.ratio(f"status / healthz, p99 with {CLIENTS} clients", status, health, "ms", 5)


def strain(setting: Setting) -> Iterator[Target]:
    """A peer that hangs, clients that read nothing and slow questions, all at once. No two ask the same."""
    stop, numbers = threading.Event(), itertools.count(1)
    sizes: list[float] = []

    def stall() -> None:
        address = urllib.parse.urlsplit(server.url)
        request = f"GET /api/v1/queue?limit=1000000&me=u{next(numbers)} HTTP/1.1\r\nHost: localhost\r\n\r\n"
        with socket.socket() as client:
            client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
            client.connect((address.hostname, address.port))
            client.sendall(request.encode())
            stop.wait(30)

    def ask_slowly() -> None:
        try:
            server.get(f"/api/v1/fit?gres=gpu:4&time={next(numbers)}")
        except urllib.error.HTTPError as refusal:
            require(refusal.code == 503, f"fit was refused with {refusal.code}")

    def weigh() -> None:
        sizes.append(server.resident_mb())
        stop.wait(0.1)

    def repeat(act: Callable[[], None]) -> None:
        while not stop.is_set():
            act()

    acts = [stall] * STALLED_CLIENTS + [ask_slowly] * SLOW_QUESTIONS + [weigh]
    config = setting.scratch / "config.toml"
    flags: Command = ["--config", config, "--show-private"]
    with socket.create_server(("127.0.0.1", 0)) as hung:
        peer = f'{{ kind = "qlens", url = "127.0.0.1:{hung.getsockname()[1]}" }}'
        config.write_text(f'[sources]\nlab.kind = "slurm"\nhung = {peer}\n')
        with (
            serving(setting, flags, stand_in.install(setting, 1)) as server,
            ThreadPoolExecutor(len(acts)) as pool,
        ):
            # This waits out the peer's timeout, and makes the plan that any server in use holds.
            require_answers(server, "queue", 1)
            idle = server.resident_mb()
            running = [pool.submit(repeat, act) for act in acts]
            try:
                status, health = status_and_health_ms(setting, server)
                require_answers(server, "status", 1)
            finally:
                stop.set()
            for each in running:
                each.result()
    yield Target.ratio("status / healthz, p99 under strain", status, health, "ms", 5)
    yield Target.ratio("memory, most under strain / idle", max(sizes), idle, "MB", 2)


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
