"""The live view in a notebook: a progress bar and a learning curve for each behavior."""

import html
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from tiltyard.metrics.live import Progress
from tiltyard.metrics.timers import Timers

_WIDTH, _HEIGHT, _LEFT, _MARGIN = 480, 160, 70, 20  # pixels


class NotebookView:
    """One output of the running cell, which `refresh` replaces."""

    def __init__(self, trainers: Callable[[], Sequence[Progress]], timers: Timers) -> None:
        from IPython.display import display

        self._trainers = trainers
        self._timers = timers
        self._output = display(self._content(), raw=True, display_id=True)

    def refresh(self) -> None:
        self._output.update(self._content(), raw=True)

    def _content(self) -> dict[str, str]:
        lines, parts = [], []
        for trainer in self._trainers():
            step, curve = min(trainer.step, trainer.last_step), trainer.summaries.trend.curve
            has_end = not trainer.settings.ends_by_itself
            end = trainer.last_step if has_end else max(step, 1)
            line = f"{trainer.name}: {step:,}" + (f" of {end:,} steps" if has_end else " steps")
            if curve:
                line += f", mean reward {curve[max(curve)]:.3f}"
            if trainer.elo is not None:
                line += f", ELO {trainer.elo:.0f}"
            for label, text in trainer.summaries.game_stats.latest.lines().items():
                line += f"; {label}: {text}"
            lines.append(line)
            bar = f'<progress value="{step}" max="{end}"></progress>' if has_end else ""
            parts.append(f"<p>{bar} {html.escape(line)}</p>{chart(curve, end)}")
        status = f"{self._timers.elapsed:.0f} s" if lines else "Waiting for the game..."
        return {
            "text/plain": "\n".join([*lines, status]),
            "text/html": "".join([*parts, f"<p>{status}</p>"]),
        }


def chart(curve: Mapping[int, float], last_step: int) -> str:
    """An `<svg>` element in the colour of the page's text. It is empty without points."""
    if not curve:
        return ""
    low, high = min(curve.values()), max(curve.values())
    right, bottom = _WIDTH - _MARGIN, _HEIGHT - _MARGIN
    xs = np.interp(list(curve), [0, last_step], [_LEFT, right])
    ys = np.interp(list(curve.values()), [low, high], [bottom, _MARGIN])
    points = " ".join(f"{x:.1f},{y:.1f}" for x, y in zip(xs, ys, strict=True))
    labels = [
        (_LEFT - 6, _MARGIN + 4, f"{high:.4g}"),
        (_LEFT - 6, bottom, f"{low:.4g}"),
        (right, _HEIGHT - 4, f"{last_step:,} steps"),
    ]
    texts = "".join(f'<text x="{x}" y="{y}">{text}</text>' for x, y, text in labels)
    return (
        f'<svg width="{_WIDTH}" height="{_HEIGHT}" role="img" aria-label="Mean reward by step">'
        f'<path d="M{_LEFT},{_MARGIN}V{bottom}H{right}" fill="none" stroke="currentColor"/>'
        f'<polyline points="{points}" fill="none" stroke="#1f77b4" stroke-width="2"/>'
        f'<g fill="currentColor" font-size="12" text-anchor="end">{texts}</g></svg>'
    )
