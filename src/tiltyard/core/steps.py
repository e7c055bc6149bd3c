"""What passes between games and the trainer: columns, with one row for each agent."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from tiltyard.core.specs import BehaviorSpec

Floats = NDArray[np.float32]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]
Observations = tuple[NDArray[Any], ...]
Source = tuple[int, str]  # a game, and the behavior's key in it, team included

_MOST_SAMPLERS, _MOST_COPIES = 1000, 4096  # which leaves 31-bit seeds room for 512 restarts


class Steps(NamedTuple):
    """The records of n agents of one behavior."""

    agent: Ints  # [n] ids, unique within a game
    obs: Observations  # [n, *shape] for each sensor
    reward: Floats  # [n] earned since the agent's previous record
    action_mask: Bools  # [n, choices] True where a discrete action may be taken
    interrupted: Bools  # [n] the episode ran out of time; False for decisions and deaths
    group: Ints  # [n] 0 is no group
    group_reward: Floats  # [n]

    @classmethod
    def plain(
        cls, spec: BehaviorSpec, agent: Ints, obs: Observations, reward: Floats, interrupted: Bools
    ) -> Self:
        """Records of agents that have no masks and no groups."""
        n = len(agent)
        action_mask = np.ones((n, spec.actions.choices), bool)
        group, group_reward = np.zeros(n, np.int32), np.zeros(n, np.float32)
        return cls(agent, obs, reward, action_mask, interrupted, group, group_reward)

    def only(self, rows: Bools) -> Self:
        rest: list[Any] = [column[rows] for column in self[2:]]
        return type(self)(self.agent[rows], tuple(column[rows] for column in self.obs), *rest)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]
        agent, obs, *rest = zip(*parts, strict=True)
        sensors = tuple(map(np.concatenate, zip(*obs, strict=True)))
        return cls(np.concatenate(agent), sensors, *map(np.concatenate, rest))


class Actions(NamedTuple):
    """One row for each deciding agent, in the order in which they asked; or one agent's row."""

    continuous: NDArray[np.floating[Any]]  # [n, continuous] within [-1, 1]
    discrete: Ints  # [n, branches]


class Demonstration(NamedTuple):
    """The records of one agent, in order."""

    obs: Observations
    action: Floats  # [n, continuous + branches] taken on seeing the record; unused in a last one
    reward: Floats  # earned since the previous record
    last: Bools  # of an episode, or of a recording that stopped in the middle of one
    terminated: Bools
    action_mask: Bools  # [n, choices]


class Aggregation(IntEnum):
    """How the values of a statistic within one summary period become a number."""

    AVERAGE = 0
    MOST_RECENT = 1
    SUM = 2
    HISTOGRAM = 3


class Stat(NamedTuple):
    tag: str
    value: float
    aggregation: Aggregation


class Sampler(NamedTuple):
    """How a game draws an environment parameter."""

    kind: Literal["constant", "uniform", "gaussian", "multirangeuniform"]
    numbers: tuple[float, ...]  # (value), (min, max), (mean, st_dev) or (min, max, min, max, ...)
    seed: int = 0
    seed_is_given: bool = True  # otherwise each copy of the game draws with a seed of its own

    def for_copy(self, copy: int, restarts: int) -> Self:
        """As one copy of the game gets it, after that copy has been restarted so often.

        The samplers of a run have consecutive seeds. Each start of each copy gets a block of its
        own, so no two generators share a seed.
        """
        if self.seed_is_given:
            return self
        block = copy + _MOST_COPIES * restarts
        return self._replace(seed=(self.seed + _MOST_SAMPLERS * block) % 2**31)


class Command(NamedTuple):
    """A trainer's answer to a report."""

    actions: Mapping[str, Actions]
    reset: bool = False
    messages: bytes = b""  # side-channel frames, which take effect first


@dataclass(slots=True)
class Report:
    """All that one game has to say before it waits for actions. Keys are `Name?team=0`.

    An agent can be in both `terminals` and `decisions`: the first ends an episode, the second
    begins the next. Neither holds empty steps, and the game never changes their arrays again.
    """

    specs: Mapping[str, BehaviorSpec]
    decisions: dict[str, Steps] = field(default_factory=dict)
    terminals: dict[str, Steps] = field(default_factory=dict)
    stats: Sequence[Stat] = ()
    messages: bytes = b""  # side-channel frames that have not been routed yet
    game: int = 0
    after_reset: bool = False
    """The game was reset or restarted, so its unfinished episodes will never end."""
