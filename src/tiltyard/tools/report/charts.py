"""Draws curves as SVG.

The page includes a chart without escaping it, so no text from a run may pass through here.
"""

import io
import re
from collections.abc import Sequence

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter
from numpy.typing import NDArray

from tiltyard.metrics.history import Curve

_MAX_POINTS = 300  # of one line
_STYLE = {
    "svg.fonttype": "none",
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans"],
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.color": "#e4e4e4",
}
# The XML header, the metadata and the namespaces of an SVG file have no use inside HTML.
_ONLY_FOR_FILES = re.compile(r'\A.*?(?=<svg)|<metadata>.*?</metadata>| xmlns\S*="\S*"', re.DOTALL)


def band(curves: Sequence[Curve]) -> NDArray[np.float64]:
    """Rows of steps, and of the mean, lowest and highest value of the runs that got that far.

    The shape is [4, points]. In a long curve, neighbouring points are averaged.
    """
    steps = np.unique([step for curve in curves for step in curve])
    runs = [np.interp(steps, list(c), list(c.values()), left=np.nan, right=np.nan) for c in curves]
    rows = np.array([steps, np.nanmean(runs, 0), np.nanmin(runs, 0), np.nanmax(runs, 0)])
    pieces = np.array_split(rows, min(len(steps), _MAX_POINTS), axis=1)
    return np.array([piece.mean(1) for piece in pieces]).T


def chart(lines: Sequence[tuple[str, Sequence[Curve]]], stepped: bool) -> str:
    """An `<svg>` element for an HTML page. Each line has a colour, and a curve for each seed."""
    file = io.StringIO()
    with rc_context(_STYLE):  # type: ignore[arg-type]
        figure = Figure((5.4, 3), layout="constrained")
        axes = figure.add_subplot(xlabel="Steps")
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        drawstyle = "steps-post" if stepped else "default"
        for colour, curves in lines:
            steps, mean, low, high = band(curves)
            marker = "o" if len(steps) < 4 else ""
            axes.plot(steps, mean, color=colour, drawstyle=drawstyle, marker=marker)
            if len(curves) > 1:
                axes.fill_between(
                    steps, low, high, facecolor=colour, alpha=0.2, step="post" if stepped else None
                )
        axes.set_xlim(left=0)
        figure.savefig(file, format="svg")
    return _ONLY_FOR_FILES.sub("", file.getvalue())
