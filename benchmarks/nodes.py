"""Real Ray nodes on this machine, for the tests and the benchmark."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil

RAY = [sys.executable, "-m", "ray.scripts.scripts"]


class Cluster(ExitStack):
    """On loopback, unless nodes are given addresses and the commands that enter their networks."""

    def __init__(self, port: int, head: str = "127.0.0.1") -> None:
        super().__init__()
        self.address, self._nodes = f"{head}:{port}", 0
        self.environment = {"RAY_USAGE_STATS_ENABLED": "0"}
        if head == "127.0.0.1":
            self.environment["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
        # Short, because it holds sockets.
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="r")))

    def start(
        self, cpus: int, ip: str = "127.0.0.1", within: tuple[str, ...] = (), **variables: str
    ) -> psutil.Popen:
        """The first is the head. Each has a cache of its own, as on another machine."""
        role = [f"--address={self.address}"]
        if not self._nodes:
            port = self.address.rpartition(":")[2]
            role = ["--head", f"--port={port}", "--include-dashboard=false"]
            role += [f"--temp-dir={self.folder}"]
        self._nodes += 1
        flags = [f"--num-cpus={cpus}", f"--node-ip-address={ip}", "--object-store-memory=200000000"]
        flags += ["--min-worker-port=0", "--max-worker-port=0", "--dashboard-agent-listen-port=0"]
        own = {"XDG_CACHE_HOME": str(self.folder / f"cache{self._nodes}"), "PYTHONUNBUFFERED": "1"}
        log = self.folder / f"node{self._nodes}.log"
        with log.open("w") as output:
            node = psutil.Popen(
                [*within, *RAY, "start", "--block", *role, *flags],
                env=os.environ | self.environment | own | variables,
                stdout=output,
                stderr=subprocess.STDOUT,
                cwd=self.folder,
            )
        self.callback(kill, node)
        while "--block" not in log.read_text():
            if node.poll() is not None:
                raise RuntimeError(log.read_text())
            time.sleep(0.1)
        return node


def kill(node: psutil.Popen) -> None:
    """As a power cut does."""
    with suppress(psutil.Error):
        for process in [node, *node.children(recursive=True)]:
            with suppress(psutil.Error):
                process.kill()
    node.wait()
