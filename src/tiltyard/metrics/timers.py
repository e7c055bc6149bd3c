"""Where the time goes, and `timers.json`."""

import json
import sys
import time
from typing import Any, Literal

from tiltyard.core.version import __version__
from tiltyard.metrics.stats import Period
from tiltyard.wire.replies import PROTOCOL_VERSION

Phase = Literal["starting", "game", "acting", "learning", "saving"]
PHASES: tuple[Phase, ...] = ("starting", "game", "acting", "learning", "saving")


class Timers:
    """A stopwatch that is always running, for one phase at a time."""

    def __init__(self) -> None:
        self._started_at = time.time()
        self._origin = self._since = time.perf_counter()
        self._phase: Phase = "starting"
        self._seconds = dict.fromkeys(PHASES, 0.0)
        self._counts = dict.fromkeys(PHASES, 0)
        self._gauges: dict[str, dict[str, float]] = {}

    def enter(self, phase: Phase) -> None:
        now = time.perf_counter()
        self._seconds[self._phase] += now - self._since
        self._counts[self._phase] += 1
        self._phase, self._since = phase, now

    @property
    def elapsed(self) -> float:
        return time.perf_counter() - self._origin

    def seconds(self) -> dict[Phase, float]:
        seconds = dict(self._seconds)
        seconds[self._phase] += time.perf_counter() - self._since
        return seconds

    def record(self, behavior: str, step: int, period: Period) -> None:
        figures = {tag: (tally.total / tally.count, tally.total) for tag, tally in period.items()}
        for tag, pair in {"Step": (step, step), **figures}.items():
            name = f"{behavior}.{tag}".replace("/", ".").replace(" ", "")
            for key, value in zip((f"{name}.mean", f"{name}.sum"), pair, strict=True):
                first = {"value": value, "min": value, "max": value, "count": 0}
                gauge = self._gauges.setdefault(key, first)
                gauge["value"] = value
                gauge["min"] = min(gauge["min"], value)
                gauge["max"] = max(gauge["max"], value)
                gauge["count"] += 1

    def as_json(self) -> bytes:
        seconds = self.seconds()
        root: dict[str, Any] = {
            "name": "root",
            "gauges": self._gauges,
            "metadata": {
                "timer_format_version": "0.1.0",
                "start_time_seconds": str(int(self._started_at)),
                "end_time_seconds": str(int(time.time())),
                "python_version": sys.version,
                "command_line_arguments": " ".join(sys.argv),
                "tiltyard_version": __version__,
                "communication_protocol_version": PROTOCOL_VERSION,
            },
            "total": sum(seconds.values()),
            "count": 1,
            "self": 0.0,
            "children": {
                phase: {"total": spent, "count": self._counts[phase], "self": spent}
                for phase, spent in seconds.items()
            },
        }
        return json.dumps(root, indent=4).encode()
