"""What an Academy offers its game: events, environment parameters, statistics and timers."""

import logging
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Generic, Literal, ParamSpec

import numpy as np

from tiltyard.core.constants import FLOAT32_MAX
from tiltyard.core.errors import AgentError, listing
from tiltyard.core.steps import Aggregation, Sampler, Stat
from tiltyard.wire import channels

log = logging.getLogger(__name__)

P = ParamSpec("P")


class Event(Generic[P]):
    """An event of the Academy. To subscribe, call it with a function or use it as a decorator."""

    def __init__(self) -> None:
        self._handlers: tuple[Callable[P, object], ...] = ()

    def __call__(self, handler: Callable[P, object]) -> Callable[P, object]:
        self._handlers += (handler,)
        return handler

    def remove(self, handler: Callable[P, object]) -> None:
        """Unsubscribe a function."""
        self._handlers = tuple(each for each in self._handlers if each != handler)

    def _fire(self, *arguments: P.args, **keywords: P.kwargs) -> None:
        for handler in self._handlers:
            handler(*arguments, **keywords)


class Parameters:
    """The `environment_parameters` that the trainer has sent. It is `academy.parameters`."""

    def __init__(self) -> None:
        self._samplers: dict[str, tuple[Sampler, np.random.Generator]] = {}
        self._callbacks: dict[str, list[Callable[[float], object]]] = {}
        self._read: set[str] = set()

    def get(self, key: str, default: float) -> float:
        """Returns the value, or `default` if there is none. A sampler draws anew in every call."""
        self._read.add(key)
        if key not in self._samplers:
            return default
        sampler, rng = self._samplers[key]
        kind, numbers = sampler.kind, sampler.numbers
        if kind == "constant":
            return numbers[0]
        if kind == "gaussian":
            return float(rng.normal(numbers[0], abs(numbers[1])))
        low, high = np.array(numbers[0::2]), np.array(numbers[1::2])
        lengths = (high - low) if (high > low).any() else np.ones(len(low))
        interval = rng.choice(len(low), p=lengths / lengths.sum()) if len(low) > 1 else 0
        return float(rng.uniform(low[interval], high[interval]))

    def set(self, key: str, value: float) -> None:
        """Set a constant, as a trainer would."""
        self._put(key, Sampler("constant", (float(value),)))

    def on_change(self, key: str, callback: Callable[[float], object]) -> None:
        """Call `callback` with each constant that arrives, and now if there already is one."""
        self._read.add(key)
        self._callbacks.setdefault(key, []).append(callback)
        if key in self._samplers and self._samplers[key][0].kind == "constant":
            callback(self.get(key, 0.0))

    def keys(self) -> list[str]:
        """The names of the parameters that have a value."""
        return list(self._samplers)

    def _put(self, key: str, sampler: Sampler | None) -> None:
        if sampler is None or not sampler.numbers:
            log.warning("Ignoring the parameter '%s', whose kind is unknown.", key)
            return
        # A stream apart from that of `academy.rng`, which may have the same seed.
        self._samplers[key] = sampler, np.random.default_rng([sampler.seed % 2**32, 1])
        if sampler.kind == "constant":
            for callback in self._callbacks.get(key, []):
                callback(sampler.numbers[0])


class StatsRecorder:
    """Sends values to the trainer's TensorBoard. It is `academy.stats`."""

    def __init__(self) -> None:
        self._frames: list[bytes] = []

    def add(
        self,
        key: str,
        value: float,
        method: Literal["average", "most_recent", "sum", "histogram"] = "average",
    ) -> None:
        """Send a value, or drop it if there is no trainer.

        `method` says how the values within one summary period become one number.
        """
        if method.upper() not in Aggregation.__members__:
            methods = listing(each.name.lower() for each in Aggregation)
            raise AgentError(f"Statistic '{key}' has no method '{method}'. Use one of {methods}.")
        if not key.isascii() or not abs(value) < FLOAT32_MAX:
            raise AgentError(f"The statistic '{key}' is {value}. Use ASCII and finite values.")
        self._frames.append(channels.stat_frame(Stat(key, value, Aggregation[method.upper()])))

    def _pop_frames(self) -> bytes:
        frames, self._frames = self._frames, []
        return b"".join(frames)


class Timers:
    """Measures blocks of code, as in `with academy.timers("physics"):`.

    The results are in `seconds` and `counts`. The key of a nested block is `outer/inner`.
    """

    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}
        self.counts: dict[str, int] = {}
        self._prefix = ""

    def __call__(self, name: str) -> AbstractContextManager[None]:
        return _Timing(self, name)


class _Timing:
    """One measurement. A generator would cost more than many of the blocks that are measured."""

    def __init__(self, timers: Timers, name: str) -> None:
        self._timers, self._name = timers, name

    def __enter__(self) -> None:
        self._outer = self._timers._prefix
        self._start = time.perf_counter()
        self._timers._prefix = f"{self._outer}{self._name}/"

    def __exit__(self, *_: object) -> None:
        timers = self._timers
        path = self._outer + self._name
        timers._prefix = self._outer
        timers.seconds[path] = timers.seconds.get(path, 0.0) + time.perf_counter() - self._start
        timers.counts[path] = timers.counts.get(path, 0) + 1
