"""The trainer's end of the relay: a child process, and a `multiprocessing` connection to it.

`multiprocessing.Process` is not used, because it would run the user's main script again.
"""

import os
import secrets
import subprocess
import sys
from contextlib import closing, suppress
from multiprocessing import AuthenticationError
from multiprocessing.connection import Client, Listener
from pathlib import Path
from queue import Empty, SimpleQueue
from threading import Thread
from typing import Any

from tiltyard.cluster.messages import RelayEnded
from tiltyard.core.errors import require
from tiltyard.envs.process_guard import ProcessGuard
from tiltyard.envs.processes import ChildProcess, read_tail

KEY_VARIABLE = "TILTYARD_RELAY_KEY"  # other users can read a command line, but not this
_RELAY = "from tiltyard.cluster.relay import main; main()"


class RelayProcess:
    """Two threads use the connection, so that neither process ever waits for the other."""

    def __init__(self, address: str, scratch: Path) -> None:
        require("ray", "ray", "--ray-address")
        key = secrets.token_hex()
        self._listener = Listener(authkey=key.encode())
        self._requests = SimpleQueue[object]()
        self._events = SimpleQueue[Any]()
        self._guard = ProcessGuard()
        self._log = scratch / "relay.log"
        with self._log.open("wb") as output:
            self._process = ChildProcess(
                [sys.executable, "-P", "-c", _RELAY, address, scratch, str(self._listener.address)],
                self._guard,
                stdout=output,
                stderr=subprocess.STDOUT,
                env=_environment(address) | {KEY_VARIABLE: key},
            )
        Thread(target=self._write, daemon=True).start()

    def send(self, message: object) -> None:
        self._requests.put(message)

    def receive(self, timeout: float) -> Any:
        """The next event, or None after `timeout` seconds."""
        ended = self._process.exit_status is not None  # first, so that no last event is missed
        with suppress(Empty):
            return self._events.get(timeout=timeout)
        if ended:
            return RelayEnded(read_tail(self._log).partition("*** StackTrace")[0].strip()[-500:])
        return None

    def close(self, grace: float) -> None:
        """Ask the relay to exit, and kill it after `grace` seconds."""
        self.send(None)
        with closing(self._guard), self._listener:
            self._process.stop(grace)
            with suppress(OSError):  # wakes `accept`, if the relay has never connected
                Client(self._listener.address).close()

    def _write(self) -> None:
        with suppress(EOFError, OSError, AuthenticationError):
            pipe = self._listener.accept()
            Thread(target=self._read, args=[pipe], daemon=True).start()
            for message in iter(self._requests.get, None):
                pipe.send(message)
            pipe.send(None)

    def _read(self, pipe: Any) -> None:
        with suppress(EOFError, OSError):
            while True:
                self._events.put(pipe.recv())


def _environment(address: str) -> dict[str, str]:
    variables = os.environ | {"RAY_USAGE_STATS_ENABLED": "0"}
    if address == "local":
        variables["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # on any system, this means loopback
        # A token of its own keeps this machine's other users out, and leaves no file behind.
        variables |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex()}
    if path := variables.get("PYTHONPATH"):  # the relay works in another folder
        variables["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, path.split(os.pathsep)))
    return variables
