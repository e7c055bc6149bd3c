"""The live view. It is redrawn from a thread of its own, so it only reads."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import Protocol

import numpy as np
from rich.console import Console, ConsoleOptions, RenderResult
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from tiltyard.config.behavior import BehaviorSettings
from tiltyard.core.output import printable
from tiltyard.metrics.summaries import Summaries
from tiltyard.metrics.timers import Timers

_REDRAW_S = 1 / 3
_WIDTH = 30  # of the bar and the trend
_LEVELS, _ASCII_LEVELS = "▁▂▃▄▅▆▇█", "_.-=*#"


@contextmanager
def redrawing(refresh: Callable[[], None], seconds: float = _REDRAW_S) -> Iterator[None]:
    """Rich's own thread is not joined, and one that ends while Python exits can abort it."""
    done = threading.Event()

    def redraw() -> None:
        with suppress(OSError):  # the terminal has been closed
            while not done.wait(seconds):
                refresh()

    thread = threading.Thread(target=redraw, name="tiltyard-view", daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


class Progress(Protocol):
    """What the view shows of a `Trainer`."""

    name: str
    first_step: int
    last_step: int
    settings: BehaviorSettings
    summaries: Summaries

    @property
    def step(self) -> int: ...

    @property
    def elo(self) -> float | None: ...


class LiveView:
    """A bar and a reward trend for each behavior, and where the time goes."""

    def __init__(self, trainers: Callable[[], Sequence[Progress]], timers: Timers) -> None:
        self._trainers, self._timers = trainers, timers

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        seconds = self._timers.seconds()
        waited = seconds.pop("starting")
        playing = sum(seconds.values())
        trainers = self._trainers()
        if not trainers or not playing:
            yield Text(f"Waiting for the game... {waited:.0f} s", "dim")
            return
        grid = Table.grid(padding=(0, 2))
        grid.add_column(no_wrap=True, max_width=24)
        grid.add_column(no_wrap=True, width=min(_WIDTH, options.max_width // 3))
        grid.add_column()
        levels = _ASCII_LEVELS if options.ascii_only or options.legacy_windows else _LEVELS
        total_rate, left = 0.0, 0.0
        for trainer in trainers:
            step, history = min(trainer.step, trainer.last_step), trainer.summaries.trend.points
            rate = (trainer.step - trainer.first_step) / playing
            total_rate += rate
            name = Text(printable(trainer.name), "bold")
            if trainer.settings.ends_by_itself:
                grid.add_row(name, Text("until it stops improving", "dim"), f"{step:,} steps")
            else:
                left = max(left, (trainer.last_step - step) / rate if rate else 0)
                grid.add_row(
                    name,
                    ProgressBar(trainer.last_step, step, complete_style="cyan"),
                    f"{step / trainer.last_step:.0%}  {step:,} of {trainer.last_step:,} steps",
                )
            rating = "" if trainer.elo is None else f"  ELO {trainer.elo:.0f}"
            points = min(_WIDTH, options.max_width // 3)
            grid.add_row(
                Text("  reward", "dim"),
                Text(sparkline(history, points, levels), "green"),
                _reward(history) + rating,
            )
        phases = "   ".join(f"{phase} {spent / playing:.0%}" for phase, spent in seconds.items())
        yield Text()
        yield grid
        for trainer in trainers:
            owner = f" of {trainer.name}" if len(trainers) > 1 else ""
            for label, text in trainer.summaries.game_stats.latest.lines().items():
                yield Text.assemble((printable(f"  {label}{owner}  "), "dim"), printable(text))
        has_end = not any(trainer.settings.ends_by_itself for trainer in trainers)
        remaining = f"   {_clock(left)} left" if has_end else ""
        yield Text(f"{total_rate:,.0f} steps/s   {_clock(playing)} so far{remaining}")
        yield Text(phases, "dim")


def sparkline(values: Sequence[float], width: int, levels: str) -> str:
    if not values:
        return ""
    means = np.array([part.mean() for part in np.array_split(values, min(width, len(values)))])
    heights = (means - means.min()) / (np.ptp(means) or 1) * (len(levels) - 1)
    return "".join(levels[round(height)] for height in heights.tolist())


def _reward(history: Sequence[float]) -> Text:
    """The trend compares with a fifth of the history ago."""
    if not history:
        return Text("too few episodes have ended", "dim")
    mean = history[-1]
    text = Text(f"{mean:.3f}", "bold")
    if len(history) > 1:
        change = mean - history[-2 - len(history) // 5]
        text.append(f"  {change:+.3f} lately", "not bold " + ("green" if change >= 0 else "red"))
    return text


def _clock(seconds: float) -> str:
    return str(timedelta(seconds=round(min(seconds, 1e9))))
