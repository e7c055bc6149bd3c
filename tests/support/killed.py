"""A trainer that is killed in the middle of a save."""

import contextlib
import os
import signal
import sys
import threading
from pathlib import Path

import tiltyard


def train(stage, config, flags):
    """Lists its changes to the run's files in `stages.txt`, and dies before that one of them."""
    stages = []

    def watch(event, arguments):
        if event not in ("open", "os.rename", "os.remove") or "results" not in str(arguments[0]):
            return
        path = Path(arguments[0])
        changes = "w" in (arguments[1] or "") if event == "open" else path.exists()
        if changes and threading.current_thread().name.startswith("tiltyard-saver"):
            stages.append(f"{event} {path.name}")
            Path("stages.txt").write_text("\n".join(stages))
            if len(stages) > stage:
                os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(watch)
    with contextlib.redirect_stdout(None):
        tiltyard.train(config, **flags)
