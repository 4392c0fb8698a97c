"""A `qlens serve` of the benchmark's own, on a free loopback port."""

import re
import subprocess
import time
import urllib.error
import urllib.request
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from setting import PATIENCE_S, Command, Setting, require


@dataclass(frozen=True)
class Server:
    url: str
    process: subprocess.Popen[bytes]

    def get(self, path: str) -> bytes:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(self.url + path) as reply:
            return bytes(reply.read())

    def is_ready(self) -> bool:
        try:
            return bool(self.get("/readyz"))
        except urllib.error.HTTPError:
            return False

    def resident_mb(self) -> float:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.split("VmRSS:")[1].split()[0]) / 1024


@contextmanager
def serving(setting: Setting, flags: Command, env: Mapping[str, str] | None = None) -> Iterator[Server]:
    log = setting.scratch / "server.log"
    command: Command = [setting.qlens, "serve", "--listen", "127.0.0.1:0", *flags]
    with log.open("wb") as stderr:
        process = subprocess.Popen(command, env=setting.environment(env), stderr=stderr)

    def wait_until(holds: Callable[[], object]) -> None:
        deadline = time.monotonic() + PATIENCE_S
        while not holds():
            is_hopeful = process.poll() is None and time.monotonic() < deadline
            require(is_hopeful, f"the server did not come up: {log.read_text()[-300:]}")
            time.sleep(0.1)

    def urls() -> list[str]:
        return re.findall(r"(http://\S+)\n", log.read_text())

    try:
        wait_until(urls)
        server = Server(urls()[0], process)
        wait_until(server.is_ready)
        yield server
    finally:
        process.terminate()
        process.wait()
