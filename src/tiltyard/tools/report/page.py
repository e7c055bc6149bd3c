"""`tiltyard report`: distinct runs as one page. It is built as a tree, so that names stay text."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import count, cycle
from statistics import fmean
from xml.etree.ElementTree import Element, SubElement, tostring

from tiltyard.metrics.history import CHECKPOINT_REWARD, Curve, History
from tiltyard.metrics.stats import ELO, EVALUATED, GROUP_REWARD, LENGTH, LESSON, REWARD
from tiltyard.metrics.timers import PHASES
from tiltyard.tools.report.charts import chart

_COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#8c564b"]
_LEADING = [REWARD, CHECKPOINT_REWARD, GROUP_REWARD, EVALUATED, ELO, LESSON, LENGTH]
_MOST_CHARTS = 60  # of one behavior
# Runs that differ only in these are seeds of one experiment.
_INCIDENTAL = re.compile(
    r"(.*\.)?seed|debug|env_settings\.base_port"
    r"|checkpoint_settings\.(run_id|results_dir|resume|force|checkpoint_seconds)"
)
_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #222; background: white; margin: 2em auto;
       max-width: 72em; padding: 0 1em; overflow-wrap: anywhere }
h2 { margin-top: 1.8em; border-bottom: 1px solid #ccc }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; overflow-wrap: normal }
th, td { padding: .25em 1.2em .25em 0; text-align: left; border-bottom: 1px solid #eee }
.wide { overflow-x: auto }
.charts { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(26em, 100%), 1fr)) }
figure { margin: .6em 0 } figcaption { font-weight: 600 } svg { width: 100%; height: auto }
svg text { font-family: system-ui, sans-serif !important }
summary { cursor: pointer; margin: .6em 0 }
.key { display: inline-block; width: .8em; height: .8em; margin-right: .35em; border-radius: 2px }
.legend > span { margin-right: 1.4em; display: inline-block }
meter { width: 4.5em; margin-right: .4em }
"""


class Group:
    """Runs with the same settings."""

    def __init__(self, runs: list[History], names: list[str], colour: str) -> None:
        self.runs, self.names, self.colour = runs, names, colour
        self.label = names[0] + f" and {len(names) - 1} more" * (len(names) > 1)

    def curves(self, behavior: str, tag: str) -> list[Curve]:
        return [curve for run in self.runs if (curve := run.curves.get(behavior, {}).get(tag))]

    def named(self, text: str | None = None) -> Element:
        span = Element("span")
        key = _add(span, "span", style=f"background: {self.colour}", **{"class": "key"})
        key.tail = text or self.label
        return span


def page(runs: Sequence[History]) -> str:
    html, groups = Element("html", lang="en"), _grouped(runs)
    head, body = _add(html, "head"), _add(html, "body")
    _add(head, "meta", charset="utf-8")
    policy = {"http-equiv": "Content-Security-Policy"}
    _add(head, "meta", content="default-src 'none'; style-src 'unsafe-inline'", **policy)
    _add(head, "meta", name="viewport", content="width=device-width")
    _add(head, "title", "Tiltyard report")
    _add(head, "style", _STYLE)
    _add(body, "h1", "Tiltyard report")
    _overview(body, groups)
    for behavior in dict.fromkeys(name for run in runs for name in run.curves):
        _charts(body, behavior, groups)
    _times(body, groups)
    _settings(body, groups)
    return "<!doctype html>\n" + tostring(html, "unicode", method="html")


def _grouped(runs: Sequence[History]) -> list[Group]:
    names = _short_names([run.folder.resolve().parts for run in runs])
    members = defaultdict[object, list[int]](list)
    for i, run in enumerate(runs):
        members[frozenset(_essential(run).items()) or i].append(i)
    return [
        Group([runs[i] for i in each], [names[i] for i in each], colour)
        for each, colour in zip(members.values(), cycle(_COLOURS))
    ]


def _short_names(paths: Sequence[tuple[str, ...]]) -> list[str]:
    """As much of each path's end as tells it from the others."""
    return [
        "/".join(next(p[-n:] for n in count(1) if [q[-n:] for q in paths].count(p[-n:]) == 1))
        for p in paths
    ]


def _essential(run: History) -> dict[str, str]:
    return {key: value for key, value in run.settings.items() if not _INCIDENTAL.fullmatch(key)}


def _overview(body: Element, groups: Sequence[Group]) -> None:
    rows: list[list[Element | str]] = []
    for group in groups:
        for run, name in zip(group.runs, group.names, strict=True):
            seed = run.settings.get("env_settings.seed", "")
            for behavior, curves in (run.curves or {"No statistics": {}}).items():
                steps = max((max(curve) for curve in curves.values()), default=None)
                rewards = [*(curves.get(REWARD) or curves.get(CHECKPOINT_REWARD, {})).values()]
                figures = [
                    fmean(rewards[-max(len(rewards) // 10, 1) :]) if rewards else None,
                    max(rewards, default=None),
                    max(curves.get(EVALUATED, {}).values(), default=None),
                ]
                cells = ["" if figure is None else f"{figure:,.3f}" for figure in figures]
                counted = "" if steps is None else f"{steps:,}"
                rows.append([group.named(name), behavior, seed, counted, *cells])
    heads = ["Run", "Behavior", "Seed", "Steps", "Reward, last tenth", "Highest", "Best evaluation"]
    _table(body, heads, rows)


def _charts(body: Element, behavior: str, groups: Sequence[Group]) -> None:
    def rank(tag: str) -> int:
        return next((i for i, first in enumerate(_LEADING) if tag.startswith(first)), len(_LEADING))

    groups = [group for group in groups if any(behavior in run.curves for run in group.runs)]
    tags = {tag for group in groups for run in group.runs for tag in run.curves.get(behavior, ())}
    _add(body, "h2", behavior)
    _add(body, "p", **{"class": "legend"}).extend(group.named() for group in groups)
    if any(len(group.runs) > 1 for group in groups):
        _add(body, "p", "A line is the mean over seeds, and its band their lowest and highest.")
    leading, more = _add(body, "div", **{"class": "charts"}), _add(body, "details")
    _add(more, "summary", "Losses and other statistics")
    others = _add(more, "div", **{"class": "charts"})
    for tag in sorted(tags, key=lambda tag: (rank(tag), tag))[:_MOST_CHARTS]:
        figure = _add(leading if rank(tag) < len(_LEADING) else others, "figure")
        _add(figure, "figcaption", tag)
        lines = [(g.colour, curves) for g in groups if (curves := g.curves(behavior, tag))]
        figure.append(chart(lines, stepped=tag.startswith(LESSON)))
    if len(tags) > _MOST_CHARTS:
        _add(more, "p", f"{len(tags) - _MOST_CHARTS} more are left out. TensorBoard shows all.")
    if not len(others):
        body.remove(more)


def _times(body: Element, groups: Sequence[Group]) -> None:
    rows: list[list[Element | str]] = []
    for group in groups:
        for run, name in zip(group.runs, group.names, strict=True):
            if total := sum(run.seconds.values()):
                rows.append([group.named(name), f"{total:,.0f}"])
                for share in (run.seconds[phase] / total for phase in PHASES):
                    rows[-1].append(cell := Element("span"))
                    _add(cell, "meter", value=f"{share:.3f}").tail = f"{share:.0%}"
    if rows:
        _add(body, "h2", "Where the time went")
        _add(body, "p", "Of a run that was resumed, only its last part.")
        _table(body, ["Run", "Seconds", *map(str.capitalize, PHASES)], rows)


def _settings(body: Element, groups: Sequence[Group]) -> None:
    known = {group: settings for group in groups if (settings := _essential(group.runs[0]))}
    keys = dict.fromkeys(key for settings in known.values() for key in settings)
    rows = [[key, *(settings.get(key, "") for settings in known.values())] for key in keys]
    if differing := [row for row in rows if len(set(row[1:])) > 1]:
        _add(body, "h2", "Settings that differ")
        _table(body, ["Key", *(group.named() for group in known)], differing)
    if shared := [row[:2] for row in rows if len(set(row[1:])) == 1]:
        _add(more := _add(body, "details"), "summary", "Settings that all runs share")
        _table(more, ["Key", "Value"], shared)


def _table(
    parent: Element, heads: Sequence[Element | str], rows: Iterable[Sequence[Element | str]]
) -> None:
    table = _add(_add(parent, "div", **{"class": "wide"}), "table")
    for cells in [heads, *rows]:
        row = _add(table, "tr")
        for content in cells:
            cell = _add(row, "th" if cells is heads else "td")
            if isinstance(content, str):
                cell.text = content
            else:
                cell.append(content)


def _add(parent: Element, tag: str, text: str | None = None, /, **attributes: str) -> Element:
    child = SubElement(parent, tag, attributes)
    child.text = text
    return child
