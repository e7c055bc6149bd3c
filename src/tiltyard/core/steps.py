"""What passes between games and the trainer: columns, with one row for each agent."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from tiltyard.core.specs import ActionSpec, BehaviorSpec

Floats = NDArray[np.float32]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]
Observations = tuple[NDArray[Any], ...]
Source = tuple[int, str]  # a game, and the behavior's key in it, team included

_MAX_SAMPLERS, _MAX_COPIES = 1000, 4096  # which leaves 31-bit seeds room for 512 restarts


class Steps(NamedTuple):
    """The records of n agents of one behavior. A record is what an agent reports at one step."""

    agent: Ints  # [n] ids, unique within a game
    obs: Observations  # [n, *shape] for each sensor
    reward: Floats  # [n] since the agent's previous record
    action_mask: Bools  # [n, choices] True where a discrete action may be taken
    interrupted: Bools  # [n] the episode ran out of time; False for a decision or a termination
    group: Ints  # [n] 0 is no group
    group_reward: Floats  # [n]

    @classmethod
    def plain(
        cls, spec: BehaviorSpec, agent: Ints, obs: Observations, reward: Floats, interrupted: Bools
    ) -> Self:
        """Return the records of agents that have no masks and no groups."""
        n = len(agent)
        return cls(
            agent=agent,
            obs=obs,
            reward=reward,
            action_mask=np.ones((n, spec.actions.choices), bool),
            interrupted=interrupted,
            group=np.zeros(n, np.int32),
            group_reward=np.zeros(n, np.float32),
        )

    def only(self, rows: Bools | slice) -> Self:
        """Return the records in these rows."""
        return type(self)(
            agent=self.agent[rows],
            obs=tuple(column[rows] for column in self.obs),
            reward=self.reward[rows],
            action_mask=self.action_mask[rows],
            interrupted=self.interrupted[rows],
            group=self.group[rows],
            group_reward=self.group_reward[rows],
        )

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """Concatenate the rows of several `Steps` of one behavior."""
        if len(parts) == 1:
            return parts[0]
        fields = zip(cls._fields, zip(*parts, strict=True), strict=True)
        joined: dict[str, Any] = {
            name: join_observations(columns) if name == "obs" else np.concatenate(columns)
            for name, columns in fields
        }
        return cls(**joined)


def join_observations(parts: Sequence[Sequence[NDArray[Any]]]) -> Observations:
    """Concatenate the rows of each sensor."""
    return tuple(map(np.concatenate, zip(*parts, strict=True)))


class Actions(NamedTuple):
    """The actions of the agents that asked for a decision, in their order, or of one agent."""

    continuous: NDArray[np.floating[Any]]  # [n, continuous] within [-1, 1]
    discrete: Ints  # [n, branches]


def idle_actions(spec: ActionSpec, action_mask: Bools) -> Actions:
    """Zeros, and the first unmasked choice of each branch. The mask is [..., choices]."""
    rows = action_mask.shape[:-1]
    discrete = np.zeros((*rows, len(spec.branches)), np.int32)
    for branch, (start, end) in enumerate(spec.spans):
        discrete[..., branch] = action_mask[..., start:end].argmax(-1)
    return Actions(np.zeros((*rows, spec.continuous), np.float32), discrete)


class Demonstration(NamedTuple):
    """The records of one agent, in order."""

    obs: Observations
    action: Floats  # [n, continuous + branches] taken on seeing the record; unused in a last one
    reward: Floats  # [n] since the previous record
    last: Bools  # [n] the last record of an episode, or of a recording that stopped within one
    terminated: Bools  # [n] the episode ended, and not because it ran out of time
    action_mask: Bools  # [n, choices]


class Aggregation(IntEnum):
    """How the values of a statistic within one summary period become a number."""

    AVERAGE = 0
    MOST_RECENT = 1
    SUM = 2
    HISTOGRAM = 3


class Stat(NamedTuple):
    """One value of a statistic that a game has recorded."""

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
        """Return the sampler for one copy of the game, which has been restarted `restarts` times.

        The samplers of a run have consecutive seeds. Each start of each copy gets a block of its
        own, so no two generators share a seed.
        """
        if self.seed_is_given:
            return self
        block = copy + _MAX_COPIES * restarts
        return self._replace(seed=(self.seed + _MAX_SAMPLERS * block) % 2**31)


class Command(NamedTuple):
    """A trainer's answer to a report."""

    actions: Mapping[str, Actions]
    reset: bool = False
    messages: bytes = b""  # side-channel frames, which take effect first


@dataclass(slots=True)
class Report:
    """What one game sends before it waits for actions. Keys are `Name?team=0`.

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
