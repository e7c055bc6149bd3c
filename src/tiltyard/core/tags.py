"""Names of statistics and parameters that mean something to both a game and the trainer."""

from collections.abc import Iterable
from urllib.parse import quote, unquote

from tiltyard.core.steps import Stat

TERM = "Reward/"  # a statistic whose tag starts so is a term of the reward
UNNAMED = "unnamed"
HEURISTIC = "tiltyard/heuristic"
"""As a parameter for a key: let its heuristic decide this step. The statistic is the answer."""

_FOR = "?for="


def addressed(tag: str, key: str) -> str:
    """A tag that concerns only the agents with this key. The protocol allows only ASCII."""
    return quote(tag) + _FOR + quote(key)


def address(tag: str) -> tuple[str, str | None]:
    """The tag and the key that `addressed` was given. Any other tag concerns all agents."""
    if _FOR not in tag:
        return tag, None
    plain, _, key = tag.partition(_FOR)
    return unquote(plain), unquote(key)


def by_key(stats: Iterable[Stat]) -> dict[str | None, list[Stat]]:
    """Statistics with plain tags, by the key that they concern."""
    result: dict[str | None, list[Stat]] = {}
    for stat in stats:
        tag, key = address(stat.tag)
        result.setdefault(key, []).append(stat if key is None else stat._replace(tag=tag))
    return result
