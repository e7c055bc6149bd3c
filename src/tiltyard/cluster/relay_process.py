"""The relay, as a child of this process."""

import os
import secrets
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil

from tiltyard.cluster import messages
from tiltyard.core.errors import require
from tiltyard.envs.process_guard import ProcessGuard, kill_family

_RELAY = "from tiltyard.cluster.relay import main; main()"


class RelayProcess:
    def __init__(self, address: str, scratch: Path) -> None:
        require("ray", "ray", "--ray-address")
        self._log = scratch / "relay.log"
        with self._log.open("wb") as output:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", _RELAY, address, scratch],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=output,
                env=_environment(address),
                # Out of Ctrl-C's reach, so that the trainer can save first.
                start_new_session=True,
                creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
            )
        self._handle, self._guard = psutil.Process(self._process.pid), ProcessGuard()
        self._guard.watch(self._process.pid)
        assert self._process.stdin and self._process.stdout  # noqa: PT018
        self._orders, self.events = self._process.stdin, messages.listen(self._process.stdout)

    def send(self, message: object) -> None:
        with suppress(OSError):  # it has ended, and `events` will say so
            messages.write(self._orders, message)

    def last_words(self) -> str:
        text = self._log.read_text(encoding="utf-8", errors="replace")
        return text.partition("*** StackTrace")[0].strip()[-500:]

    def close(self, grace: float) -> None:
        try:
            with suppress(OSError):
                self._orders.close()
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(grace)
        finally:
            kill_family(self._handle)
            self._process.wait()
            self._guard.close()


def _environment(address: str) -> dict[str, str]:
    variables = os.environ | {"RAY_USAGE_STATS_ENABLED": "0"}
    if address == "local":
        variables["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # on any system, this means loopback
        # A token of its own keeps this machine's other users out, and leaves no file behind.
        variables |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex()}
    if path := variables.get("PYTHONPATH"):  # the relay works in another folder
        variables["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, path.split(os.pathsep)))
    return variables
