"""Works out what the report shows, and fills in the template `page.html`."""

import logging
import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import cycle
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import jinja2
from pydantic import ValidationError

from tiltyard.checkpoints.folder import TOURNAMENT
from tiltyard.core.tags import TERM
from tiltyard.evaluation.rating import Standings
from tiltyard.metrics.game_stats import breakdown
from tiltyard.metrics.history import CHECKPOINT_REWARD, Curve, Curves, History
from tiltyard.metrics.stats import ELO, EVALUATED, GROUP_REWARD, LENGTH, LESSON, REWARD
from tiltyard.metrics.timers import PHASES
from tiltyard.tools.report.charts import chart

log = logging.getLogger(__name__)

_COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#8c564b"]
# The charts whose tags start like this come first, in this order. The others are folded away.
_MAIN_TAGS = (REWARD, CHECKPOINT_REWARD, GROUP_REWARD, EVALUATED, ELO, LESSON, LENGTH)
_TRAINER_TAGS = (*_MAIN_TAGS, "Policy/", "Losses/", "Evaluation/", "Self-play/", "Is Training")
_MAX_CHARTS = 60  # for one behavior
# Runs that differ only in these settings are seeds of one experiment.
_IGNORED_SETTINGS = re.compile(
    r"(.*\.)?seed|debug|env_settings\.base_port"
    r"|checkpoint_settings\.(run_id|results_dir|resume|force|checkpoint_seconds)"
)


class Group(NamedTuple):
    """Runs with the same settings. They are drawn as one line."""

    runs: dict[str, History]  # by short name
    settings: dict[str, str]
    colour: str

    @property
    def label(self) -> str:
        first, *others = self.runs
        return f"{first} and {len(others)} more" if others else first

    def curves(self, behavior: str) -> list[Curves]:
        """Those of each run that has this behavior."""
        return [run.curves[behavior] for run in self.runs.values() if behavior in run.curves]


class Section(NamedTuple):
    """The part of the page for one behavior. Its charts are SVG elements, by tag."""

    behavior: str
    groups: list[Group]
    main_charts: dict[str, str]
    other_charts: dict[str, str]
    left_out: int
    breakdowns: list[tuple[Group, dict[str, str]]]  # of the last tenth of the runs


def render(runs: Sequence[History]) -> str:
    """The whole page as HTML. No run may be given twice."""
    groups = _group(runs)
    behaviors = dict.fromkeys(name for run in runs for name in run.curves)
    columns = [group.settings for group in groups if group.settings]
    rows = {key: [each.get(key, "") for each in columns] for column in columns for key in column}
    source = Path(__file__).with_name("page.html").read_text(encoding="utf-8")
    jinja = jinja2.Environment(autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined)
    return jinja.from_string(source).render(
        runs=runs,
        groups=groups,
        summarise=_summarise,
        sections=[_section(behavior, groups) for behavior in behaviors],
        standings=_standings,
        phases=PHASES,
        differing_settings={key: row for key, row in rows.items() if len(set(row)) > 1},
        shared_settings={key: row[0] for key, row in rows.items() if len(set(row)) == 1},
    )


def _standings(run: History) -> Standings | None:
    path = run.folder / TOURNAMENT
    try:
        return Standings.model_validate_json(path.read_bytes()) if path.is_file() else None
    except ValidationError:
        log.warning("%s is damaged or from a newer Tiltyard, and is left out.", path)
        return None


def _group(runs: Sequence[History]) -> list[Group]:
    """A run whose settings are unknown is a group of its own."""
    paths = [run.folder.resolve().parts for run in runs]
    colours = cycle(_COLOURS)
    groups: dict[object, Group] = {}
    for run, path in zip(runs, paths, strict=True):
        settings = {k: v for k, v in run.settings.items() if not _IGNORED_SETTINGS.fullmatch(k)}
        key = frozenset(settings.items()) or path
        if key not in groups:
            groups[key] = Group({}, settings, next(colours))
        groups[key].runs[_short_name(path, paths)] = run
    return list(groups.values())


def _short_name(path: tuple[str, ...], paths: Sequence[tuple[str, ...]]) -> str:
    """The shortest end of the path that tells it from the others."""
    length = 1
    while sum(other[-length:] == path[-length:] for other in paths) > 1:
        length += 1
    return "/".join(path[-length:])


def _summarise(curves: Curves) -> list[str]:
    """The last step, the reward of the last tenth, the highest reward and the best evaluation."""
    steps = [max(curve) for curve in curves.values()]
    rewards = list((curves.get(REWARD) or curves.get(CHECKPOINT_REWARD, {})).values())
    last_tenth = rewards[-max(len(rewards) // 10, 1) :]
    scores = curves.get(EVALUATED, {}).values()
    return [
        f"{max(steps):,}" if steps else "",
        f"{fmean(last_tenth):,.3f}" if rewards else "",
        f"{max(rewards):,.3f}" if rewards else "",
        f"{max(scores):,.3f}" if scores else "",
    ]


def _section(behavior: str, groups: Sequence[Group]) -> Section:
    shown = [group for group in groups if group.curves(behavior)]
    lines: dict[str, list[tuple[str, list[Curve]]]] = defaultdict(list)  # by tag
    for group in shown:
        seeds = group.curves(behavior)
        for tag in set().union(*seeds):
            lines[tag].append((group.colour, [curves[tag] for curves in seeds if tag in curves]))
    tags = sorted(sorted(lines), key=_rank)
    left_out = len(tags[_MAX_CHARTS:])
    section = Section(
        behavior,
        shown,
        main_charts={},
        other_charts={},
        left_out=left_out,
        breakdowns=[(each, _breakdown(each.curves(behavior))) for each in shown],
    )
    for tag in tags[:_MAX_CHARTS]:
        is_main = tag.startswith(_MAIN_TAGS) or _is_the_games(tag)
        charts = section.main_charts if is_main else section.other_charts
        charts[tag] = chart(lines[tag], stepped=tag.startswith(LESSON))
    return section


def _breakdown(seeds: Sequence[Curves]) -> dict[str, str]:
    """A period in which a term was never given has no point, and counts as 0."""
    values = defaultdict[str, list[float]](list)
    returns = []
    for curves in seeds:
        steps = list(curves.get(REWARD, {}))
        for step in steps[-max(len(steps) // 10, 1) :]:
            returns.append(curves[REWARD][step] + curves.get(GROUP_REWARD, {}).get(step, 0))
            for tag in filter(_is_the_games, curves):
                if step in curves[tag] or tag.startswith(TERM):
                    values[tag].append(curves[tag].get(step, 0))
    means = {tag: fmean(each) for tag, each in values.items()}
    return breakdown(means, fmean(returns)).lines() if returns else {}


def _is_the_games(tag: str) -> bool:
    return not tag.startswith(_TRAINER_TAGS)


def _rank(tag: str) -> int:
    ranks = (i for i, start in enumerate(_MAIN_TAGS) if tag.startswith(start))
    return next(ranks, len(_MAIN_TAGS) + (not _is_the_games(tag)))
