"""Real Ray nodes on this machine, for the tests and the benchmark. Linux only.

Each node has a network namespace of its own, on a bridge in the head's. Nothing else reaches them.
"""

import os
import secrets
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil

ADDRESS = "10.77.0.1:6379"


class Node:
    def __init__(self, number: int, head: "Node | None", folder: Path, stack: ExitStack) -> None:
        self.ip, self._head, self._cable = f"10.77.0.{number}", head, f"cable{number}"
        self._folder, self._stack = folder, stack
        self.cache = folder / f"cache{number}"
        apart = [*head.within, "unshare", "-n"] if head else ["unshare", "-rn"]
        holder = psutil.Popen([*apart, "sh", "-c", "echo; exec sleep 1d"], stdout=subprocess.PIPE)
        stack.callback(kill, holder)
        with holder.stdout:
            holder.stdout.readline()
        self.within = ["nsenter", f"--target={holder.pid}", "-U", "-n", "--preserve-credentials"]
        self.within += ["env", "RAY_AUTH_MODE=token", f"RAY_AUTH_TOKEN_PATH={folder / 'token'}"]
        if head:
            head.run_ip(f"link add {self._cable} type veth peer name eth0 netns {holder.pid}")
            head.run_ip(f"link set {self._cable} master eth0 up")
        else:
            self.run_ip("link add eth0 type bridge")
        self.run_ip(f"addr add {self.ip}/24 dev eth0", "link set eth0 up", "link set lo up")

    def run_ip(self, *commands: str) -> None:
        for command in commands:
            subprocess.run([*self.within, "ip", *command.split()], check=True)

    def start(self, cpus: int, **variables: str) -> None:
        """With a cache of its own, as on another machine."""
        head = ["--head", "--include-dashboard=false", f"--temp-dir={self._folder}"]
        line = [sys.executable, "-m", "ray.scripts.scripts", "start", "--block"]
        line += [f"--address={ADDRESS}"] if self._head else head
        line += [f"--num-cpus={cpus}", f"--node-ip-address={self.ip}", "--disable-usage-stats"]
        line += ["--object-store-memory=200000000"]
        own = {"XDG_CACHE_HOME": str(self.cache), "PYTHONUNBUFFERED": "1"}
        log = self._folder / f"{self.ip}.log"
        with log.open("w") as output:
            self.process = psutil.Popen(
                [*self.within, *line],
                env=os.environ | own | variables,
                stdout=output,
                stderr=subprocess.STDOUT,
                cwd=self._folder,
            )
        self._stack.callback(kill, self.process)
        while "--block" not in log.read_text():
            if self.process.poll() is not None:
                raise RuntimeError(log.read_text())
            time.sleep(0.1)

    def connect(self, connected: bool) -> None:
        self._head.run_ip(f"link set {self._cable} {'up' if connected else 'down'}")


class Cluster(ExitStack):
    """Its head runs no games. A trainer is started `within` the head."""

    def __init__(self) -> None:
        super().__init__()
        # With a short name, because it holds sockets.
        self._folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="r")))
        (self._folder / "token").write_text(secrets.token_hex())
        self.nodes: list[Node] = []

    def __enter__(self) -> "Cluster":
        with ExitStack() as on_failure:
            on_failure.callback(self.close)
            self.head = Node(1, None, self._folder, self)
            self.head.start(0)
            on_failure.pop_all()
        return self

    def add(self, cpus: int, **variables: str) -> Node:
        (node := self.add_machine()).start(cpus, **variables)
        return node

    def add_machine(self) -> Node:
        """On the network, without Ray."""
        self.nodes.append(node := Node(len(self.nodes) + 2, self.head, self._folder, self))
        return node


def kill(process: psutil.Popen) -> None:
    """With all that it has started, as a power cut does."""
    with suppress(psutil.Error):
        for each in [process, *process.children(recursive=True)]:
            with suppress(psutil.Error):
                each.kill()
    process.wait()
