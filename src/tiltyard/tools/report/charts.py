"""Curves as SVG. No text from a run passes through here, only its numbers."""

import io
from collections.abc import Sequence
from xml.etree import ElementTree

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter
from numpy.typing import NDArray

from tiltyard.metrics.history import Curve

_POINTS = 300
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


def band(curves: Sequence[Curve]) -> NDArray[np.float64]:
    """Steps, and at each the mean, lowest and highest of the runs that got that far."""
    steps = np.unique([step for curve in curves for step in curve])
    rows = np.array([np.interp(steps, [*c], [*c.values()], np.nan, np.nan) for c in curves])
    columns = np.array([steps, np.nanmean(rows, 0), np.nanmin(rows, 0), np.nanmax(rows, 0)])
    pieces = np.array_split(columns, min(len(steps), _POINTS), axis=1)
    return np.array([piece.mean(1) for piece in pieces]).T


def chart(lines: Sequence[tuple[str, Sequence[Curve]]], stepped: bool) -> ElementTree.Element:
    """Each line has a colour, and a curve for each seed."""
    with rc_context(_STYLE):  # type: ignore[arg-type]
        figure = Figure((5.4, 3), layout="constrained")
        axes = figure.add_subplot(xlabel="Steps")
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        for colour, curves in lines:
            steps, mean, low, high = band(curves)
            style, marker = "steps-post" if stepped else "default", "o" * (len(steps) < 4)
            axes.plot(steps, mean, color=colour, drawstyle=style, marker=marker)
            if len(curves) > 1:
                shade = {"facecolor": colour, "alpha": 0.2, "step": "post" if stepped else None}
                axes.fill_between(steps, low, high, **shade)  # type: ignore[arg-type]
        axes.set_xlim(left=0)
        figure.savefig(text := io.StringIO(), format="svg")
    svg = ElementTree.fromstring(text.getvalue())
    for node in svg.iter():  # inside HTML it has no namespaces
        node.tag = node.tag.rpartition("}")[2]
        node.attrib = {key.rpartition("}")[2]: value for key, value in node.attrib.items()}
    svg[:] = [child for child in svg if child.tag != "metadata"]
    return svg
